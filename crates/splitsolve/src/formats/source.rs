//! The text of a file, gzipped or not, within the limits that every reader shares.

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use splitsolve_core::Interrupt;

use crate::{Error, Result};

/// The longest line: room for a row of several million numbers.
pub(crate) const MAX_LINE_BYTES: usize = 128 << 20;
/// Why a reader gave up when the interrupt hook told it to.
pub(crate) const INTERRUPTED: &str = "reading was interrupted";
/// What any gzip file may expand to.
const FREE_EXPANSION_BYTES: u64 = 1 << 30;
/// How many times its size a larger one may expand to. Real data reaches 3 to 30, a bomb 1000.
const MAX_EXPANSION_RATIO: u64 = 100;
/// A file that expands past this many times its size is measured before any more of it is parsed,
/// which refuses a bomb in the time of unpacking it, and with no memory spent on its content.
const MEASURED_RATIO: u64 = 10;
/// The most that the format can expand, so a small file never reaches the limit.
const GREATEST_RATIO: u64 = 1032;
/// Bytes between questions to the interrupt hook: some tens of milliseconds of parsing.
const INTERRUPT_PERIOD_BYTES: u64 = 4 << 20;
/// Large enough to make system calls rare, small enough to stay in cache.
const BUFFER_BYTES: usize = 64 << 10;
/// The most of a user's text that a message repeats.
const QUOTED_CHARS: usize = 60;

/// A file's content as UTF-8 bytes: decompressed, and without a byte-order mark.
pub(crate) struct Source<'a> {
    path: &'a Path,
    content: Box<dyn Read + Send>,
    interrupt: Option<&'a Interrupt>,
    bytes_read: u64,
    byte_limit: u64,
    /// When to measure the whole content, unless that is done, needless or impossible.
    measure_after: Option<u64>,
}

impl<'a> Source<'a> {
    /// Opens a file or a pipe; `-` is standard input. Reading fails once `interrupt` returns `true`.
    pub(crate) fn open(path: &'a Path, interrupt: Option<&'a Interrupt>) -> Result<Self> {
        let open = || {
            let (mut file, size): (Box<dyn Read + Send>, _) = match path == "-" {
                true => (Box::new(io::stdin()), 0),
                false => (Box::new(File::open(path)?), path.metadata()?.len()),
            };
            let mut magic = Vec::new();
            (&mut file).take(2).read_to_end(&mut magic)?;
            let gzipped = magic == [0x1f, 0x8b];
            let stored = Cursor::new(magic).chain(file);
            let (bytes, byte_limit): (Box<dyn Read + Send>, _) = if gzipped {
                (Box::new(MultiGzDecoder::new(stored)), expansion_limit(size))
            } else {
                (Box::new(stored), u64::MAX)
            };
            let text =
                DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
            let could_exceed = size.saturating_mul(GREATEST_RATIO) > byte_limit;
            let measure_after = (gzipped && could_exceed).then(|| MEASURED_RATIO * size);
            let content = Box::new(text);
            Ok(Self { path, content, interrupt, bytes_read: 0, byte_limit, measure_after })
        };
        open().map_err(|error| Error::io(path, error))
    }

    /// Up to `count` bytes of what comes next, which will still be read.
    pub(crate) fn peek(&mut self, count: usize) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        let read = (&mut self.content).take(count as u64).read_to_end(&mut head);
        read.map_err(|error| Error::io(self.path, error))?;
        let rest = std::mem::replace(&mut self.content, Box::new(io::empty()));
        self.content = Box::new(Cursor::new(head.clone()).chain(rest));
        Ok(head)
    }

    /// The content line by line.
    pub(crate) fn lines(self) -> Lines<'a> {
        let (path, reader) = (self.path, BufReader::with_capacity(BUFFER_BYTES, self));
        Lines { path, reader, line: Vec::new(), number: 0 }
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(buffer)?;
        let period = self.bytes_read / INTERRUPT_PERIOD_BYTES;
        self.bytes_read += count as u64;
        if self.measure_after.take_if(|after| self.bytes_read > *after).is_some() {
            let again = Source::open(self.path, self.interrupt).map_err(io::Error::other)?;
            let mut again = Source { measure_after: None, ..again };
            io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, &mut again), &mut io::sink())?;
        }
        if self.bytes_read > self.byte_limit {
            return Err(io::Error::other(format!(
                "it expands to more than 1 GiB and more than {MAX_EXPANSION_RATIO} times its \
                 size; if that is meant, decompress it first"
            )));
        }
        if self.bytes_read / INTERRUPT_PERIOD_BYTES > period
            && self.interrupt.is_some_and(|interrupted| interrupted())
        {
            return Err(io::Error::other(INTERRUPTED));
        }
        Ok(count)
    }
}

