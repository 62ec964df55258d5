//! `reelset convert`: rewrites a file of arrays in another format.

use super::{Failure, Outcome, terminal};
use crate::base::Result;
use crate::format::{ArrayFile, Format, SaveOptions, zarr};
use crate::storage::Context;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  \
    reelset convert episode.npz episode.zarr --compressor '{\"id\": \"zstd\", \"level\": 3}'")]
pub(super) struct Args {
    /// A file or Zarr folder, by path or URL; its format is known by content
    src: String,
    /// Ends in .npy, .npz, .msgpack, .zarr, .zarr.zip, .safetensors, .tar or .tar.gz (Paddle)
    out: String,
    /// Zarr's compressor as numcodecs spells it, or null [default: Blosc with LZ4]
    #[arg(long, value_name = "JSON")]
    compressor: Option<String>,
    /// A Zarr filter; repeat it for several, which run in the order given
    #[arg(long, value_name = "JSON")]
    filter: Vec<String>,
    /// A Zarr chunk's length along the first axes [default: about 1 MiB of rows]
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    chunks: Vec<usize>,
    /// The version of Zarr to write [default: 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(2..=3))]
    zarr_format: Option<u8>,
    /// A Zarr v3 shard's length along the first axes, as a whole number of chunks
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    shards: Vec<usize>,
    /// Deflate an NPZ
    #[arg(long)]
    compress: bool,
    /// Write only this array, without its name
    #[arg(long, value_name = "NAME")]
    only: Option<String>,
    /// Decode the arrays of a msgpack file that Flax wrote
    #[arg(long)]
    flax: bool,
    /// The output's format, whatever its name
    #[arg(long)]
    format: Option<Format>,
    /// Replace a Zarr store that is there, or the source though something of it is lost
    #[arg(long)]
    overwrite: bool,
}

pub(super) fn run(args: Args) -> Outcome {
    let options = save_options(&args).map_err(Failure::usage)?;
    let context = Context::new().with_cancel(terminal::cancel_on_ctrl_c());
    let mut file = ArrayFile::open(&args.src, &context)?;
    if args.flax {
        file = file.decode_flax()?;
    }
    if let Some(name) = &args.only {
        file = file.pick(name)?;
    }
    let report = file.save(&args.out, &options)?;
    for note in &report.notes {
        terminal::message(format_args!("note: {}", terminal::printable(note)));
    }
    Ok(())
}

/// It reads no file, so any error is a mistake in the arguments.
fn save_options(args: &Args) -> Result<SaveOptions> {
    let mut zarr =
        zarr::Options::new().with_chunks(args.chunks.clone()).with_shards(args.shards.clone());
    if let Some(version) = args.zarr_format {
        zarr = zarr.with_zarr_format(version);
    }
    if let Some(config) = &args.compressor {
        zarr = zarr.with_compressor(config)?;
    }
    for config in &args.filter {
        zarr = zarr.with_filter(config)?;
    }
    let mut options = SaveOptions::new()
        .with_zarr(zarr)
        .with_compress(args.compress)
        .with_overwrite(args.overwrite);
    if let Some(format) = args.format {
        options = options.with_format(format);
    }
    options.format_for(&args.out)?;
    Ok(options)
}
