//! The cost model. Work is counted in indexed multiply-adds, those of a sparse product.

/// Multiply-adds that a blocked dense kernel does in the time of an indexed one.
pub const BLOCKED_SPEED: f64 = 14.0;

/// The same for a dense kernel that streams its matrix once, as a product with a vector does.
pub const STREAMED_SPEED: f64 = 4.0;

/// The work of a system's operations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SystemCost {
    /// One solve.
    pub solve: f64,
    /// Preparing for new weights of the parts.
    pub factorization: f64,
    /// What a factorisation would take if every row had a new weight, as in a Newton step.
    pub newton: f64,
}
