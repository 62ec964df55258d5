//! `reelset convert`

use super::{Failure, Outcome, terminal};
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
    /// Deflate an NPZ
    #[arg(long)]
    compress: bool,
    /// Convert only this array, and leave its name behind
    #[arg(long, value_name = "NAME")]
    only: Option<String>,
    /// The output's format, whatever its name
    #[arg(long)]
    format: Option<Format>,
    /// Replace a Zarr store that is there
    #[arg(long)]
    overwrite: bool,
}

pub(super) fn run(args: Args) -> Outcome {
    let misuse = |error: crate::base::Error| Failure::Usage(error.to_string());
    let mut codecs = zarr::Options::new().with_chunks(args.chunks);
    if let Some(config) = &args.compressor {
        codecs = codecs.with_compressor(config).map_err(misuse)?;
    }
    for config in &args.filter {
        codecs = codecs.with_filter(config).map_err(misuse)?;
    }
    let options = SaveOptions::new()
        .with_zarr(codecs)
        .with_compress(args.compress)
        .with_overwrite(args.overwrite);
    let options = args.format.into_iter().fold(options, SaveOptions::with_format);
    options.format_for(&args.out).map_err(misuse)?;

    let context = Context::new().with_cancel(terminal::cancel_on_ctrl_c());
    let report = match &args.only {
        Some(name) => {
            ArrayFile::open(&args.src, &context)?.pick(name)?.save(&args.out, &options)?
        }
        None => crate::ops::convert(&args.src, &args.out, &options, &context)?,
    };
    report
        .notes
        .iter()
        .for_each(|note| terminal::message(format_args!("note: {}", terminal::printable(note))));
    Ok(())
}
