//! The iteration that needs only products: linearized ADMM, in its primal-dual form.
//!
//! ```text
//! x+ = x - M⁻¹ (sum K_i'y_i + sum g_j + Qx - pull)     M >= Q + sum rho_i K_i'K_i + sum rho_j H_j
//! y+ = rho (v - prox(v))                               v = K (2x+ - x) + y / rho
//! g+ = H w+                                            w+ = (w + rho (2x+ - x)) / (1 + rho)
//! ```
//!
//! `Q` is the Hessian of the quadratic terms that `M` holds exactly. Each other one, `H`, gets a copy
//! `w` of `x` in its own metric. If `M` is diagonal, one block on `x` itself needs no multiplier: its
//! prox ends the x-step. The driver reflects, anchors and restarts.

use std::sync::Arc;

use splitsolve_core::{Halt, Linearized, Penalty, Run, State, restart_penalty};
use splitsolve_linalg::parallel;
use splitsolve_linalg::structured::{Diagonal, Majorant, Part};
use splitsolve_linalg::vector::{axpy, dot, vectorized};

use super::penalty::RANGE;
use super::split::{Scratch, Split};
use super::steps::broken;
use super::structure::precedence;
use crate::Result;

/// The first penalty of a copy. The best one is about the inverse root of the condition number.
const COPY_PENALTY: f64 = 0.3;

/// A term with this share of the move in the norm of `M` holds nothing back, so its penalty need not
/// fall further, even if its multiplier stands still.
const HARMLESS_SHARE: f64 = 1e-2;

/// Rows count as moving by at least this share of the squared move of `x`. Those of an equation come
/// to rest, and its penalty would grow until its multiplier had no digits.
const LEAST_MOVE: f64 = 1e-4;

/// Multipliers can move far in the null space of `K'`, and a larger penalty only speeds them there. So
/// it does not rise while the dual error is this many times the primal one.
const LAGGING: f64 = 100.0;

/// If `|T(w) - w|²` is below minus this share of its terms, `M` is too small. It grows by the next factor.
const INDEFINITE: f64 = 1e-3;
const ENLARGEMENT: f64 = 1.25;

/// A move below this share of the squared size of `x` is rounding.
const ROUNDING: f64 = 1e-22;

/// A part of the state `w`, with the same part of `T(w)` and of the anchor.
struct Iterate {
    now: Vec<f64>,
    image: Vec<f64>,
    anchor: Vec<f64>,
}

impl Iterate {
    fn new(len: usize) -> Self {
        Self { now: vec![0.0; len], image: vec![0.0; len], anchor: vec![0.0; len] }
    }

    /// `T(w) - w`, or with `whole` the move since the anchor.
    fn moved<'a>(&self, whole: bool, out: &'a mut [f64]) -> &'a mut [f64] {
        let (from, out) =
            (if whole { &self.anchor } else { &self.now }, &mut out[..self.now.len()]);
        update(out, [&self.image, from], |_, [to, from]| to - from);
        out
    }

    fn reflect(&mut self, weight: f64) {
        update(&mut self.now, [&self.image, &self.anchor], |now, [image, anchor]| {
            anchor + weight * (2.0 * image - now - anchor)
        });
    }

    fn restart(&mut self) {
        self.now.copy_from_slice(&self.image);
        self.anchor.copy_from_slice(&self.image);
    }
}

/// The copy `w` of a quadratic term, and its gradient `Hw`.
struct QuadraticCopy {
    /// Its part of the system, and the term's weight on that.
    place: usize,
    part: Part,
    weight: f64,
    rho: f64,
    w: Iterate,
    gradient: Iterate,
}

pub(super) struct Iteration {
    majorant: Majorant,
    /// `Q`.
    curvature: Diagonal,
    /// The block whose prox ends the x-step.
    pub(super) primal: Option<usize>,
    x: Iterate,
    /// `sum K'y + sum g`.
    gradient: Iterate,
    /// The multiplier of each block. That of the primal one is empty.
    multipliers: Vec<Iterate>,
    copies: Vec<QuadraticCopy>,
    /// `v` and `b` at `T(w)`, as the linear solve would leave them for the checks.
    pub(super) state: Arc<State>,
    rows: Vec<f64>,
}

