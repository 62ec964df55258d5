//! CSV and TSV, with any separator and whatever stands above the header.
//!
//! The header is the line that looks most like one under any of the separators, which also settles
//! the separator; `headerless` does that for a table whose names the user gives. The quotes are then
//! mended, and the `csv` crate reads the result. Values come out as they were written, and are null
//! where nothing was. Once the header has shown which columns are not declared as text, [`tidied`]
//! trims those and composes their accents.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeStringBuilder};
use csv::{ReaderBuilder, StringRecord};

use super::header::{HeaderMatch, HeaderRules, snake_case};
use super::headerless::{LineShape, Separator};
use super::limits::check_column_count;
use super::numbers::DecimalHint;
use super::table::{ParsedTable, ValueFormat};
use super::text::{composed, with_line_feeds};
use super::text_file::{OPENING_LINES, TextPieces};
use crate::base::{Error, Result};
use crate::storage::Context;

const SEPARATORS: [u8; 4] = *b",;\t|";

pub(super) struct HeaderLine {
    /// How many lines stand above it.
    index: usize,
    separator: u8,
}

/// Text whose quotes the CSV reader will take as its writer meant them.
struct MendedText {
    text: String,
    /// The line on which each record starts.
    record_lines: Vec<u64>,
    /// The record's line and the column of each `""`, which the CSV reader gives as no value.
    empty_quotes: HashSet<(u64, usize)>,
    /// The first line whose last value was several words, if white space separated them.
    first_joined: Option<u64>,
}

pub(super) fn parse(
    mut pieces: TextPieces,
    rules: &HeaderRules,
    context: &Context,
    note: &mut dyn FnMut(String),
) -> Result<ParsedTable> {
    let mut dialect = match rules.given_names() {
        Some(names) => headerless_dialect(&pieces.text, names, rules)?,
        None => header_dialect(&pieces.text, rules, note)?,
    };
    let mut table = TableBuilder::new(rules.given_names(), dialect.separator);
    let mut first_joined = None;
    loop {
        let body = match dialect.mend(&pieces) {
            Ok(body) => body,
            // The quote may close in the next piece.
            Err(_) if pieces.extend()? => continue,
            Err(error) => return Err(error),
        };
        if let (None, Some(line)) = (first_joined, body.first_joined)
            && let Some(last) = rules.given_names().and_then(|names| names.last())
        {
            first_joined = Some(line);
            note(format!("line {line} has more words than columns; {last:?} takes the rest"));
        }
        table.add_records(&body, &pieces, context, note)?;
        dialect.skipped_lines = 0;
        if !pieces.advance()? {
            return Ok(table.finish(note));
        }
    }
}

/// How a file's records are written.
struct Dialect {
    /// How many lines of the piece stand above the table.
    skipped_lines: usize,
    separator: u8,
    /// Set if white space separates the values, and `separator` is to take its place.
    spaced: Option<LineShape>,
}

impl Dialect {
    fn mend(&self, piece: &TextPieces) -> Result<MendedText> {
        let above = piece.text.split_inclusive('\n').take(self.skipped_lines);
        let text = &piece.text[above.map(str::len).sum()..];
        let first_line = piece.first_line + self.skipped_lines as u64;
        let mut body = match self.spaced {
            None => mend_quotes(text, self.separator, first_line)?,
            Some(shape) => {
                let (text, first_joined) = shape.with_commas(text);
                let first_joined = first_joined.map(|index| first_line + index as u64);
                MendedText { first_joined, ..mend_quotes(&text, self.separator, first_line)? }
            }
        };
        // The CSV reader would drop a byte order mark that stands at the start of any piece.
        if piece.first_line > 1 {
            body.text.insert(0, '\n');
        }
        Ok(body)
    }
}

fn header_dialect(
    opening: &str,
    rules: &HeaderRules,
    note: &mut dyn FnMut(String),
) -> Result<Dialect> {
    let HeaderLine { index, separator } = find_header(opening, rules)?;
    let mut above = opening.lines().take(index);
    // Excel reads a first line such as `sep=;` as the separator, so it is not worth a note.
    if above.any(|line| line.contains(char::is_alphanumeric) && !line.starts_with("sep=")) {
        note(format!("the header is on line {}; the lines above it are not read", index + 1));
    }
    Ok(Dialect { skipped_lines: index, separator, spaced: None })
}

/// For a text whose columns have the given `names`.
fn headerless_dialect(opening: &str, names: &[String], rules: &HeaderRules) -> Result<Dialect> {
    // Excel reads a first line such as `sep=;` as the separator.
    let (skipped_lines, text) = match opening.split_once('\n') {
        Some((first, rest)) if first.len() == "sep=;".len() && first.starts_with("sep=") => {
            (1, rest)
        }
        _ => (0, opening),
    };
    if is_blank(text) {
        return Err(Error::invalid("the file is empty"));
    }
    let file_column = rules.first_file_column(names).unwrap_or_default();
    let shape = LineShape { columns: names.len(), file_column };
    Ok(match shape.find_separator(text) {
        Separator::Mark(separator) => Dialect { skipped_lines, separator, spaced: None },
        Separator::Spaces => Dialect { skipped_lines, separator: b',', spaced: Some(shape) },
    })
}

