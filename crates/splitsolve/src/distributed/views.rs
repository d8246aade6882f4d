//! The blocks' terms as terms of one variable: the agreed point, or the blocks' own end to end.

use std::ops::Range;

use splitsolve_linalg::{Layout, Sparse};

use super::agent::Placement;
use crate::Result;
use crate::composite::separable_sum;
use crate::functions::{Objective, Term};
use crate::operators::Operator;

/// Each term of a sum costs memory and time for every variable. So beyond this many blocks that
/// touch only some variables, terms of one kind are merged.
const MOST_SEPARATE_BLOCKS: usize = 16;

/// A block, and the entries of the whole variable that are its own, unless all are.
pub(super) type View<'a> = (Placement<'a>, Option<&'a [usize]>);

/// A term of the whole sum, and some of its rows.
type Place = (usize, Range<usize>);

/// The sum of the blocks' functions.
pub(super) struct WholeSum {
    pub objective: Objective,
    /// For each term of each block, where `objective` holds it, unless it vanishes.
    pub places: Vec<Vec<Option<Place>>>,
}

/// Terms with the same properties, as one function of their arguments end to end.
#[derive(Default)]
struct Merged {
    parts: Vec<(Objective, Vec<usize>)>,
    triplets: Vec<(usize, usize, f64)>,
    offset: Vec<f64>,
}

impl Merged {
    /// Takes a term of these `entries`, which have this shape, and returns its rows.
    fn push(&mut self, term: &Term, entries: &[usize], shape: &[usize]) -> Result<Range<usize>> {
        let (first, argument) = (self.offset.len(), term.argument_shape(shape));
        let operator = term.operator.clone().map_or_else(|| Operator::identity(shape), Ok)?;
        let operator = operator.written_down()?;
        for (row, col, value) in operator.entries().iter().flat_map(Sparse::entries) {
            self.triplets.push((first + row, entries[col], value));
        }
        self.offset.extend(term.offset.as_deref().unwrap_or_default());
        self.offset.resize(first + operator.rows(), 0.0);
        let mut bare = term.clone();
        (bare.operator, bare.offset) = (None, None);
        self.parts.push((bare.into(), argument));
        Ok(first..self.offset.len())
    }

    fn into_objective(self, size: usize) -> Result<Objective> {
        let rows = self.offset.len();
        let matrix = Sparse::from_triplets(rows, size, Layout::RowMajor, &self.triplets)?;
        separable_sum(self.parts)?.shifted(self.offset, &[rows])?.of(matrix)
    }
}

impl WholeSum {
    /// The sum of these blocks, on a variable of `size` entries.
    pub fn new(views: &[View<'_>], size: usize) -> Result<Self> {
        let merges = views.iter().filter(|view| view.1.is_some()).count() > MOST_SEPARATE_BLOCKS;
        let kind = |term: &Term| (term.function.properties(), term.function.quadratic().is_some());
        let (mut kinds, mut merged) = (Vec::new(), Vec::new());
        for (own, _) in views.iter().filter(|view| merges && view.1.is_some()) {
            for term in own.f.terms().iter().filter(|term| !term.vanishes()) {
                if !kinds.contains(&kind(term)) {
                    kinds.push(kind(term));
                    merged.push(Merged::default());
                }
            }
        }
        let (mut separate, mut places) = (Objective::default(), Vec::new());
        for (Placement { f, shape, .. }, entries) in views {
            let mut own = Vec::new();
            for term in f.terms() {
                let index = kinds.iter().position(|known| *known == kind(term));
                own.push(match (entries, index) {
                    _ if term.vanishes() => None,
                    (Some(entries), Some(index)) => {
                        Some((index, merged[index].push(term, entries, shape)?))
                    }
                    _ => {
                        let mut whole = Objective::from(term.clone());
                        if let Some(entries) = entries {
                            let picking = Operator::picking(entries, size)?;
                            whole = whole.of(picking.reshaped(&[size], shape)?)?;
                        }
                        let index = merged.len() + separate.terms().len();
                        separate = separate + whole;
                        Some((index, 0..term.argument_shape(shape).iter().product()))
                    }
                });
            }
            places.push(own);
        }
        let mut objective = Objective::default();
        for merged in merged {
            objective = objective + merged.into_objective(size)?;
        }
        Ok(Self { objective: objective + separate, places })
    }
}
