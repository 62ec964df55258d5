//! The debug events that say which files were taken for what.
//!
//! A source gives one event for its layout, one for its archives, one for its metadata tables and
//! one for each split. An event counts its files and shows the first few. A source or a link may be
//! a signed URL, so each is redacted.

use tracing::debug;

use super::contents::{SplitContents, Splits};
use super::file_table::FileTable;
use super::findings::{NAMES_SHOWN, and_more};
use super::lerobot::StepTables;
use crate::blob::redacted;
use crate::value::Value;

/// Says that a source has this `layout`, and `why`.
pub(super) fn log_layout(source: &str, layout: &str, why: &str) {
    debug!("{} is read as {layout}, because {why}", redacted(source));
}

pub(super) fn log_archives(archives: &[String]) {
    if !archives.is_empty() {
        let names = archives.iter().map(String::as_str);
        debug!("files are read from within {}", listing("archive", names));
    }
}

pub(super) fn log_metadata_tables(names: &[&str]) {
    debug!("the rows come from {}", listing("metadata table", names.iter().copied()));
}

/// Names the files of each split that `open` found.
pub(crate) fn log_splits(splits: &Splits) {
    for (split, contents) in splits {
        match contents {
            Ok(
                SplitContents::Shards { files, .. }
                | SplitContents::Steps { tables: StepTables { files, .. }, .. },
            ) => {
                let names = files.iter().map(|file| file.name.as_str());
                debug!("split {split:?} has {}", listing("shard", names));
            }
            Ok(SplitContents::Rows { rows, .. }) => {
                log_rows(split, rows.len(), rows.iter().flatten().flat_map(links));
            }
            Err(error) => debug!("split {split:?} cannot be opened: {error}"),
        }
    }
}

/// Names the files of each split that `build` will write.
pub(crate) fn log_table_splits(table: &FileTable) {
    for (split, rows) in &table.splits {
        let files = rows.iter().flat_map(|row| table.files_of(*row));
        log_rows(split, rows.len(), files.map(|file| &table.files[file]));
    }
}

/// A file that several rows name counts once for each.
fn log_rows<'a>(split: &str, rows: usize, files: impl Iterator<Item = &'a str>) {
    debug!("split {split:?} has {} with {}", counted(rows, "row"), listing("file name", files));
}

/// The links of a cell, or of a list of cells.
fn links(value: &Value) -> impl Iterator<Item = &str> {
    let items = match value {
        Value::List(items) => items.as_slice(),
        one => std::slice::from_ref(one),
    };
    items.iter().filter_map(|item| match item {
        Value::Cell(cell) => cell.path(),
        _ => None,
    })
}

/// Counts and lists names, as in `7 shards: a, b, c and 4 more`.
fn listing<'a>(noun: &str, mut names: impl Iterator<Item = &'a str>) -> String {
    let first: Vec<String> = names.by_ref().take(NAMES_SHOWN).map(redacted).collect();
    if first.is_empty() {
        return counted(0, noun);
    }
    let more = names.count();
    format!("{}: {}", counted(first.len() + more, noun), and_more(&first, more))
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
