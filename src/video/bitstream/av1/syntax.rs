//! The syntax of AV1's open bitstream units (OBUs), sequence headers and frame headers.
//!
//! Section numbers are those of the AV1 Bitstream and Decoding Process Specification. Each reader
//! stops after the last element that the index needs.

use crate::video::bitstream::bits::BitReader;

// Values of `obu_type` (6.2.2).
pub(super) const OBU_SEQUENCE_HEADER: u8 = 1;
pub(super) const OBU_FRAME_HEADER: u8 = 3;
pub(super) const OBU_TILE_GROUP: u8 = 4;
pub(super) const OBU_FRAME: u8 = 6;

// Values of `frame_type` (6.8.2).
const KEY_FRAME: u32 = 0;
const INTER_FRAME: u32 = 1;

pub(super) struct Obu<'a> {
    pub(super) obu_type: u8,
    pub(super) payload: &'a [u8],
}

impl<'a> Obu<'a> {
    /// Takes an `open_bitstream_unit()` (5.3.1) from the front of `rest`. A unit that runs past the
    /// end is cut there, since only the start of a packet may be at hand.
    pub(super) fn take(rest: &mut &'a [u8]) -> Option<Self> {
        // `obu_header()` (5.3.2). Its last bit is `obu_reserved_1bit`.
        let header = *rest.split_off_first()?;
        let obu_forbidden_bit = header & 0x80 != 0;
        let obu_type = header >> 3 & 15;
        let obu_extension_flag = header & 4 != 0;
        if obu_forbidden_bit || obu_type == 0 {
            return None;
        }
        if obu_extension_flag {
            rest.split_off_first()?; // temporal_id, spatial_id, extension_header_reserved_3bits
        }
        let obu_size = if has_size_field(header) { take_leb128(rest)? } else { u64::MAX };
        let payload = rest.split_off(..obu_size.min(rest.len() as u64) as usize)?;
        Some(Self { obu_type, payload })
    }
}

/// `obu_has_size_field`, from the first byte of a unit.
pub(super) fn has_size_field(header: u8) -> bool {
    header & 2 != 0
}

