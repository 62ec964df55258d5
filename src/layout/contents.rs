//! What `open` finds in each split of a dataset.

use std::sync::Arc;

use indexmap::IndexMap;

use super::lerobot::{RobotLayout, StepTables};
use super::samples::DeferredSidecars;
use crate::base::Result;
use crate::feature::Features;
use crate::shard::ShardFile;
use crate::value::Value;

pub(crate) enum SplitContents {
    /// Parquet or Arrow files, and the features that the dataset declares for them.
    Shards { files: Vec<ShardFile>, declared: Option<Features> },
    /// Rows in memory, whose cells link to plain files. Deferred columns come last in `features`,
    /// and the rows have no values for them.
    Rows { features: Features, rows: Vec<Vec<Value>>, deferred: Option<DeferredRows> },
    /// The steps of a LeRobot dataset.
    Steps { tables: StepTables, robot: Arc<RobotLayout> },
}

/// The columns of a split that are read from sidecar files on demand.
pub(crate) struct DeferredRows {
    pub(crate) sidecars: Arc<DeferredSidecars>,
    /// The index of each of the split's rows among those of the source.
    pub(crate) rows: Vec<usize>,
}

/// Each split, or why it cannot be opened, which is no reason to refuse the others.
pub(crate) type Splits = IndexMap<String, Result<SplitContents>>;
