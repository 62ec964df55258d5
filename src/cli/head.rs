//! `reelset head`: prints the first rows of a dataset, as a table or as lines of JSON.
//!
//! A file is shown by its path and its size, and is not decoded. Only the table names classes and
//! cuts long values short.

use serde_json::{Map, Value as Json, json};

use super::options::SourceArgs;
use super::{Outcome, terminal};
use crate::base::{Result, format_size};
use crate::blob::redacted;
use crate::dataset::Dataset;
use crate::storage::Context;
use crate::value::Value;

/// How many characters of a value the table shows.
const MAX_VALUE_WIDTH: usize = 60;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  reelset head kitchen --split test -n 3 --json")]
pub(super) struct Args {
    #[command(flatten)]
    source: SourceArgs,

    /// How many rows to print
    #[arg(short = 'n', long = "rows", value_name = "N", default_value_t = 10)]
    count: usize,

    /// Print a line of JSON for each row, in which a cell is {"path": ..., "size": ...}
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> Outcome {
    let dataset = args.source.open()?;
    let rows = 0..args.count.min(dataset.len());
    if args.json {
        for row in rows {
            terminal::print_json(json_row(&dataset, row)?)?;
        }
        return Ok(());
    }
    let mut header = vec!["row".to_owned()];
    header.extend(dataset.features().iter().map(|(name, _)| name.to_owned()));
    let mut table = vec![header];
    for row in rows {
        table.push(table_row(&dataset, row)?);
    }
    terminal::print_table(&table)
}

fn json_row(dataset: &Dataset, row: usize) -> Result<Json> {
    let mut record = Map::new();
    for (value, (name, feature)) in
        dataset.stored_row(row)?.into_iter().zip(dataset.features().iter())
    {
        let json = value.with_parsed_json(feature)?.into_json(&mut |binary| {
            let FileSummary { path, size } = FileSummary::of(&binary, dataset.context_at(row));
            Ok(json!({"path": path, "size": size}))
        })?;
        record.insert(name.to_owned(), json);
    }
    Ok(Json::Object(record))
}

fn table_row(dataset: &Dataset, row: usize) -> Result<Vec<String>> {
    let mut texts = vec![row.to_string()];
    for (value, (_, feature)) in dataset.stored_row(row)?.into_iter().zip(dataset.features().iter())
    {
        let json = value.with_class_names(feature)?.with_parsed_json(feature)?.into_json(
            &mut |binary| Ok(FileSummary::of(&binary, dataset.context_at(row)).in_words().into()),
        )?;
        texts.push(shorten(json));
    }
    Ok(texts)
}

/// What is shown in place of a cell, or of plain bytes.
struct FileSummary {
    path: Option<String>,
    /// A link that cannot be opened has no size.
    size: Option<u64>,
}

impl FileSummary {
    fn of(value: &Value, context: &Context) -> Self {
        match value {
            Value::Cell(cell) => Self {
                path: cell.path().map(|path| redacted(path).to_string()),
                size: cell.open(context).ok().map(|blob| blob.len()),
            },
            Value::Bytes(bytes) => Self { path: None, size: Some(bytes.len() as u64) },
            _ => Self { path: None, size: None },
        }
    }

    fn in_words(&self) -> String {
        let size = match self.size {
            Some(size) => format_size(size),
            None => "missing".to_owned(),
        };
        match &self.path {
            Some(path) => format!("{path} ({size})"),
            None => format!("({size})"),
        }
    }
}

fn shorten(json: Json) -> String {
    let text = if let Json::String(text) = json { text } else { json.to_string() };
    match text.char_indices().nth(MAX_VALUE_WIDTH) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
