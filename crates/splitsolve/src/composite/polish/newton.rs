//! The linear system of a Newton step: `P dx + K'dy = -r` and `dy = W K dx + h`, with `W` diagonal.
//!
//! Eliminating `dy` gives ADMM's own matrix `P + K'WK`, with a weight for each row. Where `P` is
//! diagonal and the rows are few, `dx` is eliminated instead. That is smaller, and it stays
//! accurate as the weights of pinned rows go to infinity, which trend filtering needs.

use std::ops::Range;

use splitsolve_core::{Halt, Run};
use splitsolve_linalg::operators::{Operator, Structure};
use splitsolve_linalg::structured::{Diagonal, NormalSystem, Part};
use splitsolve_linalg::vector::axpy;
use splitsolve_linalg::{Dense, Layout, Matrix};

use crate::Result;
use crate::composite::split::{Split, factorizing};

/// The weight of a row with no piece: nothing, but with a finite reciprocal.
pub(super) const NO_WEIGHT: f64 = 1e-250;

/// Some consecutive rows of `K`.
pub(super) struct Rows {
    pub(super) operator: Operator,
    pub(super) range: Range<usize>,
    /// Whether each reads one entry of `x`, so that it adds only to the diagonal.
    pub(super) on_entries: bool,
}

pub(super) struct Newton {
    pub(super) groups: Vec<Rows>,
    /// The parts of `P`, each with its weight.
    hessian: Vec<(Part, f64)>,
    /// `P`, if it is diagonal, and the transpose of the rows that are not on entries.
    dual: Option<(Diagonal, Operator)>,
    system: Option<NormalSystem>,
    /// The reciprocal of the diagonal that multiplies `dx`, if this step eliminates `dx`.
    inverse: Option<Vec<f64>>,
    columns: Vec<f64>,
}

impl Newton {
    pub(super) fn new(split: &Split, groups: Vec<Rows>) -> Result<Self> {
        let size = split.point.x.len();
        let mut hessian = Vec::new();
        for quadratic in &split.quadratics {
            if let Some(part) = quadratic.part() {
                hessian.push((formed_once(part)?, quadratic.term.weight));
            }
        }
        let coupled = groups.iter().filter(|rows| !rows.on_entries);
        let coupled: Vec<Operator> = coupled.map(|rows| rows.operator.clone()).collect();
        let count: usize = coupled.iter().map(Operator::rows).sum();
        let dual = match split.diagonal_hessian().filter(|_| (1..=size).contains(&count)) {
            Some(diagonal) => Some((diagonal, transposed_by_rows(&coupled)?)),
            None => None,
        };
        Ok(Self { groups, hessian, dual, system: None, inverse: None, columns: vec![0.0; size] })
    }

    /// Factorises the system for these weights of the rows.
    pub(super) fn factorize(
        &mut self,
        weights: &[f64],
        run: &mut Run<'_>,
    ) -> std::result::Result<(), Halt> {
        let part = |rows: &Rows| {
            Part::Gram(
                rows.operator.clone(),
                Diagonal::PerEntry(weights[rows.range.clone()].to_vec()),
            )
        };
        let (mut order, mut parts) = (self.columns.len(), self.hessian.clone());
        self.inverse = None;
        if let Some((hessian, transposed)) = &self.dual {
            let mut diagonal = hessian.clone();
            for rows in self.groups.iter().filter(|rows| rows.on_entries) {
                diagonal.add(1.0, &part(rows).diagonal()?);
            }
            // An entry that nothing weighs, such as an intercept, cannot be eliminated.
            if diagonal.values().iter().all(|&entry| entry > NO_WEIGHT.sqrt()) {
                self.inverse = Some((0..order).map(|i| 1.0 / diagonal.at(i)).collect());
                let slack = self.coupled_rows().map(|row| weights[row].recip()).collect();
                order = transposed.cols();
                let identity = Part::Gram(Operator::identity(&[order])?, Diagonal::PerEntry(slack));
                parts = vec![
                    (Part::Gram(transposed.clone(), diagonal.reciprocal()), 1.0),
                    (identity, 1.0),
                ];
            }
        }
        if self.inverse.is_none() {
            parts.extend(self.groups.iter().map(|rows| (part(rows), 1.0)));
        }
        let (parts, factors): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        self.system = Some(factorizing(run, |stop| {
            let mut system = NormalSystem::new(order, parts, stop)?;
            system.factorize(&factors, stop).map(|()| system)
        })?);
        run.profile.factorizations += 1;
        Ok(())
    }