impl Iteration {
    /// Starts from zero. `parts` are those of the split's system.
    pub(super) fn new(
        split: &mut Split,
        mut parts: Vec<Part>,
        run: &mut Run<'_>,
    ) -> std::result::Result<Self, Halt> {
        run.timed(
            |p| &mut p.scaling,
            |_| {
                for (block, part) in split.blocks.iter_mut().zip(&mut parts) {
                    block.operator = block.operator.sliced();
                    *part = Part::Gram(block.operator.clone(), block.metric.clone());
                }
                parts[split.blocks.len()..].iter_mut().for_each(|part| *part = part.sliced());
            },
        );
        let (len, diagonals) = (split.point.x.len(), split.x_step.system.part_diagonals());
        let bound =
            |run: &mut Run<'_>| Majorant::new(len, &parts, diagonals, &mut || run.wants_to_stop());
        let mut majorant = match run.timed(|p| &mut p.scaling, bound) {
            Err(splitsolve_linalg::Error::Stopped) => return Err(run.stopped()),
            found => found.map_err(|error| broken(error.into()))?,
        };
        let (mut curvature, mut copies) = (Diagonal::Uniform(0.0), Vec::new());
        for (weight, place) in split.quadratic_parts() {
            if split.x_step.system.part_is_diagonal(place)
                && majorant.holds_exactly(&diagonals[place])
            {
                curvature.add(weight, &diagonals[place]);
            } else {
                let (w, gradient, part) =
                    (Iterate::new(len), Iterate::new(len), parts[place].clone());
                copies.push(QuadraticCopy { place, part, weight, rho: COPY_PENALTY, w, gradient });
            }
        }
        let mut takes_steps = |&at: &usize| {
            let (block, mut others) = (&split.blocks[at], vec![1.0; parts.len()]);
            others[at] = 0.0;
            block.is_direct()
                && block.is_plain()
                && majorant.set_weights(&others).is_ok()
                && majorant.steps().is_some_and(|steps| {
                    block.properties.entry_steps || matches!(steps, Diagonal::Uniform(_))
                })
        };
        let candidates = (0..split.blocks.len()).filter(&mut takes_steps);
        let primal = candidates.max_by_key(|&at| precedence(split.blocks[at].properties));
        let rows = |at| if primal == Some(at) { 0 } else { split.blocks[at].rows.len() };
        let [v, b] = [(); 2].map(|()| vec![0.0; split.row_count()]);
        let state = State { v, b, a: Vec::new(), target: Vec::new(), rho: Penalty::Uniform(1.0) };
        Ok(Self {
            multipliers: (0..split.blocks.len()).map(|at| Iterate::new(rows(at))).collect(),
            x: Iterate::new(len),
            gradient: Iterate::new(len),
            state: Arc::new(state),
            rows: Vec::new(),
            majorant,
            curvature,
            primal,
            copies,
        })
    }

    /// What the x-step does, in words.
    pub(super) fn description(&self, split: &Split) -> String {
        let prox = self.primal.map(|at| format!(", then the prox of {}", split.blocks[at].term));
        format!(
            "linearized, so that it needs only products: a step in a metric that is {}{}",
            self.majorant.description(),
            prox.unwrap_or_default()
        )
    }

    /// Whether `x` is an image, whose gradient tells all its columns apart.
    pub(super) fn is_on_image(&self) -> bool {
        self.majorant.is_on_grid()
    }

    /// The work of an iteration beside the blocks' products and proxes, in indexed multiply-adds.
    pub(super) fn work(&self) -> f64 {
        let products: f64 = self.copies.iter().map(|copy| 2.0 * copy.part.product_cost()).sum();
        products + self.x.now.len() as f64 * self.majorant.work_per_entry()
    }

    fn iterates(&mut self) -> impl Iterator<Item = &mut Iterate> {
        let copies = self.copies.iter_mut().flat_map(|copy| [&mut copy.w, &mut copy.gradient]);
        [&mut self.x, &mut self.gradient].into_iter().chain(&mut self.multipliers).chain(copies)
    }

