//! One typed column from the parts that a source's tables hold.
//!
//! Neighbouring tables of one format are typed together, so that `007` in one keeps `12` in another
//! as text. The parts from different formats must then agree on the type, but a part that is all
//! null has no say. A type that the user names holds for all tables at once. Exported
//! tables get the feature in their descriptions, as long as it holds all their values.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, LargeStringArray, new_null_array};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, Int64Type};

use super::description::DESCRIPTION;
use super::exact_json::read_value;
use super::infer::TextColumn;
use super::limits::LeafBudget;
use super::options::{ColumnType, MetadataOptions};
use super::table::{MetadataTable, TypedColumn, ValueFormat, narrow_text};
use super::{json, json_types};
use crate::base::{Error, Result};
use crate::feature::{ClassLabel, FeatureType};
use crate::value::to_array;

/// The values of `name` in all the rows of `tables`. They are null where a table lacks the column.
pub(crate) fn combine_column(
    tables: &[MetadataTable],
    name: &str,
    options: &MetadataOptions,
    budget: &mut LeafBudget,
    notes: &mut Vec<String>,
) -> Result<TypedColumn> {
    let wanted = options.columns.get(name).copied();
    let model = options.appended_to.as_ref().and_then(|features| features.get(name));
    if let Some(feature) = described_feature(tables, name, notes)
        && agrees(wanted, feature)
    {
        match described_column(tables, name, feature) {
            Ok(column) => return Ok(column),
            Err(error) if error.is_about_the_data() => notes.push(format!(
                "column {name:?}: {}, so its type in {DESCRIPTION} is not used",
                error.reason()
            )),
            Err(error) => return Err(error),
        }
    }
    if wanted == Some(ColumnType::Json) {
        return json_column(tables, name);
    }
    // Each part, with the name of its first table.
    let mut parts = Vec::new();
    for group in tables.chunk_by(|a, b| wanted.is_some() || share_a_text_format(a, b)) {
        let part = match wanted {
            Some(wanted) => convert(group, name, wanted, notes)?,
            None => infer(group, name, model, budget, notes)?,
        };
        parts.push((group[0].name.as_str(), part));
    }
    let agreed = agreed_part(&parts, name)?;
    let mut arrays = Vec::new();
    for (_, part) in &parts {
        if part.feature == agreed.feature {
            arrays.push(part.values.clone());
        } else {
            arrays.push(new_null_array(agreed.values.data_type(), part.values.len()));
        }
    }
    Ok(TypedColumn { feature: agreed.feature.clone(), values: concatenated(&arrays)? })
}

/// The feature that the description of every table with this column gives it.
pub(crate) fn described_feature<'a>(
    tables: &'a [MetadataTable],
    name: &str,
    notes: &mut Vec<String>,
) -> Option<&'a FeatureType> {
    let mut features = Vec::new();
    for table in tables.iter().filter(|table| table.column(name).is_some()) {
        features.push(table.description.as_ref().and_then(|found| found.features.get(name)));
    }
    let first = features.iter().find_map(|feature| *feature)?;
    if features.iter().any(|feature| *feature != Some(first)) {
        notes.push(format!(
            "column {name:?}: not every table has the same type for it in a {DESCRIPTION}, so that \
             type is not used"
        ));
        return None;
    }
    Some(first)
}

/// Whether the user named no type, or the one that `feature` is.
fn agrees(wanted: Option<ColumnType>, feature: &FeatureType) -> bool {
    match wanted {
        None => true,
        Some(ColumnType::Class) => matches!(feature, FeatureType::ClassLabel(_)),
        Some(ColumnType::Json) => feature.is_json(),
        Some(_) => false,
    }
}

/// The column of exported tables as `feature`, or an error if a value does not fit it.
fn described_column(
    tables: &[MetadataTable],
    name: &str,
    feature: &FeatureType,
) -> Result<TypedColumn> {
    let mut descriptions = tables.iter().filter_map(|table| table.description.as_ref());
    let names_classes = descriptions.any(|description| description.names_classes);
    let mut values = Vec::new();
    for table in tables {
        for text in stored_text(table, name)?.as_string::<i64>() {
            let value = read_value(&json::stored_value(text), feature)?;
            values.push(if names_classes { value.with_class_names(feature)? } else { value });
        }
    }
    let feature = feature.map_leaves(&|leaf| match leaf {
        FeatureType::ClassLabel(_) if names_classes => DataType::Utf8.into(),
        other => other.clone(),
    });
    Ok(TypedColumn { values: to_array(&Vec::from_iter(&values), &feature.data_type())?, feature })
}

fn share_a_text_format(a: &MetadataTable, b: &MetadataTable) -> bool {
    matches!(
        (&a.format, &b.format),
        (ValueFormat::Text(_), ValueFormat::Text(_)) | (ValueFormat::Json, ValueFormat::Json)
    )
}

/// The first part that has any value, if all such parts have its type.
fn agreed_part<'a>(parts: &'a [(&str, TypedColumn)], name: &str) -> Result<&'a TypedColumn> {
    let mut filled = parts.iter().filter(|(_, part)| part.values.null_count() < part.values.len());
    let (first_table, first) = filled.next().unwrap_or(&parts[0]);
    for (table, part) in filled {
        if part.feature != first.feature {
            let why = format!(
                "{first_table} ({}) and {table} ({}) disagree on its type; \
                 name one with --column {name}=TYPE",
                first.values.data_type(),
                part.values.data_type()
            );
            return Err(Error::invalid(why).in_column(name));
        }
    }
    Ok(first)
}

