//! JSON Lines, or one JSON array of objects.
//!
//! A text is first read as strict JSON. If that fails it is read again with what people and Python
//! add to JSON mended: comments, trailing commas, `NaN` and `Infinity`. Either way, integers beyond
//! 64 bits become strings. The objects are gathered into columns, which `json_types` gives types.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, LargeStringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use indexmap::IndexMap;
use regex::{Captures, Match, Regex};
use serde::de::{Deserializer as _, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::json_array;
use super::limits::check_count;
use super::table::{ParsedTable, ValueFormat};
use super::text::composed;
use super::text_file::TextFile;
use crate::base::{Error, ErrorKind, Result};
use crate::format::json::{is_json, quote_non_finite};
use crate::storage::Context;

/// JSON has no NaN or infinity, but Python writes them. They travel as strings that start with this.
const NOT_FINITE: char = '\0';

/// Gathers objects into columns. Each value waits for its type as JSON text, which is small.
#[derive(Default)]
pub(crate) struct JsonRecords {
    columns: IndexMap<String, GivenValues>,
    lines: Vec<u64>,
    /// Whether the last record was an item of an array, and so goes by its number.
    is_numbered: bool,
}

/// The values of one key. The records that lack it take no room until all have been read.
#[derive(Default)]
struct GivenValues {
    text: String,
    /// The row of each value.
    rows: Vec<u32>,
    /// The length of each value.
    lens: Vec<u32>,
}

impl GivenValues {
    fn into_column(self, rows: usize) -> ArrayRef {
        let mut lens = vec![0; rows];
        for (row, len) in self.rows.into_iter().zip(self.lens) {
            lens[row as usize] = len;
        }
        // No JSON is empty.
        let nulls = NullBuffer::from_iter(lens.iter().map(|len| *len > 0));
        let offsets = OffsetBuffer::from_lengths(lens.into_iter().map(|len| len as usize));
        Arc::new(LargeStringArray::new(offsets, self.text.into_bytes().into(), Some(nulls)))
    }
}

impl JsonRecords {
    pub(crate) fn push(
        &mut self,
        record: Map<String, Value>,
        line: u64,
        context: &Context,
    ) -> Result<()> {
        context.cancel().check()?;
        for (name, value) in record {
            let column = self.columns.entry(name).or_default();
            if !value.is_null() {
                let text = value.to_string();
                let (Ok(row), Ok(len)) = (self.lines.len().try_into(), text.len().try_into())
                else {
                    return Err(Error::unsupported(format!("record {line} is too large")));
                };
                column.text.push_str(&text);
                column.rows.push(row);
                column.lens.push(len);
            }
        }
        self.lines.push(line);
        check_count(self.columns.len(), "different keys", context.limits())
    }

    fn push_value(&mut self, value: Value, line: u64, context: &Context) -> Result<()> {
        match value {
            Value::Object(record) => self.push(record, line, context),
            _ => Err(Error::invalid(format!("record {line} is not a JSON object"))),
        }
    }

    pub(super) fn finish(self) -> ParsedTable {
        let mut columns = Vec::new();
        for (name, values) in self.columns {
            columns.push((name, values.into_column(self.lines.len())));
        }
        let unit = if self.is_numbered { "record" } else { "line" };
        ParsedTable { format: ValueFormat::Json, columns, lines: self.lines, unit }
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

/// The values of `text_keys` become strings that keep their spelling.
pub(super) fn parse(
    file: &TextFile,
    text_keys: &HashSet<String>,
    context: &Context,
) -> Result<ParsedTable> {
    let may_be_mended =
        |error: &Error| error.is_about_the_data() && error.kind() != ErrorKind::Limit;
    let parse = |cut| match parse_pieces(file, cut, text_keys, Syntax::Strict, context) {
        Err(error) if may_be_mended(&error) => {
            parse_pieces(file, cut, text_keys, Syntax::Mended, context)
        }
        outcome => outcome,
    };
    // A cut may fall within a value, and the parser's errors count lines within one piece.
    for cut in [Cut::BetweenItems, Cut::BetweenLines] {
        match parse(cut) {
            Err(error) if may_be_mended(&error) => {}
            outcome => return outcome,
        }
    }
    parse(Cut::Nowhere)
}

#[derive(Clone, Copy)]
enum Syntax {
    Strict,
    Mended,
}

/// Where a file's text is cut into the pieces that are parsed.
#[derive(Clone, Copy)]
enum Cut {
    BetweenItems,
    BetweenLines,
    Nowhere,
}

fn parse_pieces(
    file: &TextFile,
    cut: Cut,
    text_keys: &HashSet<String>,
    syntax: Syntax,
    context: &Context,
) -> Result<ParsedTable> {
    let mut records = JsonRecords::default();
    let mut add = |piece: &str, first_line: u64| {
        let mut text = Cow::from(piece);
        if !text_keys.is_empty() {
            text = quote_values(&text, |key| text_keys.contains(key)).into();
        }
        let text = quote_long_integers(&text);
        let text = match syntax {
            Syntax::Strict => Cow::from(&*text),
            Syntax::Mended => to_strict_json(&text),
        };
        add_records(&text, first_line, &mut records, context)
    };
    match cut {
        Cut::BetweenItems => json_array::for_each_piece(file, |piece| add(piece, 1))?,
        Cut::BetweenLines => {
            let mut pieces = file.table_pieces()?;
            add(&pieces.text, pieces.first_line)?;
            while pieces.advance()? {
                add(&pieces.text, pieces.first_line)?;
            }
        }
        Cut::Nowhere => add(&file.whole_table()?.text, 1)?,
    }
    if records.lines.is_empty() {
        return Err(Error::invalid("the file is empty"));
    }
    Ok(records.finish())
}

fn add_records(
    text: &str,
    mut line: u64,
    records: &mut JsonRecords,
    context: &Context,
) -> Result<()> {
    let mut parser = serde_json::Deserializer::from_str(text);
    if text.trim_start_matches([' ', '\t', '\n']).starts_with('[') {
        records.is_numbered = true;
        let mut items = ArrayItems { records, context, fault: None };
        let outcome = parser.deserialize_seq(&mut items);
        items.fault.map_or(outcome.map_err(malformed), Err)?;
    }
    let mut values = parser.into_iter::<Value>();
    let mut offset = 0;
    while let Some(value) = values.next() {
        let value = value.map_err(malformed)?;
        line += text[offset..values.byte_offset()].matches('\n').count() as u64;
        offset = values.byte_offset();
        records.is_numbered = value.is_array();
        if let Value::Array(items) = value {
            // The lines within an array are not known, so its items go by their numbers.
            for (number, item) in (1..).zip(items) {
                records.push_value(item, number, context)?;
            }
        } else {
            records.push_value(value, line, context)?;
        }
    }
    Ok(())
}

/// Takes the records of an array one by one, since as a whole it is many times as large as its text.
struct ArrayItems<'a> {
    records: &'a mut JsonRecords,
    context: &'a Context,
    /// Why it stopped before the array's end.
    fault: Option<Error>,
}

impl<'de> Visitor<'de> for &mut ArrayItems<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<(), A::Error> {
        // The array may go on from an earlier piece.
        let mut number = self.records.lines.len() as u64;
        while self.fault.is_none()
            && let Some(item) = items.next_element()?
        {
            number += 1;
            self.fault = self.records.push_value(item, number, self.context).err();
        }
        Ok(())
    }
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

/// Makes a string of each record's value under the keys that `is_text` picks, so that `1.10` keeps
/// its spelling. Nulls stay, and so does each line. The text must be known to parse.
pub(crate) fn quote_values(text: &str, is_text: impl Fn(&str) -> bool) -> String {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#""(?:[^"\\\n]|\\.)*"|//[^\n]*|[\[\]{}:]|[-+.0-9A-Za-z]+"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let mut tokens = TOKEN.find_iter(text).filter(|token| !token.as_str().starts_with("//"));
    let is_wanted = |key: &str| matches!(serde_json::from_str::<String>(key), Ok(k) if is_text(&k));
    let mut quoted = String::new();
    let mut copied = 0;
    let mut open_objects = 0;
    let mut previous = "";
    while let Some(token) = tokens.next() {
        match token.as_str() {
            "{" => open_objects += 1,
            "}" => open_objects -= 1,
            ":" if open_objects == 1 && is_wanted(previous) => {
                let span = next_value(&mut tokens).unwrap_or(token.end()..token.end());
                let value = &text[span.clone()];
                if !value.starts_with('"') && value != "null" {
                    quoted.push_str(&text[copied..span.start]);
                    quoted.push_str(&Value::from(value).to_string());
                    quoted.extend(value.matches('\n'));
                    copied = span.end;
                }
            }
            _ => {}
        }
        previous = token.as_str();
    }
    quoted + &text[copied..]
}

/// Takes the tokens of one value, and gives where it lies.
fn next_value<'a>(tokens: &mut impl Iterator<Item = Match<'a>>) -> Option<Range<usize>> {
    let mut token = tokens.next()?;
    let start = token.start();
    let mut depth = 0;
    loop {
        match token.as_str() {
            "{" | "[" => depth += 1,
            "}" | "]" => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            return Some(start..token.end());
        }
        token = tokens.next()?;
    }
}

/// The JSON for a value of a CSV file: itself if it is JSON, and else a string. What starts as a
/// list or an object must be one.
pub(super) fn from_plain_text(text: &str) -> Option<String> {
    if is_json(text) {
        return Some(text.to_owned());
    }
    if text.starts_with(['[', '{']) { None } else { Some(Value::from(text).to_string()) }
}

/// The value that [`JsonRecords`] stored as this text.
pub(super) fn stored_value(text: Option<&str>) -> Value {
    match text {
        Some(text) => serde_json::from_str(text).unwrap_or_default(),
        None => Value::Null,
    }
}

/// Whether [`JsonRecords`] stored a string as this text, and one that cannot stand for `NaN`.
pub(super) fn is_stored_string(text: &str) -> bool {
    text.starts_with('"') && !text.starts_with(r#""\u0000"#)
}

/// A string with its accents composed, and anything else as JSON.
pub(super) fn as_text(value: &Value) -> Option<String> {
    let text = as_exact_text(value)?;
    Some(if value.is_string() { composed(&text).into() } else { text })
}

/// A string as itself, and anything else as JSON.
pub(super) fn as_exact_text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(as_not_finite(text).unwrap_or(text).into()),
        other => Some(to_python_json(other)),
    }
}

/// JSON with the bare words `NaN` and `Infinity`, as Python writes them.
pub(super) fn to_python_json(value: &Value) -> String {
    // Other strings are matched too, so that a quote within one starts no match.
    static STRING: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#""\\u0000(NaN|-?Infinity)"|("(?:[^"\\]|\\.)*")"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let text = value.to_string();
    if text.contains(r"\u0000") { STRING.replace_all(&text, "${1}${2}").into() } else { text }
}

/// The word `NaN`, `Infinity` or `-Infinity`, if this string stands for it.
pub(super) fn as_not_finite(text: &str) -> Option<&str> {
    match text.strip_prefix(NOT_FINITE)? {
        word @ ("NaN" | "Infinity" | "-Infinity") => Some(word),
        _ => None,
    }
}
