//! Datasets: opening, reading, deriving and writing.
//!
//! `rows` is the class `Dataset`. It gives values through `to_python` and a cell's bytes through
//! `file`, its batches through `stream`, and `pickle` records how it was made. `write` takes rows
//! through `from_python`, and so does `columns` for a stored dataset. Whatever is easier to say in
//! Python, such as dates and NumPy's types, is left to `reelset._values`. `steps` has what is
//! particular to LeRobot datasets, and `table` opens an Arrow table.

mod columns;
mod file;
mod from_python;
mod pickle;
mod rows;
mod steps;
mod stream;
mod table;
mod to_python;
mod write;

use pyo3::prelude::*;
use reelset::FeatureType;

pub(crate) use rows::PyDataset;
pub(crate) use to_python::ValueLocation;

fn helpers(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("reelset._values")
}

/// The feature of a list's items, if `feature` is that of a list.
fn item_feature(feature: Option<&FeatureType>) -> Option<&FeatureType> {
    let FeatureType::List(list) = feature? else { return None };
    Some(list.item())
}

/// The feature of a struct's field, if `feature` is that of a struct with such a field.
fn field_feature<'a>(feature: Option<&'a FeatureType>, name: &str) -> Option<&'a FeatureType> {
    let FeatureType::Struct(fields) = feature? else { return None };
    fields.get(name)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyDataset>()?;
    module.add_class::<file::NativeFile>()?;
    module.add_function(wrap_pyfunction!(rows::open_dataset, module)?)?;
    module.add_function(wrap_pyfunction!(table::open_table, module)?)?;
    module.add_function(wrap_pyfunction!(rows::concat_datasets, module)?)?;
    module.add_function(wrap_pyfunction!(pickle::restore_column, module)?)?;
    module.add_function(wrap_pyfunction!(pickle::restore_dataset, module)?)?;
    module.add_class::<steps::NativeStepItems>()?;
    module.add_function(wrap_pyfunction!(steps::robot_episodes, module)?)?;
    module.add_function(wrap_pyfunction!(steps::robot_info, module)?)?;
    module.add_function(wrap_pyfunction!(columns::add_stored_columns, module)?)?;
    module.add_function(wrap_pyfunction!(columns::remove_stored_columns, module)?)?;
    module.add_function(wrap_pyfunction!(columns::rename_stored_column, module)?)?;
    module.add_function(wrap_pyfunction!(write::write_splits, module)?)
}
