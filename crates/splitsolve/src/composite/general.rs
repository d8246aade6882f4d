//! The general form `f(x) + g(z) subject to Ax + Bz = c`, rewritten as a sum of terms.
//!
//! If `B` is a multiple of the identity, `z` is a function of `x` and is eliminated. Otherwise
//! the variable is `(x, z)`, and the constraint is one more term.

use splitsolve_core::{Run, Settings, Status, WarmStart};
use splitsolve_linalg::operators::{Operator, grid_size};
use splitsolve_linalg::vector::{axpy, scale};
use splitsolve_linalg::{Storage, parallel};

use super::minimize::{gradient, is_split};
use super::plan::Plan;
use super::scaling::equilibrate;
use super::solver::{self, Answer, Start, TermState};
use super::{LinearSolver, textbook};
use crate::functions::{Objective, Parameter, Term, l1, point};
use crate::{Error, Result, Solution, validate};

/// The constraint `Ax + Bz = c`. By default it is `x - z = 0`.
///
/// A multiple of the identity on one entry stands for that multiple at any size.
#[derive(Clone, Debug, Default)]
pub struct Constraint {
    /// `None` is the identity.
    pub a: Option<Operator>,
    /// `None` is minus the identity.
    pub b: Option<Operator>,
    /// One number for each row, or one for all. `None` is zero.
    pub c: Option<Parameter>,
    /// The shape of `x`, if nothing else fixes it.
    pub shape: Option<Vec<usize>>,
}

/// Minimises `f(x) + g(z)` subject to the constraint. `y` is its multiplier, so that
/// `-A'y` is a subgradient of `f` and `-B'y` one of `g`.
///
/// ```
/// use splitsolve::composite::{Constraint, admm};
/// use splitsolve::functions::{l1, squared_distance};
/// use splitsolve::operators::Operator;
///
/// // Two neighbours, pulled together by a penalty on their difference.
/// let (f, g) = (squared_distance(vec![0.0, 3.0], &[2], 1.0)?, l1(1.0)?);
/// let constraint = Constraint { a: Some(Operator::difference(2, 1)?), ..Default::default() };
/// let solution = admm(&f, &g, &constraint, &Default::default())?;
/// assert!((solution.x[0] - 1.0).abs() < 1e-5 && (solution.x[1] - 2.0).abs() < 1e-5);
/// # Ok::<(), splitsolve::Error>(())
/// ```
pub fn admm(
    f: &Objective,
    g: &Objective,
    constraint: &Constraint,
    settings: &Settings,
) -> Result<Solution> {
    admm_by(None, f, g, constraint, settings)
}

/// [`admm`] with this x-step. `None` chooses by operation counts.
pub fn admm_by(
    linear_solver: Option<LinearSolver>,
    f: &Objective,
    g: &Objective,
    constraint: &Constraint,
    settings: &Settings,
) -> Result<Solution> {
    settings.validate()?;
    let mut run = Run::new(settings);
    let form = Form::new(f, g, constraint)?;
    if linear_solver == Some(LinearSolver::Linearized) {
        solver::require_linearizable(&(form.f.clone() + form.g.clone()), &run)?;
    }
    let warm = settings.warm_start.as_ref().map(|warm| form.completed(warm)).transpose()?;
    let Answer { mut solution, status, measures, .. } =
        parallel::with_threads(settings.threads, || {
            match (settings.textbook, form.b.is_scalar() && form.b.factor() != 0.0) {
                (true, _) => textbook::solve(&form, warm, &mut run),
                (false, true) => form.solve_eliminated(linear_solver, warm, &mut run),
                (false, false) => form.solve_stacked(linear_solver, warm, &mut run),
            }
        })?;
    if status == Status::PrimalInfeasible {
        solution.certificate = solution.y.clone();
    }
    if settings.textbook && !status.is_converged() && form.a.entry_count().is_some() {
        // Nothing was scaled, but the diagnosis should see whether that is the cause.
        let columns = form.f.clone() + l1(1.0)?.of(form.a.clone())?;
        equilibrate(
            &mut Plan::new(&columns, form.a.input_shape())?,
            false,
            &mut solution.evidence,
        )?;
    }
    if form.a.input_shape().len() > 1 {
        solution.shape = form.a.input_shape().to_vec();
    }
    solution.conclude(status, &measures, run)?;
    Ok(solution)
}

