//! Features: the schema's types, and cells to and from Python values.
//!
//! Every feature class in Python wraps one `NativeFeature` (`native`), which is a [`FeatureType`].
//! The functions here cross between the two by calling `reelset._feature`, which knows the many
//! spellings of a type. `encode` makes a cell of a Python value, `decode` makes a Python value of a
//! cell, `audio` does both for sound, and `column` passes whole Arrow columns in and out.

mod audio;
mod column;
mod decode;
mod encode;
mod native;

use pyo3::prelude::*;
use reelset::{FeatureType, Features};

pub(crate) use self::decode::decode_cell;
pub(crate) use self::encode::encode_cell;
use self::native::NativeFeature;
use crate::common::invalid;

fn feature_module(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("reelset._feature")
}

/// Any spelling of a type: ours, one of `datasets`, an Arrow type, a name, a dict or a list.
pub(crate) fn feature_from_py(value: &Bound<'_, PyAny>) -> PyResult<FeatureType> {
    let native = feature_module(value.py())?.call_method1("to_native", (value,))?;
    Ok(native.cast::<NativeFeature>()?.get().0.clone())
}

/// A mapping from column names to what [`feature_from_py`] takes, or an Arrow schema.
pub(crate) fn features_from_py(value: &Bound<'_, PyAny>) -> PyResult<Features> {
    let native =
        feature_module(value.py())?.call_method1("Features", (value,))?.getattr("_native")?;
    match &native.cast::<NativeFeature>()?.get().0 {
        FeatureType::Struct(features) => Ok(features.clone()),
        other => Err(invalid(format!("features map names to types, which {other} does not"))),
    }
}

/// An instance of the type's Python class, or a dict for a struct.
pub(crate) fn feature_to_py<'py>(
    py: Python<'py>,
    feature: &FeatureType,
) -> PyResult<Bound<'py, PyAny>> {
    feature_module(py)?.call_method1("from_native", (NativeFeature(feature.clone()),))
}

/// A `reelset.Features`.
pub(crate) fn features_to_py<'py>(
    py: Python<'py>,
    features: &Features,
) -> PyResult<Bound<'py, PyAny>> {
    feature_module(py)?.call_method1("Features", (feature_to_py(py, &features.clone().into())?,))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<NativeFeature>()
}
