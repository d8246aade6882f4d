//! The linear system of a Newton step: `P dx + A'dy = r` and `A dx - H dy = t`.

use std::ops::Range;

use splitsolve_core::{Halt, Run};
use splitsolve_linalg::vector::{self, norm_inf};
use splitsolve_linalg::{Layout, Ldl, Sparse};

use super::assembly::Assembly;
use super::barrier::Shape;
use super::linear::{Equalities, Inequalities};
use super::nonsymmetric::Nonsymmetric;
use super::scaling::{Form, Scaling};
use super::schur::Schur;
use super::second_order::{Rotated, SecondOrder};
use super::semidefinite::Semidefinite;
use crate::conic::Cone;
use crate::conic::block::Block;
use crate::conic::model::Model;

/// Added to the variables' diagonal and taken from the rows', so that any order of elimination is
/// stable. The corrections take it back. Dependent equalities need the larger one.
const VARIABLE_REGULARIZATION: f64 = 1e-10;
const ROW_REGULARIZATION: f64 = 1e-8;

/// The diagonal also grows by this fraction, which is above the rounding in a large entry.
const RELATIVE_REGULARIZATION: f64 = 1e-14;

/// The most corrections of one solution. Each keeps two vectors.
const MOST_CORRECTIONS: usize = 8;

/// A correction this many times the solution's size shows a system that has no solution, as when
/// equalities contradict each other. The regularised one then points to the certificate.
const LARGEST_CORRECTION: f64 = 1e4;

/// Whether new units have already failed once. Along nearly dependent columns a small error in the system
/// is a long step, and no scaling shows that. So the next attempts take the stabler factor, and let
/// the corrections go as far as they can.
pub(super) fn follows_stall(model: &Model) -> bool {
    model.rescalings > 1
}

/// A cone, and its place in the system.
#[derive(Debug)]
pub(super) struct Member {
    pub(super) scaling: Box<dyn Scaling>,
    pub(super) form: Form,
    /// Its rows of `A`.
    pub(super) rows: Range<usize>,
    /// The unknowns of its first row, and of the positive part of an expansion.
    places: (usize, usize),
}

/// A solution of the system.
#[derive(Clone, Debug)]
pub(super) struct Unknowns {
    pub(super) x: Vec<f64>,
    pub(super) y: Vec<f64>,
}

impl Unknowns {
    pub(super) fn zeros(model: &Model) -> Self {
        Self { x: vec![0.0; model.system.q.len()], y: vec![0.0; model.b.len()] }
    }

    fn add(&mut self, weight: f64, other: &Self) {
        vector::axpy(weight, &other.x, &mut self.x);
        vector::axpy(weight, &other.y, &mut self.y);
    }

    fn copy_from(&mut self, other: &Self) {
        self.x.copy_from_slice(&other.x);
        self.y.copy_from_slice(&other.y);
    }

    fn size(&self) -> f64 {
        norm_inf(&self.x).max(norm_inf(&self.y))
    }

    /// The inner product, with each part in its own unit.
    fn dot(&self, other: &Self, units: (f64, f64)) -> f64 {
        vector::dot(&self.x, &other.x) / units.0.powi(2)
            + vector::dot(&self.y, &other.y) / units.1.powi(2)
    }
}

/// The cones' scalings, and the factorised system.
#[derive(Debug)]
pub(super) struct System {
    pub(super) members: Vec<Member>,
    assembly: Assembly,
    ldl: Option<Ldl>,
    /// The unknowns with a positive pivot, which come first.
    positive: usize,
    packed: Vec<f64>,
    /// What the solution so far leaves of the right-hand side.
    errors: Unknowns,
    /// The corrections so far, each with its image, which are orthogonal.
    corrections: Vec<[Unknowns; 2]>,
    products: Unknowns,
}

fn scaling(block: &Block, a: &Sparse<'_>) -> Box<dyn Scaling> {
    match block.cone {
        Cone::Zero(_) => Box::new(Equalities),
        Cone::Nonnegative(rows) => Box::new(Inequalities(vec![1.0; rows])),
        Cone::SecondOrder(rows) if block.is_rotated => Box::new(Rotated::new(rows)),
        Cone::SecondOrder(rows) => Box::new(SecondOrder::new(rows)),
        Cone::Psd(order) => {
            Box::new(Semidefinite::new(order, Schur::new(a, block.rows.clone(), order)))
        }
        Cone::Exponential => Box::new(Nonsymmetric::new(Shape::Exponential)),
        Cone::Power(a) => Box::new(Nonsymmetric::new(Shape::Power(a))),
    }
}

