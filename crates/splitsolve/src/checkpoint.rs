//! The state of a run on disk, from which it resumes on any number of workers.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::output::{remove_drafts, write_atomically};
use crate::{Error, Matrix, Result, stored};

/// The first bytes of the file. A checksum follows, and then the versioned form of [`stored`].
const SIGNATURE: &[u8] = b"splitsolve checkpoint\n";

/// The file's name, where the path given is a folder.
const FILE_NAME: &str = "splitsolve.checkpoint";

/// A run computes this many times as long as it writes, once it is under way.
const WORK_PER_WRITE: f64 = 20.0;

/// A hash of data or of a model.
#[derive(Clone, Default)]
pub(crate) struct Fingerprint(Xxh3Default);

impl Fingerprint {
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.0.update(text.as_bytes());
        self
    }

    pub fn numbers(&mut self, values: &[f64]) -> &mut Self {
        for values in values.chunks(1024) {
            let words: Vec<[u8; 8]> = values.iter().map(|value| value.to_le_bytes()).collect();
            self.0.update(words.as_flattened());
        }
        self
    }

    pub fn matrix(&mut self, matrix: &Matrix<'_>) -> &mut Self {
        if let Matrix::Sparse(sparse) = matrix {
            let indices = sparse.starts().iter().chain(sparse.indices());
            indices.for_each(|index| self.0.update(&index.to_le_bytes()));
        }
        self.numbers(matrix.values())
    }

    pub fn finish(&self) -> u64 {
        self.0.digest()
    }
}

/// What a run is a run of.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Identity {
    model: u64,
    data: u64,
}

impl Identity {
    /// The order of the shards does not matter, nor which worker holds them.
    pub fn new(model: u64, shards: impl Iterator<Item = u64>) -> Self {
        Self { model, data: shards.fold(0, u64::wrapping_add) }
    }
}

/// A checkpoint file, and when it is next written.
pub(crate) struct Checkpoint {
    path: PathBuf,
    pub identity: Identity,
    started: Instant,
    chances: usize,
    /// The chance at which it is next written. Counting lets all processes agree on it.
    pub next: usize,
}

impl Checkpoint {
    pub fn new(path: &Path, identity: Identity) -> Self {
        let path = if path.is_dir() { path.join(FILE_NAME) } else { path.into() };
        Self { path, identity, started: Instant::now(), chances: 0, next: 1 }
    }

    /// The saved state, if there is a file.
    pub fn load<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let Some(mut file) = self.open(SIGNATURE)? else { return Ok(None) };
        let mut rest = Vec::new();
        file.read_to_end(&mut rest).map_err(|error| Error::io(&self.path, error))?;
        match rest.split_first_chunk() {
            Some((sum, content)) if u64::from_le_bytes(*sum) == xxh3_64(content) => {
                self.decode(content).map(Some)
            }
            _ => Err(self.damaged()),
        }
    }

    /// The file after its `signature`, if there is one. Also clears away what a killed run left
    /// half written.
    pub fn open(&self, signature: &[u8]) -> Result<Option<BufReader<File>>> {
        remove_drafts(&self.path);
        let (failed, mut found) = (|error| Error::io(&self.path, error), Vec::new());
        let mut file = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => BufReader::new(opened.map_err(failed)?),
        };
        file.by_ref().take(signature.len() as u64).read_to_end(&mut found).map_err(failed)?;
        if found != signature {
            return Err(self.refuse("this is no checkpoint of this kind of problem"));
        }
        Ok(Some(file))
    }

    /// The state in `content`, which must begin with this run's identity.
    pub fn decode<T: DeserializeOwned>(&self, content: &[u8]) -> Result<T> {
        let (identity, saved): (Identity, T) =
            stored::from_bytes(content).map_err(|error| Error::format(&self.path, None, error))?;
        if identity.data != self.identity.data {
            return Err(self.refuse("this checkpoint is of other data"));
        }
        if identity.model != self.identity.model {
            return Err(self.refuse("this checkpoint is of another model"));
        }
        Ok(saved)
    }

    /// The error for a file that fails its checksum.
    pub fn damaged(&self) -> Error {
        self.refuse("this checkpoint is damaged")
    }

    fn refuse(&self, why: &str) -> Error {
        Error::format(&self.path, None, format!("{why}; remove it or choose another path"))
    }

    /// Counts a chance to write, and says whether to take it.
    pub fn is_due(&mut self) -> bool {
        self.chances += 1;
        self.chances >= self.next
    }

    /// Replaces the file by one that holds `saved`.
    pub fn save(&mut self, saved: &impl Serialize) -> Result<()> {
        let identity = self.identity;
        self.replace(|file| {
            let content = stored::to_bytes(&(identity, saved)).map_err(io::Error::other)?;
            let parts = [SIGNATURE, &xxh3_64(&content).to_le_bytes(), &content];
            parts.iter().try_for_each(|part| file.write_all(part))
        })
    }

    /// Replaces the file, and plans the next time. At most half of the work is ever unsaved.
    pub fn replace(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let worked = self.started.elapsed();
        write_atomically(&self.path, write)?;
        let cost = (self.started.elapsed() - worked).div_duration_f64(worked);
        let share = (WORK_PER_WRITE * cost).min(1.0);
        self.next = self.chances + (share * self.chances as f64) as usize;
        Ok(())
    }
}
