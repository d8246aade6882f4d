//! The solver's settings as flags.

use std::path::PathBuf;

use splitsolve::Settings;
use splitsolve::explain::Remedy;

use crate::exit::Failure;
use crate::{files, interrupt};

#[derive(clap::Args)]
#[command(next_help_heading = "Solver settings", allow_negative_numbers = true)]
pub(crate) struct SettingFlags {
    /// Relative accuracy, on the data as given [default: 1e-6]
    #[arg(long, value_name = "T")]
    tol: Option<f64>,
    /// The most iterations to run [default: 250000, and more while a linearized run converges]
    #[arg(long, value_name = "N", value_parser = count)]
    max_iter: Option<usize>,
    /// The most seconds to spend on the solve, set-up included
    #[arg(long, value_name = "S")]
    time_limit: Option<f64>,
    /// The most threads to use [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// The starting penalty [default: chosen from the data]
    #[arg(long)]
    rho: Option<f64>,
    /// Keep the penalty fixed
    #[arg(long)]
    no_adaptive_rho: bool,
    /// Over-relaxation, between 0 and 2 [default: tuned]
    #[arg(long, value_name = "R")]
    relaxation: Option<f64>,
    /// Use Anderson acceleration [default: where it pays]
    #[arg(long, overrides_with = "no_accelerate")]
    accelerate: bool,
    /// Never use Anderson acceleration
    #[arg(long)]
    no_accelerate: bool,
    /// Do not equilibrate the data
    #[arg(long)]
    no_scale: bool,
    /// Use ADMM iterations alone, with no Newton steps to finish
    #[arg(long)]
    no_polish: bool,
    /// Run the three textbook updates on the problem as written, and nothing else
    #[arg(long)]
    textbook: bool,
    /// Start from a run or a model that --output saved
    #[arg(long, value_name = "FILE.json")]
    warm_start: Option<PathBuf>,
    /// Print the residuals to standard error as the run goes
    #[arg(long, short)]
    verbose: bool,
}

/// A count. People write large ones as `1e6`.
fn count(text: &str) -> Result<usize, &'static str> {
    let whole = text.parse().ok().filter(|count: &f64| *count >= 0.0 && count.fract() == 0.0);
    whole.map(|count| count as usize).ok_or("expected a whole number")
}

impl SettingFlags {
    /// The settings, checked, and with Ctrl-C hooked up.
    pub(crate) fn settings(&self) -> Result<Settings, Failure> {
        let defaults = Settings::default();
        let mut settings = Settings {
            tol: self.tol.unwrap_or(defaults.tol),
            max_iter: self.max_iter.unwrap_or(defaults.max_iter),
            time_limit: self.time_limit,
            threads: self.threads,
            rho: self.rho,
            adaptive_rho: !self.no_adaptive_rho,
            relaxation: self.relaxation,
            accelerate: (self.accelerate || self.no_accelerate).then_some(self.accelerate),
            scale: !self.no_scale,
            polish: !self.no_polish,
            textbook: self.textbook,
            verbose: self.verbose,
            interrupt: interrupt::hook(),
            ..defaults
        };
        settings.validate().map_err(|invalid| {
            Failure::usage(format_args!("--{}", invalid.to_string().replacen('_', "-", 1)))
        })?;
        if let Some(path) = &self.warm_start {
            let start = files::load_run(path)?.solution.warm_start();
            // An infeasible verdict holds no point, which leaves a cold start.
            settings.warm_start = start.x.iter().all(|x| x.is_finite()).then_some(start);
        }
        Ok(settings)
    }
}

/// How to carry out a finding's advice on the command line.
pub(crate) fn as_flag(remedy: Remedy) -> String {
    match remedy {
        Remedy::Rho(rho) => format!("with --rho {rho:e}"),
        Remedy::Tol(tol) => format!("with --tol {tol:.0e}"),
        Remedy::MaxIter(count) => format!("with --max-iter {count}"),
        Remedy::TimeLimit(seconds) => format!("with --time-limit {seconds:.3}"),
        Remedy::AdaptiveRho(_) => "without --no-adaptive-rho".into(),
        Remedy::Scale(_) => "without --no-scale".into(),
        Remedy::Polish(_) => "without --no-polish".into(),
        Remedy::Textbook(_) => "without --textbook".into(),
    }
}
