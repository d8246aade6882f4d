//! Reading problems and tables from files, and writing files safely.

mod conic;
mod kind;
mod mps;
mod problem;
pub(crate) mod source;
pub mod table;

pub use crate::output::write_atomically;
pub use problem::{Problem, read, read_with};
