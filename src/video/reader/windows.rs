//! How a [`VideoReader`] reads by time from a long file that it has not scanned.
//!
//! The times are sorted, and those that lie close together share a window index. As many windows as
//! there are threads are read in turn and then decoded side by side. Any doubt about one of them
//! sends the whole read to the full index.

use std::sync::Arc;

use super::VideoReader;
use crate::base::{Result, lock};
use crate::video::OutputSpec;
use crate::video::convert::Slot;
use crate::video::decode::{AccessPattern, DecodeRequest, Target, Verdict};
use crate::video::index::{Track, WindowIndex};

/// A window reaches this far past its last time, since a time just before a frame counts as that one.
const WINDOW_MARGIN_SECONDS: f64 = 0.002;
/// Below this, times differ by rounding alone.
const ROUNDING_SECONDS: f64 = 1e-9;

/// A time that was asked for, and where its frame goes in the output.
struct TimedSlot<'a> {
    seconds: f64,
    /// It is taken when the frame is decoded.
    slot: Option<Slot<'a>>,
}

impl VideoReader {
    /// Reads by time without the full index. Returns false if that index has to serve the read.
    pub(super) fn decode_by_windows(
        &self,
        seconds: &[f64],
        tolerance: Option<f64>,
        spec: &OutputSpec,
        out: &mut [u8],
    ) -> Result<bool> {
        let served = self.with_windows(|windows| {
            let slots = spec.slots(out);
            let mut wanted: Vec<_> = seconds
                .iter()
                .zip(slots)
                .map(|(&seconds, slot)| TimedSlot { seconds, slot: Some(slot) })
                .collect();
            wanted.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            let mut groups: Vec<_> = wanted
                .chunk_by_mut(|a, b| b.seconds - a.seconds < WindowIndex::SHARED_SECONDS)
                .collect();
            for groups in groups.chunks_mut(self.threads()) {
                if !self.decode_windows(windows, groups, tolerance)? {
                    return Ok(None);
                }
            }
            Ok(Some(()))
        });
        Ok(served.map_err(|error| self.locate_error(error))?.is_some())
    }

    /// Indexes the stream around each group of sorted times and decodes them. Returns false at any
    /// doubt.
    fn decode_windows(
        &self,
        windows: &mut WindowIndex,
        groups: &mut [&mut [TimedSlot]],
        tolerance: Option<f64>,
    ) -> Result<bool> {
        let origin = windows.head.timeline.pts(0);
        let mut tracks = Vec::with_capacity(groups.len());
        for wanted in groups.iter() {
            let Some(track) = self.window_of(windows, wanted)? else { return Ok(false) };
            tracks.push(Arc::new(track));
        }
        let mut batches = Vec::with_capacity(groups.len());
        for (window, wanted) in tracks.iter().zip(groups) {
            let mut targets = Vec::new();
            for TimedSlot { seconds, slot } in wanted.iter_mut() {
                let frame = window.timeline.frame_at(0..window.len(), origin, *seconds, tolerance);
                let Ok(frame) = frame else { return Ok(false) };
                Target::append(&mut targets, frame, slot.take());
            }
            let request = self.request(window, 0, AccessPattern::Once);
            batches.push((DecodeRequest { conceals: false, ..request }, targets));
        }
        match lock(&self.engine).decode_each(&mut batches) {
            Ok(Verdict::Confirmed) => Ok(true),
            // The output has the right size only if the first picture gave it.
            Ok(Verdict::OtherSize) => Ok(self.findings.first_picture.get().is_some()),
            Err(error) if !error.is_about_the_data() => Err(error),
            // Damage would count frames within the window, so the full index is left to report it.
            Ok(Verdict::Refuted) | Err(_) => Ok(false),
        }
    }

    fn window_of(&self, windows: &mut WindowIndex, wanted: &[TimedSlot]) -> Result<Option<Track>> {
        let origin = windows.head.timeline.pts(0);
        let clock = self.clock();
        let pts = |seconds: f64| origin + clock.ticks(seconds.max(0.0));
        // A time may be rounded up to the next tick, and then the window starts one earlier.
        let first = wanted[0].seconds;
        let is_rounded_up = clock.seconds(pts(first) - origin) > first + ROUNDING_SECONDS;
        let start = (pts(first) - i64::from(is_rounded_up)).max(origin);
        let end = pts(wanted[wanted.len() - 1].seconds + WINDOW_MARGIN_SECONDS);
        windows.around(&self.container, start..end)
    }
}
