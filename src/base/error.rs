//! The one error type, and the location in a dataset that it points at.
//!
//! An error is made with a kind and a cause. Each layer that it passes through adds what that layer
//! alone knows: the file, the shard, the row or the column. To cross another crate's code it is
//! wrapped in an `io::Error` or an `ArrowError`, and the conversions here unwrap it again.

use std::fmt;
use std::io;
use std::sync::Arc;

use super::platform::is_link_loop;
use super::text::printable;

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs that react to the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file, repo, split, column or name does not exist.
    NotFound,
    /// The output is already there, and replacing it was not asked for.
    AlreadyExists,
    /// The system, a server or the trust rules refused access.
    Denied,
    /// An index, time or byte range lies outside the data.
    OutOfRange,
    /// An argument or value is not acceptable.
    Invalid,
    /// Stored bytes are damaged, cut short, or not what they claim to be.
    Corrupt,
    /// The data is well formed, but this build cannot handle it.
    Unsupported,
    /// The data exceeds one of the [`Limits`](crate::Limits), or memory ran out.
    Limit,
    /// A local read or write failed.
    Io,
    /// A server could not be reached or kept failing. The data itself may be fine.
    Network,
    /// The caller cancelled the work.
    Cancelled,
    /// reelset has a bug. The data may be fine.
    Internal,
}

/// What a bad row does to a job that goes through many.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnError {
    /// It ends the job with an error.
    #[serde(alias = "fail")]
    Raise,
    /// It is listed, and the job goes on without it.
    Skip,
}

/// A failure, with the file, row and column where they are known.
///
/// It displays as one line in which no text of a dataset can steer a terminal.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", printable(format_args!("{location}{cause}")))]
pub struct Error {
    kind: ErrorKind,
    blame: Option<Blame>,
    location: Box<ErrorLocation>,
    cause: Arc<dyn std::error::Error + Send + Sync>,
}

/// A cause that would fail a request for any file, and not for this one alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "remote"), expect(dead_code))]
pub(crate) enum Blame {
    /// The server is down or busy, and may come back.
    Outage,
    /// The credentials are missing, wrong or expired.
    Credentials,
}

#[derive(Clone, Debug, Default)]
struct ErrorLocation {
    shard: Option<String>,
    /// As the caller counts, which for a view is among the view's rows.
    row: Option<u64>,
    /// The same row in the split that stores it.
    stored_row: Option<u64>,
    column: Option<String>,
    file: Option<String>,
}

impl fmt::Display for ErrorLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        if let Some(shard) = &self.shard {
            parts.push(shard.clone());
        }
        match (self.row, self.stored_row) {
            (Some(row), Some(stored)) if row != stored => {
                parts.push(format!("row {stored} (row {row} of this view)"));
            }
            (Some(row), _) => parts.push(format!("row {row}")),
            (None, _) => {}
        }
        if let Some(column) = &self.column {
            parts.push(format!("column {column:?}"));
        }
        if let Some(file) = &self.file
            && self.file != self.shard
        {
            parts.push(file.clone());
        }
        if parts.is_empty() { Ok(()) } else { write!(f, "{}: ", parts.join(", ")) }
    }
}

/// Defines a constructor that takes a message for each of these kinds.
macro_rules! constructors {
    ($($name:ident => $kind:ident),* $(,)?) => {$(
        pub(crate) fn $name(message: impl fmt::Display) -> Self {
            Self::new(ErrorKind::$kind, message.to_string())
        }
    )*};
}

impl Error {
    /// An error of this kind. `cause` is a message or another error.
    pub fn new(
        kind: ErrorKind,
        cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        Self { kind, blame: None, location: Box::default(), cause: cause.into().into() }
    }

    constructors! {
        not_found => NotFound,
        denied => Denied,
        out_of_range => OutOfRange,
        invalid => Invalid,
        corrupt => Corrupt,
        unsupported => Unsupported,
    }

