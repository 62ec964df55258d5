//! What is refused before FFmpeg decodes anything, and in which words.

use super::sniff::MATROSKA;
use crate::base::{Error, Result};

pub(super) fn refuse_lookalike(head: &[u8]) -> Result<()> {
    if head.is_empty() {
        return Err(Error::corrupt("the file is empty"));
    }
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
    let starts = |starts: &[&str]| {
        starts.iter().any(|start| {
            text.get(..start.len()).is_some_and(|t| t.eq_ignore_ascii_case(start.as_bytes()))
        })
    };
    if let Some(pointer) = Error::if_lfs_pointer(text) {
        Err(pointer)
    } else if starts(&["<!doctype html", "<html", "<head", "<body"]) {
        Err(Error::corrupt("the file is an HTML page, not a video; its download may have failed"))
    } else if starts(&["#extm3u", "ffconcat", "file '", "[playlist]", "<mpd"]) {
        Err(playlist())
    } else if head.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
        && !starts(&["YUV4"])
    {
        let is_dash = memchr::memmem::find(head, b"<MPD").is_some();
        Err(if is_dash { playlist() } else { Error::corrupt("the file is text, not a video") })
    } else {
        Ok(())
    }
}

/// The length that an AVI or Matroska file gives itself. One that was written live gives none.
pub(super) fn stated_length(head: &[u8]) -> Option<u64> {
    const SEGMENT: &[u8] = &[0x18, 0x53, 0x80, 0x67];
    fn ebml_size(data: &[u8]) -> Option<(u64, &[u8])> {
        let width = data.first()?.leading_zeros() as usize + 1;
        let (field, rest) = data.split_at_checked(width).filter(|_| width <= 8)?;
        let unknown = (1 << (7 * width)) - 1;
        let size = field.iter().fold(0, |size, byte| size << 8 | u64::from(*byte)) & unknown;
        (size != unknown).then_some((size, rest))
    }
    if let Some(rest) = head.strip_prefix(b"RIFF").filter(|_| head.get(8..12) == Some(b"AVI ")) {
        // Some writers count the eight bytes before the size and some do not; the lower reading is safe.
        return Some(u32::from_le_bytes(*rest.first_chunk()?))
            .filter(|size| *size != u32::MAX)
            .map(u64::from);
    }
    let (header, rest) = ebml_size(head.strip_prefix(MATROSKA)?)?;
    let (segment, rest) = ebml_size(rest.get(header as usize..)?.strip_prefix(SEGMENT)?)?;
    Some((head.len() - rest.len()) as u64 + segment)
}

pub(crate) fn cut_short(length: u64, needed: u64) -> Error {
    Error::corrupt(format!(
        "the file is truncated: it has {length} bytes, but its data runs to {needed}"
    ))
}

pub(super) fn playlist() -> Error {
    Error::unsupported("the file is a playlist of other files, not a video")
}
