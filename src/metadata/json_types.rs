//! The Arrow type of a column of JSON values.
//!
//! A column takes the first type that all its values fit: booleans, integers, floats, lists or
//! structs. The items of lists and each field of objects are typed in the same way. Values with no
//! type in common are never lost: they become the `Json` feature if there is a list or an object
//! among them, and text otherwise.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray, ListArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use super::infer::{clock_note, whole_floats_note};
use super::json::{as_not_finite, as_text, is_stored_string, stored_value, to_python_json};
use super::limits::{LeafBudget, NestedSize};
use super::numbers::{self, DecimalMark, Number};
use super::seconds;
use super::table::{TypedColumn, narrow_text};
use crate::base::Result;
use crate::feature::{FeatureType, Features};

/// What is nested deeper stays JSON text. Readers of Arrow and Parquet give up at about twice this.
const MAX_DEPTH: usize = 24;
/// Objects with more keys than this among them have keys that are data, and stay JSON text.
const MAX_FIELDS: usize = 1000;

/// The values in these JSON texts as one column. `note` hears if its type may surprise its author.
///
/// Wherever `model`, the column that they are appended to, has `Json`, they have it too.
pub(super) fn infer(
    name: &str,
    texts: &LargeStringArray,
    model: Option<&FeatureType>,
    budget: &mut LeafBudget,
    note: &mut dyn FnMut(String),
) -> Result<TypedColumn> {
    // A million captions would take 100 MB more as values, and need not be held at once.
    if texts.iter().flatten().all(is_stored_string) && !model.is_some_and(FeatureType::is_json) {
        let strings = texts.iter().map(|text| as_text(&stored_value(text)));
        let strings = LargeStringArray::from_iter(strings);
        if let Some(doubt) = strings_doubt(name, || strings.iter().flatten()) {
            note(format!("column {name:?}: {doubt}"));
        }
        return Ok(TypedColumn::plain(narrow_text(Arc::new(strings))?));
    }
    let values = Vec::from_iter(texts.iter().map(stored_value));
    let values = &Vec::from_iter(&values)[..];
    let mut size = NestedSize::default();
    measure(values, values.len(), 0, &mut size);
    if let Err(why) = budget.take(&size) {
        note(format!("column {name:?}: {why}, so it is stored as JSON text"));
        return text_column(values);
    }
    let Some(column) = typed_column(values, model, 0)? else {
        if let Some(doubt) = text_doubt(name, values) {
            note(format!("column {name:?}: {doubt}"));
        }
        return text_column(values);
    };
    if column.values.data_type().is_floating()
        && all_are(values, |value| as_integer(value).is_some())
    {
        note(format!("column {name:?}: {}", whole_floats_note(name)));
    }
    Ok(column)
}

/// Adds to `size` what [`typed_column`] would make of `rows` values, of which these are given. It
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

/// The values as any type but text, if they have one. They lie `depth` levels down.
fn typed_column(
    values: &[&Value],
    model: Option<&FeatureType>,
    depth: usize,
) -> Result<Option<TypedColumn>> {
    let each = || values.iter().copied();
    if needs_json(values, model) {
        let texts = each().map(|value| (!value.is_null()).then(|| to_python_json(value)));
        return TypedColumn::json(&LargeStringArray::from_iter(texts)).map(Some);
    }
    let array: ArrayRef = if all_are(values, Value::is_boolean) {
        Arc::new(BooleanArray::from_iter(each().map(Value::as_bool)))
    } else if all_are(values, Value::is_i64) {
        Arc::new(Int64Array::from_iter(each().map(Value::as_i64)))
    } else if all_are(values, |value| as_float(value).is_some()) {
        Arc::new(Float64Array::from_iter(each().map(as_float)))
    } else if depth < MAX_DEPTH && all_are(values, Value::is_array) {
        return list_column(values, model, depth).map(Some);
    } else if depth < MAX_DEPTH && all_are(values, Value::is_object) {
        return struct_column(values, model, depth);
    } else {
        return Ok(None);
    };
    Ok(Some(TypedColumn::plain(array)))
}

