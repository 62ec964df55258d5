//! What the headers of AV1 packets say.
//!
//! A packet is a temporal unit: any number of hidden frames, and then the one that is shown. So
//! packets are never reordered. A later frame can use an earlier one only through a reference slot,
//! so all that follows a packet's last frame that refreshes a slot can be dropped. `syntax` reads
//! single units, and the inspector here finds that point.

mod syntax;
#[cfg(test)]
mod tests;

use self::syntax::{
    FrameHeader, OBU_FRAME, OBU_FRAME_HEADER, OBU_SEQUENCE_HEADER, OBU_TILE_GROUP, Obu,
    SequenceHeader, has_size_field, is_reduced_still_picture,
};
use super::{Inspector, PacketInfo, RandomAccess, Skim};

/// The length of an `AV1CodecConfigurationRecord` before its `configOBUs`.
const RECORD_HEADER_BYTES: usize = 4;

#[derive(Default)]
pub(super) struct Av1Inspector {
    /// Absent also if the header is of an unusual kind, and then nothing is dropped.
    sequence: Option<SequenceHeader>,
    /// The latest sequence header, as a whole unit.
    headers: Vec<u8>,
    is_still_picture: bool,
    /// Showing a key frame that was hidden refreshes every slot.
    has_hidden_key_frame: bool,
}

impl Av1Inspector {
    fn read_frame_header(&mut self, payload: &[u8]) -> Option<FrameHeader> {
        if self.is_still_picture {
            return Some(FrameHeader::Key { show_frame: true });
        }
        let frame = FrameHeader::read(payload, self.sequence.as_ref())?;
        self.has_hidden_key_frame |= frame == FrameHeader::Key { show_frame: false };
        Some(frame)
    }

    fn may_refresh(&self, frame: FrameHeader) -> bool {
        match frame {
            FrameHeader::ShowExisting => self.has_hidden_key_frame || self.sequence.is_none(),
            FrameHeader::Key { .. } => true,
            FrameHeader::Other { may_refresh, .. } => may_refresh,
        }
    }

    /// `None` if a unit cannot be read.
    fn read_units(&mut self, packet: &[u8]) -> Option<PacketInfo> {
        let mut info = PacketInfo { hidden: true, pictureless: true, ..PacketInfo::default() };
        let mut rest = packet;
        let mut is_first_frame = true;
        // Whether later packets need the latest header, and so the tile groups that follow it.
        let mut is_needed = true;
        while !rest.is_empty() {
            let start = packet.len() - rest.len();
            let Obu { obu_type, payload } = Obu::take(&mut rest)?;
            let unit = &packet[start..packet.len() - rest.len()];
            match obu_type {
                OBU_SEQUENCE_HEADER => {
                    self.is_still_picture = is_reduced_still_picture(payload)?;
                    self.sequence = SequenceHeader::read(payload);
                    info.has_headers = true;
                    // A unit with no size would run on into the packet that it is put before.
                    if has_size_field(unit[0]) && self.headers != unit {
                        info.new_headers = true;
                        self.headers = unit.to_vec();
                    }
                    is_needed = true;
                }
                OBU_FRAME | OBU_FRAME_HEADER => {
                    let frame = self.read_frame_header(payload)?;
                    if is_first_frame && frame == (FrameHeader::Key { show_frame: true }) {
                        info.entry = RandomAccess::Clean;
                    }
                    is_first_frame = false;
                    info.pictureless = false;
                    is_needed = self.may_refresh(frame);
                    info.hidden &= !is_shown(frame);
                }
                OBU_TILE_GROUP => info.pictureless = false,
                _ => continue,
            }
            if is_needed {
                info.needed_bytes = packet.len() - rest.len();
            }
        }
        info.disposable = !is_needed;
        Some(info)
    }
}

impl Inspector for Av1Inspector {
    fn configure(&mut self, extradata: &[u8]) {
        // A record begins with a `marker` bit of 1, where a bare unit has its forbidden bit.
        let units = match extradata.first() {
            Some(0x80..) => extradata.get(RECORD_HEADER_BYTES..).unwrap_or_default(),
            _ => extradata,
        };
        self.read_units(units);
    }

    fn inspect(&mut self, packet: &[u8]) -> PacketInfo {
        self.read_units(packet).unwrap_or_else(PacketInfo::damaged)
    }

    fn skim(&self, packet: &[u8], is_whole: bool) -> Skim {
        /// `show_existing_frame` and `show_frame`, in the first byte of a frame header (5.9.2).
        const SHOWING_BITS: u8 = 0b1001_0000;
        let mut skim = Skim::default();
        let mut rest = packet;
        while !skim.has_picture
            && let Some(Obu { obu_type, payload }) = Obu::take(&mut rest)
        {
            match (obu_type, payload) {
                (OBU_SEQUENCE_HEADER, _) => skim.header_bytes = packet.len() - rest.len(),
                // A hidden frame at the start of a long packet is as a rule followed by a shown one.
                (OBU_FRAME | OBU_FRAME_HEADER, [first_byte, ..]) => {
                    skim.has_picture =
                        first_byte & SHOWING_BITS != 0 || self.is_still_picture || !is_whole;
                }
                _ => {}
            }
        }
        skim
    }

    fn headers(&self) -> Vec<u8> {
        self.headers.clone()
    }
}

fn is_shown(frame: FrameHeader) -> bool {
    match frame {
        FrameHeader::ShowExisting => true,
        FrameHeader::Key { show_frame } | FrameHeader::Other { show_frame, .. } => show_frame,
    }
}
