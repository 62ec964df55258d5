//! What the headers of MPEG-1, MPEG-2 and MPEG-4 part 2 packets say.
//!
//! Each header follows a start code, whose last byte gives its kind. Nothing refers to a B picture,
//! so all of them are disposable. They also settle the display order: each is shown before the
//! anchor, an I or P picture, that was decoded last. MPEG-1 has the same headers as MPEG-2.
//!
//! Any picture of MPEG-2 may load quantiser matrices, which last until the next sequence header. If
//! an I picture comes first, they join the stream's headers.

use super::nal::{after_start_codes, from_start_codes};
use super::{Inspector, PacketInfo, RandomAccess, Skim};

/// An MPEG-4 packet this short may be a placeholder that yields no picture.
pub(in crate::video) const MAX_PLACEHOLDER_BYTES: usize = 19;
/// How many loads of quantiser matrices are remembered. There are four matrices.
const MAX_MATRIX_LOADS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standard {
    /// ISO/IEC 13818-2.
    Mpeg2,
    /// ISO/IEC 14496-2.
    Mpeg4,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PictureType {
    Intra,
    Bidirectional,
    Other,
}

/// What follows one start code.
enum Header {
    Sequence,
    Gop {
        is_closed: bool,
    },
    Picture(PictureType),
    /// Quantiser matrices, which stay in force after their picture.
    QuantMatrices,
    /// A part of a picture's data.
    Slice,
    Other,
}

impl Header {
    fn read(standard: Standard, unit: &[u8]) -> Self {
        match standard {
            Standard::Mpeg2 => Self::read_mpeg2(unit),
            Standard::Mpeg4 => Self::read_mpeg4(unit),
        }
    }

    /// Section numbers are those of ISO/IEC 13818-2.
    fn read_mpeg2(unit: &[u8]) -> Self {
        const PICTURE_START_CODE: u8 = 0x00;
        const SEQUENCE_HEADER_CODE: u8 = 0xB3;
        const EXTENSION_START_CODE: u8 = 0xB5;
        const GROUP_START_CODE: u8 = 0xB8;
        const QUANT_MATRIX_EXTENSION_ID: u8 = 3;
        match unit {
            [SEQUENCE_HEADER_CODE, ..] => Self::Sequence,
            // 25 bits of `time_code`, and then `closed_gop` (6.2.2.6).
            [GROUP_START_CODE, _, _, _, byte, ..] => Self::Gop { is_closed: byte & 0x40 != 0 },
            // 10 bits of `temporal_reference`, and then three of `picture_coding_type` (6.2.3).
            [PICTURE_START_CODE, _, byte, ..] => Self::Picture(match byte >> 3 & 7 {
                1 => PictureType::Intra,
                3 => PictureType::Bidirectional,
                _ => PictureType::Other,
            }),
            // Four bits of `extension_start_code_identifier` (6.2.3.2).
            [EXTENSION_START_CODE, byte, ..] if byte >> 4 == QUANT_MATRIX_EXTENSION_ID => {
                Self::QuantMatrices
            }
            // `slice_start_code`, or a picture header that is cut off.
            [0x00..=0xAF, ..] => Self::Slice,
            _ => Self::Other,
        }
    }

    fn read_mpeg4(unit: &[u8]) -> Self {
        const GROUP_OF_VOP_START_CODE: u8 = 0xB3;
        const VOP_START_CODE: u8 = 0xB6;
        match unit {
            // `video_object_layer_start_code`.
            [0x20..=0x2F, ..] => Self::Sequence,
            // `closed_gov` is not read, so every GOP counts as open.
            [GROUP_OF_VOP_START_CODE, ..] => Self::Gop { is_closed: false },
            // Two bits of `vop_coding_type`.
            [VOP_START_CODE, byte, ..] => Self::Picture(match byte >> 6 {
                0 => PictureType::Intra,
                2 => PictureType::Bidirectional,
                _ => PictureType::Other,
            }),
            [VOP_START_CODE] => Self::Slice,
            _ => Self::Other,
        }
    }
}

pub(super) struct MpegInspector {
    standard: Standard,
    /// The start of the latest packet with a sequence header, up to its GOP or picture.
    sequence: Vec<u8>,
    /// The units that have loaded quantiser matrices since then, each after its start code.
    matrices: Vec<Vec<u8>>,
    /// `sequence`, and the `matrices` that were loaded before the latest I picture.
    headers: Vec<u8>,
    anchors_seen: i64,
    b_pictures_since_anchor: i64,
}

impl MpegInspector {
    pub(super) fn new(standard: Standard) -> Self {
        Self {
            standard,
            sequence: Vec::new(),
            matrices: Vec::new(),
            headers: Vec::new(),
            anchors_seen: 0,
            b_pictures_since_anchor: 0,
        }
    }

    fn set_sequence(&mut self, sequence: &[u8], info: &mut PacketInfo) {
        self.sequence = sequence.to_vec();
        self.matrices.clear();
        self.update_headers(info);
    }

    fn load_matrices(&mut self, unit: &[u8]) {
        self.matrices.retain(|earlier| earlier != unit);
        if self.matrices.len() == MAX_MATRIX_LOADS {
            self.matrices.remove(0);
        }
        self.matrices.push(unit.to_vec());
    }

    fn update_headers(&mut self, info: &mut PacketInfo) {
        let headers = [&self.sequence[..], &self.matrices.concat()].concat();
        info.new_headers |= headers != self.headers;
        self.headers = headers;
    }

    /// The key that sorts the next picture into display order. Its high half counts anchors, and its
    /// low half the B pictures that are shown after that anchor.
    fn order_key(&mut self, picture_type: Option<PictureType>) -> i64 {
        if picture_type == Some(PictureType::Bidirectional) {
            self.b_pictures_since_anchor += 1;
            ((self.anchors_seen - 1) << 32) + self.b_pictures_since_anchor
        } else {
            self.anchors_seen += 1;
            self.b_pictures_since_anchor = 0;
            self.anchors_seen << 32
        }
    }
}

impl Inspector for MpegInspector {
    fn configure(&mut self, extradata: &[u8]) {
        if extradata.starts_with(&[0, 0, 1]) {
            self.inspect(extradata);
        }
    }

    fn inspect(&mut self, packet: &[u8]) -> PacketInfo {
        let is_mpeg4 = self.standard == Standard::Mpeg4;
        let is_placeholder = is_mpeg4 && packet.len() <= MAX_PLACEHOLDER_BYTES;
        let mut info = PacketInfo::default();
        let mut first_picture = None;
        let mut has_more_pictures = false;
        let mut has_slices = false;
        let mut is_closed_gop = false;
        // Where a sequence header that is not yet at its end begins.
        let mut sequence_start = None;
        for (offset, unit) in after_start_codes(packet) {
            let header = Header::read(self.standard, unit);
            if matches!(header, Header::Gop { .. } | Header::Picture(_))
                && let Some(start) = sequence_start.take()
            {
                self.set_sequence(&packet[start..offset], &mut info);
            }
            match header {
                Header::Sequence => {
                    sequence_start.get_or_insert(if first_picture.is_some() { offset } else { 0 });
                    info.has_headers = true;
                    info.needed_bytes = packet.len();
                }
                Header::Gop { is_closed } => is_closed_gop = is_closed,
                Header::Picture(picture_type) => {
                    info.has_b_picture |= picture_type == PictureType::Bidirectional;
                    if first_picture.is_some() {
                        has_more_pictures = true;
                        continue;
                    }
                    first_picture = Some(picture_type);
                    if picture_type == PictureType::Intra && !is_placeholder {
                        info.entry =
                            if is_closed_gop { RandomAccess::Clean } else { RandomAccess::Open };
                        self.update_headers(&mut info);
                    }
                }
                Header::QuantMatrices => {
                    self.load_matrices(&packet[offset..offset + 3 + unit.len()]);
                    info.needed_bytes = packet.len();
                }
                Header::Slice => has_slices = true,
                Header::Other => {}
            }
        }
        if let Some(start) = sequence_start {
            self.set_sequence(&packet[start..], &mut info);
        }
        if first_picture.is_none() && !has_slices && packet.starts_with(&[0, 0, 1]) {
            return PacketInfo { hidden: true, pictureless: true, ..info };
        }
        info.disposable = first_picture == Some(PictureType::Bidirectional);
        // DivX packs a B picture behind its anchor, and sends a placeholder in its stead. In MPEG-2,
        // a second picture is the other field.
        info.irregular = is_placeholder || (is_mpeg4 && has_more_pictures);
        info.damaged = first_picture.is_none() && !info.irregular;
        info.order = Some(self.order_key(first_picture));
        info
    }

    fn skim(&self, packet: &[u8], _is_whole: bool) -> Skim {
        let mut changes_headers = false;
        for (offset, unit) in from_start_codes(packet) {
            let header = Header::read(self.standard, unit);
            changes_headers |= match header {
                Header::Sequence | Header::QuantMatrices => true,
                Header::Picture(PictureType::Intra) => !self.matrices.is_empty(),
                _ => false,
            };
            // In MPEG-2 the matrices lie between a picture's header and its slices.
            let is_picture_data = match header {
                Header::Picture(_) => self.standard == Standard::Mpeg4,
                _ => matches!(header, Header::Slice),
            };
            if is_picture_data {
                return Skim {
                    has_picture: true,
                    header_bytes: if changes_headers { offset } else { 0 },
                };
            }
        }
        Skim::default()
    }

    fn headers(&self) -> Vec<u8> {
        self.headers.clone()
    }

    fn may_reorder(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use crate::media::Codec;
    use crate::video::bitstream::test_writer::BitWriter;
    use crate::video::bitstream::{RandomAccess, inspector};

    fn header(start_code: u8, bits: &BitWriter) -> Vec<u8> {
        [&[0, 0, 1, start_code][..], &bits.finish(), &[0xFF; 20]].concat()
    }

    /// I is 1, P is 2 and B is 3.
    fn picture(picture_coding_type: u64) -> Vec<u8> {
        header(0x00, BitWriter::default().u(10, 0x3FF).u(3, picture_coding_type))
    }

    fn gop(closed_gop: bool) -> Vec<u8> {
        header(0xB8, BitWriter::default().u(25, 0x1FF_FFFF).flag(closed_gop))
    }

    /// I is 0, P is 1 and B is 2.
    fn vop(vop_coding_type: u64) -> Vec<u8> {
        header(0xB6, BitWriter::default().u(2, vop_coding_type))
    }

    #[test]
    fn b_pictures_are_disposable_and_shown_before_the_last_anchor() {
        // I P B B P B, in both standards.
        let mpeg2 = (Codec::Mpeg2, [1, 2, 3, 3, 2, 3].map(picture));
        let mpeg4 = (Codec::Mpeg4, [0, 1, 2, 2, 1, 2].map(vop));
        for (codec, packets) in [mpeg2, mpeg4] {
            let mut inspector = inspector(codec, &[]);
            let infos = packets.map(|packet| inspector.inspect(&packet));
            assert_eq!(infos.map(|info| info.disposable), [false, false, true, true, false, true]);
            assert_eq!(
                infos.map(|info| info.is_entry()),
                [true, false, false, false, false, false]
            );
            let mut shown = [0, 1, 2, 3, 4, 5];
            shown.sort_by_key(|packet: &usize| infos[*packet].order);
            assert_eq!(shown, [0, 2, 3, 1, 5, 4]);
        }
    }

    #[test]
    fn the_gop_header_of_mpeg2_tells_a_closed_gop_and_ends_the_sequence_header() {
        let sequence = header(0xB3, BitWriter::default().u(12, 320).u(12, 240));
        let mut inspector = inspector(Codec::Mpeg2, &[]);
        let closed = inspector.inspect(&[sequence.clone(), gop(true), picture(1)].concat());
        assert_eq!((closed.entry, closed.new_headers), (RandomAccess::Clean, true));
        let open = inspector.inspect(&[sequence.clone(), gop(false), picture(1)].concat());
        assert_eq!((open.entry, open.new_headers), (RandomAccess::Open, false));
        assert_eq!(inspector.headers(), sequence);
    }

    #[test]
    fn a_b_picture_that_loads_quantiser_matrices_is_needed() {
        for (extension_id, is_needed) in [(3, true), (8, false)] {
            let packet =
                [picture(3), header(0xB5, BitWriter::default().u(4, extension_id))].concat();
            let info = inspector(Codec::Mpeg2, &[]).inspect(&packet);
            assert_eq!(info.needed_bytes, if is_needed { packet.len() } else { 0 });
        }
    }

    #[test]
    fn packed_pictures_and_placeholders_are_irregular_and_two_fields_are_not() {
        let inspect = |codec, packet: &[u8]| inspector(codec, &[]).inspect(packet);
        assert!(inspect(Codec::Mpeg4, &[vop(1), vop(2)].concat()).irregular);
        let placeholder = inspect(Codec::Mpeg4, &vop(0)[..7]);
        assert!(placeholder.irregular && !placeholder.is_entry() && !placeholder.damaged);
        assert!(!inspect(Codec::Mpeg2, &[picture(1), picture(2)].concat()).irregular);
        assert!(inspect(Codec::Mpeg2, &gop(true)).pictureless);
        assert!(inspect(Codec::Mpeg2, &header(0x01, &BitWriter::default())).damaged);
    }
}
