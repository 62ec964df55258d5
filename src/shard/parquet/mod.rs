//! Parquet shards, read and written so that a cell is a byte range.
//!
//! The `parquet` crate holds a whole page in memory, and a page may be a video of 2 GB. So columns
//! are parted in two. A *blob leaf* is the `bytes` field of a cell (`leaves`), and its pages are read
//! and written here. All other leaves are *plain*, and are left to the crate.
//!
//! To read, `reader` opens each `chunk` that the `footer` points to. `decode` turns the plain chunks
//! into Arrow arrays, by way of `page_source` and `checked_pages`, which keep damaged pages from the
//! crate. `cells` finds the byte ranges in the blob chunks, or else decodes them with `encodings`.
//! `int96` finds the times that the crate would let overflow.
//!
//! To write, `writer` gives the plain leaves to `row_group_encoder`. For each blob leaf it lets
//! `shred` work out the levels, `page_writer` stream the pages, and `leaf_writer` put them in the
//! file's order. `footer_builder` lists the chunks, and `footer_key` adds the cells' checksums.
//! `grower` uses such a writer for what is appended to a shard whose columns change.
//!
//! `index_writer` stores the indexes of a column's videos, and `index_table` finds them again.
//!
//! `levels`, `page_header`, `offset_index` and `thrift` are the parts of the format that the crate
//! keeps private.

mod cells;
mod checked_pages;
mod chunk;
mod decode;
mod encodings;
mod footer;
mod footer_builder;
mod footer_key;
mod grower;
mod index_table;
mod index_writer;
mod int96;
mod leaf_writer;
mod leaves;
mod levels;
mod offset_index;
mod page_header;
mod page_source;
mod page_writer;
mod reader;
mod row_group_encoder;
mod seal;
mod shred;
mod thrift;
mod writer;

use parquet::errors::ParquetError;

pub(crate) use footer::ParquetFooter;
pub(crate) use grower::{ColumnChange, ShardGrower};
pub(crate) use index_writer::holds_videos;
pub(crate) use reader::ParquetReader;
pub(super) use seal::{Base, SealedFile};
pub(crate) use writer::{ShardSummary, ShardWriter};

use crate::base::{Error, ErrorKind, format_size};

pub(crate) const MAGIC: &[u8; 4] = b"PAR1";

/// How many bytes one row of a column can embed. A page's size is an `i32`, and its header needs
/// some of that.
pub(crate) const MAX_CELL_BYTES: u64 = (2 << 30) - (1 << 20);

/// The size of the length that comes before each `BYTE_ARRAY` value in the encoding `PLAIN`.
const LENGTH_BYTES: u64 = 4;

fn too_large(size: u64) -> Error {
    let why = format!(
        "{} do not fit a Parquet cell, which holds under 2 GiB; link the file instead",
        format_size(size)
    );
    Error::new(ErrorKind::Limit, why)
}

fn bad_page() -> Error {
    Error::corrupt("the file is damaged: a page does not match its header")
}

/// Wraps one of our errors for its way through `parquet`.
fn external(error: Error) -> ParquetError {
    ParquetError::External(Box::new(error))
}

/// Converts an error of `parquet` while reading. One of ours may have crossed it on the way.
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

/// Converts an error of `parquet` while writing to memory.
fn refused(error: ParquetError) -> Error {
    Error::invalid(format!("cannot be stored as Parquet: {error}"))
}
