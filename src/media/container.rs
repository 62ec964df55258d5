//! Opening a file: what it is, whether it is whole, and which stream to read.
//!
//! FFmpeg describes the streams of every file. For a plain MP4 it is shown only an outline with no
//! samples, since it would take long over their tables, and `mp4` reads those instead.

use std::fmt;

use xxhash_rust::xxh3::xxh3_64;

use super::container_format::ContainerFormat;
use super::ffmpeg::{Demuxer, OpenMode, Stream, knows_format};
use super::matroska::apply_pixel_crop;
use super::mp4::{Fragments, Movie, SampleTables};
use super::refusal::{cut_short, refuse_lookalike, stated_length, video_cut_short};
use super::sniff::{is_mp4, looks_like_video};
use super::stream_info::StreamInfo;
use super::stream_kind::{StreamKind, WantedMedia};
use crate::base::{Cancel, Limits, Result};
use crate::blob::Blob;
use crate::storage::Context;

/// How much of a file's start is read to tell what it is.
const HEAD_BYTES: u64 = 4096;
/// A file up to this size is fetched whole sooner than an index of it is found.
const SMALL_FILE_BYTES: u64 = 128 << 10;

/// A file and the chosen stream in it.
pub(crate) struct Container {
    pub(crate) blob: Blob,
    /// The name of its format, for users.
    pub(crate) name: String,
    pub(crate) stream: Stream,
    pub(crate) streams: Vec<StreamInfo>,
    pub(crate) limits: Limits,
    pub(crate) cancel: Cancel,
    /// Why opening gave a demuxer and no sample tables, if it did.
    pub(crate) no_tables: Option<NoTables>,
    /// Whether it is read even if it is cut short.
    pub(crate) lenient: bool,
    /// If it is shorter than it says, how many of its bytes a demuxer can make sense of.
    pub(crate) cut_at: Option<u64>,
    /// Set for a fragmented MP4 that was glanced at. Nothing past its first fragment has been read.
    pub(crate) fragments: Option<Fragments>,
    mode: OpenMode,
    wanted: WantedMedia,
}

/// What opening has turned up towards an index.
#[allow(clippy::large_enum_variant, reason = "one is made for a file, and is soon taken apart")]
pub(crate) enum IndexSource {
    SampleTables(SampleTables),
    /// At its first packet.
    Demuxer(Demuxer),
    /// A demuxer would read a part of every fragment, so none is opened until a scan needs it.
    Fragments,
}

impl IndexSource {
    pub(crate) fn into_demuxer(self) -> Option<Demuxer> {
        if let Self::Demuxer(demuxer) = self { Some(demuxer) } else { None }
    }
}

/// Why a stream's packets cannot be listed without reading them.
#[derive(Clone, Copy, Debug)]
pub(crate) enum NoTables {
    NotMp4,
    Fragmented,
    Unusual,
}

impl fmt::Display for NoTables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotMp4 => "its container has no sample tables",
            Self::Fragmented => "it is a fragmented MP4",
            Self::Unusual => {
                "its sample tables are incomplete, or have a complex edit list or several codec set-ups"
            }
        })
    }
}

impl Container {
    /// The file, as the log names it.
    pub(crate) fn logged_name(&self) -> &str {
        self.blob.name().unwrap_or("a video with no name")
    }

    /// `choose` gives the index of the stream to read.
    pub(crate) fn open(
        blob: Blob,
        wanted: WantedMedia,
        choose: impl FnOnce(&[StreamInfo]) -> Result<usize>,
        context: &Context,
    ) -> Result<(Self, IndexSource)> {
        Self::open_as(blob, OpenMode::Detect, wanted, choose, false, context)
    }

    /// The same, but if it is `lenient`, a file that is cut short is not refused for that. `mode` is
    /// `Detect` or `Glance`.
    pub(crate) fn open_as(
        blob: Blob,
        mut mode: OpenMode,
        wanted: WantedMedia,
        choose: impl FnOnce(&[StreamInfo]) -> Result<usize>,
        lenient: bool,
        context: &Context,
    ) -> Result<(Self, IndexSource)> {
        let limits = *context.limits();
        let head = blob.head(HEAD_BYTES)?;
        refuse_lookalike(&head, wanted.noun)?;
        let mut needed = stated_length(&head).filter(|stated| *stated > blob.len());
        let mut readable = blob.len();

        let mut movie = Err(NoTables::NotMp4);
        let mut crops = Vec::new();
        let mut fragments = None;
        if is_mp4(&head) && mode == OpenMode::Glance {
            fragments = Fragments::find(&blob, &limits)?;
        }
        if let Some(fragments) = &fragments {
            crops = Movie::read(&fragments.first(), &head, wanted.noun, &limits)?.crops();
            (mode, movie) = (OpenMode::Mp4, Err(NoTables::Fragmented));
        } else if is_mp4(&head) {
            mode = OpenMode::Mp4;
            let found = Movie::read_even_if_cut(&blob, &head, wanted.noun, &limits)?;
            if let Some(cut) = found.cut {
                (needed, readable) = (Some(cut.end), cut.readable);
            }
            crops = found.crops();
            movie = if found.is_fragmented() { Err(NoTables::Fragmented) } else { Ok(found) };
        }
        if let (Some(needed), false) = (needed, lenient) {
            let refusal =
                if wanted.kind == StreamKind::Video { video_cut_short } else { cut_short };
            return Err(refusal(blob.len(), needed));
        }
        let mut demuxer = match (&movie, &fragments) {
            (Ok(movie), _) => Demuxer::open(&movie.outline().into(), mode, wanted)?,
            (_, Some(fragments)) => Demuxer::open(&fragments.first(), mode, wanted)?,
            _ => Demuxer::open(&blob.slice(0..readable)?, mode, wanted)?,
        };
        if mode == OpenMode::Glance && !demuxer.format().is_costly_to_open() {
            mode = OpenMode::Detect;
        }
        let streams = demuxer.streams();
        let mut stream = demuxer.select(choose(&streams)?)?;
        if let Some((_, crop)) = crops.into_iter().find(|(id, _)| *id == stream.id) {
            crop.apply_to(&mut stream);
        } else if demuxer.format() == ContainerFormat::Matroska {
            apply_pixel_crop(&blob, &head, &streams, &mut stream)?;
        }
        if let Some(size) = stream.parameters.size() {
            size.check(&limits)?;
        }
        let name = match demuxer.format() {
            ContainerFormat::Mp4 => "mp4",
            _ => demuxer.format_name(),
        };
        let mut container = Self {
            blob,
            name: name.to_owned(),
            stream,
            streams,
            limits,
            cancel: context.cancel().clone(),
            no_tables: None,
            lenient,
            cut_at: needed.map(|_| readable),
            fragments,
            mode,
            wanted,
        };

        let source = match movie {
            Ok(movie) => container.read_tables(&movie)?,
            Err(why) => {
                container.no_tables = Some(why);
                match container.fragments {
                    Some(_) => IndexSource::Fragments,
                    None => IndexSource::Demuxer(demuxer),
                }
            }
        };
        Ok((container, source))
    }

