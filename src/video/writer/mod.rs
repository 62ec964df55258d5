//! Making videos from frames.
//!
//! A [`VideoWriter`] has `codecs` choose an encoder for its options. The first frame fixes the size
//! and the sample type, and with them the stored pixel format, one of those in `formats`. From then on
//! the `sink` has `pack` lay each frame out in planes, encodes it and muxes the packets, with
//! those of any `sound`. Nothing reaches the output until the video is finished.

mod codecs;
mod formats;
mod pack;
mod sink;
mod sound;

use std::fmt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ndarray::{ArrayView2, ArrayView3, ArrayView4};

pub(super) use formats::{ContainerFormat, StoredFormat};
pub(super) use pack::{YuvEncoding, pack};
pub(super) use sink::{VideoSink, open_encoder};

use super::EncodeOptions;
use crate::base::{Cancel, Error, Result};
use crate::blob::Blob;
use crate::media::{Sample, Size};
use crate::storage::AtomicFile;
use codecs::{EncoderProfile, FrameTiming};
use sound::SoundWriter;

const DEFAULT_FRAME_RATE: f64 = 30.0;

/// Encodes frames one by one. The file appears only when [`finish`](Self::finish) succeeds.
///
/// ```
/// use reelset::ndarray::Array3;
/// use reelset::{EncodeOptions, VideoOptions, VideoReader, VideoWriter};
///
/// let frame = Array3::from_shape_fn((33, 47, 3), |(y, x, channel)| (x + y * channel) as u8);
/// let mut writer = VideoWriter::in_memory(&EncodeOptions::new().with_lossless(true))?;
/// writer.write(frame.view())?;
/// let mut video = VideoReader::from_blob(writer.finish()?, &VideoOptions::new())?;
/// assert_eq!(video.get(0)?, frame);
/// # Ok::<(), reelset::Error>(())
/// ```
pub struct VideoWriter {
    options: EncodeOptions,
    encoder: &'static EncoderProfile,
    container: ContainerFormat,
    /// The output and its path, unless the video stays in memory.
    file: Option<(AtomicFile, PathBuf)>,
    /// Opened by the first frame.
    stream: Option<OpenStream>,
    sound: Option<SoundWriter>,
    frames: i64,
    /// Whether encoding a frame or sound has failed, so that the video can no longer be whole.
    failed: bool,
    /// Nobody sets it, but a look at it also shows whether the thread was interrupted.
    cancel: Cancel,
}

/// What a writer has once it knows what its frames look like.
struct OpenStream {
    sink: VideoSink,
    /// That of the first frame, which the rest must have too.
    layout: FrameLayout,
    ticks_per_frame: i64,
}

/// The shape and the sample type of a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
struct FrameLayout {
    height: usize,
    width: usize,
    channels: usize,
    bits: usize,
}

impl fmt::Display for FrameLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { height, width, channels, bits } = self;
        write!(f, "uint{bits} ({height}, {width}, {channels})")
    }
}

impl fmt::Debug for VideoWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VideoWriter")
            .field("encoder", &self.encoder.name)
            .field("frames", &self.frames)
            .finish_non_exhaustive()
    }
}

impl VideoWriter {
    /// Writes to a local file, whose ending picks the container: `.mp4`, `.mov`, `.mkv` or `.webm`.
    pub fn create(path: impl AsRef<Path>, options: &EncodeOptions) -> Result<Self> {
        let path = path.as_ref();
        let container =
            container_for(path, options).map_err(|error| error.in_file(path.display()))?;
        let mut options = options.clone();
        // WebM cannot hold H.264, the usual default.
        if container == ContainerFormat::WebM && options.codec.is_none() {
            options.codec = Some("vp9".to_owned());
        }
        let writer = Self::in_memory(&options)?;
        Ok(Self { container, file: Some((AtomicFile::create(path)?, path.to_owned())), ..writer })
    }

    /// Keeps the video for [`finish`](Self::finish) to return: MP4, or Matroska for what MP4 cannot hold.
    pub fn in_memory(options: &EncodeOptions) -> Result<Self> {
        if let Some(rate) = options.frame_rate
            && !(0.001..=10_000.0).contains(&rate)
        {
            return Err(Error::invalid(format!(
                "a frame rate must be from 0.001 to 10000, not {rate}"
            )));
        }
        let encoder = EncoderProfile::choose(options)?;
        Ok(Self {
            options: options.clone(),
            encoder,
            container: encoder.container,
            file: None,
            stream: None,
            sound: None,
            frames: 0,
            failed: false,
            cancel: Cancel::new(),
        })
    }

