//! The JSON of metadata files.
//!
//! Attributes are the user's own, and may hold what a [`Value`] would change: a bare `NaN`, or an
//! integer of more than 64 bits. Version 3 keeps them in the same file as the rest, so an object is
//! taken apart into the text of its members, and put together from it.

use indexmap::IndexMap;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Deserializer, Value, json};

use crate::base::{Error, Result};
use crate::format::json::quote_non_finite;

/// The members of an object, each as its JSON text.
pub(super) type Members<'a> = IndexMap<String, &'a str>;

/// Reads JSON as Python writes it: a bare `NaN` or `Infinity` becomes a string.
pub(in crate::format) fn parse_json(text: &[u8], what: &str) -> Result<Value> {
    parse_as(text, what)
}

fn parse_as<T: DeserializeOwned>(text: &[u8], what: &str) -> Result<T> {
    let why = match serde_json::from_slice(text) {
        Ok(json) => return Ok(json),
        Err(why) => why,
    };
    if let Ok(text) = str::from_utf8(text)
        && let Ok(json) = serde_json::from_str(&quote_non_finite(text, ""))
    {
        return Ok(json);
    }
    let fault = if why.is_eof() { "cut short" } else { "damaged" };
    Err(Error::corrupt(format!("the JSON of {what} is {fault}: {why}")))
}

/// Takes an object apart. Of two members with one name, the last wins.
pub(super) fn split_object<'a>(text: &'a [u8], what: &str) -> Result<Members<'a>> {
    parse_as::<IgnoredAny>(text, what)?;
    let members = str::from_utf8(text).ok().and_then(members_of);
    members.ok_or_else(|| Error::corrupt(format!("the JSON of {what} is not an object")))
}

/// `text` is known to be JSON, so only its strings and brackets need to be followed.
fn members_of(text: &str) -> Option<Members<'_>> {
    let mut rest = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let mut members = Members::new();
    while !rest.is_empty() {
        let mut names = Deserializer::from_str(rest).into_iter::<String>();
        let name = names.next()?.ok()?;
        rest = rest[names.byte_offset()..].trim_start().strip_prefix(':')?;
        let (value, after) = rest.split_at(value_len(rest));
        members.insert(name, value.trim());
        rest = after.strip_prefix(',').unwrap_or(after);
    }
    Some(members)
}

/// How far it is to the first comma outside of strings and brackets, or else to the end.
fn value_len(text: &str) -> usize {
    let mut depth = 0usize;
    let mut in_string = false;
    let mut bytes = text.bytes().enumerate();
    while let Some((offset, byte)) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            _ if in_string => {}
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' if depth == 0 => return offset,
            _ => {}
        }
    }
    text.len()
}

/// An object of these names and JSON texts, with one member on each line.
pub(super) fn join_object(
    members: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> String {
    let mut lines = Vec::new();
    for (name, text) in members {
        lines.push(format!("\n  {}: {}", json!(name.as_ref()), text.as_ref()));
    }
    format!("{{{}\n}}", lines.join(","))
}

pub(super) fn is_empty_object(json: &[u8]) -> bool {
    json.iter().filter(|byte| !byte.is_ascii_whitespace()).eq(b"{}")
}

/// zarr 2 reads its metadata as ASCII.
pub(super) fn escape_to_ascii(json: &str) -> String {
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(char::from(byte)),
            _ => ascii.push_str(&format!("\\u{unit:04x}")),
        }
    }
    ascii
}
