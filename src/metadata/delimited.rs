//! CSV and TSV, with any separator and whatever stands above the header.

use arrow::array::{Array, ArrayRef, AsArray, LargeStringBuilder};
use csv::{ReaderBuilder, StringRecord};

use super::header::{likelihood, no_file_column};
use super::numbers::Marks;
use super::options::MetadataOptions;
use super::table::{Parsed, Spelling};
use super::text::composed;
use crate::base::{Error, Result};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may stand.
const HEADER_SEARCH_LINES: usize = 100;

pub(super) fn parse(
    text: &str,
    options: &MetadataOptions,
    note: &mut dyn FnMut(String),
) -> Result<Parsed> {
    let (header_line, separator) = find_header(text, options)?;
    let above: Vec<&str> = text.split_inclusive('\n').take(header_line).collect();
    let says_something =
        |line: &&str| line.contains(char::is_alphanumeric) && !line.starts_with("sep=");
    if above.iter().any(says_something) {
        note(format!("the header is on line {}; the lines above it are not read", header_line + 1));
    }
    let body = &text[above.iter().map(|line| line.len()).sum()..];
    let (body, starts) = tidy_quotes(body, separator, header_line as u64 + 1)?;

    let mut records = reader(&body, separator).into_records();
    let names = records.next().transpose().map_err(Error::invalid)?.unwrap_or_default();
    let mut columns: Vec<_> = names.iter().map(|_| LargeStringBuilder::new()).collect();
    let (mut lines, mut short_line) = (Vec::new(), None);
    for (record, line) in records.zip(starts.into_iter().skip(1)) {
        let record = record.map_err(Error::invalid)?;
        let filled = record.iter().enumerate().filter(|(_, value)| !value.trim().is_empty());
        let Some((last, _)) = filled.last() else { continue };
        if last >= names.len() {
            return Err(Error::invalid(format!(
                "line {line} has {} values under {} names; a value that holds {:?} needs quotes",
                last + 1,
                names.len(),
                separator as char
            )));
        }
        if names.iter().skip(record.len()).any(|name| !name.trim().is_empty()) {
            short_line.get_or_insert(line);
        }
        for (place, column) in columns.iter_mut().enumerate() {
            let value = record.get(place).map(str::trim).filter(|value| !value.is_empty());
            column.append_option(value.map(composed));
        }
        lines.push(line);
    }
    if let Some(line) = short_line {
        note(format!("line {line} has fewer values than the header; the missing ones are null"));
    }
    let columns = names.iter().zip(columns).map(|(name, mut values)| (name, values.finish()));
    let columns = columns
        .filter(|(name, values)| !name.trim().is_empty() || values.null_count() < values.len())
        .map(|(name, values)| (name.to_owned(), std::sync::Arc::new(values) as _));
    let columns: Vec<(String, ArrayRef)> = columns.collect();
    let values = (0..lines.len()).flat_map(|row| {
        columns.iter().map(move |(_, values)| values.as_string::<i64>().value(row))
    });
    let spelling = Spelling::Text(Marks::of(values, separator == b';'));
    Ok(Parsed { spelling, lines, columns })
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes())
}

/// The line, from 0, that most looks like the header, and the separator that makes it so.
fn find_header(text: &str, options: &MetadataOptions) -> Result<(usize, u8)> {
    let split = |line: &str, separator| -> StringRecord {
        let line = tidy_quotes(line, separator, 0).map_or_else(|_| line.into(), |tidy| tidy.0);
        reader(&line, separator).records().next().and_then(Result::ok).unwrap_or_default()
    };
    let mut best = None;
    for (place, line) in text.lines().take(HEADER_SEARCH_LINES).enumerate() {
        for separator in SEPARATORS {
            let names = split(line, separator);
            // A title such as `File name: labels` has fewer parts than the real header.
            let filled = names.iter().filter(|name| !name.trim().is_empty()).count();
            let score = (likelihood(names.iter(), options), filled);
            if score.0 > 0 && best.is_none_or(|(top, _, _)| score > top) {
                best = Some((score, place, separator));
            }
        }
    }
    if let Some((_, place, separator)) = best {
        return Ok((place, separator));
    }
    let first = text.lines().find(|line| !line.trim().is_empty());
    let first = first.ok_or_else(|| Error::invalid("the file is empty"))?;
    let names = SEPARATORS.map(|separator| split(first, separator));
    Err(no_file_column(names.iter().max_by_key(|names| names.len()).into_iter().flatten()))
}

/// Makes the quotes mean to the CSV reader what they meant to the writer, and gives the line on
/// which each record starts.
///
/// Spaces before an opening quote go. A value that only starts with a quote, such as
/// `"Hello" she said`, keeps it. A quote that is never closed would swallow rows, so it is refused.
fn tidy_quotes(text: &str, separator: u8, first_line: u64) -> Result<(String, Vec<u64>)> {
    let ends = [separator as char, '\n'];
    let (mut tidy, mut starts) = (String::with_capacity(text.len()), Vec::new());
    let (mut rest, mut line, mut starts_record) = (text, first_line, true);
    while !rest.is_empty() {
        if starts_record && !rest.starts_with('\n') {
            starts.push(line);
        }
        let mut length = rest.find(ends).unwrap_or(rest.len());
        if let Some(inner) = rest.trim_start_matches(' ').strip_prefix('"') {
            let unclosed = || Error::invalid(format!("the quote on line {line} is never closed"));
            let close = closing_quote(inner).ok_or_else(unclosed)?;
            let after = inner[close + 1..].trim_start_matches(' ');
            if after.is_empty() || after.starts_with(ends) {
                tidy.extend(["\"", &inner[..=close]]);
                length = rest.len() - after.len();
            } else if inner[..close].contains('\n') {
                return Err(unclosed());
            } else {
                tidy.extend(["\"", &rest[..length].replace('"', "\"\""), "\""]);
            }
        } else {
            tidy.push_str(&rest[..length]);
        }
        let (taken, after) = rest.split_at((length + 1).min(rest.len()));
        tidy.push_str(&taken[length..]);
        line += taken.matches('\n').count() as u64;
        (rest, starts_record) = (after, taken.ends_with('\n'));
    }
    Ok((tidy, starts))
}

/// Where the first quote that is not doubled stands.
fn closing_quote(text: &str) -> Option<usize> {
    let mut from = 0;
    loop {
        let quote = from + text[from..].find('"')?;
        if !text[quote + 1..].starts_with('"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}
