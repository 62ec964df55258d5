//! A dataset is pickled as the steps that made it, so no row is copied.
//!
//! A dataset that was opened keeps the arguments that open it again. Any other keeps its last
//! [`Step`], which leads back through earlier steps to datasets that were opened. The datasets in
//! between are not kept. A pickle holds the steps as one flat list, so their number is unbounded.
//!
//! The names and arguments of `open_dataset`, `restore_dataset`, `restore_column`, `concat_datasets`
//! and the methods that derive a dataset are in users' pickles, so they cannot change.

use std::collections::HashMap;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};
use reelset::Error;
use reelset::arrow::array::RecordBatch;
use reelset::arrow::datatypes::Schema;
use reelset::arrow::error::ArrowError;
use reelset::arrow::ipc::reader::StreamReader;
use reelset::arrow::ipc::writer::StreamWriter;

use super::PyDataset;
use super::from_python::ChunkedColumn;
use super::rows::concat_datasets;
use crate::common::{OrRaise, invalid};

const CONCAT: &str = "concat";
const CONCAT_UNIFIED: &str = "concat_unified";
const WITH_COLUMN: &str = "with_column";

/// A step as a pickle holds it: its name, the indexes of its inputs among the entries before it,
/// and its other arguments.
type PickledStep<'py> = (String, Vec<usize>, Bound<'py, PyTuple>);

/// How a dataset is made again.
pub(super) enum Recipe {
    /// By `open_dataset` with these arguments.
    Open(Py<PyTuple>),
    /// By `open_table` with these arguments.
    Table(Py<PyTuple>),
    Derive(Arc<Step>),
}

/// One call that made a dataset from others.
pub(super) struct Step {
    inputs: Vec<Input>,
    call: Call,
    /// The library whose arrays the rows hold, unless that is NumPy. Later steps inherit it.
    output: Option<Arc<str>>,
}

enum Input {
    /// It is pickled as an object, so that views in one pickle open it once.
    Opened(Py<PyDataset>),
    Derived(Arc<Step>),
}

enum Call {
    /// A method of `Dataset`, with the arguments after the dataset.
    Method(&'static str, Py<PyTuple>),
    Concat {
        unifies: bool,
    },
    /// The values are not turned into bytes until they are needed.
    WithColumn(ChunkedColumn),
}

impl Recipe {
    pub(super) fn method<'py>(
        parent: &Bound<'py, PyDataset>,
        name: &'static str,
        arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
    ) -> PyResult<Self> {
        let arguments = arguments.into_pyobject(parent.py())?.unbind();
        Ok(Self::derive(std::slice::from_ref(parent), Call::Method(name, arguments)))
    }

    pub(super) fn concat(parts: &[Bound<'_, PyDataset>], unifies: bool) -> Self {
        Self::derive(parts, Call::Concat { unifies })
    }

    pub(super) fn with_column(parent: &Bound<'_, PyDataset>, column: ChunkedColumn) -> Self {
        Self::derive(std::slice::from_ref(parent), Call::WithColumn(column))
    }

    fn derive(datasets: &[Bound<'_, PyDataset>], call: Call) -> Self {
        let mut inputs = Vec::with_capacity(datasets.len());
        for dataset in datasets {
            inputs.push(match &dataset.get().recipe {
                Self::Open(_) | Self::Table(_) => Input::Opened(dataset.clone().unbind()),
                Self::Derive(step) => Input::Derived(step.clone()),
            });
        }
        let output = datasets.iter().find_map(|dataset| dataset.get().recipe.output().cloned());
        Self::Derive(Arc::new(Step { inputs, call, output }))
    }

    pub(super) fn with_output(parent: &Bound<'_, PyDataset>, output: &str) -> PyResult<Self> {
        let mut recipe = Self::method(parent, "_with_output", (output,))?;
        if let Self::Derive(step) = &mut recipe
            && let Some(step) = Arc::get_mut(step)
        {
            step.output = Some(output.into());
        }
        Ok(recipe)
    }

    pub(super) fn output(&self) -> Option<&Arc<str>> {
        let Self::Derive(step) = self else { return None };
        step.output.as_ref()
    }

    /// What `__reduce__` returns.
    pub(super) fn reduce(&self, py: Python<'_>) -> PyResult<(Py<PyAny>, Py<PyTuple>)> {
        let (function, arguments) = match self {
            Self::Open(arguments) => ("open_dataset", arguments.clone_ref(py)),
            Self::Table(arguments) => ("open_table", arguments.clone_ref(py)),
            Self::Derive(step) => {
                ("restore_dataset", PyTuple::new(py, [list_entries(py, step)?])?.unbind())
            }
        };
        Ok((py.import("reelset._reelset")?.getattr(function)?.unbind(), arguments))
    }
}

impl Input {
    /// Equal for two inputs only if they are the same dataset.
    fn address(&self) -> usize {
        match self {
            Self::Opened(dataset) => dataset.as_ptr().addr(),
            Self::Derived(step) => Arc::as_ptr(step).addr(),
        }
    }
}

impl Call {
    fn name_and_arguments<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(&'static str, Bound<'py, PyTuple>)> {
        Ok(match self {
            Self::Method(name, arguments) => (*name, arguments.bind(py).clone()),
            Self::Concat { unifies: false } => (CONCAT, PyTuple::empty(py)),
            Self::Concat { unifies: true } => (CONCAT_UNIFIED, PyTuple::empty(py)),
            Self::WithColumn(column) => {
                let stream = py.detach(|| to_ipc_stream(column)).map_err(Error::from).or_raise()?;
                (WITH_COLUMN, PyTuple::new(py, [PyBytes::new(py, &stream)])?)
            }
        })
    }
}

impl Drop for Step {
    /// Frees the steps before this one in a loop, since a long chain would overflow the stack.
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.inputs);
        while let Some(input) = pending.pop() {
            if let Input::Derived(step) = input
                && let Some(mut step) = Arc::into_inner(step)
            {
                pending.append(&mut step.inputs);
            }
        }
    }
}

