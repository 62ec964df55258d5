//! Which feature a column of files has.
//!
//! The user's word comes first. Next is the kind that most of the files have by their extensions,
//! then the column's name, and last the content of its first file. The first release knew no
//! sound, so that is the kind only of a column that has no file of another.

use super::reader::TableReader;
use crate::blob::extension;
use crate::feature::builtin::{self, Builtin};
use crate::feature::{FeatureType, storage};
use crate::layout::media_folder::is_sound_name;
use crate::layout::medium::{Medium, has_pictures};
use crate::layout::paths::is_outside;
use crate::metadata::{ColumnType, MetadataOptions};

/// The kind of file that an extension stands for.
pub(in crate::layout) fn kind_by_name(name: &str) -> Option<ColumnType> {
    Builtin::of_file_name(name)?.name.parse().ok()
}

/// Whether a file is of a kind that has a say in a source's layout. Sound has none, so that the
/// sources which the first release read keep theirs.
pub(in crate::layout) fn is_telling(name: &str) -> bool {
    kind_by_name(name).is_some_and(|kind| kind != ColumnType::Audio)
}

/// The feature for files of this kind. Those of no known kind are kept as bytes and a name.
pub(in crate::layout) fn file_feature(kind: Option<ColumnType>) -> FeatureType {
    match kind.and_then(ColumnType::builtin) {
        Some(builtin) => builtin.feature(),
        None => storage::fields(),
    }
}

/// The kind of file that an id with no extension may mean in a column, if its name or the user says.
pub(super) fn expected_in(column: &str, options: &MetadataOptions) -> Option<ColumnType> {
    let by_name = column.strip_suffix('s').unwrap_or(column).parse::<ColumnType>().ok();
    options.file_type(column).or(by_name.filter(|kind| kind.builtin().is_some()))
}

/// Whether the files that a bare `file_name` or `file_names` gives are videos or sound, which
/// the user may have asked for.
pub(super) fn medium_of<'a>(
    name: &str,
    mut links: impl Iterator<Item = &'a str> + Clone,
    is_asked: bool,
    reader: &TableReader,
) -> Medium {
    if !matches!(name, "video" | "videos") || reader.options.file_type(name).is_some() {
        return Medium::Video;
    }
    if is_asked {
        return if links.any(is_sound_name) { Medium::Sound } else { Medium::SoundOfVideos };
    }
    if commonest_kind(links.clone()) != Some(ColumnType::Audio) {
        return Medium::Video;
    }
    let first = links.find(|link| !is_outside(link) && extension(link) == "ogg");
    match first.map(reader.open_file) {
        Some(Ok(file)) if has_pictures(file.clone(), reader.context) => Medium::Video,
        _ => Medium::Sound,
    }
}

/// The name and the feature that the dataset gives to a column with these `links`.
pub(super) fn of_column<'a, 'b>(
    name: &'a str,
    links: impl Iterator<Item = &'b str> + Clone,
    reader: &TableReader,
) -> (&'a str, FeatureType) {
    if let Some(declared) = reader.options.file_type(name) {
        return (name, file_feature(Some(declared)));
    }
    if let Some(kind) = commonest_kind(links.clone()) {
        // A bare `file_name` was called `video` before its files were known.
        let name = match (name, kind) {
            ("video", ColumnType::Image) => "image",
            ("video", ColumnType::Array) => "array",
            ("video", ColumnType::Parameters) => "parameters",
            ("video" | "videos", ColumnType::Audio) => return (name, builtin::VIDEO.feature()),
            _ => name,
        };
        return (name, file_feature(Some(kind)));
    }
    if matches!(name, "video" | "videos") {
        return (name, file_feature(Some(ColumnType::Video)));
    }
    (name, feature_by_content(links, reader).unwrap_or_else(storage::fields))
}

/// The kind that most files have. Of kinds that tie, the first to appear wins.
fn commonest_kind<'a>(links: impl Iterator<Item = &'a str>) -> Option<ColumnType> {
    let mut counts: Vec<(ColumnType, usize)> = Vec::new();
    for kind in links.filter_map(kind_by_name) {
        match counts.iter_mut().find(|(seen, _)| *seen == kind) {
            Some((_, count)) => *count += 1,
            None => counts.push((kind, 1)),
        }
    }
    if counts.len() > 1 {
        counts.retain(|(kind, _)| *kind != ColumnType::Audio);
    }
    // `max_by_key` gives the last of equals.
    let (kind, _) = counts.into_iter().rev().max_by_key(|(_, count)| *count)?;
    Some(kind)
}

/// What the first file within the source's folder holds, if it can be read.
fn feature_by_content<'a>(
    mut links: impl Iterator<Item = &'a str>,
    reader: &TableReader,
) -> Option<FeatureType> {
    let first = links.find(|link| !is_outside(link))?;
    let file = (reader.open_file)(first).ok()?;
    FeatureType::detect(&file, reader.context).ok()?
}
