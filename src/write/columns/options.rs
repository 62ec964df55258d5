//! The options and the result of [`add_columns`](crate::add_columns).

use crate::feature::Features;
use crate::storage::Context;

/// How [`add_columns`](crate::add_columns) matches and stores its values.
#[derive(Clone, Debug, Default)]
pub struct ColumnOptions {
    pub(super) split: Option<String>,
    pub(super) features: Features,
    pub(crate) key: Option<String>,
    pub(super) replace: bool,
    pub(crate) context: Context,
}

impl ColumnOptions {
    /// The values come in the order of the rows, and none is replaced.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the values to this split alone. By default, values in order go to `train` or the only
    /// split, and a join goes through all splits.
    #[must_use]
    pub fn with_split(self, split: impl Into<String>) -> Self {
        Self { split: Some(split.into()), ..self }
    }

    /// Sets the types of some or all of the columns. Any other keeps the type that it has in the
    /// dataset, or else in the data.
    #[must_use]
    pub fn with_features(self, features: Features) -> Self {
        Self { features, ..self }
    }

    /// Joins on a column that both the data and the dataset have. A column of files is matched by
    /// their paths, and `file_name` stands for the only column of videos.
    #[must_use]
    pub fn with_key(self, column: impl Into<String>) -> Self {
        Self { key: Some(column.into()), ..self }
    }

    /// Lets the values replace those that rows have. Nulls can be filled without this.
    #[must_use]
    pub fn with_replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    /// Sets the tokens, the limits and the flag for cancelling.
    #[must_use]
    pub fn with_context(self, context: Context) -> Self {
        Self { context, ..self }
    }
}

/// What [`add_columns`](crate::add_columns) did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ColumnsReport {
    /// The columns that were written.
    pub features: Features,
    /// How many of the dataset's rows were given values.
    pub rows: usize,
    /// How many bytes the shards grew by.
    pub added_bytes: u64,
}
