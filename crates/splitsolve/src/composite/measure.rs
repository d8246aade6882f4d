//! Gathers what the [optimality test](super::optimality) needs of a split.
//!
//! The point measured is the one returned: `x` with the structure that the blocks impose. Every
//! check takes each term's norms. A point that passes on those is then examined row by row.

use splitsolve_core::{Measures, Run, State, Veto};
use splitsolve_linalg::Stop;
use splitsolve_linalg::structured::Diagonal;
use splitsolve_linalg::vector::{axpy, dot, norm2};

use super::block::Block;
use super::optimality::correction::Effort;
use super::optimality::{
    Drift, EntryErrors, FLOOR, Optimality, ROUNDING, TermPoint, Totals, misses_visibly, ratio,
    residual, resolution,
};
use super::quadratic::Quadratic;
use super::restate::LEVEL;
use super::scaling::{dual_norm, gain};
use super::solver::TermState;
use super::split::Split;
use crate::Result;

/// The size of `x` excuses rounding only up to this many times what the data suggests, so that a
/// run cannot pass by running away.
const BEYOND_THE_DATA: f64 = 1e3;

/// Rounding must leave the multipliers this relative accuracy, or they are no subgradients.
const FIRST_DIGITS: f64 = 1e-3;

/// An answer that [misses a set visibly](misses_visibly) is projected on the sets. The run goes on
/// until the projection passes too, for at most this many checks.
const MOST_PROJECTIONS: usize = 8;

/// The correction is computed if it adds at most this share to the work of the run, or if `x` has
/// no more entries than the next constant, so that it costs a few iterations.
const CORRECTION_SHARE: f64 = 0.1;
const FEW_ENTRIES: usize = 32;

/// It is also computed if the dual residual is this many times larger, squared, in the norm of the
/// data's Gram matrix than in that of its diagonal. That shows nearly dependent columns.
const AMPLIFIED: f64 = 1e4;

/// The share of their penalties that other terms keep in that Gram matrix, so that it has a factor.
const FAINT: f64 = 1e-12;

/// What the last checks found.
#[derive(Clone, Copy, Default)]
pub(super) struct Findings {
    /// The error at which the present run stops.
    pub(super) tol: f64,
    pub(super) error: f64,
    /// The primal error over the dual one, the errors entry by entry included.
    pub(super) imbalance: f64,
    /// The magnitude of the objective, and the size of the gradient's terms in equilibrated units.
    pub(super) magnitude: f64,
    pub(super) forces: f64,
    /// After a point passed on norms alone: its error row by row over that one, and the iteration
    /// until which that factor stands in for another examination.
    pub(super) optimism: Option<(f64, usize)>,
    /// Whether some set is missed by more than rounding, and whether [visibly](misses_visibly).
    misses: bool,
    misses_visibly: bool,
    projections: usize,
}

impl Findings {
    /// Those of a run to `tol`, before its first check.
    pub(super) fn new(tol: f64) -> Self {
        Self { tol, error: f64::INFINITY, ..Self::default() }
    }
}

/// The terms' statistics by norms, in equilibrated units.
#[derive(Default)]
struct Norms {
    totals: Totals,
    /// The share of the size of `x` that the data accounts for.
    trusted: f64,
    /// The norm of all misses in the user's units, and the worst term's relative one.
    miss: f64,
    primal_error: f64,
    /// The largest size of a term of the gradient, and the largest curvature along one entry.
    forces: f64,
    curvature: f64,
    /// The error that rounding leaves in the multipliers, which are differences of points.
    rounding: f64,
}

/// Whether `block` is a loss of a matrix.
fn is_data(block: &Block) -> bool {
    !block.is_on_entries() && !block.properties.set
}

