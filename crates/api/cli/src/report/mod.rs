//! Turns the records that checked processes left into reports.

mod records;
mod sarif;
mod service;
mod subscripts;
mod suppressions;
mod symbols;
mod text;

use std::collections::HashMap;

use coxa_check::record::{Finding, Kind, SourceTest};

pub use records::Records;
pub use sarif::sarif;
pub use service::Service;
pub use suppressions::Suppressions;
use symbols::{Location, Symbolizer};
pub use text::{tally, text};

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
        "waits" => vec![Wait],
        "nans" => vec![Nan],
        _ => vec![choosable().find(|kind| kind.name() == name).ok_or_else(|| {
            format!(
                "`{name}` is none of memory, races, {}",
                choosable().map(Kind::name).collect::<Vec<_>>().join(", ")
            )
        })?],
    })
}

/// Returns the reports, and how many more were suppressed.
///
/// It merges the findings that name the same lines, as those of an unrolled loop or of several processes do. A
/// suppression may name one instance of a template, so instances are merged only afterwards.
pub fn gather(findings: Vec<(Finding, u64)>, suppressions: &Suppressions) -> (Vec<Report>, usize) {
    let mut symbolizer = Symbolizer::default();
    let located = findings.into_iter().filter_map(|(Finding { kind, summary, notes, test }, count)| {
        let notes: Vec<LocatedNote> = notes
            .into_iter()
            .map(|note| LocatedNote { text: note.text, stack: symbolizer.locate(&note.frames) })
            .collect();
        let holds = |SourceTest(name): SourceTest| notes.first()?.stack.first().map(|it| it.indexes(&name));
        test.is_none_or(|test| holds(test) == Some(true)).then_some(Report { kind, summary, notes, count })
    });
    let (suppressed, reports): (Vec<_>, Vec<_>) =
        merge(located, Location::to_string).into_iter().partition(|report| suppressions.matches(report));
    let line = |location: &Location| {
        location.source.as_ref().map_or(location.address.clone(), |it| format!("{it:?}"))
    };
    (merge(reports, line), suppressed.len())
}

/// Merges the reports whose frames are alike when they are written as `frame` does.
fn merge(reports: impl IntoIterator<Item = Report>, frame: impl Fn(&Location) -> String) -> Vec<Report> {
    let mut merged = Vec::<Report>::new();
    let mut indexes = HashMap::new();
    for report in reports {
        // A race has two accesses, and either may have been seen first. A NaN is known by where it was made.
        let accesses =
            report.notes.iter().take(if matches!(report.kind, Kind::Race | Kind::Nan) { 2 } else { 1 });
        let mut stacks: Vec<String> = accesses.map(|note| note.stack.iter().map(&frame).collect()).collect();
        stacks.sort();
        if stacks.iter().all(String::is_empty) {
            stacks.push(report.summary.clone());
        }
        let index = *indexes.entry((report.kind, stacks)).or_insert(merged.len());
        match merged.get_mut(index) {
            Some(earlier) => earlier.count += report.count,
            None => merged.push(report),
        }
    }
    merged
}
