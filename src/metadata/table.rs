//! One metadata file, read but not yet typed.
//!
//! Types are chosen over all of a source's tables, so until then a CSV value stays text and a JSON
//! value stays JSON text. Each row keeps the line that it came from, for messages.

use std::collections::HashSet;

use arrow::array::{ArrayRef, AsArray, BooleanArray, LargeStringArray, new_null_array};
use arrow::compute::{cast, filter};
use arrow::datatypes::DataType;
use indexmap::IndexMap;

use super::description::{DESCRIPTION, TableDescription};
use super::header::{ColumnHeading, ColumnRole, HeaderRules, LIST_COLUMN, MAIN_COLUMN};
use super::json::{self, JsonRecords};
use super::numbers::DecimalHint;
use super::options::MetadataOptions;
use super::template::NameTemplate;
use super::text_file::TextFile;
use super::{delimited, parquet, text};
use crate::base::{Error, Limit, Result};
use crate::blob::{Blob, extension};
use crate::feature::{FeatureType, Features};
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

impl ValueFormat {
    pub(super) fn decimal_hint(&self) -> DecimalHint {
        if let Self::Text(hint) = self { *hint } else { DecimalHint::Unknown }
    }
}

/// A column that has been given its type.
pub(crate) struct TypedColumn {
    pub(crate) feature: FeatureType,
    pub(crate) values: ArrayRef,
}

impl TypedColumn {
    pub(super) fn plain(values: ArrayRef) -> Self {
        Self { feature: FeatureType::value(values.data_type().clone()), values }
    }

    /// Each of `texts` is JSON.
    pub(super) fn json(texts: &LargeStringArray) -> Result<Self> {
        Ok(Self { feature: FeatureType::json(), values: cast(texts, &DataType::Utf8)? })
    }
}

/// What a parser gives, with the columns still under the names that the file has.
pub(super) struct ParsedTable {
    pub(super) format: ValueFormat,
    /// Each row's line, or its number where a format has no lines.
    pub(super) lines: Vec<u64>,
    /// What `lines` count, for messages.
    pub(super) unit: &'static str,
    pub(super) columns: Vec<(String, ArrayRef)>,
}

pub(crate) struct MetadataTable {
    /// The file's name within the source.
    pub(crate) name: String,
    pub(super) format: ValueFormat,
    lines: Vec<u64>,
    unit: &'static str,
    /// By the names of their headings.
    pub(super) columns: IndexMap<String, (ColumnHeading, ArrayRef)>,
    /// What `export` wrote beside the table.
    pub(crate) description: Option<TableDescription>,
    /// Makes the names in the column `video`.
    pub(super) template: Option<NameTemplate>,
}

impl MetadataTable {
    /// Reads the file in the format that its name gives.
    pub(crate) fn read(
        name: &str,
        file: &Blob,
        mut description: Option<TableDescription>,
        options: &MetadataOptions,
        context: &Context,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let mut note = |doubt: String| notes.push(format!("{name}: {doubt}"));
        let rules = HeaderRules::new(options)?;
        if options.describes_a_table() {
            description = None;
        }
        let mut parser = TableParser {
            description: &mut description,
            rules: &rules,
            options,
            context,
            note: &mut note,
        };
        let (parsed, headings) = parser.parse(name, file).map_err(|error| error.in_file(name))?;
        let template = rules.template;
        let mut table = Self { description, template, ..Self::new(name, parsed, headings) };
        if table.template.is_some() && table.column(MAIN_COLUMN).is_none() {
            let heading = ColumnHeading { name: MAIN_COLUMN.into(), role: ColumnRole::File };
            let no_values = new_null_array(&DataType::Null, table.len());
            table.columns.shift_insert(0, heading.name.clone(), (heading, no_values));
        }
        if table.description.is_none() {
            table.take_list_column();
            table.find_lists();
        }
        Ok(table)
    }

