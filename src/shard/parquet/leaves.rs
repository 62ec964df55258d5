//! Which of a Parquet file's leaves hold the bytes of cells.

use std::ops::Range;

use arrow::datatypes::{DataType, Field, Schema};

use crate::value::{is_cell, list_item};

/// The `bytes` field of a `struct<bytes, path>`.
#[derive(Clone, Debug)]
pub(super) struct BlobLeaf {
    /// Its place among all the leaves of the file.
    pub(super) index: usize,
    /// The struct fields that lead from the column to the cell. Lists take no step.
    pub(super) route: Vec<String>,
    /// Whether a cell can lack its bytes.
    pub(super) is_nullable: bool,
}

/// The leaves of one top-level column.
#[derive(Clone, Debug)]
pub(super) struct ColumnLeaves {
    pub(super) all: Range<usize>,
    pub(super) blobs: Vec<BlobLeaf>,
}

pub(super) fn of_schema(schema: &Schema) -> Vec<ColumnLeaves> {
    let mut next = 0;
    let columns = schema.fields().iter().map(|field| {
        let (first, mut blobs) = (next, Vec::new());
        find(field, next, &mut Vec::new(), &mut blobs);
        next += count(field.data_type());
        ColumnLeaves { all: first..next, blobs }
    });
    columns.collect()
}

fn count(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| count(field.data_type())).sum(),
        DataType::Map(entries, _) => count(entries.data_type()),
        other => list_item(other).map_or(1, |item| count(item.data_type())),
    }
}

fn find(field: &Field, mut index: usize, route: &mut Vec<String>, found: &mut Vec<BlobLeaf>) {
    if let Some(item) = list_item(field.data_type()) {
        return find(item, index, route, found);
    }
    let DataType::Struct(children) = field.data_type() else { return };
    for child in children {
        if is_cell(field.data_type()) && child.name() == "bytes" {
            found.push(BlobLeaf { index, route: route.clone(), is_nullable: child.is_nullable() });
        }
        route.push(child.name().clone());
        find(child, index, route, found);
        route.pop();
        index += count(child.data_type());
    }
}
