//! How many frames a vision-language model gets of a whole video, which ones, and at which size.
//!
//! The count follows from the video's duration and a frame rate. The size is the nearest with sides
//! in multiples of the model's patches that keeps to the budgets of pixels. Both are rounded as
//! `qwen-vl-utils` rounds them, so that a model sees what it was trained on.

use crate::base::{Error, Result};
use crate::media::Size;

/// Keeps a whole number of frames from being rounded down.
const COUNT_MARGIN: f64 = 1e-6;
/// A frame's share of the clip's pixels never falls below this many times the least for a frame.
const LEAST_SHARE: f64 = 1.05;

/// How [`VideoReader::sample`](super::VideoReader::sample) chooses frames and their size.
#[derive(Clone, Debug, PartialEq)]
pub struct SampleOptions {
    pub(crate) frame_rate: f64,
    pub(crate) min_frames: usize,
    pub(crate) max_frames: usize,
    pub(crate) frame_multiple: usize,
    pub(crate) min_pixels: Option<u64>,
    pub(crate) max_pixels: Option<u64>,
    pub(crate) total_pixels: Option<u64>,
    pub(crate) size_multiple: u32,
}

impl Default for SampleOptions {
    fn default() -> Self {
        Self {
            frame_rate: 2.0,
            min_frames: 4,
            max_frames: 768,
            frame_multiple: 2,
            min_pixels: None,
            max_pixels: None,
            total_pixels: None,
            size_multiple: 28,
        }
    }
}

impl SampleOptions {
    /// Two frames a second, in pairs, from 4 to 768 of them, with sides in multiples of 28.
    pub fn new() -> Self {
        Self::default()
    }

    /// Frames for each second of the video.
    #[must_use]
    pub fn with_frame_rate(mut self, value: f64) -> Self {
        self.frame_rate = value;
        self
    }

    /// The fewest frames, unless the video has fewer.
    #[must_use]
    pub fn with_min_frames(mut self, value: usize) -> Self {
        self.min_frames = value;
        self
    }

    /// The most frames.
    #[must_use]
    pub fn with_max_frames(mut self, value: usize) -> Self {
        self.max_frames = value;
        self
    }

    /// The number of frames is a multiple of this.
    #[must_use]
    pub fn with_frame_multiple(mut self, value: usize) -> Self {
        self.frame_multiple = value;
        self
    }

    /// Smaller frames are enlarged to this many pixels, even if the clip then passes its total.
    #[must_use]
    pub fn with_min_pixels(mut self, value: u64) -> Self {
        self.min_pixels = Some(value);
        self
    }

    /// The most pixels in a frame.
    #[must_use]
    pub fn with_max_pixels(mut self, value: u64) -> Self {
        self.max_pixels = Some(value);
        self
    }

    /// The most pixels in all frames together.
    #[must_use]
    pub fn with_total_pixels(mut self, value: u64) -> Self {
        self.total_pixels = Some(value);
        self
    }

    /// The height and the width are multiples of this.
    #[must_use]
    pub fn with_size_multiple(mut self, value: u32) -> Self {
        self.size_multiple = value;
        self
    }

    /// Refuses values that no clip could satisfy.
    pub(crate) fn check(&self) -> Result<()> {
        if !(self.frame_rate > 0.0 && self.frame_rate.is_finite()) {
            return Err(Error::invalid("frame_rate must be above 0"));
        }
        let counts = [
            ("min_frames", self.min_frames),
            ("max_frames", self.max_frames),
            ("frame_multiple", self.frame_multiple),
            ("size_multiple", self.size_multiple as usize),
        ];
        for (name, count) in counts {
            if !(1..1 << 31).contains(&count) {
                return Err(Error::invalid(format!("{name} must be at least 1, and under 2^31")));
            }
        }
        let Self { min_frames, max_frames, frame_multiple, size_multiple, .. } = *self;
        if self.fewest_frames() > max_frames {
            return Err(Error::invalid(format!(
                "no number of frames from {min_frames} to {max_frames} is a multiple of \
                 frame_multiple={frame_multiple}"
            )));
        }
        let smallest = format!("the smallest frame, {size_multiple} x {size_multiple}");
        if let Some(most) = self.max_pixels {
            if most < self.smallest_frame() {
                return Err(Error::invalid(format!("max_pixels={most} is less than {smallest}")));
            }
            if self.min_pixels.is_some_and(|least| least > most) {
                return Err(Error::invalid("min_pixels is more than max_pixels"));
            }
        }
        if let Some(total) = self.total_pixels
            && total / self.smallest_frame() < self.fewest_frames() as u64
        {
            let frames = self.fewest_frames();
            return Err(Error::invalid(format!(
                "total_pixels={total} is less than {frames} times {smallest}"
            )));
        }
        Ok(())
    }

