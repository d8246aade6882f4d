//! The progress bar, shown only when standard error is a terminal.

use std::io::IsTerminal;
use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use splitsolve::Settings;

/// Steps of the bar, more than any terminal has columns.
const STEPS: u64 = 1000;
/// The clock keeps moving this often while a file is read or a matrix factorised.
const TICK: Duration = Duration::from_millis(100);
const TEMPLATE: &str = "{elapsed:>3} [{bar:10}] {wide_msg}";

/// A bar that clears itself when dropped.
pub(crate) struct Progress(Option<ProgressBar>);

impl Progress {
    /// Starts a bar for reading, unless it would mix with verbose output.
    pub(crate) fn start(settings: &Settings) -> Self {
        let style = ProgressStyle::with_template(TEMPLATE).ok();
        let style = style.filter(|_| std::io::stderr().is_terminal() && !settings.verbose);
        Self(style.map(|style| {
            let bar = ProgressBar::new(STEPS).with_style(style.progress_chars("=> "));
            let bar = bar.with_message("reading");
            bar.enable_steady_tick(TICK);
            bar
        }))
    }

    /// Makes the bar follow a solve: it is full when the error has fallen to the tolerance, on a
    /// logarithmic scale.
    pub(crate) fn follow(&self, settings: &mut Settings) {
        let Some(bar) = &self.0 else { return };
        bar.set_message("setting up");
        let (bar, tol, first_error) = (bar.downgrade(), settings.tol, OnceLock::new());
        settings.callback = Some(Arc::new(move |iterate| {
            let first = *first_error.get_or_init(|| iterate.error.clamp(2.0 * tol, 1.0 / tol));
            let done = (first / iterate.error).ln() / (first / tol).ln();
            if let Some(bar) = bar.upgrade() {
                bar.set_position((done.clamp(0.0, 1.0) * STEPS as f64) as u64);
                let (iteration, error) = (iterate.point.iteration, iterate.error);
                let rate =
                    iterate.outlook.map(|outlook| format!("; {outlook}")).unwrap_or_default();
                bar.set_message(format!("iteration {iteration}, error {error:.0e}{rate}"));
            }
            Ok(ControlFlow::Continue(()))
        }));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.iter().for_each(ProgressBar::finish_and_clear);
    }
}
