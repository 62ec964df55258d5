//! An index as bytes.
//!
//! The bytes are a mark, a version, an XXH3 of the rest, and a [`Record`] as a protocol buffer in an
//! LZ4 block. Most of its lists hold the step from each number to the next, which is short and
//! repeats, so a packet takes about eight bytes. Half of those are its hash.
//!
//! [`VERSION`] must rise whenever a scan would give another index than it did, or a field changes
//! its meaning. An index of any other version is passed over.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::base::{Error, Limit, Limits, Result};
use crate::media::{
    Clock, Container, NO_TIME, PacketStore, PacketTableBuilder, ScannedPackets, StreamState,
};
use crate::video::index::{LOST, Timeline, Track};

const MARK: &[u8] = b"rsindex";
pub(super) const VERSION: u8 = 1;
/// The hashes keep a true record from shrinking by more than this.
const MAX_INFLATION: u64 = 32;
/// Times are kept below this, so that no sum or difference of them overflows.
const MAX_TICKS: u64 = 1 << 61;

#[derive(Clone, PartialEq, Message)]
pub(in crate::video) struct Record {
    #[prost(uint64, tag = "1")]
    pub(super) file_len: u64,
    #[prost(fixed64, tag = "2")]
    pub(super) ends_hash: u64,
    #[prost(uint64, tag = "3")]
    pub(super) stream: u64,
    /// The [`description_hash`](Container::description_hash) of a file that was opened in full.
    #[prost(fixed64, tag = "21")]
    pub(super) description_hash: u64,
    /// The rate that such a file states.
    #[prost(double, optional, tag = "22")]
    pub(super) frame_rate: Option<f64>,

    // These have a value for each packet.
    #[prost(uint32, repeated, tag = "4")]
    sizes: Vec<u32>,
    #[prost(fixed32, repeated, tag = "5")]
    hashes: Vec<u32>,
    /// From the end of the packet before.
    #[prost(sint64, repeated, tag = "6")]
    offset_gaps: Vec<i64>,
    #[prost(sint64, repeated, tag = "7")]
    pts_steps: Vec<i64>,
    #[prost(sint64, repeated, tag = "8")]
    dts_steps: Vec<i64>,
    #[prost(sint64, repeated, tag = "9")]
    rank_steps: Vec<i64>,
    /// Empty unless the frames were counted by decoding.
    #[prost(fixed64, repeated, tag = "10")]
    fingerprints: Vec<u64>,

    // These list packets.
    #[prost(sint64, repeated, tag = "11")]
    frame_steps: Vec<i64>,
    #[prost(sint64, repeated, tag = "12")]
    key_steps: Vec<i64>,
    #[prost(sint64, repeated, tag = "13")]
    entry_steps: Vec<i64>,
    #[prost(sint64, repeated, tag = "14")]
    broken_steps: Vec<i64>,
    #[prost(sint64, repeated, tag = "15")]
    outside_header_steps: Vec<i64>,

    /// When each frame begins, and then when the last one ends.
    #[prost(sint64, repeated, tag = "16")]
    tick_steps: Vec<i64>,
    #[prost(uint32, optional, tag = "17")]
    replayed_from: Option<u32>,
    #[prost(uint32, tag = "18")]
    reordering: u32,
    #[prost(btree_map = "uint32, bytes", tag = "19")]
    headers: BTreeMap<u32, Vec<u8>>,
    #[prost(btree_map = "uint32, bytes", tag = "20")]
    palettes: BTreeMap<u32, Vec<u8>>,
}

