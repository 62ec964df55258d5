//! The native half of `reelset.ClipLoader` and `reelset.StepLoader`.
//!
//! [`NativeLoader`] wraps the library's loader, with the keyword arguments that [`options`]
//! converts. [`NativeBatches`] is one pass. It waits for each batch in short steps without the GIL,
//! so that Ctrl-C gets through, and [`batch`] then converts the batch. `_loader_base.py` builds the
//! public classes on these.

mod batch;
mod options;

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use reelset::internal::riding_out;
use reelset::{Batch, ClipBatches, ClipLoader, Dataset, StepLoader};

use crate::common::{CallLibrary, OrRaise, SIGNAL_POLL, exception, invalid, poll_python};
use crate::dataset::PyDataset;
use crate::log::deliver_logs;
use batch::batch_to_py;
use options::{max_outage_from_py, options_from_py, step_options_from_py};

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<NativeLoader>()?;
    module.add_class::<NativeBatches>()
}

#[pyclass(module = "reelset._reelset", frozen)]
struct NativeLoader {
    loader: ClipLoader,
    dataset: Dataset,
}

#[pymethods]
impl NativeLoader {
    #[new]
    fn new(dataset: &Bound<'_, PyDataset>, options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let py = dataset.py();
        let dataset = dataset.get().inner.clone();
        let options = options_from_py(options)?;
        let loader = py.call_library(|| ClipLoader::new(&dataset, &options))?;
        Ok(Self { loader, dataset })
    }

    #[staticmethod]
    fn of_steps(datasets: Vec<PyRef<PyDataset>>, arguments: &Bound<'_, PyDict>) -> PyResult<Self> {
        let datasets = Vec::from_iter(datasets.iter().map(|dataset| dataset.inner.clone()));
        let (steps, options) = (step_options_from_py(arguments)?, options_from_py(arguments)?);
        let loader =
            arguments.py().call_library(|| StepLoader::new(&datasets, &steps, &options))?;
        // The datasets agree on their columns, so the first one's features serve all.
        Ok(Self { loader: loader.into(), dataset: datasets[0].clone() })
    }

    /// Calls `work`, whose reads ride out an outage as those of a loader with these options do.
    #[staticmethod]
    fn riding_out<'py>(
        options: &Bound<'py, PyDict>,
        work: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        riding_out(max_outage_from_py(options)?, || work.call0())
    }

    fn __len__(&self) -> usize {
        self.loader.len()
    }

    fn set_epoch(&self, epoch: u64) {
        self.loader.set_epoch(epoch);
    }

    fn epoch(&self) -> u64 {
        self.loader.epoch()
    }

    fn is_resuming(&self) -> bool {
        self.loader.is_resuming()
    }

    fn state(&self, py: Python<'_>) -> PyResult<String> {
        let state = py.call_library(|| Ok(self.loader.state()))?;
        serde_json::to_string(&state).map_err(|error| invalid(error.to_string()))
    }

    fn load_state(&self, py: Python<'_>, json: &str) -> PyResult<()> {
        let state = serde_json::from_str(json)
            .map_err(|error| invalid(format!("this is not a loader's state: {error}")))?;
        py.call_library(|| self.loader.load_state(&state))
    }

    fn skipped(&self) -> Vec<PyErr> {
        self.loader.skipped().iter().map(exception).collect()
    }

    fn batches(&self, py: Python<'_>, worker: usize, workers: usize) -> NativeBatches {
        let batches = py.detach(|| self.loader.iter_share(worker, workers));
        NativeBatches { batches: Mutex::new(Some(batches)), dataset: self.dataset.clone() }
    }
}

#[pyclass(module = "reelset._reelset", frozen)]
struct NativeBatches {
    /// It is `None` once the pass is closed.
    batches: Mutex<Option<ClipBatches>>,
    dataset: Dataset,
}

impl NativeBatches {
    /// Runs `work` on the pass without the GIL, so that other Python threads go on.
    fn with_batches<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Option<ClipBatches>) -> T + Send,
    ) -> T {
        py.detach(|| work(&mut self.batches.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// Waits for the next batch. If a signal handler raises meanwhile, the pass is closed.
    fn next_batch(&self, py: Python<'_>) -> PyResult<Option<Batch>> {
        let is_ready = |batches: &mut Option<ClipBatches>| match batches {
            Some(batches) => batches.wait(SIGNAL_POLL),
            None => true,
        };
        while !self.with_batches(py, is_ready) {
            if let Err(raised) = poll_python() {
                self.close(py)?;
                return Err(raised);
            }
        }
        self.with_batches(py, |batches| batches.as_mut()?.next()).transpose().or_raise()
    }
}

#[pymethods]
impl NativeBatches {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let Some(batch) = self.next_batch(py)? else { return Ok(None) };
        Ok(Some(batch_to_py(py, &self.dataset, batch)?))
    }

    /// Ends the pass, and passes on its warning of skipped rows.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.with_batches(py, |batches| *batches = None);
        deliver_logs()
    }
}
