//! The stopping rule: what is measured at a point, and when that counts as solved.

/// A residual beside the size of the terms that it is made of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Residual {
    /// The residual's norm.
    pub value: f64,
    /// The size to judge it against: it passes when `value <= tol * scale`.
    pub scale: f64,
}

impl Residual {
    /// A residual that has not been measured, and so never passes.
    pub const UNKNOWN: Self = Self::new(f64::NAN, 1.0);

    /// A residual of norm `value`, judged against `scale`.
    pub const fn new(value: f64, scale: f64) -> Self {
        Self { value, scale }
    }

    /// `value / scale`. An exact zero passes at any scale, and NaN is infinitely wrong.
    pub fn relative(self) -> f64 {
        if self.value == 0.0 {
            return 0.0;
        }
        let ratio = self.value.abs() / self.scale;
        if ratio.is_nan() { f64::INFINITY } else { ratio }
    }
}

/// Why a point is not a solution, however small its residuals are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Veto {
    /// The point or its multipliers grow without bound, so the residuals vanish only in the limit.
    Diverging,
    /// The point lies outside the domain of a term, or outside a set.
    OutsideDomain,
    /// An estimate that the test needs cannot be made, or is lost in rounding.
    NoEstimate,
}

/// What the optimality test finds at a point. The residuals and the gap are in the user's units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measures {
    /// The objective. An infinite one never passes. It is NaN where a term cannot be evaluated.
    pub objective: f64,
    /// How far the constraint is from holding.
    pub primal: Residual,
    /// How far the point is from stationary.
    pub dual: Residual,
    /// The duality gap, where one can be computed.
    pub gap: Option<Residual>,
    /// Whether `gap` is a true bound on the objective's distance from the minimum, and not an
    /// estimate: the point and the multipliers behind it are both feasible.
    pub gap_is_bound: bool,
    /// The worst relative error of a single entry against its own terms, which no change of units
    /// alters.
    pub entrywise: f64,
    /// A reason to refuse the point that no residual shows.
    pub veto: Option<Veto>,
    /// The relative primal residual over the relative dual one, on the data that the driver works
    /// on. Residual balancing raises `rho` when this is large.
    pub imbalance: f64,
}

impl Measures {
    /// The measures of a point that has not been checked.
    pub const UNKNOWN: Self = Self::new(f64::NAN, Residual::UNKNOWN, Residual::UNKNOWN);

    /// Measures with no gap, no entrywise error and no veto, in balance.
    pub const fn new(objective: f64, primal: Residual, dual: Residual) -> Self {
        Self {
            objective,
            primal,
            dual,
            gap: None,
            gap_is_bound: false,
            entrywise: 0.0,
            veto: None,
            imbalance: 1.0,
        }
    }

    /// The worst relative error of all the tests. It ranks points; [`Measures::passes`] judges them.
    pub fn error(&self) -> f64 {
        let gap = self.gap.map_or(0.0, Residual::relative);
        let entrywise = Residual::new(self.entrywise, 1.0).relative();
        self.primal.relative().max(self.dual.relative()).max(gap).max(entrywise)
    }

    /// Whether the point is a solution to the tolerance `tol`.
    pub fn passes(&self, tol: f64) -> bool {
        self.veto.is_none() && !self.objective.is_infinite() && self.error() <= tol
    }

    /// Whether the iterates have stopped being finite.
    pub fn is_broken(&self) -> bool {
        !self.primal.value.is_finite() || !self.dual.value.is_finite()
    }
}
