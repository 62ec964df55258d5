//! `reelset.AudioReader`.
//!
//! The library's reader keeps nothing between reads, so each call works on a clone of it, without the
//! GIL and with no lock held. Threads therefore read side by side, and a fork finds no lock taken.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use numpy::IntoPyArray;
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PySlice, PyString, PyTuple};
use reelset::ndarray::Array2;
use reelset::{AudioMetadata, AudioOptions, AudioReader, Error, ErrorKind};

use crate::common::{self, CallLibrary, OrRaise, TokenArgument, invalid};
use crate::video::{Output, PyVideoReader};

type Opener = Arc<dyn Fn() -> reelset::Result<AudioReader> + Send + Sync>;
type ErrorLocator = Arc<dyn Fn(Error) -> Error + Send + Sync>;

/// The keywords that say what a reader gives.
pub(crate) struct AudioArguments {
    pub(crate) sample_rate: Option<i64>,
    pub(crate) channels: Option<i64>,
    pub(crate) stream: Option<i64>,
}

impl AudioArguments {
    fn options(&self) -> PyResult<AudioOptions> {
        fn fitting<T: TryFrom<i64>>(what: &str, value: i64) -> PyResult<T> {
            T::try_from(value).map_err(|_| invalid(format!("{what} cannot be {value}")))
        }
        let mut options = AudioOptions::new();
        if let Some(rate) = self.sample_rate {
            options = options.with_sample_rate(fitting("sample_rate", rate)?);
        }
        if let Some(channels) = self.channels {
            options = options.with_channels(fitting("channels", channels)?);
        }
        if let Some(stream) = self.stream {
            options = options.with_stream(fitting("stream", stream)?);
        }
        Ok(options)
    }
}

/// What a pickle opens again.
#[derive(Clone)]
enum Origin {
    /// The file's bytes, which the pickle carries.
    Bytes,
    Location(String, Option<TokenArgument>),
    /// The frames whose sound this is.
    Video(Arc<Py<PyVideoReader>>),
}

#[derive(Clone)]
struct Open {
    /// Gives the reader. That of a dataset's cell opens it, and is then replaced.
    opener: Opener,
    is_opened: bool,
    origin: Origin,
}

/// Exact random access to the samples of a track of sound.
///
/// Sample `i` is the `i`-th that a player plays. `reader[i:j]` is a float32 array of (channels,
/// samples), which equals that slice of the whole. Threads that share a reader read side by side.
///
/// Args:
///     source: A path, a URL, bytes, a binary file object with `read` and `seek`, a `VideoReader`
///         for the sound of its frames, or a dataset's cell or another reader to read it with these
///         options.
///     sample_rate: Samples in a second to resample to. By default, the file's own.
///     channels: How many channels to give. If the file has another number, each is their mean.
///     stream: The stream's index among all streams. By default, the default stream of sound.
///     output: `"numpy"`, `"torch"`, `"jax"` or `"tensorflow"`.
///     token: For the Hub: the token, `True` for the stored one, or `False` for none.
#[pyclass(name = "AudioReader", module = "reelset", frozen, mapping)]
pub(crate) struct PyAudioReader {
    /// Empty once the reader is closed. It is locked only for a moment, and only with the GIL.
    state: Mutex<Option<Open>>,
    /// Adds the shard, row and column of a dataset's cell to each error.
    locate_error: Option<ErrorLocator>,
    output: Output,
}

impl PyAudioReader {
    fn wrap(reader: AudioReader, origin: Origin, output: Output) -> Self {
        let open = Open { opener: Arc::new(move || Ok(reader.clone())), is_opened: true, origin };
        Self { state: Mutex::new(Some(open)), locate_error: None, output }
    }

    /// A reader that opens on first use. `locate_error` adds the shard, row and column to its errors.
    pub(crate) fn lazy(
        opener: impl Fn() -> reelset::Result<AudioReader> + Send + Sync + 'static,
        locate_error: impl Fn(Error) -> Error + Send + Sync + 'static,
    ) -> Self {
        let open = Open { opener: Arc::new(opener), is_opened: false, origin: Origin::Bytes };
        Self {
            state: Mutex::new(Some(open)),
            locate_error: Some(Arc::new(locate_error)),
            output: Output::numpy(),
        }
    }

    /// The sound of a video's frames, if it has any.
    pub(crate) fn of_video(
        py: Python<'_>,
        video: &PyVideoReader,
        arguments: &AudioArguments,
        output: Output,
    ) -> PyResult<Option<Self>> {
        let options = arguments.options()?;
        let Some(reader) = video.with(py, |video| video.audio(&options))? else { return Ok(None) };
        let origin = Origin::Video(Arc::new(Py::new(py, video.duplicate(py)?)?));
        Ok(Some(Self { locate_error: video.error_locator(), ..Self::wrap(reader, origin, output) }))
    }

    fn state(&self) -> MutexGuard<'_, Option<Open>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn open(&self) -> PyResult<Open> {
        let open = self.state().clone();
        open.ok_or_else(|| invalid("the reader is closed"))
    }

    /// Runs `work` on the open reader, without the GIL.
    pub(crate) fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut AudioReader) -> reelset::Result<T> + Send,
    ) -> PyResult<T> {
        let locate = |error| match &self.locate_error {
            Some(locate_error) => locate_error(error),
            None => error,
        };
        let Open { mut opener, is_opened, .. } = self.open()?;
        if !is_opened {
            let reader = py.call_library(|| opener().map_err(locate))?;
            opener = Arc::new(move || Ok(reader.clone()));
            // The old opener is dropped after the lock is given back, since that may run Python.
            let _old = self.state().as_mut().map(|open| {
                open.is_opened = true;
                std::mem::replace(&mut open.opener, opener.clone())
            });
        }
        py.call_library(|| work(&mut opener()?).map_err(locate))
    }

    fn hand_over<'py>(&self, py: Python<'py>, samples: Array2<f32>) -> PyResult<Bound<'py, PyAny>> {
        self.output.convert(samples.into_pyarray(py).into_any())
    }
}

