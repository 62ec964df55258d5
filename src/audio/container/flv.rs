//! Whether FFmpeg's demuxer has given all the sound of an FLV file.
//!
//! It steps over a damaged tag with no error, and one packet is too short to show as a gap in the
//! times. But the tags form a chain, and their headers tell how many bytes of sound there are. Each
//! tag has a header, a body, and then its own size (Adobe's FLV specification 10.1, annex E).

use super::cursor::Cursor;
use crate::audio::packets::fetch_bytes;
use crate::base::{Cancel, Result, big_endian};
use crate::blob::Blob;

const HEADER_BYTES: u64 = 11;
const SIZE_BYTES: u64 = 4;
const SOUND_TAG: u8 = 8;
/// Pictures, and the two encodings of script data.
const OTHER_TAGS: [u8; 3] = [9, 15, 18];
/// Values of `SoundFormat`. Enhanced FLV has longer headers, and may have several tracks.
const ENHANCED: u8 = 9;
const AAC: u8 = 10;

/// Whether the tags show more sound than `demuxed` bytes, or their chain breaks within a whole file.
pub(in crate::audio) fn has_lost_sound(file: &Blob, demuxed: u64, cancel: &Cancel) -> Result<bool> {
    let mut cursor = Cursor::new(file, file.len(), fetch_bytes(file));
    let mut offset = big_endian(cursor.at(5, 4)?) + SIZE_BYTES;
    let mut stored = 0;
    while offset < file.len() {
        cancel.check()?;
        let tag = cursor.at(offset, HEADER_BYTES as usize + 2)?;
        let Some((kind, size)) = read_header(tag) else { break };
        if offset + HEADER_BYTES + size > file.len() {
            break;
        }
        if kind == SOUND_TAG && size > 1 {
            stored += match tag[HEADER_BYTES as usize..] {
                [format, _] if format >> 4 == ENHANCED => return Ok(false),
                // This is the codec's set-up.
                [format, 0] if format >> 4 == AAC => 0,
                [format, _] if format >> 4 == AAC => size - 2,
                _ => size - 1,
            };
        }
        offset += HEADER_BYTES + size + SIZE_BYTES;
    }
    Ok(demuxed < stored || offset < file.len() && ends_with_tag(&mut cursor, file.len())?)
}

/// A recording that was cut off does not.
fn ends_with_tag(cursor: &mut Cursor, len: u64) -> Result<bool> {
    let end = len.saturating_sub(SIZE_BYTES);
    let stated = big_endian(cursor.at(end, SIZE_BYTES as usize)?);
    let Some(start) = end.checked_sub(stated) else { return Ok(false) };
    Ok(HEADER_BYTES + big_endian(cursor.at(start + 1, 3)?) == stated)
}

/// The kind of the tag that begins `data` and the size of its body, if a tag does.
fn read_header(data: &[u8]) -> Option<(u8, u64)> {
    let (kind, size) = (data.first()? & 0x1F, big_endian(data.get(1..4)?));
    if kind == SOUND_TAG || OTHER_TAGS.contains(&kind) { Some((kind, size)) } else { None }
}
