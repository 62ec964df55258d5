//! `reelset bench`: runs a loader for a while, and says how fast it was and what would help.

use std::time::Duration;

use super::options::SourceArgs;
use super::recipe::RecipeArgs;
use super::{Outcome, terminal};
use crate::base::{OnError, Result};
use crate::loader::{Camera, LoaderOptions};
use crate::ops::{Bottleneck, Throughput, bench};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  reelset bench dataset --frames 16 --stride 4\n  \
reelset bench dataset --frames 16 --stride 4 --crop resized --flip 0.5 --mean 0.45 --std 0.225")]
pub(super) struct Args {
    #[command(flatten)]
    source: SourceArgs,

    /// The column [default: the only one with videos]
    #[arg(long)]
    column: Option<String>,

    /// Threads that decode [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,

    /// Clips fetched at once [default: 16 for remote data]
    #[arg(long, value_name = "N")]
    fetchers: Option<usize>,

    /// Stop after this many seconds, if the epoch has not ended
    #[arg(long, value_name = "N", default_value_t = 10)]
    duration: u64,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    recipe: RecipeArgs,
}

pub(super) fn run(args: Args) -> Outcome {
    let time_limit = Duration::from_secs(args.duration);
    let found = bench(&args.source.open()?, &loader_options(&args)?, time_limit)?;
    if args.json {
        terminal::print(format_args!("{:#}", serde_json::json!(found)))
    } else {
        print_summary(&args, &found)
    }
}

fn loader_options(args: &Args) -> Result<LoaderOptions> {
    let mut options = args.recipe.options()?.with_on_error(OnError::Skip);
    if let Some(column) = &args.column {
        options = options.with_cameras([Camera::new().with_column(column)]);
    }
    if let Some(threads) = args.threads {
        options = options.with_threads(threads);
    }
    if let Some(fetchers) = args.fetchers {
        options = options.with_fetchers(fetchers);
    }
    Ok(options)
}

fn print_summary(args: &Args, found: &Throughput) -> Outcome {
    terminal::print(format_args!(
        "{:.1} clips a second ({} clips of {} frames at {} in {:.2} s; the first batch after {:.2} s)",
        found.clips_per_second,
        found.clips,
        args.recipe.frames,
        args.recipe.size,
        found.seconds,
        found.first_batch_seconds,
    ))?;
    let (limit, advice) = match found.limit {
        Bottleneck::Fetching if args.recipe.cache.is_some() => {
            ("fetching", "That includes making the cache's copies, so run this again.")
        }
        Bottleneck::Fetching => {
            ("fetching", "More --fetchers may help, and remote data is cached after one epoch.")
        }
        Bottleneck::Decoding => {
            ("decoding", "More cores help, and so do --cache and `reelset build --preset train`.")
        }
    };
    let waiting = 100.0 * found.waiting_share;
    terminal::print(format_args!(
        "The limit is {limit}: the decoders waited for data {waiting:.0}% of the time. {advice}"
    ))?;
    if let Some(share) = found.reachable_share {
        terminal::print(format_args!(
            "Windows at key frames can reach {:.0}% of the frames; the rest are never seen.",
            100.0 * share
        ))?;
    }
    if found.skipped_rows > 0 {
        terminal::message(format_args!(
            "{} bad rows were skipped; `reelset verify` lists them",
            found.skipped_rows
        ));
    }
    Ok(())
}
