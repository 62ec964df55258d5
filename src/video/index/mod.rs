//! Which packet shows which frame, and when.
//!
//! A [`Track`] is the index of one stream, and comes from the first of three sources that serves.
//! `tables` builds it from an MP4's sample tables, if they pass its checks and `survey`'s look into
//! the packets, and `audit` tells whether that look was enough. Otherwise `scan` reads every packet,
//! `scanner` notes what each says, and `order` works out the display order from that.
//! If the headers prove no order, `replay` decodes the whole stream and watches the pictures come
//! out. `times` then gives each scanned frame a time. The track's [`Timeline`] finds the frame for a
//! time, and `window` builds small tracks around single times, to spare a long file its scan.
//! `stored` keeps what a scan gave in a dataset or in the disk cache, to spare the next one.
//!
//! Packets are numbered in decoding order, and frames in display order. A picture is whatever a
//! packet decodes to, and a frame is a picture that is shown. An entry is a packet at which decoding
//! can begin, so it is the first of a GOP. `damage` keeps which frames are known to be damaged.

mod audit;
mod damage;
mod order;
mod replay;
mod scan;
mod scanner;
mod stored;
mod survey;
mod tables;
#[cfg(test)]
mod tests;
mod timeline;
mod times;
mod window;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(super) use replay::{FirstPicture, first_picture};
#[cfg(fuzzing)]
pub(super) use stored::Record;
pub(super) use survey::Reach;
pub(super) use timeline::Timeline;
pub(super) use window::WindowIndex;

use self::order::DisplayOrder;
use self::scan::OrderSource;
use self::survey::Unread;
use crate::base::{ForkMutex, Result};
use crate::media::{Clock, Container, IndexSource, PacketTable};

/// In place of a packet's number, for a frame whose packet is gone.
const LOST: u32 = u32::MAX;

/// A stream's index.
pub(super) struct Track {
    pub(super) packets: PacketTable,
    pub(super) timeline: Timeline,
    /// For each packet, the index of its picture in display order, counting those that are not shown.
    ranks: Vec<u32>,
    /// For each frame, its packet.
    frames: Arc<Vec<u32>>,
    /// The packets where decoding may begin. Nothing before the first is of use.
    entries: Arc<Vec<u32>>,
    /// Packets that the container gave reason to distrust.
    pub(super) broken: BTreeSet<usize>,
    /// If the frames were counted by decoding, the first packet that gave a picture.
    pub(super) replayed_from: Option<usize>,
    /// If so, a hash of each packet's picture, since no header vouches for such a stream's entries.
    pub(super) fingerprints: Vec<u64>,
    /// How many packets a picture may come after its turn.
    pub(super) reordering: u32,
    /// Present if tables state all this, so that the headers of the packets may yet belie it.
    pub(super) unread: Option<Unread>,
    /// Whether the file is cut short, and was read all the same.
    pub(super) is_cut: bool,
    /// Whether its scan met an end that strict and lenient readers take differently.
    ends_badly: bool,
    /// The packets whose pictures decoding has found to be damaged so far.
    damaged: ForkMutex<BTreeSet<usize>>,
}

impl Track {
    pub(super) fn build(container: &Container, source: IndexSource) -> Result<Self> {
        let track = Self::from_source(container, source)?;
        if container.lenient {
            track.warn_of_flaws(container.logged_name());
        }
        Ok(track)
    }

    fn from_source(container: &Container, source: IndexSource) -> Result<Self> {
        let demuxer = match source {
            IndexSource::SampleTables(tables) => match tables::build_track(container, tables)? {
                Ok(track) => return Ok(track),
                Err(doubt) => {
                    tracing::debug!("scanning {}, since {doubt}", container.logged_name());
                    container.demuxer()?
                }
            },
            source => {
                if let Some(why) = container.no_tables {
                    tracing::debug!("scanning {}, since {why}", container.logged_name());
                }
                source.into_demuxer().map_or_else(|| container.demuxer(), Ok)?
            }
        };
        let track = scan::build_track(container, demuxer, OrderSource::Headers)?;
        track.keep_in_cache(container)?;
        Ok(track)
    }

