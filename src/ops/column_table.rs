//! Adding the columns of a table, or of another dataset, to a stored dataset.
//!
//! A CSV, JSON or Parquet table is read as `build` reads one, but no name in its header is special.
//! Text that is to have a type of the dataset's is kept as text here, and cast by the writer. A path
//! in the table counts from the table's folder.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;

use crate::base::Result;
use crate::blob::{Blob, has_extension};
use crate::dataset::{Dataset, OpenOptions};
use crate::feature::{FeatureType, Features};
use crate::layout::{is_pattern, is_text_table_name};
use crate::metadata::{ColumnType, LeafBudget, MetadataOptions, MetadataTable, combine_column};
use crate::storage::{Context, FileOrFolder};
use crate::write::{ColumnOptions, ColumnTarget, ColumnWriter, ColumnsReport};

/// Adds the columns of `table` to the dataset at `path`.
pub(crate) fn add_table(
    path: &str,
    table: &str,
    reading: &MetadataOptions,
    options: ColumnOptions,
) -> Result<ColumnsReport> {
    reading.check()?;
    let context = options.context.clone();
    let target = ColumnTarget::take(path, &context)?;
    let mut declared = Features::new();
    for (name, kind) in &reading.columns {
        if let Some(builtin) = kind.builtin() {
            declared.insert(name, builtin.feature());
        }
    }
    if !is_pattern(table, None, &context)?
        && let FileOrFolder::File { blob, name, folder } = context.find(table)?
        && (is_text_table_name(&name) || has_extension(&name, &["parquet"]))
    {
        let known = target.known_features(&options.clone().with_features(declared.clone()))?;
        let (found, batch) = read_table(&name, &blob, reading, &known, &context)?;
        for name in reading.columns.keys() {
            if declared.get(name).is_none() && options.key.as_ref() != Some(name) {
                declared.insert(name, found.find(name)?.1.clone());
            }
        }
        let mut writer = ColumnWriter::new(target, &found, &options.with_features(declared))?;
        let written = writer.write_batch(&batch, Some(&context.rooted(folder)));
        written.map_err(|error| error.in_file(&name))?;
        return writer.finish();
    }
    let source = Dataset::open_with(table, &OpenOptions::new().with_context(context))?;
    let mut writer =
        ColumnWriter::new(target, source.features(), &options.with_features(declared))?;
    writer.write_dataset(&source)?;
    writer.finish()
}

/// `known` are the types that some columns are to have.
fn read_table(
    name: &str,
    file: &Blob,
    reading: &MetadataOptions,
    known: &Features,
    context: &Context,
) -> Result<(Features, RecordBatch)> {
    let mut reading = MetadataOptions { is_plain: true, ..reading.clone() };
    reading.columns.retain(|_, kind| kind.builtin().is_none());
    // `007` must not become a number on its way to a column of text.
    if is_text_table_name(name) {
        for (column, _) in known.iter().filter(|(_, feature)| is_spelled_as_text(feature)) {
            reading.columns.entry(column.to_owned()).or_insert(ColumnType::Text);
        }
    }
    let mut notes = Vec::new();
    let tables = [MetadataTable::read(name, file, None, &reading, context, &mut notes)?];
    let mut budget = LeafBudget::new(context.limits());
    let mut found = Features::new();
    let mut columns = Vec::new();
    for heading in tables[0].headings() {
        let column = combine_column(&tables, &heading.name, &reading, &mut budget, &mut notes)?;
        found.insert(&heading.name, column.feature);
        columns.push(column.values);
    }
    for note in notes {
        tracing::warn!("{note}");
    }
    let fields = found.iter().zip(&columns).map(|((name, feature), values)| {
        feature.field(name).with_data_type(values.data_type().clone())
    });
    let schema = arrow::datatypes::Schema::new(fields.collect::<Vec<_>>());
    Ok((found, RecordBatch::try_new(schema.into(), columns)?))
}

fn is_spelled_as_text(feature: &FeatureType) -> bool {
    match feature {
        FeatureType::Value(_) => {
            matches!(feature.data_type(), DataType::Utf8 | DataType::LargeUtf8)
        }
        FeatureType::ClassLabel(_) | FeatureType::File(_) => true,
        _ => false,
    }
}
