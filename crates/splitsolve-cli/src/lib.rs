//! The `splitsolve` command, as a library so that the Python wheel ships the same one.
//!
//! Each subcommand is a module with its arguments and a `run`.

mod check;
mod engine;
mod exit;
mod files;
mod fit;
mod interrupt;
pub mod mpi;
mod outputs;
mod predict;
mod progress;
mod report;
mod settings;
mod solve;
mod spreadsheet;
mod table;
mod text;

use std::ffi::OsString;

use clap::{CommandFactory, Parser};

use exit::{Exit, Failure};

/// The manual's Rust blocks, which `cargo test` runs.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/install.md")]
struct Manual;

/// ADMM for linear, quadratic and cone programs, and for sparse statistical models
#[derive(Parser)]
#[command(name = "splitsolve", bin_name = "splitsolve", version, after_help = EXAMPLES)]
enum Command {
    Solve(solve::Solve),
    Fit(Box<fit::Fit>),
    Predict(predict::Predict),
    Check(check::Check),
    Report(report::Report),
    /// Print the script that completes this command in a shell
    #[command(after_help = "Example:\n  source <(splitsolve completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

const EXAMPLES: &str = "\
Examples:
  splitsolve solve portfolio.qps --report run.html
  splitsolve fit lasso houses.csv --target price --standardize --output model.json
  splitsolve predict model.json new-houses.csv

Exit codes: 0 converged, 1 bad input, 2 bad usage, 3 infeasible or unbounded, 4 not converged.";

/// Runs the command and returns its exit code. `args` starts with the program's name, and
/// `connect` is called for `--engine mpi`.
///
/// The first call takes over the process's handling of Ctrl-C.
pub fn run(args: impl IntoIterator<Item = OsString>, connect: mpi::Connect) -> u8 {
    let outcome = match Command::try_parse_from(args) {
        Ok(command) => interrupt::watched(|| command.run(connect)),
        Err(usage) => {
            _ = usage.print();
            Ok(if usage.use_stderr() { Exit::BadUsage } else { Exit::Success })
        }
    };
    outcome.unwrap_or_else(Failure::report) as u8
}

impl Command {
    fn run(self, connect: mpi::Connect) -> Result<Exit, Failure> {
        match self {
            Self::Solve(solve) => solve.run(connect),
            Self::Fit(fit) => fit.run(connect),
            Self::Predict(predict) => predict.run(),
            Self::Check(check) => check.run(),
            Self::Report(report) => report.run(),
            Self::Completions { shell } => {
                // The generator panics on a failed write, so it writes to memory.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "splitsolve", &mut script);
                text::print(|out| out.write_all(&script)).map(|()| Exit::Success)
            }
        }
    }
}
