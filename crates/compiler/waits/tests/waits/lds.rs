//! Loads from memory straight into LDS.

use coxa_isa::Operands;
use coxa_waits::Plan;

use crate::wave::{kernel, walk};

/// At each access to LDS, the wait that each load into LDS so far still needs.
fn missing_waits(target: &str, code: &str) -> Vec<Vec<String>> {
    let object = kernel(target, code);
    let plan = Plan::of(&object, 0).unwrap();
    let (mut tickets, mut missing) = (Vec::new(), Vec::new());
    let hazards = walk(&object, 0, &plan, &mut || false, &mut |address, instruction, scoreboard| {
        if plan.loads_into_lds(address) {
            tickets.push(scoreboard.last_lds_load());
        } else if matches!(instruction.operands, Operands::Lds(_)) {
            let outstanding = tickets.iter().filter(|&&ticket| ticket > scoreboard.lds_loads_done());
            missing.push(
                outstanding.map(|&ticket| scoreboard.wait_for(&plan, ticket, address).to_string()).collect(),
            );
        }
    });
    assert!(hazards.is_empty() && plan.has_lds_loads());
    missing
}

#[test]
fn tickets_complete_in_order_with_other_loads() {
    for (target, load) in [
        ("gfx90a", "buffer_load_dword v0, s[4:7], 0 offen lds"),
        ("gfx942", "global_load_lds_dword v[2:3], off"),
    ] {
        let access = "ds_write_b32 v0, v0";
        let code = format!(
            "{load}; {load}; {access}; global_load_dword v1, v0, s[0:1]; {access}
            s_waitcnt vmcnt(2); {access}; s_waitcnt vmcnt(1); {access}"
        );
        let [none, one, two] = [0, 1, 2].map(|count| format!("s_waitcnt vmcnt({count})"));
        let expected = [vec![one.clone(), none], vec![two, one.clone()], vec![one], vec![]];
        assert_eq!(missing_waits(target, &code), expected, "{target}");
    }
}
