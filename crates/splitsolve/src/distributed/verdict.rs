//! The [optimality test](crate::composite::optimality) of the whole sum, gathered from the blocks.

use splitsolve_core::{Halt, Measures, Residual, Run, Veto};
use splitsolve_linalg::structured::{Diagonal, Part};
use splitsolve_linalg::vector::{axpy, dot, norm2};
use splitsolve_linalg::{Cholesky, Dense, Layout};

use super::Coupling;
use super::agent::Step;
use super::dense::{triangle, unpack};
use super::session::{Point, Session};
use super::share::{Pairs, Scalars, Share, Source, Test};
use super::team::raise_together;
use crate::composite::optimality::{Columns, Drift, Optimality, correction, ratio, residual};

/// A round of the test uses the scales that the one before found. They may be this much too large.
const STALE: f64 = 2.0;

/// Rounds in which the scales settle, the vanishing terms are tried, and the correction is made.
const MOST_ROUNDS: usize = 5;

/// Columns are far from dependent if each keeps this share of its curvature beside the others.
const INDEPENDENT: f64 = 1e-5;

/// Whatever the residuals say, a test is due at this iteration and whenever the run has doubled; or,
/// once they are small, whenever it has grown by one part in the next constant.
const FIRST_TEST: usize = 64;
const RETEST: usize = 4;

/// A point that passes but [visibly misses](crate::composite::optimality::misses_visibly) a set is
/// refused this many times, within as long again as the run took and this many iterations more.
const MOST_DEFERRALS: usize = 20;
const DEFERRED_ITERATIONS: usize = 1000;

/// Where the point or the multiplier tends to zero, this share of the other is its scale.
const FLOOR_SHARE: f64 = 1e-4;

/// ADMM's own measures, from the `squares` of the primal and the dual residual; and of those, the
/// point and the multiplier in the units of the penalty.
pub(super) fn residuals(objective: f64, squares: [f64; 6]) -> Measures {
    let [plain_primal, plain_dual, primal, dual, point, multiplier] = squares.map(f64::sqrt);
    Measures {
        imbalance: ratio(primal, point) / ratio(dual, multiplier),
        ..Measures::new(
            objective,
            residual(plain_primal, ratio(primal, point.max(FLOOR_SHARE * multiplier))),
            residual(plain_dual, ratio(dual, multiplier.max(FLOOR_SHARE * point))),
        )
    }
}

/// A point to test.
pub(super) struct Candidate<'a> {
    /// The whole variable, and the argument of `g` there.
    pub x: Vec<f64>,
    pub z: Vec<f64>,
    /// The pairs of `g`, and where the blocks have theirs.
    pub pairs: Pairs,
    pub source: Source,
    /// How far the points that gave the pairs are from this one.
    pub primal: Residual,
    /// The Hessian of the blocks, if the method holds it.
    pub metric: Option<&'a [f64]>,
}

/// Decides from ADMM's own residuals when to run the test. It never passes a point.
pub(super) struct Screen {
    /// Without convexity there is no gap, so the residuals must be small too.
    is_convex: bool,
    /// The last test's error over that of the residuals, and the iteration of the next.
    ratio: f64,
    next: usize,
    /// The error of the best point: as far as it is known, and if a test has confirmed it.
    least: [f64; 2],
}

impl Screen {
    pub fn new(is_convex: bool) -> Self {
        Self { is_convex, ratio: 1.0, next: FIRST_TEST, least: [f64::INFINITY; 2] }
    }

    /// The same, if the first test is expected to find this `ratio` times the residuals' error.
    pub fn expecting(self, ratio: f64) -> Self {
        Self { ratio, ..self }
    }

    /// `residuals` as an estimate of what the test would find, or `None` if it is due.
    pub fn estimate(&self, residuals: &Measures, run: &Run<'_>) -> Option<Measures> {
        let (error, tol) = (residuals.error().max(f64::EPSILON), run.settings.tol);
        let may_pass = error <= tol || (self.is_convex && !run.settings.textbook);
        let is_due = may_pass && (self.ratio * error <= tol || run.iterations >= self.next);
        let (entrywise, veto) = (self.ratio * error, Some(Veto::NoEstimate));
        (!is_due).then_some(Measures { entrywise, veto, ..*residuals })
    }

    /// Takes what the test has `found`, and returns it with the residuals that the trace follows.
    pub fn note(&mut self, residuals: &Measures, found: Measures, run: &Run<'_>) -> Measures {
        let (error, tol) = (residuals.error().max(f64::EPSILON), run.settings.tol);
        if !found.passes(tol) {
            self.ratio = found.error().clamp(STALE * tol, 1.0) / error;
        }
        self.next = run.iterations + 1 + run.iterations / if error <= tol { RETEST } else { 1 };
        // The estimates so far may have been too kind.
        self.least[0] = self.least[1];
        let own = residuals.dual;
        let dual = residual(own.value, own.relative().min(found.error()));
        Measures { dual, entrywise: found.error(), ..found }
    }