#[pymethods]
impl PyAudioReader {
    #[new]
    #[pyo3(signature = (source, *, sample_rate=None, channels=None, stream=None, output="numpy", token=None))]
    fn new(
        source: &Bound<'_, PyAny>,
        sample_rate: Option<i64>,
        channels: Option<i64>,
        stream: Option<i64>,
        output: &str,
        token: Option<TokenArgument>,
    ) -> PyResult<Self> {
        let py = source.py();
        let arguments = AudioArguments { sample_rate, channels, stream };
        let output = Output::new(py, output)?;
        if let Ok(video) = source.cast::<PyVideoReader>() {
            let sound = Self::of_video(py, video.get(), &arguments, output)?;
            let silent = || Error::new(ErrorKind::Unsupported, "the video has no sound");
            return sound.ok_or_else(silent).or_raise();
        }
        let options = arguments.options()?;
        let is_cell = source.is_instance_of::<PyDict>()
            && source.is_instance(&py.import("reelset._feature")?.getattr("AudioCell")?)?;
        let source = if is_cell { &source.getattr("reader")? } else { source };
        if let Ok(other) = source.cast::<Self>() {
            let other = other.get();
            let reader = other.with(py, |reader| reader.with_options(&options))?;
            let same = Self::wrap(reader, other.open()?.origin, output);
            return Ok(Self { locate_error: other.locate_error.clone(), ..same });
        }
        let blob = common::source(source, &common::context(token.clone(), None, None)?)?;
        let mut origin = Origin::Bytes;
        if source.is_instance_of::<PyString>() || source.hasattr("__fspath__")? {
            origin = Origin::Location(common::absolute(common::location(source)?), token);
        }
        let reader = py.call_library(|| AudioReader::from_blob(blob, &options))?;
        Ok(Self::wrap(reader, origin, output))
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.with(py, |reader| reader.len())
    }

    /// So `if video.audio():` asks whether there is a track, and opens no cell.
    fn __bool__(&self) -> bool {
        true
    }

    /// The rate, channels and duration that the reader gives, and what the file holds.
    #[getter]
    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let metadata = self.with(py, |reader| reader.metadata())?;
        let json = serde_json::to_string(&metadata).map_err(|error| invalid(error.to_string()))?;
        py.import("reelset._sound")?.call_method1("parse_metadata", (json,))
    }

    /// The samples from `start` until `end` seconds, or until the sound ends.
    ///
    /// It is `reader[round(start * rate):round(end * rate)]`, but no time may be negative.
    #[pyo3(signature = (start, end=None))]
    fn get_range<'py>(
        &self,
        py: Python<'py>,
        start: f64,
        end: Option<f64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let end = end.unwrap_or(f64::INFINITY);
        self.hand_over(py, self.with(py, |reader| reader.get_range(start, end))?)
    }

    fn __getitem__<'py>(&self, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = index.py();
        let Ok(slice) = index.cast::<PySlice>() else {
            return Err(PyTypeError::new_err(
                "index sound with a slice of samples, as in reader[:], and then the array that it gives",
            ));
        };
        let range = slice.indices(self.__len__(py)? as isize)?;
        if range.step != 1 {
            return Err(invalid("a slice of sound takes no step; give sample_rate to resample it"));
        }
        let samples = range.start as usize..range.start as usize + range.slicelength;
        self.hand_over(py, self.with(py, |reader| reader.get(samples))?)
    }

    /// Lets go of the file. Other readers of it stay open.
    fn close(&self) {
        let _open = self.state().take();
    }

    fn __enter__(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        this.get().open()?;
        Ok(this)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) {
        self.close();
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        match self.with(py, |reader| describe(reader)) {
            Err(error) if error.is_instance_of::<PyException>(py) => {
                Ok(format!("<reelset.AudioReader: {}>", error.value(py)))
            }
            outcome => outcome,
        }
    }

    /// A pickle calls the class again, with the location, the video or the bytes.
    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyAny>,))> {
        let metadata = self.with(py, |reader| reader.metadata())?;
        let options = PyDict::new(py);
        options.set_item("sample_rate", metadata.sample_rate)?;
        options.set_item("channels", metadata.channels)?;
        options.set_item("stream", metadata.stream)?;
        options.set_item("output", &self.output.name)?;
        let source = match self.open()?.origin {
            Origin::Bytes => {
                PyBytes::new(py, &self.with(py, |reader| reader.blob().read_all())?).into_any()
            }
            Origin::Location(path_or_url, token) => {
                options.set_item("token", token)?;
                PyString::new(py, &path_or_url).into_any()
            }
            Origin::Video(video) => video.bind(py).clone().into_any(),
        };
        let partial = py.import("functools")?.getattr("partial")?;
        Ok((partial.call((py.get_type::<Self>(),), Some(&options))?, (source,)))
    }
}

/// The `repr` of a reader that opens.
fn describe(reader: &AudioReader) -> reelset::Result<String> {
    let name = match reader.blob().name() {
        Some(name) => format!(" {name:?}"),
        None => String::new(),
    };
    let AudioMetadata { codec, channels, duration, sample_rate, .. } = reader.metadata()?;
    let channels = if channels == 1 { "1 channel".into() } else { format!("{channels} channels") };
    Ok(format!(
        "<reelset.AudioReader{name}: {codec}, {channels}, {duration:.2} s at {sample_rate} Hz>"
    ))
}