impl Record {
    /// `None` if the track does not come from a scan, or is of no use to another reader. The hash
    /// of the file's ends is left to the caller.
    pub(in crate::video) fn of(track: &Track, container: &Container) -> Option<Self> {
        // Every field is named, so that a new one cannot be forgotten here.
        let Track {
            packets,
            timeline,
            ranks,
            frames,
            entries,
            broken,
            replayed_from,
            fingerprints,
            reordering,
            unread: _,
            is_cut: _,
            ends_badly,
            damaged: _,
        } = track;
        let StreamState { headers, found_later: _, outside_headers, palettes } = &packets.state;
        let PacketTableBuilder { offsets, sizes, pts, dts, hashes, key_packets } =
            packets.scanned_columns()?;
        // One index serves strict and lenient readers, so both must have made the same.
        if *ends_badly {
            return None;
        }
        // Another decoder may show other pictures, and damage would keep them from refuting these.
        if replayed_from.is_some() && !broken.is_empty() {
            return None;
        }

        let mut offset_gaps = Vec::with_capacity(offsets.len());
        let mut end = 0u64;
        for (offset, size) in offsets.iter().zip(&sizes) {
            offset_gaps.push(offset.wrapping_sub(end) as i64);
            end = offset.wrapping_add(u64::from(*size));
        }
        let narrowed = |changes: &BTreeMap<usize, Vec<u8>>| {
            changes.iter().map(|(packet, bytes)| (*packet as u32, bytes.clone())).collect()
        };
        let record = Self {
            file_len: container.blob.len(),
            ends_hash: 0,
            stream: container.stream.index as u64,
            description_hash: container.description_hash(),
            frame_rate: container.stream.frame_rate,
            sizes,
            hashes,
            offset_gaps,
            pts_steps: steps(pts),
            dts_steps: steps(dts),
            rank_steps: steps(ranks.iter().copied()),
            fingerprints: fingerprints.clone(),
            frame_steps: steps(frames.iter().copied()),
            key_steps: steps(key_packets),
            entry_steps: steps(entries.iter().copied()),
            broken_steps: steps(broken.iter().map(|packet| *packet as u32)),
            outside_header_steps: steps(outside_headers.iter().map(|packet| *packet as u32)),
            tick_steps: steps((0..=frames.len()).map(|frame| timeline.pts(frame))),
            replayed_from: replayed_from.map(|packet| packet as u32),
            reordering: *reordering,
            headers: narrowed(headers),
            palettes: narrowed(palettes),
        };
        record.is_consistent().then_some(record)
    }

    /// The record must have passed its [`check`](Self::check).
    pub(in crate::video) fn into_track(self, container: &Container) -> Track {
        let mut offsets = Vec::with_capacity(self.sizes.len());
        let mut end = 0u64;
        for (gap, size) in self.offset_gaps.iter().zip(&self.sizes) {
            let offset = end.wrapping_add(*gap as u64);
            offsets.push(offset);
            end = offset.wrapping_add(u64::from(*size));
        }
        let numbers = |steps: &[i64]| Vec::from_iter(sums(steps).map(|number| number as u32));
        let set = |steps: &[i64]| sums(steps).map(|packet| packet as usize).collect();
        let widened = |changes: BTreeMap<u32, Vec<u8>>| {
            changes.into_iter().map(|(packet, bytes)| (packet as usize, bytes)).collect()
        };
        let columns = PacketTableBuilder {
            offsets,
            sizes: self.sizes,
            pts: sums(&self.pts_steps).collect(),
            dts: sums(&self.dts_steps).collect(),
            hashes: self.hashes,
            key_packets: numbers(&self.key_steps),
        };
        let state = StreamState {
            headers: widened(self.headers),
            found_later: Default::default(),
            outside_headers: set(&self.outside_header_steps),
            palettes: widened(self.palettes),
        };
        let mut ticks: Vec<i64> = sums(&self.tick_steps).collect();
        let end = ticks.pop().unwrap_or(0);
        Track {
            packets: columns.finish(PacketStore::Scanned(ScannedPackets::stored()), state),
            timeline: Timeline::new(ticks, end, Clock::new(container.stream.time_base)),
            ranks: numbers(&self.rank_steps),
            frames: Arc::new(numbers(&self.frame_steps)),
            entries: Arc::new(numbers(&self.entry_steps)),
            broken: set(&self.broken_steps),
            replayed_from: self.replayed_from.map(|packet| packet as usize),
            fingerprints: self.fingerprints,
            reordering: self.reordering,
            unread: None,
            is_cut: false,
            ends_badly: false,
            damaged: Default::default(),
        }
    }

    /// Whether both give each frame the same time and the same packets. What is left out may differ
    /// between two versions of FFmpeg, and costs a reader only time if it is wrong.
    pub(super) fn means_the_same_as(&self, other: &Self) -> bool {
        let meaning = |record: &Self| Self {
            ends_hash: 0,
            description_hash: 0,
            frame_rate: None,
            offset_gaps: Vec::new(),
            dts_steps: Vec::new(),
            fingerprints: Vec::new(),
            ..record.clone()
        };
        meaning(self) == meaning(other)
    }

    /// Fails unless the record keeps all that a [`Track`] takes for granted.
    pub(in crate::video) fn check(&self, limits: &Limits) -> Result<()> {
        let count = self.sizes.len().max(self.frame_steps.len());
        limits.check(Limit::VideoFrames, count as u64, "the number of frames")?;
        if self.is_consistent() { Ok(()) } else { Err(Error::corrupt("it contradicts itself")) }
    }

