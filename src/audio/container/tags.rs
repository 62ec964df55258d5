//! The tags that are put before and after sound: ID3v2, ID3v1, APE and Lyrics3.

use crate::base::Result;
use crate::blob::Blob;
use crate::media::cut_short;

const ID3V1_BYTES: u64 = 128;
/// An APE tag ends with a block of this size, and may begin with another.
const APE_BLOCK_BYTES: u64 = 32;
/// The length of any tag shows within this many of its first bytes.
pub(super) const HEADER_BYTES: usize = APE_BLOCK_BYTES as usize;
/// Bounds the reads for a file that is nothing but tags.
const MAX_TAGS: usize = 64;

/// The length of the tag that begins `data`, if one does.
pub(super) fn length(data: &[u8]) -> Option<u64> {
    match data {
        [b'I', b'D', b'3', 2..=4, _, flags, size @ ..] => {
            let size = size.get(..4)?.iter().fold(0, |sum, byte| sum << 7 | u64::from(byte & 127));
            let has_footer = flags & 0x10 != 0;
            Some(size + if has_footer { 20 } else { 10 })
        }
        [b'T', b'A', b'G', ..] => Some(ID3V1_BYTES),
        _ => Some(ape_block(data)?.0 + APE_BLOCK_BYTES),
    }
}

/// The size of an APE tag without its first block, and whether it has one.
fn ape_block(data: &[u8]) -> Option<(u64, bool)> {
    let (fields, _) = data.strip_prefix(b"APETAGEX")?.as_chunks();
    let [_version, size, _items, flags, ..] = fields else { return None };
    Some((u32::from_le_bytes(*size).into(), u32::from_le_bytes(*flags) >> 31 == 1))
}

/// The offset after the ID3v2 tags at a file's start, which is `head`.
pub(in crate::audio) fn start_of_sound(file: &Blob, head: &[u8]) -> Result<u64> {
    let mut start = 0;
    let mut next = head[..head.len().min(HEADER_BYTES)].to_vec();
    for _ in 0..MAX_TAGS {
        let Some(length) = length(&next).filter(|_| next.starts_with(b"ID3")) else { break };
        start += length;
        if start > file.len() {
            return Err(cut_short(file.len(), start));
        }
        next = file.read(start..file.len().min(start + HEADER_BYTES as u64))?.to_vec();
    }
    Ok(start)
}

/// The offset before the tags at a file's end. It is not before `start`.
pub(super) fn end_of_sound(file: &Blob, start: u64) -> Result<u64> {
    let mut end = file.len();
    for _ in 0..MAX_TAGS {
        let tail = file.read(end.saturating_sub(ID3V1_BYTES).max(start)..end)?;
        match length_from_end(&tail) {
            Some(length @ 1..) if length <= end - start => end -= length,
            _ => break,
        }
    }
    Ok(end)
}

/// The length of the tag that ends `tail`, if one does.
fn length_from_end(tail: &[u8]) -> Option<u64> {
    if let Some((size, has_header)) = tail.last_chunk::<HEADER_BYTES>().and_then(|it| ape_block(it))
    {
        return Some(size + if has_header { APE_BLOCK_BYTES } else { 0 });
    }
    if let Some(lyrics) = tail.strip_suffix(b"LYRICS200") {
        let size: u32 = str::from_utf8(lyrics.last_chunk::<6>()?).ok()?.parse().ok()?;
        return Some(u64::from(size) + 15);
    }
    let is_id3v1 = tail.len() as u64 == ID3V1_BYTES && tail.starts_with(b"TAG");
    if is_id3v1 { Some(ID3V1_BYTES) } else { None }
}
