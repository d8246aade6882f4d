//! Which entries of the shared vector each block touches.

use std::ops::Range;

use splitsolve_linalg::operators::grid_size;

use super::agent::Note;
use super::{Coupling, Numbers, Round};
use crate::functions::Objective;
use crate::{Error, Result};

/// The rows of the constraint in this process: for each block, one for each entry that it touches.
pub(super) struct Layout {
    pub coupling: Coupling,
    /// The shape of the shared vector.
    pub shape: Vec<usize>,
    /// The entry of the shared vector behind each row.
    pub entries: Vec<usize>,
    /// The rows of each of this process's blocks.
    pub spans: Vec<Range<usize>>,
    /// For each of those blocks, its entries of the whole variable: of the agreed point, or of the
    /// blocks' own variables end to end.
    pub variables: Vec<Vec<usize>>,
    /// How many blocks, in all processes, touch each entry.
    pub counts: Vec<f64>,
    /// The blocks of all processes, and those among them that are here.
    pub notes: Vec<Note>,
    pub local: Range<usize>,
}

impl Layout {
    /// From the blocks of each process. Every process comes to the same layout or the same error.
    pub fn new(
        coupling: Coupling,
        processes: Vec<Vec<(String, Note)>>,
        rank: usize,
        g: &Objective,
    ) -> Result<Self> {
        let first = processes[..rank].iter().map(Vec::len).sum();
        let local = first..first + processes[rank].len();
        let blocks: Vec<_> = processes.into_iter().flatten().collect();
        if blocks.is_empty() {
            return Err(Error::invalid("fs must hold at least one function"));
        }
        let shape = shared_shape(&blocks, g)?;
        let size = grid_size(&shape)?;
        let whole = blocks.iter().filter(|(_, note)| note.variables.is_none()).count();
        let mut counts = vec![whole as f64; size];
        for (name, note) in &blocks {
            if note.width.is_some() && coupling == Coupling::Consensus {
                return Err(Error::invalid(format!("{name} has a map, which only sharing takes")));
            }
            for &j in note.variables.iter().flatten() {
                let beyond = || Error::invalid(format!("{name} lists variable {j} of only {size}"));
                *counts.get_mut(j).ok_or_else(beyond)? += 1.0;
            }
        }
        if let Some(j) = counts.iter().position(|&count| count == 0.0) {
            return Err(Error::invalid(format!("no block lists variable {j}")));
        }
        let notes: Vec<Note> = blocks.into_iter().map(|(_, note)| note).collect();
        let (mut entries, mut spans) = (Vec::new(), Vec::new());
        for note in &notes[local.clone()] {
            let start = entries.len();
            match &note.variables {
                Some(variables) => entries.extend(variables),
                None => entries.extend(0..size),
            }
            spans.push(start..entries.len());
        }
        let mut layout =
            Self { coupling, shape, entries, spans, variables: Vec::new(), counts, notes, local };
        let mut end: usize = layout.widths().take(first).sum();
        let own = layout.spans.iter().zip(layout.widths().skip(first)).map(|(span, width)| {
            end += width;
            match coupling {
                Coupling::Consensus => layout.entries[span.clone()].to_vec(),
                Coupling::Sharing => (end - width..end).collect(),
            }
        });
        layout.variables = own.collect();
        Ok(layout)
    }

    /// The length of the whole variable.
    pub fn unknowns(&self) -> usize {
        match self.coupling {
            Coupling::Consensus => self.size(),
            Coupling::Sharing => self.widths().sum(),
        }
    }

    /// Each block's entries of `whole`.
    pub fn deal_variables(&self, whole: &[f64]) -> Vec<Numbers> {
        self.deal_together(&[whole], &[])
    }

    /// For each block, its entries of some vectors like the whole variable, and then of some like
    /// the shared vector.
    pub fn deal_together(&self, whole: &[&[f64]], shared: &[&[f64]]) -> Vec<Numbers> {
        let own = |(variables, span): (&Vec<usize>, &Range<usize>)| {
            let whole = whole.iter().flat_map(|vector| variables.iter().map(|&j| vector[j]));
            let entries = &self.entries[span.clone()];
            let shared = shared.iter().flat_map(|vector| entries.iter().map(|&j| vector[j]));
            Numbers(whole.chain(shared).collect())
        };
        self.variables.iter().zip(&self.spans).map(own).collect()
    }

