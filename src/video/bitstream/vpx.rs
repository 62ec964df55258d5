//! VP8 and VP9. Every frame adapts probabilities that later ones use, so none is disposable.

use super::bits::Bits;
use super::{Inspector, PacketInfo};

pub(super) struct Vp8;

impl Inspector for Vp8 {
    fn inspect(&mut self, packet: &[u8]) -> PacketInfo {
        const KEY_SIGNATURE: &[u8] = &[0x9D, 0x01, 0x2A];
        match packet {
            [tag, _, _, rest @ ..] if tag & 1 == 1 || rest.starts_with(KEY_SIGNATURE) => {
                PacketInfo { hidden: tag & 0x10 == 0, ..PacketInfo::key(tag & 1 == 0) }
            }
            _ => PacketInfo::damaged(),
        }
    }

    fn may_hide(&self) -> bool {
        true
    }
}

pub(super) struct Vp9;

impl Inspector for Vp9 {
    fn inspect(&mut self, packet: &[u8]) -> PacketInfo {
        let frames = split_superframe(packet).unwrap_or_else(|| vec![packet]);
        let Some(headers) = frames.into_iter().map(read_header).collect::<Option<Vec<_>>>() else {
            return PacketInfo::damaged();
        };
        let shown = headers.iter().filter(|header| header.shown).count();
        PacketInfo { hidden: shown == 0, irregular: shown > 1, ..PacketInfo::key(headers[0].key) }
    }

    fn may_hide(&self) -> bool {
        true
    }
}

struct Header {
    key: bool,
    shown: bool,
}

fn read_header(frame: &[u8]) -> Option<Header> {
    let mut bits = Bits::new(frame);
    bits.read(2).filter(|marker| *marker == 2)?;
    let has_reserved_bit = bits.read(2)? == 3;
    bits.skip(has_reserved_bit.into())?;
    let repeats_a_frame = bits.flag()?;
    if repeats_a_frame {
        return Some(Header { key: false, shown: true });
    }
    Some(Header { key: !bits.flag()?, shown: bits.flag()? })
}

/// The frames of a packet that ends with an index of them.
fn split_superframe(packet: &[u8]) -> Option<Vec<&[u8]>> {
    let marker = *packet.last().filter(|marker| *marker & 0xE0 == 0xC0)?;
    let (count, width) = (usize::from(marker & 7) + 1, usize::from(marker >> 3 & 3) + 1);
    let (mut rest, index) = packet.split_at(packet.len().checked_sub(2 + count * width)?);
    let sizes = index.strip_prefix(&[marker])?.chunks_exact(width).take(count);
    let size = |bytes: &[u8]| bytes.iter().rfold(0, |size, byte| size << 8 | usize::from(*byte));
    sizes.map(|bytes| rest.split_off(..size(bytes))).collect()
}
