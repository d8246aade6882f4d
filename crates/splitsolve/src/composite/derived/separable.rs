//! A sum of functions of disjoint slices of a vector.

use std::ops::Range;

use splitsolve_linalg::operators::grid_size;

use super::rules::nested_name;
use crate::Result;
use crate::composite::Proximal;
use crate::functions::{
    Function, Objective, Piece, Pieces, Program, Properties, QuadraticForm, Step, Term, Workspace,
};

/// `f1(x1) + f2(x2) + ...`, where the vector `x` joins arrays of the given shapes end to end.
pub fn separable_sum(parts: Vec<(Objective, Vec<usize>)>) -> Result<Objective> {
    let (mut checked, mut len) = (Vec::new(), 0);
    for (objective, shape) in parts {
        let entries = len..len + grid_size(&shape)?;
        len = entries.end;
        checked.push(Slice { objective: objective.on(&shape)?, shape, entries });
    }
    grid_size(&[len])?;
    let longest = checked.iter().map(|part| part.objective.to_string()).max_by_key(String::len);
    let name = nested_name("SeparableSum", &(longest.unwrap_or_default() + ", ..."))?;
    Ok(Objective::new(Separable { properties: properties(&checked), parts: checked, name, len }))
}

struct Slice {
    objective: Objective,
    shape: Vec<usize>,
    entries: Range<usize>,
}

struct Separable {
    parts: Vec<Slice>,
    properties: Properties,
    name: String,
    len: usize,
}

impl Slice {
    /// Its term, if it is one entrywise function of the slice itself.
    fn entrywise(&self) -> Option<&Term> {
        let [term] = self.objective.terms() else { return None };
        (term.operator.is_none() && term.function.properties().entrywise).then_some(term)
    }
}

/// What is known about the sum of these parts.
fn properties(parts: &[Slice]) -> Properties {
    let all = |holds: fn(&Term) -> bool| {
        parts.iter().all(|part| part.objective.terms().iter().all(holds))
    };
    Properties {
        convex: parts.iter().all(|part| part.objective.is_convex()),
        set: all(|term| term.function.properties().set),
        nonnegative: all(|term| term.function.properties().nonnegative),
        restricted: !all(|term| !term.function.properties().restricted),
        logarithmic: !all(|term| !term.function.properties().logarithmic),
        entrywise: parts.iter().all(|part| part.entrywise().is_some()),
        entry_steps: all(|term| term.function.properties().entry_steps),
        piecewise_quadratic: all(|term| term.properties().piecewise_quadratic),
        conic: all(|term| term.properties().can_be_lowered()),
        ..Properties::NONCONVEX
    }
}

impl Function for Separable {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn properties(&self) -> Properties {
        self.properties
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        let mut total = 0.0;
        for Slice { objective, shape, entries } in &self.parts {
            for term in objective.terms().iter().filter(|term| !term.vanishes()) {
                total += term.value(&x[entries.clone()], shape)?;
            }
        }
        Ok(total)
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], work: &mut Workspace) -> Result<()> {
        let proxes: &mut Vec<Proximal> = work.keep_with(|_| {
            self.parts.iter().map(|part| Proximal::new(&part.objective, &part.shape)).collect()
        })?;
        for (Slice { entries, .. }, prox) in self.parts.iter().zip(proxes) {
            let step = match step {
                Step::PerEntry(steps) => Step::PerEntry(&steps[entries.clone()]),
                uniform => uniform,
            };
            prox.apply(&v[entries.clone()], step, &mut x[entries.clone()])?;
        }
        Ok(())
    }

    fn shape(&self) -> Option<Vec<usize>> {
        Some(vec![self.len])
    }

    fn quadratic(&self) -> Option<QuadraticForm> {
        let (mut curvature, mut slope) = (Vec::new(), Vec::new());
        for part in &self.parts {
            // An offset would add a constant, which a form cannot hold.
            let term = part.entrywise().filter(|term| term.offset.is_none())?;
            let form = term.function.quadratic()?;
            curvature.extend((0..part.entries.len()).map(|i| term.weight * form.curvature.at(i)));
            slope.extend((0..part.entries.len()).map(|i| term.weight * form.slope.at(i)));
        }
        Some(QuadraticForm { curvature: curvature.into(), slope: slope.into(), hessian: None })
    }

    fn pieces(&self, entry: usize, weight: f64) -> Pieces {
        let part = &self.parts[self.parts.partition_point(|part| part.entries.end <= entry)];
        let Some(term) = part.entrywise() else { return [None, None] };
        let entry = entry - part.entries.start;
        let offset = term.offset.as_ref().map_or(0.0, |offset| offset[entry]);
        let shifted = |piece: Piece| Piece { kink: piece.kink + offset, ..piece };
        term.function.pieces(entry, weight * term.strength()).map(|piece| piece.map(shifted))
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, weight: f64) {
        let first = program.copies(rows).start;
        for Slice { objective, entries, .. } in &self.parts {
            lower_sum(objective, program, first + entries.start..first + entries.end, weight);
        }
    }
}

/// Adds `weight` times the objective of these variables to the program.
pub(super) fn lower_sum(
    objective: &Objective,
    program: &mut Program,
    variables: Range<usize>,
    weight: f64,
) {
    for mut term in objective.terms().iter().filter(|term| !term.vanishes()).cloned() {
        term.weight *= weight;
        term.lower(program, variables.clone());
    }
}
