//! Reading cells into Arrow arrays, each file straight into its place in the buffer.

use std::io::Read;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, StringArray, StructArray};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};

use super::Cell;
use super::layout::{between, fill_chunks};
use super::storage::FIELDS;
use crate::base::{Cancel, Error, Result, cores, try_map, zeroed};
use crate::blob::Blob;

/// How many remote files are fetched at once. They wait on the network, not on a core.
pub(super) const FETCHES: usize = 16;
/// The size of one read, which bounds what a source holds beside the column.
const PIECE_BYTES: usize = 8 << 20;

/// Finds every row's cell on `threads` threads, and then reads them in chunks of under 2 GiB.
pub(super) fn pack_rows(
    rows: usize,
    threads: usize,
    cancel: &Cancel,
    cell_at: impl Fn(usize) -> Result<Option<Cell>> + Sync,
) -> Result<Vec<StructArray>> {
    let cells = try_map(0..rows, threads, |row| {
        cancel.check()?;
        cell_at(row).map_err(|error| error.at_row(row as u64))
    })?;
    let chunks = between(fill_chunks(cells.iter().map(size))?, rows).into_iter().map(|rows| {
        let first_row = rows.start as u64;
        read(&cells[rows], cancel).map_err(|error| error.renumbered(|row| first_row + row))
    });
    chunks.collect()
}

fn file(cell: &Option<Cell>) -> Option<&Blob> {
    cell.as_ref()?.bytes()
}

fn size(cell: &Option<Cell>) -> usize {
    file(cell).map_or(0, |file| file.len() as usize)
}

fn read(cells: &[Option<Cell>], cancel: &Cancel) -> Result<StructArray> {
    let offsets = OffsetBuffer::<i32>::from_lengths(cells.iter().map(size));
    let mut values = zeroed::<u8>(offsets[cells.len()] as usize)?;
    let is_remote = cells.iter().filter_map(file).any(Blob::is_remote);
    let threads = if is_remote { FETCHES } else { cores().min(values.len() >> 20) };

    let mut rest = &mut values[..];
    let targets = (0..).zip(cells).filter_map(|(row, cell)| {
        Some((row, file(cell)?.reader(), rest.split_off_mut(..size(cell))?))
    });
    // A file is read in order, which is how a compressed or checksummed one must be.
    try_map(targets, threads, |(row, mut reader, target)| {
        target.chunks_mut(PIECE_BYTES).try_for_each(|piece| {
            cancel.check()?;
            reader.read_exact(piece).map_err(|error| Error::from(error).at_row(row))
        })
    })?;

    let nulls = |is_valid: fn(&Option<Cell>) -> bool| {
        Some(cells.iter().map(is_valid).collect::<NullBuffer>()).filter(|n| n.null_count() > 0)
    };
    let has_bytes = nulls(|cell| file(cell).is_some());
    let bytes = BinaryArray::try_new(offsets, Buffer::from_vec(values), has_bytes)?;
    let paths: StringArray = cells.iter().map(|cell| cell.as_ref()?.path()).collect();
    let parts: Vec<ArrayRef> = vec![Arc::new(bytes), Arc::new(paths)];
    Ok(StructArray::try_new(FIELDS.clone(), parts, nulls(Option::is_some))?)
}
