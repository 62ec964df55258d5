//! The Python literals that NPY headers are written in, read as JSON values.
//!
//! A recursive descent parser takes the little that a header can hold: one dict, tuples and lists,
//! strings, integers, `True` and `False`. Tuples and lists both become JSON arrays. Nothing is
//! evaluated.

use std::fmt::Write;

use serde_json::Value;

use crate::base::{Error, Limit, Limits, Result};
use crate::tensor::shape_text;

/// The entries of a dict with string keys.
pub(super) fn parse_dict(text: &str, limits: &Limits) -> Result<Vec<(String, Value)>> {
    let mut parser = LiteralParser { rest: text, limits };
    parser.expect('{')?;
    let entries = parser.items('}', |parser| {
        let key = parser.string()?;
        parser.expect(':')?;
        Ok((key, parser.value(0)?))
    })?;
    if parser.rest.trim_ascii().is_empty() { Ok(entries) } else { Err(parser.malformed()) }
}

struct LiteralParser<'a> {
    rest: &'a str,
    limits: &'a Limits,
}

impl LiteralParser<'_> {
    fn malformed(&self) -> Error {
        let near: String = self.rest.trim_ascii().chars().take(20).collect();
        Error::corrupt(format!("the NPY header is malformed at {near:?}"))
    }

    /// Skips white space, and then `token` if that comes next. Returns whether it did.
    fn eat(&mut self, token: char) -> bool {
        self.rest = self.rest.trim_ascii_start();
        let Some(rest) = self.rest.strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    fn expect(&mut self, token: char) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.malformed()) }
    }

    fn next_char(&mut self) -> Result<char> {
        let next = self.rest.chars().next().ok_or_else(|| self.malformed())?;
        self.rest = &self.rest[next.len_utf8()..];
        Ok(next)
    }

    /// Items with commas between them, up to the bracket `close`. The last may have a comma too.
    fn items<T>(&mut self, close: char, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(',') {
                self.expect(close)?;
                break;
            }
        }
        Ok(items)
    }

    /// One value, which lies within this many open `brackets`.
    fn value(&mut self, brackets: u64) -> Result<Value> {
        for (open, close) in [('(', ')'), ('[', ']')] {
            if self.eat(open) {
                // Each record opens two: its list, and the tuple of a field.
                self.limits.check(Limit::NestingDepth, brackets / 2, "the header's depth")?;
                return self.items(close, |parser| parser.value(brackets + 1)).map(Value::Array);
            }
        }
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        let value = match word {
            "" | "u" | "b" => return self.string().map(Value::String),
            "True" => true.into(),
            "False" => false.into(),
            // Python 2 marked long integers.
            _ => Value::Number(word.trim_end_matches('L').parse().map_err(|_| self.malformed())?),
        };
        self.rest = rest;
        Ok(value)
    }

    fn string(&mut self) -> Result<String> {
        // A string may have the prefix of Python 2's text, or that of bytes.
        if !self.eat('u') {
            self.eat('b');
        }
        let quote = if self.eat('\'') {
            '\''
        } else {
            self.expect('"')?;
            '"'
        };
        let mut text = String::new();
        loop {
            match self.next_char()? {
                '\\' => text.push(self.escape()?),
                end if end == quote => return Ok(text),
                letter => text.push(letter),
            }
        }
    }

    /// The character that an escape stands for, once its backslash has been read.
    fn escape(&mut self) -> Result<char> {
        let digits = match self.next_char()? {
            'n' => return Ok('\n'),
            'r' => return Ok('\r'),
            't' => return Ok('\t'),
            same @ ('\\' | '\'' | '"') => return Ok(same),
            'x' => 2,
            'u' => 4,
            'U' => 8,
            _ => return Err(self.malformed()),
        };
        let (hex, rest) = self.rest.split_at_checked(digits).ok_or_else(|| self.malformed())?;
        let letter = u32::from_str_radix(hex, 16).ok().and_then(char::from_u32);
        let letter = letter.ok_or_else(|| self.malformed())?;
        self.rest = rest;
        Ok(letter)
    }
}

/// A type's description in Python's syntax, in ASCII.
pub(super) fn descr_text(descr: &Value) -> String {
    let Value::Array(fields) = descr else { return quoted(descr.as_str().unwrap_or_default()) };
    let fields: Vec<_> = fields.iter().map(field_text).collect();
    format!("[{}]", fields.join(", "))
}

/// One field of a record: `(name, descr)`, or `(name, descr, shape)`.
fn field_text(field: &Value) -> String {
    let name = descr_text(&field[0]);
    let descr = descr_text(&field[1]);
    match field[2].as_array() {
        Some(shape) => format!("({name}, {descr}, {})", shape_text(shape)),
        None => format!("({name}, {descr})"),
    }
}

fn quoted(text: &str) -> String {
    let mut quoted = String::from('\'');
    for letter in text.chars() {
        let _ = match letter {
            '\'' | '\\' => write!(quoted, "\\{letter}"),
            ' '..='~' => quoted.write_char(letter),
            _ => write!(quoted, "\\U{:08x}", u32::from(letter)),
        };
    }
    quoted + "'"
}
