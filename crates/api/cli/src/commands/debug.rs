//! `coxa debug`.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

use anyhow::{Context, bail, ensure};
use coxa_host::settings::{DEBUG_BY_INSTRUCTION, DEBUG_FOLDER, GDB, GFX};
use coxa_object::CodeObject;
use coxa_runtime::chosen_target;

use crate::device_code::fat_binaries;
use crate::options::RuntimeOptions;
use crate::supervise::{self, RecordFolder, exit_code};
use crate::table::plain;

const SCRIPT: &str = include_str!("../../gdb/coxa.py");

const EXAMPLES: &str = "\
Examples:
  coxa debug -- ./program --its-own-option     build with -g, and with -O0 to see every variable
  coxa debug --gfx gfx1100 -ex 'break blur.hip:12 if threadIdx.x == 5' -ex run -- ./program
  coxa debug -batch -ex run -ex backtrace -- ./program

In gdb, `lane`, `wave`, `info lanes` and `info waves` choose the thread that you look at.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "coxa debug [OPTIONS] [GDB OPTIONS] -- PROGRAM...")]
pub struct Debug {
    #[command(flatten)]
    options: RuntimeOptions,

    /// Options for gdb, then `--`, the program and its arguments; Coxa's options end here
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true, value_name = "PROGRAM")]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    words: Vec<OsString>,
}

impl Debug {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let (gdb_options, command) = self.split_words()?;
        let folder = RecordFolder::new("debug", &self.options)?;
        let gdb = find_gdb()?;
        let program = which::which(&command[0]).or_else(|_| which::which(Path::new(".").join(&command[0])));
        let program =
            program.ok().with_context(|| format!("cannot run {}: no such program", command[0].display()))?;
        let has_lines = self.write_previews(&program, &folder.path)?;
        let script = folder.path.join("coxa.py");
        fs::write(&script, SCRIPT).with_context(|| format!("cannot write {}", script.display()))?;

        // gdb itself must not load Coxa, so its script has the program started through `coxa run`.
        let mut gdb = Command::new(gdb);
        gdb.arg("-x").arg(script).args(gdb_options).arg("--args").arg(program).args(&command[1..]);
        supervise::tool_variables().into_iter().for_each(|variable| _ = gdb.env_remove(variable));
        gdb.envs(self.options.variables()?)
            .env("COXA_COMMAND", env::current_exe()?)
            .env(DEBUG_FOLDER.variable(), &folder.path)
            .env(DEBUG_BY_INSTRUCTION.variable(), if has_lines { "0" } else { "1" });
        let status = supervise::wait(gdb.spawn().context("cannot run gdb")?)?;
        Ok(exit_code(status, false))
    }

    /// Gives gdb's options, and the program with its arguments.
    fn split_words(&self) -> anyhow::Result<(&[OsString], &[OsString])> {
        if !self.words[0].as_encoded_bytes().starts_with(b"-") {
            return Ok((&[], &self.words));
        }
        match self.words.iter().position(|word| word == "--") {
            Some(end) if end + 1 < self.words.len() => Ok((&self.words[..end], &self.words[end + 1..])),
            _ => bail!("gdb's options must be followed by `--` and the program"),
        }
    }

    /// Lets gdb know the program's own kernels before it starts. Returns whether any has lines.
    fn write_previews(&self, program: &Path, folder: &Path) -> anyhow::Result<bool> {
        let binaries = fat_binaries(program).unwrap_or_default();
        let Some(last) = binaries.last() else { return Ok(false) };
        let target =
            self.options.value(&GFX).map_or_else(|| chosen_target(|| last.targets()), |it| it.completed());
        let objects =
            binaries.iter().filter_map(|binary| coxa_rtc::code_in(binary, target).ok()?.load().ok());
        let objects: Vec<CodeObject> = objects.filter(CodeObject::has_lines).collect();
        let has_lines = !objects.is_empty();
        for (number, object) in (0..).zip(objects) {
            // The process says why, if it cannot show an object.
            let Ok(symbols) = coxa_debug::preview(&object.into(), number) else { continue };
            let path = folder.join(format!("{number}.preview"));
            fs::write(&path, symbols).with_context(|| format!("cannot write {}", path.display()))?;
        }
        if !has_lines {
            let name = plain(&program.to_string_lossy());
            eprintln!(
                "coxa: warning: the kernels of {name} were built without -g, so gdb will show their instructions"
            );
        }
        Ok(has_lines)
    }
}

pub fn find_gdb() -> anyhow::Result<PathBuf> {
    const ADVICE: &str = "install it with `apt install gdb`, or name one in COXA_GDB";
    let name = GDB.value().unwrap_or_else(|| "gdb".into());
    let gdb =
        which::which(&name).ok().with_context(|| format!("cannot find {}; {ADVICE}", name.display()))?;
    let mut test = Command::new(&gdb);
    test.args(["-nx", "-batch", "-ex", "python import gdb"].map(OsStr::new))
        .stdin(Stdio::null())
        .stderr(Stdio::null());
    let status = test.status().with_context(|| format!("cannot run {}", gdb.display()))?;
    ensure!(
        status.success(),
        "{} has no Python, and `coxa debug` needs a gdb that has; {ADVICE}",
        gdb.display()
    );
    Ok(gdb)
}