    /// The reverse: the `len` sums of a round, and then so many vectors of each kind, added up over
    /// this process's blocks.
    pub fn gather(
        &self,
        round: &Round<Note>,
        len: usize,
        (whole, shared): (usize, usize),
    ) -> Vec<f64> {
        let (mut sums, unknowns) = (round.sums.0.clone(), self.unknowns());
        sums.resize(len + whole * unknowns + shared * self.size(), 0.0);
        for ((own, variables), span) in round.owns().zip(&self.variables).zip(&self.spans) {
            let (mut own, mut start) = (own.iter(), len);
            for k in 0..whole + shared {
                let (entries, size) = match k < whole {
                    true => (&variables[..], unknowns),
                    false => (&self.entries[span.clone()], self.size()),
                };
                entries.iter().zip(&mut own).for_each(|(&j, term)| sums[start + j] += term);
                start += size;
            }
        }
        sums
    }

    /// The length of the shared vector.
    pub fn size(&self) -> usize {
        self.counts.len()
    }

    pub fn rows(&self) -> usize {
        self.entries.len()
    }

    /// The length of each block's own variable, in all processes.
    pub fn widths(&self) -> impl Iterator<Item = usize> + Clone {
        let listed = |note: &Note| note.variables.as_ref().map(Vec::len);
        self.notes.iter().map(move |note| note.width.or(listed(note)).unwrap_or(self.size()))
    }

    /// Each row's entry of `shared`.
    pub fn copies(&self, shared: &[f64]) -> Vec<f64> {
        self.entries.iter().map(|&j| shared[j]).collect()
    }

    /// Writes the sum of `term(row)` over the rows of each entry.
    pub fn collect(&self, term: impl Fn(usize) -> f64, sums: &mut [f64]) {
        sums.fill(0.0);
        self.entries.iter().enumerate().for_each(|(row, &j)| sums[j] += term(row));
    }

    /// Each block's part of `rows`.
    pub fn deal(&self, rows: &[f64]) -> Vec<Numbers> {
        self.spans.iter().map(|span| rows[span.clone()].into()).collect()
    }

    /// Writes the start of each block's answer to its rows.
    pub fn join<'a>(&self, answers: impl Iterator<Item = &'a [f64]>, rows: &mut [f64]) {
        for (span, own) in self.spans.iter().zip(answers) {
            rows[span.clone()].copy_from_slice(&own[..span.len()]);
        }
    }
}

fn shared_shape(blocks: &[(String, Note)], g: &Objective) -> Result<Vec<usize>> {
    let of_g = g.shape()?;
    let stated = blocks.iter().map(|(name, note)| (name.as_str(), &note.shape));
    let mut known: Option<(&str, &Vec<usize>)> = None;
    for (name, shape) in stated.chain([("g", &of_g)]).filter_map(|(n, s)| Some((n, s.as_ref()?))) {
        match known {
            Some((first, other)) if grid_size(other)? != grid_size(shape)? => {
                return Err(Error::invalid(format!(
                    "{name} takes a variable of shape {shape:?}, but {first} one of {other:?}"
                )));
            }
            Some((_, other)) if other.len() >= shape.len() => {}
            _ => known = Some((name, shape)),
        }
    }
    let listed = || blocks.iter().flat_map(|(_, note)| note.variables.iter().flatten());
    match (known, listed().max()) {
        (Some((_, shape)), _) => Ok(shape.clone()),
        // More entries than were listed leave one out, which the caller reports.
        (None, Some(&last)) if last < 2 * listed().count() => Ok(vec![last + 1]),
        (None, Some(last)) => {
            Err(Error::invalid(format!("variable {last} is listed, but most before it are not")))
        }
        (None, None) => Err(Error::invalid(
            "no function fixes the size of the variable: give one of them data, or list variables",
        )),
    }
}