/// Each opened dataset and each [`PickledStep`] once, after its inputs. `last` comes last.
fn list_entries<'py>(py: Python<'py>, last: &Arc<Step>) -> PyResult<Bound<'py, PyList>> {
    let last = Input::Derived(last.clone());
    let entries = PyList::empty(py);
    let mut indexes = HashMap::new();
    let mut pending = vec![(&last, false)];
    while let Some((input, is_ready)) = pending.pop() {
        py.check_signals()?;
        if indexes.contains_key(&input.address()) {
            continue;
        }
        match input {
            Input::Opened(dataset) => entries.append(dataset)?,
            Input::Derived(step) if is_ready => {
                let inputs: Vec<usize> =
                    step.inputs.iter().map(|input| indexes[&input.address()]).collect();
                let (name, arguments) = step.call.name_and_arguments(py)?;
                entries.append((name, inputs, arguments))?;
            }
            Input::Derived(step) => {
                pending.push((input, true));
                pending.extend(step.inputs.iter().map(|input| (input, false)));
                continue;
            }
        }
        indexes.insert(input.address(), entries.len() - 1);
    }
    Ok(entries)
}

/// Takes the steps that [`list_entries`] listed. A dataset is freed after the last step that uses it.
#[pyfunction]
pub(super) fn restore_dataset<'py>(
    py: Python<'py>,
    entries: Vec<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyDataset>> {
    let mut datasets = HashMap::new();
    let mut steps = Vec::new();
    let mut last_uses = HashMap::new();
    for (index, entry) in entries.iter().enumerate() {
        if let Ok(dataset) = entry.cast::<PyDataset>() {
            datasets.insert(index, dataset.clone());
            continue;
        }
        let step: PickledStep = entry.extract()?;
        last_uses.extend(step.1.iter().map(|input| (*input, index)));
        steps.push((index, step));
    }
    for (index, (name, inputs, arguments)) in steps {
        py.check_signals()?;
        let mut parents = Vec::with_capacity(inputs.len());
        for input in &inputs {
            parents.push(datasets.get(input).ok_or_else(not_a_dataset)?.clone());
        }
        for input in &inputs {
            if last_uses[input] == index {
                datasets.remove(input);
            }
        }
        datasets.insert(index, take_step(&name, parents, &arguments)?);
    }
    datasets.remove(&entries.len().saturating_sub(1)).ok_or_else(not_a_dataset)
}

fn take_step<'py>(
    name: &str,
    mut parents: Vec<Bound<'py, PyDataset>>,
    arguments: &Bound<'py, PyTuple>,
) -> PyResult<Bound<'py, PyDataset>> {
    let py = arguments.py();
    if name == CONCAT || name == CONCAT_UNIFIED {
        return Bound::new(py, concat_datasets(parents, name == CONCAT_UNIFIED)?);
    }
    let parent = parents.pop().ok_or_else(not_a_dataset)?;
    if name == WITH_COLUMN {
        let stream = arguments.get_item(0)?;
        return Bound::new(py, restore_column(parent, stream.cast::<PyBytes>()?.as_bytes())?);
    }
    Ok(parent.call_method1(name, arguments)?.cast_into::<PyDataset>()?)
}

fn not_a_dataset() -> PyErr {
    invalid("this is no pickled dataset")
}

#[pyfunction]
pub(super) fn restore_column(parent: Bound<'_, PyDataset>, stream: &[u8]) -> PyResult<PyDataset> {
    let column = from_ipc_stream(stream).map_err(Error::from).or_raise()?;
    PyDataset::with_chunked_column(parent, column)
}

fn to_ipc_stream(column: &ChunkedColumn) -> Result<Vec<u8>, ArrowError> {
    let schema = Arc::new(Schema::new([column.field.clone()]));
    let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
    for chunk in &column.chunks {
        writer.write(&RecordBatch::try_new(schema.clone(), vec![chunk.clone()])?)?;
    }
    writer.into_inner()
}

fn from_ipc_stream(stream: &[u8]) -> Result<ChunkedColumn, ArrowError> {
    let reader = StreamReader::try_new(stream, None)?;
    let field = reader.schema().fields()[0].clone();
    let mut chunks = Vec::new();
    for batch in reader {
        chunks.push(batch?.column(0).clone());
    }
    Ok(ChunkedColumn { field, chunks })
}
