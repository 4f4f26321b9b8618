//! Graphs, pools, virtual memory and sharing between processes.

use coxa_testkit::{Build, Coxa, Outcome};

fn part(program: &str, part: &str) -> Outcome {
    let outcome = Coxa::run(Build::file(format!("tests/programs/runtime/{program}.hip")).executable())
        .arg(part)
        .finish();
    outcome.assert_passed();
    outcome
}

#[test]
fn nodes_of_random_graphs_run_once_and_after_their_dependencies() {
    part("graphs", "random-order").assert_no_diagnosis();
}

#[test]
fn a_kernel_can_wait_for_one_in_another_branch() {
    part("graphs", "branches").assert_no_diagnosis();
}

#[test]
fn depth_and_length_do_not_use_the_stack() {
    part("graphs", "deep").assert_stderr_has("was destroyed");
}

#[test]
fn a_cycle_or_a_foreign_node_is_refused_and_changes_nothing() {
    part("graphs", "bad-structure")
        .assert_stderr_has("is in another graph")
        .assert_stderr_has("the graph has a cycle through the kernel node");
}

#[test]
fn an_executable_graph_changes_only_when_it_is_told_to() {
    part("graphs", "updates").assert_no_diagnosis();
}

#[test]
fn each_mode_of_capture_refuses_what_it_should() {
    part("graphs", "capture-rules")
        .assert_stderr_has("the capture failed when hipMalloc was called during it");
}

#[test]
fn memory_and_user_objects_outlive_their_graph_while_they_are_needed() {
    part("graphs", "lifetimes").assert_stderr_has("hipGraphInstantiateFlagAutoFreeOnLaunch");
}

#[test]
fn a_pool_reuses_a_block_only_in_order() {
    part("sharing", "pools").assert_stderr_has("of its maxSize");
}

#[test]
fn memory_can_be_mapped_twice_and_copied_across_mappings() {
    part("sharing", "virtual-memory").assert_stderr_has("unmap it first");
}

#[test]
fn two_processes_share_memory_and_an_event() {
    part("sharing", "processes").assert_stderr_has("has freed the memory");
}

#[test]
fn a_handle_from_inside_an_allocation_opens_at_its_start() {
    part("sharing", "interior-handles").assert_no_diagnosis();
}
