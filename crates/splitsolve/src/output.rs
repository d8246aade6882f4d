//! Writing a file so that it is either whole or untouched.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::{Error, Result};

/// Replaces the file at `path` by what `write` writes. On any failure the old file stays as it
/// was. A device or a pipe cannot be replaced, so it is written directly.
pub fn write_atomically(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let path = path.as_ref();
    let fill = |file: &File| {
        let mut buffered = BufWriter::new(file);
        write(&mut buffered).and_then(|()| buffered.flush())
    };
    let replace = || {
        let existing = fs::metadata(path).ok();
        // Standard output may lead to a file, but it is the shell's and not ours to replace.
        let is_stream =
            path.starts_with("/dev/fd") || path == "/dev/stdout" || path == "/dev/stderr";
        if is_stream || existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return fill(&File::options().append(true).open(path)?);
        }
        // Through a symbolic link, it is the file behind it that is replaced.
        let destination = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = destination.parent().unwrap_or(&destination);
        let mut builder = tempfile::Builder::new();
        let draft = builder.prefix(".splitsolve").make_in(folder, |path| File::create_new(path))?;
        if let Some(metadata) = existing {
            draft.as_file().set_permissions(metadata.permissions())?;
        }
        fill(draft.as_file())?;
        draft.as_file().sync_all()?;
        draft.persist(&destination).map(drop).map_err(io::Error::from)
    };
    replace().map_err(|error| Error::io(path, error))
}
