//! The syntax of HEVC parameter sets and slice segment headers (ITU-T H.265).
//!
//! Each reader takes a whole NAL unit of at least two bytes, and stops after the last element that
//! the index needs.

use std::collections::BTreeMap;

use crate::video::bitstream::bits::BitReader;

// Values of `nal_unit_type` (Table 7-1).
pub(super) const TRAIL_N: u8 = 0;
pub(super) const RADL_N: u8 = 6;
pub(super) const RADL_R: u8 = 7;
pub(super) const RASL_N: u8 = 8;
pub(super) const RASL_R: u8 = 9;
pub(super) const RSV_VCL_N14: u8 = 14;
pub(super) const BLA_W_LP: u8 = 16;
const IDR_W_RADL: u8 = 19;
const IDR_N_LP: u8 = 20;
pub(super) const CRA_NUT: u8 = 21;
pub(super) const VPS_NUT: u8 = 32;
pub(super) const SPS_NUT: u8 = 33;
pub(super) const PPS_NUT: u8 = 34;
pub(super) const EOS_NUT: u8 = 36;
pub(super) const PREFIX_SEI_NUT: u8 = 39;
pub(super) const SUFFIX_SEI_NUT: u8 = 40;

/// The `chroma_format_idc` of 4:4:4.
const CHROMA_444: u32 = 3;

// A unit begins with `forbidden_zero_bit`, six bits of `nal_unit_type`, six of `nuh_layer_id` and
// three of `nuh_temporal_id_plus1` (7.3.1.2).

pub(super) fn nal_unit_type(unit: &[u8]) -> u8 {
    unit[0] >> 1 & 63
}

pub(super) fn nuh_layer_id(unit: &[u8]) -> u8 {
    (unit[0] & 1) << 5 | unit[1] >> 3
}

pub(super) fn nuh_temporal_id_plus1(unit: &[u8]) -> u8 {
    unit[1] & 7
}

fn payload(unit: &[u8]) -> BitReader<'_> {
    BitReader::escaped(&unit[2..])
}

/// Whether this is a slice of an intra random access point: a BLA, IDR or CRA picture.
pub(super) fn is_irap(unit_type: u8) -> bool {
    matches!(unit_type, BLA_W_LP..=CRA_NUT)
}

pub(super) fn is_idr(unit_type: u8) -> bool {
    matches!(unit_type, IDR_W_RADL | IDR_N_LP)
}

/// `vps_video_parameter_set_id`, with which `video_parameter_set_rbsp()` begins (7.3.2.1).
pub(super) fn read_vps_id(unit: &[u8]) -> Option<u32> {
    payload(unit).read(4)
}

/// A sequence parameter set.
#[derive(Clone, Copy)]
pub(super) struct Sps {
    pub(super) id: u32,
    pub(super) sps_max_sub_layers_minus1: u8,
    separate_colour_plane_flag: bool,
    pic_order_cnt_lsb_bits: u32,
    /// For the highest sub-layer.
    pub(super) sps_max_num_reorder_pics: u32,
}

impl Sps {
    /// `seq_parameter_set_rbsp()` (7.3.2.2.1).
    pub(super) fn read(unit: &[u8]) -> Option<Self> {
        let mut bits = payload(unit);
        bits.skip(4)?; // sps_video_parameter_set_id
        let sps_max_sub_layers_minus1 = bits.read(3)?;
        bits.skip(1)?; // sps_temporal_id_nesting_flag
        skip_profile_tier_level(&mut bits, sps_max_sub_layers_minus1)?;
        let sps_seq_parameter_set_id = bits.ue_up_to(15)?;
        let chroma_format_idc = bits.ue()?;
        let separate_colour_plane_flag =
            if chroma_format_idc == CHROMA_444 { bits.flag()? } else { false };
        bits.ue()?; // pic_width_in_luma_samples
        bits.ue()?; // pic_height_in_luma_samples
        let conformance_window_flag = bits.flag()?;
        if conformance_window_flag {
            bits.ue()?; // conf_win_left_offset
            bits.ue()?; // conf_win_right_offset
            bits.ue()?; // conf_win_top_offset
            bits.ue()?; // conf_win_bottom_offset
        }
        bits.ue()?; // bit_depth_luma_minus8
        bits.ue()?; // bit_depth_chroma_minus8
        let log2_max_pic_order_cnt_lsb_minus4 = bits.ue_up_to(12)?;

        // The highest sub-layer comes last, and is the only one without this flag.
        let sps_sub_layer_ordering_info_present_flag = bits.flag()?;
        if sps_sub_layer_ordering_info_present_flag {
            for _ in 0..sps_max_sub_layers_minus1 {
                bits.ue()?; // sps_max_dec_pic_buffering_minus1
                bits.ue()?; // sps_max_num_reorder_pics
                bits.ue()?; // sps_max_latency_increase_plus1
            }
        }
        bits.ue()?; // sps_max_dec_pic_buffering_minus1
        let sps_max_num_reorder_pics = bits.ue()?;
        Some(Self {
            id: sps_seq_parameter_set_id,
            sps_max_sub_layers_minus1: sps_max_sub_layers_minus1 as u8,
            separate_colour_plane_flag,
            pic_order_cnt_lsb_bits: log2_max_pic_order_cnt_lsb_minus4 + 4,
            sps_max_num_reorder_pics,
        })
    }
}

