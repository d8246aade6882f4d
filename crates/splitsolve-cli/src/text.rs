//! Writing to the terminal, or to whatever stands in for it.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use serde::Serialize;

use crate::exit::Failure;

/// Labels are aligned up to this width; a longer one pushes only its own value aside.
const WIDEST_LABEL: usize = 40;

/// Writes to standard output. A reader that has left, as `head` does, is no failure.
pub(crate) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::input(format_args!("standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error. If that fails there is nobody left to tell.
pub(crate) fn warn(message: impl Display) {
    // In one write, so that the lines of several ranks do not mix.
    _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}

/// Writes one JSON object on one line.
pub(crate) fn json(out: &mut dyn Write, object: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, object)?;
    writeln!(out)
}

/// Writes labels and values in two columns, after `indent`.
pub(crate) fn aligned(
    out: &mut dyn Write,
    indent: &str,
    lines: &[(impl AsRef<str>, impl AsRef<str>)],
) -> io::Result<()> {
    let widths = lines.iter().map(|(label, _)| label.as_ref().chars().count());
    let width = widths.max().unwrap_or(0).min(WIDEST_LABEL);
    lines.iter().try_for_each(|(label, value)| {
        writeln!(out, "{indent}{:width$}  {}", printable(label.as_ref()), printable(value.as_ref()))
    })
}

/// Writes a heading and its lines, and how many lines were `left_out`.
pub(crate) fn section(
    out: &mut dyn Write,
    heading: &str,
    lines: &[(impl AsRef<str>, String)],
    left_out: usize,
) -> io::Result<()> {
    writeln!(out, "\n{}:", printable(heading))?;
    aligned(out, "  ", lines)?;
    if left_out > 0 {
        writeln!(out, "  … and {left_out} more")?;
    }
    Ok(())
}

/// Text from a file, without the control characters that a terminal would obey.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