    /// In a mixture of recipes, some rows have a `video`, and others have `videos` in its place.
    fn take_list_column(&mut self) {
        let (Some((one, video)), Some((many, videos))) =
            (self.columns.get(MAIN_COLUMN), self.columns.get(LIST_COLUMN))
        else {
            return;
        };
        if one.role == ColumnRole::File
            && many.role == ColumnRole::Values
            && (0..self.len()).any(|row| video.is_null(row) && videos.is_valid(row))
        {
            self.columns[LIST_COLUMN].0.role = ColumnRole::Files;
        }
    }

    /// Whether a row may lack a file on purpose, as the text of a chat does. In a spreadsheet, such
    /// a row is a total or a remark.
    pub(crate) fn may_lack_files(&self) -> bool {
        self.description.is_some() || matches!(self.format, ValueFormat::Json)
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
        let ParsedTable { mut format, lines, unit, columns } = parsed;
        if let ValueFormat::Arrow(features) = &mut format {
            let mut renamed = Features::new();
            for (heading, (_, feature)) in headings.iter().zip(features.iter()) {
                renamed.insert(heading.name.clone(), feature.clone());
            }
            *features = renamed;
        }
        let mut by_name = IndexMap::new();
        for (heading, (_, values)) in headings.into_iter().zip(columns) {
            by_name.insert(heading.name.clone(), (heading, values));
        }
        Self {
            name: name.to_owned(),
            format,
            lines,
            unit,
            columns: by_name,
            description: None,
            template: None,
        }
    }

    /// The number of rows.
    pub(crate) fn len(&self) -> usize {
        self.lines.len()
    }

    pub(crate) fn headings(&self) -> impl Iterator<Item = &ColumnHeading> {
        self.columns.values().map(|(heading, _)| heading)
    }

    pub(super) fn column(&self, name: &str) -> Option<&ArrayRef> {
        self.columns.get(name).map(|(_, values)| values)
    }

    /// Where a row stands, for messages: `line 4 of metadata.csv`.
    pub(crate) fn row_location(&self, row: usize) -> String {
        format!("{} {} of {}", self.unit, self.lines[row], self.name)
    }

    /// Says which row an error is about.
    pub(crate) fn locate_error(&self, error: Error, row: usize) -> Error {
        error.followed_by(format_args!(" ({})", self.row_location(row))).in_file(&self.name)
    }

    /// Frees the values of a column that has been read. It is null from now on.
    pub(crate) fn clear_column(&mut self, name: &str) {
        if let Some((_, values)) = self.columns.get_mut(name) {
            *values = new_null_array(&DataType::Null, self.lines.len());
        }
    }

    /// Removes each row for which `is_kept` is false.
    pub(crate) fn retain_rows(&mut self, is_kept: Vec<bool>) -> Result<()> {
        if is_kept.iter().all(|is_kept| *is_kept) {
            return Ok(());
        }
        let lines = self.lines.iter().zip(&is_kept);
        self.lines = lines.filter(|(_, is_kept)| **is_kept).map(|(line, _)| *line).collect();
        let mask = BooleanArray::from(is_kept);
        for (_, values) in self.columns.values_mut() {
            *values = filter(values, &mask)?;
        }
        Ok(())
    }
}

/// Parses one file, and finds the heading of each of its columns.
struct TableParser<'a> {
    description: &'a mut Option<TableDescription>,
    rules: &'a HeaderRules<'a>,
    options: &'a MetadataOptions,
    context: &'a Context,
    note: &'a mut dyn FnMut(String),
}

