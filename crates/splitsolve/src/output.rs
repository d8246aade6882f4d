//! Writing a file so that it is either whole or untouched.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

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
        let destination = destination(path)?;
        let (folder, prefix) = drafts_of(&destination);
        let complete = |file: &File| {
            if let Some(metadata) = existing {
                file.set_permissions(metadata.permissions())?;
            }
            fill(file).and_then(|()| file.sync_all())
        };
        let mut builder = tempfile::Builder::new();
        builder.prefix(&prefix);
        // A draft that gets its name only once it is whole vanishes with a killed process.
        #[cfg(target_os = "linux")]
        if let Some(draft) = unnamed::Draft::new(folder) {
            complete(&draft.file)?;
            let named = builder.make_in(folder, |path| draft.link(path))?;
            return Ok(named.persist(&destination)?);
        }
        let draft = builder.make_in(folder, |path| File::create_new(path))?;
        complete(draft.as_file())?;
        draft.persist(&destination).map(drop).map_err(io::Error::from)
    };
    replace().map_err(|error| Error::io(path, error))
}

/// Removes the drafts that killed writers of `path` left, as far as that is permitted. No other
/// process may be writing `path`.
pub(crate) fn remove_drafts(path: &Path) {
    let Ok(destination) = destination(path) else { return };
    let (folder, prefix) = drafts_of(&destination);
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            _ = fs::remove_file(entry.path());
        }
    }
}

/// Through a symbolic link, it is the file behind it that is replaced.
fn destination(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path).or_else(|_| std::path::absolute(path))
}

/// The folder of a file's drafts, and how their names begin. The file's own name enters as a
/// hash, since it may be as long as a name can be.
fn drafts_of(destination: &Path) -> (&Path, String) {
    let name = xxh3_64(destination.file_name().unwrap_or_default().as_encoded_bytes());
    (destination.parent().unwrap_or(destination), format!(".splitsolve-{name:016x}-"))
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    /// An open file that no folder lists.
    pub struct Draft {
        pub file: File,
        /// The descriptor's entry in `/proc`, through which it can be linked without privileges.
        handle: PathBuf,
    }

    impl Draft {
        /// `None` where the file system has no such files, as NFS does not.
        pub fn new(folder: &Path) -> Option<Self> {
            let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
            let file = File::from(rustix::fs::open(folder, flags, Mode::from(0o666)).ok()?);
            let handle = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
            handle.exists().then_some(Self { file, handle })
        }

        pub fn link(&self, path: &Path) -> io::Result<()> {
            Ok(rustix::fs::linkat(CWD, &self.handle, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_drafts_of_the_file_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let [own, other] = ["state", "other"].map(|name| {
            let draft = folder.path().join(drafts_of(Path::new(name)).1 + "a1b2c3");
            fs::write(&draft, "half").unwrap();
            draft
        });
        remove_drafts(&folder.path().join("state"));
        assert!(!own.exists() && other.exists());
    }
}