/// The problem with every shape known and checked.
#[derive(Clone)]
pub(super) struct Form {
    pub(super) f: Objective,
    pub(super) g: Objective,
    pub(super) a: Operator,
    pub(super) b: Operator,
    c: Option<Storage<'static, f64>>,
}

/// A whole point of the problem.
pub(super) struct Point {
    pub(super) x: Vec<f64>,
    pub(super) z: Vec<f64>,
    pub(super) y: Option<Vec<f64>>,
}

/// The operator on the variable of `objective`, named `name`, as it must be for that shape.
fn fitted(name: &str, operator: &Operator, shape: Option<&[usize]>) -> Result<Operator> {
    if let splitsolve_linalg::operators::Structure::Matrix(matrix) = operator.structure() {
        validate::finite_matrix(name, matrix)?;
    }
    if operator.rows() == 0 || operator.cols() == 0 {
        return Err(Error::invalid(format!("{name} has no rows or no columns")));
    }
    let operator = &operator.clone().simplified()?;
    match shape {
        Some(shape) if grid_size(shape)? == operator.cols() => {
            let input = if shape.len() > 1 { shape } else { operator.input_shape() };
            let output = if operator.is_scalar() { input } else { operator.output_shape() };
            Ok(operator.clone().reshaped(input, output)?)
        }
        Some(&[rows, count]) if rows == operator.cols() => Ok(operator.columnwise(count)?),
        Some(shape) => Err(Error::invalid(format!(
            "{name} has {} columns, but its variable has shape {shape:?}",
            operator.cols()
        ))),
        None => Ok(operator.clone()),
    }
}

