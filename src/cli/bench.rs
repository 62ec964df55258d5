//! `reelset bench`: runs a loader for a while, and says how fast it was and what would help.

use std::time::Duration;

use super::options::SourceArgs;
use super::{Outcome, terminal};
use crate::base::OnError;
use crate::loader::{Camera, LoaderOptions};
use crate::media::Size;
use crate::ops::{Bottleneck, Throughput, bench};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  reelset bench dataset --frames 16 --stride 4")]
pub(super) struct Args {
    #[command(flatten)]
    source: SourceArgs,

    /// The column [default: the only one with videos]
    #[arg(long)]
    column: Option<String>,

    /// Frames in a clip
    #[arg(long, value_name = "N", default_value_t = 8)]
    frames: usize,

    /// Take a random window of every N-th frame [default: spread the frames over the video]
    #[arg(long, value_name = "N")]
    stride: Option<usize>,

    /// The size of the frames
    #[arg(long, value_name = "WIDTHxHEIGHT", default_value = "224x224")]
    size: Size,

    /// Clips in a batch
    #[arg(long, value_name = "N", default_value_t = 8)]
    batch_size: usize,

    /// Threads that decode [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,

    /// Clips fetched at once [default: 16 for remote data]
    #[arg(long, value_name = "N")]
    fetchers: Option<usize>,

    /// Stop after this long, if the epoch has not ended
    #[arg(long, value_name = "N", default_value_t = 10)]
    duration: u64,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> Outcome {
    let time_limit = Duration::from_secs(args.duration);
    let found = bench(&args.source.open()?, &loader_options(&args), time_limit)?;
    if args.json {
        terminal::print(format_args!("{:#}", serde_json::json!(found)))
    } else {
        print_summary(&args, &found)
    }
}

fn loader_options(args: &Args) -> LoaderOptions {
    let mut options = LoaderOptions::new()
        .with_frames(args.frames)
        .with_size(Some(args.size))
        .with_batch_size(args.batch_size)
        .with_on_error(OnError::Skip);
    if let Some(column) = &args.column {
        options = options.with_cameras([Camera::new().with_column(column)]);
    }
    if let Some(stride) = args.stride {
        options = options.with_stride(stride);
    }
    if let Some(threads) = args.threads {
        options = options.with_threads(threads);
    }
    if let Some(fetchers) = args.fetchers {
        options = options.with_fetchers(fetchers);
    }
    options
}

fn print_summary(args: &Args, found: &Throughput) -> Outcome {
    terminal::print(format_args!(
        "{:.1} clips a second ({} clips of {} frames at {} in {:.2} s; the first batch after {:.2} s)",
        found.clips_per_second,
        found.clips,
        args.frames,
        args.size,
        found.seconds,
        found.first_batch_seconds,
    ))?;
    let (limit, advice) = match found.limit {
        Bottleneck::Fetching => {
            ("fetching", "More --fetchers may help, and remote data is cached after one epoch.")
        }
        Bottleneck::Decoding => {
            ("decoding", "More cores help, and so does `reelset build --preset train`.")
        }
    };
    let waiting = 100.0 * found.waiting_share;
    terminal::print(format_args!(
        "The limit is {limit}: the decoders waited for data {waiting:.0}% of the time. {advice}"
    ))?;
    if found.skipped_rows > 0 {
        terminal::message(format_args!(
            "{} bad rows were skipped; `reelset verify` lists them",
            found.skipped_rows
        ));
    }
    Ok(())
}
