//! The sizes past which data is refused, checked before anything is allocated.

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
    /// Depth of nested records, maps, features and archives. Default: 64.
    NestingDepth,
    /// Members of one archive. Default: 2^24.
    ArchiveMembers,
}

impl Limit {
    pub(crate) const ALL: [Self; 7] = [
        Self::FramePixels,
        Self::VideoFrames,
        Self::BatchBytes,
        Self::InflatedBytes,
        Self::HeaderBytes,
        Self::NestingDepth,
        Self::ArchiveMembers,
    ];

    /// The environment variable that sets this limit, and its default.
    const fn setting(self) -> (&'static str, u64) {
        match self {
            Self::FramePixels => ("REELSET_MAX_FRAME_PIXELS", 1 << 28),
            Self::VideoFrames => ("REELSET_MAX_VIDEO_FRAMES", 1 << 25),
            Self::BatchBytes => ("REELSET_MAX_BATCH_BYTES", 16 << 30),
            Self::InflatedBytes => ("REELSET_MAX_INFLATED_BYTES", 16 << 30),
            Self::HeaderBytes => ("REELSET_MAX_HEADER_BYTES", 1 << 30),
            Self::NestingDepth => ("REELSET_MAX_NESTING_DEPTH", 64),
            Self::ArchiveMembers => ("REELSET_MAX_ARCHIVE_MEMBERS", 1 << 24),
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

static FROM_ENVIRONMENT: LazyLock<Result<Limits>> = LazyLock::new(|| {
    let mut limits = Limits([0; Limit::ALL.len()]);
    for limit in Limit::ALL {
        let (variable, default) = limit.setting();
        let given = std::env::var(variable).ok().filter(|text| !text.is_empty());
        // Pixels may be given as `3840x2160`.
        let product = |text: String| {
            text.split('x').try_fold(1u64, |all, part| Ok(all.saturating_mul(parse_size(part)?)))
        };
        let value: Result<u64> = given.map_or(Ok(default), product);
        limits = limits.with(limit, value.map_err(|error| error.during(variable))?);
    }
    Ok(limits)
});

impl Default for Limits {
    /// The documented defaults, changed by the `REELSET_MAX_*` variables as they stood at first use.
    fn default() -> Self {
        FROM_ENVIRONMENT.clone().unwrap_or(Self(Limit::ALL.map(|limit| limit.setting().1)))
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

    /// A mistyped variable must not pass for a limit that is in force.
    pub(crate) fn check_variables() -> Result<()> {
        FROM_ENVIRONMENT.as_ref().map(drop).map_err(Error::clone)
    }

    /// Refuses a `value` past the limit. `what` completes "... is 12", such as "the header's size".
    pub(crate) fn check(&self, limit: Limit, value: u64, what: impl Display) -> Result<()> {
        Self::check_variables()?;
        let most = self.get(limit);
        if value <= most {
            return Ok(());
        }
        let variable = limit.setting().0;
        let why =
            format!("{what} is {value}, past the limit of {most}; set {variable} to raise it");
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