/// The system's entries from `P` and `A`, below the diagonal.
fn fixed_entries(model: &Model, members: &[Member]) -> Vec<(usize, usize, f64)> {
    let kkt = model.system.kkt();
    let [p, a] = [kkt.p(), kkt.a()].map(|matrix| matrix.to_sparse(Layout::RowMajor));
    let mut entries: Vec<_> = p.entries().filter(|entry| entry.0 > entry.1).collect();
    for member in members.iter().filter(|member| member.form != Form::Eliminated) {
        for (row, place) in member.rows.clone().zip(member.places.0..) {
            let (columns, values) = a.lane(row);
            entries.extend(
                columns.iter().zip(values).map(|(&col, &value)| (place, col as usize, value)),
            );
        }
    }
    entries
}

impl System {
    pub(super) fn new(model: &Model) -> Self {
        let (a, mut positive) =
            (model.system.kkt().a().to_sparse(Layout::RowMajor), model.system.q.len());
        let mut members = Vec::with_capacity(model.blocks().len());
        for block in model.blocks() {
            let scaling = scaling(block, &a);
            let (form, rows) = (scaling.form(), block.rows.clone());
            members.push(Member { scaling, form, rows, places: (0, positive) });
            positive += usize::from(form == Form::Expanded);
        }
        let mut order = positive;
        for member in members.iter_mut().filter(|member| member.form != Form::Eliminated) {
            member.places.0 = order;
            order += member.rows.len() + usize::from(member.form == Form::Expanded);
        }
        let assembly = Assembly::new(order);
        let [errors, products] = [(); 2].map(|()| Unknowns::zeros(model));
        Self {
            members,
            assembly,
            ldl: None,
            positive,
            packed: vec![0.0; order],
            errors,
            corrections: Vec::new(),
            products,
        }
    }

    /// Takes new values of `P` and `A`, and keeps the analysis.
    pub(super) fn reread(&mut self, model: &Model) {
        self.assembly.forget_pattern();
        let a = model.system.kkt().a().to_sparse(Layout::RowMajor);
        for (member, block) in self.members.iter_mut().zip(model.blocks()) {
            if let Cone::Psd(_) = block.cone {
                member.scaling = scaling(block, &a);
            }
        }
    }

    /// Factorises the system with the cones' present scalings.
    pub(super) fn factorize(&mut self, model: &Model, run: &mut Run<'_>) -> Result<(), Halt> {
        self.assemble(model, run);
        run.check_limits()?;
        let assembly = &mut self.assembly;
        let of_variables =
            if follows_stall(model) { ROW_REGULARIZATION } else { VARIABLE_REGULARIZATION };
        for (at, entry) in assembly.diagonal.iter_mut().enumerate() {
            *entry *= 1.0 + RELATIVE_REGULARIZATION;
            *entry += if at < self.positive { of_variables } else { -ROW_REGULARIZATION };
        }
        if assembly.fixed.is_none() {
            let pattern = assembly.learn_pattern(fixed_entries(model, &self.members))?;
            if self.ldl.is_none() {
                let analysed = Ldl::analyze(&pattern, self.positive);
                self.ldl = Some(analysed.inspect_err(|_| assembly.forget_pattern())?);
            }
        }
        let ldl = self.ldl.as_mut().expect("analysed with the first pattern");
        ldl.set_values(&assembly.values);
        run.profile.factorizations += 1;
        let factorized = ldl.factorize(&assembly.diagonal, &mut || run.wants_to_stop());
        factorized.map(drop).map_err(|_| run.stopped())
    }

    fn assemble(&mut self, model: &Model, run: &mut Run<'_>) {
        let assembly = &mut self.assembly;
        assembly.begin(&model.system.kkt().p().diagonal());
        for member in &mut self.members {
            assembly.places = member.places;
            member.scaling.assemble(assembly, &mut || run.wants_to_stop());
        }
    }

    /// Writes `t`, times `H⁻¹` in the eliminated rows, as a right-hand side needs it.
    pub(super) fn weigh_eliminated(&mut self, t: &[f64], out: &mut [f64]) {
        out.copy_from_slice(t);
        for Member { scaling, rows, .. } in
            self.members.iter_mut().filter(|member| member.form == Form::Eliminated)
        {
            scaling.multiply(&t[rows.clone()], &mut out[rows.clone()]);
        }
    }