impl Form {
    pub(super) fn new(f: &Objective, g: &Objective, constraint: &Constraint) -> Result<Self> {
        let (x_shape, z_shape) = (constraint.shape.clone().or(f.shape()?), g.shape()?);
        let is_number = |operator: &&Operator| operator.is_scalar() && operator.cols() == 1;
        let sized = |name, side: &Option<Operator>, shape: &Option<Vec<usize>>| {
            let side = side.as_ref().filter(|side| !is_number(side));
            side.map(|side| fitted(name, side, shape.as_deref())).transpose()
        };
        let (a, b) = (sized("A", &constraint.a, &x_shape)?, sized("B", &constraint.b, &z_shape)?);
        let output = |operator: &Option<Operator>, shape: &Option<Vec<usize>>| match operator {
            Some(operator) => Some(operator.output_shape().to_vec()),
            None => shape.clone(),
        };
        let c_shape =
            constraint.c.as_ref().filter(|c| c.values().len() != 1).and_then(Parameter::shape);
        let c_shape = c_shape.map(|shape| shape.iter().copied().filter(|&len| len != 1).collect());
        let sides = [("Ax", output(&a, &x_shape)), ("Bz", output(&b, &z_shape)), ("c", c_shape)];
        let known = || sides.iter().filter_map(|(name, shape)| Some((name, shape.as_ref()?)));
        let (first, rows) =
            known().rev().max_by_key(|(_, shape)| shape.len()).ok_or_else(|| {
                Error::invalid("nothing in f, g, A, B or c fixes the shape of x; pass shape")
            })?;
        let count = grid_size(rows)?;
        let widened = |operator: Operator| match rows[..] {
            [len, columns] if operator.output_shape() == [len] && columns > 1 => {
                operator.columnwise(columns)
            }
            _ => Ok(operator),
        };
        let multiple = |side: &Option<Operator>, default: f64| {
            Ok(Operator::identity(rows)?.scaled(side.as_ref().map_or(default, Operator::factor)))
        };
        let a = a.map_or_else(|| multiple(&constraint.a, 1.0), widened)?;
        let b = b.map_or_else(|| multiple(&constraint.b, -1.0), widened)?;
        for (name, len) in [("Ax", a.rows()), ("Bz", b.rows())] {
            if len != count {
                let message = format!("{name} has {len} entries, but {first} has {count}");
                return Err(Error::invalid(message));
            }
        }
        let c: Option<Storage<'static, f64>> = match constraint.c.as_ref().map(Parameter::values) {
            None | Some([0.0]) => None,
            Some(&[value]) => Some(vec![value; count].into()),
            Some(values) => Some(values.to_vec().into()),
        };
        c.iter().try_for_each(|c| validate::vector("c", c, count, "one for each row of A"))?;
        let z_shape = if b.is_scalar() { rows } else { b.input_shape() };
        Ok(Self { f: f.on(a.input_shape())?, g: g.on(z_shape)?, a, b, c })
    }

    /// Writes `c - image` over `image`.
    pub(super) fn subtract_from_c(&self, image: &mut [f64]) {
        scale(-1.0, image);
        self.c.as_deref().inspect(|c| axpy(1.0, c, image));
    }

    /// The `z` that goes with `x`, when `B` is a multiple of the identity.
    fn eliminated_z(&self, x: &[f64]) -> Result<Vec<f64>> {
        let mut z = vec![0.0; self.a.rows()];
        self.a.apply(x, &mut z)?;
        self.subtract_from_c(&mut z);
        z.iter_mut().for_each(|z| *z = *z / self.b.factor() + 0.0);
        Ok(z)
    }

    pub(super) fn completed(&self, warm: &WarmStart) -> Result<Point> {
        validate::vector("warm_start x", &warm.x, self.a.cols(), "one for each column of A")?;
        if let Some(y) = &warm.y {
            validate::vector("warm_start y", y, self.a.rows(), "one for each row of A")?;
        }
        let z = match &warm.z {
            Some(z) => z.clone(),
            None if self.b.is_scalar() => self.eliminated_z(&warm.x)?,
            None => vec![0.0; self.b.cols()],
        };
        validate::vector("warm_start z", &z, self.b.cols(), "one for each column of B")?;
        Ok(Point { x: warm.x.clone(), z, y: warm.y.clone() })
    }

    /// The multipliers of the terms of `f` and then `g` that follow from a point.
    fn term_multipliers(&self, point: &Point) -> Result<Vec<Option<Vec<f64>>>> {
        let mut all = side_multipliers(&self.f, &self.a, &point.x, point.y.as_deref())?;
        all.extend(side_multipliers(&self.g, &self.b, &point.z, point.y.as_deref())?);
        Ok(all)
    }

    fn solve_eliminated(
        &self,
        by: Option<LinearSolver>,
        warm: Option<Point>,
        run: &mut Run<'_>,
    ) -> Result<Answer> {
        // `z = (Ax - c) / -B`.
        let mut g = self.g.clone();
        if self.b.factor() != -1.0 {
            g = g.of(Operator::identity(self.b.input_shape())?.scaled(-1.0 / self.b.factor()))?;
        }
        if let Some(c) = &self.c {
            g = g.shifted(c.clone(), &[c.len()])?;
        }
        let objective = self.f.clone() + g.of(self.a.clone())?;
        let start = |point: Point| -> Result<Start> {
            Ok(Start { multipliers: self.term_multipliers(&point)?, x: point.x })
        };
        let variable = (self.a.input_shape(), self.a.cols());
        let mut answer =
            solver::solve_by(by, &objective, variable, warm.map(start).transpose()?, run)?;

        let Solution { x, y, z, .. } = &mut answer.solution;
        (*z, *y) = (self.eliminated_z(x)?, vec![0.0; self.a.rows()]);
        let states = answer.terms.get(self.f.terms().len()..).unwrap_or_default();
        let mut terms: Vec<_> =
            self.g.terms().iter().zip(states).filter(|(t, _)| !t.vanishes()).collect();
        terms.sort_by_key(|(term, _)| super::structure::precedence(term.function.properties()));
        for (term, state) in terms {
            // An empty affine set answers in the space of its equations, and has no share in `y`.
            if state.multiplier.len() == term.operator.as_ref().map_or(y.len(), Operator::rows) {
                axpy(-1.0 / self.b.factor(), &term.pulled_back(&state.multiplier)?, y);
                impose(term, state, z);
            }
        }
        Ok(answer)
    }

    fn solve_stacked(
        &self,
        by: Option<LinearSolver>,
        warm: Option<Point>,
        run: &mut Run<'_>,
    ) -> Result<Answer> {
        let (x_len, len) = (self.a.cols(), self.a.cols() + self.b.cols());
        let part = |operator: &Operator, second: bool| {
            let keep: Vec<bool> = (0..len).map(|entry| (entry >= x_len) == second).collect();
            Operator::mask(&keep, &[len])?.reshaped(&[len], operator.input_shape())
        };
        let both = Operator::stack(&[self.a.transposed()?, self.b.transposed()?])?.transposed()?;
        let both = both.reshaped(&[len], &[self.a.rows()])?.renamed("[A B]");
        let c = self.c.clone().unwrap_or_else(|| vec![0.0; self.a.rows()].into());
        let objective = self.f.clone().of(part(&self.a, false)?.renamed("x"))?
            + self.g.clone().of(part(&self.b, true)?.renamed("z"))?
            + point(0.0)?.shifted(c, &[self.a.rows()])?.of(both)?;
        let start = |point: Point| -> Result<Start> {
            let mut multipliers = self.term_multipliers(&point)?;
            multipliers.push(point.y);
            Ok(Start { x: [point.x, point.z].concat(), multipliers })
        };
        let mut answer =
            solver::solve_by(by, &objective, (&[len], x_len), warm.map(start).transpose()?, run)?;

        let Solution { x, y, z, splitting, .. } = &mut answer.solution;
        *z = x.split_off(x_len);
        *y = answer.terms.pop().map_or_else(|| vec![0.0; self.a.rows()], |last| last.multiplier);
        splitting.insert_str(0, "The variable is (x, z), as B is not a multiple of the identity. ");
        Ok(answer)
    }
}

