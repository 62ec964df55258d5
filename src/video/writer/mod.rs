//! Making videos from frames.

mod codecs;
mod pack;
mod sink;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use ndarray::{ArrayView3, ArrayView4};

pub(super) use pack::Colors;
pub(super) use sink::Sink;

use super::EncodeOptions;
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::media::{Sample, Size};
use crate::storage::AtomicFile;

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
    encoder: String,
    container: &'static str,
    file: Option<(AtomicFile, PathBuf)>,
    /// Opened by the first frame, whose shape and type the rest must have.
    sink: Option<(Sink, [usize; 4])>,
    frames: i64,
    failed: bool,
}

impl std::fmt::Debug for VideoWriter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("VideoWriter")
            .field("encoder", &self.encoder)
            .field("frames", &self.frames)
            .finish_non_exhaustive()
    }
}

impl VideoWriter {
    /// Writes to a local file, whose ending picks the container: `.mp4`, `.mov`, `.mkv` or `.webm`.
    pub fn create(path: impl AsRef<Path>, options: &EncodeOptions) -> Result<Self> {
        let path = path.as_ref();
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let container = match ending.as_str() {
            "mp4" if options.lossless => Err(Error::invalid("a lossless video must be named .mkv")),
            "mp4" => Ok("mp4"),
            "mov" => Ok("mov"),
            "mkv" => Ok("matroska"),
            "webm" => Ok("webm"),
            _ => Err(Error::invalid("a video's name must end in .mp4, .mov, .mkv or .webm")),
        };
        let container = container.map_err(|error| error.in_file(path.display()))?;
        let codec =
            options.codec.clone().or_else(|| (container == "webm").then(|| "vp9".to_owned()));
        let writer = Self::in_memory(&EncodeOptions { codec, ..options.clone() })?;
        Ok(Self { container, file: Some((AtomicFile::create(path)?, path.to_owned())), ..writer })
    }

    /// Keeps the video for [`finish`](Self::finish) to return: MP4, or Matroska for what MP4 cannot hold.
    pub fn in_memory(options: &EncodeOptions) -> Result<Self> {
        if let Some(rate) = options.frame_rate.filter(|rate| !(0.001..=10_000.0).contains(rate)) {
            return Err(Error::invalid(format!(
                "a frame rate must be from 0.001 to 10000, not {rate}"
            )));
        }
        let (encoder, container) = codecs::choose(options)?;
        Ok(Self {
            options: options.clone(),
            encoder,
            container,
            file: None,
            sink: None,
            frames: 0,
            failed: false,
        })
    }

    /// Adds a frame of (height, width, 3 or 1) samples.
    pub fn write<T: Sample>(&mut self, frame: ArrayView3<T>) -> Result<()> {
        let (height, width, channels) = frame.dim();
        let kind = [height, width, channels, 8 * size_of::<T>()];
        let rate = self.options.frame_rate.unwrap_or(DEFAULT_FRAME_RATE);
        let (ticks_per_second, step) = codecs::clock(rate);
        let (sink, first) = match &mut self.sink {
            Some(open) => open,
            closed => {
                let size = Size {
                    width: width.try_into().unwrap_or(0),
                    height: height.try_into().unwrap_or(0),
                };
                if size.pixels() == 0 || !matches!(channels, 1 | 3) {
                    return Err(Error::invalid(format!(
                        "a frame must be (height, width, 3 or 1), not {:?}",
                        frame.shape()
                    )));
                }
                let settings =
                    codecs::settings(&self.encoder, &self.options, size, ticks_per_second, rate);
                let formats = codecs::pixel_formats(
                    &self.encoder,
                    &self.options,
                    size,
                    channels,
                    size_of::<T>(),
                );
                closed.insert((
                    Sink::open(settings, &formats, Colors::default(), &[self.container], &[])?,
                    kind,
                ))
            }
        };
        if kind != *first {
            let describe = |[height, width, channels, bits]: [usize; 4]| {
                format!("uint{bits} ({height}, {width}, {channels})")
            };
            let why = format!(
                "frame {} is {}, but the first was {}",
                self.frames,
                describe(kind),
                describe(*first)
            );
            return Err(Error::invalid(why));
        }
        let frame = frame.as_standard_layout();
        let written = sink.write(
            frame.as_slice().unwrap_or_default(),
            self.frames * step..(self.frames + 1) * step,
        );
        self.frames += 1;
        self.failed |= written.is_err();
        written
    }

    /// Completes the video and returns it.
    pub fn finish(self) -> Result<Blob> {
        let Some((sink, _)) = self.sink.filter(|_| !self.failed) else {
            return Err(Error::invalid(if self.failed {
                "a frame could not be written"
            } else {
                "a video needs at least one frame"
            }));
        };
        let Some((mut file, path)) = self.file else {
            let mut bytes = Vec::new();
            sink.finish(&mut bytes)?;
            return Ok(bytes.into());
        };
        sink.finish(&mut file).map_err(|error| error.in_file(path.display()))?;
        file.commit()?;
        Blob::from_file(path)
    }
}

pub(crate) fn encode_frames<T: Sample>(
    frames: ArrayView4<T>,
    options: &EncodeOptions,
) -> Result<Bytes> {
    let mut writer = VideoWriter::in_memory(options)?;
    frames.outer_iter().try_for_each(|frame| writer.write(frame))?;
    writer.finish()?.read_all()
}
