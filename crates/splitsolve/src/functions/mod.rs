//! The library of functions, each with its value and its proximal operator.
//!
//! A constructor returns an [`Objective`], a sum of terms `w f(Kx - b)`. Objectives add, scale and
//! compose with operators. Implement [`Function`] for one of your own.
//!
//! ```
//! use splitsolve::functions::l1;
//!
//! let penalty = l1(2.0)?;
//! assert_eq!(penalty.value(&[3.0, -0.5], &[2])?, 7.0);
//! assert_eq!(penalty.prox(&[3.0, -0.5], &[2], 1.0)?, [1.0, 0.0]);
//! # Ok::<(), splitsolve::Error>(())
//! ```

pub(crate) mod cone;
mod cones;
mod entrywise;
mod function;
mod losses;
mod nonconvex;
mod objective;
mod ordered;
mod orthonormal;
mod parameter;
mod penalties;
mod polyhedral;
mod program;
mod projection;
mod radial;
pub(crate) mod scalar;
mod shape;
mod singular;
mod softmax;
mod solved;
mod spectral;
mod term;
mod variation;

pub use cone::Cone;
pub use cones::*;
pub(crate) use function::SET_SLACK;
pub use function::{Function, Properties, QuadraticForm, Step, Workspace};
pub use losses::*;
pub use nonconvex::*;
pub use objective::Objective;
pub use ordered::*;
pub use parameter::Parameter;
pub use penalties::*;
pub use polyhedral::*;
pub use program::{Piece, Pieces, Program};
pub use projection::*;
pub use radial::*;
pub use singular::*;
pub use softmax::*;
pub use solved::*;
pub use spectral::*;
pub use term::Term;
pub use variation::*;