/// Gives `z` the structure of a term that acts on it directly.
fn impose(term: &Term, state: &TermState, z: &mut [f64]) {
    if term.operator.is_none() && !state.argument.is_empty() {
        z.copy_from_slice(&state.argument);
        term.offset.as_deref().inspect(|offset| axpy(1.0, offset, z));
    }
}

/// The multipliers of one side's terms at `point`. Those of smooth terms follow from it. If one
/// direct term is left, its multiplier is what remains of `-operator' y`.
fn side_multipliers(
    side: &Objective,
    operator: &Operator,
    point: &[f64],
    y: Option<&[f64]>,
) -> Result<Vec<Option<Vec<f64>>>> {
    let smooth = |term: &Term| gradient(term, point, operator.input_shape());
    let mut multipliers = side.terms().iter().map(smooth).collect::<Result<Vec<_>>>()?;
    let unknown: Vec<usize> =
        (0..multipliers.len()).filter(|&at| multipliers[at].is_none()).collect();
    if let (&[at], Some(y)) = (&unknown[..], y)
        && side.terms()[at].operator.is_none()
        && is_split(&side.terms()[at])
    {
        let mut rest = vec![0.0; point.len()];
        operator.adjoint(y, &mut rest)?;
        for (term, multiplier) in side.terms().iter().zip(&multipliers) {
            if let Some(multiplier) = multiplier {
                axpy(1.0, &term.pulled_back(multiplier)?, &mut rest);
            }
        }
        scale(-1.0, &mut rest);
        multipliers[at] = Some(rest);
    }
    Ok(multipliers)
}
