//! An Arrow table as a dataset. Its buffers are shared through Arrow's C interface.
//!
//! The dataset pickles as the object that it was given. So a table of `datasets` is kept as it is,
//! since that pickles as the names of the files that it maps. The name and arguments of `open_table`
//! are in users' pickles, so they cannot change.

use pyo3::prelude::*;
use pyo3_arrow::PySchema;
use pyo3_arrow::input::AnyRecordBatch;
use reelset::arrow::array::RecordBatchReader;
use reelset::{Dataset, Error, Features};

use super::PyDataset;
use super::from_python::is_arrow;
use super::pickle::Recipe;
use crate::common::{self, AccessArguments, CallLibrary, OrRaise, invalid};

/// `schema` declares the features in place of the table's own. `fingerprint` is that of a pickled
/// dataset, which must not have changed since.
#[pyfunction]
#[pyo3(signature = (table, schema, root, access, fingerprint=None))]
pub(super) fn open_table(
    table: &Bound<'_, PyAny>,
    schema: Option<Bound<'_, PyAny>>,
    root: Option<Bound<'_, PyAny>>,
    access: AccessArguments,
    fingerprint: Option<String>,
) -> PyResult<PyDataset> {
    let py = table.py();
    let arrow = if is_arrow(table)? { table.clone() } else { table.getattr("table")? };
    let reader = arrow.extract::<AnyRecordBatch>()?.into_reader()?;
    let own_schema = reader.schema();
    let batches = reader.collect::<Result<Vec<_>, _>>().map_err(Error::from).or_raise()?;
    let declared = match &schema {
        Some(schema) => schema.extract::<PySchema>()?.into_inner(),
        None => own_schema.clone(),
    };
    let root = root.map(|root| common::location(&root)).transpose()?.map(common::absolute);
    let context = common::access_context(access.clone())?;
    let inner = py.call_library(|| {
        let context = match &root {
            Some(root) => context.with_root(root)?,
            None => context,
        };
        Dataset::of_batches(&own_schema, &batches, Features::from_arrow_schema(&declared)?, context)
    })?;
    if fingerprint.is_some_and(|pickled| pickled != inner.fingerprint()) {
        return Err(invalid("the table has changed since the dataset was opened"));
    }
    let arguments = (table, schema, root, access, inner.fingerprint()).into_pyobject(py)?;
    Ok(PyDataset { inner, recipe: Recipe::Table(arguments.unbind()) })
}
