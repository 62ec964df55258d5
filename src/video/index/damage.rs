//! Which frames are known to be affected by damage, and what is left of a file that is cut short.
//!
//! The index knows of the frames that are lost and of the packets beside a loss. All other damage
//! shows only in decoding, which notes it here for every reader of the track.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::order::DisplayOrder;
use super::scanner::ScannedPacket;
use super::{LOST, Ranking, Track};
use crate::media::Codec;

/// No entry has more leading pictures.
const MAX_LEADING: usize = 32;
/// A decoder holds at least this many pictures back where B pictures refer to each other.
const MIN_DELAY: usize = 2;

impl Track {
    /// The packets whose pictures may depend on a packet, which is among them.
    pub(in crate::video) fn dependents(&self, packet: usize) -> impl Iterator<Item = usize> {
        let end = self.packets.len().min(self.entry_after(packet) + MAX_LEADING);
        (packet..end).filter(move |later| self.entry_for(*later) <= packet)
    }

    /// Notes that the pictures of these packets are damaged. Returns whether they are the first.
    pub(in crate::video) fn note_damaged(&self, packets: impl IntoIterator<Item = usize>) -> bool {
        let mut known = self.damaged.lock();
        let is_first = known.is_empty();
        known.extend(packets);
        is_first
    }

    pub(in crate::video) fn is_known_damaged(&self, packet: usize) -> bool {
        self.damaged.lock().contains(&packet)
    }

    /// Those of `frames` that are lost, or damaged as far as is known by now.
    pub(in crate::video) fn damaged_frames(&self, frames: Range<usize>) -> Vec<usize> {
        let mut packets: BTreeSet<usize> = self.damaged.lock().clone();
        for &packet in self.broken.range(..self.packets.len()) {
            packets.extend(self.dependents(packet));
        }
        frames.filter(|frame| self.packet_of(*frame).is_none_or(|p| packets.contains(&p))).collect()
    }

    /// Says what a strict reader would have refused, and no decoding will report.
    pub(super) fn warn_of_flaws(&self, name: &str) {
        if self.is_cut {
            tracing::warn!("{name} is truncated; its first {} frames are whole", self.len());
        }
        let lost = self.frames.iter().filter(|packet| **packet == LOST).count();
        if lost > 0 {
            tracing::warn!("{name} has lost {lost} frames; each repeats the one before");
        }
    }

    /// The frame that stays on screen in place of one that is lost, or else the frame itself.
    pub(in crate::video) fn stand_in(&self, frame: usize) -> usize {
        self.frames[..=frame].iter().rposition(|packet| *packet != LOST).unwrap_or(frame)
    }
}

/// For a stream whose end is missing: drops the last frames if one before them was in that end, as
/// they would take its number. Only the few that a decoder holds back can be such frames.
pub(super) fn drop_frames_past_gap(
    packets: &[ScannedPacket],
    order: &mut DisplayOrder,
    codec: Codec,
) {
    let shown: Vec<&ScannedPacket> =
        order.frames.iter().map(|packet| &packets[*packet as usize]).collect();
    let held = MIN_DELAY.max(Ranking::new(&order.pictures, packets.len()).reordering as usize);
    let mut last_few = shown.len().saturating_sub(held).max(1)..shown.len();

    let count_step = usual_step(&shown, |packet| packet.info.order);
    let time_step = usual_step(&shown, |packet| packet.pts);
    let follows_gap = |frame: &usize| {
        let (before, packet) = (shown[frame - 1], shown[*frame]);
        let usual_time = time_step.map(|step| packet.duration.map_or(step, |own| own.min(step)));
        let by_times = match (before.pts, packet.pts, usual_time) {
            (Some(earlier), Some(later), Some(step)) => Some(later - earlier > step + step / 2),
            _ => None,
        };
        if matches!(codec, Codec::Mpeg2 | Codec::Mpeg4) {
            return *frame == shown.len() - 1 && mpeg_anchor_comes_early(&shown, by_times);
        }
        let by_headers = match (before.info.order, packet.info.order, count_step) {
            // A key frame that starts the counts anew says nothing by its own.
            (Some(earlier), Some(later), Some(step)) if later - earlier < 1 << 31 => {
                Some(later - earlier > step.min(2))
            }
            _ => None,
        };
        // Frames may rightly last unevenly, and counts may rightly skip, but hardly both at once.
        by_times.or(by_headers) == Some(true) && by_headers != Some(false)
    };
    if let Some(first_astray) = last_few.find(follows_gap) {
        Arc::make_mut(&mut order.frames).truncate(first_astray);
    }
}

/// Whether B pictures may be missing before the last frame of an MPEG stream, which holds back no
/// other. `by_times` says whether the times show a gap there.
fn mpeg_anchor_comes_early(shown: &[&ScannedPacket], by_times: Option<bool>) -> bool {
    let [earlier @ .., before, last] = shown else { return false };
    // Two frames have no usual step to compare with.
    if let Some(is_gap) = by_times.filter(|is_gap| *is_gap || !earlier.is_empty()) {
        return is_gap;
    }
    // An order key counts anchors in its high half, and the B pictures since one in its low half.
    let Some(key) = before.info.order else { return false };
    let keys = earlier.iter().filter_map(|packet| packet.info.order);
    match keys.filter(|other| other >> 32 != key >> 32).map(|other| other as u32).max() {
        Some(longest_whole_run) => key as u32 != longest_whole_run,
        // A stream that cannot have B pictures shows each one as it is decoded.
        None => last.pts != last.dts,
    }
}

/// The median step forward in a value from one frame to the next, or the lower of the middle two.
fn usual_step(shown: &[&ScannedPacket], value: fn(&ScannedPacket) -> Option<i64>) -> Option<i64> {
    let step = |pair: &[&ScannedPacket]| value(pair[1])?.checked_sub(value(pair[0])?);
    let mut steps: Vec<i64> = shown.windows(2).filter_map(step).filter(|step| *step > 0).collect();
    steps.sort_unstable();
    steps.get(steps.len().checked_sub(1)? / 2).copied()
}
