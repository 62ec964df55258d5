//! Opening a file: what it is, whether it is whole, and which stream to read.

use super::ffmpeg::{Demuxer, FormatCheck, Stream};
use super::mp4::{Movie, SampleTables};
use super::refusal::{cut_short, refuse_lookalike, stated_length};
use super::sniff::is_mp4;
use super::stream_info::StreamInfo;
use crate::base::{Cancel, Limits, Result};
use crate::blob::Blob;
use crate::storage::Context;

const HEAD_BYTES: u64 = 4096;

/// A file and the chosen stream in it.
pub(crate) struct Container {
    pub(crate) blob: Blob,
    pub(crate) name: String,
    pub(crate) stream: Stream,
    pub(crate) streams: Vec<StreamInfo>,
    pub(crate) limits: Limits,
    pub(crate) cancel: Cancel,
    is_mp4: bool,
    check_format: FormatCheck,
}

/// What a reader of one kind of media wants of a file.
pub(crate) struct StreamChoice<'a> {
    pub(crate) check_format: FormatCheck,
    /// Gives the index of the stream to read.
    pub(crate) choose: &'a dyn Fn(&[StreamInfo]) -> Result<usize>,
}

/// What opening has turned up towards an index.
pub(crate) enum IndexSource {
    SampleTables(SampleTables),
    /// At its first packet.
    Demuxer(Demuxer),
}

impl Container {
    pub(crate) fn open(
        blob: Blob,
        choice: StreamChoice,
        context: &Context,
    ) -> Result<(Self, IndexSource)> {
        let StreamChoice { check_format, choose } = choice;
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
        let mut demuxer = Demuxer::open(&described, is_mp4, check_format)?;
        let streams = demuxer.streams();
        let stream = demuxer.select(choose(&streams)?)?;
        if let Some(size) = stream.parameters.size() {
            size.check(&limits)?;
        }
        let name =
            if demuxer.container() == "mov" { "mp4" } else { demuxer.container() }.to_owned();
        let container = Self { blob, name, stream, streams, limits, cancel, is_mp4, check_format };
        let lead = match movie
            .map(|movie| SampleTables::read(&movie, container.stream.id, &limits))
            .transpose()?
        {
            Some(Some(tables)) => IndexSource::SampleTables(tables),
            Some(None) => IndexSource::Demuxer(container.demuxer()?),
            None => IndexSource::Demuxer(demuxer),
        };
        Ok((container, lead))
    }

    /// A new demuxer at the stream's first packet.
    pub(crate) fn demuxer(&self) -> Result<Demuxer> {
        let mut demuxer = Demuxer::open(&self.blob, self.is_mp4, self.check_format)?;
        demuxer.select(self.stream.index)?;
        Ok(demuxer)
    }
}
