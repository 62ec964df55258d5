//! Writing arrays as the entries of a store.
//!
//! Each array's chunks are followed by its `zarr.json`, and then come the groups from the deepest
//! to the root. So whatever a reader can find is already whole. The root's `zarr.json` also holds a
//! copy of all the others, for readers that cannot list a folder.
//!
//! An array's metadata is spelled first, and then parsed as a reader would parse it.

use serde_json::{Value, json};

use super::codec_list::{self, named};
use super::metadata::Metadata;
use super::node::{ATTRIBUTES, CONSOLIDATED};
use super::{data_type, fill_value};
use crate::base::{Limits, Result};
use crate::format::contents::{DimensionNames, FileContents};
use crate::format::zarr::chunking::{chunk_shape, shard_shapes};
use crate::format::zarr::dimensions::names_to_write;
use crate::format::zarr::entry::{PutEntries, StoreEntry};
use crate::format::zarr::json::{join_object, split_object};
use crate::format::zarr::keys::{ALL_METADATA, ChunkKeys, ZARR_JSON, join_key, split_key};
use crate::format::zarr::missing_value;
use crate::format::zarr::options::Options;
use crate::format::zarr::write::{Tree, write_array};
use crate::tensor::Tensor;

pub(in crate::format::zarr) fn write_store(
    contents: &FileContents,
    options: &Options,
    put: PutEntries<'_>,
) -> Result<()> {
    let mut tree = Tree::of(contents, &ALL_METADATA)?;
    let dimension_names = names_to_write(contents, options)?;
    let context = &contents.context;
    let mut nodes = Vec::new();
    for name in contents.names() {
        let path = tree.path_of(name);
        let names = dimension_names.get(name);
        if let Some(value) = missing_value::as_v3_attribute(contents, name)? {
            tree.set_attribute(name, missing_value::ATTRIBUTE, &value)?;
        }
        let metadata = contents.with_tensor(name, |tensor| {
            let describe = |chunks: &[usize]| {
                choose_metadata(&tensor, chunks, names, options, context.limits())
            };
            write_array(&tensor, path, describe, options, context, put)
        })?;
        let text = join_object(members(&metadata.fields, &tree, path)?);
        put(vec![entry(path, &text)])?;
        nodes.push((path, text));
    }
    let group = json!({"zarr_format": 3, "node_type": "group"});
    for path in tree.groups.iter().rev() {
        let mut members = members(&group, &tree, path)?;
        if path.is_empty() {
            members.push((CONSOLIDATED, consolidate(&mut nodes)));
        }
        let text = join_object(members);
        put(vec![entry(path, &text)])?;
        nodes.push((path, text));
    }
    Ok(())
}

fn entry(path: &str, text: &str) -> StoreEntry {
    StoreEntry { key: join_key(path, ZARR_JSON), value: text.to_owned().into() }
}

/// The members of a node's `zarr.json`: these fields, and its attributes.
fn members<'a>(fields: &'a Value, tree: &Tree, path: &str) -> Result<Vec<(&'a str, String)>> {
    let mut members = Vec::new();
    for (name, value) in fields.as_object().into_iter().flatten() {
        members.push((name.as_str(), value.to_string()));
    }
    let attributes = tree.attributes.get(path).map_or(&b"{}"[..], |text| &text[..]);
    // Anything but an object would spoil the whole file.
    split_object(attributes, &format!("the attributes of {path:?}"))?;
    members.push((ATTRIBUTES, String::from_utf8_lossy(attributes).into_owned()));
    Ok(members)
}

/// The `consolidated_metadata` of these nodes, which are given by path and text.
fn consolidate(nodes: &mut [(&str, String)]) -> String {
    // zarr-python needs the members of a group to follow each other.
    nodes.sort_by(|(a, _), (b, _)| split_key(a).cmp(&split_key(b)));
    let metadata = join_object(nodes.iter().map(|(path, text)| (path, text)));
    join_object([
        ("kind", r#""inline""#),
        ("must_understand", "false"),
        ("metadata", metadata.as_str()),
    ])
}

/// The metadata for an array: what the options say, and defaults for the rest.
fn choose_metadata(
    tensor: &Tensor,
    chunks: &[usize],
    dimension_names: Option<&DimensionNames>,
    options: &Options,
    limits: &Limits,
) -> Result<Metadata> {
    let shape = tensor.shape();
    let dtype = tensor.dtype().to_standard();
    let chunk_codecs = codec_list::for_chunk(options, &dtype, shape.len())?;
    // A scalar gains nothing from a shard, and zarr-python cannot read one.
    let (file_shape, codecs) = if options.shards.is_empty() || shape.is_empty() {
        (chunk_shape(shape, &dtype, chunks)?, chunk_codecs)
    } else {
        let (shard, chunk) = shard_shapes(shape, &dtype, &options.shards, chunks)?;
        (shard, codec_list::for_shard(&chunk, chunk_codecs))
    };
    let encoding = options.chunk_key_encoding.as_deref().unwrap_or("default");
    let keys = ChunkKeys::new(encoding == "default", options.dimension_separator)?;
    let mut fields = json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": data_type::to_json(&dtype)?,
        "chunk_grid": named("regular", json!({"chunk_shape": file_shape})),
        "chunk_key_encoding": named(encoding, json!({"separator": keys.separator})),
        "fill_value": fill_value::to_json(options.fill_value.as_ref(), &dtype)?,
        "codecs": codecs,
    });
    if let Some(names) = dimension_names {
        fields["dimension_names"] = json!(names);
    }
    Metadata::parse(fields, limits)
}
