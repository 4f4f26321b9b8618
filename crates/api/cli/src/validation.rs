//! Refuses wrong settings before a subcommand starts. Clap has already parsed the options' values.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path};
use std::{env, io};

use anyhow::anyhow;
use clap::ArgMatches;
use clap::parser::ValueSource;
use coxa_host::settings::{self, AnySetting, Audience, Kind};

const PREFIX: &str = "COXA_";

/// Checks each variable that no option of the subcommand overrides, and each file that a setting will write.
pub fn check_settings(subcommand: &ArgMatches) -> anyhow::Result<()> {
    for &setting in settings::ALL {
        let (name, value) = match given_option(setting, subcommand) {
            Some((option, text)) => {
                let name = format!("--{option}");
                let value = setting.canonical(&name, text)?;
                (name, Some(value))
            }
            None => (setting.description().variable.to_owned(), setting.canonical_variable()?),
        };
        if let Some(file) = value.filter(|_| setting.kind() == Kind::OutputFile) {
            let file = Path::new(&file);
            check_writable(file).map_err(|cause| anyhow!(settings::unwritable(&name, file, &cause)))?;
        }
    }
    Ok(())
}

/// The setting's option and its text, if it is on the command line.
fn given_option<'a>(
    setting: &dyn AnySetting,
    subcommand: &'a ArgMatches,
) -> Option<(&'static str, &'a OsStr)> {
    let option = setting.description().option?;
    // An option that a subcommand derives from a field has the field's name for its ID.
    let id = subcommand.ids().map(clap::Id::as_str).find(|id| id.replace('_', "-") == option)?;
    let is_given = subcommand.value_source(id) == Some(ValueSource::CommandLine);
    Some((option, subcommand.get_raw(id).filter(|_| is_given)?.next()?))
}

/// Neither creates nor empties the file: the run may yet be refused, or another process may be writing to it.
fn check_writable(file: &Path) -> io::Result<()> {
    match fs::metadata(file) {
        Ok(metadata) if metadata.is_file() => File::options().write(true).open(file).map(drop),
        Ok(_) => Err(io::Error::other("it is a folder, device or pipe")),
        Err(error)
            if error.kind() == io::ErrorKind::NotFound && !file.as_os_str().as_bytes().ends_with(b"/") =>
        {
            let file = path::absolute(file)?;
            // The error would otherwise name the temporary file.
            tempfile::tempfile_in(file.parent().unwrap_or(&file))
                .map(drop)
                .map_err(|error| error.kind().into())
        }
        Err(error) => Err(error),
    }
}

pub fn warn_of_misspelt_variables() {
    for (name, _) in env::vars_os() {
        if let Some(meant) = name.to_str().and_then(intended_variable) {
            eprintln!("coxa: warning: {} is not a setting; did you mean {meant}?", name.display());
        }
    }
}

/// Scripts have `COXA_*` variables of their own, so only a name close to a setting's is taken for a mistake.
fn intended_variable(name: &str) -> Option<&'static str> {
    /// Shorter names would be part of some setting's by chance.
    const MIN_ABBREVIATION: usize = 3;
    /// One typing error is allowed for each of this many letters.
    const LETTERS_PER_ERROR: usize = 3;
    const MAX_ERRORS: usize = 2;

    let descriptions = || settings::ALL.iter().map(|setting| setting.description());
    if descriptions().any(|description| description.variable == name) {
        return None;
    }
    let uppercase = name.to_ascii_uppercase();
    let typed = uppercase.strip_prefix(PREFIX)?;
    let candidates = descriptions().filter(|it| it.audience == Audience::Users).filter_map(|description| {
        let known = description.variable.strip_prefix(PREFIX)?;
        let errors = strsim::damerau_levenshtein(typed, known);
        let is_close = errors <= (known.len() / LETTERS_PER_ERROR).min(MAX_ERRORS)
            || typed.len() >= MIN_ABBREVIATION && known.starts_with(typed)
            || typed.split('_').any(|word| word == known);
        is_close.then_some((errors, description.variable))
    });
    candidates.min().map(|(_, variable)| variable)
}
