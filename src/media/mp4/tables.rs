//! A track's sample tables, expanded to one row for each packet.
//!
//! `stsz` gives the number of samples and their sizes. The other tables are run-length coded or go
//! by chunk, and are expanded to that number and no further. If one of them falls short, or the
//! track is unusual, there is no result, and the file is left to FFmpeg's demuxer.

use std::ops::Range;

use super::boxes::{Mp4Box, join_words};
use super::edit_list::EditEffect;
use super::movie::Movie;
use crate::base::{Error, Limit, Limits, Result};
use crate::media::packets::PacketTable;

pub(crate) struct SampleTables {
    /// There is at least one. Their times have the edit list applied.
    pub(crate) packets: PacketTable,
    /// The times that the edit list shows.
    pub(crate) shown: Range<i64>,
    /// The duration of the last packet in decoding order.
    pub(crate) last_duration: i64,
    /// Ticks in a second.
    pub(crate) timescale: u32,
}

impl SampleTables {
    /// `None` if the track uses something that only FFmpeg's demuxer should interpret. Errors call
    /// the track a `noun`.
    pub(crate) fn read(
        movie: &Movie,
        track_id: u32,
        noun: &str,
        limits: &Limits,
    ) -> Result<Option<Self>> {
        let mut tracks = movie.tracks().filter(|track| read_track_id(track) == Some(track_id));
        let (Some(track), None) = (tracks.next(), tracks.next()) else { return Ok(None) };
        let Some(stbl) = track.sample_table() else { return Ok(None) };
        if is_encrypted(&stbl) {
            return Err(Error::unsupported(format!("the {noun} is encrypted")));
        }
        let Some(count) = read_sample_count(&stbl) else { return Ok(None) };
        limits.check(Limit::VideoFrames, count.into(), "the number of frames")?;
        Ok(Self::expand(movie, &track, &stbl, count as usize))
    }

    fn expand(movie: &Movie, track: &Mp4Box, stbl: &Mp4Box, count: usize) -> Option<Self> {
        // With several sample descriptions, the codec's set-up changes along the track.
        if count == 0 || stbl.child(b"stsd")?.entry_count()? != 1 {
            return None;
        }
        let timescale = track.child(b"mdia")?.child(b"mdhd")?.field_after_dates()?;
        if timescale == 0 {
            return None;
        }
        let EditEffect { shift, shown } = EditEffect::read(movie, track, timescale)?;

        let sizes = read_sizes(&stbl.child(b"stsz")?, count)?;
        let DecodingTimes { mut times, last_duration } =
            DecodingTimes::read(&stbl.child(b"stts")?, count, shift)?;
        if let Some(ctts) = stbl.child(b"ctts") {
            add_composition_offsets(&ctts, &mut times)?;
        }
        let key_packets = match stbl.child(b"stss") {
            Some(stss) => Some(read_sync_samples(&stss, count)?),
            None => None,
        };
        let offsets = read_offsets(stbl, &sizes)?;
        let packets = PacketTable::in_file(offsets, sizes, times, key_packets);
        Some(Self { packets, shown, last_duration, timescale })
    }
}

pub(super) fn read_track_id(track: &Mp4Box) -> Option<u32> {
    track.child(b"tkhd")?.field_after_dates()
}

/// Whether the first entry of `stsd` (8.5.2) has the type of a protected one (8.12).
pub(super) fn is_encrypted(stbl: &Mp4Box) -> bool {
    let Some(stsd) = stbl.child(b"stsd") else { return false };
    // The type follows `entry_count` and the entry's own size.
    matches!(stsd.data().get(12..16), Some(b"encv" | b"enca"))
}

// `stsz` (8.7.3.2) holds `sample_size` and `sample_count`. If the first is 0, an `entry_size` for
// each sample follows.

pub(super) fn read_sample_count(stbl: &Mp4Box) -> Option<u32> {
    stbl.child(b"stsz")?.u32_at(8)
}

