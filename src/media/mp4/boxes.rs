//! Finding boxes, in a file and in its `moov`.

use std::ops::Range;

use bytes::Bytes;

use crate::base::{Error, Limit, Limits, Result};
use crate::blob::Blob;
use crate::media::refusal::cut_short;

pub(super) type Kind = [u8; 4];

const LONGEST_HEADER: u64 = 16;

/// A box's type, header length and whole length. `rest` is the length from its start to the end.
fn read_header(data: &[u8], rest: u64) -> Option<(Kind, u64, u64)> {
    let kind = *data.get(4..)?.first_chunk()?;
    let (header, size) = match u32::from_be_bytes(*data.first_chunk()?) {
        0 => (8, rest),
        1 => (16, u64::from_be_bytes(*data.get(8..)?.first_chunk()?)),
        size => (8, size.into()),
    };
    (size >= header).then_some((kind, header, size))
}

/// A box inside `moov`, by its place in those bytes.
#[derive(Clone)]
pub(super) struct Node<'a> {
    moov: &'a [u8],
    pub(super) kind: Kind,
    pub(super) body: Range<usize>,
}

impl<'a> Node<'a> {
    pub(super) fn data(&self) -> &'a [u8] {
        &self.moov[self.body.clone()]
    }

    pub(super) fn children(&self) -> impl Iterator<Item = Node<'a>> + use<'a> {
        let (moov, mut rest) = (self.moov, self.body.clone());
        std::iter::from_fn(move || {
            let (kind, header, size) = read_header(&moov[rest.clone()], rest.len() as u64)?;
            let (start, end) = (rest.start, rest.start + size.min(rest.len() as u64) as usize);
            rest.start = end;
            Some(Node { moov, kind, body: start + header as usize..end })
        })
    }

    pub(super) fn find(&self, path: &[&Kind]) -> Option<Self> {
        path.iter()
            .try_fold(self.clone(), |node, kind| node.children().find(|child| child.kind == **kind))
    }

    /// Writes the box with only those children that say what the streams are.
    fn write_outline(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend([[0; 4], self.kind].as_flattened());
        let children = self.children().filter(|child| match (&self.kind, &child.kind) {
            (b"moov", b"mvhd" | b"trak" | b"cmov")
            | (b"trak", b"tkhd" | b"tref" | b"mdia" | b"uuid")
            | (b"mdia", b"mdhd" | b"hdlr" | b"minf")
            | (b"minf", b"stbl")
            | (b"stbl", b"stsd") => true,
            // Cover art counts as a stream.
            (_, b"udta" | b"meta") => memchr::memmem::find(child.data(), b"covr").is_some(),
            _ => false,
        });
        match &self.kind {
            b"moov" | b"trak" | b"mdia" | b"minf" | b"stbl" => {
                children.for_each(|child| child.write_outline(out))
            }
            _ => out.extend(self.data()),
        }
        let size = (out.len() - start) as u32;
        out[start..start + 4].copy_from_slice(&size.to_be_bytes());
    }

    pub(super) fn sample_table(&self) -> Option<Self> {
        self.find(&[b"mdia", b"minf", b"stbl"])
    }
}

/// The index of a file.
pub(crate) struct Movie {
    /// The `ftyp` box, which decides how some others are read.
    brands: Bytes,
    pub(super) moov: Bytes,
    /// Where `moov` lies in the file.
    pub(super) place: Range<u64>,
    pub(super) media_start: Option<u64>,
}

impl Movie {
    /// `head` is the start of `blob`, which saves reading it again.
    pub(crate) fn read(blob: &Blob, head: &Bytes, limits: &Limits) -> Result<Self> {
        let read = |range: Range<u64>| match range.end <= head.len() as u64 {
            true => Ok(head.slice(range.start as usize..range.end as usize)),
            false => blob.read(range),
        };
        let (mut at, mut brands, mut media_start) = (0, Bytes::new(), None);
        let mut found: Option<Self> = None;
        while let Some((kind, _, size)) =
            read_header(&read(at..blob.len().min(at + LONGEST_HEADER))?, blob.len() - at)
        {
            if size > blob.len() - at {
                if matches!(&kind, b"moov" | b"moof" | b"mdat") {
                    return Err(cut_short(blob.len(), at.saturating_add(size)));
                }
                break;
            }
            let place = at..at + size;
            match &kind {
                b"ftyp" if size < 4096 => brands = read(place)?,
                b"mdat" => media_start = media_start.or(Some(at)),
                b"moov" if found.is_none() => {
                    limits.check(Limit::HeaderBytes, size, "the size of the video's index")?;
                    let movie = Self {
                        brands: brands.clone(),
                        moov: read(place.clone())?,
                        place,
                        media_start,
                    };
                    // Fragments are read through anyway, so the rest of their boxes cost little.
                    if !movie.is_fragmented() {
                        return Ok(movie);
                    }
                    found = Some(movie);
                }
                _ => {}
            }
            at += size;
        }
        found.ok_or_else(|| {
            Error::corrupt(
                "the MP4 has no index (moov box): it is truncated, or was never finished",
            )
        })
    }

    pub(super) fn root(&self) -> Node<'_> {
        let len = self.moov.len();
        let header =
            read_header(&self.moov, len as u64).map_or(len, |(_, header, _)| header as usize);
        Node { moov: &self.moov, kind: *b"moov", body: header..len }
    }

    pub(super) fn tracks(&self) -> impl Iterator<Item = Node<'_>> {
        self.root().children().filter(|node| &node.kind == b"trak")
    }

    pub(crate) fn is_fragmented(&self) -> bool {
        self.root().find(&[b"mvex"]).is_some()
    }

    /// A file with the same streams and no samples, which FFmpeg opens in constant time.
    pub(crate) fn outline(&self) -> Vec<u8> {
        let mut outline = self.brands.to_vec();
        self.root().write_outline(&mut outline);
        outline
    }
}