    /// The slow way that is always right, for a stream whose pictures have refuted its index.
    pub(super) fn build_by_decoding(container: &Container) -> Result<Self> {
        scan::build_track(container, container.demuxer()?, OrderSource::Decoder)
    }

    /// For a stream of our own making, in which every packet is a frame.
    ///
    /// `frames` has each frame's packet, and `boundaries` each frame's PTS and then the end.
    pub(super) fn known(
        packets: PacketTable,
        frames: Vec<u32>,
        mut boundaries: Vec<i64>,
        clock: Clock,
    ) -> Self {
        let end = boundaries.pop().unwrap_or(0);
        let entries = packets.key_packets().cloned().unwrap_or_default();
        let order = DisplayOrder { pictures: frames.clone(), frames: Arc::new(frames), entries };
        Self::new(packets, order, Timeline::new(boundaries, end, clock))
    }

    fn new(packets: PacketTable, order: DisplayOrder, timeline: Timeline) -> Self {
        let Ranking { ranks, reordering } = Ranking::new(&order.pictures, packets.len());
        Self {
            packets,
            timeline,
            ranks,
            frames: order.frames,
            entries: order.entries,
            broken: BTreeSet::new(),
            replayed_from: None,
            fingerprints: Vec::new(),
            reordering,
            unread: None,
            is_cut: false,
            ends_badly: false,
            damaged: ForkMutex::default(),
        }
    }

    /// Whether this process has numbered the frames by decoding them all, which nothing can refute.
    pub(super) fn is_final(&self) -> bool {
        self.replayed_from.is_some() && !self.packets.is_stored()
    }

    /// The number of frames.
    pub(super) fn len(&self) -> usize {
        self.frames.len()
    }

    /// `None` if the frame was lost to damage.
    pub(super) fn packet_of(&self, frame: usize) -> Option<usize> {
        match self.frames[frame] {
            LOST => None,
            packet => Some(packet as usize),
        }
    }

    /// Of two packets, the one with the lower rank leaves the decoder first.
    pub(super) fn rank(&self, packet: usize) -> u32 {
        self.ranks[packet]
    }

    /// The first entry.
    pub(super) fn start(&self) -> usize {
        self.entries[0] as usize
    }

    /// Where to begin for a packet's picture: a leading picture needs the entry before its own.
    pub(super) fn entry_for(&self, packet: usize) -> usize {
        let count = self.entries.partition_point(|entry| *entry as usize <= packet);
        for &entry in self.entries[..count].iter().rev() {
            if self.rank(entry as usize) <= self.rank(packet) {
                return entry as usize;
            }
        }
        self.start()
    }

    /// The last entry before a packet.
    pub(super) fn entry_before(&self, packet: usize) -> Option<usize> {
        let count = self.entries.partition_point(|entry| (*entry as usize) < packet);
        Some(self.entries[count.checked_sub(1)?] as usize)
    }

    /// The first entry after a packet, or the number of packets.
    pub(super) fn entry_after(&self, packet: usize) -> usize {
        let index = self.entries.partition_point(|entry| *entry as usize <= packet);
        match self.entries.get(index) {
            Some(entry) => *entry as usize,
            None => self.packets.len(),
        }
    }

    pub(super) fn is_key_frame(&self, frame: usize) -> bool {
        self.entries.binary_search(&self.frames[frame]).is_ok()
    }
}

/// Each packet's rank in display order, and how far that can lag behind decoding order.
struct Ranking {
    ranks: Vec<u32>,
    reordering: u32,
}

impl Ranking {
    /// `pictures` lists packets in display order. One that it leaves out ranks with the one before.
    fn new(pictures: &[u32], packet_count: usize) -> Self {
        const NO_PICTURE: u32 = u32::MAX;
        let mut ranks = vec![NO_PICTURE; packet_count];
        for (rank, packet) in pictures.iter().enumerate() {
            ranks[*packet as usize] = rank as u32;
        }
        let mut previous_rank = 0;
        let mut pictures_before = 0u32;
        let mut reordering = 0;
        for rank in &mut ranks {
            if *rank == NO_PICTURE {
                *rank = previous_rank;
                continue;
            }
            reordering = reordering.max(pictures_before.saturating_sub(*rank));
            previous_rank = *rank;
            pictures_before += 1;
        }
        Self { ranks, reordering }
    }
}
