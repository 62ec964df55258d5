//! The small tables under `meta/`, which are JSON Lines in v2 and Parquet in v3.
//!
//! Both forms become [`Records`]. A table that is missing has no records, since the steps can be
//! read without it. Whatever needs one then says that it is not there.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::data_files::{parquet_file, parquet_files_in};
use super::info::RobotInfo;
use crate::base::{Error, Limit, Result, try_map};
use crate::blob::Blob;
use crate::format::json::quote_non_finite;
use crate::shard::{FileNames, ShardFile, ShardSet, path_in, read_small};
use crate::storage::{Context, Folder};

/// lerobot starts a row group every ten episodes, so a read by ranges may take thousands of
/// requests. A remote table of up to this size is fetched whole.
const WHOLE_TABLE_BYTES: u64 = 32 << 20;
const FILES_AT_ONCE: usize = 8;

/// A table by column. A record that lacks a column has a null there.
#[derive(Default)]
pub(crate) struct Records {
    pub(crate) columns: IndexMap<String, Vec<Json>>,
    pub(super) len: usize,
}

type Wanted<'a> = &'a (dyn Fn(&str) -> bool + Sync);

impl Records {
    pub(super) fn column(&self, name: &str) -> &[Json] {
        self.columns.get(name).map_or(&[], Vec::as_slice)
    }

    fn append(&mut self, len: usize, columns: impl IntoIterator<Item = (String, Vec<Json>)>) {
        for (name, values) in columns {
            let column = self.columns.entry(name).or_default();
            column.resize(self.len, Json::Null);
            column.extend(values);
        }
        self.len += len;
        for column in self.columns.values_mut() {
            column.resize(self.len, Json::Null);
        }
    }

    fn of_lines(root: &Folder, name: &str, wanted: Wanted, context: &Context) -> Result<Self> {
        let mut records = Self::default();
        visit_lines(root, name, context, |line| {
            let Json::Object(fields) = line else {
                return Err(Error::corrupt("this is not a JSON object"));
            };
            let fields = fields.into_iter().filter(|(name, _)| wanted(name));
            records.append(1, fields.map(|(name, value)| (name, vec![value])));
            let count = records.columns.len() as u64;
            context.limits().check(Limit::TableColumns, count, "the number of keys")
        })?;
        Ok(records)
    }

    fn of_parquet(mut file: ShardFile, wanted: Wanted, context: &Context) -> Result<Self> {
        if file.folder.is_remote() {
            let blob = file.folder.open(&file.name)?;
            if blob.len() <= WHOLE_TABLE_BYTES {
                let whole = Blob::from(blob.read_all()?);
                file.blob = Some(whole.with_name(path_in(&file.folder, &file.name)));
            }
        }
        let table = ShardSet::open(vec![file], None, context.clone())?;
        let mut records = Self { len: table.starts[1], ..Self::default() };
        for (name, _) in table.features.iter().filter(|(name, _)| wanted(name)) {
            let mut slices = Vec::new();
            table.read(name, 0..records.len, FileNames::Optional, &mut slices)?;
            let mut column = Vec::new();
            for slice in slices {
                for value in slice.into_values()? {
                    column.push(value.into_json(&mut |_| Ok(Json::Null))?);
                }
            }
            records.columns.insert(name.to_owned(), column);
        }
        Ok(records)
    }
}

/// JSON as Python writes it. A bare `NaN` or `Infinity` becomes a string.
pub(super) fn parse_json(bytes: &[u8]) -> Result<Json> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}');
    serde_json::from_str(text)
        .or_else(|_| serde_json::from_str(&quote_non_finite(text, "")))
        .map_err(|error| Error::corrupt(format!("this is not valid JSON: {error}")))
}

/// Gives `visit` each line of a JSON Lines file, if there is one.
pub(super) fn visit_lines(
    root: &Folder,
    name: &str,
    context: &Context,
    mut visit: impl FnMut(Json) -> Result<()>,
) -> Result<()> {
    let bytes = read_small(root, name, context)?.unwrap_or_default();
    for (number, line) in bytes.split(|byte| *byte == b'\n').enumerate() {
        if !line.trim_ascii().is_empty() {
            parse_json(line).and_then(&mut visit).map_err(|error| {
                error.during(format_args!("line {}", number + 1)).in_file(path_in(root, name))
            })?;
        }
    }
    Ok(())
}

/// A count or an index. Some writers have stored them as floats, or in lists of one.
pub(super) fn whole_number(value: &Json) -> Option<usize> {
    let number = number(value).filter(|number| number.fract() == 0.0)?;
    (0.0..9e15).contains(&number).then_some(number as usize)
}

pub(super) fn number(value: &Json) -> Option<f64> {
    match value.as_array().map(Vec::as_slice) {
        Some([only]) => only.as_f64(),
        _ => value.as_f64(),
    }
}

/// Where the episodes are listed, from the root.
pub(super) fn episodes_location(info: &RobotInfo) -> &'static str {
    if info.shares_files { "meta/episodes" } else { "meta/episodes.jsonl" }
}

pub(super) fn episodes(
    root: &Folder,
    info: &RobotInfo,
    wanted: Wanted,
    context: &Context,
) -> Result<Records> {
    let location = episodes_location(info);
    if !info.shares_files {
        return Records::of_lines(root, location, wanted, context);
    }
    let folder = root.subfolder(location);
    let files = if folder.can_list() { parquet_files_in(&folder, 1)? } else { numbered(&folder)? };
    let threads = if root.is_remote() { FILES_AT_ONCE } else { 1 };
    let mut records = Records::default();
    for part in try_map(files, threads, |file| Records::of_parquet(file, wanted, context))? {
        records.append(part.len, part.columns);
    }
    Ok(records)
}

/// The tables in a folder that cannot be listed, by their numbers up to the first that is missing.
fn numbered(folder: &Folder) -> Result<Vec<ShardFile>> {
    let mut files = Vec::new();
    let (mut chunk, mut file) = (0, 0);
    loop {
        let name = format!("chunk-{chunk:03}/file-{file:03}.parquet");
        match folder.try_open(&name)? {
            Some(blob) => {
                // A server that answers every request would never let this end.
                if !blob.head(4)?.starts_with(b"PAR1") {
                    return Ok(files);
                }
                files.push(parquet_file(folder, name));
                file += 1;
            }
            None if file == 0 => return Ok(files),
            None => (chunk, file) = (chunk + 1, 0),
        }
    }
}

pub(super) fn tasks_file(info: &RobotInfo) -> &'static str {
    if info.shares_files { "meta/tasks.parquet" } else { "meta/tasks.jsonl" }
}

/// The text of each `task_index`.
pub(super) fn tasks(
    root: &Folder,
    info: &RobotInfo,
    context: &Context,
) -> Result<BTreeMap<usize, String>> {
    let name = tasks_file(info);
    let records = if !info.shares_files {
        Records::of_lines(root, name, &|_| true, context)?
    } else if root.try_open(name)?.is_some() {
        Records::of_parquet(parquet_file(root, name.to_owned()), &|_| true, context)?
    } else {
        Records::default()
    };
    // In v3 the text is the index of a pandas table, which may have no name.
    let texts = match records.column("task") {
        [] => records.column("__index_level_0__"),
        texts => texts,
    };
    let mut tasks = BTreeMap::new();
    for (index, text) in records.column("task_index").iter().zip(texts) {
        if let (Some(index), Some(text)) = (whole_number(index), text.as_str()) {
            tasks.insert(index, text.to_owned());
        }
    }
    Ok(tasks)
}
