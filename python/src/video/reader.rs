//! `reelset.VideoReader`.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PySlice, PyString};
use reelset::internal::Selection;
use reelset::{Error, ErrorKind, VideoOptions, VideoReader};

use super::frames::{Output, size_from_py};
use crate::common::{self, OrRaise, TokenArgument, invalid};

type Opener = Box<dyn Fn() -> reelset::Result<VideoReader> + Send + Sync>;
type Blame = Arc<dyn Fn(Error) -> Error + Send + Sync>;

/// Exact random access to the frames of a video.
///
/// Frame `i` is the `i`-th picture that a player shows, and time counts from frame 0. Index it
/// with a number, a slice or a list, or iterate over it. Threads that share a reader take turns.
///
/// Args:
///     source: A path, a URL, bytes, a binary file object with `read` and `seek`, or another
///         reader, such as a dataset's cell, to read it with these options.
///     size: `(height, width)` to stretch frames to. By default they keep the first frame's size.
///     threads: Threads for one call; 0 means one for each core. Keep 1 in a data loader.
///     stream: The stream's index among all streams. By default, the largest default video.
///     pixel_format: `"rgb24"` or `"gray8"` for uint8, `"rgb48"` or `"gray16"` for uint16.
///     output: `"numpy"`, `"torch"`, `"jax"` or `"tensorflow"`.
///     token: For the Hub: the token, `True` for the stored one, or `False` for none.
#[pyclass(name = "VideoReader", module = "reelset", frozen, sequence)]
pub(crate) struct PyVideoReader {
    /// Taken only without the GIL, which a source that is a Python file needs in order to read.
    reader: Mutex<Option<VideoReader>>,
    opener: Option<Opener>,
    locate_error: Option<Blame>,
    /// What a pickle opens in place of carrying the bytes.
    location: Option<(String, Option<TokenArgument>)>,
    output: Output,
    cursor: AtomicUsize,
}

impl PyVideoReader {
    fn open(reader: Option<VideoReader>, output: Output) -> Self {
        Self {
            reader: Mutex::new(reader),
            opener: None,
            locate_error: None,
            location: None,
            output,
            cursor: 0.into(),
        }
    }

    /// A reader that opens on first use. `locate_error` adds the shard, row and column to its errors.
    pub(crate) fn lazy(
        opener: impl Fn() -> reelset::Result<VideoReader> + Send + Sync + 'static,
        locate_error: impl Fn(Error) -> Error + Send + Sync + 'static,
    ) -> Self {
        Self {
            opener: Some(Box::new(opener)),
            locate_error: Some(Arc::new(locate_error)),
            ..Self::open(None, Output::numpy())
        }
    }

    /// Runs `work` on the open reader, without the GIL.
    pub(crate) fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut VideoReader) -> reelset::Result<T> + Send,
    ) -> PyResult<T> {
        let run = || {
            let mut slot = self.reader.lock().unwrap_or_else(PoisonError::into_inner);
            match (&mut *slot, &self.opener) {
                (Some(reader), _) => work(reader),
                (None, Some(opener)) => work(slot.insert(opener()?)),
                (None, None) => Err(Error::new(ErrorKind::Invalid, "the reader has no source")),
            }
        };
        py.detach(|| {
            run().map_err(|error| {
                self.locate_error.iter().fold(error, |error, locate_error| locate_error(error))
            })
        })
        .or_raise()
    }

    fn read<'py>(
        &self,
        py: Python<'py>,
        selection: Selection,
        is_single: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let ((buffer, shape), format) =
            self.with(py, |reader| Ok((reader.read_pooled(selection)?, reader.settings().3)))?;
        self.output.frames(py, buffer, &shape[usize::from(is_single)..], format)
    }

    /// Counts negative numbers from the end.
    fn frame_number(&self, index: &Bound<'_, PyAny>) -> PyResult<usize> {
        if index.is_instance_of::<PyBool>() {
            return Err(PyTypeError::new_err(
                "a mask cannot pick frames; give their numbers, as numpy.flatnonzero(mask) does",
            ));
        }
        let number = match index.extract::<i64>() {
            Ok(number) => number,
            Err(error) if error.is_instance_of::<PyOverflowError>(index.py()) => i64::MIN,
            Err(_) => {
                return Err(PyTypeError::new_err(format!(
                    "a frame number is an integer, not {}",
                    index.repr()?
                )));
            }
        };
        if let Ok(number) = usize::try_from(number) {
            return Ok(number);
        }
        let given = index.to_string();
        self.with(index.py(), |reader| {
            let len = reader.len()?;
            len.checked_add_signed(number as isize).ok_or_else(|| reader.out_of_range(given, len))
        })
    }

    fn next_frame<'py>(
        &self,
        py: Python<'py>,
        cursor: &AtomicUsize,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let len = self.__len__(py)?;
        let frame = cursor.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |frame| {
            (frame < len).then_some(frame + 1)
        });
        frame.ok().map(|frame| self.read(py, Selection::Next(frame), true)).transpose()
    }

    fn derive(&self, py: Python<'_>, reader: VideoReader) -> PyResult<Self> {
        Ok(Self {
            location: self.location.clone(),
            locate_error: self.locate_error.clone(),
            ..Self::open(Some(reader), Output::new(py, &self.output.name)?)
        })
    }
}

