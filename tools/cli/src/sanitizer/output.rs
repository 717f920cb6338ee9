//! Writes findings in the lines that scripts and CTest look for in `compute-sanitizer`'s output.
//!
//! CTest counts each line that starts with a capital and a small letter as a defect, so a finding has only one such line.

use reports::{Check, Finding, FindingSet, Kind, Site, counted, main_frame, plain};

use super::flags::{Request, Tool};

fn place(site: &Site) -> String {
    let frame = main_frame(site);
    let function =
        site.kernel.as_ref().or(frame.and_then(|frame| frame.function.as_ref())).or(site.call.as_ref());
    let line = frame.and_then(|frame| Some(format!(" in {}:{}", frame.file.as_ref()?, frame.line?)));
    format!("{}{}", function.map_or("the host", String::as_str), line.unwrap_or_default())
}

/// Returns the first number in a message, which is the size of an access or of a leak.
fn size(finding: &Finding) -> Option<u64> {
    let number = finding
        .message
        .split(|c: char| !c.is_ascii_digit() && c != ',')
        .find(|word| word.starts_with(char::is_numeric))?;
    number.replace(',', "").parse().ok()
}

fn headline(finding: &Finding) -> Vec<String> {
    let (message, site) = (&finding.message, &finding.sites[0]);
    let space = ["shared", "local"].into_iter().find(|space| {
        [Some(message), finding.memory.as_ref()].into_iter().flatten().any(|text| text.contains(space))
    });
    let (space, verb) = (space.unwrap_or("global"), message.split(' ').next().unwrap_or_default());
    let access = |site: &Site| {
        let is_read = site.action.as_ref().is_some_and(|action| action.ends_with("read"));
        format!("{} access at {}", if is_read { "Read" } else { "Write" }, place(site))
    };
    let first = match (finding.kind, size(finding)) {
        (kind, _) if kind.check() == Check::Race && finding.sites.len() == 2 => {
            let hazards = counted(finding.count, "hazard");
            return vec![
                format!("Error: Race reported between {}", access(&finding.sites[1])),
                format!("    and {} [{hazards}]", access(site)),
            ];
        }
        (Kind::Leak, Some(bytes)) => return vec![format!("Leaked {bytes} bytes at {}", place(site))],
        (kind, Some(bytes)) if kind.check() == Check::Mem && matches!(verb, "read" | "write" | "atomic") => {
            format!("Invalid __{space}__ {verb} of size {bytes} bytes")
        }
        (Kind::BadFree, _) => format!(
            "Malloc/Free error encountered : {}",
            if verb == "double" { "Double free" } else { "Invalid pointer to free" }
        ),
        (Kind::Uninitialised, _) => format!("Uninitialized __{space}__ memory read"),
        (Kind::UnwrittenOutput, _) => "Host API memory access error: uninitialized source of a copy".into(),
        (Kind::DivergentBarrier | Kind::Deadlock, _) => {
            "Barrier error detected. Divergent thread(s) in block".into()
        }
        (Kind::MemberMask | Kind::AbsentLane, _) => {
            "Barrier error detected. Divergent thread(s) in warp".into()
        }
        (Kind::FailedCall, _) => {
            let error = message.split_once(" with ").map_or("an error", |(_, error)| error);
            format!("Program hit {error} on CUDA API call to {}.", site.call.as_deref().unwrap_or(verb))
        }
        _ => format!("Error: {message}"),
    };
    let thread = site
        .thread
        .zip(site.block)
        .map(|([x, y, z], [i, j, k])| format!("    by thread ({x},{y},{z}) in block ({i},{j},{k})"));
    [first, format!("    at {}", place(site))].into_iter().chain(thread).collect()
}

/// Returns the lines after the program's end, without their prefix. `problem` says what was not simulated.
pub fn report(
    request: &Request,
    findings: &FindingSet,
    problem: Option<&str>,
    has_failed: bool,
) -> Vec<String> {
    let (mut lines, count) = (Vec::new(), findings.unsuppressed().count());
    let shown = if request.print_limit == 0 { count } else { count.min(request.print_limit) };
    for finding in findings.unsuppressed().take(shown) {
        lines.extend(headline(finding).iter().map(|line| plain(line)));
        lines.extend(reports::render(finding).lines().map(|line| format!("    {line}")));
        lines.push(String::new());
    }
    lines.extend(problem.map(|problem| format!("Error: {problem}")));
    if has_failed && request.checks_status {
        lines.push("Target application returned an error".into());
    }
    let errors = count as u64 + findings.omitted + u64::from(problem.is_some());
    if request.is_quiet && errors == 0 {
        return lines;
    } else if request.checks_leaks && request.tool == Tool::Memcheck {
        let leaks = || findings.unsuppressed().filter(|finding| finding.kind == Kind::Leak);
        let bytes: u64 = leaks().map(|leak| leak.count * size(leak).unwrap_or(0)).sum();
        lines.push(format!(
            "LEAK SUMMARY: {bytes} bytes leaked in {} allocations",
            leaks().map(|leak| leak.count).sum::<u64>()
        ));
    }
    lines.push(match request.tool {
        Tool::Racecheck => format!(
            "RACECHECK SUMMARY: {} displayed ({}, 0 warnings)",
            counted(shown as u64, "hazard"),
            counted(errors, "error")
        ),
        _ => format!("ERROR SUMMARY: {}", counted(errors, "error")),
    });
    lines
}
