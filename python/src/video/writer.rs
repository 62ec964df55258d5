//! `reelset.VideoWriter`.
//!
//! The class keeps the library's writer behind a lock, and encodes without the GIL. Closing takes the
//! writer out and finishes it. Leaving a `with` block by an exception drops it, which leaves no file.
//! A child that was forked during a call cannot have the half-written video, and gets an error.

use std::path::PathBuf;

use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;
use reelset::internal::ForkMutex;
use reelset::ndarray::{Axis, Ix3};
use reelset::{Audio, Cancel, EncodeOptions, Error, ErrorKind, Sample, VideoWriter};

use crate::arrays::tensor_from_py;
use crate::common::{CallLibrary, OrRaise, invalid};

#[derive(Default)]
enum WriterState {
    Open(Box<VideoWriter>),
    Closed,
    /// It was in use when this process was forked.
    #[default]
    LeftBehind,
}

fn left_behind() -> Error {
    Error::new(ErrorKind::Invalid, "this writer was in use during a fork; make a new writer")
}

/// Encodes frames one by one. The file appears when the writer is closed, and not after an error.
///
/// Args:
///     out: A local file ending in `.mp4`, `.mov`, `.mkv` or `.webm`.
///     frame_rate: Frames a second; 30 by default.
///     codec: `"h264"` (the default), `"hevc"`, `"vp9"`, `"av1"`, `"vp8"`, `"mpeg4"` or `"mjpeg"`.
///     quality: The codec's constant rate factor. Lower is better and larger.
///     key_frame_interval: The most frames from one key frame to the next; 30 by default.
///     lossless: Keep every bit of uint8 and uint16 frames. The path must end in `.mkv` or `.mov`.
///     sample_rate: The samples a second of the sound that `write_audio` is given. It becomes AAC in
///         `.mp4` and `.mov`, FLAC in `.mkv`, and Opus in `.webm`.
#[pyclass(name = "VideoWriter", module = "reelset", frozen)]
pub(super) struct PyVideoWriter {
    state: ForkMutex<WriterState>,
    path: PathBuf,
}

impl PyVideoWriter {
    /// Marks the writer as closed, and gives what it was. It must be called without the GIL.
    fn take(&self) -> reelset::Result<WriterState> {
        let mut state = self.state.lock_or_cancel(&Cancel::new())?;
        Ok(std::mem::replace(&mut *state, WriterState::Closed))
    }

    fn write_samples<T: Sample + numpy::Element>(
        &self,
        frame: PyReadonlyArrayDyn<'_, T>,
    ) -> PyResult<()> {
        // A copy, since other threads may change the array once the GIL is released.
        let mut samples = frame.as_array().to_owned();
        if samples.ndim() == 2 {
            samples.insert_axis_inplace(Axis(2));
        }
        let Ok(samples) = samples.view().into_dimensionality::<Ix3>() else {
            let shape = samples.shape();
            return Err(invalid(format!("a frame must be (height, width, 3 or 1), not {shape:?}")));
        };
        frame.py().call_library(|| self.with_writer(|writer| writer.write(samples.view())))
    }

    /// It must be called without the GIL.
    fn with_writer(
        &self,
        work: impl FnOnce(&mut VideoWriter) -> reelset::Result<()>,
    ) -> reelset::Result<()> {
        match &mut *self.state.lock_or_cancel(&Cancel::new())? {
            WriterState::Open(writer) => work(writer),
            WriterState::Closed => Err(Error::new(ErrorKind::Invalid, "the writer is closed")),
            WriterState::LeftBehind => Err(left_behind()),
        }
    }
}

#[pymethods]
impl PyVideoWriter {
    #[new]
    #[pyo3(signature = (out, *, frame_rate=None, codec=None, quality=None, key_frame_interval=None, lossless=false, sample_rate=None))]
    fn new(
        out: PathBuf,
        frame_rate: Option<f64>,
        codec: Option<String>,
        quality: Option<u32>,
        key_frame_interval: Option<u32>,
        lossless: bool,
        sample_rate: Option<u32>,
    ) -> PyResult<Self> {
        let mut options = EncodeOptions::new().with_lossless(lossless);
        if let Some(frame_rate) = frame_rate {
            options = options.with_frame_rate(frame_rate);
        }
        if let Some(codec) = codec {
            options = options.with_codec(codec);
        }
        if let Some(quality) = quality {
            options = options.with_quality(quality);
        }
        if let Some(key_frame_interval) = key_frame_interval {
            options = options.with_key_frame_interval(key_frame_interval);
        }
        let mut writer = VideoWriter::create(&out, &options).or_raise()?;
        if let Some(sample_rate) = sample_rate {
            writer = writer.with_sample_rate(sample_rate).or_raise()?;
        }
        Ok(Self { state: ForkMutex::new(WriterState::Open(Box::new(writer))), path: out })
    }

    /// Adds a frame: uint8 or uint16 of (height, width, 3 or 1) or (height, width), or an image.
    fn write(&self, frame: &Bound<'_, PyAny>) -> PyResult<()> {
        let array =
            frame.py().import("reelset._pixels")?.call_method1("to_pixels", (frame, "a frame"))?;
        match array.extract::<PyReadonlyArrayDyn<u8>>() {
            Ok(bytes) => self.write_samples(bytes),
            Err(_) => self.write_samples::<u16>(array.extract()?),
        }
    }

    /// Adds sound of (channels, samples) or (samples,), after the sound that was written so far.
    ///
    /// Floats run from -1 to 1, and integers over their type's range. The first sample lies at the
    /// first frame, in whatever order the two are written.
    fn write_audio(&self, samples: &Bound<'_, PyAny>) -> PyResult<()> {
        let array = tensor_from_py(samples)?;
        samples.py().call_library(|| {
            let samples = Audio::samples_of(&array)?;
            self.with_writer(|writer| writer.write_audio(samples.view()))
        })
    }

    /// Completes the file. Closing again does nothing.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let finish = || match self.take()? {
            WriterState::Open(writer) => writer.finish().map(drop),
            WriterState::Closed => Ok(()),
            WriterState::LeftBehind => Err(left_behind()),
        };
        py.call_library(finish)
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __exit__(
        &self,
        kind: &Bound<'_, PyAny>,
        _error: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        if !kind.is_none() {
            kind.py().call_library(|| self.take().map(drop))?;
        }
        self.close(kind.py())
    }

    fn __repr__(&self) -> String {
        format!("<reelset.VideoWriter {:?}>", self.path)
    }
}
