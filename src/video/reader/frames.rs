//! The calls of [`VideoReader`] that decode.

use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use ndarray::{Array3, Array4, Axis};

use super::VideoReader;
use crate::base::{Error, Limit, Result, cores, lock, zeroed};
use crate::media::{FrameBuffer, Sample};
use crate::video::OutputSpec;
use crate::video::decode::{self, AccessPattern, DecodeEngine, Request, Target, Verdict};
use crate::video::index::{Track, Windows};

/// A batch that begins this soon after the one before looks like reading in order.
const SEQUENTIAL_GAP: usize = 32;

/// Which frames to read.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Selection<'a> {
    Frames(&'a [usize]),
    /// One frame, with those after it likely to follow.
    Next(usize),
    Seconds(&'a [f64], Option<f64>),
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
        self.get_batch(&(start..end.min(len.max(start).saturating_add(1))).collect::<Vec<_>>())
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
        // If the frames cannot be counted, reading the first gives that error.
        (0..self.len().unwrap_or(1))
            .map(|frame| Ok(self.read_array(Selection::Next(frame))?.index_axis_move(Axis(0), 0)))
    }

    fn read_array<T: Sample>(&mut self, selection: Selection) -> Result<Array4<T>> {
        let format = self.options.pixel_format;
        if size_of::<T>() != format.sample_bytes() {
            let bits = 8 * format.sample_bytes();
            return Err(Error::invalid(format!(
                "{format} frames are read with get_batch_as::<u{bits}>"
            )));
        }
        let allocate = |bytes| zeroed::<T>(bytes / size_of::<T>());
        let (samples, shape) =
            self.read(selection, allocate, |samples| bytemuck::cast_slice_mut(samples))?;
        Array4::from_shape_vec(shape, samples).map_err(Error::invalid)
    }

    /// Frames in memory that is reused once it is dropped, and their shape.
    #[doc(hidden)]
    pub fn read_pooled(&mut self, selection: Selection) -> Result<(FrameBuffer, [usize; 4])> {
        self.read(selection, FrameBuffer::new, FrameBuffer::samples_mut)
    }

    fn read<O>(
        &mut self,
        selection: Selection,
        allocate: impl Fn(usize) -> Result<O>,
        bytes_of: impl Fn(&mut O) -> &mut [u8],
    ) -> Result<(O, [usize; 4])> {
        let count = match selection {
            Selection::Frames(frames) => frames.len(),
            Selection::Next(_) => 1,
            Selection::Seconds(seconds, _) => seconds.len(),
        };
        loop {
            let size = self.options.size.map_or_else(|| self.source_size(), Ok)?;
            let view = OutputSpec::whole(size, self.options.pixel_format);
            let mut out = allocate(self.batch_bytes(&view, count)?)?;
            let (frames, access) = match selection {
                Selection::Frames(frames) => (frames.to_vec(), self.guess_access(frames)),
                Selection::Next(frame) => (vec![frame], AccessPattern::Sequential),
                Selection::Seconds(seconds, tolerance) => {
                    if self.read_windows(seconds, tolerance, &view, bytes_of(&mut out))? {
                        (Vec::new(), AccessPattern::Once)
                    } else {
                        let frames = self.indices_at_seconds(seconds, tolerance)?;
                        let access = self.guess_access(&frames);
                        (frames, access)
                    }
                }
            };
            let by_time = matches!(selection, Selection::Seconds(..));
            let index = self.track.get().cloned().filter(|_| by_time);
            let outcome = self.decode_on_own_engine(&frames, &view, access, bytes_of(&mut out));
            // The pictures refuted the index, so the times may now mean other frames.
            if index.is_some_and(|index| self.has_replaced(&index)) {
                continue;
            }
            outcome?;
            if self.options.size.is_some() || self.source_size()? == size {
                return Ok((
                    out,
                    [count, size.height as usize, size.width as usize, view.format.channels()],
                ));
            }
        }
    }

    pub(crate) fn batch_bytes(&self, view: &OutputSpec, frames: usize) -> Result<usize> {
        let (limits, bytes) =
            (self.options.context.limits(), view.frame_bytes().saturating_mul(frames as u64));
        view.size
            .check(limits)
            .and_then(|()| {
                limits.check(Limit::BatchBytes, bytes, format_args!("the size of {frames} frames"))
            })
            .map_err(|error| self.locate_error(error))?;
        Ok(bytes as usize)
    }

    fn guess_access(&self, frames: &[usize]) -> AccessPattern {
        let is_dense =
            frames.len() > 2 && frames.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == 1);
        match (self.previous, frames.iter().min()) {
            (Some(previous), Some(first))
                if (previous + 1..=previous + SEQUENTIAL_GAP).contains(first) =>
            {
                AccessPattern::Sequential
            }
            _ if is_dense => AccessPattern::Sequential,
            (Some(_), _) => AccessPattern::Random,
            (None, _) => AccessPattern::Once,
        }
    }

    fn request<'a>(
        &'a self,
        track: &'a Arc<Track>,
        first_frame: usize,
        view: &OutputSpec,
        access: AccessPattern,
    ) -> Request<'a> {
        let threads = match self.options.threads {
            Some(0) => cores(),
            threads => threads.unwrap_or(1),
        };
        Request { container: &self.container, track, view: *view, access, threads, first_frame }
    }

    /// Decodes into `out`, which may be empty to convert nothing.
    ///
    /// Afterwards [`source_size`](Self::source_size) may have changed, if the container was wrong.
    pub(crate) fn decode_into(
        &mut self,
        engine: &mut DecodeEngine,
        frames: &[usize],
        view: &OutputSpec,
        access: AccessPattern,
        out: &mut [u8],
    ) -> Result<()> {
        let Some(&latest) = frames.iter().max() else { return Ok(()) };
        loop {
            let preloaded = std::mem::take(&mut self.preloaded);
            let (track, span) = self.span()?;
            if latest >= span.len() {
                return Err(self.out_of_range(latest, span.len()));
            }
            let mut targets = targets(frames.iter().map(|frame| span.start + frame), view, out);
            let verdict = engine.decode(
                &self.request(track, span.start, view, access),
                &mut targets,
                preloaded,
            );
            match verdict.map_err(|error| self.locate_error(error))? {
                Verdict::Right => break,
                Verdict::OtherSize => break self.first_picture().map(drop)?,
                Verdict::Refuted => {
                    let track = Track::build_by_decoding(&self.container)
                        .map_err(|error| self.locate_error(error))?;
                    self.track = Arc::new(track).into();
                }
            }
        }
        self.previous = Some(latest);
        Ok(())
    }

    fn decode_on_own_engine(
        &mut self,
        frames: &[usize],
        view: &OutputSpec,
        access: AccessPattern,
        out: &mut [u8],
    ) -> Result<()> {
        let mut engine = std::mem::take(&mut *lock(&self.engine));
        let outcome = self.decode_into(&mut engine, frames, view, access, out);
        *lock(&self.engine) = engine;
        outcome
    }

    fn has_replaced(&self, index: &Arc<Track>) -> bool {
        self.track.get().is_some_and(|track| !Arc::ptr_eq(track, index))
    }

    /// Decodes frames to see that they can be. Those that a corrected index lacks are left out.
    pub(in crate::video) fn decode_only(&mut self, frames: Range<usize>) -> Result<()> {
        let view = OutputSpec::whole(self.source_size()?, self.options.pixel_format);
        let (index, numbers) = (self.track()?.clone(), frames.clone().collect::<Vec<_>>());
        match self.decode_on_own_engine(&numbers, &view, AccessPattern::Sequential, &mut []) {
            Err(_) if self.has_replaced(&index) => {
                self.decode_only(frames.start..frames.end.min(self.len()?))
            }
            outcome => outcome,
        }
    }

    /// Fetches the packets for the next batch, so that decoding it does not wait for the network.
    pub(crate) fn preload(&mut self, frames: &[usize]) -> Result<()> {
        let (track, span) = self.span()?;
        let mut frames: Vec<usize> =
            frames.iter().filter(|frame| **frame < span.len()).map(|f| span.start + f).collect();
        frames.sort_unstable();
        self.preloaded = decode::preload(&self.container, track, &frames)?;
        Ok(())
    }

    /// Reads by time without a full index. Returns false at any doubt, and leaves that to the index.
    fn read_windows(
        &self,
        seconds: &[f64],
        tolerance: Option<f64>,
        view: &OutputSpec,
        out: &mut [u8],
    ) -> Result<bool> {
        let (None, Some(windows)) = (self.track.get(), &self.windows) else { return Ok(false) };
        let (mut windows, mut engine) = (lock(windows), lock(&self.engine));
        let origin = windows.head.timeline.tick(0);
        let tick = |time: f64| origin + self.clock().ticks(time.max(0.0));
        let mut waiting: Vec<(f64, &mut [u8])> =
            seconds.iter().copied().zip(out.chunks_mut(view.frame_bytes() as usize)).collect();
        waiting.sort_by(|a, b| a.0.total_cmp(&b.0));
        for near in waiting.chunk_by_mut(|a, b| b.0 - a.0 < Windows::SHARED_SECONDS) {
            let (first, last) = (near[0].0, near[near.len() - 1].0);
            let window =
                windows.around(&self.container, (tick(first) - 1).max(origin)..tick(last + 0.002));
            let Some(window) = window.map_err(|error| self.locate_error(error))?.map(Arc::new)
            else {
                return Ok(false);
            };
            let mut targets = Vec::new();
            for (time, slot) in near {
                let Ok(frame) = window.timeline.frame_at(0..window.len(), origin, *time, tolerance)
                else {
                    return Ok(false);
                };
                Target::add(&mut targets, frame, Some(slot));
            }
            match engine.decode(
                &self.request(&window, 0, view, AccessPattern::Once),
                &mut targets,
                Default::default(),
            ) {
                Ok(Verdict::Right) => {}
                Ok(Verdict::OtherSize) if self.first.get().is_some() => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}

fn targets<'a>(
    frames: impl Iterator<Item = usize>,
    view: &OutputSpec,
    out: &'a mut [u8],
) -> Vec<Target<'a>> {
    let mut slots = out.chunks_mut(view.frame_bytes() as usize);
    let mut wanted: Vec<_> = frames.map(|frame| (frame, slots.next())).collect();
    wanted.sort_by_key(|(frame, _)| *frame);
    let mut targets = Vec::with_capacity(wanted.len());
    wanted.into_iter().for_each(|(frame, slot)| Target::add(&mut targets, frame, slot));
    targets
}
