//! Functions made from whole objectives, whose prox may need a solve.

mod rules;
mod separable;

pub use rules::{conjugate, distance, moreau_envelope};
pub use separable::separable_sum;
