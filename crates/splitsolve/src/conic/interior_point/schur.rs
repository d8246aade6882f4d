//! What a semidefinite cone adds to the variables' block: the traces of `A_p S⁻¹ A_q Y`, where
//! `A_p` is the matrix that variable `p` multiplies.

use std::ops::Range;

use splitsolve_linalg::packed::{pack_symmetric, packed_weight, triangle};
use splitsolve_linalg::product::{self, View, ViewMut, Write};
use splitsolve_linalg::{Sparse, Stop, vector};

use super::assembly::Assembly;

/// Pairs of entries between questions whether to stop: a few milliseconds' worth.
const POLL_PERIOD: usize = 1 << 20;

/// The term `weight (E_ij + E_ji)` of a variable's matrix.
#[derive(Clone, Copy, Debug)]
struct Term {
    i: u32,
    j: u32,
    weight: f64,
}

#[derive(Debug)]
struct Variable {
    column: usize,
    /// Its terms, and its packed entries.
    entries: Range<usize>,
    /// The rows of its matrix that are not zero, if a dense product is the cheaper way.
    dense_rows: Option<Vec<u32>>,
}

/// The cone's variables, fullest first, so that each meets only sparser ones.
#[derive(Debug)]
pub(super) struct Schur {
    order: usize,
    variables: Vec<Variable>,
    terms: Vec<Term>,
    places: Vec<u32>,
    values: Vec<f64>,
}

impl Schur {
    /// For the cone that takes these `rows` of `a`, which is stored by rows.
    pub(super) fn new(a: &Sparse<'_>, rows: Range<usize>, order: usize) -> Self {
        let mut entries = Vec::new();
        for (place, (row, (i, j))) in rows.zip(triangle(order)).enumerate() {
            let (columns, values) = a.lane(row);
            let weight = 0.5 * packed_weight(i, j);
            entries.extend(columns.iter().zip(values).map(|(&column, &value)| {
                (
                    column,
                    place as u32,
                    value,
                    Term { i: i as u32, j: j as u32, weight: weight * value },
                )
            }));
        }
        entries.sort_by_key(|entry| entry.0);
        let mut groups: Vec<_> = entries.chunk_by(|a, b| a.0 == b.0).collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
        let (variables, terms, places, values) = Default::default();
        let mut schur = Self { order, variables, terms, places, values };
        for group in groups {
            let mut rows: Vec<u32> =
                group.iter().flat_map(|entry| [entry.3.i, entry.3.j]).collect();
            rows.sort_unstable();
            rows.dedup();
            let (start, left) = (schur.terms.len(), entries.len() - schur.terms.len());
            // In indexed multiply-adds: a pair of terms takes three, and the product runs 20 as one.
            let by_product =
                order * order * (20 + rows.len()) / 20 + order * group.len() + left + 200;
            let dense_rows = (by_product < 3 * group.len() * left).then_some(rows);
            let (column, entries) = (group[0].0 as usize, start..start + group.len());
            schur.variables.push(Variable { column, entries, dense_rows });
            schur.places.extend(group.iter().map(|entry| entry.1));
            schur.values.extend(group.iter().map(|entry| entry.2));
            schur.terms.extend(group.iter().map(|entry| entry.3));
        }
        schur
    }

    /// Adds every trace, given `S⁻¹` and `Y` whole and three square workspaces.
    pub(super) fn assemble(
        &self,
        matrices: (&[f64], &[f64]),
        work: &mut [Vec<f64>; 3],
        assembly: &mut Assembly,
        stop: Stop<'_>,
    ) {
        let mut unpolled = 0;
        for (at, variable) in self.variables.iter().enumerate() {
            let (terms, others) = (&self.terms[variable.entries.clone()], &self.variables[at..]);
            if let Some(rows) = &variable.dense_rows {
                let packed = self.product(terms, rows, matrices, work);
                for Variable { column, entries, .. } in others {
                    let (places, values) =
                        (&self.places[entries.clone()], &self.values[entries.clone()]);
                    assembly.add(
                        variable.column,
                        *column,
                        vector::sparse_dot(places, values, packed),
                    );
                }
            } else {
                for Variable { column, entries, .. } in others {
                    let trace = self.trace(terms, &self.terms[entries.clone()], matrices);
                    assembly.add(variable.column, *column, trace);
                }
            }
            unpolled += terms.len() * self.terms.len();
            if unpolled > POLL_PERIOD {
                unpolled = 0;
                if stop() {
                    return;
                }
            }
        }
    }

    /// The packed symmetric part of `S⁻¹ A_p Y`, from the `rows` of `A_p` alone.
    fn product<'a>(
        &self,
        terms: &[Term],
        rows: &[u32],
        (s_inverse, y): (&[f64], &[f64]),
        [left, right, whole]: &'a mut [Vec<f64>; 3],
    ) -> &'a [f64] {
        let n = self.order;
        let column = |at: u32| at as usize * n..(at as usize + 1) * n;
        rows.iter().for_each(|&row| whole[column(row)].fill(0.0));
        for &Term { i, j, weight } in terms {
            vector::axpy(weight, &y[column(i)], &mut whole[column(j)]);
            vector::axpy(weight, &y[column(j)], &mut whole[column(i)]);
        }
        for (at, &row) in (0..).zip(rows) {
            left[column(at)].copy_from_slice(&s_inverse[column(row)]);
            right[column(at)].copy_from_slice(&whole[column(row)]);
        }
        let [first, second] = [&*left, &*right].map(|factor| View::columns(factor, n, rows.len()));
        product::multiply(
            ViewMut::columns(whole, n, n),
            Write::Replace,
            1.0,
            first,
            second.transposed(),
        );
        pack_symmetric(whole, n, left);
        left
    }

    /// The trace of `A_p S⁻¹ A_q Y`, term by term.
    #[inline]
    fn trace(&self, terms: &[Term], others: &[Term], (s_inverse, y): (&[f64], &[f64])) -> f64 {
        let mut sum = 0.0;
        for term in terms {
            let (i, j) = (term.i as usize * self.order, term.j as usize * self.order);
            for other in others {
                let (k, l) = (other.i as usize, other.j as usize);
                let pairs = s_inverse[i + k] * y[j + l]
                    + s_inverse[i + l] * y[j + k]
                    + s_inverse[j + k] * y[i + l]
                    + s_inverse[j + l] * y[i + k];
                sum += term.weight * other.weight * pairs;
            }
        }
        sum
    }
}
