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
use xxhash_rust::xxh3::xxh3_64;

use super::container::Container;
use super::ffmpeg::{Packet, PacketExtras};
use super::scanned_packets::ScannedPackets;
use super::stream_state::StreamState;
use crate::base::Result;
use crate::blob::Blob;

/// One fetch holds about this much, so that memory does not follow the length of a GOP.
const FETCH_BYTES: u64 = 16 << 20;
pub(super) const MAX_PRELOAD_BYTES: u64 = 4 * FETCH_BYTES;
/// Packets this close are read as one range, with those of other streams that lie between them.
const BRIDGED_GAP: u64 = 4096;

// What the columns hold where a demuxer gave no value. It never gives these.
const NO_OFFSET: u64 = u64::MAX;
pub(crate) const NO_TIME: i64 = i64::MIN;

/// Packets that were fetched ahead of decoding, by number.
pub(crate) type Preloaded = BTreeMap<usize, Bytes>;

/// Where the bytes of packets come from.
pub(crate) enum PacketStore {
    /// Each packet is the bytes at its offset.
    File,
    Memory(Vec<Bytes>),
    /// They are found in the file again, by what a scan has noted of them.
    Scanned(ScannedPackets),
    Supplied(Arc<dyn PacketSupplier>),
}

/// Gives the packets of a stream that is in no container, and may make them only then.
pub(crate) trait PacketSupplier: Send + Sync {
    /// The packets with these rising numbers.
    fn supply(&self, numbers: &[usize]) -> Result<Vec<Bytes>>;
}

/// The offset, size, time and key flag of each packet of a stream of any kind.
pub(crate) struct PacketTable {
    offsets: Vec<u64>,
    sizes: Vec<u32>,
    pts: Arc<Vec<i64>>,
    /// These two are empty unless the packets were scanned.
    dts: Vec<i64>,
    hashes: Vec<u32>,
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
            dts: Vec::new(),
            hashes: Vec::new(),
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
        let unknown = Self::in_file(
            vec![NO_OFFSET; len],
            vec![0; len],
            vec![NO_TIME; len],
            Some(key_packets),
        );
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
            NO_TIME => None,
            pts => Some(pts),
        }
    }

    /// The time by which a demuxer seeks to a scanned packet.
    pub(super) fn seek_time(&self, packet: usize) -> Option<i64> {
        match self.dts[packet] {
            NO_TIME => self.pts(packet),
            dts => Some(dts),
        }
    }

    /// The [`hash_of`] a scanned packet.
    pub(super) fn hash(&self, packet: usize) -> u32 {
        self.hashes[packet]
    }

    /// A copy of the columns, or `None` if the packets were not scanned.
    pub(crate) fn scanned_columns(&self) -> Option<PacketTableBuilder> {
        if self.hashes.is_empty() {
            return None;
        }
        Some(PacketTableBuilder {
            offsets: self.offsets.clone(),
            sizes: self.sizes.clone(),
            pts: self.pts.to_vec(),
            dts: self.dts.clone(),
            hashes: self.hashes.clone(),
            key_packets: self.key_packets.as_ref()?.to_vec(),
        })
    }

    /// Whether the table comes from a dataset or a cache, and so is only a claim.
    pub(crate) fn is_stored(&self) -> bool {
        matches!(&self.store, PacketStore::Scanned(packets) if packets.is_stored())
    }

    /// Whether a fetch has shown that the table was stored for other bytes than the file's.
    pub(crate) fn is_stale(&self) -> bool {
        self.is_stored() && matches!(&self.store, PacketStore::Scanned(found) if found.differs())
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
            PacketStore::Scanned(packets) => packets.fetch(container, self, &Vec::from_iter(range)),
            PacketStore::Supplied(supplier) => supplier.supply(&Vec::from_iter(range)),
        }
    }

    /// Whether a fetch takes a demuxer's or a supplier's work, and not just a read.
    pub(crate) fn is_demuxed(&self) -> bool {
        match &self.store {
            PacketStore::File | PacketStore::Memory(_) => false,
            PacketStore::Scanned(packets) => packets.needs_demuxer(),
            PacketStore::Supplied(_) => true,
        }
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
            PacketStore::Scanned(packets) => packets.fetch(container, self, &numbers)?,
            PacketStore::Supplied(supplier) => supplier.supply(&numbers)?,
        };
        Ok(numbers.into_iter().zip(packets).collect())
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
        read_nearby(file, packets.map(|packet| self.byte_range(packet)))
    }
}

/// The bytes of each range. Those that follow each other closely are read as one.
pub(super) fn read_nearby(
    file: &Blob,
    ranges: impl Iterator<Item = Range<u64>>,
) -> Result<Vec<Bytes>> {
    let mut reads: Vec<Range<u64>> = Vec::new();
    // For each range, the index of its read and its place within that.
    let mut parts = Vec::new();
    for range in ranges {
        match reads.last_mut() {
            Some(last) if (last.start..=last.end + BRIDGED_GAP).contains(&range.start) => {
                last.end = last.end.max(range.end);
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

/// What a packet's bytes are known by when they are read again. Stored indexes hold it.
pub(super) fn hash_of(data: &[u8]) -> u32 {
    xxh3_64(data) as u32
}

/// The columns of a [`PacketTable`], gathered from the packets that a demuxer gives or read from a
/// stored index. All but `key_packets` have a value for each packet.
#[derive(Default)]
pub(crate) struct PacketTableBuilder {
    pub(crate) offsets: Vec<u64>,
    pub(crate) sizes: Vec<u32>,
    pub(crate) pts: Vec<i64>,
    pub(crate) dts: Vec<i64>,
    pub(crate) hashes: Vec<u32>,
    pub(crate) key_packets: Vec<u32>,
}

impl PacketTableBuilder {
    pub(crate) fn push(&mut self, packet: &Packet) {
        if packet.is_key() {
            self.key_packets.push(self.sizes.len() as u32);
        }
        self.offsets.push(packet.offset().unwrap_or(NO_OFFSET));
        self.sizes.push(packet.data().len() as u32);
        self.pts.push(packet.pts().unwrap_or(NO_TIME));
        self.dts.push(packet.dts().unwrap_or(NO_TIME));
        self.hashes.push(hash_of(packet.data()));
    }

    pub(crate) fn finish(self, store: PacketStore, state: StreamState) -> PacketTable {
        PacketTable {
            offsets: self.offsets,
            sizes: self.sizes,
            pts: Arc::new(self.pts),
            dts: self.dts,
            hashes: self.hashes,
            key_packets: Some(Arc::new(self.key_packets)),
            store,
            state,
        }
    }
}
