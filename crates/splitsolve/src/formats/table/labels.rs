//! A column of class labels or of categories.

use std::cmp::Ordering;

use indexmap::IndexMap;
use splitsolve_linalg::pages;

use super::columns::Role;
use super::{Decimal, cells};

/// The order of classes and of a column's indicators: numbers by their value, and then text.
pub fn label_order(first: &str, second: &str) -> Ordering {
    let value = |label: &str| label.parse().unwrap_or(f64::INFINITY);
    // Integers above 2^53 can differ and yet round to the same double.
    let exact = |label: &str| label.parse().unwrap_or_else(|_| value(label) as i128);
    (value(first).total_cmp(&value(second)))
        .then_with(|| (exact(first), first).cmp(&(exact(second), second)))
}

#[derive(Clone, Default)]
pub(super) struct Labels {
    /// Each way that a cell was written, and the label that it stands for.
    spellings: IndexMap<Box<[u8]>, String, foldhash::fast::RandomState>,
    /// For each row, an index into those.
    codes: Vec<u32>,
}

impl Labels {
    /// Adds a trimmed cell, or returns `None` if it does not suit its role.
    #[inline]
    pub(super) fn push(&mut self, role: Role, cell: &[u8], decimal: Decimal) -> Option<()> {
        let code = match self.spellings.get_index_of(cell) {
            Some(code) => code,
            None => self.spellings.insert_full(cell.into(), label(role, cell, decimal)?).0,
        };
        self.codes.push(code as u32);
        Some(())
    }

    pub(super) fn append(&mut self, other: Self) {
        let add = |(spelling, label)| self.spellings.insert_full(spelling, label).0 as u32;
        let renumbered: Vec<_> = other.spellings.into_iter().map(add).collect();
        let room = (self.codes.len() + other.codes.len()).next_power_of_two();
        pages::reserve(&mut self.codes, room);
        self.codes.extend(other.codes.iter().map(|&code| renumbered[code as usize]));
    }

    /// The different labels in [order](label_order), and each row's index among them.
    pub(super) fn sorted(mut self) -> (Vec<String>, Vec<u32>) {
        let mut spelled: Vec<_> = self.spellings.into_values().enumerate().collect();
        spelled.sort_by(|(_, first), (_, second)| label_order(first, second));
        let (mut ranks, mut labels) = (vec![0; spelled.len()], Vec::new());
        for (code, label) in spelled {
            if labels.last() != Some(&label) {
                labels.push(label);
            }
            ranks[code] = labels.len() as u32 - 1;
        }
        self.codes.iter_mut().for_each(|code| *code = ranks[*code as usize]);
        (labels, self.codes)
    }

    /// The target and the classes of a table: these labels if there are any, or else `targets`.
    pub(super) fn into_target(self, targets: Vec<f64>) -> (Vec<f64>, Vec<String>) {
        let (classes, codes) = self.sorted();
        let y =
            if classes.is_empty() { targets } else { codes.into_iter().map(f64::from).collect() };
        (y, classes)
    }
}

/// All the digits of a number that is written as an integer other than 0, as in `-007` or `7.0`. A
/// double would keep only 15 or 16 of them.
fn integer_digits(number: &str) -> Option<&str> {
    let (whole, fraction) = number.split_once(['.', ',']).unwrap_or((number, ""));
    let digits = whole.trim_start_matches(|c: char| !matches!(c, '1'..='9' | 'e' | 'E'));
    let is_integer =
        digits.bytes().all(|b| b.is_ascii_digit()) && fraction.bytes().all(|b| b == b'0');
    (is_integer && !digits.is_empty()).then_some(digits)
}

/// What a cell stands for. A number is one class however it is written, and programs write the
/// same category as 3 or as 3.0.
#[cold]
fn label(role: Role, cell: &[u8], decimal: Decimal) -> Option<String> {
    let text = str::from_utf8(cell).ok().filter(|text| !text.is_empty())?;
    match (role, cells::number(cell, decimal)) {
        (Role::Category(_), _) => {
            let whole = text.strip_suffix(".0").filter(|whole| whole.parse::<i128>().is_ok());
            Some(whole.unwrap_or(text).into())
        }
        (Role::Class, Some(value)) if !text.starts_with(char::is_alphabetic) => {
            let sign = if value < 0.0 { "-" } else { "" };
            let exact = integer_digits(text).map(|digits| format!("{sign}{digits}"));
            Some(exact.unwrap_or_else(|| (value + 0.0).to_string()))
        }
        (Role::Class, _) if !cells::is_missing(text) => Some(text.into()),
        _ => None,
    }
}
