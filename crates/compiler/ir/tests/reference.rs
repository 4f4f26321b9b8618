//! `docs/ir.md` must have a row for every operation, stage and pass.

use coxa_ir::passes::Pass;
use coxa_ir::{Atomic, Coherence, Op, Scope, Space, Stage};

const REFERENCE: &str = include_str!("../../../../docs/ir.md");

/// The first word of each piece of code in the first column of the tables under a second-level heading.
fn documented(heading: &str) -> Vec<&'static str> {
    let section = REFERENCE.split("\n## ").find(|section| section.lines().next() == Some(heading));
    let rows = section.unwrap_or_else(|| panic!("docs/ir.md has no section `{heading}`")).lines();
    let cells = rows.filter_map(|row| row.strip_prefix('|')?.split('|').next());
    let code = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    code.filter_map(|code| code.split([' ', '.']).next()).collect()
}

#[track_caller]
fn assert_documented(heading: &str, names: impl Iterator<Item = String>) {
    let documented = documented(heading);
    let missing: Vec<String> = names.filter(|name| !documented.contains(&name.as_str())).collect();
    assert!(missing.is_empty(), "the section `{heading}` of docs/ir.md has no row for {missing:?}");
}

/// One of the words of an operation's name, which dots separate.
fn word(op: Op, index: usize) -> String {
    op.to_string().split('.').nth(index).unwrap().to_owned()
}

#[test]
fn every_operation_is_documented() {
    assert_documented("Operations", Op::examples().into_iter().map(|op| word(op, 0)));
    assert_documented("Atomic operations", Atomic::ALL.iter().map(|&op| word(Op::Atomic(Space::Lds, op), 2)));
}

#[test]
fn every_memory_flag_is_documented() {
    let spaces = Space::ALL.iter().map(|space| format!("{space:?}"));
    let coherences = Coherence::ALL.iter().map(|coherence| format!("{coherence:?}"));
    let scopes = Scope::ALL.iter().map(|scope| format!("{scope:?}"));
    assert_documented("Memory flags", spaces.chain(coherences).chain(scopes).map(|name| name.to_lowercase()));
}

#[test]
fn every_stage_is_documented() {
    assert_documented("Stages", Stage::ALL.iter().map(Stage::to_string));
}

#[test]
fn every_pass_is_documented_and_no_other() {
    let mut documented = documented("Passes");
    let mut passes: Vec<&str> = Pass::ALL.iter().map(|pass| pass.name()).collect();
    documented.sort_unstable();
    passes.sort_unstable();
    assert_eq!(documented, passes);
}
