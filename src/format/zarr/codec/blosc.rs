//! `blosc`: version 1 frames, through the C library.
//!
//! The library's `_ctx` calls share no state, so chunks are coded in parallel with one thread each.
//! A frame starts with a header of 16 bytes, which has its decoded size and its own size, `cbytes`.

#![allow(unsafe_code)]

use std::ffi::CStr;

use bytes::Buf;
use serde::{Deserialize, Serialize};

use super::{
    Codec, build_bytes, check_bound, check_range, check_size, compressed_bound, damaged,
    from_byte_vec,
};
use crate::base::{Error, Result, zeroed};
use crate::format::stored::cut_short;
use crate::tensor::Tensor;

const HEADER_LEN: usize = blosc_src::BLOSC_MAX_OVERHEAD as usize;
/// Where `cbytes` lies in the header, whose last field it is.
const CBYTES_OFFSET: usize = 12;
/// What decompression returns for an inner compressor that the library was built without.
const UNSUPPORTED_COMPRESSOR: i32 = -5;
const COMPRESSORS: [&CStr; 5] = [c"lz4", c"lz4hc", c"blosclz", c"zlib", c"zstd"];

/// numcodecs' choice of bit shuffling for single bytes, and of byte shuffling for wider items.
const AUTOSHUFFLE: i32 = -1;
const SHUFFLE: i32 = 1;
const BITSHUFFLE: i32 = 2;

#[derive(Debug, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Blosc {
    cname: String,
    clevel: i32,
    shuffle: i32,
    blocksize: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    typesize: Option<usize>,
}

impl Default for Blosc {
    fn default() -> Self {
        Self { cname: "lz4".into(), clevel: 5, shuffle: SHUFFLE, blocksize: 0, typesize: None }
    }
}

impl Codec for Blosc {
    described_as!("blosc");

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        let name = COMPRESSORS.into_iter().find(|name| name.to_bytes() == self.cname.as_bytes());
        let name = name.ok_or_else(|| {
            Error::invalid(format!("cname is one of {COMPRESSORS:?}, not {:?}", self.cname))
        })?;
        let level = check_range("clevel", self.clevel, 0..=9)?;
        // Blosc takes wider items as single bytes, and its arguments must fit an `i32`.
        let item_size = self.typesize.unwrap_or(buffer.dtype().size()).clamp(1, 256);
        let block_size = check_range("blocksize", self.blocksize, 0..=1 << 29)?;
        let shuffle = match check_range("shuffle", self.shuffle, AUTOSHUFFLE..=BITSHUFFLE)? {
            AUTOSHUFFLE if item_size == 1 => BITSHUFFLE,
            AUTOSHUFFLE => SHUFFLE,
            other => other,
        };
        let data = buffer.data();
        let max_size = blosc_src::BLOSC_MAX_BUFFERSIZE as usize;
        let mut frame =
            zeroed::<u8>(check_range("a chunk's size", data.len(), 0..=max_size)? + HEADER_LEN)?;
        // SAFETY: both buffers are valid for the lengths given, and `name` ends in NUL.
        let len = unsafe {
            blosc_src::blosc_compress_ctx(
                level,
                shuffle,
                item_size,
                data.len(),
                data.as_ptr().cast(),
                frame.as_mut_ptr().cast(),
                frame.len(),
                name.as_ptr(),
                block_size,
                1,
            )
        };
        if len <= 0 {
            return Err(Error::invalid(format!("compression failed with code {len}")));
        }
        frame.truncate(len as usize);
        Ok(from_byte_vec(frame))
    }

    fn decode(&self, buffer: Tensor, max_size: usize) -> Result<Tensor> {
        let size = decoded_size(buffer.data())?;
        check_bound(size, max_size)?;
        build_bytes(size, |out| self.decode_into(buffer, out))
    }

    fn decode_into(&self, buffer: Tensor, out: &mut [u8]) -> Result<()> {
        let frame = buffer.data();
        check_size(decoded_size(frame)?, out.len())?;
        // SAFETY: `decoded_size` had Blosc check that the frame's lengths stay within `frame`,
        // which is its condition for untrusted input, and it writes at most `out.len()` bytes.
        let len = unsafe {
            blosc_src::blosc_decompress_ctx(
                frame.as_ptr().cast(),
                out.as_mut_ptr().cast(),
                out.len(),
                1,
            )
        };
        match usize::try_from(len) {
            Ok(len) => check_size(len, out.len()),
            Err(_) if len == UNSUPPORTED_COMPRESSOR => {
                Err(Error::unsupported("its inner compressor is not supported"))
            }
            Err(_) => Err(damaged(format_args!("code {len}"))),
        }
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        compressed_bound(size)
    }
}

/// Checks a frame's header, and returns the decoded size that it declares.
fn decoded_size(frame: &[u8]) -> Result<usize> {
    let needed = match frame.get(CBYTES_OFFSET..HEADER_LEN) {
        Some(mut cbytes) => u64::from(cbytes.get_u32_le()),
        None => HEADER_LEN as u64,
    };
    if needed > frame.len() as u64 {
        return Err(cut_short("the frame", needed, frame.len() as u64));
    }
    let mut size = 0;
    // SAFETY: it reads only the header, which the check above found within `frame`.
    let status =
        unsafe { blosc_src::blosc_cbuffer_validate(frame.as_ptr().cast(), frame.len(), &mut size) };
    if status == 0 { Ok(size) } else { Err(damaged("its header has a wrong version or size")) }
}
