//! `reelset build`

use std::time::Duration;

use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::options::Access;
use super::{Failure, Outcome, terminal};
use crate::base::{Error, ErrorKind, Result, format_size, parse_size};
use crate::blob::{is_url, redacted};
use crate::ingest::{BuildOptions, BuildProgress, BuildReport, build};
use crate::metadata::ColumnType;
use crate::video::TrainPreset;

/// How many skipped files are named on the terminal. The dataset has the whole list.
const SKIPPED_SHOWN: usize = 10;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  reelset build clips kitchen --details --on-error skip")]
pub(super) struct Args {
    /// A folder, a metadata file, a zip or tar, a pattern such as 's-{000..099}.tar', or a dataset
    #[arg(value_name = "SRC")]
    source: String,
    /// The dataset's folder, or an s3://, gs:// or az:// prefix
    #[arg(value_name = "OUT")]
    output: String,
    /// Store each file's path, relative to OUT, in place of its bytes
    #[arg(long)]
    link: bool,
    /// How much of the source goes into one shard
    #[arg(long, value_name = "SIZE", default_value = "500MB", value_parser = size)]
    shard_size: u64,
    /// Store larger files beside the shards, and link them [default: nearly 2GiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_cell_size: Option<u64>,
    /// Add each video's duration, frames, width, height, codec and bytes as columns
    #[arg(long)]
    details: bool,
    /// What to do with a row whose file is missing or broken
    #[arg(long, value_enum, default_value_t = OnError::Fail)]
    on_error: OnError,
    /// Replace a dataset in OUT, once the new one is whole
    #[arg(long)]
    overwrite: bool,
    /// Add shards to a dataset in OUT
    #[arg(long, conflicts_with = "overwrite")]
    append: bool,
    /// Put every row in this split; of a dataset, take this split alone
    #[arg(long)]
    split: Option<String>,
    /// The config of a source that is a dataset
    #[arg(long)]
    name: Option<String>,
    /// A metadata column's type: text, int, float, bool, class, video, image, array or parameters
    #[arg(long = "column", value_name = "NAME=TYPE", value_parser = column)]
    columns: Vec<(String, ColumnType)>,
    /// The encoding of metadata and captions with no byte order mark, such as shift_jis
    #[arg(long)]
    encoding: Option<String>,
    /// Threads to work on; they never change the result
    #[arg(long)]
    threads: Option<u16>,
    #[command(flatten)]
    access: Access,

    /// Re-encode each video for fast random access; this is lossy
    #[arg(long, value_enum, help_heading = "Re-encoding")]
    preset: Option<Preset>,
    /// Shrink larger videos to this short side [default: 256]
    #[arg(long, value_name = "PIXELS", requires = "preset", help_heading = "Re-encoding")]
    #[arg(value_parser = clap::value_parser!(u32).range(2..))]
    short_side: Option<u32>,
    /// x264's constant rate factor; lower is better and larger [default: 23]
    #[arg(long, value_name = "CRF", requires = "preset", help_heading = "Re-encoding")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=51))]
    quality: Option<u32>,
    /// Keep the sound
    #[arg(long, requires = "preset", help_heading = "Re-encoding")]
    keep_audio: bool,

