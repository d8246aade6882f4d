//! One shard of the samples, as a block.

use splitsolve_core::Run;
use splitsolve_linalg::Storage;
use splitsolve_linalg::design::sum;
use splitsolve_linalg::vector::dot;

use super::prepared::{Ingredients, Prepared};
use super::protocol::{Note, Step, Task};
use crate::distributed::checkpoint::Fingerprint;
use crate::distributed::{Answer, Block, Effect};
use crate::models::held_out::held_out_sums;
use crate::models::{Data, Loss};
use crate::regression::local::{Targets, design};
use crate::{Error, Layout, Matrix, Result, validate};

/// The most targets that a shard shows. They only choose where a fit starts.
const SHOWN_TARGETS: usize = 64;

/// Some rows of a model's data. They are shared with the caller, never copied.
pub struct Shard {
    x: Matrix<'static>,
    y: Storage<'static, f64>,
    weights: Option<Storage<'static, f64>>,
    tasks: usize,
    fingerprint: u64,
    task: Option<Task>,
    /// Both are `None` if no sample here has weight.
    surveyed: Option<Ingredients>,
    prepared: Option<Prepared>,
}

impl Shard {
    /// One row of `x` and one entry of `y` for each sample. There may be none.
    pub fn new(x: Matrix<'static>, y: impl Into<Storage<'static, f64>>) -> Self {
        let (weights, task, surveyed, prepared) = (None, None, None, None);
        Self { x, y: y.into(), weights, tasks: 1, fingerprint: 0, task, surveyed, prepared }
    }

    /// As [`Data::weighted`].
    pub fn weighted(self, weights: impl Into<Storage<'static, f64>>) -> Self {
        Self { weights: Some(weights.into()), ..self }
    }

    /// As [`Data::with_tasks`].
    pub fn with_tasks(self, tasks: usize) -> Self {
        Self { tasks, ..self }
    }

    fn data(&self) -> Data<'_> {
        let data = Data::new(&self.x, &self.y).with_tasks(self.tasks);
        self.weights.iter().fold(data, |data, weights| data.weighted(weights))
    }

    fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    fn describe(&mut self, loss: Loss, identify: bool) -> Result<Note> {
        match self.x.rows() {
            0 => validate::length("y", &self.y, 0, "to match the rows of X")?,
            _ => self.data().validate(loss)?,
        }
        let labels = self.data().labels(loss)?;
        let is_robust = loss != Loss::Squared && !loss.is_classifier();
        let counted = || (0..self.y.len()).filter(|&row| is_robust && self.weight(row) > 0.0);
        let shown = counted().step_by(counted().count().div_ceil(SHOWN_TARGETS).max(1));
        let targets = shown.map(|row| self.y[row]).collect::<Vec<_>>().into();
        if identify && self.x.rows() > 0 {
            let weights = self.weights.as_deref().unwrap_or_default();
            let mut print = Fingerprint::default();
            self.fingerprint = print.matrix(&self.x).numbers(&self.y).numbers(weights).finish();
        }
        let (rows, features, stored) = (self.x.rows(), self.x.cols(), self.x.values().len());
        let Self { tasks, fingerprint, .. } = *self;
        Ok(Note { rows, features, tasks, stored, labels, targets, fingerprint })
    }

    /// The rows that a fold holds out. They are dealt from a shuffle that only the data decides.
    fn held_out(&self, fold: Option<(usize, usize)>) -> Vec<usize> {
        let Some((fold, folds)) = fold else { return Vec::new() };
        let mut random = fastrand::Rng::with_seed(self.fingerprint);
        let mut order: Vec<usize> = (0..self.x.rows()).collect();
        random.shuffle(&mut order);
        let first = (fold + random.usize(..folds)) % folds;
        let mut rows: Vec<usize> = order.into_iter().skip(first).step_by(folds).collect();
        rows.sort_unstable();
        rows
    }

    /// Takes up `task`, and returns each sample's weight in it.
    fn begin(&mut self, task: &Task) -> Vec<f64> {
        (self.task, self.surveyed, self.prepared) = (Some(task.clone()), None, None);
        let mut weights: Vec<f64> = (0..self.x.rows()).map(|row| self.weight(row)).collect();
        self.held_out(task.fold).into_iter().for_each(|row| weights[row] = 0.0);
        weights
    }

    fn gather(&mut self, task: &Task) -> Result<Vec<f64>> {
        validate::finite_matrix("X", &self.x)?;
        let (weights, mut own) = (self.begin(task), Vec::new());
        let x = self.x.to_sparse(Layout::RowMajor);
        for (row, (columns, values)) in x.lanes().enumerate().filter(|(row, _)| weights[*row] > 0.0)
        {
            own.extend([self.y[row], weights[row], values.len() as f64]);
            own.extend(columns.iter().zip(values).flat_map(|(&j, &value)| [f64::from(j), value]));
        }
        Ok(own)
    }

    fn survey(&mut self, task: &Task) -> Result<Vec<f64>> {
        let weights = self.begin(task);
        let total = sum(&weights);
        if total == 0.0 {
            return validate::finite_matrix("X", &self.x).map(|()| Vec::new());
        }
        let design = design("X", self.x.clone(), &weights, true, &weights)?.0.frugal();
        let own = self.data().split(task.loss, &task.classes).nth(task.index);
        let own = own.ok_or_else(|| Error::invalid("the fit has no such task"))?;
        let targets = own.targets.chunks(weights.len()).map(|targets| dot(targets, &weights));
        let columns = design.centers().iter().map(|centre| total * centre);
        let sums = std::iter::once(total).chain(targets).chain(columns).collect();
        let targets = Targets {
            loss: own.loss,
            weights,
            values: own.targets,
            offsets: Vec::new(),
            size: 1.0,
        };
        self.surveyed = Some(Ingredients { design, targets });
        Ok(sums)
    }

    fn score(&self, points: &[Vec<(usize, f64)>]) -> Vec<f64> {
        let Some(Task { loss, classes, fold, .. }) = &self.task else { return Vec::new() };
        held_out_sums(&self.data(), &self.held_out(*fold), (*loss, classes), points)
    }
}

impl Block for Shard {
    type Step = Step;
    type Note = Note;

    fn effect(step: &Step) -> Effect {
        match step {
            Step::Survey(_) | Step::Gather(_) => Effect::Replacing,
            Step::Describe(..) | Step::Prepare(_) | Step::Sharpen(_) | Step::Soften(_) => {
                Effect::Lasting
            }
            _ => Effect::Passing,
        }
    }

    fn answer(&mut self, step: &Step, _: &[f64], run: &mut Run<'_>) -> Result<Answer<Note>> {
        let sums = match (step, &mut self.prepared) {
            (Step::Describe(loss, identify), _) => {
                return self.describe(*loss, *identify).map(Answer::noting);
            }
            _ if self.x.rows() == 0 => Vec::new(),
            (Step::Survey(task), _) => self.survey(task)?,
            (Step::Gather(task), _) => return Ok(Answer::new(Vec::new(), self.gather(task)?)),
            (Step::Score(fits), _) => self.score(fits),
            (Step::Prepare(statistics), _) => {
                let prepared = self.surveyed.take().map(|own| Prepared::new(own, statistics));
                let (prepared, sums) = prepared.unzip();
                self.prepared = prepared;
                sums.unwrap_or_default()
            }
            (_, Some(prepared)) => return prepared.answer(step, run),
            (_, None) => Vec::new(),
        };
        Ok(Answer::new(sums, Vec::new()))
    }
}
