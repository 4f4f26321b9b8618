//! Reports as people read them.

use super::Report;

pub fn text(reports: &[Report], suppressed: usize) -> String {
    let mut lines = Vec::new();
    for report in reports {
        let repeats = if report.count > 1 { format!(" ({} times)", report.count) } else { String::new() };
        lines.push(format!("coxa: {}: {}{repeats}", report.kind.name(), report.summary));
        for (note, locations) in &report.notes {
            lines.push(format!("  {note}"));
            for (index, location) in locations.iter().enumerate() {
                lines.push(format!("    {} {location}", if index == 0 { "at" } else { "from" }));
                lines.extend(
                    location.source_line().filter(|_| index == 0).map(|line| format!("      | {line}")),
                );
            }
        }
        lines.push(String::new());
    }
    if !reports.is_empty() {
        let firsts = reports.iter().filter_map(|report| report.notes.first()?.1.first());
        let hint = if firsts.into_iter().any(|first| first.source.is_none()) {
            "; build with -g for source lines"
        } else {
            ""
        };
        let left_out = if suppressed > 0 { format!(", and {suppressed} suppressed") } else { String::new() };
        lines.push(format!(
            "coxa: {} finding{}{left_out}{hint}",
            reports.len(),
            if reports.len() == 1 { "" } else { "s" }
        ));
    }
    lines.into_iter().map(|line| line + "\n").collect()
}
