//! Giving a finished MP4 its edit lists (8.6.6), and putting its index first.
//!
//! FFmpeg's muxer cannot end an edit before its track ends, and rounds edits to milliseconds. So its
//! `moov` box is written again: with a finer timescale, one edit for each track, and chunk offsets
//! that make room for it at the front. The media data stays where it is.

use std::ops::Range;

use bytes::Bytes;

use super::boxes::{BoxType, Mp4Box, join_words};
use super::clean_aperture::with_aperture;
use super::edit_list::{EMPTY_EDIT, NORMAL_RATE};
use super::movie::Movie;
use crate::base::{Error, Limits, Result};
use crate::blob::{Blob, Source};
use crate::media::aperture::Aperture;

/// Where `matrix` begins among the fields of `tkhd` (8.3.2) that follow `duration`.
const MATRIX_OFFSET: usize = 16;
/// The type of the unit that begins an open GOP of HEVC.
const CRA_NUT: u8 = 21;

/// What is shown of a track, and when.
#[derive(Default)]
pub(crate) struct TrackEdit {
    /// How long the track waits before it begins, in the movie's timescale.
    pub(crate) pause: i64,
    /// Where it begins in its media, in the track's timescale.
    pub(crate) media_time: i64,
    /// In the movie's timescale.
    pub(crate) duration: i64,
    /// The rotating part of its display matrix, row by row.
    pub(crate) matrix: Option<[i32; 4]>,
    pub(crate) aperture: Option<Aperture>,
    /// The sync samples of HEVC to mark as open, in order.
    pub(crate) open_entries: Vec<u32>,
}

/// A movie's timescale in which the ticks of the video and of each track of sound are whole, as far
/// as its field allows. It is a multiple of the video's.
pub(crate) fn common_timescale(video: u32, sample_rates: impl IntoIterator<Item = u32>) -> u32 {
    let mut timescale = video;
    for rate in sample_rates {
        let mut multiples = (timescale..=i32::MAX as u32).step_by(timescale as usize);
        timescale = multiples.find(|ticks| ticks.is_multiple_of(rate)).unwrap_or(timescale);
    }
    timescale
}

/// `file` was just written, and so ends with its index. There is one edit for each of its tracks.
pub(crate) fn with_edits(
    file: &Blob,
    timescale: u32,
    edits: &[TrackEdit],
    limits: &Limits,
) -> Result<Blob> {
    let movie = Movie::read(file, &file.head(4096)?, "video", limits)?;
    let malformed = || Error::unsupported("FFmpeg wrote an index of an unknown form");
    let mdat_offset = movie.mdat_offset.ok_or_else(malformed)?;
    let mut writer = MoovWriter { timescale, edits, shift: 0, has_wide_offsets: false };
    let mut moov = writer.moov(&movie.root()).ok_or_else(malformed)?;
    if movie.moov_offset + moov.len() as u64 > u32::MAX.into() {
        writer.has_wide_offsets = true;
        moov = writer.moov(&movie.root()).ok_or_else(malformed)?;
    }
    writer.shift = moov.len() as u64;

    let mut head = file.head(mdat_offset)?.to_vec();
    head.extend(writer.moov(&movie.root()).ok_or_else(malformed)?);
    let media = file.slice(mdat_offset..movie.moov_offset)?;
    let len = head.len() as u64 + media.len();
    Ok(Blob::from_source(IndexFirst { head: head.into(), media }, len))
}

/// Each method gives whole boxes, or `None` if the old one is malformed.
struct MoovWriter<'a> {
    timescale: u32,
    edits: &'a [TrackEdit],
    /// What is added to each chunk offset.
    shift: u64,
    has_wide_offsets: bool,
}

