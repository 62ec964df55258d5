//! Numbers as people and spreadsheets write them.
//!
//! A value is parsed under one decimal mark at a time, and fails if its marks do not fit that
//! convention: `1,234.5` is a number only with the point, and `12,5` only with the comma. A value
//! such as `1,200` fits both, and then a [`DecimalHint`] from the rest of its file decides.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Floats hold every integer up to this one.
const MAX_EXACT_IN_FLOAT: u64 = 1 << 53;
/// A file's hint comes from at most this many of its values.
const MAX_HINT_VALUES: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Integer(i64),
    Float(f64),
}

impl Number {
    /// `None` for a fraction, and for a float so large that it may have lost digits.
    pub(super) fn as_integer(self) -> Option<i64> {
        match self {
            Self::Integer(value) => Some(value),
            Self::Float(value)
                if value.fract() == 0.0 && value.abs() < MAX_EXACT_IN_FLOAT as f64 =>
            {
                Some(value as i64)
            }
            Self::Float(_) => None,
        }
    }

    /// `None` if a float would lose digits.
    pub(super) fn as_float(self) -> Option<f64> {
        match self {
            Self::Integer(value) if value.unsigned_abs() <= MAX_EXACT_IN_FLOAT => {
                Some(value as f64)
            }
            Self::Integer(_) => None,
            Self::Float(value) => Some(value),
        }
    }
}

/// Which mark stands before the fraction. The other one, or a space, may group thousands.
#[derive(Clone, Copy, Debug)]
pub(super) enum DecimalMark {
    Point,
    Comma,
}

/// What a whole file tells of its decimal mark, for the values that read both ways, such as `1,200`.
#[derive(Clone, Copy, Debug)]
pub(super) enum DecimalHint {
    Unknown,
    /// Its numbers that read one way only have decimal points.
    Points,
    /// It has semicolons, as spreadsheets write where the comma is the decimal mark.
    Semicolons,
    /// It has semicolons, and its numbers that read one way only have decimal commas.
    Commas,
}

impl DecimalHint {
    /// The hint of a CSV file with these values and this separator.
    pub(super) fn of<'a>(values: impl Iterator<Item = &'a str>, separator: u8) -> Self {
        let mut has_points = false;
        let mut has_commas = false;
        let is_candidate =
            |value: &&str| value.ends_with(char::is_numeric) && value.contains(['.', ',']);
        for value in values.filter(is_candidate).take(MAX_HINT_VALUES) {
            match (parse(value, DecimalMark::Point), parse(value, DecimalMark::Comma)) {
                (Some(_), None) => has_points = true,
                (None, Some(_)) => has_commas = true,
                _ => {}
            }
        }
        if has_points && !has_commas {
            Self::Points
        } else if separator != b';' {
            Self::Unknown
        } else if has_commas && !has_points {
            Self::Commas
        } else {
            Self::Semicolons
        }
    }
}

/// Digits with a zero in front are an id, and so are more of them than an integer holds.
pub(super) fn is_id(text: &str) -> bool {
    let digits = text.strip_prefix('+').unwrap_or(text);
    digits.len() > 1
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && (digits.starts_with('0') || digits.parse::<i64>().is_err())
}

pub(super) fn parse(text: &str, mark: DecimalMark) -> Option<Number> {
    if let Ok(integer) = text.parse() {
        return Some(Number::Integer(integer));
    }
    let text = to_ascii(text);
    let text = normalized(&text, mark)?;
    if let Ok(integer) = text.parse() {
        return Some(Number::Integer(integer));
    }
    let float: f64 = text.parse().ok()?;
    // `inf` and `nan` are meant to be what they are, but `12e3456` is not meant to be infinite.
    if text.trim_start_matches(['-', '+']).starts_with(char::is_alphabetic) {
        return Some(Number::Float(float));
    }
    if !float.is_finite() || loses_whole_digits(&text, float) {
        return None;
    }
    // A spreadsheet writes 1200 as 1.2E+03.
    if text.contains(['e', 'E'])
        && let Some(integer) = Number::Float(float).as_integer()
    {
        return Some(Number::Integer(integer));
    }
    Some(Number::Float(float))
}

