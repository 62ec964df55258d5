//! MPEG-1, MPEG-2 and MPEG-4 part 2, in which nothing refers to a B picture.

use super::nal::after_start_codes;
use super::{Inspector, PacketInfo, RandomAccess};

/// A packet this short may be a placeholder that yields no picture.
pub(in crate::video) const MAX_PLACEHOLDER_BYTES: usize = 19;

enum Part {
    SequenceHeader,
    Group { closed: bool },
    Picture { intra: bool, bidirectional: bool },
    Other,
}

pub(super) struct Mpeg {
    part_2: bool,
    headers: Vec<u8>,
    anchors: i64,
    since_anchor: i64,
}

impl Mpeg {
    pub(super) fn new(part_2: bool) -> Self {
        Self { part_2, headers: Vec::new(), anchors: 0, since_anchor: 0 }
    }

    fn classify(&self, unit: &[u8]) -> Part {
        match (self.part_2, unit) {
            (true, [0x20..=0x2F, ..]) | (false, [0xB3, ..]) => Part::SequenceHeader,
            (true, [0xB3, ..]) => Part::Group { closed: false },
            (false, [0xB8, _, _, _, flags, ..]) => Part::Group { closed: flags & 0x40 != 0 },
            (true, [0xB6, kind, ..]) => {
                Part::Picture { intra: kind >> 6 == 0, bidirectional: kind >> 6 == 2 }
            }
            (false, [0, _, kind, ..]) => {
                Part::Picture { intra: kind >> 3 & 7 == 1, bidirectional: kind >> 3 & 7 == 3 }
            }
            _ => Part::Other,
        }
    }
}

impl Inspector for Mpeg {
    fn inspect(&mut self, packet: &[u8]) -> PacketInfo {
        let mut traits = PacketInfo::default();
        let is_placeholder = self.part_2 && packet.len() <= MAX_PLACEHOLDER_BYTES;
        let (mut pictures, mut closed, mut in_headers) = (0, false, false);
        for (start, unit) in after_start_codes(packet) {
            let part = self.classify(unit);
            if in_headers && matches!(part, Part::Group { .. } | Part::Picture { .. }) {
                traits.new_headers = self.headers != packet[..start];
                (self.headers, in_headers) = (packet[..start].to_vec(), false);
            }
            match part {
                Part::SequenceHeader => (in_headers, traits.needed_bytes) = (true, packet.len()),
                Part::Group { closed: flag } => closed = flag,
                Part::Picture { intra, bidirectional } if pictures == 0 => {
                    pictures = 1;
                    traits.disposable = bidirectional;
                    if intra && !is_placeholder {
                        traits.entry =
                            if closed { RandomAccess::Clean } else { RandomAccess::Open };
                    }
                }
                Part::Picture { .. } => pictures += 1,
                // An MPEG-2 picture may load quantiser tables that stay in force.
                Part::Other if !self.part_2 && matches!(unit, [0xB5, 0x30..=0x3F, ..]) => {
                    traits.needed_bytes = packet.len();
                }
                Part::Other => {}
            }
        }
        // DivX packs a B picture behind its anchor, and sends a placeholder in its place.
        traits.irregular = is_placeholder || (self.part_2 && pictures > 1);
        traits.damaged = pictures == 0 && !traits.irregular;
        if traits.disposable {
            self.since_anchor += 1;
            traits.order = Some(((self.anchors - 1) << 32) + self.since_anchor);
        } else {
            (self.anchors, self.since_anchor) = (self.anchors + 1, 0);
            traits.order = Some(self.anchors << 32);
        }
        traits
    }

    fn headers(&self) -> Vec<u8> {
        self.headers.clone()
    }

    fn may_reorder(&self) -> bool {
        true
    }
}
