//! Builds the libraries that the command carries, and writes the table that embeds them.
//!
//! Stable Cargo cannot depend on another package's shared library, so this runs a second Cargo.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

/// The packages to build, and the library that each makes.
const PACKAGES: [(&str, &str); 2] = [("coxa-hip", "libcoxa_hip.so"), ("coxa-hsa", "libcoxa_hsa.a")];

/// The same for those that every process loads, with their flags. Sanitizers follow frame pointers, and before glibc
/// 2.34 `dlsym` is in a library of its own.
const PRELOADED: [(&str, &str, &[&str]); 2] = [
    ("coxa-audit", "libcoxa_audit.so", &["-Clink-arg=-nostdlib", "-Clink-arg=-Wl,-z,defs"]),
    (
        "coxa-kfd",
        "libcoxa_kfd.so",
        &["-Cforce-frame-pointers=yes", "-Clink-arg=-Wl,--no-as-needed,-l:libdl.so.2,-lc"],
    ),
];

fn main() -> io::Result<()> {
    let out = PathBuf::from(variable("OUT_DIR"));
    println!("cargo::rerun-if-changed=build.rs");
    // Nothing that Clippy builds is run, and it checks those packages separately.
    let libraries = if env::var_os("CLIPPY_ARGS").is_some() {
        // Cargo would otherwise keep this empty table for the next real build.
        println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
        Vec::new()
    } else {
        build_libraries(&out)?
    };

    let mut hasher = DefaultHasher::new();
    let mut rows = String::new();
    for library in &libraries {
        hasher.write(&fs::read(library)?);
        let name = library.file_name().expect("a library has a name");
        rows += &format!("({name:?}, include_bytes!({library:?})),");
    }
    let table = format!(
        "const LIBRARIES: &[(&str, &[u8])] = &[{rows}];\nconst LIBRARIES_HASH: u64 = {:#x};\n",
        hasher.finish()
    );
    fs::write(out.join("libraries.rs"), table)
}

fn build_libraries(out: &Path) -> io::Result<Vec<PathBuf>> {
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")).join("../../..").canonicalize()?;
    let profile = variable("PROFILE");
    let target = variable("TARGET");
    // OUT_DIR changes whenever this package's dependencies do. A folder beside `build` avoids a full rebuild then.
    let build_folder = out.ancestors().find(|folder| folder.ends_with("build"));
    let target_folder = build_folder.unwrap_or(out).with_file_name("embedded");

    let cargo = |subcommand: &str| {
        let mut cargo = Command::new(variable("CARGO"));
        cargo.current_dir(&workspace).args([subcommand, "--locked", "--target", &target]);
        // A shared build folder would wait for the lock that the outer Cargo holds.
        cargo.arg("--target-dir").arg(&target_folder).env("CARGO_BUILD_BUILD_DIR", &target_folder);
        cargo
    };
    let packages = PACKAGES.iter().flat_map(|&(package, _)| ["--package", package]);
    run(cargo("build").args(packages).args((profile == "release").then_some("--release")))?;

    let built = target_folder.join(&target).join(profile);
    let mut libraries: Vec<_> = PACKAGES.iter().map(|(_, library)| built.join(library)).collect();
    for (package, library, flags) in PRELOADED {
        run(cargo("rustc").args(["--package", package, "--profile", "preload", "--"]).args(flags))?;
        libraries.insert(1, built.with_file_name("preload").join(library));
    }
    let linker = built.join("coxa-hip-link");
    for product in libraries.iter().chain([&linker]) {
        watch_sources_of(product)?;
    }
    for file in ["Cargo.lock", "Cargo.toml"] {
        println!("cargo::rerun-if-changed={}", workspace.join(file).display());
    }

    let thin_folder = out.join("thin");
    if thin_folder.exists() {
        fs::remove_dir_all(&thin_folder)?;
    }
    fs::create_dir(&thin_folder)?;
    let hsa_archive = libraries.pop().expect("HSA's is the last");
    run(Command::new(linker).arg(&libraries[0]).arg(hsa_archive).arg(&thin_folder))?;
    for entry in fs::read_dir(thin_folder)? {
        libraries.push(entry?.path());
    }
    libraries.sort();
    Ok(libraries)
}

/// Cargo lists a product's sources beside it, as a Makefile rule.
fn watch_sources_of(product: &Path) -> io::Result<()> {
    let rule = fs::read_to_string(product.with_extension("d"))?.replace("\\ ", "\0");
    for source in rule.split_whitespace().skip(1) {
        println!("cargo::rerun-if-changed={}", source.replace('\0', " "));
    }
    Ok(())
}

fn run(command: &mut Command) -> io::Result<()> {
    let status = command.stdout(Stdio::from(io::stderr())).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("{command:?} failed: {status}"))) }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("Cargo sets {name}: {error}"))
}
