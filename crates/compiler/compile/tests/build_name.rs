//! The name of a build, which is part of every cache key.

#[path = "../build.rs"]
#[expect(dead_code, reason = "its `main` is Cargo's to run")]
mod build;

use std::fs;
use std::path::Path;

#[test]
fn it_follows_every_crates_sources_and_tables_and_the_locked_versions() {
    let workspace = coxa_testkit::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = workspace.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    for name in ["Cargo.lock", "Cargo.toml", "crates/deep/own/Cargo.toml", "crates/other/Cargo.toml"] {
        write(name, "");
    }
    let digest =
        || build::digest(&build::inputs(&workspace.path().join("crates/deep/own")).unwrap()).unwrap();
    for (name, counts) in [
        ("Cargo.lock", true),
        ("crates/other/src/lib.rs", true),
        ("crates/other/tables/gfx9.txt", true),
        ("crates/new/group/member/src/lib.rs", true),
        ("crates/other/tests/main.rs", false),
        ("docs/ci.md", false),
    ] {
        for text in ["old", "new"] {
            let before = digest();
            write(name, text);
            assert_eq!(digest() != before, counts, "{name}");
        }
    }
}

#[test]
fn it_takes_in_every_member_of_this_workspace() {
    let inputs = build::inputs(Path::new(env!("CARGO_MANIFEST_DIR"))).unwrap();
    // Only a workspace's own packages are locked with no source.
    let lock = fs::read_to_string(&inputs[0]).unwrap();
    let members = lock.split("[[package]]").skip(1).filter(|package| !package.contains("\nsource = "));
    let manifests = inputs.iter().skip(2).filter(|input| input.ends_with("Cargo.toml"));
    assert_eq!(manifests.count(), members.count());
}
