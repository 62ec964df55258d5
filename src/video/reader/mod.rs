//! [`VideoReader`]: opening a video, and making readers of its parts.
//!
//! A reader holds an open container, the index of its stream, and a decode engine. The index is
//! built on opening, or taken from where an earlier scan left it. A long file that can seek is read
//! by time through small window indexes instead, and scanned only once a frame number is needed. A
//! segment is a reader that shares the index and shows a span of its frames.
//!
//! `timing` answers questions about times and `describe` gathers the metadata. `frames` has the
//! calls that return frames and sizes their output, and `decoding` fills it through the engine.
//! `windows` does so by time, with no full index.
//! `findings` keeps what decoding has shown, for all the readers of one container.
//! `appearance` knows how the stored pictures are cropped, stretched and turned.

mod appearance;
mod audio;
mod decoding;
mod describe;
mod findings;
mod frames;
mod parts;
mod sample;
mod save;
mod stated;
mod timing;
mod windows;

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

pub(crate) use decoding::ClipTarget;
pub use frames::Selection;
pub use sample::SampledClip;
pub use stated::ContainerClock;

use super::decode::DecodeEngine;
use super::index::{Track, WindowIndex};
use super::open::open_indexed;
use super::{Interpolation, PixelFormat, VideoOptions};
use crate::base::{Error, ForkMutex, Result};
use crate::blob::Blob;
use crate::media::{Container, IndexSource, Preloaded, Size};
use findings::Findings;

/// Exact random access to the frames of a video.
///
/// Frame `i` is the `i`-th picture that a player shows, and time counts from frame 0.
/// Nothing is decoded until a frame is asked for.
///
/// ```
/// use reelset::VideoReader;
///
/// let mut video = VideoReader::open("data/clips/pattern/bars.mp4")?;
/// assert_eq!(video.len()?, 72);
/// assert_eq!(video.get_batch(&[0, 9, 9, 4])?.shape(), [4, 144, 256, 3]);
/// # Ok::<(), reelset::Error>(())
/// ```
pub struct VideoReader {
    container: Arc<Container>,
    options: VideoOptions,
    /// The path of the cell or file that it was opened from.
    origin: Option<String>,
    /// The index of the whole stream. It is replaced if decoding refutes it.
    track: OnceLock<Arc<Track>>,
    /// Serves reads by time until `track` is needed. If it is empty by then, it is opened again.
    windows: ForkMutex<Option<WindowIndex>>,
    /// The track's frames that this reader shows, if it is a segment.
    span: Option<Range<usize>>,
    /// What only decoding can tell of the stream. Segments share it.
    findings: Arc<Findings>,
    /// It is used only through `&mut self`, so its lock is never waited for.
    engine: Mutex<DecodeEngine>,
    /// Packets that were fetched for the next batch.
    preloaded: Preloaded,
    /// The latest frame of the previous batch, from which the access pattern is guessed.
    previous_frame: Option<usize>,
}

impl fmt::Debug for VideoReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VideoReader")
            .field("name", &self.blob().name())
            .field("codec", &self.codec())
            .finish_non_exhaustive()
    }
}

impl VideoReader {
    /// Opens a path or URL with the default options.
    pub fn open(source: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(source, &VideoOptions::new())
    }

    /// Opens a path or URL.
    pub fn open_with(source: impl AsRef<Path>, options: &VideoOptions) -> Result<Self> {
        let reader = Self::from_blob(options.context.open(&source)?, options)?;
        Ok(reader.with_origin(source.as_ref().to_str().map(str::to_owned)))
    }

    /// Opens a video that is in memory, inside another file, or anywhere else that a blob can be.
    pub fn from_blob(blob: Blob, options: &VideoOptions) -> Result<Self> {
        Self::open_and_index(blob.clone(), options).map_err(|error| blob.locate_error(error))
    }

    fn open_and_index(blob: Blob, options: &VideoOptions) -> Result<Self> {
        options.check()?;
        let reader = Self::with_best_index(blob, options)?;
        reader.adopt_bitstream_orientation()?;
        Ok(reader)
    }

