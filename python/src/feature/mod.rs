//! Features: the schema's types, and cells to and from Python values.

mod cells;
mod native;

use pyo3::prelude::*;
use reelset::{FeatureType, Features};

pub(crate) use cells::{decode_cell, encode_cell};
use native::NativeFeature;

use crate::common::invalid;

fn wrappers(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("reelset._feature")
}

/// Any spelling of a type: ours, one of `datasets`, an Arrow type, a name, a dict or a list.
pub(crate) fn feature_from_py(value: &Bound<'_, PyAny>) -> PyResult<FeatureType> {
    let native = wrappers(value.py())?.call_method1("to_native", (value,))?;
    Ok(native.cast::<NativeFeature>()?.get().0.clone())
}

/// A mapping from column names to what [`feature_from_py`] takes, or an Arrow schema.
pub(crate) fn features_from_py(value: &Bound<'_, PyAny>) -> PyResult<Features> {
    let native = wrappers(value.py())?.call_method1("Features", (value,))?.getattr("_native")?;
    match &native.cast::<NativeFeature>()?.get().0 {
        FeatureType::Struct(features) => Ok(features.clone()),
        other => Err(invalid(format!("features map names to types, which {other} does not"))),
    }
}

pub(crate) fn feature_to_py<'py>(
    py: Python<'py>,
    feature: &FeatureType,
) -> PyResult<Bound<'py, PyAny>> {
    wrappers(py)?.call_method1("from_native", (NativeFeature(feature.clone()),))
}

pub(crate) fn features_to_py<'py>(
    py: Python<'py>,
    features: &Features,
) -> PyResult<Bound<'py, PyAny>> {
    wrappers(py)?.call_method1("Features", (feature_to_py(py, &features.clone().into())?,))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<NativeFeature>()
}
