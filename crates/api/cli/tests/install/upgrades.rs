//! What becomes of the builds that were unpacked before this one, and of a home that cannot hold any.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use coxa_testkit::{Coxa, Outcome, TempDir, output_of, tempdir};

struct Home {
    folder: TempDir,
    current: PathBuf,
}

impl Home {
    fn new() -> Self {
        let mut home = Self { folder: tempdir().unwrap(), current: PathBuf::new() };
        let overlay = home.run(Coxa::shell(r#"printf %s "$ROCM_PATH""#)).stdout;
        home.current = Path::new(&overlay).parent().unwrap().into();
        home
    }

    fn run(&self, command: Coxa) -> Outcome {
        let outcome = command.env("XDG_DATA_HOME", self.folder.path()).finish();
        outcome.assert_succeeded().assert_no_diagnosis();
        outcome
    }

    /// The claim in a copy names another build, as it does when the command has been replaced.
    fn old_build(&self, number: u64) -> PathBuf {
        let old = self.current.with_file_name(format!("0.0.1-{number:016x}"));
        output_of(Command::new("cp").arg("-al").arg(&self.current).arg(&old));
        old
    }

    fn names(&self) -> usize {
        fs::read_dir(self.current.parent().unwrap()).unwrap().count()
    }
}

fn make_old(path: &Path) {
    File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(40 * 86400)).unwrap();
}

#[test]
fn a_replaced_build_leads_to_the_current_one_and_few_links_are_kept() {
    let home = Home::new();
    let old = home.old_build(0);
    home.run(Coxa::run("true"));
    assert_eq!(old.canonicalize().unwrap(), home.current.canonicalize().unwrap());
    for number in 1..30 {
        home.old_build(number);
    }
    home.run(Coxa::run("true"));
    assert_eq!(home.names(), 17);
}

#[test]
fn the_paths_that_a_replaced_build_gave_out_still_lead_somewhere() {
    let home = Home::new();
    let other_rocm = Coxa::shell(r#"printf %s "$ROCM_PATH""#).env("ROCM_PATH", home.folder.path());
    let overlay = PathBuf::from(home.run(other_rocm).stdout);
    home.run(Coxa::run("true").env("COXA_HSA", "1"));
    let old = home.old_build(0);
    fs::remove_dir_all(&home.current).unwrap();
    home.run(Coxa::run("true"));
    assert!(old.is_symlink() && old.join("hsa/libcoxa_audit.so").exists());
    assert!(old.join(overlay.file_name().unwrap()).join("bin/hipconfig").exists());
}

#[test]
fn an_old_builds_variables_are_replaced_even_when_it_is_gone() {
    let home = Home::new();
    let old = home.current.with_file_name("0.0.1-0123456789abcdef");
    let run = Coxa::run("env").env("LD_LIBRARY_PATH", old.join("lib"));
    let outcome = home.run(run.env("PATH", format!("{}/tools:/usr/bin:/bin", old.display())));
    assert!(!outcome.stdout.contains("0123456789abcdef"), "{outcome}");
}

#[test]
fn a_build_stays_while_a_process_has_its_runtime() {
    let home = Home::new();
    let old = home.old_build(0);
    let script = "import ctypes, os, subprocess, sys; ctypes.CDLL(sys.argv[1] + '/lib/libcoxa_hip.so')\n\
                  subprocess.check_call([sys.argv[2], 'run', 'true'])";
    let mut python = Command::new("python3");
    output_of(
        python.args(["-c", script]).arg(&old).arg(Coxa::path()).env("XDG_DATA_HOME", home.folder.path()),
    );
    assert!(!old.is_symlink());
    home.run(Coxa::run("true"));
    assert!(old.is_symlink());
}

#[test]
fn a_build_whose_command_cannot_be_seen_stays_for_a_month() {
    let home = Home::new();
    let [unclaimed, elsewhere] = [0, 1].map(|number| home.old_build(number));
    for build in [&unclaimed, &elsewhere] {
        fs::remove_dir_all(build.join("claims")).unwrap();
    }
    let claim = elsewhere.join("claims/0");
    fs::create_dir(claim.parent().unwrap()).unwrap();
    fs::write(&claim, "another machine\0its state\0/bin/coxa").unwrap();
    let notes = home.current.with_file_name("notes");
    fs::create_dir(&notes).unwrap();
    home.run(Coxa::run("true"));
    assert!(unclaimed.exists() && !elsewhere.is_symlink());

    [&unclaimed, &claim, &notes].into_iter().for_each(|path| make_old(path));
    home.run(Coxa::run("true"));
    assert!(!unclaimed.exists() && elsewhere.is_symlink() && notes.exists());
}

#[test]
fn a_retired_build_that_is_installed_again_gets_its_own_files() {
    let home = Home::new();
    let newer = home.current.with_file_name("9.0.0-0123456789abcdef");
    fs::rename(&home.current, &newer).unwrap();
    std::os::unix::fs::symlink(&newer, &home.current).unwrap();
    home.run(Coxa::run("true"));
    assert!(!home.current.is_symlink() && home.current.join("lib/libcoxa_hip.so").exists());
}

#[test]
fn a_home_that_cannot_be_written_gets_one_line_once() {
    let temporary = tempdir().unwrap();
    let run = || Coxa::run("true").env("XDG_DATA_HOME", "/dev/null").env("TMPDIR", temporary.path()).finish();
    let first = run();
    first.assert_succeeded().assert_stderr_has("not in /dev/null/coxa: Not a directory");
    assert_eq!(first.stderr.lines().count(), 1);
    run().assert_succeeded().assert_no_diagnosis();
}
