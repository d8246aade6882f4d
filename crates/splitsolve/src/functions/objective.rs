//! Sums of terms `w f(Kx - b)`, and the rules that build them.

use std::fmt;
use std::ops::Add;
use std::sync::Arc;

use splitsolve_linalg::Storage;
use splitsolve_linalg::operators::{Operator, grid_size};

use super::shape::{agree, axes, size};
use super::{Function, Term};
use crate::{Result, validate};

/// A sum of [terms](Term). Cloning it copies no data.
#[derive(Clone, Default)]
pub struct Objective {
    terms: Vec<Term>,
}

impl Objective {
    /// The objective that is this one function.
    pub fn new(function: impl Function + 'static) -> Self {
        let (shape, function) = (function.shape(), Arc::new(function));
        Self { terms: vec![Term { weight: 1.0, function, operator: None, offset: None, shape }] }
    }

    /// The terms.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// Whether every term is known to be convex.
    pub fn is_convex(&self) -> bool {
        self.terms.iter().all(|term| term.vanishes() || term.function.properties().convex)
    }

    /// `weight * f(x)`, for a weight of zero or more.
    pub fn scaled(mut self, weight: f64) -> Result<Self> {
        validate::nonnegative("the weight of a function", weight)?;
        self.terms.iter_mut().for_each(|term| term.weight *= weight);
        Ok(self)
    }

    /// `f(Ax)`. If `f` takes a matrix and `A` a vector, `A` acts on each column.
    pub fn of(self, a: impl Into<Operator>) -> Result<Self> {
        let a = a.into();
        let identity = Operator::identity(a.input_shape())?;
        // A shard of data may be empty, and a sum over no rows is zero.
        if a.rows() == 0 && self.shape()?.is_none_or(|shape| size(&shape) == 0) {
            return super::linear(0.0)?.of(identity);
        }
        if let splitsolve_linalg::operators::Structure::Matrix(matrix) = a.structure() {
            validate::finite_matrix("A", matrix)?;
        }
        self.map(|term| term.composed(&a))
    }

    /// `f(x - b)`, where `b` has this shape. Follow it by [`Objective::of`] for `f(Ax - b)`.
    pub fn shifted(self, b: impl Into<Storage<'static, f64>>, shape: &[usize]) -> Result<Self> {
        let b = b.into();
        validate::vector("b", &b, size(shape), "to fill its shape")?;
        self.map(|term| term.shifted(&b, shape))
    }

    /// The shape of the variable, if some term fixes it.
    pub fn shape(&self) -> Result<Option<Vec<usize>>> {
        let shapes = self.terms.iter().filter_map(Term::variable_shape);
        let richest = shapes.rev().max_by_key(|shape| (axes(shape), usize::MAX - shape.len()));
        if let Some(shape) = &richest {
            self.clone().map(|term| term.fitted(shape, "another term's variable"))?;
        }
        Ok(richest)
    }

    /// The same objective, checked for a variable of this shape.
    pub fn on(&self, shape: &[usize]) -> Result<Self> {
        grid_size(shape)?;
        // A flat vector stands for the array that the terms describe.
        let own = self.shape()?.filter(|own| axes(own) > axes(shape) && agree(own, shape));
        let shape = own.as_deref().unwrap_or(shape);
        self.clone().map(|term| {
            let mut term = term.fitted(shape, "x")?;
            let argument = term.argument_shape(shape);
            term.function.check_shape(&argument)?;
            term.shape = Some(argument);
            Ok(term)
        })
    }

    /// The value at `x`, which has this shape.
    pub fn value(&self, x: &[f64], shape: &[usize]) -> Result<f64> {
        validate::vector("x", x, grid_size(shape)?, "to fill its shape")?;
        let terms = self.on(shape)?.terms.into_iter().filter(|term| !term.vanishes());
        terms.map(|term| term.value(x, shape)).try_fold(0.0, |total, value| Ok(total + value?))
    }

    fn map(self, change: impl FnMut(Term) -> Result<Term>) -> Result<Self> {
        Ok(Self { terms: self.terms.into_iter().map(change).collect::<Result<_>>()? })
    }
}

impl Add for Objective {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self.terms.extend(other.terms);
        self
    }
}

impl From<Term> for Objective {
    fn from(term: Term) -> Self {
        Self { terms: vec![term] }
    }
}

impl fmt::Display for Objective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms: Vec<String> = self.terms.iter().map(Term::to_string).collect();
        f.write_str(&if terms.is_empty() { "0".into() } else { terms.join(" + ") })
    }
}

impl fmt::Debug for Objective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
