//! Rows for videos that no table lists: from their folders and the files that share their names.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::{Map, Value as Json};

use super::tree::Tree;
use crate::base::{Error, Limit, Result, try_map};
use crate::blob::extension;
use crate::feature::ClassLabel;
use crate::ingest::report::some_of;
use crate::layout::tables::{Column, FileRefs, FileTable, Findings, file_feature, kind_by_name};
use crate::layout::{media_folder, splits};
use crate::metadata::{
    ColumnType, MetadataOptions, MetadataTable, Records, composed, decode_text, json_document,
};
use crate::storage::Context;

/// More distinct names than this between a sample's key and its extension are not cameras.
const MAX_CAMERAS: usize = 16;
/// Sidecars are read this many samples at a time.
const WINDOW: usize = 1024;

/// The files of one row, as places in the tree.
#[derive(Default)]
struct Sample {
    /// By column, the first video first.
    files: Vec<(String, usize)>,
    sidecars: Vec<usize>,
}

pub(super) struct Samples<'a> {
    pub(super) tree: &'a Tree,
    pub(super) options: &'a MetadataOptions,
    /// Takes the folders for classes even where there is only one.
    pub(super) always_label: bool,
    pub(super) threads: usize,
    pub(super) context: &'a Context,
}

impl Samples<'_> {
    /// Marks in `used` every file that a row took, or that a fault names.
    pub(super) fn read(&self, used: &mut [bool], findings: &mut Findings) -> Result<FileTable> {
        let all = self.group();
        for sample in &all {
            let files = sample.files.iter().map(|(_, file)| file).chain(&sample.sidecars);
            files.for_each(|file| used[*file] = true);
        }
        let first = |sample: &Sample| sample.files[0].1;
        let own_names: Vec<_> =
            all.iter().map(|sample| composed(self.tree.own_name(first(sample)))).collect();
        let own_names: Vec<&str> = own_names.iter().map(AsRef::as_ref).collect();
        let labels =
            media_folder::arrange(&own_names).labels.or_else(|| self.forced_labels(&own_names));
        if labels.is_none() {
            findings.notes.extend(why_unlabelled(&own_names));
        }
        let mut columns: IndexMap<&str, (Option<ColumnType>, Vec<FileRefs>)> = IndexMap::new();
        for (column, file) in all.iter().flat_map(|sample| &sample.files) {
            columns
                .entry(column)
                .or_insert_with(|| (kind_by_name(self.tree.own_name(*file)), Vec::new()));
        }
        let taken: Vec<&str> =
            columns.keys().copied().chain(labels.as_ref().map(|_| "label")).collect();

        let (mut sheet, mut records, mut kept) =
            (FileTable::default(), Records::default(), Vec::new());
        for (start, window) in (0..).step_by(WINDOW).zip(all.chunks(WINDOW)) {
            let has_sidecars = window.iter().any(|sample| !sample.sidecars.is_empty());
            let read = try_map(window, if has_sidecars { self.threads } else { 1 }, |sample| {
                self.context.cancel().check()?;
                match self.record(sample, &taken) {
                    Err(error) if !error.is_about_the_data() => Err(error),
                    record => Ok(record),
                }
            })?;
            for ((row, sample), record) in (start..).zip(window).zip(read) {
                let Ok(record) = record.map_err(|fault| findings.faults.push(fault)) else {
                    continue;
                };
                records.push(record, kept.len() as u64 + 1)?;
                kept.push(row);
                for (column, (_, slots)) in &mut columns {
                    let file = sample.files.iter().find(|(name, _)| name == column);
                    let name = file.map(|(_, file)| self.tree.entries[*file].name.clone());
                    slots.push(name.map_or(FileRefs::Empty, |name| {
                        FileRefs::One(sheet.files.insert_full(name).0)
                    }));
                }
            }
        }
        for (name, (kind, slots)) in columns {
            let declared =
                self.options.columns.get(name).copied().filter(|kind| kind.holds_files());
            sheet.add(name, file_feature(declared.or(kind)), Column::Files(slots))?;
        }
        if let Some((names, labels)) = labels {
            let labels =
                arrow::array::Int64Array::from_iter_values(kept.iter().map(|row| labels[*row]));
            sheet.add(
                "label",
                ClassLabel::new(names)?.into(),
                Column::Values(std::sync::Arc::new(labels)),
            )?;
        }
        sheet.add_table(
            MetadataTable::from_records("the sidecar files", records),
            self.options,
            &mut findings.notes,
        )?;
        let homes: Vec<&str> =
            kept.iter().map(|row| self.tree.entries[first(&all[*row])].name.as_str()).collect();
        let assigned = splits::assign(&homes);
        let unplaced = splits::unplaced(&homes, &assigned);
        if !unplaced.is_empty() {
            let names = some_of(unplaced.into_iter());
            findings
                .notes
                .push(format!("outside any split's folder, and so put in train: {names}"));
        }
        sheet.set_splits(assigned);
        Ok(sheet)
    }

    fn forced_labels(&self, names: &[&str]) -> Option<(Vec<String>, Vec<i64>)> {
        let mut classes = indexmap::IndexSet::new();
        let label =
            |name: &&str| Some(classes.insert_full(name.rsplit('/').nth(1)?.to_owned()).0 as i64);
        let labels =
            self.always_label.then(|| names.iter().map(label).collect::<Option<Vec<_>>>())??;
        Some((classes.into_iter().collect(), labels))
    }

    /// One sample for each video, or in a WebDataset for each key.
    fn group(&self) -> Vec<Sample> {
        let tree = self.tree;
        let name = |file: usize| tree.entries[file].name.as_str();
        let visible = (0..tree.entries.len()).filter(|file| !media_folder::is_junk(name(*file)));
        let (mut videos, others): (Vec<_>, Vec<_>) =
            visible.partition(|file| media_folder::is_video_name(name(*file)));
        videos.sort_by_cached_key(|file| {
            let member = tree.member(*file).filter(|_| tree.is_in_tar(*file));
            (member, composed(name(*file)))
        });
        let tarred = videos.iter().filter(|file| tree.is_in_tar(**file));
        let has_cameras = are_cameras(tarred.map(|file| name(*file)));

        let mut samples: Vec<Sample> = Vec::new();
        let mut by_key = HashMap::<String, Vec<usize>>::new();
        for file in videos {
            let (key, camera) = match split_key(name(file)) {
                (key, suffix) if has_cameras && tree.is_in_tar(file) => (key, stem(suffix)),
                _ => (stem(name(file)), ""),
            };
            let column =
                if camera.is_empty() { "video".to_owned() } else { camera.replace('.', "_") };
            let rows = by_key.entry(composed(key).into()).or_default();
            let has_room =
                |row: &usize| samples[*row].files.iter().all(|(name, _)| *name != column);
            let row = rows.iter().copied().find(has_room).unwrap_or_else(|| {
                rows.push(samples.len());
                samples.push(Sample::default());
                samples.len() - 1
            });
            samples[row].files.push((column, file));
        }
        for file in others {
            let is_sidecar = matches!(extension(name(file)).as_str(), "txt" | "json" | "cls");
            let (short, _) = split_key(name(file));
            // `a.txt` and `a.mp4.txt` both describe `a.mp4`, and in a tar so does `a.depth.png`.
            let near = stem(name(file));
            let keys = [
                Some(near),
                media_folder::is_video_name(near).then(|| stem(near)),
                tree.is_in_tar(file).then_some(short),
            ];
            let found = keys
                .into_iter()
                .flatten()
                .find_map(|key| Some((key, by_key.get(&*composed(key))?)));
            let Some((key, rows)) = found else { continue };
            let column = name(file)[key.len()..].trim_start_matches('.').replace('.', "_");
            for row in rows {
                if is_sidecar {
                    samples[*row].sidecars.push(file);
                } else if tree.is_in_tar(file) && !column.is_empty() {
                    samples[*row].files.push((column.clone(), file));
                }
            }
        }
        samples
    }

    /// The values in a sample's sidecars. A name that is `taken` gets the sidecar's type before it.
    fn record(&self, sample: &Sample, taken: &[&str]) -> Result<Map<String, Json>> {
        let mut record = Map::new();
        for file in &sample.sidecars {
            let entry = &self.tree.entries[*file];
            let format = extension(&entry.name);
            let read = || {
                self.context.limits().check(Limit::HeaderBytes, entry.size, "the file's size")?;
                let bytes = self.tree.open(&entry.name)?.read_all()?;
                let text = decode_text(&bytes, self.options.encoding.as_deref())?.content;
                let text = text.trim();
                Ok(match format.as_str() {
                    "cls" => {
                        vec![("label".into(), text.parse::<i64>().map_or(text.into(), Json::from))]
                    }
                    "txt" => vec![(text_column(&entry.name, sample, self.tree), text.into())],
                    _ => match json_document(text)? {
                        Json::Object(fields) => fields.into_iter().collect(),
                        caption @ Json::String(_) => vec![("caption".into(), caption)],
                        other => vec![("json".into(), other)],
                    },
                })
            };
            let locate_error = |error: Error| error.only_in_file(&entry.name);
            for (mut name, value) in read().map_err(locate_error)? {
                while taken.contains(&name.as_str())
                    || record.get(&name).is_some_and(|old| *old != value)
                {
                    name = format!("{format}_{name}");
                }
                record.insert(name, value);
            }
        }
        Ok(record)
    }
}

