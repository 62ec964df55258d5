//! Which feature a column of files has.

use indexmap::IndexMap;

use super::TableReader;
use super::names::is_outside;
use crate::base::Result;
use crate::feature::builtin::Builtin;
use crate::feature::{FeatureType, storage};
use crate::metadata::ColumnType;

pub(crate) fn kind_by_name(name: &str) -> Option<ColumnType> {
    Builtin::of_file_name(name)?.name.parse().ok()
}

/// Files of no known kind are kept as plain bytes and a name.
pub(crate) fn file_feature(kind: Option<ColumnType>) -> FeatureType {
    match kind.and_then(ColumnType::builtin) {
        Some(builtin) => builtin.feature(),
        None => storage::fields(),
    }
}

/// The column's name and feature: as the user said, else by most of its files' names, else by the
/// content of its first file.
pub(super) fn of_column<'a, 'b>(
    name: &'a str,
    files: impl Iterator<Item = &'b str> + Clone,
    reader: &TableReader,
) -> Result<(&'a str, FeatureType)> {
    let declared = reader.options.columns.get(name).copied().filter(|kind| kind.holds_files());
    let mut votes = IndexMap::new();
    for kind in files.clone().filter_map(kind_by_name) {
        votes.entry(kind as u8).or_insert((0, kind)).0 += 1;
    }
    let voted = votes.into_values().rev().max_by_key(|(count, _)| *count).map(|(_, kind)| kind);
    let name = match (name, declared, voted) {
        ("video", None, Some(ColumnType::Image)) => "image",
        ("video", None, Some(ColumnType::Array)) => "array",
        ("video", None, Some(ColumnType::Parameters)) => "parameters",
        _ => name,
    };
    let by_column = matches!(name, "video" | "videos").then_some(ColumnType::Video);
    let kind = declared.or(voted).or(by_column);
    let by_content = || {
        let first = files.into_iter().find(|file| !is_outside(file))?;
        FeatureType::detect(&(reader.open)(first).ok()?, reader.context).ok().flatten()
    };
    Ok((name, kind.is_none().then(by_content).flatten().unwrap_or_else(|| file_feature(kind))))
}
