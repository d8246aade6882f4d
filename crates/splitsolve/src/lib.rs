//! ADMM for `minimise f(x) + g(z) subject to Ax + Bz = c`, and for what splits that way.
//!
//! Every solve takes [`Settings`] and returns a [`Solution`].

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
mod regression;
mod solution;
pub mod stored;
pub mod validate;

pub use error::{Error, Result};
pub use solution::{Guarantee, Names, Solution};
/// The driver and its traits, for stepping through a run or writing a splitting of your own.
pub use splitsolve_core as engine;
pub use splitsolve_core::{Method, Profile, Settings, Status, Trace, WarmStart};
/// Matrices, operators and factorisations.
pub use splitsolve_linalg as linalg;
pub use splitsolve_linalg::{Dense, Layout, Matrix, Sparse, operators};