    fn coupled_rows(&self) -> impl Iterator<Item = usize> {
        self.groups.iter().filter(|rows| !rows.on_entries).flat_map(|rows| rows.range.clone())
    }

    /// Returns `dx`, and writes `K dx` to `moves`.
    pub(super) fn solve(
        &mut self,
        r: &[f64],
        weights: &[f64],
        h: &[f64],
        moves: &mut [f64],
    ) -> Result<Vec<f64>> {
        let eliminates_x = self.inverse.is_some();
        let mut rhs: Vec<f64> = r.iter().map(|r| -r).collect();
        for rows in self.groups.iter().filter(|rows| rows.on_entries || !eliminates_x) {
            rows.operator.adjoint(&h[rows.range.clone()], &mut self.columns)?;
            axpy(-1.0, &self.columns, &mut rhs);
        }
        let mut system = self.system.take();
        let mut solve = |mut rhs: Vec<f64>| -> Result<Vec<f64>> {
            let mut solution = vec![0.0; rhs.len()];
            system
                .as_mut()
                .map(|system| system.solve(&mut rhs, &mut solution, &mut || false))
                .transpose()?;
            Ok(solution)
        };
        let dx = match (&self.inverse, &self.dual) {
            (Some(inverse), Some((_, transposed))) => {
                rhs.iter_mut().zip(inverse).for_each(|(rhs, inverse)| *rhs *= inverse);
                let mut reduced = vec![0.0; transposed.cols()];
                transposed.adjoint(&rhs, &mut reduced)?;
                self.coupled_rows()
                    .zip(0..)
                    .for_each(|(row, at)| reduced[at] += h[row] / weights[row]);
                let dy = solve(reduced)?;
                // Multiplying `K dx` by a huge weight would magnify its rounding.
                self.coupled_rows()
                    .zip(0..)
                    .for_each(|(row, at)| moves[row] = (dy[at] - h[row]) / weights[row]);
                transposed.apply(&dy, &mut self.columns)?;
                (0..rhs.len()).for_each(|i| rhs[i] -= inverse[i] * self.columns[i]);
                rhs
            }
            _ => solve(rhs)?,
        };
        self.system = system;
        for rows in self.groups.iter().filter(|rows| rows.on_entries || !eliminates_x) {
            rows.operator.apply(&dx, &mut moves[rows.range.clone()])?;
        }
        Ok(dx)
    }
}

/// A tall dense part as its product, which every step would otherwise form again.
fn formed_once(part: Part) -> Result<Part> {
    let Part::Gram(operator, _) = &part else { return Ok(part) };
    let order = operator.cols();
    if !matches!(operator.structure(), Structure::Matrix(Matrix::Dense(_)))
        || operator.rows() < order
    {
        return Ok(part);
    }
    let Some(lower) = part.multiplied_out(&mut || false)? else { return Ok(part) };
    let mut values = vec![0.0; order * order];
    lower.into_iter().for_each(|(row, col, share)| values[col * order + row] += share);
    splitsolve_linalg::product::mirror_lower(&mut values, order);
    Ok(Part::Symmetric(Dense::new(order, order, Layout::RowMajor, values)?.into()))
}

/// The transpose of the stacked operators, in the layout in which each step reads it.
fn transposed_by_rows(operators: &[Operator]) -> Result<Operator> {
    let stacked = if let [only] = operators { only.clone() } else { Operator::stack(operators)? };
    let transposed = stacked.transposed()?;
    if matches!(transposed.structure(), Structure::Matrix(Matrix::Dense(_))) {
        return Ok(transposed);
    }
    let entries = transposed.entries().map(|entries| entries.into_owned());
    Ok(entries.map_or(transposed, Operator::from))
}
