//! What the text of one cell means.

use super::{Decimal, numbers};
use crate::formats::source::quoted;

/// How programs write a missing value.
const MISSING: [&str; 8] = ["", "na", "n/a", "#n/a", "nan", "null", "?", "-"];
/// The minus sign of web pages, and of spreadsheets in some languages.
const TYPESET_MINUS: &str = "\u{2212}";

/// A cell without its padding, and without quotes that the padding hid from the CSV parser.
#[inline]
pub(super) fn trim(cell: &[u8]) -> &[u8] {
    let trimmed = match cell.trim_ascii() {
        [b'"', inner @ .., b'"'] if cell[0] != b'"' => inner.trim_ascii(),
        trimmed => trimmed,
    };
    // Web pages pad with no-break spaces.
    let may_be_padded = trimmed.first().max(trimmed.last()).is_some_and(|end| !end.is_ascii());
    let text = may_be_padded.then(|| str::from_utf8(trimmed).ok()).flatten();
    text.map_or(trimmed, |text| text.trim().as_bytes())
}

/// The finite number in a trimmed cell. `true` is 1 and `false` is 0.
pub(super) fn number(cell: &[u8], decimal: Decimal) -> Option<f64> {
    let (sign, size) = match cell.strip_prefix(TYPESET_MINUS.as_bytes()) {
        Some(size @ [b'0'..=b'9', ..]) => (-1.0, size),
        _ => (1.0, cell),
    };
    let whole = numbers::leading(size, decimal).filter(|&(_, length)| length == size.len());
    let truth = || [&b"false"[..], b"true"].iter().position(|w| cell.eq_ignore_ascii_case(w));
    whole.map(|(value, _)| sign * value).or_else(|| Some(truth()? as f64))
}

/// Whether a trimmed cell is a number with either decimal mark.
pub(super) fn is_number(cell: &[u8]) -> bool {
    number(cell, Decimal::Point).or_else(|| number(cell, Decimal::Comma)).is_some()
}

/// Whether a cell says that its value is missing.
pub(super) fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// A column's name as the value of a flag that can be pasted into a shell.
pub(super) fn flag_value(name: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || "_.-".contains(c);
    if name.chars().all(plain) {
        return name.to_owned();
    }
    format!("'{}'", name.replace(char::is_control, "?").replace('\'', r"'\''"))
}

/// Why `cell` is no value, and what to do about it. `if_text` is the advice for a word.
pub(super) fn cell_error(cell: &str, if_text: &str, otherwise: &str) -> String {
    let shown = quoted(cell);
    let digits_and_marks = |c: char| c.is_ascii_digit() || c.is_whitespace() || "+-.,'".contains(c);
    if is_missing(cell) {
        let what = if cell.is_empty() { "the cell is empty" } else { &format!("found {shown}") };
        format!("{what}, so a value is missing: fill it in or remove the row{otherwise}")
    } else if cell.parse::<f64>().is_ok_and(f64::is_infinite) {
        format!("{shown} is not a finite number: correct it or remove the row{otherwise}")
    } else if is_number(cell.as_bytes()) {
        format!(
            "{shown} does not have the decimal mark of the other numbers: remove any thousands \
             separators, or choose the mark with --decimal"
        )
    } else if cell.chars().all(digits_and_marks) && cell.rfind('-').unwrap_or(0) == 0 {
        format!("{shown} is not a number: remove any thousands separators{otherwise}")
    } else {
        format!("{shown} is not a number: correct it{if_text}{otherwise}")
    }
}
