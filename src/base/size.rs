//! Sizes as people write and read them.
//!
//! A unit's prefix is a power of 1000, or of 1024 if `i` follows it. Case and the final `B` do not
//! matter. Sizes are always printed in powers of 1000.

use bytesize::ByteSize;

use super::error::{Error, Result};

/// Reads a count or a size as people write it: `1000`, `500MB`, `1.5 GiB`.
pub fn parse_size(text: &str) -> Result<u64> {
    // A size that was pasted may hold any kind of space.
    let plain = text.replace(char::is_whitespace, " ");
    let plain = plain.trim();
    match plain.strip_prefix('+').unwrap_or(plain).parse() {
        Ok(ByteSize(bytes)) => Ok(bytes),
        Err(_) => {
            Err(Error::invalid(format!("{text:?} is not a size, such as 1000, 500MB or 2GiB")))
        }
    }
}

/// A size for people to read: `812 B`, `5.2 MB`.
pub(crate) fn format_size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::ErrorKind;

    #[test]
    fn sizes_parse_as_people_write_them() {
        let cases = [
            ("7", 7),
            ("500MB", 500_000_000),
            (" 1.5 GiB", 3 << 29),
            ("2k", 2000),
            ("9B", 9),
            ("4.1MB", 4_100_000),
            ("+2 kb\n", 2000),
            ("1\u{a0}KB", 1000),
            (".5ki", 512),
            ("2.9", 2),
            ("9007199254740993", (1 << 53) + 1),
        ];
        for (text, value) in cases {
            assert_eq!(parse_size(text).unwrap(), value, "{text}");
        }
        for text in ["", "MB", "-1", "5 parsecs", "nan", "1e9", "1 000", "1,5MB"] {
            assert_eq!(parse_size(text).unwrap_err().kind(), ErrorKind::Invalid, "{text}");
        }
    }

    /// A build's id holds its shard size, so a build of the first release resumes only with these.
    #[test]
    fn whole_numbers_of_each_unit_are_exact() {
        for (prefix, power) in ["k", "M", "G", "T", "P"].into_iter().zip(1..) {
            for (suffix, base) in [("", 1000u64), ("B", 1000), ("i", 1024), ("iB", 1024)] {
                for count in 0..=1024 {
                    let text = format!("{count}{prefix}{suffix}");
                    assert_eq!(parse_size(&text).unwrap(), count * base.pow(power), "{text}");
                }
            }
        }
    }

    #[test]
    fn a_size_that_rounds_up_takes_the_next_unit() {
        let cases = [
            (0, "0 B"),
            (999, "999 B"),
            (1000, "1.0 kB"),
            (999_949, "999.9 kB"),
            (999_950, "1.0 MB"),
            (999_999_999, "1.0 GB"),
            (u64::MAX, "18.4 EB"),
        ];
        for (bytes, text) in cases {
            assert_eq!(format_size(bytes), text);
        }
    }
}
