//! A dataset over Arrow batches that are in memory, or mapped into it.
//!
//! The batches' arrays become the dataset's columns as they are, so no file is copied. A column of
//! another Arrow type than its feature's is cast as its rows are read.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use indexmap::IndexMap;
use xxhash_rust::xxh3::Xxh3;

use super::row_source::{ColumnCast, RowSource};
use super::rows::Dataset;
use crate::base::{Error, Result};
use crate::feature::Features;
use crate::shard::Fingerprint;
use crate::storage::Context;
use crate::value::Value;

impl Dataset {
    /// The rows of `batches`, which all have `schema`. Their links open in `context`.
    #[doc(hidden)]
    pub fn of_batches(
        schema: &Schema,
        batches: &[RecordBatch],
        features: Features,
        context: Context,
    ) -> Result<Self> {
        let len = batches.iter().map(RecordBatch::num_rows).sum();
        let cancel = context.cancel().clone();
        let mut source =
            Arc::new(RowSource::Listed { columns: IndexMap::new(), deferred: None, len, context });
        let mut hasher = Xxh3::with_seed(len as u64);
        for (name, feature) in features.iter() {
            let Some((index, field)) = schema.column_with_name(name) else {
                return Err(Error::invalid("the table lacks it").in_column(name));
            };
            let chunks: Vec<ArrayRef> =
                batches.iter().map(|batch| batch.column(index).clone()).collect();
            // Lists of numbers, such as embeddings, are too costly to hash.
            let is_list =
                field.data_type().is_nested() && !matches!(field.data_type(), DataType::Struct(_));
            if !is_list || feature.has_cells() {
                for chunk in &chunks {
                    cancel.check()?;
                    for row in 0..chunk.len() {
                        hash_value(&Value::from_arrow(chunk, row)?, &mut hasher);
                    }
                }
            }
            source = Arc::new(source.with_values(name, chunks)?);
            if *field.data_type() != feature.data_type() {
                feature.check_cast(field)?;
                let cast = ColumnCast::Values { from: field.clone(), to: feature.clone() };
                source = Arc::new(source.with_cast(name, cast));
            }
        }
        let fingerprint = Fingerprint::new(hasher.digest());
        Ok(Self { source, features: Arc::new(features), len, fingerprint, origin: None })
    }
}

/// A file counts by its size and its path, so that its bytes stay unread.
fn hash_value(value: &Value, hasher: &mut Xxh3) {
    hasher.update(&value.size().to_le_bytes());
    match value {
        Value::Bool(flag) => hasher.update(&[u8::from(*flag)]),
        Value::Int(number) => hasher.update(&number.to_le_bytes()),
        Value::UInt(number) => hasher.update(&number.to_le_bytes()),
        Value::Float(number) => hasher.update(&number.to_le_bytes()),
        Value::Text(text) => hasher.update(text.as_bytes()),
        Value::Cell(cell) => hasher.update(cell.path().unwrap_or_default().as_bytes()),
        Value::List(items) => items.iter().for_each(|item| hash_value(item, hasher)),
        Value::Struct(fields) => fields.iter().for_each(|(_, field)| hash_value(field, hasher)),
        _ => {}
    }
}