#[pymethods]
impl PyVideoReader {
    #[new]
    #[pyo3(signature = (source, *, size=None, threads=1, stream=None, pixel_format="rgb24", output="numpy", token=None))]
    fn new(
        source: &Bound<'_, PyAny>,
        size: Option<&Bound<'_, PyAny>>,
        threads: i64,
        stream: Option<i64>,
        pixel_format: &str,
        output: &str,
        token: Option<TokenArgument>,
    ) -> PyResult<Self> {
        let py = source.py();
        let count = |what, value| {
            usize::try_from(value).map_err(|_| invalid(format!("{what} cannot be {value}")))
        };
        let mut options = VideoOptions::new().with_threads(count("threads", threads)?);
        options = options.with_pixel_format(pixel_format.parse().or_raise()?);
        if let Some(size) = size {
            options = options.with_size(size_from_py(size)?);
        }
        if let Some(stream) = stream {
            options = options.with_stream(count("stream", stream)?);
        }
        let output = Output::new(py, output)?;
        if let Ok(other) = source.cast::<Self>() {
            let reader = other.get().with(py, |reader| reader.with_options(&options))?;
            return Ok(Self {
                location: other.get().location.clone(),
                locate_error: other.get().locate_error.clone(),
                ..Self::open(Some(reader), output)
            });
        }
        let blob = common::source(source, &common::context(token.clone(), None, None)?)?;
        let is_location = source.is_instance_of::<PyString>() || source.hasattr("__fspath__")?;
        let location = is_location.then(|| common::location(source)).transpose()?.map(absolute);
        let reader = py
            .detach(|| VideoReader::from_blob(blob, &options))
            .or_raise()?
            .with_origin(location.clone());
        Ok(Self {
            location: location.map(|location| (location, token)),
            ..Self::open(Some(reader), output)
        })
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
        Ok(PyArray1::from_iter(
            py,
            self.with(py, |reader| reader.key_frames())?.into_iter().map(|frame| frame as i64),
        ))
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
        let frames = items(indices)?
            .try_iter()?
            .map(|index| self.frame_number(&index?))
            .collect::<PyResult<Vec<_>>>()?;
        self.read(indices.py(), Selection::Frames(&frames), false)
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
        let given = items(seconds)?;
        let (times, is_single) = match given.try_iter() {
            Ok(times) => (times.map(|time| time?.extract()).collect::<PyResult<_>>()?, false),
            Err(_) => (vec![given.extract()?], true),
        };
        self.read(seconds.py(), Selection::Seconds(&times, tolerance), is_single)
    }

    /// A reader of the frames on screen from `start` until `end` seconds, or until the video ends.
    ///
    /// Its frame numbers and times count from its own first frame.
    #[pyo3(signature = (start, end=None))]
    fn segment(&self, py: Python<'_>, start: f64, end: Option<f64>) -> PyResult<Self> {
        self.derive(
            py,
            self.with(py, |reader| reader.segment(start, end.unwrap_or(f64::INFINITY)))?,
        )
    }

