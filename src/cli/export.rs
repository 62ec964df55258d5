//! `reelset export`: writes a dataset's cells back as files, with their metadata.

use std::path::PathBuf;

use super::options::SourceArgs;
use super::progress::with_progress;
use super::{Outcome, terminal};
use crate::base::format_size;
use crate::ops::{ExportReport, export};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  reelset export kitchen files --split test")]
pub(super) struct Args {
    #[command(flatten)]
    source: SourceArgs,

    /// A new or empty folder for the files and their metadata.jsonl
    out: PathBuf,

    /// Where rows are segments, write the whole videos and not a cut for each row
    #[arg(long)]
    whole: bool,
}

pub(super) fn run(args: Args) -> Outcome {
    let splits = args.source.open_splits(terminal::cancel_on_ctrl_c())?;
    let ExportReport { rows, files, bytes } = with_progress(&splits, |on_row| {
        export(&args.source.src, &splits, &args.out, !args.whole, on_row)
    })?;
    let size = format_size(bytes);
    let out = args.out.display();
    terminal::message(format_args!("Wrote {files} files ({size}) of {rows} rows to {out}"));
    Ok(())
}
