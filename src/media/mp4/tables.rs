//! A track's sample tables, expanded to one entry a packet.

use std::ops::Range;

use super::boxes::{Movie, Node};
use crate::base::{Error, Limit, Limits, Result};

/// All lists are in decoding order.
pub(crate) struct SampleTables {
    pub(crate) offsets: Vec<u64>,
    pub(crate) sizes: Vec<u32>,
    /// Presentation times, with the edit list applied.
    pub(crate) times: Vec<i64>,
    /// The times that the edit list shows.
    pub(crate) shown: Range<i64>,
    pub(crate) last_duration: i64,
    /// `None` if the file calls every packet a key frame.
    pub(crate) keys: Option<Vec<u32>>,
    pub(crate) ticks_per_second: u32,
}

fn word(data: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*data.get(at..)?.first_chunk()?))
}

/// The field after the creation and modification times of `mvhd`, `tkhd` or `mdhd`.
fn field_after_dates(node: &Node) -> Option<u32> {
    word(node.data(), if *node.data().first()? == 1 { 20 } else { 12 })
}

/// The rows of a box that holds a version, a count and then rows of `N` words.
fn rows<'a, const N: usize>(
    node: &Node<'a>,
) -> Option<impl ExactSizeIterator<Item = [u32; N]> + use<'a, N>> {
    let count = word(node.data(), 4)? as usize;
    let words = node.data()[8..].as_chunks::<4>().0.as_chunks::<N>().0.get(..count)?;
    Some(words.iter().map(|row| row.map(u32::from_be_bytes)))
}

fn wide(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// Expands rows of (count, value).
fn runs<'a>(node: &Node<'a>) -> Option<impl Iterator<Item = u32> + use<'a>> {
    Some(rows(node)?.flat_map(|[count, value]| std::iter::repeat_n(value, count as usize)))
}

impl SampleTables {
    /// `None` if the track uses something that only FFmpeg's demuxer should interpret.
    pub(crate) fn read(movie: &Movie, track_id: u32, limits: &Limits) -> Result<Option<Self>> {
        let has_id = |track: &Node| {
            track.find(&[b"tkhd"]).and_then(|n| field_after_dates(&n)) == Some(track_id)
        };
        let mut tracks = movie.tracks().filter(has_id);
        let (Some(track), None) = (tracks.next(), tracks.next()) else { return Ok(None) };
        let part = |kind| track.sample_table()?.find(&[kind]);
        if part(b"stsd").is_some_and(|node| node.data().get(12..16) == Some(b"encv")) {
            return Err(Error::unsupported("the video is encrypted"));
        }
        let Some(count) = part(b"stsz").and_then(|node| word(node.data(), 8)) else {
            return Ok(None);
        };
        limits.check(Limit::VideoFrames, count.into(), "the number of frames")?;
        Ok(Self::expand(movie, &track, count as usize))
    }

    fn expand(movie: &Movie, track: &Node, count: usize) -> Option<Self> {
        let table = track.sample_table()?;
        let part = |kind| table.find(&[kind]);
        if count == 0 || word(part(b"stsd")?.data(), 4)? != 1 {
            return None;
        }
        let ticks_per_second =
            field_after_dates(&track.find(&[b"mdia", b"mdhd"])?).filter(|ticks| *ticks > 0)?;
        let (shift, shown) = read_edit(movie, track, ticks_per_second)?;

        let sizes = part(b"stsz")?.data();
        let sizes: Vec<u32> = match word(sizes, 4)? {
            0 => sizes[12..]
                .as_chunks()
                .0
                .get(..count)?
                .iter()
                .map(|size| u32::from_be_bytes(*size))
                .collect(),
            size => vec![size; count],
        };

        let (mut clock, mut last_duration) = (shift, 0);
        let mut times = Vec::with_capacity(count);
        for duration in runs(&part(b"stts")?)?.take(count) {
            times.push(clock);
            // Some muxers write a step backwards here, and FFmpeg has its own cure for that.
            last_duration = i32::try_from(duration).ok()?.into();
            clock += last_duration;
        }
        if let Some(node) = part(b"ctts") {
            let mut offsets = runs(&node)?;
            for time in &mut times {
                *time += i64::from(offsets.next()? as i32);
            }
        }

        let keys = match part(b"stss") {
            Some(node) => Some(
                rows(&node)?.map(|[number]| number.checked_sub(1)).collect::<Option<Vec<_>>>()?,
            ),
            None => None,
        };
        let keys_valid = |keys: &Vec<u32>| {
            keys.is_sorted_by(|a, b| a < b) && keys.last() < Some(&(count as u32))
        };
        let offsets = read_offsets(&table, &sizes)?;
        (times.len() == count && keys.iter().all(keys_valid)).then_some(Self {
            offsets,
            sizes,
            times,
            shown,
            last_duration,
            keys,
            ticks_per_second,
        })
    }
}

fn read_offsets(table: &Node, sizes: &[u32]) -> Option<Vec<u64>> {
    let chunks: Vec<u64> = match table.find(&[b"stco"]) {
        Some(node) => rows(&node)?.map(|[offset]| offset.into()).collect(),
        None => rows(&table.find(&[b"co64"])?)?.map(|[high, low]| wide(high, low)).collect(),
    };
    let mut layouts = rows::<3>(&table.find(&[b"stsc"])?)?.peekable();
    let (mut offsets, mut per_chunk) = (Vec::with_capacity(sizes.len()), 0);
    for (mut offset, number) in chunks.into_iter().zip(1..) {
        while let Some([_, count, _]) = layouts.next_if(|[first_chunk, ..]| *first_chunk <= number)
        {
            per_chunk = count as usize;
        }
        for &size in sizes[offsets.len()..].iter().take(per_chunk) {
            offsets.push(offset);
            offset = offset.checked_add(size.into())?;
        }
    }
    (offsets.len() == sizes.len()).then_some(offsets)
}

/// What to add to media times, and which of the sums are shown, for a pause and then one span.
fn read_edit(movie: &Movie, track: &Node, ticks_per_second: u32) -> Option<(i64, Range<i64>)> {
    const PAUSE: i64 = -1;
    const NORMAL_SPEED: u32 = 1 << 16;
    const LONGEST: u64 = 1 << 60;
    let everything = Some((0, i64::MIN..i64::MAX));
    let Some(list) = track.find(&[b"edts", b"elst"]) else { return everything };
    let edits: Vec<(u64, i64, u32)> = match list.data().first()? {
        1 => {
            rows(&list)?.map(|[a, b, c, d, speed]| (wide(a, b), wide(c, d) as i64, speed)).collect()
        }
        _ => rows(&list)?
            .map(|[length, start, speed]| (length.into(), (start as i32).into(), speed))
            .collect(),
    };
    let (pause, length, start) = match edits[..] {
        [] => return everything,
        [(length, start, NORMAL_SPEED)] => (0, length, start),
        [(pause, PAUSE, _), (length, start, NORMAL_SPEED)] => (pause, length, start),
        _ => return None,
    };
    let scale = u128::from(field_after_dates(&movie.root().find(&[b"mvhd"])?)?);
    let ticks = |length: u64| {
        let rounded =
            (u128::from(length) * u128::from(ticks_per_second) + scale / 2).checked_div(scale)?;
        (rounded < LONGEST.into()).then_some(rounded as i64)
    };
    let (pause, length) = (ticks(pause)?, ticks(length)?);
    ((0..LONGEST as i64).contains(&start) && length > 0)
        .then(|| (pause - start, pause..pause + length))
}
