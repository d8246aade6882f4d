//! How functions describe themselves to the polish: as pieces, or as part of a quadratic or cone
//! program.

use std::ops::Range;

use super::Cone;

/// The function `t -> max y (t - kink) - softness y² / 2` over the `slopes` `y`. They include
/// 0, unless there is only one.
///
/// With slopes from -1 to 1 it is `|t|`, or with some softness the Huber loss. With all slopes from
/// 0 up it is the bound `t <= kink`, and with all slopes an equation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Piece {
    /// Where it is least.
    pub kink: f64,
    /// The reciprocal of its curvature there; zero for a sharp kink.
    pub softness: f64,
    /// The least and the greatest slope, which may be infinite.
    pub slopes: (f64, f64),
}

/// The one or two pieces whose sum is a function of one number.
pub type Pieces = [Option<Piece>; 2];

impl Piece {
    /// A sharp kink between these slopes.
    pub fn sharp(kink: f64, slopes: (f64, f64)) -> Self {
        Self { kink, softness: 0.0, slopes }
    }

    /// The curvature `weight` around the kink, until these slopes are reached.
    pub fn soft(kink: f64, weight: f64, slopes: (f64, f64)) -> Self {
        Self { kink, softness: 1.0 / weight, slopes }
    }

    /// The least and the greatest slope that it has at `t`.
    pub(crate) fn slopes_at(self, t: f64) -> (f64, f64) {
        match (t - self.kink) / self.softness {
            at_kink if at_kink.is_nan() => self.slopes,
            slope => [slope.clamp(self.slopes.0, self.slopes.1); 2].into(),
        }
    }
}

/// The variables, rows and entries of a quadratic program, which may also have cones.
///
/// A function is handed rows that hold its argument, each required to be zero. It loosens their
/// bounds, and subtracts variables of its own from them. The multiplier of such a row is then a
/// subgradient of the function.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub(crate) variable_bounds: Vec<(f64, f64)>,
    pub(crate) cost: Vec<f64>,
    pub(crate) hessian: Vec<(usize, usize, f64)>,
    pub(crate) row_bounds: Vec<(f64, f64)>,
    pub(crate) entries: Vec<(usize, usize, f64)>,
    /// The cones, and the rows that they take in turn.
    pub(crate) cones: Vec<Cone>,
    pub(crate) cone_rows: Vec<usize>,
}

