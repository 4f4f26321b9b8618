//! Turns the records that checked processes left into reports.

mod sarif;
mod suppressions;
mod symbols;
mod text;

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use coxa_check::record::{EXTENSION, Finding, Kind, Record};

pub use sarif::sarif;
pub use suppressions::Suppressions;
use symbols::{Location, Symbolizer};
pub use text::text;

pub struct Report {
    kind: Kind,
    summary: String,
    /// The first says where it happened.
    notes: Vec<LocatedNote>,
    count: u64,
}

struct LocatedNote {
    text: String,
    /// The call stack, innermost frame first.
    stack: Vec<Location>,
}

/// The kinds that the name of a group, or of one kind, stands for.
pub fn kinds_named(name: &str) -> Result<Vec<Kind>, String> {
    use Kind::*;
    let choosable = || Kind::ALL.iter().copied().filter(|&kind| kind != Incomplete);
    let name = name.trim().to_ascii_lowercase();
    Ok(match name.as_str() {
        "memory" => vec![OutOfBounds, UseAfterFree, Misaligned, HostMemory, HostAccess, Leak],
        "races" => vec![Race, Barrier, Deadlock],
        "uninit" | "uninitialised" => vec![Uninitialized],
        "leaks" => vec![Leak],
        _ => vec![choosable().find(|kind| kind.name() == name).ok_or_else(|| {
            format!(
                "`{name}` is none of memory, races, {}",
                choosable().map(Kind::name).collect::<Vec<_>>().join(", ")
            )
        })?],
    })
}

/// Merges the findings that name the same lines, as those of an unrolled loop or of several processes do.
pub fn gather(folder: &Path) -> anyhow::Result<Vec<Report>> {
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == EXTENSION));
    files.sort();
    let mut symbolizer = Symbolizer::default();
    let mut reports = Vec::<Report>::new();
    let mut indexes = HashMap::new();
    for file in files {
        for (Finding { kind, summary, notes }, count) in read(&file)? {
            let notes = notes
                .into_iter()
                .map(|note| LocatedNote { text: note.text, stack: symbolizer.locate(&note.frames) })
                .collect();
            let report = Report { kind, summary, notes, count };
            let index = *indexes.entry(report.merge_key()).or_insert(reports.len());
            match reports.get_mut(index) {
                Some(earlier) => earlier.count += count,
                None => reports.push(report),
            }
        }
    }
    Ok(reports)
}

impl Report {
    /// The kind and the call stacks, or the summary if there is no stack.
    fn merge_key(&self) -> (Kind, Vec<String>) {
        // A race has two accesses, and either may have been seen first.
        let access_count = if self.kind == Kind::Race { 2 } else { 1 };
        let accesses = self.notes.iter().take(access_count);
        let mut stacks: Vec<String> =
            accesses.map(|note| note.stack.iter().map(Location::to_string).collect()).collect();
        stacks.sort();
        if stacks.iter().all(String::is_empty) {
            stacks.push(self.summary.clone());
        }
        (self.kind, stacks)
    }
}

/// One process's findings, each with how often it happened.
fn read(file: &Path) -> anyhow::Result<Vec<(Finding, u64)>> {
    let mut findings = Vec::new();
    let bytes = fs::read(file)?;
    // A process that is killed can leave half a line.
    for record in String::from_utf8_lossy(&bytes).lines().filter_map(|line| serde_json::from_str(line).ok()) {
        match record {
            Record::Found(finding) => findings.push((finding, 1)),
            Record::Counted(index, latest) => {
                if let Some((_, count)) = findings.get_mut(index) {
                    *count = latest;
                }
            }
        }
    }
    Ok(findings)
}