/// The lines of a [`Source`].
pub(crate) struct Lines<'a> {
    path: &'a Path,
    reader: BufReader<Source<'a>>,
    line: Vec<u8>,
    number: u64,
}

impl Lines<'_> {
    /// The next line without its trailing white space, or `None` at the end. Bytes that are not
    /// UTF-8 become U+FFFD.
    pub(crate) fn next_line(&mut self) -> Result<Option<Cow<'_, str>>> {
        if !self.read_line().map_err(|error| Error::io(self.path, error))? {
            return Ok(None);
        }
        self.number += 1;
        if self.line.len() > MAX_LINE_BYTES {
            return Err(self.error(line_too_long()));
        }
        let line = self.line.trim_ascii_end();
        // The strict conversion is several times faster than the lossy one.
        Ok(Some(str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::from)))
    }

    /// Fills `line` up to an LF, CRLF or CR, or until it is too long. Says whether there was one.
    fn read_line(&mut self) -> io::Result<bool> {
        if self.line.last() == Some(&b'\r') && self.reader.fill_buf()?.starts_with(b"\n") {
            self.reader.consume(1);
        }
        self.line.clear();
        loop {
            let buffer = self.reader.fill_buf()?;
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let count = end.map_or(buffer.len(), |end| end + 1);
            self.line.extend_from_slice(&buffer[..count]);
            self.reader.consume(count);
            if end.is_some() || count == 0 || self.line.len() > MAX_LINE_BYTES {
                return Ok(!self.line.is_empty());
            }
        }
    }

    /// An error at the line last returned.
    pub(crate) fn error(&self, message: impl Display) -> Error {
        Error::format(self.path, (self.number > 0).then_some(self.number), message)
    }

    /// An error at an earlier line, or with `None` of the file as a whole.
    pub(crate) fn error_at(&self, line: Option<u64>, message: impl Display) -> Error {
        Error::format(self.path, line, message)
    }

    /// An error of the file as a whole.
    pub(crate) fn file_error(&self, message: impl Display) -> Error {
        Error::format(self.path, None, message)
    }
}

/// The most bytes that a compressed file of `size` bytes may expand to.
pub(crate) fn expansion_limit(size: u64) -> u64 {
    FREE_EXPANSION_BYTES.max(size.saturating_mul(MAX_EXPANSION_RATIO))
}

/// The refusal of a line past [`MAX_LINE_BYTES`].
pub(crate) fn line_too_long() -> String {
    format!("the line is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20)
}

/// A number as C or Fortran writes it, so `1.5D3` too. It may be infinite, but not NaN.
pub(crate) fn number(text: &str) -> Option<f64> {
    let fortran = |_| fast_float2::parse(text.replacen(['D', 'd'], "e", 1));
    fast_float2::parse::<f64, _>(text).or_else(fortran).ok().filter(|value| !value.is_nan())
}

/// A user's text for a message: in quotes, cut short, and with control characters escaped.
pub(crate) fn quoted(text: &str) -> String {
    let mut shown: String = text.chars().take(QUOTED_CHARS).collect();
    if shown.len() < text.len() {
        shown.push('…');
    }
    format!("{shown:?}")
}
