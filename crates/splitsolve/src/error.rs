//! The errors of the library.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use splitsolve_core::{Fault, InvalidSetting};

/// Why a problem could not be built or solved. A run that merely fails to converge is not an
/// error: its [`Solution`](crate::Solution) says so.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument is wrong. The message names it, and the position in it.
    #[error("{0}")]
    Invalid(String),
    /// A quadratic objective is not convex. The message names a variable along which it is not.
    #[error("{0}")]
    NotConvex(String),
    /// A matrix decomposition failed, as it does on numbers that are not finite.
    #[error("{}", splitsolve_linalg::Error::NoConvergence)]
    NoConvergence,
    /// A file's content is wrong or not supported.
    #[error("{}{}: {message}", path.display(), line.map(|n| format!(", line {n}")).unwrap_or_default())]
    Format {
        /// The file.
        path: PathBuf,
        /// The line, counted from 1, if the fault has one.
        line: Option<u64>,
        /// What is wrong.
        message: String,
    },
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's error.
        source: std::io::Error,
    },
    /// The user's own prox, operator or callback failed. This is its error, untouched.
    #[error(transparent)]
    External(Fault),
}

/// The result of a fallible operation of this crate.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// A wrong argument.
    pub fn invalid(message: impl Display) -> Self {
        Self::Invalid(message.to_string())
    }

    /// Wrong content in a file.
    pub fn format(path: &Path, line: impl Into<Option<u64>>, message: impl Display) -> Self {
        Self::Format { path: path.into(), line: line.into(), message: message.to_string() }
    }

    /// A failure to read or write a file.
    pub fn io(path: &Path, source: std::io::Error) -> Self {
        Self::Io { path: path.into(), source }
    }
}

impl From<InvalidSetting> for Error {
    fn from(error: InvalidSetting) -> Self {
        Self::invalid(error)
    }
}

impl From<splitsolve_linalg::Error> for Error {
    fn from(error: splitsolve_linalg::Error) -> Self {
        match error {
            splitsolve_linalg::Error::External(fault) => fault.into(),
            splitsolve_linalg::Error::NoConvergence => Self::NoConvergence,
            other => Self::invalid(other),
        }
    }
}

/// Unwraps what a step handed to the driver.
impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault.downcast::<Self>() {
            Ok(error) => *error,
            Err(fault) => match fault.downcast::<splitsolve_linalg::Error>() {
                Ok(error) => (*error).into(),
                Err(fault) => Self::External(fault),
            },
        }
    }
}
