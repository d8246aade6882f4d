//! A quadratic plus a separable penalty: ADMM finds the support, and a polish solves on it.

mod admm;
mod conjugate;
mod cost_model;
mod face;
mod hessian;
mod polish;
mod wide;

use splitsolve_core::{Halt, Measures, Residual, Run, Settings};
use splitsolve_linalg::vector::dot;

use super::newton::Accuracy;
use super::{Optimality, Separable, Smooth, Value};
use admm::{Admm, BRIEF_TURN, Rho};
use face::Face;
use hessian::{Hessian, StoredHessian};

/// ADMM's iterations before the first polish: with the matrix, and with the dearer products.
const FIRST_TURN: (usize, usize) = (15, 4);

/// The polish alone takes on this many new coefficients, plus one for each so many free ones.
/// Without the matrix it takes on one for each.
const FEW_CHANGES: (usize, usize) = (8, 4);

/// Turns of ADMM and the polish, each twice as long as the last, before the caller looks again.
const TURNS: u32 = 7;

/// The same for the model of a loss, which may be too poor to be worth solving well.
const MODEL_TURNS: u32 = 5;

/// Objectives that differ by less than this share are equal, and the error decides.
pub const OBJECTIVE_NOISE: f64 = 1e-13;

/// Coefficients, with the gradient and the value of the loss, or of its quadratic model.
#[derive(Clone, Debug)]
pub struct ModelPoint {
    pub x: Vec<f64>,
    pub gradient: Vec<f64>,
    pub value: Value,
}

/// What one subproblem leaves for the next.
#[derive(Debug, Default)]
pub struct Workspace {
    /// The share of the largest possible curvature that is added to the Hessian.
    pub damping: f64,
    hessian: StoredHessian,
    face: Face,
    pub rho: Rho,
    /// ADMM's last primal and dual residual, unless the polish had the last word.
    pub residuals: Option<[Residual; 2]>,
}

impl Workspace {
    /// Keeps what is known of the columns that stay, which lead `new` in their old order.
    pub fn columns_changed(&mut self, old: &[usize], new: &[usize]) {
        let mut stayed = 0;
        let mut place = |column: &usize| {
            let stays = new.get(stayed) == Some(column);
            stayed += usize::from(stays);
            stays.then(|| stayed - 1)
        };
        let places: Vec<Option<usize>> = old.iter().map(&mut place).collect();
        self.hessian.keep(&places);
        self.face.rename(&places, new.len());
    }

    pub fn hessian_changed(&mut self) {
        self.hessian.forget();
        self.face.clear();
    }

    pub fn penalty_changed(&mut self, penalty: &Separable) {
        if penalty.terms.iter().any(|term| term.l2 > 0.0) {
            self.face.clear();
        }
    }

    pub fn describe(&self) -> String {
        let x_step = match self.hessian.is_formed() {
            true => "a dense Cholesky factor of the Gram matrix",
            false if self.hessian.wide => "a dense Cholesky factor and the matrix inversion lemma",
            false => "conjugate gradients",
        };
        format!("The x-step uses {x_step}, and the z-step is the penalty's prox.")
    }
}

/// The quadratic model of a loss at its current point, plus a penalty.
pub struct Subproblem<'a> {
    hessian: Hessian<'a>,
    penalty: &'a Separable,
    optimality: &'a Optimality,
    face: &'a mut Face,
    rho: &'a mut Rho,
    residuals: &'a mut Option<[Residual; 2]>,
    /// Whether its error includes the gap.
    counts_gap: bool,
}

impl<'a> Subproblem<'a> {
    pub fn new(
        smooth: &'a mut dyn Smooth,
        penalty: &'a Separable,
        optimality: &'a Optimality,
        workspace: &'a mut Workspace,
    ) -> Self {
        let Workspace { damping, hessian, face, rho, residuals } = workspace;
        let hessian = Hessian::new(smooth, hessian, &optimality.squares, penalty.outputs, *damping);
        Self { hessian, penalty, optimality, face, rho, residuals, counts_gap: true }
    }

    /// Improves `point`, which starts as the centre of the model.
    pub fn solve(
        mut self,
        point: &mut ModelPoint,
        aim: Accuracy<'_>,
        run: &mut Run<'_>,
    ) -> Result<(), Halt> {
        point.value.slack = 0.0;
        let outcome = self.alternate(point, aim, run);
        self.hessian.conclude();
        outcome
    }

