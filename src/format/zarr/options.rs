//! How arrays are written to a store.
//!
//! Codecs are kept as their JSON configs and looked up only when an array is written. The serde
//! form is stored in the schema of an `Array` column, and leaves out each default.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::codec::{check_options, parse_config};
use crate::base::{Error, Result};
use crate::format::contents::DimensionNames;
use crate::tensor::Order;

/// The codecs and chunks of the arrays that are written.
///
/// Codecs are given by their JSON configs, as in `.zarray`, whichever version is written. By
/// default a store is of version 2, and its chunks hold about 1 MiB, span whole rows where they
/// can, and are compressed with Blosc's LZ4.
///
/// ```
/// use reelset::format::zarr::Options;
///
/// let options = Options::new()
///     .with_filter(r#"{"id": "delta", "dtype": "<i4"}"#)?
///     .with_compressor(r#"{"id": "zstd", "level": 3}"#)?
///     .with_chunks([100, 7]);
/// let sharded = Options::new().with_zarr_format(3).with_chunks([100]).with_shards([10_000]);
/// # Ok::<(), reelset::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    #[serde(skip_serializing_if = "is_default_compressor")]
    pub(super) compressor: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) filters: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) chunks: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) order: Option<Order>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) dimension_separator: Option<char>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) fill_value: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    zarr_format: Option<u8>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) shards: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) chunk_key_encoding: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) dimension_names: DimensionNames,
}

fn default_compressor() -> Value {
    json!({"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1})
}

fn is_default_compressor(config: &Value) -> bool {
    *config == default_compressor()
}

impl Default for Options {
    fn default() -> Self {
        Self {
            compressor: default_compressor(),
            filters: Vec::new(),
            chunks: Vec::new(),
            order: None,
            dimension_separator: None,
            fill_value: None,
            zarr_format: None,
            shards: Vec::new(),
            chunk_key_encoding: None,
            dimension_names: Vec::new(),
        }
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the compressor; `null` for none.
    pub fn with_compressor(self, config: &str) -> Result<Self> {
        Ok(Self { compressor: parse_config(config)?, ..self })
    }

    /// Adds a filter, which runs after those added before it.
    pub fn with_filter(mut self, config: &str) -> Result<Self> {
        self.filters.push(parse_config(config)?);
        Ok(self)
    }

    /// Sets a chunk's length along the first axes. Along the others it spans the array.
    #[must_use]
    pub fn with_chunks(self, chunks: impl Into<Vec<usize>>) -> Self {
        Self { chunks: chunks.into(), ..self }
    }

    /// Sets the order of the elements within a chunk.
    #[must_use]
    pub fn with_order(self, order: Order) -> Self {
        Self { order: Some(order), ..self }
    }

    /// Sets what joins the indices in a chunk's key: `.`, or `/` for nested folders.
    #[must_use]
    pub fn with_dimension_separator(self, separator: char) -> Self {
        Self { dimension_separator: Some(separator), ..self }
    }

    /// Sets the version of Zarr: 2 or 3.
    #[must_use]
    pub fn with_zarr_format(self, version: u8) -> Self {
        Self { zarr_format: Some(version), ..self }
    }

    /// Puts the chunks of version 3 into shards, and sets a shard's length along the first axes.
    /// Along the others it spans the array. It must hold a whole number of chunks.
    #[must_use]
    pub fn with_shards(self, shards: impl Into<Vec<usize>>) -> Self {
        Self { shards: shards.into(), ..self }
    }

    /// Sets how version 3 names its chunks: `default` for `c/0/1`, or `v2` for `0.1`.
    #[must_use]
    pub fn with_chunk_key_encoding(self, name: &str) -> Self {
        Self { chunk_key_encoding: Some(name.to_owned()), ..self }
    }

    /// Names the first axes of every array, in place of the names that it has.
    #[must_use]
    pub fn with_dimension_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { dimension_names: names.into_iter().map(|name| Some(name.into())).collect(), ..self }
    }

    pub(super) fn is_version_3(&self) -> bool {
        self.zarr_format == Some(3)
    }

    /// Refuses options that are misspelt, or that the version would ignore.
    pub(super) fn check(&self) -> Result<()> {
        if let Some(version) = self.zarr_format.filter(|version| !matches!(version, 2 | 3)) {
            return Err(Error::invalid(format!("zarr_format is 2 or 3, not {version}")));
        }
        let encoding = self.chunk_key_encoding.as_deref();
        if let Some(name) = encoding.filter(|name| !matches!(*name, "default" | "v2")) {
            return Err(Error::invalid(format!(
                "chunk_key_encoding is default or v2, not {name:?}"
            )));
        }
        if !self.is_version_3() && (!self.shards.is_empty() || encoding == Some("default")) {
            let option = if self.shards.is_empty() { "this chunk_key_encoding" } else { "shards" };
            return Err(Error::invalid(format!(
                "only Zarr v3 has {option}; add --zarr-format 3 or zarr_format=3"
            )));
        }
        for filter in &self.filters {
            check_options(filter)?;
        }
        if self.compressor.is_null() { Ok(()) } else { check_options(&self.compressor) }
    }

    /// Whether a built-in codec among these may round values.
    pub(in crate::format) fn has_lossy_codec(&self) -> bool {
        let is_lossy = |config: &Value| match config["id"].as_str() {
            Some("quantize" | "bitround" | "fixedscaleoffset" | "astype") => true,
            // The differences of integers are exact, and those of floats are not.
            Some("delta") => config["dtype"].as_str().is_some_and(|name| name.contains('f')),
            _ => false,
        };
        self.filters.iter().any(is_lossy) || is_lossy(&self.compressor)
    }

    /// Sets the fill value by its JSON, such as `-1` or `"NaN"`. Chunks of it are left out.
    pub fn with_fill_value(self, json: &str) -> Result<Self> {
        Ok(Self { fill_value: Some(parse_config(json)?), ..self })
    }
}
