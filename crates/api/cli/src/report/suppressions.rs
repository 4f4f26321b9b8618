//! The file of findings to leave out.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use coxa_check::record::Kind;

use super::{Report, kinds_named};

pub struct Suppressions(Vec<Rule>);

/// One line of a file.
struct Rule {
    kinds: Vec<Kind>,
    /// The parts of the pattern between its stars.
    literals: Vec<String>,
}

impl Suppressions {
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut rules = Vec::new();
        for path in paths {
            let text = fs::read_to_string(path)
                .with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
            let lines = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
            for (number, line) in (1..).zip(lines.lines().map(str::trim)) {
                if !line.is_empty() && !line.starts_with('#') {
                    rules.push(Rule::parse(line).with_context(|| format!("{}:{number}", path.display()))?);
                }
            }
        }
        Ok(Self(rules))
    }

    /// A pattern may match anywhere in a report's summary, notes and frames.
    pub fn matches(&self, report: &Report) -> bool {
        let mut lines = vec![report.summary.clone()];
        for note in &report.notes {
            lines.push(note.text.clone());
            lines.extend(note.stack.iter().map(ToString::to_string));
            // Such a frame is really known only by its instruction.
            lines.extend(note.stack.iter().filter(|frame| frame.is_near).map(|frame| frame.address.clone()));
        }
        self.0
            .iter()
            .any(|rule| rule.kinds.contains(&report.kind) && lines.iter().any(|line| rule.matches(line)))
    }
}

impl Rule {
    fn parse(line: &str) -> anyhow::Result<Self> {
        let (kind, pattern) =
            line.split_once(|letter: char| letter.is_whitespace() || letter == ':').unwrap_or((line, ""));
        let kinds =
            if kind == "*" { Kind::ALL.into() } else { kinds_named(kind).map_err(|cause| anyhow!(cause))? };
        ensure!(!pattern.trim().is_empty(), "a pattern must follow the kind; `*` matches all");
        Ok(Self { kinds, literals: pattern.trim().split('*').map(Into::into).collect() })
    }

    /// Whether the literals appear in `line` in their order.
    fn matches(&self, line: &str) -> bool {
        self.literals
            .iter()
            .try_fold(line, |rest, literal| Some(rest.split_once(literal.as_str())?.1))
            .is_some()
    }
}
