//! The calls of [`VideoReader`] that return frames.
//!
//! Each turns its arguments into a [`Selection`] and goes through one function, which allocates the
//! output and has it filled. Decoding can show that the container lied about the size or that the
//! index was wrong, and then that function starts over with what it has learnt.

use std::convert::identity;
use std::ops::{Bound, RangeBounds};

use ndarray::{Array3, Array4, Axis};

use super::VideoReader;
use crate::base::{Error, Limit, Result, zeroed};
use crate::media::{FrameBuffer, Sample, Size};
use crate::video::decode::AccessPattern;
use crate::video::{Crop, OutputSpec, ScaledPicture, VideoOptions};

/// A batch that begins this soon after the one before looks like reading in order.
const SEQUENTIAL_GAP: usize = 32;

/// Which frames to read.
#[derive(Clone, Copy, Debug)]
pub enum Selection<'a> {
    /// Frames by number, in any order and with repeats.
    Frames(&'a [usize]),
    /// One frame, with those after it likely to follow.
    Next(usize),
    /// Frames by time, with the tolerance of [`VideoReader::indices_at_seconds`].
    Seconds(&'a [f64], Option<f64>),
}

impl Selection<'_> {
    fn frame_count(self) -> usize {
        match self {
            Self::Frames(frames) => frames.len(),
            Self::Next(_) => 1,
            Self::Seconds(seconds, _) => seconds.len(),
        }
    }
}

/// What one call changes of the frames that the reader's options ask for.
pub(super) type Resize<'a> = &'a dyn Fn(OutputSpec) -> OutputSpec;

/// How the filling of an output ended.
enum Filled {
    Done,
    /// The index was rebuilt meanwhile, so the selected times may now mean other frames.
    Outdated,
}

impl VideoReader {
    /// Frames in the order asked, as (frames, height, width, channels). They may repeat.
    pub fn get_batch(&mut self, frames: &[usize]) -> Result<Array4<u8>> {
        self.get_batch_as(frames)
    }

    /// As [`get_batch`](Self::get_batch), with `u16` for the 16-bit pixel formats.
    pub fn get_batch_as<T: Sample>(&mut self, frames: &[usize]) -> Result<Array4<T>> {
        self.read_array(Selection::Frames(frames))
    }

    /// One frame, as (height, width, channels).
    pub fn get(&mut self, frame: usize) -> Result<Array3<u8>> {
        Ok(self.get_batch(&[frame])?.index_axis_move(Axis(0), 0))
    }

