//! Parquet shards, read and written so that a cell is a byte range.

mod cells;
mod checked;
mod chunk;
mod encodings;
mod footer;
mod footer_key;
mod group;
mod leaves;
mod levels;
mod page_writer;
mod reader;
mod thrift;
mod writer;

use parquet::errors::ParquetError;

pub(crate) use footer::ParquetFooter;
pub(crate) use reader::ParquetReader;
pub(crate) use writer::{ShardSummary, ShardWriter};

use crate::base::{Error, ErrorKind, format_size};

pub(crate) const MAGIC: &[u8; 4] = b"PAR1";

/// Rows smaller than this share a page of at most this size.
const SHARED_PAGE_BYTES: u64 = 64 << 10;

/// The most that one row of a column can embed. A page's size is an `i32`, with room for its header.
pub(crate) const MAX_CELL_BYTES: u64 = (2 << 30) - (1 << 20);

fn too_large(size: u64) -> Error {
    let why = format!(
        "{} do not fit a Parquet cell, which holds under 2 GiB; link the file instead",
        format_size(size)
    );
    Error::new(ErrorKind::Limit, why)
}

/// One of our errors, on its way through `parquet`.
fn external(error: Error) -> ParquetError {
    ParquetError::External(Box::new(error))
}

/// An error of `parquet` while reading. One of ours may have crossed it on the way.
fn damaged(error: ParquetError) -> Error {
    match error {
        ParquetError::NYI(what) => Error::unsupported(format!("unsupported Parquet: {what}")),
        ParquetError::External(cause) => match cause.downcast::<Error>() {
            Ok(ours) => *ours,
            Err(cause) => Error::corrupt(format!("the file is damaged: {cause}")),
        },
        other => Error::corrupt(format!("the file is damaged: {other}")),
    }
}

/// An error of `parquet` while writing to memory.
fn refused(error: ParquetError) -> Error {
    Error::invalid(format!("cannot be stored as Parquet: {error}"))
}
