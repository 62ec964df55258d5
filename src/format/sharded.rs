//! A model in several files, as the Hub holds large ones.
//!
//! The index, `model.safetensors.index.json`, has a `weight_map` from each tensor's name to the
//! shard that holds it. A shard is opened when one of its tensors is first asked for. The index is
//! somebody else's data, so a shard's name cannot lead out of the index's folder.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Map;

use super::contents::{Extras, FileContents, LazyArray, check_path_name};
use super::file::ArrayFile;
use super::torch;
use crate::base::{Error, Limit, Result};
use crate::blob::Blob;
use crate::storage::{Context, Folder};
use crate::tensor::{Tensor, TensorInfo};

/// The files by which a folder is known as a model, in the order that they are tried. Saving again
/// leaves the other form's file behind, so the order is that of transformers and of diffusers.
/// PyTorch's files are looked for only to say how to convert them.
pub(super) const MODEL_FILES: [&str; 7] = [
    "model.safetensors",
    "model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors",
    "adapter_model.safetensors",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
];

#[derive(Deserialize)]
struct Index {
    weight_map: IndexMap<String, String>,
}

#[derive(Debug)]
struct Shard {
    folder: Folder,
    name: String,
    context: Context,
    /// A failure is not kept, since it may be the network's.
    opened: OnceLock<FileContents>,
}

#[derive(Debug)]
struct ShardedArray {
    shard: Arc<Shard>,
    name: String,
}

pub(crate) fn is_index_name(name: &str) -> bool {
    name.ends_with(".safetensors.index.json") || name.ends_with(".bin.index.json")
}

/// The arrays of an index that lies in `folder`, and the locations of its shards.
pub(super) fn open(
    index: &Blob,
    folder: &Folder,
    context: &Context,
) -> Result<(FileContents, Vec<String>)> {
    context.limits().check(Limit::HeaderBytes, index.len(), "the index's size")?;
    let Index { weight_map } = serde_json::from_slice(&index.read_all()?)
        .map_err(|why| Error::corrupt(format!("the index of the shards is damaged: {why}")))?;
    let mut contents = FileContents::new(context);
    let mut shards: HashMap<String, Arc<Shard>> = HashMap::new();
    let mut locations = Vec::new();
    for (name, file_name) in weight_map {
        if !shards.contains_key(&file_name) {
            check_shard_name(&file_name)?;
            if !file_name.ends_with(".safetensors") {
                torch::refuse(&folder.open(&file_name)?)?;
            }
            locations.push(folder.location_of(&file_name)?);
            let shard = Shard {
                folder: folder.clone(),
                name: file_name.clone(),
                context: context.clone(),
                opened: OnceLock::new(),
            };
            shards.insert(file_name.clone(), Arc::new(shard));
        }
        let array = ShardedArray { shard: shards[&file_name].clone(), name: name.clone() };
        contents.insert(name, Arc::new(array))?;
    }
    contents.extras = Extras::Metadata(Map::new());
    Ok((contents, locations))
}

fn check_shard_name(name: &str) -> Result<()> {
    // What follows `::` would be opened as an archive around the rest.
    if check_path_name(name).is_err() || name.contains("::") {
        return Err(Error::denied(format!("the shard {name:?} is no file in the index's folder")));
    }
    Ok(())
}

impl ShardedArray {
    fn in_shard<T>(&self, read: impl FnOnce(&dyn LazyArray) -> Result<T>) -> Result<T> {
        let shard = &*self.shard;
        let contents = match shard.opened.get() {
            Some(contents) => contents,
            None => {
                let file = ArrayFile::from_blob(shard.folder.open(&shard.name)?, &shard.context)?;
                shard.opened.get_or_init(|| file.contents)
            }
        };
        let Some(array) = contents.arrays.get(&self.name) else {
            let why = "the index places it in this shard, which lacks it";
            return contents.name_file(Err(Error::corrupt(why)));
        };
        contents.name_file(read(array.as_ref()))
    }
}

impl LazyArray for ShardedArray {
    fn info(&self) -> Result<TensorInfo> {
        self.in_shard(|array| array.info())
    }

    fn load(&self, rows: Option<Range<usize>>, context: &Context) -> Result<Tensor> {
        self.in_shard(|array| array.load(rows, context))
    }
}
