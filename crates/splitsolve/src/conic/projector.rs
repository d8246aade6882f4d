//! The projection onto a product of cones, in parallel across them.

use std::ops::Range;
use std::sync::OnceLock;

use splitsolve_linalg::{Combine, Stop, parallel};

use super::Cone;
use super::block::{Block, Side};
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
    /// Whether other processes would wait for this one. It then neither stops nor fails, and leaves
    /// NaN where it could not project.
    is_awaited: bool,
}

/// Consecutive cones that one thread projects.
#[derive(Clone, Debug, Default)]
struct Task {
    blocks: Range<usize>,
    rows: usize,
    semidefinite: PsdProjector,
    /// For each cone, the root that its last projection found. The next is usually close.
    roots: Vec<f64>,
}

impl Projector {
    pub(super) fn new(blocks: &[Block], is_awaited: bool) -> Self {
        let work: f64 = blocks.iter().map(|block| block.cone.projection_work()).sum();
        let (mut tasks, mut first, mut load) = (Vec::new(), 0, 0.0);
        for (block, end) in blocks.iter().zip(1..) {
            load += block.cone.projection_work();
            if load >= TASK_WORK.max(work / MOST_TASKS) || end == blocks.len() {
                tasks.push(Task {
                    blocks: first..end,
                    rows: block.rows.end - blocks[first].rows.start,
                    roots: vec![0.0; end - first],
                    ..Task::default()
                });
                (first, load) = (end, 0.0);
            }
        }
        let is_lopsided = blocks.iter().any(|block| block.cone.projection_work() > LOPSIDED * work);
        Self { tasks, work, is_lopsided, is_awaited }
    }

    /// Projects `values` in place, onto the cones or their duals.
    pub(super) fn project(
        &mut self,
        blocks: &[Block],
        values: &mut [f64],
        side: Side,
    ) -> Result<()> {
        self.project_until(blocks, values, side, None, &mut || false)
    }

    /// The same, but a long projection fails once `stop` says so. `values` may leave out the last
    /// cones. While a part of it is in the cache, `then` updates the same part of another vector.
    pub(super) fn project_until(
        &mut self,
        blocks: &[Block],
        mut values: &mut [f64],
        side: Side,
        then: Option<(&mut [f64], Combine<'_>)>,
        stop: Stop<'_>,
    ) -> Result<()> {
        let (mut others, combine) = then.unwrap_or((&mut [], &|_, _, _| ()));
        let (is_shared, is_awaited) = (!self.is_lopsided && self.tasks.len() > 1, self.is_awaited);
        let mut parts = self.tasks.iter_mut().map(|task| {
            let [own, other] = [values.len(), others.len()].map(|len| ..task.rows.min(len));
            let own = values.split_off_mut(own).unwrap_or_default();
            let other = others.split_off_mut(other).unwrap_or_default();
            (task, own, other)
        });
        let work = |(task, own, other): (&mut Task, &mut [f64], &mut [f64]), stop: Stop<'_>| {
            let first = blocks[task.blocks.start].rows.start;
            match task.project(blocks, own, side, &mut || !is_awaited && stop()) {
                Err(_) if is_awaited => own.fill(f64::NAN),
                outcome => outcome?,
            }
            combine(first, own, other);
            Result::Ok(())
        };
        // An indexed multiply-add takes the time of about four streamed operations.
        let operations = 4 * self.work as usize;
        if !is_shared || parallel::shares_for(operations) == 1 {
            return parts.try_for_each(|part| work(part, &mut *stop));
        }
        let failure = OnceLock::new();
        parallel::share(parts, operations, |part| {
            if let Err(error) = work(part, &mut || false) {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }
}

impl Task {
    fn project(
        &mut self,
        blocks: &[Block],
        mut values: &mut [f64],
        side: Side,
        stop: Stop<'_>,
    ) -> Result<()> {
        for (block, root) in blocks[self.blocks.clone()].iter().zip(&mut self.roots) {
            let Some(part) = values.split_off_mut(..block.rows.len()) else { break };
            match block.cone {
                Cone::SecondOrder(_) if block.is_rotated => project_rotated(part),
                Cone::SecondOrder(_) => project_second_order(part),
                Cone::Zero(_) if side == Side::Dual => {}
                Cone::Zero(_) => part.fill(0.0),
                Cone::Nonnegative(_) => part.iter_mut().for_each(|value| *value = value.max(0.0)),
                Cone::Psd(order) => self.semidefinite.project(part, order, stop)?,
                Cone::Exponential => by_moreau(part, side, |v| project_exponential(v, root)),
                Cone::Power(a) => by_moreau(part, side, |v| project_power(v, a, root)),
            }
        }
        Ok(())
    }
}

/// Projects onto a cone of three entries, or onto its dual by adding the projection of `-values`.
#[inline]
fn by_moreau(values: &mut [f64], side: Side, project: impl FnOnce([f64; 3]) -> [f64; 3]) {
    let (v, is_dual) = ([values[0], values[1], values[2]], side == Side::Dual);
    let projected = project(if is_dual { v.map(|entry| -entry) } else { v });
    for (value, projected) in values.iter_mut().zip(projected) {
        *value = if is_dual { *value + projected } else { projected };
    }
}