    /// The weight in `M - Q` of each part.
    fn weights(&self, split: &Split) -> Vec<f64> {
        let mut weights = split.weights(|block| block.rho);
        weights[split.blocks.len()..].fill(0.0);
        self.copies.iter().for_each(|copy| weights[copy.place] = copy.rho * copy.weight);
        self.primal.inspect(|&at| weights[at] = 0.0);
        weights
    }

    /// Prepares `M` and the proxes for the present penalties.
    pub(super) fn prepare(&mut self, split: &mut Split) -> Result<()> {
        let mut weights = self.weights(split);
        for (weight, place) in split.quadratic_parts() {
            if self.copies.iter().all(|copy| copy.place != place) {
                weights[place] = weight;
            }
        }
        self.majorant.set_weights(&weights).map_err(|_| crate::Error::NoConvergence)?;
        split.blocks.iter_mut().for_each(|block| block.set_rho(block.rho));
        if let Some((at, steps)) = self.primal.zip(self.majorant.steps()) {
            split.blocks[at].set_steps(steps.into());
        }
        Ok(())
    }

    /// Moves to the split's `x`, where the blocks' rows hold `b` and `y`.
    pub(super) fn start(&mut self, split: &mut Split, b: &[f64], y: &[f64]) -> Result<()> {
        let (x, share, state) =
            (&split.point.x, &mut split.scratch.share, Arc::make_mut(&mut self.state));
        self.x.image.copy_from_slice(x);
        self.gradient.image.fill(0.0);
        state.b.copy_from_slice(b);
        for (block, multiplier) in split.blocks.iter().zip(&mut self.multipliers) {
            for (i, row) in block.rows.clone().enumerate() {
                state.v[row] = b[row] + y[row] / (block.rho * block.metric.at(i));
            }
            if !multiplier.image.is_empty() {
                multiplier.image.copy_from_slice(&y[block.rows.clone()]);
                block.operator.adjoint(&multiplier.image, share)?;
                axpy(1.0, share, &mut self.gradient.image);
            }
        }
        for copy in &mut self.copies {
            copy.w.image.copy_from_slice(x);
            copy.part.apply(x, &mut self.rows, share)?;
            update(&mut copy.gradient.image, [share], |_, [product]| copy.weight * product);
            axpy(1.0, &copy.gradient.image, &mut self.gradient.image);
        }
        self.iterates().for_each(Iterate::restart);
        self.prepare(split)
    }

    /// Computes `T(w)`.
    fn apply(&mut self, split: &mut Split, record: bool) -> Result<()> {
        let Split { blocks, pull, scratch: Scratch { total, share, .. }, .. } = split;
        let (State { v, b, .. }, x) = (Arc::make_mut(&mut self.state), &mut self.x);

        let terms = [&self.gradient.now[..], pull, &x.now];
        update_by(total, &self.curvature, terms, |_, q, [gradient, pull, x]| {
            gradient - pull + q * x
        });
        match self.primal.zip(self.majorant.steps()) {
            None => {
                self.majorant.solve(total, share);
                update(&mut x.image, [&x.now, total], |_, [x, step]| x - step);
            }
            Some((at, steps)) => {
                let block = &mut blocks[at];
                update_by(total, steps, [&x.now], |gradient, step, [x]| x - step * gradient);
                block.prox(total, &mut x.image)?;
                if record {
                    b[block.rows.clone()].copy_from_slice(&x.image);
                    for (j, (v, x)) in v[block.rows.clone()].iter_mut().zip(&x.image).enumerate() {
                        *v = x + (total[j] - x) / (steps.at(j) * block.rho * block.metric.at(j));
                    }
                }
            }
        }
        update(total, [&x.image, &x.now], |_, [image, now]| 2.0 * image - now);

        let (reflected, gradient) = (&total[..], &mut self.gradient.image);
        gradient.fill(0.0);
        for (block, y) in
            blocks.iter_mut().zip(&mut self.multipliers).filter(|(_, y)| !y.now.is_empty())
        {
            let (v, b, rho) = (&mut v[block.rows.clone()], &mut b[block.rows.clone()], block.rho);
            block.operator.apply(reflected, v)?;
            update_by(v, &block.metric, [&y.now], |image, metric, [y]| image + y / (rho * metric));
            block.prox(v, b)?;
            update_by(&mut y.image, &block.metric, [v, b], |_, metric, [v, b]| {
                rho * metric * (v - b)
            });
            block.operator.adjoint(&y.image, share)?;
            update(gradient, [share], |sum, [share]| sum + share);
        }
        for QuadraticCopy { part, weight, rho, w, gradient: own, .. } in &mut self.copies {
            let (pace, weight) = (*rho / (1.0 + *rho), *weight);
            part.apply(reflected, &mut self.rows, share)?;
            update(&mut w.image, [&w.now, reflected], |_, [w, x]| w + pace * (x - w));
            update(&mut own.image, [&own.now, share], |_, [g, at_x]| {
                g + pace * (weight * at_x - g)
            });
            update(gradient, [&own.image], |sum, [own]| sum + own);
        }
        Ok(())
    }

