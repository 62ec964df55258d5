//! The folders that `save_to_disk` of `datasets` writes.
//!
//! A `Dataset` is saved as Arrow files, a `state.json` that lists them, and a `dataset_info.json`
//! with the features. A `DatasetDict` is one such folder for each split, and a `dataset_dict.json`
//! that lists the splits.

use serde_json::Value as Json;

use super::contents::{SplitContents, Splits};
use super::splits::TRAIN;
use crate::base::{Error, Result};
use crate::feature::Features;
use crate::shard::{ShardFile, ShardFormat, check_split_name, path_in, read_small};
use crate::storage::{Context, Folder};

const SPLIT_LIST: &str = "dataset_dict.json";
const STATE: &str = "state.json";
const INFO: &str = "dataset_info.json";

/// Whether a file of this name, at the top of a folder, suggests this layout.
pub(super) fn is_marker(name: &str) -> bool {
    name == SPLIT_LIST || name == STATE
}

/// Whether a file of this name, in such a folder, is one that `datasets` keeps for itself.
pub(super) fn is_own_file(name: &str) -> bool {
    is_marker(name) || name == INFO || (name.starts_with("cache-") && name.ends_with(".arrow"))
}

/// The splits in `root`, or `None` if `save_to_disk` did not write it.
pub(super) fn read(root: &Folder, context: &Context) -> Result<Option<Splits>> {
    let list = read_json(root, SPLIT_LIST, context)?;
    let Some(names) = list["splits"].as_array() else {
        let Some((name, contents)) = read_split(root, context)? else { return Ok(None) };
        return Ok(Some([(name, Ok(contents))].into()));
    };
    let mut splits = Splits::new();
    for name in names.iter().filter_map(Json::as_str) {
        splits.insert(name.to_owned(), read_listed_split(&root.subfolder(name), context));
    }
    Ok(Some(splits))
}

fn read_listed_split(folder: &Folder, context: &Context) -> Result<SplitContents> {
    match read_split(folder, context)? {
        Some((_, contents)) => Ok(contents),
        None => Err(Error::not_found("this split's state.json is missing").in_file(folder)),
    }
}

/// The name and the shards of the one split in `folder`, if its state lists any.
fn read_split(folder: &Folder, context: &Context) -> Result<Option<(String, SplitContents)>> {
    let state = read_json(folder, STATE, context)?;
    let Some(data_files) = state["_data_files"].as_array() else { return Ok(None) };
    let declared = read_features(folder, context)?;
    let mut files = Vec::new();
    for file in data_files {
        let Some(name) = file["filename"].as_str() else {
            return Err(Error::corrupt("state.json names no file").in_file(folder));
        };
        files.push(ShardFile {
            folder: folder.clone(),
            name: name.to_owned(),
            format: ShardFormat::Ipc,
            listed: None,
            blob: None,
        });
    }
    // The saved split may be an expression such as `train[:10%]`.
    let name = match state["_split"].as_str() {
        Some(name) if check_split_name(name).is_ok() => name,
        _ => TRAIN,
    };
    Ok(Some((name.to_owned(), SplitContents::Shards { files, declared })))
}

fn read_features(folder: &Folder, context: &Context) -> Result<Option<Features>> {
    let info = read_json(folder, INFO, context)?;
    if !info["features"].is_object() {
        return Ok(None);
    }
    match Features::from_json(&info["features"]) {
        Ok(features) => Ok(Some(features)),
        Err(error) => Err(error.in_file(path_in(folder, INFO))),
    }
}

/// A file that is not there reads as null.
fn read_json(folder: &Folder, name: &str, context: &Context) -> Result<Json> {
    let Some(json) = read_small(folder, name, context)? else { return Ok(Json::Null) };
    serde_json::from_slice(&json)
        .map_err(|error| Error::corrupt(error).in_file(path_in(folder, name)))
}
