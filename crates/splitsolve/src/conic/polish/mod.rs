//! The Newton polish: predictor-corrector interior-point steps, for the problems on which ADMM
//! would be slow.
//!
//! The steps work on the homogeneous embedding, whose point `(x, s, y) / tau` is the solution and
//! whose `tau` falls to zero if there is none. They drive these residuals to zero with `s'y`:
//!
//! ```text
//! Px + A'y + q tau        Ax + s - b tau        kappa + q'x + b'y + x'Px / tau
//! ```

mod assembly;
mod barrier;
mod linear;
mod nonsymmetric;
mod scaling;
mod schur;
mod second_order;
mod semidefinite;
mod step;
mod system;

use splitsolve_core::{Goal, Halt, Measures, Run, Splitting, Status};
use splitsolve_linalg::{KktMethod, Layout};
use step::{Aim, Embedding};

use super::Cone;
use super::admm::ConeSplitting;
use super::model::Model;

/// Most problems take 10 to 40 steps, and the hardest seen about 100.
const MOST_STEPS: usize = 200;

/// The polish gives up after this many steps that neither gain accuracy nor near a certificate.
const PATIENCE: usize = 12;

/// Steps from ADMM's point may be jammed against a boundary. They give way to a start from the
/// centre once this many have not halved the gap.
const WARM_PATIENCE: usize = 6;

/// Steps that end with `tau / kappa` under this have run away,
const RUNAWAY: f64 = 1e-4;
/// and unless some point's error was under this, nothing suggests that there is a solution.
const NEARLY_SOLVED: f64 = 1e-3;

/// Off the central path, the error in `x` along a curved boundary is the square root of the gap.
/// On it, it is the gap. So at this tolerance and below, a solution gets these many more steps.
const CENTERED_BELOW: f64 = 1e-6;
const CENTERING_STEPS: usize = 2;

/// The most entries that semidefinite cones may add to the linear system: about 2 GB with its
/// factor.
const MOST_ENTRIES: f64 = 3e7;

/// The largest semidefinite cone. A step keeps a dozen matrices of its order, and cannot stop while
/// it multiplies two.
const LARGEST_ORDER: usize = 2500;

/// The work of a Newton step on a semidefinite cone that holds this many variables. It is infinite
/// if the step would not fit.
pub(super) fn semidefinite_work(order: usize, variables: usize) -> f64 {
    let (n, m) = (order as f64, variables as f64);
    if order > LARGEST_ORDER || m * m / 2.0 > MOST_ENTRIES {
        return f64::INFINITY;
    }
    // Some twenty dense products and factorisations of the cone, and one of its variables.
    5000.0 + n * n * (70.0 + 0.4 * n) + m * m * (12.0 + m / 100.0)
}

/// The work of a Newton step in the units of `KktCost`, or `None` if it would not fit in memory.
pub(super) fn step_work(model: &Model) -> Option<f64> {
    // What a step spends on each row, and on each curved cone, outside the linear system.
    const ROW_WORK: f64 = 60.0;
    const CONE_WORK: f64 = 500.0;
    let (cost, a) = (model.kkt.cost(), model.kkt.a().to_sparse(Layout::RowMajor));
    let mut work = cost.factorization + 5.0 * (cost.solve + cost.products);
    let (mut entries, mut last_seen_in) = (0.0, vec![usize::MAX; a.cols()]);
    for (at, block) in model.blocks().iter().enumerate() {
        let Cone::Psd(order) = block.cone else {
            work += CONE_WORK + ROW_WORK * block.rows.len() as f64;
            continue;
        };
        let stored = a.starts()[block.rows.start] as usize..a.starts()[block.rows.end] as usize;
        let is_new = |&&col: &&u32| std::mem::replace(&mut last_seen_in[col as usize], at) != at;
        let variables = a.indices()[stored.clone()].iter().filter(is_new).count();
        work += semidefinite_work(order, variables) + (variables * stored.len()) as f64 / 2.0;
        entries += (variables * variables) as f64 / 2.0;
    }
    let fits = work.is_finite() && entries <= MOST_ENTRIES;
    (fits && model.kkt.method() != KktMethod::Iterative).then_some(work)
}

/// The polish's memory, which lasts as long as the model.
#[derive(Debug)]
pub(super) struct Polish(Embedding);

impl Polish {
    pub(super) fn new(model: &Model) -> Self {
        Self(Embedding::new(model))
    }

    /// Takes the model's new matrix values, and keeps the symbolic analysis.
    pub(super) fn reread(&mut self, model: &Model) {
        self.0.system.reread(model);
    }

