//! What Coxa runs from its cache and its data folder, and what it will not.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use coxa_compile::llvm::Llc;
use coxa_testkit::{Build, Coxa, Outcome, TempDir, output_of, tempdir};

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn private_folder() -> TempDir {
    let folder = tempdir().unwrap();
    set_mode(folder.path(), 0o700);
    folder
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// A cache, and a stand-in for `llc` that logs how it is run.
struct Fixture(TempDir);

impl Fixture {
    fn new() -> Self {
        let fixture = Self(private_folder());
        fixture.install_llvm("");
        fixture
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `first` is a command for it to run before it compiles.
    fn install_llvm(&self, first: &str) {
        let llc = Llc::find().unwrap().path().display();
        let log = self.file("log");
        let script = format!(
            "#!/bin/sh\necho \"$1\" >>{log:?}\n[ \"$1\" = --version ] || {{ :; {first}\n}}\nexec {llc} \"$@\"\n"
        );
        // A shell writes it. If this process did, another test's child could inherit the open file, and running the
        // script would fail with ETXTBSY.
        let write = r#"printf %s "$1" >"$0" && chmod 755 "$0""#;
        output_of(Command::new("sh").args(["-c", write]).arg(self.file("llc")).arg(script));
    }

    /// Also returns how many times LLVM was run.
    fn run(&self) -> (Outcome, usize) {
        let source = "#include \"check.h\"\nint main() { return runtime_works(\"it\"), pass(\"it ran\"); }";
        fs::write(self.file("log"), "").unwrap();
        let command = Coxa::run(Build::source(source).executable()).engine("compile");
        let outcome =
            command.env("COXA_CACHE", self.file("cache")).env("COXA_LLC", self.file("llc")).finish();
        (outcome, fs::read_to_string(self.file("log")).unwrap().lines().count())
    }

    fn compiles(&self) -> bool {
        let (outcome, runs) = self.run();
        outcome.assert_passed().assert_no_diagnosis();
        runs > 0
    }
}

#[test]
fn a_warm_start_runs_no_llvm_until_another_is_installed_and_needs_none() {
    let fixture = Fixture::new();
    assert!(fixture.compiles() && !fixture.compiles());
    fixture.install_llvm("# a later release");
    assert!(fixture.compiles() && !fixture.compiles());
    fs::remove_file(fixture.file("llc")).unwrap();
    assert!(!fixture.compiles());
}

#[test]
fn the_output_of_an_orphaned_compiler_is_used_only_if_its_checksum_is_right() {
    let fixture = Fixture::new();
    let cache = fixture.file("cache");
    let kill_flag = fixture.file("fatal");
    // Kills the program, which is the compiler's grandparent: a shell is between them.
    fixture.install_llvm(&format!("rm {kill_flag:?} && kill -9 $(cut -d' ' -f4 /proc/$PPID/stat)"));
    for damage in ["none", "output", "sum"] {
        _ = fs::remove_dir_all(&cache);
        fs::write(&kill_flag, "").unwrap();
        assert!(!fixture.run().0.status.success());
        let output = files_in(&cache).into_iter().min_by_key(|path| path.as_os_str().len()).unwrap();
        // The lock is free when the orphan has ended.
        fs::File::open(&output).unwrap().lock().unwrap();
        let mut bytes = fs::read(&output).unwrap();
        match damage {
            "output" => bytes[100] ^= 1,
            "sum" => fs::remove_file(output.with_extension("sum.part")).unwrap(),
            _ => {}
        }
        fs::write(&output, bytes).unwrap();
        assert_eq!(fixture.compiles(), damage != "none", "{damage}");
        assert!(!fixture.compiles() && files_in(&cache).len() == 1);
    }
}

#[test]
fn a_cache_that_others_can_write_is_bypassed_with_one_warning() {
    let fixture = Fixture::new();
    let cache = fixture.file("cache");
    assert!(fixture.compiles());
    for (open, mode) in [(&*cache, 0o1777), (fixture.0.path(), 0o757)] {
        set_mode(open, mode);
        let (outcome, runs) = fixture.run();
        let fix = format!("`chmod go-w {}`", open.canonicalize().unwrap().display());
        outcome.assert_passed().assert_stderr_has("coxa: warning: the cache in").assert_stderr_has(&fix);
        assert!(runs > 0 && outcome.stderr.lines().count() == 1, "{outcome}");
        Coxa::subcommand("info").env("COXA_CACHE", &cache).finish().assert_stdout_has(&fix);
        let precompile = Coxa::subcommand("precompile").arg("program").env("COXA_CACHE", &cache);
        precompile.finish().assert_exited_with(1).assert_stderr_has(&fix);
        set_mode(open, 0o700);
    }
    assert!(!fixture.compiles());
    set_mode(&files_in(&cache)[0], 0o646);
    assert!(fixture.compiles() && !fixture.compiles());
}

#[test]
fn libraries_are_loaded_from_no_folder_that_others_can_write() {
    let home = private_folder();
    let temporary = private_folder();
    let libraries = || {
        let command = Coxa::subcommand("run").args(["printenv", "LD_AUDIT"]);
        let outcome = command.env("XDG_DATA_HOME", home.path()).env("TMPDIR", temporary.path()).finish();
        PathBuf::from(outcome.assert_succeeded().stdout.trim())
    };
    let library = libraries();
    for open in library.ancestors().skip(1).take_while(|folder| folder.starts_with(home.path())) {
        set_mode(open, 0o757);
        assert!(libraries().starts_with(temporary.path()), "{} was used", open.display());
        set_mode(open, 0o700);
    }
    set_mode(&library, 0o757);
    assert_eq!(libraries(), library);
    assert_eq!(fs::metadata(library).unwrap().permissions().mode() & 0o777, 0o755);
}
