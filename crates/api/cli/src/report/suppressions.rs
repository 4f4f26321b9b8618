//! The file of findings to leave out.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use coxa_check::record::Kind;

use super::{Report, kinds_named};

/// For each line, its kinds and the parts of its pattern between the stars.
pub struct Suppressions(Vec<(Vec<Kind>, Vec<String>)>);

impl Suppressions {
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut rules = Vec::new();
        for path in paths {
            let text = fs::read_to_string(path)
                .with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
            let lines = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
            for (number, line) in (1..).zip(lines.lines().map(str::trim)) {
                if !line.is_empty() && !line.starts_with('#') {
                    rules.push(parse(line).with_context(|| format!("{}:{number}", path.display()))?);
                }
            }
        }
        Ok(Self(rules))
    }

    /// A pattern may match anywhere in a report's summary, notes and frames.
    pub fn cover(&self, report: &Report) -> bool {
        let frames = report
            .notes
            .iter()
            .flat_map(|(note, locations)| locations.iter().map(ToString::to_string).chain([note.clone()]));
        let lines: Vec<String> = frames.chain([report.summary.clone()]).collect();
        let matches = |parts: &[String], line: &str| {
            parts.iter().try_fold(line, |rest, part| Some(rest.split_once(part.as_str())?.1)).is_some()
        };
        self.0.iter().any(|(kinds, parts)| {
            kinds.contains(&report.kind) && lines.iter().any(|line| matches(parts, line))
        })
    }
}

fn parse(line: &str) -> anyhow::Result<(Vec<Kind>, Vec<String>)> {
    let (kind, pattern) =
        line.split_once(|letter: char| letter.is_whitespace() || letter == ':').unwrap_or((line, ""));
    let kinds =
        if kind == "*" { Kind::ALL.into() } else { kinds_named(kind).map_err(|cause| anyhow!(cause))? };
    ensure!(!pattern.trim().is_empty(), "a pattern must follow the kind; `*` matches all");
    Ok((kinds, pattern.trim().split('*').map(Into::into).collect()))
}
