//! `reelset verify`: checks every byte of every split, lists what is bad, and fails if anything is.

use std::collections::HashSet;

use serde_json::json;

use super::options::SourceArgs;
use super::progress::{row_bar, total_rows};
use super::{Outcome, terminal};
use crate::base::{Cancel, Error, Result};
use crate::dataset::Dataset;
use crate::ops::{VerifyOptions, verify};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  reelset verify kitchen --split train")]
pub(super) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Print one JSON object, with the faults under "bad" and the gaps under "unchecked"
    #[arg(long)]
    json: bool,
    /// How many rows to check at once [default: one a core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// In a LeRobot dataset, how far a frame may lie from its step [default: 0.0001]
    #[arg(long, value_name = "SECONDS")]
    tolerance: Option<f64>,
}

/// The reports of all splits together.
struct Findings<'a> {
    rows: usize,
    cells: usize,
    undecoded: usize,
    bad: Vec<BadValue<'a>>,
    unchecked: Vec<String>,
}

struct BadValue<'a> {
    split: &'a str,
    error: Error,
}

pub(super) fn run(args: Args) -> Outcome {
    let splits = args.source.open_splits(Cancel::new())?;
    let findings = verify_splits(&splits, &args)?;
    let printed = if args.json { print_as_json(&findings) } else { print_as_text(&findings) };

    // Bad data fails the command even if nobody read the list to its end.
    if findings.bad.is_empty() { printed } else { Err(Error::corrupt(summary(&findings)).into()) }
}

/// Counts the bad rows, and the shards and manifests that are damaged as a whole.
fn summary(findings: &Findings) -> String {
    let mut rows = HashSet::new();
    let mut files = HashSet::new();
    for BadValue { split, error } in &findings.bad {
        match error.row() {
            Some(row) => rows.insert((split, row)),
            None => files.insert(error.file()),
        };
    }
    let verb = |count| if count == 1 { "is" } else { "are" };
    let mut parts = Vec::new();
    if !rows.is_empty() {
        parts.push(format!("{} of {} rows {} bad", rows.len(), findings.rows, verb(rows.len())));
    }
    if !files.is_empty() {
        let count = terminal::count(files.len(), "file");
        parts.push(format!("{count} of the dataset {} damaged", verb(files.len())));
    }
    parts.join(", and ")
}

fn verify_splits<'a>(splits: &'a [(String, Dataset)], args: &Args) -> Result<Findings<'a>> {
    let rows = total_rows(splits);
    let bar = row_bar(rows, "{wide_bar}");
    let progress = bar.clone();
    let mut options = VerifyOptions::new().with_progress(move |_| progress.inc(1));
    if let Some(threads) = args.threads {
        options = options.with_threads(threads);
    }
    if let Some(seconds) = args.tolerance {
        options = options.with_tolerance(seconds);
    }

    let mut findings =
        Findings { rows, cells: 0, undecoded: 0, bad: Vec::new(), unchecked: Vec::new() };
    for (split, dataset) in splits {
        let report = verify(dataset, &options)?;
        findings.cells += report.cells;
        findings.undecoded += report.undecoded;
        findings.unchecked.extend(report.unchecked);
        findings.bad.extend(report.bad.into_iter().map(|error| BadValue { split, error }));
    }
    bar.finish_and_clear();
    Ok(findings)
}

fn print_as_json(findings: &Findings) -> Outcome {
    let mut bad = Vec::new();
    for BadValue { split, error } in &findings.bad {
        bad.push(json!({
            "split": split,
            "row": error.row(),
            "column": error.column(),
            "file": error.file(),
            "error": error.reason(),
        }));
    }
    let Findings { rows, cells, undecoded, unchecked, .. } = findings;
    terminal::print_json(json!({
        "rows": rows,
        "cells": cells,
        "undecoded": undecoded,
        "bad": bad,
        "unchecked": unchecked,
    }))
}

fn print_as_text(findings: &Findings) -> Outcome {
    if findings.bad.is_empty() {
        let rows = terminal::count(findings.rows, "row");
        let files = terminal::count(findings.cells, "file");
        let mut line = format!("ok: {rows}, {files}");
        if findings.undecoded > 0 {
            line += &format!(" ({} only read, for lack of a decoder)", findings.undecoded);
        }
        terminal::print(line)?;
    }
    for BadValue { split, error } in &findings.bad {
        terminal::print(terminal::printable(format_args!("{split}: {error}")))?;
    }
    for gap in &findings.unchecked {
        terminal::print(terminal::printable(format_args!("not checked: {gap}")))?;
    }
    Ok(())
}
