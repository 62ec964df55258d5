//! Which packet shows which frame, and when.
//!
//! There are three sources, each used only when the one before cannot prove itself: an MP4's sample
//! tables, a scan of the packets' headers, and the order in which a decoder gives the pictures out.

mod order;
mod replay;
mod scan;
mod tables;
mod timeline;
mod times;
mod window;

use std::collections::BTreeSet;

pub(super) use replay::{FirstPicture, first_picture};
pub(super) use timeline::Timeline;
pub(super) use window::Windows;

use crate::base::Result;
use crate::media::{Container, IndexSource, PacketTable};

/// In place of a packet's number, for a frame whose packet is gone.
const LOST: u32 = u32::MAX;

/// Whether all that follows each entry is shown after all that precedes it, as in any one stream.
/// Where cuts were joined, times can overlap, and then they do not give the order.
fn gops_keep_apart(times: &[i64], entries: impl Iterator<Item = usize>) -> bool {
    let (mut start, mut latest) = (0, None);
    entries.chain([times.len()]).all(|end| {
        let gop = &times[std::mem::replace(&mut start, end)..end];
        let is_later = gop.iter().all(|time| Some(time) > latest);
        latest = latest.max(gop.iter().max());
        is_later
    })
}

/// A stream's index. Packets are numbered in decoding order, and frames in display order.
pub(super) struct Track {
    pub(super) packets: PacketTable,
    pub(super) timeline: Timeline,
    /// For each packet, its place in display order, hidden pictures included.
    ranks: Vec<u32>,
    /// For each frame, its packet.
    frames: Vec<u32>,
    /// The packets where decoding may begin. Nothing before the first is of use.
    entries: Vec<u32>,
    /// Packets that the container gave reason to distrust.
    pub(super) broken: BTreeSet<usize>,
    /// If the frames were counted by decoding, the first packet that gave a picture.
    pub(super) replayed_from: Option<usize>,
    /// If so, what each packet's picture was. No header vouches for such a stream's entries.
    pub(super) fingerprints: Vec<u64>,
    /// How many packets a picture may come after its turn.
    pub(super) reordering: u32,
}

impl Track {
    pub(super) fn build(container: &Container, lead: IndexSource) -> Result<Self> {
        let demuxer = match lead {
            IndexSource::Demuxer(demuxer) => demuxer,
            IndexSource::SampleTables(tables) => match tables::trust(container, tables)? {
                Some(track) => return Ok(track),
                None => container.demuxer()?,
            },
        };
        scan::index(container, demuxer, false)
    }

    /// The slow way that is always right.
    pub(super) fn build_by_decoding(container: &Container) -> Result<Self> {
        scan::index(container, container.demuxer()?, true)
    }

    /// `order` lists packets in display order; those that it leaves out rank with the one before.
    fn new(
        packets: PacketTable,
        order: &[u32],
        frames: Vec<u32>,
        entries: Vec<u32>,
        timeline: Timeline,
    ) -> Self {
        let mut ranks = vec![u32::MAX; packets.len()];
        for (rank, packet) in order.iter().enumerate() {
            ranks[*packet as usize] = rank as u32;
        }
        let (mut previous, mut ranked, mut reordering) = (0, 0u32, 0);
        for rank in &mut ranks {
            if *rank != u32::MAX {
                reordering = reordering.max(ranked.saturating_sub(*rank));
                (previous, ranked) = (*rank, ranked + 1);
            }
            *rank = previous;
        }
        Self {
            packets,
            timeline,
            ranks,
            frames,
            entries,
            broken: BTreeSet::new(),
            replayed_from: None,
            fingerprints: Vec::new(),
            reordering,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.frames.len()
    }

    /// `None` if the frame was lost to damage.
    pub(super) fn packet_of(&self, frame: usize) -> Option<usize> {
        Some(self.frames[frame]).filter(|packet| *packet != LOST).map(|packet| packet as usize)
    }

    pub(super) fn rank(&self, packet: usize) -> u32 {
        self.ranks[packet]
    }

    pub(super) fn start(&self) -> usize {
        self.entries[0] as usize
    }

    /// Where to begin for a packet's picture: a leading picture needs the entry before its own.
    pub(super) fn entry_for(&self, packet: usize) -> usize {
        let before =
            &self.entries[..self.entries.partition_point(|entry| *entry as usize <= packet)];
        let found = before.iter().rfind(|entry| self.ranks[**entry as usize] <= self.ranks[packet]);
        found.map_or(self.start(), |entry| *entry as usize)
    }

    pub(super) fn entry_before(&self, packet: usize) -> Option<usize> {
        let place = self.entries.partition_point(|entry| (*entry as usize) < packet);
        Some(self.entries[place.checked_sub(1)?] as usize)
    }

    /// The first entry after a packet, or the number of packets.
    pub(super) fn entry_after(&self, packet: usize) -> usize {
        let place = self.entries.partition_point(|entry| *entry as usize <= packet);
        self.entries.get(place).map_or(self.packets.len(), |entry| *entry as usize)
    }

    pub(super) fn is_key_frame(&self, frame: usize) -> bool {
        self.entries.binary_search(&self.frames[frame]).is_ok()
    }
}
