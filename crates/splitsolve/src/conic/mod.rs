//! Cone programs: a quadratic objective over zero, nonnegative, second-order, semidefinite,
//! exponential and power cones.
//!
//! [`Conic`] is the data, and solves itself once. [`ConicSolver`] keeps the scaling, the
//! factorisation and the last answer.
//!
//! ```
//! use splitsolve::conic::{Cone, Conic};
//! use splitsolve::{Settings, Status};
//!
//! // The least x + y in the unit disc: (1, x, y) lies in the second-order cone.
//! let a = [[0.0, 0.0], [-1.0, 0.0], [0.0, -1.0]];
//! let problem = Conic::new(vec![1.0, 1.0], a, vec![1.0, 0.0, 0.0], [Cone::SecondOrder(3)]);
//! let solution = problem.solve(&Settings::default())?;
//! assert_eq!(solution.status, Status::Solved);
//! assert!((solution.objective + 2.0_f64.sqrt()).abs() < 1e-5);
//! # Ok::<(), splitsolve::Error>(())
//! ```
//!
//! A problem whose cones are all linear is a [QP](crate::qp). Any other is lifted (bounds become
//! rows, and sparse semidefinite cones become small ones), scaled into a model, and solved by ADMM,
//! which hands over to an interior-point method when that is cheaper. Where a factor is dear, or
//! `P` or `A` is matrix-free, ADMM is linearized and needs only products.

mod admm;
mod balance;
mod block;
mod certificate;
mod chordal;
mod curved;
mod entrywise;
mod gauge;
mod interior_point;
mod lifting;
mod linear;
mod linearized;
mod model;
mod point;
mod problem;
mod projector;
mod solver;
mod split;
mod units;

pub use crate::functions::Cone;
pub use problem::Conic;
pub use solver::{ConicSolver, ConicUpdate};
