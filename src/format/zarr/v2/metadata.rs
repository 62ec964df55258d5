//! `.zarray`: what an array is, and how its chunks are stored.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::base::{Error, Limits, Result};
use crate::format::zarr::codec::{find_codec, parse_config};
use crate::format::zarr::coding::ChunkCoding;
use crate::format::zarr::fill_value;
use crate::format::zarr::json::{escape_to_ascii, parse_json};
use crate::format::zarr::keys::{ChunkKeys, ZARR_JSON, ZARRAY};
use crate::format::zarr::layout::{ArrayMetadata, Layout};
use crate::format::zarr::pipeline::{Pipeline, needs_object_codec};
use crate::tensor::{DType, Order, TensorInfo, sizes_from_json};

/// The fields of `.zarray`.
#[derive(Debug)]
pub(super) struct Metadata {
    /// `dtype` and `shape`.
    pub(super) array: TensorInfo,
    /// `dtype` and `chunks`.
    pub(super) chunk: TensorInfo,
    pub(super) order: Order,
    pub(super) keys: ChunkKeys,
    pub(super) fill_value: Value,
    pub(super) filters: Vec<Value>,
    /// `null` for none.
    pub(super) compressor: Value,
}

pub(super) fn check_version(metadata: &Value) -> Result<()> {
    let version = &metadata["zarr_format"];
    match version.as_u64() {
        Some(2) => Ok(()),
        Some(3) => Err(Error::corrupt(format!("Zarr v3 keeps its metadata in {ZARR_JSON}"))),
        _ => Err(Error::unsupported(format!("the version zarr_format {version} is unknown"))),
    }
}

impl Metadata {
    pub(super) fn parse(text: &[u8], limits: &Limits) -> Result<Self> {
        let json = parse_json(text, ZARRAY)?;
        check_version(&json)?;
        let wrong = |key: &str| Error::corrupt(format!("{ZARRAY} cannot have {key} {}", json[key]));
        let filters = match &json["filters"] {
            Value::Null => Vec::new(),
            Value::Array(filters) => filters.clone(),
            _ => return Err(wrong("filters")),
        };
        let dtype = parse_dtype(&json["dtype"], &filters, limits)?;
        let array = TensorInfo::new(dtype.clone(), sizes_from_json(&json["shape"])?)?;
        let chunk = TensorInfo::new(dtype, sizes_from_json(&json["chunks"])?)?;
        if chunk.shape().len() != array.shape().len() || (chunk.count() == 0 && array.count() > 0) {
            return Err(wrong("chunks").during(format_args!("with the shape {}", json["shape"])));
        }
        let order = serde_json::from_value(json["order"].clone()).map_err(|_| wrong("order"))?;
        let separator = match json["dimension_separator"].as_str() {
            None | Some(".") => '.',
            Some("/") => '/',
            Some(_) => return Err(wrong("dimension_separator")),
        };
        Ok(Self {
            array,
            chunk,
            order,
            keys: ChunkKeys { separator, prefixed: false },
            fill_value: json["fill_value"].clone(),
            filters,
            compressor: json["compressor"].clone(),
        })
    }

    fn pipeline(&self) -> Result<Pipeline> {
        let mut pipeline = Pipeline::new();
        for config in &self.filters {
            pipeline = pipeline.with_filter(find_codec(config)?);
        }
        if !self.compressor.is_null() {
            pipeline = pipeline.with_compressor(find_codec(&self.compressor)?);
        }
        pipeline.check(self.array.dtype())?;
        Ok(pipeline)
    }

    /// The text of `.zarray`, in which each codec spells out its own options.
    pub(super) fn to_json(&self) -> Result<String> {
        let pipeline = self.pipeline()?;
        let dtype = self.array.dtype();
        let mut filters = Vec::new();
        for filter in &pipeline.filters {
            filters.push(parse_config(&filter.config())?);
        }
        let descr = if dtype.is_variable() { dtype.code().into() } else { dtype.to_descr()? };
        let compressor = match &pipeline.compressor {
            Some(compressor) => parse_config(&compressor.config())?,
            None => Value::Null,
        };
        let mut json = json!({
            "zarr_format": 2,
            "shape": self.array.shape(),
            "chunks": self.chunk.shape(),
            "dtype": descr,
            "order": self.order,
            "fill_value": self.fill_value,
            "filters": if filters.is_empty() { Value::Null } else { filters.into() },
            "compressor": compressor,
        });
        if self.keys.separator != '.' {
            json["dimension_separator"] = json!(self.keys.separator);
        }
        Ok(escape_to_ascii(&format!("{json:#}")))
    }
}

impl ArrayMetadata for Metadata {
    fn array(&self) -> &TensorInfo {
        &self.array
    }

    fn layout(&self) -> Result<Layout> {
        let (chunk, pipeline) = (self.chunk.clone(), self.pipeline()?);
        let coding = ChunkCoding { chunk, order: self.order, axes: None, pipeline };
        Ok(Layout { keys: self.keys, shards: Vec::new(), coding })
    }

    fn fill(&self) -> Result<Bytes> {
        fill_value::parse(&self.fill_value, self.array.dtype())
    }

    fn v2_fill_value(&self) -> Option<&Value> {
        Some(&self.fill_value)
    }
}

/// The `dtype` field. For an array of objects, the first filter says what they are.
fn parse_dtype(descr: &Value, filters: &[Value], limits: &Limits) -> Result<DType> {
    // tensorstore gives the floats that NumPy lacks by their names.
    if let Some(Ok(dtype)) = descr.as_str().map(str::parse::<DType>)
        && dtype.is_small_float()
        && dtype.is_float()
    {
        return Ok(dtype);
    }
    if descr != "|O" && descr != "O" {
        return DType::from_descr(descr, limits);
    }
    let first = filters.first().ok_or_else(needs_object_codec)?;
    find_codec(first)?.object_type().ok_or_else(needs_object_codec)
}
