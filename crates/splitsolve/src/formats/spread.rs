//! A problem file whose rows are spread over processes.

use std::path::Path;
use std::sync::Arc;

use splitsolve_core::Reduce;

use super::Problem;
use super::problem::read_share;
use super::share::Share;
use crate::conic::{Cone, Conic};
use crate::evidence::Evidence;
use crate::linalg::{KktMethod, Storage};
use crate::qp::Qp;
use crate::ranks::{agree, require_same};
use crate::{Error, Layout, Matrix, Names, Result, Settings, Solution, Sparse, Status, WarmStart};

/// A problem of which each process holds some rows. All make the same calls, and fail together.
pub struct SpreadProblem {
    reduce: Arc<dyn Reduce>,
    own: Problem,
    outline: Problem,
    /// The file's number of each row of `own`.
    rows: Vec<usize>,
}

impl SpreadProblem {
    /// Reads a file as [`read_with`](super::read_with) does, but keeps only the entries of this
    /// process's rows. A curved cone stays whole.
    pub fn read(path: &Path, reduce: Arc<dyn Reduce>, settings: &Settings) -> Result<Self> {
        let share = Share { rank: reduce.rank(), ranks: reduce.size() };
        let is_stream = path == "-" || path.metadata().is_ok_and(|m| !m.is_file() && !m.is_dir());
        let parts = match is_stream && !share.is_whole() {
            true => {
                Err(Error::format(path, None, "every rank reads the file, so a pipe will not do"))
            }
            false => read_share(path, settings, share).and_then(|problem| divide(problem, share)),
        };
        let mut kept = None;
        let shape = parts.map(|parts| {
            let (rows, variables) = kept.insert(parts).1.shape();
            vec![("file".into(), format!("one of {rows} rows and {variables} variables"))]
        });
        require_same(&agree(&*reduce, shape)?)?;
        let (own, outline, rows) = kept.expect("a process with no problem has failed above");
        Ok(Self { reduce, own, outline, rows })
    }

    /// The whole problem's shape, names and bounds. On several processes its `A` has no entries.
    pub fn outline(&self) -> &Problem {
        &self.outline
    }

    /// See [`Problem::set_method`].
    pub fn set_method(&mut self, method: Option<KktMethod>) {
        self.own.set_method(method);
    }

    /// Solves it, resuming from `checkpoint` if that exists. The warm start and the solution are
    /// those of the whole problem, on every process.
    pub fn solve(&self, checkpoint: Option<&Path>, settings: &Settings) -> Result<Solution> {
        if self.reduce.size() == 1 {
            return self.own.solve_on(self.reduce.clone(), checkpoint, settings);
        }
        let warm_start =
            settings.warm_start.as_ref().map(|start| self.own_start(start)).transpose();
        agree(&*self.reduce, warm_start.as_ref().map(drop).map_err(Error::invalid))?;
        let settings = Settings { warm_start: warm_start?, ..settings.clone() };
        let mut solution = self.own.solve_on(self.reduce.clone(), checkpoint, &settings)?;
        solution.y = self.gathered(&solution.y)?;
        solution.z = self.gathered(&solution.z)?;
        if solution.status == Status::PrimalInfeasible {
            solution.certificate = self.gathered(&solution.certificate)?;
        }
        self.renumber_rows(&mut solution.evidence)?;
        solution.names = self.outline.without_cones().names;
        Ok(solution)
    }

    /// Entries past the last row belong to the bounds on the variables, which all processes have.
    fn own_start(&self, start: &WarmStart) -> Result<WarmStart> {
        let rows = self.outline.shape().0;
        let own = |name: &str, all: &Option<Vec<f64>>| match all {
            None => Ok(None),
            Some(all) if all.len() < rows => Err(Error::invalid(format!(
                "warm_start {name} has {} entries, but the problem has {rows} rows",
                all.len()
            ))),
            Some(all) => Ok(Some([&picked(all, &self.rows), &all[rows..]].concat())),
        };
        Ok(WarmStart { x: start.x.clone(), y: own("y", &start.y)?, z: own("z", &start.z)? })
    }

