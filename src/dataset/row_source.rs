//! What a dataset's rows are made of: shards or memory, under any number of lazy steps.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Field;
use indexmap::IndexMap;

use crate::base::Result;
use crate::feature::FeatureType;
use crate::shard::{ColumnSlice, Names, ShardSet, part_of, spans};
use crate::storage::Context;
use crate::value::Value;

pub(super) enum RowSource {
    Stored(ShardSet),
    /// The rows of a folder of plain files, by column.
    Listed {
        columns: IndexMap<String, Vec<Value>>,
        len: usize,
        context: Context,
    },
    Selected {
        inner: Arc<RowSource>,
        rows: Selection,
    },
    Joined {
        parts: Vec<Arc<RowSource>>,
        starts: Vec<usize>,
    },
    Added {
        inner: Arc<RowSource>,
        name: String,
        chunks: Vec<ArrayRef>,
        starts: Vec<usize>,
    },
    Cast {
        inner: Arc<RowSource>,
        from: Field,
        to: FeatureType,
    },
}

pub(super) enum Selection {
    Range(Range<usize>),
    Rows(Vec<usize>),
}

impl Selection {
    pub(super) fn get(&self, row: usize) -> usize {
        match self {
            Self::Range(range) => range.start + row,
            Self::Rows(rows) => rows[row],
        }
    }
}

/// Neighbouring rows as ranges.
pub(super) fn runs(rows: &[usize]) -> impl Iterator<Item = Range<usize>> {
    rows.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len())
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
            Self::Stored(table) => table.read(column, rows, names, out),
            Self::Listed { columns, .. } => {
                out.push(ColumnSlice::Values(columns[column][rows].to_vec()));
                Ok(())
            }
            Self::Selected { inner, rows: Selection::Range(range) } => {
                inner.read(column, range.start + rows.start..range.start + rows.end, names, out)
            }
            Self::Selected { inner, rows: Selection::Rows(chosen) } => {
                runs(&chosen[rows]).try_for_each(|rows| inner.read(column, rows, names, out))
            }
            Self::Joined { parts, starts } => spans(starts, rows)
                .try_for_each(|(part, rows)| parts[part].read(column, rows, names, out)),
            Self::Added { name, chunks, starts, .. } if name == column => {
                let slices = spans(starts, rows)
                    .map(|(chunk, rows)| chunks[chunk].slice(rows.start, rows.len()));
                out.extend(slices.map(ColumnSlice::Arrow));
                Ok(())
            }
            Self::Cast { inner, from, to } if from.name() == column => {
                let mut pieces = Vec::new();
                inner.read(column, rows, names, &mut pieces)?;
                pieces.into_iter().try_for_each(|piece| piece.cast(from, to, out))
            }
            Self::Added { inner, .. } | Self::Cast { inner, .. } => {
                inner.read(column, rows, names, out)
            }
        }
    }

    /// The shards or listing that a row comes from, and its number there.
    pub(super) fn origin(&self, row: usize) -> (&Self, usize) {
        match self {
            Self::Stored(_) | Self::Listed { .. } => (self, row),
            Self::Selected { inner, rows } => inner.origin(rows.get(row)),
            Self::Joined { parts, starts } => {
                let part = part_of(starts, row);
                parts[part].origin(row - starts[part])
            }
            Self::Added { inner, .. } | Self::Cast { inner, .. } => inner.origin(row),
        }
    }

    /// Whether a row's value in this column was put there by `with_column`.
    pub(super) fn is_added(&self, column: &str, row: usize) -> bool {
        match self {
            Self::Stored(_) | Self::Listed { .. } => false,
            Self::Added { name, .. } if name == column => true,
            Self::Selected { inner, rows } => inner.is_added(column, rows.get(row)),
            Self::Joined { parts, starts } => {
                let part = part_of(starts, row);
                parts[part].is_added(column, row - starts[part])
            }
            Self::Added { inner, .. } | Self::Cast { inner, .. } => inner.is_added(column, row),
        }
    }

    /// Of several, the first part's.
    pub(super) fn context(&self) -> &Context {
        match self {
            Self::Stored(table) => &table.context,
            Self::Listed { context, .. } => context,
            Self::Joined { parts, .. } => parts[0].context(),
            Self::Selected { inner, .. } | Self::Added { inner, .. } | Self::Cast { inner, .. } => {
                inner.context()
            }
        }
    }

    /// The first row of each run of rows that lie in one shard, then the number of rows.
    pub(super) fn shard_starts(&self) -> Vec<usize> {
        match self {
            Self::Stored(table) => table.starts.clone(),
            Self::Listed { len, .. } => (0..=*len).collect(),
            Self::Selected { inner, rows: Selection::Range(range) } => {
                let starts = inner.shard_starts().into_iter();
                starts.map(|start| start.clamp(range.start, range.end) - range.start).collect()
            }
            Self::Selected { inner, rows: Selection::Rows(rows) } => {
                let inner = inner.shard_starts();
                let is_first = |row: &usize| {
                    *row == 0 || part_of(&inner, rows[row - 1]) != part_of(&inner, rows[*row])
                };
                (0..rows.len()).filter(is_first).chain([rows.len()]).collect()
            }
            Self::Joined { parts, starts } => {
                let parts = parts.iter().zip(starts);
                parts
                    .flat_map(|(part, first)| {
                        part.shard_starts().into_iter().map(move |start| first + start)
                    })
                    .collect()
            }
            Self::Added { inner, .. } | Self::Cast { inner, .. } => inner.shard_starts(),
        }
    }
}
