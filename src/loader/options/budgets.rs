//! The options that load whole videos for a vision-language model.
//!
//! They are those of [`VideoReader::sample`](crate::VideoReader::sample), and have its defaults once a
//! range of frames or a budget of pixels is given.

use super::LoaderOptions;
use crate::base::{Error, Result};
use crate::loader::settings::Spread;

impl LoaderOptions {
    /// Spreads from `min` to `max` frames over each whole video, as many as the frame rate gives.
    /// Clips are then not stacked, and a null gives no clip.
    #[must_use]
    pub fn with_frame_range(mut self, min: usize, max: usize) -> Self {
        self.settings.frames = min;
        self.settings.max_frames = Some(max);
        self
    }

    /// With a range of frames, their number is a multiple of this. The default is 2.
    #[must_use]
    pub fn with_frame_multiple(mut self, value: usize) -> Self {
        self.settings.frame_multiple = Some(value);
        self
    }

    /// With no size, smaller frames are enlarged to this many pixels.
    #[must_use]
    pub fn with_min_pixels(mut self, value: u64) -> Self {
        self.settings.min_pixels = Some(value);
        self
    }

    /// With no size, the most pixels in a frame.
    #[must_use]
    pub fn with_max_pixels(mut self, value: u64) -> Self {
        self.settings.max_pixels = Some(value);
        self
    }

    /// With no size, the most pixels in all frames of a clip.
    #[must_use]
    pub fn with_total_pixels(mut self, value: u64) -> Self {
        self.settings.total_pixels = Some(value);
        self
    }

    /// With no size, the height and the width are multiples of this. The default is 28 if there is
    /// a range of frames or a budget of pixels.
    #[must_use]
    pub fn with_size_multiple(mut self, value: u32) -> Self {
        self.settings.size_multiple = Some(value);
        self
    }

    pub(super) fn check_budgets(&self) -> Result<()> {
        let settings = &self.settings;
        if settings.has_pixel_budget() && settings.size.is_some() {
            return Err(Error::invalid(
                "min_pixels, max_pixels, total_pixels and size_multiple choose each clip's size, \
                 so they need size=None",
            ));
        }
        if settings.max_frames.is_some() {
            let conflicts = [
                ("stride", settings.stride.is_some()),
                ("spread", settings.spread != Spread::Ends),
                ("pairs", self.pairs.is_some()),
                ("buckets", !settings.buckets.is_empty()),
            ];
            if let Some((name, _)) = conflicts.iter().find(|(_, is_given)| *is_given) {
                return Err(Error::invalid(format!(
                    "a range of frames covers the whole video, so it takes no {name}"
                )));
            }
        } else if settings.frame_multiple.is_some() {
            return Err(Error::invalid("frame_multiple needs a range of frames, (min, max)"));
        }
        settings.sample_options().map_or(Ok(()), |options| options.check())
    }
}