/// The column in tables of one format, as the type that its values suggest.
fn infer(
    tables: &[MetadataTable],
    name: &str,
    model: Option<&FeatureType>,
    budget: &mut LeafBudget,
    notes: &mut Vec<String>,
) -> Result<TypedColumn> {
    let first = &tables[0];
    if let ValueFormat::Arrow(features) = &first.format
        && let Some(feature) = features.get(name)
        && let Some(values) = first.column(name)
    {
        return Ok(TypedColumn { feature: feature.clone(), values: values.clone() });
    }
    let mut parts = Vec::new();
    for table in tables {
        parts.push(stored_text(table, name)?);
    }
    let texts = concatenated(&parts)?;
    let texts = texts.as_string::<i64>();
    let mut note = |doubt| notes.push(doubt);
    if let ValueFormat::Json = first.format {
        return json_types::infer(name, texts, model, budget, &mut note);
    }
    plain_column(text_column(tables, name, texts).infer(&mut note))
}

/// The column in tables of any format, as the type that the user named.
fn convert(
    tables: &[MetadataTable],
    name: &str,
    wanted: ColumnType,
    notes: &mut Vec<String>,
) -> Result<TypedColumn> {
    let mut parts = Vec::new();
    for table in tables {
        if wanted == ColumnType::Class
            && let Some(names) = class_names(table, name)
        {
            parts.push(names);
        } else {
            parts.push(plain_text(table, name, wanted)?);
        }
    }
    let texts = concatenated(&parts)?;
    let texts = texts.as_string::<i64>();
    if wanted == ColumnType::Class {
        return class_column(texts);
    }
    plain_column(text_column(tables, name, texts).convert(wanted, notes)?)
}

/// The column in tables of any format, with each value kept whole as JSON.
fn json_column(tables: &[MetadataTable], name: &str) -> Result<TypedColumn> {
    let mut parts = Vec::new();
    for table in tables {
        match (&table.format, table.column(name)) {
            (ValueFormat::Arrow(features), Some(values)) => {
                let field = features.find(name)?.1.field(name);
                for chunk in FeatureType::json().cast(&field, values)? {
                    parts.push(cast(&chunk, &DataType::LargeUtf8)?);
                }
            }
            (ValueFormat::Json, Some(values)) => {
                let spell = |text| json::to_python_json(&json::stored_value(Some(text)));
                let texts = values.as_string::<i64>().iter().map(|text| text.map(spell));
                parts.push(Arc::new(LargeStringArray::from_iter(texts)));
            }
            _ => {
                let texts = stored_text(table, name)?;
                let column = text_column(std::slice::from_ref(table), name, texts.as_string());
                parts.push(column.convert(ColumnType::Json, &mut Vec::new())?);
            }
        }
    }
    TypedColumn::json(concatenated(&parts)?.as_string())
}

fn concatenated(parts: &[ArrayRef]) -> Result<ArrayRef> {
    if let [whole] = parts {
        return Ok(whole.clone());
    }
    let parts: Vec<&dyn Array> = parts.iter().map(AsRef::as_ref).collect();
    Ok(concat(&parts)?)
}

fn text_column<'a>(
    tables: &'a [MetadataTable],
    name: &'a str,
    values: &'a LargeStringArray,
) -> TextColumn<'a> {
    TextColumn { name, values, hint: tables[0].format.decimal_hint(), tables }
}

/// A table's column as text, in which JSON stays JSON.
fn stored_text(table: &MetadataTable, name: &str) -> Result<ArrayRef> {
    let Some(values) = table.column(name) else {
        return Ok(new_null_array(&DataType::LargeUtf8, table.len()));
    };
    cast(values, &DataType::LargeUtf8).map_err(|error| Error::from(error).in_column(name))
}

/// A table's column as text, in which JSON strings have lost their quotes.
fn plain_text(table: &MetadataTable, name: &str, wanted: ColumnType) -> Result<ArrayRef> {
    if let ValueFormat::Json = table.format
        && let Some(values) = table.column(name)
    {
        let values = values.as_string::<i64>().iter().map(json::stored_value);
        let as_text = if wanted == ColumnType::Text { json::as_exact_text } else { json::as_text };
        let texts = values.map(|value| as_text(&value));
        return Ok(Arc::new(LargeStringArray::from_iter(texts)));
    }
    stored_text(table, name)
}

/// The names of a column's classes, row by row, if the table declares them.
fn class_names(table: &MetadataTable, name: &str) -> Option<ArrayRef> {
    let ValueFormat::Arrow(features) = &table.format else { return None };
    let FeatureType::ClassLabel(classes) = features.get(name)? else { return None };
    let labels = cast(table.column(name)?, &DataType::Int64).ok()?;
    let names = labels.as_primitive::<Int64Type>().iter().map(|label| classes.name(label?));
    Some(Arc::new(LargeStringArray::from_iter(names)))
}

fn plain_column(values: ArrayRef) -> Result<TypedColumn> {
    Ok(TypedColumn::plain(narrow_text(values)?))
}

/// A class label whose classes are the distinct texts.
fn class_column(texts: &LargeStringArray) -> Result<TypedColumn> {
    let mut names = Vec::from_iter(BTreeSet::from_iter(texts.iter().flatten()));
    // Numbers come first and by value, so that class 2 stands before class 10.
    names.sort_by_cached_key(|name| name.parse::<i64>().map_err(drop));
    let label_of: HashMap<&str, i64> = names.iter().copied().zip(0..).collect();
    let labels = Int64Array::from_iter(texts.iter().map(|text| Some(label_of[text?])));
    Ok(TypedColumn { feature: ClassLabel::new(names)?.into(), values: Arc::new(labels) })
}
