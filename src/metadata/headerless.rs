//! Tables whose names the user gives, such as a list of `path label`.
//!
//! With no header to show the separator, the first lines choose it: it is the one under which most
//! of them name a file, and then the one under which most have a value for each name. White space
//! may separate values too, though a path may hold spaces. Such lines are rewritten with commas, so
//! that `delimited` reads every table.

use std::ops::Range;

use super::delimited::{is_blank, split_line};
use super::text_file::OPENING_LINES;
use crate::feature::builtin::Builtin;

/// Of those that fit equally well, the first wins. A comma may be a decimal mark, so it comes late.
const SEPARATORS: [Separator; 5] = [
    Separator::Mark(b'\t'),
    Separator::Mark(b';'),
    Separator::Mark(b'|'),
    Separator::Mark(b','),
    Separator::Spaces,
];

#[derive(Clone, Copy)]
pub(super) enum Separator {
    Mark(u8),
    Spaces,
}

/// What each line should hold.
#[derive(Clone, Copy)]
pub(super) struct LineShape {
    pub(super) columns: usize,
    /// The column that names the file.
    pub(super) file_column: usize,
}

impl LineShape {
    pub(super) fn find_separator(self, text: &str) -> Separator {
        let mut best = (SEPARATORS[0], (0, 0));
        for separator in SEPARATORS {
            let (mut with_file, mut whole) = (0, 0);
            for line in text.lines().filter(|line| !is_blank(line)).take(OPENING_LINES) {
                let values: Vec<String> = match separator {
                    Separator::Mark(mark) => {
                        split_line(line, mark).iter().map(Into::into).collect()
                    }
                    Separator::Spaces => self.split(line).0.into_iter().map(Into::into).collect(),
                };
                let file = values.get(self.file_column);
                with_file += usize::from(file.is_some_and(|name| has_known_extension(name)));
                let surplus = values.get(self.columns..);
                whole += usize::from(surplus.is_some_and(|rest| rest.iter().all(|v| is_blank(v))));
            }
            if (with_file, whole) > best.1 {
                best = (separator, (with_file, whole));
            }
        }
        best.0
    }

    /// The same lines with commas between their values, and the index of the first line whose last
    /// value is several words.
    pub(super) fn with_commas(self, text: &str) -> (String, Option<usize>) {
        let mut rewritten = String::with_capacity(text.len());
        let mut first_joined = None;
        for (index, line) in text.lines().enumerate() {
            let (values, is_joined) = self.split(line);
            if is_joined {
                first_joined.get_or_insert(index);
            }
            for (column, value) in values.into_iter().enumerate() {
                if column > 0 {
                    rewritten.push(',');
                }
                if quoted_len(value) != Some(value.len()) && value.contains([',', '"']) {
                    rewritten.extend(["\"", &value.replace('"', "\"\""), "\""]);
                } else {
                    rewritten.push_str(value);
                }
            }
            rewritten.push('\n');
        }
        (rewritten, first_joined)
    }

    /// The values of a line that white space separates, and whether the last is several words.
    ///
    /// The file's name takes the words that the other columns leave, unless its extension shows
    /// that it ends elsewhere. The last column then takes the rest.
    fn split(self, line: &str) -> (Vec<&str>, bool) {
        let words = words_of(line);
        let text = |first: usize, last: usize| &line[words[first].start..words[last].end];
        let start = self.file_column.min(words.len());
        let mut values: Vec<&str> = (0..start).map(|word| text(word, word)).collect();
        if start == words.len() {
            return (values, false);
        }
        let ends_name = |word: &usize| has_known_extension(text(*word, *word));
        let by_count = start + words.len().saturating_sub(self.columns);
        let end = (start..=by_count).rfind(ends_name);
        let end = end.or_else(|| (by_count..words.len()).find(ends_name)).unwrap_or(by_count);
        values.push(text(start, end));
        for word in end + 1..words.len() {
            if values.len() + 1 == self.columns {
                values.push(text(word, words.len() - 1));
                return (values, word + 1 < words.len());
            }
            values.push(text(word, word));
        }
        (values, false)
    }
}

fn has_known_extension(name: &str) -> bool {
    Builtin::of_file_name(name.trim().trim_end_matches('"')).is_some()
}

/// Where each word of a line lies. A text in quotes is one word.
fn words_of(line: &str) -> Vec<Range<usize>> {
    let mut words = Vec::new();
    let mut rest = line.trim_start();
    while !rest.is_empty() {
        let plain_len = || rest.find(char::is_whitespace).unwrap_or(rest.len());
        let len = quoted_len(rest).unwrap_or_else(plain_len);
        let start = line.len() - rest.len();
        words.push(start..start + len);
        rest = rest[len..].trim_start();
    }
    words
}

/// The length of the word in quotes with which `text` starts, if it does.
fn quoted_len(text: &str) -> Option<usize> {
    let len = super::delimited::closing_quote(text.strip_prefix('"')?)? + 2;
    if text[len..].starts_with(|c: char| !c.is_whitespace()) { None } else { Some(len) }
}
