//! `reelset verify`

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::options::Source;
use super::{Outcome, terminal};
use crate::base::{Cancel, Error};
use crate::ops::{VerifyOptions, verify};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  reelset verify kitchen --split train")]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,
    /// Print one JSON object, with the bad cells under "bad"
    #[arg(long)]
    json: bool,
    /// How many rows to check at once [default: one a core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

pub(super) fn run(args: Args) -> Outcome {
    let splits = args.source.open_splits(Cancel::new())?;
    let rows: usize = splits.iter().map(|(_, dataset)| dataset.len()).sum();
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} rows, {eta} left");
    let bar = ProgressBar::new(rows as u64).with_finish(indicatif::ProgressFinish::AndClear);
    bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let progress = bar.clone();
    let mut options = VerifyOptions::new().with_progress(move |_| progress.inc(1));
    if let Some(threads) = args.threads {
        options = options.with_threads(threads);
    }

    let (mut cells, mut undecoded, mut bad) = (0, 0, Vec::new());
    for (split, dataset) in &splits {
        let report = verify(dataset, &options)?;
        cells += report.cells;
        undecoded += report.undecoded;
        bad.extend(report.bad.into_iter().map(|error| (split, error)));
    }
    bar.finish_and_clear();

    let printed = if args.json {
        let listed = bad.iter().map(|(split, error)| {
            json!({"split": split, "row": error.row(), "column": error.column(),
                   "file": error.file(), "error": error.reason()})
        });
        let bad: Vec<_> = listed.collect();
        terminal::print_json(
            json!({"rows": rows, "cells": cells, "undecoded": undecoded, "bad": bad}),
        )
    } else if bad.is_empty() {
        let only_read = format!(" ({undecoded} only read, for lack of a decoder)");
        let note = if undecoded > 0 { &only_read } else { "" };
        let (rows, files) = (terminal::count(rows, "row"), terminal::count(cells, "file"));
        terminal::print(format_args!("ok: {rows}, {files}{note}"))
    } else {
        let line =
            |(split, error): &(_, Error)| terminal::printable(format_args!("{split}: {error}"));
        bad.iter().map(line).try_for_each(terminal::print)
    };
    // The verdict stands even if nobody read the list to its end.
    bad.dedup_by_key(|(split, error)| (*split, error.row()));
    match bad.len() {
        0 => printed,
        1 => Err(Error::corrupt(format!("1 of {rows} rows is bad")).into()),
        count => Err(Error::corrupt(format!("{count} of {rows} rows are bad")).into()),
    }
}
