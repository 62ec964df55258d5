//! The syntax of H.264 parameter sets, slice headers and SEI messages (ITU-T H.264).
//!
//! Each reader takes a whole NAL unit, and stops after the last element that the index needs.

use std::collections::BTreeMap;

use super::vui::read_tags;
use crate::media::StatedTags;
use crate::video::bitstream::bits::BitReader;
use crate::video::bitstream::sei::sei_messages;

// Values of `nal_unit_type` (Table 7-1).
pub(super) const SLICE: u8 = 1;
pub(super) const SLICE_PARTITION_A: u8 = 2;
pub(super) const IDR_SLICE: u8 = 5;
pub(super) const SEI: u8 = 6;
pub(super) const SPS: u8 = 7;
pub(super) const PPS: u8 = 8;
pub(super) const END_OF_SEQUENCE: u8 = 10;
pub(super) const SUBSET_SPS: u8 = 15;

// Values of `slice_type`, modulo 5 (Table 7-6).
const I_SLICE: u32 = 2;
const SI_SLICE: u32 = 4;

// Values of an SEI message's `payloadType` (Annex D).
const USER_DATA_UNREGISTERED: u32 = 5;
const RECOVERY_POINT: u32 = 6;

/// The values of `profile_idc` with which an SPS states its chroma format and bit depths.
const HIGH_PROFILES: [u32; 14] =
    [44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 144, 244];
/// The `chroma_format_idc` of 4:4:4.
const CHROMA_444: u32 = 3;

// A unit's first byte is `forbidden_zero_bit`, two bits of `nal_ref_idc` and five of
// `nal_unit_type` (7.3.1).

pub(super) fn nal_ref_idc(unit: &[u8]) -> u8 {
    unit[0] >> 5 & 3
}

pub(super) fn nal_unit_type(unit: &[u8]) -> u8 {
    unit[0] & 31
}

fn payload(unit: &[u8]) -> BitReader<'_> {
    BitReader::escaped(&unit[1..])
}

/// How a sequence tells its display order: `pic_order_cnt_type` (8.2.1).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OrderCountType {
    /// Type 0: each slice header holds this many low bits of the count.
    Stated { lsb_bits: u32 },
    /// Type 1: the count follows from a cycle of offsets, and is not worked out here.
    Cyclic,
    /// Type 2: pictures are shown as they are decoded.
    DecodingOrder,
}

/// A sequence parameter set.
#[derive(Clone, Copy)]
pub(super) struct Sps {
    pub(super) id: u32,
    separate_colour_plane_flag: bool,
    pub(super) frame_num_bits: u32,
    pub(super) order_count_type: OrderCountType,
    pub(super) gaps_in_frame_num_value_allowed_flag: bool,
    pub(super) frame_mbs_only_flag: bool,
    pub(super) tags: Option<StatedTags>,
}

impl Sps {
    /// `seq_parameter_set_data()` (7.3.2.1.1).
    pub(super) fn read(unit: &[u8]) -> Option<Self> {
        let mut bits = payload(unit);
        let profile_idc = bits.read(8)?;
        bits.skip(6)?; // constraint_set0_flag to constraint_set5_flag
        bits.skip(2)?; // reserved_zero_2bits
        bits.skip(8)?; // level_idc
        let seq_parameter_set_id = bits.ue_up_to(31)?;

        let mut separate_colour_plane_flag = false;
        if HIGH_PROFILES.contains(&profile_idc) {
            let chroma_format_idc = bits.ue()?;
            if chroma_format_idc == CHROMA_444 {
                separate_colour_plane_flag = bits.flag()?;
            }
            bits.ue()?; // bit_depth_luma_minus8
            bits.ue()?; // bit_depth_chroma_minus8
            bits.skip(1)?; // qpprime_y_zero_transform_bypass_flag
            let seq_scaling_matrix_present_flag = bits.flag()?;
            if seq_scaling_matrix_present_flag {
                let lists = if chroma_format_idc == CHROMA_444 { 12 } else { 8 };
                for list in 0..lists {
                    let seq_scaling_list_present_flag = bits.flag()?;
                    if seq_scaling_list_present_flag {
                        skip_scaling_list(&mut bits, if list < 6 { 16 } else { 64 })?;
                    }
                }
            }
        }

        let log2_max_frame_num_minus4 = bits.ue_up_to(12)?;
        let order_count_type = read_order_count_type(&mut bits)?;
        bits.ue()?; // max_num_ref_frames
        let gaps_in_frame_num_value_allowed_flag = bits.flag()?;
        bits.ue()?; // pic_width_in_mbs_minus1
        bits.ue()?; // pic_height_in_map_units_minus1
        let frame_mbs_only_flag = bits.flag()?;
        Some(Self {
            id: seq_parameter_set_id,
            separate_colour_plane_flag,
            frame_num_bits: log2_max_frame_num_minus4 + 4,
            order_count_type,
            gaps_in_frame_num_value_allowed_flag,
            frame_mbs_only_flag,
            tags: read_tags(&mut bits, frame_mbs_only_flag),
        })
    }
}

