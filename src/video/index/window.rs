//! Small indexes around one time, so that a long Matroska file is read by time without a scan.
//!
//! A window is a [`Track`] of the packets from the key frame that a seek finds until a little after
//! the wanted time. Its frames have their true times but not their true numbers. It is made only if
//! the times and the bitstream agree on the order and nothing is damaged. Otherwise there is none,
//! and the caller scans the whole file. So it is too if a window's key frame lacks the headers that
//! another one has carried, since they may have changed on the way.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::Track;
use super::order::{Proof, prove_order};
use super::scanner::Scanner;
use super::times::FrameTimer;
use crate::base::Result;
use crate::media::{Clock, Container, Demuxer, PacketStore};

/// No picture is decoded more than 16 packets after one that is shown later.
const PACKETS_PAST: usize = 17;
/// With GOPs beyond this size a full index serves better.
const MAX_WINDOW_BYTES: usize = 64 << 20;

pub(in crate::video) struct WindowIndex {
    demuxer: Demuxer,
    /// The beginning of the stream, from which times count.
    pub(in crate::video) head: Track,
    /// Whether any window so far has had a packet that carries the codec's headers.
    has_seen_headers: bool,
}

impl WindowIndex {
    /// Times this close together are served by one window.
    pub(in crate::video) const SHARED_SECONDS: f64 = 2.0;

    /// `None` if the stream's beginning gives cause for a full scan.
    pub(in crate::video) fn open(
        container: &Container,
        mut demuxer: Demuxer,
    ) -> Result<Option<Self>> {
        let mut has_seen_headers = false;
        let head = read_window(container, &mut demuxer, &[], None, &mut has_seen_headers)?;
        Ok(head.map(|head| Self { demuxer, head, has_seen_headers }))
    }

    /// An index that is complete from the key frame before `ticks` to the first frame after them.
    pub(in crate::video) fn around(
        &mut self,
        container: &Container,
        ticks: Range<i64>,
    ) -> Result<Option<Track>> {
        if !self.demuxer.seek_time(ticks.start)? {
            return Ok(None);
        }
        let headers = self.head.packets.extras(self.head.start(), true).headers;
        let seen = &mut self.has_seen_headers;
        let window = read_window(container, &mut self.demuxer, headers, Some(ticks.end), seen)?;
        Ok(window.filter(|window| window.timeline.pts(0) <= ticks.start))
    }

    /// The ticks at which the first frame begins and the last one ends.
    pub(in crate::video) fn extent(&mut self, container: &Container) -> Result<Option<Range<i64>>> {
        const AFTER_ALL: i64 = 1 << 60;
        let tail = self.around(container, AFTER_ALL..AFTER_ALL)?;
        Ok(tail.map(|tail| self.head.timeline.pts(0)..tail.timeline.pts(tail.len())))
    }
}

/// Reads on from where the demuxer stands until every frame up to the tick `until` has come, which
/// by default is that of the first packet. `headers` are those in force there.
fn read_window(
    container: &Container,
    demuxer: &mut Demuxer,
    headers: &[u8],
    mut until: Option<i64>,
    has_seen_headers: &mut bool,
) -> Result<Option<Track>> {
    let mut scanner = Scanner::new(container, headers);
    let mut kept = Vec::new();
    let mut kept_bytes = 0;
    let mut packets_past = 0;
    while packets_past < PACKETS_PAST {
        let Some(packet) = demuxer.read()? else { break };
        let Some(pts) = packet.pts() else { return Ok(None) };
        kept_bytes += packet.data().len();
        if packet.after_loss || kept_bytes > MAX_WINDOW_BYTES {
            return Ok(None);
        }
        if pts > *until.get_or_insert(pts) {
            packets_past += 1;
        }
        scanner.push(&packet)?;
        kept.push(Bytes::copy_from_slice(packet.data()));
    }

    let (packets, scan) = scanner.finish(PacketStore::Memory(kept));
    let Ok(mut order) = prove_order(&scan, Proof::BothWitnesses) else { return Ok(None) };
    if order.frames.is_empty() || demuxer.ended_early() {
        return Ok(None);
    }
    let entry = &scan.packets[order.entries[0] as usize];
    if (*has_seen_headers && !entry.info.has_headers)
        || scan.packets.iter().any(|packet| packet.after_join)
    {
        return Ok(None);
    }
    *has_seen_headers |= scan.packets.iter().any(|packet| packet.info.has_headers);
    let clock = Clock::new(container.stream.time_base);
    let timer = FrameTimer::new(clock, container.stream.frame_rate.unwrap_or(1.0));
    let timeline = timer.assign(&scan.packets, Arc::make_mut(&mut order.frames), None);
    Ok(Some(Track::new(packets, order, timeline)))
}
