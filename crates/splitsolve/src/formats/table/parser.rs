//! Parsing delimited text into rows.
//!
//! Most rows are *plain*: no quote hides a delimiter or a line end, and every cell is sound. Those
//! are scanned directly, which is much faster than finding the cells first, and lets a block
//! be cut at any line end for the threads. From the first other row the CSV library takes over,
//! and it alone explains faults.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memrchr2};
use rayon::prelude::*;

use super::columns::{Columns, Role};
use super::records::{Delimiter, Records, record_start};
use super::rows::Rows;
use super::{Decimal, cells, numbers};
use crate::formats::source::quoted;

/// Parts of a block for each thread, so that the one that also reads and joins can take fewer.
const PARTS_PER_THREAD: usize = 4;

/// The offset of a faulty row in the text being parsed, and what is wrong with it.
pub(super) type Fault = (usize, String);

/// How one file's rows are written, and where their cells go.
pub(super) struct Parser<'a> {
    pub(super) columns: &'a Columns<'a>,
    pub(super) delimiter: Delimiter,
    pub(super) decimal: Decimal,
    pub(super) names: Vec<String>,
    pub(super) roles: Vec<Role>,
}

/// The cells of a plain row.
struct Scanned {
    /// The [slot](Role::slot) of each column.
    slots: Vec<Option<u32>>,
    numbers: Vec<f64>,
    /// The position of each other column, and where its cell lies.
    texts: Vec<(usize, Range<usize>)>,
}