/// `leb128()` (4.10.5): up to eight bytes of seven bits each, lowest first.
fn take_leb128(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for index in 0..8 {
        let leb128_byte = *rest.split_off_first()?;
        value |= u64::from(leb128_byte & 0x7F) << (7 * index);
        if leb128_byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

/// Whether a coding tool is on or off for a whole sequence, or each frame header has a bit for it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ToolChoice {
    Fixed(bool),
    PerFrame,
}

impl ToolChoice {
    /// Reads a `seq_choose_` flag, and the `seq_force_` flag that follows if it is not set.
    fn read(bits: &mut BitReader) -> Option<Self> {
        Some(if bits.flag()? { Self::PerFrame } else { Self::Fixed(bits.flag()?) })
    }

    /// Whether the tool is on in the frame whose header `bits` is reading.
    fn read_for_frame(self, bits: &mut BitReader) -> Option<bool> {
        match self {
            Self::Fixed(is_on) => Some(is_on),
            Self::PerFrame => bits.flag(),
        }
    }
}

/// The `reduced_still_picture_header` of a sequence header: each frame is a key frame that is shown.
pub(super) fn is_reduced_still_picture(payload: &[u8]) -> Option<bool> {
    read_sequence_start(&mut BitReader::new(payload))
}

/// Reads up to `reduced_still_picture_header`, and returns it.
fn read_sequence_start(bits: &mut BitReader) -> Option<bool> {
    bits.skip(3)?; // seq_profile
    bits.skip(1)?; // still_picture
    bits.flag()
}

/// What decides the layout of a frame header.
#[derive(Clone, Copy)]
pub(super) struct SequenceHeader {
    screen_content_tools: ToolChoice,
    integer_mv: ToolChoice,
    order_hint_bits: u32,
}

impl SequenceHeader {
    /// `sequence_header_obu()` (5.5.1). `None` also for a still picture, a decoder model, several
    /// operating points or frame ids, all of which change the layout of frame headers.
    pub(super) fn read(payload: &[u8]) -> Option<Self> {
        let mut bits = BitReader::new(payload);
        let reduced_still_picture_header = read_sequence_start(&mut bits)?;
        if reduced_still_picture_header {
            return None;
        }
        let timing_info_present_flag = bits.flag()?;
        if timing_info_present_flag {
            skip_timing_info(&mut bits)?;
            let decoder_model_info_present_flag = bits.flag()?;
            if decoder_model_info_present_flag {
                return None;
            }
        }
        skip_only_operating_point(&mut bits)?;

        let frame_width_bits_minus_1 = bits.read(4)?;
        let frame_height_bits_minus_1 = bits.read(4)?;
        bits.skip(frame_width_bits_minus_1 + 1)?; // max_frame_width_minus_1
        bits.skip(frame_height_bits_minus_1 + 1)?; // max_frame_height_minus_1
        let frame_id_numbers_present_flag = bits.flag()?;
        if frame_id_numbers_present_flag {
            return None;
        }

        bits.skip(1)?; // use_128x128_superblock
        bits.skip(1)?; // enable_filter_intra
        bits.skip(1)?; // enable_intra_edge_filter
        bits.skip(1)?; // enable_interintra_compound
        bits.skip(1)?; // enable_masked_compound
        bits.skip(1)?; // enable_warped_motion
        bits.skip(1)?; // enable_dual_filter
        let enable_order_hint = bits.flag()?;
        if enable_order_hint {
            bits.skip(1)?; // enable_jnt_comp
            bits.skip(1)?; // enable_ref_frame_mvs
        }
        // seq_choose_screen_content_tools, seq_force_screen_content_tools
        let screen_content_tools = ToolChoice::read(&mut bits)?;
        let mut integer_mv = ToolChoice::PerFrame;
        if screen_content_tools != ToolChoice::Fixed(false) {
            integer_mv = ToolChoice::read(&mut bits)?; // seq_choose_integer_mv, seq_force_integer_mv
        }
        let mut order_hint_bits = 0;
        if enable_order_hint {
            let order_hint_bits_minus_1 = bits.read(3)?;
            order_hint_bits = order_hint_bits_minus_1 + 1;
        }
        Some(Self { screen_content_tools, integer_mv, order_hint_bits })
    }
}

/// `timing_info()` (5.5.3).
fn skip_timing_info(bits: &mut BitReader) -> Option<()> {
    bits.skip(32)?; // num_units_in_display_tick
    bits.skip(32)?; // time_scale
    let equal_picture_interval = bits.flag()?;
    if equal_picture_interval {
        bits.ue()?; // num_ticks_per_picture_minus_1
    }
    Some(())
}

/// `None` if there is more than one, as in a layered stream.
fn skip_only_operating_point(bits: &mut BitReader) -> Option<()> {
    let initial_display_delay_present_flag = bits.flag()?;
    let operating_points_cnt_minus_1 = bits.read(5)?;
    if operating_points_cnt_minus_1 > 0 {
        return None;
    }
    bits.skip(12)?; // operating_point_idc
    let seq_level_idx = bits.read(5)?;
    if seq_level_idx > 7 {
        bits.skip(1)?; // seq_tier
    }
    if initial_display_delay_present_flag {
        let initial_display_delay_present_for_this_op = bits.flag()?;
        if initial_display_delay_present_for_this_op {
            bits.skip(4)?; // initial_display_delay_minus_1
        }
    }
    Some(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FrameHeader {
    /// It shows a frame that was decoded earlier.
    ShowExisting,
    Key {
        show_frame: bool,
    },
    /// `may_refresh` is false only if the header proves that no reference slot takes the frame.
    Other {
        show_frame: bool,
        may_refresh: bool,
    },
}

impl FrameHeader {
    /// `uncompressed_header()` (5.9.2), in a sequence that is not a reduced still picture.
    pub(super) fn read(payload: &[u8], sequence: Option<&SequenceHeader>) -> Option<Self> {
        let mut bits = BitReader::new(payload);
        let show_existing_frame = bits.flag()?;
        if show_existing_frame {
            return Some(Self::ShowExisting);
        }
        let frame_type = bits.read(2)?;
        let show_frame = bits.flag()?;
        if frame_type == KEY_FRAME {
            return Some(Self::Key { show_frame });
        }
        let mut may_refresh = true;
        if frame_type == INTER_FRAME
            && show_frame
            && let Some(sequence) = sequence
        {
            may_refresh = read_refresh_frame_flags(&mut bits, sequence)? != 0;
        }
        Some(Self::Other { show_frame, may_refresh })
    }
}

/// Reads on from the `show_frame` of an inter frame that is shown.
fn read_refresh_frame_flags(bits: &mut BitReader, sequence: &SequenceHeader) -> Option<u32> {
    let error_resilient_mode = bits.flag()?;
    bits.skip(1)?; // disable_cdf_update
    let allow_screen_content_tools = sequence.screen_content_tools.read_for_frame(bits)?;
    if allow_screen_content_tools {
        sequence.integer_mv.read_for_frame(bits)?; // force_integer_mv
    }
    bits.skip(1)?; // frame_size_override_flag
    bits.skip(sequence.order_hint_bits)?; // order_hint
    if !error_resilient_mode {
        bits.skip(3)?; // primary_ref_frame
    }
    bits.read(8)
}
