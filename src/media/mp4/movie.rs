//! Finding the `moov` box (8.2.1), which is a file's index.
//!
//! It may lie before or after the media data. Only the header of each other box is read, so a remote
//! file costs few requests.

use std::ops::Range;

use bytes::Bytes;

use super::boxes::{BoxHeader, Mp4Box};
use crate::base::{Error, Limit, Limits, Result};
use crate::blob::Blob;
use crate::media::refusal::cut_short;

/// An `ftyp` box of this size is no list of brands, and is not read.
const FTYP_SIZE_LIMIT: u64 = 4096;
/// The size of the empty box with which an outline ends.
const SLACK_BYTES: u32 = 256;

pub(crate) struct Movie {
    /// The `ftyp` box (4.3), whose brands decide how FFmpeg reads some other boxes.
    ftyp: Bytes,
    pub(super) moov: Bytes,
    pub(super) moov_offset: u64,
    /// The offset of the first `mdat` box (8.1.1), if one comes before `moov`.
    pub(super) mdat_offset: Option<u64>,
    /// Set if the file ends within `moov` or a fragment.
    pub(crate) cut: Option<CutBox>,
}

/// A box that runs past the end of the file.
#[derive(Clone, Copy)]
pub(crate) struct CutBox {
    /// How much of the file a demuxer can make sense of.
    pub(crate) readable: u64,
    pub(crate) end: u64,
}

impl Movie {
    /// `head` is the start of `file`, which saves reading it again. Errors call the file a `noun`.
    pub(crate) fn read(file: &Blob, head: &Bytes, noun: &str, limits: &Limits) -> Result<Self> {
        let movie = Self::read_even_if_cut(file, head, noun, limits)?;
        match movie.cut {
            Some(cut) => Err(cut_short(file.len(), cut.end)),
            None => Ok(movie),
        }
    }

    /// The same, but a file that is cut short is refused only if none of `moov` is left.
    pub(crate) fn read_even_if_cut(
        file: &Blob,
        head: &Bytes,
        noun: &str,
        limits: &Limits,
    ) -> Result<Self> {
        let mut ftyp = Bytes::new();
        let mut mdat_offset = None;
        let mut fragmented = None;
        let mut offset = 0;
        loop {
            let available = file.len() - offset;
            let header = read(file, head, offset..offset + available.min(BoxHeader::MAX_SIZE))?;
            let Some(BoxHeader { box_type, size, .. }) = BoxHeader::read(&header, available) else {
                break;
            };
            let mut cut = None;
            if size > available {
                let end = offset.saturating_add(size);
                let readable = if &box_type == b"moof" { offset } else { file.len() };
                cut = Some(CutBox { readable, end });
                match (&box_type, fragmented) {
                    (b"moov", None) => fragmented = None,
                    (b"moov" | b"moof" | b"mdat", Some(movie)) => return Ok(Self { cut, ..movie }),
                    (b"moof" | b"mdat", None) => return Err(cut_short(file.len(), end)),
                    (_, found) => return found.ok_or_else(no_index),
                }
            }
            let size = size.min(available);
            let range = offset..offset + size;
            match &box_type {
                b"ftyp" if size < FTYP_SIZE_LIMIT => ftyp = read(file, head, range)?,
                b"mdat" if mdat_offset.is_none() => mdat_offset = Some(offset),
                b"moov" if fragmented.is_none() => {
                    let what = format_args!("the size of the {noun}'s index");
                    limits.check(Limit::HeaderBytes, size, what)?;
                    let moov = read(file, head, range)?;
                    let movie =
                        Self { ftyp: ftyp.clone(), moov, moov_offset: offset, mdat_offset, cut };
                    if !movie.is_fragmented() {
                        return Ok(movie);
                    }
                    // Fragments are read through anyway, so looking for a cut one costs little.
                    fragmented = Some(movie);
                }
                _ => {}
            }
            offset += size;
        }
        fragmented.ok_or_else(no_index)
    }

    pub(super) fn root(&self) -> Mp4Box<'_> {
        Mp4Box::root(&self.moov)
    }

    pub(super) fn tracks(&self) -> impl Iterator<Item = Mp4Box<'_>> {
        self.root().children().filter(|child| &child.box_type == b"trak")
    }

    /// Whether an `mvex` box (8.8.1) says that fragments list samples of their own.
    pub(crate) fn is_fragmented(&self) -> bool {
        self.root().child(b"mvex").is_some()
    }

    /// A file with the same streams and no samples, which FFmpeg opens in constant time.
    pub(crate) fn outline(&self) -> Vec<u8> {
        let mut outline = self.ftyp.to_vec();
        write_outline(&self.root(), &mut outline);
        // FFmpeg reads past the end of a box that is too short for its fields, and forgives that
        // unless the file ends there.
        outline.extend(SLACK_BYTES.to_be_bytes());
        outline.extend(b"free");
        outline.resize(outline.len() + SLACK_BYTES as usize - 8, 0);
        outline
    }
}

fn no_index() -> Error {
    Error::corrupt("the MP4 has no index (moov box): it is truncated, or was never finished")
}

fn read(file: &Blob, head: &Bytes, range: Range<u64>) -> Result<Bytes> {
    if range.end <= head.len() as u64 {
        Ok(head.slice(range.start as usize..range.end as usize))
    } else {
        file.read(range)
    }
}

/// Writes a box with only those children that say what the streams are.
fn write_outline(parent: &Mp4Box, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; 4]);
    out.extend(parent.box_type);
    if matches!(&parent.box_type, b"moov" | b"trak" | b"mdia" | b"minf" | b"stbl") {
        for child in parent.children() {
            if describes_streams(parent, &child) {
                write_outline(&child, out);
            }
        }
    } else {
        out.extend(parent.data());
    }
    let size = (out.len() - start) as u32;
    out[start..start + 4].copy_from_slice(&size.to_be_bytes());
}

fn describes_streams(parent: &Mp4Box, child: &Mp4Box) -> bool {
    match (&parent.box_type, &child.box_type) {
        (b"moov", b"mvhd" | b"trak" | b"cmov")
        | (b"trak", b"tkhd" | b"tref" | b"mdia" | b"uuid")
        | (b"mdia", b"mdhd" | b"hdlr" | b"minf")
        | (b"minf", b"stbl")
        | (b"stbl", b"stsd") => true,
        // Cover art counts as a stream.
        (_, b"udta" | b"meta") => memchr::memmem::find(child.data(), b"covr").is_some(),
        _ => false,
    }
}
