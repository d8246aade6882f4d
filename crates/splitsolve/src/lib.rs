//! ADMM for `minimise f(x) + g(z) subject to Ax + Bz = c`, and for what splits that way.
//!
//! Every solve takes [`Settings`] and returns a [`Solution`].

mod checkpoint;
pub mod composite;
pub mod conic;
pub mod distributed;
mod error;
mod evidence;
pub mod explain;
pub mod formats;
pub mod functions;
mod hessian;
pub mod models;
mod output;
mod program;
pub mod qp;
mod ranks;
mod regression;
mod solution;
pub mod stored;
pub mod validate;

pub use error::{Error, Result};
pub use solution::{Guarantee, Names, Solution};
pub use splitsolve_core::{Method, Profile, Settings, Status, Trace, WarmStart};
pub use splitsolve_linalg::{Dense, Layout, Matrix, Sparse, operators};

/// What a caller supplies to a run or reads from it: callbacks, its record, and the link between
/// processes. The driver itself is the crate `splitsolve-core`.
pub mod engine {
    pub use splitsolve_core::{
        Callback, Fault, Interrupt, Iterate, Outlook, Reduce, ShardProfile, SingleProcess,
        TracePoint,
    };
}

/// The types of linear algebra that the library's own signatures use. The kernels and the
/// factorisations are the crate `splitsolve-linalg`.
pub mod linalg {
    pub use splitsolve_linalg::parallel::with_threads;
    pub use splitsolve_linalg::{Error, KktMethod, Result, Storage};
}
