//! The packets of one stream: where each lies, when it is shown, and how to get it back by number.
//!
//! A [`PacketTable`] has one column for each fact, in decoding order. Sample tables give the columns
//! at once, and for any other file a [`PacketTableBuilder`] gathers them as the packets are read. The
//! times and the key packets are shared with the index that is built on them, and are not copied.
//! The table's [`PacketStore`] says where the bytes come from.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::container::Container;
use super::demux_cursor::{CursorPool, PacketId};
use super::ffmpeg::{Demuxer, Packet, PacketExtras};
use super::stream_state::StreamState;
use crate::base::Result;
use crate::blob::Blob;

/// One fetch holds about this much, so that memory does not follow the length of a GOP.
const FETCH_BYTES: u64 = 16 << 20;
const MAX_PRELOAD_BYTES: u64 = 4 * FETCH_BYTES;
/// Packets this close are read as one range, with those of other streams that lie between them.
const BRIDGED_GAP: u64 = 4096;

// What the columns hold where a demuxer gave no value. It never gives these.
const NO_OFFSET: u64 = u64::MAX;
const NO_PTS: i64 = i64::MIN;

/// Packets that were fetched ahead of decoding, by number.
pub(crate) type Preloaded = BTreeMap<usize, Bytes>;

/// Where the bytes of packets come from.
pub(crate) enum PacketStore {
    /// Each packet is the bytes at its offset.
    File,
    Memory(Vec<Bytes>),
    /// Demuxers read them again.
    Demuxed(CursorPool),
    Supplied(Arc<dyn PacketSupplier>),
}

/// Gives the packets of a stream that is in no container, and may make them only then.
pub(crate) trait PacketSupplier: Send + Sync {
    /// The packets with these rising numbers.
    fn supply(&self, numbers: &[usize]) -> Result<Vec<Bytes>>;
}

impl PacketStore {
    /// `ids` tell the packets that `demuxer` has given.
    pub(crate) fn demuxed(demuxer: Demuxer, ids: Vec<PacketId>) -> Self {
        Self::Demuxed(CursorPool::new(demuxer, ids))
    }
}

/// The offset, size, time and key flag of each packet of a stream of any kind.
pub(crate) struct PacketTable {
    offsets: Vec<u64>,
    sizes: Vec<u32>,
    pts: Arc<Vec<i64>>,
    key_packets: Option<Arc<Vec<u32>>>,
    store: PacketStore,
    pub(crate) state: StreamState,
}

impl PacketTable {
    /// For packets that each lie in one piece in the file, and all have a time. `key_packets` rise,
    /// and without them every packet is one.
    pub(crate) fn in_file(
        offsets: Vec<u64>,
        sizes: Vec<u32>,
        pts: Vec<i64>,
        key_packets: Option<Vec<u32>>,
    ) -> Self {
        debug_assert!(offsets.len() == sizes.len() && pts.len() == sizes.len());
        Self {
            offsets,
            sizes,
            pts: Arc::new(pts),
            key_packets: key_packets.map(Arc::new),
            store: PacketStore::File,
            state: StreamState::default(),
        }
    }

    /// For `len` packets of which nothing is known until they are supplied, but which are key.
    pub(crate) fn supplied(
        len: usize,
        key_packets: Vec<u32>,
        supplier: Arc<dyn PacketSupplier>,
    ) -> Self {
        let unknown =
            Self::in_file(vec![NO_OFFSET; len], vec![0; len], vec![NO_PTS; len], Some(key_packets));
        Self { store: PacketStore::Supplied(supplier), ..unknown }
    }

    pub(crate) fn len(&self) -> usize {
        self.sizes.len()
    }

    /// Keeps the first `len` packets of a table made by [`in_file`](Self::in_file).
    pub(crate) fn truncate(&mut self, len: usize) {
        self.offsets.truncate(len);
        self.sizes.truncate(len);
        Arc::make_mut(&mut self.pts).truncate(len);
        if let Some(keys) = &mut self.key_packets {
            Arc::make_mut(keys).retain(|key| (*key as usize) < len);
        }
    }

    /// Where a packet begins in the file. A demuxer may count the container's own header for it.
    pub(crate) fn offset(&self, packet: usize) -> Option<u64> {
        match self.offsets[packet] {
            NO_OFFSET => None,
            offset => Some(offset),
        }
    }

    pub(crate) fn size(&self, packet: usize) -> u32 {
        self.sizes[packet]
    }

    /// The presentation time that the container states, in ticks of the stream's time base.
    pub(crate) fn pts(&self, packet: usize) -> Option<i64> {
        match self.pts[packet] {
            NO_PTS => None,
            pts => Some(pts),
        }
    }

    /// Whether the container says that decoding can begin at a packet.
    pub(crate) fn is_key(&self, packet: usize) -> bool {
        match &self.key_packets {
            Some(keys) => keys.binary_search(&(packet as u32)).is_ok(),
            None => true,
        }
    }

    /// The numbers of the key packets, or `None` if the container lists none because all are.
    pub(crate) fn key_packets(&self) -> Option<&Arc<Vec<u32>>> {
        self.key_packets.as_ref()
    }

    /// The time of every packet, for a table made by [`in_file`](Self::in_file).
    pub(crate) fn all_pts(&self) -> &Arc<Vec<i64>> {
        &self.pts
    }

    /// The bytes of the file that are a packet, for a table made by [`in_file`](Self::in_file).
    pub(crate) fn byte_range(&self, packet: usize) -> Range<u64> {
        self.offsets[packet]..self.offsets[packet] + u64::from(self.sizes[packet])
    }