/// A note if the folders would be classes but for videos at another depth than most.
fn why_unlabelled(names: &[&str]) -> Option<String> {
    let mut by_depth = IndexMap::<usize, Vec<&str>>::new();
    for name in names {
        by_depth.entry(name.matches('/').count()).or_default().push(name);
    }
    let (depth, most) = by_depth.iter().max_by_key(|(depth, names)| (names.len(), **depth))?;
    let (_, odd) = by_depth.iter().find(|(other, _)| *other != depth)?;
    media_folder::arrange(most).labels?;
    let odd = some_of(odd.iter().copied());
    Some(format!("the folders give no `label`, because of videos at another depth: {odd}"))
}

/// `a.txt` is the caption, and a WebDataset's `a.summary.txt` is the column `summary`.
fn text_column(name: &str, sample: &Sample, tree: &Tree) -> String {
    let (_, video) = sample.files[0];
    let (_, suffix) = split_key(name);
    let is_own = !tree.is_in_tar(video) || stem(name).starts_with(stem(&tree.entries[video].name));
    if is_own || stem(suffix).is_empty() {
        "caption".into()
    } else {
        stem(suffix).replace('.', "_")
    }
}

/// A name without its extension; nothing if it has none.
fn stem(name: &str) -> &str {
    name.rsplit_once('.')
        .filter(|(_, extension)| !extension.contains('/'))
        .map_or("", |(stem, _)| stem)
}

/// A WebDataset's key, which ends at the first dot of the file's name, and the rest.
fn split_key(name: &str) -> (&str, &str) {
    let start = name.rfind('/').map_or(0, |slash| slash + 1);
    name[start..]
        .find('.')
        .map_or((name, ""), |dot| (&name[..start + dot], &name[start + dot + 1..]))
}

/// Whether the words between key and extension recur, as in `1.left.mp4` and `2.left.mp4`. In
/// `talk v1.5.mp4` they are only part of a name.
fn are_cameras<'a>(videos: impl Iterator<Item = &'a str>) -> bool {
    let (mut keys, mut counts) = (std::collections::HashSet::new(), HashMap::new());
    for (key, suffix) in videos.map(split_key) {
        keys.insert(key);
        *counts.entry(stem(suffix)).or_insert(0) += 1;
    }
    keys.len() > 1
        && counts.len() <= MAX_CAMERAS
        && counts.values().all(|count| 2 * count >= keys.len().max(3))
}
