//! `reelset.VideoReader`.
//!
//! The class keeps the library's reader behind a lock, and calls it without the GIL. The reader of a
//! dataset's cell opens on first use, and a child that was forked during a call makes its reader anew.
//! `index` turns Python's indexes into frame numbers, and `pickle` saves a reader and restores it.
//! `stated` serves the stand-ins for other readers.

mod index;
mod pickle;
mod sample;
mod stated;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PySlice, PyString, PyTuple};
use reelset::internal::{ForkMutex, Selection, catch_bug};
use reelset::{
    Cancel, Error, ErrorKind, SampleOptions, SaveOptions, VideoMetadata, VideoOptions, VideoReader,
};

pub(super) use pickle::restore_reader;
pub(super) use stated::{container_clock, stream_header};

use super::frames::{Output, size_from_py};
use crate::audio::{AudioArguments, PyAudioReader};
use crate::common::{self, CallLibrary, OrRaise, TokenArgument, invalid};
use index::plain_numbers;
pub(crate) use sample::pixel_budget;

/// A cell's opener may be given a `strict` in place of its column's.
type Opener = Arc<dyn Fn(Option<bool>) -> reelset::Result<VideoReader> + Send + Sync>;
type ErrorLocator = Arc<dyn Fn(Error) -> Error + Send + Sync>;

/// Where a reader's file can be opened again.
#[derive(Clone)]
struct SourceLocation {
    path_or_url: String,
    token: Option<TokenArgument>,
}

/// Whether a result has an axis for its frames.
#[derive(Clone, Copy)]
enum ResultShape {
    /// (frames, height, width, channels).
    Batch,
    /// (height, width, channels).
    Single,
}

/// Exact random access to the frames of a video.
///
/// Frame `i` is the `i`-th picture that a player shows, and time counts from frame 0. Index it
/// with a number, a slice or a list, or iterate over it. Threads that share a reader take turns.
/// `close`, or the end of a `with` block, frees it at once.
///
/// Args:
///     source: A path, a URL, bytes, a binary file object with `read` and `seek`, or another
///         reader, such as a dataset's cell, to read it with these options.
///     size: `(height, width)` to stretch frames to. By default they keep the first frame's size.
///     short_side: Scales frames so that their shorter side has this many pixels, and keeps the
///         aspect ratio. With `size` too, the middle of that size is then cut out.
///     interpolation: `"bilinear"` or `"bicubic"`. Both are antialiased.
///     threads: Threads for one call; 0 means one for each core. Keep 1 in a data loader.
///     stream: The stream's index among all streams. By default, the largest default video.
///     pixel_format: `"rgb24"` or `"gray8"` for uint8, `"rgb48"` or `"gray16"` for uint16.
///     strict: By default damage is an error. With `False`, a damaged file gives what it can.
///     tone_map: `True` turns HLG and PQ video into SDR BT.709. Other video is left as it is.
///     square_pixels: `True` applies the sample aspect ratio, as a player does. If the source is
///         a reader, each of these three that is not given stays as that reader has it.
///     output: `"numpy"`, `"torch"`, `"jax"` or `"tensorflow"`.
///     token: For the Hub: the token, `True` for the stored one, or `False` for none.
#[pyclass(name = "VideoReader", module = "reelset", frozen, sequence)]
pub(crate) struct PyVideoReader {
    /// Taken only without the GIL, which a source that is a Python file needs in order to read.
    reader: ForkMutex<Option<VideoReader>>,
    /// Fills `reader` if it is empty: on first use, or after a fork. It holds the file, so closing
    /// drops it. Its lock is taken only with the GIL, so no fork finds it held.
    opener: Mutex<Option<Opener>>,
    /// Stops a call that was already waiting for `reader`.
    is_closed: AtomicBool,
    /// Adds the shard, row and column of a dataset's cell to each error.
    locate_error: Option<ErrorLocator>,
    /// What a pickle opens in place of carrying the bytes.
    location: Option<SourceLocation>,
    output: Output,
    /// The frame that `next(reader)` gives.
    cursor: AtomicUsize,
}

impl PyVideoReader {
    fn wrap(reader: VideoReader, output: Output) -> Self {
        let spare = reader.duplicate();
        Self::from_parts(Some(reader), Arc::new(move |_| Ok(spare.duplicate())), output)
    }