    fn alternate(
        &mut self,
        point: &mut ModelPoint,
        aim: Accuracy<'_>,
        run: &mut Run<'_>,
    ) -> Result<(), Halt> {
        // The polish's factor has one row for each coefficient, and knows no group.
        let polishes = run.settings.polishes()
            && !self.penalty.has_groups()
            && self.hessian.order == point.x.len();
        if !polishes {
            self.hessian.cost_model.forgo_polish();
            run.timed(|p| &mut p.factorization, |_| self.hessian.prefer_wide());
        }
        self.hessian.form_if_worthwhile(run)?;
        // With the Hessian at hand, the last digits cost less than another pass over the data.
        let finish = aim
            .finish
            .filter(|_| self.hessian.is_formed() && (polishes || self.optimality.is_quadratic()));
        let target = finish.unwrap_or(aim.error);
        self.counts_gap = aim.counts_gap || finish.is_some();
        *self.residuals = None;
        if polishes
            && self.is_near_support(point, run.settings)
            && self.polish(point, target, 0, run)?
        {
            return Ok(());
        }
        let mut admm = Admm::new(self, point.clone(), run.settings);
        for turn in 0..if self.optimality.is_quadratic() { TURNS } else { MODEL_TURNS } {
            let iterations = match self.hessian.is_formed() {
                true => FIRST_TURN.0 << turn,
                false if polishes && turn == 0 => BRIEF_TURN,
                false => FIRST_TURN.1 << turn,
            };
            let outcome = admm.advance(self, iterations, Accuracy { error: target, ..aim }, run);
            let reached = matches!(outcome, Ok(true));
            if reached || self.is_better(admm.point(), point) {
                point.clone_from(admm.point());
            }
            if outcome? && !(polishes && finish.is_some()) {
                break;
            }
            if polishes && self.polish(point, target, turn, run)? {
                break;
            }
        }
        Ok(())
    }

    /// Whether so few coefficients want to leave a kink that ADMM has no support left to find.
    fn is_near_support(&self, point: &ModelPoint, settings: &Settings) -> bool {
        let (mut free, mut leaving) = (0, 0);
        for ((term, &x), &gradient) in self.penalty.each_term().zip(&point.x).zip(&point.gradient) {
            free += usize::from(!term.pins(x));
            leaving += usize::from(term.pins(x) && term.descent(x, gradient) != 0.0);
        }
        let per_change = if self.hessian.is_formed() { FEW_CHANGES.1 } else { 1 };
        let is_started = self.rho.relative.is_some() || settings.warm_start.is_some();
        is_started && leaving <= FEW_CHANGES.0 + free / per_change
    }

    fn measure(&self, point: &ModelPoint) -> Measures {
        let measure = if self.counts_gap { Optimality::measure } else { Optimality::violation };
        measure(self.optimality, self.penalty, &point.x, &point.gradient, point.value)
    }

    /// The model plus the penalty.
    fn objective(&self, point: &ModelPoint) -> f64 {
        point.value.smooth + self.penalty.value(&point.x)
    }

    fn is_better(&self, new: &ModelPoint, old: &ModelPoint) -> bool {
        let gain = self.objective(old) - self.objective(new);
        match gain.abs() <= OBJECTIVE_NOISE * self.objective(old).abs() {
            true => self.measure(new).error() < self.measure(old).error(),
            false => gain > 0.0,
        }
    }

    /// Completes `to`, whose `x` is set, from the known point `from`. `step` is scratch.
    fn evaluate(&mut self, from: &ModelPoint, to: &mut ModelPoint, step: &mut [f64]) {
        step.iter_mut().zip(&to.x).zip(&from.x).for_each(|((step, to), from)| *step = to - from);
        self.hessian.multiply(step, &mut to.gradient);
        let smooth = from.value.smooth + dot(step, &from.gradient) + 0.5 * dot(step, &to.gradient);
        to.gradient.iter_mut().zip(&from.gradient).for_each(|(to, from)| *to += from);
        to.value = self.model_value(from.value, smooth);
    }

    /// The value where the model is `smooth`. A mere model can fall below zero, so the gap keeps
    /// the true loss, from an `earlier` value, as its scale.
    fn model_value(&self, earlier: Value, smooth: f64) -> Value {
        match self.optimality.is_quadratic() {
            true => Value { smooth, ..Value::of(smooth.max(0.0)) },
            false => Value { smooth, slack: 0.0, ..earlier },
        }
    }
}
