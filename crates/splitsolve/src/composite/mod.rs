//! The general form `f(x) + g(z) subject to Ax + Bz = c`, and sums of terms split automatically.
//!
//! ```
//! use splitsolve::composite::minimize;
//! use splitsolve::functions::{l1, least_squares};
//! use splitsolve::{Settings, Status};
//!
//! let fit = least_squares([[1.0, 0.0], [0.0, 2.0]], vec![3.0, 0.1], &[2], 1.0)?;
//! let solution = minimize(&(fit + l1(1.0)?), None, &Settings::default())?;
//! assert_eq!(solution.status, Status::Solved);
//! assert_eq!(solution.x, [2.0, 0.0]);
//! # Ok::<(), splitsolve::Error>(())
//! ```
//!
//! Every problem becomes `q(x) + sum g_i(K_i x - c_i)`. The quadratic terms `q` go to the x-step,
//! which is a linear solve, and each other term is a block of the z-step, which is its prox:
//!
//! - `plan` sorts the terms into `quadratic` ones and `block`s, and `scaling` weighs their rows;
//! - `split` holds them, and the driver runs its `steps`, with `measure`, `penalty` and `certify`
//!   as hooks; `structure` gives the point its exact zeros, and `optimality` judges it;
//! - `linearized` replaces the two steps where `choice` finds a factor too costly;
//! - `solver` runs it, and hands a slow problem to `restate` and `polish`;
//! - `sequence` and `regression` recognise sums that have a faster way;
//! - `minimize`, `general`, `textbook`, `stepper` and `proximal` are the ways in.

mod block;
mod certify;
mod choice;
mod derived;
mod general;
mod linearized;
mod measure;
mod minimize;
pub(crate) mod optimality;
mod penalty;
mod plan;
mod polish;
mod proximal;
mod quadratic;
mod regression;
mod restate;
pub(crate) mod scaling;
mod sequence;
pub(crate) mod solver;
mod split;
mod stepper;
mod steps;
mod structure;
mod textbook;

pub use choice::LinearSolver;
pub use derived::{conjugate, distance, moreau_envelope, separable_sum};
pub use general::{Constraint, admm, admm_by};
pub use minimize::{minimize, minimize_by};
pub use proximal::Proximal;
pub use stepper::{Snapshot, Stepper};
