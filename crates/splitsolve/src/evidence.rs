//! What a solver notes for the diagnosis, beyond the trace and the profile.

use serde::{Deserialize, Serialize};
use splitsolve_core::Settings;
use splitsolve_linalg::Matrix;

/// What the diagnosis needs to know of a run beyond its trace and its profile.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Evidence {
    /// The tolerance that was asked for.
    pub tol: f64,
    /// The penalty that was asked for, if any.
    pub rho: Option<f64>,
    /// Whether the penalty could adapt.
    pub adaptive_rho: bool,
    /// Whether the data could be equilibrated.
    pub scale: bool,
    /// Whether the polish could take over.
    pub polish: bool,
    /// Whether the run was in textbook mode.
    pub textbook: bool,
    /// Whether its last iterations of ADMM were linearized, and so used no factor.
    pub linearized: bool,
    /// The sizes of the rows and columns as the user gave them.
    pub before_scaling: Option<Magnitudes>,
    /// Their sizes after equilibration, if there was any.
    pub after_scaling: Option<Magnitudes>,
    /// The names of the terms that are not known to be convex.
    pub nonconvex_terms: Vec<String>,
    /// The seconds that each worker of a distributed run spent on its own steps.
    pub worker_seconds: Vec<f64>,
}

impl Evidence {
    /// Records the settings that bear on the advice. It does not allocate.
    pub(crate) fn note_settings(&mut self, settings: &Settings) {
        (self.tol, self.rho, self.textbook) = (settings.tol, settings.rho, settings.textbook);
        self.adaptive_rho = settings.adapts();
        (self.scale, self.polish) = (settings.scales(), settings.polishes());
    }
}

/// How much the rows of a matrix differ in size, and how much its columns do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Magnitudes {
    /// The rows, unless all are zero.
    pub rows: Option<Spread>,
    /// The columns, unless all are zero.
    pub columns: Option<Spread>,
}

/// The extremes among some sizes, zeros aside.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    /// The smallest.
    pub smallest: Extreme,
    /// The largest.
    pub largest: Extreme,
}

/// A row or a column, and its size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extreme {
    /// Which one, from zero.
    pub index: usize,
    /// Its norm.
    pub size: f64,
}

impl Magnitudes {
    /// From any norm of each row and of each column. Either may be empty. It does not allocate.
    pub fn from_norms(rows: &[f64], columns: &[f64]) -> Self {
        Self { rows: Spread::of(rows), columns: Spread::of(columns) }
    }

    /// From the largest entry of each row and of each column, in one pass over `matrix`.
    pub fn of(matrix: &Matrix<'_>) -> Self {
        let (mut rows, mut columns) = (vec![0.0; matrix.rows()], vec![0.0; matrix.cols()]);
        matrix.for_each(|row, col, value| {
            rows[row] = value.abs().max(rows[row]);
            columns[col] = value.abs().max(columns[col]);
        });
        Self::from_norms(&rows, &columns)
    }

    /// The larger of the rows' and the columns' [`Spread::ratio`].
    pub fn ratio(&self) -> f64 {
        self.rows.iter().chain(&self.columns).map(Spread::ratio).fold(1.0, f64::max)
    }
}

impl Spread {
    /// The extremes among the magnitudes of `values` that are finite and not zero, if any are.
    pub fn of(values: &[f64]) -> Option<Self> {
        let sized = values.iter().enumerate().map(|(index, v)| Extreme { index, size: v.abs() });
        let mut sized = sized.filter(|entry| entry.size > 0.0 && entry.size.is_finite());
        let first = sized.next()?;
        Some(sized.fold(Self { smallest: first, largest: first }, |spread, entry| Self {
            smallest: if entry.size < spread.smallest.size { entry } else { spread.smallest },
            largest: if entry.size > spread.largest.size { entry } else { spread.largest },
        }))
    }

    /// The largest over the smallest.
    pub fn ratio(&self) -> f64 {
        self.largest.size / self.smallest.size
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.1e} to {:.1e}", self.smallest.size, self.largest.size)
    }
}
