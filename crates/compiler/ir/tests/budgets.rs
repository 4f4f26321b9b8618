//! What a pass does with a function that is too long for its budget.

use coxa_ir::strips::{self, Plan, alone::Scheduling};
use coxa_ir::{Function, Op, threads, verify};

/// A row of branches, each of which may skip a store. A lane keeps to its own words, so no order matters.
fn optional_stores(count: usize, end: &str) -> Function {
    let mut text = "b0:\n%own = shift_left work_item_id.0, 2\njump b1\n".to_owned();
    for index in 0..count {
        let (test, store, next) = (2 * index + 1, 2 * index + 2, 2 * index + 3);
        text += &format!("b{test}:\n%t{index} = equal workgroup_id.0, {index}\n");
        text += &format!("branch %t{index}, b{store}, b{next}\n");
        text += &format!("b{store}:\nstore.lds true, %own, {index}\njump b{next}\n");
    }
    let mut function = format!("{text}b{}:\n{end}return\n", 2 * count + 1).parse().unwrap();
    let plan =
        Plan { lanes: 16, register_lanes: 8, block: Some([64, 1, 1]), in_order: true, transposed: false };
    strips::alone::sync_points(
        &mut function,
        &plan,
        Scheduling::Coroutines,
        &threads::alone::crossing_values,
    );
    verify(&function).unwrap();
    function
}

fn syncs(function: &Function) -> usize {
    function.values().filter(|&value| function[value].op == Op::WaveSync).count()
}

#[test]
fn too_many_pending_accesses_cost_a_few_sync_points_and_not_one_in_each_branch() {
    assert_eq!(syncs(&optional_stores(200, "")), 0);
    let count = syncs(&optional_stores(1000, ""));
    assert!((3..=8).contains(&count), "{count}");
}

#[test]
fn an_access_that_needs_a_sync_point_gets_it_on_either_side_of_the_budget() {
    let read_of_a_later_strip = "%up = add %own, 64\n%x = load.lds true, %up\nstore.scratch true, 0, %x\n";
    for count in 255..=260 {
        let function = optional_stores(count, read_of_a_later_strip);
        let last = function.blocks.iter().find(|block| block.terminator.successors().is_empty()).unwrap();
        let mut before_read =
            last.values().map(|value| function[value].op).take_while(|op| op.space().is_none());
        assert!(before_read.any(|op| op == Op::WaveSync), "{count}");
    }
}
