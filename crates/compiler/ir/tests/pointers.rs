//! When a launch's pointers count as being in disjoint allocations.

use coxa_ir::analysis::{IMAGE, Pointers};

const FIRST: u64 = 1 << 40;
const SECOND: u64 = 2 << 40;
const VARIABLES: u64 = 3 << 40;
const UNKNOWN: u64 = 4 << 40;

fn are_disjoint(read: &[&[u32]], written: &[&[u32]], words: &[u64]) -> bool {
    let lists = |lists: &[&[u32]]| lists.iter().map(|roots| roots.to_vec()).collect();
    let arguments: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let allocation_of =
        |address: u64| [FIRST, SECOND].into_iter().find(|&start| (start..start + 4096).contains(&address));
    Pointers { read: lists(read), written: lists(written) }.are_disjoint(
        &arguments,
        VARIABLES..=VARIABLES + 64,
        allocation_of,
    )
}

#[test]
fn what_is_written_must_have_an_allocation_to_itself() {
    assert!(are_disjoint(&[&[0]], &[&[8]], &[FIRST, SECOND + 16]));
    assert!(are_disjoint(&[&[0], &[8]], &[&[16]], &[FIRST, FIRST, SECOND]));
    assert!(!are_disjoint(&[&[0]], &[&[8]], &[FIRST, FIRST + 2048]));
    assert!(!are_disjoint(&[], &[&[0], &[8]], &[SECOND, SECOND]));
}

#[test]
fn a_pointer_to_unknown_memory_may_point_anywhere() {
    assert!(!are_disjoint(&[&[0]], &[&[8]], &[UNKNOWN, SECOND]));
    assert!(!are_disjoint(&[&[0]], &[&[8]], &[FIRST]));
}

#[test]
fn an_offset_needs_a_pointer_beside_it() {
    assert!(are_disjoint(&[&[0, 16]], &[&[8]], &[FIRST, SECOND, -64i64 as u64]));
    assert!(!are_disjoint(&[&[0]], &[&[8]], &[0, SECOND]));
    assert!(!are_disjoint(&[&[0, 16]], &[&[8]], &[0, SECOND, SECOND]));
    assert!(!are_disjoint(&[&[0]], &[&[8]], &[64, SECOND]));
}

#[test]
fn a_pointer_to_a_variable_is_in_the_image() {
    assert!(are_disjoint(&[&[IMAGE]], &[&[0]], &[FIRST]));
    assert!(!are_disjoint(&[&[IMAGE]], &[&[0]], &[VARIABLES + 8]));
}
