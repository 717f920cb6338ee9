//! Writes the report in SARIF 2.1.0, which code scanning services read.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use crate::source::main_frame;
use crate::{Entry, Finding, FindingSet, Kind, Site, render};

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Returns a file's URI, relative to the working directory if the file is inside it, as code scanning services want.
fn uri(file: &str) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let path = Path::new(file).strip_prefix(here).unwrap_or(file.as_ref());
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", utf8_percent_encode(&path.to_string_lossy(), ESCAPED_IN_PATHS))
}

/// Escapes a message, in which brackets would make a link, and braces a placeholder.
fn message(text: &str) -> Value {
    let escaped = text
        .replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]")
        .replace('{', "{{")
        .replace('}', "}}");
    json!({ "text": escaped })
}

/// Returns the file and the line of a site, if it has them.
fn position(site: &Site) -> Option<(String, u32)> {
    let frame = main_frame(site)?;
    Some((uri(frame.file.as_ref()?), frame.line.unwrap_or(1).max(1)))
}

/// GitHub refuses a whole report in which a location has no file. So a site without one borrows that of its finding, or else names a
/// file that does not exist.
fn location(site: &Site, finding: &Finding) -> Value {
    let known = [site].into_iter().chain(&finding.sites).chain(&finding.history).find_map(position);
    let (uri, line) = known.unwrap_or_else(|| match site.ptx_line {
        Some(line) => ("unknown.ptx".into(), line.max(1)),
        None => ("unknown".into(), 1),
    });
    let mut location = json!({ "physicalLocation": { "artifactLocation": { "uri": uri }, "region": { "startLine": line } } });
    if let Some(name) = site.kernel.as_ref().or(site.call.as_ref()) {
        location["logicalLocations"] = json!([{ "fullyQualifiedName": name, "kind": "function" }]);
    }
    if let Some(action) = &site.action {
        location["message"] = message(action);
    }
    location
}

fn result(Entry { finding, suppressed }: &Entry) -> Value {
    let related = finding.sites.iter().skip(1).chain(&finding.history).zip(1..).map(|(site, id)| {
        let mut location = location(site, finding);
        location["id"] = json!(id);
        location
    });
    let mut result = json!({
        "ruleId": finding.kind,
        "level": "error",
        "message": message(&render(finding)),
        "locations": [location(&finding.sites[0], finding)],
        "relatedLocations": related.collect::<Value>(),
        "occurrenceCount": finding.count,
    });
    if let Some(reason) = suppressed {
        result["suppressions"] = json!([{ "kind": "external", "justification": reason }]);
    }
    result
}

pub fn report(findings: &FindingSet) -> Value {
    let problem = findings.problem.as_deref();
    let kinds = Kind::iter().filter(|&kind| {
        findings.checks.has(kind.check()) || findings.entries().iter().any(|entry| entry.finding.kind == kind)
    });
    let rules: Value =
        kinds.map(|kind| json!({ "id": kind, "properties": { "tags": [kind.check()] } })).collect();
    let notifications: Value =
        problem.iter().map(|problem| json!({ "level": "error", "message": message(problem) })).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "cuda-sim", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
            "invocations": [{ "executionSuccessful": problem.is_none(), "toolExecutionNotifications": notifications }],
            "results": findings.entries().iter().map(result).collect::<Value>(),
        }],
    })
}
