//! What the headers of VP8 and VP9 packets say.
//!
//! Their first bits tell a key frame, and a frame that is decoded but not shown. Packets are never
//! reordered. Every frame adapts probabilities that later ones use, so none is disposable.

use super::bits::BitReader;
use super::{Inspector, PacketInfo, Skim};

pub(super) struct Vp8Inspector;

impl Inspector for Vp8Inspector {
    /// Reads the frame tag (RFC 6386, 9.1). From the lowest bit up it holds `key_frame`, three bits
    /// of `version`, `show_frame`, and nineteen bits of `first_part_size`.
    fn inspect(&mut self, packet: &[u8]) -> PacketInfo {
        const START_CODE: &[u8] = &[0x9D, 0x01, 0x2A];
        let [tag, _, _, rest @ ..] = packet else { return PacketInfo::damaged() };
        let is_key = tag & 1 == 0;
        let show_frame = tag & 0x10 != 0;
        if is_key && !rest.starts_with(START_CODE) {
            return PacketInfo::damaged();
        }
        PacketInfo { hidden: !show_frame, ..PacketInfo::key(is_key) }
    }

    fn may_hide(&self) -> bool {
        true
    }
}

pub(super) struct Vp9Inspector;

impl Inspector for Vp9Inspector {
    fn inspect(&mut self, packet: &[u8]) -> PacketInfo {
        let frames = split_superframe(packet).unwrap_or_else(|| vec![packet]);
        let mut starts_with_key = false;
        let mut shown = 0;
        for (index, frame) in frames.into_iter().enumerate() {
            let Some(header) = Vp9FrameHeader::read(frame) else { return PacketInfo::damaged() };
            starts_with_key |= index == 0 && header.is_key;
            shown += u32::from(header.is_shown);
        }
        PacketInfo { hidden: shown == 0, irregular: shown > 1, ..PacketInfo::key(starts_with_key) }
    }

    /// Only the end of a packet tells whether a shown frame follows a hidden one.
    fn skim(&self, packet: &[u8], is_whole: bool) -> Skim {
        let begins_hidden = Vp9FrameHeader::read(packet).is_some_and(|header| !header.is_shown);
        if begins_hidden && is_whole { Skim::default() } else { Skim::PICTURE }
    }

    fn may_hide(&self) -> bool {
        true
    }
}

struct Vp9FrameHeader {
    is_key: bool,
    is_shown: bool,
}

impl Vp9FrameHeader {
    /// `uncompressed_header()` (VP9 6.2).
    fn read(frame: &[u8]) -> Option<Self> {
        const KEY_FRAME: u32 = 0;
        let mut bits = BitReader::new(frame);
        let frame_marker = bits.read(2)?;
        if frame_marker != 2 {
            return None;
        }
        let profile_low_bit = bits.flag()?;
        let profile_high_bit = bits.flag()?;
        if profile_low_bit && profile_high_bit {
            bits.skip(1)?; // reserved_zero
        }
        let show_existing_frame = bits.flag()?;
        if show_existing_frame {
            return Some(Self { is_key: false, is_shown: true });
        }
        let frame_type = bits.read(1)?;
        let show_frame = bits.flag()?;
        Some(Self { is_key: frame_type == KEY_FRAME, is_shown: show_frame })
    }
}

/// The frames of a packet that ends with a `superframe_index()` (VP9 Annex B), which is a header
/// byte, the `frame_sizes` in little-endian order, and the same byte again.
fn split_superframe(packet: &[u8]) -> Option<Vec<&[u8]>> {
    let header = *packet.last()?;
    let superframe_marker = header >> 5;
    let bytes_per_framesize_minus_1 = usize::from(header >> 3 & 3);
    let frames_in_superframe_minus_1 = usize::from(header & 7);
    if superframe_marker != 0b110 {
        return None;
    }
    let size_bytes = bytes_per_framesize_minus_1 + 1;
    let count = frames_in_superframe_minus_1 + 1;
    let (mut rest, index) = packet.split_at(packet.len().checked_sub(2 + count * size_bytes)?);
    let frame_sizes = index.strip_prefix(&[header])?.chunks_exact(size_bytes).take(count);
    let mut frames = Vec::with_capacity(count);
    for field in frame_sizes {
        let mut size = [0; 4];
        size[..size_bytes].copy_from_slice(field);
        frames.push(rest.split_off(..u32::from_le_bytes(size) as usize)?);
    }
    Some(frames)
}

#[cfg(test)]
mod tests {
    use crate::media::Codec;
    use crate::video::bitstream::inspector;

    /// The flags that a packet gets, by name.
    fn flags(codec: Codec, packet: &[u8]) -> Vec<&'static str> {
        let info = inspector(codec, &[]).inspect(packet);
        let all = [
            (info.is_entry(), "entry"),
            (info.hidden, "hidden"),
            (info.irregular, "irregular"),
            (info.damaged, "damaged"),
            (info.disposable, "disposable"),
        ];
        all.into_iter().filter(|(is_set, _)| *is_set).map(|(_, name)| name).collect()
    }

    #[test]
    fn the_frame_tag_of_vp8_tells_key_frames_and_hidden_ones() {
        assert_eq!(flags(Codec::Vp8, &[0x10, 2, 0, 0x9D, 0x01, 0x2A]), ["entry"]);
        assert_eq!(flags(Codec::Vp8, &[0x10, 2, 0, 0x9D, 0x01, 0x2B]), ["damaged"]);
        assert!(flags(Codec::Vp8, &[0x11, 2, 0]).is_empty());
        assert_eq!(flags(Codec::Vp8, &[0x01, 2, 0]), ["hidden"]);
        assert_eq!(flags(Codec::Vp8, &[0x11, 2]), ["damaged"]);
    }

    // The first byte of a VP9 frame in profile 0.
    const KEY: u8 = 0b1000_0010;
    const INTER: u8 = 0b1000_0110;
    const HIDDEN: u8 = 0b1000_0100;
    const SHOW_EXISTING: u8 = 0b1000_1000;

    #[test]
    fn the_header_of_vp9_tells_key_frames_and_hidden_ones() {
        assert_eq!(flags(Codec::Vp9, &[KEY]), ["entry"]);
        assert!(flags(Codec::Vp9, &[INTER]).is_empty());
        assert!(flags(Codec::Vp9, &[SHOW_EXISTING]).is_empty());
        assert_eq!(flags(Codec::Vp9, &[HIDDEN]), ["hidden"]);
        assert_eq!(flags(Codec::Vp9, &[0b0100_0010]), ["damaged"]);
        // Profile 3 has one bit more.
        assert_eq!(flags(Codec::Vp9, &[0b1011_0001]), ["entry"]);
    }

    #[test]
    fn a_superframe_is_regular_if_it_shows_one_frame() {
        let superframe = |first: u8, second: u8| {
            [&[first][..], &[0; 256], &[second], &[0xC9, 1, 1, 1, 0, 0xC9]].concat()
        };
        assert!(flags(Codec::Vp9, &superframe(HIDDEN, INTER)).is_empty());
        assert!(flags(Codec::Vp9, &superframe(HIDDEN, KEY)).is_empty());
        assert_eq!(flags(Codec::Vp9, &superframe(KEY, INTER)), ["entry", "irregular"]);
        assert_eq!(flags(Codec::Vp9, &superframe(HIDDEN, HIDDEN)), ["hidden"]);
        assert_eq!(flags(Codec::Vp9, &superframe(HIDDEN, 0)), ["damaged"]);
    }
}
