//! What is refused before FFmpeg decodes anything, and in which words.
//!
//! A failed download leaves an HTML page, a Git LFS pointer or the first part of a file. FFmpeg
//! would call the first two invalid data, and read the third as a shorter recording. So a file's
//! first bytes are checked here. In each function, `noun` is what the file should have been.

use std::ops::Range;

use super::container_format::ContainerFormat;
use super::sniff::EBML_HEADER_ID;
use crate::base::{Error, Result};

/// Refuses a file that is empty or is text.
pub(crate) fn refuse_lookalike(head: &[u8], noun: &str) -> Result<()> {
    if head.is_empty() {
        return Err(Error::corrupt("the file is empty"));
    }
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
    if let Some(pointer) = Error::if_lfs_pointer(text) {
        return Err(pointer);
    }
    if starts_with_any(text, &["<!doctype html", "<html", "<head", "<body"]) {
        return Err(Error::corrupt(format!(
            "the file is an HTML page, not a {noun}; its download may have failed"
        )));
    }
    if starts_with_any(text, &["#extm3u", "ffconcat", "file '", "[playlist]", "<mpd"]) {
        return Err(playlist(noun));
    }
    let is_text = head.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    // A Y4M file has a header of text, and its raw pixels may look like more.
    if !is_text || starts_with_any(text, &["YUV4"]) {
        return Ok(());
    }
    let is_dash_manifest = memchr::memmem::find(head, b"<MPD").is_some();
    if is_dash_manifest {
        return Err(playlist(noun));
    }
    Err(Error::corrupt(format!("the file is text, not a {noun}")))
}

/// Ignores case.
fn starts_with_any(text: &[u8], prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| {
        text.len() >= prefix.len() && text[..prefix.len()].eq_ignore_ascii_case(prefix.as_bytes())
    })
}

/// Refuses a format that holds no media of its own, or is not known to. `name` is FFmpeg's.
pub(super) fn refuse_format(format: ContainerFormat, name: &str, noun: &str) -> Result<()> {
    match format {
        ContainerFormat::Playlist => Err(playlist(noun)),
        ContainerFormat::StillImage => {
            Err(Error::unsupported(format!("the file is a still image, not a {noun}")))
        }
        ContainerFormat::Unsupported => Err(Error::unsupported(format!(
            "the file is not a {noun} in a supported container; it looks like {name}"
        ))),
        _ => Ok(()),
    }
}

fn playlist(noun: &str) -> Error {
    Error::unsupported(format!("the file is a playlist of other files, not a {noun}"))
}

/// The length that an AVI or Matroska file says it has. One that was written live says nothing.
pub(super) fn stated_length(head: &[u8]) -> Option<u64> {
    avi_length(head).or_else(|| matroska_length(head))
}

/// The size of the RIFF chunk. Some writers count the eight bytes of its header and some do not, so
/// they are not added.
fn avi_length(head: &[u8]) -> Option<u64> {
    let (size, form_type) = head.strip_prefix(b"RIFF")?.split_first_chunk()?;
    let size = u32::from_le_bytes(*size);
    if form_type.starts_with(b"AVI ") && size != u32::MAX { Some(size.into()) } else { None }
}

/// The offset of the end of the Segment element, which follows the EBML header.
fn matroska_length(head: &[u8]) -> Option<u64> {
    let (field, size) = segment_size(head)?;
    Some(field.end as u64 + size)
}

/// Where a Matroska file states the size of its Segment element, and that size.
pub(super) fn segment_size(head: &[u8]) -> Option<(Range<usize>, u64)> {
    const SEGMENT_ID: &[u8] = &[0x18, 0x53, 0x80, 0x67];
    let mut rest = head.strip_prefix(EBML_HEADER_ID)?;
    let header_size = take_ebml_size(&mut rest)?;
    rest = rest.get(header_size as usize..)?.strip_prefix(SEGMENT_ID)?;
    let start = head.len() - rest.len();
    let size = take_ebml_size(&mut rest)?;
    Some((start..head.len() - rest.len(), size))
}

/// An element's size (RFC 8794): its leading zeros give its width, and all ones mean "unknown".
pub(super) fn take_ebml_size(rest: &mut &[u8]) -> Option<u64> {
    let width = rest.first()?.leading_zeros() as usize + 1;
    if width > 8 {
        return None;
    }
    let mut field = [0; 8];
    field[8 - width..].copy_from_slice(rest.split_off(..width)?);
    let all_ones = (1 << (7 * width)) - 1;
    let size = u64::from_be_bytes(field) & all_ones;
    if size == all_ones { None } else { Some(size) }
}

pub(crate) fn cut_short(length: u64, needed: u64) -> Error {
    Error::corrupt(format!(
        "the file is truncated: it has {length} bytes, but its data runs to {needed}"
    ))
}

/// The same for a video, which can be read all the same.
pub(crate) fn video_cut_short(length: u64, needed: u64) -> Error {
    cut_short(length, needed)
        .followed_by("; strict=False (--no-strict) gives the frames that are whole")
}

#[cfg(test)]
mod tests {
    use super::{avi_length, matroska_length};

    #[test]
    fn a_file_states_its_length_unless_it_was_written_live() {
        assert_eq!(avi_length(b"RIFF\x00\x01\0\0AVI LIST"), Some(256));
        assert_eq!(avi_length(b"RIFF\xFF\xFF\xFF\xFFAVI LIST"), None);
        assert_eq!(avi_length(b"RIFF\x00\x01\0\0WAVEfmt "), None);

        let start = b"\x1A\x45\xDF\xA3\x82ab\x18\x53\x80\x67";
        let length = |size: &[u8]| matroska_length(&[start, size].concat());
        assert_eq!(length(&[0x41, 0]), Some(13 + 256));
        assert_eq!(length(&[1, 0, 0, 0, 0, 0, 1, 0]), Some(19 + 256));
        assert_eq!(length(&[0xFF]), None);
        assert_eq!(length(&[0; 9]), None);
    }
}
