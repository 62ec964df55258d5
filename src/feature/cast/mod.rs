//! Casting and embedding whole columns and batches, with features nested at any depth.
//!
//! Both are one walk, `convert`, down a [`FeatureType`] and an Arrow column together. They differ
//! only in what happens to the links in a column of files. Any leaf may come back in several
//! chunks, since an array holds under 2 GiB. A struct is then cut wherever one of its fields was,
//! and `list` cuts a list between its rows.

mod list;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StructArray, new_empty_array,
    new_null_array,
};
use arrow::compute::can_cast_types;
use arrow::datatypes::{DataType, Field};

use super::binary::{self, is_binary, is_text};
use super::chunks::{map_chunks, ranges_between};
use super::exact_cast::exact_cast;
use super::json_cast::{holds_json, to_json_text};
use super::lists::list_parts;
use super::storage::in_field;
use super::{FeatureType, Features, FileFeature, dtype};
use crate::base::{Error, Result};
use crate::storage::Context;

/// What to do with the links in a column of files, after it has been cast.
#[derive(Clone, Copy)]
enum Links<'a> {
    Keep,
    Embed(&'a Context),
}

/// What the members of a [`Features`] are, which decides how an error names one.
#[derive(Clone, Copy)]
enum Members {
    BatchColumns,
    StructFields,
}

impl Members {
    fn locate_error(self, error: Error, name: &str) -> Error {
        match self {
            Self::BatchColumns => error.in_column(name),
            Self::StructFields => error.during(format_args!("field {name:?}")),
        }
    }
}

impl FeatureType {
    /// Casts a column to this type, in chunks of under 2 GiB. There is at least one chunk.
    ///
    /// A value that would change, such as 1.5 to an integer, is an error. `field` gives the
    /// column's name and extension type.
    pub fn cast(&self, field: &Field, column: &dyn Array) -> Result<Vec<ArrayRef>> {
        self.convert(field, column, Links::Keep).map_err(|error| in_field(error, field))
    }

    /// Casts a column, and reads each linked file in it into its cell.
    pub fn embed(
        &self,
        field: &Field,
        column: &dyn Array,
        context: &Context,
    ) -> Result<Vec<ArrayRef>> {
        self.convert(field, column, Links::Embed(context)).map_err(|error| in_field(error, field))
    }

    /// [`cast`](Self::cast) for a column that comes in chunks.
    #[doc(hidden)]
    pub fn cast_chunks(&self, field: &Field, chunks: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        map_chunks(chunks, |chunk| self.cast(field, chunk))
    }

    /// [`embed`](Self::embed) for a column that comes in chunks.
    #[doc(hidden)]
    pub fn embed_chunks(
        &self,
        field: &Field,
        chunks: &[ArrayRef],
        context: &Context,
    ) -> Result<Vec<ArrayRef>> {
        map_chunks(chunks, |chunk| self.embed(field, chunk, context))
    }

    /// Gives the error that casting any column of this field's type would give.
    pub(crate) fn check_cast(&self, field: &Field) -> Result<()> {
        self.cast(field, &new_empty_array(field.data_type()))?;
        Ok(())
    }

    fn convert(&self, field: &Field, column: &dyn Array, links: Links) -> Result<Vec<ArrayRef>> {
        let from = column.data_type();
        if from.is_null() {
            return Ok(vec![new_null_array(&self.data_type(), column.len())]);
        }
        match self {
            Self::File(file) => convert_files(file, field, column, links).map(into_array_refs),
            Self::Foreign(_) if self.is_json() && !holds_json(field) => {
                self.convert_values(&to_json_text(field, column)?, &DataType::Utf8)
            }
            Self::Foreign(foreign) => foreign.storage.convert(field, column, links),
            Self::Struct(fields) => {
                let rows = column.as_struct_opt().ok_or_else(|| self.cannot_cast(from))?;
                fields.convert(rows, links, Members::StructFields).map(into_array_refs)
            }
            Self::List(list) => {
                let (item, _) = list_parts(from).ok_or_else(|| self.cannot_cast(from))?;
                list.convert(item, column, links)
            }
            Self::ClassLabel(_) if from.is_nested() => Err(self.cannot_cast(from)),
            Self::ClassLabel(label) => Ok(vec![label.cast(column)?]),
            Self::Value(value) => self.convert_values(column, &value.data_type),
        }
    }

