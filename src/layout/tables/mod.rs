//! Tables that name files, as people save them: `metadata.csv`, `.tsv`, `.jsonl` and `.parquet`.
//!
//! Each folder of a source may have one table, whose names start from that folder. `reader` has the
//! `metadata` layer parse them and joins their rows into one `FileTable`. On the way `names` finds
//! the file that each written name means, and `kinds` chooses the feature of each column of files.

mod kinds;
mod names;
mod reader;
mod split_column;
mod splits;

use indexmap::IndexMap;

pub(super) use self::kinds::{file_feature, kind_by_name};
pub(super) use self::reader::{BadRows, TableReader};
pub(super) use self::split_column::split_by_column;
use super::contents::{SplitContents, Splits};
use super::findings::Findings;
use super::media_folder::is_junk;
use super::paths::folder_and_file;
use crate::base::{Error, Result};
use crate::blob::{Entry, extension};
use crate::metadata::MetadataOptions;
use crate::storage::{Context, Folder};

/// Whether a file is in a format that can be read as a table.
pub(super) fn is_table_name(name: &str) -> bool {
    matches!(extension(name).as_str(), "csv" | "tsv" | "jsonl" | "ndjson" | "json" | "parquet")
}

/// Whether a file is taken for its folder's table without being named by the user.
fn is_metadata_name(file: &str) -> bool {
    let Some((stem, format)) = file.rsplit_once('.') else { return false };
    // Many tools leave a `metadata.json` that describes something else.
    stem.eq_ignore_ascii_case("metadata")
        && !format.eq_ignore_ascii_case("json")
        && is_table_name(file)
}

/// The names of the metadata tables in a listing. A folder may have only one.
pub(super) fn among(entries: &[Entry]) -> Result<Vec<&str>> {
    let mut by_folder = IndexMap::new();
    for entry in entries {
        let name = entry.name.as_str();
        let (folder, file) = folder_and_file(name);
        if !is_metadata_name(file) || is_junk(name) {
            continue;
        }
        if let Some(other) = by_folder.insert(folder, name) {
            return Err(Error::invalid(format!(
                "both {other} and {name} describe this folder; remove one, or give one as the source"
            )));
        }
    }
    Ok(by_folder.into_values().collect())
}

/// The rows of the tables `names` in `folder`, with cells that link to the files in `entries`.
pub(super) fn linked_splits(
    folder: &Folder,
    names: &[&str],
    entries: &[Entry],
    context: &Context,
) -> Result<Splits> {
    let reader = TableReader {
        open: &|name| folder.open(name),
        open_file: &|name| folder.open(name),
        try_open: &|name| {
            if entries.iter().any(|entry| entry.name == name) {
                folder.try_open(name)
            } else {
                Ok(None)
            }
        },
        listing: &|| Some(entries),
        options: &MetadataOptions::default(),
        context,
        bad_rows: BadRows::Keep,
        // As in `videofolder`, an exported folder opens with its classes as names.
        names_classes: true,
    };
    let table = reader.read(names, &mut Findings::default())?;
    let mut splits = Splits::new();
    for (split, rows) in &table.splits {
        let rows = rows.iter().map(|row| table.linked_row(*row)).collect();
        let features = table.features.clone();
        splits.insert(split.clone(), Ok(SplitContents::Rows { features, rows }));
    }
    Ok(splits)
}
