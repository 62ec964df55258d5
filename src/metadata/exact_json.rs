//! Values as the JSON of an exported table, and back again with the help of their feature.
//!
//! A class is its name, bytes are Base64, dates and decimals are text, a duration is its count of
//! units, and a map is a list of entries. pyarrow reads only strict JSON in which each column keeps
//! to one type. So "no label" is the text `-1`, and where a column has a NaN or an infinity, all its
//! floats are text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, MapArray, StringArray, make_array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Int64Type};
use arrow::util::display::array_value_to_string;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value as Json};

use super::json::{as_not_finite, to_python_json};
use super::json_types::as_float;
use crate::base::{Error, Result};
use crate::feature::{Cell, ClassLabel, FeatureType, strict_cast};
use crate::value::{Value, is_binary, to_array};

/// Writes the values of one row as a line of JSON.
#[derive(Default)]
pub(crate) struct JsonLine {
    record: Map<String, Json>,
    /// Whether the value that is being added has its floats as text.
    quotes_floats: bool,
    /// Whether that value can be read back.
    is_exact: bool,
}

impl JsonLine {
    /// Adds a value, in which `name_cell` names each file. It gives whether the value can be read
    /// back as it is.
    pub(crate) fn add(
        &mut self,
        key: &str,
        value: Value,
        feature: &FeatureType,
        quotes_floats: bool,
        name_cell: &mut dyn FnMut(&Cell) -> Result<String>,
    ) -> Result<bool> {
        self.quotes_floats = quotes_floats;
        self.is_exact = true;
        let named = value.expanded()?.map_classes(feature, &|label, classes| {
            Ok(match label {
                Value::Int(-1) => no_label(classes).into(),
                Value::Int(index) if let Some(name) = classes.name(index) => name.into(),
                other => other,
            })
        })?;
        let json = self.spell(named, name_cell)?;
        self.record.insert(key.to_owned(), json);
        Ok(self.is_exact)
    }

    pub(crate) fn finish(self) -> String {
        Json::Object(self.record).to_string()
    }

    fn spell(
        &mut self,
        value: Value,
        name_cell: &mut dyn FnMut(&Cell) -> Result<String>,
    ) -> Result<Json> {
        Ok(match value.expanded()? {
            Value::Null => Json::Null,
            Value::Bool(flag) => flag.into(),
            Value::Int(number) => number.into(),
            Value::UInt(number) => number.into(),
            Value::Float(number) if self.quotes_floats => format!("{number:?}").into(),
            Value::Float(number) => number.into(),
            Value::Text(text) => text.into(),
            Value::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
            Value::Cell(cell) => name_cell(&cell)?.into(),
            Value::List(items) => {
                let mut list = Vec::with_capacity(items.len());
                for item in items {
                    list.push(self.spell(item, name_cell)?);
                }
                list.into()
            }
            Value::Struct(fields) => {
                let mut object = Map::new();
                for (name, field) in fields {
                    object.insert(name, self.spell(field, name_cell)?);
                }
                object.into()
            }
            Value::Arrow(ref row) if let Some(map) = row.as_map_opt() => {
                self.spell(Value::List(entries_of(map)?), name_cell)?
            }
            Value::Arrow(row) => self.spell_scalar(&row)?,
        })
    }

    /// A date, a decimal or the like. A time that no calendar has is its count of units, as text.
    fn spell_scalar(&mut self, row: &ArrayRef) -> Result<Json> {
        let data_type = row.data_type();
        let count = || -> Result<i64> {
            Ok(strict_cast(row, &DataType::Int64)?.as_primitive::<Int64Type>().value(0))
        };
        if let DataType::Duration(_) = data_type {
            return Ok(count()?.into());
        }
        let text = array_value_to_string(&relabelled(row, &in_utc(data_type))?, 0)?;
        if matches!(parse_scalar(&text, data_type), Ok(again) if again.as_ref() == row.as_ref()) {
            return Ok(text.into());
        }
        if is_counted(data_type) {
            return Ok(count()?.to_string().into());
        }
        self.is_exact = false;
        Ok(text.into())
    }
}

/// Whether a value holds a NaN or an infinity, for which JSON has no number.
pub(crate) fn has_non_finite(value: Value) -> Result<bool> {
    let parts = match value.expanded()? {
        Value::Float(number) => return Ok(!number.is_finite()),
        Value::List(items) => items,
        Value::Struct(fields) => fields.into_iter().map(|(_, field)| field).collect(),
        Value::Arrow(ref row) if let Some(map) = row.as_map_opt() => entries_of(map)?,
        _ => Vec::new(),
    };
    for part in parts {
        if has_non_finite(part)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The entries of a map of one row.
fn entries_of(map: &MapArray) -> Result<Vec<Value>> {
    let entries = map.value(0);
    (0..entries.len()).map(|entry| Value::from_arrow(&entries, entry)).collect()
}

/// The shortest of `-1`, `-01` and so on that is not the name of a class.
fn no_label(classes: &ClassLabel) -> String {
    let mut text = "-1".to_owned();
    while matches!(classes.index(&text), Ok(0..)) {
        text.insert(1, '0');
    }
    text
}

/// Whether a type's values are counts of a unit of time.
fn is_counted(data_type: &DataType) -> bool {
    data_type.is_temporal() && !matches!(data_type, DataType::Interval(_))
}

/// The type of the same instants without a zone's name, which takes a database to look up.
fn in_utc(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some("+00:00".into())),
        other => other.clone(),
    }
}

