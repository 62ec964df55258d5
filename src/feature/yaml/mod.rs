//! YAML as PyYAML means it.
//!
//! Cards are written by PyYAML, which follows YAML 1.1, and so leaves names such as `1e3`, `08` and
//! `0o7` unquoted that YAML 1.2 reads as numbers. Our parser follows 1.2. So a document is parsed
//! into nodes that know their spans, and a scalar becomes text again unless its source is spelled
//! as PyYAML spells a null, a flag or a number. What has a type only in YAML 1.1 is left to `plain`.
//!
//! The parser's budget grows with the text, up to what [`Limit::ClassNames`] allows. What aliases
//! may add to a document does not grow. Nothing is written that the same budget would refuse.

mod plain;

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Spanned};

pub(crate) use self::plain::Plain;
pub(super) use self::plain::replace_marks;
use self::plain::{mark_or_text, write_with_marks};
use crate::base::{Error, ErrorKind, Limit, Limits};

/// The nodes that any document may have, however short it is.
const BASE_NODES: usize = 250_000;
/// The bytes of text that any document may have once its aliases are expanded.
const BASE_TEXT_BYTES: usize = 64 << 20;
/// The parser recurses, so this protects the stack.
const MAX_DEPTH: usize = 64;

/// The most nodes that a document may have. A numbered class name takes two.
fn max_nodes() -> usize {
    let names = Limits::default().get(Limit::ClassNames) as usize;
    names.saturating_mul(4).saturating_add(BASE_NODES)
}

/// Writes one document, unless [`parse_yaml`] would refuse it.
pub(crate) fn write_yaml(document: &Json) -> Result<String, Error> {
    let nodes = count_nodes(document, 1)?;
    if nodes > max_nodes() {
        let why = format!(
            "the card would have {nodes} values, past the limit of {}; set {} to raise it",
            max_nodes(),
            Limit::ClassNames.variable()
        );
        return Err(Error::new(ErrorKind::Limit, why));
    }
    write_with_marks(document, serde_saphyr::to_string)
        .map_err(|error| Error::invalid(format!("cannot write the card: {error}")))
}

/// The nodes of a value that lies at this depth, keys among them.
fn count_nodes(value: &Json, depth: usize) -> Result<usize, Error> {
    if depth > MAX_DEPTH && (value.is_array() || value.is_object()) {
        let why = format!("the card would be nested past the limit of {MAX_DEPTH} levels");
        return Err(Error::new(ErrorKind::Limit, why));
    }
    let mut nodes = 1;
    if let Json::Array(items) = value {
        for item in items {
            nodes += count_nodes(item, depth + 1)?;
        }
    } else if let Json::Object(entries) = value {
        for entry in entries.values() {
            nodes += 1 + count_nodes(entry, depth + 1)?;
        }
    }
    Ok(nodes)
}

/// Reads one document. The error is one line.
pub(crate) fn parse_yaml(text: &str) -> Result<Json, String> {
    let text = text.trim_start_matches('\u{feff}');
    let nodes = max_nodes().min(BASE_NODES + text.len());
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: nodes,
            max_events: 4 * nodes,
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: BASE_TEXT_BYTES + 2 * text.len(),
        },
        strict_booleans: true,
        with_snippet: false,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
    };
    match serde_saphyr::from_str_with_options(text, options) {
        Ok(root) => Ok(to_json(root, text)),
        Err(error) => {
            let mut why = error.to_string().lines().next().unwrap_or_default().to_owned();
            if nodes == max_nodes() && why.contains("budget") {
                why += &format!("; set {} to allow a larger card", Limit::ClassNames.variable());
            }
            Err(why)
        }
    }
}

enum YamlNode {
    Text(String),
    /// A scalar that YAML 1.2 does not take for text.
    Typed(Json),
    List(Vec<Spanned<YamlNode>>),
    Map(Vec<(String, Spanned<YamlNode>)>),
}

fn to_json(node: Spanned<YamlNode>, source: &str) -> Json {
    let span = node.defined.span();
    let written = match (span.byte_offset(), span.byte_len()) {
        (Some(offset), Some(len)) => source.get(offset as usize..(offset + len) as usize),
        _ => None,
    };
    match (node.value, written.map(str::trim)) {
        (YamlNode::Text(text), Some(written)) if text == written => mark_or_text(written),
        (YamlNode::Text(text), _) => text.into(),
        (YamlNode::List(items), _) => items.into_iter().map(|item| to_json(item, source)).collect(),
        (YamlNode::Map(entries), _) => {
            entries.into_iter().map(|(key, value)| (key, to_json(value, source))).collect()
        }
        (YamlNode::Typed(_), Some(written)) if is_text(written) => mark_or_text(written),
        (YamlNode::Typed(value), _) => value,
    }
}

/// Whether a scalar is spelled otherwise than PyYAML spells a null, a flag or a finite number.
fn is_text(written: &str) -> bool {
    if ["null", "true", "false"].iter().any(|word| word.eq_ignore_ascii_case(written)) {
        // These are keywords only as `null`, `Null` and `NULL`.
        return written != written.to_uppercase() && written[1..] != written[1..].to_lowercase();
    }
    // `~` and the empty scalar are nulls.
    !is_number(written) && written.contains(char::is_alphanumeric)
}

/// An integer has no leading zero. A float has digits around its point, and a sign in its exponent.
fn is_number(written: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|c| c.is_ascii_digit());
    let unsigned = written.strip_prefix('-').unwrap_or(written);
    match unsigned.split_once('.') {
        Some((whole, rest)) => {
            let (fraction, exponent) = rest.split_once(['e', 'E']).unwrap_or((rest, "+0"));
            is_digits(whole) && is_digits(fraction) && exponent.starts_with(['+', '-'])
        }
        None => is_digits(unsigned) && (unsigned == "0" || !unsigned.starts_with('0')),
    }
}

impl<'de> Deserialize<'de> for YamlNode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! visit_typed {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<YamlNode, E> {
            Ok(YamlNode::Typed(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = YamlNode;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_typed!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_i128<E>(self, value: i128) -> Result<YamlNode, E> {
        Ok(YamlNode::Typed(value.to_string().into()))
    }

    fn visit_u128<E>(self, value: u128) -> Result<YamlNode, E> {
        Ok(YamlNode::Typed(value.to_string().into()))
    }

    fn visit_unit<E>(self) -> Result<YamlNode, E> {
        Ok(YamlNode::Typed(Json::Null))
    }

    fn visit_none<E>(self) -> Result<YamlNode, E> {
        Ok(YamlNode::Typed(Json::Null))
    }

    fn visit_str<E>(self, text: &str) -> Result<YamlNode, E> {
        Ok(YamlNode::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<YamlNode, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        Ok(YamlNode::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<YamlNode, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = map.next_entry()? {
            entries.push(entry);
        }
        Ok(YamlNode::Map(entries))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_pyyaml_leaves_unquoted_stays_text() {
        let names = ["é", "1e3", "1e999", "08", "0o7", "0X1F", "-.5", "1.5e3", "nULL", "tRUE"];
        assert_eq!(parse_yaml(&format!("[{}]", names.join(", "))), Ok(json!(names)));
    }

    #[test]
    fn numbers_flags_nulls_and_aliases_keep_their_types() {
        let text = "a: &x [0, -12, 1.5, 1.0e+20, True, NULL, ~, 1e3]\nb: *x\nc:\nd: 1\n";
        let list = json!([0, -12, 1.5, 1e20, true, null, null, "1e3"]);
        assert_eq!(parse_yaml(text), Ok(json!({"a": list, "b": list, "c": null, "d": 1})));
    }
}
