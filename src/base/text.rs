//! Showing text that somebody else wrote.

use std::fmt::Display;

/// Text from a dataset as one line, with control and direction characters spelled out.
pub(crate) fn printable(text: impl Display) -> String {
    let mut line = String::new();
    for c in text.to_string().chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}
