//! `.zarray`: what an array is, and how its chunks are stored.
//!
//! Codecs and the fill value stay as JSON until the array is read, so that a store can be described
//! even if one of them is unknown or wrong.

use std::ops::Range;

use serde_json::{Value, json};

use super::keys::ZARRAY;
use crate::base::{Error, Limits, Result};
use crate::format::json::quote_non_finite;
use crate::format::zarr::codec::{find_codec, parse_config};
use crate::format::zarr::grid::ChunkGrid;
use crate::format::zarr::pipeline::{Pipeline, needs_object_codec};
use crate::tensor::{DType, Order, TensorInfo, sizes_from_json};

/// The fields of `.zarray`.
#[derive(Debug)]
pub(super) struct ArrayMetadata {
    /// `dtype` and `shape`.
    pub(super) array: TensorInfo,
    /// `dtype` and `chunks`.
    pub(super) chunk: TensorInfo,
    pub(super) order: Order,
    pub(super) dimension_separator: char,
    pub(super) fill_value: Value,
    pub(super) filters: Vec<Value>,
    /// `null` for none.
    pub(super) compressor: Value,
}

/// Reads JSON as Python writes it: a bare `NaN` or `Infinity` becomes a string.
pub(in crate::format) fn parse_json(text: &[u8], what: &str) -> Result<Value> {
    let why = match serde_json::from_slice(text) {
        Ok(json) => return Ok(json),
        Err(why) => why,
    };
    if let Ok(text) = str::from_utf8(text)
        && let Ok(json) = serde_json::from_str(&quote_non_finite(text, ""))
    {
        return Ok(json);
    }
    let fault = if why.is_eof() { "cut short" } else { "damaged" };
    Err(Error::corrupt(format!("the JSON of {what} is {fault}: {why}")))
}

pub(in crate::format::zarr) fn version_3_refusal() -> Error {
    Error::unsupported("this is a Zarr v3 store, and only v2 is read; write it with zarr_format=2")
}

pub(super) fn check_version(metadata: &Value) -> Result<()> {
    let version = &metadata["zarr_format"];
    match version.as_u64() {
        Some(2) => Ok(()),
        Some(3) => Err(version_3_refusal()),
        _ => Err(Error::unsupported(format!("the version zarr_format {version} is unknown"))),
    }
}

impl ArrayMetadata {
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
        let dimension_separator = match json["dimension_separator"].as_str() {
            None | Some(".") => '.',
            Some("/") => '/',
            Some(_) => return Err(wrong("dimension_separator")),
        };
        Ok(Self {
            array,
            chunk,
            order,
            dimension_separator,
            fill_value: json["fill_value"].clone(),
            filters,
            compressor: json["compressor"].clone(),
        })
    }

    /// The grid over some rows of the array, or over all of it. The array must not be empty.
    pub(super) fn grid(&self, rows: Option<Range<usize>>) -> ChunkGrid {
        ChunkGrid::new(self.array.shape(), self.chunk.shape(), self.order, rows)
    }

    /// Looks up the codecs, and checks that they fit the type.
    pub(super) fn pipeline(&self) -> Result<Pipeline> {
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
    pub(super) fn to_json(&self, pipeline: &Pipeline) -> Result<String> {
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
        if self.dimension_separator != '.' {
            json["dimension_separator"] = json!(self.dimension_separator);
        }
        Ok(escape_to_ascii(&format!("{json:#}")))
    }
}

/// The `dtype` field. For an array of objects, the first filter says what they are.
fn parse_dtype(descr: &Value, filters: &[Value], limits: &Limits) -> Result<DType> {
    if descr != "|O" && descr != "O" {
        return DType::from_descr(descr, limits);
    }
    let first = filters.first().ok_or_else(needs_object_codec)?;
    find_codec(first)?.object_type().ok_or_else(needs_object_codec)
}

/// zarr 2 reads its metadata as ASCII.
fn escape_to_ascii(json: &str) -> String {
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(char::from(byte)),
            _ => ascii.push_str(&format!("\\u{unit:04x}")),
        }
    }
    ascii
}
