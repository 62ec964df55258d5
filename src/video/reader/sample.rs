//! [`VideoReader::sample`]: frames spread over the whole video, within a model's budgets.
//!
//! At a constant frame rate the frames are spread by number. Otherwise the times are spread, and each
//! takes the frame that is then on screen, so a frame that is held for long may come more than once.

use ndarray::Array4;

use super::frames::Resize;
use super::{Selection, VideoReader};
use crate::base::{Limit, Result};
use crate::media::{FrameBuffer, Sample};
use crate::video::{OutputSpec, SampleOptions};

/// The rate counts as constant if no frame is further than this share of a step from its even place.
/// Containers round times, often to milliseconds.
const JITTER: f64 = 0.25;

/// What [`VideoReader::sample`] gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SampledClip<Frames = Array4<u8>> {
    /// (frames, height, width, channels).
    pub frames: Frames,
    /// Each frame's number.
    pub frame_indices: Vec<usize>,
    /// When each frame begins, in seconds from the video's first.
    pub timestamps: Vec<f64>,
}

impl VideoReader {
    /// Frames from the first to the last at even times, resized to fit the options' budgets.
    ///
    /// ```
    /// use reelset::{SampleOptions, VideoReader};
    ///
    /// let mut video = VideoReader::open("data/clips/pattern/bars.mp4")?;
    /// let clip = video.sample(&SampleOptions::new().with_max_pixels(100 * 100))?;
    /// assert_eq!(clip.frames.shape(), [6, 56, 112, 3]);
    /// assert_eq!(clip.frame_indices, [0, 14, 28, 43, 57, 71]);
    /// # Ok::<(), reelset::Error>(())
    /// ```
    pub fn sample(&mut self, options: &SampleOptions) -> Result<SampledClip> {
        self.sample_as(options)
    }

    /// As [`sample`](Self::sample), with `u16` for the 16-bit pixel formats.
    pub fn sample_as<T: Sample>(
        &mut self,
        options: &SampleOptions,
    ) -> Result<SampledClip<Array4<T>>> {
        self.sample_with(options, |reader, frames, resize| {
            reader.read_array_resized(Selection::Frames(frames), resize)
        })
    }

    /// As [`sample`](Self::sample), with the frames as [`read_pooled`](Self::read_pooled) gives them.
    #[doc(hidden)]
    pub fn sample_pooled(
        &mut self,
        options: &SampleOptions,
    ) -> Result<SampledClip<(FrameBuffer, [usize; 4])>> {
        self.sample_with(options, |reader, frames, resize| {
            reader.read(
                Selection::Frames(frames),
                resize,
                FrameBuffer::new,
                FrameBuffer::samples_mut,
            )
        })
    }

    fn sample_with<Frames>(
        &mut self,
        options: &SampleOptions,
        read: impl Fn(&mut Self, &[usize], Resize) -> Result<Frames>,
    ) -> Result<SampledClip<Frames>> {
        options.check()?;
        loop {
            let frame_indices = self.sampled_frames(options)?;
            let track = self.track()?.clone();
            let resize = |spec: OutputSpec| OutputSpec {
                size: options.frame_size(spec.size, frame_indices.len()),
                ..spec
            };
            let outcome = read(self, &frame_indices, &resize);
            if self.is_outdated(&track, &outcome) {
                continue;
            }
            let frames = outcome?;
            let timestamps = frame_indices.iter().map(|frame| self.time_of(*frame));
            let timestamps = timestamps.collect::<Result<_>>()?;
            return Ok(SampledClip { frames, frame_indices, timestamps });
        }
    }

    /// The numbers of the frames that [`sample`](Self::sample) gives. `options` have been checked.
    pub(crate) fn sampled_frames(&self, options: &SampleOptions) -> Result<Vec<usize>> {
        let times = self.timestamps()?;
        let (len, last) = (times.len(), times[times.len() - 1]);
        let step = last / (len - 1).max(1) as f64;
        let is_even =
            |(frame, time): (usize, &f64)| (time - frame as f64 * step).abs() <= JITTER * step;
        let is_constant = step > 0.0 && times.iter().enumerate().all(is_even);

        let duration = self.duration()?;
        let seconds = if is_constant { len as f64 / self.frame_rate()? } else { duration };
        let count = options.frame_count(len, seconds);
        let limits = self.options.context.limits();
        limits.check(Limit::VideoFrames, count as u64, "the number of frames in a clip")?;
        if is_constant || step == 0.0 {
            return Ok((0..count).map(|index| linspace(len - 1, count, index)).collect());
        }
        // A last frame that is held for long gets its share of the times too.
        let end = last.max(duration - step);
        let steps = (count - 1).max(1) as f64;
        let wanted = (0..count).map(|index| end * (index as f64 / steps));
        self.indices_at_seconds(&Vec::from_iter(wanted), None)
    }
}

/// Number `index` of `count` from 0 to `last`, to the nearest.
///
/// The arithmetic is that of `torch.linspace`, in single precision and from both ends, since in a long
/// video any other picks a neighbour of some of the frames that `qwen-vl-utils` picks.
fn linspace(last: usize, count: usize, index: usize) -> usize {
    if count == 1 {
        return 0;
    }
    let step = last as f32 / (count - 1) as f32;
    let place = if index < count / 2 {
        step * index as f32
    } else {
        (-step).mul_add((count - 1 - index) as f32, last as f32)
    };
    (place.round_ties_even() as usize).min(last)
}
