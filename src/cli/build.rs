//! `reelset build`
//!
//! The arguments become [`BuildOptions`]. A spinner shows while the source is read, and a bar once
//! the build knows how much there is to do. Notes and skipped files go to stderr, and the summary,
//! with the commands that load and upload the dataset, goes to stdout.

use std::time::Duration;

use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::options::AccessArgs;
use super::table_options::TableArgs;
use super::{Failure, Outcome, terminal};
use crate::base::{Error, ErrorKind, Result, format_size, parse_size};
use crate::blob::{is_url, redacted};
use crate::ingest::{BuildOptions, BuildProgress, BuildReport, build};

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
    /// Store each file once in OUT/files, however many rows hold it or link to it
    #[arg(long)]
    share: bool,
    /// How much of the source goes into one shard
    #[arg(long, value_name = "SIZE", default_value = "500MB", value_parser = parse_positive_size)]
    shard_size: u64,
    /// Store larger files beside the shards, and link them [default: nearly 2GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_positive_size)]
    max_cell_size: Option<u64>,
    /// Add each video's duration, frames, width, height, codec and bytes as columns
    #[arg(long)]
    details: bool,
    /// What to do with a row whose file is missing or broken
    #[arg(long, value_enum, default_value_t = OnError::Fail)]
    on_error: OnError,
    /// Keep videos that are cut short or damaged, and record that they are read so
    #[arg(long)]
    no_strict: bool,
    /// Replace a dataset in OUT, or with --split that split of it, once the new one is whole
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
    /// Threads to work on; they never change the result
    #[arg(long)]
    threads: Option<u16>,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    tables: TableArgs,

    /// The column with the time at which each row's segment of its video starts
    #[arg(long, value_name = "COLUMN", help_heading = "Segments")]
    start: Option<String>,
    /// The column with the time at which it ends
    #[arg(long, value_name = "COLUMN", help_heading = "Segments")]
    end: Option<String>,
    /// Store each segment as a file of its own, without re-encoding
    #[arg(long, help_heading = "Segments")]
    cut: bool,
    /// Make a row of each episode of a LeRobot dataset, with its cameras as exact cuts
    #[arg(long, help_heading = "Segments")]
    episodes: bool,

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
    /// Turn HLG and PQ video into SDR BT.709
    #[arg(long, requires = "preset", help_heading = "Re-encoding")]
    tone_map: bool,
    /// Apply the sample aspect ratio, as a player does
    #[arg(long, requires = "preset", help_heading = "Re-encoding")]
    square_pixels: bool,

    /// Write only the I-th of N shares of the shards, counting from 0 or from 1
    #[arg(long, value_name = "I/N", value_parser = parse_part, help_heading = "Many machines")]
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

fn parse_positive_size(text: &str) -> Result<u64> {
    match parse_size(text)? {
        0 => Err(Error::invalid("it must be above 0")),
        size => Ok(size),
    }
}

fn parse_part(text: &str) -> Result<(usize, usize)> {
    if let Some((index, count)) = text.split_once('/')
        && let (Ok(index), Ok(count)) = (index.parse(), count.parse())
        && BuildOptions::is_valid_part(index, count)
    {
        return Ok((index, count));
    }
    Err(Error::invalid("write I/N with I at most N, such as 3/16"))
}

