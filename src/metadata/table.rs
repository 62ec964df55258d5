//! One metadata file, read but not yet typed: types are chosen over all of a source's tables.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::{cast, filter};
use arrow::datatypes::{DataType, FieldRef};
use serde_json::Value;

use super::header::{self, Heading, Role};
use super::json::{self, Records};
use super::numbers::Marks;
use super::options::MetadataOptions;
use super::{delimited, text};
use crate::base::{Error, Limit, Limits, Result, catch_decoder_panic};
use crate::blob::{Blob, extension};
use crate::feature::Features;
use crate::shard::{Names, ParquetFooter, ParquetReader, ShardCaches, join};
use crate::storage::Context;
use crate::value::has_cells;

/// How a table's columns hold their values.
#[derive(Clone, Debug)]
pub(super) enum Spelling {
    /// As they were typed.
    Text(Marks),
    /// As JSON text.
    Json,
    /// In their own Arrow types, with the features under the names that the file has.
    Typed(Features),
}

pub(super) struct Parsed {
    pub(super) spelling: Spelling,
    /// Each row's line, or its number where a format has no lines.
    pub(super) lines: Vec<u64>,
    pub(super) columns: Vec<(String, ArrayRef)>,
}

pub(crate) struct MetadataTable {
    pub(crate) name: String,
    pub(super) spelling: Spelling,
    pub(crate) lines: Vec<u64>,
    pub(crate) columns: Vec<(Heading, ArrayRef)>,
}

impl MetadataTable {
    /// Reads the file in the format that its name gives.
    pub(crate) fn read(
        name: &str,
        file: &Blob,
        options: &MetadataOptions,
        context: &Context,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let mut note = |doubt: String| notes.push(format!("{name}: {doubt}"));
        let mut read = || {
            context.limits().check(Limit::InflatedBytes, file.len(), "the table's size")?;
            let format = extension(name);
            let parsed = if format == "parquet" {
                catch_decoder_panic(|| parquet(file, context.limits()))?
            } else {
                let decoded = text::decode(&file.read_all()?, options.encoding.as_deref())?;
                decoded.doubt.into_iter().for_each(&mut note);
                let content = text::unfenced(decoded.content);
                match format.as_str() {
                    "csv" | "tsv" => delimited::parse(&content, options, &mut note)?,
                    _ => json::parse(&content)?,
                }
            };
            let names: Vec<&str> = parsed.columns.iter().map(|(name, _)| name.as_str()).collect();
            let headings = header::interpret(&names, options, &mut note)?;
            Ok(Self::new(name, parsed, headings))
        };
        read().map_err(|error: Error| error.in_file(name))
    }

    /// A table of plain values, for rows that do not come from one file.
    pub(crate) fn from_records(name: &str, records: Records) -> Self {
        let parsed = records.finish();
        let heading = |(name, _): &(String, _)| Heading { name: name.clone(), role: Role::Values };
        let headings = parsed.columns.iter().map(heading).collect();
        Self::new(name, parsed, headings)
    }

    fn new(name: &str, parsed: Parsed, headings: Vec<Heading>) -> Self {
        let Parsed { mut spelling, lines, columns } = parsed;
        if let Spelling::Typed(features) = &mut spelling {
            let mut renamed = Features::new();
            for (heading, (_, feature)) in headings.iter().zip(features.iter()) {
                renamed.insert(heading.name.clone(), feature.clone());
            }
            *features = renamed;
        }
        let columns = headings.into_iter().zip(columns.into_iter().map(|(_, values)| values));
        Self { name: name.to_owned(), spelling, lines, columns: columns.collect() }
    }

    pub(super) fn column(&self, name: &str) -> Option<&ArrayRef> {
        self.columns.iter().find(|(heading, _)| heading.name == name).map(|(_, values)| values)
    }

    /// Where a row stands, for messages: `line 4 of metadata.csv`.
    pub(super) fn place(&self, row: usize) -> String {
        let unit = if matches!(self.spelling, Spelling::Typed(_)) { "row" } else { "line" };
        format!("{unit} {} of {}", self.lines[row], self.name)
    }

    /// Says which row an error is about.
    pub(crate) fn locate_error(&self, error: Error, row: usize) -> Error {
        error.followed_by(format_args!(" ({})", self.place(row))).in_file(&self.name)
    }

