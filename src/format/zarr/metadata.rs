//! `.zarray`: what an array is, and how its chunks are stored.

use std::borrow::Cow;
use std::sync::Arc;

use regex::bytes::{Captures, Regex};
use serde_json::{Value, json};

use super::codec::{Codec, find_codec, parse_config};
use super::pipeline::{Pipeline, needs_object_codec};
use crate::base::{Error, Limits, Result};
use crate::tensor::{DType, Order, TensorInfo, sizes_from_json};

pub(super) const ARRAY: &str = ".zarray";
pub(super) const GROUP: &str = ".zgroup";
pub(super) const ATTRIBUTES: &str = ".zattrs";

#[derive(Debug)]
pub(super) struct ArrayMetadata {
    pub(super) array: TensorInfo,
    pub(super) chunk: TensorInfo,
    pub(super) order: Order,
    pub(super) separator: char,
    pub(super) fill_value: Value,
    /// Configs, so that an array can be described even if a codec is unknown.
    pub(super) filters: Vec<Value>,
    pub(super) compressor: Value,
}

/// Reads JSON as Python writes it: a bare `NaN` or `Infinity` becomes a string.
pub(crate) fn parse_json(text: &[u8], what: &str) -> Result<Value> {
    serde_json::from_slice(text).or_else(|why| {
        let tokens = Regex::new(r#""(?:[^"\\]|\\.)*"|(NaN|-?Infinity)"#).expect("a valid pattern");
        let quoted: Cow<'_, [u8]> = tokens.replace_all(text, |token: &Captures<'_>| {
            let quote: &[u8] = if token.get(1).is_some() { b"\"" } else { b"" };
            [quote, &token[0], quote].concat()
        });
        let fault = if why.is_eof() { "cut short" } else { "damaged" };
        serde_json::from_slice(&quoted)
            .map_err(|_| Error::corrupt(format!("the JSON of {what} is {fault}: {why}")))
    })
}

pub(super) fn is_version_3() -> Error {
    Error::unsupported("this is a Zarr v3 store, and only v2 is read; write it with zarr_format=2")
}

pub(super) fn check_version(metadata: &Value) -> Result<()> {
    match &metadata["zarr_format"] {
        version if version == 2 => Ok(()),
        version if version == 3 => Err(is_version_3()),
        version => Err(Error::unsupported(format!("the version zarr_format {version} is unknown"))),
    }
}

impl ArrayMetadata {
    pub(super) fn parse(json: &Value, limits: &Limits) -> Result<Self> {
        check_version(json)?;
        let wrong = |key: &str| Error::corrupt(format!("{ARRAY} cannot have {key} {}", json[key]));
        let filters = match &json["filters"] {
            Value::Null => Vec::new(),
            filters => filters.as_array().ok_or_else(|| wrong("filters"))?.clone(),
        };
        let dtype = match &json["dtype"] {
            object if object == "|O" || object == "O" => {
                let first = filters.first().map(find_codec).transpose()?;
                first.and_then(|codec| codec.object_type()).ok_or_else(needs_object_codec)?
            }
            descr => DType::from_descr(descr, limits)?,
        };
        let array = TensorInfo::new(dtype.clone(), sizes_from_json(&json["shape"])?)?;
        let chunk = TensorInfo::new(dtype, sizes_from_json(&json["chunks"])?)?;
        if chunk.shape().len() != array.shape().len() || chunk.count() == 0 && array.count() > 0 {
            return Err(wrong("chunks").during(format_args!("with the shape {}", json["shape"])));
        }
        let order = serde_json::from_value(json["order"].clone()).map_err(|_| wrong("order"))?;
        let separator = match json["dimension_separator"].as_str() {
            None | Some(".") => '.',
            Some("/") => '/',
            Some(_) => return Err(wrong("dimension_separator")),
        };
        let (fill_value, compressor) = (json["fill_value"].clone(), json["compressor"].clone());
        Ok(Self { array, chunk, order, separator, fill_value, filters, compressor })
    }

    pub(super) fn pipeline(&self) -> Result<Pipeline> {
        let compressor = Some(&self.compressor).filter(|config| !config.is_null());
        let pipeline = Pipeline {
            filters: self.filters.iter().map(find_codec).collect::<Result<_>>()?,
            compressor: compressor.map(find_codec).transpose()?,
        };
        pipeline.check(self.array.dtype()).map(|()| pipeline)
    }

    /// The text of `.zarray`, in which each codec spells out its own options.
    pub(super) fn to_json(&self, pipeline: &Pipeline) -> Result<String> {
        let dtype = self.array.dtype();
        let config = |codec: &Arc<dyn Codec>| parse_config(&codec.config());
        let filters: Vec<_> = pipeline.filters.iter().map(config).collect::<Result<_>>()?;
        let mut json = json!({
            "zarr_format": 2,
            "shape": self.array.shape(),
            "chunks": self.chunk.shape(),
            "dtype": if dtype.is_variable() { dtype.code().into() } else { dtype.to_descr()? },
            "order": self.order,
            "fill_value": self.fill_value,
            "filters": Some(filters).filter(|filters| !filters.is_empty()),
            "compressor": pipeline.compressor.as_ref().map(config).transpose()?,
        });
        if self.separator != '.' {
            json["dimension_separator"] = json!(self.separator);
        }
        Ok(in_ascii(&format!("{json:#}")))
    }
}

/// zarr 2 reads its metadata as ASCII.
fn in_ascii(json: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(escape).collect()
}