    fn is_consistent(&self) -> bool {
        let count = self.sizes.len();
        let is_packet = |number: i64| (0..count as i64).contains(&number);
        let is_time = |ticks: i64| ticks.unsigned_abs() < MAX_TICKS;
        let lists_packets = |steps: &&Vec<i64>| {
            sums(steps).all(is_packet) && sums(steps).is_sorted_by(|a, b| a < b)
        };

        let columns = [&self.offset_gaps, &self.pts_steps, &self.dts_steps, &self.rank_steps];
        let fingerprints = if self.replayed_from.is_some() { count } else { 0 };
        let are_whole = count < LOST as usize
            && columns.iter().all(|column| column.len() == count)
            && self.hashes.len() == count
            && self.fingerprints.len() == fingerprints
            && self.tick_steps.len() == self.frame_steps.len() + 1;
        let lists =
            [&self.key_steps, &self.entry_steps, &self.broken_steps, &self.outside_header_steps];
        let changes = self.headers.keys().chain(self.palettes.keys());
        let are_in_range = lists.iter().all(lists_packets)
            && changes.chain(&self.replayed_from).all(|packet| is_packet((*packet).into()))
            && is_packet(self.reordering.into())
            && sums(&self.rank_steps).all(is_packet)
            && self.sizes.iter().all(|size| (1..=self.file_len).contains(&u64::from(*size)));
        let mut stated_times = sums(&self.pts_steps).chain(sums(&self.dts_steps));
        let are_timed = stated_times.all(|ticks| ticks == NO_TIME || is_time(ticks))
            && sums(&self.tick_steps).all(is_time)
            && sums(&self.tick_steps).is_sorted()
            && self.frame_rate.is_none_or(|rate| (1e-9..1e9).contains(&rate));
        are_whole && are_in_range && are_timed && self.shows_frames_in_order()
    }

    /// Whether there is a frame, and each has a packet that follows an entry and outranks the last.
    fn shows_frames_in_order(&self) -> bool {
        let Some(&start) = self.entry_steps.first() else { return false };
        let ranks: Vec<i64> = sums(&self.rank_steps).collect();
        let mut previous = None;
        for packet in sums(&self.frame_steps).filter(|packet| *packet != i64::from(LOST)) {
            let rank = usize::try_from(packet).ok().and_then(|packet| ranks.get(packet));
            if packet < start || rank <= previous {
                return false;
            }
            previous = rank;
        }
        previous.is_some()
    }

    /// `None` if it is so large that a reader would refuse it.
    pub(super) fn seal(&self) -> Option<Bytes> {
        let encoded = self.encode_to_vec();
        let block = lz4_flex::compress_prepend_size(&encoded);
        if encoded.len() as u64 > max_inflated(&block, self.file_len) {
            return None;
        }
        let sealed = [MARK, &[VERSION], &xxh3_64(&block).to_le_bytes(), &block].concat();
        (sealed.len() as u64 <= self.file_len).then(|| sealed.into())
    }

    /// `None` for a record of another version. `file_len` is the length of its video.
    pub(in crate::video) fn unseal(bytes: &[u8], file_len: u64) -> Result<Option<Self>> {
        let damaged = || Error::corrupt("it is damaged");
        let (version, rest) =
            bytes.strip_prefix(MARK).and_then(<[u8]>::split_first).ok_or_else(damaged)?;
        if *version != VERSION {
            return Ok(None);
        }
        let (checksum, block) = rest.split_first_chunk().ok_or_else(damaged)?;
        let inflated_len = u32::from_le_bytes(*block.first_chunk().ok_or_else(damaged)?);
        if u64::from_le_bytes(*checksum) != xxh3_64(block)
            || u64::from(inflated_len) > max_inflated(block, file_len)
        {
            return Err(damaged());
        }
        let encoded = lz4_flex::decompress_size_prepended(block).map_err(|_| damaged())?;
        Self::decode(&encoded[..]).map(Some).map_err(|_| damaged())
    }
}

/// An index that is larger than its video spares nobody anything.
fn max_inflated(block: &[u8], file_len: u64) -> u64 {
    file_len.min(MAX_INFLATION * block.len() as u64)
}

/// The first number, and then the step to each of the others.
fn steps(numbers: impl IntoIterator<Item = impl Into<i64>>) -> Vec<i64> {
    let mut previous = 0;
    let mut steps = Vec::new();
    for number in numbers {
        let number: i64 = number.into();
        steps.push(number.wrapping_sub(previous));
        previous = number;
    }
    steps
}

/// The numbers that [`steps`] were taken from.
fn sums(steps: &[i64]) -> impl Iterator<Item = i64> {
    steps.iter().scan(0i64, |sum, step| {
        *sum = sum.wrapping_add(*step);
        Some(*sum)
    })
}