    /// The file names in one cell, or `None` for an empty one.
    pub(crate) fn names(&self, column: usize, row: usize) -> Result<Option<Vec<String>>> {
        let (heading, values) = &self.columns[column];
        if values.is_null(row) {
            return Ok(None);
        }
        let names = match (&self.spelling, heading.role) {
            (Spelling::Json, _) => {
                json_names(json::value(Some(values.as_string::<i64>().value(row))))
            }
            (Spelling::Text(_), Role::Files) => listed_names(values.as_string::<i64>().value(row)),
            (Spelling::Text(_), _) => Some(vec![values.as_string::<i64>().value(row).into()]),
            (Spelling::Typed(_), _) => arrow_names(&values.slice(row, 1)),
        };
        match names {
            Some(names) if heading.role == Role::Files => Ok(Some(names)),
            Some(names) if names.len() == 1 => {
                Ok(Some(names).filter(|one| !one[0].trim().is_empty()))
            }
            _ if heading.role == Role::Files => {
                Err(Error::invalid("this is not a list of file names"))
            }
            _ => Err(Error::invalid(
                "this is not one file name; a column of lists is called file_names",
            )),
        }
    }

    pub(crate) fn keep(&mut self, wanted: Vec<bool>) -> Result<()> {
        let mut verdicts = wanted.iter();
        self.lines.retain(|_| verdicts.next() == Some(&true));
        let wanted = BooleanArray::from(wanted);
        for (_, values) in &mut self.columns {
            *values = filter(values, &wanted)?;
        }
        Ok(())
    }
}

fn json_names(value: Value) -> Option<Vec<String>> {
    serde_json::from_value(if value.is_array() { value } else { Value::Array(vec![value]) }).ok()
}

/// A list in one CSV value: JSON, or what pandas prints for a list.
fn listed_names(text: &str) -> Option<Vec<String>> {
    let Some(inner) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) else {
        return Some(vec![text.to_owned()]);
    };
    serde_json::from_str(text).ok().or_else(|| {
        let inner = inner.strip_prefix('\'')?.strip_suffix('\'')?;
        Some(inner.split("', '").map(str::to_owned).collect())
    })
}

fn arrow_names(one_row: &ArrayRef) -> Option<Vec<String>> {
    let list = cast(one_row, &DataType::new_list(DataType::Utf8, true)).ok()?;
    let names = list.as_list::<i32>().value(0);
    names.as_string::<i32>().iter().map(|name| name.map(str::to_owned)).collect()
}

/// Whether a Parquet file is a table that names files, and not a shard that holds them.
pub(crate) fn names_files(file: &Blob, options: &MetadataOptions, limits: &Limits) -> bool {
    // The dataset reader says best what is wrong with a damaged file.
    let Ok(footer) = catch_decoder_panic(|| ParquetFooter::read(file, 0, limits)) else {
        return false;
    };
    let fields = footer.schema.fields();
    let names = fields.iter().map(|field| field.name().as_str());
    let is_shard = fields.iter().any(|field| has_cells(field.data_type()));
    !is_shard && header::likelihood(names, options) > 0
}

fn parquet(file: &Blob, limits: &Limits) -> Result<Parsed> {
    let file = &file.read_all()?.into();
    let footer = &ParquetFooter::read(file, 0, limits)?;
    limits.check(Limit::InflatedBytes, footer.inflated_size(), "the table's inflated size")?;
    let (reader, rows) = (
        ParquetReader { file, footer, limits, caches: &ShardCaches::new(), shard: 0 },
        footer.rows(),
    );
    let column = |(place, field): (usize, &FieldRef)| {
        let mut pieces = Vec::new();
        reader.read(place, 0..rows, Names::Needed, &mut pieces)?;
        Ok((field.name().clone(), join(pieces, field.data_type())?))
    };
    Ok(Parsed {
        spelling: Spelling::Typed(Features::from_arrow_schema(&footer.schema)?),
        columns: footer.schema.fields().iter().enumerate().map(column).collect::<Result<_>>()?,
        lines: (0..rows as u64).collect(),
    })
}

/// Text with 32-bit offsets, which is what `datasets` calls `string`, unless there is too much.
pub(super) fn narrow_text(values: ArrayRef) -> Result<ArrayRef> {
    let fits = values.as_string_opt::<i64>().is_some_and(|text| text.values().len() < 1 << 31);
    Ok(if fits { cast(&values, &DataType::Utf8)? } else { values })
}
