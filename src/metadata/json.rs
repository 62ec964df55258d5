//! JSON Lines, or one JSON array of objects, and the Arrow types of their values.

use std::sync::{Arc, LazyLock};

use arrow::array::{
    ArrayBuilder, ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray,
    LargeStringBuilder, ListArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::Field;
use indexmap::{IndexMap, IndexSet};
use regex::{Captures, Regex};
use serde_json::{Map, Value};

use super::infer::whole_floats;
use super::numbers::{self, Decimal, Number};
use super::table::{Parsed, Spelling, narrow_text};
use super::text::composed;
use crate::base::{Error, Result};

/// JSON has no NaN or infinity, but Python writes them. They travel as text after this mark.
const NOT_FINITE: char = '\0';

/// Every column takes room in every row, so keys that are data would fill any memory.
const MAX_COLUMNS: usize = 10_000;
/// What is nested deeper stays JSON text. Readers of Arrow and Parquet give up at about twice this.
const MAX_LEVELS: usize = 24;

/// Gathers objects into columns. Each value waits as JSON text, which is small, for its type.
#[derive(Default)]
pub(crate) struct Records {
    columns: IndexMap<String, LargeStringBuilder>,
    lines: Vec<u64>,
}

impl Records {
    pub(crate) fn push(&mut self, record: Map<String, Value>, line: u64) -> Result<()> {
        for (name, value) in record {
            if self.columns.len() == MAX_COLUMNS && !self.columns.contains_key(&name) {
                return Err(Error::invalid(format!(
                    "there are over {MAX_COLUMNS} different keys, such as {name:?}; each would be a column"
                )));
            }
            let column = self.columns.entry(name).or_default();
            column.append_nulls(self.lines.len() - column.len());
            column.append_option((!value.is_null()).then(|| value.to_string()));
        }
        self.lines.push(line);
        Ok(())
    }

    pub(super) fn finish(self) -> Parsed {
        let rows = self.lines.len();
        let columns = self.columns.into_iter().map(|(name, mut column)| {
            column.append_nulls(rows - column.len());
            (name, Arc::new(column.finish()) as ArrayRef)
        });
        Parsed { spelling: Spelling::Json, columns: columns.collect(), lines: self.lines }
    }
}

/// Strict JSON, with comments and trailing commas blanked and each line where it was.
fn strict(text: &str) -> std::borrow::Cow<'_, str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#""(?:[^"\\\n]|\\.)*"|//[^\n]*|(NaN|-?Infinity)|,(\s*[\]}])"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    TOKEN.replace_all(text, |token: &Captures| match (token.get(1), token.get(2)) {
        (Some(word), _) => format!("\"\\u0000{}\"", word.as_str()),
        (_, Some(closer)) => closer.as_str().to_owned(),
        _ if token[0].starts_with('/') => String::new(),
        _ => token[0].to_owned(),
    })
}

/// Whole numbers beyond 64 bits in quotes. They are ids, and as floats they would lose digits.
fn with_long_numbers_quoted(text: &str) -> std::borrow::Cow<'_, str> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"[0-9]{19}", r#""(?:[^"\\\n]|\\.)*"|-?[0-9]+([.eE][-+.eE0-9]*)?"#]
            .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let [long, token] = &*PATTERNS;
    if !long.is_match(text) {
        return text.into();
    }
    token.replace_all(text, |token: &Captures| {
        let fits = token[0].parse::<i64>().is_ok() || token[0].parse::<u64>().is_ok();
        let is_whole = !token[0].starts_with('"') && token.get(1).is_none();
        if is_whole && !fits { format!("\"{}\"", &token[0]) } else { token[0].to_owned() }
    })
}

fn malformed(error: serde_json::Error) -> Error {
    Error::invalid(format!("this is not valid JSON: {error}"))
}

/// One JSON value, as a sidecar file holds.
pub(crate) fn document(text: &str) -> Result<Value> {
    let text = &*with_long_numbers_quoted(text);
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&strict(text))).map_err(malformed)
}

pub(super) fn parse(text: &str) -> Result<Parsed> {
    let text = &*with_long_numbers_quoted(text);
    records(text).or_else(|_| records(&strict(text)))
}

fn records(text: &str) -> Result<Parsed> {
    let mut records = Records::default();
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut line, mut counted) = (1, 0);
    while let Some(value) = values.next() {
        let value = value.map_err(malformed)?;
        line += text[counted..values.byte_offset()].matches('\n').count() as u64;
        counted = values.byte_offset();
        let items = match value {
            Value::Array(items) => (1..).zip(items).collect(),
            other => vec![(line, other)],
        };
        for (line, item) in items {
            let Value::Object(record) = item else {
                return Err(Error::invalid(format!("record {line} is not a JSON object")));
            };
            records.push(record, line)?;
        }
    }
    if records.lines.is_empty() {
        Err(Error::invalid("the file is empty"))
    } else {
        Ok(records.finish())
    }
}

