//! When a direction proves that a problem is infeasible or unbounded.
//!
//! On such problems the iterates run away, and the direction in which they run is the proof. A
//! candidate must pass on the scaled data and on the user's, at two checks in a row.

use splitsolve_core::Status;

use super::split::Ranks;

/// On the user's data, a proof's residual may be this fraction of what it proves.
const USER_RESIDUAL: f64 = 1e-6;

/// At the current point, the residual may explain at most this fraction of what is proved.
pub(super) const EXPLAINED: f64 = 0.01;

/// A residual this small beside the direction is rounding, so it passes in any units.
pub(crate) const ROUNDING: f64 = 1e-12;

/// What is proved must exceed this fraction of its terms, or rounding in the data could cause it.
pub(super) const SIGNIFICANT: f64 = 1e-10;

/// Looking for a proof costs as much as a check, and most problems have none.
const CHECKS_PER_SEARCH: usize = 4;

/// What a candidate would prove if it had no residual.
pub(crate) struct Claim {
    pub(crate) proved: f64,
    /// The size of the terms that `proved` is the sum of.
    pub(crate) terms: f64,
    /// The candidate's largest entry.
    pub(crate) length: f64,
}

/// A candidate's residual.
#[derive(Default)]
pub(crate) struct Defect {
    /// Its largest entry on the scaled data.
    pub(crate) scaled: f64,
    user: f64,
    /// What it is worth at the current point.
    pub(crate) explained: f64,
}

impl Defect {
    /// That of every process's rows together.
    pub(crate) fn across(self, ranks: &Ranks) -> Self {
        let [scaled, user] = ranks.maxima([self.scaled, self.user]);
        Self { scaled, user, explained: ranks.sums([self.explained])[0] }
    }

    /// Adds an entry, with the factor to the user's units and the current point's entry.
    #[inline]
    pub(crate) fn add(&mut self, residual: f64, unit: f64, price: f64) {
        self.scaled = self.scaled.max(residual.abs());
        self.user = self.user.max(residual.abs() * unit);
        self.explained += (residual * price).abs();
    }
}

impl Claim {
    /// Whether neither rounding, the user's units nor the current point can account for the claim.
    pub(crate) fn withstands(&self, defect: &Defect) -> bool {
        self.proved > SIGNIFICANT * self.terms
            && defect.explained <= EXPLAINED * self.proved
            && (defect.user <= USER_RESIDUAL * self.proved
                || defect.scaled <= ROUNDING * self.length)
    }
}

/// What the last search proved, which the next must confirm.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Confirmation(Option<Status>);

impl Confirmation {
    pub(crate) fn is_pending(self) -> bool {
        self.0.is_some()
    }

    /// Whether to search at this check.
    pub(crate) fn search_is_due(self, checks: usize) -> bool {
        self.is_pending() || checks.is_multiple_of(CHECKS_PER_SEARCH)
    }

    /// Takes what a search found, and returns it if the last found the same.
    pub(crate) fn confirm(&mut self, found: Option<Status>) -> Option<Status> {
        let before = std::mem::replace(&mut self.0, found);
        found.filter(|_| before == found)
    }
}
