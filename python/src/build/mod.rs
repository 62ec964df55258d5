//! Bindings for building datasets.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use reelset::internal::Build;
use reelset::{BuildOptions, BuildReport, Context, OnError, TrainPreset};

use crate::common::{self, OrRaise, TokenArgument, interruptible, invalid};

#[derive(FromPyObject)]
enum Size {
    Bytes(u64),
    Text(String),
}

impl Size {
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
    shard_size: Size,
    max_cell_size: Option<Size>,
    details: bool,
    on_error: String,
    overwrite: bool,
    append: bool,
    split: Option<String>,
    name: Option<String>,
    column_types: Option<BTreeMap<String, String>>,
    encoding: Option<String>,
    preset: Option<String>,
    short_side: Option<u32>,
    quality: Option<u32>,
    keep_audio: bool,
    part: Option<(usize, usize)>,
    finish: bool,
    threads: Option<usize>,
    token: Option<TokenArgument>,
    allow: Option<Bound<'py, PyAny>>,
}

impl Settings<'_> {
    fn preset(&self) -> PyResult<Option<TrainPreset>> {
        match self.preset.as_deref() {
            Some("train") => {
                let preset = TrainPreset::new().with_keep_audio(self.keep_audio);
                let preset = self.short_side.into_iter().fold(preset, TrainPreset::with_short_side);
                Ok(Some(self.quality.into_iter().fold(preset, TrainPreset::with_quality)))
            }
            Some(other) => Err(invalid(format!("preset is \"train\" or None, not {other:?}"))),
            None if self.short_side.or(self.quality).is_some() || self.keep_audio => {
                Err(invalid("short_side, quality and keep_audio need preset=\"train\""))
            }
            None => Ok(None),
        }
    }

    fn context(&self) -> PyResult<Context> {
        common::context(self.token.clone(), None, self.allow.as_ref())
    }

    fn options(self) -> PyResult<BuildOptions> {
        let on_error = match self.on_error.as_str() {
            "skip" => OnError::Skip,
            "raise" | "fail" => OnError::Raise,
            other => {
                return Err(invalid(format!("on_error is \"raise\" or \"skip\", not {other:?}")));
            }
        };
        let mut options =
            self.preset()?.into_iter().fold(BuildOptions::new(), BuildOptions::with_preset);
        options = options
            .with_link(self.link)
            .with_shard_size(self.shard_size.bytes()?)
            .with_details(self.details)
            .with_on_error(on_error)
            .with_overwrite(self.overwrite)
            .with_append(self.append);
        if let Some(size) = self.max_cell_size {
            options = options.with_max_cell_size(size.bytes()?);
        }
        options = self.split.into_iter().fold(options, BuildOptions::with_split);
        options = self.name.into_iter().fold(options, BuildOptions::with_name);
        options = self.encoding.into_iter().fold(options, BuildOptions::with_encoding);
        options = self.threads.into_iter().fold(options, BuildOptions::with_threads);
        for (name, kind) in self.column_types.into_iter().flatten() {
            options = options.with_column_type(name, kind.parse().or_raise()?);
        }
        match (self.part, self.finish) {
            (Some(_), true) => Err(invalid("choose part or finish, not both")),
            (Some((index, count)), _) => Ok(options.with_part(index, count)),
            (None, true) => Ok(options.with_finish(true)),
            (None, false) => Ok(options),
        }
    }
}

/// Calls `job` without the GIL, with options that Ctrl-C cancels.
fn with_options<T: Send>(
    source: &Bound<'_, PyAny>,
    output: &Bound<'_, PyAny>,
    settings: Settings<'_>,
    job: fn(&str, &str, &BuildOptions) -> reelset::Result<T>,
) -> PyResult<T> {
    let (py, source, output) = (source.py(), common::location(source)?, common::location(output)?);
    let (context, options) = (settings.context()?, settings.options()?);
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
    Ok(to_json(&with_options(source, output, settings, |source, out, options| {
        reelset::build(source, out, options)
    })?))
}

#[pyfunction]
fn run_build_task(py: Python<'_>, task: &[u8], settings: Settings<'_>) -> PyResult<()> {
    let (context, threads) = (settings.context()?, settings.threads.unwrap_or(1));
    interruptible(py, |cancel| Build::run_task(task, threads, &context.with_cancel(cancel)))
}

/// A build whose tasks a scheduler runs. It holds the output folder until it is finished or closed.
#[pyclass(frozen, module = "reelset._reelset")]
struct PlannedBuild(RwLock<Option<Build>>);

impl PlannedBuild {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Build) -> reelset::Result<T> + Send,
    ) -> PyResult<T> {
        let done =
            py.detach(|| self.0.read().unwrap_or_else(PoisonError::into_inner).as_ref().map(work));
        done.ok_or_else(closed)?.or_raise()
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
        Ok(Self(RwLock::new(Some(with_options(source, output, settings, Build::start)?))))
    }

    fn rounds(&self, py: Python<'_>) -> PyResult<[usize; 2]> {
        self.with(py, |build| Ok(build.rounds()))
    }

    fn task<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.with(py, |build| build.task(index))?))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<String> {
        Ok(to_json(&py.detach(|| self.take().map(Build::finish)).ok_or_else(closed)?.or_raise()?))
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
