//! How many columns a table may have, and how many keys may be nested in its JSON values.
//!
//! Every column, and every leaf of a nested one, takes room in every row and in every shard. So
//! keys that are data, such as ids, would fill any memory. Too many columns are refused. A column
//! with too many nested keys is stored as JSON text, which loses nothing.

use crate::base::{Error, ErrorKind, Limit, Limits, Result};

/// How many leaves a table may have in the columns whose objects mostly lack each other's keys.
const MAX_SPARSE_LEAVES: usize = 1000;
/// A column is sparse if fewer than one in this many of its fields have a value.
const SPARSE_RATIO: usize = 10;

/// Refuses a table of `count` columns, one of which may name its files, if those are too many.
pub(crate) fn check_column_count(count: usize, limits: &Limits) -> Result<()> {
    check_count(count, "columns", limits)
}

pub(super) fn check_count(count: usize, what: &str, limits: &Limits) -> Result<()> {
    Limits::check_variables()?;
    let max = limits.get(Limit::TableColumns);
    if count.saturating_sub(1) as u64 <= max {
        return Ok(());
    }
    let variable = Limit::TableColumns.variable();
    let why =
        format!("there are over {max} {what}, which is the limit; set {variable} to raise it");
    Err(Error::new(ErrorKind::Limit, why))
}

/// What a column of JSON values would take as lists and structs.
#[derive(Default)]
pub(super) struct NestedSize {
    pub(super) leaves: usize,
    /// The fields of all its objects, if each had every key.
    pub(super) fields: usize,
    /// The fields that its objects do have.
    pub(super) given_fields: usize,
}

/// The leaves that the nested columns of one source may still take.
pub(crate) struct LeafBudget {
    limit: usize,
    taken: usize,
    sparse_taken: usize,
}

impl LeafBudget {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self { limit: limits.get(Limit::TableColumns) as usize, taken: 0, sparse_taken: 0 }
    }

    /// Takes a column's leaves, or says why they are too many.
    pub(super) fn take(&mut self, size: &NestedSize) -> Result<(), String> {
        let NestedSize { leaves, fields, given_fields } = *size;
        if fields == 0 {
            return Ok(());
        }
        let sparse_leaves = if given_fields * SPARSE_RATIO < fields { leaves } else { 0 };
        if self.sparse_taken + sparse_leaves > MAX_SPARSE_LEAVES {
            return Err(format!(
                "few rows share its {leaves} nested keys, and a table's limit for such keys is \
                 {MAX_SPARSE_LEAVES}"
            ));
        }
        if self.taken + leaves > self.limit {
            return Err(format!(
                "its {leaves} nested keys take the table past the limit of {}, which {} sets",
                self.limit,
                Limit::TableColumns.variable()
            ));
        }
        self.taken += leaves;
        self.sparse_taken += sparse_leaves;
        Ok(())
    }
}