    /// Lets the video take sound of this many samples a second. It must come before the first frame.
    ///
    /// MP4 and MOV get AAC, Matroska 24-bit FLAC, and WebM Opus. A lossless MOV gets 16-bit PCM.
    pub fn with_sample_rate(mut self, sample_rate: u32) -> Result<Self> {
        if self.stream.is_some() || self.sound.is_some() {
            return Err(Error::invalid("a sample rate is set once, before the first frame"));
        }
        self.sound = Some(SoundWriter::new(self.container, self.options.lossless, sample_rate)?);
        Ok(self)
    }

    /// Adds (channels, samples) of sound from -1 to 1, after the sound that was written so far.
    ///
    /// The first sample lies at the first frame, in whatever order the two are written.
    pub fn write_audio(&mut self, samples: ArrayView2<f32>) -> Result<()> {
        self.cancel.check()?;
        let Some(sound) = &mut self.sound else {
            return Err(Error::invalid(
                "the writer was made without sound; give it sample_rate=, or with_sample_rate in Rust",
            ));
        };
        sound.check(samples)?;
        let written = sound.write(samples, &self.cancel);
        self.failed |= written.is_err();
        written
    }

    /// Adds a frame of (height, width, 3 or 1) samples.
    pub fn write<T: Sample>(&mut self, frame: ArrayView3<T>) -> Result<()> {
        // Between two frames, so that the video can still be finished after an interruption.
        self.cancel.check()?;
        let (height, width, channels) = frame.dim();
        let layout = FrameLayout { height, width, channels, bits: 8 * size_of::<T>() };
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => self.stream.insert(self.open_stream(layout)?),
        };
        if layout != stream.layout {
            let why =
                format!("frame {} is {layout}, but the first was {}", self.frames, stream.layout);
            return Err(Error::invalid(why));
        }
        let frame = frame.as_standard_layout();
        let pts = self.frames * stream.ticks_per_frame;
        let ticks = pts..pts + stream.ticks_per_frame;
        let written = stream.sink.write(frame.as_slice().unwrap_or_default(), ticks);
        self.frames += 1;
        self.failed |= written.is_err();
        written
    }

    fn open_stream(&self, layout: FrameLayout) -> Result<OpenStream> {
        let FrameLayout { height, width, channels, bits } = layout;
        let size =
            Size { width: width.try_into().unwrap_or(0), height: height.try_into().unwrap_or(0) };
        if size.pixels() == 0 || !matches!(channels, 1 | 3) {
            let shape = [height, width, channels];
            let why = format!("a frame must be (height, width, 3 or 1), not {shape:?}");
            return Err(Error::invalid(why));
        }
        let timing = FrameTiming::new(self.options.frame_rate.unwrap_or(DEFAULT_FRAME_RATE));
        let settings = self.encoder.settings(&self.options, size, timing);
        let formats = self.encoder.stored_formats(size, channels, bits);
        let mut sink = VideoSink::open(&settings, formats, YuvEncoding::default(), self.container)?;
        if self.sound.is_some() {
            sink.expect_sound();
        }
        Ok(OpenStream { sink, layout, ticks_per_frame: timing.ticks_per_frame })
    }

    /// Completes the video and returns it.
    pub fn finish(self) -> Result<Blob> {
        if self.failed {
            return Err(Error::invalid("a frame could not be written, or some sound"));
        }
        let Some(OpenStream { sink, .. }) = self.stream else {
            return Err(Error::invalid("a video needs at least one frame"));
        };
        let sound = self.sound.map_or(Ok(None), |sound| sound.finish(&self.cancel))?;
        let Some((mut file, path)) = self.file else {
            let mut bytes = Vec::new();
            sink.finish_with(sound, &mut bytes, &self.cancel)?;
            return Ok(bytes.into());
        };
        sink.finish_with(sound, &mut file, &self.cancel)
            .map_err(|error| error.in_file(path.display()))?;
        file.commit()?;
        Blob::from_file(path)
    }
}

/// The container that a file's extension picks.
fn container_for(path: &Path, options: &EncodeOptions) -> Result<ContainerFormat> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    match ContainerFormat::from_extension(&extension) {
        Some(ContainerFormat::Mp4) if options.lossless => {
            Err(Error::invalid("a lossless video must be named .mkv or .mov"))
        }
        Some(container) => Ok(container),
        None => Err(Error::invalid("a video's name must end in .mp4, .mov, .mkv or .webm")),
    }
}

/// Encodes (frames, height, width, channels) samples as a file in memory.
pub(crate) fn encode_frames<T: Sample>(
    frames: ArrayView4<T>,
    options: &EncodeOptions,
) -> Result<Bytes> {
    let mut writer = VideoWriter::in_memory(options)?;
    for frame in frames.outer_iter() {
        writer.write(frame)?;
    }
    writer.finish()?.read_all()
}
