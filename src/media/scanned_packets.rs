//! Getting the packets of a scanned stream back by number.
//!
//! Most containers store a packet in one piece, a few bytes past the offset that their demuxer
//! reports. So the bytes at that offset are read, and the packet is found among them by its hash.
//! That takes no demuxer and no lock, and fetches little but the packet. Once a packet is not found
//! like this, as in MPEG-TS, which cuts them up, the stream's demuxers serve it.
//!
//! Either way each packet is compared with its hash, so a table that was stored for other bytes
//! never gives a packet that it does not describe.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use bytes::Bytes;

use super::container::Container;
use super::demux_cursor::CursorPool;
use super::ffmpeg::Demuxer;
use super::packets::{MAX_PRELOAD_BYTES, PacketTable, hash_of, read_nearby};
use crate::base::{Error, Result};
use crate::blob::Blob;

/// The most bytes of a container's own that lie between a packet's offset and its data.
const MAX_LEAD: usize = 32;

#[derive(Default)]
pub(crate) struct ScannedPackets {
    cursors: CursorPool,
    /// Whether the table comes from a dataset or a cache, and not from this process's own scan.
    is_stored: bool,
    /// How far past its offset the last packet was found.
    lead: AtomicUsize,
    needs_demuxer: AtomicBool,
    /// Set once the file has turned out to hold other packets than the table says.
    differs: AtomicBool,
}

impl ScannedPackets {
    /// For the packets that `demuxer` has just given.
    pub(crate) fn of(demuxer: Demuxer) -> Self {
        Self { cursors: CursorPool::new(demuxer), ..Self::default() }
    }

    pub(crate) fn stored() -> Self {
        Self { is_stored: true, ..Self::default() }
    }

    pub(super) fn is_stored(&self) -> bool {
        self.is_stored
    }

    pub(super) fn differs(&self) -> bool {
        self.differs.load(Relaxed)
    }

    pub(super) fn needs_demuxer(&self) -> bool {
        self.needs_demuxer.load(Relaxed)
    }

    /// The packets with these rising numbers.
    pub(super) fn fetch(
        &self,
        container: &Container,
        table: &PacketTable,
        numbers: &[usize],
    ) -> Result<Vec<Bytes>> {
        if !self.needs_demuxer() {
            match self.read_in_place(&container.blob, table, numbers)? {
                Some(packets) => return Ok(packets),
                None => self.needs_demuxer.store(true, Relaxed),
            }
        }
        let runs = numbers.chunk_by(|packet, next| packet + 1 == *next);
        let runs: Vec<_> = runs.map(|run| run[0]..run[run.len() - 1] + 1).collect();
        container.blob.prefetch(&Vec::from_iter(runs.iter().filter_map(|run| extent(table, run))));
        let mut packets = Vec::with_capacity(numbers.len());
        for run in runs {
            let Some(found) = self.cursors.fetch(container, table, run)? else {
                self.differs.store(true, Relaxed);
                return Err(Error::corrupt(if self.is_stored {
                    "the file is not the one that its stored index describes"
                } else {
                    "the file changed while it was being read"
                }));
            };
            packets.extend(found);
        }
        Ok(packets)
    }

    /// `None` if one of the packets does not lie in one piece at its offset.
    fn read_in_place(
        &self,
        file: &Blob,
        table: &PacketTable,
        numbers: &[usize],
    ) -> Result<Option<Vec<Bytes>>> {
        let mut ranges = Vec::with_capacity(numbers.len());
        for &packet in numbers {
            let Some(start) = table.offset(packet).filter(|start| *start < file.len()) else {
                return Ok(None);
            };
            let end = start + u64::from(table.size(packet)) + MAX_LEAD as u64;
            ranges.push(start..end.min(file.len()));
        }
        let mut lead = self.lead.load(Relaxed);
        let mut packets = Vec::with_capacity(numbers.len());
        for (&packet, around) in numbers.iter().zip(read_nearby(file, ranges.into_iter())?) {
            let size = table.size(packet) as usize;
            let is_at = |lead: &usize| {
                around.get(*lead..lead + size).map(hash_of) == Some(table.hash(packet))
            };
            let Some(found) = [lead].into_iter().chain(0..=MAX_LEAD).find(is_at) else {
                return Ok(None);
            };
            lead = found;
            packets.push(around.slice(lead..lead + size));
        }
        self.lead.store(lead, Relaxed);
        Ok(Some(packets))
    }
}

/// The part of the file that a demuxer reads for some packets, as far as their offsets tell.
fn extent(table: &PacketTable, packets: &Range<usize>) -> Option<Range<u64>> {
    let start = (0..=packets.start).rev().find_map(|packet| table.offset(packet))?;
    // A demuxer may know that a packet has ended only when it has read all of the next.
    let end = (packets.end + 1..table.len()).find_map(|packet| table.offset(packet));
    Some(start..end.unwrap_or(u64::MAX).min(start.saturating_add(MAX_PRELOAD_BYTES)))
}
