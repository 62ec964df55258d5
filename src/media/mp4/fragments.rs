//! Reading some fragments (8.8) of an MP4, and not the others.
//!
//! FFmpeg opens a fragmented file by reading every `moof` box, which costs a request each. So it is
//! shown a view of the file: the bytes up to the last wanted fragment, with the header of a `free`
//! box laid over each stretch that it should pass over. Every packet keeps its offset, and FFmpeg
//! times it as it would in the whole file. A view always has the first fragment too.
//!
//! A `sidx` or `mfra` box says where to look for a time. It is only a hint: the times that count are
//! those of the fragments themselves.

use std::ops::Range;

use bytes::Bytes;

use super::boxes::{BoxHeader, BoxType, Mp4Box};
use crate::base::{Limit, Limits, Result, big_endian};
use crate::blob::{Blob, Source};

/// A stretch of the file with more boxes than this is better scanned.
const MAX_BOXES: usize = 4096;
/// The same for an index or a `moof` of more bytes.
const MAX_BOX_BYTES: u64 = 16 << 20;

/// A box at the top level of the file.
struct TopBox {
    box_type: BoxType,
    range: Range<u64>,
}

/// The beginning of a fragmented MP4.
pub(crate) struct Fragments {
    file: Blob,
    /// The boxes up to the end of the first fragment.
    head: Vec<TopBox>,
}

/// Where a fragment begins, and about when.
#[derive(Clone, Copy)]
struct IndexEntry {
    seconds: f64,
    offset: u64,
}

/// The fragments at which decoding is said to be able to begin, in the order of the file.
pub(crate) struct FragmentIndex {
    entries: Vec<IndexEntry>,
}

/// A part of the file that FFmpeg can open.
pub(crate) struct FragmentView {
    pub(crate) blob: Blob,
    /// From this offset on, no packet is left out.
    pub(crate) whole_from: u64,
    /// Whether no fragment follows those in the view.
    pub(crate) reaches_end: bool,
}

impl Fragments {
    /// `None` unless `file` begins as a fragmented MP4 should.
    pub(crate) fn find(file: &Blob, limits: &Limits) -> Result<Option<Self>> {
        let mut head: Vec<TopBox> = Vec::new();
        let mut offset = 0;
        while head.len() < MAX_BOXES {
            let Some(next) = box_at(file, offset)? else { break };
            if &next.box_type == b"moov" {
                let is_within_limit = next.len() <= limits.get(Limit::HeaderBytes);
                if !is_within_limit || Mp4Box::root(&next.read(file)?).child(b"mvex").is_none() {
                    break;
                }
            }
            let has = |box_type| head.iter().any(|earlier| &earlier.box_type == box_type);
            let is_last = &next.box_type == b"mdat" && has(b"moof") && has(b"moov");
            offset = next.range.end;
            head.push(next);
            if is_last {
                return Ok(Some(Self { file: file.clone(), head }));
            }
        }
        Ok(None)
    }

    fn head_end(&self) -> u64 {
        self.head.last().map_or(0, |last| last.range.end)
    }

    /// The file as far as its first fragment, which is enough to tell its streams.
    pub(crate) fn first(&self) -> Blob {
        self.showing(&[])
    }

    /// Whether the `moov` box lists packets of its own, which come before those of any fragment.
    pub(crate) fn has_packets_before(&self) -> bool {
        self.head.iter().filter(|top| &top.box_type == b"mdat").count() > 1
    }

    /// The index of the track `id`, if the file has one that reaches to its end.
    pub(crate) fn index(&self, id: u32, timescale: u32) -> Result<Option<FragmentIndex>> {
        let entries = match self.read_sidx(id)? {
            Some(entries) => entries,
            None => self.read_mfra(id, timescale)?.unwrap_or_default(),
        };
        let is_inside = entries.last().is_some_and(|last| last.offset < self.file.len());
        let rises = entries.is_sorted_by(|a, b| a.offset < b.offset && a.seconds <= b.seconds);
        Ok((is_inside && rises).then_some(FragmentIndex { entries }))
    }

