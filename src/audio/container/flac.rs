//! FLAC files, in which each frame states its place, so that a search finds it without an index.
//!
//! A frame does not state its length, and its sync code can occur inside another frame. So bytes
//! count as a frame only if its header's checksum is right, the next header goes on from it, and the
//! checksum of all that lies between them is right too. Opening finds the first and the last frame,
//! which give the length and show whether the file is whole.

use std::ops::Range;

use memchr::memmem;

use super::cursor::Cursor;
use super::tags;
use crate::audio::codec::flac::{FrameDecoder, FrameHeader, crc16};
use crate::audio::packets::fetch_bytes;
use crate::audio::sink::Sink;
use crate::audio::timeline::Timeline;
use crate::audio::track::{AudioTrack, Format, Samples, Source};
use crate::base::{Error, Result, big_endian};
use crate::blob::Blob;
use crate::media::cut_short;

const STREAMINFO_BYTES: usize = 34;
const MAX_HEADER_BYTES: usize = 16;
const MAX_METADATA_BLOCKS: usize = 1 << 16;
/// A search reads this much at a time, and ends once it is this close.
const PROBE_BYTES: usize = 32 << 10;
/// How many false headers a search steps over.
const MAX_FALSE_HEADERS: usize = 64;
/// Some encoders that write to a pipe add their final header to the end.
const MAX_TRAILER_BYTES: usize = 256;

struct Flac {
    streaminfo: [u8; STREAMINFO_BYTES],
    format: Format,
    /// Where the frames lie.
    frames: Range<u64>,
    first: FrameHeader,
    /// The samples of all frames.
    len: u64,
    max_frame_bytes: usize,
}

/// Where a frame begins, in the file and among the samples.
#[derive(Clone, Copy)]
struct Place {
    offset: u64,
    position: u64,
}

/// The file's signature is at `start`. `None` if its samples have too many bits for our decoder.
pub(in crate::audio) fn open(file: &Blob, start: u64) -> Result<Option<AudioTrack>> {
    let damaged = || Error::corrupt("the FLAC header is damaged or truncated");
    let mut cursor = Cursor::new(file, file.len(), 4096);
    let streaminfo = cursor.at(start + 8, STREAMINFO_BYTES)?;
    let streaminfo: [u8; STREAMINFO_BYTES] = streaminfo.try_into().map_err(|_| damaged())?;
    let number = |bytes: Range<usize>| big_endian(&streaminfo[bytes]);
    let facts = number(10..18);
    let format = Format::new((facts >> 44) as u32, (facts >> 41 & 7) as usize + 1)?;
    let (bits, promised) = ((facts >> 36 & 31) as usize + 1, facts & 0xF_FFFF_FFFF);
    if bits == 32 {
        return Ok(None);
    }

    let mut offset = start + 4;
    for _ in 0..MAX_METADATA_BLOCKS {
        let &[kind, a, b, c] = cursor.at(offset, 4)? else { return Err(damaged()) };
        offset += 4 + u64::from(u32::from_be_bytes([0, a, b, c]));
        if kind & 0x80 != 0 {
            break;
        }
    }
    if offset > file.len() {
        return Err(cut_short(file.len(), offset));
    }
    let frames = offset..tags::end_of_sound(file, offset)?;
    let first = match FrameHeader::read(cursor.at(offset, MAX_HEADER_BYTES)?) {
        Some(first) if first.channels == format.channels => first,
        None if frames.is_empty() && promised == 0 => {
            FrameHeader { number: 0, is_variable: false, samples: 0, form: 0, channels: 0 }
        }
        _ => return Err(Error::corrupt("the FLAC file's first frame is damaged or missing")),
    };
    // Twice what the samples take unpacked, unless the header says more.
    let unpacked = number(2..4) as usize * format.channels * (bits / 8 + 1);
    let max_frame_bytes = (2 * unpacked + 1024).max(number(7..10) as usize + 1024);
    let mut flac = Flac { streaminfo, format, frames, first, len: 0, max_frame_bytes };

    flac.len = if flac.frames.is_empty() { 0 } else { flac.find_len(file)? };
    if flac.len < promised {
        return Err(Error::corrupt(format!(
            "the file is truncated: it has {} samples, but its header promises {promised}",
            flac.len
        )));
    }
    let timeline = Timeline::plain(0..flac.len);
    Ok(Some(AudioTrack::new(Source::single(file, "flac", "flac"), format, timeline, flac)))
}

impl Flac {
    fn sync_code(&self) -> [u8; 2] {
        [0xFF, 0xF8 | u8::from(self.first.is_variable)]
    }

    /// The positions of the frame whose header begins `data`, if it is one of this stream.
    fn positions(&self, data: &[u8]) -> Option<Range<u64>> {
        let header = FrameHeader::read(data).filter(|header| header.form == self.first.form)?;
        let step = if self.first.is_variable { 1 } else { u64::from(self.first.samples) };
        let start = header.number.checked_sub(self.first.number)? * step;
        Some(start..start + u64::from(header.samples))
    }

    /// Where the last frame's samples end.
    fn find_len(&self, file: &Blob) -> Result<u64> {
        let mut cursor = Cursor::new(file, self.frames.end, 0);
        for reach in [PROBE_BYTES, self.max_frame_bytes] {
            let start = self.frames.end.saturating_sub(reach as u64).max(self.frames.start);
            let tail = cursor.at(start, reach)?;
            let sync_code = self.sync_code();
            let headers = memmem::rfind_iter(tail, &sync_code)
                .filter_map(|at| Some((at, self.positions(&tail[at..])?)));
            for (at, positions) in headers.take(MAX_FALSE_HEADERS) {
                if last_frame_length(&tail[at..]).is_some() {
                    return Ok(positions.end);
                }
            }
        }
        Err(Error::corrupt("the file is truncated or damaged: it does not end with a whole frame"))
    }

