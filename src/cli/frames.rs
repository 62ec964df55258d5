//! `reelset frames`: writes some frames of one video to a file.
//!
//! The source is either the video itself, or a dataset in which a row and a column choose it. Of a
//! row that stands for a segment, frames and times count from the segment's first frame.

use std::ops::Range;
use std::path::PathBuf;

use clap::ArgGroup;
use ndarray::Array4;

use super::options::{CorrectionArgs, SourceArgs};
use super::step_frames::{StepChoice, chosen_camera, read_frames};
use super::{Failure, Outcome, terminal};
use crate::base::{Error, Result};
use crate::blob::{Blob, redacted};
use crate::dataset::Dataset;
use crate::feature::{Feature, FeatureType, Video};
use crate::media::Size;
use crate::ops::{FramesFormat, Inputs, segment_times, write_frames};
use crate::video::{OutputSpec, PixelFormat, VideoOptions, VideoReader, spread};

#[derive(Debug, clap::Args)]
#[command(group(ArgGroup::new("which").required(true)))]
#[command(after_help = "Example:\n  reelset frames dataset --row 2 --uniform 8 -o sheet.png")]
pub(super) struct Args {
    #[command(flatten)]
    source: SourceArgs,

    /// The row
    #[arg(long, value_name = "N", default_value_t = 0)]
    row: usize,

    /// In a LeRobot dataset, start at this episode's first step, and not at --row
    #[arg(long, value_name = "N", conflicts_with = "row")]
    episode: Option<usize>,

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

    #[command(flatten)]
    corrections: CorrectionArgs,

    /// An .npy of uint8 (N, H, W, 3), a .png contact sheet, or an .mp4
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// Write even if OUT is the source or one of its files
    #[arg(long)]
    overwrite: bool,
}

struct DecodedFrames {
    pixels: Array4<u8>,
    /// It may be 0 unless the output is a video.
    frame_rate: f64,
}

pub(super) fn run(args: Args) -> Outcome {
    let output = args.output.display();
    let Some(format) = FramesFormat::from_path(&args.output) else {
        return Err(Failure::Usage(format!("{output} must end in .npy, .png or .mp4")));
    };
    if !args.overwrite {
        let source = Inputs::of_file(&args.source.src);
        source.check_not_replaced_by(&args.output).map_err(Failure::usage)?;
    }
    let frames = match args.source.lone_file()? {
        Some(_) if args.episode.is_some() => return Err(no_episodes().into()),
        Some(file) if args.row == 0 => read_video(&args, format, file, VideoOptions::new(), None)?,
        Some(_) => {
            let error = Error::out_of_range("a single video has only row 0");
            return Err(error.in_file(redacted(&args.source.src)).into());
        }
        None => read_from_dataset(&args, format)?,
    };
    write_frames(
        &args.output,
        format,
        frames.pixels,
        frames.frame_rate,
        terminal::cancel_on_ctrl_c,
    )
    .map_err(|error| error.in_file(output))?;
    Ok(())
}

fn read_from_dataset(args: &Args, format: FramesFormat) -> Result<DecodedFrames> {
    let dataset = args.source.open()?;
    if let Some(steps) = dataset.steps()
        && let Some(camera) = chosen_camera(steps, args.column.as_deref())?
    {
        if !args.overwrite {
            check_output(args, &dataset, &camera.name)?;
        }
        let Args { row, episode, uniform, ref indices, ref seconds, .. } = *args;
        let choice = StepChoice { row, episode, indices, seconds, uniform };
        let pixels =
            read_frames(steps, camera, &choice, args.size, args.corrections.corrections())?;
        return Ok(DecodedFrames { pixels, frame_rate: steps.fps() });
    }
    if args.episode.is_some() {
        return Err(no_episodes());
    }
    let column = match &args.column {
        Some(column) => column.clone(),
        None => dataset.only_column(Video::NAME)?,
    };
    if !args.overwrite {
        check_output(args, &dataset, &column)?;
    }
    let frames = match dataset.blob(args.row, &column, args.item)? {
        Some(file) => {
            let declared = dataset.video_options(&column);
            read_video(args, format, file, declared, segment_times(&dataset, args.row, &column)?)
        }
        None => Err(Error::not_found("the cell is null")),
    };
    frames.map_err(|error| dataset.locate_error(error, args.row, &column))
}

fn no_episodes() -> Error {
    Error::invalid("--episode is for a camera of a LeRobot dataset; choose a row with --row")
}

/// Refuses an output that is a file of the dataset.
fn check_output(args: &Args, dataset: &Dataset, column: &str) -> Result<()> {
    Inputs::of_dataset(dataset).check_not_replaced_by(&args.output)?;
    // A column of plain paths becomes one of links only by being chosen.
    if args.output.exists()
        && !dataset.features().get(column).is_some_and(FeatureType::has_cells)
        && let Ok(links) = dataset.select_columns([column])?.cast_column(column, Video::new())
    {
        Inputs::of_dataset(&links).check_not_replaced_by(&args.output)?;
    }
    Ok(())
}

fn read_video(
    args: &Args,
    format: FramesFormat,
    file: Blob,
    declared: VideoOptions,
    segment: Option<Range<f64>>,
) -> Result<DecodedFrames> {
    // 0 threads means one for each core.
    let mut options = declared.with_threads(0).with_corrections(args.corrections.corrections());
    if let Some(size) = args.size {
        options = options.with_size(size);
    }
    if let Some(stream) = args.stream {
        options = options.with_stream(stream);
    }
    let mut reader = VideoReader::from_blob(file, &options)?;
    if let Some(times) = segment {
        reader = reader.between(&times)?;
    }
    let pixels = decode_chosen_frames(args, &mut reader)?;
    // The metadata costs a decoded picture, and only a video needs it.
    let frame_rate = if format == FramesFormat::Mp4 { reader.metadata()?.frame_rate } else { 0.0 };
    Ok(DecodedFrames { pixels, frame_rate })
}

fn decode_chosen_frames(args: &Args, reader: &mut VideoReader) -> Result<Array4<u8>> {
    if !args.seconds.is_empty() {
        return reader.get_at_seconds(&args.seconds, None);
    }
    let len = reader.len()?;
    let mut frames = Vec::new();
    if let Some(count) = args.uniform {
        let size = match args.size {
            Some(size) => size,
            None => reader.source_size()?,
        };
        // A count past the limits is refused before its indices take any memory.
        reader.batch_bytes(&OutputSpec::whole(size, PixelFormat::default()), count as usize)?;
        frames.extend(spread(len, count as usize));
    } else {
        for &index in &args.indices {
            let origin = if index < 0 { len } else { 0 };
            let Some(frame) = origin.checked_add_signed(index as isize) else {
                return Err(reader.out_of_range(index, len));
            };
            frames.push(frame);
        }
    }
    reader.get_batch(&frames)
}