    /// Takes Newton steps, and keeps the splitting's best point and `best` up to date. Halts on a
    /// verdict or a limit, and returns if it gives up.
    pub(super) fn run(
        &mut self,
        admm: &mut ConeSplitting,
        best: &mut Measures,
        run: &mut Run<'_>,
        goal: Goal,
    ) -> Result<(), Halt> {
        // ADMM's point is shifted into the cones, further the more it is wrong.
        if best.error() < 1.0 {
            self.0.start(Some((&admm.best, best.error().sqrt())));
            self.descend(admm, WARM_PATIENCE, best, run, goal)?;
        }
        self.0.start(None);
        self.descend(admm, MOST_STEPS, best, run, goal)?;
        // Along a ray the multipliers can run away too, and likewise `x` when nothing is feasible.
        // They then make every proof look like a huge solution. As none was found, it is not one.
        if self.0.tau < RUNAWAY * self.0.kappa && best.error() > NEARLY_SOLVED {
            self.0.start(None);
            admm.certifier.heeds_point = false;
            let ended = self.descend(admm, MOST_STEPS, best, run, goal);
            admm.certifier.heeds_point = true;
            ended?;
        }
        Ok(())
    }

    /// Steps while they gain, and while each `halving` of them halve the gap.
    fn descend(
        &mut self,
        admm: &mut ConeSplitting,
        halving: usize,
        best: &mut Measures,
        run: &mut Run<'_>,
        goal: Goal,
    ) -> Result<(), Halt> {
        admm.certifier.reset();
        let (mut least, mut last_gain) = ([f64::INFINITY, f64::INFINITY, 1.0], 0);
        let (mut mu, mut last_halved) = (f64::INFINITY, 0);
        for step in 0..MOST_STEPS {
            if self.0.mu() < 0.5 * mu {
                (mu, last_halved) = (self.0.mu(), step);
            }
            if run.iterations_left() == 0 {
                return Err(Halt::Stop(Status::IterationLimit));
            }
            let is_stuck = step > last_gain + PATIENCE || step >= last_halved + halving;
            if is_stuck || !self.0.advance(&admm.model, Aim::Progress, run)? {
                break;
            }
            let mut measures = self.measure(admm, run, goal)?;
            if measures.is_broken() {
                break;
            }
            // An objective that vanishes holds the error up while the residuals fall. And on the way
            // to a certificate, `tau` vanishes and `kappa` does not.
            let residuals = Measures { entrywise: 0.0, ..measures }.error();
            let signs =
                [(measures.error(), 0.9), (residuals, 0.5), (self.0.tau / self.0.kappa, 0.5)];
            for (least, (value, fall)) in least.iter_mut().zip(signs) {
                if value < fall * *least {
                    (*least, last_gain) = (value, step);
                }
            }
            if measures.error() <= goal.tol && goal.tol <= CENTERED_BELOW {
                self.center(admm, &mut measures, run, goal)?;
            }
            self.check(admm, &measures, best, run, goal)?;
        }
        Ok(())
    }

    /// Counts a step, and measures the point that it reached.
    fn measure(
        &self,
        admm: &mut ConeSplitting,
        run: &mut Run<'_>,
        goal: Goal,
    ) -> Result<Measures, Halt> {
        run.iterations += 1;
        admm.point.assign(1.0 / self.0.tau, &self.0.point);
        Ok(admm.gauge.measure(&admm.model, &admm.point, goal.tol)?)
    }

    /// Moves a solution towards the central path, for as long as it stays one.
    fn center(
        &mut self,
        admm: &mut ConeSplitting,
        measures: &mut Measures,
        run: &mut Run<'_>,
        goal: Goal,
    ) -> Result<(), Halt> {
        for _ in 0..CENTERING_STEPS.min(run.iterations_left()) {
            // A limit that strikes now only ends the centring.
            if !matches!(self.0.advance(&admm.model, Aim::Center, run), Ok(true)) {
                break;
            }
            admm.best.assign(1.0, &admm.point);
            let centered = self.measure(admm, run, goal)?;
            if centered.error() > goal.tol {
                admm.point.assign(1.0, &admm.best);
                break;
            }
            *measures = centered;
        }
        Ok(())
    }

    /// Records a point, and halts if it settles the problem or a limit is reached.
    fn check(
        &self,
        admm: &mut ConeSplitting,
        measures: &Measures,
        best: &mut Measures,
        run: &mut Run<'_>,
        goal: Goal,
    ) -> Result<(), Halt> {
        if measures.error() <= best.error() {
            *best = *measures;
            admm.best.assign(1.0, &admm.point);
        }
        if goal.observed {
            run.observe_polish(measures, admm.solution());
        }
        let verdict = if measures.error() <= goal.tol {
            Some(Status::Solved)
        } else if self.0.kappa > self.0.tau {
            admm.certifier.examine(&admm.model, &admm.point, &mut admm.projector)?
        } else {
            None
        };
        verdict.map_or_else(|| run.check_limits(), |status| Err(Halt::Stop(status)))
    }
}
