//! Splits that a column names, and the notes on splits that a table may have meant.
//!
//! A column never splits the rows unless the user names it, since `split` may mean anything.

use std::collections::HashMap;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use indexmap::IndexMap;
use unicode_normalization::UnicodeNormalization;

use crate::base::{Error, Result};
use crate::feature::FeatureType;
use crate::layout::file_table::{FileTable, TableColumn};
use crate::layout::findings::{Findings, some_of};
use crate::layout::paths::folder_and_file;
use crate::layout::splits;
use crate::metadata::{MetadataOptions, MetadataTable};
use crate::shard::check_split_name;

/// Splits the rows by the column that `options` name. If they name none, a column called `split`
/// gets a note. A row whose value is empty is left out as a fault.
pub(in crate::layout) fn split_by_column(
    table: &mut FileTable,
    options: &MetadataOptions,
    findings: &mut Findings,
) -> Result<()> {
    let Some(column) = &options.split_column else {
        let mut names = table.features.iter().map(|(name, _)| name);
        if let Some(name) = names.find(|name| name.eq_ignore_ascii_case("split")) {
            findings.notes.push(format!(
                "the column {name:?} does not split the rows; --split-column {name} makes it do so"
            ));
        }
        return Ok(());
    };
    let rows_by_value = rows_by_value(table, column)?;
    let values: Vec<&str> = rows_by_value.keys().map(String::as_str).collect();
    let usual_names = usual_names(&values);
    table.splits.clear();
    for (value, rows) in &rows_by_value {
        if value.is_empty() {
            findings.faults.extend(rows.iter().map(|row| lacks_split(table, *row, column)));
            continue;
        }
        let split = usual_names.get(value.as_str()).copied().unwrap_or(value);
        check_split_name(split).map_err(|error| error.in_column(column))?;
        let members = table.splits.entry(split.to_owned()).or_default();
        members.extend(rows);
        members.sort_unstable();
    }
    splits::sort(&mut table.splits);
    Ok(())
}

/// The rows that have each value of a column. Those with none are under the empty text.
fn rows_by_value(table: &FileTable, column: &str) -> Result<IndexMap<String, Vec<usize>>> {
    let Ok((index, feature)) = table.features.find(column) else {
        let names: Vec<&str> = table.features.iter().map(|(name, _)| name).collect();
        return Err(Error::not_found(format!(
            "there is no column {column:?} to split by (found {})",
            names.join(", ")
        )));
    };
    let values = match &table.columns[index] {
        TableColumn::Values(values) if !values.data_type().is_nested() => values,
        _ => return Err(Error::invalid("its values cannot name splits").in_column(column)),
    };
    let texts = cast(values, &DataType::Utf8)?;
    let mut rows = IndexMap::<String, Vec<usize>>::new();
    for (row, text) in texts.as_string::<i32>().iter().enumerate() {
        let mut text = text.unwrap_or_default();
        if let FeatureType::ClassLabel(classes) = feature {
            text = text.parse().ok().and_then(|label| classes.name(label)).unwrap_or_default();
        }
        match rows.get_mut(text.trim()) {
            Some(same) => same.push(row),
            None => drop(rows.insert(text.trim().to_owned(), vec![row])),
        }
    }
    Ok(rows)
}

/// The usual name of each value that has one, such as `validation` for `Val`. Another word for a
/// split, such as `eval` beside `test`, stays a split of its own.
fn usual_names<'a>(values: &[&'a str]) -> HashMap<&'a str, &'static str> {
    let mut keywords = Vec::new();
    for value in values {
        // Japanese and Chinese keyboards type letters of full width.
        let word = value.nfkc().collect::<String>().to_lowercase();
        if let Some(split) = splits::split_of_word(&word) {
            keywords.push((*value, word, split));
        }
    }
    let mut names = HashMap::new();
    for (value, word, split) in &keywords {
        let is_spelling = split.starts_with(word.as_str()) || word.starts_with(split);
        let has_rival = keywords.iter().any(|(_, other, its)| its == split && other != word);
        if is_spelling || !has_rival {
            names.insert(*value, *split);
        }
    }
    names
}

fn lacks_split(table: &FileTable, row: usize, column: &str) -> Error {
    let error = Error::invalid("the row names no split").in_column(column);
    match table.files_of(row).next() {
        Some(file) => error.in_file(&table.files[file]),
        None => error.at_row(row as u64),
    }
}

/// A table such as `val.csv` whose rows are appended to another split is most likely a mistake.
pub(super) fn note_appended_tables(
    joined: &FileTable,
    tables: &[MetadataTable],
    options: &MetadataOptions,
    findings: &mut Findings,
) {
    if options.appended_to.is_none() || options.has_named_split || options.split_column.is_some() {
        return;
    }
    let filled: Vec<&str> = joined.splits.keys().map(String::as_str).collect();
    for table in tables {
        let file = folder_and_file(&table.name).1.to_lowercase();
        if let Some(split) =
            file.split(|c: char| !c.is_alphabetic()).find_map(splits::split_of_word)
            && !filled.contains(&split)
        {
            findings.notes.push(format!(
                "the rows of {} join {}; --split {split} gives them a split of their own, and \
                 --split-column NAME takes splits from a column",
                table.name,
                some_of(&filled)
            ));
        }
    }
}
