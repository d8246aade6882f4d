//! The solver for any smooth loss plus any separable penalty.
//!
//! [`WorkingSet`] picks the columns that may be nonzero and certifies the answer on all of them.
//! On those columns it takes Newton steps, one if the loss is quadratic. Each step is a
//! `subproblem`: a quadratic plus the penalty, which ADMM solves and a polish finishes.
//!
//! Until a Hessian is worth forming (`subproblem::cost_model`), products with it may be good to only
//! four digits. Every gradient and every certificate comes from the data itself.
//!
//! Where that bound cannot be made or reached, as with nearly dependent columns, an outlying cell
//! or no penalty, the `barrier` method certifies the point or finishes from it.
//!
//! Coefficients are stored output after output, each with one entry for each column.

pub(crate) mod barrier;
mod certificate;
mod choice;
pub(crate) mod data;
pub(crate) mod dual;
pub(crate) mod fit;
mod line_search;
mod linear;
pub(crate) mod local;
pub(crate) mod losses;
mod newton;
mod predictor;
pub(crate) mod problem;
mod progress;
mod separable;
mod smooth;
pub(crate) mod solver;
mod subproblem;
mod working_set;

pub(crate) use certificate::{Balance, Optimality};
pub use data::Data;
pub use fit::Fit;
pub use linear::{LinearModel, Sparsity};
pub use losses::{CustomLoss, Loss, SampleLoss};
pub use predictor::Predictor;
pub(crate) use separable::{Separable, Term};
pub(crate) use smooth::{Costs, Facts, Smooth, Value};
pub(crate) use working_set::{Start, WorkingSet};
