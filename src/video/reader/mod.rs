//! [`VideoReader`]: opening a video, and the facts about it.

mod frames;

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

pub use frames::Selection;

use super::convert::Orientation;
use super::decode::DecodeEngine;
use super::index::{FirstPicture, Track, Windows, first_picture};
use super::open::open_video;
use super::{VideoMetadata, VideoOptions};
use crate::base::{Error, Result, lock};
use crate::blob::Blob;
use crate::media::{Clock, Container, IndexSource, Preloaded, Size};

/// A Matroska file past this size is scanned only when a frame number is needed.
const EAGER_SCAN_BYTES: u64 = 1 << 20;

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
    origin: Option<String>,
    track: OnceLock<Arc<Track>>,
    /// Serves reads by time until `track` is needed.
    windows: Option<Mutex<Windows>>,
    /// The track's frames that this reader shows, if it is a segment.
    span: Option<Range<usize>>,
    first: Arc<OnceLock<FirstPicture>>,
    engine: Mutex<DecodeEngine>,
    preloaded: Preloaded,
    /// The last frame of the previous batch.
    previous: Option<usize>,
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
        Self::read_index(blob.clone(), options).map_err(|error| blob.locate_error(error))
    }

    fn read_index(blob: Blob, options: &VideoOptions) -> Result<Self> {
        if let Some(size) = options.size.filter(|size| size.pixels() == 0) {
            return Err(Error::invalid(format!("the size {size} has no pixels")));
        }
        let (container, lead) = open_video(blob, options.stream, &options.context)?;
        let (mut windows, track) = (None, OnceLock::new());
        match lead {
            IndexSource::Demuxer(demuxer)
                if container.name == "matroska" && container.blob.len() > EAGER_SCAN_BYTES =>
            {
                windows = Windows::open(&container, demuxer)?.map(Mutex::new);
            }
            lead => drop(track.set(Arc::new(Track::build(&container, lead)?))),
        }
        let reader = Self { track, windows, ..Self::new(Arc::new(container), options.clone()) };
        if reader.windows.is_none() {
            reader.track()?;
        }
        Ok(reader)
    }

    fn new(container: Arc<Container>, options: VideoOptions) -> Self {
        Self {
            container,
            options,
            origin: None,
            track: OnceLock::new(),
            windows: None,
            span: None,
            first: Arc::default(),
            engine: Mutex::default(),
            preloaded: Preloaded::new(),
            previous: None,
        }
    }

    fn track(&self) -> Result<&Arc<Track>> {
        if let Some(track) = self.track.get() {
            return Ok(track);
        }
        let scanned = self
            .container
            .demuxer()
            .and_then(|demuxer| Track::build(&self.container, IndexSource::Demuxer(demuxer)));
        let track = scanned.map_err(|error| self.locate_error(error))?;
        Ok(self.track.get_or_init(|| Arc::new(track)))
    }

    fn span(&self) -> Result<(&Arc<Track>, Range<usize>)> {
        let track = self.track()?;
        let span = self.span.clone().unwrap_or(0..track.len());
        Ok((track, span.start.min(track.len() - 1)..span.end.min(track.len())))
    }

    fn locate_error(&self, error: Error) -> Error {
        self.container.blob.locate_error(error)
    }

    /// The number of frames. A long Matroska file is scanned when this or a frame number is first needed.
    #[expect(clippy::len_without_is_empty, reason = "a video with no frame does not open")]
    pub fn len(&self) -> Result<usize> {
        Ok(self.span()?.1.len())
    }

    /// When each frame begins, in seconds from the first.
    pub fn timestamps(&self) -> Result<Vec<f64>> {
        (0..self.len()?).map(|frame| self.time_of(frame)).collect()
    }

    pub(crate) fn time_of(&self, frame: usize) -> Result<f64> {
        let (track, span) = self.span()?;
        let timeline = &track.timeline;
        Ok(timeline.clock.seconds(timeline.tick(span.start + frame) - timeline.tick(span.start)))
    }

    /// The frames that are decoded with no other.
    pub fn key_frames(&self) -> Result<Vec<usize>> {
        let (track, span) = self.span()?;
        Ok((0..span.len()).filter(|frame| track.is_key_frame(span.start + frame)).collect())
    }

    /// Seconds from the start of the first frame to the end of the last.
    pub fn duration(&self) -> Result<f64> {
        let ticks = self.extent()?;
        Ok(self.clock().seconds(ticks.end - ticks.start))
    }

    pub(super) fn clock(&self) -> Clock {
        Clock::new(self.container.stream.time_base)
    }

    /// The ticks at which frames begin, and then the one at which the last ends.
    pub(super) fn ticks(&self) -> Result<Vec<i64>> {
        let (track, span) = self.span()?;
        Ok((span.start..=span.end).map(|frame| track.timeline.tick(frame)).collect())
    }

    fn extent(&self) -> Result<Range<i64>> {
        if let (None, Some(windows)) = (self.track.get(), &self.windows)
            && let Some(extent) =
                lock(windows).extent(&self.container).map_err(|error| self.locate_error(error))?
        {
            return Ok(extent);
        }
        let (track, span) = self.span()?;
        Ok(track.timeline.tick(span.start)..track.timeline.tick(span.end))
    }

    fn frame_rate(&self) -> Result<f64> {
        let stated = self.container.stream.frame_rate;
        if let (None, Some(stated)) = (self.track.get(), stated) {
            return Ok(stated);
        }
        let (track, span) = self.span()?;
        let steps = (span.len() - 1).max(1);
        let seconds = self
            .clock()
            .seconds(track.timeline.tick(span.start + steps) - track.timeline.tick(span.start));
        // Times are rounded to ticks, so a stated rate that fits them is the more exact.
        let fits = |rate: &f64| {
            (steps as f64 / rate - seconds).abs() <= self.clock().seconds(1) || seconds == 0.0
        };
        Ok(stated.filter(fits).unwrap_or(if seconds > 0.0 { steps as f64 / seconds } else { 0.0 }))
    }

    /// Facts about the video. The first call decodes one picture, for those that only it can tell.
    pub fn metadata(&self) -> Result<VideoMetadata> {
        let Container { name, stream, streams, .. } = &*self.container;
        let orientation = Orientation::of(stream);
        let first = self.first_picture()?;
        let (size, tags) = (orientation.apply(first.size), first.description.clone());
        Ok(VideoMetadata {
            width: size.width,
            height: size.height,
            frame_rate: self.frame_rate()?,
            duration: self.duration()?,
            start_time: self.clock().seconds(self.extent()?.start),
            codec: self.codec(),
            container: name.clone(),
            pixel_format: tags.pixel_format,
            rotation: orientation.rotation(),
            mirrored: orientation.is_mirrored(),
            sample_aspect_ratio: stream
                .sample_aspect_ratio
                .or(tags.sample_aspect_ratio)
                .unwrap_or(1.0),
            interlaced: tags.interlaced,
            color_matrix: tags.matrix,
            full_range: tags.full_range,
            color_transfer: tags.transfer,
            color_primaries: tags.primaries,
            stream: stream.index,
            streams: streams.clone(),
        })
    }

    pub(super) fn codec(&self) -> String {
        self.container.stream.parameters.codec_name()
    }

    fn first_picture(&self) -> Result<&FirstPicture> {
        if let Some(first) = self.first.get() {
            return Ok(first);
        }
        let probe = |track: &Track| first_picture(&self.container, &track.packets, track.start());
        let found = match (self.track.get(), &self.windows) {
            (None, Some(windows)) => probe(&lock(windows).head),
            _ => probe(self.track()?),
        };
        let first = found.and_then(|first| {
            first.ok_or_else(|| Error::corrupt("no picture of the video can be decoded"))
        });
        let first = first.map_err(|error| self.locate_error(error))?;
        Ok(self.first.get_or_init(|| first))
    }

    /// The shown size of the first frame: the container's word, until a picture has contradicted it.
    pub(crate) fn source_size(&self) -> Result<Size> {
        let stored = match (self.first.get(), self.container.stream.parameters.size()) {
            (None, Some(stated)) => stated,
            _ => self.first_picture()?.size,
        };
        Ok(Orientation::of(&self.container.stream).apply(stored))
    }

    /// The frame on screen at each time. A time up to 1 ms before a frame counts as that frame.
    ///
    /// With a `tolerance` it is the nearest frame, and an error if that is further away.
    pub fn indices_at_seconds(
        &self,
        seconds: &[f64],
        tolerance: Option<f64>,
    ) -> Result<Vec<usize>> {
        let (track, span) = self.span()?;
        let origin = track.timeline.tick(span.start);
        let find = |time: &f64| {
            Ok(track.timeline.frame_at(span.clone(), origin, *time, tolerance)? - span.start)
        };
        seconds.iter().map(find).collect::<Result<_>>().map_err(|error| self.locate_error(error))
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

    /// As [`segment`](Self::segment), but any late end means the video's end.
    pub(crate) fn frames_between(&self, start: f64, end: f64) -> Result<Range<usize>> {
        let (track, span) = self.span()?;
        let frames = track
            .timeline
            .segment(span.clone(), start, end)
            .map_err(|error| self.locate_error(error))?;
        Ok(frames.start - span.start..frames.end - span.start)
    }

    /// A reader of some of these frames, which shares the index and has a decoder of its own.
    #[doc(hidden)]
    pub fn subrange(&self, frames: Range<usize>) -> Result<Self> {
        let (track, span) = self.span()?;
        if frames.is_empty() || frames.end > span.len() {
            return Err(self.locate_error(Error::out_of_range(format!(
                "frames {frames:?} are not part of the video"
            ))));
        }
        Ok(Self {
            origin: self.origin.clone(),
            track: track.clone().into(),
            span: Some(span.start + frames.start..span.start + frames.end)
                .filter(|span| span.len() < track.len()),
            first: self.first.clone(),
            ..Self::new(self.container.clone(), self.options.clone())
        })
    }

    /// The same frames with other options. Its stream stays unless `options` name one.
    #[doc(hidden)]
    pub fn with_options(&self, options: &VideoOptions) -> Result<Self> {
        let options =
            VideoOptions { stream: options.stream.or(self.options.stream), ..options.clone() };
        match (self.track.get(), options.stream == self.options.stream) {
            (Some(_), true) => Ok(Self { options, ..self.subrange(0..self.len()?)? }),
            _ if self.is_segment() => Err(Error::invalid("a segment cannot change its stream")),
            _ => {
                Ok(Self::from_blob(self.blob().clone(), &options)?.with_origin(self.origin.clone()))
            }
        }
    }

    #[doc(hidden)]
    pub fn out_of_range(&self, frame: impl fmt::Display, len: usize) -> Error {
        self.locate_error(Error::out_of_range(format!(
            "frame {frame} is out of range for a video of {len} frames"
        )))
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
    pub fn settings(&self) -> (Option<Size>, Option<usize>, Option<usize>, super::PixelFormat) {
        (self.options.size, self.options.stream, self.options.threads, self.options.pixel_format)
    }
}
