//! A config's rules, applied to the rows of a folder of plain files.
//!
//! As in `datasets`, the filters see the values as the folder has them: a class by its name, and a
//! file by the name that its table gives it. The features are applied after that.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringArray, new_null_array};
use arrow::compute::{concat, nullif};
use arrow::datatypes::{Field, Int64Type};

use super::{ConfigRules, Filter};
use crate::base::{Error, Result};
use crate::feature::{FeatureType, Features};
use crate::layout::file_links::FileRefs;
use crate::layout::file_table::{FileTable, TableColumn};
use crate::layout::findings::Findings;
use crate::layout::paths::folder_prefix;
use crate::metadata::{ColumnType, MetadataOptions};

impl ConfigRules {
    /// Has a table's columns read as the config's features need them, unless the user said otherwise.
    pub(in crate::layout) fn declare_columns(&self, options: &mut MetadataOptions) {
        for (name, feature) in self.features.iter().flat_map(Features::iter) {
            let kind = match feature {
                FeatureType::File(file) => file.name().parse().ok(),
                // A class may be called `1.50`, and is found by its index too.
                FeatureType::ClassLabel(_) => Some(ColumnType::Text),
                _ => feature.data_type().is_string().then_some(ColumnType::Text),
            };
            // A filter that compares the column with numbers needs them as numbers.
            let is_tested =
                self.filter.iter().flat_map(Filter::columns).any(|tested| tested == name);
            if let Some(kind) = kind
                && !(is_tested && matches!(feature, FeatureType::ClassLabel(_)))
            {
                options.columns.entry(name.to_owned()).or_insert(kind);
            }
        }
    }

    /// Filters the rows of each split, and chooses and casts the columns. `tables` are the names of
    /// the metadata tables that gave the rows.
    pub(in crate::layout) fn apply(
        &self,
        table: &mut FileTable,
        tables: &[&str],
        findings: &mut Findings,
    ) -> Result<()> {
        if table.columns.is_empty() {
            return Ok(());
        }
        let mut stays = None;
        if let Some(filter) = &self.filter {
            stays = Some(filter_rows(filter, table, tables, findings)?);
        }
        let Some(kept) = self.kept_columns() else { return Ok(()) };
        let features = match self.kept_features() {
            Some(features) => features,
            None => {
                self.check_columns(&table.features)?;
                let features = table.features.iter().filter(|(name, _)| kept.contains(name));
                features.map(|(name, feature)| (name, feature.clone())).collect()
            }
        };
        let left_out = table.features.iter().map(|(name, _)| name);
        let left_out: Vec<_> = left_out.filter(|name| features.get(name).is_none()).collect();
        findings.note_files("the card leaves out the columns", &left_out);
        cast_columns(table, features, stays, findings)
    }
}

/// Removes rows from the splits, and says for each of the table's rows whether it stays.
fn filter_rows(
    filter: &Filter,
    table: &mut FileTable,
    tables: &[&str],
    findings: &mut Findings,
) -> Result<Vec<bool>> {
    let mut values = Vec::new();
    for name in filter.columns() {
        values.push(tested_values(table, name, tables)?);
    }
    let stays = filter.evaluate(&values)?;
    let (mut before, mut after) = (0, 0);
    for rows in table.splits.values_mut() {
        before += rows.len();
        rows.retain(|row| stays[*row]);
        after += rows.len();
    }
    if after < before {
        let left_out = before - after;
        findings.notes.push(format!("the card's filters leave out {left_out} of {before} rows"));
    }
    Ok(stays)
}

