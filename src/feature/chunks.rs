//! Cutting a column into chunks that Arrow can hold.
//!
//! A `binary` or `string` array has 32-bit offsets, and so holds under 2 GiB. A larger column is
//! cut between rows. An error in a chunk must still name its row in the whole column.

use std::ops::Range;

use arrow::array::Array;

use crate::base::{Error, ErrorKind, Result, format_size};

const MAX_CHUNK_BYTES: usize = i32::MAX as usize;

/// The rows at which a new chunk must start, given each row's size in bytes.
pub(super) fn cut_points(sizes: impl Iterator<Item = usize>) -> Result<Vec<usize>> {
    let mut cuts = Vec::new();
    let mut filled = 0;
    for (row, size) in sizes.enumerate() {
        if size > MAX_CHUNK_BYTES {
            return Err(too_big(size as u64).at_row(row as u64));
        }
        if filled + size > MAX_CHUNK_BYTES {
            cuts.push(row);
            filled = 0;
        }
        filled += size;
    }
    Ok(cuts)
}

fn too_big(size: u64) -> Error {
    let size = format_size(size);
    let why = format!("an Arrow cell holds under 2 GiB, and this is {size}; link it by its path");
    Error::new(ErrorKind::Limit, why)
}

/// The ranges that these cuts, in any order, make of `0..len`. There is at least one.
pub(super) fn ranges_between(mut cuts: Vec<usize>, len: usize) -> Vec<Range<usize>> {
    cuts.retain(|cut| (1..len).contains(cut));
    cuts.sort_unstable();
    cuts.dedup();
    let mut ranges = Vec::with_capacity(cuts.len() + 1);
    let mut start = 0;
    for cut in cuts {
        ranges.push(start..cut);
        start = cut;
    }
    ranges.push(start..len);
    ranges
}

/// Converts each chunk of a column into one or more. An error counts rows from the first chunk.
pub(super) fn map_chunks<C: Array, T>(
    chunks: impl IntoIterator<Item = C>,
    convert: impl Fn(C) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let mut converted = Vec::new();
    let mut first_row = 0;
    for chunk in chunks {
        let rows = chunk.len() as u64;
        converted.extend(convert(chunk).map_err(|error| error.renumbered(|row| first_row + row))?);
        first_row += rows;
    }
    Ok(converted)
}
