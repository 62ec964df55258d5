//! When a packet of sound is heard, counted from a segment's first frame.
//!
//! Most containers have one clock for all streams. That of an MPEG stream may wrap, or start over
//! where files were joined, and the index has mended the video's times for that. So a packet of
//! sound is timed from the key frame that lies before it in the file.

use super::Segment;
use crate::media::{Clock, Packet, Stream};

/// MPEG clocks count 90 kHz in 33 bits.
const WRAP_SECONDS: f64 = (1u64 << 33) as f64 / 90_000.0;
/// Sound is never stored this long before its pictures.
const MAX_LEAD_SECONDS: f64 = 10.0;

/// A key frame of a stream whose clock may jump.
struct Anchor {
    offset: u64,
    /// Its time as it is stored, in seconds.
    stored: f64,
    /// Its time after the segment's first frame.
    mended: f64,
}

pub(super) struct SoundClock {
    clock: Clock,
    /// The time of the first frame in seconds, as the demuxer times this stream.
    origin: f64,
    /// By rising offset. There are none if the clock cannot jump.
    anchors: Vec<Anchor>,
    /// Seconds from the segment's first frame to the end of the whole video.
    video_end: f64,
    /// The last offset that a packet stated. Those that share a container's packet state none.
    offset: u64,
}

impl SoundClock {
    pub(super) fn new(segment: &Segment, stream: &Stream, may_jump: bool) -> Self {
        let track = segment.track;
        let seconds = |ticks| track.timeline.clock.seconds(ticks);
        let origin = seconds(track.timeline.pts(segment.frames.start));
        let mut anchors = Vec::new();
        for frame in 0..if may_jump { track.len() } else { 0 } {
            if let Some(packet) = track.packet_of(frame)
                && track.is_key_frame(frame)
                && let Some(offset) = track.packets.offset(packet)
                && let Some(pts) = track.packets.pts(packet)
            {
                let mended = seconds(track.timeline.pts(frame)) - origin;
                anchors.push(Anchor { offset, stored: seconds(pts), mended });
            }
        }
        let video_end = seconds(track.timeline.pts(track.len())) - origin;
        let origin = origin - stream.earliness(&segment.container.name);
        Self { clock: Clock::new(stream.time_base), origin, anchors, video_end, offset: 0 }
    }

    /// The stream's time so many seconds after the first frame, if its clock cannot jump.
    pub(super) fn ticks(&self, seconds: f64) -> i64 {
        self.clock.ticks(self.origin + seconds)
    }

    /// The offset of a key frame that is shown by this time, if the clock may jump.
    pub(super) fn offset_before(&self, seconds: f64) -> Option<u64> {
        Some(self.anchors.iter().rfind(|anchor| anchor.mended <= seconds)?.offset)
    }

    /// `None` if the packet has no time, or one from beyond a jump that the video has yet to make.
    pub(super) fn seconds(&mut self, packet: &Packet) -> Option<f64> {
        self.offset = packet.offset().unwrap_or(self.offset);
        let stored = self.clock.seconds(packet.pts().or(packet.dts())?);
        let next = self.anchors.partition_point(|anchor| anchor.offset <= self.offset);
        let Some(anchor) = self.anchors.get(next.saturating_sub(1)) else {
            return Some(stored - self.origin);
        };
        let since = stored - anchor.stored;
        let seconds = anchor.mended + since - (since / WRAP_SECONDS).round() * WRAP_SECONDS;
        let limit = self.anchors.get(next).map_or(self.video_end, |next| next.mended);
        if seconds < limit + MAX_LEAD_SECONDS { Some(seconds) } else { None }
    }
}
