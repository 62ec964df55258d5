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

use bytes::Bytes;

use super::container::Container;
use super::ffmpeg::{Demuxer, Packet};
use super::packets::{PacketTable, hash_of};
use crate::base::{ForkMutex, Result};

/// Reading on through this many packets of a local file is cheaper than a seek.
const NEAR_PACKETS: usize = 32;
/// How many key packets a fetch tries to seek to.
const MAX_SEEKS: usize = 2;
/// How far before its target a seek may land and still be of use.
const SEEK_SLACK_PACKETS: usize = 1024;
/// How many packets before its target a second seek by offset aims.
const RUN_UP_PACKETS: usize = 3;
const MAX_IDLE_CURSORS: usize = 32;

/// The cursors of one stream.
#[derive(Default)]
pub(super) struct CursorPool {
    idle: ForkMutex<Vec<DemuxCursor>>,
}

impl CursorPool {
    pub(super) fn new(demuxer: Demuxer) -> Self {
        Self { idle: ForkMutex::new(vec![DemuxCursor { demuxer, next: None }]) }
    }

    /// `None` if the file does not hold the packets that `table` describes.
    pub(super) fn fetch(
        &self,
        container: &Container,
        table: &PacketTable,
        range: Range<usize>,
    ) -> Result<Option<Vec<Bytes>>> {
        let mut cursor = match self.take_idle(range.start) {
            Some(cursor) => cursor,
            None => DemuxCursor { demuxer: container.sparse_demuxer()?, next: Some(0) },
        };
        // A cursor that fails is dropped, since its demuxer may remember the failure.
        let Some(packets) = cursor.fetch(container, table, range)? else { return Ok(None) };
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CURSORS {
            idle.push(cursor);
        }
        Ok(Some(packets))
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
    /// The number of the packet that the demuxer gives next, if that is known.
    next: Option<usize>,
}

impl DemuxCursor {
    fn fetch(
        &mut self,
        container: &Container,
        table: &PacketTable,
        range: Range<usize>,
    ) -> Result<Option<Vec<Bytes>>> {
        let near = if container.blob.is_remote() { 0 } else { NEAR_PACKETS };
        let is_target = |packet: &usize| table.is_key(*packet) && table.offset(*packet).is_some();
        let mut targets = (0..=range.start).rev().filter(is_target).take(MAX_SEEKS).peekable();
        let nearest = targets.peek().copied().unwrap_or(0);
        if let Some(next) = self.next.take()
            && (nearest.saturating_sub(near)..=range.start).contains(&next)
            && let Some(packets) = self.read_on(container, table, next, None, &range)?
        {
            return Ok(Some(packets));
        }
        for target in targets {
            if let Some((number, packet)) = self.seek(table, target)?
                && let Some(packets) =
                    self.read_on(container, table, number, Some(packet), &range)?
            {
                return Ok(Some(packets));
            }
        }
        self.demuxer = container.demuxer()?;
        self.read_on(container, table, 0, None, &range)
    }

    /// The first packet after a seek that is known as `target` or an earlier one, with its number.
    fn seek(&mut self, table: &PacketTable, target: usize) -> Result<Option<(usize, Packet)>> {
        if !self.demuxer.clock_may_jump() && !self.demuxer.is_raw() {
            let Some(time) = table.seek_time(target) else { return Ok(None) };
            return if self.demuxer.seek_time(time)? { self.find(table, target) } else { Ok(None) };
        }
        // In MPEG-PS an offset leads to the end of the packet before, which garbles what comes next.
        let offsets = (0..=target).rev().filter_map(|packet| table.offset(packet));
        for offset in offsets.step_by(RUN_UP_PACKETS).take(2) {
            if self.demuxer.seek_offset(offset)?
                && let Some(found) = self.find(table, target)?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Reads on to the first packet that is known as `target` or an earlier one.
    fn find(&mut self, table: &PacketTable, target: usize) -> Result<Option<(usize, Packet)>> {
        let target_offset = table.offset(target);
        for _ in 0..SEEK_SLACK_PACKETS {
            let Some(packet) = self.demuxer.read()? else { break };
            if packet.offset() > target_offset {
                break;
            }
            if let Some(number) = Self::recognize(table, &packet, target) {
                return Ok(Some((number, packet)));
            }
        }
        Ok(None)
    }

    /// The number of a packet that lies at or shortly before `target`.
    fn recognize(table: &PacketTable, packet: &Packet, target: usize) -> Option<usize> {
        // Without an offset, packets with the same bytes could not be told apart.
        let offset = packet.offset()?;
        let hash = hash_of(packet.data());
        (target.saturating_sub(SEEK_SLACK_PACKETS)..=target).rfind(|&number| {
            table.hash(number) == hash
                && table.offset(number) == Some(offset)
                && table.size(number) == packet.data().len() as u32
                && table.is_key(number) == packet.is_key()
                && table.seek_time(number) == packet.dts().or(packet.pts())
        })
    }

    /// Reads from packet `from`, which may be `in_hand`, and keeps those in `range`. `None` if a
    /// packet is not the expected one.
    fn read_on(
        &mut self,
        container: &Container,
        table: &PacketTable,
        from: usize,
        mut in_hand: Option<Packet>,
        range: &Range<usize>,
    ) -> Result<Option<Vec<Bytes>>> {
        let mut packets = Vec::with_capacity(range.len());
        for number in from..range.end.min(table.len()) {
            container.cancel.check()?;
            if in_hand.is_none() {
                in_hand = self.demuxer.read()?;
            }
            let Some(packet) = in_hand.take() else { return Ok(None) };
            if hash_of(packet.data()) != table.hash(number) {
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
