//! Arrow's many layouts of strings and binary, brought to `binary` and `string`.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, new_null_array};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::DataType;

use crate::base::{Error, ErrorKind, Result, format_size};

/// The most that one `binary` or `string` array holds.
const CHUNK_BYTES: usize = i32::MAX as usize;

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

/// A cast that fails where a value does not fit, instead of making it null.
pub(crate) fn strict_cast(column: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(column, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn too_big(size: u64) -> Error {
    let size = format_size(size);
    let why = format!("an Arrow cell holds under 2 GiB, and this is {size}; link it by its path");
    Error::new(ErrorKind::Limit, why)
}

/// Casts columns of one length, each to its `binary` or `string`, cut at the same rows.
pub(super) fn narrow<const N: usize>(
    columns: [(&dyn Array, DataType); N],
) -> Result<Vec<(Range<usize>, Vec<ArrayRef>)>> {
    let flat: Vec<ArrayRef> = columns.iter().map(|(c, _)| unpack(*c)).collect::<Result<_>>()?;
    let mut cuts = Vec::new();
    for column in &flat {
        cuts.extend(cut_points(column)?);
    }
    let chunk = |rows: Range<usize>| {
        let parts = flat
            .iter()
            .zip(&columns)
            .map(|(column, (_, to))| narrow_chunk(&column.slice(rows.start, rows.len()), to));
        Ok((rows.clone(), parts.collect::<Result<_>>()?))
    };
    between(cuts, columns[0].0.len()).into_iter().map(chunk).collect()
}

/// The ranges that these cuts make of `0..len`. There is at least one.
pub(super) fn between(mut cuts: Vec<usize>, len: usize) -> Vec<Range<usize>> {
    cuts.retain(|cut| (1..len).contains(cut));
    cuts.sort_unstable();
    cuts.dedup();
    let starts = [0].into_iter().chain(cuts.clone());
    starts.zip(cuts.into_iter().chain([len])).map(|(start, end)| start..end).collect()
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

fn cut_points(column: &dyn Array) -> Result<Vec<usize>> {
    match column.data_type() {
        DataType::LargeBinary => fill_chunks(column.as_binary::<i64>().offsets().lengths()),
        DataType::LargeUtf8 => fill_chunks(column.as_string::<i64>().offsets().lengths()),
        DataType::BinaryView => fill_chunks(column.as_binary_view().lengths().map(|n| n as usize)),
        DataType::Utf8View => fill_chunks(column.as_string_view().lengths().map(|n| n as usize)),
        _ => Ok(Vec::new()),
    }
}

/// The rows at which a new chunk must start.
pub(super) fn fill_chunks(sizes: impl Iterator<Item = usize>) -> Result<Vec<usize>> {
    let (mut cuts, mut filled) = (Vec::new(), 0);
    for (row, size) in sizes.enumerate() {
        if size > CHUNK_BYTES {
            return Err(too_big(size as u64).at_row(row as u64));
        }
        if filled + size > CHUNK_BYTES {
            cuts.push(row);
            filled = 0;
        }
        filled += size;
    }
    Ok(cuts)
}

fn narrow_chunk(chunk: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let rebase = |offsets: &OffsetBuffer<i64>, values: &Buffer| -> Result<ArrayRef> {
        let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
        let offsets = OffsetBuffer::new(offsets.iter().map(|at| (at - first) as i32).collect());
        let values = values.slice_with_length(first as usize, (last - first) as usize);
        Ok(Arc::new(BinaryArray::try_new(offsets, values, chunk.nulls().cloned())?))
    };
    let narrow = match chunk.data_type() {
        same if same == to => return Ok(chunk.clone()),
        DataType::Null => return Ok(new_null_array(to, chunk.len())),
        DataType::LargeBinary => {
            rebase(chunk.as_binary::<i64>().offsets(), chunk.as_binary::<i64>().values())?
        }
        DataType::LargeUtf8 => {
            rebase(chunk.as_string::<i64>().offsets(), chunk.as_string::<i64>().values())?
        }
        DataType::BinaryView => strict_cast(chunk, &DataType::Binary)?,
        DataType::Utf8View => strict_cast(chunk, &DataType::Utf8)?,
        _ => chunk.clone(),
    };
    strict_cast(&narrow, to)
}
