//! How the command ends.

use std::fmt::Display;
use std::path::Path;

use splitsolve::Status;

use crate::{interrupt, text};

/// The exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    BadInput = 1,
    BadUsage = 2,
    Infeasible = 3,
    NotConverged = 4,
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            _ if status.is_converged() => Self::Success,
            _ if status.is_infeasible() => Self::Infeasible,
            _ => Self::NotConverged,
        }
    }
}

/// Why the command cannot go on.
#[derive(Debug)]
pub(crate) struct Failure {
    exit: Exit,
    message: String,
}

impl Failure {
    /// A file is wrong, or cannot be read or written.
    pub(crate) fn input(message: impl Display) -> Self {
        // A reader that Ctrl-C stopped fails too, but through no fault of the file.
        let exit = if interrupt::requested() { Exit::NotConverged } else { Exit::BadInput };
        Self { exit, message: message.to_string() }
    }

    /// The problem in this file is wrong, which only the solver noticed.
    pub(crate) fn in_file(path: &Path, error: splitsolve::Error) -> Self {
        match error {
            // These name their own file, such as a checkpoint.
            splitsolve::Error::Format { .. } | splitsolve::Error::Io { .. } => Self::input(error),
            _ => Self::input(format_args!("{}: {error}", path.display())),
        }
    }

    /// The flags are wrong.
    pub(crate) fn usage(message: impl Display) -> Self {
        Self { exit: Exit::BadUsage, message: message.to_string() }
    }

    /// Tells the user, and returns the exit code.
    pub(crate) fn report(self) -> Exit {
        text::warn(format_args!("error: {}", self.message));
        self.exit
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<splitsolve::Error> for Failure {
    fn from(error: splitsolve::Error) -> Self {
        Self::input(error)
    }
}