    /// A run of consecutive frames.
    pub fn get_range(&mut self, frames: impl RangeBounds<usize>) -> Result<Array4<u8>> {
        let len = self.len()?;
        let start = match frames.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match frames.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => len,
        };
        // One frame past the end is enough for the error.
        let end = end.min(len.max(start).saturating_add(1));
        self.get_batch(&Vec::from_iter(start..end))
    }

    /// The frames at these times, by the rule of [`indices_at_seconds`](Self::indices_at_seconds).
    pub fn get_at_seconds(
        &mut self,
        seconds: &[f64],
        tolerance: Option<f64>,
    ) -> Result<Array4<u8>> {
        self.read_array(Selection::Seconds(seconds, tolerance))
    }

    /// Every frame in order. A frame that is damaged gives an error, and the rest follow.
    pub fn frames(&mut self) -> impl Iterator<Item = Result<Array3<u8>>> + '_ {
        let (len, failure) = match self.len() {
            Ok(len) => (len, None),
            Err(error) => (0, Some(Err(error))),
        };
        let frames = (0..len)
            .map(|frame| Ok(self.read_array(Selection::Next(frame))?.index_axis_move(Axis(0), 0)));
        failure.into_iter().chain(frames)
    }

    fn read_array<T: Sample>(&mut self, selection: Selection) -> Result<Array4<T>> {
        self.read_array_resized(selection, &identity)
    }

    pub(super) fn read_array_resized<T: Sample>(
        &mut self,
        selection: Selection,
        resize: Resize,
    ) -> Result<Array4<T>> {
        let format = self.options.pixel_format;
        if size_of::<T>() != format.sample_bytes() {
            let bits = 8 * format.sample_bytes();
            return Err(Error::invalid(format!(
                "{format} frames are read with get_batch_as::<u{bits}>"
            )));
        }
        let allocate = |bytes| zeroed::<T>(bytes / size_of::<T>());
        let (samples, shape) =
            self.read(selection, resize, allocate, |samples| bytemuck::cast_slice_mut(samples))?;
        Array4::from_shape_vec(shape, samples).map_err(Error::invalid)
    }

    /// Frames in memory that is reused once it is dropped, and their shape.
    #[doc(hidden)]
    pub fn read_pooled(&mut self, selection: Selection) -> Result<(FrameBuffer, [usize; 4])> {
        self.read(selection, &identity, FrameBuffer::new, FrameBuffer::samples_mut::<u8>)
    }

    /// The selected frames in a buffer from `allocate`, and their shape.
    pub(super) fn read<Buffer>(
        &mut self,
        selection: Selection,
        resize: Resize,
        allocate: impl Fn(usize) -> Result<Buffer>,
        bytes_of: impl Fn(&mut Buffer) -> &mut [u8],
    ) -> Result<(Buffer, [usize; 4])> {
        let count = selection.frame_count();
        loop {
            let spec = resize(self.output_spec()?);
            let mut out = allocate(self.batch_bytes(&spec, count)?)?;
            if let Filled::Done = self.fill(selection, &spec, bytes_of(&mut out))?
                && resize(self.output_spec()?) == spec
            {
                let Size { width, height } = spec.size;
                let shape = [count, height as usize, width as usize, spec.format.channels()];
                return Ok((out, shape));
            }
        }
    }

    /// What the options ask of each frame, for the size that the video is now known to have.
    fn output_spec(&self) -> Result<OutputSpec> {
        let VideoOptions { size, short_side, interpolation, pixel_format, tone_map, .. } =
            self.options;
        let (size, crop) = match (size, short_side) {
            // The video's own size does not matter here, and asking for it may cost a decoded picture.
            (Some(size), None) => (size, Crop::WHOLE),
            (Some(size), Some(_)) => {
                (size, ScaledPicture::new(self.source_size()?, short_side, Some(size)).center(size))
            }
            (None, _) => {
                (ScaledPicture::new(self.source_size()?, short_side, None).size(), Crop::WHOLE)
            }
        };
        Ok(OutputSpec { crop, interpolation, tone_map, ..OutputSpec::whole(size, pixel_format) })
    }

    /// The bytes that `frames` output frames take. It is an error if they are past the limits.
    pub(crate) fn batch_bytes(&self, spec: &OutputSpec, frames: usize) -> Result<usize> {
        let limits = self.options.context.limits();
        spec.size.check(limits).map_err(|error| self.locate_error(error))?;
        let bytes = spec.frame_bytes().saturating_mul(frames as u64);
        limits
            .check(Limit::BatchBytes, bytes, format_args!("the size of {frames} frames"))
            .map_err(|error| self.locate_error(error))?;
        Ok(bytes as usize)
    }

    fn fill(&mut self, selection: Selection, spec: &OutputSpec, out: &mut [u8]) -> Result<Filled> {
        match selection {
            Selection::Frames(frames) => {
                self.decode_on_own_engine(frames, spec, self.guess_access(frames), out)?;
            }
            Selection::Next(frame) => {
                self.decode_on_own_engine(&[frame], spec, AccessPattern::Sequential, out)?;
            }
            Selection::Seconds(seconds, tolerance) => {
                if self.decode_by_windows(seconds, tolerance, spec, out)? {
                    return Ok(Filled::Done);
                }
                let frames = self.indices_at_seconds(seconds, tolerance)?;
                let track = self.track()?.clone();
                let outcome =
                    self.decode_on_own_engine(&frames, spec, self.guess_access(&frames), out);
                if self.is_outdated(&track, &outcome) {
                    return Ok(Filled::Outdated);
                }
                outcome?;
            }
        }
        Ok(Filled::Done)
    }

    /// Guesses what the caller will ask for next, from this batch and the one before it.
    fn guess_access(&self, frames: &[usize]) -> AccessPattern {
        let is_consecutive =
            frames.len() > 2 && frames.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == 1);
        if is_consecutive {
            return AccessPattern::Sequential;
        }
        let Some(previous) = self.previous_frame else { return AccessPattern::Once };
        match frames.iter().min() {
            Some(first) if (previous + 1..=previous + SEQUENTIAL_GAP).contains(first) => {
                AccessPattern::Sequential
            }
            _ => AccessPattern::Random,
        }
    }
}
