//! Times within a video, as people, subtitles, pandas and web services write them.
//!
//! A clock reads from the right, as FFmpeg reads it, so `1:02` is 62 seconds. A time code that ends
//! in a count of frames needs a frame rate, and so is no time here.

use std::sync::LazyLock;

use regex::Regex;

use super::numbers::{self, DecimalHint};

/// The seconds in `62.5`, `00:01:02.5`, `1:02,5`, `0 days 00:01:02.5` or `PT1M2.5S`.
pub(super) fn parse(text: &str, hint: DecimalHint) -> Option<f64> {
    let text = numbers::to_ascii(text.trim());
    let (sign, length) = match text.strip_prefix('-') {
        Some(length) => (-1.0, length),
        None => (1.0, &*text),
    };
    match on_clock(length).or_else(|| in_iso_form(length)) {
        // A negative count of days is followed by a time that counts forward.
        Some(_) if sign < 0.0 && length.contains("day") => None,
        Some(seconds) => Some(sign * seconds),
        None => numbers::parse_alone(&text, hint)?.as_float(),
    }
}

/// Whether a text has hours, minutes and seconds, or minutes and seconds with a fraction.
pub(super) fn is_clock(text: &str) -> bool {
    !lacks_hours_and_fraction(text) && on_clock(text).is_some()
}

/// Whether a time is such as `1:02`, which could also be hours and minutes.
pub(super) fn lacks_hours_and_fraction(text: &str) -> bool {
    text.matches(':').count() == 1 && !text.contains(['.', ','])
}

fn on_clock(text: &str) -> Option<f64> {
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"^(?:(?:([0-9]+) days?,? )?([0-9]+):)?([0-9]+):([0-5]?[0-9])(?:[.,]([0-9]+))?$";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let parts = CLOCK.captures(text)?;
    if parts.get(2).is_some() && parts[3].parse::<u32>().ok()? >= 60 {
        return None;
    }
    total(&parts)
}

fn in_iso_form(text: &str) -> Option<f64> {
    static DURATION: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"^P(?:([0-9]+)D)?(?:T(?:([0-9]+)H)?(?:([0-9]+)M)?(?:([0-9]+)(?:[.,]([0-9]+))?S)?)?$";
        Regex::new(pattern).expect("the pattern is valid")
    });
    if text.ends_with(['P', 'T']) { None } else { total(&DURATION.captures(text)?) }
}

/// The sum of days, hours, minutes, seconds and a fraction. It is rounded once, as its decimal
/// spelling would be.
fn total(parts: &regex::Captures) -> Option<f64> {
    let mut whole = 0;
    for (index, unit) in (1..).zip([86_400, 3600, 60, 1]) {
        if let Some(count) = parts.get(index) {
            whole += u64::from(count.as_str().parse::<u32>().ok()?) * unit;
        }
    }
    let fraction = parts.get(5).map_or("0", |digits| digits.as_str());
    format!("{whole}.{fraction}").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_only_where_it_has_one_meaning() {
        let cases = [
            ("00:01:02.5", Some(62.5)),
            ("0:01:02,500", Some(62.5)),
            ("01:02.1", Some(62.1)),
            ("90:00", Some(5400.0)),
            ("\u{2212}0:00:01.5", Some(-1.5)),
            ("1 day, 1:00:00", Some(90_000.0)),
            ("0 days 00:01:02.500000", Some(62.5)),
            ("PT1M2.5S", Some(62.5)),
            ("P0D", Some(0.0)),
            ("62.500", Some(62.5)),
            ("62,5", Some(62.5)),
            ("1,200", None),
            ("-1 days 23:59:59", None),
            ("00:00:01:12", None),
            ("00:61:00", None),
            ("00:00:60", None),
            ("12:01:02 AM", None),
            ("PT", None),
            ("99999999999:00:00", None),
        ];
        for (text, seconds) in cases {
            assert_eq!(parse(text, DecimalHint::Unknown), seconds, "{text}");
        }
        assert_eq!(parse("1.500", DecimalHint::Semicolons), Some(1.5));
        assert_eq!(parse("1,500", DecimalHint::Semicolons), Some(1.5));
    }
}
