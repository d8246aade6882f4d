//! The outer loop: certify on all columns, choose a few, solve on those.

use splitsolve_core::{Halt, Measures, Method, Run, Status, Veto};
use splitsolve_linalg::vector::clip;

use super::barrier::{Barrier, Certified, Outcome};
use super::choice::{Choice, Chooser};
use super::newton::{self, Accuracy};
use super::progress::Progress;
use super::subproblem::{ModelPoint, Workspace};
use super::{Optimality, Separable, Smooth, Term, Value};

/// The share of its slack that a kink is expected to keep when it is sharpened.
const SLACK_AFTER_SHARPENING: f64 = 0.1;

/// What a round reduces the error by while columns are still missing.
const ROUGH_REDUCTION: f64 = 0.05;

/// The same for the violation alone. The gap says little until the support is nearly right.
const ROUGH_VIOLATION: f64 = 0.15;

/// Newton steps on settled columns before the others are looked at again.
const SETTLED_STEPS: usize = 30;

/// The iterations after which the barrier method is likely to be quicker: outright, for each sample,
/// and at most. Without the polish, which it belongs to, ADMM gets ten times as many.
const PATIENT_ITERATIONS: [usize; 3] = [2000, 10, 20_000];

/// The most times that the working set goes on after a hand-over.
const MOST_HAND_OVERS: usize = 10;

/// A logistic loss below this share of the null model's has separated the samples. Multiplying the
/// margins by the second number raises that share to the same power, which is below rounding.
const SEPARATED: f64 = 1e-6;
const WIDER_MARGINS: f64 = 3.0;

/// A point, with what is known of the loss there.
pub struct Start {
    pub x: Vec<f64>,
    /// The value and the gradient, if the loss is already at `x`.
    pub known: Option<(Value, Vec<f64>)>,
}

/// What a hand-over found.
enum Verdict {
    Solved(Measures),
    /// The working set has a better point to go on from, or its gradient's own terms to go by.
    Unfinished,
    Failed,
}

/// Minimises one loss plus one penalty after another, each from the last answer.
pub struct WorkingSet<'a> {
    smooth: Box<dyn Smooth + 'a>,
    optimality: Optimality,
    x: Vec<f64>,
    /// On a path, the answer before `x`.
    earlier: Vec<f64>,
    gradient: Vec<f64>,
    value: Value,
    columns: Vec<usize>,
    /// Whether the columns were selected group by group, so that their order can stay.
    is_ordered: bool,
    workspace: Workspace,
    rounds: usize,
    /// The last answer, if the barrier method certified it.
    certified: Option<Certified>,
    /// No round starts after this many iterations of the run.
    pub last_iteration: usize,
}

impl<'a> WorkingSet<'a> {
    pub fn new(smooth: Box<dyn Smooth + 'a>, optimality: Optimality, start: Start) -> Self {
        let Start { x, known } = start;
        let mut this = Self {
            smooth,
            optimality,
            gradient: vec![0.0; x.len()],
            x,
            earlier: Vec::new(),
            value: Value::default(),
            columns: Vec::new(),
            is_ordered: true,
            workspace: Workspace::default(),
            rounds: 0,
            certified: None,
            last_iteration: usize::MAX,
        };
        match known {
            Some(known) => (this.value, this.gradient) = known,
            None => this.jump(&this.x.clone(), &[]),
        }
        this
    }

    /// Moves to `x`, with these multipliers for a kink if there are any.
    pub fn jump(&mut self, x: &[f64], multipliers: &[f64]) {
        let width = self.optimality.units.len();
        let mut is_new: Vec<bool> =
            (0..width).map(|j| x[j..].iter().step_by(width).any(|&x| x != 0.0)).collect();
        self.columns.iter().for_each(|&j| is_new[j] = false);
        let columns: Vec<usize> =
            self.columns.iter().copied().chain((0..width).filter(|&j| is_new[j])).collect();
        self.is_ordered &= columns.len() == self.columns.len();
        self.select(columns);
        if !multipliers.is_empty() {
            self.smooth.adopt(multipliers);
        }
        self.x.copy_from_slice(x);
        self.value = self.smooth.move_to(&self.restrict(x));
        self.smooth.full_gradient(&mut self.gradient);
    }

    /// Before the next solve of a path, goes on from the last two answers by this `share` of their
    /// difference, if that suits `penalty` better.
    pub fn anticipate(&mut self, penalty: &Separable, share: f64) {
        let earlier = std::mem::replace(&mut self.earlier, self.x.clone());
        if earlier.is_empty() || self.value.slack > 0.0 || !(share > 0.0) {
            return;
        }
        let onward = |(term, (&x, earlier)): (&Term, (&f64, f64))| {
            let (low, high) = if x == 0.0 { (0.0, 0.0) } else { term.piece(x, 0.0) };
            clip(x + share * (x - earlier), low, high)
        };
        let x: Vec<f64> = penalty.each_term().zip(self.x.iter().zip(earlier)).map(onward).collect();
        let value = self.smooth.move_to(&self.restrict(&x));
        if value.smooth + penalty.value(&x) < self.value.smooth + penalty.value(&self.x) {
            (self.x, self.value) = (x, value);
            self.smooth.full_gradient(&mut self.gradient);
        } else {
            self.smooth.move_to(&self.restrict(&self.x));
        }
    }

