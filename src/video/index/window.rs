//! Small indexes around one time, so that a long Matroska file is read by time without a scan.

use std::ops::Range;

use bytes::Bytes;

use super::Track;
use super::order::Scan;
use super::times::Times;
use crate::base::Result;
use crate::media::{Clock, Container, Demuxer, PacketStore, PacketTable};

/// No picture is decoded more than 16 packets after one that is shown later.
const PACKETS_PAST: usize = 17;
/// With GOPs beyond this size a full index serves better.
const MAX_WINDOW_BYTES: usize = 64 << 20;

pub(in crate::video) struct Windows {
    demuxer: Demuxer,
    /// The beginning of the stream, from which times count.
    pub(in crate::video) head: Track,
}

impl Windows {
    /// Times this close together are served by one window.
    pub(in crate::video) const SHARED_SECONDS: f64 = 2.0;

    /// `None` if the stream's beginning gives cause for a full scan.
    pub(in crate::video) fn open(
        container: &Container,
        mut demuxer: Demuxer,
    ) -> Result<Option<Self>> {
        Ok(read(container, &mut demuxer, &[], None)?.map(|head| Self { demuxer, head }))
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
        let window = read(container, &mut self.demuxer, headers, Some(ticks.end))?;
        Ok(window.filter(|window| window.timeline.tick(0) <= ticks.start))
    }

    /// The ticks at which the first frame begins and the last one ends.
    pub(in crate::video) fn extent(&mut self, container: &Container) -> Result<Option<Range<i64>>> {
        const LATEST: i64 = 1 << 60;
        let tail = self.around(container, LATEST..LATEST)?;
        Ok(tail.map(|tail| self.head.timeline.tick(0)..tail.timeline.tick(tail.len())))
    }
}

fn read(
    container: &Container,
    demuxer: &mut Demuxer,
    headers: &[u8],
    mut until: Option<i64>,
) -> Result<Option<Track>> {
    let (mut scan, mut kept) = (Scan::new(container, headers), Vec::new());
    let (mut past, mut bytes) = (0, 0);
    while past < PACKETS_PAST {
        let Some(packet) = demuxer.read()? else { break };
        bytes += packet.data().len();
        let Some(pts) = packet.pts().filter(|_| !packet.after_loss && bytes <= MAX_WINDOW_BYTES)
        else {
            return Ok(None);
        };
        past += usize::from(pts > *until.get_or_insert(pts));
        scan.push(&packet, container)?;
        kept.push(Bytes::copy_from_slice(packet.data()));
    }
    let Some(mut order) =
        scan.order(true).filter(|order| !order.frames.is_empty() && !demuxer.ended_early())
    else {
        return Ok(None);
    };
    let times = Times::new(
        Clock::new(container.stream.time_base),
        container.stream.frame_rate.unwrap_or(1.0),
    );
    let timeline = times.assign(&scan.scanned, &mut order.frames, None);
    let packets = PacketTable { store: PacketStore::Memory(kept), notes: scan.notes };
    Ok(Some(Track::new(packets, &order.pictures, order.frames, order.entries, timeline)))
}
