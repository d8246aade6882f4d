//! Reading problems and tables from files, and writing files safely.

mod conic;
mod kind;
mod mps;
mod problem;
mod share;
pub(crate) mod source;
mod spread;
pub mod table;

pub use crate::output::write_atomically;
pub use problem::{Problem, read, read_with};
pub use spread::SpreadProblem;
