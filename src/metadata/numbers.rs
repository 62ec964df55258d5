//! Numbers as people and spreadsheets write them.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Floats hold every whole number up to this one.
pub(super) const EXACT_IN_FLOAT: i64 = 1 << 53;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Whole(i64),
    Real(f64),
}

impl Number {
    pub(super) fn whole(self) -> Option<i64> {
        match self {
            Self::Whole(value) => Some(value),
            Self::Real(value) => (value.fract() == 0.0 && value.abs() < EXACT_IN_FLOAT as f64)
                .then_some(value as i64),
        }
    }

    /// `None` if a float would lose digits.
    pub(super) fn real(self) -> Option<f64> {
        match self {
            Self::Whole(value) => {
                (value.unsigned_abs() <= EXACT_IN_FLOAT as u64).then_some(value as f64)
            }
            Self::Real(value) => Some(value),
        }
    }
}

/// Which mark stands before the fraction. The other one, or a space, may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decimal {
    Point,
    Comma,
}

/// What a whole file tells of its decimal mark, for the values that read both ways, such as `1,200`.
#[derive(Clone, Copy, Debug)]
pub(super) enum Marks {
    Unknown,
    /// Its numbers that read one way only have decimal points.
    Points,
    /// It has semicolons, as spreadsheets write where the comma is the decimal mark.
    Semicolons,
    /// It has semicolons, and its numbers that read one way only have decimal commas.
    Commas,
}

impl Marks {
    pub(super) fn of<'a>(values: impl Iterator<Item = &'a str>, has_semicolons: bool) -> Self {
        let (mut points, mut commas) = (false, false);
        let is_candidate =
            |value: &&str| value.ends_with(char::is_numeric) && value.contains(['.', ',']);
        for value in values.filter(is_candidate).take(10_000) {
            let [point, comma] = [Decimal::Point, Decimal::Comma].map(|mark| parse(value, mark));
            points |= point.is_some() && comma.is_none();
            commas |= comma.is_some() && point.is_none();
        }
        match (points, commas, has_semicolons) {
            (true, false, _) => Self::Points,
            (false, true, true) => Self::Commas,
            (_, _, true) => Self::Semicolons,
            _ => Self::Unknown,
        }
    }
}

/// Digits with a zero in front are an id, and so is a run of them too long for an integer.
pub(super) fn is_id(text: &str) -> bool {
    let digits = text.strip_prefix('+').unwrap_or(text);
    digits.len() > 1
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && (digits.starts_with('0') || digits.parse::<i64>().is_err())
}

pub(super) fn parse(text: &str, decimal: Decimal) -> Option<Number> {
    if let Ok(whole) = text.parse() {
        return Some(Number::Whole(whole));
    }
    let text = ascii(text);
    let text = plain(&text, decimal)?;
    let named = text.trim_start_matches(['-', '+']).starts_with(char::is_alphabetic);
    let real = text.parse::<f64>().ok().filter(|real| real.is_finite() || named)?;
    // A spreadsheet writes 1200 as 1.2E+03.
    let is_scientific = !named && text.contains(['e', 'E']);
    let whole = text.parse().ok().or(Number::Real(real).whole().filter(|_| is_scientific));
    Some(whole.map_or(Number::Real(real), Number::Whole))
}

/// Typographic minus signs, no-break spaces and full-width digits as their plain forms.
fn ascii(text: &str) -> Cow<'_, str> {
    let plain = |c| match c {
        '\u{2212}' => '-',
        '\u{a0}' | '\u{202f}' | '\u{2009}' => '\'',
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(c as u32 - 0xfee0).unwrap_or(c),
        c => c,
    };
    if text.is_ascii() { text.into() } else { text.chars().map(plain).collect::<String>().into() }
}

/// The number with a decimal point and no groups, or `None` if its marks do not fit `decimal`.
fn plain(text: &str, decimal: Decimal) -> Option<Cow<'_, str>> {
    static GROUPED: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [(",", r"\."), (r"\.", ",")].map(|(group, mark)| {
            let pattern =
                format!(r"^[-+]?[1-9][0-9]{{0,2}}(['{group}][0-9]{{3}})+({mark}[0-9]+)?$");
            Regex::new(&pattern).expect("the pattern is valid")
        })
    });
    let (group, mark) = if decimal == Decimal::Point { (',', '.') } else { ('.', ',') };
    if text.contains([group, '\'']) {
        let fits = GROUPED[decimal as usize].is_match(text);
        return fits.then(|| text.replace([group, '\''], "").replace(mark, ".").into());
    }
    Some(if decimal == Decimal::Point { text.into() } else { text.replace(mark, ".").into() })
}

#[cfg(test)]
mod tests {
    use super::Decimal::{Comma, Point};
    use super::Number::{Real, Whole};
    use super::*;

    #[test]
    fn each_spelling_is_read_under_its_own_convention_only() {
        let cases = [
            ("12", Some(Whole(12)), Some(Whole(12))),
            ("\u{2212}2.75", Some(Real(-2.75)), None),
            ("12,5", None, Some(Real(12.5))),
            ("1,234.5", Some(Real(1234.5)), None),
            ("1.234,5", None, Some(Real(1234.5))),
            ("1\u{a0}234,5", None, Some(Real(1234.5))),
            ("1,200", Some(Whole(1200)), Some(Real(1.2))),
            ("1.2E+03", Some(Whole(1200)), None),
            ("０.５", Some(Real(0.5)), None),
            ("-inf", Some(Real(f64::NEG_INFINITY)), Some(Real(f64::NEG_INFINITY))),
            ("12e3456", None, None),
            ("1,2,3", None, None),
        ];
        for (text, point, comma) in cases {
            assert_eq!((parse(text, Point), parse(text, Comma)), (point, comma), "{text}");
        }
    }
}