    /// Write only the I-th of N shares of the shards, counting from 0 or from 1
    #[arg(long, value_name = "I/N", value_parser = part, help_heading = "Many machines")]
    part: Option<(usize, usize)>,
    /// Publish what the parts wrote; fail if a shard is missing
    #[arg(long, conflicts_with = "part", help_heading = "Many machines")]
    finish: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum OnError {
    /// Stop; the same command carries on once the file is mended
    #[value(alias = "raise")]
    Fail,
    /// Leave the row out, and list it in OUT/skipped.jsonl
    Skip,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Preset {
    /// H.264 with short GOPs that are cheap to decode, and the index first
    Train,
}

fn size(text: &str) -> Result<u64> {
    Some(parse_size(text)?)
        .filter(|size| *size > 0)
        .ok_or_else(|| Error::invalid("it must be above 0"))
}

fn column(text: &str) -> Result<(String, ColumnType)> {
    let (name, kind) =
        text.rsplit_once('=').ok_or_else(|| Error::invalid("write NAME=TYPE, such as id=text"))?;
    Ok((name.to_owned(), kind.parse()?))
}

fn part(text: &str) -> Result<(usize, usize)> {
    let numbers =
        text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    let numbers = numbers.filter(|(index, count)| *count > 0 && index <= count);
    numbers.ok_or_else(|| Error::invalid("write I/N with I at most N, such as 3/16"))
}

impl Args {
    fn preset(&self) -> Option<TrainPreset> {
        let preset =
            self.preset.map(|Preset::Train| TrainPreset::new().with_keep_audio(self.keep_audio))?;
        let preset = self.short_side.into_iter().fold(preset, TrainPreset::with_short_side);
        Some(self.quality.into_iter().fold(preset, TrainPreset::with_quality))
    }

    fn options(&self) -> BuildOptions {
        let mut options = BuildOptions::new()
            .with_context(self.access.context().with_cancel(terminal::cancel_on_ctrl_c()))
            .with_link(self.link)
            .with_shard_size(self.shard_size)
            .with_details(self.details)
            .with_on_error(match self.on_error {
                OnError::Fail => crate::base::OnError::Raise,
                OnError::Skip => crate::base::OnError::Skip,
            })
            .with_overwrite(self.overwrite)
            .with_append(self.append);
        options = self.max_cell_size.into_iter().fold(options, BuildOptions::with_max_cell_size);
        options = self.preset().into_iter().fold(options, BuildOptions::with_preset);
        options = self.split.iter().fold(options, BuildOptions::with_split);
        options = self.name.iter().fold(options, BuildOptions::with_name);
        options = self.encoding.iter().fold(options, BuildOptions::with_encoding);
        options =
            self.threads.map(usize::from).into_iter().fold(options, BuildOptions::with_threads);
        options = self
            .columns
            .iter()
            .fold(options, |options, (name, kind)| options.with_column_type(name, *kind));
        match self.part {
            Some((index, count)) => options.with_part(index, count),
            None if self.finish => options.with_finish(true),
            None => options,
        }
    }
}

pub(super) fn run(args: Args) -> Outcome {
    let options = args.options();
    options.check().map_err(|error| Failure::Usage(error.to_string()))?;
    let bar = ProgressBar::new_spinner()
        .with_message("reading the source")
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    let shown = bar.clone();
    let built =
        build(&args.source, &args.output, &options.with_progress(move |now| draw(&shown, now)));
    bar.finish_and_clear();
    let report = built.map_err(|error| match error.kind() {
        ErrorKind::Cancelled | ErrorKind::Io | ErrorKind::Network => Error::new(
            error.kind(),
            format!("{error}; the same command carries on from the finished shards"),
        ),
        _ => error,
    })?;
    for skipped in report.skipped.iter().take(SKIPPED_SHOWN) {
        terminal::message(terminal::printable(format_args!(
            "left out {}: {}",
            skipped.file, skipped.reason
        )));
    }
    for note in &report.notes {
        terminal::message(format_args!("note: {}", terminal::printable(note)));
    }
    summarize(&args, &report)
}

fn draw(bar: &ProgressBar, now: BuildProgress) {
    if bar.length().is_none() {
        let layout = "{wide_bar} {msg}, {decimal_bytes} of {decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left";
        bar.set_style(
            ProgressStyle::with_template(layout).unwrap_or_else(|_| ProgressStyle::default_bar()),
        );
        bar.set_length(now.total_bytes);
        bar.reset();
    }
    if !bar.is_hidden() {
        bar.set_position(now.bytes);
        bar.set_message(format!("{} of {} files", now.files, now.total_files));
    }
}

fn summarize(args: &Args, report: &BuildReport) -> Outcome {
    let output = terminal::printable(redacted(&args.output));
    let count = terminal::count::<u64>;
    let mut shards =
        format!("{}, {}", count(report.shards as u64, "shard"), format_size(report.bytes));
    if report.reused_shards > 0 && !args.finish {
        shards += &format!(" ({} written earlier)", report.reused_shards);
    }
    if let Some((index, total)) = args.part {
        return terminal::print(format_args!(
            "Part {index}/{total} of {output}: {shards}\nWhen every part is done, run this command with --finish in place of --part."
        ));
    }
    let splits =
        report.splits.iter().map(|(name, rows)| format!("{name} has {}", count(*rows, "row")));
    terminal::print(format_args!(
        "Built {output}: {shards}; {}",
        terminal::printable(splits.collect::<Vec<_>>().join(", "))
    ))?;
    let split = match &report.splits[..] {
        [(first, _), _, ..] => format!(", split={first:?}"),
        _ => String::new(),
    };
    terminal::print(format_args!("Load it:    reelset.open({output:?}{split})"))?;
    let folder = if is_url(&args.output) {
        terminal::print(
            "            or, from a copy in FOLDER, datasets.load_dataset(\"FOLDER\")",
        )?;
        "FOLDER".to_owned()
    } else {
        terminal::print(format_args!("            datasets.load_dataset({output:?})"))?;
        let is_plain = output.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
        if is_plain { output } else { format!("'{}'", output.replace('\'', r"'\''")) }
    };
    let caveat = if args.link && args.preset.is_none() {
        "   # without the linked files outside it"
    } else {
        ""
    };
    terminal::print(format_args!(
        "Upload it:  hf upload USER/NAME {folder} --repo-type dataset{caveat}"
    ))
}
