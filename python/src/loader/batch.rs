//! A batch as NumPy arrays and plain values. The pixels are lent, not copied.

use numpy::{IntoPyArray, PyArray1, ToPyArray};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use reelset::internal::FrameBuffer;
use reelset::{Batch, BatchColumn, Clips, Dataset, FloatType, PixelFormat};

use crate::arrays::tensor_to_py;
use crate::common::invalid;
use crate::dataset::ValueLocation;
use crate::video::Output;

/// A tuple of the rows, a list with each camera's clips, a dict of the other columns, and a dict
/// of the fields of the sound.
pub(super) fn batch_to_py<'py>(
    py: Python<'py>,
    dataset: &Dataset,
    mut batch: Batch,
) -> PyResult<Bound<'py, PyAny>> {
    let sound = PyDict::new(py);
    if let Some(audio) = batch.take_audio() {
        let (samples, mask, starts) = audio.into_parts();
        sound.set_item("audio", samples.into_pyarray(py))?;
        sound.set_item("audio_mask", mask.into_pyarray(py))?;
        sound.set_item("audio_starts", starts.into_pyarray(py))?;
    }
    let (rows, cameras, columns) = batch.into_parts();
    let py_columns = PyDict::new(py);
    for (name, column) in columns {
        py_columns.set_item(&name, column_to_py(py, dataset, &rows, &name, column)?)?;
    }
    let py_cameras = PyList::empty(py);
    for clips in cameras {
        py_cameras.append(clips_to_py(py, clips)?)?;
    }
    let py_rows = PyArray1::from_iter(py, rows.iter().map(|row| *row as i64));
    Ok((py_rows, py_cameras, py_columns, sound).into_pyobject(py)?.into_any())
}

/// One array if the column is stacked, and else a list with an item for each row.
fn column_to_py<'py>(
    py: Python<'py>,
    dataset: &Dataset,
    rows: &[usize],
    name: &str,
    column: BatchColumn,
) -> PyResult<Bound<'py, PyAny>> {
    match column {
        BatchColumn::Stacked(array) => tensor_to_py(py, array),
        BatchColumn::Arrays(arrays) => {
            let items = PyList::empty(py);
            for array in arrays {
                match array {
                    Some(array) => items.append(tensor_to_py(py, array)?)?,
                    None => items.append(py.None())?,
                }
            }
            Ok(items.into_any())
        }
        BatchColumn::Values(values) => {
            let feature = dataset.features().get(name);
            let items = PyList::empty(py);
            for (value, &row) in values.into_iter().zip(rows) {
                items.append(
                    ValueLocation { dataset, row, column: name }.convert(py, value, feature)?,
                )?;
            }
            Ok(items.into_any())
        }
        _ => Err(invalid(format!("column {name:?} has a form that Python does not know"))),
    }
}

/// A tuple of the column's name, the pixels, the frame indices, the timestamps, the mask, the crops,
/// the flips, the number of each row's clips, and whether the column holds lists.
fn clips_to_py(py: Python<'_>, clips: Clips) -> PyResult<Bound<'_, PyAny>> {
    let column = clips.column().to_owned();
    let indices = clips.frame_indices().mapv(|frame| frame as i64).to_pyarray(py);
    let timestamps = clips.timestamps().to_pyarray(py);
    let mask = clips.mask().to_pyarray(py);
    let crops = clips.crops().to_pyarray(py);
    let flips = clips.flips().to_pyarray(py);
    let counts = Vec::from_iter(clips.by_row().map(|row| row.len()));
    let has_lists = clips.has_lists();

    let float = clips.float_type();
    let (mut blocks, format, is_stacked) = clips.into_blocks();
    let pixels = if is_stacked {
        let (buffer, shape) = blocks.swap_remove(0);
        pixels_to_py(py, buffer, &shape, format, float)?
    } else {
        let arrays = PyList::empty(py);
        for (buffer, shape) in blocks {
            // Each block holds one clip, so its first axis is left out.
            arrays.append(pixels_to_py(py, buffer, &shape[1..], format, float)?)?;
        }
        arrays.into_any()
    };
    let parts = (column, pixels, indices, timestamps, mask, crops, flips, counts, has_lists);
    Ok(parts.into_pyobject(py)?.into_any())
}

/// An array that borrows the buffer, of floats or else of the format's own samples.
fn pixels_to_py<'py>(
    py: Python<'py>,
    buffer: FrameBuffer,
    shape: &[usize],
    format: PixelFormat,
    float: Option<FloatType>,
) -> PyResult<Bound<'py, PyAny>> {
    let (name, item_bytes) = match float {
        None => return Output::numpy().frames(py, buffer, shape, format),
        Some(FloatType::Float32) => ("float32", 4),
        Some(FloatType::Float16) => ("float16", 2),
        Some(FloatType::Bfloat16) => ("bfloat16", 2),
        Some(_) => return Err(invalid("the clips have a type that Python does not know")),
    };
    // Rust's NumPy bindings have no 16-bit floats, so NumPy itself views the bytes.
    let len = shape.iter().product::<usize>() * item_bytes;
    let bytes = Output::numpy().frames(py, buffer, &[len], PixelFormat::Gray8)?;
    let dtype = py.import("reelset._tensors")?.call_method1("numpy_dtype", (name,))?;
    bytes.call_method1("view", (dtype,))?.call_method1("reshape", (shape,))
}