    /// The length and the positions of the frame at an offset, if a whole one is there.
    fn frame_at(&self, cursor: &mut Cursor, offset: u64) -> Result<Option<(usize, Range<u64>)>> {
        let Some(positions) = self.positions(cursor.at(offset, MAX_HEADER_BYTES)?) else {
            return Ok(None);
        };
        let sync_code = self.sync_code();
        for reach in [PROBE_BYTES / 2, 4 * PROBE_BYTES, self.max_frame_bytes] {
            let data = cursor.at(offset, reach)?;
            if positions.end >= self.len {
                let is_all = offset + data.len() as u64 == self.frames.end;
                if is_all && positions.end == self.len {
                    return Ok(last_frame_length(data).map(|length| (length, positions)));
                }
                continue;
            }
            let (mut crc, mut checked) = (0, 0);
            for at in memmem::find_iter(data, &sync_code) {
                if self.positions(&data[at..]).is_some_and(|next| next.start == positions.end) {
                    (crc, checked) = (crc16(crc, &data[checked..at]), at);
                    if crc == 0 {
                        return Ok(Some((at, positions)));
                    }
                }
            }
        }
        Ok(None)
    }

    /// The first whole frame that begins within some offsets, and near their start.
    fn first_frame(&self, cursor: &mut Cursor, offsets: Range<u64>) -> Result<Option<Place>> {
        let end = offsets.end.min(offsets.start + self.max_frame_bytes as u64);
        let mut offset = offsets.start;
        let mut false_headers = 0;
        while offset < end && false_headers < MAX_FALSE_HEADERS {
            let data = cursor.at(offset, 4096)?;
            let Some(at) = memmem::find(data, &self.sync_code()) else {
                offset += 4095;
                continue;
            };
            offset += at as u64;
            if offset < end && self.positions(cursor.at(offset, MAX_HEADER_BYTES)?).is_some() {
                if let Some((_, positions)) = self.frame_at(cursor, offset)? {
                    return Ok(Some(Place { offset, position: positions.start }));
                }
                false_headers += 1;
            }
            offset += 1;
        }
        Ok(None)
    }

    /// A frame that begins at a position, or shortly before it.
    fn seek(&self, file: &Blob, position: u64) -> Result<Place> {
        let mut cursor = Cursor::new(file, self.frames.end, PROBE_BYTES as u64);
        let mut low = Place { offset: self.frames.start, position: 0 };
        let mut high = Place { offset: self.frames.end, position: self.len };
        for round in 0.. {
            let span = high.offset.saturating_sub(low.offset);
            let is_near = position - low.position < 2 * u64::from(self.first.samples);
            if is_near || span <= 2 * PROBE_BYTES as u64 {
                break;
            }
            // Guessing from the rate is quick, and halving bounds the rounds where the rate is uneven.
            let share = (position - low.position) as f64 / (high.position - low.position) as f64;
            let ahead = if round % 3 == 2 { span / 2 } else { (span as f64 * share) as u64 };
            let ahead = ahead.saturating_sub(PROBE_BYTES as u64 / 2);
            if ahead <= PROBE_BYTES as u64 / 2 && round % 3 != 2 {
                continue;
            }
            let guess = low.offset + ahead;
            match self.first_frame(&mut cursor, guess..high.offset)? {
                Some(found) if found.position <= position => low = found,
                Some(found) => high = Place { offset: guess, ..found },
                None => high.offset = guess,
            }
        }
        Ok(low)
    }
}

/// The length of the frame that begins `rest`, if nothing but a short trailer follows it.
fn last_frame_length(rest: &[u8]) -> Option<usize> {
    let mut length = rest.len().saturating_sub(MAX_TRAILER_BYTES).max(1);
    let mut crc = crc16(0, rest.get(..length)?);
    while crc != 0 {
        crc = crc16(crc, rest.get(length..=length)?);
        length += 1;
    }
    // The decoder stops at the frame's end, also if the checksum was right early by chance.
    Some(rest.len())
}

impl Samples for Flac {
    fn decode(&self, file: &Blob, wanted: Range<u64>, sink: &mut Sink) -> Result<()> {
        let Place { mut offset, mut position } = self.seek(file, wanted.start)?;
        let mut chunk = fetch_bytes(file);
        if file.is_remote() {
            let share = (wanted.end - position) as f64 / self.len as f64;
            let likely = ((self.frames.end - self.frames.start) as f64 * share) as u64;
            // A second request costs less than fetching much that is not needed.
            chunk = chunk.min(likely / 2 + likely / 16 + PROBE_BYTES as u64);
        }
        let mut cursor = Cursor::new(file, self.frames.end, chunk);
        let mut decoder = FrameDecoder::new(&self.streaminfo)?;
        let mut planes = vec![Vec::new(); self.format.channels];
        while position < wanted.end {
            let damaged = || self.format.damaged_at(position);
            let frame = self.frame_at(&mut cursor, offset)?;
            let (length, positions) = frame.ok_or_else(|| Error::corrupt(damaged()))?;
            if positions.end > wanted.start {
                let decoded = decoder.decode(cursor.at(offset, length)?, &mut planes);
                decoded.map_err(|error| error.during(damaged()))?;
                sink.push(&planes, position, &wanted)?;
            }
            (offset, position) = (offset + length as u64, positions.end);
        }
        Ok(())
    }
}