    /// For each part, the squared move of its multiplier and that of `x` in its bound. The moves are
    /// those of the last step, or with `whole` those since the anchor.
    fn moves(&self, split: &mut Split, whole: bool) -> (Vec<f64>, Vec<f64>) {
        let Scratch { total, share, rows } = &mut split.scratch;
        let primal = self.majorant.squares(self.x.moved(whole, total));
        let mut dual = vec![0.0; primal.len()];
        for (at, (block, y)) in split.blocks.iter().zip(&self.multipliers).enumerate() {
            dual[at] = block.metric.inverse_square(y.moved(whole, rows));
        }
        for QuadraticCopy { place, weight, w, gradient, .. } in &self.copies {
            dual[*place] =
                weight * dot(w.moved(whole, total), gradient.moved(whole, share)).max(0.0);
        }
        (dual, primal)
    }

    /// `|T(w) - w|`, or `None` if its norm proves to be none, as `M` is too small.
    fn residual(&self, split: &mut Split) -> Option<f64> {
        let ((dual, primal), weights) = (self.moves(split, false), self.weights(split));
        let terms = (0..weights.len()).filter(|&at| weights[at] > 0.0);
        let squares: f64 = terms.map(|at| weights[at] * primal[at] + dual[at] / weights[at]).sum();
        let Scratch { total, share, .. } = &mut split.scratch;
        let square =
            squares - 2.0 * dot(self.x.moved(false, total), self.gradient.moved(false, share));
        let size = |(weight, part): (&f64, &Diagonal)| weight * part.square(&self.x.image);
        let is_rounding = || {
            squares
                <= ROUNDING
                    * weights
                        .iter()
                        .zip(split.x_step.system.part_diagonals())
                        .map(size)
                        .sum::<f64>()
        };
        (!(square < -INDEFINITE * squares) || is_rounding()).then(|| square.max(0.0).sqrt())
    }

    /// Moves each term's penalty towards the ratio of its multiplier's move to that of `x`.
    fn adapt(&mut self, split: &mut Split) {
        let ((dual, primal), weights) = (self.moves(split, true), self.weights(split));
        let (harmless, len) = (HARMLESS_SHARE * dot(&weights, &primal), self.x.now.len());
        let moved = split.columns.square(self.x.moved(true, &mut split.scratch.total));
        let dual_lags = split.findings.imbalance < LAGGING.recip();
        let balanced = |at: usize| {
            let diagonal = &split.x_step.system.part_diagonals()[at];
            let gain = super::scaling::gain(diagonal, &split.columns, len, len);
            let (rho, primal) = (weights[at], primal[at].max(LEAST_MOVE * gain * gain * moved));
            let mut aim = (dual[at] / primal).sqrt().max(rho.min(harmless / primal));
            if dual_lags && split.blocks.get(at).is_some_and(|block| !block.is_on_entries()) {
                aim = aim.min(rho);
            }
            restart_penalty(rho, aim, 1.0)
        };
        let rhos: Vec<f64> = (0..weights.len())
            .map(|at| if weights[at] > 0.0 { balanced(at) } else { 0.0 })
            .collect();
        for (at, block) in split.blocks.iter_mut().enumerate().filter(|(at, _)| rhos[*at] > 0.0) {
            let first = split.adaptation.first_rho(at);
            block.rho = rhos[at].clamp(first / RANGE, first * RANGE);
        }
        for copy in &mut self.copies {
            copy.rho = (rhos[copy.place] / copy.weight).clamp(RANGE.recip(), RANGE);
        }
    }

