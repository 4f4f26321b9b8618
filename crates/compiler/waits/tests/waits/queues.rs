//! Which counter each instruction counts on, in what order they complete, and how many can be outstanding.

use crate::wave::{check, check_proved, describe, hazards_on, kernel};

const USE: &str = "v_mov_b32 v9, v1";

fn load(register: u32) -> String {
    format!("buffer_load_dword v{register}, off, s[4:7], s8;")
}

#[test]
fn a_hazard_names_both_instructions_and_a_lane() {
    let code = format!("s_mov_b64 exec, 12; {} s_mov_b64 exec, 9; {USE}", load(1));
    let entry = kernel("gfx90a", &code).kernels()[0].entry as u32;
    let [hazard] = hazards_on("gfx90a", &code, &[])[..] else { panic!("not one hazard") };
    assert_eq!((hazard.load - entry, hazard.address - entry, hazard.lane), (4, 16, 3));
}

#[test]
fn vector_loads_complete_in_order() {
    let loads = load(1) + &load(2) + &load(3);
    for target in ["gfx803", "gfx906", "gfx90a", "gfx942", "gfx1030", "gfx1100"] {
        check_proved(target, &format!("{loads} s_waitcnt vmcnt(2); {USE}"));
        check(
            target,
            &format!("{loads} s_waitcnt vmcnt(3) lgkmcnt(0); {USE}"),
            "read v1: s_waitcnt vmcnt(2)",
        );
    }
    check_proved("gfx1201", &format!("{loads} s_wait_loadcnt 2; {USE}"));
    check(
        "gfx1201",
        &format!("{loads} s_wait_loadcnt 3; s_wait_dscnt 0; {USE}"),
        "read v1: s_wait_loadcnt 0x2",
    );
}

#[test]
fn a_missing_wait_is_reported_once() {
    check("gfx90a", &format!("{} {USE}; {USE}", load(1)), "read v1: s_waitcnt vmcnt(0)");
}

#[test]
fn stores_count_with_loads_before_gfx10() {
    let code = format!("{} buffer_store_dword v2, off, s[4:7], s8; s_waitcnt vmcnt(1); {USE}", load(1));
    check_proved("gfx803", &code);
    check_proved("gfx942", &code);
    check("gfx1030", &code, "read v1: s_waitcnt vmcnt(0)");
    check("gfx1100", &code, "read v1: s_waitcnt vmcnt(0)");
}

#[test]
fn an_atomic_is_a_load_if_it_returns() {
    let atomic = "buffer_atomic_cmpswap v[0:1], off, s[4:7], s8";
    check("gfx90a", &format!("{atomic} glc; v_mov_b32 v9, v0"), "read v0: s_waitcnt vmcnt(0)");
    check_proved("gfx90a", &format!("{atomic} glc; v_mov_b32 v9, v1"));
    check_proved("gfx90a", &format!("{atomic}; v_mov_b32 v9, v0"));
}

#[test]
fn scalar_loads_complete_in_any_order() {
    let loads = "s_load_dword s4, s[0:1], 0; s_load_dword s5, s[0:1], 4";
    check(
        "gfx90a",
        &format!("{loads}; s_waitcnt lgkmcnt(1); s_mov_b32 s6, s4"),
        "read s4: s_waitcnt lgkmcnt(0)",
    );
    check("gfx1201", &format!("{loads}; s_wait_kmcnt 1; s_mov_b32 s6, s4"), "read s4: s_wait_kmcnt 0x0");
    check("gfx1201", &format!("{loads}; s_wait_dscnt 0; s_mov_b32 s6, s4"), "read s4: s_wait_kmcnt 0x0");
    check_proved("gfx1201", &format!("{loads}; s_wait_kmcnt 0; s_mov_b32 s6, s4"));
    check("gfx90a", &format!("{loads}; s_load_dword s4, s[0:1], 8"), "write s4: s_waitcnt lgkmcnt(0)");
    check("gfx90a", "s_memtime s[4:5]; s_mov_b32 s6, s5", "read s5: s_waitcnt lgkmcnt(0)");
    let message = "s_sendmsg_rtn_b32 s4, sendmsg(MSG_RTN_GET_REALTIME); s_mov_b32 s6, s4";
    check("gfx1100", message, "read s4: s_waitcnt lgkmcnt(0)");
}

#[test]
fn lds_keeps_its_order_among_scalar_loads() {
    let [read, scalar] = ["ds_read_b32 v1, v0", "s_load_dword s4, s[0:1], 0"];
    check_proved("gfx90a", &format!("{read}; {scalar}; ds_write_b32 v0, v2; s_waitcnt lgkmcnt(1); {USE}"));
    check(
        "gfx90a",
        &format!("{read}; {scalar}; s_waitcnt lgkmcnt(1); {USE}"),
        "read v1: s_waitcnt lgkmcnt(0)",
    );
}

