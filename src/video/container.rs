//! Opening a file: what it is, whether it is whole, and which stream to read.

use std::cmp::Reverse;

use super::convert::Orientation;
use super::ffmpeg::{Demuxer, Stream};
use super::metadata::StreamInfo;
use super::mp4::{Movie, Tables};
use super::sniff::{MATROSKA, is_mp4};
use crate::blob::Blob;
use crate::error::{Error, Result};
use crate::limits::{Limit, Limits};

const HEAD_BYTES: u64 = 4096;

/// A file and the chosen video stream in it.
pub(super) struct Container {
    pub(super) blob: Blob,
    pub(super) name: String,
    pub(super) stream: Stream,
    pub(super) streams: Vec<StreamInfo>,
    pub(super) orientation: Orientation,
    pub(super) limits: Limits,
    is_mp4: bool,
}

/// What opening has turned up towards an index.
pub(super) enum Lead {
    Tables(Tables),
    /// At its first packet.
    Demuxer(Demuxer),
}

impl Container {
    pub(super) fn open(blob: Blob, stream: Option<usize>, limits: Limits) -> Result<(Self, Lead)> {
        let head = blob.head(HEAD_BYTES)?;
        refuse_lookalike(&head)?;
        if let Some(stated) = stated_length(&head).filter(|stated| *stated > blob.len()) {
            return Err(cut_short(blob.len(), stated));
        }
        let is_mp4 = is_mp4(&head);
        let movie = is_mp4.then(|| Movie::read(&blob, &head, &limits)).transpose()?;
        let movie = movie.filter(|movie| !movie.is_fragmented());
        let described = movie.as_ref().map_or_else(|| blob.clone(), |movie| movie.outline().into());
        let mut demuxer = Demuxer::open(&described, is_mp4)?;
        let streams = demuxer.streams();
        let stream = demuxer.select(choose_stream(&streams, stream)?)?;
        if let Some(size) = stream.parameters.size() {
            limits.check(Limit::FramePixels, size.pixels(), "the number of pixels in a frame")?;
        }
        let name =
            if demuxer.container() == "mov" { "mp4" } else { demuxer.container() }.to_owned();
        let orientation = stream.matrix.map(Orientation::from_matrix).unwrap_or_default();
        let container = Self { blob, name, stream, streams, orientation, limits, is_mp4 };
        let lead = match movie
            .map(|movie| Tables::read(&movie, container.stream.id, &limits))
            .transpose()?
        {
            Some(Some(tables)) => Lead::Tables(tables),
            Some(None) => Lead::Demuxer(container.demuxer()?),
            None => Lead::Demuxer(demuxer),
        };
        Ok((container, lead))
    }

    /// A new demuxer at the stream's first packet.
    pub(super) fn demuxer(&self) -> Result<Demuxer> {
        let mut demuxer = Demuxer::open(&self.blob, self.is_mp4)?;
        demuxer.select(self.stream.index)?;
        Ok(demuxer)
    }
}

fn choose_stream(streams: &[StreamInfo], asked: Option<usize>) -> Result<usize> {
    let videos = streams.iter().filter(|stream| stream.kind == "video");
    let area = |video: &StreamInfo| {
        u64::from(video.width.unwrap_or(0)) * u64::from(video.height.unwrap_or(0))
    };
    let Some(best) =
        videos.clone().max_by_key(|video| (video.default, area(video), Reverse(video.index)))
    else {
        let has_sound = streams.iter().any(|stream| stream.kind == "audio");
        return Err(if has_sound {
            only_sound()
        } else {
            Error::corrupt("the file has no video stream")
        });
    };
    match asked {
        None => Ok(best.index),
        Some(index) if videos.clone().any(|video| video.index == index) => Ok(index),
        Some(index) => {
            let choices: Vec<_> = videos.map(|video| video.index).collect();
            Err(Error::out_of_range(format!(
                "stream {index} is not a video stream; choose from {choices:?}"
            )))
        }
    }
}

fn refuse_lookalike(head: &[u8]) -> Result<()> {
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
fn stated_length(head: &[u8]) -> Option<u64> {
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

pub(super) fn cut_short(length: u64, needed: u64) -> Error {
    Error::corrupt(format!(
        "the file is truncated: it has {length} bytes, but its data runs to {needed}"
    ))
}

pub(super) fn playlist() -> Error {
    Error::unsupported("the file is a playlist of other files, not a video")
}

pub(super) fn only_sound() -> Error {
    Error::unsupported("the file has no video stream, only audio")
}
