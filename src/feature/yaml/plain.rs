//! Unquoted scalars that only YAML 1.1 gives a type: `yes`, `010`, `1_000` and `2024-05-01`.
//!
//! PyYAML reads them as flags, numbers and times, though their writer often meant a name, as in
//! `language: no`. So a parsed document keeps each as a mark around its text. Whoever reads a key
//! takes the text or the typed value, and a mark is written out as it came.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value as Json, json};

/// The only key of a mark.
const MARK: &str = "\0plain";

const FLAG: &str = "yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF";
const INTEGER: &str = "[-+]?(0b[01_]+|0[0-7_]*|0x[0-9a-fA-F_]+|[1-9][0-9_]*(:[0-5]?[0-9])*)";
const FLOAT: &str = concat!(
    r"([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?",
    r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
);
const TIME: &str = concat!(
    "[0-9]{4}-[0-9]{2}-[0-9]{2}",
    r"(([Tt]| +)[0-9]{1,2}:[0-9]{2}:[0-9]{2}(\.[0-9]*)?( *(Z|[-+][0-9]{1,2}(:[0-9]{2})?))?)?",
);

/// An unquoted scalar of a parsed document, which PyYAML would not read as text.
#[derive(Clone, Copy)]
pub(crate) struct Plain<'a>(&'a str);

impl<'a> Plain<'a> {
    /// The scalar in `value`, if that is a mark.
    pub(crate) fn of(value: &'a Json) -> Option<Self> {
        value.get(MARK)?.as_str().map(Self)
    }

    pub(crate) fn text(self) -> &'a str {
        self.0
    }

    pub(crate) fn flag(self) -> Option<bool> {
        match self.0.to_ascii_lowercase().as_str() {
            "yes" | "on" => Some(true),
            "no" | "off" => Some(false),
            _ => None,
        }
    }

    pub(crate) fn integer(self) -> Option<i128> {
        let written = self.0.replace('_', "");
        let digits = written.trim_start_matches(['-', '+']);
        let mut magnitude = 0i128;
        if let Some(digits) = digits.strip_prefix("0x") {
            magnitude = i128::from_str_radix(digits, 16).ok()?;
        } else if let Some(digits) = digits.strip_prefix("0b") {
            magnitude = i128::from_str_radix(digits, 2).ok()?;
        } else if digits.starts_with('0') {
            magnitude = i128::from_str_radix(digits, 8).ok()?;
        } else {
            // `12:30` is in base 60.
            for place in digits.split(':') {
                magnitude = magnitude.checked_mul(60)?.checked_add(place.parse().ok()?)?;
            }
        }
        Some(if written.starts_with('-') { -magnitude } else { magnitude })
    }

    pub(crate) fn float(self) -> Option<f64> {
        let written = self.0.to_ascii_lowercase().replace('_', "");
        written.replace(".inf", "inf").replace(".nan", "nan").parse().ok()
    }
}

/// An unquoted scalar that is no null, flag or number to our parser: a mark, or else text.
pub(super) fn mark_or_text(written: &str) -> Json {
    static TYPED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!("^({FLAG}|{INTEGER}|{FLOAT}|{TIME})$")).expect("a valid pattern")
    });
    if TYPED.is_match(written) { json!({MARK: written}) } else { written.into() }
}

/// A copy of `value` in which `replace` has changed each mark. It is also told the mark's key.
pub(in crate::feature) fn replace_marks(
    value: &Json,
    key: &str,
    replace: &mut impl FnMut(&str, Plain) -> Json,
) -> Json {
    if let Some(plain) = Plain::of(value) {
        return replace(key, plain);
    }
    match value {
        Json::Array(items) => items.iter().map(|item| replace_marks(item, "", replace)).collect(),
        Json::Object(entries) => entries
            .iter()
            .map(|(key, value)| (key.clone(), replace_marks(value, key, replace)))
            .collect(),
        scalar => scalar.clone(),
    }
}

/// Has `write` write a document, with each mark as its unquoted text. A writer would quote that
/// text, so it is given a word of no meaning, which is replaced afterwards.
pub(super) fn write_with_marks<E>(
    document: &Json,
    write: impl FnOnce(&Json) -> Result<String, E>,
) -> Result<String, E> {
    let word = format!("plain{:x}x", fastrand::u64(..));
    let mut texts = Vec::new();
    let document = replace_marks(document, "", &mut |_, plain| {
        texts.push(plain.text().to_owned());
        format!("{word}{}", texts.len() - 1).into()
    });
    let yaml = write(&document)?;
    if texts.is_empty() {
        return Ok(yaml);
    }
    let words = Regex::new(&format!("{word}([0-9]+)")).expect("a valid pattern");
    let text_of = |found: &Captures| {
        let text = found[1].parse().ok().and_then(|index: usize| texts.get(index));
        text.map_or("", String::as_str)
    };
    Ok(words.replace_all(&yaml, text_of).into_owned())
}

#[cfg(test)]
mod tests {
    use super::super::{parse_yaml, write_yaml};
    use super::*;

    const TYPED: [&str; 11] = [
        "no",
        "On",
        "010",
        "0x1F",
        "+5",
        "1_000",
        "12:30",
        ".5",
        "-.inf",
        "2024-05-01",
        "2024-05-01 10:00:00",
    ];

    #[test]
    fn a_scalar_is_written_as_it_came_quoted_or_not() {
        for text in TYPED {
            let plain = parse_yaml(&format!("a: {text}\n")).unwrap();
            assert_eq!(write_yaml(&plain).unwrap(), format!("a: {text}\n"));
            let quoted = parse_yaml(&format!("a: '{text}'\n")).unwrap();
            assert_eq!(quoted["a"], text);
            assert_eq!(parse_yaml(&write_yaml(&quoted).unwrap()).unwrap(), quoted);
        }
    }

    #[test]
    fn scalars_have_the_values_that_pyyaml_gives_them() {
        let integers = TYPED.map(|text| Plain(text).integer());
        assert_eq!(integers[2..7], [8, 31, 5, 1000, 750].map(Some));
        assert!(integers[..2].iter().chain(&integers[7..]).all(Option::is_none));
        assert_eq!(
            [".5", "-.inf"].map(|text| Plain(text).float()),
            [0.5, -f64::INFINITY].map(Some)
        );
        assert_eq!(
            ["no", "On", "010"].map(|text| Plain(text).flag()),
            [Some(false), Some(true), None]
        );
    }
}