    /// Whether a point with these measures is the one to return.
    pub fn is_best(&mut self, measures: &Measures, run: &Run<'_>) -> bool {
        let is_best = measures.passes(run.settings.tol) || measures.error() <= self.least[0];
        if is_best {
            let is_tested = measures.veto.is_none();
            self.least =
                [measures.error(), if is_tested { measures.error() } else { f64::INFINITY }];
        }
        is_best || run.settings.textbook
    }

    /// The error at which the residuals promise a pass.
    pub fn goal(&self, run: &Run<'_>) -> f64 {
        run.settings.tol / self.ratio.max(1.0)
    }
}

/// What a round of the test found.
struct Found {
    optimality: Optimality,
    columns: Columns,
    rows: f64,
    violation: f64,
    missed: f64,
    point: Point,
}

/// The verdict on `candidate`, and that point with its multipliers.
pub(super) fn test(
    session: &mut Session<'_>,
    candidate: &Candidate<'_>,
    run: &mut Run<'_>,
) -> Result<(Measures, Point), Halt> {
    let (tol, source, magnitude) = (run.settings.tol, candidate.source, session.magnitude);
    let (scale, magnitude) =
        if magnitude.is_normal() { (magnitude, magnitude) } else { (1.0, 0.0) };
    let (vanishing, corrects, has_matrix) = (false, false, session.has_matrix());
    let mut test =
        Test { source, scale, magnitude, rows: 0.0, tol, vanishing, corrects, has_matrix };
    let sizes: Vec<f64> = candidate.x.iter().map(|x| x.abs()).collect();
    let (mut lengths, mut best) = (sizes.clone(), None::<(Measures, Point)>);
    let factor = candidate.metric.and_then(|metric| independent(metric, &session.curvatures));
    let may_correct = factor.is_none() && session.affords_matrices() && session.couples_entries();
    for _ in 0..MOST_ROUNDS {
        let Found { mut optimality, columns, rows, violation, missed, point } =
            evaluate(session, candidate, test, &lengths, run)?;
        if let Some(factor) = &factor {
            let mut step = columns.residual.clone();
            factor.solve(&mut step);
            let decrement = dot(&step, &columns.residual) * test.scale / 2.0;
            match session.is_quadratic() {
                true => optimality.drift = Drift::Bound(decrement * test.scale),
                false => optimality.entrywise = optimality.entrywise.max(decrement),
            }
        }
        let is_bound = session.is_convex && matches!(optimality.drift, Drift::Bound(_));
        let (mut measures, totals) = (optimality.measures(tol), optimality.totals);
        let (scale, fresh) = (totals.scale(tol), columns.lengths(&sizes));
        let scale = if scale.is_normal() { scale } else { test.scale };
        let have_shrunk = test.magnitude > STALE * totals.magnitude
            || lengths.iter().zip(&fresh).any(|(old, new)| *old > STALE * new);
        let shrinkage = test.scale / scale;
        let is_stale = (shrinkage > STALE && shrinkage * measures.error() > tol)
            || (violation > 0.0 && have_shrunk);
        let (passes, corrects) = (measures.passes(tol), may_correct && !is_bound);
        session.magnitude = totals.magnitude;
        if passes && !is_stale && (test.corrects || !corrects) {
            if violation > 0.0 && missed > 0.0 && session.defers(run) {
                measures.veto = Some(Veto::OutsideDomain);
            }
            return Ok((measures, point));
        }
        measures.veto = measures.veto.or(passes.then_some(Veto::NoEstimate));
        if best
            .as_ref()
            .is_none_or(|(best, _)| best.error() <= tol || measures.error() < best.error())
        {
            best = Some((measures, point));
        }
        if !passes && test.vanishing {
            break;
        }
        let (magnitude, vanishing) = (totals.magnitude, test.vanishing || !passes);
        test = Test { scale, magnitude, rows, vanishing, corrects: passes && corrects, ..test };
        lengths = fresh;
    }
    Ok(best.expect("the first round is the best so far"))
}

impl Session<'_> {
    /// Counts a point that passes with a visible miss, and says whether to look for a better one.
    fn defers(&mut self, run: &Run<'_>) -> bool {
        let (first, count) = self.deferred.get_or_insert((run.iterations, 0));
        *count += 1;
        *count <= MOST_DEFERRALS
            && run.iterations
                < (2 * *first + DEFERRED_ITERATIONS).min(run.settings.iteration_budget() / 2)
    }
}

