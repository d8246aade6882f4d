//! Quadratic and linear programs.
//!
//! [`Qp`] is the data, and solves itself once. [`QpSolver`] keeps the scaling, the factorisation
//! and the last answer, for control loops and sweeps.
//!
//! ```
//! use splitsolve::{Settings, Status, qp::Qp};
//!
//! // The point nearest to (1, 1) on the line x + y = 1.
//! let problem = Qp::new(vec![-1.0, -1.0])
//!     .quadratic([[1.0, 0.0], [0.0, 1.0]])
//!     .constraints([[1.0, 1.0]], vec![1.0], vec![1.0]);
//! let solution = problem.solve(&Settings::default())?;
//! assert_eq!(solution.status, Status::Solved);
//! assert!((solution.x[0] - 0.5).abs() < 1e-6);
//! # Ok::<(), splitsolve::Error>(())
//! ```

mod admm;
mod analysis;
mod batch;
mod certificate;
mod far;
mod growth;
mod interior;
mod kernel;
mod linearized;
mod model;
mod point;
mod prepare;
mod problem;
pub(crate) mod rows;
mod scaling;
mod solver;
mod split;
mod update;
mod working;

pub use analysis::QpAnalysis;
pub use batch::solve_batch;
pub use problem::Qp;
pub use solver::QpSolver;
pub use update::QpUpdate;
