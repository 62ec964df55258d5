//! Arrays, and rows of `{array, sampling_rate}`, read as sound.
//!
//! Floats are taken as they are, and integers are divided by 2^(bits-1). Integers of 64 bits are what
//! Python's lists give, whatever their source, so they count as 16 bits and must fit those.

use arrow::array::{Array, AsArray, StructArray};
use arrow::datatypes::{DataType, Fields, UInt32Type};
use ndarray::Array2;

use super::SAMPLING_RATE;
use crate::base::{Error, Result};
use crate::feature::array::from_arrow;
use crate::feature::exact_cast::exact_cast;
use crate::tensor::{DType, DTypeKind, Tensor};

const ARRAY: &str = "array";

/// Whether a struct with these fields has samples and their rate.
pub(super) fn holds_sound(parts: &Fields) -> bool {
    parts.find(ARRAY).is_some_and(|(_, array)| from_arrow::holds_arrays(array))
        && parts.find(SAMPLING_RATE).is_some_and(|(_, rate)| rate.data_type().is_numeric())
}

/// Whether a row has no samples, or no rate.
pub(super) fn is_absent(rows: &StructArray, row: usize) -> bool {
    let is_null = |name| rows.column_by_name(name).is_none_or(|part| part.is_null(row));
    is_null(ARRAY) || is_null(SAMPLING_RATE)
}

pub(super) fn of_row(rows: &StructArray, row: usize) -> Result<(Array2<f32>, u32)> {
    let (Some((index, field)), Some(rates), false) =
        (rows.fields().find(ARRAY), rows.column_by_name(SAMPLING_RATE), is_absent(rows, row))
    else {
        return Err(Error::invalid("sound needs both an array and a sampling_rate"));
    };
    let rate = exact_cast(&rates.slice(row, 1), &DataType::UInt32)
        .map_err(|_| Error::invalid("a sampling_rate is a whole number above 0"))?;
    let samples = of_tensor(&from_arrow::read(field, rows.column(index), row, &[])?)?;
    Ok((samples, rate.as_primitive::<UInt32Type>().value(0)))
}

pub(super) fn of_tensor(array: &Tensor) -> Result<Array2<f32>> {
    let shape = match *array.shape() {
        [len] => (1, len),
        [channels, len] => (channels, len),
        ref other => {
            let why = format!("sound must be (channels, samples) or (samples,), not {other:?}");
            return Err(Error::invalid(why));
        }
    };
    let (silence, full_scale) = match *array.dtype().kind() {
        DTypeKind::Float(_) | DTypeKind::BFloat16 => (0.0, 1.0),
        DTypeKind::Int(8) => (0.0, 32768.0),
        DTypeKind::Int(bytes) => (0.0, 2f32.powi(8 * bytes as i32 - 1)),
        // As in a WAV file of 8 bits.
        DTypeKind::UInt(1) => (128.0, 128.0),
        _ => {
            let why =
                format!("samples are floats, signed integers or uint8, not {}", array.dtype());
            return Err(Error::invalid(why));
        }
    };
    let mut samples: Vec<f32> = array.cast(&DType::F32)?.to_vec()?;
    if *array.dtype().kind() == DTypeKind::Int(8)
        && !samples.iter().all(|sample| (-full_scale..full_scale).contains(sample))
    {
        return Err(Error::invalid(
            "samples of int64 must lie from -32768 to 32767; give wider ones as int32 or as floats",
        ));
    }
    for sample in &mut samples {
        *sample = (*sample - silence) / full_scale;
    }
    Array2::from_shape_vec(shape, samples).map_err(Error::invalid)
}
