//! What a dataset's rows are made of: shards or memory, under any number of lazy steps.
//!
//! A [`RowSource`] is a tree. Its leaves hold rows, and each other node is one step, such as a
//! selection or an added column. A read goes down the tree, and each step renumbers its rows or
//! answers for its own column. A source does not know its features; the `Dataset` above it does.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Field;
use indexmap::IndexMap;

use crate::base::Result;
use crate::feature::FeatureType;
use crate::shard::{ColumnSlice, Names, ShardSet, part_of, split_rows};
use crate::storage::Context;
use crate::value::Value;

pub(super) enum RowSource {
    /// The rows of Parquet or Arrow shards.
    Stored(ShardSet),
    /// The rows of a folder of plain files, by column.
    Listed { columns: IndexMap<String, Vec<Value>>, len: usize, context: Context },
    /// Some rows of `inner`, in any order.
    Selected { inner: Arc<RowSource>, rows: Selection },
    /// The rows of each part in turn. `starts` has the first row of each, then the number of rows.
    Joined { parts: Vec<Arc<RowSource>>, starts: Vec<usize> },
    /// `inner` with a column from memory, whose `starts` are those of its chunks.
    Added { inner: Arc<RowSource>, name: String, chunks: Vec<ArrayRef>, starts: Vec<usize> },
    /// `inner` with the column `from` as another type.
    Cast { inner: Arc<RowSource>, from: Field, to: FeatureType },
}

/// Neighbouring rows stay a range, so that half of 100 million rows takes no memory.
pub(super) enum Selection {
    Range(Range<usize>),
    Rows(Vec<usize>),
}

impl Selection {
    pub(super) fn empty() -> Self {
        Self::Range(0..0)
    }

    pub(super) fn push(&mut self, row: usize) {
        match self {
            Self::Range(range) if range.start == range.end => *range = row..row + 1,
            Self::Range(range) if range.end == row => range.end += 1,
            Self::Range(range) => *self = Self::Rows(range.chain([row]).collect()),
            Self::Rows(rows) => rows.push(row),
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Rows(rows) => rows.len(),
        }
    }

    /// The row of the inner source that a selected row is.
    pub(super) fn get(&self, row: usize) -> usize {
        match self {
            Self::Range(range) => range.start + row,
            Self::Rows(rows) => rows[row],
        }
    }

    /// The shard starts of the selected rows, from those of the inner source.
    fn shard_starts(&self, inner_starts: &[usize]) -> Vec<usize> {
        let mut starts = Vec::new();
        match self {
            Self::Range(range) => {
                for &start in inner_starts {
                    starts.push(start.clamp(range.start, range.end) - range.start);
                }
            }
            Self::Rows(rows) => {
                let mut last_shard = None;
                for (index, row) in rows.iter().enumerate() {
                    let shard = Some(part_of(inner_starts, *row));
                    if shard != last_shard {
                        starts.push(index);
                    }
                    last_shard = shard;
                }
                starts.push(rows.len());
            }
        }
        starts
    }
}

/// Joins neighbouring rows into ranges.
pub(super) fn consecutive_ranges(rows: &[usize]) -> impl Iterator<Item = Range<usize>> {
    rows.chunk_by(|a, b| a + 1 == *b).map(|rows| rows[0]..rows[0] + rows.len())
}

impl RowSource {
    /// Appends rows of a column, which the caller has checked to exist.
    pub(super) fn read(
        &self,
        column: &str,
        rows: Range<usize>,
        names: Names,
        out: &mut Vec<ColumnSlice>,
    ) -> Result<()> {
        match self {
            Self::Stored(shards) => shards.read(column, rows, names, out)?,
            Self::Listed { columns, .. } => {
                out.push(ColumnSlice::Values(columns[column][rows].to_vec()));
            }
            Self::Selected { inner, rows: Selection::Range(range) } => {
                inner.read(column, range.start + rows.start..range.start + rows.end, names, out)?;
            }
            Self::Selected { inner, rows: Selection::Rows(selected) } => {
                for rows in consecutive_ranges(&selected[rows]) {
                    inner.read(column, rows, names, out)?;
                }
            }
            Self::Joined { parts, starts } => {
                for (part, rows) in split_rows(starts, rows) {
                    parts[part].read(column, rows, names, out)?;
                }
            }
            Self::Added { name, chunks, starts, .. } if name == column => {
                for (chunk, rows) in split_rows(starts, rows) {
                    out.push(ColumnSlice::Arrow(chunks[chunk].slice(rows.start, rows.len())));
                }
            }
            Self::Cast { inner, from, to } if from.name() == column => {
                let mut slices = Vec::new();
                inner.read(column, rows, names, &mut slices)?;
                for slice in slices {
                    slice.cast(from, to, out)?;
                }
            }
            Self::Added { inner, .. } | Self::Cast { inner, .. } => {
                inner.read(column, rows, names, out)?;
            }
        }
        Ok(())
    }

    /// The shards or listing that a row comes from, and its index there.
    ///
    /// With a `column`, it is where that one value comes from, which may be the step that added it.
    pub(super) fn origin(&self, row: usize, column: Option<&str>) -> (&Self, usize) {
        match self {
            Self::Stored(_) | Self::Listed { .. } => (self, row),
            Self::Added { name, .. } if column == Some(name.as_str()) => (self, row),
            Self::Selected { inner, rows } => inner.origin(rows.get(row), column),
            Self::Joined { parts, starts } => {
                let part = part_of(starts, row);
                parts[part].origin(row - starts[part], column)
            }
            Self::Added { inner, .. } | Self::Cast { inner, .. } => inner.origin(row, column),
        }
    }

    /// The context in which links open. Joined sources give that of their first part.
    pub(super) fn context(&self) -> &Context {
        match self {
            Self::Stored(shards) => &shards.context,
            Self::Listed { context, .. } => context,
            Self::Joined { parts, .. } => parts[0].context(),
            Self::Selected { inner, .. } | Self::Added { inner, .. } | Self::Cast { inner, .. } => {
                inner.context()
            }
        }
    }

    /// The first row of each range of rows that lie in one file, then the number of rows. A range
    /// may be empty.
    pub(super) fn shard_starts(&self) -> Vec<usize> {
        match self {
            Self::Stored(shards) => shards.starts.clone(),
            Self::Listed { len, .. } => (0..=*len).collect(),
            Self::Selected { inner, rows } => rows.shard_starts(&inner.shard_starts()),
            Self::Joined { parts, starts } => {
                let mut shard_starts = Vec::new();
                for (part, first_row) in parts.iter().zip(starts) {
                    shard_starts.extend(part.shard_starts().iter().map(|start| first_row + start));
                }
                shard_starts
            }
            Self::Added { inner, .. } | Self::Cast { inner, .. } => inner.shard_starts(),
        }
    }
}
