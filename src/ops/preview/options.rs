//! What a preview is asked for, and its defaults.

use crate::base::Cancel;
use crate::video::spread;

const DEFAULT_ROWS: usize = 20;
const DEFAULT_FRAMES: usize = 4;
const DEFAULT_FRAMES_OF_ONE_VIDEO: usize = 16;
const DEFAULT_HEIGHT: u32 = 120;

/// What a [`Preview`](super::Preview) shows.
#[derive(Clone, Debug, Default)]
pub struct PreviewOptions {
    rows: Option<usize>,
    spread: bool,
    frames: Option<usize>,
    height: Option<u32>,
    pub(super) cancel: Cancel,
}

impl PreviewOptions {
    /// The first 20 rows, with 4 frames of each video or 16 of a single one, 120 pixels high.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many rows to show.
    #[must_use]
    pub fn with_rows(self, rows: usize) -> Self {
        Self { rows: Some(rows), ..self }
    }

    /// Whether to take the rows evenly from the whole dataset, not from its start.
    #[must_use]
    pub fn with_spread(self, spread: bool) -> Self {
        Self { spread, ..self }
    }

    /// How many frames of each video to show.
    #[must_use]
    pub fn with_frames(self, frames: usize) -> Self {
        Self { frames: Some(frames), ..self }
    }

    /// The height of a thumbnail, from 8 to 4096 pixels.
    #[must_use]
    pub fn with_height(self, pixels: u32) -> Self {
        Self { height: Some(pixels), ..self }
    }

    /// The flag that stops the work.
    #[must_use]
    pub fn with_cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// The rows to show of a dataset of `len` rows.
    pub(super) fn rows_of(&self, len: usize) -> Vec<usize> {
        let count = self.rows.unwrap_or(DEFAULT_ROWS).min(len);
        if self.spread { spread(len, count).collect() } else { (0..count).collect() }
    }

    pub(super) fn frames_per_cell(&self) -> usize {
        self.frames.unwrap_or(DEFAULT_FRAMES)
    }

    pub(super) fn frames_of_one_video(&self) -> usize {
        self.frames.unwrap_or(DEFAULT_FRAMES_OF_ONE_VIDEO)
    }

    pub(super) fn height(&self) -> u32 {
        self.height.unwrap_or(DEFAULT_HEIGHT).clamp(8, 4096)
    }
}