    fn fewest_frames(&self) -> usize {
        self.min_frames.next_multiple_of(self.frame_multiple)
    }

    fn smallest_frame(&self) -> u64 {
        u64::from(self.size_multiple).pow(2)
    }

    /// How many frames to take of a video that has `len` and lasts so many seconds.
    ///
    /// It is more than `len` only if that is under the multiple.
    pub(super) fn frame_count(&self, len: usize, seconds: f64) -> usize {
        let by_rate = (seconds * self.frame_rate + COUNT_MARGIN) as usize;
        let mut count = by_rate.max(self.fewest_frames()).min(self.max_frames).min(len);
        if let Some(total) = self.total_pixels {
            count = (total / self.smallest_frame()).min(count as u64) as usize;
        }
        (count / self.frame_multiple).max(1) * self.frame_multiple
    }

    /// The size for a clip of `frames` pictures that have the size `source`.
    pub(crate) fn frame_size(&self, source: Size, frames: usize) -> Size {
        let least = self.min_pixels.unwrap_or(0) as f64;
        let mut most = self.max_pixels.map_or(f64::INFINITY, |most| most as f64);
        if let Some(total) = self.total_pixels {
            most = most.min((total as f64 / frames as f64).max((least * LEAST_SHARE).floor()));
        }
        let multiple = f64::from(self.size_multiple);
        let sides = [source.width, source.height].map(|side| f64::from(side.max(1)));
        let area = |[width, height]: [f64; 2]| width * height;
        let rounded = |sides: [f64; 2], round: fn(f64) -> f64| {
            sides.map(|side| round(side / multiple).max(1.0) * multiple)
        };

        let mut fitted = rounded(sides, f64::round_ties_even);
        if area(fitted) < least {
            let scale = (least / area(sides)).sqrt();
            fitted = rounded(sides.map(|side| side * scale), f64::ceil);
        }
        if area(fitted) > most {
            let shrink = (area(sides) / most).sqrt();
            fitted = rounded(sides.map(|side| side / shrink), f64::floor);
            // A side that stayed at one multiple leaves less room for the other.
            let longest = (most / multiple / multiple).floor().max(1.0) * multiple;
            fitted = fitted.map(|side| side.min(longest));
        }
        Size { width: fitted[0] as u32, height: fitted[1] as u32 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_clip_keeps_to_its_budgets() {
        let mut random = fastrand::Rng::with_seed(21);
        for _ in 0..20_000 {
            let multiple = random.u32(1..40);
            let smallest = u64::from(multiple).pow(2);
            let options = SampleOptions::new()
                .with_frame_rate(random.f64() * 30.0 + 0.01)
                .with_frame_multiple(random.usize(1..5))
                .with_size_multiple(multiple)
                .with_max_pixels(smallest + random.u64(..1 << 20) / random.u64(1..500))
                .with_total_pixels(6 * smallest + random.u64(..1 << 24) / random.u64(1..500));
            options.check().unwrap();
            let source = Size { width: random.u32(1..4000), height: random.u32(1..4000) };
            let frames = options.frame_count(random.usize(1..5000), random.f64() * 600.0);
            let size = options.frame_size(source, frames);

            let case = format!("{frames} frames of {size} from {source} with {options:?}");
            assert!(frames > 0 && frames.is_multiple_of(options.frame_multiple), "{case}");
            assert!(size.width.is_multiple_of(multiple), "{case}");
            assert!(size.height.is_multiple_of(multiple), "{case}");
            assert!((1..=options.max_pixels.unwrap()).contains(&size.pixels()), "{case}");
            assert!(size.pixels() * frames as u64 <= options.total_pixels.unwrap(), "{case}");
        }
    }
}
