//! Generates the tables of calls in `docs/hsa.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::Support;

const MARK: &str = "<!-- Generated from the list of calls by `UPDATE_DOCS=1 cargo test -p coxa-hsa`. -->\n";

fn support_tables() -> String {
    let mut groups: BTreeMap<Support, BTreeSet<String>> = BTreeMap::new();
    for call in crate::calls() {
        groups.entry(call.support).or_default().extend(call.names.iter().map(|name| format!("`{name}`")));
    }
    let mut notes =
        String::from("\n### Calls that do less than on a GPU\n\n| What happens | Calls |\n|---|---|\n");
    let mut refused =
        String::from("\n### Calls that return `HSA_STATUS_ERROR`\n\n| Feature | Calls |\n|---|---|\n");
    for (support, names) in groups {
        let names = Vec::from_iter(names).join(", ");
        match support {
            Support::Full => {}
            Support::Note(note) => notes += &format!("| {note} | {names} |\n"),
            Support::Refused(feature) => refused += &format!("| {feature} | {names} |\n"),
        }
    }
    notes + &refused
}

#[test]
fn the_support_tables_in_the_docs_are_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../docs/hsa.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let current = format!("{}{MARK}{}", page.split_once(MARK).unwrap().0, support_tables());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &current).unwrap();
    }
    assert!(std::fs::read_to_string(&path).unwrap() == current, "docs/hsa.md is out of date:\n{MARK}");
}