    /// What a decoder needs along with a packet. `first` says that decoding begins there.
    pub(crate) fn extras(&self, packet: usize, first: bool) -> PacketExtras<'_> {
        let is_key = match self.store {
            // No demuxer has seen these packets, so only the one where decoding begins is flagged.
            PacketStore::File => first,
            _ => self.is_key(packet),
        };
        if first { self.state.at_start(packet, is_key) } else { self.state.changes(packet, is_key) }
    }

    /// The first packets of a range: at least one, and as many as fit in a fetch.
    pub(crate) fn fetch(&self, container: &Container, range: Range<usize>) -> Result<Vec<Bytes>> {
        let count = self.count_within(range.clone(), FETCH_BYTES).max(1);
        let range = range.start..range.start + count;
        match &self.store {
            PacketStore::File => self.read_from_file(&container.blob, range),
            PacketStore::Memory(packets) => Ok(packets[range].to_vec()),
            PacketStore::Demuxed(cursors) => cursors.fetch(container, self, range),
            PacketStore::Supplied(supplier) => supplier.supply(&Vec::from_iter(range)),
        }
    }

    /// Whether a fetch takes a demuxer's or a supplier's work, and not just a read.
    pub(crate) fn is_demuxed(&self) -> bool {
        matches!(self.store, PacketStore::Demuxed(_) | PacketStore::Supplied(_))
    }

    /// Fetches several spans ahead of their decoding, in one round trip if the file is remote.
    pub(crate) fn preload(
        &self,
        container: &Container,
        spans: impl Iterator<Item = Range<usize>>,
    ) -> Result<Preloaded> {
        let mut numbers = BTreeSet::new();
        let mut bytes = 0;
        for packet in spans.flatten() {
            bytes += u64::from(self.size(packet));
            if bytes > MAX_PRELOAD_BYTES {
                break;
            }
            numbers.insert(packet);
        }
        let numbers = Vec::from_iter(numbers);
        let packets = match &self.store {
            PacketStore::File => self.read_from_file(&container.blob, numbers.iter().copied())?,
            PacketStore::Memory(_) => return Ok(Preloaded::new()),
            PacketStore::Demuxed(cursors) => self.demux(container, cursors, &numbers)?,
            PacketStore::Supplied(supplier) => supplier.supply(&numbers)?,
        };
        Ok(numbers.into_iter().zip(packets).collect())
    }

    /// The packets with these rising numbers.
    fn demux(
        &self,
        container: &Container,
        cursors: &CursorPool,
        numbers: &[usize],
    ) -> Result<Vec<Bytes>> {
        let mut runs = Vec::new();
        let mut ranges_ahead = Vec::new();
        for run in numbers.chunk_by(|packet, next| packet + 1 == *next) {
            let (first, last) = (run[0], run[run.len() - 1]);
            runs.push(first..last + 1);
            if let (Some(start), Some(end)) = (self.offset(first), self.offset(last)) {
                // The container's own headers lie on either side.
                let end = end + u64::from(self.size(last)) + BRIDGED_GAP;
                ranges_ahead
                    .push(start.saturating_sub(BRIDGED_GAP)..end.min(start + MAX_PRELOAD_BYTES));
            }
        }
        container.blob.prefetch(&ranges_ahead);
        let mut packets = Vec::with_capacity(numbers.len());
        for run in runs {
            packets.extend(cursors.fetch(container, self, run)?);
        }
        Ok(packets)
    }

    /// How many of the first packets of a range fit in `max_bytes`.
    pub(crate) fn count_within(&self, range: Range<usize>, max_bytes: u64) -> usize {
        let mut bytes = 0;
        for packet in range.clone() {
            bytes += u64::from(self.size(packet));
            if bytes > max_bytes {
                return packet - range.start;
            }
        }
        range.len()
    }

    pub(crate) fn read_from_file(
        &self,
        file: &Blob,
        packets: impl Iterator<Item = usize>,
    ) -> Result<Vec<Bytes>> {
        let mut reads: Vec<Range<u64>> = Vec::new();
        // For each packet, the index of its read and its range within that.
        let mut parts = Vec::new();
        for packet in packets {
            let range = self.byte_range(packet);
            match reads.last_mut() {
                Some(last) if (last.end..=last.end + BRIDGED_GAP).contains(&range.start) => {
                    last.end = range.end;
                }
                _ => reads.push(range.clone()),
            }
            let read = reads.len() - 1;
            let start = reads[read].start;
            parts.push((read, (range.start - start) as usize..(range.end - start) as usize));
        }
        let data = file.read_ranges(&reads)?;
        Ok(parts.into_iter().map(|(read, within)| data[read].slice(within)).collect())
    }
}

/// Gathers a [`PacketTable`] from the packets that a demuxer gives.
#[derive(Default)]
pub(crate) struct PacketTableBuilder {
    offsets: Vec<u64>,
    sizes: Vec<u32>,
    pts: Vec<i64>,
    key_packets: Vec<u32>,
}

impl PacketTableBuilder {
    pub(crate) fn push(&mut self, packet: &Packet) {
        if packet.is_key() {
            self.key_packets.push(self.sizes.len() as u32);
        }
        self.offsets.push(packet.offset().unwrap_or(NO_OFFSET));
        self.sizes.push(packet.data().len() as u32);
        self.pts.push(packet.pts().unwrap_or(NO_PTS));
    }

    pub(crate) fn finish(self, store: PacketStore, state: StreamState) -> PacketTable {
        PacketTable {
            offsets: self.offsets,
            sizes: self.sizes,
            pts: Arc::new(self.pts),
            key_packets: Some(Arc::new(self.key_packets)),
            store,
            state,
        }
    }
}