/// Gathers records into columns. The first record is the header, unless the names are given.
struct TableBuilder {
    names: StringRecord,
    are_names_given: bool,
    separator: u8,
    /// One for each name, once the first record is read.
    columns: Vec<LargeStringBuilder>,
    lines: Vec<u64>,
    first_short_line: Option<u64>,
}

impl TableBuilder {
    fn new(given_names: Option<&[String]>, separator: u8) -> Self {
        Self {
            names: StringRecord::from(given_names.unwrap_or_default()),
            are_names_given: given_names.is_some(),
            separator,
            columns: Vec::new(),
            lines: Vec::new(),
            first_short_line: None,
        }
    }

    fn add_records(
        &mut self,
        body: &MendedText,
        piece: &TextPieces,
        context: &Context,
        note: &mut dyn FnMut(String),
    ) -> Result<()> {
        let records = reader(&body.text, self.separator).into_records();
        for (record, &line) in records.zip(&body.record_lines) {
            context.cancel().check()?;
            let record = record.map_err(Error::invalid)?;
            if self.columns.is_empty() {
                if !self.are_names_given {
                    self.names = record.clone();
                }
                let named = self.names.iter().filter(|name| !is_blank(name));
                check_column_count(named.count(), context.limits())?;
                let empty = || LargeStringBuilder::with_capacity(0, 0);
                self.columns.resize_with(self.names.len(), empty);
                if !self.are_names_given {
                    continue;
                }
            }
            if self.are_names_given && self.lines.is_empty() && repeats_names(&record, &self.names)
            {
                note(format!("line {line} is a header, and is not read as a row"));
                continue;
            }
            let line_ends = piece.line_ends.get((line - piece.first_line) as usize..);
            self.add_row(&record, line, body, line_ends.unwrap_or_default())?;
        }
        Ok(())
    }

    /// `line_ends` are those that the file has from this line on.
    fn add_row(
        &mut self,
        record: &StringRecord,
        line: u64,
        body: &MendedText,
        line_ends: &[&str],
    ) -> Result<()> {
        // Spreadsheets pad rows with empty values, and leave rows of nothing else.
        let Some(last) = (0..record.len()).rfind(|index| !is_blank(&record[*index])) else {
            return Ok(());
        };
        if last >= self.names.len() {
            return Err(Error::invalid(format!(
                "line {line} has {} values under {} names; a value that holds {:?} needs quotes",
                last + 1,
                self.names.len(),
                self.separator as char
            )));
        }
        if !self.names.iter().skip(record.len()).all(is_blank) {
            self.first_short_line.get_or_insert(line);
        }
        let mut line_ends = line_ends.iter();
        for (index, column) in self.columns.iter_mut().enumerate() {
            let value = record.get(index).unwrap_or_default();
            if value.is_empty() && !body.empty_quotes.contains(&(line, index)) {
                column.append_null();
            } else if value.contains('\n') {
                column.append_value(with_line_ends(value, &mut line_ends));
            } else {
                column.append_value(value);
            }
        }
        self.lines.push(line);
        Ok(())
    }

    fn finish(self, note: &mut dyn FnMut(String)) -> ParsedTable {
        let Self { names, separator, columns, lines, first_short_line, .. } = self;
        if let Some(line) = first_short_line {
            note(format!(
                "line {line} has fewer values than the header; the missing ones are null"
            ));
        }
        let columns = finish_columns(&names, columns);
        let values = (0..lines.len()).flat_map(|row| {
            columns.iter().map(move |(_, values)| values.as_string::<i64>().value(row).trim())
        });
        let format = ValueFormat::Text(DecimalHint::of(values, separator));
        ParsedTable { format, lines, unit: "line", columns }
    }
}

fn repeats_names(record: &StringRecord, names: &StringRecord) -> bool {
    record.len() >= names.len()
        && names.iter().zip(record).all(|(a, b)| snake_case(a) == snake_case(b))
}

/// A column with neither a name nor a value is padding, and is dropped.
fn finish_columns(
    names: &StringRecord,
    builders: Vec<LargeStringBuilder>,
) -> Vec<(String, ArrayRef)> {
    let mut columns = Vec::new();
    for (name, mut builder) in names.iter().zip(builders) {
        let values = builder.finish();
        if !is_blank(name) || !values.iter().flatten().all(is_blank) {
            columns.push((name.to_owned(), Arc::new(values) as ArrayRef));
        }
    }
    columns
}

/// A value with the next of `line_ends` in place of each `\n`.
fn with_line_ends(value: &str, line_ends: &mut std::slice::Iter<&str>) -> String {
    let mut restored = String::new();
    for (index, line) in value.split('\n').enumerate() {
        if index > 0 {
            restored.push_str(line_ends.next().copied().unwrap_or("\n"));
        }
        restored.push_str(line);
    }
    restored
}