    /// Gives the file's numbers to the rows that the solver numbered on from process to process.
    fn renumber_rows(&self, evidence: &mut Evidence) -> Result<()> {
        let first: usize =
            agree(&*self.reduce, Ok(self.rows.len()))?[..self.reduce.rank()].iter().sum();
        let stages = [&mut evidence.before_scaling, &mut evidence.after_scaling];
        for spread in stages.into_iter().flatten().flat_map(|sizes| &mut sizes.rows) {
            for index in [&mut spread.smallest.index, &mut spread.largest.index] {
                let own = index.checked_sub(first).and_then(|at| self.rows.get(at));
                let mut row = [own.map_or(0.0, |&row| row as f64)];
                self.reduce.sum(&mut row)?;
                *index = row[0] as usize;
            }
        }
        Ok(())
    }

    /// The vector of all rows, from each process's entries.
    fn gathered(&self, own: &[f64]) -> Result<Vec<f64>> {
        let mut all = vec![0.0; self.outline.shape().0];
        self.rows.iter().zip(own).for_each(|(&row, &value)| all[row] = value);
        self.reduce.sum(&mut all)?;
        all.extend(own.iter().skip(self.rows.len()));
        Ok(all)
    }
}

fn picked(all: &[f64], rows: &[usize]) -> Vec<f64> {
    rows.iter().map(|&row| all[row]).collect()
}

/// The problem of the share's rows, the outline of the whole, and the numbers of those rows.
fn divide(mut outline: Problem, share: Share) -> Result<(Problem, Problem, Vec<usize>)> {
    let (own, rows) = match &mut outline {
        whole if share.is_whole() => (whole.clone(), Vec::new()),
        Problem::Qp(qp) => {
            let rows: Vec<_> = (0..qp.rows()).filter(|&row| share.holds(row)).collect();
            let a = qp.a.as_mut().map(|a| take_rows(a, &rows)).transpose()?;
            let side = |all: &Option<Storage<'_, f64>>| Some(picked(all.as_ref()?, &rows).into());
            let names = qp.names.as_deref().map(|Names { variables, constraints }| {
                let constraints = rows.iter().map(|&row| constraints[row].clone()).collect();
                Arc::new(Names { variables: variables.clone(), constraints })
            });
            (Problem::Qp(Qp { a, l: side(&qp.l), u: side(&qp.u), names, ..qp.clone() }), rows)
        }
        Problem::Conic(conic) => {
            let (cones, rows) = own_cones(&conic.cones, share);
            let (a, b) = (take_rows(&mut conic.a, &rows)?, picked(&conic.b, &rows).into());
            (Problem::Conic(Conic { a, b, cones, ..conic.clone() }), rows)
        }
    };
    Ok((own, outline, rows))
}

/// The share's cones, and their rows.
fn own_cones(all: &[Cone], share: Share) -> (Vec<Cone>, Vec<usize>) {
    let (mut cones, mut rows, mut first) = (Vec::new(), Vec::new(), 0);
    for (place, &cone) in all.iter().enumerate() {
        let (before, end) = (rows.len(), first + cone.rows());
        rows.extend((first..end).filter(|&row| share.holds_in_cone(row, cone, place)));
        cones.extend(match (cone, rows.len() - before) {
            (_, 0) => None,
            (Cone::Zero(_), count) => Some(Cone::Zero(count)),
            (Cone::Nonnegative(_), count) => Some(Cone::Nonnegative(count)),
            (curved, _) => Some(curved),
        });
        first = end;
    }
    (cones, rows)
}

/// These `rows` of `a`, which is left with no entries.
fn take_rows(a: &mut Matrix<'static>, rows: &[usize]) -> Result<Matrix<'static>> {
    let mut places = vec![None; a.rows()];
    rows.iter().zip(0_u32..).for_each(|(&row, place)| places[row] = Some(place));
    let mut entries = Vec::with_capacity(a.values().len());
    a.for_each(|row, col, value| entries.extend(places[row].map(|at| (at as usize, col, value))));
    *a = Sparse::zeros(a.rows(), a.cols(), a.layout()).into();
    Ok(Sparse::from_triplets(rows.len(), a.cols(), Layout::RowMajor, &entries)?.into())
}
