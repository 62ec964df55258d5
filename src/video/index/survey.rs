//! Looking into the packets that sample tables list, as far as that is cheap.
//!
//! The tables do not say that a packet holds no picture, which shifts the number of every later
//! frame. Nor do they say that a packet changes the codec's headers, which every later GOP needs.
//! Only the packets tell, and the first bytes of each are enough. [`on_opening`] looks at as many
//! as the place of the file allows: at all of them, or else at the key packets and the smallest.
//!
//! What is left [`Unread`] is taken on trust until something casts doubt on it. The packets that are
//! decoded can do that, and then the search for headers is made after all.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};

use super::Track;
use crate::base::{Limit, Result};
use crate::blob::Blob;
use crate::media::{Codec, Container, HeaderChanges, PacketTable};
use crate::video::bitstream::{Inspector, PacketInfo, inspector_with};

/// Enough of most packets to reach the picture.
const HEAD_BYTES: u64 = 256;
/// How many heads of a file in memory are brought into the cache together.
const HEADS_AT_ONCE: usize = 256;
/// What one more read is worth in bytes, so that heads this close together are read as one range.
const READ_COST: u64 = 4 << 10;
/// A range ends here, and so does a call for several, so that the bytes stay in the cache.
const LOCAL_CALL_BYTES: u64 = 128 << 10;
const REMOTE_CALL_BYTES: u64 = 8 << 20;
/// What opening may read of a local file, with each read at its cost.
const LOCAL_BUDGET: u64 = 4 << 20;
/// Where any read may be a request, packets are looked at only if all lie within this many bytes.
const FAR_BUDGET: u64 = 256 << 10;

/// Packets of this size or more are not suspected of holding no picture.
const SMALL_BYTES: usize = 4096;
/// How many small packets of a local file are looked at, and how many of those may share a size.
const LOCAL_SUSPECTS: usize = 512;
const SUSPECTS_OF_A_SIZE: usize = 4;
/// The same for a far file, where a suspect has to be under this size.
const FAR_SUSPECTS: usize = 3;
const FAR_SMALL_BYTES: usize = SMALL_BYTES / 2;

/// How many packets past those that are shown before a picture can still belie its turn.
const ORDER_WITNESSES: usize = 2;
/// No picture is decoded this many packets after one that is shown later.
const MAX_REORDERING: usize = 32;

/// Which packets a search looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::video) enum Reach {
    First,
    Keys,
    All,
}

/// How far an index from sample tables has been checked against the packets.
pub(in crate::video) struct Unread {
    surveyed: Reach,
    /// The [`Reach`] that a search for headers needs, by what has been seen since.
    doubted: AtomicU8,
    /// Whether the codec's headers give a display order.
    has_order: bool,
}

/// What some packets have shown.
pub(super) struct Survey {
    pub(super) headers: HeaderChanges,
    /// The first of them that shows no picture.
    pub(super) hidden: Option<usize>,
}

/// `packets` knows the headers at the first packet, which `has_headers` says that it carries itself.
pub(super) fn on_opening(
    container: &Container,
    packets: &PacketTable,
    has_headers: bool,
) -> Result<(Survey, Unread)> {
    let codec = container.stream.parameters.codec();
    let (numbers, surveyed) = match codec {
        Codec::Intra | Codec::Ffv1 => (Vec::new(), Reach::All),
        _ => affordable(&container.blob, packets),
    };
    // A muxer that leaves the first headers in the stream has left any later ones there too.
    let doubted = AtomicU8::new(if has_headers { Reach::Keys } else { Reach::First } as u8);
    let has_order = matches!(codec, Codec::H264 | Codec::Hevc | Codec::Mpeg2 | Codec::Mpeg4);
    Ok((survey(container, packets, &numbers)?, Unread { surveyed, doubted, has_order }))
}

/// The rising numbers of the packets that opening looks at.
fn affordable(file: &Blob, packets: &PacketTable) -> (Vec<u32>, Reach) {
    let all = 0..packets.len() as u32;
    if file.in_memory().is_some() {
        return (all.collect(), Reach::All);
    }
    // A source with no identity is a program's own object, which may stand for anything.
    if file.is_remote() || file.identity().is_none() {
        if costs_at_most(packets, all.clone(), FAR_BUDGET, FAR_BUDGET) {
            return (all.collect(), Reach::All);
        }
        return (outliers(packets), Reach::First);
    }
    if costs_at_most(packets, all.clone(), READ_COST, LOCAL_BUDGET) {
        return (all.collect(), Reach::All);
    }
    let mut numbers: Vec<u32> =
        small_packets(packets).into_iter().flatten().take(LOCAL_SUSPECTS).collect();
    let mut reach = Reach::First;
    if let Some(keys) = packets.key_packets()
        && costs_at_most(packets, keys.iter().copied(), READ_COST, LOCAL_BUDGET)
    {
        numbers.extend(keys.iter());
        reach = Reach::Keys;
    }
    numbers.sort_unstable();
    numbers.dedup();
    (numbers, reach)
}

