//! Reading cells into Arrow arrays.
//!
//! Every cell is opened first, which gives the files' sizes. Each chunk's buffer is then allocated
//! once, and several threads read the files straight to their offsets in it.

use std::io::Read;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, StringArray, StructArray};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};

use super::Cell;
use super::chunks::{cut_points, ranges_between};
use super::storage::FIELDS;
use crate::base::{Cancel, Error, Result, cores, try_map, zeroed};
use crate::blob::Blob;

/// How many remote files are fetched at once. They wait on the network, not on a core.
pub(super) const MAX_CONCURRENT_FETCHES: usize = 16;
/// The size of one read, which bounds the memory that a source needs in addition to the column.
const MAX_READ_BYTES: usize = 8 << 20;
/// Local files get one thread for each this many bytes, up to the number of cores.
const BYTES_PER_THREAD: usize = 1 << 20;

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
    let cuts = cut_points(cells.iter().map(file_size))?;
    let mut chunks = Vec::new();
    for rows in ranges_between(cuts, rows) {
        let first_row = rows.start as u64;
        let chunk = pack_chunk(&cells[rows], cancel);
        chunks.push(chunk.map_err(|error| error.renumbered(|row| first_row + row))?);
    }
    Ok(chunks)
}

fn file(cell: &Option<Cell>) -> Option<&Blob> {
    cell.as_ref()?.bytes()
}

fn file_size(cell: &Option<Cell>) -> usize {
    match file(cell) {
        Some(file) => file.len() as usize,
        None => 0,
    }
}

/// Makes one array of cells that hold under 2 GiB together.
fn pack_chunk(cells: &[Option<Cell>], cancel: &Cancel) -> Result<StructArray> {
    let offsets = OffsetBuffer::<i32>::from_lengths(cells.iter().map(file_size));
    let mut values = zeroed::<u8>(offsets[cells.len()] as usize)?;
    read_files(cells, &mut values, cancel)?;

    let file_nulls = null_buffer(cells.iter().map(|cell| file(cell).is_some()));
    let files = BinaryArray::try_new(offsets, Buffer::from_vec(values), file_nulls)?;
    let paths: StringArray = cells.iter().map(|cell| cell.as_ref()?.path()).collect();
    let parts: Vec<ArrayRef> = vec![Arc::new(files), Arc::new(paths)];
    let cell_nulls = null_buffer(cells.iter().map(Option::is_some));
    Ok(StructArray::try_new(FIELDS.clone(), parts, cell_nulls)?)
}

/// Fills `out` with the cells' files, one after another.
fn read_files(cells: &[Option<Cell>], mut out: &mut [u8], cancel: &Cancel) -> Result<()> {
    let threads = if cells.iter().filter_map(file).any(Blob::is_remote) {
        MAX_CONCURRENT_FETCHES
    } else {
        cores().min(out.len() / BYTES_PER_THREAD)
    };
    // Each file is handed the next part of `out` when a thread is free for it.
    let targets = (0..).zip(cells).filter_map(|(row, cell)| {
        Some((row, file(cell)?.reader(), out.split_off_mut(..file_size(cell))?))
    });
    try_map(targets, threads, |(row, mut reader, target)| {
        // One thread reads a whole file in order, which a compressed or checksummed one needs.
        for block in target.chunks_mut(MAX_READ_BYTES) {
            cancel.check()?;
            reader.read_exact(block).map_err(|error| Error::from(error).at_row(row))?;
        }
        Ok(())
    })?;
    Ok(())
}

/// The nulls of an array, or `None` if every row is valid.
fn null_buffer(validity: impl Iterator<Item = bool>) -> Option<NullBuffer> {
    let nulls: NullBuffer = validity.collect();
    if nulls.null_count() > 0 { Some(nulls) } else { None }
}
