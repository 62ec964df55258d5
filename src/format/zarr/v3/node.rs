//! `zarr.json`: what arrays and groups have in common.
//!
//! A field that we do not know may change what the data means. So it is refused, unless it says
//! `"must_understand": false`.

use serde_json::{Map, Value};

use crate::base::{Error, Result};
use crate::format::zarr::json::{parse_json, split_object};
use crate::format::zarr::keys::ZARR_JSON;

pub(super) const ATTRIBUTES: &str = "attributes";
pub(super) const CONSOLIDATED: &str = "consolidated_metadata";
const COMMON_FIELDS: [&str; 2] = ["zarr_format", "node_type"];
const ARRAY_FIELDS: [&str; 8] = [
    "shape",
    "data_type",
    "chunk_grid",
    "chunk_key_encoding",
    "fill_value",
    "codecs",
    "storage_transformers",
    "dimension_names",
];

/// An array or a group.
pub(super) struct Node<'a> {
    pub(super) is_array: bool,
    /// All fields but the two below.
    pub(super) fields: Value,
    pub(super) attributes: Option<&'a str>,
    pub(super) consolidated: Option<&'a str>,
}

impl<'a> Node<'a> {
    pub(super) fn parse(text: &'a [u8]) -> Result<Self> {
        let mut members = split_object(text, ZARR_JSON)?;
        let mut take = |name| members.shift_remove(name).filter(|text| *text != "null");
        let (attributes, consolidated) = (take(ATTRIBUTES), take(CONSOLIDATED));
        let mut fields = Map::new();
        for (name, text) in members {
            fields.insert(name, parse_json(text.as_bytes(), ZARR_JSON)?);
        }
        let fields = Value::Object(fields);

        if fields["zarr_format"] != 3 {
            let why = format!("{ZARR_JSON} has zarr_format {}, not 3", fields["zarr_format"]);
            return Err(Error::unsupported(why));
        }
        let is_array = match fields["node_type"].as_str() {
            Some("array") => true,
            Some("group") => false,
            _ => return Err(wrong_field(&fields, "node_type")),
        };
        Ok(Self { is_array, fields, attributes, consolidated })
    }

    pub(super) fn refuse_extensions(&self) -> Result<()> {
        for (name, value) in self.fields.as_object().into_iter().flatten() {
            let name = name.as_str();
            let is_known =
                COMMON_FIELDS.contains(&name) || (self.is_array && ARRAY_FIELDS.contains(&name));
            if !is_known && value["must_understand"] != false {
                let why = format!("the extension {name:?} in {ZARR_JSON} is unknown");
                return Err(Error::unsupported(why));
            }
        }
        Ok(())
    }
}

pub(super) fn wrong_field(fields: &Value, name: &str) -> Error {
    Error::corrupt(format!("{ZARR_JSON} cannot have {name} {}", fields[name]))
}
