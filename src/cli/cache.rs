//! `reelset cache`: shows or clears the disk cache of remote data.

use super::{Outcome, terminal};
use crate::base::format_size;
use crate::remote::DiskCache;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
REELSET_CACHE_DIR moves the cache, and REELSET_CACHE_SIZE caps it (0 turns it off).

Example:
  reelset cache clear")]
pub(super) struct Args {
    /// What to do
    #[arg(value_enum, default_value_t = CacheAction::Show)]
    action: CacheAction,
    /// Print the folder, the size and the cap as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum CacheAction {
    /// Show where the cache is and how full
    Show,
    /// Remove everything in it; jobs that are running fetch again
    Clear,
}

pub(super) fn run(args: Args) -> Outcome {
    let cache = DiskCache::from_environment()?;
    if args.action == CacheAction::Clear {
        let size = cache.size();
        cache.clear()?;
        terminal::message(format_args!("removed {}", format_size(size)));
    }
    let folder = cache.folder().map(|folder| folder.to_string_lossy());
    let (size, capacity) = (cache.size(), cache.capacity());
    if args.json {
        return terminal::print(
            serde_json::json!({ "folder": folder, "size": size, "capacity": capacity }),
        );
    }
    let folder = terminal::printable(folder.unwrap_or("none; set REELSET_CACHE_DIR".into()));
    terminal::print(format_args!(
        "folder  {folder}\nsize    {} of {}",
        format_size(size),
        format_size(capacity)
    ))
}
