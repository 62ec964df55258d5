//! The sizes past which data is refused, checked before anything is allocated.

use std::fmt::Display;
use std::sync::LazyLock;

use crate::error::{Error, ErrorKind, Result};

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

impl Default for Limits {
    /// The documented defaults, changed by the `REELSET_MAX_*` variables as they stood at first use.
    fn default() -> Self {
        static FROM_ENVIRONMENT: LazyLock<Limits> = LazyLock::new(|| {
            Limits(Limit::ALL.map(|limit| {
                let (variable, default) = limit.setting();
                std::env::var(variable)
                    .ok()
                    .and_then(|text| parse_size(&text).ok())
                    .unwrap_or(default)
            }))
        });
        *FROM_ENVIRONMENT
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

    /// Refuses a `value` past the limit. `what` completes "... is 12", such as "the header's size".
    pub(crate) fn check(&self, limit: Limit, value: u64, what: impl Display) -> Result<()> {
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

/// Reads a count or a size as people write it: `1000`, `500MB`, `1.5 GiB`.
pub(crate) fn parse_size(text: &str) -> Result<u64> {
    let refusal = || Error::invalid(format!("{text:?} is not a size, such as 1000, 500MB or 2GiB"));
    let trimmed = text.trim();
    let (number, unit) =
        trimmed.split_at(trimmed.find(char::is_alphabetic).unwrap_or(trimmed.len()));
    let unit = unit.to_ascii_lowercase();
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000f64), |prefix| (prefix, 1024.0));
    let power =
        ["", "k", "m", "g", "t", "p"].iter().position(|p| *p == prefix).ok_or_else(refusal)?;
    let value = number.trim().parse::<f64>().map_err(|_| refusal())? * base.powi(power as i32);
    if value >= 0.0 { Ok(value as u64) } else { Err(refusal()) }
}

/// A size for people to read: `812 B`, `5.2 MB`.
pub(crate) fn format_size(bytes: u64) -> String {
    match bytes.max(1).ilog10() / 3 {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["kB", "MB", "GB", "TB", "PB", "EB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / 1000f64.powi(power as i32))
        }
    }
}

/// Zeroed memory, or an error where `vec!` would abort the process.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        let size = format_size((len as u64).saturating_mul(size_of::<T>() as u64));
        Error::new(ErrorKind::Limit, format!("not enough memory for a buffer of size {size}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_parse_as_people_write_them() {
        let cases =
            [("7", 7), ("500MB", 500_000_000), (" 1.5 GiB", 3 << 29), ("2k", 2000), ("9B", 9)];
        for (text, value) in cases {
            assert_eq!(parse_size(text).unwrap(), value, "{text}");
        }
        for text in ["", "MB", "-1", "5 parsecs", "nan"] {
            assert_eq!(parse_size(text).unwrap_err().kind(), ErrorKind::Invalid, "{text}");
        }
    }

    #[test]
    fn a_refusal_names_its_setting() {
        let limits = Limits::default().with(Limit::HeaderBytes, 10);
        limits.check(Limit::HeaderBytes, 10, "the header's size").unwrap();
        let error = limits.check(Limit::HeaderBytes, 11, "the header's size").unwrap_err();
        assert!(error.to_string().contains("REELSET_MAX_HEADER_BYTES"), "{error}");
    }
}
