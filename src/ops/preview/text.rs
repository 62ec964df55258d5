//! Plain values as short text.
//!
//! Lists and structs look much as in Python, and a class shows its name. Long lists and long texts
//! are cut, so that one huge value cannot swell the page.

use arrow::util::display::array_value_to_string;

use crate::base::format_size;
use crate::feature::FeatureType;
use crate::value::Value;

const MAX_CHARACTERS: usize = 600;
const MAX_ITEMS: usize = 12;

/// A value as text. Only text inside a list or a struct gets quotes.
pub(super) fn describe(feature: &FeatureType, value: &Value) -> String {
    let whole = match value {
        Value::Text(text) => text.chars().take(MAX_CHARACTERS + 1).collect(),
        other => format_value(Some(feature), other),
    };
    match whole.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{}…", &whole[..end]),
        None => whole,
    }
}

/// Whether a value that holds files holds something else that is worth showing.
pub(super) fn has_more_than_files(value: &Value) -> bool {
    match value {
        Value::Cell(_) | Value::Null => false,
        Value::List(items) => items.iter().any(has_more_than_files),
        Value::Struct(fields) => fields.iter().any(|(_, field)| has_more_than_files(field)),
        _ => true,
    }
}

fn format_value(feature: Option<&FeatureType>, value: &Value) -> String {
    match value {
        Value::Null => "null".into(),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) => match feature {
            Some(FeatureType::ClassLabel(label)) if let Some(name) = label.name(*number) => {
                format!("{name} ({number})")
            }
            _ => number.to_string(),
        },
        Value::UInt(number) => number.to_string(),
        // A widened float32 would show digits that it never had.
        Value::Float(number) if f64::from(*number as f32) == *number && number.fract() != 0.0 => {
            format!("{:?}", *number as f32)
        }
        Value::Float(number) => format!("{number:?}"),
        Value::Text(text) => {
            format!("\"{}\"", text.chars().take(MAX_CHARACTERS).collect::<String>())
        }
        Value::Bytes(bytes) => format!("{} of binary", format_size(bytes.len() as u64)),
        Value::Cell(_) => "file".into(),
        Value::List(items) => format_list(feature, items),
        Value::Struct(fields) => {
            let mut shown = Vec::new();
            for (name, field) in fields.iter() {
                let field_feature = match feature {
                    Some(FeatureType::Struct(features)) => features.get(name),
                    _ => None,
                };
                shown.push(format!("{name}: {}", format_value(field_feature, field)));
            }
            format!("{{{}}}", shown.join(", "))
        }
        Value::Arrow(array) => {
            array_value_to_string(array, 0).unwrap_or_else(|_| array.data_type().to_string())
        }
    }
}

fn format_list(feature: Option<&FeatureType>, items: &[Value]) -> String {
    let item_feature = match feature {
        Some(FeatureType::List(list)) => Some(list.item()),
        _ => None,
    };
    let mut shown: Vec<_> =
        items.iter().take(MAX_ITEMS).map(|item| format_value(item_feature, item)).collect();
    if items.len() > MAX_ITEMS {
        shown.push(format!("… {} in all", items.len()));
    }
    format!("[{}]", shown.join(", "))
}
