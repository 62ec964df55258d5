//! Which packets a cut holds, and the times that they get.
//!
//! A [`Plan`] runs from the entry that the first frames need to the last packet that any of them
//! needs. Its pictures, in display order, are some hidden ones, the segment's frames, and some more
//! hidden ones. The [`Schedule`] times them by that order alone, so the source's own timestamps may
//! be missing, repeated or wrong.

use std::ops::Range;

use bytes::Bytes;

use super::{Segment, cannot_copy};
use crate::base::{Error, Result};
use crate::media::{Codec, SampleTimes};
use crate::video::bitstream::{Inspector, PacketInfo, RandomAccess, inspector_with};
use crate::video::index::Track;
use crate::video::transcode::{output_ticks_per_second, retime};

/// No entry has more leading pictures.
pub(super) const MAX_LEADING: usize = 64;
/// How much further than a stream is reordered its headers may tell a decoder to hold pictures back.
const SPARE_DELAY: usize = 2;

pub(super) struct Plan {
    /// It begins with an entry.
    pub(super) packets: Range<usize>,
    /// The bytes of that entry, and what they say.
    pub(super) entry: (Bytes, PacketInfo),
    /// The packets that become samples, in decoding order.
    pub(super) samples: Vec<usize>,
    /// The indices in `samples`, in display order.
    pub(super) display_order: Vec<usize>,
    /// The part of `display_order` that is the segment.
    pub(super) shown: Range<usize>,
}

impl Plan {
    pub(super) fn of(segment: &Segment) -> Result<Self> {
        let track = segment.track;
        let mut wanted = Vec::with_capacity(segment.frames.len());
        let (mut first, mut last) = (usize::MAX, 0);
        for (number, frame) in segment.frames.clone().enumerate() {
            let packet = track.packet_of(frame).ok_or_else(|| {
                Error::corrupt(format!("frame {number} is missing, as the video is damaged"))
            })?;
            first = first.min(track.entry_for(packet));
            last = last.max(packet);
            wanted.push(packet);
        }
        let codec = segment.container.stream.parameters.codec();
        let entry = loop {
            let data = track.packets.fetch(segment.container, first..first + 1)?.swap_remove(0);
            let info = inspector_at(segment, first).inspect(&data);
            // A container's key frame flag can be wrong.
            let is_false = info.entry == RandomAccess::No && !info.damaged;
            let is_late = |last| ends_too_soon(track, codec, &info, first..last + 1);
            match track.entry_before(first) {
                Some(earlier) if is_false || is_late(last) => first = earlier,
                _ => {
                    while is_late(last) && last + 1 < track.packets.len() {
                        last += 1;
                    }
                    track.settle_headers(segment.container, first, &info)?;
                    break (data, info);
                }
            }
        };

        // Only in H.264 do later pictures need an entry's leading ones, to keep count of references.
        let keeps_leading = codec == Codec::H264 || track.rank(wanted[0]) < track.rank(first);
        let mut samples = vec![first];
        for packet in first + 1..=last {
            let is_leading = track.rank(packet) < track.rank(first);
            if has_picture(track, packet) && (keeps_leading || !is_leading) {
                samples.push(packet);
            }
        }
        let mut display_order = Vec::from_iter(0..samples.len());
        display_order.sort_by_key(|sample| track.rank(samples[*sample]));
        let pictures = Vec::from_iter(display_order.iter().map(|sample| samples[*sample]));
        let start = pictures.iter().position(|packet| *packet == wanted[0]).unwrap_or(0);
        if !pictures[start..].starts_with(&wanted) {
            return Err(cannot_copy("the video hides pictures between these frames"));
        }
        let shown = start..start + wanted.len();
        Ok(Self { packets: first..last + 1, entry, samples, display_order, shown })
    }

    /// The packet of the segment's first frame.
    pub(super) fn first_frame(&self) -> usize {
        self.samples[self.display_order[self.shown.start]]
    }
}

/// For a packet after the first entry. One that has no picture ranks with the one before.
pub(super) fn has_picture(track: &Track, packet: usize) -> bool {
    track.rank(packet) != track.rank(packet - 1)
}

/// An inspector that knows the headers in force at a packet.
pub(super) fn inspector_at(segment: &Segment, packet: usize) -> Box<dyn Inspector> {
    inspector_with(segment.container, segment.track.packets.extras(packet, true).headers)
}

/// Whether FFmpeg would lose frames if it decoded just these packets, whose first is `entry`.
///
/// After an open entry of H.264 it trusts only the pictures that it decodes, or gives out in their
/// turn, once the entry's own has come out. Any other that it still holds at the end is thrown away.
pub(super) fn ends_too_soon(
    track: &Track,
    codec: Codec,
    entry: &PacketInfo,
    packets: Range<usize>,
) -> bool {
    if codec != Codec::H264 || entry.entry != RandomAccess::Open {
        return false;
    }
    let delay = track.reordering as usize + SPARE_DELAY;
    let entry_rank = track.rank(packets.start);
    let ranks = packets.map(|packet| track.rank(packet));
    let leading = ranks.clone().take(MAX_LEADING).filter(|rank| *rank < entry_rank).count();
    let last_untrusted = ranks.clone().take(leading + delay + 1).max().unwrap_or(entry_rank);
    ranks.filter(|rank| *rank > last_untrusted).take(delay).count() < delay
}

/// The times of a plan's samples, and where the segment lies among them.
pub(super) struct Schedule {
    /// Ticks in a second, for the track and for the movie.
    pub(super) timescale: u32,
    /// In decoding order.
    pub(super) times: Vec<SampleTimes>,
    /// From the PTS of the segment's first frame to the end of its last.
    pub(super) shown: Range<i64>,
}

impl Schedule {
    /// Hidden pictures take the times of the frames around `segment`, so that players which guess a
    /// frame rate from all samples find the source's.
    pub(super) fn new(plan: &Plan, segment: &Segment) -> Result<Self> {
        let Segment { track, frames, .. } = segment;
        let timeline = &track.timeline;
        let step = (timeline.pts(frames.end) - timeline.pts(frames.start)) / frames.len() as i64;
        let mut ticks = Vec::with_capacity(plan.samples.len() + 1);
        for picture in 0..=plan.samples.len() {
            let frame = (frames.start + picture) as i64 - plan.shown.start as i64;
            let nearest = frame.clamp(0, track.len() as i64);
            ticks.push(timeline.pts(nearest as usize) + (frame - nearest) * step.min(1 << 34));
        }
        let timescale = output_ticks_per_second(timeline.clock);
        let ticks = retime(&ticks, timeline.clock, timescale)?;

        // The n-th sample is decoded at the time of the n-th picture, and all are shown so much
        // later that none comes before it is decoded.
        let mut times = Vec::with_capacity(plan.samples.len());
        for [dts, next] in ticks.array_windows() {
            times.push(SampleTimes { dts: *dts, pts: 0, duration: next - dts });
        }
        let mut delay = 0;
        for (tick, &sample) in ticks.iter().zip(&plan.display_order) {
            delay = delay.max(times[sample].dts - tick);
        }
        for (tick, &sample) in ticks.iter().zip(&plan.display_order) {
            times[sample].pts = tick + delay;
        }
        let shown = ticks[plan.shown.start] + delay..ticks[plan.shown.end] + delay;
        Ok(Self { timescale, times, shown })
    }
}
