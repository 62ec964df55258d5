//! How a [`VideoReader`] has an engine fill an output, and what it does with the verdict.
//!
//! An index that decoding refutes is rebuilt by decoding the whole stream, and the batch is tried
//! again. That happens at most once, since a rebuilt index is never refuted. A long Matroska file
//! that has not been scanned is read by time through window indexes, and any doubt about those sends
//! the read to the full index.

use std::ops::Range;
use std::sync::Arc;

use super::VideoReader;
use crate::base::{Result, cores, lock};
use crate::media::Preloaded;
use crate::video::OutputSpec;
use crate::video::decode::{self, AccessPattern, DecodeEngine, DecodeRequest, Target, Verdict};
use crate::video::index::{Track, WindowIndex};

/// A window reaches this far past its last time, since a time just before a frame counts as that one.
const WINDOW_MARGIN_SECONDS: f64 = 0.002;

/// A time that was asked for, and where its frame goes in the output.
struct TimedSlot<'a> {
    seconds: f64,
    slot: &'a mut [u8],
}

impl VideoReader {
    /// Decodes into `out`, which may be empty to convert nothing.
    ///
    /// Afterwards [`source_size`](Self::source_size) may have changed, if the container was wrong.
    pub(crate) fn decode_into(
        &mut self,
        engine: &mut DecodeEngine,
        frames: &[usize],
        spec: &OutputSpec,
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
            let in_track = frames.iter().map(|frame| span.start + frame);
            let mut targets = Target::sorted(in_track, out, spec.frame_bytes() as usize);
            let request = self.request(track, span.start, spec, access);
            let verdict = engine.decode(&request, &mut targets, preloaded);
            match verdict.map_err(|error| self.locate_error(error))? {
                Verdict::Confirmed => break,
                Verdict::OtherSize => {
                    // From now on the first picture gives the size, in place of the container.
                    self.first_picture()?;
                    break;
                }
                Verdict::Refuted => self.rebuild_index()?,
            }
        }
        self.previous_frame = Some(latest);
        Ok(())
    }

    /// As [`decode_into`](Self::decode_into), for a caller that brings no engine.
    pub(super) fn decode_on_own_engine(
        &mut self,
        frames: &[usize],
        spec: &OutputSpec,
        access: AccessPattern,
        out: &mut [u8],
    ) -> Result<()> {
        // The engine leaves the reader for the call, which needs both as `&mut`.
        let mut engine = std::mem::take(&mut *lock(&self.engine));
        let outcome = self.decode_into(&mut engine, frames, spec, access, out);
        *lock(&self.engine) = engine;
        outcome
    }

    fn request<'a>(
        &'a self,
        track: &'a Arc<Track>,
        first_frame: usize,
        spec: &OutputSpec,
        access: AccessPattern,
    ) -> DecodeRequest<'a> {
        let threads = match self.options.threads {
            None => 1,
            Some(0) => cores(),
            Some(threads) => threads,
        };
        let container = &self.container;
        let cancel = self.options.context.cancel();
        DecodeRequest { container, track, spec: *spec, access, threads, first_frame, cancel }
    }

    fn rebuild_index(&mut self) -> Result<()> {
        let track = self.findings.rebuilt_index(&self.container, self.options.context.cancel());
        self.track = track.map_err(|error| self.locate_error(error))?.into();
        Ok(())
    }

    /// Whether a read has to start over, because the index was rebuilt since `earlier` was taken.
    ///
    /// A failure that is not the data's stands, since the new index is no cure for it.
    pub(super) fn is_outdated(&self, earlier: &Arc<Track>, outcome: &Result<()>) -> bool {
        if matches!(outcome, Err(error) if !error.is_about_the_data()) {
            return false;
        }
        matches!(self.track.get(), Some(track) if !Arc::ptr_eq(track, earlier))
    }

    /// Decodes frames to see that they can be. Those that a rebuilt index lacks are left out.
    pub(in crate::video) fn decode_only(&mut self, frames: Range<usize>) -> Result<()> {
        let spec = OutputSpec::whole(self.source_size()?, self.options.pixel_format);
        let track = self.track()?.clone();
        let numbers = Vec::from_iter(frames.clone());
        let outcome =
            self.decode_on_own_engine(&numbers, &spec, AccessPattern::Sequential, &mut []);
        if outcome.is_err() && self.is_outdated(&track, &outcome) {
            return self.decode_only(frames.start..frames.end.min(self.len()?));
        }
        outcome
    }

    /// Fetches the packets for the next batch, so that decoding it waits for no network or demuxer.
    pub(crate) fn preload(&mut self, frames: &[usize]) -> Result<()> {
        let (track, span) = self.span()?;
        let present = frames.iter().filter(|frame| **frame < span.len());
        let mut in_track: Vec<usize> = present.map(|frame| span.start + frame).collect();
        in_track.sort_unstable();
        self.preloaded = decode::preload(&self.container, track, &in_track)?;
        Ok(())
    }

    /// Reads by time without the full index. Returns false if that index has to serve the read.
    pub(super) fn decode_by_windows(
        &self,
        seconds: &[f64],
        tolerance: Option<f64>,
        spec: &OutputSpec,
        out: &mut [u8],
    ) -> Result<bool> {
        let served = self.with_windows(|windows| {
            let slots = out.chunks_mut(spec.frame_bytes() as usize);
            let mut wanted: Vec<_> = seconds
                .iter()
                .zip(slots)
                .map(|(&seconds, slot)| TimedSlot { seconds, slot })
                .collect();
            wanted.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            for near in
                wanted.chunk_by_mut(|a, b| b.seconds - a.seconds < WindowIndex::SHARED_SECONDS)
            {
                if !self.decode_window(windows, near, tolerance, spec)? {
                    return Ok(None);
                }
            }
            Ok(Some(()))
        });
        Ok(served.map_err(|error| self.locate_error(error))?.is_some())
    }

    /// Indexes the stream around some sorted times and decodes them. Returns false at any doubt.
    fn decode_window(
        &self,
        windows: &mut WindowIndex,
        wanted: &mut [TimedSlot],
        tolerance: Option<f64>,
        spec: &OutputSpec,
    ) -> Result<bool> {
        let origin = windows.head.timeline.pts(0);
        let pts = |seconds: f64| origin + self.clock().ticks(seconds.max(0.0));
        // A time may be rounded up to the next tick, so the window starts one earlier.
        let start = (pts(wanted[0].seconds) - 1).max(origin);
        let end = pts(wanted[wanted.len() - 1].seconds + WINDOW_MARGIN_SECONDS);
        let window = windows.around(&self.container, start..end)?;
        let Some(window) = window.map(Arc::new) else { return Ok(false) };

        let mut targets = Vec::new();
        for TimedSlot { seconds, slot } in wanted {
            let frame = window.timeline.frame_at(0..window.len(), origin, *seconds, tolerance);
            let Ok(frame) = frame else { return Ok(false) };
            Target::append(&mut targets, frame, Some(slot));
        }
        let request = self.request(&window, 0, spec, AccessPattern::Once);
        match lock(&self.engine).decode(&request, &mut targets, Preloaded::new()) {
            Ok(Verdict::Confirmed) => Ok(true),
            // The output has the right size only if the first picture gave it.
            Ok(Verdict::OtherSize) => Ok(self.findings.first_picture.get().is_some()),
            Err(error) if !error.is_about_the_data() => Err(error),
            // Damage would count frames within the window, so the full index is left to report it.
            Ok(Verdict::Refuted) | Err(_) => Ok(false),
        }
    }
}