impl MoovWriter<'_> {
    fn moov(&self, moov: &Mp4Box) -> Option<Vec<u8>> {
        let duration = self.edits.iter().map(|edit| edit.pause + edit.duration).max()?;
        let mut edits = self.edits.iter();
        let mut body = Vec::new();
        for child in moov.children() {
            body.extend(match &child.box_type {
                b"mvhd" => {
                    let (_, rest) = split_at_duration(&child, 4)?;
                    timed_header(b"mvhd", [0; 3], &self.timescale.to_be_bytes(), duration, rest)
                }
                b"trak" => self.track_part(&child, edits.next()?)?,
                _ => boxed(&child.box_type, child.data()),
            });
        }
        if edits.next().is_none() { Some(boxed(b"moov", &body)) } else { None }
    }

    fn track_part(&self, part: &Mp4Box, edit: &TrackEdit) -> Option<Vec<u8>> {
        match &part.box_type {
            b"trak" | b"mdia" | b"minf" | b"stbl" => {
                let mut body = Vec::new();
                for child in part.children() {
                    body.extend(self.track_part(&child, edit)?);
                }
                if &part.box_type == b"stbl" && !edit.open_entries.is_empty() {
                    body.extend(open_entry_group(&edit.open_entries));
                }
                Some(boxed(&part.box_type, &body))
            }
            b"tkhd" => Some([track_header(part, edit)?, edit_list(edit)].concat()),
            b"stsd" if edit.aperture.is_some() => with_aperture(part, edit.aperture?),
            b"edts" => Some(Vec::new()),
            b"stco" => {
                let offsets = part.entries()?.map(|[offset]| offset.into());
                Some(self.chunk_offsets(offsets))
            }
            b"co64" => {
                let offsets = part.entries()?.map(|[high, low]| join_words(high, low));
                Some(self.chunk_offsets(offsets))
            }
            _ => Some(boxed(&part.box_type, part.data())),
        }
    }

    /// `stco`, or `co64` (8.7.5).
    fn chunk_offsets(&self, offsets: impl ExactSizeIterator<Item = u64>) -> Vec<u8> {
        let mut body = vec![0; 4];
        body.extend((offsets.len() as u32).to_be_bytes());
        for offset in offsets {
            push_number(&mut body, (offset + self.shift) as i64, self.has_wide_offsets);
        }
        boxed(if self.has_wide_offsets { b"co64" } else { b"stco" }, &body)
    }
}

fn track_header(tkhd: &Mp4Box, edit: &TrackEdit) -> Option<Vec<u8>> {
    let (track_id, rest) = split_at_duration(tkhd, 8)?;
    let mut rest = rest.to_vec();
    if let Some(matrix) = edit.matrix {
        let (fields, _) = rest.get_mut(MATRIX_OFFSET..MATRIX_OFFSET + 36)?.as_chunks_mut();
        for (index, value) in [0, 1, 3, 4].into_iter().zip(matrix) {
            fields[index] = value.to_be_bytes();
        }
    }
    let flags = *tkhd.data()[1..].first_chunk()?;
    Some(timed_header(b"tkhd", flags, track_id, edit.pause + edit.duration, &rest))
}

/// The `between` bytes that a header has between its two dates and its `duration`, and those after.
fn split_at_duration<'a>(header: &Mp4Box<'a>, between: usize) -> Option<(&'a [u8], &'a [u8])> {
    let time_bytes = if header.has_wide_times() { 8 } else { 4 };
    let (fields, rest) = header.data().get(4 + 2 * time_bytes..)?.split_at_checked(between)?;
    Some((fields, rest.get(time_bytes..)?))
}

/// `mvhd` or `tkhd`, with no dates, so that the same cut always has the same bytes.
fn timed_header(
    box_type: &BoxType,
    flags: [u8; 3],
    between: &[u8],
    duration: i64,
    rest: &[u8],
) -> Vec<u8> {
    let is_wide = duration > i32::MAX.into();
    let mut body = vec![is_wide.into()];
    body.extend(flags);
    push_number(&mut body, 0, is_wide);
    push_number(&mut body, 0, is_wide);
    body.extend(between);
    push_number(&mut body, duration, is_wide);
    body.extend(rest);
    boxed(box_type, &body)
}