    /// For a stream whose packets are supplied, and lie in no file. `blob` only gives it a name.
    pub(crate) fn of_stream(
        blob: Blob,
        stream: Stream,
        wanted: WantedMedia,
        context: &Context,
    ) -> Self {
        Self {
            blob,
            name: String::new(),
            stream,
            streams: Vec::new(),
            limits: *context.limits(),
            cancel: context.cancel().clone(),
            no_tables: None,
            lenient: false,
            cut_at: None,
            fragments: None,
            mode: OpenMode::Detect,
            wanted,
        }
    }

    /// The stream's sample tables, or else a demuxer of the whole file and not just its outline.
    fn read_tables(&mut self, movie: &Movie) -> Result<IndexSource> {
        match SampleTables::read(movie, self.stream.id, self.wanted.noun, &self.limits)? {
            Some(tables) => Ok(IndexSource::SampleTables(tables)),
            None => {
                self.no_tables = Some(NoTables::Unusual);
                Ok(IndexSource::Demuxer(self.demuxer()?))
            }
        }
    }

    /// The same stream, as another file of this format that begins at `offset` describes it.
    pub(super) fn stream_of_file_at(&self, offset: u64) -> Result<Stream> {
        let file = self.blob.slice(offset..self.blob.len())?;
        Demuxer::open(&file, self.mode, self.wanted)?.select(self.stream.index)
    }

    /// A new demuxer at the stream's first packet.
    pub(crate) fn demuxer(&self) -> Result<Demuxer> {
        if self.fragments.is_some() {
            // FFmpeg would ask for the fragments one by one.
            self.blob.prefetch_from(0);
        }
        let mode = if self.is_glance() { OpenMode::Detect } else { self.mode };
        let mut demuxer = Demuxer::open(&self.readable()?, mode, self.wanted)?;
        demuxer.select(self.stream.index)?;
        Ok(demuxer)
    }

    /// The same for a caller that will seek, and so gains nothing from what is fetched far ahead.
    pub(crate) fn sparse_demuxer(&self) -> Result<Demuxer> {
        self.demuxer_of(&self.readable()?.read_sparsely())
    }

    /// The same for a part of the file that has all its streams.
    pub(crate) fn demuxer_of(&self, part: &Blob) -> Result<Demuxer> {
        let mut demuxer = Demuxer::open(part, self.mode, self.wanted)?;
        demuxer.select(self.stream.index)?;
        Ok(demuxer)
    }

    fn readable(&self) -> Result<Blob> {
        self.blob.slice(0..self.cut_at.unwrap_or(self.blob.len()))
    }

    /// Whether opening has read too little of the file to be sure of its streams.
    pub(crate) fn is_glance(&self) -> bool {
        self.mode == OpenMode::Glance
    }

    /// A hash of the facts about the streams that a glance may miss, but for their frame rate.
    pub(crate) fn description_hash(&self) -> u64 {
        let Stream { parameters, id, time_base, sample_aspect_ratio, .. } = &self.stream;
        let codec = (parameters.size(), parameters.extradata());
        let facts = (&self.streams, codec, id, time_base, sample_aspect_ratio);
        xxh3_64(format!("{facts:?}").as_bytes())
    }

    /// Whether a file's first bytes show its format. If they do not, opening searches a megabyte for
    /// one, which takes far longer than storing the file.
    pub(crate) fn shows_format(file: &Blob) -> Result<bool> {
        let head = file.head(HEAD_BYTES)?;
        Ok(looks_like_video(&head) || knows_format(&head))
    }

    /// Whether a file is too small for an index of it to be worth keeping.
    pub(crate) fn is_small_file(file: &Blob) -> bool {
        file.len() <= SMALL_FILE_BYTES
    }
}