/// Whether lists or objects stand among values of another kind, or all are `{}`, which no struct
/// holds. Where the model has text, as an earlier release gave to such values, they stay text.
fn needs_json(values: &[&Value], model: Option<&FeatureType>) -> bool {
    match model {
        Some(model) if model.is_json() => true,
        Some(model) if model.data_type().is_string() => false,
        _ if all_are(values, |value| value.as_object().is_some_and(Map::is_empty)) => true,
        _ => {
            filled(values).any(|value| value.is_array() || value.is_object())
                && !all_are(values, Value::is_array)
                && !all_are(values, Value::is_object)
        }
    }
}

fn nested_column(
    values: &[&Value],
    model: Option<&FeatureType>,
    depth: usize,
) -> Result<TypedColumn> {
    match typed_column(values, model, depth)? {
        Some(column) => Ok(column),
        None => text_column(values),
    }
}

fn list_column(lists: &[&Value], model: Option<&FeatureType>, depth: usize) -> Result<TypedColumn> {
    let mut items = Vec::new();
    let mut lengths = Vec::with_capacity(lists.len());
    for list in lists {
        let start = items.len();
        if let Value::Array(list) = list {
            items.extend(list);
        }
        lengths.push(items.len() - start);
    }
    let items = nested_column(&items, model.and_then(FeatureType::list_item), depth + 1)?;
    let field = Arc::new(items.feature.field("item"));
    let offsets = OffsetBuffer::from_lengths(lengths);
    let values = Arc::new(ListArray::try_new(field, offsets, items.values, Some(nulls(lists)))?);
    Ok(TypedColumn { feature: FeatureType::list(items.feature), values })
}

/// Gives `None` for objects with no keys, or with too many.
fn struct_column(
    objects: &[&Value],
    model: Option<&FeatureType>,
    depth: usize,
) -> Result<Option<TypedColumn>> {
    let keys: IndexSet<&String> =
        filled(objects).filter_map(Value::as_object).flat_map(Map::keys).collect();
    if !(1..=MAX_FIELDS).contains(&keys.len()) {
        return Ok(None);
    }
    let mut features = Features::new();
    let mut fields = Vec::new();
    let mut children = Vec::new();
    for key in keys {
        let values: Vec<&Value> = objects.iter().map(|object| &object[key]).collect();
        let model = model.and_then(|model| model.struct_field(key));
        let child = nested_column(&values, model, depth + 1)?;
        fields.push(child.feature.field(key));
        features.insert(key, child.feature);
        children.push(child.values);
    }
    let values = Arc::new(StructArray::try_new(fields.into(), children, Some(nulls(objects)))?);
    Ok(Some(TypedColumn { feature: features.into(), values }))
}

fn text_column(values: &[&Value]) -> Result<TypedColumn> {
    let texts = LargeStringArray::from_iter(values.iter().copied().map(as_text));
    Ok(TypedColumn::plain(narrow_text(Arc::new(texts))?))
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
    strings_doubt(name, || filled(values).filter_map(Value::as_str))
}

/// Why a column of strings alone may not be what its author meant.
fn strings_doubt<'a, I>(name: &str, texts: impl Fn() -> I) -> Option<String>
where
    I: Iterator<Item = &'a str>,
{
    let first = texts().next()?;
    if texts()
        .all(|text| !numbers::is_id(text) && numbers::parse(text, DecimalMark::Point).is_some())
    {
        let fix = format!("--column {name}=int or =float changes that");
        return Some(format!("numbers in quotes, such as {first:?}, stay text; {fix}"));
    }
    if texts().all(seconds::is_clock) {
        return Some(clock_note(name, &format!("it has {first:?}")));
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