/// A column with its values trimmed, their accents composed, and null for each blank one.
pub(super) fn tidied(values: &ArrayRef) -> ArrayRef {
    let is_tidy = |value: &str| {
        !value.is_empty()
            && value.trim().len() == value.len()
            && !value.contains('\r')
            && composed(value) == value
    };
    if values.as_string::<i64>().iter().flatten().all(is_tidy) {
        return values.clone();
    }
    let values = values.as_string::<i64>();
    let mut tidy = LargeStringBuilder::with_capacity(values.len(), values.values().len());
    for value in values {
        match value.unwrap_or_default().trim() {
            "" => tidy.append_null(),
            value => tidy.append_value(composed(&with_line_feeds(value))),
        }
    }
    Arc::new(tidy.finish())
}

pub(super) fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes())
}

/// The first of the lines that look most like the header, and the separator that makes it so.
pub(super) fn find_header(text: &str, rules: &HeaderRules) -> Result<HeaderLine> {
    let mut best = None;
    let mut best_score = (HeaderMatch::None, 0);
    for (index, line) in text.lines().take(OPENING_LINES).enumerate() {
        for separator in SEPARATORS {
            let names = split_line(line, separator);
            let found = rules.best_match(names.iter());
            // A title such as `File name: labels` has fewer parts than the real header.
            let score = (found, names.iter().filter(|name| !is_blank(name)).count());
            if found != HeaderMatch::None && score > best_score {
                best = Some(HeaderLine { index, separator });
                best_score = score;
            }
        }
        if rules.is_plain() && best_score.1 > 0 {
            break;
        }
    }
    best.ok_or_else(|| no_header(text, rules))
}

/// The error for a text with no header, which shows the names that its first line may hold.
fn no_header(text: &str, rules: &HeaderRules) -> Error {
    let Some(first) = text.lines().find(|line| !is_blank(line)) else {
        return Error::invalid("the file is empty");
    };
    let readings = SEPARATORS.map(|separator| split_line(first, separator));
    let names = readings.into_iter().max_by_key(StringRecord::len).unwrap_or_default();
    rules.no_file_column(&Vec::from_iter(&names))
}

/// The values of a line that may be no record at all, and so is never an error.
pub(super) fn split_line(line: &str, separator: u8) -> StringRecord {
    let line = match mend_quotes(line, separator, 0) {
        Ok(mended) => mended.text,
        Err(_) => line.to_owned(),
    };
    match reader(&line, separator).records().next() {
        Some(Ok(values)) => values,
        _ => StringRecord::new(),
    }
}

/// Makes the quotes mean to the CSV reader what they meant to the writer.
fn mend_quotes(text: &str, separator: u8, first_line: u64) -> Result<MendedText> {
    let mut mended = String::with_capacity(text.len());
    let mut record_lines = Vec::new();
    let mut empty_quotes = HashSet::new();
    let mut column = 0;
    let mut line = first_line;
    let mut starts_record = true;
    let mut rest = text;
    while !rest.is_empty() {
        // The CSV reader gives no record for an empty line.
        if starts_record && !rest.starts_with('\n') {
            record_lines.push(line);
        }
        let Some(length) = mend_value(rest, separator, &mut mended) else {
            return Err(Error::invalid(format!("the quote on line {line} is never closed")));
        };
        column = if starts_record { 0 } else { column + 1 };
        if rest[..length].trim_matches(' ') == "\"\""
            && let Some(record_line) = record_lines.last()
        {
            empty_quotes.insert((*record_line, column));
        }
        // The separator or the line end after the value is copied as it is.
        let (taken, after) = rest.split_at((length + 1).min(rest.len()));
        mended.push_str(&taken[length..]);
        line += taken.matches('\n').count() as u64;
        starts_record = taken.ends_with('\n');
        rest = after;
    }
    Ok(MendedText { text: mended, record_lines, empty_quotes, first_joined: None })
}

/// Appends the first value of `text` to `mended`, and gives the length that it has in `text`.
///
/// Spaces around a quoted value go. A value that only starts with a quote, such as
/// `"Hello" she said`, keeps it. A quote that is never closed would swallow rows, and gives `None`.
fn mend_value(text: &str, separator: u8, mended: &mut String) -> Option<usize> {
    let ends = [separator as char, '\n'];
    let unquoted = &text[..text.find(ends).unwrap_or(text.len())];
    let Some(inner) = text.trim_start_matches(' ').strip_prefix('"') else {
        mended.push_str(unquoted);
        return Some(unquoted.len());
    };
    let close = closing_quote(inner)?;
    let after = inner[close + 1..].trim_start_matches(' ');
    if after.is_empty() || after.starts_with(ends) {
        mended.extend(["\"", &inner[..=close]]);
        return Some(text.len() - after.len());
    }
    // A quote on a later line that ends no value is another value's opening quote.
    if inner[..close].contains('\n') {
        return None;
    }
    mended.extend(["\"", &unquoted.replace('"', "\"\""), "\""]);
    Some(unquoted.len())
}

/// The offset of the first quote that is not doubled.
pub(super) fn closing_quote(text: &str) -> Option<usize> {
    let mut from = 0;
    loop {
        let quote = from + text[from..].find('"')?;
        if !text[quote + 1..].starts_with('"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}
