//! A problem from a file of any supported format.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use splitsolve_core::Reduce;

use super::kind::{Kind, SIGNATURE_BYTES};
use super::share::Share;
use super::source::Source;
use super::{conic, mps};
use crate::conic::Conic;
use crate::linalg::KktMethod;
use crate::qp::Qp;
use crate::{Matrix, Names, Result, Settings, Solution};

/// What [`read`] found in a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Problem {
    /// A linear or quadratic program, from MPS or QPS.
    Qp(Qp<'static>),
    /// A cone program, from SDPA or CBF.
    Conic(Conic<'static>),
}

impl Problem {
    /// Solves it. The solution carries the file's names.
    pub fn solve(&self, settings: &Settings) -> Result<Solution> {
        match self {
            Self::Qp(qp) => qp.solve(settings),
            Self::Conic(conic) => conic.solve(settings),
        }
    }

    /// Solves it as this process's rows of a problem; see [`Qp::solve_on`].
    pub fn solve_on(
        &self,
        reduce: Arc<dyn Reduce>,
        checkpoint: Option<&Path>,
        settings: &Settings,
    ) -> Result<Solution> {
        match self {
            Self::Qp(qp) => qp.solve_on(reduce, checkpoint, settings),
            Self::Conic(conic) => conic.solve_on(reduce, checkpoint, settings),
        }
    }

    /// Overrides the choice of how to solve the linear systems, or of doing without them.
    pub fn set_method(&mut self, method: Option<KktMethod>) {
        match self {
            Self::Qp(qp) => qp.method = method,
            Self::Conic(conic) => conic.method = method,
        }
    }

    /// All but the cones, on the same memory: a cone program's rows are left free.
    pub fn without_cones(&self) -> Qp<'static> {
        match self {
            Self::Qp(qp) => qp.clone(),
            Self::Conic(Conic { p, q, a, lb, ub, constant, maximize, .. }) => Qp {
                p: p.clone(),
                a: Some(a.clone()),
                lb: lb.clone(),
                ub: ub.clone(),
                constant: *constant,
                maximize: *maximize,
                ..Qp::new(q.clone())
            },
        }
    }

    /// The cone program, if it is one.
    pub fn as_conic(&self) -> Option<&Conic<'static>> {
        if let Self::Conic(conic) = self { Some(conic) } else { None }
    }

    /// The numbers of constraints and of variables.
    pub fn shape(&self) -> (usize, usize) {
        let Qp { a, q, .. } = self.without_cones();
        (a.as_ref().map_or(0, Matrix::rows), q.len())
    }

    /// The file's names for the variables and constraints, if its format has any.
    pub fn names(&self) -> Option<&Names> {
        if let Self::Qp(qp) = self { qp.names.as_deref() } else { None }
    }
}

/// Reads a problem from a file, gzipped or not: MPS, QPS, SDPA or CBF, as its name says or else
/// its first lines.
///
/// ```
/// let path = std::env::temp_dir().join("splitsolve-doc-problem.mps");
/// let model = "ROWS\n N cost\n G need\nCOLUMNS\n oats cost 3 need 2\nRHS\n need 8\nENDATA";
/// std::fs::write(&path, model)?;
/// let solution = splitsolve::formats::read(&path)?.solve(&Default::default())?;
/// assert!((solution.value("oats").unwrap() - 4.0).abs() < 1e-4);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn read(path: impl AsRef<Path>) -> Result<Problem> {
    read_with(path, &Settings::default())
}

/// Like [`read`], but gives up with an error when `settings.interrupt` says so.
pub fn read_with(path: impl AsRef<Path>, settings: &Settings) -> Result<Problem> {
    read_share(path.as_ref(), settings, Share::default())
}

/// The problem in which the rows of other shares have no entries.
pub(super) fn read_share(path: &Path, settings: &Settings, share: Share) -> Result<Problem> {
    let named = Kind::named(path)?;
    let mut source = Source::open(path, settings.interrupt.as_ref())?;
    let head = source.peek(SIGNATURE_BYTES)?;
    let lines = &mut source.lines();
    match named.unwrap_or_else(|| Kind::of_problem(&head)) {
        _ if head.is_empty() => Err(lines.file_error("the file is empty")),
        Kind::Mps => mps::parse(lines, share).map(Problem::Qp),
        Kind::Sdpa => conic::sdpa::parse(lines, share).map(Problem::Conic),
        Kind::Cbf => conic::cbf::parse(lines, share).map(Problem::Conic),
        _ => Err(lines.file_error("this is a table, not a problem: use `splitsolve fit` on it")),
    }
}
