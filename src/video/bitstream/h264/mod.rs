//! What the headers of H.264 packets say. Section numbers are those of ITU-T H.264.
//!
//! `syntax` reads single NAL units. The inspector here keeps the parameter sets, and sums up the
//! units of each packet. Decoding may begin at an IDR picture, or at an intra picture with an exact
//! recovery point, which opens a GOP. A picture is disposable if `nal_ref_idc` is 0 in all its
//! slices. Its order count gives the display order, and a gap in `frame_num` betrays a loss.

mod syntax;
#[cfg(test)]
mod tests;
mod vui;

use self::syntax::{
    END_OF_SEQUENCE, IDR_SLICE, OrderCountType, PPS, ParameterSets, Pps, SEI, SLICE,
    SLICE_PARTITION_A, SPS, SUBSET_SPS, SeiMessages, SliceHeader, Sps, nal_ref_idc, nal_unit_type,
};
use super::nal::{
    Framing, HeaderUnits, PacketUnits, UnitKind, has_forbidden_bit, has_hole, take_listed_units,
};
use super::order_count::OrderCounter;
use super::orientation::note_orientation;
use super::{Inspector, PacketInfo, RandomAccess, Skim};
use crate::media::{Codec, StatedTags};

/// FFmpeg works around the bugs of old x264 builds once it has seen their banner, so the SEI unit
/// that holds this text counts as a header.
const X264_BANNER: &[u8] = b"x264 - core";
/// Stands for the banner's unit type, so that it comes after all parameter sets.
const BANNER_TYPE: u8 = u8::MAX;

#[derive(Default)]
pub(super) struct H264Inspector {
    framing: Framing,
    headers: HeaderUnits,
    sets: ParameterSets,
    counter: OrderCounter,
    pictures_seen: i64,
    /// `PrevRefFrameNum` (7.4.3), unless a gap may rightly follow it.
    previous_frame_num: Option<u32>,
}

/// The slices of one packet, summed up.
#[derive(Default)]
struct PacketSlices {
    first: Option<SliceHeader>,
    /// How many fields begin in the packet. A frame counts as two.
    fields: u32,
    /// The first slice is predicted from other pictures, or another slice of the first field is.
    begins_predicted: bool,
}

impl PacketSlices {
    fn add(&mut self, slice: SliceHeader) {
        // The second field of an entry may be predicted from the first.
        if self.fields + u32::from(slice.starts_picture) <= 1 && !slice.is_intra {
            self.begins_predicted = true;
        }
        if slice.starts_picture {
            self.fields += if slice.field_pic_flag { 1 } else { 2 };
        }
        self.first.get_or_insert(slice);
    }
}

impl H264Inspector {
    /// Takes in an SPS or a PPS. Returns whether that changed the headers.
    fn add_parameter_set(&mut self, unit: &[u8]) -> bool {
        match nal_unit_type(unit) {
            SPS => {
                let Some(sps) = Sps::read(unit) else { return false };
                self.sets.sps.insert(sps.id, sps);
                self.headers.insert(SPS, sps.id, unit)
            }
            PPS => {
                let Some(pps) = Pps::read(unit) else { return false };
                let id = pps.id;
                self.sets.pps.insert(id, pps);
                self.headers.insert(PPS, id, unit)
            }
            _ => false,
        }
    }

    /// Notices references that are missing before a picture, since each adds one to `frame_num`.
    fn check_frame_num(&mut self, slice: &SliceHeader, info: &mut PacketInfo) {
        let max_frame_num = 1 << slice.sps.frame_num_bits;
        if !slice.is_idr
            && !slice.sps.gaps_in_frame_num_value_allowed_flag
            && let Some(previous) = self.previous_frame_num
            && slice.frame_num.wrapping_sub(previous) % max_frame_num > 1
        {
            if slice.frame_num <= 1 {
                // A `memory_management_control_operation` of 5 restarts the numbering, and the
                // order counts with it.
                info.irregular = true;
            } else {
                info.after_loss = true;
            }
        }
        if info.disposable {
            return;
        }
        // Cutting at an open GOP may rightly have removed the references that follow its entry.
        self.previous_frame_num =
            if info.entry == RandomAccess::Open { None } else { Some(slice.frame_num) };
    }

    /// The key that sorts a picture into display order (8.2.1).
    fn order_key(&mut self, slice: &SliceHeader, info: &PacketInfo) -> Option<i64> {
        if slice.is_idr {
            self.counter.restart(0);
        }
        self.pictures_seen += 1;
        match slice.sps.order_count_type {
            OrderCountType::Stated { lsb_bits } => {
                let count = self.counter.extend(slice.pic_order_cnt_lsb, lsb_bits);
                if !info.disposable {
                    self.counter.set_previous(count);
                }
                Some(self.counter.key(count))
            }
            OrderCountType::Cyclic => None,
            OrderCountType::DecodingOrder => Some(self.counter.key(self.pictures_seen)),
        }
    }
}

