//! When forming the Hessian costs less than going on with products. Only counts decide.

use super::super::Smooth;

/// The products that a subproblem takes on orthogonal columns.
const LEAST_PRODUCTS: f64 = 4.0;

/// Its inverse is how many times as many to expect on dependent ones.
const LEAST_ROOM: f64 = 0.1;

/// How many times as many ADMM takes without the polish.
const UNPOLISHED_PRODUCTS: f64 = 2.5;

/// What earlier products count for, since they were taken on fewer columns or another model.
const FADING: f64 = 0.5;

/// The passes over the data that the first matrix may cost, whatever the demand.
const FIRST_MATRIX_PASSES: f64 = 2.5;

/// Work that is too little to be worth avoiding: a third of a millisecond.
const TRIFLING_COST: f64 = 1e6;

/// Data of more entries than this, 64 MB, leaves the matrix and its factors half as many. Smaller
/// data leaves them four times this.
const LARGE_DATA: usize = 1 << 23;

/// A matrix that would take more memory than that must save this many times its cost.
const MEMORY_SURCHARGE: f64 = 10.0;

/// The largest matrix. Its factorisation takes about a second, and cannot be interrupted.
pub const LARGEST_ORDER: usize = 5000;

/// What earlier subproblems have shown.
#[derive(Debug, Default)]
pub struct History {
    /// Products that they took for want of the matrix.
    demand: f64,
    /// In the last matrix, a column's squared correlations with the others, beyond chance.
    coherence: Option<f64>,
}

impl History {
    /// Learns from a matrix of this order, on this many rows.
    pub fn formed(&mut self, matrix: &[f64], order: usize, rows: usize) {
        self.coherence = Some((coherence(matrix, order) - order as f64 / rows as f64).max(0.0));
    }

    /// Learns from a subproblem that took this many products.
    pub fn concluded(&mut self, products: usize, is_formed: bool, is_quadratic: bool) {
        let products = products as f64;
        self.demand = match (is_quadratic, is_formed) {
            (true, _) => self.demand + products,
            (false, false) => products,
            (false, true) => FADING * (self.demand + products),
        };
    }
}

/// The terms of the choice for one subproblem.
#[derive(Debug, Default)]
pub struct CostModel {
    /// The cost of the matrix, in products.
    price: f64,
    /// The products that it is expected to spare.
    expected: f64,
}

impl CostModel {
    /// For a matrix of this `order` whose corner is `known`.
    pub fn new(smooth: &dyn Smooth, past: &History, order: usize, known: usize) -> Self {
        let (costs, size) = (smooth.costs(known), order as f64);
        // Beside the matrix itself: two factorisations, and the solves with them.
        let mut price = costs.matrix + size.powi(3) / 25.0 + 10.0 * size * size;
        // The first matrix also tells how coherent the columns are.
        let first =
            past.coherence.is_none() && price <= FIRST_MATRIX_PASSES * smooth.facts().stored as f64;
        // A quadratic's matrix gives the exact answer, which tends to spare a pass over the data.
        let spares_a_pass = smooth.facts().is_quadratic && price <= smooth.facts().stored as f64;
        if price <= TRIFLING_COST || first || spares_a_pass {
            return Self::default();
        }
        let memory = if smooth.facts().stored > LARGE_DATA {
            smooth.facts().stored / 2
        } else {
            4 * LARGE_DATA
        };
        if 3 * order * order > memory {
            price *= MEMORY_SURCHARGE;
        }
        // Even independent columns grow ill-conditioned as their number nears that of the rows.
        let coherence = size / costs.rank as f64 + past.coherence.unwrap_or(0.0);
        let room = (1.0 - coherence.sqrt()).max(LEAST_ROOM);
        let expected = LEAST_PRODUCTS / room + FADING * past.demand;
        if order > LARGEST_ORDER {
            price = f64::INFINITY;
        }
        Self { price: price / costs.product, expected }
    }

    /// Notes that ADMM must do without the polish.
    pub fn forgo_polish(&mut self) {
        self.expected *= UNPOLISHED_PRODUCTS;
    }

    /// Whether the expected products, of this cost each, come to more than `cost`.
    pub fn justifies(&self, cost: f64, product: f64) -> bool {
        cost <= TRIFLING_COST || cost <= self.expected * product
    }

    /// Gives up on the matrix.
    pub fn forgo(&mut self) {
        self.price = f64::INFINITY;
    }

    /// Whether these `products`, and those to come, cost as much as the matrix.
    pub fn is_due(&self, products: usize) -> bool {
        products as f64 + self.expected >= self.price
    }
}

/// The sum of a column's squared correlations with the others, as a mean over a few columns.
fn coherence(matrix: &[f64], order: usize) -> f64 {
    let inverses: Vec<f64> =
        matrix.iter().step_by(order + 1).map(|&d| if d > 0.0 { 1.0 / d } else { 0.0 }).collect();
    let sample = (0..order).step_by(order.div_ceil(16));
    let column = |j: usize| -> f64 {
        let squares = matrix[j * order..]
            .iter()
            .zip(&inverses)
            .map(|(entry, inverse)| entry * inverse * entry);
        (inverses[j] * squares.sum::<f64>() - 1.0).max(0.0)
    };
    sample.clone().map(column).sum::<f64>() / sample.len() as f64
}
