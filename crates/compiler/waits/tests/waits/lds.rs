//! Loads from memory straight into LDS, and stores to it.

use coxa_isa::Operands;
use coxa_waits::Plan;

use crate::wave::{check_proved, kernel, walk};

/// At each access to LDS, the wait that each load into LDS so far still needs.
fn missing_waits(target: &str, code: &str) -> Vec<Vec<String>> {
    let object = kernel(target, code);
    let plan = Plan::of(&object, 0).unwrap();
    let (mut tickets, mut missing) = (Vec::new(), Vec::new());
    let hazards = walk(&object, 0, &plan, &mut || false, &mut |address, instruction, scoreboard| {
        if plan.has_ticket(address) {
            tickets.push(scoreboard.last_ticket().unwrap());
        } else if matches!(instruction.operands, Operands::Lds(_)) {
            let outstanding = tickets.iter().filter(|&&ticket| !scoreboard.completed().includes(ticket));
            missing.push(
                outstanding.map(|&ticket| scoreboard.wait_for(&plan, ticket, address).to_string()).collect(),
            );
        }
    });
    assert!(hazards.is_empty() && plan.follows_lds());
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

#[test]
fn stores_are_followed_only_if_one_may_be_outstanding_at_a_barrier() {
    let (store, load) = ("ds_write_b32 v0, v0", "ds_read_b32 v1, v0");
    for code in [
        format!("{store}; s_barrier"),
        format!("{load}; {store}; s_waitcnt lgkmcnt(1); s_barrier"),
        format!("again: s_barrier; {store}; s_cbranch_scc0 again"),
    ] {
        assert!(Plan::of(&kernel("gfx90a", &code), 0).unwrap().follows_lds(), "{code}");
    }
    check_proved("gfx90a", &format!("{store}; {load}; s_waitcnt lgkmcnt(1); s_barrier; {store}"));
    check_proved("gfx906", &format!("{store}; s_barrier"));
}
