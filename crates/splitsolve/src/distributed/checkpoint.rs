//! The state of a run on disk, from which it resumes on any number of workers.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use splitsolve_linalg::operators::Structure;
use splitsolve_linalg::vector;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::Numbers;
use crate::functions::{Objective, Step, Workspace};
use crate::output::{remove_drafts, write_atomically};
use crate::{Error, Matrix, Result, stored};

/// The first bytes of the file. A checksum follows, and then the versioned form of [`stored`].
const SIGNATURE: &[u8] = b"splitsolve checkpoint\n";

/// The file's name, where the path given is a folder.
const FILE_NAME: &str = "splitsolve.checkpoint";

/// A run computes this many times as long as it writes, once it is under way.
const WORK_PER_WRITE: f64 = 20.0;

/// What is computed enters a fingerprint to this many parts in one, far above any rounding.
const RESOLUTION: f64 = (1 << 26) as f64;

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

    /// What was `computed` from `given`, by its size and one projection, both rounded.
    fn sketch(&mut self, given: &[f64], computed: &[f64]) {
        let mut random = fastrand::Rng::with_seed(1);
        let size = vector::norm2(given) + vector::norm2(computed);
        let projection: f64 = computed.iter().map(|entry| (random.f64() - 0.5) * entry).sum();
        self.numbers(&[size.ln(), projection / size].map(|x| (x * RESOLUTION).round() + 0.0));
    }

    /// This hash with `f` added. A function has no stored form, so it is known by what its prox
    /// does, near and far.
    pub(super) fn objective(&self, f: &Objective, shape: &[usize]) -> Result<u64> {
        let mut random = fastrand::Rng::with_seed(0);
        let mut probe = |len: usize| -> Vec<f64> { (0..len).map(|_| random.f64() - 0.5).collect() };
        let mut print = self.clone();
        for term in f.on(shape)?.terms() {
            print.text(&term.function.name()).numbers(&[term.weight]);
            print.numbers(term.offset.as_deref().unwrap_or_default());
            if let Some(operator) = &term.operator {
                if let Structure::Matrix(matrix) = operator.structure() {
                    print.matrix(matrix).numbers(&[operator.factor()]);
                } else {
                    let (x, mut image) = (probe(operator.cols()), vec![0.0; operator.rows()]);
                    operator.apply(&x, &mut image)?;
                    print.sketch(&x, &image);
                }
            }
            let shape = term.argument_shape(shape);
            let mut v = probe(shape.iter().product());
            let (mut x, mut work) = (v.clone(), Workspace::new(&shape));
            for factor in [1.0, 1e6, -1.0] {
                vector::scale(factor, &mut v);
                term.function.prox(&v, Step::Uniform(1e-2), &mut x, &mut work)?;
                print.sketch(&v, &x);
            }
        }
        Ok(print.finish())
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

/// What a run needs to go on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Saved {
    /// What all shards share: the agreed point, the prices or the coefficients.
    pub shared: Numbers,
    /// The state of each shard, by its fingerprint.
    pub shards: BTreeMap<u64, Numbers>,
    /// How far the run had come, in numbers of the algorithm's own choosing.
    pub progress: Numbers,
}

/// A checkpoint file, and when it is next written.
pub(crate) struct Checkpoint {
    path: PathBuf,
    identity: Identity,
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

    /// The saved state, if there is a file. Also clears away what a killed run left half written.
    pub fn load(&self) -> Result<Option<Saved>> {
        remove_drafts(&self.path);
        let bytes = match std::fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| Error::io(&self.path, error))?,
        };
        let refuse = |why: &str| {
            Error::format(&self.path, None, format!("{why}; remove it or choose another path"))
        };
        let rest = bytes.strip_prefix(SIGNATURE).ok_or_else(|| refuse("this is no checkpoint"))?;
        let content = match rest.split_first_chunk() {
            Some((sum, content)) if u64::from_le_bytes(*sum) == xxh3_64(content) => content,
            _ => return Err(refuse("this checkpoint is damaged")),
        };
        let (identity, saved): (Identity, Saved) =
            stored::from_bytes(content).map_err(|error| Error::format(&self.path, None, error))?;
        if identity.data != self.identity.data {
            return Err(refuse("this checkpoint is of other data"));
        }
        if identity.model != self.identity.model {
            return Err(refuse("this checkpoint is of another model"));
        }
        Ok(Some(saved))
    }

    /// Counts a chance to write, and says whether to take it.
    pub fn is_due(&mut self) -> bool {
        self.chances += 1;
        self.chances >= self.next
    }

    /// Replaces the file, and plans the next time. At most half of the work is ever unsaved.
    pub fn save(&mut self, saved: &Saved) -> Result<()> {
        let (worked, content) =
            (self.started.elapsed(), stored::to_bytes(&(self.identity, saved))?);
        let parts = [SIGNATURE, &xxh3_64(&content).to_le_bytes(), &content];
        write_atomically(&self.path, |file| {
            parts.iter().try_for_each(|part| file.write_all(part))
        })?;
        let cost = (self.started.elapsed() - worked).div_duration_f64(worked);
        let share = (WORK_PER_WRITE * cost).min(1.0);
        self.next = self.chances + (share * self.chances as f64) as usize;
        Ok(())
    }
}
