//! A model in several files, as the Hub holds large ones.
//!
//! The index, `model.safetensors.index.json`, has a `weight_map` from each tensor's name to the
//! shard that holds it. A shard is opened when one of its tensors is first asked for. The index is
//! somebody else's data, so a shard's name cannot lead out of the index's folder.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::contents::{Extras, FileContents, LazyArray, check_path_name};
use super::file::ArrayFile;
use super::torch;
use crate::base::{Error, Limit, Result};
use crate::blob::Blob;
use crate::parameters::ParameterConfig;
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

/// All of a model's shards, in the order that the index first names them.
#[derive(Clone, Debug)]
pub(super) struct Shards(Vec<Arc<Shard>>);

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
    let mut shards: IndexMap<String, Arc<Shard>> = IndexMap::new();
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
    contents.extras = Extras::InShards(Shards(shards.into_values().collect()));
    Ok((contents, locations))
}

fn check_shard_name(name: &str) -> Result<()> {
    // What follows `::` would be opened as an archive around the rest.
    if check_path_name(name).is_err() || name.contains("::") {
        return Err(Error::denied(format!("the shard {name:?} is no file in the index's folder")));
    }
    Ok(())
}

impl Shard {
    fn contents(&self) -> Result<&FileContents> {
        if let Some(contents) = self.opened.get() {
            return Ok(contents);
        }
        let file = ArrayFile::from_blob(self.folder.open(&self.name)?, &self.context)?;
        Ok(self.opened.get_or_init(|| file.contents))
    }
}

impl Shards {
    /// The `__metadata__` of every shard. An entry that not all share goes under `shard/key`.
    pub(super) fn metadata(&self) -> Result<Map<String, Value>> {
        let mut each = Vec::new();
        for shard in &self.0 {
            shard.context.cancel().check()?;
            if let Extras::Metadata(metadata) = &shard.contents()?.extras {
                each.push((&shard.name, metadata));
            }
        }
        let mut shared = each.first().map(|(_, first)| Map::clone(first)).unwrap_or_default();
        for (_, metadata) in &each {
            shared.retain(|key, value| metadata.get(key) == Some(value));
        }
        let mut merged = shared.clone();
        for (shard, metadata) in each {
            for (key, value) in metadata {
                if !shared.contains_key(key) {
                    merged.insert(format!("{shard}/{key}"), value.clone());
                }
            }
        }
        Ok(merged)
    }
}

impl ShardedArray {
    fn in_shard<T>(&self, read: impl FnOnce(&dyn LazyArray) -> Result<T>) -> Result<T> {
        let contents = self.shard.contents()?;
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

    fn config(&self) -> Result<Option<&ParameterConfig>> {
        Ok(self.shard.contents()?.configs.get(&self.name))
    }
}
