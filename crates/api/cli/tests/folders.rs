//! What Coxa runs from its cache and its data folder, and what it will not.

use std::fs::{self, Permissions};
use std::io::Read;
use std::os::fd::FromRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{ptr, thread};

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

    fn command(&self) -> Coxa {
        let source = "#include \"check.h\"\nint main() { return runtime_works(\"it\"), pass(\"it ran\"); }";
        let command = Coxa::run(Build::source(source).executable()).engine("compile");
        command.env("COXA_CACHE", self.file("cache")).env("COXA_LLC", self.file("llc"))
    }

    /// Also returns how many times LLVM was run.
    fn run(&self) -> (Outcome, usize) {
        fs::write(self.file("log"), "").unwrap();
        let outcome = self.command().finish();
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
fn programs_that_run_at_once_share_one_compilation() {
    let fixture = Fixture::new();
    fixture.install_llvm("sleep 0.5");
    let commands = [(); 4].map(|()| fixture.command());
    thread::scope(|scope| {
        for command in commands {
            scope.spawn(|| _ = command.finish().assert_passed().assert_no_diagnosis());
        }
    });
    let log = fs::read_to_string(fixture.file("log")).unwrap();
    assert_eq!(log.lines().filter(|&line| line != "--version").count(), 1, "{log}");
}

#[test]
fn the_time_limit_covers_the_wait_for_a_compiler() {
    let fixture = Fixture::new();
    // It compiles nothing until its folder has gone.
    fixture.install_llvm(&format!("while [ -e {:?} ]; do sleep 0.1; done", fixture.file("llc")));
    let outcome = fixture.command().env("COXA_TIMEOUT", "0.3").finish();
    outcome.assert_exited_with(1).assert_stdout_has("hipErrorLaunchTimeOut");
    outcome.assert_stderr_has("was stopped before it started, while it was being translated");
}

#[test]
fn a_long_wait_is_explained_only_on_a_terminal() {
    let fixture = Fixture::new();
    fixture.install_llvm("sleep 2.2");
    let (mut screen, terminal) = pseudo_terminal();
    let quiet = fixture.command().env("COXA_CACHE", fixture.file("other"));
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(quiet.finish().assert_passed().stderr, ""));
        fixture.command().stderr(terminal).finish().assert_passed();
    });
    let mut shown = Vec::new();
    // It fails once the terminal is closed, and has been read to its end.
    _ = screen.read_to_end(&mut shown);
    let shown = String::from_utf8(shown).unwrap();
    assert!(
        shown.starts_with("coxa: waiting for kernel ") && shown.ends_with(" to be compiled\r\n"),
        "{shown}"
    );
}

fn pseudo_terminal() -> (fs::File, fs::File) {
    let (mut screen, mut terminal) = (0, 0);
    // SAFETY: the results go to locals, and are new descriptors.
    unsafe {
        assert_eq!(libc::openpty(&mut screen, &mut terminal, ptr::null_mut(), ptr::null(), ptr::null()), 0);
        assert_eq!(libc::fcntl(terminal, libc::F_SETFD, libc::FD_CLOEXEC), 0);
        (fs::File::from_raw_fd(screen), fs::File::from_raw_fd(terminal))
    }
}

#[test]
fn the_trace_has_each_translation_and_a_warm_run_has_none() {
    for (engine, cold) in [("auto", &["translate"][..]), ("compile", &["compile", "translate"])] {
        let fixture = Fixture::new();
        let activities = || {
            let trace = fixture.file("trace.json");
            fixture.command().engine(engine).env("COXA_TRACE", &trace).finish().assert_passed();
            let events: Vec<serde_json::Value> = serde_json::from_slice(&fs::read(trace).unwrap()).unwrap();
            let kernel = &events.iter().find(|event| event["cat"] == "kernel").unwrap()["name"];
            let has_span = |activity: &&str| {
                let name = format!("{activity} {}", kernel.as_str().unwrap());
                events.iter().any(|event| event["cat"] == *activity && event["name"] == name)
            };
            Vec::from_iter(["compile", "translate"].into_iter().filter(has_span))
        };
        assert_eq!((&activities()[..], activities()), (cold, vec![]), "{engine}");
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