    /// Casts to a plain Arrow type, which is this type's own.
    fn convert_values(&self, column: &dyn Array, to: &DataType) -> Result<Vec<ArrayRef>> {
        let from = column.data_type();
        if from == to {
            return Ok(vec![column.slice(0, column.len())]);
        }
        if matches!(to, DataType::Binary | DataType::Utf8) && (is_text(from) || is_binary(from)) {
            let chunks = binary::narrow([(column, to.clone())])?;
            return Ok(chunks.into_iter().flat_map(|chunk| chunk.columns).collect());
        }
        if !can_cast_types(from, to) || from.is_nested() != to.is_nested() {
            return Err(self.cannot_cast(from));
        }
        Ok(vec![exact_cast(column, to)?])
    }

    fn cannot_cast(&self, from: &DataType) -> Error {
        Error::invalid(format!("cannot cast {} to {self}", dtype::describe(from)))
    }
}

/// Casts a column to the cells of a feature, and embeds their links if that is asked for.
fn convert_files(
    feature: &FileFeature,
    field: &Field,
    column: &dyn Array,
    links: Links,
) -> Result<Vec<StructArray>> {
    // The caller names the column in an error, since this field may be only a part of one.
    let chunks = feature.cast(&field.clone().with_name(""), column)?;
    match links {
        Links::Keep => Ok(chunks),
        Links::Embed(context) => map_chunks(chunks, |cells| feature.embed(&cells, context)),
    }
}

fn into_array_refs(chunks: Vec<StructArray>) -> Vec<ArrayRef> {
    chunks.into_iter().map(|chunk| Arc::new(chunk) as ArrayRef).collect()
}

impl Features {
    /// Casts a batch's columns to these features, by name. A missing column is all null.
    ///
    /// The result is several batches if a column holds over 2 GiB.
    pub fn cast_batch(&self, batch: &RecordBatch) -> Result<Vec<RecordBatch>> {
        self.convert_batch(batch, Links::Keep)
    }

    /// Casts a batch, and reads each linked file in it into its cell.
    pub fn embed_batch(&self, batch: &RecordBatch, context: &Context) -> Result<Vec<RecordBatch>> {
        self.convert_batch(batch, Links::Embed(context))
    }

    fn convert_batch(&self, batch: &RecordBatch, links: Links) -> Result<Vec<RecordBatch>> {
        let schema = self.arrow_schema();
        let mut batches = Vec::new();
        for chunk in self.convert(&batch.clone().into(), links, Members::BatchColumns)? {
            let options = RecordBatchOptions::new().with_row_count(Some(chunk.len()));
            let (_, columns, _) = chunk.into_parts();
            batches.push(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?);
        }
        Ok(batches)
    }

    fn convert(
        &self,
        rows: &StructArray,
        links: Links,
        members: Members,
    ) -> Result<Vec<StructArray>> {
        if let Some(extra) = rows.fields().iter().find(|field| self.get(field.name()).is_none()) {
            let error = Error::invalid("the features do not list it");
            return Err(members.locate_error(error, extra.name()));
        }
        // What lies under a null struct is arbitrary. Flattening makes it null too, so that it is
        // neither opened nor encoded.
        let (fields, children) = rows.flatten();
        let mut given = HashMap::with_capacity(fields.len());
        for (field, child) in fields.iter().zip(&children) {
            given.entry(field.name().as_str()).or_insert((field, child));
        }
        let mut columns = Vec::new();
        for (name, feature) in self.iter() {
            let chunks = match given.get(name) {
                Some(&(field, child)) => feature
                    .convert(field, child, links)
                    .map_err(|error| members.locate_error(error, name))?,
                None => vec![new_null_array(&feature.data_type(), rows.len())],
            };
            columns.push(chunks);
        }
        self.join_columns(&columns, rows)
    }

    /// Makes structs with the nulls of `original`, cut wherever a chunk of any column ends.
    fn join_columns(
        &self,
        columns: &[Vec<ArrayRef>],
        original: &StructArray,
    ) -> Result<Vec<StructArray>> {
        let mut cuts = Vec::new();
        for chunks in columns {
            let mut start = 0;
            for chunk in chunks {
                cuts.push(start);
                start += chunk.len();
            }
        }
        let mut structs = Vec::new();
        for rows in ranges_between(cuts, original.len()) {
            let parts = columns.iter().filter_map(|chunks| slice_chunks(chunks, &rows)).collect();
            let nulls = original.nulls().map(|nulls| nulls.slice(rows.start, rows.len()));
            structs.push(StructArray::try_new_with_length(
                self.fields(),
                parts,
                nulls,
                rows.len(),
            )?);
        }
        Ok(structs)
    }
}

/// These rows of a column in chunks. They must lie within one chunk.
fn slice_chunks(chunks: &[ArrayRef], rows: &Range<usize>) -> Option<ArrayRef> {
    let mut start = 0;
    for chunk in chunks {
        let end = start + chunk.len();
        if rows.end <= end {
            return Some(chunk.slice(rows.start - start, rows.len()));
        }
        start = end;
    }
    None
}
