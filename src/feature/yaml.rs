//! YAML as PyYAML means it. Cards are written by PyYAML, which follows YAML 1.1, and so leaves
//! names such as `1e3`, `08` and `0o7` unquoted that YAML 1.2 reads as numbers.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Spanned};

/// Reads one document. The error is one line.
pub(crate) fn parse_yaml(text: &str) -> Result<Json, String> {
    let text = text.trim_start_matches('\u{feff}');
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
    };
    match serde_saphyr::from_str_with_options(text, options) {
        Ok(root) => Ok(resolve(root, text)),
        Err(error) => Err(error.to_string().lines().next().unwrap_or_default().to_owned()),
    }
}

enum Node {
    Text(String),
    /// A scalar that YAML 1.2 does not take for text.
    Typed(Json),
    List(Vec<Spanned<Node>>),
    Map(Vec<(String, Spanned<Node>)>),
}

fn resolve(node: Spanned<Node>, source: &str) -> Json {
    match node.value {
        Node::Text(text) => text.into(),
        Node::List(items) => items.into_iter().map(|item| resolve(item, source)).collect(),
        Node::Map(entries) => entries.into_iter().map(|(k, v)| (k, resolve(v, source))).collect(),
        Node::Typed(value) => {
            let span = node.defined.span();
            let bytes = span.byte_offset().zip(span.byte_len());
            let written = bytes.and_then(|(at, len)| source.get(at as usize..(at + len) as usize));
            written.filter(|written| is_text(written.trim())).map_or(value, Json::from)
        }
    }
}

/// Whether this is other than how PyYAML writes a null, a flag or a finite number.
fn is_text(written: &str) -> bool {
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|c| c.is_ascii_digit());
    if ["null", "true", "false"].iter().any(|word| word.eq_ignore_ascii_case(written)) {
        return written != written.to_uppercase() && written[1..] != written[1..].to_lowercase();
    }
    let unsigned = written.strip_prefix('-').unwrap_or(written);
    let is_number = match unsigned.split_once('.') {
        Some((whole, rest)) => {
            let (fraction, exponent) = rest.split_once(['e', 'E']).unwrap_or((rest, "+0"));
            digits(whole) && digits(fraction) && exponent.starts_with(['+', '-'])
        }
        None => digits(unsigned) && (unsigned == "0" || !unsigned.starts_with('0')),
    };
    !is_number && written.contains(char::is_alphanumeric)
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! typed {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Typed(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    typed!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_i128<E>(self, value: i128) -> Result<Node, E> {
        Ok(Node::Typed(value.to_string().into()))
    }

    fn visit_u128<E>(self, value: u128) -> Result<Node, E> {
        Ok(Node::Typed(value.to_string().into()))
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Typed(Json::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Typed(Json::Null))
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(Node::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Node::Map)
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
