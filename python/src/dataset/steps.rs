//! What a LeRobot dataset has besides its rows, and the items of `reelset.lerobot`.
//!
//! Items are read without the GIL and come as NumPy arrays. Python gives them lerobot's types.

use std::collections::HashMap;

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use reelset::internal::{ItemOptions, ItemValue, StepItems, StepValues};
use reelset::{Dataset, PixelFormat, Steps};

use super::{PyDataset, ValueLocation};
use crate::arrays::tensor_to_py;
use crate::common::{CallLibrary, OrRaise, invalid};
use crate::video::Output;

/// A list of `reelset.Episode`, if the dataset has all the steps of a LeRobot dataset.
pub(super) fn episodes<'py>(
    py: Python<'py>,
    dataset: &Dataset,
) -> PyResult<Option<Bound<'py, PyList>>> {
    let Some(steps) = dataset.steps().filter(|_| dataset.has_all_steps()) else { return Ok(None) };
    let make = py.import("reelset._episode")?.getattr("episode_of")?;
    let episodes = PyList::empty(py);
    for episode in steps.episodes() {
        let rows = episode.rows();
        episodes.append(make.call1((episode.index(), rows.start, rows.end, episode.tasks()))?)?;
    }
    Ok(Some(episodes))
}

pub(super) fn stats<'py>(py: Python<'py>, steps: &Steps) -> PyResult<Bound<'py, PyDict>> {
    let columns = PyDict::new(py);
    for (column, measures) in py.call_library(|| steps.stats())? {
        let arrays = PyDict::new(py);
        for (name, values) in measures {
            if name == "count" {
                arrays.set_item(name, values.mapv(|count| count as i64).into_pyarray(py))?;
            } else {
                arrays.set_item(name, values.into_pyarray(py))?;
            }
        }
        columns.set_item(column, arrays)?;
    }
    Ok(columns)
}

fn steps_of(dataset: &PyDataset) -> PyResult<&Steps> {
    let why = "this is not a LeRobot dataset: it has no meta/info.json of v2.0 or later";
    dataset.inner.steps().ok_or_else(|| invalid(why))
}

/// The text of `meta/info.json`, and the cameras of depth.
#[pyfunction]
pub(super) fn robot_info(dataset: &PyDataset) -> PyResult<(String, Vec<String>)> {
    let steps = steps_of(dataset)?;
    Ok((steps.info_json(), steps.depth_names().map(str::to_owned).collect()))
}

/// The list of episodes, as the text of a JSON object of columns.
#[pyfunction]
pub(super) fn robot_episodes(py: Python<'_>, dataset: &PyDataset) -> PyResult<String> {
    let steps = steps_of(dataset)?;
    py.call_library(|| steps.episodes_json())
}

#[pyclass(frozen, module = "reelset._reelset")]
pub(super) struct NativeStepItems {
    dataset: Dataset,
    items: StepItems,
}

#[pymethods]
impl NativeStepItems {
    #[new]
    fn new(
        dataset: &PyDataset,
        offsets: HashMap<String, Vec<f64>>,
        episodes: Option<Vec<usize>>,
        tolerance: f64,
        depth_in_metres: bool,
    ) -> PyResult<Self> {
        let options = ItemOptions { offsets, episodes, tolerance, depth_in_metres };
        let items = StepItems::new(&dataset.inner, &options).or_raise()?;
        Ok(Self { dataset: dataset.inner.clone(), items })
    }

    fn __len__(&self) -> usize {
        self.items.count()
    }

    /// The row of an item in the whole dataset.
    fn row(&self, item: usize) -> PyResult<usize> {
        self.items.row(item).or_raise()
    }

    /// For each row, an array or a list for each column, with an entry for each step of its window.
    fn read<'py>(&self, py: Python<'py>, rows: Vec<usize>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let items = py.call_library(|| self.items.read(&rows))?;
        items.into_iter().zip(rows).map(|(item, row)| self.item_to_py(py, item, row)).collect()
    }
}

impl NativeStepItems {
    fn item_to_py<'py>(
        &self,
        py: Python<'py>,
        columns: Vec<(String, ItemValue)>,
        row: usize,
    ) -> PyResult<Bound<'py, PyDict>> {
        let item = PyDict::new(py);
        for (column, value) in columns {
            let steps = match value {
                ItemValue::Frames(buffer, shape) => {
                    Output::numpy().frames(py, buffer, &shape, PixelFormat::Rgb24)?
                }
                ItemValue::Column(StepValues::Stacked(tensor)) => tensor_to_py(py, tensor)?,
                ItemValue::Column(StepValues::Values(values)) => {
                    let location = ValueLocation { dataset: &self.dataset, row, column: &column };
                    let feature = self.dataset.features().get(&column);
                    let objects = PyList::empty(py);
                    for value in values {
                        objects.append(location.convert(py, value, feature)?)?;
                    }
                    objects.into_any()
                }
            };
            item.set_item(column, steps)?;
        }
        Ok(item)
    }
}