fn edit_list(edit: &TrackEdit) -> Vec<u8> {
    let mut entries = vec![(edit.duration, edit.media_time)];
    if edit.pause > 0 {
        entries.insert(0, (edit.pause, EMPTY_EDIT));
    }
    let is_wide = edit.pause.max(edit.duration).max(edit.media_time) > i32::MAX.into();
    let mut body = vec![is_wide.into(), 0, 0, 0];
    body.extend((entries.len() as u32).to_be_bytes());
    for (segment_duration, media_time) in entries {
        push_number(&mut body, segment_duration, is_wide);
        push_number(&mut body, media_time, is_wide);
        body.extend(NORMAL_RATE.to_be_bytes());
    }
    boxed(b"edts", &boxed(b"elst", &body))
}

/// `sgpd` and `sbgp` (8.9) for a `sync` group of ISO/IEC 14496-15 that holds these samples.
fn open_entry_group(samples: &[u32]) -> Vec<u8> {
    let sync = u32::from_be_bytes(*b"sync");
    // Version 1, with one entry of one byte.
    let mut description = [1 << 24, sync, 1, 1].map(u32::to_be_bytes).concat();
    description.push(CRA_NUT);
    let mut words = vec![0, sync, 2 * samples.len() as u32];
    let mut next = 0;
    for sample in samples {
        // A run of samples in no group, and then one in the first.
        words.extend([sample - next, 0, 1, 1]);
        next = sample + 1;
    }
    let runs = Vec::from_iter(words.into_iter().flat_map(u32::to_be_bytes));
    [boxed(b"sgpd", &description), boxed(b"sbgp", &runs)].concat()
}

/// A field of 64 bits, or of 32.
fn push_number(body: &mut Vec<u8>, number: i64, is_wide: bool) {
    body.extend(&number.to_be_bytes()[if is_wide { 0 } else { 4 }..]);
}

pub(super) fn boxed(box_type: &BoxType, body: &[u8]) -> Vec<u8> {
    [&(8 + body.len() as u32).to_be_bytes(), box_type, body].concat()
}

/// A file whose first boxes are in memory, and whose media data lies in another.
#[derive(Debug)]
struct IndexFirst {
    head: Bytes,
    media: Blob,
}

impl Source for IndexFirst {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let seam = self.head.len() as u64;
        let mut parts = Vec::with_capacity(ranges.len());
        for &Range { start, end } in ranges {
            let head = &self.head[start.min(seam) as usize..end.min(seam) as usize];
            let media = self.media.read(start.saturating_sub(seam)..end.saturating_sub(seam))?;
            parts.push(if head.is_empty() { media } else { [head, &media].concat().into() });
        }
        Ok(parts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_past_four_gibibytes_get_wide_fields() {
        let tkhd = boxed(b"tkhd", &[0; 84]);
        let stco = boxed(b"stco", &[0, 0, 0, 0, 0, 0, 0, 1, 0xFF, 0xFF, 0xFF, 0xF0]);
        let stbl = boxed(b"mdia", &boxed(b"minf", &boxed(b"stbl", &stco)));
        let old = boxed(b"moov", &boxed(b"trak", &[tkhd, stbl].concat()));
        let edits = [TrackEdit { duration: 1, ..TrackEdit::default() }];
        let writer =
            MoovWriter { timescale: 1, edits: &edits, shift: 0x20, has_wide_offsets: true };

        let new = writer.moov(&Mp4Box::root(&old)).unwrap();
        let stbl = Mp4Box::root(&new).child(b"trak").unwrap().sample_table().unwrap();
        let offsets: Vec<[u32; 2]> = stbl.child(b"co64").unwrap().entries().unwrap().collect();
        assert_eq!(offsets, [[1, 0x10]]);
    }
}
