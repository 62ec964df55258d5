//! WAV and RF64 files of PCM, in which a sample's offset follows from its number.

use std::ops::Range;

use super::cursor::Cursor;
use super::{HEAD_BYTES, tags};
use crate::audio::codec::pcm::Pcm;
use crate::audio::packets::fetch_bytes;
use crate::audio::sink::Sink;
use crate::audio::timeline::Timeline;
use crate::audio::track::{AudioTrack, Format, Samples, Source};
use crate::base::{Error, Result, little_endian};
use crate::blob::Blob;
use crate::media::{CodecParameters, cut_short};

/// Chunks are looked for this many bytes at a time.
const HEADER_CHUNK_BYTES: u64 = 4096;
/// The longest `fmt ` chunk that matters, which is that of `WAVE_FORMAT_EXTENSIBLE`.
const FORMAT_BYTES: usize = 40;
const MAX_CHUNKS: usize = 1 << 16;
/// This many bytes are converted at a time, so that the floats stay in the processor's cache.
const BLOCK_BYTES: usize = 8 << 10;

struct Wav {
    pcm: Pcm,
    channels: usize,
    /// The bytes of one sample of all channels.
    block_align: usize,
    data_offset: u64,
}

struct Chunks {
    /// The body of the `fmt ` chunk.
    description: Vec<u8>,
    data: Range<u64>,
    /// What the `fact` chunk states.
    samples: Option<u64>,
}

/// The file's header is at `start`. `None` if its samples are not PCM, which leaves it to FFmpeg.
pub(in crate::audio) fn open(file: &Blob, start: u64) -> Result<Option<AudioTrack>> {
    let Some(chunks) = read_chunks(file, start)? else { return Ok(None) };
    open_data(file, &chunks.description, chunks.data)
}

/// The samples that fill up the last block of ADPCM, in a file whose blocks hold `stored` in all.
///
/// Programs often misstate the length, so it counts only if it lies in that block. libsndfile divides
/// it by the channels.
pub(super) fn block_padding(file: &Blob, codec: &CodecParameters, stored: u64) -> Result<u64> {
    let start = tags::start_of_sound(file, &file.head(HEAD_BYTES)?)?;
    let Some(Chunks { description, samples: Some(stated), .. }) = read_chunks(file, start)? else {
        return Ok(0);
    };
    let block = codec.samples_in(field(&description, 12, 2) as usize).unwrap_or(0) as u64;
    let is_divided = stored.checked_div(field(&description, 2, 2)) == Some(stated);
    let padding = stored.saturating_sub(stated);
    Ok(if stated > 0 && padding < block && !is_divided { padding } else { 0 })
}

/// `None` for a kind of WAV that only FFmpeg reads.
fn read_chunks(file: &Blob, start: u64) -> Result<Option<Chunks>> {
    let mut cursor = Cursor::new(file, file.len(), HEADER_CHUNK_BYTES);
    let header = cursor.at(start, 8)?;
    if !matches!(header.get(..4), Some(b"RIFF" | b"RF64" | b"BW64")) {
        return Ok(None);
    }
    let riff_size = field(header, 4, 4);

    let (mut description, mut data, mut wide_size, mut samples) = (None, None, None, None);
    let mut offset = start + 12;
    for _ in 0..MAX_CHUNKS {
        let chunk = cursor.at(offset, 8 + FORMAT_BYTES)?;
        let Some((header, body)) = chunk.split_first_chunk::<8>() else { break };
        let mut size = field(header, 4, 4);
        offset += 8;
        match &header[..4] {
            b"fmt " => description = Some(body[..body.len().min(size as usize)].to_vec()),
            b"ds64" => wide_size = Some(field(body, 8, 8)),
            b"fact" if size >= 4 => samples = Some(field(body, 0, 4)),
            b"data" => {
                let available = file.len() - offset;
                // What writes to a pipe cannot go back to fill the sizes in.
                let is_last = start + 8 + riff_size <= offset || is_placeholder(riff_size as u32);
                size = match wide_size {
                    Some(0 | u64::MAX) => available,
                    Some(wide_size) => wide_size,
                    None if size == 0 && is_last => available,
                    None if size == u64::from(u32::MAX) => available,
                    None if is_placeholder(size as u32) => size.min(available),
                    None => size,
                };
                if size > available {
                    return Err(cut_short(file.len(), offset.saturating_add(size)));
                }
                data = Some(offset..offset + size);
            }
            _ => {}
        }
        if let Some(data) = data.clone()
            && let Some(description) = description.take()
        {
            return Ok(Some(Chunks { description, data, samples }));
        }
        offset += size + size % 2;
    }
    Err(Error::corrupt(
        "the WAV header is damaged or truncated: it lacks the format or the samples",
    ))
}

/// Whether a size is one that programs write in place of a size that they do not know yet.
pub(super) fn is_placeholder(size: u32) -> bool {
    (0x7F00_0000..=0x8000_0100).contains(&size) || size >= 0xFFFF_FF00
}

fn open_data(file: &Blob, description: &[u8], data: Range<u64>) -> Result<Option<AudioTrack>> {
    const EXTENSIBLE: u64 = 0xFFFE;
    let format = Format::new(field(description, 4, 4) as u32, field(description, 2, 2) as usize)?;
    let tag = match field(description, 0, 2) {
        EXTENSIBLE => field(description, 24, 2),
        tag => tag,
    };
    let mut bytes = field(description, 14, 2).div_ceil(8) as usize;
    // Some programs put 24 bits into four bytes, and say so only by the size of a block.
    if bytes == 3 && field(description, 12, 2) as usize == 4 * format.channels {
        return Ok(None);
    }
    let pcm = match (tag, bytes) {
        (1, 1) => Pcm::U8,
        (1, 2) => Pcm::I16,
        (1, 3) => Pcm::I24,
        (1, 4) => Pcm::I32,
        (3, 4) => Pcm::F32,
        (3, 8) => Pcm::F64,
        (6, 1) => Pcm::ALaw,
        (7, 1) => Pcm::MuLaw,
        _ => return Ok(None),
    };
    bytes *= format.channels;
    let timeline = Timeline::plain(0..(data.end - data.start) / bytes as u64);
    let wav = Wav { pcm, channels: format.channels, block_align: bytes, data_offset: data.start };
    Ok(Some(AudioTrack::new(Source::single(file, "wav", pcm.name()), format, timeline, wav)))
}

/// A number with its low byte first. What lies past the end of `data` counts as zeros.
fn field(data: &[u8], offset: usize, bytes: usize) -> u64 {
    little_endian(data.iter().skip(offset).take(bytes))
}

impl Samples for Wav {
    fn decode(&self, file: &Blob, positions: Range<u64>, sink: &mut Sink) -> Result<()> {
        let offset = |position: u64| self.data_offset + position * self.block_align as u64;
        let mut cursor = Cursor::new(file, offset(positions.end), fetch_bytes(file));
        let mut planes = vec![Vec::new(); self.channels];
        let step = BLOCK_BYTES.div_ceil(self.block_align);
        for position in positions.clone().step_by(step) {
            self.pcm.decode(cursor.at(offset(position), step * self.block_align)?, &mut planes);
            sink.push(&planes, position, &positions)?;
        }
        Ok(())
    }
}