impl Split {
    pub(super) fn measure_point(&mut self, state: &State, run: &mut Run<'_>) -> Result<Measures> {
        self.impose_structure(state)?;
        let (tol, mut measures) = (self.findings.tol, self.measure_answer(state, run)?);
        // Where `x` tends to zero, so may all that it is judged against. Zero itself can pass.
        let len = self.point.x.len();
        let step = self.adaptation.first_step(self.findings.forces, len);
        if !measures.passes(tol) && self.columns.square(&self.point.x).sqrt() < tol * step {
            measures = self.try_answer(vec![0.0; len], state, run)?.unwrap_or(measures);
        }
        if measures.passes(tol)
            && self.convex
            && self.findings.projections < MOST_PROJECTIONS
            && self.all_blocks().any(|block| block.properties.set)
            && (self.findings.misses_visibly || self.findings.misses && self.has_level()?)
        {
            self.findings.projections += 1;
            let outside = Measures { veto: Some(Veto::OutsideDomain), ..measures };
            // Uneven units can defeat the projection, so every other one is Euclidean.
            let is_even = self.findings.projections.is_multiple_of(2);
            let units = if is_even { &Diagonal::Uniform(1.0) } else { &self.columns };
            measures = match self.projection_on_sets(units, run)? {
                Some(projection) => self.try_answer(projection, state, run)?.unwrap_or(outside),
                None => outside,
            };
        }
        Ok(measures)
    }

