//! The polish: Newton steps on the support, which is corrected as they go.
//!
//! Between its kinks the penalty is quadratic, so one solve gives the minimum for the current
//! signs. A coefficient that meets a kink on the way stops there. Once a whole step fits, the
//! pinned coefficients that want to move are released. The objective falls at every step.
//! Until the matrix is formed, `conjugate` does the same with products.

use splitsolve_core::{Halt, Run, Status};
use splitsolve_linalg::vector::{axpy, dot};

use super::{ModelPoint, Subproblem};

/// Steps before ADMM gets another turn. A support that is nearly right takes under ten.
pub(super) const FIRST_TURN: usize = 30;

/// The share of the diagonal that is added to it. Along a dependency between columns the step is
/// then long but finite, and the first kink ends it.
pub(super) const RIDGE: f64 = 1e-11;

/// Whole steps in a row that may fail to lower the error, before rounding is blamed.
pub(super) const IDLE_STEPS: usize = 3;

/// The vectors of one step, with an entry for each coefficient.
struct FaceStep {
    /// The steepest descent.
    descent: Vec<f64>,
    direction: Vec<f64>,
    /// What the penalty adds to the Hessian's diagonal: infinity for a pinned coefficient.
    shift: Vec<f64>,
    /// The ends of the penalty's smooth piece.
    pieces: Vec<(f64, f64)>,
    /// The length at which a coefficient meets a kink, and its position, in order.
    kinks: Vec<(f64, usize)>,
    scratch: Vec<f64>,
}

impl Subproblem<'_> {
    /// Improves `point`, with a budget that doubles each `turn`. Says whether to end the
    /// subproblem: the error has reached `target`, or it cannot be made smaller.
    pub(super) fn polish(
        &mut self,
        point: &mut ModelPoint,
        target: f64,
        turn: u32,
        run: &mut Run<'_>,
    ) -> Result<bool, Halt> {
        let forming = run.profile.factorization;
        let steps = |run: &mut Run<'_>| {
            let done =
                !self.hessian.is_formed() && self.take_conjugate_steps(point, target, turn, run)?;
            Ok(done || (self.hessian.is_formed() && self.take_steps(point, target, turn, run)?))
        };
        let outcome = run.timed(|p| &mut p.polish, steps);
        run.profile.polish -= run.profile.factorization - forming;
        outcome
    }

    /// Counts one iteration of the polish, unless a limit has come.
    pub(super) fn begin_step(&mut self, run: &mut Run<'_>) -> Result<(), Halt> {
        if run.iterations_left() == 0 {
            return Err(Halt::Stop(Status::IterationLimit));
        }
        run.check_limits()?;
        run.iterations += 1;
        run.profile.linear_solves += 1;
        *self.residuals = None;
        Ok(())
    }

    fn take_steps(
        &mut self,
        point: &mut ModelPoint,
        target: f64,
        turn: u32,
        run: &mut Run<'_>,
    ) -> Result<bool, Halt> {
        let len = point.x.len();
        let [descent, direction, shift, scratch] = std::array::from_fn(|_| vec![0.0; len]);
        let pieces = vec![(0.0, 0.0); len];
        let mut step = FaceStep { descent, direction, shift, pieces, kinks: Vec::new(), scratch };
        let mut next = point.clone();
        let (mut release, mut error, mut idle) = (true, self.measure(point).error(), 0);
        for _ in 0..FIRST_TURN << turn {
            self.begin_step(run)?;
            let changes = self.choose_face(point, release, &mut step) + step.kinks.len();
            if !self.face.follow(self.hessian.matrix(), &step.shift, run) {
                return Ok(false);
            }
            self.face.solve(&step.descent, &mut step.direction);
            step.find_kinks(&point.x);
            let length = self.follow_path(point, &mut next, &mut step);
            std::mem::swap(point, &mut next);
            for &(_, i) in step.kinks.iter().take_while(|kink| kink.0 <= length) {
                step.shift[i] = f64::INFINITY;
            }
            release = step.kinks.is_empty();
            if release {
                let last = std::mem::replace(&mut error, self.measure(point).error());
                idle = if changes > 0 || error < 0.9 * last { 0 } else { idle + 1 };
                if error <= target || idle >= IDLE_STEPS {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Marks the coefficients that may move, and returns how many it released.
    fn choose_face(&self, point: &ModelPoint, release: bool, step: &mut FaceStep) -> usize {
        let mut released = 0;
        for (i, term) in self.penalty.each_term().enumerate() {
            let (x, descent) = (point.x[i], term.descent(point.x[i], point.gradient[i]));
            let leaves = descent != 0.0 && (release || step.shift[i].is_finite());
            let moves = leaves || !term.pins(x);
            released += usize::from(leaves && term.pins(x));
            step.descent[i] = if moves { descent } else { 0.0 };
            step.shift[i] =
                if moves { term.l2 + RIDGE * self.hessian.diagonal[i] } else { f64::INFINITY };
            step.pieces[i] = term.piece(x, descent);
        }
        released
    }

    /// Goes along the direction, dropping each coefficient at its kink, while the objective falls.
    fn follow_path(
        &mut self,
        point: &ModelPoint,
        next: &mut ModelPoint,
        step: &mut FaceStep,
    ) -> f64 {
        let mut length = 1.0;
        if !step.kinks.is_empty() {
            let (mut moving, descent, curved) =
                (step.direction.clone(), &mut step.descent, &mut step.scratch);
            self.hessian.multiply(&moving, curved);
            for i in (0..curved.len()).filter(|&i| moving[i] != 0.0) {
                curved[i] += step.shift[i] * moving[i];
            }
            length = 0.0;
            for (kink, stopped) in
                step.kinks.iter().map(|&(t, i)| (t, Some(i))).chain([(1.0, None)])
            {
                if kink > length {
                    let best = dot(descent, &moving) / dot(&moving, curved).max(f64::MIN_POSITIVE);
                    if !(best >= kink - length) {
                        length += best.max(0.0);
                        break;
                    }
                    axpy(length - kink, curved, descent);
                    length = kink;
                }
                if let Some(i) = stopped {
                    let column = &self.hessian.matrix()[i * curved.len()..][..curved.len()];
                    axpy(-std::mem::take(&mut moving[i]), column, curved);
                }
            }
        }
        step.land(&point.x, length, &mut next.x);
        self.evaluate(point, next, &mut step.scratch);
        length
    }
}

impl FaceStep {
    fn find_kinks(&mut self, x: &[f64]) {
        self.kinks.clear();
        for (i, (&direction, &(low, high))) in self.direction.iter().zip(&self.pieces).enumerate() {
            let length = (if direction > 0.0 { high } else { low } - x[i]) / direction;
            if direction != 0.0 && length < 1.0 {
                self.kinks.push((length.max(0.0), i));
            }
        }
        self.kinks.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    }

    /// Writes the point at `length`, with the coefficients that have met a kink exactly on it.
    fn land(&self, x: &[f64], length: f64, out: &mut [f64]) {
        for (i, &(low, high)) in self.pieces.iter().enumerate() {
            out[i] = (x[i] + length * self.direction[i]).max(low).min(high);
        }
        for &(_, i) in self.kinks.iter().take_while(|kink| kink.0 <= length) {
            out[i] = if self.direction[i] > 0.0 { self.pieces[i].1 } else { self.pieces[i].0 };
        }
    }
}
