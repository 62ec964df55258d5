//! The Arrow type of a column of JSON values.
//!
//! A column takes the first type that all its values fit: booleans, integers, floats, lists or
//! structs. The items of lists and each field of objects are typed in the same way. Values with no
//! type in common become text, so none is ever lost.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray, ListArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::Field;
use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use super::infer::whole_floats_note;
use super::json::{as_not_finite, as_text};
use super::limits::{LeafBudget, NestedSize};
use super::numbers::{self, DecimalMark, Number};
use super::table::narrow_text;
use crate::base::Result;

/// What is nested deeper stays JSON text. Readers of Arrow and Parquet give up at about twice this.
const MAX_DEPTH: usize = 24;
/// Objects with more keys than this among them have keys that are data, and stay JSON text.
const MAX_FIELDS: usize = 1000;

/// The values as one Arrow array. `note` hears if the column's type may surprise its author.
pub(super) fn infer(
    name: &str,
    values: &[&Value],
    budget: &mut LeafBudget,
    note: &mut dyn FnMut(String),
) -> Result<ArrayRef> {
    let mut size = NestedSize::default();
    measure(values, values.len(), 0, &mut size);
    if let Err(why) = budget.take(&size) {
        note(format!("column {name:?}: {why}, so it is stored as JSON text"));
        return text_array(values);
    }
    let Some(array) = typed_array(values, 0)? else {
        if let Some(doubt) = text_doubt(name, values) {
            note(format!("column {name:?}: {doubt}"));
        }
        return text_array(values);
    };
    if array.data_type().is_floating() && all_are(values, |value| as_integer(value).is_some()) {
        note(format!("column {name:?}: {}", whole_floats_note(name)));
    }
    Ok(array)
}

/// Adds to `size` what [`typed_array`] would make of `rows` values, of which these are given. It
/// visits each value once, however many keys the others have.
fn measure(values: &[&Value], rows: usize, depth: usize, size: &mut NestedSize) {
    if depth < MAX_DEPTH && all_are(values, Value::is_array) {
        let items: Vec<&Value> = filled(values).filter_map(Value::as_array).flatten().collect();
        return measure(&items, items.len(), depth + 1, size);
    }
    let mut by_key: IndexMap<&str, Vec<&Value>> = IndexMap::new();
    if depth < MAX_DEPTH && all_are(values, Value::is_object) {
        for (key, value) in filled(values).filter_map(Value::as_object).flatten() {
            by_key.entry(key.as_str()).or_default().push(value);
        }
    }
    if !(1..=MAX_FIELDS).contains(&by_key.len()) {
        size.leaves += 1;
        return;
    }
    for given in by_key.values() {
        size.fields += rows;
        size.given_fields += given.len();
        measure(given, rows, depth + 1, size);
    }
}

/// The values as any type but text, if they have one in common. They lie `depth` levels down.
fn typed_array(values: &[&Value], depth: usize) -> Result<Option<ArrayRef>> {
    let each = || values.iter().copied();
    if all_are(values, Value::is_boolean) {
        return Ok(Some(Arc::new(BooleanArray::from_iter(each().map(Value::as_bool)))));
    }
    if all_are(values, Value::is_i64) {
        return Ok(Some(Arc::new(Int64Array::from_iter(each().map(Value::as_i64)))));
    }
    if all_are(values, |value| as_float(value).is_some()) {
        return Ok(Some(Arc::new(Float64Array::from_iter(each().map(as_float)))));
    }
    if depth < MAX_DEPTH && all_are(values, Value::is_array) {
        return Ok(Some(list_array(values, depth)?));
    }
    if depth < MAX_DEPTH && all_are(values, Value::is_object) {
        let keys: IndexSet<&String> =
            each().filter_map(Value::as_object).flat_map(Map::keys).collect();
        if (1..=MAX_FIELDS).contains(&keys.len()) {
            return Ok(Some(struct_array(values, keys, depth)?));
        }
    }
    Ok(None)
}

fn nested_array(values: &[&Value], depth: usize) -> Result<ArrayRef> {
    match typed_array(values, depth)? {
        Some(array) => Ok(array),
        None => text_array(values),
    }
}

fn list_array(lists: &[&Value], depth: usize) -> Result<ArrayRef> {
    let mut items = Vec::new();
    let mut lengths = Vec::with_capacity(lists.len());
    for list in lists {
        let start = items.len();
        if let Value::Array(list) = list {
            items.extend(list);
        }
        lengths.push(items.len() - start);
    }
    let items = nested_array(&items, depth + 1)?;
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(ListArray::try_new(field, offsets, items, Some(nulls(lists)))?))
}

fn struct_array(objects: &[&Value], keys: IndexSet<&String>, depth: usize) -> Result<ArrayRef> {
    let mut fields = Vec::new();
    let mut children = Vec::new();
    for key in keys {
        let values: Vec<&Value> = objects.iter().map(|object| &object[key]).collect();
        let child = nested_array(&values, depth + 1)?;
        fields.push(Field::new(key, child.data_type().clone(), true));
        children.push(child);
    }
    Ok(Arc::new(StructArray::try_new(fields.into(), children, Some(nulls(objects)))?))
}

fn text_array(values: &[&Value]) -> Result<ArrayRef> {
    narrow_text(Arc::new(LargeStringArray::from_iter(values.iter().copied().map(as_text))))
}

/// Why a column that became text may not be what its author meant.
fn text_doubt(name: &str, values: &[&Value]) -> Option<String> {
    if all_are(values, Value::is_object) && filled(values).any(|value| *value != json!({})) {
        return Some(format!(
            "its objects have over {MAX_FIELDS} different keys, so it is stored as JSON text"
        ));
    }
    if let Some(odd) = filled(values).find(|value| !value.is_string()) {
        let odd = odd.to_string();
        return Some(format!("values such as {odd:.60} have no one type, so all are text"));
    }
    let texts = || filled(values).filter_map(Value::as_str);
    let first = texts().next()?;
    if texts()
        .all(|text| !numbers::is_id(text) && numbers::parse(text, DecimalMark::Point).is_some())
    {
        let fix = format!("--column {name}=int or =float changes that");
        return Some(format!("numbers in quotes, such as {first:?}, stay text; {fix}"));
    }
    let odd = texts().find(|text| text.trim() != *text || text.contains('\u{a0}'))?;
    Some(format!("the outer or no-break spaces of {odd:.60?} are kept"))
}

/// The values that are not null.
fn filled<'a>(values: &[&'a Value]) -> impl Iterator<Item = &'a Value> {
    values.iter().copied().filter(|value| !value.is_null())
}

/// Whether some values are not null, and all of those fit.
fn all_are(values: &[&Value], fits: fn(&Value) -> bool) -> bool {
    filled(values).next().is_some() && filled(values).all(fits)
}

fn nulls(values: &[&Value]) -> NullBuffer {
    values.iter().map(|value| !value.is_null()).collect()
}

fn as_number(value: &Value) -> Option<Number> {
    match value {
        Value::String(text) => as_not_finite(text)?.parse().ok().map(Number::Float),
        Value::Number(number) if number.is_f64() => number.as_f64().map(Number::Float),
        Value::Number(number) => number.as_i64().map(Number::Integer),
        _ => None,
    }
}

pub(super) fn as_float(value: &Value) -> Option<f64> {
    as_number(value)?.as_float()
}

fn as_integer(value: &Value) -> Option<i64> {
    as_number(value)?.as_integer()
}
