//! The size of a picture.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Limit, Limits, Result};

/// A width and a height in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Size {
    /// Pixels in a row.
    pub width: u32,
    /// Rows.
    pub height: u32,
}

impl Size {
    pub(crate) fn pixels(self) -> u64 {
        u64::from(self.width) * u64::from(self.height)
    }

    pub(crate) fn check(self, limits: &Limits) -> Result<()> {
        limits.check(Limit::FramePixels, self.pixels(), "the number of pixels in a frame")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

impl FromStr for Size {
    type Err = Error;

    /// Reads `WIDTHxHEIGHT`.
    fn from_str(text: &str) -> Result<Self> {
        if let Some((width, height)) = text.split_once(['x', 'X', '×'])
            && let Ok(width @ 1..) = width.trim().parse::<u32>()
            && let Ok(height @ 1..) = height.trim().parse::<u32>()
        {
            return Ok(Self { width, height });
        }
        Err(Error::invalid(format!("{text:?} is not WIDTHxHEIGHT, such as 320x240")))
    }
}