    fn from_parts(reader: Option<VideoReader>, opener: Opener, output: Output) -> Self {
        Self {
            reader: ForkMutex::new(reader),
            opener: Mutex::new(Some(opener)),
            is_closed: false.into(),
            locate_error: None,
            location: None,
            output,
            cursor: 0.into(),
        }
    }

    /// A reader that opens on first use. `locate_error` adds the shard, row and column to its errors.
    pub(crate) fn lazy(
        opener: impl Fn(Option<bool>) -> reelset::Result<VideoReader> + Send + Sync + 'static,
        locate_error: impl Fn(Error) -> Error + Send + Sync + 'static,
    ) -> Self {
        Self {
            locate_error: Some(Arc::new(locate_error)),
            ..Self::from_parts(None, Arc::new(opener), Output::numpy())
        }
    }

    /// Runs `work` on the open reader, without the GIL.
    pub(crate) fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut VideoReader) -> reelset::Result<T> + Send,
    ) -> PyResult<T> {
        let opener = self.opener(py)?;
        self.run(py, || self.with_locked(&opener, work))
    }

    fn opener(&self, _gil: Python<'_>) -> PyResult<Opener> {
        let opener = self.opener.lock().unwrap_or_else(PoisonError::into_inner).clone();
        opener.ok_or_else(closed).or_raise()
    }

    /// Runs `work` without the GIL, and says in which cell it failed.
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> reelset::Result<T> + Send,
    ) -> PyResult<T> {
        let outcome = py.detach(|| match (catch_bug(work), &self.locate_error) {
            (Err(error), Some(locate_error)) => Err(locate_error(error)),
            (outcome, _) => outcome,
        });
        outcome.or_raise()
    }

    fn with_locked<T>(
        &self,
        opener: &Opener,
        work: impl FnOnce(&mut VideoReader) -> reelset::Result<T>,
    ) -> reelset::Result<T> {
        let mut slot = self.reader.lock_or_cancel(&Cancel::new())?;
        if self.is_closed.load(Ordering::Relaxed) {
            return Err(closed());
        }
        match &mut *slot {
            Some(reader) => work(reader),
            None => work(slot.insert(opener(None)?)),
        }
    }

    /// The selected frames as an array of the reader's framework.
    fn read<'py>(
        &self,
        py: Python<'py>,
        selection: Selection,
        result_shape: ResultShape,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (buffer, shape, pixel_format) = self.with(py, |reader| {
            let (buffer, shape) = reader.read_pooled(selection)?;
            let (.., pixel_format) = reader.settings();
            Ok((buffer, shape, pixel_format))
        })?;
        let shape = match result_shape {
            ResultShape::Batch => &shape[..],
            ResultShape::Single => &shape[1..],
        };
        self.output.frames(py, buffer, shape, pixel_format)
    }

    /// The frame at `cursor`, which moves on first, so that no two threads get the same frame.
    fn next_frame<'py>(
        &self,
        py: Python<'py>,
        cursor: &AtomicUsize,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let len = self.__len__(py)?;
        let advance = |frame| if frame < len { Some(frame + 1) } else { None };
        let Ok(frame) = cursor.fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance) else {
            return Ok(None);
        };
        let outcome = self.read(py, Selection::Next(frame), ResultShape::Single);
        if matches!(&outcome, Err(error) if is_interrupt(py, error)) {
            // The frame is still to come, unless another thread has moved on past it.
            let _ = cursor.compare_exchange(frame + 1, frame, Ordering::Relaxed, Ordering::Relaxed);
        }
        outcome.map(Some)
    }

    /// Wraps another reader of the same file, which keeps this one's location and cell.
    fn derive(&self, reader: VideoReader, output: Output) -> Self {
        Self {
            location: self.location.clone(),
            locate_error: self.locate_error.clone(),
            ..Self::wrap(reader, output)
        }
    }

    /// Another reader of the same frames, which stays open whatever becomes of this one.
    pub(crate) fn duplicate(&self, py: Python<'_>) -> PyResult<Self> {
        Ok(self.derive(self.with(py, |reader| Ok(reader.duplicate()))?, Output::numpy()))
    }

    pub(crate) fn error_locator(&self) -> Option<ErrorLocator> {
        self.locate_error.clone()
    }

    fn same_output(&self, py: Python<'_>) -> PyResult<Output> {
        Output::new(py, &self.output.name)
    }
}

