//! One metadata file, read but not yet typed.
//!
//! Types are chosen over all of a source's tables, so until then a CSV value stays text and a JSON
//! value stays JSON text. Each row keeps the line that it came from, for messages.

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::{cast, filter};
use arrow::datatypes::DataType;

use super::header::{self, ColumnHeading, ColumnRole};
use super::json::{self, JsonRecords};
use super::numbers::DecimalHint;
use super::options::MetadataOptions;
use super::{delimited, parquet, text};
use crate::base::{Error, Limit, Result, catch_decoder_panic};
use crate::blob::{Blob, extension};
use crate::feature::Features;
use crate::storage::Context;

/// How a table's columns hold their values.
pub(super) enum ValueFormat {
    /// As the text of a CSV file.
    Text(DecimalHint),
    /// As JSON text.
    Json,
    /// In their own Arrow types, with the features that the file declares.
    Arrow(Features),
}

/// What a parser gives, with the columns still under the names that the file has.
pub(super) struct ParsedTable {
    pub(super) format: ValueFormat,
    /// Each row's line, or its number where a format has no lines.
    pub(super) lines: Vec<u64>,
    pub(super) columns: Vec<(String, ArrayRef)>,
}

pub(crate) struct MetadataTable {
    /// The file's name within the source.
    pub(crate) name: String,
    pub(super) format: ValueFormat,
    lines: Vec<u64>,
    pub(super) columns: Vec<(ColumnHeading, ArrayRef)>,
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
        let in_file = |error: Error| error.in_file(name);
        let parsed = parse(name, file, options, context, &mut note).map_err(in_file)?;
        let names: Vec<&str> = parsed.columns.iter().map(|(name, _)| name.as_str()).collect();
        let headings = header::interpret(&names, options, &mut note).map_err(in_file)?;
        Ok(Self::new(name, parsed, headings))
    }

    /// A table of plain values, for rows that do not come from one file.
    pub(crate) fn from_records(name: &str, records: JsonRecords) -> Self {
        let parsed = records.finish();
        let mut headings = Vec::new();
        for (column, _) in &parsed.columns {
            headings.push(ColumnHeading { name: column.clone(), role: ColumnRole::Values });
        }
        Self::new(name, parsed, headings)
    }

    fn new(name: &str, parsed: ParsedTable, headings: Vec<ColumnHeading>) -> Self {
        let ParsedTable { mut format, lines, columns } = parsed;
        if let ValueFormat::Arrow(features) = &mut format {
            let mut renamed = Features::new();
            for (heading, (_, feature)) in headings.iter().zip(features.iter()) {
                renamed.insert(heading.name.clone(), feature.clone());
            }
            *features = renamed;
        }
        let values = columns.into_iter().map(|(_, values)| values);
        let columns = headings.into_iter().zip(values).collect();
        Self { name: name.to_owned(), format, lines, columns }
    }

    /// The number of rows.
    pub(crate) fn len(&self) -> usize {
        self.lines.len()
    }

    pub(crate) fn headings(&self) -> impl Iterator<Item = &ColumnHeading> {
        self.columns.iter().map(|(heading, _)| heading)
    }

    pub(super) fn column(&self, name: &str) -> Option<&ArrayRef> {
        self.columns.iter().find(|(heading, _)| heading.name == name).map(|(_, values)| values)
    }

    /// Where a row stands, for messages: `line 4 of metadata.csv`.
    pub(super) fn row_location(&self, row: usize) -> String {
        let unit = if matches!(self.format, ValueFormat::Arrow(_)) { "row" } else { "line" };
        format!("{unit} {} of {}", self.lines[row], self.name)
    }

    /// Says which row an error is about.
    pub(crate) fn locate_error(&self, error: Error, row: usize) -> Error {
        error.followed_by(format_args!(" ({})", self.row_location(row))).in_file(&self.name)
    }

    /// Removes each row for which `is_kept` is false.
    pub(crate) fn retain_rows(&mut self, is_kept: Vec<bool>) -> Result<()> {
        let lines = self.lines.iter().zip(&is_kept);
        self.lines = lines.filter(|(_, is_kept)| **is_kept).map(|(line, _)| *line).collect();
        let mask = BooleanArray::from(is_kept);
        for (_, values) in &mut self.columns {
            *values = filter(values, &mask)?;
        }
        Ok(())
    }
}

fn parse(
    name: &str,
    file: &Blob,
    options: &MetadataOptions,
    context: &Context,
    note: &mut dyn FnMut(String),
) -> Result<ParsedTable> {
    context.limits().check(Limit::InflatedBytes, file.len(), "the table's size")?;
    let format = extension(name);
    if format == "parquet" {
        return catch_decoder_panic(|| parquet::parse(file, context.limits()));
    }
    let decoded = text::decode(&file.read_all()?, options.encoding.as_deref())?;
    if let Some(doubt) = decoded.doubt {
        note(doubt);
    }
    let content = text::unfenced(decoded.content);
    match format.as_str() {
        "csv" | "tsv" => delimited::parse(&content, options, note),
        _ => json::parse(&content),
    }
}

/// Text with 32-bit offsets, which is what `datasets` calls `string`, unless there is too much.
pub(super) fn narrow_text(values: ArrayRef) -> Result<ArrayRef> {
    match values.as_string_opt::<i64>() {
        Some(text) if text.values().len() < 1 << 31 => Ok(cast(&values, &DataType::Utf8)?),
        _ => Ok(values),
    }
}
