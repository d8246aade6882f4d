//! The projection onto a product of cones, in parallel across them.

use std::ops::Range;

use splitsolve_linalg::{Stop, parallel, vector};

use super::Cone;
use super::block::Block;
use crate::Result;
use crate::functions::project_rotated;
use crate::functions::{PsdProjector, project_exponential, project_power, project_second_order};

/// Cones are grouped into tasks of at least this much work, which repays handing one to a thread,
const TASK_WORK: f64 = 1e5;
/// and into no more tasks than this, since each has its own workspace.
const MOST_TASKS: f64 = 64.0;

/// Threads gain little when one cone is this fraction of the work.
const LOPSIDED: f64 = 0.6;

/// The workspaces of the projections.
#[derive(Clone, Debug)]
pub(super) struct Projector {
    tasks: Vec<Task>,
    /// The work of one projection, in the units of `KktCost`.
    pub(super) work: f64,
    /// Whether one cone is most of that. It then stays on the thread that can be asked to stop.
    is_lopsided: bool,
}

/// Consecutive cones that one thread projects.
#[derive(Clone, Debug, Default)]
struct Task {
    blocks: Range<usize>,
    semidefinite: PsdProjector,
    /// For each cone, the root that its last projection found. The next is usually close.
    roots: Vec<f64>,
}

impl Projector {
    pub(super) fn new(blocks: &[Block]) -> Self {
        let work: f64 = blocks.iter().map(|block| block.cone.projection_work()).sum();
        let (mut tasks, mut first, mut load) = (Vec::new(), 0, 0.0);
        for (block, end) in blocks.iter().zip(1..) {
            load += block.cone.projection_work();
            if load >= TASK_WORK.max(work / MOST_TASKS) || end == blocks.len() {
                tasks.push(Task {
                    blocks: first..end,
                    roots: vec![0.0; end - first],
                    ..Task::default()
                });
                (first, load) = (end, 0.0);
            }
        }
        let is_lopsided = blocks.iter().any(|block| block.cone.projection_work() > LOPSIDED * work);
        Self { tasks, work, is_lopsided }
    }

    /// Projects `values` in place.
    pub(super) fn project(&mut self, blocks: &[Block], values: &mut [f64]) -> Result<()> {
        self.project_until(blocks, values, &mut || false)
    }

    /// The same, but a long projection fails once `stop` says so.
    pub(super) fn project_until(
        &mut self,
        blocks: &[Block],
        values: &mut [f64],
        stop: Stop<'_>,
    ) -> Result<()> {
        // An indexed multiply-add takes the time of about four streamed operations.
        let operations = 4 * self.work as usize;
        if self.is_lopsided || self.tasks.len() == 1 || parallel::threads_for(operations) == 1 {
            return self
                .tasks
                .iter_mut()
                .try_for_each(|task| task.project(blocks, values, 0, stop));
        }
        parallel::run(operations, |_| fork(&mut self.tasks, blocks, values, 0))
    }

    /// Projects `values` onto the dual cone: by Moreau's identity, adds the projection of `-values`.
    pub(super) fn project_dual(
        &mut self,
        blocks: &[Block],
        values: &mut [f64],
        work: &mut [f64],
    ) -> Result<()> {
        work.iter_mut().zip(&*values).for_each(|(work, value)| *work = -value);
        self.project(blocks, work)?;
        vector::axpy(1.0, work, values);
        Ok(())
    }
}

/// Projects the rows of `tasks` in parallel. `values` starts at row `offset`.
fn fork(tasks: &mut [Task], blocks: &[Block], values: &mut [f64], offset: usize) -> Result<()> {
    if let [task] = tasks {
        return task.project(blocks, values, offset, &mut || false);
    }
    let (left, right) = tasks.split_at_mut(tasks.len() / 2);
    let middle = blocks[right[0].blocks.start].rows.start;
    let (head, tail) = values.split_at_mut(middle - offset);
    let (first, second) =
        rayon::join(|| fork(left, blocks, head, offset), || fork(right, blocks, tail, middle));
    first.and(second)
}

impl Task {
    fn project(
        &mut self,
        blocks: &[Block],
        values: &mut [f64],
        offset: usize,
        stop: Stop<'_>,
    ) -> Result<()> {
        for (block, root) in blocks[self.blocks.clone()].iter().zip(&mut self.roots) {
            let part = &mut values[block.rows.start - offset..block.rows.end - offset];
            match block.cone {
                Cone::Zero(_) => part.fill(0.0),
                Cone::Nonnegative(_) => part.iter_mut().for_each(|value| *value = value.max(0.0)),
                Cone::SecondOrder(_) if block.is_rotated => project_rotated(part),
                Cone::SecondOrder(_) => project_second_order(part),
                Cone::Psd(order) => self.semidefinite.project(part, order, stop)?,
                Cone::Exponential => {
                    part.copy_from_slice(&project_exponential([part[0], part[1], part[2]], root));
                }
                Cone::Power(a) => {
                    part.copy_from_slice(&project_power([part[0], part[1], part[2]], a, root));
                }
            }
        }
        Ok(())
    }
}
