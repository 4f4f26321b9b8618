//! Compares the structures declared here with what clang makes of AMD's headers.

use std::collections::BTreeMap;

use coxa_testkit::{Hipcc, output_of};

/// The C name, the size, and each field with its offset. `5:` before the name means HIP 5's headers, and an empty
/// name a structure that neither set of headers has.
pub type Layout<'a> = (&'a str, usize, &'a [(&'a str, usize)]);

pub fn check(layouts: &[Layout<'_>]) {
    for &(name, size, fields) in layouts.iter().filter(|layout| !layout.0.is_empty()) {
        let (their_size, their_fields) = match name.strip_prefix("5:") {
            Some(name) => layout_in_headers(Hipcc::Hip5, name),
            None => layout_in_headers(Hipcc::Hip6, name),
        };
        assert_eq!(size, their_size, "the size of {name}");
        for &(field, offset) in fields {
            // A field with a name of its own stands for several of theirs, and starts where one does.
            match their_fields.get(&simplify(field)) {
                Some(&theirs) => assert_eq!(offset, theirs, "{name}.{field}"),
                None => assert!(their_fields.values().any(|&theirs| theirs == offset), "{name}.{field}"),
            }
        }
    }
}

fn simplify(name: &str) -> String {
    name.trim_start_matches("r#").replace('_', "").to_lowercase()
}

fn layout_in_headers(hipcc: Hipcc, name: &str) -> (usize, BTreeMap<String, usize>) {
    let folder = coxa_testkit::tempdir().unwrap();
    let source = folder.path().join("layout.c");
    let text = format!(
        "#include <hip/hip_runtime_api.h>\nstruct probe {{ {name} value; }};\nint size = sizeof(struct probe);"
    );
    std::fs::write(&source, text).unwrap();
    let mut command = hipcc.command();
    command
        .args(["-x", "c", "-D__HIP_PLATFORM_AMD__", "-fsyntax-only", "-Xclang", "-fdump-record-layouts"])
        .arg(&source);
    let dump = String::from_utf8(output_of(&mut command)).unwrap();
    let lines = dump.rsplit_once("| struct probe").unwrap().1.lines();
    let (mut size, mut fields) = (0, BTreeMap::new());
    for (offset, declaration) in lines.filter_map(|line| line.split_once('|')) {
        if let Some(rest) = declaration.strip_prefix(" [sizeof=") {
            size = rest.split(',').next().unwrap().parse().unwrap();
        } else if declaration.len() - declaration.trim_start().len() == 5 {
            fields.insert(
                simplify(declaration.split(' ').next_back().unwrap()),
                offset.trim().parse().unwrap(),
            );
        }
    }
    (size, fields)
}
