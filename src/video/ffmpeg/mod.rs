//! The border with FFmpeg. No FFmpeg type and no raw pointer leaves this module.

#![allow(unsafe_code)]

mod decoder;
mod demuxer;
mod encoder;
mod log;
mod memory;
mod picture;

use std::ffi::{CStr, c_char, c_int};

use ffmpeg_next::ffi;

pub(super) use decoder::{Decoder, Extras};
pub(super) use demuxer::{Demuxer, Packet, Stream};
pub(super) use encoder::{Encoder, EncoderSettings, Muxer, encoder_names};
pub(super) use picture::{Description, Picture};

use crate::error::{Error, ErrorKind, Result};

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
    // SAFETY: by the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}

fn ratio(value: ffi::AVRational) -> Option<f64> {
    (value.num > 0 && value.den > 0).then(|| f64::from(value.num) / f64::from(value.den))
}
