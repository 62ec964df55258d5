//! What the headers of HEVC packets say. Section numbers are those of ITU-T H.265.
//!
//! `syntax` reads single NAL units. The inspector here keeps the parameter sets, and reads the first
//! slice of each picture. The type of that unit says most: whether decoding may begin there (an IRAP
//! picture), whether its temporal layer refers to it, and whether it is a leading picture that needs
//! the GOP before (RASL) or does not (RADL).

mod syntax;
#[cfg(test)]
mod tests;

use self::syntax::{
    BLA_W_LP, CRA_NUT, EOS_NUT, PPS_NUT, PREFIX_SEI_NUT, ParameterSets, Pps, RADL_N, RADL_R,
    RASL_N, RASL_R, RSV_VCL_N14, SPS_NUT, SUFFIX_SEI_NUT, SliceHeader, Sps, TRAIL_N, VPS_NUT,
    is_idr, is_irap, nal_unit_type, nuh_layer_id, nuh_temporal_id_plus1, read_vps_id,
    starts_picture,
};
use super::nal::{
    Framing, HeaderUnits, PacketUnits, UnitKind, has_forbidden_bit, has_hole, take_listed_units,
};
use super::order_count::OrderCounter;
use super::orientation::note_orientation;
use super::{Inspector, PacketInfo, RandomAccess, Skim};
use crate::media::Codec;

/// FFmpeg decodes a slice whose end is blank without a word, so such an end is looked for here.
const BLANK_END: &[u8] = &[0; 16];

// In an `HEVCDecoderConfigurationRecord` (ISO/IEC 14496-15), the offsets of the byte that ends with
// `lengthSizeMinusOne`, and of the arrays of units that follow `numOfArrays`.
const RECORD_LENGTH_SIZE: usize = 21;
const RECORD_ARRAYS: usize = 23;

#[derive(Default)]
pub(super) struct HevcInspector {
    framing: Framing,
    headers: HeaderUnits,
    sets: ParameterSets,
    counter: OrderCounter,
    /// Whether a coded video sequence is under way, so that a CRA picture does not begin one.
    in_sequence: bool,
    /// `NoRaslOutputFlag` of the latest IRAP picture (8.1.3): its RASL pictures are not shown.
    no_rasl_output_flag: bool,
}

impl HevcInspector {
    /// Takes in a VPS, an SPS or a PPS. Returns whether that changed the headers.
    fn add_parameter_set(&mut self, unit: &[u8]) -> bool {
        match nal_unit_type(unit) {
            VPS_NUT => {
                let Some(id) = read_vps_id(unit) else { return false };
                self.headers.insert(VPS_NUT, id, unit)
            }
            SPS_NUT => {
                let Some(sps) = Sps::read(unit) else { return false };
                self.sets.sps.insert(sps.id, sps);
                self.headers.insert(SPS_NUT, sps.id, unit)
            }
            PPS_NUT => {
                let Some(pps) = Pps::read(unit) else { return false };
                self.sets.pps.insert(pps.id, pps);
                self.headers.insert(PPS_NUT, pps.id, unit)
            }
            _ => false,
        }
    }

    /// Describes a picture by its first slice. `None` if that slice cannot be read.
    fn read_picture(&mut self, unit: &[u8], info: &mut PacketInfo) -> Option<()> {
        let unit_type = nal_unit_type(unit);
        let slice = SliceHeader::read(unit, &self.sets)?;
        if is_irap(unit_type) {
            info.entry = if is_idr(unit_type) { RandomAccess::Clean } else { RandomAccess::Open };
            self.no_rasl_output_flag = unit_type != CRA_NUT || !self.in_sequence;
            self.in_sequence = true;
            if self.no_rasl_output_flag {
                self.counter.restart(slice.slice_pic_order_cnt_lsb);
            }
        }

        let is_rasl = matches!(unit_type, RASL_N | RASL_R);
        info.layer = nuh_temporal_id_plus1(unit).checked_sub(1)?;
        // The standard calls these sub-layer non-reference pictures.
        info.disposable = unit_type <= RSV_VCL_N14 && unit_type.is_multiple_of(2);
        info.decodable_leading = matches!(unit_type, RADL_N | RADL_R);
        info.hidden = !slice.pic_output_flag || (is_rasl && self.no_rasl_output_flag);

        let count =
            self.counter.extend(slice.slice_pic_order_cnt_lsb, slice.pic_order_cnt_lsb_bits);
        // Later counts derive only from a picture that is never dropped: `prevTid0Pic` (8.3.1).
        if info.layer == 0 && !info.disposable && !info.decodable_leading && !is_rasl {
            self.counter.set_previous(count);
        }
        info.order = Some(self.counter.key(count));
        Some(())
    }
}

