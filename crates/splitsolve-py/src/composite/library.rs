//! The library's functions by name: one line for each.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use splitsolve::composite;
use splitsolve::functions::{self as f, Objective, Parameter};

use super::functions::{PyObjective, objective, wrap};
use super::operators::PyOperator;
use crate::arrays;
use crate::errors::exception;

/// A constructor's arguments, by the names that users know them by.
struct Arguments<'a, 'py>(&'a Bound<'py, PyDict>);

impl<'py> Arguments<'_, 'py> {
    fn raw(&self, name: &str) -> PyResult<Bound<'py, PyAny>> {
        self.0.as_any().get_item(name)
    }

    fn get<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<T> {
        self.raw(name)?.extract().map_err(Into::into)
    }

    fn number(&self, name: &str) -> PyResult<f64> {
        let value = self.raw(name)?;
        value
            .extract()
            .map_err(|_| PyTypeError::new_err(format!("{name} must be a number, not {value:?}")))
    }

    fn count(&self, name: &str) -> PyResult<usize> {
        match self.number(name)? {
            number if number >= 0.0 && number.fract() == 0.0 => Ok(number as usize),
            other => Err(PyValueError::new_err(format!(
                "{name} must be a whole number, zero or more, not {other}"
            ))),
        }
    }

    fn each(&self, name: &str) -> PyResult<Parameter> {
        let (entries, shape) = arrays::array(&self.raw(name)?, name)?;
        Parameter::array(&entries, &shape).map_err(exception)
    }

    fn function(&self) -> PyResult<Objective> {
        objective(&self.raw("f")?, "f")
    }

    fn parts(&self) -> PyResult<Vec<(Objective, Vec<usize>)>> {
        let parts: Vec<(Bound<'py, PyAny>, Vec<usize>)> = self.get("parts")?;
        parts.into_iter().map(|(part, shape)| Ok((objective(&part, "a part")?, shape))).collect()
    }
}

/// The function that the class `name` of `splitsolve.functions` stands for.
#[pyfunction]
pub(super) fn function(name: &str, arguments: &Bound<'_, PyDict>) -> PyResult<PyObjective> {
    let a = Arguments(arguments);
    let (weights, labels) = (|| a.each("weights"), || a.each("labels"));
    let b = || arrays::array(&a.raw("b")?, "b");
    let operator = || PyResult::Ok(a.get::<PyOperator>("A")?.0);
    wrap(match name {
        "LeastSquares" => b().map(|(b, shape)| {
            PyResult::Ok(f::least_squares(operator()?, b, &shape, weights()?))
        })??,
        "SquaredDistance" => {
            b().map(|(b, shape)| weights().map(|w| f::squared_distance(b, &shape, w)))??
        }
        "Quadratic" => f::quadratic(&arrays::matrix(&a.raw("P")?, "P")?, a.each("q")?),
        "Linear" => f::linear(a.each("c")?),
        "Huber" => f::huber(a.each("delta")?, weights()?),
        "Logistic" => f::logistic(labels()?, weights()?),
        "Multinomial" => f::multinomial(a.get("labels")?, a.count("classes")?, weights()?),
        "Hinge" => f::hinge(labels()?, weights()?),
        "SquaredHinge" => f::squared_hinge(labels()?, weights()?),
        "Quantile" => f::quantile(a.number("level")?, weights()?),
        "EpsilonInsensitive" => f::epsilon_insensitive(a.each("epsilon")?, weights()?),
        "Poisson" => f::poisson(a.each("counts")?, weights()?),
        "L1" => f::l1(weights()?),
        "L2" => f::l2(),
        "SquaredL2" => f::squared_l2(weights()?),
        "LInf" => f::l_inf(),
        "ElasticNet" => f::elastic_net(a.number("l1")?, a.number("l2")?, weights()?),
        "L21" => f::l21(a.count("axis")?),
        "GroupL2" | "SparseGroup" => f::group_l2(a.get("groups")?, weights()?, a.number("l1")?),
        "SortedL1" => f::sorted_l1(&arrays::vector(&a.raw("weights")?, "weights")?),
        "TotalVariation1D" => f::total_variation_1d(),
        "Nuclear" => f::nuclear(),
        "Spectral" => f::spectral_norm(),
        "Max" => f::maximum(),
        "SumLargest" => f::sum_largest(a.count("k")?),
        "LogSumExp" => f::log_sum_exp(),
        "NegativeLog" => f::negative_log(weights()?),
        "NegativeEntropy" => f::negative_entropy(weights()?),
        "NegativeLogDet" => f::negative_log_det(),
        "Point" => f::point(a.each("b")?),
        "Box" => f::bounds(a.each("lower")?, a.each("upper")?),
        "Nonnegative" => f::nonnegative(),
        "Simplex" => f::simplex(a.number("total")?),
        "L1Ball" => f::l1_ball(a.number("radius")?),
        "L2Ball" => f::l2_ball(a.number("radius")?),
        "Halfspace" => f::halfspace(a.each("a")?, a.number("b")?),
        "AffineSet" => f::affine_set(operator()?, b()?.0),
        "Monotone" => f::monotone(a.raw("increasing")?.is_truthy()?),
        "SecondOrderCone" => f::second_order_cone(),
        "PSDCone" => f::psd_cone(),
        "ExponentialCone" => f::exponential_cone(),
        "PowerCone" => f::power_cone(a.number("a")?),
        "L0" => f::l0(weights()?),
        "Cardinality" => f::cardinality(a.count("k")?),
        "Rank" => f::rank(a.count("k")?),
        "MCP" => f::mcp(a.number("lam")?, a.number("gamma")?, weights()?),
        "SCAD" => f::scad(a.number("lam")?, a.number("gamma")?, weights()?),
        "Boolean" => f::boolean(),
        "Integer" => f::integer(a.number("lower")?, a.number("upper")?),
        "Conjugate" => composite::conjugate(a.function()?),
        "MoreauEnvelope" => composite::moreau_envelope(a.function()?, a.number("mu")?),
        "Distance" => composite::distance(a.function()?),
        "SeparableSum" => composite::separable_sum(a.parts()?),
        _ => {
            return Err(exception(splitsolve::Error::invalid(format!(
                "no function is called {name}"
            ))));
        }
    })
}
