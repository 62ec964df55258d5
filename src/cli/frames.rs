//! `reelset frames`

use std::path::PathBuf;

use clap::ArgGroup;
use ndarray::Array4;

use super::options::Source;
use super::{Failure, Outcome};
use crate::base::{Error, Result};
use crate::feature::{Feature, Video};
use crate::media::Size;
use crate::video::{VideoOptions, VideoReader, spread};

#[derive(Debug, clap::Args)]
#[command(group(ArgGroup::new("which").required(true)))]
#[command(after_help = "Example:\n  reelset frames dataset --row 2 --uniform 8 -o sheet.png")]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,

    /// The row
    #[arg(long, value_name = "N", default_value_t = 0)]
    row: usize,

    /// The column [default: the only one with videos]
    #[arg(long)]
    column: Option<String>,

    /// Which video of a list
    #[arg(long, value_name = "N")]
    item: Option<usize>,

    /// The stream, counted among all streams of the file
    #[arg(long, value_name = "N")]
    stream: Option<usize>,

    /// Frame numbers, such as 0,5,9; negative ones count from the end
    #[arg(long, group = "which", value_delimiter = ',', allow_hyphen_values = true)]
    indices: Vec<i64>,

    /// This many frames, spread from the first to the last
    #[arg(long, group = "which", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    uniform: Option<u32>,

    /// Times, such as 1.5,2
    #[arg(long, group = "which", value_delimiter = ',', allow_hyphen_values = true)]
    seconds: Vec<f64>,

    /// Stretch the frames to this size
    #[arg(long, value_name = "WIDTHxHEIGHT")]
    size: Option<Size>,

    /// An .npy of uint8 (N, H, W, 3), a .png contact sheet, or an .mp4
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

pub(super) fn run(args: Args) -> Outcome {
    let ending = args.output.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    if !["npy", "png", "mp4"].contains(&ending.as_str()) {
        return Err(Failure::Usage(format!(
            "{} must end in .npy, .png or .mp4",
            args.output.display()
        )));
    }
    if args
        .output
        .canonicalize()
        .is_ok_and(|out| std::fs::canonicalize(&args.source.src).is_ok_and(|src| src == out))
    {
        return Err(Failure::Usage("the output would replace the source".into()));
    }
    let mut options = VideoOptions::new().with_threads(0);
    options = args.size.into_iter().fold(options, VideoOptions::with_size);
    let read = |open: &dyn Fn() -> Result<VideoReader>| {
        let mut reader = open()?;
        let frames = select(&args, &mut reader)?;
        Ok((frames, if ending == "mp4" { reader.metadata()?.frame_rate } else { 0.0 }))
    };
    let (frames, frame_rate) = match args.source.lone_file()? {
        Some(file) if args.row == 0 => {
            let options = args.stream.into_iter().fold(options, VideoOptions::with_stream);
            read(&|| VideoReader::from_blob(file.clone(), &options))?
        }
        Some(_) => {
            return Err(Error::out_of_range("a single video has only row 0")
                .in_file(crate::blob::redacted(&args.source.src))
                .into());
        }
        None => {
            let dataset = args.source.open()?;
            let column =
                args.column.clone().map_or_else(|| dataset.only_column(Video::NAME), Ok)?;
            let stream = args.stream.or(dataset.stream_of(&column));
            let options = stream.into_iter().fold(options, VideoOptions::with_stream);
            let file = dataset.blob(args.row, &column, args.item)?;
            let open = || {
                VideoReader::from_blob(
                    file.clone().ok_or_else(|| Error::not_found("the cell is null"))?,
                    &options,
                )
            };
            read(&open).map_err(|error| dataset.locate_error(error, args.row, &column))?
        }
    };
    Ok(crate::ops::write_frames(&args.output, &ending, frames, frame_rate)
        .map_err(|error| error.in_file(args.output.display()))?)
}

fn select(args: &Args, reader: &mut VideoReader) -> Result<Array4<u8>> {
    if !args.seconds.is_empty() {
        return reader.get_at_seconds(&args.seconds, None);
    }
    let len = reader.len()?;
    if let Some(count) = args.uniform {
        let size = args.size.map_or_else(|| reader.source_size(), Ok)?;
        reader.batch_bytes(
            &crate::video::OutputSpec::whole(size, Default::default()),
            count as usize,
        )?;
        return reader.get_batch(&spread(len, count as usize).collect::<Vec<_>>());
    }
    let number = |index: &i64| {
        let from = if *index < 0 { len } else { 0 };
        from.checked_add_signed(*index as isize).ok_or_else(|| reader.out_of_range(index, len))
    };
    let frames = args.indices.iter().map(number).collect::<Result<Vec<_>>>()?;
    reader.get_batch(&frames)
}
