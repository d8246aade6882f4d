//! The test row by row, for a sum whose terms are all in one process.

use super::correction::Effort;
use super::{Columns, Drift, EntryErrors, Optimality, TermPoint, Totals, correction, row_squares};
use crate::Result;

impl Optimality {
    /// Refines statistics that were taken by norms, from all the terms' `points`. `x` is the user's
    /// variable, and `sizes` is `|x|` as far as it is trusted. With an `effort` it also computes the
    /// [`correction`]. `summary` makes one error of those of the dual residual's entries.
    pub fn examine(
        &mut self,
        points: &mut [TermPoint],
        (x, sizes): (&[f64], &[f64]),
        tol: f64,
        summary: fn(EntryErrors) -> f64,
        mut effort: Option<Effort<'_>>,
    ) -> Result<()> {
        let (by_norms, mut scale) = (self.totals, self.totals.scale(tol));
        let sum = |points: &[TermPoint], sensitivity: f64| {
            let mut totals = Totals::default();
            points.iter().for_each(|point| totals += point.totals);
            totals.sensitivity = sensitivity.min(by_norms.sensitivity);
            totals.magnitude = by_norms.magnitude;
            if by_norms.from_zero > tol {
                totals.from_zero = by_norms.from_zero;
            }
            totals
        };
        if by_norms.from_zero <= tol {
            for point in points.iter_mut() {
                point.measure_from_zero(&row_squares(point.term.operator.as_ref(), sizes)?, tol)?;
            }
            self.totals = sum(points, by_norms.sensitivity);
            if self.totals.from_zero <= tol {
                return Ok(());
            }
        }
        let mut weigh = |scale: f64| -> Result<(Columns, f64, f64)> {
            points.iter_mut().for_each(|point| point.weigh(scale, tol));
            let columns = Columns::of(points, sizes.len(), scale)?;
            let sensitivity = columns.sensitivity(sizes, scale);
            Ok((columns, sensitivity, sum(points, sensitivity).scale(tol)))
        };
        scale = if scale.is_normal() { scale } else { 1.0 };
        let (mut columns, mut sensitivity, own_scale) = weigh(scale)?;
        // An outlying cell makes norms overrate the rounding.
        if own_scale.is_normal() && 2.0 * own_scale < scale {
            scale = own_scale;
            (columns, sensitivity, _) = weigh(scale)?;
        }
        let (lengths, mut misses) = (columns.lengths(sizes), EntryErrors::default());
        for point in points.iter_mut().filter(|point| point.is_constraint()) {
            misses += point.violation(
                &row_squares(point.term.operator.as_ref(), &lengths)?,
                by_norms.magnitude,
            )?;
        }
        (self.totals, self.entrywise) = (sum(points, sensitivity), misses.worst());
        if matches!(self.drift, Drift::Bound(_)) {
            return Ok(());
        }

        if let Some(Effort::Factor(stop)) = &mut effort
            && self.totals.outside == 0.0
            && columns.errors().typical() <= tol
            && let Some(drift) = correction::bound(points, &columns, (scale, tol), stop)?
            && self.totals.slack + drift <= tol * self.totals.scale(tol)
        {
            self.drift = Drift::Bound(drift);
            return Ok(());
        }

        let mut dual_error = |points: &[TermPoint], columns: &Columns| -> Result<f64> {
            let error =
                summary(columns.errors()).max(correction::along(x, points, columns, scale)?);
            let Some(effort) = effort.as_mut().filter(|_| error <= tol) else { return Ok(error) };
            let rows = correction::rows(points);
            let parts = correction::parts(points, sizes.len(), (scale, tol), rows)?;
            Ok(error.max(match effort {
                Effort::Factor(stop) => {
                    correction::size(parts, rows, columns, tol, stop)?.unwrap_or(0.0)
                }
                Effort::Products(steps, stop) => {
                    correction::least_size(&parts, rows, columns, *steps, stop)?
                }
            }))
        };
        let mut error = dual_error(points, &columns)?;
        if error > tol && points.iter_mut().fold(false, |any, p| p.drop_vanishing(scale, tol) | any)
        {
            let without = dual_error(points, &Columns::of(points, sizes.len(), scale)?)?;
            if without < error {
                (error, self.totals) = (without, sum(points, sensitivity));
            }
        }
        self.entrywise = self.entrywise.max(error);
        Ok(())
    }
}