impl Parser<'_> {
    /// The rows that certainly end within `text`, in parts, and the offset after them. With more
    /// than one thread, this must run in their pool.
    pub(super) fn parse(&self, text: &[u8], threads: usize) -> Result<(Vec<Rows>, usize), Fault> {
        let count = PARTS_PER_THREAD * threads;
        let cut = |part| memrchr2(b'\r', b'\n', &text[..text.len() * part / count]).unwrap_or(0);
        let cuts: Vec<_> = (0..=count).map(cut).collect();
        let has_quotes = std::sync::OnceLock::new();
        let parse_part = |part: usize| {
            let (start, end, mut rows) = (cuts[part], cuts[part + 1], Rows::new(self.columns));
            let plain = start + self.parse_plain_rows(&text[start..end], &mut rows);
            if plain == end || *has_quotes.get_or_init(|| memchr(b'"', text).is_some()) {
                return Ok((rows, plain));
            }
            self.parse_records(&text[..end], plain, false, &mut rows).map(|_| (rows, end))
        };
        let outcomes: Vec<_> = match threads {
            1 => (0..count).map(parse_part).collect(),
            _ => (0..count).into_par_iter().with_max_len(1).map(parse_part).collect(),
        };
        let mut parts = Vec::new();
        for (outcome, &end) in outcomes.into_iter().zip(&cuts[1..]) {
            let (mut rows, reached) = outcome?;
            if reached < end {
                // A later cut may lie within quotes, so the parts after this one count for nothing.
                let reached = self.parse_records(text, reached, true, &mut rows)?;
                parts.push(rows);
                return Ok((parts, reached));
            }
            parts.push(rows);
        }
        Ok((parts, cuts[count]))
    }

    /// Appends the plain rows that `text` starts with, and returns their length.
    fn parse_plain_rows(&self, text: &[u8], rows: &mut Rows) -> usize {
        if text.is_empty() || (self.decimal == Decimal::Comma && self.delimiter.byte == b',') {
            return 0;
        }
        let width = self.columns.numeric.len();
        let slots = self.roles.iter().map(|role| Some(role.slot(width)? as u32)).collect();
        let mut scanned = Scanned { slots, numbers: vec![0.0; width + 1], texts: Vec::new() };
        // A number and its delimiter take two bytes, which bounds the room that blank lines claim.
        rows.reserve(memchr_iter(b'\n', text).count().min(text.len() / (2 * width + 1) + 1));
        let mut at = record_start(text, 0);
        while let Some(end) = self.scan_row(text, at, &mut scanned) {
            let mut texts = (scanned.texts.iter()).map(|(position, place)| {
                (self.roles[*position], cells::trim(&text[place.clone()]))
            });
            let is_blank = texts.len() == self.roles.len() && texts.clone().all(|c| c.1.is_empty());
            // A cell that fails here will fail in the library's hands, which ends the reading.
            if is_blank
                || !texts.all(|(role, cell)| rows.push_text(role, cell, self.decimal).is_some())
            {
                break;
            }
            rows.push_numbers(&scanned.numbers);
            at = record_start(text, end);
        }
        at
    }

    /// Scans the row at offset `at` and returns its end, if it is plain.
    #[inline(never)]
    fn scan_row(&self, text: &[u8], mut at: usize, into: &mut Scanned) -> Option<usize> {
        into.texts.clear();
        let (Delimiter { byte: delimiter, in_runs }, decimal) = (self.delimiter, self.decimal);
        let skip = |at: usize, byte: u8| (text.get(at) == Some(&byte)).then_some(at + 1);
        let unpadded = |at: usize| match delimiter != b' ' || in_runs {
            true => at + text[at..].iter().take_while(|&&byte| byte == b' ').count(),
            false => at,
        };
        for (position, &slot) in into.slots.iter().enumerate() {
            if position > 0 {
                at = skip(at, delimiter).or_else(|| skip(unpadded(at), delimiter))?;
            }
            let mut opened = None;
            if text.get(at).is_some_and(|&byte| byte <= b'"') {
                at = if slot.is_some() || in_runs { unpadded(at) } else { at };
                opened = skip(at, b'"');
                at = opened.unwrap_or(at);
            }
            if let Some(slot) = slot {
                let (value, length) = numbers::leading(&text[at..], decimal)?;
                (into.numbers[slot as usize], at) = (value, at + length);
            } else {
                let closing = if opened.is_some() { b'"' } else { delimiter };
                let is_inside = |byte: &&u8| ![closing, b'"', b'\r', b'\n'].contains(byte);
                let end = at + text[at..].iter().take_while(is_inside).count();
                into.texts.push((position, Some(at..end).filter(|_| end > at || !in_runs)?));
                at = end;
            }
            if opened.is_some() {
                at = skip(at, b'"')?;
            }
        }
        Some(unpadded(at)).filter(|&end| matches!(text.get(end), None | Some(b'\r' | b'\n')))
    }

    /// Reads rows of any kind from offset `from`, and returns the offset after them.
    fn parse_records(
        &self,
        text: &[u8],
        from: usize,
        hold_back_last: bool,
        rows: &mut Rows,
    ) -> Result<usize, Fault> {
        let mut records = Records::new(&text[from..], self.delimiter);
        let mut record = csv::ByteRecord::new();
        let mut numbers = vec![0.0; self.columns.numeric.len() + 1];
        while let Some(Range { start, end }) = records.next(&mut record) {
            if hold_back_last && from + end == text.len() {
                return Ok(from + start);
            }
            self.push_record(&record, &mut numbers, rows).map_err(|why| (from + start, why))?;
        }
        // The last byte stays, since a CR is counted only once its successor is known.
        Ok(text.len().saturating_sub(1))
    }

    /// `numbers` is room for the row's.
    fn push_record(
        &self,
        record: &csv::ByteRecord,
        numbers: &mut [f64],
        rows: &mut Rows,
    ) -> Result<(), String> {
        let cells = || record.iter().map(cells::trim);
        if cells().all(<[u8]>::is_empty) {
            return Ok(());
        }
        let (found, expected) = (record.len(), self.roles.len());
        if found != expected
            && (cells().skip(expected).any(|cell| !cell.is_empty())
                || self.names.iter().skip(found).any(|name| !name.is_empty()))
        {
            let row: Vec<_> = cells().map(String::from_utf8_lossy).collect();
            let row = quoted(&row.join(&char::from(self.delimiter.byte).to_string()));
            return Err(format!(
                "the table has {expected} columns, but this row has {found}: {row}"
            ));
        }
        for (position, (cell, &role)) in cells().zip(&self.roles).enumerate() {
            let stored = match role.slot(numbers.len() - 1) {
                Some(slot) => cells::number(cell, self.decimal).map(|value| numbers[slot] = value),
                None => rows.push_text(role, cell, self.decimal),
            };
            stored.ok_or_else(|| self.cell_error(record, position))?;
        }
        rows.push_numbers(numbers);
        Ok(())
    }

    /// What is wrong with the cell at `position`, and perhaps with its whole row.
    fn cell_error(&self, record: &csv::ByteRecord, position: usize) -> String {
        let (role, cell) = (self.roles[position], cells::trim(&record[position]));
        let predicting = self.columns.options.is_prediction();
        let cell_error = role.cell_error(cell, &self.names[position], position, predicting);
        let has_numbers = record.iter().map(cells::trim).any(cells::is_number);
        if has_numbers || !role.is_numeric() || self.roles.len() == 1 {
            return cell_error;
        }
        format!(
            "no cell of this row is a number, so remove it if it holds names, units or notes, or \
             use --skip-lines if the table starts further down; {cell_error}"
        )
    }
}
