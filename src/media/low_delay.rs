//! Making the headers of MPEG-2 and MPEG-4 part 2 announce the B pictures that a stream has.
//!
//! A decoder that expects none gives each picture out at once. When B pictures come after all, it
//! has given the picture that follows them too early, and may give it again. No option of FFmpeg
//! overrules the headers, so the bits that say so are changed in the decoder's copy of a packet.

use super::codec::Codec;

/// Changes the headers that stand before the first picture of a packet.
pub(super) fn announce_b_pictures(codec: Codec, packet: &mut [u8]) {
    let mut start = 0;
    while let Some(offset) = memchr::memmem::find(&packet[start..], &[0, 0, 1]) {
        start += offset + 3;
        match (codec, &mut packet[start..]) {
            // `sequence_extension()` (ISO/IEC 13818-2, 6.2.2.3), whose bit 40 is `low_delay`.
            (Codec::Mpeg2, [0xB5, 0x10..=0x1F, _, _, _, _, byte, ..]) => *byte &= 0x7F,
            (Codec::Mpeg4, [0x20..=0x2F, layer @ ..]) => {
                if let Some(bytes) = layer.first_chunk_mut() {
                    *bytes = with_delay(u64::from_be_bytes(*bytes)).to_be_bytes();
                }
            }
            // The start codes of pictures.
            (Codec::Mpeg2, [0x00, ..]) | (Codec::Mpeg4, [0xB6, ..]) => return,
            _ => {}
        }
    }
}

/// For the first 64 bits of a `VideoObjectLayer()` (ISO/IEC 14496-2, 6.2.3).
fn with_delay(bits: u64) -> u64 {
    const EXTENDED_PAR: u64 = 15;
    /// The types for which FFmpeg assumes low delay: none, Simple and Advanced Simple.
    const UNDELAYED_TYPES: [u64; 3] = [0, 1, 17];
    const CORE_TYPE: u64 = 3;
    let field = |start: u32, len: u32| bits << start >> (64 - len);
    let replaced =
        |start: u32, len: u32, value: u64| bits ^ (field(start, len) ^ value) << (64 - start - len);

    let video_object_type_indication = field(1, 8);
    let is_object_layer_identifier = field(9, 1) == 1;
    let mut at = if is_object_layer_identifier { 17 } else { 10 };
    let aspect_ratio_info = field(at, 4);
    at += if aspect_ratio_info == EXTENDED_PAR { 20 } else { 4 };
    let vol_control_parameters = field(at, 1) == 1;
    if vol_control_parameters {
        // `low_delay` follows two bits of `chroma_format`.
        replaced(at + 3, 1, 0)
    } else if UNDELAYED_TYPES.contains(&video_object_type_indication) {
        replaced(1, 8, CORE_TYPE)
    } else {
        bits
    }
}
