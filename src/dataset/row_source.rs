//! What a dataset's rows are made of: shards or memory, under any number of lazy steps.
//!
//! A [`RowSource`] is a tree. Its leaves hold rows, and each other node is a step: a selection, a
//! concatenation, or changes to columns. A read goes down the tree, and each step renumbers its rows
//! or answers for its own columns. A source does not know its features; the `Dataset` above it does.
//!
//! A step merges with one of its kind right under it, which keeps most trees shallow. Steps of
//! different kinds can still stack to any depth, so nothing here recurses, not even a drop.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Field;
use indexmap::IndexMap;

use super::array_cast::{ArrayCast, ValuePlace};
use super::selection::Selection;
use super::steps::{EpisodeRows, Steps};
use super::unify::renumber_classes;
use crate::base::Result;
use crate::feature::FeatureType;
use crate::layout::DeferredRows;
use crate::shard::{ColumnSlice, FileNames, ShardSet, part_of, row_starts, split_rows};
use crate::storage::Context;
use crate::value::Value;

/// Merging copies a step's parts, columns or casts. Past this many, a new step begins instead.
const MAX_MERGED: usize = 256;

pub(super) enum RowSource {
    /// The rows of Parquet or Arrow shards.
    Stored(ShardSet),
    /// The rows of a folder of plain files, by column. Any other column is `deferred`. A table in
    /// memory lists no column, and has them all in the step above.
    Listed {
        columns: IndexMap<String, Vec<Value>>,
        deferred: Option<DeferredRows>,
        len: usize,
        context: Context,
    },
    /// The tables of a LeRobot dataset, with the columns that `steps` makes.
    Steps { inner: Arc<RowSource>, steps: Arc<Steps> },
    /// The episodes of a LeRobot dataset.
    Episodes(EpisodeRows),
    /// Some rows of `inner`, in any order.
    Selected { inner: Arc<RowSource>, rows: Selection },
    /// The rows of each part in turn. `starts` has the first row of each, then the number of rows.
    Joined { parts: Vec<Arc<RowSource>>, starts: Vec<usize> },
    /// `inner` with columns added, replaced, renamed or cast.
    Edited { inner: Arc<RowSource>, columns: ColumnEdits },
}

type ColumnEdits = IndexMap<Arc<str>, Arc<ColumnEdit>>;

/// What a step does to one column.
#[derive(Clone, Default)]
pub(super) struct ColumnEdit {
    /// Without these, the values are those of the inner source.
    values: Option<Arc<MemoryColumn>>,
    /// The column's name in the inner source, if it has another one there.
    inner_name: Option<Arc<str>>,
    /// Each in turn.
    casts: Vec<Arc<ColumnCast>>,
}

pub(super) enum ColumnCast {
    /// To a type, with the numbers of classes as they are.
    Values { from: Field, to: FeatureType },
    /// To the numbers that the same class names have in `to`. The Arrow type stays.
    Classes { from: FeatureType, to: FeatureType },
    /// From the cells of an `Array` to their values.
    Arrays(Box<ArrayCast>),
}

/// Where one value comes from.
pub(super) struct ValueOrigin<'a> {
    /// Shards, a listing, or the step that added the column.
    pub(super) source: &'a RowSource,
    pub(super) row: usize,
    pub(super) column: &'a str,
}

struct MemoryColumn {
    chunks: Vec<ArrayRef>,
    starts: Vec<usize>,
}

/// What a read has yet to do.
enum ReadTask<'a> {
    Read(&'a RowSource, &'a str, Range<usize>),
    /// Casts the slices from this index on, whose first value has this place.
    Cast(&'a ColumnEdit, usize, ValuePlace<'a>),
}

impl RowSource {
    /// The rows of each source in turn. Each comes with its number of rows.
    pub(super) fn joined(sources: Vec<(Arc<Self>, usize)>) -> Result<Self> {
        let mut parts = Vec::new();
        let mut lengths = Vec::new();
        for (source, len) in sources {
            if let Self::Joined { parts: inner, starts } = &*source
                && parts.len() + inner.len() <= MAX_MERGED
            {
                parts.extend_from_slice(inner);
                lengths.extend(starts.windows(2).map(|pair| pair[1] - pair[0]));
            } else {
                parts.push(source);
                lengths.push(len);
            }
        }
        Ok(Self::Joined { parts, starts: row_starts(lengths)? })
    }

