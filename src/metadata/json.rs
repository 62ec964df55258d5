//! JSON Lines, or one JSON array of objects.
//!
//! A text is first read as strict JSON. If that fails it is read again with what people and Python
//! add to JSON mended: comments, trailing commas, `NaN` and `Infinity`. Either way, integers beyond
//! 64 bits become strings. The objects are gathered into columns, which `json_types` gives types.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayBuilder, ArrayRef, LargeStringBuilder};
use indexmap::IndexMap;
use regex::{Captures, Regex};
use serde_json::{Map, Value};

use super::table::{ParsedTable, ValueFormat};
use super::text::composed;
use crate::base::{Error, Result};
use crate::format::json::quote_non_finite;

/// JSON has no NaN or infinity, but Python writes them. They travel as strings that start with this.
const NOT_FINITE: char = '\0';

/// Every column takes room in every row, so keys that are data would fill any memory.
const MAX_COLUMNS: usize = 10_000;

/// Gathers objects into columns. Each value waits for its type as JSON text, which is small.
#[derive(Default)]
pub(crate) struct JsonRecords {
    columns: IndexMap<String, LargeStringBuilder>,
    lines: Vec<u64>,
}

impl JsonRecords {
    pub(crate) fn push(&mut self, record: Map<String, Value>, line: u64) -> Result<()> {
        for (name, value) in record {
            if self.columns.len() == MAX_COLUMNS && !self.columns.contains_key(&name) {
                return Err(Error::invalid(format!(
                    "there are over {MAX_COLUMNS} different keys, such as {name:?}; each would be a column"
                )));
            }
            let column = self.columns.entry(name).or_default();
            // The key is null in the earlier records that lacked it.
            column.append_nulls(self.lines.len() - column.len());
            match value {
                Value::Null => column.append_null(),
                value => column.append_value(value.to_string()),
            }
        }
        self.lines.push(line);
        Ok(())
    }

    fn push_value(&mut self, value: Value, line: u64) -> Result<()> {
        match value {
            Value::Object(record) => self.push(record, line),
            _ => Err(Error::invalid(format!("record {line} is not a JSON object"))),
        }
    }

    pub(super) fn finish(self) -> ParsedTable {
        let mut columns = Vec::new();
        for (name, mut column) in self.columns {
            column.append_nulls(self.lines.len() - column.len());
            columns.push((name, Arc::new(column.finish()) as ArrayRef));
        }
        ParsedTable { format: ValueFormat::Json, columns, lines: self.lines }
    }
}

/// Parses one JSON value, such as a sidecar file holds.
pub(crate) fn parse_document(text: &str) -> Result<Value> {
    let text = &*quote_long_integers(text);
    match serde_json::from_str(text) {
        Ok(value) => Ok(value),
        Err(_) => serde_json::from_str(&to_strict_json(text)).map_err(malformed),
    }
}

pub(super) fn parse(text: &str) -> Result<ParsedTable> {
    let text = &*quote_long_integers(text);
    parse_records(text).or_else(|_| parse_records(&to_strict_json(text)))
}

fn parse_records(text: &str) -> Result<ParsedTable> {
    let mut records = JsonRecords::default();
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let mut line = 1;
    let mut offset = 0;
    while let Some(value) = values.next() {
        let value = value.map_err(malformed)?;
        line += text[offset..values.byte_offset()].matches('\n').count() as u64;
        offset = values.byte_offset();
        if let Value::Array(items) = value {
            // The lines within an array are not known, so its items go by their numbers.
            for (number, item) in (1..).zip(items) {
                records.push_value(item, number)?;
            }
        } else {
            records.push_value(value, line)?;
        }
    }
    if records.lines.is_empty() {
        return Err(Error::invalid("the file is empty"));
    }
    Ok(records.finish())
}

fn malformed(error: serde_json::Error) -> Error {
    Error::invalid(format!("this is not valid JSON: {error}"))
}

/// Removes comments and trailing commas, and quotes `NaN` and `Infinity`. Each line stays where it
/// was.
fn to_strict_json(text: &str) -> Cow<'_, str> {
    // Strings are matched too, so that nothing within one is taken for a token.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#""(?:[^"\\\n]|\\.)*"|//[^\n]*|,(\s*[\]}])"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let text = TOKEN.replace_all(text, |token: &Captures| {
        if let Some(after_comma) = token.get(1) {
            after_comma.as_str().to_owned()
        } else if token[0].starts_with("//") {
            String::new()
        } else {
            token[0].to_owned()
        }
    });
    quote_non_finite(&text, r"\u0000").into_owned().into()
}

/// Puts integers beyond 64 bits in quotes. They are ids, and as floats they would lose digits.
fn quote_long_integers(text: &str) -> Cow<'_, str> {
    static MANY_DIGITS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[0-9]{19}").expect("the pattern is valid"));
    static STRING_OR_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#""(?:[^"\\\n]|\\.)*"|-?[0-9]+([.eE][-+.eE0-9]*)?"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    if !MANY_DIGITS.is_match(text) {
        return text.into();
    }
    STRING_OR_NUMBER.replace_all(text, |token: &Captures| {
        let fits = token[0].parse::<i64>().is_ok() || token[0].parse::<u64>().is_ok();
        let is_integer = !token[0].starts_with('"') && token.get(1).is_none();
        if is_integer && !fits { format!("\"{}\"", &token[0]) } else { token[0].to_owned() }
    })
}

/// The value that [`JsonRecords`] stored as this text.
pub(super) fn stored_value(text: Option<&str>) -> Value {
    match text {
        Some(text) => serde_json::from_str(text).unwrap_or_default(),
        None => Value::Null,
    }
}

/// A string as itself, and anything else as JSON.
pub(super) fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(composed(as_not_finite(text).unwrap_or(text)).into()),
        other => Some(other.to_string()),
    }
}

/// The word `NaN`, `Infinity` or `-Infinity`, if this string stands for it.
pub(super) fn as_not_finite(text: &str) -> Option<&str> {
    match text.strip_prefix(NOT_FINITE)? {
        word @ ("NaN" | "Infinity" | "-Infinity") => Some(word),
        _ => None,
    }
}
