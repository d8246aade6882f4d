//! When ADMM gives way to a finishing method.

/// The most checks remembered. Past it, the rate is measured from the last one kept.
const HISTORY: usize = 32;

/// How long ADMM may go on. Work is in units of one Newton step.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// ADMM always gets this much work,
    pub earliest: f64,
    /// and never more than this.
    pub latest: f64,
    /// In between it stops if its rate promises more to go than this, which a polish would cost.
    pub polish: f64,
    /// Its rate means little before this many checks.
    pub fewest_checks: usize,
}

/// The work of each operation, in any one unit, and how much of it ADMM may spend.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// How long ADMM may go on.
    pub patience: Patience,
    /// One iteration of ADMM.
    pub iteration: f64,
    /// One check of its residuals.
    pub check: f64,
    /// One factorisation for a new penalty.
    pub factorization: f64,
    /// One step of the finishing method.
    pub step: f64,
}

/// Follows ADMM's best error against the work that it has done.
#[derive(Clone, Debug)]
pub(crate) struct Handover {
    patience: Patience,
    newton_work: f64,
    /// The work in Newton steps, and the logarithm of the best error, at each check.
    history: [(f64, f64); HISTORY],
    checks: usize,
}

impl Handover {
    /// For a polish whose steps each take `newton_work`.
    pub(crate) fn new(patience: Patience, newton_work: f64) -> Self {
        Self { patience, newton_work, history: [(0.0, 0.0); HISTORY], checks: 0 }
    }

    /// Takes the total work and the best error so far, and says whether to hand over. The rate is
    /// that of the later half of the checks.
    pub(crate) fn is_due(&mut self, work: f64, error: f64, tol: f64) -> bool {
        let Patience { earliest, latest, polish, fewest_checks } = self.patience;
        let now = (work / self.newton_work, error.ln());
        if let Some(slot) = self.history.get_mut(self.checks) {
            *slot = now;
        }
        let halfway = self.history[(self.checks / 2).min(HISTORY - 1)];
        self.checks += 1;
        if now.0 < earliest || self.checks < fewest_checks {
            return false;
        }
        let rate = (halfway.1 - now.1) / (now.0 - halfway.0);
        now.0 >= latest || !(now.1 - tol.ln() <= polish * rate)
    }
}