/// Each packet costs the bytes from the one before, or a read of its own if that is less.
fn costs_at_most(
    packets: &PacketTable,
    numbers: impl Iterator<Item = u32>,
    read_cost: u64,
    budget: u64,
) -> bool {
    let mut previous = packets.byte_range(0).start;
    let mut cost = 0;
    for number in numbers {
        let start = packets.byte_range(number as usize).start;
        cost += start.wrapping_sub(previous).min(read_cost);
        if cost >= budget {
            return false;
        }
        previous = start;
    }
    true
}

/// For each small size, the first few packets that have it. A camera's messages are all of a size.
fn small_packets(packets: &PacketTable) -> Vec<Vec<u32>> {
    let mut by_size = vec![Vec::new(); SMALL_BYTES];
    for packet in 0..packets.len() {
        if let Some(same) = by_size.get_mut(packets.size(packet) as usize)
            && same.len() < SUSPECTS_OF_A_SIZE
        {
            same.push(packet as u32);
        }
    }
    by_size
}

/// One packet of each of the few smallest sizes, if all the others are at least twice as large.
fn outliers(packets: &PacketTable) -> Vec<u32> {
    let by_size = small_packets(packets);
    let mut sizes = (0..SMALL_BYTES).filter(|size| !by_size[*size].is_empty()).peekable();
    let mut numbers = Vec::new();
    while numbers.len() < FAR_SUSPECTS
        && let Some(size) = sizes.next_if(|size| *size < FAR_SMALL_BYTES)
    {
        numbers.push(by_size[size][0]);
        if sizes.peek().is_none_or(|next| *next >= 2 * size) {
            numbers.sort_unstable();
            return numbers;
        }
    }
    Vec::new()
}

/// Looks at the packets with these rising numbers.
fn survey(container: &Container, packets: &PacketTable, numbers: &[u32]) -> Result<Survey> {
    let first_headers = packets.extras(0, true).headers;
    let mut surveyor = Surveyor {
        container,
        packets,
        inspector: inspector_with(container, first_headers),
        header_bytes: 0,
        survey: Survey { headers: [(0, first_headers.to_vec())].into(), hidden: None },
    };
    let mut rest = numbers.strip_prefix(&[0]).unwrap_or(numbers);
    if let Some(file) = container.blob.in_memory() {
        for (turn, &number) in rest.iter().enumerate() {
            if turn % HEADS_AT_ONCE == 0 {
                warm_heads(&file, packets, &rest[turn..]);
            }
            let Range { start, end } = packets.byte_range(number as usize);
            surveyor.look_at(number as usize, &file[start as usize..end as usize])?;
        }
        return Ok(surveyor.survey);
    }
    while !rest.is_empty() {
        container.cancel.check()?;
        rest = surveyor.read_some(rest)?;
    }
    Ok(surveyor.survey)
}

/// Each head misses the processor's cache. In a loop this short, it waits for many of them at once.
fn warm_heads(file: &[u8], packets: &PacketTable, numbers: &[u32]) {
    let mut sum = 0;
    for &number in numbers.iter().take(HEADS_AT_ONCE) {
        sum ^= file.get(packets.byte_range(number as usize).start as usize).unwrap_or(&0);
    }
    std::hint::black_box(sum);
}

struct Surveyor<'a> {
    container: &'a Container,
    packets: &'a PacketTable,
    inspector: Box<dyn Inspector>,
    /// The size of the headers in `survey`.
    header_bytes: u64,
    survey: Survey,
}