/// A number whose column has no say in its decimal mark. Unless the file shows that it groups
/// thousands, a lone mark is the decimal one, and `1,200` has no sure reading.
pub(super) fn parse_alone(text: &str, hint: DecimalHint) -> Option<Number> {
    match (parse(text, DecimalMark::Point), parse(text, DecimalMark::Comma)) {
        (Some(with_point), Some(with_comma)) if with_point != with_comma => match hint {
            DecimalHint::Commas => Some(with_comma),
            DecimalHint::Points => Some(with_point),
            _ if !text.contains(',') => Some(with_point),
            DecimalHint::Semicolons => Some(with_comma),
            DecimalHint::Unknown => None,
        },
        (with_point, with_comma) => with_point.or(with_comma),
    }
}

/// Whether a number that is written out in full has other digits before its point than `float`.
fn loses_whole_digits(text: &str, float: f64) -> bool {
    if float.abs() < MAX_EXACT_IN_FLOAT as f64 || text.contains(['e', 'E']) {
        return false;
    }
    let whole = text.split('.').next().unwrap_or(text).trim_start_matches(['-', '+', '0']);
    whole != format!("{:.0}", float.abs()) && whole != float.abs().to_string()
}

/// Typographic minus signs and full-width digits become their plain forms. The spaces that group
/// thousands become `'`, which does the same in Switzerland.
pub(super) fn to_ascii(text: &str) -> Cow<'_, str> {
    let plain = |c| match c {
        '\u{2212}' => '-',
        '\u{a0}' | '\u{202f}' | '\u{2009}' => '\'',
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(c as u32 - 0xfee0).unwrap_or(c),
        c => c,
    };
    if text.is_ascii() { text.into() } else { text.chars().map(plain).collect::<String>().into() }
}

/// The number with a decimal point and no groups, or `None` if its marks do not fit `mark`.
fn normalized(text: &str, mark: DecimalMark) -> Option<Cow<'_, str>> {
    static WITH_POINT: LazyLock<Regex> = LazyLock::new(|| grouped_number(",", r"\."));
    static WITH_COMMA: LazyLock<Regex> = LazyLock::new(|| grouped_number(r"\.", ","));
    let (group_marks, grouped) = match mark {
        DecimalMark::Point => ([',', '\''], &WITH_POINT),
        DecimalMark::Comma => (['.', '\''], &WITH_COMMA),
    };
    let mut text = Cow::from(text);
    if text.contains(group_marks) {
        if !grouped.is_match(&text) {
            return None;
        }
        text = text.replace(group_marks, "").into();
    }
    match mark {
        DecimalMark::Point => Some(text),
        DecimalMark::Comma => Some(text.replace(',', ".").into()),
    }
}

/// Matches a number whose digits stand in groups of three.
fn grouped_number(group_mark: &str, decimal_mark: &str) -> Regex {
    let pattern =
        format!(r"^[-+]?[1-9][0-9]{{0,2}}(['{group_mark}][0-9]{{3}})+({decimal_mark}[0-9]+)?$");
    Regex::new(&pattern).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::{Comma, Point};
    use super::Number::{Float, Integer};
    use super::*;

    #[test]
    fn each_spelling_is_read_under_its_own_convention_only() {
        let cases = [
            ("12", Some(Integer(12)), Some(Integer(12))),
            ("\u{2212}2.75", Some(Float(-2.75)), None),
            ("12,5", None, Some(Float(12.5))),
            ("1,234.5", Some(Float(1234.5)), None),
            ("1.234,5", None, Some(Float(1234.5))),
            ("1\u{a0}234,5", None, Some(Float(1234.5))),
            ("1,200", Some(Integer(1200)), Some(Float(1.2))),
            ("1.2E+03", Some(Integer(1200)), None),
            ("０.５", Some(Float(0.5)), None),
            ("-inf", Some(Float(f64::NEG_INFINITY)), Some(Float(f64::NEG_INFINITY))),
            ("12e3456", None, None),
            ("1,2,3", None, None),
        ];
        for (text, point, comma) in cases {
            assert_eq!((parse(text, Point), parse(text, Comma)), (point, comma), "{text}");
        }
    }
}
