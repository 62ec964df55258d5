//! Getting packets back by number from a demuxer, which knows only times and offsets.
//!
//! The cursor reads on if the wanted packets are near. Otherwise it seeks to a key packet before
//! them, and finds out where it has landed by comparing packets with the table. As a last resort it
//! reads from the start. Every packet is checked against its hash, so a seek that goes astray costs
//! only time.
//!
//! A stream has a pool of cursors. Each fetch takes one out, or opens another if all are in use, so
//! threads read side by side and no lock is held meanwhile.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::container::Container;
use super::ffmpeg::{Demuxer, Packet};
use super::packets::PacketTable;
use crate::base::{Error, ForkMutex, Result};

/// Reading on through this many packets is cheaper than a seek.
const NEAR_PACKETS: usize = 32;
/// How many key packets a fetch tries to seek to.
const MAX_SEEKS: usize = 2;
/// How far before its target a seek may land and still be of use.
const SEEK_SLACK_PACKETS: usize = 1024;
const MAX_IDLE_CURSORS: usize = 32;

/// What identifies a packet when a demuxer gives it again, beyond its row in the table.
pub(crate) struct PacketId {
    dts: Option<i64>,
    hash: u64,
}

impl PacketId {
    pub(crate) fn of(packet: &Packet) -> Self {
        Self { dts: packet.dts(), hash: xxh3_64(packet.data()) }
    }
}

/// The cursors of one stream.
pub(crate) struct CursorPool {
    ids: Arc<Vec<PacketId>>,
    idle: ForkMutex<Vec<DemuxCursor>>,
}

impl CursorPool {
    pub(super) fn new(demuxer: Demuxer, ids: Vec<PacketId>) -> Self {
        let ids = Arc::new(ids);
        let first = DemuxCursor { demuxer, ids: ids.clone(), next: None };
        Self { ids, idle: ForkMutex::new(vec![first]) }
    }

    pub(super) fn fetch(
        &self,
        container: &Container,
        table: &PacketTable,
        range: Range<usize>,
    ) -> Result<Vec<Bytes>> {
        let mut cursor = match self.take_idle(range.start) {
            Some(cursor) => cursor,
            None => {
                DemuxCursor { demuxer: container.demuxer()?, ids: self.ids.clone(), next: Some(0) }
            }
        };
        // A cursor that fails is dropped, since its demuxer may remember the failure.
        let packets = cursor.fetch(container, table, range)?;
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CURSORS {
            idle.push(cursor);
        }
        Ok(packets)
    }

    /// The cursor that stands closest before a packet, or else any.
    fn take_idle(&self, packet: usize) -> Option<DemuxCursor> {
        let mut idle = self.idle.lock();
        let closest =
            (0..idle.len()).max_by_key(|index| idle[*index].next.filter(|next| *next <= packet))?;
        Some(idle.swap_remove(closest))
    }
}

struct DemuxCursor {
    demuxer: Demuxer,
    ids: Arc<Vec<PacketId>>,
    /// The number of the packet that the demuxer gives next, if that is known.
    next: Option<usize>,
}

impl DemuxCursor {
    fn fetch(
        &mut self,
        container: &Container,
        table: &PacketTable,
        range: Range<usize>,
    ) -> Result<Vec<Bytes>> {
        let is_target = |packet: &usize| table.is_key(*packet) && table.offset(*packet).is_some();
        let mut targets = (0..=range.start).rev().filter(is_target).take(MAX_SEEKS).peekable();
        let nearest = targets.peek().copied().unwrap_or(0);
        if let Some(next) = self.next.take()
            && (nearest.saturating_sub(NEAR_PACKETS)..=range.start).contains(&next)
            && let Some(packets) = self.read_on(container, next, None, &range)?
        {
            return Ok(packets);
        }
        for target in targets {
            if let Some((number, packet)) = self.seek(table, target)?
                && let Some(packets) = self.read_on(container, number, Some(packet), &range)?
            {
                return Ok(packets);
            }
        }
        self.demuxer = container.demuxer()?;
        self.read_on(container, 0, None, &range)?
            .ok_or_else(|| Error::corrupt("the file changed while it was being read"))
    }

    /// The time by which a demuxer seeks to a packet.
    fn seek_time(&self, table: &PacketTable, packet: usize) -> Option<i64> {
        self.ids[packet].dts.or(table.pts(packet))
    }

    /// The first packet after a seek that is known as `target` or an earlier one, with its number.
    fn seek(&mut self, table: &PacketTable, target: usize) -> Result<Option<(usize, Packet)>> {
        let target_offset = table.offset(target);
        let is_time_unreliable = self.demuxer.clock_may_jump() || self.demuxer.is_raw();
        let moved = match (target_offset, self.seek_time(table, target)) {
            (Some(offset), _) if is_time_unreliable => self.demuxer.seek_offset(offset)?,
            (_, Some(time)) => self.demuxer.seek_time(time)?,
            _ => false,
        };
        if !moved {
            return Ok(None);
        }
        for _ in 0..SEEK_SLACK_PACKETS {
            let Some(packet) = self.demuxer.read()? else { break };
            if packet.offset() > target_offset {
                break;
            }
            if let Some(number) = self.recognize(table, &packet, target) {
                return Ok(Some((number, packet)));
            }
        }
        Ok(None)
    }

    /// The number of a packet that lies at or shortly before `target`.
    fn recognize(&self, table: &PacketTable, packet: &Packet, target: usize) -> Option<usize> {
        // Without an offset, packets with the same bytes could not be told apart.
        let offset = packet.offset()?;
        let hash = xxh3_64(packet.data());
        (target.saturating_sub(SEEK_SLACK_PACKETS)..=target).rfind(|&number| {
            self.ids[number].hash == hash
                && table.offset(number) == Some(offset)
                && table.size(number) == packet.data().len() as u32
                && table.is_key(number) == packet.is_key()
                && self.seek_time(table, number) == packet.dts().or(packet.pts())
        })
    }

    /// Reads from packet `from`, which may be `in_hand`, and keeps those in `range`. `None` if a
    /// packet is not the expected one.
    fn read_on(
        &mut self,
        container: &Container,
        from: usize,
        mut in_hand: Option<Packet>,
        range: &Range<usize>,
    ) -> Result<Option<Vec<Bytes>>> {
        let mut packets = Vec::with_capacity(range.len());
        for number in from..range.end.min(self.ids.len()) {
            container.cancel.check()?;
            if in_hand.is_none() {
                in_hand = self.demuxer.read()?;
            }
            let Some(packet) = in_hand.take() else { return Ok(None) };
            if xxh3_64(packet.data()) != self.ids[number].hash {
                return Ok(None);
            }
            if number >= range.start {
                packets.push(Bytes::copy_from_slice(packet.data()));
            }
        }
        self.next = Some(range.end);
        Ok(Some(packets))
    }
}