    pub fn x(&self) -> &[f64] {
        &self.x
    }

    /// The last answer, with intercepts for the columns as the user gave them.
    pub fn answer(&self) -> Vec<f64> {
        self.certified.as_ref().map_or_else(|| self.optimality.uncentred(&self.x), |c| c.x.clone())
    }

    /// The product of the columns with the multipliers that go with it.
    pub fn gradient(&self) -> &[f64] {
        self.certified.as_ref().map_or(&self.gradient, |certified| &certified.gradient)
    }

    /// Minimises the loss plus `penalty`. `shown` turns `x` into what a callback sees.
    pub fn solve(
        &mut self,
        penalty: &Separable,
        run: &mut Run<'_>,
        shown: &dyn Fn(&[f64]) -> Vec<f64>,
    ) -> crate::Result<(Status, Measures)> {
        let softened = self.smooth.soften();
        self.revalue(softened);
        self.workspace.penalty_changed(penalty);
        let squares = &self.optimality.squares;
        self.workspace.rho.start(run.settings, &squares[..squares.len() - 1]);
        self.certified = None;
        if run.iterations == 0 {
            run.method = Method::Direct;
        }
        let [least, per_row, most] = PATIENT_ITERATIONS;
        let patience = (least + per_row * self.smooth.facts().rows).min(most);
        let patience = patience * if run.settings.polishes() { 1 } else { 10 };
        let mut slow = run.iterations + patience;
        let (is_dual, tol) = (penalty.dual_unit.is_some(), self.optimality.tol);
        let (mut outcome, mut progress) = (Ok(()), Progress::new());
        let (mut may_hand_over, mut hand_overs) = (!is_dual, 0);
        loop {
            let mut measures = run.timed(|p| &mut p.checks, |_| self.measures(penalty));
            self.record(measures, shown, run);
            let sign = if is_dual { -1.0 } else { 1.0 };
            progress.note(measures.error(), sign * measures.objective, self.value.slack);
            if progress.needs_exact_products(self.value.slack) {
                self.smooth.distrust_rough_products();
            }
            let seems_solved = measures.passes(tol);
            if seems_solved && !measures.gap_is_bound && !is_dual {
                measures.veto = Some(Veto::NoEstimate);
            }
            let is_slow = may_hand_over && (progress.has_ended() || run.iterations >= slow);
            let status = match std::mem::replace(&mut outcome, Ok(()))
                .and_then(|()| run.check_limits())
            {
                _ if measures.is_broken() => Status::NumericalFailure,
                Err(Halt::Fail(fault)) => return Err(fault.into()),
                _ if measures.passes(tol) => Status::Solved,
                Err(Halt::Stop(status)) => status,
                Ok(()) if seems_solved || is_slow => {
                    match self.hand_over(penalty, &measures, seems_solved, shown, run) {
                        Ok(Verdict::Solved(measures)) => return Ok((Status::Solved, measures)),
                        Ok(Verdict::Unfinished) if hand_overs < MOST_HAND_OVERS => {
                            (progress, hand_overs) = (Progress::new(), hand_overs + 1);
                            slow = run.iterations + patience;
                        }
                        Ok(_) if seems_solved => {
                            outcome = Err(Halt::Stop(Status::NumericalFailure))
                        }
                        Ok(_) => may_hand_over = false,
                        Err(halt) => outcome = Err(halt),
                    }
                    continue;
                }
                Ok(()) if run.iterations_left() == 0 || run.iterations >= self.last_iteration => {
                    Status::IterationLimit
                }
                Ok(()) if progress.has_ended() => Status::NumericalFailure,
                Ok(()) => {
                    outcome = self.round(penalty, &measures, &mut progress, shown, run);
                    run.method = match self.workspace.residuals {
                        Some(_) => Method::Admm,
                        None if self.smooth.facts().is_quadratic => Method::ActiveSet,
                        None => Method::Newton,
                    };
                    continue;
                }
            };
            return Ok((status, measures));
        }
    }