    /// This source with a column from memory.
    pub(super) fn with_values(self: &Arc<Self>, name: &str, chunks: Vec<ArrayRef>) -> Result<Self> {
        let starts = row_starts(chunks.iter().map(|chunk| chunk.len()))?;
        let values = Some(Arc::new(MemoryColumn { chunks, starts }));
        Ok(self.edited(name, |edit| *edit = ColumnEdit { values, ..ColumnEdit::default() }))
    }

    /// This source with a column as another type.
    pub(super) fn with_cast(self: &Arc<Self>, name: &str, cast: ColumnCast) -> Self {
        self.edited(name, |edit| edit.casts.push(Arc::new(cast)))
    }

    /// This source with the column `old` under the name `new`.
    pub(super) fn with_name(self: &Arc<Self>, old: &str, new: &str) -> Self {
        let (inner, mut columns) = self.edits_to_extend(old);
        let mut edit = columns.swap_remove(old).unwrap_or_default();
        Arc::make_mut(&mut edit).inner_name.get_or_insert_with(|| old.into());
        columns.insert(new.into(), edit);
        Self::Edited { inner, columns }
    }

    fn edited(self: &Arc<Self>, name: &str, change: impl FnOnce(&mut ColumnEdit)) -> Self {
        let (inner, mut columns) = self.edits_to_extend(name);
        change(Arc::make_mut(columns.entry(name.into()).or_default()));
        Self::Edited { inner, columns }
    }

    /// The parts of the step that takes the next edit of a column: this one, or a new one above it.
    fn edits_to_extend(self: &Arc<Self>, name: &str) -> (Arc<Self>, ColumnEdits) {
        match &**self {
            Self::Edited { inner, columns }
                if columns.len() < MAX_MERGED
                    && columns.get(name).is_none_or(|edit| edit.casts.len() < MAX_MERGED) =>
            {
                (inner.clone(), columns.clone())
            }
            _ => (self.clone(), IndexMap::new()),
        }
    }

