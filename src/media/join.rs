//! Finding where a second recording was appended to a Matroska file or a fragmented MP4.
//!
//! FFmpeg reads on through such a join, but skips the second recording's own header, and with it the
//! set-up of its codec. Matroska's demuxer also reports the header as damage. So the bytes between
//! two packets are searched for the start of a file, which is then opened by itself.

use std::ops::Range;

use bytes::Bytes;
use memchr::memmem;

use super::container::Container;
use super::refusal::segment_size;
use super::sniff::EBML_HEADER_ID;
use crate::base::{Error, Result};
use crate::blob::{Blob, Source};

/// How far before a recording's first picture its header is looked for.
const MAX_HEADER_DISTANCE: u64 = 16 << 20;
/// A Matroska file's `DocType` lies within this many bytes of its start.
const DOC_TYPE_REACH: usize = 64;

/// The start of a recording that follows another.
pub(crate) struct Join {
    pub(crate) offset: u64,
    /// The container's copy of the codec's headers.
    pub(crate) extradata: Vec<u8>,
}

impl Join {
    /// The last one that lies within these bytes of the file.
    pub(crate) fn within(container: &Container, bytes: Range<u64>) -> Result<Option<Self>> {
        let find_start = match &container.name[..] {
            "matroska" => matroska_start,
            "mp4" => mp4_start,
            _ => return Ok(None),
        };
        if bytes.is_empty() || bytes.end > container.blob.len() {
            return Ok(None);
        }
        let first = bytes.start.max(bytes.end.saturating_sub(MAX_HEADER_DISTANCE));
        let Some(start) = find_start(&container.blob.read(first..bytes.end)?) else {
            return Ok(None);
        };
        let offset = first + start as u64;
        let stream = match container.stream_of_file_at(offset) {
            Ok(stream) => stream,
            Err(error) if error.is_about_the_data() => return Ok(None),
            Err(error) => return Err(error),
        };
        let (ours, theirs) =
            (container.stream.parameters.codec_name(), stream.parameters.codec_name());
        if ours != theirs {
            return Err(Error::unsupported(format!(
                "the file joins a recording in {theirs} to one in {ours}, at byte {offset}; split it there"
            )));
        }
        Ok(Some(Self { offset, extradata: stream.parameters.extradata().to_vec() }))
    }
}

/// The file as a demuxer has to see it. FFmpeg reads no more than two Matroska files that follow each
/// other, unless none of them states its size.
pub(super) fn with_open_ends(file: &Blob) -> Result<Blob> {
    let mut fields = Vec::new();
    let mut start = 0;
    while start < file.len() {
        let head = file.read(start..file.len().min(start + 2 * DOC_TYPE_REACH as u64))?;
        if !head.starts_with(EBML_HEADER_ID) {
            break;
        }
        let Some((field, size)) = segment_size(&head) else {
            // It was written live, and so is open already.
            fields.push(start..start);
            break;
        };
        fields.push(start + field.start as u64..start + field.end as u64);
        start += field.end as u64 + size;
    }
    if fields.len() < 2 {
        return Ok(file.clone());
    }
    Ok(Blob::from_source(OpenEnded { file: file.clone(), fields }, file.len()))
}

/// Matroska files whose size `fields` read "unknown", which is all ones after the bits for the width.
#[derive(Debug)]
struct OpenEnded {
    file: Blob,
    fields: Vec<Range<u64>>,
}

impl Source for OpenEnded {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let mut parts = self.file.read_ranges(ranges)?;
        for (range, part) in ranges.iter().zip(&mut parts) {
            let before = self.fields.partition_point(|field| field.end <= range.start);
            let mut bytes = part.to_vec();
            for field in self.fields[before..].iter().take_while(|field| field.start < range.end) {
                for offset in field.start.max(range.start)..field.end.min(range.end) {
                    let zeros = if offset == field.start { field.end - field.start - 1 } else { 0 };
                    bytes[(offset - range.start) as usize] = 0xFF >> zeros;
                }
            }
            *part = bytes.into();
        }
        Ok(parts)
    }

    fn is_remote(&self) -> bool {
        self.file.is_remote()
    }

    fn prefetch(&self, ranges: &[Range<u64>]) {
        self.file.prefetch(ranges);
    }
}

fn matroska_start(bytes: &[u8]) -> Option<usize> {
    memmem::rfind_iter(bytes, EBML_HEADER_ID).find(|&start| {
        let header = &bytes[start..bytes.len().min(start + DOC_TYPE_REACH)];
        memmem::find(header, b"webm").or_else(|| memmem::find(header, b"matroska")).is_some()
    })
}

/// The type of the `ftyp` box follows its size.
fn mp4_start(bytes: &[u8]) -> Option<usize> {
    memmem::rfind(bytes, b"ftyp")?.checked_sub(4)
}
