//! The end of an SPS, as far as its sample aspect ratio and its transfer function (E.1.1).

use crate::media::StatedTags;
use crate::video::bitstream::bits::BitReader;

/// The ratios for which `aspect_ratio_idc` stands, from 1 on (Table E-1).
#[rustfmt::skip]
const ASPECT_RATIOS: [(u32, u32); 16] = [
    (1, 1), (12, 11), (10, 11), (16, 11), (40, 33), (24, 11), (20, 11), (32, 11),
    (80, 33), (18, 11), (15, 11), (64, 33), (160, 99), (4, 3), (3, 2), (2, 1),
];
const EXTENDED_SAR: u32 = 255;

/// `bits` stand just after `frame_mbs_only_flag`.
pub(super) fn read_tags(bits: &mut BitReader, frame_mbs_only_flag: bool) -> Option<StatedTags> {
    if !frame_mbs_only_flag {
        bits.skip(1)?; // mb_adaptive_frame_field_flag
    }
    bits.skip(1)?; // direct_8x8_inference_flag
    let frame_cropping_flag = bits.flag()?;
    if frame_cropping_flag {
        for _ in 0..4 {
            bits.ue()?; // frame_crop_left_offset to frame_crop_bottom_offset
        }
    }
    let mut tags = StatedTags::default();
    let vui_parameters_present_flag = bits.flag()?;
    if !vui_parameters_present_flag {
        return Some(tags);
    }

    let aspect_ratio_info_present_flag = bits.flag()?;
    if aspect_ratio_info_present_flag {
        let (width, height) = match bits.read(8)? {
            0 => (0, 0),
            EXTENDED_SAR => (bits.read(16)?, bits.read(16)?),
            aspect_ratio_idc => *ASPECT_RATIOS.get(aspect_ratio_idc as usize - 1)?,
        };
        tags.sample_aspect_ratio =
            Some(f64::from(width) / f64::from(height)).filter(|ratio| ratio.is_normal());
    }
    let overscan_info_present_flag = bits.flag()?;
    if overscan_info_present_flag {
        bits.skip(1)?; // overscan_appropriate_flag
    }
    let video_signal_type_present_flag = bits.flag()?;
    if video_signal_type_present_flag {
        bits.skip(3)?; // video_format
        bits.skip(1)?; // video_full_range_flag
        let colour_description_present_flag = bits.flag()?;
        if colour_description_present_flag {
            bits.skip(8)?; // colour_primaries
            tags.transfer_characteristics = Some(bits.read(8)?);
        }
    }
    Some(tags)
}
