//! Compares the API list with AMD's own libraries, and with the table in the docs.
//!
//! The crate's unit tests compare numbers, layouts and parameters with AMD's headers.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use coxa_hip::{ENTRIES, Support, exports};

use coxa_testkit::{llvm_tool, output_of, toolchain_folder};

fn text_of(command: &mut std::process::Command) -> String {
    String::from_utf8(output_of(command)).unwrap()
}

#[test]
fn every_symbol_of_amds_libraries_is_exported_once_in_its_version() {
    let ours: BTreeSet<String> =
        exports().map(|export| format!("{}@@hip_{}", export.name, export.version)).collect();
    assert_eq!(exports().map(|export| export.name).collect::<BTreeSet<_>>().len(), exports().count());

    let libraries = [
        PathBuf::from("/usr/lib/x86_64-linux-gnu/libamdhip64.so"),
        toolchain_folder().join("rocm6/lib/libamdhip64.so"),
    ];
    // It is there only while Debian has it.
    let hip_7 = Some(toolchain_folder().join("rocm7/lib/libamdhip64.so")).filter(|library| library.exists());
    for library in libraries.into_iter().chain(hip_7) {
        let listing = text_of(llvm_tool("llvm-nm").args(["-D", "--defined-only"]).arg(&library));
        let theirs: Vec<&str> = listing.lines().filter_map(|line| Some(line.split_once(" T ")?.1)).collect();
        assert!(theirs.len() > 400, "{}", library.display());
        let missing: Vec<_> = theirs.into_iter().filter(|&symbol| !ours.contains(symbol)).collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}

fn support_table() -> String {
    let mut groups: BTreeMap<(u8, &str), BTreeSet<String>> = BTreeMap::new();
    for entry in ENTRIES.iter().filter(|entry| !entry.name.starts_with("_Z")) {
        let group = match entry.support {
            Support::Refused(feature) => (0, feature),
            Support::Note(note) => (1, note),
            Support::Full => (2, entry.version),
        };
        let spt = if entry.spt_version.is_some() { "\\*" } else { "" };
        groups.entry(group).or_default().insert(format!("`{}`{spt}", entry.name));
    }
    let headings = [
        ("Calls that return `hipErrorNotSupported`", "Feature"),
        ("Calls that do less than on a GPU", "What happens"),
        ("Calls that work as documented", "Symbol version"),
    ];
    let mut table = String::new();
    for (kind, (title, label_heading)) in (0..).zip(headings) {
        write!(table, "\n### {title}\n\n| {label_heading} | Calls |\n|---|---|\n").unwrap();
        for ((_, label), names) in groups.iter().filter(|((group, _), _)| *group == kind) {
            writeln!(table, "| {label} | {} |", Vec::from_iter(names.iter().cloned()).join(", ")).unwrap();
        }
    }
    table
}

#[test]
fn the_support_table_in_the_docs_is_current() {
    const MARK: &str =
        "<!-- Generated from the API list by `UPDATE_DOCS=1 cargo test -p coxa-hip --test abi`. -->\n";
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../docs/api.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let current = format!("{}{MARK}{}", page.split_once(MARK).unwrap().0, support_table());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &current).unwrap();
    }
    assert!(std::fs::read_to_string(&path).unwrap() == current, "docs/api.md is out of date:\n{MARK}");
}
