//! Reports as people read them.

use super::Report;

pub fn text(reports: &[Report], suppressed: usize) -> String {
    let mut lines = Vec::new();
    for report in reports {
        let repeats = if report.count > 1 { format!(" ({} times)", report.count) } else { String::new() };
        lines.push(format!("coxa: {}: {}{repeats}", report.kind.name(), report.summary));
        for note in &report.notes {
            lines.push(format!("  {}", note.text));
            let Some((innermost, callers)) = note.stack.split_first() else { continue };
            lines.push(format!("    at {innermost}"));
            lines.extend(innermost.source_line().map(|line| format!("      | {line}")));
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
    let mut line = format!("coxa: {} finding{}", reports.len(), if reports.len() == 1 { "" } else { "s" });
    if suppressed > 0 {
        line += &format!(", and {suppressed} suppressed");
    }
    let mut locations = reports.iter().filter_map(|report| report.notes.first()?.stack.first());
    if locations.any(|location| location.source.is_none()) {
        line += "; build with -g for source lines";
    }
    line
}
