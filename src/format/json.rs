//! JSON as Python writes it.
//!
//! Python's `json` module writes the bare words `NaN`, `Infinity` and `-Infinity`, which a strict
//! parser refuses. Turning them into strings first lets `serde_json` read the rest.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Turns each bare `NaN`, `Infinity` and `-Infinity` into a string that starts with `prefix`.
///
/// The prefix is JSON text, such as `\u0000`, by which a caller can tell these from other strings.
/// The text must have no comments, since a quote in one would be taken for the start of a string.
pub(crate) fn quote_non_finite<'a>(json: &'a str, prefix: &str) -> Cow<'a, str> {
    // Strings are matched too, so that the words are not found inside them.
    static STRING_OR_WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\\n]|\\.)*"|(NaN|-?Infinity)"#).expect("the pattern is valid")
    });
    STRING_OR_WORD.replace_all(json, |token: &Captures<'_>| match token.get(1) {
        Some(word) => format!("\"{prefix}{}\"", word.as_str()),
        None => token[0].to_owned(),
    })
}

/// Whether a text is one JSON value.
pub(crate) fn is_json(text: &str) -> bool {
    let parses = |text: &str| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    parses(text) || parses(&quote_non_finite(text, ""))
}

/// A float as the shortest text that reads back as it, and as no integer.
pub(crate) fn float_text(float: f64) -> String {
    match float {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ => format!("{float:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_words_are_quoted() {
        let json = r#"{"NaN": [NaN, -Infinity], "a \" Infinity": Infinity}"#;
        assert_eq!(
            quote_non_finite(json, ""),
            r#"{"NaN": ["NaN", "-Infinity"], "a \" Infinity": "Infinity"}"#
        );
        assert_eq!(quote_non_finite(r#"[NaN, "NaN"]"#, r"\u0000"), r#"["\u0000NaN", "NaN"]"#);
    }
}
