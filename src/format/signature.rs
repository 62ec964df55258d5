//! Telling a file's format from its first bytes.
//!
//! NPY, zip, gzip and tar have magic numbers. safetensors, Paddle's parameters and msgpack have
//! none, so they are known by the shape of their headers, and the order of the tests matters. The
//! tests are lenient on purpose: a damaged file should reach its own parser, which can say what is
//! wrong with it.

use super::kind::Format;
use super::{npy, paddle, zarr};
use crate::archive::looks_like_archive;
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::tensor::pickle_refusal;

/// One block of a tar, whose magic number lies furthest into the file.
const HEAD_LEN: u64 = 512;
const ZIP_LOCAL_FILE_HEADER: &[u8] = b"PK\x03\x04";
/// An empty zip starts with this record.
const ZIP_END_OF_CENTRAL_DIRECTORY: &[u8] = b"PK\x05\x06";
/// `ID1`, `ID2`, and the `CM` of deflate (RFC 1952, section 2.3.1).
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b, 8];
const PNG_MAGIC: &[u8] = b"\x89PNG";

/// What a file's first bytes tell.
pub(super) enum Signature {
    Format(Format),
    /// An NPZ or a Zarr store.
    Zip,
}

impl Signature {
    /// `None` for a file of no known format.
    pub(super) fn of(file: &Blob) -> Result<Option<Self>> {
        let head = file.head(HEAD_LEN)?;
        if head.starts_with(ZIP_LOCAL_FILE_HEADER) || head.starts_with(ZIP_END_OF_CENTRAL_DIRECTORY)
        {
            return Ok(Some(Self::Zip));
        }
        Ok(guess_format(&head, file.len()).map(Self::Format))
    }
}

/// The surest tests go first. msgpack, of which one byte is all that can be tested, goes late.
fn guess_format(head: &[u8], file_len: u64) -> Option<Format> {
    if head.starts_with(npy::MAGIC) {
        return Some(Format::Npy);
    }
    // A 64-bit header length under 4 GiB, then a JSON object.
    if let [_, _, _, _, 0, 0, 0, 0, json @ ..] = head
        && json.trim_ascii().starts_with(b"{")
    {
        return Some(Format::Safetensors);
    }
    if head.starts_with(GZIP_MAGIC) || looks_like_archive(head) {
        return Some(Format::Paddle);
    }
    if paddle::starts_parameter(head, file_len) {
        return Some(Format::PaddleParameter);
    }
    // A pickle and an NPY file that is cut inside its magic would both pass for msgpack.
    if is_pickle(head) || npy::MAGIC.starts_with(head) {
        return None;
    }
    if starts_msgpack_container(head) {
        // PNG's first byte would pass for a map of nine entries.
        return if head.starts_with(PNG_MAGIC) { None } else { Some(Format::Msgpack) };
    }
    if has_json_after_length(head) || has_plausible_length(head, file_len) {
        return Some(Format::Safetensors);
    }
    None
}

/// Whether the first byte is `fixmap`, `fixarray`, `array 16`, `array 32`, `map 16` or `map 32`.
fn starts_msgpack_container(head: &[u8]) -> bool {
    matches!(head, [0x80..=0x9f | 0xdc..=0xdf, ..])
}

/// Whether the JSON of safetensors starts where it should, whatever the length before it says.
fn has_json_after_length(head: &[u8]) -> bool {
    matches!(head, [_, _, _, _, _, _, _, _, b'{', b'"', ..])
}

/// Whether a small header length of safetensors fits the file, whatever comes after it.
fn has_plausible_length(head: &[u8], file_len: u64) -> bool {
    let &[low, high, 0, 0, 0, 0, 0, 0, ..] = head else { return false };
    let header_len = u64::from(u16::from_le_bytes([low, high]));
    (1..=file_len - 8).contains(&header_len)
}

/// Whether a file that failed to parse as msgpack may be damaged safetensors instead.
///
/// The low byte of safetensors' header length can be any byte, and so also one that starts msgpack.
pub(super) fn may_be_safetensors(file: &Blob) -> Result<bool> {
    let head = file.head(10)?;
    // The high bytes of a length are zero, as far as the file has them.
    let ends_in_length = (3..=8).contains(&head.len()) && head[2..].iter().all(|byte| *byte == 0);
    Ok(has_json_after_length(&head) || ends_in_length)
}

/// Whether the file starts with the `PROTO` opcode and a protocol from 2 to 5.
fn is_pickle(head: &[u8]) -> bool {
    matches!(head, [0x80, 2..=5, ..])
}

/// Says what a file of no known format is instead.
pub(super) fn unknown_format(file: &Blob) -> Error {
    let head = file.head(64).unwrap_or_default();
    if is_pickle(&head) {
        pickle_refusal()
    } else if let Some(pointer) = Error::if_lfs_pointer(&head) {
        pointer
    } else if head.is_empty() {
        Error::corrupt("the file is empty, or was cut short")
    } else if file.name().is_some_and(zarr::names_metadata) {
        Error::corrupt("this is only a Zarr store's metadata; give the folder around it")
    } else {
        Error::corrupt(
            "the format is unknown: this is not NPY, NPZ, msgpack, Zarr, safetensors or a Paddle \
             tar, unless it is damaged or cut short",
        )
    }
}
