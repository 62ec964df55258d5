//! `reelset preview`: draws a dataset or a video as a contact sheet or a web page.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::options::SourceArgs;
use super::{Failure, Outcome, terminal};
use crate::base::Cancel;
use crate::ops::{Preview, PreviewFormat, PreviewOptions};
use crate::storage::AtomicFile;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  reelset preview kitchen -n 50 --spread -o kitchen.html")]
pub(super) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// A contact sheet (.png), or a web page (.html) with the other columns too
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// How many rows to show [default: 20]
    #[arg(short = 'n', long, value_name = "N")]
    rows: Option<NonZeroUsize>,
    /// Take the rows evenly from the whole split, not from its start
    #[arg(long)]
    spread: bool,
    /// Frames of each video [default: 4, or 16 for a single video]
    #[arg(long, value_name = "N")]
    frames: Option<NonZeroUsize>,
    /// The height of a thumbnail [default: 120]
    #[arg(long, value_name = "PIXELS", value_parser = clap::value_parser!(u32).range(8..=4096))]
    height: Option<u32>,
    /// Write even if OUT is one of the source's files
    #[arg(long)]
    overwrite: bool,
}

pub(super) fn run(args: Args) -> Outcome {
    // A wrong name is refused before any time is spent on decoding.
    PreviewFormat::from_path(&args.output).map_err(Failure::usage)?;
    let mut options = PreviewOptions::new().with_spread(args.spread);
    if let Some(rows) = args.rows {
        options = options.with_rows(rows.get());
    }
    if let Some(frames) = args.frames {
        options = options.with_frames(frames.get());
    }
    if let Some(height) = args.height {
        options = options.with_height(height);
    }
    let source = &args.source;
    let preview = Preview::open(&source.src, &source.open_options(Cancel::new()), &options)?;
    for error in preview.errors() {
        terminal::message(format_args!("warning: {}", terminal::printable(error)));
    }
    let content = preview.content_for(&args.output, args.overwrite)?;
    // Up to here Ctrl-C ends the process at once. From here it lets the one short write finish.
    terminal::cancel_on_ctrl_c();
    Ok(AtomicFile::write_whole(&args.output, &content)?)
}
