//! The one error type.

use std::path::PathBuf;

use crate::Failure;

/// The result of any Karush call.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call gave no answer. Every message names the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A wrong shape or option, a malformed file, or an input past a stated limit.
    #[error("{0}")]
    Input(String),
    /// Some instances were not solved, under [`OnFailure::Raise`](crate::OnFailure::Raise).
    #[error(transparent)]
    Unsolved(#[from] Failure),
    /// A computation could not reach the accuracy that it promises.
    #[error("{0}")]
    Numerical(String),
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the operating system reported.
        source: std::io::Error,
    },
    /// The caller's [`interrupt`](crate::interrupt) hook asked to stop.
    #[error("interrupted")]
    Interrupted,
}

/// Returns [`Error::Input`] with a formatted message unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Input(format!($($message)+)));
        }
    };
}
