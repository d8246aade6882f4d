//! The state of a run on disk, from which it resumes on any number of workers.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use splitsolve_linalg::operators::{Operator, Structure};
use splitsolve_linalg::vector;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::Numbers;
use crate::functions::{Objective, Step, Workspace};
use crate::output::write_atomically;
use crate::{Error, Matrix, Result, stored};

/// The first bytes of the file. A checksum follows, and then the versioned form of [`stored`].
const SIGNATURE: &[u8] = b"splitsolve checkpoint\n";

/// The file's name, where the path given is a folder.
const FILE_NAME: &str = "splitsolve.checkpoint";

/// A run computes this many times as long as it writes, once it is under way.
const WORK_PER_WRITE: f64 = 20.0;

/// What is computed enters a fingerprint to this many parts in one, far above any rounding.
const RESOLUTION: f64 = (1 << 26) as f64;

/// How fingerprints of functions are taken. The first way, 0, hashed what was computed bit for bit.
const FINGERPRINT_VERSION: u32 = 1;

/// A hash of data or of a model.
#[derive(Clone, Default)]
pub(crate) struct Fingerprint(Xxh3Default);

/// The fingerprint of a function, as each version takes it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Prints {
    pub by_version: [u64; 2],
    /// Whether the first version's depends on rounding that may differ between builds.
    pub is_fragile: bool,
}

impl Prints {
    /// As numbers that hold its bits, which is what a block can answer with.
    pub fn to_numbers(self) -> [f64; 3] {
        [self.by_version[0], self.by_version[1], self.is_fragile.into()].map(f64::from_bits)
    }

    pub fn from_numbers(numbers: &[f64]) -> Self {
        let [first, second, is_fragile] = [0, 1, 2].map(|at| numbers[at].to_bits());
        Self { by_version: [first, second], is_fragile: is_fragile != 0 }
    }
}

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

    /// A function has no stored form, so it is known by what its prox does, near and far.
    pub(super) fn function(&self, f: &Objective, shape: &[usize]) -> Result<Prints> {
        let mut random = fastrand::Rng::with_seed(0);
        let mut probe = |len: usize| -> Vec<f64> { (0..len).map(|_| random.f64() - 0.5).collect() };
        let (mut both, mut is_fragile) = ([self.clone(), self.clone()], false);
        let computed = |[exact, rounded]: &mut [Self; 2], given: &[f64], result: &[f64]| {
            exact.numbers(result);
            rounded.sketch(given, result);
        };
        for term in f.on(shape)?.terms() {
            let structure = term.operator.as_ref().map(|a| (a.structure(), a.factor()));
            for print in &mut both {
                print.text(&term.function.name()).numbers(&[term.weight]);
                print.numbers(term.offset.as_deref().unwrap_or_default());
                if let Some((Structure::Matrix(matrix), factor)) = structure {
                    print.matrix(matrix).numbers(&[factor]);
                }
            }
            let is_matrix = |a: &&Operator| matches!(a.structure(), Structure::Matrix(_));
            if let Some(operator) = term.operator.as_ref().filter(|a| !is_matrix(a)) {
                let (x, mut image) = (probe(operator.cols()), vec![0.0; operator.rows()]);
                operator.apply(&x, &mut image)?;
                computed(&mut both, &x, &image);
                is_fragile |= !operator.is_scalar();
            }
            let (shape, known) = (term.argument_shape(shape), term.function.properties());
            is_fragile |= !known.entrywise || known.conic;
            let mut v = probe(shape.iter().product());
            let (mut x, mut work) = (v.clone(), Workspace::new(&shape));
            for factor in [1.0, 1e6, -1.0] {
                vector::scale(factor, &mut v);
                term.function.prox(&v, Step::Uniform(1e-2), &mut x, &mut work)?;
                computed(&mut both, &v, &x);
            }
        }
        Ok(Prints { by_version: both.map(|print| print.finish()), is_fragile })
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
    #[serde(default)]
    version: u32,
}

impl Identity {
    /// The order of the shards does not matter, nor which worker holds them.
    pub fn new(model: u64, shards: impl Iterator<Item = u64>) -> Self {
        Self { model, data: shards.fold(0, u64::wrapping_add), version: FINGERPRINT_VERSION }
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

    /// The saved state, if there is a file.
    pub fn load(&self) -> Result<Option<Saved>> {
        self.load_any_version(self.identity, |_| false)
    }

    /// The same, where a file of the first version has the `first` identity. If that differs, as it
    /// may by rounding alone, the file is still a start if `is_harmless` says so.
    pub fn load_any_version(
        &self,
        first: Identity,
        is_harmless: impl Fn(&Saved) -> bool,
    ) -> Result<Option<Saved>> {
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
        if identity.version == 0 && is_harmless(&saved) {
            return Ok(Some(saved));
        }
        let expected = if identity.version == 0 { first } else { self.identity };
        if identity.data != expected.data {
            return Err(refuse("this checkpoint is of other data"));
        }
        if identity.model != expected.model {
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
