//! Reports as SARIF 2.1.0, which editors and code-scanning services read.

use coxa_check::record::Kind;
use serde_json::{Value, json};

use super::Report;
use super::symbols::Location;

/// `losses` say why findings may be missing.
pub fn sarif(reports: &[Report], losses: &[String]) -> Value {
    let errors: Vec<Value> =
        losses.iter().map(|loss| json!({ "level": "error", "message": { "text": loss } })).collect();
    let rules: Vec<Value> = Kind::ALL
        .iter()
        .map(|kind| json!({ "id": kind.name(), "shortDescription": { "text": kind.meaning() } }))
        .collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "coxa check", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
            "invocations": [{ "executionSuccessful": losses.is_empty(), "toolExecutionNotifications": errors }],
            "results": reports.iter().map(result).collect::<Vec<_>>(),
        }],
    })
}

fn result(report: &Report) -> Value {
    let mut locations = report.notes.iter().enumerate().map(|(id, note)| {
        let mut value = note.stack.first().map_or(json!({}), location);
        value["id"] = id.into();
        value["message"] = json!({ "text": note.text });
        value
    });
    let stacks = report.notes.iter().filter(|note| !note.stack.is_empty()).map(|note| {
        let frames: Vec<Value> =
            note.stack.iter().map(|frame| json!({ "location": location(frame) })).collect();
        json!({ "message": { "text": note.text }, "frames": frames })
    });
    json!({
        "ruleId": report.kind.name(),
        "level": "error",
        "message": { "text": report.summary },
        "occurrenceCount": report.count,
        "locations": locations.next().as_slice(),
        "relatedLocations": locations.collect::<Vec<_>>(),
        "stacks": stacks.collect::<Vec<_>>(),
    })
}

fn location(location: &Location) -> Value {
    let mut value =
        json!({ "logicalLocations": [{ "name": location.function.as_ref().unwrap_or(&location.address) }] });
    match &location.source {
        Some((file, line)) => {
            value["physicalLocation"] =
                json!({ "artifactLocation": { "uri": uri(file) }, "region": { "startLine": line } })
        }
        None => value["properties"] = json!({ "instruction": location.address }),
    }
    value
}

fn uri(path: &str) -> String {
    let escape = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            char::from(byte).into()
        } else {
            format!("%{byte:02X}")
        }
    };
    String::from(if path.starts_with('/') { "file://" } else { "" })
        + &path.bytes().map(escape).collect::<String>()
}
