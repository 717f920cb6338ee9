//! Writes the report as JUnit XML: a failed test for each finding, and a passed one for each check that has none.

use quick_xml::escape::escape;

use crate::text::{headline, plain};
use crate::{Entry, FindingSet, render};

/// Writes one test case. `outcome` is the name, the message and the text of the element inside it.
fn case(class: &str, name: &str, outcome: Option<(&str, &str, &str)>) -> String {
    let attribute = |text: &str| escape(plain(text)).into_owned();
    let outcome = outcome.map(|(tag, message, text)| {
        format!("<{tag} message=\"{}\">{}</{tag}>", attribute(message), escape(text))
    });
    format!(
        "    <testcase classname=\"cuda-sim.{class}\" name=\"{}\">{}</testcase>\n",
        attribute(name),
        outcome.unwrap_or_default()
    )
}

pub fn report(findings: &FindingSet) -> String {
    let problem = findings.problem.as_deref();
    let mut cases = Vec::new();
    for Entry { finding, suppressed } in findings.entries() {
        let name = format!("{} at {}", <&str>::from(finding.kind), headline(finding));
        let (tag, message) =
            suppressed.as_ref().map_or(("failure", &finding.message), |reason| ("skipped", reason));
        cases.push(case(finding.kind.check().into(), &name, Some((tag, message, &render(finding)))));
    }
    let clean = findings
        .checks
        .iter()
        .filter(|&check| findings.unsuppressed().all(|finding| finding.kind.check() != check));
    cases.extend(clean.map(|check| case(check.into(), "no findings", None)));
    cases.extend(problem.map(|problem| case("run", "the run is complete", Some(("error", problem, "")))));
    let (failures, errors) = (findings.unsuppressed().count(), problem.iter().len());
    let counts =
        format!("name=\"cuda-sim\" tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\"", cases.len());
    let skipped = findings.entries().len() - failures;
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite {counts} skipped=\"{skipped}\">\n{}  \
         </testsuite>\n</testsuites>\n",
        cases.concat()
    )
}