    fn read_sidx(&self, id: u32) -> Result<Option<Vec<IndexEntry>>> {
        for sidx in &self.head {
            if &sidx.box_type != b"sidx" || sidx.len() > MAX_BOX_BYTES {
                continue;
            }
            let bytes = sidx.read(&self.file)?;
            let Some((entries, end)) = parse_sidx(&Mp4Box::root(&bytes), id, sidx.range.end) else {
                continue;
            };
            // Many files have one for each fragment, and the first says nothing of the others.
            let is_whole = end == self.file.len()
                || box_at(&self.file, end)?.is_some_and(|next| &next.box_type == b"mfra");
            return Ok(is_whole.then_some(entries));
        }
        Ok(None)
    }

    /// The last four bytes of the file, in the `mfro` box (8.8.11), are the size of `mfra`.
    fn read_mfra(&self, id: u32, timescale: u32) -> Result<Option<Vec<IndexEntry>>> {
        /// One request for this much usually brings the whole box.
        const TAIL_BYTES: u64 = 16 << 10;
        let len = self.file.len();
        let tail = self.file.read(len.saturating_sub(TAIL_BYTES)..len)?;
        let Some(&[b'm', b'f', b'r', b'o', _, _, _, _, a, b, c, d]) = tail.last_chunk() else {
            return Ok(None);
        };
        let size = u64::from(u32::from_be_bytes([a, b, c, d]));
        if size > MAX_BOX_BYTES.min(len) {
            return Ok(None);
        }
        let bytes = self.file.read(len - size..len)?;
        let mut tables = Mp4Box::root(&bytes).children().filter(|child| &child.box_type == b"tfra");
        Ok(tables.find_map(|tfra| parse_tfra(&tfra, id, timescale)))
    }

    /// The first fragment, and those from one entry of the index up to another. `None` if they do
    /// not lie where the index says, or cannot be timed without the fragments before them.
    pub(crate) fn view(
        &self,
        index: &FragmentIndex,
        entries: Range<usize>,
    ) -> Result<Option<FragmentView>> {
        let offset_of = |entry| index.entries.get(entry).map(|entry: &IndexEntry| entry.offset);
        let start = if entries.start == 0 { 0 } else { offset_of(entries.start).unwrap_or(0) };
        let end = offset_of(entries.end).unwrap_or(self.file.len());
        let headers = entries.filter_map(offset_of).map(|offset| offset..offset + 1);
        self.file.prefetch(&Vec::from_iter(headers));

        let mut boxes = Vec::new();
        let mut offset = start.max(self.head_end());
        while offset < end {
            let Some(next) = box_at(&self.file, offset)? else { return Ok(None) };
            let is_usable = match &next.box_type {
                b"moof" => next.len() <= MAX_BOX_BYTES && has_own_times(&next.read(&self.file)?),
                // Another recording begins, with a clock of its own.
                b"moov" => false,
                _ => true,
            };
            if !is_usable || next.range.end > end || boxes.len() == MAX_BOXES {
                return Ok(None);
            }
            offset = next.range.end;
            boxes.push(next);
        }
        Ok(Some(FragmentView {
            blob: self.showing(&boxes),
            whole_from: if start > self.head_end() { start } else { 0 },
            reaches_end: end == self.file.len(),
        }))
    }

    /// A view of the head and of later `boxes`, without the indexes that would lead FFmpeg elsewhere.
    fn showing(&self, boxes: &[TopBox]) -> Blob {
        let mut patches = Vec::new();
        let mut end = 0;
        for TopBox { box_type, range } in self.head.iter().chain(boxes) {
            if matches!(box_type, b"sidx" | b"mfra") {
                continue;
            }
            if range.start > end {
                patches.push((end, free_header(range.start - end)));
            }
            end = range.end;
        }
        Blob::from_source(Patched { file: self.file.clone(), patches }, end)
    }
}

impl FragmentIndex {
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// When the first entry is said to begin.
    pub(crate) fn first_seconds(&self) -> f64 {
        self.entries[0].seconds
    }

    /// The last entry that is said to begin no later than a time, or else the first.
    pub(crate) fn entry_at(&self, seconds: f64) -> usize {
        self.entries.partition_point(|entry| entry.seconds <= seconds).saturating_sub(1)
    }
}

impl TopBox {
    fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn read(&self, file: &Blob) -> Result<Bytes> {
        file.read(self.range.clone())
    }
}

/// `None` if no whole box begins there.
fn box_at(file: &Blob, offset: u64) -> Result<Option<TopBox>> {
    let Some(available) = file.len().checked_sub(offset) else { return Ok(None) };
    let bytes = file.read(offset..offset + available.min(BoxHeader::MAX_SIZE))?;
    let header = BoxHeader::read(&bytes, available).filter(|header| header.size <= available);
    Ok(header
        .map(|header| TopBox { box_type: header.box_type, range: offset..offset + header.size }))
}