impl Program {
    /// The bounds of what is not bounded.
    pub const FREE: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);

    /// The bounds of what is zero or more.
    pub const NONNEGATIVE: (f64, f64) = (0.0, f64::INFINITY);

    /// Adds a variable `t` that costs `slope t + curvature t² / 2`, and returns its index.
    pub fn variable(&mut self, bounds: (f64, f64), slope: f64, curvature: f64) -> usize {
        let index = self.cost.len();
        self.variable_bounds.push(bounds);
        self.cost.push(slope);
        if curvature != 0.0 {
            self.hessian.push((index, index, curvature));
        }
        index
    }

    /// Adds a row with these (variable, coefficient) entries, and returns its index.
    pub fn row(
        &mut self,
        bounds: (f64, f64),
        entries: impl IntoIterator<Item = (usize, f64)>,
    ) -> usize {
        let row = self.row_bounds.len();
        self.row_bounds.push(bounds);
        self.entries.extend(entries.into_iter().map(|(variable, value)| (row, variable, value)));
        row
    }

    /// Sets the bounds of a row.
    pub fn bound(&mut self, row: usize, bounds: (f64, f64)) {
        self.row_bounds[row] = bounds;
    }

    /// Adds `coefficient` times a variable to a row.
    pub fn add(&mut self, row: usize, variable: usize, coefficient: f64) {
        self.entries.push((row, variable, coefficient));
    }

    /// Lets a row pass its bound on one `side` (1 above, -1 below) by a new variable `t >= 0`
    /// that costs `slope t + curvature t² / 2`.
    pub fn excess(&mut self, row: usize, side: f64, slope: f64, curvature: f64) -> usize {
        let variable = self.variable(Self::NONNEGATIVE, slope, curvature);
        self.add(row, variable, -side);
        variable
    }

    /// Subtracts from a row a new free variable `t` that costs `slope t + curvature t² / 2`.
    pub fn copy(&mut self, row: usize, slope: f64, curvature: f64) -> usize {
        let variable = self.variable(Self::FREE, slope, curvature);
        self.add(row, variable, -1.0);
        variable
    }

    /// Requires these rows to lie in a cone, where until now each was required to be zero.
    pub fn cone(&mut self, cone: Cone, rows: impl IntoIterator<Item = usize>) {
        self.cones.push(cone);
        self.cone_rows.extend(rows);
    }

    /// Adds a row for a cone that holds this number.
    pub fn constant(&mut self, value: f64) -> usize {
        self.row((-value, -value), [])
    }

    /// Adds a row for a cone that holds a multiple of a variable.
    pub fn multiple(&mut self, variable: usize, coefficient: f64) -> usize {
        self.row((0.0, 0.0), [(variable, coefficient)])
    }

    /// Adds `weight` times the Euclidean norm of these rows.
    pub fn norm(&mut self, rows: impl ExactSizeIterator<Item = usize>, weight: f64) {
        let norm = self.variable(Self::FREE, weight, 0.0);
        let bound = self.multiple(norm, 1.0);
        self.cone(Cone::SecondOrder(1 + rows.len()), std::iter::once(bound).chain(rows));
    }

    /// Adds `weight log sum exp(coefficient variable)` over these (variable, coefficient) pairs.
    pub fn log_sum_exp(&mut self, terms: impl IntoIterator<Item = (usize, f64)>, weight: f64) {
        let level = self.variable(Self::FREE, weight, 0.0);
        let total = self.row((f64::NEG_INFINITY, 1.0), []);
        for term in terms {
            let share = self.variable(Self::FREE, 0.0, 0.0);
            self.add(total, share, 1.0);
            let exponent = self.row((0.0, 0.0), [term, (level, -1.0)]);
            let rows = [exponent, self.constant(1.0), self.multiple(share, 1.0)];
            self.cone(Cone::Exponential, rows);
        }
    }

    /// Gives each of these rows a [copy](Program::copy) at no cost, and returns the variables.
    pub fn copies(&mut self, rows: Range<usize>) -> Range<usize> {
        let first = self.cost.len();
        rows.for_each(|row| _ = self.copy(row, 0.0, 0.0));
        first..self.cost.len()
    }

    /// Adds the sum of these pieces of a row.
    pub fn pieces(&mut self, row: usize, pieces: Pieces) {
        match pieces {
            [None, None] => self.bound(row, Self::FREE),
            [Some(piece), None] | [None, Some(piece)] => self.piece(row, piece),
            [Some(first), Some(second)] => {
                let copy = self.copy(row, 0.0, 0.0);
                for piece in [first, second] {
                    let own_row = self.row(Self::FREE, [(copy, 1.0)]);
                    self.piece(own_row, piece);
                }
            }
        }
    }

    fn piece(&mut self, row: usize, Piece { kink, softness, slopes }: Piece) {
        if slopes.0 == slopes.1 {
            self.bound(row, (kink, kink));
            self.copy(row, slopes.0, 0.0);
            return;
        }
        let bound = |slope: f64, side: f64| if slope == 0.0 { side * f64::INFINITY } else { kink };
        self.bound(row, (bound(slopes.0, -1.0), bound(slopes.1, 1.0)));
        if softness > 0.0 {
            self.copy(row, 0.0, 1.0 / softness);
        }
        for slope in [slopes.0, slopes.1].into_iter().filter(|slope| slope.is_normal()) {
            self.excess(row, slope.signum(), slope.abs(), 0.0);
        }
    }
}