    /// Whether a set confines some entry to a range far below its size. In any units, that size then
    /// overrates the terms that a miss is compared with.
    fn has_level(&mut self) -> Result<bool> {
        let (x, sizes) = (self.point.answer().to_vec(), self.sizes());
        for block in self.all_blocks_mut().filter(|block| block.properties.set && block.is_direct())
        {
            // Alternating signs also move along a simplex.
            let mut end = |side: f64| {
                let far =
                    |j: usize| x[j] + if j.is_multiple_of(2) { side } else { -side } * sizes[j];
                let mut nearest = vec![0.0; x.len()];
                block
                    .prox(&(0..x.len()).map(far).collect::<Vec<_>>(), &mut nearest)
                    .map(|()| nearest)
            };
            let (mut widths, other) = (end(1.0)?, end(-1.0)?);
            axpy(-1.0, &other, &mut widths);
            let is_narrow = |width: f64, size: f64| width > 0.0 && LEVEL * width < size;
            if match block.properties.entrywise {
                true => {
                    widths.iter().zip(&sizes).any(|(width, &size)| is_narrow(width.abs(), size))
                }
                false => is_narrow(norm2(&widths), norm2(&sizes)),
            } {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes `x` as the answer, if it passes.
    fn try_answer(
        &mut self,
        x: Vec<f64>,
        state: &State,
        run: &mut Run<'_>,
    ) -> Result<Option<Measures>> {
        let kept = (std::mem::replace(&mut self.point.structured, x), self.findings);
        let measures =
            Some(self.measure_answer(state, run)?).filter(|at_x| at_x.passes(self.findings.tol));
        if measures.is_none() {
            (self.point.structured, self.findings) = kept;
        }
        Ok(measures)
    }

    fn measure_answer(&mut self, state: &State, run: &mut Run<'_>) -> Result<Measures> {
        let (tol, mut optimality) = (self.findings.tol, self.by_norms(state)?);
        let mut measures = optimality.measures(tol);
        let (error, imbalance) = (measures.error(), measures.imbalance);
        let is_settled = measures.gap_is_bound
            && measures.gap.is_some_and(|gap| gap.value <= tol * optimality.totals.magnitude);
        // On a grid all rows and columns are alike, so norms hide nothing.
        if self.convex && !self.on_grid {
            let (factor, until) = self.findings.optimism.unwrap_or((1.0, 0));
            let is_due = factor * error <= tol || self.iterations >= until || !self.point.stepped;
            if !measures.passes(tol) || !is_due {
                measures.entrywise = measures.entrywise.max(factor * error);
            } else if !is_settled {
                let corrects = !self.is_step && self.wants_correction(run)?;
                let (mut points, sizes) = (self.term_points(state)?, self.sizes());
                // Products alone are slow along nearly dependent columns. With no factor to show the
                // slope there, their few entries must not be averaged away.
                let on_image = self.x_step.iteration.as_ref().map(|own| own.is_on_image());
                let may_hide = !corrects && on_image == Some(false);
                let summary = if may_hide { EntryErrors::worst } else { EntryErrors::typical };
                let stop: Stop<'_> = &mut || run.wants_to_stop();
                let searches = !(self.is_step || self.x_step.system.is_factorized())
                    && on_image != Some(true)
                    && self.has_tall_data();
                let effort = match corrects {
                    true => Some(Effort::Factor(stop)),
                    false => searches.then_some(Effort::Products(self.iterations, stop)),
                };
                optimality.examine(
                    &mut points,
                    (&self.point.unshifted(), &sizes),
                    tol,
                    summary,
                    effort,
                )?;
                measures = Measures { imbalance, ..optimality.measures(tol) };
                let optimism = (ratio(measures.error(), error), self.iterations * 5 / 4);
                self.findings.optimism = (!measures.passes(tol)).then_some(optimism);
            }
        }
        self.findings.imbalance = imbalance * error / measures.error();
        (self.findings.error, self.findings.magnitude) =
            (measures.error(), optimality.totals.magnitude);
        Ok(measures)
    }

    /// The columns of wide data are dependent anyway, and its penalties tell them apart.
    fn has_tall_data(&self) -> bool {
        let of_blocks =
            self.blocks.iter().filter(|block| is_data(block)).map(|block| block.rows.len());
        let of_quadratics =
            self.quadratics.iter().filter(|q| q.place.is_some()).map(Quadratic::rows);
        of_blocks.chain(of_quadratics).sum::<usize>() >= self.point.x.len()
    }

    /// Whether the [correction](super::optimality::correction) is cheap, or worth its price.
    fn wants_correction(&mut self, run: &mut Run<'_>) -> Result<bool> {
        let (cost, len) = (self.x_step.system.cost(), self.point.x.len());
        let work = self.iterations as f64 * self.work();
        if len <= FEW_ENTRIES
            || cost.newton <= CORRECTION_SHARE * work
            || !self.point.stepped && cost.newton.is_finite()
        {
            return Ok(true);
        }
        if !(self.x_step.system.is_factorized() && self.has_tall_data()) {
            return Ok(false);
        }
        let weights =
            self.weights(|block| if is_data(block) { block.rho } else { FAINT * block.rho });
        self.x_step.is_factorized = self.blocks.iter().all(is_data);
        let (mut step, stop) = (vec![0.0; len], &mut || run.wants_to_stop());
        if !self.x_step.is_factorized && self.x_step.system.factorize(&weights, stop).is_err() {
            return Ok(true);
        }
        self.x_step.system.solve(&mut self.scratch.total.clone(), &mut step, stop)?;
        Ok(dot(&self.scratch.total, &step)
            > AMPLIFIED * self.x_step.system.diagonal().inverse_square(&self.scratch.total))
    }

    /// The state of each block's term, with the penalty of its prox or else its first one, if that
    /// is larger. A penalty that has collapsed would excuse any error as rounding.
    pub(super) fn term_states(&mut self, state: &State) -> Result<Vec<(TermState, Diagonal)>> {
        let mut states = Vec::new();
        for (at, block) in self.blocks.iter_mut().enumerate() {
            let mut y = vec![0.0; block.rows.len()];
            block.multiplier(state, &mut y);
            let penalty = block.term_penalty(block.rho.max(self.adaptation.first_rho(at)));
            states.push((block.term_state(&state.b[block.rows.clone()], y)?, penalty));
        }
        if let Some(own) = &mut self.own {
            states.push((
                own.block.term_state(&self.point.x, own.y.clone())?,
                own.block.term_penalty(1.0),
            ));
        }
        Ok(states)
    }

    /// Every term at the point last measured: the blocks', and then the quadratic ones.
    pub(super) fn term_points(&mut self, state: &State) -> Result<Vec<TermPoint>> {
        let mut states = self.term_states(state)?.into_iter();
        let point = |term: &crate::functions::Term| {
            let mut image = vec![0.0; term.argument_shape(&self.point.shape).iter().product()];
            term.argument(self.point.answer(), &mut image)?;
            let state = states.next().unwrap_or((TermState::default(), Diagonal::Uniform(1.0)));
            TermPoint::new(term, &self.point.shape, image, state)
        };
        self.terms().map(point).collect()
    }

    fn trusted_share(&self) -> f64 {
        match self.diagonal_curvature() {
            Some(_) => 1.0,
            None => {
                let size = self.columns.square(self.point.answer()).sqrt();
                (BEYOND_THE_DATA * self.adaptation.length / size).min(1.0)
            }
        }
    }

    /// The size of each entry of the user's `x`, as far as it is trusted.
    pub(super) fn sizes(&self) -> Vec<f64> {
        let (trusted, entries) = (self.trusted_share(), self.point.answer().iter().enumerate());
        entries
            .map(|(j, x)| trusted * x.abs() + self.point.origin.get(j).map_or(0.0, |o| o.abs()))
            .collect()
    }

    /// Leaves the dual residual in `total`.
    fn by_norms(&mut self, state: &State) -> Result<Optimality> {
        let mut norms = Norms { trusted: self.trusted_share(), ..Norms::default() };
        let curvature = self.diagonal_curvature();
        (self.findings.misses, self.findings.misses_visibly) = (false, false);
        self.measure_quadratics(&mut norms)?;
        for at in 0..self.all_blocks().count() {
            self.measure_block(at, state, &mut norms)?;
        }
        // A level in the data makes the pull large, and only a bound on the gap sees through it.
        let share = if curvature.is_some() { 1.0 } else { ROUNDING / self.findings.tol };
        let floor = norms.curvature.sqrt() * (FLOOR * norms.totals.scale(self.findings.tol)).sqrt();
        let scale = norms.forces.max(floor).max(share * dual_norm(&self.columns, &self.pull));
        self.findings.forces = norms.forces;
        let dual_error = ratio(dual_norm(&self.columns, &self.scratch.total), scale);
        Ok(Optimality {
            totals: norms.totals,
            drift: Drift::new(&self.scratch.total, self.point.answer(), curvature.as_ref()),
            primal: residual(norms.miss, norms.primal_error),
            dual: residual(dual_norm(&Diagonal::Uniform(1.0), &self.scratch.total), dual_error),
            entrywise: self.findings.tol * ratio(norms.rounding, FIRST_DIGITS * scale),
        })
    }

    fn measure_quadratics(&mut self, norms: &mut Norms) -> Result<()> {
        let x = self.point.answer();
        self.scratch.total.fill(0.0);
        for quadratic in &self.quadratics {
            let value = quadratic.evaluate(x, &mut self.scratch.rows, &mut self.scratch.share)?;
            axpy(1.0, &self.scratch.share, &mut self.scratch.total);
            let known = quadratic.term.function.properties();
            let mut totals = Totals::of_term(known, value, value, 0.0);
            if let Some(part) = quadratic.place {
                let (diagonal, root) =
                    (&self.x_step.system.part_diagonals()[part], quadratic.term.weight.sqrt());
                let gain = root * gain(diagonal, &self.columns, x.len(), quadratic.rows());
                let length = norms.trusted * diagonal.square(x).sqrt()
                    + diagonal.square(&self.point.origin).sqrt();
                let y_size = (2.0 * value.abs()).sqrt();
                totals.sensitivity = y_size * root * length;
                if quadratic.form.homogeneous().is_some() {
                    // Rounding leaves `x'Px` half the digits that it leaves `Px`.
                    let slope = dual_norm(&self.columns, &self.scratch.share);
                    totals.note_minimiser(ratio(slope, gain * root * length), self.findings.tol);
                }
                norms.forces = norms.forces.max(gain * y_size);
                norms.curvature = norms.curvature.max(gain * gain);
            }
            if known.nonnegative {
                totals.add_distance_from_zero(ratio(value, totals.sensitivity), self.findings.tol);
            } else {
                let work: f64 =
                    self.scratch.share.iter().zip(x).map(|(slope, x)| (slope * x).abs()).sum();
                totals.sensitivity += norms.trusted * work;
                norms.forces = norms.forces.max(dual_norm(&self.columns, &self.scratch.share));
            }
            norms.totals += totals;
        }
        Ok(())
    }

    /// Adds `K'y` to `total`, and the block's share to `norms`.
    fn measure_block(&mut self, at: usize, state: &State, norms: &mut Norms) -> Result<()> {
        let x = self.point.answer();
        let (block, z, diagonal, first_rho) = match (self.blocks.get_mut(at), &mut self.own) {
            (Some(block), _) => {
                block.multiplier(state, &mut self.scratch.rows[..block.rows.len()]);
                let z = &state.b[block.rows.clone()];
                (
                    block,
                    z,
                    &self.x_step.system.part_diagonals()[at],
                    Some(self.adaptation.first_rho(at)),
                )
            }
            (None, Some(own)) => {
                self.scratch.rows[..own.y.len()].copy_from_slice(&own.y);
                (&mut own.block, &self.point.x[..], self.x_step.system.diagonal(), None)
            }
            (None, None) => return Ok(()),
        };
        let (rows, known) = (&mut self.scratch.rows[..z.len()], block.properties);
        block.operator.adjoint(rows, &mut self.scratch.share)?;
        axpy(1.0, &self.scratch.share, &mut self.scratch.total);
        let (y_size, work) = (dual_norm(&block.metric, rows), dot(rows, z));
        let pairing = dot(&self.scratch.share, x) - work;

        let at_z = if known.set { 0.0 } else { block.value(z)? };
        // Without a value, `y'(z - c)` stands for it. `y'z` would depend on the origin.
        let stand_in = match at_z.is_nan() {
            true => {
                block.term_state(z, rows.to_vec()).map(|own| dot(&own.multiplier, &own.argument))?
            }
            false => work,
        };
        block.operator.apply(x, rows)?;
        let at_image = match known.set && !known.entrywise {
            _ if rows == z => at_z,
            true => f64::INFINITY,
            false => block.value(rows)?,
        };
        let mut totals = Totals::of_term(known, at_image, at_z, pairing);
        axpy(-1.0, z, rows);
        let mut plain_miss = norm2(rows);
        let own_miss = match block.metric {
            Diagonal::Uniform(metric) => metric.sqrt() * plain_miss,
            _ => block.metric.square(rows).sqrt(),
        };
        let mut miss = own_miss;
        let has_image =
            self.point.stepped && self.x_step.iteration.is_none() && first_rho.is_some();
        if has_image && !self.point.structured.is_empty() {
            rows.copy_from_slice(&state.a[block.rows.clone()]);
            axpy(-1.0, z, rows);
            miss = miss.max(block.metric.square(rows).sqrt());
            plain_miss = plain_miss.max(norm2(rows));
        }

        let rho = block.rho.max(first_rho.unwrap_or(0.0));
        let (length, level) =
            (diagonal.square(x).sqrt(), diagonal.square(&self.point.origin).sqrt());
        let rounded = norms.trusted * length + level;
        totals.sensitivity = if known.set { 0.0 } else { y_size * rounded };
        if totals.objective.is_nan() {
            totals.magnitude = stand_in.abs() + rho * (FLOOR * length).powi(2);
        }
        if known.logarithmic {
            totals.logarithms = block.term.weight.recip();
        }
        if known.nonnegative && (known.set || totals.objective != 0.0) {
            let distance = ratio(own_miss, rounded).max(ratio(at_z, totals.sensitivity));
            let unit = block.unit()?;
            let distance =
                if unit > 0.0 { distance.min(totals.objective / unit) } else { distance };
            totals.add_distance_from_zero(distance, self.findings.tol);
        } else if !known.nonnegative && known.convex && !(at_z.abs() > 0.0) {
            totals.note_minimiser(ratio(own_miss.max(y_size / rho), rounded), self.findings.tol);
        }
        norms.totals += totals;

        let floor = FLOOR * (y_size / rho).max((self.findings.magnitude / rho).sqrt());
        norms.primal_error = norms.primal_error.max(ratio(miss, (length + level).max(floor)));
        norms.miss = norms.miss.hypot(plain_miss);
        if totals.outside > 0.0 {
            let (size, findings) = (norm2(z), &mut self.findings);
            findings.misses |= plain_miss > resolution(findings.tol) * size;
            findings.misses_visibly |= misses_visibly(plain_miss, size, findings.tol);
        }
        let gain = gain(diagonal, &self.columns, x.len(), z.len());
        norms.forces =
            norms.forces.max(dual_norm(&self.columns, &self.scratch.share)).max(gain * y_size);
        norms.rounding += f64::EPSILON * gain * block.rho * length;
        norms.curvature =
            norms.curvature.max(gain * gain * block.rho.min(first_rho.unwrap_or(0.0)));
        Ok(())
    }
}