/// `profile_tier_level()` (7.3.3).
fn skip_profile_tier_level(bits: &mut BitReader, max_sub_layers_minus1: u32) -> Option<()> {
    skip_profile(bits)?;
    bits.skip(8)?; // general_level_idc
    if max_sub_layers_minus1 == 0 {
        return Some(());
    }
    let mut present = [(false, false); 7];
    for flags in &mut present[..max_sub_layers_minus1 as usize] {
        let sub_layer_profile_present_flag = bits.flag()?;
        let sub_layer_level_present_flag = bits.flag()?;
        *flags = (sub_layer_profile_present_flag, sub_layer_level_present_flag);
    }
    for _ in max_sub_layers_minus1..8 {
        bits.skip(2)?; // reserved_zero_2bits
    }
    for (has_profile, has_level) in present {
        if has_profile {
            skip_profile(bits)?;
        }
        if has_level {
            bits.skip(8)?; // sub_layer_level_idc
        }
    }
    Some(())
}

/// The general profile. That of a sub-layer has the same elements, with `sub_layer` in their names.
fn skip_profile(bits: &mut BitReader) -> Option<()> {
    bits.skip(2)?; // general_profile_space
    bits.skip(1)?; // general_tier_flag
    bits.skip(5)?; // general_profile_idc
    bits.skip(32)?; // general_profile_compatibility_flag, for each profile
    bits.skip(1)?; // general_progressive_source_flag
    bits.skip(1)?; // general_interlaced_source_flag
    bits.skip(1)?; // general_non_packed_constraint_flag
    bits.skip(1)?; // general_frame_only_constraint_flag
    bits.skip(43)?; // general_reserved_zero_43bits, or the constraint flags of later profiles
    bits.skip(1) // general_inbld_flag, or general_reserved_zero_bit
}

/// A picture parameter set.
#[derive(Clone, Copy)]
pub(super) struct Pps {
    pub(super) id: u32,
    sps_id: u32,
    pub(super) output_flag_present_flag: bool,
    num_extra_slice_header_bits: u32,
}

impl Pps {
    /// `pic_parameter_set_rbsp()` (7.3.2.3.1).
    pub(super) fn read(unit: &[u8]) -> Option<Self> {
        let mut bits = payload(unit);
        let pps_pic_parameter_set_id = bits.ue_up_to(63)?;
        let pps_seq_parameter_set_id = bits.ue_up_to(15)?;
        bits.skip(1)?; // dependent_slice_segments_enabled_flag
        let output_flag_present_flag = bits.flag()?;
        let num_extra_slice_header_bits = bits.read(3)?;
        Some(Self {
            id: pps_pic_parameter_set_id,
            sps_id: pps_seq_parameter_set_id,
            output_flag_present_flag,
            num_extra_slice_header_bits,
        })
    }
}

/// The parameter sets that have been seen, by id.
#[derive(Default)]
pub(super) struct ParameterSets {
    pub(super) sps: BTreeMap<u32, Sps>,
    pub(super) pps: BTreeMap<u32, Pps>,
}

/// Whether a slice segment begins with `first_slice_segment_in_pic_flag` set.
pub(super) fn starts_picture(unit: &[u8]) -> bool {
    payload(unit).flag() == Some(true)
}

/// The header of a picture's first slice segment.
pub(super) struct SliceHeader {
    pub(super) pic_output_flag: bool,
    pub(super) slice_pic_order_cnt_lsb: u32,
    pub(super) pic_order_cnt_lsb_bits: u32,
}

impl SliceHeader {
    /// `slice_segment_header()` (7.3.6.1), for a unit that [`starts_picture`].
    pub(super) fn read(unit: &[u8], sets: &ParameterSets) -> Option<Self> {
        let unit_type = nal_unit_type(unit);
        let mut bits = payload(unit);
        bits.skip(1)?; // first_slice_segment_in_pic_flag
        if is_irap(unit_type) {
            bits.skip(1)?; // no_output_of_prior_pics_flag
        }
        let slice_pic_parameter_set_id = bits.ue()?;
        let pps = sets.pps.get(&slice_pic_parameter_set_id)?;
        let sps = sets.sps.get(&pps.sps_id)?;
        bits.skip(pps.num_extra_slice_header_bits)?; // slice_reserved_flag
        bits.ue_up_to(2)?; // slice_type
        let pic_output_flag = if pps.output_flag_present_flag { bits.flag()? } else { true };
        if sps.separate_colour_plane_flag {
            bits.skip(2)?; // colour_plane_id
        }
        let pic_order_cnt_lsb_bits = sps.pic_order_cnt_lsb_bits;
        let slice_pic_order_cnt_lsb =
            if is_idr(unit_type) { 0 } else { bits.read(pic_order_cnt_lsb_bits)? };
        Some(Self { pic_output_flag, slice_pic_order_cnt_lsb, pic_order_cnt_lsb_bits })
    }
}
