//! CSV, TSV and their relatives, read a block at a time.

use std::io::{self, Read};
use std::path::Path;

use memchr::{memchr_iter, memchr2, memrchr2};
use splitsolve_linalg::parallel;

use super::columns::Columns;
use super::dialect::Dialect;
use super::parser::{Fault, Parser};
use super::rows::Rows;
use super::sample::{ROWS_PAST_SAMPLE, SAMPLE_BYTES};
use crate::formats::source::{MAX_LINE_BYTES, Source, line_too_long};
use crate::{Error, Result};

/// Text for one thread at a time: it stays in the cache, yet takes far longer to parse than to hand over.
const BYTES_PER_THREAD: usize = 256 << 10;
/// Or this many rows, if they are so long that a thread would otherwise get none.
const ROWS_PER_THREAD: usize = 4;
/// The work of parsing a byte, in the floating-point operations that decide on threads.
const OPERATIONS_PER_BYTE: usize = 4;

/// The part of a file that has been read but not yet parsed.
struct Window<'a> {
    path: &'a Path,
    source: Source<'a>,
    block_bytes: usize,
    text: Vec<u8>,
    lines_before: u64,
    at_end: bool,
}

/// Appends the rows of a file.
pub(super) fn read(
    path: &Path,
    source: Source<'_>,
    columns: &mut Columns<'_>,
    rows: &mut Rows,
) -> Result<()> {
    let (options, block_bytes) = (columns.options, BYTES_PER_THREAD * parallel::budget());
    let mut window =
        Window { path, source, block_bytes, text: Vec::new(), lines_before: 0, at_end: false };
    window.skip_lines(options.skip_lines.unwrap_or(0))?;
    let dialect = loop {
        window.hold_lines(SAMPLE_BYTES, ROWS_PAST_SAMPLE + 1)?;
        match Dialect::new(&window.text, options) {
            Some(dialect) => break dialect,
            None if window.at_end => return Ok(()),
            None => window.discard(window.text.len() - 1),
        }
    };
    let (table_start, data_start) = dialect.offsets();
    let in_header = |message| window.error((table_start, message));
    let names = dialect.names().map_err(in_header)?;
    let roles = columns.roles(&names, names.len()).map_err(in_header)?;
    let decimal = options.decimal.map_or_else(|| dialect.decimal(&roles), Ok);
    let decimal = decimal.map_err(|fault| window.error(fault))?;
    window.discard(data_start);
    let long_rows = ROWS_PER_THREAD * parallel::budget() * dialect.row_bytes();
    window.block_bytes = block_bytes.max(long_rows.min(MAX_LINE_BYTES));

    let parser = Parser { columns, delimiter: dialect.delimiter(), decimal, names, roles };
    let (first_row, operations) = (rows.count, OPERATIONS_PER_BYTE * window.text.len());
    parallel::run(operations, |threads| window.parse_all(&parser, threads, rows))?;
    if !options.is_prediction() && rows.ends_in_totals(first_row) {
        let why =
            "its last row holds the total of each column: remove it, or move it up if it is data";
        return Err(Error::format(path, None, why));
    }
    Ok(())
}

