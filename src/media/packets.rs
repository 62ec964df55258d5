//! Getting a stream's packets back by number.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Mutex;

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::container::Container;
use super::ffmpeg::{Demuxer, Extras, Packet};
use crate::base::{Error, Result, lock};

/// One fetch holds about this much, so that memory does not follow the length of a GOP.
const FETCH_BYTES: u64 = 16 << 20;
/// Packets this close are read as one range, with the sound that lies between them.
const BRIDGED_GAP: u64 = 4096;
/// Reading on through this many packets is cheaper than a seek.
const NEAR_PACKETS: usize = 32;
/// How far before its target a seek may land and still be of use.
const SEEK_SLACK_PACKETS: usize = 1024;

/// What identifies a packet when a demuxer gives it again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PacketId {
    position: Option<u64>,
    time: Option<i64>,
    hash: u64,
    size: u32,
    key: bool,
}

impl PacketId {
    pub(crate) fn of(packet: &Packet) -> Self {
        Self {
            position: packet.position(),
            time: packet.dts().or(packet.pts()),
            hash: xxh3_64(packet.data()),
            size: packet.data().len() as u32,
            key: packet.is_key(),
        }
    }
}

pub(crate) enum PacketStore {
    Ranges { offsets: Vec<u64>, sizes: Vec<u32> },
    Memory(Vec<Bytes>),
    Demuxed { marks: Vec<PacketId>, cursor: Mutex<DemuxCursor> },
}

pub(crate) struct DemuxCursor {
    pub(crate) demuxer: Demuxer,
    /// The number of the packet that it gives next, if that is known.
    pub(crate) next: Option<usize>,
}

/// Packets that were fetched ahead of decoding, by number.
pub(crate) type Preloaded = BTreeMap<usize, Bytes>;

/// The state that a decoder would have gathered on its way to a packet.
#[derive(Default)]
pub(crate) struct StreamState {
    /// The codec's headers, from each packet at which they change.
    pub(crate) headers: BTreeMap<usize, Vec<u8>>,
    /// Where the container changes the headers, so that no packet carries them.
    pub(crate) outside_headers: BTreeSet<usize>,
    pub(crate) palettes: BTreeMap<usize, Vec<u8>>,
    /// The container's key frame flags, if the packets were scanned.
    pub(crate) keys: Vec<bool>,
}

pub(crate) struct PacketTable {
    pub(crate) store: PacketStore,
    pub(crate) notes: StreamState,
}

impl PacketTable {
    pub(crate) fn len(&self) -> usize {
        match &self.store {
            PacketStore::Ranges { sizes, .. } => sizes.len(),
            PacketStore::Memory(packets) => packets.len(),
            PacketStore::Demuxed { marks, .. } => marks.len(),
        }
    }

    pub(crate) fn size(&self, packet: usize) -> u64 {
        match &self.store {
            PacketStore::Ranges { sizes, .. } => sizes[packet].into(),
            PacketStore::Memory(packets) => packets[packet].len() as u64,
            PacketStore::Demuxed { marks, .. } => marks[packet].size.into(),
        }
    }

    /// `first` says that decoding begins here.
    pub(crate) fn extras(&self, packet: usize, first: bool) -> Extras<'_> {
        fn latest(notes: &BTreeMap<usize, Vec<u8>>, packet: usize) -> Option<&[u8]> {
            notes.range(..=packet).next_back().map(|(_, bytes)| bytes.as_slice())
        }
        let StreamState { headers, outside_headers, palettes, keys } = &self.notes;
        Extras {
            headers: latest(headers, packet)
                .filter(|_| first || outside_headers.contains(&packet))
                .unwrap_or_default(),
            palette: latest(palettes, packet).filter(|_| first || palettes.contains_key(&packet)),
            is_key: keys.get(packet).copied().unwrap_or(first),
        }
    }

    /// The first packets of a range: at least one, and as many as fit in a fetch.
    pub(crate) fn fetch(&self, container: &Container, range: Range<usize>) -> Result<Vec<Bytes>> {
        let mut total = 0;
        let fitting = range.clone().take_while(|packet| {
            total += self.size(*packet);
            total <= FETCH_BYTES
        });
        let range = range.start..range.start + fitting.count().max(1);
        match &self.store {
            PacketStore::Ranges { offsets, sizes } => read_ranges(container, offsets, sizes, range),
            PacketStore::Memory(packets) => Ok(packets[range].to_vec()),
            PacketStore::Demuxed { marks, cursor } => lock(cursor).fetch(container, marks, range),
        }
    }

    /// Fetches several spans in one round trip, where round trips are what costs.
    pub(crate) fn preload(
        &self,
        container: &Container,
        spans: impl Iterator<Item = Range<usize>>,
    ) -> Result<Preloaded> {
        let PacketStore::Ranges { offsets, sizes } = &self.store else {
            return Ok(Preloaded::new());
        };
        let mut total = 0;
        let fitting = spans.flatten().take_while(|packet| {
            total += self.size(*packet);
            total <= 4 * FETCH_BYTES
        });
        let numbers: BTreeSet<usize> = fitting.collect();
        let packets = read_ranges(container, offsets, sizes, numbers.iter().copied())?;
        Ok(numbers.into_iter().zip(packets).collect())
    }
}

