//! Order that comes from flags between launches, and from the host's threads.

use super::{Bug, build, check, finds_each_bug};

const SIGNALS: &str = "tests/programs/check/signals.hip";

const FLAG: Bug = ("flag", "race: ", &["write", "read"]);

#[test]
fn a_flag_orders_launches_and_a_wait_does_not_order_other_threads() {
    let threads: Bug = ("threads", "race: ", &["write", "stay"]);
    finds_each_bug(SIGNALS, &build(SIGNALS, "gfx90a", "-O3"), &[], &[FLAG, threads]);
}

#[test]
fn stores_do_not_race_if_they_are_atomic_or_agree_where_they_overlap() {
    let bugs: [Bug; 2] = [("vote", "race: ", &["vote"]), ("overlap", "race: ", &["byte", "dword"])];
    finds_each_bug(SIGNALS, &build(SIGNALS, "gfx90a", "-O3"), &[], &bugs);
}

#[test]
fn a_kernel_that_is_left_out_may_set_a_flag_or_fill_a_pooled_block() {
    let (program, options) = (build(SIGNALS, "gfx90a", "-O3"), ["--kernel", "chosen"]);
    finds_each_bug(SIGNALS, &program, &options, &[FLAG]);
    check(&options, &program, &["queued-free"]).assert_passed().assert_no_finding();
}
