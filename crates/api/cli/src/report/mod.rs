//! Turns the records that checked processes left into reports.

mod sarif;
mod suppressions;
mod symbols;
mod text;

use std::fs;
use std::path::Path;

use coxa_check::record::{EXTENSION, Finding, Kind, Record};

pub use sarif::sarif;
pub use suppressions::Suppressions;
use symbols::{Location, Symbols};
pub use text::text;

pub struct Report {
    kind: Kind,
    summary: String,
    /// Each with where it points, innermost first.
    notes: Vec<(String, Vec<Location>)>,
    count: u64,
}

/// The kinds that the name of a group, or of one kind, stands for.
pub fn kinds_named(name: &str) -> Result<Vec<Kind>, String> {
    use Kind::*;
    let choosable = || Kind::ALL.iter().copied().filter(|&kind| kind != Incomplete);
    Ok(match name {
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

/// Folds the findings that name the same lines, as those of an unrolled loop or of several processes do.
pub fn gather(folder: &Path) -> anyhow::Result<Vec<Report>> {
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == EXTENSION));
    files.sort();
    let (mut symbols, mut reports) = (Symbols::default(), Vec::<Report>::new());
    let mut indexes = std::collections::HashMap::new();
    for file in files {
        for (Finding { kind, summary, notes }, count) in read(&file)? {
            let notes: Vec<_> =
                notes.into_iter().map(|note| (note.text, symbols.locate(&note.frames))).collect();
            let sides = if kind == Kind::Race { 2 } else { 1 };
            let mut places: Vec<String> = notes
                .iter()
                .take(sides)
                .map(|(_, frames)| frames.iter().map(Location::to_string).collect())
                .collect();
            places.sort();
            places.extend(places.concat().is_empty().then(|| summary.clone()));
            let index = *indexes.entry((kind, places)).or_insert(reports.len());
            match reports.get_mut(index) {
                Some(report) => report.count += count,
                None => reports.push(Report { kind, summary, notes, count }),
            }
        }
    }
    Ok(reports)
}

fn read(file: &Path) -> anyhow::Result<Vec<(Finding, u64)>> {
    let mut findings = Vec::new();
    // A process that is killed can leave half a line.
    for record in
        String::from_utf8_lossy(&fs::read(file)?).lines().filter_map(|line| serde_json::from_str(line).ok())
    {
        match record {
            Record::Found(finding) => findings.push((finding, 1)),
            Record::Counted(index, count) => {
                findings.get_mut(index).into_iter().for_each(|(_, known)| *known = count)
            }
        }
    }
    Ok(findings)
}