#[test]
fn a_flat_load_is_on_two_counters_if_it_may_reach_lds() {
    let [aperture, flat] = ["s_mov_b64 s[4:5], src_shared_base", "flat_load_dword v1, v[2:3]"];
    check("gfx90a", &format!("{aperture}; {flat}; {USE}"), "read v1: s_waitcnt vmcnt(0) lgkmcnt(0)");
    check(
        "gfx1201",
        &format!("{aperture}; {flat}; {} {USE}", load(4)),
        "read v1: s_wait_loadcnt_dscnt 0x100",
    );
    check_proved("gfx90a", &format!("{aperture}; {flat}; s_waitcnt lgkmcnt(0); {USE}"));
    check_proved("gfx90a", &format!("{aperture}; {flat}; s_waitcnt vmcnt(0); {USE}"));
    check("gfx803", &format!("{flat}; s_waitcnt lgkmcnt(0); {USE}"), "read v1: s_waitcnt vmcnt(0)");
}

#[test]
fn the_other_forms_of_wait() {
    let loads = load(1) + "ds_read_b32 v2, v0; ds_read_b32 v3, v0";
    let with = |wait: &str| format!("{loads}; {wait}; v_add_f32 v9, v1, v2");
    check_proved("gfx1201", &with("s_wait_loadcnt_dscnt 0x1"));
    check("gfx1201", &with("s_wait_loadcnt_dscnt 0x100"), "read v1: s_wait_loadcnt 0x0");
    check("gfx1201", &with("s_wait_storecnt_dscnt 0x2; s_wait_loadcnt 0"), "read v2: s_wait_dscnt 0x1");
    check_proved("gfx1201", &with("s_wait_idle"));
    check_proved("gfx1100", &with("s_waitcnt_vmcnt null, 0; s_waitcnt_lgkmcnt null, 1"));
    check_proved("gfx1030", &with("s_waitcnt_vmcnt s4, 5; s_waitcnt_lgkmcnt s4, 5"));
    check("gfx1100", &with("s_waitcnt_vscnt null, 0; s_waitcnt lgkmcnt(0)"), "read v1: s_waitcnt vmcnt(0)");
}

#[test]
fn a_barrier_waits_only_on_the_oldest_targets() {
    let code = format!("{} s_barrier; {USE}", load(1));
    check_proved("gfx906", &code);
    for target in ["gfx908", "gfx942", "gfx1100"] {
        check(target, &code, "read v1: s_waitcnt vmcnt(0)");
    }
}

#[test]
fn a_full_counter_stalls_issue() {
    let capacities = [
        ("gfx803", 15, 15),
        ("gfx90a", 63, 15),
        ("gfx942", 63, 15),
        ("gfx1030", 63, 63),
        ("gfx1100", 63, 63),
        ("gfx1201", 63, 63),
    ];
    for (target, vector, lds) in capacities {
        let read = |register| format!("ds_read_b32 v{register}, v0;");
        for (issue, capacity) in [(load as fn(u32) -> String, vector), (read, lds)] {
            let with = |behind: u32| issue(1) + &(10..10 + behind).map(issue).collect::<String>() + USE;
            assert_eq!(hazards_on(target, &with(capacity - 1), &[]).len(), 1, "{target}: {}", issue(1));
            check_proved(target, &with(capacity));
        }
    }
}

#[test]
fn the_scoreboard_knows_the_capacity_too() {
    let code = format!("ds_read_b32 v1, v0; again: ds_write_b32 v0, v2; s_cbranch_scc0 again; {USE}");
    assert_eq!(describe(&hazards_on("gfx90a", &code, &[true; 13])), "read v1: s_waitcnt lgkmcnt(14)");
    assert_eq!(hazards_on("gfx90a", &code, &[true; 14]), []);
}

#[test]
fn only_a_load_in_the_same_queue_may_overwrite() {
    check_proved("gfx90a", &load(1).repeat(2));
    check_proved("gfx1201", "ds_read_b32 v1, v0; ds_read_b32 v1, v0");
    check("gfx1201", &load(1).repeat(2), "write v1: s_wait_loadcnt 0x0");
    check("gfx90a", &(load(1) + "ds_read_b32 v1, v0"), "write v1: s_waitcnt vmcnt(0)");
    check("gfx90a", &(load(1) + "v_mov_b32 v1, 0"), "write v1: s_waitcnt vmcnt(0)");
}
