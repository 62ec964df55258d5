//! Folders of plain video files, as datasets of links.

use indexmap::IndexMap;

use super::{Split, Splits, tables_among};
use crate::base::{Error, Result};
use crate::feature::{Cell, ClassLabel, Features, Video};
use crate::layout::patterns::Listed;
use crate::layout::{media_folder, splits, tables as metadata};
use crate::storage::{Context, Folder};
use crate::value::Value;

/// Splits of plain files that a card sorts by its patterns, if that is what they match.
pub(super) fn declared_media(
    root: &Folder,
    by_split: &IndexMap<String, Vec<Listed>>,
    context: &Context,
) -> Result<Option<Splits>> {
    let files: Vec<_> = by_split.values().flatten().cloned().collect();
    if !tables_among(&files).is_empty()
        || !files.iter().any(|file| media_folder::is_video_name(&file.name))
    {
        return Ok(None);
    }
    // Classes are numbered over all splits, unless each split has its own table.
    let has_tables =
        !metadata::tables_in(&files.iter().map(|file| file.entry.clone()).collect::<Vec<_>>())?
            .is_empty();
    let videos = by_split
        .iter()
        .flat_map(|(split, files)| files.iter().map(move |file| (split, file.entry.name.as_str())));
    let (assigned, names): (Vec<_>, Vec<_>) =
        videos.filter(|(_, name)| media_folder::is_video_name(name)).unzip();
    if !has_tables {
        return of_videos(&names, Some(assigned.into_iter().cloned().collect())).map(Some);
    }
    let split = |files: &[Listed]| {
        let mut parts = media(root, files, context)?.into_values();
        let mut all =
            parts.next().unwrap_or_else(|| Err(Error::not_found("this split has no rows")))?;
        for part in parts {
            if let (Split::Rows { rows, .. }, Split::Rows { rows: more, .. }) = (&mut all, part?) {
                rows.extend(more);
            }
        }
        Ok(all)
    };
    Ok(Some(by_split.iter().map(|(name, files)| (name.clone(), split(files))).collect()))
}

/// Plain files, as their metadata tables or else their folders describe them.
pub(super) fn media(root: &Folder, files: &[Listed], context: &Context) -> Result<Splits> {
    let entries: Vec<_> = files.iter().map(|file| file.entry.clone()).collect();
    if let Some((features, splits)) = metadata::rows(root, &entries, context)? {
        return Ok(splits
            .into_iter()
            .map(|(name, rows)| (name, Ok(Split::Rows { features: features.clone(), rows })))
            .collect());
    }
    let names: Vec<_> = entries
        .iter()
        .map(|entry| entry.name.as_str())
        .filter(|name| media_folder::is_video_name(name))
        .collect();
    if names.is_empty() {
        return Err(Error::not_found("there is no dataset here: no Parquet, Arrow or video file")
            .in_file(root));
    }
    of_videos(&names, None)
}

/// A row for each video, which links to it.
pub(crate) fn of_videos(names: &[&str], assigned: Option<Vec<String>>) -> Result<Splits> {
    let arrangement = media_folder::arrange(names);
    let mut features = Features::new().with("video", Video::new());
    if let Some((classes, _)) = &arrangement.labels {
        features.insert("label", ClassLabel::new(classes)?);
    }
    let mut by_split: IndexMap<String, Vec<Vec<Value>>> = IndexMap::new();
    for (index, (name, split)) in
        names.iter().zip(assigned.unwrap_or(arrangement.splits)).enumerate()
    {
        let label = arrangement.labels.as_ref().map(|(_, labels)| labels[index].into());
        by_split
            .entry(split)
            .or_default()
            .push([Cell::link(*name).into()].into_iter().chain(label).collect());
    }
    by_split.sort_by(|one, _, other, _| splits::rank(one).cmp(&splits::rank(other)));
    Ok(by_split
        .into_iter()
        .map(|(name, rows)| (name, Ok(Split::Rows { features: features.clone(), rows })))
        .collect())
}
