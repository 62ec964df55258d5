//! Staging and publishing a dataset.
//!
//! Every job that writes a dataset goes through a [`Stage`]: it locks the folder, keeps new files in
//! a hidden folder, and moves them into place by a journal that the next writer completes after a
//! kill. [`DatasetWriter`] cuts rows into shards on such a stage. It needs the features first:
//! `infer` finds those that the caller did not declare, and `old_splits` says what the splits that
//! are already there ask of the new ones. `replace` decides which of those stay, and `set_aside`
//! keeps the ones that no longer fit. `readable` proves that the result will open. `columns`
//! changes the columns of the dataset that is there.

mod columns;
mod infer;
mod old_splits;
mod options;
mod readable;
mod replace;
mod rewrite;
mod set_aside;
mod stage;
mod staged_names;
mod writer;

pub use columns::{ColumnOptions, ColumnTarget, ColumnWriter, ColumnsReport};
pub use infer::{RowSample, features_for_dataset, features_for_schema};
pub use options::WriteOptions;
pub(crate) use readable::check_readable;
pub(crate) use replace::{NewSplits, Scope, files_of_other_splits, publish_splits};
#[cfg(feature = "remote")]
pub(crate) use rewrite::copy_rows;
pub(crate) use stage::{IfExists, Move, Stage};
pub use writer::DatasetWriter;