    fn with_best_index(blob: Blob, options: &VideoOptions) -> Result<Self> {
        let (container, index_source, stored) = open_indexed(blob, options)?;
        let mut reader = Self::new(Arc::new(container), options.clone());
        let container = &reader.container;
        let track = if let Some(track) = stored {
            track
        } else if !WindowIndex::suits(container) {
            Track::build(container, index_source)?
        } else if let Some(windows) = WindowIndex::open(container, index_source.into_demuxer())? {
            reader.windows = ForkMutex::new(Some(windows));
            return Ok(reader);
        } else {
            reader.scan()?
        };
        reader.track = Arc::new(track).into();
        Ok(reader)
    }

    fn new(container: Arc<Container>, options: VideoOptions) -> Self {
        Self {
            container,
            options,
            origin: None,
            track: OnceLock::new(),
            windows: ForkMutex::default(),
            span: None,
            findings: Arc::default(),
            engine: Mutex::default(),
            preloaded: Preloaded::new(),
            previous_frame: None,
        }
    }

    /// The index of the whole stream. If its scan was deferred, it happens now.
    fn track(&self) -> Result<&Arc<Track>> {
        if let Some(track) = self.track.get() {
            return Ok(track);
        }
        let track = self.scan().map_err(|error| self.locate_error(error))?;
        Ok(self.track.get_or_init(|| Arc::new(track)))
    }

    fn scan(&self) -> Result<Track> {
        Track::build(&self.container, IndexSource::Demuxer(self.container.demuxer()?))
    }

    /// Runs `work` on the window indexes. It gives `None` if the index of the whole stream serves.
    fn with_windows<T>(
        &self,
        work: impl FnOnce(&mut WindowIndex) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        if self.track.get().is_some() {
            return Ok(None);
        }
        let mut slot = self.windows.lock_or_cancel(self.options.context.cancel())?;
        let windows = match slot.take() {
            Some(windows) => Some(windows),
            None => WindowIndex::open(&self.container, None)?,
        };
        let Some(mut windows) = windows else { return Ok(None) };
        // After a failure they are dropped, since their demuxer may remember it.
        let outcome = work(&mut windows)?;
        *slot = Some(windows);
        Ok(outcome)
    }

    /// Whether the frames were numbered by decoding them all, so that no picture can refute that.
    pub(crate) fn is_indexed_by_decoding(&self) -> bool {
        self.track.get().is_some_and(|track| track.is_final())
    }

    /// The index, and the frames of it that this reader shows.
    fn span(&self) -> Result<(&Arc<Track>, Range<usize>)> {
        let track = self.track()?;
        let span = self.span.clone().unwrap_or(0..track.len());
        // A rebuilt index may have fewer frames than the one that the segment was cut from.
        Ok((track, span.start.min(track.len() - 1)..span.end.min(track.len())))
    }

    fn locate_error(&self, error: Error) -> Error {
        self.container.blob.locate_error(error)
    }

    /// The number of frames. A long file may be scanned when this or a frame number is first needed.
    #[expect(clippy::len_without_is_empty, reason = "a video with no frame does not open")]
    pub fn len(&self) -> Result<usize> {
        Ok(self.span()?.1.len())
    }

    /// The frames that are decoded with no other.
    pub fn key_frames(&self) -> Result<Vec<usize>> {
        let (track, span) = self.span()?;
        Ok((0..span.len()).filter(|frame| track.is_key_frame(span.start + frame)).collect())
    }

    /// The frames that are known to be affected by damage. A strict reader refuses them.
    ///
    /// Most damage shows only in decoding, so the list is whole once every frame has been read.
    pub fn damaged(&self) -> Result<Vec<usize>> {
        let (track, span) = self.span()?;
        Ok(track.damaged_frames(span.clone()).into_iter().map(|frame| frame - span.start).collect())
    }

    /// Whether a strict reader is known to refuse the file, or some of its frames.
    pub(in crate::video) fn is_flawed(&self) -> Result<bool> {
        Ok(self.track()?.is_cut || !self.damaged()?.is_empty())
    }

