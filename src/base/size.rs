//! Sizes as people write and read them.
//!
//! A unit's prefix is a power of 1000, or of 1024 if `i` follows it. Case and the final `B` do not
//! matter. Sizes are always printed in powers of 1000.

use super::error::{Error, Result};

/// Reads a count or a size as people write it: `1000`, `500MB`, `1.5 GiB`.
pub fn parse_size(text: &str) -> Result<u64> {
    let refusal = || Error::invalid(format!("{text:?} is not a size, such as 1000, 500MB or 2GiB"));
    let trimmed = text.trim();
    let unit_start = trimmed.find(char::is_alphabetic).unwrap_or(trimmed.len());
    let (number, unit) = trimmed.split_at(unit_start);
    let number: f64 = number.trim().parse().map_err(|_| refusal())?;
    let value = number * unit_factor(unit).ok_or_else(refusal)?;
    if value >= 0.0 { Ok(value as u64) } else { Err(refusal()) }
}

fn unit_factor(unit: &str) -> Option<f64> {
    let unit = unit.to_ascii_lowercase();
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let (prefix, base) = match unit.strip_suffix('i') {
        Some(prefix) => (prefix, 1024f64),
        None => (unit, 1000f64),
    };
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == prefix)?;
    Some(base.powi(power as i32))
}

/// A size for people to read: `812 B`, `5.2 MB`.
pub(crate) fn format_size(bytes: u64) -> String {
    match bytes.max(1).ilog10() / 3 {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["kB", "MB", "GB", "TB", "PB", "EB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / 1000f64.powi(power as i32))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::ErrorKind;

    #[test]
    fn sizes_parse_as_people_write_them() {
        let cases =
            [("7", 7), ("500MB", 500_000_000), (" 1.5 GiB", 3 << 29), ("2k", 2000), ("9B", 9)];
        for (text, value) in cases {
            assert_eq!(parse_size(text).unwrap(), value, "{text}");
        }
        for text in ["", "MB", "-1", "5 parsecs", "nan"] {
            assert_eq!(parse_size(text).unwrap_err().kind(), ErrorKind::Invalid, "{text}");
        }
    }
}
