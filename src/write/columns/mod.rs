//! Changing the columns of a stored dataset, without rewriting the columns that stay.
//!
//! A [`ColumnTarget`] takes the dataset's folder and opens its splits. For each split that changes, a
//! `SplitGrower` stages what is to follow each shard, and the target then publishes those tails
//! through the journal. Removing and renaming need no more. To add columns, a [`ColumnWriter`] gives
//! the growers a value for each row: in the order in which the values come, or through a `join`.
//! The rows that it has none for keep their `old_values`.

mod join;
mod old_values;
mod options;
mod split_grower;
mod target;
mod writer;

pub use options::{ColumnOptions, ColumnsReport};
pub use target::ColumnTarget;
pub use writer::ColumnWriter;
