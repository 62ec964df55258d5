//! A track's packets with the times at which a reader plays them, for copying without decoding.
//!
//! The times come from the timeline, so they are counted where the container rounds its own, and
//! they tell the priming and the padding from what is heard.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::track::AudioTrack;
use crate::base::Result;

/// Packets that are played one after another.
struct PacketRun {
    packets: Range<usize>,
    /// What turns a position into a sample's number, counted from the origin.
    shift: i64,
}

/// Gives the packets in order. Times are in seconds from the origin.
pub(crate) struct PlacedPackets {
    track: Arc<AudioTrack>,
    runs: VecDeque<PacketRun>,
    /// The next packets of the first run.
    fetched: VecDeque<Bytes>,
    /// In samples.
    heard: Range<i64>,
    /// The samples of the last packet that was given.
    previous: Option<Range<i64>>,
}

impl PlacedPackets {
    /// The packets of these samples, after those of `pre_roll` samples more. The origin is the start
    /// of `samples`. `None` if the track is not indexed by packets.
    pub(super) fn new(track: Arc<AudioTrack>, samples: Range<i64>, pre_roll: u64) -> Option<Self> {
        let (starts, _) = track.packets()?;
        let (mut runs, mut heard) = (VecDeque::new(), 0..0);
        for run in track.timeline.within(samples.clone()) {
            let played = run.samples.start - samples.start..run.samples.end - samples.start;
            let mut first = starts.packet_at(run.position);
            if runs.is_empty() {
                // One more, since the first packet of Vorbis gives no samples.
                first = starts.packet_at(run.position.saturating_sub(pre_roll)).saturating_sub(1);
                heard.start = played.start;
            }
            heard.end = played.end;
            let last = starts.packet_at(run.position + (played.end - played.start) as u64 - 1);
            let shift = played.start - run.position as i64;
            runs.push_back(PacketRun { packets: first..last + 1, shift });
        }
        Some(Self { track, runs, fetched: VecDeque::new(), heard, previous: None })
    }

    /// From the first sample that is played to the end of the last.
    pub(crate) fn heard(&self) -> Range<f64> {
        self.seconds(&self.heard)
    }

    /// The next packet, and when its samples begin and end.
    pub(crate) fn read(&mut self) -> Result<Option<(Bytes, Range<f64>)>> {
        let Some((starts, source)) = self.track.packets() else { return Ok(None) };
        while let Some(run) = self.runs.front_mut() {
            let Some(packet) = run.packets.next() else {
                self.runs.pop_front();
                continue;
            };
            if self.fetched.is_empty() {
                let wanted = packet..run.packets.end;
                self.fetched = source.fetch(&self.track.source.blob, wanted)?.into();
            }
            let data = self.fetched.pop_front().unwrap_or_default();
            let [start, end] = [packet, packet + 1].map(|at| starts.of(at) as i64 + run.shift);
            // A packet with no samples needs a time of its own all the same.
            let samples = start.min(end - 1)..end;
            let goes_back = |last: &Range<i64>| 2 * samples.start <= last.start + last.end;
            if !data.is_empty() && !self.previous.as_ref().is_some_and(goes_back) {
                let seconds = self.seconds(&samples);
                self.previous = Some(samples);
                return Ok(Some((data, seconds)));
            }
        }
        Ok(None)
    }

    fn seconds(&self, samples: &Range<i64>) -> Range<f64> {
        let rate = f64::from(self.track.format.rate);
        samples.start as f64 / rate..samples.end as f64 / rate
    }
}