impl Args {
    fn options(&self) -> Result<BuildOptions> {
        let on_error = match self.on_error {
            OnError::Fail => crate::base::OnError::Raise,
            OnError::Skip => crate::base::OnError::Skip,
        };
        let preset = self.preset.map(|Preset::Train| "train");
        let mut options = BuildOptions::new()
            .with_context(self.access.context().with_cancel(terminal::cancel_on_ctrl_c()))
            .with_metadata(self.tables.options())
            .with_link(self.link)
            .with_share(self.share)
            .with_shard_size(self.shard_size)
            .with_details(self.details)
            .with_cut(self.cut)
            .with_episodes(self.episodes)
            .with_on_error(on_error)
            .with_strict(!self.no_strict)
            .with_overwrite(self.overwrite)
            .with_append(self.append)
            .try_with_preset(preset, self.short_side, self.quality, self.keep_audio)?
            .try_with_corrections(self.tone_map, self.square_pixels)?
            .try_with_step(self.part, self.finish)?;
        if let Some(bytes) = self.max_cell_size {
            options = options.with_max_cell_size(bytes);
        }
        if let Some(column) = &self.start {
            options = options.with_start(column);
        }
        if let Some(column) = &self.end {
            options = options.with_end(column);
        }
        if let Some(split) = &self.split {
            options = options.with_split(split);
        }
        if let Some(name) = &self.name {
            options = options.with_name(name);
        }
        if let Some(threads) = self.threads {
            options = options.with_threads(threads.into());
        }
        options.check()?;
        Ok(options)
    }
}

pub(super) fn run(args: Args) -> Outcome {
    let options = args.options().map_err(|error| Failure::Usage(error.to_string()))?;
    let report = build_with_bar(&args, options).map_err(with_resume_advice)?;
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

fn build_with_bar(args: &Args, options: BuildOptions) -> Result<BuildReport> {
    let bar = ProgressBar::new_spinner()
        .with_message("reading the source")
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    let shown = bar.clone();
    let options = options.with_progress(move |now| draw(&shown, now));
    let built = build(&args.source, &args.output, &options);
    bar.finish_and_clear();
    built
}

/// Tells how to go on after an error that is not the data's fault.
fn with_resume_advice(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Cancelled | ErrorKind::Io | ErrorKind::Network => Error::new(
            error.kind(),
            format!("{error}; the same command carries on from the finished shards"),
        ),
        _ => error,
    }
}

fn draw(bar: &ProgressBar, now: BuildProgress) {
    // The first report turns the spinner into a bar.
    if bar.length().is_none() {
        let template = "{wide_bar} {msg}, {decimal_bytes} of {decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left";
        bar.set_style(
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()),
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
    print_next_steps(args, report)
}

/// Prints the commands that load and upload the dataset.
fn print_next_steps(args: &Args, report: &BuildReport) -> Outcome {
    let output = python_quoted(&redacted(&args.output));
    let split = match &report.splits[..] {
        [(first, _), _, ..] => format!(", split={}", python_quoted(first)),
        _ => String::new(),
    };
    terminal::print(format_args!("Load it:    reelset.open({output}{split})"))?;
    if is_url(&args.output) {
        terminal::print(
            "            or, from a copy in FOLDER, datasets.load_dataset(\"FOLDER\")",
        )?;
    } else {
        terminal::print(format_args!("            datasets.load_dataset({output})"))?;
    }
    let start = if args.output.starts_with('-') { "./" } else { "" };
    let folder = shell_quoted(&format!("{start}{}", redacted(&args.output)));
    let caveat = if args.link && args.preset.is_none() {
        "   # refused while links lead out of it"
    } else {
        ""
    };
    terminal::print(format_args!("Upload it:  reelset push {folder} OWNER/NAME{caveat}"))
}

/// Whether a character may be printed as it is.
fn is_printable(c: char) -> bool {
    terminal::printable(c) == c.to_string()
}

fn python_quoted(text: &str) -> String {
    let mut literal = String::new();
    for c in text.chars() {
        match c {
            '"' | '\\' => literal.extend(['\\', c]),
            _ if is_printable(c) => literal.push(c),
            _ => literal += &format!("\\U{:08x}", u32::from(c)),
        }
    }
    format!("\"{literal}\"")
}

fn shell_quoted(path: &str) -> String {
    if path.chars().all(|c| c.is_alphanumeric() || "/._-:".contains(c)) {
        return path.to_owned();
    }
    let mut word = String::new();
    for c in path.chars() {
        match c {
            '\'' => word += r"'\''",
            _ if is_printable(c) => word.push(c),
            _ => word += &format!("'$'{}''", c.to_string().as_bytes().escape_ascii()),
        }
    }
    format!("'{word}'")
}
