//! CSV and TSV, with any separator and whatever stands above the header.
//!
//! The header is the line that looks most like one under any of the separators, which also settles
//! the separator; `headerless` does that for a table whose names the user gives. The quotes below it are then mended, and the `csv` crate reads the result. Values
//! come out as they were written, and are null where nothing was. Once the header has shown which
//! columns are not declared as text, [`tidied`] trims those and composes their accents.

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
use crate::base::{Error, Result};
use crate::storage::Context;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may stand.
const HEADER_SEARCH_LINES: usize = 100;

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
}

/// `line_ends` are those that the file had in place of each `\n` of `text`.
pub(super) fn parse(
    text: &str,
    line_ends: &[&str],
    rules: &HeaderRules,
    context: &Context,
    note: &mut dyn FnMut(String),
) -> Result<ParsedTable> {
    if let Some(names) = rules.given_names() {
        return parse_headerless(text, line_ends, names, rules, context, note);
    }
    let HeaderLine { index, separator } = find_header(text, rules)?;
    let above: Vec<&str> = text.split_inclusive('\n').take(index).collect();
    // Excel reads a first line such as `sep=;` as the separator, so it is not worth a note.
    if above.iter().any(|line| line.contains(char::is_alphanumeric) && !line.starts_with("sep=")) {
        note(format!("the header is on line {}; the lines above it are not read", index + 1));
    }
    let body = &text[above.iter().map(|line| line.len()).sum()..];
    let body = mend_quotes(body, separator, index as u64 + 1)?;
    read_records(&body, None, separator, line_ends, context, note)
}

/// Reads a text whose columns have the given `names`.
fn parse_headerless(
    text: &str,
    line_ends: &[&str],
    names: &[String],
    rules: &HeaderRules,
    context: &Context,
    note: &mut dyn FnMut(String),
) -> Result<ParsedTable> {
    // Excel reads a first line such as `sep=;` as the separator.
    let text = match text.find('\n') {
        Some(end) if end == "sep=;".len() && text.starts_with("sep=") => &text[end..],
        _ => text,
    };
    if is_blank(text) {
        return Err(Error::invalid("the file is empty"));
    }
    let file_column = rules.first_file_column(names).unwrap_or_default();
    let shape = LineShape { columns: names.len(), file_column };
    let (body, separator) = match shape.find_separator(text) {
        Separator::Mark(separator) => (mend_quotes(text, separator, 1)?, separator),
        Separator::Spaces => {
            let (text, first_joined) = shape.with_commas(text);
            if let (Some(index), Some(last)) = (first_joined, names.last()) {
                let line = index + 1;
                note(format!("line {line} has more words than columns; {last:?} takes the rest"));
            }
            (mend_quotes(&text, b',', 1)?, b',')
        }
    };
    read_records(&body, Some(names), separator, line_ends, context, note)
}

/// Reads a text that starts with its header, unless the names are given.
fn read_records(
    body: &MendedText,
    given_names: Option<&[String]>,
    separator: u8,
    line_ends: &[&str],
    context: &Context,
    note: &mut dyn FnMut(String),
) -> Result<ParsedTable> {
    let mut records = reader(&body.text, separator).into_records().zip(&body.record_lines);
    let names = match given_names {
        Some(names) => StringRecord::from(names),
        None => match records.next() {
            Some((names, _)) => names.map_err(Error::invalid)?,
            None => StringRecord::new(),
        },
    };
    check_column_count(names.iter().filter(|name| !is_blank(name)).count(), context.limits())?;
    let mut builders: Vec<_> =
        names.iter().map(|_| LargeStringBuilder::with_capacity(0, 0)).collect();
    let mut lines = Vec::new();
    let mut first_short_line = None;
    for (record, &line) in records {
        context.cancel().check()?;
        let record = record.map_err(Error::invalid)?;
        // Spreadsheets pad rows with empty values, and leave rows of nothing else.
        let Some(last) = (0..record.len()).rfind(|index| !is_blank(&record[*index])) else {
            continue;
        };
        if given_names.is_some() && lines.is_empty() && repeats_names(&record, &names) {
            note(format!("line {line} is a header, and is not read as a row"));
            continue;
        }
        if last >= names.len() {
            return Err(Error::invalid(format!(
                "line {line} has {} values under {} names; a value that holds {:?} needs quotes",
                last + 1,
                names.len(),
                separator as char
            )));
        }
        if !names.iter().skip(record.len()).all(is_blank) {
            first_short_line.get_or_insert(line);
        }
        let mut line_ends = line_ends.get(line as usize - 1..).unwrap_or_default().iter();
        for (index, builder) in builders.iter_mut().enumerate() {
            let value = record.get(index).unwrap_or_default();
            if value.is_empty() && !body.empty_quotes.contains(&(line, index)) {
                builder.append_null();
            } else if value.contains('\n') {
                builder.append_value(with_line_ends(value, &mut line_ends));
            } else {
                builder.append_value(value);
            }
        }
        lines.push(line);
    }
    if let Some(line) = first_short_line {
        note(format!("line {line} has fewer values than the header; the missing ones are null"));
    }
    let columns = finish_columns(&names, builders);
    let values = (0..lines.len()).flat_map(|row| {
        columns.iter().map(move |(_, values)| values.as_string::<i64>().value(row).trim())
    });
    let format = ValueFormat::Text(DecimalHint::of(values, separator));
    Ok(ParsedTable { format, lines, columns })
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
    for (index, line) in text.lines().take(HEADER_SEARCH_LINES).enumerate() {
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
    Ok(MendedText { text: mended, record_lines, empty_quotes })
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