/// The factor of the Hessian, if no column is near the span of the others or has next to none of
/// its usual `curvature`. The entries of the residual then tell all that the correction would.
fn independent(metric: &[f64], curvature: &[f64]) -> Option<Cholesky> {
    let (mut factor, order) = (Cholesky::default(), curvature.len());
    super::serially(|| factor.factorize(order, |out| out.copy_from_slice(metric))).ok()?;
    let keeps = |j: usize| {
        let at = j * (order + 1);
        factor.lower()[at].powi(2) >= INDEPENDENT * metric[at].max(curvature[j])
    };
    (0..order).all(keeps).then_some(factor)
}

/// One round of the test.
fn evaluate(
    session: &mut Session<'_>,
    candidate: &Candidate<'_>,
    test: Test,
    lengths: &[f64],
    run: &mut Run<'_>,
) -> Result<Found, Halt> {
    let total = if test.corrects { session.total(run)? } else { None };
    let (Session { team, layout, g, .. }, Candidate { x, z, .. }) = (session, candidate);
    let (len, size, shares) = (x.len(), z.len(), layout.coupling == Coupling::Sharing);
    let of_g = super::serially(|| Share::new(g, &layout.shape, z, candidate.pairs.clone(), test));
    let mut of_g = raise_together(run, of_g.map(Some))?;

    // In a sharing problem, each block pulls the columns of `g` back through its own map.
    let none = Columns::new(size);
    let prices = of_g.as_ref().map_or(&none, |share| &share.columns);
    let shared = [&prices.residual[..], &prices.squares];
    let given = layout.deal_together(&[x, lengths], if shares { &shared } else { &[] });
    let round = team.ask(&Step::Test(test), &given, run);
    let round = raise_together(run, round)?;
    let matrix = if test.corrects { triangle(len) } else { 0 };
    let mut sums = layout.gather(&round, Scalars::LEN + matrix, (3, 2 * usize::from(shares)));
    let mut point = Point::agreed(layout, z.clone(), f64::NAN);
    if shares {
        let images =
            round.owns().zip(&layout.spans).map(|(own, rows)| &own[own.len() - rows.len()..]);
        layout.join(images, &mut point.b);
        point.price = prices.residual.iter().map(|price| price * test.scale).collect();
        (point.y, point.x) = (layout.copies(&point.price), layout.deal_variables(x));
    } else {
        layout.join(round.owns(), &mut point.y);
        splitsolve_linalg::vector::scale(-test.scale, &mut point.y);
    }
    run.sum(&mut sums)?;
    let Some(of_g) = &mut of_g else { unreachable!("a failure ends the exchange above") };

    let (packed, rest) = sums[Scalars::LEN..].split_at(matrix);
    let vector = |k: usize| rest[k * len..][..len].to_vec();
    let (mut columns, mut curvature) =
        (Columns { residual: vector(0), squares: vector(1) }, vector(2));
    let sizes: Vec<f64> = x.iter().map(|x| x.abs()).collect();
    let scalars = if shares {
        let roots: Vec<f64> = rest[3 * len..].iter().map(|square| square.sqrt()).collect();
        super::serially(|| of_g.scalars(&roots[..size], &roots[size..]))
    } else {
        axpy(1.0, &of_g.columns.residual, &mut columns.residual);
        axpy(1.0, &of_g.columns.squares, &mut columns.squares);
        axpy(1.0, &of_g.curvature, &mut curvature);
        super::serially(|| of_g.scalars(&sizes, lengths))
    };
    let mut scalars = raise_together(run, scalars)?;
    scalars.add(&sums);
    let Scalars { mut totals, violation, rows, missed } = scalars;
    totals.sensitivity += columns.sensitivity(&sizes, test.scale);

    let (errors, mut corrected) = (columns.errors().typical(), 0.0);
    if test.corrects {
        let size = super::serially(|| -> crate::Result<_> {
            // No process may stop early here, or they would judge differently.
            let limits = splitsolve_core::Settings::default();
            let mut whole = of_g.correction_matrix(total.as_ref(), &mut Run::new(&limits))?;
            axpy(1.0, &unpack(packed, len), &mut whole);
            let whole = Part::Symmetric(Dense::new(len, len, Layout::ColumnMajor, whole)?.into());
            correction::size(vec![(whole, 1.0)], rows, &columns, test.tol, &mut || false)
        });
        corrected = raise_together(run, size)?.unwrap_or(0.0);
    }
    let unscaled: Vec<f64> = columns.residual.iter().map(|r| r * test.scale).collect();
    let curvature = Some(Diagonal::PerEntry(curvature)).filter(Diagonal::is_positive);
    let optimality = Optimality {
        totals,
        drift: Drift::new(&unscaled, x, curvature.as_ref()),
        primal: candidate.primal,
        dual: residual(norm2(&unscaled), errors),
        entrywise: errors.max(violation.worst()).max(corrected),
    };
    Ok(Found { optimality, columns, rows, violation: violation.worst(), missed, point })
}