/// The same memory as another type.
fn relabelled(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    Ok(make_array(array.to_data().into_builder().data_type(data_type.clone()).build()?))
}

fn parse_scalar(text: &str, data_type: &DataType) -> Result<ArrayRef> {
    if is_counted(data_type)
        && let Ok(count) = text.parse::<i64>()
    {
        let is_narrow = data_type.primitive_width() == Some(4);
        let integers = if is_narrow { DataType::Int32 } else { DataType::Int64 };
        return relabelled(&strict_cast(&Int64Array::from(vec![count]), &integers)?, data_type);
    }
    relabelled(&strict_cast(&StringArray::from(vec![text]), &in_utc(data_type))?, data_type)
}

/// The value of `feature` that [`JsonLine`] writes as `json`. Any other JSON is an error.
pub(super) fn read_value(json: &Json, feature: &FeatureType) -> Result<Value> {
    match (json, feature) {
        (Json::Null, _) => Ok(Value::Null),
        (Json::String(name), FeatureType::ClassLabel(classes)) => match classes.index(name) {
            Ok(index) if classes.name(index) == Some(name.as_str()) => Ok(index.into()),
            _ if *name == no_label(classes) => Ok(Value::Int(-1)),
            _ => Err(misfit(json, feature)),
        },
        (Json::Array(items), FeatureType::List(list)) => {
            Ok(Value::List(read_items(items, list.item())?))
        }
        (Json::Object(given), FeatureType::Struct(fields)) => {
            let mut values = Vec::with_capacity(given.len());
            for (name, field) in given {
                let field_type = fields.get(name).ok_or_else(|| misfit(json, feature))?;
                values.push((name.clone(), read_value(field, field_type)?));
            }
            Ok(Value::Struct(values))
        }
        (_, FeatureType::Foreign(_)) => read_value(json, &FeatureType::value(feature.data_type())),
        (_, FeatureType::Value(_)) => read_plain(json, feature),
        _ => Err(misfit(json, feature)),
    }
}

fn read_items(items: &[Json], feature: &FeatureType) -> Result<Vec<Value>> {
    items.iter().map(|item| read_value(item, feature)).collect()
}

fn read_plain(json: &Json, feature: &FeatureType) -> Result<Value> {
    let data_type = &feature.data_type();
    let holds_bytes = is_binary(data_type) || matches!(data_type, DataType::FixedSizeBinary(_));
    let value = match json {
        Json::Bool(flag) => Some(Value::Bool(*flag)),
        _ if data_type.is_floating() => read_float(json, data_type).map(Value::Float),
        Json::Number(number) if data_type.is_integer() || is_counted(data_type) => {
            number.as_i64().map(Value::Int).or(number.as_u64().map(Value::UInt))
        }
        Json::String(text) if data_type.is_string() => Some(text.as_str().into()),
        Json::String(text) if holds_bytes => {
            BASE64_STANDARD.decode(text).ok().map(|bytes| Value::Bytes(bytes.into()))
        }
        Json::String(text) if !data_type.is_integer() && *data_type != DataType::Boolean => {
            Some(Value::Arrow(parse_scalar(text, data_type)?))
        }
        Json::Array(items) if let DataType::Map(entry, is_sorted) = data_type => {
            let entries = read_items(items, &FeatureType::value(entry.data_type().clone()))?;
            let entries = to_array(&Vec::from_iter(&entries), entry.data_type())?;
            let offsets = OffsetBuffer::from_lengths([items.len()]);
            let entries = entries.as_struct_opt().ok_or_else(|| misfit(json, feature))?.clone();
            let map = MapArray::try_new(entry.clone(), offsets, entries, None, *is_sorted)?;
            Some(Value::Arrow(Arc::new(map)))
        }
        _ => None,
    };
    value.ok_or_else(|| misfit(json, feature))
}

/// A float, if `data_type` holds it without rounding.
fn read_float(json: &Json, data_type: &DataType) -> Option<f64> {
    let float = match json {
        Json::String(text) if as_not_finite(text).is_none() => text.parse().ok()?,
        _ => as_float(json)?,
    };
    let stored = match data_type {
        DataType::Float16 => half::f16::from_f64(float).to_f64(),
        DataType::Float32 => f64::from(float as f32),
        _ => float,
    };
    if stored == float || float.is_nan() { Some(float) } else { None }
}

fn misfit(json: &Json, feature: &FeatureType) -> Error {
    Error::invalid(format!("{:.60} does not fit {feature}", to_python_json(json)))
}
