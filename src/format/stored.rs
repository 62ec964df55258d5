//! An array that lies uncompressed in a file, as it does in most formats, and is read on demand.

use std::io::Read;
use std::ops::Range;

use super::contents::LazyArray;
use crate::base::{Error, Limits, Result, zeroed};
use crate::blob::Blob;
use crate::storage::Context;
use crate::tensor::{Order, Tensor, TensorInfo};

/// Below this, reading the gaps between a slice's runs is cheaper than skipping them.
const GAP_WORTH_SKIPPING: usize = 512;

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
        let Some(rows) = rows else {
            self.info.check(limits)?;
            return self.tensor(self.info.clone(), &self.data);
        };
        let info = self.info.rows(&rows)?;
        info.check(limits)?;
        if info.byte_len() == 0 {
            return Tensor::zeros(info);
        }
        let (size, len) = (info.dtype().size(), self.info.shape()[0]);
        let row_len = self.info.count() / len;
        let span = |start: usize, end: usize| (start * size) as u64..(end * size) as u64;
        if self.order == Order::C {
            let data = self.data.slice(span(rows.start * row_len, rows.end * row_len))?;
            return self.tensor(info, &data);
        }
        if (len - rows.len()) * size < GAP_WORTH_SKIPPING {
            return self.read(None, limits)?.slice(rows);
        }
        let runs: Vec<_> =
            (0..row_len).map(|run| span(run * len + rows.start, run * len + rows.end)).collect();
        Tensor::from_bytes(info, self.order, self.data.read_ranges(&runs)?.concat())
    }

    fn tensor(&self, info: TensorInfo, data: &Blob) -> Result<Tensor> {
        if let Some(bytes) = data.in_memory() {
            return Tensor::from_bytes(info, self.order, bytes);
        }
        Tensor::build(info, self.order, |out| data.read_into(0, out))
    }
}

impl LazyArray for StoredArray {
    fn info(&self) -> Result<TensorInfo> {
        Ok(self.info.clone())
    }

    fn load(&self, rows: Option<Range<usize>>, context: &Context) -> Result<Tensor> {
        self.read(rows, context.limits())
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