impl Surveyor<'_> {
    /// Looks at the first of these packets, as many as one call brings, and returns the rest.
    fn read_some<'n>(&mut self, numbers: &'n [u32]) -> Result<&'n [u32]> {
        let file = &self.container.blob;
        let max_bytes = if file.is_remote() { REMOTE_CALL_BYTES } else { LOCAL_CALL_BYTES };
        let mut reads: Vec<Range<u64>> = Vec::new();
        // For each packet, the index of the read that holds its start.
        let mut read_of = Vec::new();
        let mut bytes = 0;
        for &number in numbers {
            let packet = self.packets.byte_range(number as usize);
            let end = packet.end.min(packet.start + HEAD_BYTES);
            match reads.last_mut() {
                Some(last) if (last.end..=last.end + READ_COST).contains(&packet.start) => {
                    bytes += end - last.end;
                    last.end = end;
                }
                _ => {
                    bytes += READ_COST;
                    reads.push(packet.start..end);
                }
            }
            read_of.push(reads.len() - 1);
            if bytes >= max_bytes {
                break;
            }
        }
        let parts = file.read_ranges(&reads)?;
        for (&number, &read) in numbers.iter().zip(&read_of) {
            let packet = self.packets.byte_range(number as usize);
            let Range { start, end } = reads[read];
            let within = (packet.start - start) as usize..(packet.end.min(end) - start) as usize;
            self.look_at(number as usize, &parts[read][within])?;
        }
        Ok(&numbers[read_of.len()..])
    }

    /// `head` is the packet or its start.
    fn look_at(&mut self, number: usize, head: &[u8]) -> Result<()> {
        let is_whole = head.len() == self.packets.size(number) as usize;
        let skim = self.inspector.skim(head, is_whole);
        if !skim.has_picture && !is_whole {
            // Long messages stand before the picture, if there is one.
            let Range { start, end } = self.packets.byte_range(number);
            let longer =
                self.container.blob.read(start..end.min(start + 16 * head.len() as u64))?;
            return self.look_at(number, &longer);
        }
        if skim.has_picture && skim.header_bytes == 0 {
            return Ok(());
        }
        let telling = if skim.has_picture { &head[..skim.header_bytes] } else { head };
        let info = self.inspector.inspect(telling);
        if info.hidden && !skim.has_picture {
            self.survey.hidden.get_or_insert(number);
        }
        if info.new_headers {
            let headers = self.inspector.headers();
            self.header_bytes += headers.len() as u64;
            let what = "the size of the stream's headers";
            self.container.limits.check(Limit::HeaderBytes, self.header_bytes, what)?;
            self.survey.headers.insert(number, headers);
        }
        Ok(())
    }
}

impl Track {
    /// Makes sure of the headers at an `entry` with this `info`, if there is any doubt of them.
    pub(in crate::video) fn settle_headers(
        &self,
        container: &Container,
        entry: usize,
        info: &PacketInfo,
    ) -> Result<()> {
        let Some(unread) = &self.unread else { return Ok(()) };
        let doubted = unread.doubted.load(Ordering::Relaxed);
        if info.has_headers || entry == self.start() || doubted <= unread.surveyed as u8 {
            return Ok(());
        }
        let [by_keys, by_all] = &*self.packets.state.found_later;
        let found = if doubted == Reach::Keys as u8 { by_keys } else { by_all };
        if found.get().is_none() {
            tracing::debug!(
                "{}: more packets are searched for the codec's headers",
                container.logged_name()
            );
            let survey = match self.packets.key_packets() {
                Some(keys) if doubted == Reach::Keys as u8 => {
                    survey(container, &self.packets, keys)?
                }
                _ => self.survey_all(container)?,
            };
            found.get_or_init(|| survey.headers);
        }
        Ok(())
    }

    /// Notes that packets within `reach` may change the headers. Returns whether that is news.
    pub(in crate::video) fn doubt_headers(&self, reach: Reach) -> bool {
        let Some(unread) = &self.unread else { return false };
        let before = unread.doubted.fetch_max(reach as u8, Ordering::Relaxed);
        before < reach as u8 && unread.surveyed < reach
    }

    /// The end of the packets whose headers can belie the turn of the pictures up to `last_shown`,
    /// the last of which is decoded at `last_packet`.
    pub(in crate::video) fn witnesses_end(&self, last_shown: usize, last_packet: usize) -> usize {
        if !matches!(&self.unread, Some(unread) if unread.has_order) {
            return last_packet + 1;
        }
        let gop_end = self.entry_after(last_packet);
        let mut near = last_packet + 1..gop_end.min(last_packet + MAX_REORDERING);
        let last_earlier = near.rfind(|packet| self.rank(*packet) < self.rank(last_shown));
        gop_end.min(last_earlier.unwrap_or(last_packet) + 1 + ORDER_WITNESSES)
    }

    /// Whether some packets were never looked at.
    pub(super) fn is_taken_on_trust(&self) -> bool {
        matches!(&self.unread, Some(unread) if unread.surveyed < Reach::All)
    }

    /// Whether a packet holds no picture or changes the headers, and only this index's tables stand for
    /// it. All the packets are looked at, unless that means fetching them.
    pub(super) fn tables_omit_something(&self, container: &Container) -> Result<bool> {
        if !self.is_taken_on_trust() || container.blob.is_remote() {
            return Ok(self.unread.is_some() && self.packets.state.headers.len() > 1);
        }
        let survey = self.survey_all(container)?;
        Ok(survey.hidden.is_some() || survey.headers.len() > 1)
    }

    pub(super) fn survey_all(&self, container: &Container) -> Result<Survey> {
        survey(container, &self.packets, &Vec::from_iter(0..self.packets.len() as u32))
    }
}
