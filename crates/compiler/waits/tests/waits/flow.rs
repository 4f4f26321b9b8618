//! Branches, loops and calls.

use coxa_waits::{Plan, Scoreboard};

use crate::wave::{check, check_proved, describe, hazards_on, kernel};

const LOAD: &str = "ds_read_b32 v1, v0";
const USE: &str = "v_mov_b32 v2, v1";
const WAIT: &str = "s_waitcnt lgkmcnt(0)";
const READ: &str = "read v1: s_waitcnt lgkmcnt(0)";

#[test]
fn only_the_path_that_is_taken_counts() {
    let code = format!("{LOAD}; s_cbranch_scc0 skip; {WAIT}; skip: {USE}");
    assert_eq!(describe(&hazards_on("gfx90a", &code, &[true])), READ);
    assert_eq!(hazards_on("gfx90a", &code, &[false]), []);
}

#[test]
fn paths_meet_with_the_fewest_behind() {
    let code = format!("{LOAD}; s_cbranch_scc0 skip; ds_write_b32 v0, v0; skip: s_waitcnt lgkmcnt(1); {USE}");
    assert_eq!(describe(&hazards_on("gfx90a", &code, &[true])), READ);
    assert_eq!(hazards_on("gfx90a", &code, &[false]), []);
}

#[test]
fn a_load_is_outstanding_in_the_next_iteration() {
    let code = format!("again: {USE}; {LOAD}; s_cbranch_scc0 again");
    assert_eq!(describe(&hazards_on("gfx90a", &code, &[true])), READ);
    let pipelined = format!(
        "{LOAD}; again: ds_read_b32 v3, v0; s_waitcnt lgkmcnt(1); {USE}
        {LOAD}; s_waitcnt lgkmcnt(1); v_mov_b32 v2, v3; s_cbranch_scc0 again"
    );
    check_proved("gfx90a", &pipelined);
}

#[test]
fn loads_pass_into_and_out_of_calls() {
    let relative =
        "s_getpc_b64 s[4:5]; s_add_u32 s4, s4, callee@rel32@lo+4; s_addc_u32 s5, s5, callee@rel32@hi+12";
    for call in [&format!("{relative}; s_swappc_b64 s[30:31], s[4:5]"), "s_call_b64 s[30:31], callee"] {
        let with = |before: &str, inside: &str, after: &str| {
            format!("{before}; {call}; {after}; s_endpgm; callee: {inside}; s_setpc_b64 s[30:31]")
        };
        check("gfx90a", &with(LOAD, USE, ""), READ);
        check("gfx90a", &with("", LOAD, USE), READ);
        check_proved("gfx90a", &with(LOAD, WAIT, USE));
    }
}

#[test]
fn a_call_through_a_pointer_may_reach_any_function() {
    let code = format!("s_swappc_b64 s[30:31], s[4:5]; s_endpgm; .type f,@function; f: {LOAD}; {USE}");
    assert_eq!(Plan::of(&kernel("gfx90a", &code), 0).unwrap().suspects().len(), 1);
}

#[test]
fn a_long_branch_is_followed() {
    let branch = "s_getpc_b64 s[4:5]; here: s_add_i32 s6, far-here-4, 4; s_add_u32 s4, s4, s6
        s_addc_u32 s5, s5, 0; s_setpc_b64 s[4:5]";
    check("gfx90a", &format!("{LOAD}; {branch}; {WAIT}; far: {USE}"), READ);
    check_proved("gfx90a", &format!("{LOAD}; {branch}; {USE}; far: {WAIT}; {USE}"));
}

#[test]
fn code_that_was_not_foreseen_may_have_waited() {
    let object = kernel("gfx90a", &format!("{LOAD}; s_mov_b64 exec, -1; {USE}"));
    let plan = Plan::of(&object, 0).unwrap();
    let entry = object.kernels()[0].entry as u32;
    let elsewhere = entry + 0x1000;
    assert!(plan.needs_mark(elsewhere, true) && !plan.needs_mark(elsewhere, false));
    let mut scoreboard = Scoreboard::default();
    for address in [entry, elsewhere, entry + 12] {
        scoreboard.run(&plan, address, u64::MAX, &mut |hazard| panic!("{hazard:?}"));
    }
}