impl Inspector for HevcInspector {
    fn configure(&mut self, extradata: &[u8]) {
        // Early muxers wrote a `configurationVersion` of 0, so a record is told by not beginning
        // with a start code.
        let is_record = extradata.len() >= RECORD_ARRAYS && extradata[..3] > [0, 0, 1][..];
        let units = if is_record {
            self.framing = Framing::from_record(extradata[RECORD_LENGTH_SIZE]);
            listed_units(&extradata[RECORD_ARRAYS..])
        } else {
            Framing::StartCodes.split(extradata).units
        };
        for unit in units {
            if in_base_layer(unit) {
                self.add_parameter_set(unit);
            }
        }
    }

    fn inspect(&mut self, packet: &[u8]) -> PacketInfo {
        let PacketUnits { units, is_cut_short } = self.framing.split(packet);
        let mut info =
            PacketInfo { damaged: is_cut_short || units.is_empty(), ..PacketInfo::default() };
        info.pictureless = !info.damaged && units.iter().all(|unit| holds_no_picture(unit));
        let mut pictures = 0;
        for unit in units {
            if !in_base_layer(unit) {
                continue;
            }
            match nal_unit_type(unit) {
                VPS_NUT | SPS_NUT | PPS_NUT => {
                    info.new_headers |= self.add_parameter_set(unit);
                    info.has_headers = true;
                    info.needed_bytes = packet.len();
                }
                PREFIX_SEI_NUT => {
                    info.new_headers |= note_orientation(&mut self.headers, Codec::Hevc, unit);
                }
                EOS_NUT => {
                    self.in_sequence = false;
                    info.needed_bytes = packet.len();
                }
                TRAIL_N..=RASL_R | BLA_W_LP..=CRA_NUT => {
                    info.damaged |=
                        has_forbidden_bit(unit) || has_hole(unit) || unit.ends_with(BLANK_END);
                    if starts_picture(unit) {
                        pictures += 1;
                        if self.read_picture(unit, &mut info).is_none() {
                            info.damaged = true;
                        }
                    }
                }
                _ => {}
            }
        }
        info.hidden |= info.pictureless;
        info.damaged |= pictures == 0 && !info.hidden;
        info.irregular = pictures > 1;
        info.disposable &= !info.damaged;
        info
    }

    fn skim(&self, packet: &[u8], is_whole: bool) -> Skim {
        self.framing.skim(packet, is_whole, |first_byte| match nal_unit_type(&[first_byte]) {
            ..VPS_NUT => UnitKind::Slice,
            VPS_NUT | SPS_NUT | PPS_NUT => UnitKind::ParameterSet,
            _ => UnitKind::Other,
        })
    }

    fn headers(&self) -> Vec<u8> {
        self.headers.to_packet(self.framing)
    }

    fn parameter_sets(&self) -> Vec<u8> {
        self.headers.to_packet_below(PREFIX_SEI_NUT, self.framing)
    }

    fn may_reorder(&self) -> bool {
        self.sets.sps.values().any(|sps| sps.sps_max_num_reorder_pics > 0)
    }

    fn may_hide(&self) -> bool {
        self.sets.pps.values().any(|pps| pps.output_flag_present_flag)
    }

    fn top_layer(&self) -> u8 {
        self.sets.sps.values().map(|sps| sps.sps_max_sub_layers_minus1).max().unwrap_or(u8::MAX)
    }

    fn essentials(&self, packet: &[u8]) -> Option<Vec<u8>> {
        let mut units = self.framing.split(packet).units;
        units.retain(|unit| !matches!(nal_unit_type(unit), PREFIX_SEI_NUT | SUFFIX_SEI_NUT));
        Some(self.framing.join(units))
    }
}

/// Whether a unit is a header or a message, or is of a type that is left to applications (Table 7-1).
fn holds_no_picture(unit: &[u8]) -> bool {
    !has_forbidden_bit(unit) && matches!(nal_unit_type(unit), VPS_NUT..=SUFFIX_SEI_NUT | 48..)
}

/// Other layers hold a second view or transparency, which are not decoded.
fn in_base_layer(unit: &[u8]) -> bool {
    unit.len() >= 2 && nuh_layer_id(unit) == 0
}

/// The units in a configuration record's arrays. Each array begins with one byte for
/// `array_completeness` and `NAL_unit_type`, and two for `numNalus`.
fn listed_units(mut arrays: &[u8]) -> Vec<&[u8]> {
    let mut units = Vec::new();
    while let [_, high, low, rest @ ..] = arrays {
        let num_nalus = u16::from_be_bytes([*high, *low]);
        arrays = rest;
        if take_listed_units(&mut arrays, num_nalus.into(), &mut units).is_none() {
            break;
        }
    }
    units
}
