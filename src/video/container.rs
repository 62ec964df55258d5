//! Opening a file: what it is, whether it is whole, and which stream to read.

use std::cmp::Reverse;

use super::convert::Orientation;
use super::ffmpeg::{Demuxer, Stream};
use super::metadata::StreamInfo;
use super::mp4::{Movie, Tables};
use super::refusal::{cut_short, only_sound, refuse_lookalike, stated_length};
use super::sniff::is_mp4;
use crate::blob::{Blob, Context};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::parallel::Cancel;

const HEAD_BYTES: u64 = 4096;

/// A file and the chosen video stream in it.
pub(super) struct Container {
    pub(super) blob: Blob,
    pub(super) name: String,
    pub(super) stream: Stream,
    pub(super) streams: Vec<StreamInfo>,
    pub(super) orientation: Orientation,
    pub(super) limits: Limits,
    pub(super) cancel: Cancel,
    is_mp4: bool,
}

/// What opening has turned up towards an index.
pub(super) enum Lead {
    Tables(Tables),
    /// At its first packet.
    Demuxer(Demuxer),
}

impl Container {
    pub(super) fn open(
        blob: Blob,
        stream: Option<usize>,
        context: &Context,
    ) -> Result<(Self, Lead)> {
        let (limits, cancel) = (*context.limits(), context.cancel().clone());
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
            size.check(&limits)?;
        }
        let name =
            if demuxer.container() == "mov" { "mp4" } else { demuxer.container() }.to_owned();
        let orientation = stream.matrix.map(Orientation::from_matrix).unwrap_or_default();
        let container = Self { blob, name, stream, streams, orientation, limits, cancel, is_mp4 };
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
