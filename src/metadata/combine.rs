//! One typed column from the pieces that a source's tables hold.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, LargeStringArray, new_null_array};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, Int64Type};

use super::infer::TextColumn;
use super::json;
use super::numbers::Marks;
use super::options::ColumnType;
use super::table::{MetadataTable, Spelling, narrow_text};
use crate::base::{Error, Result};
use crate::feature::{ClassLabel, FeatureType};

/// The values of `name` in all the rows of `tables`; null where a table lacks it.
pub(crate) fn column(
    tables: &[MetadataTable],
    name: &str,
    wanted: Option<ColumnType>,
    notes: &mut Vec<String>,
) -> Result<(FeatureType, ArrayRef)> {
    // Tables of one format are typed together, so that `007` in one keeps `12` in another text.
    let alike = |a: &MetadataTable, b: &MetadataTable| match (&a.spelling, &b.spelling) {
        (Spelling::Text(_), Spelling::Text(_)) | (Spelling::Json, Spelling::Json) => true,
        _ => wanted.is_some(),
    };
    let mut pieces = Vec::new();
    for group in tables.chunk_by(alike) {
        pieces.push((&group[0].name, typed(group, name, wanted, notes)?));
    }
    let mut filled = pieces.iter().filter(|(_, (_, values))| values.null_count() < values.len());
    let (first, (feature, model)) = filled.next().unwrap_or(&pieces[0]);
    if let Some((second, (_, odd))) = filled.find(|(_, (other, _))| other != feature) {
        return Err(Error::invalid(format!(
            "{first} ({}) and {second} ({}) disagree on its type; name one with --column {name}=TYPE",
            model.data_type(),
            odd.data_type()
        ))
        .in_column(name));
    }
    let whole = pieces.iter().map(|(_, (other, values))| {
        if other == feature {
            values.clone()
        } else {
            new_null_array(model.data_type(), values.len())
        }
    });
    Ok((feature.clone(), joined(whole)?))
}

fn joined(pieces: impl Iterator<Item = ArrayRef>) -> Result<ArrayRef> {
    let pieces: Vec<ArrayRef> = pieces.collect();
    Ok(concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

fn typed(
    tables: &[MetadataTable],
    name: &str,
    wanted: Option<ColumnType>,
    notes: &mut Vec<String>,
) -> Result<(FeatureType, ArrayRef)> {
    let spelling = &tables[0].spelling;
    if let (Spelling::Typed(features), None) = (spelling, wanted)
        && let Some((feature, values)) = features.get(name).zip(tables[0].column(name))
    {
        return Ok((feature.clone(), values.clone()));
    }
    let text = |table| match wanted {
        Some(ColumnType::Class) if let Some(names) = class_names(table, name) => Ok(names),
        _ => text_of(table, name, wanted.is_some()),
    };
    let texts = tables.iter().map(text);
    let texts = joined(texts.collect::<Result<Vec<_>>>()?.into_iter())?;
    let texts = texts.as_string::<i64>();
    let place = |mut row: usize| {
        let table = tables
            .iter()
            .find(|table| row.checked_sub(table.lines.len()).inspect(|rest| row = *rest).is_none());
        table.map(|table| table.place(row)).unwrap_or_default()
    };
    let marks = if let Spelling::Text(marks) = spelling { *marks } else { Marks::Unknown };
    let column = TextColumn { name, values: texts, marks, place: &place };
    let mut note = |doubt| notes.push(doubt);
    let values = match (wanted, spelling) {
        (Some(ColumnType::Class), _) => return classes(texts),
        (Some(wanted), _) => column.convert(wanted)?,
        (None, Spelling::Json) => {
            let values: Vec<_> = texts.iter().map(json::value).collect();
            json::typed(name, &values.iter().collect::<Vec<_>>(), &mut note)?
        }
        (None, _) => column.infer(&mut note),
    };
    let values = narrow_text(values)?;
    Ok((FeatureType::value(values.data_type().clone()), values))
}

/// The names of a column's classes, row by row, if the table declares them.
fn class_names(table: &MetadataTable, name: &str) -> Option<ArrayRef> {
    let Spelling::Typed(features) = &table.spelling else { return None };
    let FeatureType::ClassLabel(classes) = features.get(name)? else { return None };
    let labels = cast(table.column(name)?, &DataType::Int64).ok()?;
    let names = labels.as_primitive::<Int64Type>().iter().map(|label| classes.name(label?));
    Some(Arc::new(LargeStringArray::from_iter(names)))
}

/// A table's column as text. Without `unquote`, JSON stays JSON.
fn text_of(table: &MetadataTable, name: &str, unquote: bool) -> Result<ArrayRef> {
    let Some(values) = table.column(name) else {
        return Ok(new_null_array(&DataType::LargeUtf8, table.lines.len()));
    };
    if unquote && matches!(table.spelling, Spelling::Json) {
        let texts = values.as_string::<i64>().iter().map(|text| json::as_text(&json::value(text)));
        return Ok(Arc::new(LargeStringArray::from_iter(texts)));
    }
    cast(values, &DataType::LargeUtf8).map_err(|error| Error::from(error).in_column(name))
}

fn classes(texts: &LargeStringArray) -> Result<(FeatureType, ArrayRef)> {
    let mut names: Vec<&str> =
        texts.iter().flatten().collect::<BTreeSet<_>>().into_iter().collect();
    // Classes 2 and 10 keep their order.
    names.sort_by_cached_key(|name| name.parse::<i64>().map_err(drop));
    let index: HashMap<&str, i64> = names.iter().copied().zip(0..).collect();
    let labels = Int64Array::from_iter(texts.iter().map(|text| text.map(|text| index[text])));
    Ok((ClassLabel::new(names)?.into(), Arc::new(labels)))
}
