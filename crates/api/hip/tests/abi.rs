//! Compares the API list with AMD's own libraries and headers, and with the table in the docs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use coxa_hip::{ENTRIES, Entry, Support, exports};
use coxa_runtime::ErrorCode;
use coxa_testkit::{llvm_tool, output_of, tempdir, toolchain_folder};

fn text_of(command: &mut std::process::Command) -> String {
    String::from_utf8(output_of(command)).unwrap()
}

/// Declares what HIP 6's header does for C, which has no overloads.
fn c_declarations() -> String {
    let include = toolchain_folder().join("rocm6/include");
    let mut clang = llvm_tool("clang");
    clang.args(["-E", "-P", "-x", "c", "-D__HIP_PLATFORM_AMD__", "-I"]).arg(&include);
    text_of(clang.arg(include.join("hip/hip_runtime_api.h"))).replace("typedef int wchar_t;", "")
}

/// Compiles C++ for its `static_assert`s.
fn assert_compiles(text: &str) {
    let folder = tempdir().unwrap();
    let source = folder.path().join("check.cpp");
    std::fs::write(&source, text).unwrap();
    output_of(llvm_tool("clang").args(["-fsyntax-only", "-w", "-ferror-limit=0"]).arg(source));
}

#[test]
fn every_symbol_of_amds_libraries_is_exported_once_in_its_version() {
    let ours: BTreeSet<String> =
        exports().map(|export| format!("{}@@hip_{}", export.name, export.version)).collect();
    assert_eq!(exports().map(|export| export.name).collect::<BTreeSet<_>>().len(), exports().count());

    let system = PathBuf::from(format!("/usr/lib/{}-linux-gnu/libamdhip64.so", std::env::consts::ARCH));
    for library in [system, toolchain_folder().join("rocm6/lib/libamdhip64.so")] {
        let listing = text_of(llvm_tool("llvm-nm").args(["-D", "--defined-only"]).arg(&library));
        let theirs: Vec<&str> = listing.lines().filter_map(|line| Some(line.split_once(" T ")?.1)).collect();
        assert!(theirs.len() > 400, "{}", library.display());
        let missing: Vec<_> = theirs.into_iter().filter(|&symbol| !ours.contains(symbol)).collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}

#[test]
fn parameters_have_the_sizes_that_the_headers_give_them() {
    let declarations = c_declarations();
    // A call may leave off the last parameters, if it has no use for them.
    let mut text = declarations.clone()
        + "template <size_t... Ours, class Result, class... Theirs> constexpr bool starts(Result (*)(Theirs...)) {
             size_t ours[] = {Ours..., 0}, theirs[] = {sizeof(Theirs)..., 0};
             for (size_t i = 0; i < sizeof...(Ours); i++) if (ours[i] != theirs[i]) return false;
             return true;
           }\n";
    // The header gives this one the parameters of another call.
    let names = |entry: &&Entry| {
        entry.name != "hipDeviceGetTexture1DLinearMaxWidth"
            && declarations.contains(&format!(" {}(", entry.name))
    };
    assert!(ENTRIES.iter().filter(names).count() > 350);
    for entry in ENTRIES.iter().filter(names) {
        let sizes: Vec<String> =
            entry.parameters.iter().map(|parameter| parameter.bytes.to_string()).collect();
        writeln!(text, "static_assert(starts<{}>({}));", sizes.join(", "), entry.name).unwrap();
    }
    assert_compiles(&text);
}

#[test]
fn error_codes_have_the_numbers_of_the_headers() {
    let assertion = |&code: &ErrorCode| format!("static_assert({} == {});\n", code.name(), code as i32);
    assert_compiles(&(c_declarations() + &ErrorCode::ALL.iter().map(assertion).collect::<String>()));
}

fn support_table() -> String {
    let mut groups: BTreeMap<(u8, &str), BTreeSet<String>> = BTreeMap::new();
    for entry in ENTRIES.iter().filter(|entry| !entry.name.starts_with("_Z")) {
        let group = match entry.support {
            Support::Refused(feature) => (0, feature),
            Support::Note(note) => (1, note),
            Support::Full => (2, entry.version),
        };
        let twin = if entry.twin_version.is_some() { "\\*" } else { "" };
        groups.entry(group).or_default().insert(format!("`{}`{twin}", entry.name));
    }
    let headings = [
        ("Calls that return `hipErrorNotSupported`", "Feature"),
        ("Calls that do less than on a GPU", "What happens"),
        ("Calls that work as documented", "Symbol version"),
    ];
    let mut table = String::new();
    for (kind, (title, column)) in (0..).zip(headings) {
        write!(table, "\n### {title}\n\n| {column} | Calls |\n|---|---|\n").unwrap();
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