impl TableParser<'_> {
    fn parse(&mut self, name: &str, file: &Blob) -> Result<(ParsedTable, Vec<ColumnHeading>)> {
        let limits = self.context.limits();
        limits.check(Limit::InflatedBytes, file.len(), "the table's size")?;
        // A split without rows is exported as an empty file.
        if file.is_empty() && self.description.is_some() {
            return Ok((JsonRecords::default().finish(), Vec::new()));
        }
        let format = extension(name);
        let is_json = is_json_name(name);
        if self.options.header.is_some() && (is_json || format == "parquet") {
            return Err(Error::invalid("it has names of its own, so --header does not apply"));
        }
        if format == "parquet" {
            let parsed = parquet::parse(file, limits)?;
            let headings = self.headings(&parsed)?;
            return Ok((parsed, headings));
        }
        let file = TextFile::open(file, self.options.encoding.as_deref())?;
        if let Some(encoding) = file.detected {
            (self.note)(text::detection_note(encoding));
        }
        if is_json { self.parse_json(&file) } else { self.parse_delimited(&file) }
    }

    fn parse_delimited(&mut self, file: &TextFile) -> Result<(ParsedTable, Vec<ColumnHeading>)> {
        let mut parsed =
            delimited::parse(file.table_pieces()?, self.rules, self.context, self.note)?;
        let headings = self.headings(&parsed)?;
        for (heading, (_, values)) in headings.iter().zip(&mut parsed.columns) {
            if !self.is_text(heading) {
                self.context.cancel().check()?;
                *values = delimited::tidied(values);
            }
        }
        Ok((parsed, headings))
    }

    /// If a column that is declared as text holds more than strings, the file is read a second
    /// time for their spelling.
    fn parse_json(&mut self, file: &TextFile) -> Result<(ParsedTable, Vec<ColumnHeading>)> {
        let parsed = json::parse(file, &HashSet::new(), self.context)?;
        let headings = self.headings(&parsed)?;
        let mut keys = HashSet::new();
        for (heading, (key, values)) in headings.iter().zip(&parsed.columns) {
            let mut values = values.as_string::<i64>().iter().flatten();
            if self.is_text(heading) && values.any(|value| !value.starts_with('"')) {
                keys.insert(key.clone());
            }
        }
        if keys.is_empty() {
            return Ok((parsed, headings));
        }
        drop(parsed);
        Ok((json::parse(file, &keys, self.context)?, headings))
    }

    fn is_text(&self, heading: &ColumnHeading) -> bool {
        heading.role == ColumnRole::Values && self.options.is_text(&heading.name)
    }

    /// A description that does not fit the keys keeps only its split.
    fn headings(&mut self, parsed: &ParsedTable) -> Result<Vec<ColumnHeading>> {
        let names: Vec<&str> = parsed.columns.iter().map(|(name, _)| name.as_str()).collect();
        if let Some(description) = self.description.as_mut() {
            if let Some(headings) = description.headings(&names, self.options) {
                return Ok(headings);
            }
            (self.note)(format!("its keys do not fit {DESCRIPTION}, so its types are inferred"));
            description.features = Features::new();
        }
        self.rules.interpret(&names, self.note)
    }
}

fn is_json_name(name: &str) -> bool {
    matches!(extension(name).as_str(), "json" | "jsonl" | "ndjson")
}

/// Whether a file is a table with a column of files. One that cannot be parsed is not.
pub(crate) fn names_files(
    name: &str,
    file: &Blob,
    options: &MetadataOptions,
    lies_with_sound: bool,
    context: &Context,
) -> Result<bool> {
    if extension(name) == "parquet" {
        return parquet::names_files(file, options, context.limits());
    }
    let rules = HeaderRules::new(options)?.with_sound_aliases(lies_with_sound);
    if rules.given_names().is_some() {
        return Ok(!is_json_name(name));
    }
    let check = || {
        context.limits().check(Limit::InflatedBytes, file.len(), "the table's size")?;
        let file = TextFile::open(file, options.encoding.as_deref())?;
        if !is_json_name(name) {
            return delimited::find_header(&file.table_pieces()?.text, &rules).map(drop);
        }
        let parsed = json::parse(&file, &HashSet::new(), context)?;
        let keys: Vec<&str> = parsed.columns.iter().map(|(key, _)| key.as_str()).collect();
        rules.interpret(&keys, &mut drop).map(drop)
    };
    match check() {
        Ok(()) => Ok(true),
        Err(error) if error.is_about_the_data() => Ok(false),
        Err(error) => Err(error),
    }
}

/// Text with 32-bit offsets, which is what `datasets` calls `string`, unless there is too much.
pub(super) fn narrow_text(values: ArrayRef) -> Result<ArrayRef> {
    match values.as_string_opt::<i64>() {
        Some(text) if text.values().len() < 1 << 31 => Ok(cast(&values, &DataType::Utf8)?),
        _ => Ok(values),
    }
}
