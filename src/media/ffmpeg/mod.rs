//! The border with FFmpeg. No FFmpeg type and no raw pointer leaves this module.
//!
//! A `demuxer` reads a blob through `input`, and gives out a stream's `parameters` and each
//! `packet`. A `decoder` turns packets into each `picture`, in pooled `memory` where it can, and
//! `encoder` goes the other way. A `remuxer` writes copied packets to an MP4. Every call that may log
//! runs under `log`, which keeps FFmpeg's messages off stderr and searches them for damage.

#![allow(unsafe_code)]

mod decoder;
mod demuxer;
mod display_matrix;
mod encoder;
mod header;
mod input;
mod log;
mod memory;
mod packet;
mod packet_queue;
mod parameters;
mod picture;
mod remuxer;
mod sound_decoder;
mod sound_encoder;

use std::ffi::{CStr, c_char, c_int};

use ffmpeg_next::ffi;

pub(crate) use decoder::{Decoder, PacketExtras};
pub(crate) use demuxer::{Demuxer, Stream};
pub(crate) use encoder::{Encoder, EncoderSettings, Muxer, codec_library_version, encoder_names};
pub(crate) use input::{OpenMode, knows_format};
pub(crate) use packet::Packet;
pub(crate) use packet_queue::PacketQueue;
pub(crate) use parameters::CodecParameters;
pub(crate) use picture::{Picture, PictureDescription};
pub(crate) use remuxer::{Flavour, Remuxer, SampleTimes, SoundTrack, VideoTrack};
pub(crate) use sound_decoder::{SoundDecoder, VorbisCounter};
pub(crate) use sound_encoder::{SoundCodec, SoundEncoder};

use crate::base::{Error, ErrorKind, Result};

/// The major version of the libavcodec that is loaded: 59 in FFmpeg 5, and one more in each later one.
fn avcodec_major() -> u32 {
    ffmpeg_next::codec::version() >> 16
}

/// Turns a negative return code into an error.
fn check(code: c_int) -> Result<()> {
    if code < 0 { Err(failure(ffmpeg_next::Error::from(code))) } else { Ok(()) }
}

fn failure(error: ffmpeg_next::Error) -> Error {
    let code = c_int::from(error);
    let mut buffer = [0; 128];
    // SAFETY: the length is the buffer's, and FFmpeg ends the text with a NUL within it.
    let reason = unsafe {
        ffi::av_strerror(code, buffer.as_mut_ptr(), buffer.len());
        text(buffer.as_ptr())
    };
    let kind = match error {
        ffmpeg_next::Error::PatchWelcome => ErrorKind::Unsupported,
        _ => ErrorKind::Corrupt,
    };
    Error::new(kind, reason.unwrap_or_default().to_lowercase())
}

fn out_of_memory() -> Error {
    Error::new(ErrorKind::Limit, "FFmpeg ran out of memory")
}

/// # Safety
/// `pointer` is null or points to a C string.
unsafe fn text(pointer: *const c_char) -> Option<String> {
    if pointer.is_null() {
        return None;
    }
    // SAFETY: by the caller's promise.
    Some(unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}

/// `None` for the fractions by which FFmpeg says "unknown".
fn ratio(value: ffi::AVRational) -> Option<f64> {
    if value.num <= 0 || value.den <= 0 {
        return None;
    }
    Some(f64::from(value.num) / f64::from(value.den))
}

/// The number of an unspecified matrix, transfer function or set of primaries.
const UNSPECIFIED: u32 = 2;

/// Sets the colour tags that FFmpeg has no name for to "unspecified". It passes on any number that a
/// file holds, and the bindings' enums must never have a value that they do not list.
///
/// # Safety
/// The pointers lead to fields of a live FFmpeg object that nothing else is using.
unsafe fn keep_known_colors(
    matrix: *mut ffi::AVColorSpace,
    transfer: *mut ffi::AVColorTransferCharacteristic,
    primaries: *mut ffi::AVColorPrimaries,
) {
    const EBU_3213: u32 = 22;
    // SAFETY: by the caller's promise, and C's enums are 32 bits wide.
    let [matrix, transfer, primaries]: [&mut u32; 3] =
        unsafe { [&mut *matrix.cast(), &mut *transfer.cast(), &mut *primaries.cast()] };
    if *matrix >= ffi::AVColorSpace::AVCOL_SPC_NB as u32 {
        *matrix = UNSPECIFIED;
    }
    if *transfer >= ffi::AVColorTransferCharacteristic::AVCOL_TRC_NB as u32 {
        *transfer = UNSPECIFIED;
    }
    if *primaries > ffi::AVColorPrimaries::AVCOL_PRI_SMPTE432 as u32 && *primaries != EBU_3213 {
        *primaries = UNSPECIFIED;
    }
}
