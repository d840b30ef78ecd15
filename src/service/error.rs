//! Why a call was refused, in words fit for the caller.

use std::fmt;

use crate::sandbox::FileError;
use crate::{store, turn};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Every field at fault. Its message is that of the first.
    #[error("{}", .0.first().map(FieldError::to_string).unwrap_or_default())]
    Invalid(Vec<FieldError>),
    #[error("send a valid API key as `Authorization: Bearer KEY` or `X-Jarvis-Api-Key: KEY`")]
    Unauthorized,
    #[error("{0}")]
    Forbidden(String),
    /// The kind of thing that was not found.
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error("inputId: that question is no longer open")]
    StaleQuestion,
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    RateLimited(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("internal error; the server's log has the cause")]
    Internal,
}

#[derive(Clone, Debug)]
pub struct FieldError {
    /// Such as `files[1].path`.
    pub path: String,
    pub problem: String,
}

impl FieldError {
    pub fn new(path: &str, problem: impl fmt::Display) -> Self {
        Self { path: path.into(), problem: problem.to_string() }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The wire contract has one message that goes on with the field's value in brackets, and no colon.
        write!(f, "{}{} {}", self.path, if self.problem.starts_with('(') { "" } else { ":" }, self.problem)
    }
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Logs the cause, which the caller does not get.
    pub fn internal(cause: impl fmt::Display) -> Self {
        tracing::error!(cause = ?cause.to_string(), "a request failed");
        Self::Internal
    }

    pub fn invalid(path: &str, problem: impl fmt::Display) -> Self {
        Self::Invalid(vec![FieldError::new(path, problem)])
    }

    /// For a fault in what was read as a body of its own, but stands at `path`.
    pub fn under(self, path: &str) -> Self {
        self.map_paths(|own| if own == "body" { path.into() } else { format!("{path}.{own}") })
    }

    pub fn map_paths(mut self, rename: impl Fn(&str) -> String) -> Self {
        if let Self::Invalid(fields) = &mut self {
            fields.iter_mut().for_each(|field| field.path = rename(&field.path));
        }
        self
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::NotFound(what) => Self::NotFound(what),
            store::Error::Unwritable(_) => {
                Self::Unavailable(format!("{error}; nothing was changed, so try again later"))
            }
            _ => Self::internal(error),
        }
    }
}

impl From<turn::Refusal> for Error {
    fn from(refusal: turn::Refusal) -> Self {
        match refusal {
            turn::Refusal::StaleQuestion => Self::StaleQuestion,
            turn::Refusal::Decided => Self::Conflict(refusal.to_string()),
            turn::Refusal::AllowanceSpent => Self::Forbidden(refusal.to_string()),
            turn::Refusal::QueueFull => Self::RateLimited(refusal.to_string()),
        }
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        match error {
            FileError::BadPath(_) => Self::invalid("path", error),
            FileError::NotFound(_) => Self::NotFound("file"),
            FileError::TooLarge { .. } | FileError::Full(_) => Self::TooLarge(error.to_string()),
            FileError::Io(_) => Self::Unavailable(error.to_string()),
        }
    }
}