    /// Solves for `right`, whose eliminated rows hold `H⁻¹t`, until the errors of the two equations
    /// are within `accuracy`. Says whether the factor alone got there.
    ///
    /// The factor is wrong in a few directions, through regularisation and rounding. Plain
    /// refinement crawls along those, so the corrections are combined as conjugate residuals.
    pub(super) fn solve(
        &mut self,
        model: &Model,
        right: &Unknowns,
        accuracy: (f64, f64),
        out: &mut Unknowns,
        run: &mut Run<'_>,
    ) -> bool {
        let (mut corrections, mut is_exact) = (std::mem::take(&mut self.corrections), true);
        for count in 0..=MOST_CORRECTIONS {
            if corrections.len() < count.max(1) {
                corrections.push([(); 2].map(|()| Unknowns::zeros(model)));
            }
            let (earlier, rest) = corrections.split_at_mut(count.saturating_sub(1));
            let [correction, image] = &mut rest[0];
            run.profile.linear_solves += 1;
            if count == 0 {
                self.errors.copy_from(right);
                self.substitute(model, out, Some(image));
                self.errors.add(-1.0, image);
            } else {
                is_exact = false;
                self.substitute(model, correction, Some(image));
                for [other, other_image] in &*earlier {
                    let overlap =
                        image.dot(other_image, accuracy) / other_image.dot(other_image, accuracy);
                    correction.add(-overlap, other);
                    image.add(-overlap, other_image);
                }
                let length = image.dot(&self.errors, accuracy) / image.dot(image, accuracy);
                if !length.is_normal()
                    || !follows_stall(model)
                        && length.abs() * correction.size() > LARGEST_CORRECTION * out.size()
                {
                    break;
                }
                out.add(length, correction);
                self.errors.add(-length, image);
            }
            let misses =
                norm_inf(&self.errors.x) > accuracy.0 || norm_inf(&self.errors.y) > accuracy.1;
            if !misses || run.wants_to_stop() {
                break;
            }
        }
        self.corrections = corrections;
        is_exact
    }

    /// Solves for `right` by the factor alone.
    pub(super) fn solve_unchecked(
        &mut self,
        model: &Model,
        right: &Unknowns,
        out: &mut Unknowns,
        run: &mut Run<'_>,
    ) {
        run.profile.linear_solves += 1;
        self.errors.copy_from(right);
        self.substitute(model, out, None);
    }

    /// Writes the factor's solution for `errors`, and if asked what the true system makes of that.
    fn substitute(&mut self, model: &Model, solution: &mut Unknowns, image: Option<&mut Unknowns>) {
        let Self { members, packed, errors, products, .. } = self;
        let (a, variables) = (model.a(), errors.x.len());
        let eliminates = members.iter().any(|member| member.form == Form::Eliminated);
        packed.fill(0.0);
        for Member { form, rows, places, .. } in members.iter() {
            let (errors, eliminated) = (&errors.y[rows.clone()], &mut products.y[rows.clone()]);
            if *form == Form::Eliminated {
                eliminated.copy_from_slice(errors);
                continue;
            }
            packed[places.0..][..rows.len()].copy_from_slice(errors);
            if eliminates {
                eliminated.fill(0.0);
            }
        }
        if eliminates {
            a.multiply_transposed(&products.y, &mut packed[..variables]);
        }
        vector::axpy(1.0, &errors.x, &mut packed[..variables]);
        self.ldl.iter_mut().for_each(|ldl| ldl.solve(packed));
        solution.x.copy_from_slice(&packed[..variables]);
        if eliminates || image.is_some() {
            a.multiply(&solution.x, &mut products.y);
        }
        for Member { scaling, form, rows, places } in members.iter_mut() {
            let y = &mut solution.y[rows.clone()];
            if *form == Form::Eliminated {
                scaling.multiply(&products.y[rows.clone()], y);
                vector::axpy(-1.0, &errors.y[rows.clone()], y);
            } else {
                y.copy_from_slice(&packed[places.0..][..rows.len()]);
            }
        }
        let Some(image) = image else { return };
        for Member { scaling, form, rows, .. } in members {
            let (ax, image) = (&products.y[rows.clone()], &mut image.y[rows.clone()]);
            if *form == Form::Eliminated {
                // These rows hold by construction, so their image is what was asked of them.
                image.copy_from_slice(&errors.y[rows.clone()]);
            } else {
                scaling.multiply(&solution.y[rows.clone()], image);
                image.iter_mut().zip(ax).for_each(|(hy, ax)| *hy = ax - *hy);
            }
        }
        a.multiply_transposed(&solution.y, &mut products.x);
        model.p().multiply(&solution.x, &mut image.x);
        vector::axpy(1.0, &products.x, &mut image.x);
    }
}
