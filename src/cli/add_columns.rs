//! `reelset add-columns`: appends a table's columns to the shards of a dataset.

use super::options::AccessArgs;
use super::table_options::ColumnTypeArgs;
use super::{Outcome, terminal};
use crate::base::format_size;
use crate::blob::redacted;
use crate::metadata::MetadataOptions;
use crate::ops::add_table;
use crate::write::ColumnOptions;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  reelset add-columns kitchen captions.csv --on file_name")]
pub(super) struct Args {
    /// The folder or URL of a dataset that reelset wrote
    dataset: String,

    /// A CSV, JSON or Parquet file with the new columns, or another dataset
    table: String,

    /// Match rows by this column, in place of their order; file_name matches the videos' paths
    #[arg(long, value_name = "KEY")]
    on: Option<String>,

    /// The split that gets the values [default: train or the only one; with --on, all of them]
    #[arg(long, value_name = "SPLIT")]
    split: Option<String>,

    /// Replace the values that rows have already
    #[arg(long)]
    replace: bool,

    /// The encoding of a table with no byte order mark, such as shift_jis
    #[arg(long)]
    encoding: Option<String>,

    #[command(flatten)]
    access: AccessArgs,

    #[command(flatten)]
    types: ColumnTypeArgs,
}

pub(super) fn run(args: Args) -> Outcome {
    let context = args.access.context().with_cancel(terminal::cancel_on_ctrl_c());
    let mut options = ColumnOptions::new().with_replace(args.replace).with_context(context);
    if let Some(key) = args.on {
        options = options.with_key(key);
    }
    if let Some(split) = args.split {
        options = options.with_split(split);
    }
    let mut reading = MetadataOptions { encoding: args.encoding, ..MetadataOptions::default() };
    args.types.apply(&mut reading);
    let report = add_table(&args.dataset, &args.table, &reading, options)?;
    terminal::message(terminal::printable(format_args!(
        "Wrote {} to {} of {}, which grew by {}",
        report.features,
        terminal::count(report.rows, "row"),
        redacted(&args.dataset),
        format_size(report.added_bytes)
    )));
    Ok(())
}