    /// A reader of the frames that are on screen from `start` until `end` seconds.
    ///
    /// Its frame numbers and times count from its own first frame. `end` may be infinite.
    pub fn segment(&self, start: f64, end: f64) -> Result<Self> {
        let duration = self.duration()?;
        // Rounded end times overshoot, but not by more than a frame.
        if end.is_finite() && end > duration + duration / self.len()? as f64 {
            let why = format!(
                "the segment ends at {end} s, outside the video, which lasts {duration:.3} s"
            );
            return Err(self.locate_error(Error::out_of_range(why)));
        }
        self.subrange(self.frames_between(start, end)?)
    }

    /// A reader of some of these frames, which shares the index and has a decoder of its own.
    #[doc(hidden)]
    pub fn subrange(&self, frames: Range<usize>) -> Result<Self> {
        let (track, span) = self.span()?;
        if frames.is_empty() || frames.end > span.len() {
            let why = format!("frames {frames:?} are not part of the video");
            return Err(self.locate_error(Error::out_of_range(why)));
        }
        let span = span.start + frames.start..span.start + frames.end;
        Ok(Self {
            span: if span.len() < track.len() { Some(span) } else { None },
            ..self.duplicate()
        })
    }

    /// A reader of the same frames that shares no lock or decoder with this one. Nothing is read.
    #[doc(hidden)]
    #[must_use]
    pub fn duplicate(&self) -> Self {
        Self {
            origin: self.origin.clone(),
            track: self.track.clone(),
            span: self.span.clone(),
            findings: self.findings.clone(),
            ..Self::new(self.container.clone(), self.options.clone())
        }
    }

    /// The same frames with other options. Its stream stays unless `options` name one.
    #[doc(hidden)]
    pub fn with_options(&self, options: &VideoOptions) -> Result<Self> {
        options.check().map_err(|error| self.locate_error(error))?;
        let options =
            VideoOptions { stream: options.stream.or(self.options.stream), ..options.clone() };
        let has_same_stream = options.stream == self.options.stream;
        if self.track.get().is_some() && has_same_stream && options.lenient == self.options.lenient
        {
            return Ok(Self { options, ..self.subrange(0..self.len()?)? });
        }
        if self.is_segment() && !has_same_stream {
            return Err(Error::invalid("a segment cannot change its stream"));
        }
        let whole =
            Self::from_blob(self.blob().clone(), &options)?.with_origin(self.origin.clone());
        match self.span.clone() {
            Some(span) => whole.subrange(span),
            None => Ok(whole),
        }
    }

    /// The error for a frame number, as the user wrote it, that this video of `len` frames lacks.
    #[doc(hidden)]
    pub fn out_of_range(&self, frame: impl fmt::Display, len: usize) -> Error {
        let why = format!("frame {frame} is out of range for a video of {len} frames");
        self.locate_error(Error::out_of_range(why))
    }

    /// The frames of the whole video that this reader shows, if they are not all.
    #[doc(hidden)]
    pub fn segment_frames(&self) -> Option<Range<usize>> {
        self.span.clone()
    }

    #[doc(hidden)]
    pub fn is_segment(&self) -> bool {
        self.span.is_some()
    }

    /// The file.
    pub fn blob(&self) -> &Blob {
        &self.container.blob
    }

    /// The path of the cell or file that it was opened from.
    #[doc(hidden)]
    pub fn origin(&self) -> Option<&str> {
        self.origin.as_deref()
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_origin(mut self, origin: Option<String>) -> Self {
        self.origin = origin;
        self
    }

    /// The size, stream, threads and pixel format that it was opened with.
    #[doc(hidden)]
    pub fn settings(&self) -> (Option<Size>, Option<usize>, Option<usize>, PixelFormat) {
        (self.options.size, self.options.stream, self.options.threads, self.options.pixel_format)
    }

    /// The `strict`, `tone_map` and `square_pixels` that it was opened with.
    #[doc(hidden)]
    pub fn switches(&self) -> [bool; 3] {
        [!self.options.lenient, self.options.tone_map, self.options.square_pixels]
    }

    /// The short side and the interpolation that it was opened with.
    #[doc(hidden)]
    pub fn scaling(&self) -> (Option<u32>, Interpolation) {
        (self.options.short_side, self.options.interpolation)
    }
}
