//! The folders that `save_to_disk` of `datasets` writes.

use serde_json::Value as Json;

use super::{Split, Splits};
use crate::base::{Error, Result};
use crate::feature::Features;
use crate::layout::splits;
use crate::shard::{ShardFile, ShardFormat, check_split_name, path_in, read_small};
use crate::storage::{Context, Folder};

/// What `save_to_disk` writes for several splits, and for each.
pub(super) const SAVED_SPLITS: &str = "dataset_dict.json";
pub(super) const SAVED_STATE: &str = "state.json";

fn read_json(folder: &Folder, name: &str, context: &Context) -> Result<Option<Json>> {
    let parse = |json: bytes::Bytes| {
        serde_json::from_slice(&json)
            .map_err(|error| Error::corrupt(error).in_file(path_in(folder, name)))
    };
    read_small(folder, name, context)?.map(parse).transpose()
}

/// What `Dataset.save_to_disk` or `DatasetDict.save_to_disk` wrote, if this is that.
pub(super) fn saved_to_disk(root: &Folder, context: &Context) -> Result<Option<Splits>> {
    if let Some(Json::Array(names)) =
        read_json(root, SAVED_SPLITS, context)?.map(|json| json["splits"].clone())
    {
        let splits = names.iter().filter_map(Json::as_str).map(|name| {
            let folder = root.subfolder(name);
            let missing =
                || Error::not_found("this split's state.json is missing").in_file(&folder);
            let split = saved_split(&folder, context).and_then(|split| split.ok_or_else(missing));
            (name.to_owned(), split.map(|(_, split)| split))
        });
        return Ok(Some(splits.collect()));
    }
    Ok(saved_split(root, context)?.map(|(name, split)| [(name, Ok(split))].into()))
}

fn saved_split(folder: &Folder, context: &Context) -> Result<Option<(String, Split)>> {
    const INFO: &str = "dataset_info.json";
    let state = read_json(folder, SAVED_STATE, context)?.unwrap_or_default();
    let Some(files) = state["_data_files"].as_array() else { return Ok(None) };
    let files = files.iter().map(|file| {
        let name = file["filename"]
            .as_str()
            .ok_or_else(|| Error::corrupt("state.json names no file").in_file(folder))?;
        Ok(ShardFile {
            folder: folder.clone(),
            name: name.to_owned(),
            format: ShardFormat::Ipc,
            listed: None,
            blob: None,
        })
    });
    let info = read_json(folder, INFO, context)?.unwrap_or_default();
    let declared = info["features"].is_object().then(|| Features::from_json(&info["features"]));
    let declared = declared.transpose().map_err(|error| error.in_file(path_in(folder, INFO)))?;
    // It may be an expression such as `train[:10%]`.
    let name = state["_split"]
        .as_str()
        .filter(|name| check_split_name(name).is_ok())
        .unwrap_or(splits::TRAIN);
    Ok(Some((name.to_owned(), Split::Shards { files: files.collect::<Result<_>>()?, declared })))
}
