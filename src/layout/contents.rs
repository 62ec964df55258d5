//! What `open` finds in each split of a dataset.

use indexmap::IndexMap;

use crate::base::Result;
use crate::feature::Features;
use crate::shard::ShardFile;
use crate::value::Value;

pub(crate) enum SplitContents {
    /// Parquet or Arrow files, and the features that the dataset declares for them.
    Shards { files: Vec<ShardFile>, declared: Option<Features> },
    /// Rows in memory, whose cells link to plain files.
    Rows { features: Features, rows: Vec<Vec<Value>> },
}

/// Each split, or why it cannot be opened, which is no reason to refuse the others.
pub(crate) type Splits = IndexMap<String, Result<SplitContents>>;