    /// Appends rows of a column, which the caller has checked to exist.
    pub(super) fn read(
        &self,
        column: &str,
        rows: Range<usize>,
        names: FileNames,
        out: &mut Vec<ColumnSlice>,
    ) -> Result<()> {
        let mut later = Vec::new();
        self.read_first_run(column, rows, names, out, &mut later)?;
        while let Some(task) = later.pop() {
            match task {
                ReadTask::Read(source, column, rows) => {
                    source.read_first_run(column, rows, names, out, &mut later)?;
                }
                ReadTask::Cast(edit, first, start) => {
                    for cast in &edit.casts {
                        let mut place = start;
                        for slice in out.split_off(first) {
                            match &**cast {
                                ColumnCast::Arrays(arrays) => {
                                    let len = slice.len();
                                    arrays.apply(slice, place, out)?;
                                    place.row += len;
                                }
                                ColumnCast::Values { from, to } => slice.cast(from, to, out)?,
                                ColumnCast::Classes { from, to } => {
                                    out.push(renumber_classes(slice, from, to)?);
                                }
                            }
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Goes down to where the first of `rows` lie together, and reads those. What each step has left
    /// to do goes on top of `later`.
    fn read_first_run<'a>(
        &'a self,
        mut column: &'a str,
        mut rows: Range<usize>,
        names: FileNames,
        out: &mut Vec<ColumnSlice>,
        later: &mut Vec<ReadTask<'a>>,
    ) -> Result<()> {
        let mut source = self;
        while !rows.is_empty() {
            let (inner, run) = match source {
                Self::Stored(shards) => return shards.read(column, rows, names, out),
                Self::Listed { columns, deferred, context, .. } => {
                    out.push(ColumnSlice::Values(match deferred {
                        Some(deferred) if !columns.contains_key(column) => {
                            deferred.sidecars.read(column, &deferred.rows[rows], context)?
                        }
                        _ => columns[column][rows].to_vec(),
                    }));
                    break;
                }
                Self::Steps { steps, .. } if steps.makes(column) => {
                    out.push(steps.make(column, rows)?);
                    break;
                }
                Self::Steps { inner, .. } => (inner, rows.clone()),
                Self::Episodes(episodes) => {
                    out.push(episodes.read(column, rows)?);
                    break;
                }
                Self::Selected { inner, rows: selected } => {
                    (inner, selected.first_run(rows.clone()))
                }
                Self::Joined { parts, starts } => {
                    let part = part_of(starts, rows.start);
                    let end = rows.end.min(starts[part + 1]);
                    (&parts[part], rows.start - starts[part]..end - starts[part])
                }
                Self::Edited { inner, columns } => {
                    if let Some(edit) = columns.get(column) {
                        let start = ValuePlace { source, column, row: rows.start };
                        later.push(ReadTask::Cast(edit, out.len(), start));
                        if let Some(values) = &edit.values {
                            values.read(rows, out);
                            break;
                        }
                        column = edit.inner_name.as_deref().unwrap_or(column);
                    }
                    (inner, rows.clone())
                }
            };
            if run.len() < rows.len() {
                later.push(ReadTask::Read(source, column, rows.start + run.len()..rows.end));
            }
            source = inner;
            rows = run;
        }
        Ok(())
    }

    /// The shards or listing that a row comes from, and its index there.
    pub(super) fn origin(&self, row: usize) -> (&Self, usize) {
        let (source, row, _) = self.descend(row, None);
        (source, row)
    }

    pub(super) fn value_origin<'a>(&'a self, row: usize, column: &'a str) -> ValueOrigin<'a> {
        let (source, row, name) = self.descend(row, Some(column));
        ValueOrigin { source, row, column: name.unwrap_or(column) }
    }

    /// Follows a row down the steps, and with it a column and its name.
    fn descend<'a>(
        &'a self,
        mut row: usize,
        mut column: Option<&'a str>,
    ) -> (&'a Self, usize, Option<&'a str>) {
        let mut source = self;
        loop {
            match source {
                Self::Stored(_) | Self::Listed { .. } | Self::Episodes(_) => {
                    return (source, row, column);
                }
                Self::Steps { steps, .. } if column.is_some_and(|column| steps.makes(column)) => {
                    return (source, row, column);
                }
                Self::Steps { inner, .. } => source = inner,
                Self::Selected { inner, rows } => {
                    row = rows.get(row);
                    source = inner;
                }
                Self::Joined { parts, starts } => {
                    let part = part_of(starts, row);
                    row -= starts[part];
                    source = &parts[part];
                }
                Self::Edited { inner, columns } => {
                    if let Some(edit) = column.and_then(|column| columns.get(column)) {
                        if edit.values.is_some() {
                            return (source, row, column);
                        }
                        column = edit.inner_name.as_deref().or(column);
                    }
                    source = inner;
                }
            }
        }
    }

    /// The context in which links open. Joined sources give that of their first part.
    pub(super) fn context(&self) -> &Context {
        let mut source = self;
        loop {
            match source {
                Self::Stored(shards) => return &shards.context,
                Self::Listed { context, .. } => return context,
                Self::Episodes(episodes) => return episodes.steps.context(),
                step => source = &step.inner()[0],
            }
        }
    }

    /// The sources right under this one.
    pub(super) fn inner(&self) -> &[Arc<Self>] {
        match self {
            Self::Stored(_) | Self::Listed { .. } | Self::Episodes(_) => &[],
            Self::Joined { parts, .. } => parts,
            Self::Steps { inner, .. }
            | Self::Selected { inner, .. }
            | Self::Edited { inner, .. } => std::slice::from_ref(inner),
        }
    }

    /// Moves the sources right under this one to `taken`, which leaves it fit only to be dropped.
    fn take_inner(&mut self, taken: &mut Vec<Arc<Self>>) {
        match self {
            Self::Stored(_) | Self::Listed { .. } | Self::Episodes(_) => {}
            Self::Joined { parts, .. } => taken.append(parts),
            Self::Steps { inner, .. }
            | Self::Selected { inner, .. }
            | Self::Edited { inner, .. } => {
                if !inner.inner().is_empty() {
                    let nothing = Self::Joined { parts: Vec::new(), starts: Vec::new() };
                    taken.push(std::mem::replace(inner, Arc::new(nothing)));
                }
            }
        }
    }
}

impl Drop for RowSource {
    fn drop(&mut self) {
        let mut pending = Vec::new();
        self.take_inner(&mut pending);
        while let Some(source) = pending.pop() {
            if let Some(mut source) = Arc::into_inner(source) {
                source.take_inner(&mut pending);
            }
        }
    }
}

impl MemoryColumn {
    fn read(&self, rows: Range<usize>, out: &mut Vec<ColumnSlice>) {
        for (chunk, rows) in split_rows(&self.starts, rows) {
            out.push(ColumnSlice::Arrow(self.chunks[chunk].slice(rows.start, rows.len())));
        }
    }
}
