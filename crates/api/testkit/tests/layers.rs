//! Holds the crates to the layers of `docs/architecture.md`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use coxa_testkit::output_of;
use serde_json::Value;

/// From the bottom up. A crate may depend on its own layer and on those below.
const LAYERS: [&str; 4] = ["compiler", "runtime", "devices", "api"];

/// These hold what the layers share, so any crate may use them. Each may itself use only the one named.
const SHARED: [(&str, &str); 2] = [("coxa-host", "coxa-isa"), ("coxa-workgroup", "coxa-ir")];

/// It opens the devices for the API crates, so it stands above the devices.
const PLATFORM: &str = "coxa-platform";

struct Crate {
    name: String,
    folder: PathBuf,
    /// Those of the workspace that the product is built from. Tests may use any.
    dependencies: Vec<String>,
}

impl Crate {
    fn layer(&self) -> usize {
        let group = self.folder.parent().unwrap();
        let layer = LAYERS.iter().position(|layer| group.ends_with(Path::new("crates").join(layer)));
        layer.unwrap_or_else(|| panic!("{} is in no layer's folder", self.name))
    }
}

static CRATES: LazyLock<Vec<Crate>> = LazyLock::new(|| {
    let metadata =
        output_of(Command::new(env!("CARGO")).args(["metadata", "--no-deps", "--format-version=1"]));
    let metadata: Value = serde_json::from_slice(metadata.as_ref()).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let read = |package: &Value| {
        let dependencies = package["dependencies"].as_array().unwrap().iter();
        let own =
            dependencies.filter(|dependency| dependency["path"].is_string() && dependency["kind"] != "dev");
        Crate {
            name: text(&package["name"]),
            folder: Path::new(&text(&package["manifest_path"])).parent().unwrap().into(),
            dependencies: own.map(|dependency| text(&dependency["name"])).collect(),
        }
    };
    metadata["packages"].as_array().unwrap().iter().map(read).collect()
});

fn named(name: &str) -> &'static Crate {
    CRATES.iter().find(|found| found.name == name).unwrap()
}

fn users_of(name: &str) -> Vec<&'static str> {
    let users = CRATES.iter().filter(|user| user.dependencies.iter().any(|used| used == name));
    users.map(|user| user.name.as_str()).collect()
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = children.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// The crates whose product source has any of these, outside comments and unit tests.
fn crates_mentioning(words: &[&str]) -> BTreeSet<&'static str> {
    let mentions = |path: &PathBuf| {
        let text = fs::read_to_string(path).unwrap();
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let mut code = product.lines().filter(|line| !line.trim_start().starts_with("//"));
        code.any(|line| words.iter().any(|word| line.contains(word)))
    };
    let products = CRATES.iter().filter(|found| found.name != env!("CARGO_PKG_NAME"));
    products
        .filter(|found| sources(&found.folder.join("src")).iter().any(mentions))
        .map(|found| &*found.name)
        .collect()
}

#[test]
fn dependencies_point_down() {
    for user in CRATES.iter() {
        let layer = if user.name == PLATFORM { named("coxa-cpu").layer() } else { user.layer() };
        for used in &user.dependencies {
            let is_shared = SHARED.iter().any(|(shared, _)| shared == used);
            assert!(
                is_shared || named(used).layer() <= layer,
                "{} depends on {used}, which is above it",
                user.name
            );
        }
    }
    for (shared, allowed) in SHARED {
        assert_eq!(named(shared).dependencies, [allowed], "{shared}");
    }
    assert!(users_of(PLATFORM).iter().all(|user| LAYERS[named(user).layer()] == "api"));
}

#[test]
fn only_the_platform_knows_the_devices() {
    for device in ["coxa-cpu", "coxa-nvidia", "coxa-amd"] {
        assert_eq!(users_of(device), [PLATFORM], "{device}");
    }
}

#[test]
fn only_the_driver_runs_the_lifter_the_passes_and_llvm() {
    assert_eq!(users_of("coxa-lift"), ["coxa-compile"]);
    assert_eq!(users_of("coxa-codegen"), ["coxa-compile"]);
    assert_eq!(crates_mentioning(&["passes::optimize"]), ["coxa-compile"].into());
    // The back ends and the checker's instrumentation are steps that the driver runs.
    let steps = ["coxa-check", "coxa-codegen", "coxa-compile", "coxa-ir", "coxa-lift"];
    assert!(crates_mentioning(&["passes::"]).is_subset(&steps.into()));
    assert_eq!(crates_mentioning(&["\"llc\""]), ["coxa-compile"].into());
    // `coxa info` says to unset it.
    assert_eq!(crates_mentioning(&["settings::LLC"]), ["coxa-cli", "coxa-compile"].into());
}

#[test]
fn the_host_crate_alone_starts_threads_and_handles_faults_and_forks() {
    let words = ["pthread_create", "thread::spawn(", "pthread_atfork", "libc::SIGSEGV", "catch_unwind"];
    assert_eq!(crates_mentioning(&words), ["coxa-host"].into());
    // The command has a process of its own, where Rust's threads are safe.
    let scoped = crates_mentioning(&["thread::scope", "thread::Builder"]);
    assert!(scoped.is_subset(&["coxa-cli", "coxa-host"].into()), "{scoped:?}");
}

#[test]
fn the_architecture_page_lists_each_crate() {
    let page =
        fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../docs/architecture.md"))
            .unwrap();
    for found in CRATES.iter() {
        let folder = format!("`{}/{}`", LAYERS[found.layer()], found.folder.file_name().unwrap().display());
        assert!(page.contains(&folder), "{folder} is not listed");
    }
}
