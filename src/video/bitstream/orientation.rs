//! The display orientation SEI message of H.264 (D.1.27) and HEVC (D.2.17).
//!
//! A stream may state it only once, so the first that turns or flips anything counts as a header.
//! It is kept as a unit of its own, in one fixed form, after all other headers. Thus every kind of
//! index has it, with no further read, and a cut carries it along.

use super::bits::BitReader;
use super::nal::HeaderUnits;
use super::sei::sei_messages;
use crate::media::Codec;

/// The message's `payloadType`.
const DISPLAY_ORIENTATION: u8 = 47;
/// Stand for the unit's type and id, so that it comes last.
const SORT_KEY: (u8, u32) = (u8::MAX, u32::MAX);
const RBSP_TRAILING_BITS: u8 = 0x80;

// In the payload's first three bytes: the cancel flag, the two flips, and then 16 bits of
// `anticlockwise_rotation`.
const CANCEL: u32 = 1 << 23;
const HOR_FLIP: u32 = 1 << 22;
const VER_FLIP: u32 = 1 << 21;
const ROTATION_SHIFT: u32 = 5;
const FLIPS_AND_ROTATION: u32 = CANCEL - (1 << ROTATION_SHIFT);

/// The header of a prefix SEI unit, and the last bits of a message that holds until further notice.
fn form(codec: Codec) -> (&'static [u8], u32) {
    if codec == Codec::Hevc { (&[39 << 1, 1], 0b11000) } else { (&[6], 0b01001) }
}

/// Takes in a prefix SEI unit. Returns whether that changed the headers.
pub(super) fn note_orientation(headers: &mut HeaderUnits, codec: Codec, sei: &[u8]) -> bool {
    let (unit_header, ending) = form(codec);
    let Some(fields) = sei.get(unit_header.len()..).and_then(find_message) else { return false };
    let (unit_type, id) = SORT_KEY;
    if fields & CANCEL != 0 || fields & FLIPS_AND_ROTATION == 0 || headers.contains(unit_type, id) {
        return false;
    }
    // The ending is never below 4, so nothing needs an escape.
    let [_, a, b, c] = (fields & FLIPS_AND_ROTATION | ending).to_be_bytes();
    let message = [DISPLAY_ORIENTATION, 3, a, b, c, RBSP_TRAILING_BITS];
    headers.insert(unit_type, id, &[unit_header, &message].concat())
}

/// The first three bytes of the message, if the unit's payload has one.
fn find_message(escaped: &[u8]) -> Option<u32> {
    for mut message in sei_messages(BitReader::escaped(escaped)) {
        if message.payload_type == u32::from(DISPLAY_ORIENTATION) && message.payload_size >= 3 {
            return message.payload.read(24);
        }
    }
    None
}

/// The rotating part of the display matrix that an inspector's headers state, by quarter turns.
pub(in crate::video) fn display_matrix(codec: Codec, headers: &[u8]) -> Option<[i32; 4]> {
    const ONE: i32 = 1 << 16;
    let &[ref before @ .., DISPLAY_ORIENTATION, 3, a, b, c, RBSP_TRAILING_BITS] = headers else {
        return None;
    };
    if !matches!(codec, Codec::H264 | Codec::Hevc) || !before.ends_with(form(codec).0) {
        return None;
    }
    let fields = u32::from_be_bytes([0, a, b, c]);
    // A whole turn is 2^16.
    let quarter_turns = ((fields >> ROTATION_SHIFT) + (1 << 13)) >> 14 & 3;
    let (cos, sin) = [(ONE, 0), (0, ONE), (-ONE, 0), (0, -ONE)][quarter_turns as usize];
    // The flips come first.
    let [across, down] = [HOR_FLIP, VER_FLIP].map(|flip| if fields & flip == 0 { 1 } else { -1 });
    Some([across * cos, -across * sin, down * sin, down * cos])
}
