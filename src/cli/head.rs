//! `reelset head`

use serde_json::{Map, Value as Json, json};

use super::options::Source;
use super::{Outcome, terminal};
use crate::base::{Result, format_size};
use crate::blob::redacted;
use crate::dataset::Dataset;
use crate::storage::Context;
use crate::value::Value;

const WIDEST_CELL: usize = 60;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  reelset head kitchen --split test -n 3 --json")]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,

    /// How many rows to print
    #[arg(short = 'n', long = "rows", value_name = "N", default_value_t = 10)]
    count: usize,

    /// Print a line of JSON for each row, in which a cell is {"path": ..., "size": ...}
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> Outcome {
    let dataset = args.source.open()?;
    let mut rows = 0..args.count.min(dataset.len());
    if args.json {
        return rows
            .try_for_each(|row| terminal::print_json(Json::Object(record(&dataset, row, false)?)));
    }
    let header = ["row"].into_iter().chain(dataset.features().iter().map(|(name, _)| name));
    let mut table = vec![header.map(str::to_owned).collect::<Vec<_>>()];
    for row in rows {
        let values = record(&dataset, row, true)?.into_values().map(shorten);
        table.push([row.to_string()].into_iter().chain(values).collect());
    }
    terminal::print_table(&table)
}

/// For people, classes have their names and files are a few words.
fn record(dataset: &Dataset, row: usize, for_people: bool) -> Result<Map<String, Json>> {
    let values = dataset.stored_row(row)?.into_iter().zip(dataset.features().iter());
    let entries = values.map(|(value, (name, feature))| {
        let value = if for_people { value.with_class_names(feature)? } else { value };
        let json = value.into_json(&mut |value| {
            let (path, size) = path_and_size(&value, dataset.context_at(row));
            Ok(match (for_people, path, size.map_or("missing".into(), format_size)) {
                (true, Some(path), size) => format!("{path} ({size})").into(),
                (true, None, size) => format!("({size})").into(),
                (false, path, _) => json!({"path": path, "size": size}),
            })
        });
        Ok((name.to_owned(), json?))
    });
    entries.collect()
}

/// A link that cannot be opened has no size.
fn path_and_size(value: &Value, context: &Context) -> (Option<String>, Option<u64>) {
    match value {
        Value::Cell(cell) => (
            cell.path().map(|path| redacted(path).to_string()),
            cell.open(context).ok().map(|blob| blob.len()),
        ),
        Value::Bytes(bytes) => (None, Some(bytes.len() as u64)),
        _ => (None, None),
    }
}

fn shorten(json: Json) -> String {
    let text = if let Json::String(text) = json { text } else { json.to_string() };
    match text.char_indices().nth(WIDEST_CELL) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