impl Window<'_> {
    /// Appends the rest of the file to `rows`. While one block is parsed, a thread reads the next
    /// and joins the rows of the last, which are both bound by memory.
    fn parse_all(&mut self, parser: &Parser<'_>, threads: usize, rows: &mut Rows) -> Result<()> {
        let (mut unjoined, mut next) = (Vec::new(), Vec::new());
        while !self.at_end {
            let whole = memrchr2(b'\r', b'\n', &self.text).unwrap_or(0);
            let aside = || {
                unjoined.drain(..).for_each(|part| rows.append(part));
                next.clear();
                next.extend_from_slice(&self.text[whole..]);
                (read_on(&mut self.source, &mut next, self.block_bytes), lines(&self.text, whole))
            };
            let parse = || parser.parse(&self.text, threads);
            let ((at_end, whole_lines), parsed) = match threads {
                1 => ({ aside }(), parse()),
                _ => rayon::join(aside, parse),
            };
            let (parts, reached) = parsed.map_err(|fault| self.error(fault))?;
            self.at_end = at_end.map_err(|error| Error::io(self.path, error))?;
            unjoined = parts;
            if reached == whole && whole > 0 {
                self.lines_before += whole_lines;
                std::mem::swap(&mut self.text, &mut next);
            } else {
                self.resume_within_row(reached, &next[self.text.len() - whole..])?;
            }
        }
        // A block's last row is held back as unfinished. This one is all that may be left.
        self.text.extend(b"\n.");
        let (parts, reached) = parser.parse(&self.text, threads).map_err(|f| self.error(f))?;
        if reached + 2 < self.text.len() {
            return Err(self.error((reached, "a quote opens in this row and never closes".into())));
        }
        unjoined.into_iter().chain(parts).for_each(|part| rows.append(part));
        Ok(())
    }

    /// Keeps the text from `reached` on, followed by the `fresh` text that was read meanwhile.
    fn resume_within_row(&mut self, reached: usize, fresh: &[u8]) -> Result<()> {
        self.discard(reached);
        let unfinished = self.text.len();
        if unfinished > MAX_LINE_BYTES {
            return Err(self.error((0, line_too_long() + ", or a quote in it never closes")));
        }
        self.text.extend_from_slice(fresh);
        if unfinished > fresh.len() && !self.at_end { self.extend() } else { Ok(()) }
    }

    fn extend(&mut self) -> Result<()> {
        let at_end = read_on(&mut self.source, &mut self.text, self.block_bytes);
        self.at_end = at_end.map_err(|error| Error::io(self.path, error))?;
        Ok(())
    }

    /// Reads on until `count` lines end after offset `from`, or the text is as long as one may be.
    fn hold_lines(&mut self, from: usize, count: usize) -> Result<()> {
        let held = |text: &[u8]| text.get(from..).map_or(0, |rest| lines(rest, rest.len()));
        while !self.at_end && self.text.len() <= MAX_LINE_BYTES && held(&self.text) < count as u64 {
            self.extend()?;
        }
        let unfinished = memrchr2(b'\r', b'\n', &self.text).map_or(0, |end| end + 1);
        if self.text.len() - unfinished > MAX_LINE_BYTES {
            return Err(self.error((unfinished, line_too_long())));
        }
        Ok(())
    }

    fn discard(&mut self, bytes: usize) {
        self.lines_before += lines(&self.text, bytes);
        self.text.drain(..bytes);
    }

    fn skip_lines(&mut self, count: usize) -> Result<()> {
        self.hold_lines(0, count.saturating_add(1))?;
        let mut at = 0;
        for _ in 0..count.min(self.text.len()) {
            let rest = &self.text[at..];
            let end = memchr2(b'\r', b'\n', rest);
            at += end
                .map_or(rest.len(), |end| end + 1 + usize::from(rest[end..].starts_with(b"\r\n")));
        }
        self.discard(at);
        Ok(())
    }

    fn error(&self, (offset, message): Fault) -> Error {
        Error::format(self.path, self.lines_before + lines(&self.text, offset) + 1, message)
    }
}

/// Appends a block to `text`, or doubles it so that a long row is not parsed over and over. Says
/// whether the file has ended.
fn read_on(source: &mut Source<'_>, text: &mut Vec<u8>, block_bytes: usize) -> io::Result<bool> {
    let wanted = text.len().max(block_bytes);
    text.reserve(wanted);
    Ok(source.take(wanted as u64).read_to_end(text)? < wanted)
}

/// The line ends in `text` before `end`. A CRLF counts at its LF.
fn lines(text: &[u8], end: usize) -> u64 {
    let feeds = memchr_iter(b'\n', &text[..end]).count();
    let alone = |at: &usize| text.get(at + 1).is_some_and(|&next| next != b'\n');
    (feeds + memchr_iter(b'\r', &text[..end]).filter(alone).count()) as u64
}