pub(super) fn read_sizes(stsz: &Mp4Box, count: usize) -> Option<Vec<u32>> {
    let sample_size = stsz.u32_at(4)?;
    if sample_size != 0 {
        return Some(vec![sample_size; count]);
    }
    let (entry_sizes, _) = stsz.data().get(12..)?.as_chunks();
    Some(entry_sizes.get(..count)?.iter().map(|size| u32::from_be_bytes(*size)).collect())
}

/// One value for each sample, from a table whose entries are a `sample_count` and a value.
pub(super) fn expand_runs<'a>(table: &Mp4Box<'a>) -> Option<impl Iterator<Item = u32> + use<'a>> {
    let runs = table.entries()?;
    Some(runs.flat_map(|[sample_count, value]| std::iter::repeat_n(value, sample_count as usize)))
}

struct DecodingTimes {
    times: Vec<i64>,
    last_duration: i64,
}

impl DecodingTimes {
    /// Adds up the deltas of `stts` (8.6.1.2), from `start`.
    fn read(stts: &Mp4Box, count: usize, start: i64) -> Option<Self> {
        let mut times = Vec::with_capacity(count);
        let mut time = start;
        let mut last_duration = 0;
        for sample_delta in expand_runs(stts)?.take(count) {
            times.push(time);
            // Some muxers write a step backwards here, and FFmpeg has its own cure for that.
            last_duration = i32::try_from(sample_delta).ok()?.into();
            time += last_duration;
        }
        if times.len() == count { Some(Self { times, last_duration }) } else { None }
    }
}

/// Turns decoding times into composition times by `ctts` (8.6.1.3).
fn add_composition_offsets(ctts: &Mp4Box, times: &mut [i64]) -> Option<()> {
    let mut sample_offsets = expand_runs(ctts)?;
    for time in times {
        // Only version 1 has signed offsets, but muxers write them in version 0 as well.
        *time += i64::from(sample_offsets.next()? as i32);
    }
    Some(())
}

/// The packets that `stss` (8.6.2) lists. It counts samples from 1.
fn read_sync_samples(stss: &Mp4Box, count: usize) -> Option<Vec<u32>> {
    let entries = stss.entries()?;
    let mut packets = Vec::with_capacity(entries.len());
    let mut previous = 0;
    for [sample_number] in entries {
        if sample_number <= previous || sample_number as usize > count {
            return None;
        }
        packets.push(sample_number - 1);
        previous = sample_number;
    }
    Some(packets)
}

/// The offset of each sample. The samples of a chunk lie one after another, and each entry of `stsc`
/// (8.7.4) says how many the chunks hold from its `first_chunk` on, counting chunks from 1.
pub(super) fn read_offsets(stbl: &Mp4Box, sizes: &[u32]) -> Option<Vec<u64>> {
    let chunk_offsets = read_chunk_offsets(stbl)?;
    let mut runs = stbl.child(b"stsc")?.entries::<3>()?.peekable();
    let mut offsets = Vec::with_capacity(sizes.len());
    let mut samples_in_chunk = 0;
    for (chunk, mut offset) in (1..).zip(chunk_offsets) {
        while let Some([_first_chunk, samples_per_chunk, _sample_description_index]) =
            runs.next_if(|[first_chunk, ..]| *first_chunk <= chunk)
        {
            samples_in_chunk = samples_per_chunk as usize;
        }
        for &size in sizes[offsets.len()..].iter().take(samples_in_chunk) {
            offsets.push(offset);
            offset = offset.checked_add(size.into())?;
        }
    }
    if offsets.len() == sizes.len() { Some(offsets) } else { None }
}

/// Each `chunk_offset` of `stco`, or of `co64`, where they have 64 bits (8.7.5).
pub(super) fn read_chunk_offsets(stbl: &Mp4Box) -> Option<Vec<u64>> {
    if let Some(stco) = stbl.child(b"stco") {
        return Some(stco.entries()?.map(|[chunk_offset]| chunk_offset.into()).collect());
    }
    let co64 = stbl.child(b"co64")?;
    Some(co64.entries()?.map(|[high, low]| join_words(high, low)).collect())
}
