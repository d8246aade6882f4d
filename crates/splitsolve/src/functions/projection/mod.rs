//! Projections onto curved cones, in place. Cone programs and the cones of the library share them.

mod exponential;
mod power;
mod root;
mod second_order;
mod semidefinite;
mod tridiagonal;

pub use exponential::project_exponential;
pub use power::project_power;
pub use second_order::project_second_order;
pub(crate) use second_order::{project_rotated, rotate};
pub use semidefinite::{PsdProjector, project_psd};
