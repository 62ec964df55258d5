//! Which of a Parquet file's leaves hold the bytes of cells.
//!
//! Parquet stores each primitive field of a nested column on its own, as a leaf. Leaves are numbered
//! depth first through the whole schema, so their indexes follow from the Arrow types.

use std::ops::Range;

use arrow::datatypes::{DataType, Field, Schema};

use crate::value::{is_cell, list_item};

/// The `bytes` field of a `struct<bytes, path>`.
#[derive(Clone, Debug)]
pub(super) struct BlobLeaf {
    /// Its index among all the leaves of the file.
    pub(super) index: usize,
    /// The names of the struct fields that lead from the column to the cell. Lists add none.
    pub(super) field_path: Vec<String>,
    /// Whether a cell can lack its bytes.
    pub(super) is_nullable: bool,
}

/// The leaves of one top-level column.
#[derive(Clone, Debug)]
pub(super) struct ColumnLeaves {
    pub(super) all: Range<usize>,
    pub(super) blobs: Vec<BlobLeaf>,
}

impl ColumnLeaves {
    /// The indexes of the leaves that are not blob leaves.
    pub(super) fn plain(&self) -> impl Iterator<Item = usize> {
        self.all
            .clone()
            .filter(|leaf| self.blobs.binary_search_by_key(leaf, |blob| blob.index).is_err())
    }
}

pub(super) fn of_schema(schema: &Schema) -> Vec<ColumnLeaves> {
    let mut columns = Vec::with_capacity(schema.fields().len());
    let mut first = 0;
    for field in schema.fields() {
        let mut blobs = Vec::new();
        find_blob_leaves(field, first, &mut Vec::new(), &mut blobs);
        let end = first + count_leaves(field.data_type());
        columns.push(ColumnLeaves { all: first..end, blobs });
        first = end;
    }
    columns
}

fn count_leaves(data_type: &DataType) -> usize {
    leaf_types(data_type).len()
}

/// The Arrow type of each leaf of a column, in order.
pub(super) fn leaf_types(data_type: &DataType) -> Vec<&DataType> {
    if let Some(item) = list_item(data_type) {
        return leaf_types(item.data_type());
    }
    match data_type {
        DataType::Struct(fields) => {
            fields.iter().flat_map(|field| leaf_types(field.data_type())).collect()
        }
        DataType::Map(entries, _) => leaf_types(entries.data_type()),
        leaf => vec![leaf],
    }
}

/// `index` is that of the field's first leaf.
fn find_blob_leaves(
    field: &Field,
    mut index: usize,
    field_path: &mut Vec<String>,
    found: &mut Vec<BlobLeaf>,
) {
    if let Some(item) = list_item(field.data_type()) {
        return find_blob_leaves(item, index, field_path, found);
    }
    let DataType::Struct(children) = field.data_type() else { return };
    for child in children {
        if is_cell(field.data_type()) && child.name() == "bytes" {
            let is_nullable = child.is_nullable();
            found.push(BlobLeaf { index, field_path: field_path.clone(), is_nullable });
        }
        field_path.push(child.name().clone());
        find_blob_leaves(child, index, field_path, found);
        field_path.pop();
        index += count_leaves(child.data_type());
    }
}