    /// The error for a file that starts as a Git LFS pointer does.
    pub(crate) fn if_lfs_pointer(head: &[u8]) -> Option<Self> {
        if !head.starts_with(b"version https://git-lfs") {
            return None;
        }
        Some(Self::corrupt("the file is a Git LFS pointer; run git lfs pull"))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The file at fault: a cell's own file if it is known, else its shard.
    pub fn file(&self) -> Option<&str> {
        self.location.file.as_deref().or(self.location.shard.as_deref())
    }

    /// The dataset row at fault. For a view it is the view's row, and the message also names the
    /// stored one.
    pub fn row(&self) -> Option<usize> {
        self.location.row.map(|row| row as usize)
    }

    /// The dataset column at fault.
    pub fn column(&self) -> Option<&str> {
        self.location.column.as_deref()
    }

    /// The message without its location.
    pub(crate) fn reason(&self) -> String {
        self.cause.to_string()
    }

    /// Names the file. Like the other setters, it keeps what a lower layer has already set.
    pub(crate) fn in_file(mut self, file: impl fmt::Display) -> Self {
        self.location.file.get_or_insert_with(|| file.to_string());
        self
    }

    pub(crate) fn in_shard(mut self, shard: impl fmt::Display) -> Self {
        self.location.shard.get_or_insert_with(|| shard.to_string());
        self
    }

    pub(crate) fn at_row(mut self, row: u64) -> Self {
        self.location.row.get_or_insert(row);
        self
    }

    pub(crate) fn stored_at_row(mut self, row: u64) -> Self {
        self.location.stored_row.get_or_insert(row);
        self
    }

    /// Forgets a row that was counted among values that are not the caller's rows.
    pub(crate) fn without_row(mut self) -> Self {
        self.location.row = None;
        self
    }

    /// Names the column.
    #[doc(hidden)]
    #[must_use]
    pub fn in_column(mut self, column: &str) -> Self {
        self.location.column.get_or_insert_with(|| column.to_owned());
        self
    }

    /// Changes the row, for an error that counted within a part of the data. The stored row stays.
    #[doc(hidden)]
    #[must_use]
    pub fn renumbered(mut self, change: impl FnOnce(u64) -> u64) -> Self {
        self.location.row = self.location.row.map(change);
        self
    }

    /// Names this file alone, whatever the layers below have named.
    pub(crate) fn only_in_file(self, file: impl fmt::Display) -> Self {
        Self { location: Box::default(), ..self }.in_file(file)
    }

    /// Puts `what` before the message, keeping the kind and the location.
    pub(crate) fn during(self, what: impl fmt::Display) -> Self {
        Self { cause: Self::new(self.kind, format!("{what}: {}", self.cause)).cause, ..self }
    }

    /// Puts `more` after the message, keeping the kind and the location.
    pub(crate) fn followed_by(self, more: impl fmt::Display) -> Self {
        Self { cause: Self::new(self.kind, format!("{}{more}", self.cause)).cause, ..self }
    }

    #[cfg(feature = "remote")]
    pub(crate) fn blamed_on(self, blame: Blame) -> Self {
        Self { blame: Some(blame), ..self }
    }

    #[cfg(feature = "remote")]
    pub(crate) fn is_outage(&self) -> bool {
        self.blame == Some(Blame::Outage)
    }

    /// Whether the data itself is at fault, so that the error would come again. A full disk, a
    /// dead network, expired credentials or a bug is not, and skipping a row for it would make the
    /// result depend on luck.
    pub(crate) fn is_about_the_data(&self) -> bool {
        use ErrorKind::{Cancelled, Internal, Io, Network};
        self.blame.is_none() && !matches!(self.kind, Io | Network | Cancelled | Internal)
    }

    /// A decoder's `io::Error`. One of ours that only passed through the decoder is kept. Any other
    /// means that the data is damaged, and `damage` opens its message.
    pub(crate) fn from_decoder(error: io::Error, damage: &str) -> Self {
        error.downcast().unwrap_or_else(|error| Self::corrupt(format!("{damage}: {error}")))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // One of ours may have crossed a `Read` or `Write` on its way here.
        let error = match error.downcast::<Self>() {
            Ok(ours) => return ours,
            Err(error) => error,
        };
        let kind = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ErrorKind::NotFound,
            io::ErrorKind::IsADirectory | io::ErrorKind::InvalidFilename => ErrorKind::Invalid,
            io::ErrorKind::AlreadyExists => ErrorKind::AlreadyExists,
            io::ErrorKind::PermissionDenied => ErrorKind::Denied,
            io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => ErrorKind::Corrupt,
            io::ErrorKind::OutOfMemory => ErrorKind::Limit,
            _ if is_link_loop(&error) => ErrorKind::Invalid,
            _ => ErrorKind::Io,
        };
        Self::new(kind, error)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        use arrow::error::ArrowError;
        match error {
            ArrowError::IoError(_, error) => error.into(),
            ArrowError::ExternalError(cause) => match cause.downcast::<Self>() {
                Ok(ours) => *ours,
                Err(cause) => Self::new(ErrorKind::Invalid, cause),
            },
            other => Self::new(ErrorKind::Invalid, other),
        }
    }
}

impl From<Error> for arrow::error::ArrowError {
    fn from(error: Error) -> Self {
        Self::ExternalError(Box::new(error))
    }
}
