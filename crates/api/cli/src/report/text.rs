//! Reports as people read them.

use super::records::Tally;
use super::{Records, Report};

pub fn text(reports: &[Report], suppressed: usize) -> String {
    let mut lines = Vec::new();
    for report in reports {
        let repeats = if report.count > 1 { format!(" ({} times)", report.count) } else { String::new() };
        lines.push(format!("coxa: {}: {}{repeats}", report.kind.name(), report.summary));
        for note in &report.notes {
            lines.push(format!("  {}", note.text));
            let Some((innermost, callers)) = note.stack.split_first() else { continue };
            lines.push(format!("    {} {innermost}", if innermost.is_near { "near" } else { "at" }));
            lines.extend(innermost.source_line().map(|line| format!("      | {}", line.trim())));
            lines.extend(callers.iter().map(|caller| format!("    from {caller}")));
        }
        lines.push(String::new());
    }
    if !reports.is_empty() {
        lines.push(totals(reports, suppressed));
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

fn totals(reports: &[Report], suppressed: usize) -> String {
    let mut line = format!("coxa: {}", count(reports.len() as u64, "finding", "findings"));
    if suppressed > 0 {
        line += &format!(", and {suppressed} suppressed");
    }
    let lacks_lines = |report: &&Report| {
        let stack = report.notes.first().map_or(&[][..], |note| &note.stack);
        stack.first().is_some_and(|frame| frame.lacks_debug_info)
            && stack.iter().all(|frame| frame.source.is_none())
    };
    let has_no_lines =
        |report: &Report| report.notes.iter().flat_map(|note| &note.stack).all(|it| it.source.is_none());
    match reports.iter().filter(lacks_lines).map(has_no_lines).max() {
        Some(true) => line + "; build with -g for source lines",
        Some(false) => line + "; some are in code that has no line tables",
        None => line,
    }
}

/// The last line.
pub fn tally(Records { checked, others, .. }: &Records) -> String {
    let words = |Tally { kernels, launches }: &Tally| {
        format!(
            "{} in {}",
            count(kernels.len() as u64, "kernel", "kernels"),
            count(*launches, "launch", "launches")
        )
    };
    match (checked.launches, others.launches) {
        (0, 0) => {
            "coxa: warning: checked 0 kernels in 0 launches: the program launched none on Coxa\n".into()
        }
        (0, _) => format!("coxa: warning: checked {}: --kernel left out {}\n", words(checked), words(others)),
        (_, 0) => format!("coxa: checked {}\n", words(checked)),
        _ => format!("coxa: checked {}; --kernel left out {}\n", words(checked), words(others)),
    }
}

fn count(number: u64, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}
