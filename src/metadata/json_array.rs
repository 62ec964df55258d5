//! Cuts the text of one long JSON array into short arrays, so that it is never held whole.
//!
//! A cut is made at a comma between two items. Finding one takes only quotes and brackets, and the
//! parser checks all else. A comment can mislead the search, but the piece then does not parse.

use super::text::with_line_feeds;
use super::text_file::TextFile;
use crate::base::{Error, Result};

/// Gives each piece to `add`. It is an error if the text is anything but one array.
pub(super) fn for_each_piece(
    file: &TextFile,
    mut add: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let mut scanner = Scanner::default();
    let mut piece = String::new();
    for chunk in file.chunks() {
        let chunk = chunk?;
        let Some(comma) = scanner.last_comma(&chunk)? else {
            piece.push_str(&chunk);
            continue;
        };
        piece.push_str(&chunk[..comma]);
        piece.push(']');
        add(&with_line_feeds(&piece))?;
        piece = format!("[{}", &chunk[comma + 1..]);
    }
    add(&with_line_feeds(&piece))
}

#[derive(Default)]
struct Scanner {
    has_begun: bool,
    /// How many arrays and objects are open.
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl Scanner {
    /// Reads on, and gives the offset of the last comma between the outer array's items.
    fn last_comma(&mut self, chunk: &str) -> Result<Option<usize>> {
        let mut comma = None;
        for (offset, byte) in chunk.bytes().enumerate() {
            if self.is_in_string {
                self.is_in_string = self.is_escaped || byte != b'"';
                self.is_escaped = !self.is_escaped && byte == b'\\';
                continue;
            }
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' => {}
                b'[' if !self.has_begun => (self.has_begun, self.depth) = (true, 1),
                _ if self.depth == 0 => return Err(Error::invalid("this is not one JSON array")),
                b'"' => self.is_in_string = true,
                b'[' | b'{' => self.depth += 1,
                b']' | b'}' => self.depth -= 1,
                b',' if self.depth == 1 => comma = Some(offset),
                _ => {}
            }
        }
        Ok(comma)
    }
}