/// The column that a filter calls `name`. That of the files is `file_name`, or `NAME_file_name`.
fn tested_values(table: &FileTable, name: &str, tables: &[&str]) -> Result<ArrayRef> {
    let is_files = |index: &usize| matches!(table.columns[*index], TableColumn::Files(_));
    let index_of = |name: &str| table.features.find(name).ok().map(|(index, _)| index);
    let index = index_of(name).or_else(|| match name {
        "file_name" => index_of("video").or((0..table.columns.len()).find(is_files)),
        _ => index_of(name.strip_suffix("_file_name")?),
    });
    let found = index.and_then(|index| table.features.iter().zip(&table.columns).nth(index));
    let Some(((_, feature), column)) = found else { return Err(Filter::no_such_column(name)) };
    let cells = match column {
        TableColumn::Values(values) => return Ok(with_class_names(values, feature)),
        TableColumn::Files(_) if matches!(feature, FeatureType::List(_)) => {
            let why = "the card's filters cannot compare a list of files";
            return Err(Error::invalid(why).in_column(name));
        }
        TableColumn::Files(cells) => cells,
    };
    let folders: HashSet<&str> = tables.iter().map(|table| folder_prefix(table)).collect();
    let written = |row: usize| {
        let link = &table.files[cells.files(row).next()?];
        Some(name_in_table(link, &folders))
    };
    Ok(Arc::new((0..cells.len()).map(written).collect::<StringArray>()))
}

/// A link as the nearest table above it names it. `folders` are those of the tables.
fn name_in_table<'a>(link: &'a str, folders: &HashSet<&str>) -> &'a str {
    // A member of an archive is `zip://NAME::ARCHIVE`.
    let member = link.split_once("::").and_then(|(inner, _)| inner.split_once("://"));
    let link = member.map_or(link, |(_, name)| name);
    let mut starts = link.rmatch_indices('/').map(|(slash, _)| slash + 1);
    &link[starts.find(|start| folders.contains(&link[..*start])).unwrap_or(0)..]
}

/// The names of the classes for a column of them, and any other column as it is.
fn with_class_names(values: &ArrayRef, feature: &FeatureType) -> ArrayRef {
    match (feature, values.as_primitive_opt::<Int64Type>()) {
        (FeatureType::ClassLabel(classes), Some(labels)) => {
            Arc::new(labels.iter().map(|label| classes.name(label?)).collect::<StringArray>())
        }
        _ => values.clone(),
    }
}

/// Gives the table exactly these columns. The rows that do not stay need not fit them.
fn cast_columns(
    table: &mut FileTable,
    features: Features,
    stays: Option<Vec<bool>>,
    findings: &mut Findings,
) -> Result<()> {
    let len = match &table.columns[0] {
        TableColumn::Values(values) => values.len(),
        TableColumn::Files(cells) => cells.len(),
    };
    let is_left_out = stays.map(|stays| stays.iter().map(|stays| Some(!stays)).collect());
    let mut old_columns: Vec<_> =
        std::mem::take(&mut table.columns).into_iter().map(Some).collect();
    let mut missing = Vec::new();
    for (name, to) in features.iter() {
        let found = table.features.find(name).ok();
        let found = found.and_then(|(index, from)| Some((from, old_columns[index].take()?)));
        table.columns.push(match found {
            Some((from, column)) => cast_column(column, from, to, is_left_out.as_ref())
                .map_err(|error| error.during("the card does not fit").in_column(name))?,
            None if to.has_cells() => {
                TableColumn::Files((0..len).map(|_| FileRefs::Empty).collect())
            }
            None => TableColumn::Values(new_null_array(&to.data_type(), len)),
        });
        if table.features.get(name).is_none() {
            missing.push(name);
        }
    }
    findings.note_files("the card has columns that the folder lacks, which are null:", &missing);
    table.features = features.clone();
    Ok(())
}

fn cast_column(
    column: TableColumn,
    from: &FeatureType,
    to: &FeatureType,
    is_left_out: Option<&BooleanArray>,
) -> Result<TableColumn> {
    let is_list = |feature| matches!(feature, &FeatureType::List(_));
    match column {
        column if from == to => Ok(column),
        TableColumn::Files(_) if to.has_cells() && is_list(from) == is_list(to) => Ok(column),
        TableColumn::Values(values) if !to.has_cells() => {
            let mut values = with_class_names(&values, from);
            if let Some(is_left_out) = is_left_out {
                values = nullif(&values, is_left_out)?;
            }
            let chunks = to.cast(&Field::new("", values.data_type().clone(), true), &values)?;
            let chunks: Vec<_> = chunks.iter().map(AsRef::as_ref).collect();
            Ok(TableColumn::Values(concat(&chunks)?))
        }
        _ => Err(Error::invalid(format!("cannot cast {from} to {to}"))),
    }
}
