//! `coxa check` reports each planted bug at its line, and nothing in correct programs.

mod arrays;
mod assembly;
mod command;
mod grids;
mod planted;
mod signals;
mod waits;

use std::fs;
use std::path::{Path, PathBuf};

use coxa_testkit::{Build, Coxa, Outcome};

/// A part of a program, text that its report must have, and the comments that mark the lines it must name.
type Bug = (&'static str, &'static str, &'static [&'static str]);

fn build(source: &str, target: &str, level: &str) -> PathBuf {
    Build::file(source).target(target).flag(level).flag("-g").executable()
}

fn check(options: &[&str], program: &Path, arguments: &[&str]) -> Outcome {
    Coxa::subcommand("check").args(options).arg(program).args(arguments).finish()
}

fn line_of(source: &str, comment: &str) -> usize {
    let text = fs::read_to_string(source).unwrap();
    1 + text.lines().position(|line| line.ends_with(&format!("  // {comment}"))).unwrap()
}

/// Each part has its bug when it is given a second argument, and is right without.
fn finds_each_bug(source: &str, program: &Path, options: &[&str], bugs: &[Bug]) {
    let name = Path::new(source).file_name().unwrap().display();
    for (part, words, comments) in bugs {
        let outcome = check(options, program, &[part, "bug"]);
        outcome.assert_exited_with(1).assert_stdout_has("PASS").assert_stderr_has(words);
        for comment in *comments {
            outcome.assert_stderr_has(&format!("{name}:{} in ", line_of(source, comment)));
        }
        check(options, program, &[part]).assert_passed().assert_no_finding();
    }
}
