//! The engine's side of `splitsolve.Stepper`.

use std::sync::{Arc, Mutex, PoisonError};

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use splitsolve::Settings;
use splitsolve::composite::Stepper;
use splitsolve::engine::Interrupt;

use super::operators::PyOperator;
use super::{constraint, objective};
use crate::errors::exception;
use crate::result::PyResultObject;
use crate::{settings, solving};

#[pyclass(name = "Stepper", module = "splitsolve._native.composite")]
pub(super) struct PyStepper {
    /// The lock only makes it `Sync`: each method has the object to itself.
    stepper: Mutex<Stepper>,
    /// The Ctrl-C hook of the present call. The run outlives each of them.
    hook: Arc<Mutex<Option<Interrupt>>>,
}

impl PyStepper {
    fn stepper(&mut self) -> &mut Stepper {
        self.stepper.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl PyStepper {
    #[new]
    fn new(
        f: &Bound<'_, PyAny>,
        g: &Bound<'_, PyAny>,
        a: Option<PyOperator>,
        b: Option<PyOperator>,
        c: Option<&Bound<'_, PyAny>>,
        shape: Option<Vec<usize>>,
        keywords: &Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        let (f, g) = (objective(f, "f")?, objective(g, "g")?);
        let hook = Arc::new(Mutex::new(None::<Interrupt>));
        let present = hook.clone();
        let mut settings = settings::parse(Some(keywords))?;
        settings.interrupt = Some(Arc::new(move || {
            let hook = present.lock().unwrap_or_else(PoisonError::into_inner).clone();
            hook.is_some_and(|interrupted| interrupted())
        }));
        let stepper = Stepper::new(&f, &g, &constraint(a, b, c, shape)?, &settings);
        Ok(Self { stepper: Mutex::new(stepper.map_err(exception)?), hook })
    }

    fn step(this: &Bound<'_, Self>) -> PyResult<()> {
        let (py, this) = (this.py(), &mut *solving::exclusive(this)?);
        solving::detached(py, Settings::default(), |call| {
            this.hook.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&call.interrupt);
            this.stepper().step().map(drop)
        })
    }

    fn set_rho(this: &Bound<'_, Self>, rho: f64) -> PyResult<()> {
        solving::exclusive(this)?.stepper().set_rho(rho).map_err(exception)
    }

    fn snapshot<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyDict>> {
        let (py, mut this) = (this.py(), solving::exclusive(this)?);
        let stepper = this.stepper();
        let (now, fields) = (stepper.snapshot(), PyDict::new(py));
        let blocks = [("x", now.x), ("z", now.z), ("u", now.u)];
        for ((name, values), shape) in blocks.into_iter().zip(stepper.shapes()) {
            fields.set_item(name, PyArray1::from_vec(py, values).reshape(shape)?)?;
        }
        for (name, value) in [
            ("rho", now.rho),
            ("objective", now.objective),
            ("primal_residual", now.primal_residual),
            ("dual_residual", now.dual_residual),
            ("primal_tolerance", now.primal_tolerance),
            ("dual_tolerance", now.dual_tolerance),
        ] {
            fields.set_item(name, value)?;
        }
        fields.set_item("iteration", now.iteration)?;
        fields.set_item("status", now.status.map(|status| status.as_str()))?;
        Ok(fields)
    }

    fn result(this: &Bound<'_, Self>) -> PyResult<PyResultObject> {
        Ok(solving::exclusive(this)?.stepper().solution().map_err(exception)?.into())
    }
}
