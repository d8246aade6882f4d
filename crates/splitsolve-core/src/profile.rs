//! Where a run's time went.

use serde::{Deserialize, Serialize};

/// Seconds and counts by step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    /// Seconds spent equilibrating.
    pub scaling: f64,
    /// Seconds spent ordering, forming and factorising matrices for ADMM.
    pub factorization: f64,
    /// Seconds in the x-step.
    pub x_step: f64,
    /// Seconds in the z-step and the dual update.
    pub z_step: f64,
    /// Seconds in linearized iterations, which are products with the matrices and the vector
    /// updates fused with them, without the exchanges. Half is part of each step.
    pub products: f64,
    /// Seconds in exchanges between workers, without the waiting.
    pub communication: f64,
    /// Seconds that the average worker waited for the slowest.
    pub waiting: f64,
    /// Seconds that the average worker computed on its own shards. They are part of the steps.
    pub local: f64,
    /// Seconds spent measuring residuals and certificates.
    pub checks: f64,
    /// Seconds in the polish, its factorisations included.
    pub polish: f64,
    /// Seconds in all, set-up included.
    pub total: f64,
    /// Numeric factorisations.
    pub factorizations: u64,
    /// Solves with a factor, or runs of conjugate gradients.
    pub linear_solves: u64,
    /// Exchanges between workers, set-up included.
    pub rounds: u64,
    /// Bytes that this process sent in those exchanges. A coordinator counts the replies too.
    pub bytes_sent: u64,
    /// Each shard of a distributed run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shards: Vec<ShardProfile>,
}

/// What one shard of a distributed run cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ShardProfile {
    /// What messages call it.
    pub name: String,
    /// Seconds of computing on it.
    pub seconds: f64,
    /// An estimate from below of the condition number of its curvature, with the columns scaled
    /// alike. `None` if it has no curvature.
    pub condition: Option<f64>,
}

impl Profile {
    /// The timings by name, `total` last.
    pub fn seconds(&self) -> Vec<(&'static str, f64)> {
        vec![
            ("scaling", self.scaling),
            ("factorization", self.factorization),
            ("x_step", self.x_step),
            ("z_step", self.z_step),
            ("communication", self.communication),
            ("waiting", self.waiting),
            ("checks", self.checks),
            ("polish", self.polish),
            ("total", self.total),
        ]
    }

    /// The counts by name.
    pub fn counts(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("factorizations", self.factorizations),
            ("linear_solves", self.linear_solves),
            ("rounds", self.rounds),
            ("bytes_sent", self.bytes_sent),
        ]
    }

    /// Seconds that a step has booked under another heading while it ran.
    pub(crate) fn booked_within_steps(&self) -> f64 {
        self.factorization + self.communication + self.waiting
    }
}
