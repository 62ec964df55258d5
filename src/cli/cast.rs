//! `reelset cast`: copies a dataset into the stored format, and gives columns a feature type.

use super::options::SourceArgs;
use super::progress::{total_rows, with_progress};
use super::{Outcome, terminal};
use crate::base::{ErrorKind, parse_size};
use crate::blob::redacted;
use crate::dataset::Dataset;
use crate::feature::FeatureType;
use crate::feature::builtin::BUILTINS;
use crate::ops::{CastTarget, cast};
use crate::write::{Stage, WriteOptions};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  reelset cast labels.parquet kitchen --column clip=video --allow /data/clips"
)]
pub(super) struct Args {
    #[command(flatten)]
    source: SourceArgs,

    /// The folder or URL to write the dataset to
    out: String,

    /// A column and its new type: video, audio, image, array, parameters or json; can be repeated
    /// (a column of arrays also casts to list or tensor, which DuckDB and Polars can query)
    #[arg(long = "column", value_name = "NAME=TYPE", value_parser = parse_target)]
    columns: Vec<(String, CastTarget)>,

    /// Keep links as links instead of embedding their files
    #[arg(long)]
    link: bool,

    /// Store a file that several rows hold only once, under files/
    #[arg(long)]
    share: bool,

    /// The size past which a new shard begins
    #[arg(long, value_name = "SIZE", default_value = "500MB", value_parser = parse_size)]
    shard_size: u64,

    /// Replace the dataset that reelset wrote to OUT, or with --split only that split, once the
    /// new one is whole
    #[arg(long)]
    overwrite: bool,
}

fn parse_column(text: &str) -> Result<(String, FeatureType), String> {
    let refusal = || {
        "expected NAME=video, NAME=audio, NAME=image, NAME=array, NAME=parameters or NAME=json"
            .to_owned()
    };
    let (name, kind) = text.rsplit_once('=').ok_or_else(refusal)?;
    if kind.eq_ignore_ascii_case("json") {
        return Ok((name.to_owned(), FeatureType::json()));
    }
    let builtin = BUILTINS.iter().find(|builtin| builtin.name.eq_ignore_ascii_case(kind));
    Ok((name.to_owned(), builtin.ok_or_else(refusal)?.feature()))
}

fn parse_target(text: &str) -> Result<(String, CastTarget), String> {
    if let Some((name, kind)) = text.rsplit_once('=') {
        match kind.to_ascii_lowercase().as_str() {
            "list" => return Ok((name.to_owned(), CastTarget::Lists)),
            "tensor" => return Ok((name.to_owned(), CastTarget::Tensors)),
            _ => {}
        }
    }
    match parse_column(text) {
        Ok((name, feature)) => Ok((name, CastTarget::Feature(feature))),
        Err(refusal) => Err(format!("{refusal}; or for arrays, NAME=list or NAME=tensor")),
    }
}

pub(super) fn run(args: Args) -> Outcome {
    let cancel = terminal::cancel_on_ctrl_c();
    let context = args.source.context().with_cancel(cancel.clone());
    let mut options = WriteOptions::new()
        .with_link(args.link)
        .with_share(args.share)
        .with_shard_size(args.shard_size)
        .with_overwrite(args.overwrite)
        .with_job(format!("cast {:?} {:?} {:?}", args.source, args.source.split, args.columns))
        .with_context(context.clone());
    if !args.overwrite || args.source.split.is_none() {
        options = options.whole();
    }
    // The source may lie in the output, which does not open until a killed writer's step is done.
    let was_killed = args.overwrite && Stage::recover(&args.out, options.job(), &context)?;
    let mut open_options = args.source.open_options(cancel);
    if let Some(split) = &args.source.split {
        open_options = open_options.with_split(split);
    }
    let splits = match Dataset::open_splits(&args.source.src, &open_options) {
        // That step has removed the source, as it does with a shard or a split that was set aside.
        Err(error) if was_killed && error.kind() == ErrorKind::NotFound => {
            let out = redacted(&args.out);
            terminal::message(terminal::printable(format_args!("Finished the cast to {out}")));
            return Ok(());
        }
        splits => splits?,
    };
    let features =
        with_progress(&splits, |on_row| cast(&splits, &args.columns, &args.out, &options, on_row))?;
    let rows = total_rows(&splits);
    terminal::message(terminal::printable(format_args!(
        "Wrote {rows} rows of {features} to {}",
        redacted(&args.out)
    )));
    Ok(())
}
