//! The native half of `reelset.ClipLoader`.

mod options;

use std::sync::{Mutex, PoisonError};

use numpy::{PyArray1, ToPyArray};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use reelset::{Batch, BatchColumn, ClipBatches, ClipLoader, Clips, Dataset};

use crate::arrays::tensor_to_py;
use crate::common::{OrRaise, SIGNAL_POLL, invalid};
use crate::dataset::{Place, PyDataset};
use crate::video::Output;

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
        let (py, dataset, options) =
            (dataset.py(), dataset.get().inner.clone(), options::read(options)?);
        Ok(Self { loader: py.detach(|| ClipLoader::new(&dataset, &options)).or_raise()?, dataset })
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
        serde_json::to_string(&py.detach(|| self.loader.state()))
            .map_err(|error| invalid(error.to_string()))
    }

    fn load_state(&self, py: Python<'_>, json: &str) -> PyResult<()> {
        let state = serde_json::from_str(json)
            .map_err(|error| invalid(format!("this is not a loader's state: {error}")))?;
        py.detach(|| self.loader.load_state(&state)).or_raise()
    }

    fn skipped(&self) -> Vec<PyErr> {
        self.loader.skipped().iter().map(crate::common::exception).collect()
    }

    fn batches(&self, py: Python<'_>, worker: usize, workers: usize) -> NativeBatches {
        let batches = py.detach(|| self.loader.iter_share(worker, workers));
        NativeBatches { batches: Mutex::new(Some(batches)), dataset: self.dataset.clone() }
    }
}

#[pyclass(module = "reelset._reelset", frozen)]
struct NativeBatches {
    batches: Mutex<Option<ClipBatches>>,
    dataset: Dataset,
}

impl NativeBatches {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Option<ClipBatches>) -> T + Send,
    ) -> T {
        py.detach(|| work(&mut self.batches.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// Rows, then each camera's name and arrays, then the columns, all as NumPy or plain values.
    fn batch_to_py<'py>(&self, py: Python<'py>, batch: Batch) -> PyResult<Bound<'py, PyAny>> {
        let (rows, cameras, columns) = batch.into_parts();
        let named = PyDict::new(py);
        for (name, column) in columns {
            let feature = self.dataset.features().get(&name);
            let convert = |(value, row): (_, &usize)| {
                Place { dataset: &self.dataset, row: *row, column: &name }
                    .convert(py, value, feature)
            };
            let items: Vec<_> = match column {
                BatchColumn::Stacked(array) => {
                    named.set_item(&name, tensor_to_py(py, array)?)?;
                    continue;
                }
                BatchColumn::Arrays(arrays) => {
                    let convert = |array| tensor_to_py(py, array).map(Some);
                    arrays
                        .into_iter()
                        .map(|array| array.map_or(Ok(None), convert))
                        .collect::<PyResult<_>>()?
                }
                BatchColumn::Values(values) => values
                    .into_iter()
                    .zip(&rows)
                    .map(|item| convert(item).map(Some))
                    .collect::<PyResult<_>>()?,
                _ => {
                    return Err(invalid(format!(
                        "column {name:?} has a form that Python does not know"
                    )));
                }
            };
            named.set_item(&name, items)?;
        }
        let cameras = cameras
            .into_iter()
            .map(|clips| clips_to_py(py, clips))
            .collect::<PyResult<Vec<_>>>()?;
        let rows = PyArray1::from_iter(py, rows.iter().map(|row| *row as i64));
        Ok((rows, cameras, named).into_pyobject(py)?.into_any())
    }
}

fn clips_to_py(py: Python<'_>, clips: Clips) -> PyResult<Bound<'_, PyAny>> {
    let column = clips.column().to_owned();
    let indices = clips.frame_indices().mapv(|frame| frame as i64).to_pyarray(py);
    let (timestamps, mask) = (clips.timestamps().to_pyarray(py), clips.mask().to_pyarray(py));
    let (blocks, format, is_stacked) = clips.into_blocks();
    let array = |(buffer, shape): (_, [usize; 5])| {
        Output::numpy().frames(py, buffer, &shape[usize::from(!is_stacked)..], format)
    };
    let mut arrays = blocks.into_iter().map(array).collect::<PyResult<Vec<_>>>()?;
    let pixels =
        if is_stacked { arrays.swap_remove(0) } else { PyList::new(py, arrays)?.into_any() };
    Ok((column, pixels, indices, timestamps, mask).into_pyobject(py)?.into_any())
}

#[pymethods]
impl NativeBatches {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        while !self.with(py, |batches| batches.iter().all(|batches| batches.wait(SIGNAL_POLL))) {
            py.check_signals().inspect_err(|_| self.close(py))?;
        }
        let batch = self.with(py, |batches| batches.as_mut()?.next());
        batch.transpose().or_raise()?.map(|batch| self.batch_to_py(py, batch)).transpose()
    }

    fn close(&self, py: Python<'_>) {
        self.with(py, |batches| *batches = None);
    }
}
