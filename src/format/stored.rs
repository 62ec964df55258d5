//! An array that lies uncompressed in a file, as it does in most formats, and is read on demand.
//!
//! In C order, a range of rows is one range of bytes. In Fortran order the first axis varies
//! fastest, so the rows are one short run in every column, and all the runs are read in one call.

use std::io::Read;
use std::ops::Range;

use super::contents::LazyArray;
use super::stoppable::BLOCK_LEN;
use crate::base::{Cancel, Error, Limits, Result, zeroed};
use crate::blob::Blob;
use crate::storage::Context;
use crate::tensor::{Order, Tensor, TensorInfo};

/// Below this many bytes, reading the gaps between a slice's runs is cheaper than skipping them.
const MIN_SKIPPED_GAP: usize = 512;

#[derive(Clone, Debug)]
pub(super) struct StoredArray {
    pub(super) info: TensorInfo,
    order: Order,
    data: Blob,
}

impl StoredArray {
    pub(super) fn new(info: TensorInfo, order: Order, data: Blob) -> Result<Self> {
        info.check_data(data.len())?;
        Ok(Self { info, order, data })
    }

    /// Reads all of it, or only the bytes of some rows.
    pub(super) fn read(&self, rows: Option<Range<usize>>, limits: &Limits) -> Result<Tensor> {
        self.read_until(rows, limits, &Cancel::new())
    }

    fn read_until(
        &self,
        rows: Option<Range<usize>>,
        limits: &Limits,
        cancel: &Cancel,
    ) -> Result<Tensor> {
        let Some(rows) = rows else {
            self.info.check(limits)?;
            return self.read_tensor(self.info.clone(), &self.data, cancel);
        };
        let info = self.info.rows(&rows)?;
        info.check(limits)?;
        if info.byte_len() == 0 {
            return Tensor::zeros(info);
        }
        let item_size = info.dtype().size();
        let row_count = self.info.shape()[0];
        let row_len = self.info.count() / row_count;
        let byte_range =
            |start: usize, end: usize| (start * item_size) as u64..(end * item_size) as u64;
        if self.order == Order::C {
            let data = self.data.slice(byte_range(rows.start * row_len, rows.end * row_len))?;
            return self.read_tensor(info, &data, cancel);
        }

        let gap = (row_count - rows.len()) * item_size;
        if gap < MIN_SKIPPED_GAP {
            return self.read_until(None, limits, cancel)?.slice(rows);
        }
        let mut runs = Vec::with_capacity(row_len);
        for column in 0..row_len {
            let column_start = column * row_count;
            runs.push(byte_range(column_start + rows.start, column_start + rows.end));
        }
        Tensor::from_bytes(info, self.order, self.data.read_ranges(&runs)?.concat())
    }

    /// Reads `data` as a tensor. Bytes that are in memory are borrowed, not copied.
    fn read_tensor(&self, info: TensorInfo, data: &Blob, cancel: &Cancel) -> Result<Tensor> {
        if let Some(bytes) = data.in_memory() {
            return Tensor::from_bytes(info, self.order, bytes);
        }
        // One remote read overlaps its requests, and its waits end on the flag anyway.
        let block_len = if data.is_remote() { usize::MAX } else { BLOCK_LEN };
        Tensor::build(info, self.order, |out| {
            let mut offset = 0;
            for block in out.chunks_mut(block_len) {
                cancel.check()?;
                data.read_into(offset, block)?;
                offset += block.len() as u64;
            }
            Ok(())
        })
    }
}

impl LazyArray for StoredArray {
    fn info(&self) -> Result<TensorInfo> {
        Ok(self.info.clone())
    }

    fn load(&self, rows: Option<Range<usize>>, context: &Context) -> Result<Tensor> {
        self.read_until(rows, context.limits(), context.cancel())
    }
}

/// The error for a part of a file that is declared to reach past its end.
pub(super) fn cut_short(what: &str, needed: u64, left: u64) -> Error {
    Error::corrupt(format!(
        "the file is cut short: the size of {what}, {needed} bytes, exceeds the {left} that remain"
    ))
}

/// Takes `len` of the `left` bytes of a stream, allocating only if they are there.
pub(super) fn read_exactly(
    file: &mut dyn Read,
    len: u64,
    left: &mut u64,
    what: &str,
) -> Result<Vec<u8>> {
    *left = left.checked_sub(len).ok_or_else(|| cut_short(what, len, *left))?;
    let mut bytes = zeroed(len as usize)?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}