/// The value that [`Records`] put away.
pub(super) fn value(stored: Option<&str>) -> Value {
    stored.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// A string as itself, anything else as JSON.
pub(super) fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(composed(not_finite(text).unwrap_or(text)).into()),
        other => Some(other.to_string()),
    }
}

fn not_finite(text: &str) -> Option<&str> {
    text.strip_prefix(NOT_FINITE).filter(|word| matches!(*word, "NaN" | "Infinity" | "-Infinity"))
}

fn number(value: &Value) -> Option<Number> {
    match value {
        Value::String(text) => not_finite(text)?.parse().ok().map(Number::Real),
        _ if value.is_f64() => value.as_f64().map(Number::Real),
        _ => value.as_i64().map(Number::Whole),
    }
}

/// The values as one Arrow array. Those with no type in common become text, and `note` hears of it.
pub(super) fn typed(
    name: &str,
    values: &[&Value],
    note: &mut dyn FnMut(String),
) -> Result<ArrayRef> {
    typed_within(MAX_LEVELS, name, values, note)
}

fn typed_within(
    levels: usize,
    name: &str,
    values: &[&Value],
    note: &mut dyn FnMut(String),
) -> Result<ArrayRef> {
    let filled = || values.iter().copied().filter(|value| !value.is_null());
    let all = |fits: fn(&Value) -> bool| filled().next().is_some() && filled().all(fits);
    let nulls = Some(NullBuffer::from_iter(values.iter().map(|value| !value.is_null())));
    if all(Value::is_boolean) {
        return Ok(Arc::new(BooleanArray::from_iter(values.iter().map(|value| value.as_bool()))));
    }
    if all(Value::is_i64) {
        return Ok(Arc::new(Int64Array::from_iter(values.iter().map(|value| value.as_i64()))));
    }
    if all(|value| number(value).and_then(Number::real).is_some()) {
        if all(|value| number(value).and_then(Number::whole).is_some()) {
            note(format!("column {name:?}: {}", whole_floats(name)));
        }
        let reals = values.iter().map(|value| number(value).and_then(Number::real));
        return Ok(Arc::new(Float64Array::from_iter(reals)));
    }
    if levels > 0 && all(Value::is_array) {
        let lengths = values.iter().map(|value| value.as_array().map_or(0, Vec::len));
        let items: Vec<&Value> = filled().filter_map(Value::as_array).flatten().collect();
        let items = typed_within(levels - 1, &format!("{name}[]"), &items, &mut |_| {})?;
        let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        return Ok(Arc::new(ListArray::try_new(
            field,
            OffsetBuffer::from_lengths(lengths),
            items,
            nulls,
        )?));
    }
    let keys: IndexSet<&String> =
        filled().filter_map(Value::as_object).flat_map(Map::keys).collect();
    // Objects whose keys are data, and not field names, would make a struct without end.
    if levels > 0 && all(Value::is_object) && (1..=1000).contains(&keys.len()) {
        let (mut fields, mut members) = (Vec::new(), Vec::new());
        for key in keys {
            let member: Vec<&Value> = values.iter().map(|value| &value[key]).collect();
            let member = typed_within(levels - 1, &format!("{name}.{key}"), &member, &mut |_| {})?;
            fields.push(Field::new(key, member.data_type().clone(), true));
            members.push(member);
        }
        return Ok(Arc::new(StructArray::try_new(fields.into(), members, nulls)?));
    }
    let texts = || filled().filter_map(Value::as_str);
    let is_number = |text| !numbers::is_id(text) && numbers::parse(text, Decimal::Point).is_some();
    if let Some(odd) = filled().find(|value| !value.is_string()) {
        let odd = odd.to_string();
        note(format!(
            "column {name:?}: values such as {odd:.60} have no one type, so all are text"
        ));
    } else if let Some(first) = texts().next().filter(|_| texts().all(is_number)) {
        let fix = format!("--column {name}=int or =float changes that");
        note(format!("column {name:?}: numbers in quotes, such as {first:?}, stay text; {fix}"));
    } else if let Some(odd) = texts().find(|text| text.trim() != *text || text.contains('\u{a0}')) {
        note(format!("column {name:?}: the outer or no-break spaces of {odd:.60?} are kept"));
    }
    narrow_text(Arc::new(LargeStringArray::from_iter(values.iter().map(|value| as_text(value)))))
}
