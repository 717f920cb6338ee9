//! Formats numbers and users' text for the command's output.

use indicatif::HumanCount;

/// Formats a count with its noun, such as "1 launch" and "1,024 launches".
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", HumanCount(count), if count == 1 { one } else { many })
}

pub fn count_launches(count: usize) -> String {
    counted(count as u64, "launch", "launches")
}

pub fn percent(ratio: Option<f64>) -> String {
    ratio.map_or("-".into(), |ratio| format!("{:.0}%", 100.0 * ratio))
}

/// Replaces the control characters in users' text, so that it cannot drive a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Cuts a long line or name short.
pub fn shortened(text: &str) -> String {
    const MOST_CHARACTERS: usize = 200;
    text.char_indices().nth(MOST_CHARACTERS).map_or(text.into(), |(end, _)| format!("{}...", &text[..end]))
}

/// Formats a kernel's argument. PTX does not say what type it has, so only a small one is shown as a number.
pub fn argument(bytes: &[u8]) -> String {
    match bytes.iter().rfold(0_u64, |value, &byte| value << 8 | u64::from(byte)) {
        _ if bytes.len() > 8 => bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" "),
        small if small < 1 << 28 => small.to_string(),
        large => format!("{large:#x}"),
    }
}
