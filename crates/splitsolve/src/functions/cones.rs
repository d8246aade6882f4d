//! Curved cones, as sets.

use std::ops::Range;

use splitsolve_linalg::packed::{pack_symmetric, unpack};
use splitsolve_linalg::spectral::Vectors;
use splitsolve_linalg::vector::{norm_inf, norm2};

use super::Cone;
use super::function::indicator;
use super::projection::{PsdProjector, project_exponential, project_power, project_second_order};
use super::shape::require_shape;
use super::spectral::{decompose_symmetric, require_square};
use super::{Function, Objective, Program, Properties, Step, Workspace};
use crate::{Error, Result};

/// The set `|x[1..]|_2 <= x[0]`.
pub fn second_order_cone() -> Result<Objective> {
    Ok(Objective::new(SecondOrder))
}

struct SecondOrder;

impl Function for SecondOrder {
    fn name(&self) -> String {
        "SecondOrderCone".into()
    }

    fn properties(&self) -> Properties {
        Properties::CONIC.set()
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        Ok(indicator(norm2(&x[1..]) - x[0], x[0].abs()))
    }

    fn prox(&self, v: &[f64], _: Step<'_>, x: &mut [f64], _: &mut Workspace) -> Result<()> {
        x.copy_from_slice(v);
        project_second_order(x);
        Ok(())
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, _: f64) {
        program.cone(Cone::SecondOrder(rows.len()), rows);
    }
}

/// The set of symmetric positive semidefinite matrices.
pub fn psd_cone() -> Result<Objective> {
    Ok(Objective::new(Semidefinite))
}

struct Semidefinite;

impl Function for Semidefinite {
    fn name(&self) -> String {
        "PSDCone".into()
    }

    fn properties(&self) -> Properties {
        Properties::CONVEX.set().costly()
    }

    fn value(&self, x: &[f64], work: &mut Workspace) -> Result<f64> {
        // The workspace holds the projector, which a decomposition would replace.
        let work = &mut Workspace::new(work.shape());
        let (eigen, asymmetry) = decompose_symmetric(x, Vectors::Skip, work)?;
        Ok(indicator(asymmetry.max(-eigen.values()[0]), norm2(x)))
    }

    fn prox(&self, v: &[f64], _: Step<'_>, x: &mut [f64], work: &mut Workspace) -> Result<()> {
        let order = work.shape()[0];
        let (projector, packed): &mut (PsdProjector, Vec<f64>) = work.keep();
        packed.resize(order * (order + 1) / 2, 0.0);
        pack_symmetric(v, order, packed);
        projector.project(packed, order, &mut || false)?;
        unpack(packed, order, x);
        Ok(())
    }

    fn check_shape(&self, shape: &[usize]) -> Result<()> {
        require_square("PSDCone", shape)
    }
}

/// The set `y exp(x / y) <= z` with `y > 0`, and its limits, for each `(x, y, z)` on the last axis.
pub fn exponential_cone() -> Result<Objective> {
    Ok(Objective::new(Triples {
        name: "ExponentialCone",
        cone: Cone::Exponential,
        project: project_exponential,
    }))
}

/// The set `x^a y^(1 - a) >= |z|` with `x, y >= 0`, for each `(x, y, z)` on the last axis.
pub fn power_cone(a: f64) -> Result<Objective> {
    if !(a > 0.0 && a < 1.0) {
        return Err(Error::invalid(format!("a must be between 0 and 1, not {a}")));
    }
    let project = move |point, root: &mut f64| project_power(point, a, root);
    Ok(Objective::new(Triples { name: "PowerCone", cone: Cone::Power(a), project }))
}

/// A product of cones of three entries. `project` takes a guess of its root, and improves it.
struct Triples<P> {
    name: &'static str,
    cone: Cone,
    project: P,
}

impl<P: Fn([f64; 3], &mut f64) -> [f64; 3] + Send + Sync> Function for Triples<P> {
    fn name(&self) -> String {
        self.name.into()
    }

    fn properties(&self) -> Properties {
        Properties::CONIC.set()
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        let of_triple = |point: &[f64; 3]| {
            let nearest = (self.project)(*point, &mut 0.0);
            indicator(norm_inf(&[0, 1, 2].map(|at| nearest[at] - point[at])), norm_inf(point))
        };
        Ok(x.as_chunks().0.iter().map(of_triple).sum())
    }

    fn prox(&self, v: &[f64], _: Step<'_>, x: &mut [f64], work: &mut Workspace) -> Result<()> {
        let roots = work.keep_with(|_| Ok(vec![0.0; v.len() / 3]))?;
        for ((x, v), root) in x.as_chunks_mut().0.iter_mut().zip(v.as_chunks().0).zip(roots) {
            *x = (self.project)(*v, root);
        }
        Ok(())
    }

    fn check_shape(&self, shape: &[usize]) -> Result<()> {
        require_shape(self.name, shape, shape.last() == Some(&3), "three entries on the last axis")
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, _: f64) {
        rows.step_by(3).for_each(|first| program.cone(self.cone, first..first + 3));
    }
}
