//! Values as JSON.

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use serde_json::Value as Json;

use super::Value;
use crate::base::Result;
use crate::feature::FeatureType;

impl Value {
    /// This value with the number of each class replaced by its name.
    pub(crate) fn with_class_names(self, feature: &FeatureType) -> Result<Self> {
        self.expanded()?.map_classes(feature, &|value, classes| {
            Ok(match value {
                Self::Int(-1) => Self::Null,
                Self::Int(index) => classes.name(index).map_or(value, Self::from),
                other => other,
            })
        })
    }

    /// `binary` spells cells and plain bytes. What JSON has no type for, such as a date or NaN,
    /// becomes a string.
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
                let fields =
                    fields.into_iter().map(|(name, value)| Ok((name, value.into_json(binary)?)));
                Json::Object(fields.collect::<Result<_>>()?)
            }
            Self::Arrow(array) => match array.as_map_opt().map(|map| map.value(0)) {
                Some(entries) => {
                    let entries = (0..entries.len())
                        .map(|entry| Self::from_arrow(&entries, entry)?.into_json(binary));
                    entries.collect::<Result<_>>()?
                }
                None => array_value_to_string(&in_utc(array)?, 0)?.into(),
            },
        })
    }
}

/// The same instants without a zone's name, which takes a database to look up.
fn in_utc(array: ArrayRef) -> Result<ArrayRef> {
    let DataType::Timestamp(unit, Some(_)) = array.data_type() else { return Ok(array) };
    let utc = DataType::Timestamp(*unit, Some("+00:00".into()));
    Ok(make_array(array.to_data().into_builder().data_type(utc).build()?))
}