#[pymethods]
impl PyVideoReader {
    #[new]
    #[pyo3(signature = (source, *, size=None, short_side=None, interpolation="bilinear", threads=1, stream=None, pixel_format="rgb24", strict=None, tone_map=None, square_pixels=None, output="numpy", token=None))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn new(
        source: &Bound<'_, PyAny>,
        size: Option<&Bound<'_, PyAny>>,
        short_side: Option<i64>,
        interpolation: &str,
        threads: i64,
        stream: Option<i64>,
        pixel_format: &str,
        strict: Option<bool>,
        tone_map: Option<bool>,
        square_pixels: Option<bool>,
        output: &str,
        token: Option<TokenArgument>,
    ) -> PyResult<Self> {
        let py = source.py();
        let mut options = VideoOptions::new().with_threads(non_negative("threads", threads)?);
        options = options.with_pixel_format(pixel_format.parse().or_raise()?);
        if let Some(size) = size {
            options = options.with_size(size_from_py(size)?);
        }
        if let Some(side) = short_side {
            options = options.with_short_side(non_negative("short_side", side)?);
        }
        options = options.with_interpolation(interpolation.parse().or_raise()?);
        if let Some(stream) = stream {
            options = options.with_stream(non_negative("stream", stream)?);
        }
        let output = Output::new(py, output)?;
        let switched = |defaults: [bool; 3]| {
            (options.clone())
                .with_strict(strict.unwrap_or(defaults[0]))
                .with_tone_map(tone_map.unwrap_or(defaults[1]))
                .with_square_pixels(square_pixels.unwrap_or(defaults[2]))
        };
        if let Ok(other) = source.cast::<Self>() {
            let other = other.get();
            let change = |reader: &VideoReader| reader.with_options(&switched(reader.switches()));
            let reader = match strict {
                // A damaged cell may not open in the way that its column says.
                Some(false) => {
                    let opener = other.opener(py)?;
                    other.run(py, || change(&opener(strict)?))?
                }
                _ => other.with(py, |reader| change(reader))?,
            };
            return Ok(other.derive(reader, output));
        }
        let options = switched([true, false, false]);
        let blob = common::source(source, &common::context(token.clone(), None, None)?)?;
        let mut origin = None;
        if source.is_instance_of::<PyString>() || source.hasattr("__fspath__")? {
            origin = Some(common::absolute(common::location(source)?));
        }
        let reader = py.call_library(|| VideoReader::from_blob(blob, &options))?;
        let reader = reader.with_origin(origin.clone());
        let location = origin.map(|path_or_url| SourceLocation { path_or_url, token });
        Ok(Self { location, ..Self::wrap(reader, output) })
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.with(py, |reader| reader.len())
    }

    /// A reader always has a frame, so truth need not open or scan it.
    fn __bool__(&self) -> bool {
        true
    }

    /// When each frame begins, in seconds from the first.
    #[getter]
    fn timestamps<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(self.with(py, |reader| reader.timestamps())?.into_pyarray(py))
    }

    /// The numbers of the frames that are decoded with no other.
    #[getter]
    fn key_frames<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let frames = self.with(py, |reader| reader.key_frames())?;
        Ok(PyArray1::from_iter(py, frames.into_iter().map(|frame| frame as i64)))
    }

    /// The numbers of the frames that are known to be affected by damage.
    ///
    /// Most damage shows only in decoding, so the list is whole once every frame has been read.
    #[getter]
    fn damaged(&self, py: Python<'_>) -> PyResult<Vec<usize>> {
        self.with(py, |reader| reader.damaged())
    }

    /// Size, frame rate, duration, codec and streams. The first use decodes one picture.
    #[getter]
    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let metadata = self.with(py, |reader| reader.metadata())?;
        let json = serde_json::to_string(&metadata).map_err(|error| invalid(error.to_string()))?;
        py.import("reelset._video")?.call_method1("parse_metadata", (json,))
    }

    /// Frames in the order asked, as (frames, height, width, channels). They may repeat.
    fn get_batch<'py>(&self, indices: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let frames = self.frame_numbers(indices)?;
        self.read(indices.py(), Selection::Frames(&frames), ResultShape::Batch)
    }

    /// The frames on screen at these times, or one frame for one number.
    ///
    /// A time up to 1 ms before a frame counts as that frame. With `tolerance`, in seconds, each
    /// is the nearest frame, and it is an error if that lies further away.
    #[pyo3(signature = (seconds, *, tolerance=None))]
    fn get_at_seconds<'py>(
        &self,
        seconds: &Bound<'py, PyAny>,
        tolerance: Option<f64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let given = plain_numbers(seconds)?;
        let (times, shape) = match given.try_iter() {
            Ok(times) => {
                (times.map(|time| time?.extract()).collect::<PyResult<_>>()?, ResultShape::Batch)
            }
            Err(_) => (vec![given.extract()?], ResultShape::Single),
        };
        self.read(seconds.py(), Selection::Seconds(&times, tolerance), shape)
    }

    /// Frames spread over the whole video, at a size that fits a vision-language model's budgets.
    ///
    /// Args:
    ///     frame_rate: Frames for each second of the video.
    ///     min_frames: The fewest frames, unless the video has fewer.
    ///     max_frames: The most frames.
    ///     frame_multiple: The number of frames is a multiple of this.
    ///     min_pixels: Smaller frames are enlarged to this area, even past `total_pixels`.
    ///     max_pixels: The most pixels in a frame.
    ///     total_pixels: The most pixels in all frames together.
    ///     size_multiple: The height and the width are multiples of this.
    #[pyo3(signature = (*, frame_rate=2.0, min_frames=4, max_frames=768, frame_multiple=2, min_pixels=None, max_pixels=None, total_pixels=None, size_multiple=28))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn sample<'py>(
        &self,
        py: Python<'py>,
        frame_rate: f64,
        min_frames: i64,
        max_frames: i64,
        frame_multiple: i64,
        min_pixels: Option<f64>,
        max_pixels: Option<f64>,
        total_pixels: Option<f64>,
        size_multiple: i64,
    ) -> PyResult<Bound<'py, PyAny>> {
        let mut options = SampleOptions::new()
            .with_frame_rate(frame_rate)
            .with_min_frames(non_negative("min_frames", min_frames)?)
            .with_max_frames(non_negative("max_frames", max_frames)?)
            .with_frame_multiple(non_negative("frame_multiple", frame_multiple)?)
            .with_size_multiple(non_negative("size_multiple", size_multiple)?);
        if let Some(pixels) = min_pixels {
            options = options.with_min_pixels(pixel_budget("min_pixels", pixels)?);
        }
        if let Some(pixels) = max_pixels {
            options = options.with_max_pixels(pixel_budget("max_pixels", pixels)?);
        }
        if let Some(pixels) = total_pixels {
            options = options.with_total_pixels(pixel_budget("total_pixels", pixels)?);
        }
        self.sampled_clip(py, &options)
    }

    /// A reader of the frames on screen from `start` until `end` seconds, or until the video ends.
    ///
    /// Its frame numbers and times count from its own first frame.
    #[pyo3(signature = (start, end=None))]
    fn segment(&self, py: Python<'_>, start: f64, end: Option<f64>) -> PyResult<Self> {
        let part = self.with(py, |reader| reader.segment(start, end.unwrap_or(f64::INFINITY)))?;
        Ok(self.derive(part, self.same_output(py)?))
    }

    /// The sound of these frames as an `AudioReader`, or `None` if the file has no sound.
    ///
    /// Its sample 0 lies at frame 0, and it lasts as long as the frames do, with silence wherever
    /// the track has nothing. The options are those of `AudioReader`; `output` is this reader's.
    #[pyo3(signature = (*, sample_rate=None, channels=None, stream=None, output=None))]
    fn audio(
        &self,
        py: Python<'_>,
        sample_rate: Option<i64>,
        channels: Option<i64>,
        stream: Option<i64>,
        output: Option<&str>,
    ) -> PyResult<Option<PyAudioReader>> {
        let output = Output::new(py, output.unwrap_or(&self.output.name))?;
        PyAudioReader::of_video(py, self, &AudioArguments { sample_rate, channels, stream }, output)
    }

    /// Writes these frames and their sound to a local `.mp4` or `.mov` file, without re-encoding.
    ///
    /// The file shows exactly these frames, at their stored size. It also holds the frames that they
    /// are decoded from, which an edit list hides.
    ///
    /// Args:
    ///     out: The file. One that exists is replaced, unless this reader reads it.
    ///     reencode: Encode the frames again as H.264, so that the file holds no others.
    ///     keep_audio: Whether the sound is copied or left out.
    #[pyo3(signature = (out, *, reencode=false, keep_audio=true))]
    fn save(&self, py: Python<'_>, out: PathBuf, reencode: bool, keep_audio: bool) -> PyResult<()> {
        let options = SaveOptions::new().with_reencode(reencode).with_keep_audio(keep_audio);
        self.with(py, |reader| reader.save_with(out, &options))
    }

    /// Frees the decoder, the index and the file, after any call that another thread has begun.
    ///
    /// Any later use is an error. Frames that it gave, its segments and other readers that were made
    /// from it stay usable, and a file object stays open.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.is_closed.store(true, Ordering::Relaxed);
        let opener = self.opener.lock().unwrap_or_else(PoisonError::into_inner).take();
        self.run(py, || {
            *self.reader.lock_or_cancel(&Cancel::new())? = None;
            drop(opener);
            Ok(())
        })
    }

    fn __enter__(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        this.get().opener(this.py())?;
        Ok(this)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.close(py)
    }

    fn __getitem__<'py>(&self, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = index.py();
        if let Ok(slice) = index.cast::<PySlice>() {
            let read = || {
                let frames = self.sliced_frames(slice)?;
                self.read(py, Selection::Frames(&frames), ResultShape::Batch)
            };
            let len = self.__len__(py)?;
            return match read() {
                Err(error) if is_interrupt(py, &error) => Err(error),
                // Decoding has rebuilt the index, so the slice stands for other frames.
                _ if self.__len__(py)? != len => read(),
                outcome => outcome,
            };
        }
        let index = plain_numbers(index)?;
        if index.is_instance_of::<PyTuple>() {
            return Err(PyTypeError::new_err(
                "index a reader by frame alone, and then the array that it gives",
            ));
        }
        if index.try_iter().is_ok() {
            return self.get_batch(&index);
        }
        self.read(py, Selection::Frames(&[self.frame_number(&index)?]), ResultShape::Single)
    }

    fn __iter__(reader: Py<Self>) -> FrameIterator {
        FrameIterator { reader, cursor: 0.into() }
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.next_frame(py, &self.cursor)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        match self.with(py, |reader| describe(reader)) {
            Err(error) if !is_interrupt(py, &error) => {
                Ok(format!("<reelset.VideoReader: {}>", error.value(py)))
            }
            outcome => outcome,
        }
    }

    fn _repr_html_<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("reelset._preview")?.call_method1("notebook_html", (this,))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        pickle::reduce(py, self)
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Invalid, "the reader is closed")
}

/// Whether it asks the program to stop, as `KeyboardInterrupt` and `SystemExit` do.
fn is_interrupt(py: Python<'_>, error: &PyErr) -> bool {
    !error.is_instance_of::<PyException>(py)
}

fn non_negative<T: TryFrom<i64>>(what: &str, value: i64) -> PyResult<T> {
    T::try_from(value).map_err(|_| invalid(format!("{what} cannot be {value}")))
}

/// The `repr` of a reader that opens.
fn describe(reader: &VideoReader) -> reelset::Result<String> {
    let name = match reader.blob().name() {
        Some(name) => format!(" {name:?}"),
        None => String::new(),
    };
    let VideoMetadata { width, height, codec, duration, frame_rate, .. } = reader.metadata()?;
    Ok(format!(
        "<reelset.VideoReader{name}: {width}x{height} {codec}, {duration:.2} s at {frame_rate:.4} fps>"
    ))
}

/// The frames of a reader, from the first.
#[pyclass(module = "reelset._reelset", frozen)]
struct FrameIterator {
    reader: Py<PyVideoReader>,
    cursor: AtomicUsize,
}

#[pymethods]
impl FrameIterator {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.reader.get().next_frame(py, &self.cursor)
    }
}
