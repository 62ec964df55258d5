//! The split of each row of some tables, where no column gives it.
//!
//! It comes from the name of the row's first file, unless `export` has described its table.

use super::reader::TableReader;
use crate::layout::file_table::FileTable;
use crate::layout::findings::Findings;
use crate::layout::paths::{is_outside, parent_name};
use crate::layout::splits;
use crate::metadata::MetadataTable;

/// `joined` has the rows of all `tables`, and their columns of files.
pub(super) fn assign(
    joined: &mut FileTable,
    tables: &[MetadataTable],
    _reader: &TableReader,
    _findings: &mut Findings,
) {
    let mut hints = Vec::new();
    for table in tables {
        for _ in 0..table.len() {
            hints.push(split_hint(joined, hints.len(), table));
        }
    }
    let mut of_row = splits::of_media(&hints);
    let mut start = 0;
    for table in tables {
        if let Some(split) = described_split(table) {
            of_row[start..start + table.len()].fill(split.to_owned());
        }
        start += table.len();
    }
    joined.set_splits(of_row);
}

/// The split that a table was exported from, unless its folder has been renamed.
fn described_split(table: &MetadataTable) -> Option<&str> {
    let description = table.description.as_ref()?;
    let folder = parent_name(&table.name).unwrap_or_default();
    if description.folder == folder { Some(&description.split) } else { None }
}

/// The name that tells a row's split: its first file's, or its table's if that file lies elsewhere
/// or was exported, since its name may then hold any word.
fn split_hint<'a>(joined: &'a FileTable, row: usize, table: &'a MetadataTable) -> &'a str {
    match joined.files_of(row).next().map(|file| &joined.files[file]) {
        Some(first) if !is_outside(first) && table.description.is_none() => first,
        _ => &table.name,
    }
}