    /// A classifier that separates its samples at no penalty has no minimum, and its loss falls to
    /// nothing along its own coefficients. This goes that way, which Newton's steps are slow to.
    fn widen_margins(&mut self, penalty: &Separable) {
        let Optimality { loss, null_loss, .. } = self.optimality;
        let wider: Vec<f64> = self.x.iter().map(|x| WIDER_MARGINS * x).collect();
        let is_free = |(term, &x): (&Term, &f64)| term.clip(x) == x;
        if loss.is_probabilistic()
            && self.value.exact <= SEPARATED * null_loss
            && penalty.value(&wider) == 0.0
            && penalty.each_term().zip(&wider).all(is_free)
        {
            let (x, before) = (self.x.clone(), self.value.exact);
            self.jump(&wider, &[]);
            if !(self.value.exact < before) {
                self.jump(&x, &[]);
            }
        }
    }

    /// Gives the current point to the barrier method: to certify, or else to go on from. If it
    /// `seems_solved` by an estimate and that method is too dear, its entries decide.
    fn hand_over(
        &mut self,
        penalty: &Separable,
        at: &Measures,
        seems_solved: bool,
        shown: &dyn Fn(&[f64]) -> Vec<f64>,
        run: &mut Run<'_>,
    ) -> Result<Verdict, Halt> {
        self.widen_margins(penalty);
        let scale = self.value.capped + penalty.value(&self.x);
        let observe = |measures: &Measures, x: &[f64], run: &mut Run<'_>| {
            run.observe_polish(measures, &shown(x));
        };
        let mut barrier = Barrier::new(&mut *self.smooth, &self.optimality, penalty, &self.x, run)?;
        let outcome = match barrier.certify_start(scale, run) {
            Ok(Outcome::Failed) => barrier.solve(&self.gradient, scale, &observe, run),
            outcome => outcome,
        };
        let (tol, (least, best)) = (self.optimality.tol, barrier.best);
        if let Ok(Outcome::Solved(certified)) = outcome {
            let measures = certified.measures;
            observe(&measures, &certified.x, run);
            self.jump(&self.optimality.centred(&certified.x), &[]);
            self.certified = Some(certified);
            return Ok(Verdict::Solved(measures));
        }
        let gains = least < at.objective - tol * scale;
        if gains {
            self.jump(&self.optimality.centred(&best), &[]);
        }
        let is_too_large = matches!(outcome?, Outcome::TooLarge);
        match (is_too_large, gains, seems_solved) {
            (true, _, true) => {}
            (true, true, false) => return Ok(Verdict::Unfinished),
            (_, false, false) => return Ok(Verdict::Failed),
            // Rounding stopped the more exact method, so the working set can do no better.
            _ => return Err(Halt::Stop(Status::NumericalFailure)),
        }
        // No bound can be made, so each entry of the gradient must pass against its own terms.
        let mut barrier = Barrier::new(&mut *self.smooth, &self.optimality, penalty, &self.x, run)?;
        let errors = barrier.entrywise(scale, run)?;
        let units = &mut self.optimality.units;
        for (place, &[_, terms]) in errors.iter().enumerate().filter(|(_, e)| !(e[0] <= tol)) {
            let column = place % units.len();
            units[column] = terms.min(0.5 * units[column]);
        }
        let passes = !gains && errors.iter().all(|error| error[0] <= tol);
        Ok(if passes {
            Verdict::Solved(Measures { veto: None, ..*at })
        } else {
            Verdict::Unfinished
        })
    }

    fn record(
        &self,
        mut measures: Measures,
        shown: &dyn Fn(&[f64]) -> Vec<f64>,
        run: &mut Run<'_>,
    ) {
        // Short of the answer, ADMM's own residuals say more about why.
        if let Some([primal, dual]) =
            self.workspace.residuals.filter(|_| !measures.passes(run.settings.tol))
        {
            measures = Measures { primal, dual, entrywise: measures.error(), ..measures };
        }
        let x = if run.settings.callback.is_some() { shown(&self.x) } else { Vec::new() };
        run.observe(&measures, self.workspace.rho.typical, &x);
    }

    /// The measures at the current point.
    pub fn measures(&self, penalty: &Separable) -> Measures {
        self.measure(penalty, self.value)
    }

    fn measure(&self, penalty: &Separable, value: Value) -> Measures {
        self.optimality.measure(penalty, &self.x, &self.gradient, value)
    }

    /// For a loss with a kink, moves the multipliers once their subproblem is as exact as their
    /// slack, or as rounding allows. Returns the error apart from that slack, and the least one
    /// worth reaching.
    fn update_multipliers(
        &mut self,
        penalty: &Separable,
        at: &Measures,
        progress: &Progress,
    ) -> (f64, f64) {
        if self.value.slack <= 0.0 && !self.smooth.facts().has_kink {
            return (at.error(), 0.0);
        }
        let without_slack = |this: &Self| this.measure(penalty, Value { slack: 0.0, ..this.value });
        let scale = at.gap.map_or(1.0, |gap| gap.scale) / penalty.dual_unit.unwrap_or(1.0);
        let (smooth, mut slack) = (without_slack(self), self.value.slack.max(0.0) / scale);
        if smooth.error() > slack && !progress.has_stalled(&smooth) {
            return (smooth.error(), 0.5 * slack);
        }
        let mut value = self.smooth.sharpen();
        if smooth.error() > slack && (slack <= 0.5 * self.optimality.tol || progress.is_stuck()) {
            // The right samples are on the kink. A wider one gives their multipliers more digits.
            value = self.smooth.soften().or(value);
            self.workspace.damping = 0.0;
        }
        self.revalue(value);
        slack *= SLACK_AFTER_SHARPENING;
        let error = without_slack(self).error();
        (error, 0.5 * slack.min(error))
    }

    /// Solves on a new choice of columns, and leaves the full gradient at the answer.
    fn round(
        &mut self,
        penalty: &Separable,
        at: &Measures,
        progress: &mut Progress,
        shown: &dyn Fn(&[f64]) -> Vec<f64>,
        run: &mut Run<'_>,
    ) -> Result<(), Halt> {
        let (error, floor) = self.update_multipliers(penalty, at, progress);
        let (x, gradient, units) = (&self.x[..], &self.gradient[..], &self.optimality.units[..]);
        let held = if self.is_ordered || !penalty.has_groups() { &self.columns[..] } else { &[] };
        let chooser = Chooser { penalty, x, gradient, units, held };
        let Choice { columns, complete, settled } = chooser.choose(&self.smooth.facts());
        self.select(columns);
        (self.rounds, self.is_ordered) = (self.rounds + 1, true);
        progress.begin(error, settled);

        let (columns, width, len) = (&self.columns, self.optimality.units.len(), self.x.len());
        let spread = |part: &[f64], all: &mut [f64]| {
            for (all, part) in all.chunks_mut(width).zip(part.chunks(columns.len().max(1))) {
                columns.iter().zip(part).for_each(|(&j, &x)| all[j] = x);
            }
        };
        let shown = &|part: &[f64]| {
            let mut all = vec![0.0; len];
            spread(part, &mut all);
            shown(&all)
        };
        // While the columns are still changing, accuracy and Newton steps on them are soon lost.
        let last = (0.5 * self.optimality.tol.min(error)).max(floor);
        let (target, counts_gap) = match () {
            _ if settled => (last, true),
            _ if floor > 0.0 => (last.max(ROUGH_REDUCTION * error.min(1.0)), true),
            _ if ROUGH_VIOLATION * error < last => (last, true),
            _ => (ROUGH_VIOLATION * at.entrywise, false),
        };
        let steps = if settled || floor > 0.0 { SETTLED_STEPS } else { 1 + usize::from(complete) };
        let aim =
            Accuracy { error: target, counts_gap, finish: complete.then_some(last), steps, shown };

        let (x, gradient) = (self.restrict(&self.x), self.restrict(&self.gradient));
        let mut point = ModelPoint { x, gradient, value: self.value };
        let penalty = penalty.restricted(&self.columns);
        let optimality = self.optimality.restricted(&self.columns);
        let (smooth, workspace) = (&mut *self.smooth, &mut self.workspace);
        let outcome =
            newton::descend(smooth, &penalty, &optimality, workspace, &mut point, aim, run);

        spread(&point.x, &mut self.x);
        self.value = point.value;
        run.timed(|p| &mut p.checks, |_| self.smooth.full_gradient(&mut self.gradient));
        outcome
    }

    fn revalue(&mut self, value: Option<Value>) {
        if let Some(value) = value {
            self.value = value;
            self.smooth.full_gradient(&mut self.gradient);
        }
    }

    fn select(&mut self, columns: Vec<usize>) {
        if columns != self.columns {
            self.workspace.columns_changed(&self.columns, &columns);
            self.smooth.select(&columns);
            self.columns = columns;
        }
    }

    /// The entries of `all` that belong to the selected columns.
    fn restrict(&self, all: &[f64]) -> Vec<f64> {
        let outputs = all.chunks(self.optimality.units.len());
        outputs.flat_map(|all| self.columns.iter().map(|&j| all[j])).collect()
    }

    /// Whether any start has needed improving.
    pub fn has_worked(&self) -> bool {
        self.rounds > 0
    }

    /// How the last solve went, in words.
    pub fn describe(&self) -> String {
        if !self.has_worked() {
            return "It took no round on a working set.".into();
        }
        let steps = match self.smooth.facts().is_quadratic {
            true => "",
            false => " The loss is replaced by its quadratic model at each Newton step.",
        };
        format!(
            "It ran on a working set, which ended at {} of {} columns in round {}.{steps} {}",
            self.columns.len().min(self.optimality.units.len() - 1),
            self.optimality.units.len() - 1,
            self.rounds,
            self.workspace.describe()
        )
    }
}
