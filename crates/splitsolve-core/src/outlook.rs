//! What the rate of a run promises, for those who watch it.

use std::fmt;

use crate::{Rate, TracePoint};

/// The rate of convergence over the later half of a run, and what is left at that rate.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outlook {
    /// The iterations in which the error falls tenfold.
    pub iterations_per_digit: f64,
    /// The iterations until it reaches the tolerance.
    pub iterations_left: f64,
    /// The seconds that they would take.
    pub seconds_left: f64,
}

impl Outlook {
    /// `None` unless the error is above `tol` and falling.
    pub(crate) fn new(rate: &Rate, tol: f64, trace: &[TracePoint]) -> Option<Self> {
        let iterations_left = rate.iterations_to(tol);
        let (last, middle) = (trace.last()?, &trace[(trace.len() - 1) / 2]);
        let pace =
            (last.seconds - middle.seconds) / (last.iteration as f64 - middle.iteration as f64);
        (iterations_left > 0.0 && iterations_left.is_finite()).then(|| Self {
            iterations_per_digit: rate.iterations_to(0.1 * tol) - iterations_left,
            iterations_left,
            seconds_left: iterations_left * pace,
        })
    }
}

impl fmt::Display for Outlook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (per_digit, left) = (rough(self.iterations_per_digit), rough(self.iterations_left));
        write!(f, "{per_digit} per digit, {left} to go")?;
        match self.seconds_left {
            seconds @ 1.0..120.0 => write!(f, " ({} s)", rough(seconds)),
            seconds @ 120.0..7200.0 => write!(f, " ({} min)", rough(seconds / 60.0)),
            seconds @ 7200.0.. => write!(f, " ({} h)", rough(seconds / 3600.0)),
            _ => Ok(()),
        }
    }
}

/// A whole number of two significant digits, rounded up.
fn rough(value: f64) -> String {
    let unit = 10_f64.powf(value.log10().floor() - 1.0).max(1.0);
    if value < 1e7 { ((value / unit).ceil() * unit).to_string() } else { format!("{value:.1e}") }
}