/// `scaling_list()` (7.3.2.1.1.1). A scale of 0 ends the list early.
fn skip_scaling_list(bits: &mut BitReader, size: u32) -> Option<()> {
    let mut next_scale = 8u8;
    for _ in 0..size {
        let delta_scale = bits.se()?;
        next_scale = next_scale.wrapping_add(delta_scale as u8);
        if next_scale == 0 {
            break;
        }
    }
    Some(())
}

fn read_order_count_type(bits: &mut BitReader) -> Option<OrderCountType> {
    let pic_order_cnt_type = bits.ue()?;
    match pic_order_cnt_type {
        0 => {
            let log2_max_pic_order_cnt_lsb_minus4 = bits.ue_up_to(12)?;
            Some(OrderCountType::Stated { lsb_bits: log2_max_pic_order_cnt_lsb_minus4 + 4 })
        }
        1 => {
            bits.skip(1)?; // delta_pic_order_always_zero_flag
            bits.se()?; // offset_for_non_ref_pic
            bits.se()?; // offset_for_top_to_bottom_field
            let num_ref_frames_in_pic_order_cnt_cycle = bits.ue_up_to(255)?;
            for _ in 0..num_ref_frames_in_pic_order_cnt_cycle {
                bits.se()?; // offset_for_ref_frame
            }
            Some(OrderCountType::Cyclic)
        }
        2 => Some(OrderCountType::DecodingOrder),
        _ => None,
    }
}

/// A picture parameter set.
pub(super) struct Pps {
    pub(super) id: u32,
    sps_id: u32,
}

impl Pps {
    /// `pic_parameter_set_rbsp()` (7.3.2.2).
    pub(super) fn read(unit: &[u8]) -> Option<Self> {
        let mut bits = payload(unit);
        let pic_parameter_set_id = bits.ue_up_to(255)?;
        let seq_parameter_set_id = bits.ue_up_to(31)?;
        Some(Self { id: pic_parameter_set_id, sps_id: seq_parameter_set_id })
    }
}

/// The parameter sets that have been seen, by id.
#[derive(Default)]
pub(super) struct ParameterSets {
    pub(super) sps: BTreeMap<u32, Sps>,
    pub(super) pps: BTreeMap<u32, Pps>,
}

pub(super) struct SliceHeader {
    pub(super) sps: Sps,
    pub(super) is_idr: bool,
    pub(super) starts_picture: bool,
    pub(super) is_intra: bool,
    pub(super) frame_num: u32,
    pub(super) field_pic_flag: bool,
    pub(super) pic_order_cnt_lsb: u32,
}

impl SliceHeader {
    /// `slice_header()` (7.3.3).
    pub(super) fn read(unit: &[u8], sets: &ParameterSets) -> Option<Self> {
        let is_idr = nal_unit_type(unit) == IDR_SLICE;
        let mut bits = payload(unit);
        let first_mb_in_slice = bits.ue()?;
        let slice_type = bits.ue_up_to(9)?;
        let pic_parameter_set_id = bits.ue()?;
        let pps = sets.pps.get(&pic_parameter_set_id)?;
        let sps = *sets.sps.get(&pps.sps_id)?;
        if sps.separate_colour_plane_flag {
            bits.skip(2)?; // colour_plane_id
        }
        let frame_num = bits.read(sps.frame_num_bits)?;
        let field_pic_flag = if sps.frame_mbs_only_flag { false } else { bits.flag()? };
        if field_pic_flag {
            bits.skip(1)?; // bottom_field_flag
        }
        if is_idr {
            bits.ue()?; // idr_pic_id
        }
        let pic_order_cnt_lsb = match sps.order_count_type {
            OrderCountType::Stated { lsb_bits } => bits.read(lsb_bits)?,
            _ => 0,
        };
        Some(Self {
            sps,
            is_idr,
            starts_picture: first_mb_in_slice == 0,
            is_intra: matches!(slice_type % 5, I_SLICE | SI_SLICE),
            frame_num,
            field_pic_flag,
            pic_order_cnt_lsb,
        })
    }
}

/// What the messages of one SEI unit say.
#[derive(Default)]
pub(super) struct SeiMessages {
    /// Decoding that begins here gives exactly the right pictures from this one on.
    pub(super) recovers_at_once: bool,
    pub(super) has_user_data: bool,
}

impl SeiMessages {
    /// `sei_rbsp()` (7.3.2.3).
    pub(super) fn read(unit: &[u8]) -> Self {
        let mut messages = Self::default();
        for mut message in sei_messages(payload(unit)) {
            messages.has_user_data |= message.payload_type == USER_DATA_UNREGISTERED;
            // A `recovery_frame_cnt` of 0 is one set bit, and then `exact_match_flag` is the next.
            if message.payload_type == RECOVERY_POINT && message.payload_size > 0 {
                messages.recovers_at_once |= message.payload.read(2) == Some(0b11);
            }
        }
        messages
    }
}