fn read_ranges(
    container: &Container,
    offsets: &[u64],
    sizes: &[u32],
    packets: impl Iterator<Item = usize>,
) -> Result<Vec<Bytes>> {
    let (mut reads, mut places) = (Vec::<Range<u64>>::new(), Vec::new());
    for packet in packets {
        let range = offsets[packet]..offsets[packet] + u64::from(sizes[packet]);
        match reads.last_mut() {
            Some(last) if (last.end..=last.end + BRIDGED_GAP).contains(&range.start) => {
                last.end = range.end
            }
            _ => reads.push(range.clone()),
        }
        let base = reads[reads.len() - 1].start;
        places.push((reads.len() - 1, (range.start - base) as usize..(range.end - base) as usize));
    }
    let data = container.blob.read_ranges(&reads)?;
    Ok(places.into_iter().map(|(read, within)| data[read].slice(within)).collect())
}

impl DemuxCursor {
    /// Every packet is compared with its mark, so a seek that goes astray costs only time.
    fn fetch(
        &mut self,
        container: &Container,
        marks: &[PacketId],
        range: Range<usize>,
    ) -> Result<Vec<Bytes>> {
        let is_anchor = |packet: &usize| marks[*packet].key && marks[*packet].position.is_some();
        let anchors = (0..=range.start).rev().filter(is_anchor);
        let near = anchors.clone().next().unwrap_or(0).saturating_sub(NEAR_PACKETS)..=range.start;
        if let Some(next) = self.next.take().filter(|next| near.contains(next))
            && let Some(packets) = self.read_on(marks, next, None, &range)?
        {
            return Ok(packets);
        }
        for anchor in anchors.take(2) {
            if let Some((number, packet)) = self.seek(marks, anchor)?
                && let Some(packets) = self.read_on(marks, number, Some(packet), &range)?
            {
                return Ok(packets);
            }
        }
        self.demuxer = container.demuxer()?;
        self.read_on(marks, 0, None, &range)?
            .ok_or_else(|| Error::corrupt("the file changed while it was being read"))
    }

    /// The first packet after a seek that can be recognised as `anchor` or an earlier one.
    fn seek(&mut self, marks: &[PacketId], anchor: usize) -> Result<Option<(usize, Packet)>> {
        let target = marks[anchor];
        let moved = match (target.position, target.time) {
            (Some(byte), _) if self.demuxer.clock_may_jump() || self.demuxer.is_raw() => {
                self.demuxer.seek_byte(byte)?
            }
            (_, Some(time)) => self.demuxer.seek_time(time)?,
            _ => false,
        };
        for _ in 0..if moved { SEEK_SLACK_PACKETS } else { 0 } {
            let Some(packet) =
                self.demuxer.read()?.filter(|packet| packet.position() <= target.position)
            else {
                break;
            };
            let mark = PacketId::of(&packet);
            let mut candidates = anchor.saturating_sub(SEEK_SLACK_PACKETS)..=anchor;
            if let Some(number) =
                candidates.rfind(|number| marks[*number] == mark && mark.position.is_some())
            {
                return Ok(Some((number, packet)));
            }
        }
        Ok(None)
    }

    /// Reads from packet `from`, which may be `in_hand`. `None` if a packet is not the expected one.
    fn read_on(
        &mut self,
        marks: &[PacketId],
        from: usize,
        mut in_hand: Option<Packet>,
        range: &Range<usize>,
    ) -> Result<Option<Vec<Bytes>>> {
        let mut packets = Vec::with_capacity(range.len());
        for (number, mark) in marks.iter().enumerate().take(range.end).skip(from) {
            let packet = if in_hand.is_some() { in_hand.take() } else { self.demuxer.read()? };
            let Some(packet) = packet.filter(|packet| xxh3_64(packet.data()) == mark.hash) else {
                return Ok(None);
            };
            if number >= range.start {
                packets.push(Bytes::copy_from_slice(packet.data()));
            }
        }
        self.next = Some(range.end);
        Ok(Some(packets))
    }
}
