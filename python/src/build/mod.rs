//! Bindings for building datasets.
//!
//! Python passes its keyword arguments as one object, which becomes [`BuildOptions`], and gets the
//! report back as JSON. `build_dataset` runs a whole build. A scheduler such as Ray holds a
//! [`PlannedBuild`] instead, and has `run_build_task` run each of its tasks on some worker.

mod tables;

use std::sync::{PoisonError, RwLock};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use reelset::internal::Build;
use reelset::{BuildOptions, BuildReport, Context, OnError};

pub(crate) use self::tables::TableArguments;
use crate::common::{self, OrRaise, TokenArgument, interruptible, invalid};

/// A count of bytes, or a text such as `500MB`.
#[derive(FromPyObject)]
enum SizeArgument {
    Bytes(u64),
    Text(String),
}

impl SizeArgument {
    fn bytes(self) -> PyResult<u64> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Text(text) => reelset::internal::parse_size(&text).or_raise(),
        }
    }
}

/// The fields of `reelset._build.Settings`.
#[derive(FromPyObject)]
struct Settings<'py> {
    link: bool,
    share: bool,
    shard_size: SizeArgument,
    max_cell_size: Option<SizeArgument>,
    details: bool,
    on_error: String,
    strict: bool,
    overwrite: bool,
    append: bool,
    split: Option<String>,
    name: Option<String>,
    tables: TableArguments,
    start: Option<String>,
    end: Option<String>,
    cut: bool,
    episodes: bool,
    preset: Option<String>,
    short_side: Option<u32>,
    quality: Option<u32>,
    keep_audio: bool,
    tone_map: bool,
    square_pixels: bool,
    part: Option<(usize, usize)>,
    finish: bool,
    threads: Option<usize>,
    token: Option<TokenArgument>,
    allow: Option<Bound<'py, PyAny>>,
}

impl Settings<'_> {
    fn context(&self) -> PyResult<Context> {
        common::context(self.token.clone(), None, self.allow.as_ref())
    }

    fn on_error(&self) -> PyResult<OnError> {
        match self.on_error.as_str() {
            "skip" => Ok(OnError::Skip),
            "raise" | "fail" => Ok(OnError::Raise),
            other => Err(invalid(format!("on_error is \"raise\" or \"skip\", not {other:?}"))),
        }
    }

    fn options(self) -> PyResult<BuildOptions> {
        let mut options = BuildOptions::new()
            .with_on_error(self.on_error()?)
            .try_with_preset(self.preset.as_deref(), self.short_side, self.quality, self.keep_audio)
            .and_then(|options| options.try_with_corrections(self.tone_map, self.square_pixels))
            .or_raise()?
            .with_metadata(self.tables.options()?)
            .with_strict(self.strict)
            .with_link(self.link)
            .with_share(self.share)
            .with_shard_size(self.shard_size.bytes()?)
            .with_details(self.details)
            .with_cut(self.cut)
            .with_episodes(self.episodes)
            .with_overwrite(self.overwrite)
            .with_append(self.append);
        if let Some(size) = self.max_cell_size {
            options = options.with_max_cell_size(size.bytes()?);
        }
        if let Some(column) = self.start {
            options = options.with_start(column);
        }
        if let Some(column) = self.end {
            options = options.with_end(column);
        }
        if let Some(split) = self.split {
            options = options.with_split(split);
        }
        if let Some(name) = self.name {
            options = options.with_name(name);
        }
        if let Some(threads) = self.threads {
            options = options.with_threads(threads);
        }
        options.try_with_step(self.part, self.finish).or_raise()
    }
}

/// Calls `job` without the GIL, with options that Ctrl-C cancels.
fn with_options<T: Send>(
    source: &Bound<'_, PyAny>,
    output: &Bound<'_, PyAny>,
    settings: Settings<'_>,
    job: fn(&str, &str, &BuildOptions) -> reelset::Result<T>,
) -> PyResult<T> {
    let py = source.py();
    let source = common::location(source)?;
    let output = common::location(output)?;
    let context = settings.context()?;
    let options = settings.options()?;
    interruptible(py, |cancel| {
        job(&source, &output, &options.with_context(context.with_cancel(cancel)))
    })
}

fn to_json(report: &BuildReport) -> String {
    serde_json::json!(report).to_string()
}

#[pyfunction]
fn build_dataset(
    source: &Bound<'_, PyAny>,
    output: &Bound<'_, PyAny>,
    settings: Settings<'_>,
) -> PyResult<String> {
    let report = with_options(source, output, settings, |source, output, options| {
        reelset::build(source, output, options)
    })?;
    Ok(to_json(&report))
}

#[pyfunction]
fn run_build_task(py: Python<'_>, task: &[u8], settings: Settings<'_>) -> PyResult<()> {
    let context = settings.context()?;
    let threads = settings.threads.unwrap_or(1);
    interruptible(py, |cancel| Build::run_task(task, threads, &context.with_cancel(cancel)))
}

/// A build whose tasks a scheduler runs. It holds the output folder until it is finished or closed.
#[pyclass(frozen, module = "reelset._reelset")]
struct PlannedBuild(RwLock<Option<Build>>);

impl PlannedBuild {
    /// Calls `work` without the GIL, unless the build is closed.
    fn with_build<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Build) -> reelset::Result<T> + Send,
    ) -> PyResult<T> {
        let outcome = py.detach(|| {
            let build = self.0.read().unwrap_or_else(PoisonError::into_inner);
            build.as_ref().map(work)
        });
        outcome.ok_or_else(closed)?.or_raise()
    }

    fn take(&self) -> Option<Build> {
        self.0.write().unwrap_or_else(PoisonError::into_inner).take()
    }
}

fn closed() -> PyErr {
    invalid("the build is closed")
}

#[pymethods]
impl PlannedBuild {
    #[new]
    fn new(
        source: &Bound<'_, PyAny>,
        output: &Bound<'_, PyAny>,
        settings: Settings<'_>,
    ) -> PyResult<Self> {
        let build = with_options(source, output, settings, Build::start)?;
        Ok(Self(RwLock::new(Some(build))))
    }

    fn rounds(&self, py: Python<'_>) -> PyResult<[usize; 2]> {
        self.with_build(py, |build| Ok(build.rounds()))
    }

    fn task<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Bound<'py, PyBytes>> {
        let task = self.with_build(py, |build| build.task(index))?;
        Ok(PyBytes::new(py, &task))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<String> {
        let outcome = py.detach(|| self.take().map(Build::finish));
        let report = outcome.ok_or_else(closed)?.or_raise()?;
        Ok(to_json(&report))
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| drop(self.take()));
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(build_dataset, module)?)?;
    module.add_function(wrap_pyfunction!(run_build_task, module)?)?;
    module.add_class::<PlannedBuild>()
}
