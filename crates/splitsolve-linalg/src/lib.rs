//! Linear algebra for splitsolve: matrices, operators, factorisations and conjugate gradients.
//!
//! This is the only crate that names faer. Vector instructions are chosen at run time, and a
//! kernel takes threads only when its work is large enough to repay them.

mod cg;
mod cholesky;
mod coefficients;
pub mod design;
pub mod equilibrate;
mod error;
mod kkt;
mod ldl;
mod matrix;
pub mod operators;
pub mod packed;
pub mod pages;
pub mod parallel;
pub mod product;
pub mod spectral;
pub mod structured;
pub mod vector;

pub use cg::{CgOutcome, ConjugateGradient};
pub use cholesky::Cholesky;
pub use coefficients::{
    Coefficients, Combine, Entries, MatrixFree, Sliced, equilibrate_by_products,
};
pub use error::{Error, Result};
pub use kkt::{Kkt, KktAnalysis, KktCost, KktMethod};
pub use ldl::{FactorCost, Ldl, Ordering, Stop, Work};
pub use matrix::{Dense, Layout, Matrix, Sparse, Storage};
pub use pulp;