    fn __getitem__<'py>(&self, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = index.py();
        if let Ok(slice) = index.cast::<PySlice>() {
            let range = slice.indices(self.__len__(py)? as isize)?;
            let frames = (0..range.slicelength as isize)
                .map(|step| (range.start + step * range.step) as usize);
            return self.read(py, Selection::Frames(&frames.collect::<Vec<_>>()), false);
        }
        let index = items(index)?;
        if index.is_instance_of::<pyo3::types::PyTuple>() {
            return Err(PyTypeError::new_err(
                "index a reader by frame alone, and then the array that it gives",
            ));
        }
        match index.try_iter() {
            Ok(_) => self.get_batch(&index),
            Err(_) => self.read(py, Selection::Frames(&[self.frame_number(&index)?]), true),
        }
    }

    fn __iter__(reader: Py<Self>) -> FrameIterator {
        FrameIterator { reader, cursor: 0.into() }
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.next_frame(py, &self.cursor)
    }

    fn __repr__(&self, py: Python<'_>) -> String {
        let describe = |reader: &mut VideoReader| {
            let (name, video) =
                (reader.blob().name().map(|name| format!(" {name:?}")), reader.metadata()?);
            Ok(format!(
                "<reelset.VideoReader{}: {}x{} {}, {:.2} s at {:.4} fps>",
                name.unwrap_or_default(),
                video.width,
                video.height,
                video.codec,
                video.duration,
                video.frame_rate,
            ))
        };
        self.with(py, describe)
            .unwrap_or_else(|error| format!("<reelset.VideoReader: {}>", error.value(py)))
    }

    fn _repr_html_<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("reelset._preview")?.call_method1("notebook_html", (this,))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        let ((size, stream, threads, format), frames, origin, blob) = self.with(py, |reader| {
            Ok((
                reader.settings(),
                reader.segment_frames(),
                reader.origin().map(str::to_owned),
                reader.blob().clone(),
            ))
        })?;
        let options = PyDict::new(py);
        options.set_item("size", size.map(|size| (size.height, size.width)))?;
        options.set_item("stream", stream)?;
        options.set_item("threads", threads.unwrap_or(1))?;
        options.set_item("pixel_format", format.to_string())?;
        options.set_item("output", &self.output.name)?;
        let source = match self.location.clone() {
            Some((location, token)) => {
                options.set_item("token", token)?;
                PyString::new(py, &location).into_any()
            }
            None => PyBytes::new(py, &py.detach(|| blob.read_all()).or_raise()?).into_any(),
        };
        let frames = frames.map(|Range { start, end }| (start, end));
        let arguments = (source, options, origin, frames, self.cursor.load(Ordering::Relaxed));
        Ok((
            py.import("reelset._reelset")?.getattr("restore_reader")?,
            arguments.into_pyobject(py)?.into_any(),
        ))
    }
}

/// The other half of pickling.
#[pyfunction]
pub(super) fn restore_reader(
    source: &Bound<'_, PyAny>,
    options: &Bound<'_, PyDict>,
    origin: Option<String>,
    frames: Option<(usize, usize)>,
    cursor: usize,
) -> PyResult<PyVideoReader> {
    let py = source.py();
    let whole = py
        .get_type::<PyVideoReader>()
        .call((source,), Some(options))?
        .cast_into::<PyVideoReader>()?;
    let part = whole.get().with(py, |reader| {
        let (start, end) = frames.map_or_else(|| reader.len().map(|len| (0, len)), Ok)?;
        Ok(reader.subrange(start..end)?.with_origin(origin))
    })?;
    Ok(PyVideoReader { cursor: cursor.into(), ..whole.get().derive(py, part)? })
}

/// Arrays and tensors as Python numbers, which are far quicker to go through.
fn items<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    if value.hasattr(pyo3::intern!(value.py(), "tolist"))? {
        value.call_method0("tolist")
    } else {
        Ok(value.clone())
    }
}

/// So that a cell or a pickle still finds the file after a change of folder.
fn absolute(location: String) -> String {
    let path = std::path::absolute(&location).ok().filter(|_| !location.contains("://"));
    path.and_then(|path| path.into_os_string().into_string().ok()).unwrap_or(location)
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