impl Inspector for H264Inspector {
    fn configure(&mut self, extradata: &[u8]) {
        // An `AVCDecoderConfigurationRecord` (ISO/IEC 14496-15) begins with a `configurationVersion`
        // of 1, `AVCProfileIndication`, `profile_compatibility` and `AVCLevelIndication`.
        let units = if let [1, _, _, _, length_size, sps_count, lists @ ..] = extradata {
            self.framing = Framing::from_record(*length_size);
            listed_parameter_sets(lists, sps_count & 31)
        } else {
            Framing::StartCodes.split(extradata).units
        };
        for unit in units {
            self.add_parameter_set(unit);
        }
    }

    fn inspect(&mut self, packet: &[u8]) -> PacketInfo {
        let PacketUnits { units, is_cut_short } = self.framing.split(packet);
        let mut info =
            PacketInfo { damaged: is_cut_short, disposable: true, ..PacketInfo::default() };
        let mut slices = PacketSlices::default();
        let mut recovers_at_once = false;
        for &unit in &units {
            match nal_unit_type(unit) {
                SPS | PPS => {
                    info.new_headers |= self.add_parameter_set(unit);
                    info.has_headers = true;
                    info.needed_bytes = packet.len();
                }
                END_OF_SEQUENCE => info.needed_bytes = packet.len(),
                SEI => {
                    info.new_headers |= note_orientation(&mut self.headers, Codec::H264, unit);
                    let messages = SeiMessages::read(unit);
                    recovers_at_once |= messages.recovers_at_once;
                    if messages.has_user_data && memchr::memmem::find(unit, X264_BANNER).is_some() {
                        info.new_headers |= self.headers.insert(BANNER_TYPE, 0, unit);
                    }
                }
                SLICE | SLICE_PARTITION_A | IDR_SLICE => {
                    info.disposable &= nal_ref_idc(unit) == 0;
                    info.damaged |= has_forbidden_bit(unit) || has_hole(unit);
                    match SliceHeader::read(unit, &self.sets) {
                        Some(slice) => slices.add(slice),
                        None => info.damaged = true,
                    }
                }
                _ => {}
            }
        }

        let Some(slice) = &slices.first else {
            let only_headers = units.iter().all(|unit| holds_no_picture(unit));
            let hidden = !info.damaged && !units.is_empty() && only_headers;
            return PacketInfo {
                hidden,
                pictureless: hidden,
                damaged: !hidden,
                disposable: false,
                ..info
            };
        };
        if slice.is_idr {
            info.entry = RandomAccess::Clean;
        } else if recovers_at_once && !slices.begins_predicted {
            info.entry = RandomAccess::Open;
        }
        info.irregular = slices.fields != 2 && !info.damaged;
        self.check_frame_num(slice, &mut info);
        info.order = self.order_key(slice, &info);
        info.disposable &= !info.damaged;
        info
    }

    fn skim(&self, packet: &[u8], is_whole: bool) -> Skim {
        self.framing.skim(packet, is_whole, |first_byte| match nal_unit_type(&[first_byte]) {
            SLICE..=IDR_SLICE => UnitKind::Slice,
            SPS | PPS => UnitKind::ParameterSet,
            _ => UnitKind::Other,
        })
    }

    fn headers(&self) -> Vec<u8> {
        self.headers.to_packet(self.framing)
    }

    fn tags(&self) -> Option<StatedTags> {
        // Of several, only a slice tells which is in force.
        let mut sets = self.sets.sps.values();
        sets.next().filter(|_| sets.len() == 0)?.tags
    }

    fn parameter_sets(&self) -> Vec<u8> {
        self.headers.to_packet_below(BANNER_TYPE, self.framing)
    }

    fn may_reorder(&self) -> bool {
        self.sets.sps.values().any(|sps| sps.order_count_type != OrderCountType::DecodingOrder)
    }

    fn may_hide(&self) -> bool {
        self.sets.sps.values().any(|sps| !sps.frame_mbs_only_flag)
    }
}

/// Whether a unit is a header or a message, or is of a type that is left to applications (Table 7-1).
fn holds_no_picture(unit: &[u8]) -> bool {
    !has_forbidden_bit(unit) && matches!(nal_unit_type(unit), SEI..=SUBSET_SPS | 24..)
}

/// The units of a configuration record, from just after its `numOfSequenceParameterSets`.
fn listed_parameter_sets(mut lists: &[u8], sps_count: u8) -> Vec<&[u8]> {
    let mut units = Vec::new();
    if take_listed_units(&mut lists, sps_count.into(), &mut units).is_some()
        && let Some(&num_of_picture_parameter_sets) = lists.split_off_first()
    {
        take_listed_units(&mut lists, num_of_picture_parameter_sets.into(), &mut units);
    }
    units
}
