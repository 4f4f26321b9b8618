//! Habits of hand-written kernels that are no mistakes.

use super::{Bug, build, check, finds_each_bug};

const ASSEMBLY: &str = "tests/programs/check/assembly.hip";

const BUGS: &[Bug] = &[
    ("parked", "write at byte 512 of shared memory", &["parked"]),
    ("far-index", "write at byte 15728640 of shared memory", &["far"]),
];

#[test]
fn only_a_constant_may_take_an_address_out_of_lds() {
    finds_each_bug(ASSEMBLY, &build(ASSEMBLY, "gfx90a", "-O3"), &[], BUGS);
}

#[test]
fn a_barrier_is_for_whole_waves_where_exec_is_only_a_mask() {
    check(&[], &build(ASSEMBLY, "gfx90a", "-O3"), &["masked-barrier"]).assert_passed().assert_no_finding();
}
