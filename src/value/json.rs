//! Values as JSON, for printing and for exported tables.
//!
//! The caller decides how files and binary data are spelled. Any other value that JSON has no type
//! for becomes a string.

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::datatypes::DataType;
use serde_json::Value as Json;

use super::Value;
use crate::base::Result;
use crate::feature::{ClassLabel, FeatureType, value_to_string};

impl Value {
    /// This value with the number of each class replaced by its name.
    pub(crate) fn with_class_names(self, feature: &FeatureType) -> Result<Self> {
        self.expanded()?.map_classes(feature, &|value, classes| Ok(class_name(value, classes)))
    }

    /// `binary` spells cells and plain bytes.
    pub(crate) fn into_json(self, binary: &mut dyn FnMut(Self) -> Result<Json>) -> Result<Json> {
        Ok(match self.expanded()? {
            Self::Null => Json::Null,
            Self::Bool(flag) => flag.into(),
            Self::Int(number) => number.into(),
            Self::UInt(number) => number.into(),
            Self::Float(number) if number.is_finite() => number.into(),
            Self::Float(number) => number.to_string().into(),
            Self::Text(text) => text.into(),
            value @ (Self::Bytes(_) | Self::Cell(_)) => binary(value)?,
            Self::List(items) => {
                items.into_iter().map(|item| item.into_json(binary)).collect::<Result<_>>()?
            }
            Self::Struct(fields) => {
                let mut object = serde_json::Map::new();
                for (name, value) in fields {
                    object.insert(name, value.into_json(binary)?);
                }
                object.into()
            }
            Self::Arrow(array) => match array.as_map_opt() {
                Some(map) => {
                    let entries = map.value(0);
                    let mut pairs = Vec::with_capacity(entries.len());
                    for entry in 0..entries.len() {
                        pairs.push(Self::from_arrow(&entries, entry)?.into_json(binary)?);
                    }
                    pairs.into()
                }
                None => value_to_string(&in_utc(array)?, 0)?.into(),
            },
        })
    }
}

/// -1 means that a row has no label. A number that names no class stays as it is.
fn class_name(value: Value, classes: &ClassLabel) -> Value {
    match value {
        Value::Int(-1) => Value::Null,
        Value::Int(index) if let Some(name) = classes.name(index) => name.into(),
        other => other,
    }
}

/// The same instants without a zone's name, which takes a database to look up.
fn in_utc(array: ArrayRef) -> Result<ArrayRef> {
    let DataType::Timestamp(unit, Some(_)) = array.data_type() else { return Ok(array) };
    let utc = DataType::Timestamp(*unit, Some("+00:00".into()));
    Ok(make_array(array.to_data().into_builder().data_type(utc).build()?))
}
