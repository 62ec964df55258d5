//! Shreds a nested value into the entries of one blob leaf.
//!
//! Parquet keeps a value's shape as two levels for each entry. The definition level counts the
//! nullable fields and lists on the way to the leaf that are present. The repetition level is the
//! depth of the list in which the entry starts a new item, or 0 if it starts a row.

use arrow::datatypes::{DataType, Field};

use super::LENGTH_BYTES;
use crate::blob::Blob;
use crate::value::{Value, list_item};

/// The levels of one or more rows, a pair for each entry.
#[derive(Debug, Default)]
pub(super) struct LeafLevels {
    pub(super) repetition: Vec<i16>,
    pub(super) definition: Vec<i16>,
}

/// What one row puts into a leaf.
#[derive(Debug, Default)]
pub(super) struct LeafEntries {
    pub(super) levels: LeafLevels,
    /// The values of the entries that have bytes.
    pub(super) blobs: Vec<Blob>,
}

/// The levels that an entry gets if the value ends at this point of the walk.
#[derive(Clone, Copy, Default)]
struct Nesting {
    definition_level: i16,
    repetition_level: i16,
    list_depth: i16,
}

impl LeafEntries {
    /// The entries of one conformed value for the leaf at the end of `field_path`.
    pub(super) fn of(value: &Value, field: &Field, field_path: &[String]) -> Self {
        let mut entries = Self::default();
        entries.shred(value, field, field_path, Nesting::default());
        entries
    }

    fn shred(&mut self, value: &Value, field: &Field, field_path: &[String], mut nesting: Nesting) {
        if field.is_nullable() && !value.is_null() {
            nesting.definition_level += 1;
        }
        if let Value::List(items) = value
            && !items.is_empty()
            && let Some(item_field) = list_item(field.data_type())
        {
            nesting.definition_level += 1;
            nesting.list_depth += 1;
            for item in items {
                self.shred(item, item_field, field_path, nesting);
                nesting.repetition_level = nesting.list_depth;
            }
            return;
        }
        if let DataType::Struct(children) = field.data_type() {
            if let Value::Struct(values) = value
                && let Some((name, rest)) = field_path.split_first()
                && let Some((index, child)) = children.find(name)
            {
                return self.shred(&values[index].1, child, rest, nesting);
            }
            if let Value::Cell(cell) = value
                && let Some(blob) = cell.bytes()
            {
                if matches!(children.find("bytes"), Some((_, bytes)) if bytes.is_nullable()) {
                    nesting.definition_level += 1;
                }
                self.blobs.push(blob.clone());
            }
        }
        self.levels.repetition.push(nesting.repetition_level);
        self.levels.definition.push(nesting.definition_level);
    }

    /// The size of the values, each with its length before it.
    pub(super) fn size(&self) -> u64 {
        self.blobs.iter().map(|blob| LENGTH_BYTES + blob.len()).sum()
    }
}
