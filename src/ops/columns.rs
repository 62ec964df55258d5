//! Adding, removing and renaming the columns of a stored dataset.
//!
//! Each job appends to the dataset's shards, and leaves their old bytes as they are.

use std::path::Path;

use arrow::array::RecordBatchReader;

use crate::base::Result;
use crate::feature::Features;
use crate::shard::ColumnChange;
use crate::storage::Context;
use crate::write::{ColumnOptions, ColumnTarget, ColumnWriter, ColumnsReport};

/// Adds columns to the dataset that reelset wrote to `path`, without rewriting those that it has.
///
/// The values are in the order of a split's rows, or are joined on a key. Every other row is null in
/// a new column. A dataset that is open goes on showing the columns that it had.
///
/// ```
/// use std::sync::Arc;
///
/// use reelset::arrow::array::{ArrayRef, RecordBatch, RecordBatchIterator, StringArray};
/// use reelset::{BuildOptions, ColumnOptions, Dataset};
///
/// # let folder = tempfile::tempdir()?;
/// # let (path, clips) = (folder.path(), concat!(env!("CARGO_MANIFEST_DIR"), "/data/clips/pattern"));
/// # reelset::build(clips, path, &BuildOptions::new())?;
/// let captions: ArrayRef = Arc::new(StringArray::from(vec!["bars", "a counter", "a gradient"]));
/// let batch = RecordBatch::try_from_iter([("caption", captions)])?;
/// let batches = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
/// reelset::add_columns(path, batches, &ColumnOptions::new())?;
///
/// assert_eq!(Dataset::open(path)?.value(1, "caption")?.as_str(), Some("a counter"));
/// # Ok::<(), reelset::Error>(())
/// ```
pub fn add_columns(
    path: impl AsRef<Path>,
    columns: impl RecordBatchReader,
    options: &ColumnOptions,
) -> Result<ColumnsReport> {
    let found = Features::from_arrow_schema(&columns.schema())?;
    let target = ColumnTarget::take(path, &options.context)?;
    let mut writer = ColumnWriter::new(target, &found, options)?;
    for batch in columns {
        writer.write_batch(&batch?, None)?;
    }
    writer.finish()
}

/// Removes columns from every split. Their bytes stay in the shards until those are written again.
pub fn remove_columns(
    path: impl AsRef<Path>,
    names: impl IntoIterator<Item = impl Into<String>>,
    context: &Context,
) -> Result<()> {
    let names = names.into_iter().map(Into::into).collect();
    ColumnTarget::take(path, context)?.change(&ColumnChange::Remove(names))
}

/// Gives a column another name in every split.
pub fn rename_column(
    path: impl AsRef<Path>,
    old: &str,
    new: &str,
    context: &Context,
) -> Result<()> {
    let change = ColumnChange::Rename { old: old.to_owned(), new: new.to_owned() };
    ColumnTarget::take(path, context)?.change(&change)
}
