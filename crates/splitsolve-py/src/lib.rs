//! The extension module `splitsolve._native`, with one submodule for each area of the library.

mod arrays;
mod command;
mod composite;
mod conic;
mod distributed;
mod errors;
mod explain;
mod models;
mod program;
mod qp;
mod result;
mod settings;
mod solving;

use pyo3::prelude::*;

type Register = fn(&Bound<'_, PyModule>) -> PyResult<()>;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("ConvergenceWarning", py.get_type::<errors::ConvergenceWarning>())?;
    module.add("NotConvexError", py.get_type::<errors::NotConvexError>())?;
    module.add_class::<result::PyResultObject>()?;
    let areas: [(&str, Register); 6] = [
        ("command", command::register),
        ("composite", composite::register),
        ("conic", conic::register),
        ("distributed", distributed::register),
        ("models", models::register),
        ("qp", qp::register),
    ];
    let loaded = py.import("sys")?.getattr("modules")?;
    for (name, register) in areas {
        let full_name = format!("splitsolve._native.{name}");
        let area = PyModule::new(py, &full_name)?;
        register(&area)?;
        module.add(name, &area)?;
        // `import` finds a submodule of an extension only if it is already loaded.
        loaded.set_item(full_name, area)?;
    }
    Ok(())
}
