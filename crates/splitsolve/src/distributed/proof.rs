//! [Certificates](crate::composite::optimality::certificate) of the whole sum, gathered from the
//! blocks. On an infeasible problem the multipliers run off along a ray, and on an unbounded one
//! the point does.

use splitsolve_core::{Halt, Run};
use splitsolve_linalg::structured::Diagonal;
use splitsolve_linalg::vector::{axpy, scale};

use super::Coupling;
use super::agent::Step;
use super::session::{Point, Session};
use super::share::{Rays, recession};
use super::team::raise_together;
use super::verdict::Candidate;
use crate::composite::optimality::Columns;
use crate::composite::optimality::certificate::{self, NEGLIGIBLE, Separation};

/// A sum below this share of its terms is zero, as the other rows of a certificate are.
const CANCELLED: f64 = 1e-6;

/// A point whose multipliers prove the problem infeasible, if the growth of each term's since the
/// last call does. `sizes` are those of the multipliers and of the point, under the penalty.
pub(super) fn of_infeasibility(
    session: &mut Session<'_>,
    Candidate { x, z, pairs, .. }: &Candidate<'_>,
    rays: &mut Rays,
    sizes: (f64, f64),
    run: &mut Run<'_>,
) -> Result<Option<Point>, Halt> {
    let Session { team, layout, g, .. } = session;
    let (len, shares) = (x.len(), layout.coupling == Coupling::Sharing);
    rays.note(pairs);
    for (attempt, negligible) in NEGLIGIBLE.into_iter().enumerate() {
        let cut = (negligible, sizes);
        let of_g = super::serially(|| rays.separation((g, &layout.shape), pairs.clone(), cut));
        let of_g = of_g.map(|own| Some(([own.support, own.terms], own.columns)));
        let (mut support, prices) =
            raise_together(run, of_g)?.unwrap_or(([0.0; 2], Columns::new(z.len())));
        let shared = [&prices.residual[..], &prices.squares];
        let given = layout.deal_together(&[], if shares { &shared } else { &[] });
        let round = team.ask(&Step::Separate { cut, is_fresh: attempt == 0 }, &given, run);
        let round = raise_together(run, round)?;
        let mut sums = layout.gather(&round, 2, (2, 0));
        run.sum(&mut sums)?;
        axpy(1.0, &sums[..2], &mut support);
        let mut columns =
            Columns { residual: sums[2..][..len].to_vec(), squares: sums[2 + len..].to_vec() };
        let mut point = Point::agreed(layout, z.clone(), f64::NAN);
        if shares {
            point.price = prices.residual;
        } else {
            axpy(1.0, &prices.residual, &mut columns.residual);
            axpy(1.0, &prices.squares, &mut columns.squares);
            layout.join(round.owns(), &mut point.y);
            scale(-1.0, &mut point.y);
        }
        let whole =
            Separation { proof: Vec::new(), support: support[0], terms: support[1], columns };
        if whole.is_proof(x, run.settings.tol) {
            return Ok(Some(point));
        } else if !whole.is_strict(run.settings.tol) {
            break;
        }
    }
    Ok(None)
}

/// A point that is a direction along which the objective falls without bound, if `ray` is near one.
pub(super) fn of_unboundedness(
    session: &mut Session<'_>,
    Candidate { x, pairs, .. }: &Candidate<'_>,
    ray: &[f64],
    run: &mut Run<'_>,
) -> Result<Option<Point>, Halt> {
    let Session { team, layout, g, curvatures, .. } = session;
    let (size, shares) = (layout.size(), layout.coupling == Coupling::Sharing);
    let units =
        if shares { Diagonal::Uniform(1.0) } else { Diagonal::PerEntry(curvatures.clone()) };
    let mut slope = |direction: &[f64]| -> Result<Option<(f64, f64)>, Halt> {
        let round = team.ask(&Step::Recede, &layout.deal_variables(direction), run);
        let round = raise_together(run, round)?;
        let mut sums = layout.gather(&round, 3, (0, 2 * usize::from(shares)));
        run.sum(&mut sums)?;
        let mut image = direction.to_vec();
        if shares {
            // Where the blocks' shares cancel, the sum stands still.
            let moves = |(sum, square): (&f64, &f64)| {
                if sum.abs() > CANCELLED * square.sqrt() { *sum } else { 0.0 }
            };
            image = sums[3..].iter().zip(&sums[3 + size..]).map(moves).collect();
        }
        let of_g = super::serially(|| recession((g, &layout.shape), pairs.clone(), &image));
        let mut of_g = raise_together(run, of_g)?;
        axpy(1.0, &sums[..3], &mut of_g);
        Ok((of_g[2] == 0.0).then_some((of_g[0], of_g[1])))
    };
    let mut halt = None;
    let slope = |direction: &[f64]| match halt {
        Some(_) => Ok(None),
        None => Ok(slope(direction).unwrap_or_else(|why| halt.replace(why).and(None))),
    };
    let found = certificate::of_unboundedness(slope, ray, (&units, units.square(x).sqrt()))?;
    halt.map_or(Ok(()), Err)?;
    Ok(found.map(|direction| match shares {
        true => Point {
            x: layout.deal_variables(&direction),
            ..Point::agreed(layout, vec![0.0; size], f64::NAN)
        },
        false => Point::agreed(layout, direction, f64::NAN),
    }))
}