    fn step(&mut self, split: &mut Split, weight: f64, record: bool) -> Result<f64> {
        self.apply(split, record)?;
        split.iterations += 1;
        let mut residual = if record { self.residual(split) } else { Some(0.0) };
        if residual.is_none() {
            // The steps since the anchor have grown an error, so they are given up.
            self.majorant.enlarge(ENLARGEMENT);
            self.iterates().for_each(|w| w.now.copy_from_slice(&w.anchor));
            self.prepare(split)?;
            self.apply(split, record)?;
            residual = self.residual(split);
        }
        if record {
            split.point.x.copy_from_slice(&self.x.image);
            split.point.stepped = true;
        }
        self.iterates().for_each(|w| w.reflect(weight));
        Ok(residual.unwrap_or(0.0))
    }
}

impl Split {
    /// Runs `work` on the linearized iteration, if that is the one in use.
    pub(super) fn with_iteration<T: Default>(
        &mut self,
        work: impl FnOnce(&mut Iteration, &mut Self) -> Result<T>,
    ) -> Result<T> {
        let Some(mut iteration) = self.x_step.iteration.take() else { return Ok(T::default()) };
        let outcome = work(&mut iteration, self);
        self.x_step.iteration = Some(iteration);
        outcome
    }

    /// The vectors to check in place of the driver's, if the iteration is linearized.
    pub(super) fn recorded(&self) -> Option<Arc<State>> {
        self.x_step.iteration.as_ref().map(|iteration| iteration.state.clone())
    }
}

impl Linearized for Split {
    fn step(
        &mut self,
        weight: f64,
        record: bool,
        _: &mut Run<'_>,
    ) -> std::result::Result<f64, Halt> {
        self.with_iteration(|iteration, split| iteration.step(split, weight, record))
            .map_err(broken)
    }

    fn restart(&mut self, run: &mut Run<'_>) -> std::result::Result<(), Halt> {
        self.with_iteration(|iteration, split| {
            if run.settings.adapts() {
                iteration.adapt(split);
            }
            iteration.iterates().for_each(Iterate::restart);
            iteration.prepare(split)
        })
        .map_err(broken)
    }

    fn penalty(&self) -> f64 {
        let copies = self.x_step.iteration.iter().flat_map(|iteration| &iteration.copies);
        let rhos = self.blocks.iter().map(|block| block.rho).chain(copies.map(|copy| copy.rho));
        splitsolve_core::penalty::geometric_mean(&rhos.collect::<Vec<_>>())
    }
}

/// Replaces each entry of `out` by `map` of it and of the `inputs`, with vector instructions and threads.
#[inline(always)]
fn update<const N: usize>(
    out: &mut [f64],
    inputs: [&[f64]; N],
    map: impl Fn(f64, [f64; N]) -> f64 + Sync,
) {
    update_by(out, &Diagonal::Uniform(0.0), inputs, |out, _, inputs| map(out, inputs));
}

/// The same, where `map` also takes the entry of `diagonal`.
#[inline(always)]
fn update_by<const N: usize>(
    out: &mut [f64],
    diagonal: &Diagonal,
    inputs: [&[f64]; N],
    map: impl Fn(f64, f64, [f64; N]) -> f64 + Sync,
) {
    parallel::for_each_part(out, 8, (N + 1) * out.len(), |first, out| {
        let (len, inputs) = (out.len(), inputs.map(|input| &input[first..]));
        vectorized(
            #[inline(always)]
            || {
                let inputs: [&[f64]; N] = std::array::from_fn(|k| &inputs[k][..len]);
                let at = |i: usize| std::array::from_fn(|k| inputs[k][i]);
                match diagonal {
                    Diagonal::Uniform(d) => (0..len).for_each(|i| out[i] = map(out[i], *d, at(i))),
                    Diagonal::PerEntry(d) => {
                        let d = &d[first..][..len];
                        (0..len).for_each(|i| out[i] = map(out[i], d[i], at(i)));
                    }
                }
            },
        );
    });
}
