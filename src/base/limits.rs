//! The sizes past which data is refused, checked before anything is allocated.
//!
//! Each limit has a default, which a `REELSET_MAX_*` variable changes for the process and
//! [`Limits::with`] for one context. The variables are read once. [`Limits::default`] cannot fail,
//! so a mistyped variable is reported by the first check instead.

use std::fmt::Display;
use std::sync::LazyLock;

use super::error::{Error, ErrorKind, Result};
use super::size::parse_size;

/// One adjustable bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// Pixels in one video frame or image. Default: 16384 x 16384.
    FramePixels,
    /// Frames in one video. Default: 2^25, which is 310 hours at 30 frames a second.
    VideoFrames,
    /// Bytes in one batch of decoded frames. Default: 16 GiB.
    BatchBytes,
    /// Bytes in one array, page or archive member once inflated. Default: 16 GiB.
    InflatedBytes,
    /// Bytes in a header, footer, index or card. Default: 1 GiB.
    HeaderBytes,
    /// Depth of nested records, maps and features. Default: 64.
    NestingDepth,
    /// Members of one archive. Default: 2^24.
    ArchiveMembers,
    /// Names of one class label. Default: 2^21.
    ClassNames,
    /// Columns of a metadata table beside its file names, and apart from those the keys that are
    /// nested in its JSON values. Default: 10,000.
    TableColumns,
}

impl Limit {
    pub(crate) const ALL: [Self; 9] = [
        Self::FramePixels,
        Self::VideoFrames,
        Self::BatchBytes,
        Self::InflatedBytes,
        Self::HeaderBytes,
        Self::NestingDepth,
        Self::ArchiveMembers,
        Self::ClassNames,
        Self::TableColumns,
    ];

    /// The environment variable that sets this limit.
    pub(crate) const fn variable(self) -> &'static str {
        match self {
            Self::FramePixels => "REELSET_MAX_FRAME_PIXELS",
            Self::VideoFrames => "REELSET_MAX_VIDEO_FRAMES",
            Self::BatchBytes => "REELSET_MAX_BATCH_BYTES",
            Self::InflatedBytes => "REELSET_MAX_INFLATED_BYTES",
            Self::HeaderBytes => "REELSET_MAX_HEADER_BYTES",
            Self::NestingDepth => "REELSET_MAX_NESTING_DEPTH",
            Self::ArchiveMembers => "REELSET_MAX_ARCHIVE_MEMBERS",
            Self::ClassNames => "REELSET_MAX_CLASS_NAMES",
            Self::TableColumns => "REELSET_MAX_TABLE_COLUMNS",
        }
    }

    const fn default_value(self) -> u64 {
        match self {
            Self::FramePixels => 1 << 28,
            Self::VideoFrames => 1 << 25,
            Self::BatchBytes => 16 << 30,
            Self::InflatedBytes => 16 << 30,
            Self::HeaderBytes => 1 << 30,
            Self::NestingDepth => 64,
            Self::ArchiveMembers => 1 << 24,
            Self::ClassNames => 1 << 21,
            Self::TableColumns => 10_000,
        }
    }
}

/// A value for every [`Limit`].
///
/// ```
/// use reelset::{Limit, Limits};
///
/// let limits = Limits::default().with(Limit::FramePixels, 1920 * 1080);
/// assert_eq!(limits.get(Limit::FramePixels), 2_073_600);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits([u64; Limit::ALL.len()]);

static FROM_ENVIRONMENT: LazyLock<Result<Limits>> = LazyLock::new(read_variables);

fn read_variables() -> Result<Limits> {
    let mut limits = Limits(Limit::ALL.map(Limit::default_value));
    for limit in Limit::ALL {
        let text = std::env::var(limit.variable()).unwrap_or_default();
        if !text.is_empty() {
            let value = parse_product(&text).map_err(|error| error.during(limit.variable()))?;
            limits = limits.with(limit, value);
        }
    }
    Ok(limits)
}

/// A size, or a product of sizes, so that pixels may be given as `3840x2160`.
fn parse_product(text: &str) -> Result<u64> {
    let mut product = 1u64;
    for factor in text.split('x') {
        product = product.saturating_mul(parse_size(factor)?);
    }
    Ok(product)
}

impl Default for Limits {
    /// The documented defaults, changed by the `REELSET_MAX_*` variables as they stood at first
    /// use.
    fn default() -> Self {
        FROM_ENVIRONMENT.clone().unwrap_or(Self(Limit::ALL.map(Limit::default_value)))
    }
}

impl Limits {
    /// These limits with one of them changed.
    #[must_use]
    pub fn with(mut self, limit: Limit, value: u64) -> Self {
        self.0[limit as usize] = value;
        self
    }

    /// The value of one limit.
    pub fn get(&self, limit: Limit) -> u64 {
        self.0[limit as usize]
    }

    /// Fails if a variable is mistyped, since it must not pass for a limit that is in force.
    pub(crate) fn check_variables() -> Result<()> {
        match &*FROM_ENVIRONMENT {
            Ok(_) => Ok(()),
            Err(error) => Err(error.clone()),
        }
    }

    /// Refuses a `value` past the limit. `what` completes "... is 12", such as "the header's size".
    pub(crate) fn check(&self, limit: Limit, value: u64, what: impl Display) -> Result<()> {
        Self::check_variables()?;
        let max = self.get(limit);
        if value <= max {
            return Ok(());
        }
        let variable = limit.variable();
        let why = format!("{what} is {value}, past the limit of {max}; set {variable} to raise it");
        Err(Error::new(ErrorKind::Limit, why))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_its_setting() {
        let limits = Limits::default().with(Limit::HeaderBytes, 10);
        limits.check(Limit::HeaderBytes, 10, "the header's size").unwrap();
        let error = limits.check(Limit::HeaderBytes, 11, "the header's size").unwrap_err();
        assert!(error.to_string().contains("REELSET_MAX_HEADER_BYTES"), "{error}");
    }
}
