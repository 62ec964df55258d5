//! Arrow's many layouts of strings and binary, brought to `binary` and `string`.
//!
//! Large, view, fixed-size and dictionary layouts can hold more than the 2 GiB of the plain ones.
//! So the columns are measured first, cut where any of them would overflow, and then cast chunk by
//! chunk. A large layout keeps its buffer of values, and only its offsets are rewritten.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, GenericByteArray, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{ByteArrayType, DataType};

use super::chunks::{cut_points, ranges_between};
use super::exact_cast::strict_cast;
use crate::base::Result;

/// The same rows of several columns.
pub(super) struct Chunk {
    pub(super) rows: Range<usize>,
    pub(super) columns: Vec<ArrayRef>,
}

pub(super) fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_text(values),
        other => matches!(other, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View),
    }
}

pub(super) fn is_binary(data_type: &DataType) -> bool {
    use DataType::{Binary, BinaryView, Dictionary, FixedSizeBinary, LargeBinary};
    match data_type {
        Dictionary(_, values) => is_binary(values),
        other => matches!(other, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)),
    }
}

/// Casts columns of one length, each to its `binary` or `string`, cut at the same rows.
pub(super) fn narrow<const N: usize>(columns: [(&dyn Array, DataType); N]) -> Result<Vec<Chunk>> {
    let mut unpacked = Vec::with_capacity(N);
    for (column, _) in &columns {
        unpacked.push(unpack(*column)?);
    }
    let mut cuts = Vec::new();
    for column in &unpacked {
        cuts.extend(column_cut_points(column)?);
    }
    let mut chunks = Vec::new();
    for rows in ranges_between(cuts, unpacked[0].len()) {
        let mut narrowed = Vec::with_capacity(N);
        for (column, (_, to)) in unpacked.iter().zip(&columns) {
            narrowed.push(narrow_chunk(&column.slice(rows.start, rows.len()), to)?);
        }
        chunks.push(Chunk { rows, columns: narrowed });
    }
    Ok(chunks)
}

/// Turns a dictionary into views, which copies no value, so that it can be measured and cut.
fn unpack(column: &dyn Array) -> Result<ArrayRef> {
    match column.data_type() {
        DataType::Dictionary(..) => {
            let dictionary = column.as_any_dictionary();
            let views = strict_cast(&unpack(dictionary.values())?, &DataType::BinaryView)?;
            Ok(take(&views, dictionary.keys(), None)?)
        }
        DataType::FixedSizeBinary(_) => strict_cast(column, &DataType::LargeBinary),
        _ => Ok(column.slice(0, column.len())),
    }
}

fn column_cut_points(column: &dyn Array) -> Result<Vec<usize>> {
    match column.data_type() {
        DataType::LargeBinary => cut_points(column.as_binary::<i64>().offsets().lengths()),
        DataType::LargeUtf8 => cut_points(column.as_string::<i64>().offsets().lengths()),
        DataType::BinaryView => cut_points(column.as_binary_view().lengths().map(|n| n as usize)),
        DataType::Utf8View => cut_points(column.as_string_view().lengths().map(|n| n as usize)),
        _ => Ok(Vec::new()),
    }
}

/// Casts rows that are known to hold under 2 GiB.
fn narrow_chunk(chunk: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if chunk.data_type() == to {
        return Ok(chunk.clone());
    }
    let narrow = match chunk.data_type() {
        DataType::Null => return Ok(new_null_array(to, chunk.len())),
        DataType::LargeBinary => with_narrow_offsets(chunk.as_binary::<i64>())?,
        DataType::LargeUtf8 => with_narrow_offsets(chunk.as_string::<i64>())?,
        DataType::BinaryView => strict_cast(chunk, &DataType::Binary)?,
        DataType::Utf8View => strict_cast(chunk, &DataType::Utf8)?,
        _ => chunk.clone(),
    };
    strict_cast(&narrow, to)
}

/// A slice of a large array as `binary`. Its offsets are counted from its own first value, since
/// they may lie past 2 GiB in the whole array.
fn with_narrow_offsets<T: ByteArrayType<Offset = i64>>(
    chunk: &GenericByteArray<T>,
) -> Result<ArrayRef> {
    let start = chunk.offsets()[0];
    let end = chunk.offsets()[chunk.len()];
    let offsets = chunk.offsets().iter().map(|offset| (offset - start) as i32);
    let offsets = OffsetBuffer::new(offsets.collect());
    let values = chunk.values().slice_with_length(start as usize, (end - start) as usize);
    Ok(Arc::new(BinaryArray::try_new(offsets, values, chunk.nulls().cloned())?))
}
