//! An array's `zarr.json`: what it is, and how its chunks are stored.

use bytes::Bytes;
use serde_json::Value;

use super::extension::Extension;
use super::node::wrong_field;
use super::{codecs, data_type, fill_value};
use crate::base::{Limits, Result};
use crate::format::contents::DimensionNames;
use crate::format::zarr::keys::ChunkKeys;
use crate::format::zarr::layout::{ArrayMetadata, Layout};
use crate::tensor::{TensorInfo, sizes_from_json};

#[derive(Debug)]
pub(super) struct Metadata {
    /// `data_type` and `shape`.
    array: TensorInfo,
    dimension_names: Option<DimensionNames>,
    /// The whole file but its attributes.
    pub(super) fields: Value,
}

impl Metadata {
    pub(super) fn parse(fields: Value, limits: &Limits) -> Result<Self> {
        let dtype = data_type::parse(&fields["data_type"], limits)?;
        let array = TensorInfo::new(dtype, sizes_from_json(&fields["shape"])?)?;
        let names = fields["dimension_names"].clone();
        let dimension_names = match serde_json::from_value::<Option<DimensionNames>>(names) {
            Ok(None) => None,
            Ok(Some(names)) if names.len() == array.shape().len() => Some(names),
            _ => return Err(wrong_field(&fields, "dimension_names")),
        };
        Ok(Self { array, dimension_names, fields })
    }

    /// The type and shape of what one file holds: a chunk, or a shard.
    fn file_info(&self) -> Result<TensorInfo> {
        let grid = Extension::parse(&self.fields["chunk_grid"], "chunk grid")?;
        if grid.name != "regular" {
            return Err(grid.unknown());
        }
        let shape = sizes_from_json(&grid.configuration["chunk_shape"])?;
        let file = TensorInfo::new(self.array.dtype().clone(), shape)?;
        let is_too_small = file.count() == 0 && self.array.count() > 0;
        if is_too_small || file.shape().len() != self.array.shape().len() {
            let with_shape = format!("with the shape {}", self.fields["shape"]);
            return Err(grid.wrong("chunk_shape").during(with_shape));
        }
        Ok(file)
    }

    fn keys(&self) -> Result<ChunkKeys> {
        let encoding = Extension::parse(&self.fields["chunk_key_encoding"], "chunk key encoding")?;
        let prefixed = match encoding.name {
            "default" => true,
            "v2" => false,
            _ => return Err(encoding.unknown()),
        };
        let separator = serde_json::from_value(encoding.configuration["separator"].clone());
        let keys = separator.ok().and_then(|separator| ChunkKeys::new(prefixed, separator).ok());
        keys.ok_or_else(|| encoding.wrong("separator"))
    }
}

impl ArrayMetadata for Metadata {
    fn array(&self) -> &TensorInfo {
        &self.array
    }

    fn layout(&self) -> Result<Layout> {
        if let Some(first) = self.fields["storage_transformers"].get(0) {
            return Err(Extension::parse(first, "storage transformer")?.unknown());
        }
        let (shards, coding) = codecs::parse(&self.fields["codecs"], self.file_info()?)?;
        Ok(Layout { keys: self.keys()?, shards, coding })
    }

    fn fill(&self) -> Result<Bytes> {
        fill_value::parse(&self.fields["fill_value"], self.array.dtype())
    }

    fn dimension_names(&self) -> Option<&DimensionNames> {
        self.dimension_names.as_ref()
    }
}