/// Whether each track of a `moof` has a `tfdt` box (8.8.12), which says when it begins.
fn has_own_times(moof: &[u8]) -> bool {
    let mut tracks = Mp4Box::root(moof).children().filter(|child| &child.box_type == b"traf");
    tracks.all(|traf| traf.child(b"tfdt").is_some())
}

/// Takes a big-endian number of up to eight bytes.
fn take(rest: &mut &[u8], bytes: usize) -> Option<u64> {
    rest.split_off(..bytes).map(big_endian)
}

/// The entries of a `sidx` box (8.16.3) of the track `id`, and the offset at which the last one
/// ends. Its offsets count from `anchor`.
fn parse_sidx(sidx: &Mp4Box, id: u32, anchor: u64) -> Option<(Vec<IndexEntry>, u64)> {
    let width = if sidx.has_wide_times() { 8 } else { 4 };
    let rest = &mut sidx.data().get(4..)?;
    let (reference_id, timescale) = (take(rest, 4)?, take(rest, 4)?);
    if reference_id != u64::from(id) || timescale == 0 {
        return None;
    }
    let mut time = take(rest, width)?; // earliest_presentation_time
    let mut offset = anchor.checked_add(take(rest, width)?)?; // first_offset
    let reference_count = take(rest, 4)? & 0xFFFF;
    let mut entries = Vec::new();
    for _ in 0..reference_count {
        entries.push(IndexEntry { seconds: time as f64 / timescale as f64, offset });
        offset = offset.checked_add(take(rest, 4)? & 0x7FFF_FFFF)?; // referenced_size
        time = time.checked_add(take(rest, 4)?)?; // subsegment_duration
        take(rest, 4)?; // starts_with_SAP, SAP_type and SAP_delta_time
    }
    Some((entries, offset))
}

/// The entries of a `tfra` box (8.8.10) of the track `id`, one for each fragment that it names.
fn parse_tfra(tfra: &Mp4Box, id: u32, timescale: u32) -> Option<Vec<IndexEntry>> {
    let width = if tfra.has_wide_times() { 8 } else { 4 };
    let rest = &mut tfra.data().get(4..)?;
    if take(rest, 4)? != u64::from(id) {
        return None;
    }
    // Each entry ends with the numbers of its `traf`, `trun` and sample, of one to four bytes each.
    let sizes = take(rest, 4)? as usize;
    let numbers_bytes = 3 + (sizes >> 4 & 3) + (sizes >> 2 & 3) + (sizes & 3);
    let mut entries = Vec::new();
    for _ in 0..take(rest, 4)? {
        let (time, offset) = (take(rest, width)?, take(rest, width)?);
        rest.split_off(..numbers_bytes)?;
        // Some writers store a time before zero in this unsigned field.
        entries.push(IndexEntry { seconds: time as i64 as f64 / f64::from(timescale), offset });
    }
    entries.dedup_by_key(|entry| entry.offset);
    Some(entries)
}

/// The header of a `free` box (8.1.2) of this size.
fn free_header(size: u64) -> Vec<u8> {
    match u32::try_from(size) {
        Ok(size) => [size.to_be_bytes(), *b"free"].concat(),
        Err(_) => [&1u32.to_be_bytes()[..], b"free", &size.to_be_bytes()].concat(),
    }
}

/// A file in which the bytes at some offsets are replaced.
#[derive(Debug)]
struct Patched {
    file: Blob,
    patches: Vec<(u64, Vec<u8>)>,
}

impl Source for Patched {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let mut parts = Vec::with_capacity(ranges.len());
        for (range, bytes) in ranges.iter().zip(self.file.read_ranges(ranges)?) {
            let mut bytes = Vec::from(bytes);
            for (start, patch) in &self.patches {
                for (offset, byte) in (*start..).zip(patch) {
                    if range.contains(&offset) {
                        bytes[(offset - range.start) as usize] = *byte;
                    }
                }
            }
            parts.push(bytes.into());
        }
        Ok(parts)
    }

    fn is_remote(&self) -> bool {
        self.file.is_remote()
    }

    fn prefetch(&self, ranges: &[Range<u64>]) {
        self.file.prefetch(ranges);
    }
}
