//! File names that are made from a row's columns, such as `{youtube_id}_{time_start:06}.mp4`.
//!
//! The notation is the part of Python's `str.format` that names of files use: a column as it is
//! written, a whole number with zeros in front, and a fixed count of decimals.

use std::sync::LazyLock;

use regex::Regex;

use super::numbers::Number;
use crate::base::{Error, Result};

/// A file's name has at most 255 bytes.
const MAX_DIGITS: usize = 255;

pub(crate) struct NameTemplate {
    pub(super) fields: Vec<TemplateField>,
    /// The text after the last field.
    pub(super) tail: String,
}

pub(super) struct TemplateField {
    /// The text since the field before it.
    pub(super) prefix: String,
    pub(super) column: String,
    /// `None` takes the value as it is written.
    pub(super) format: Option<NumberFormat>,
}

#[derive(Clone, Copy)]
pub(super) struct NumberFormat {
    /// The length to which zeros fill the number.
    width: usize,
    /// `None` for a whole number.
    decimals: Option<usize>,
}

impl NameTemplate {
    pub(crate) fn parse(template: &str) -> Result<Self> {
        let refusal = |why: &str| Error::invalid(format!("--file-name {template:?} {why}"));
        let mut fields = Vec::new();
        let mut text = String::new();
        let mut rest = template;
        while let Some(brace) = rest.find(['{', '}']) {
            text.push_str(&rest[..brace]);
            rest = &rest[brace..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                text.push_str(&rest[..1]);
                rest = &rest[2..];
                continue;
            }
            let Some((field, after)) = rest.strip_prefix('{').and_then(|open| open.split_once('}'))
            else {
                return Err(refusal("has a lone brace; double a brace that is part of the name"));
            };
            let (column, format) = field.split_once(':').unwrap_or((field, ""));
            if column.trim().is_empty() {
                return Err(refusal("has braces with no column's name in them"));
            }
            let format = match format {
                "" | "s" => None,
                _ => Some(NumberFormat::parse(format).ok_or_else(|| {
                    refusal(&format!("has the format {format:?}; write one such as 06 or .3f"))
                })?),
            };
            let prefix = std::mem::take(&mut text);
            fields.push(TemplateField { prefix, column: column.trim().to_owned(), format });
            rest = after;
        }
        if fields.is_empty() {
            return Err(refusal("names no column; write one in braces, as in '{id}.mp4'"));
        }
        Ok(Self { fields, tail: text + rest })
    }

    /// The name for values that are text or counts. `None` if `value_of` lacks one.
    pub(crate) fn fill(&self, value_of: impl Fn(&str) -> Option<String>) -> Option<String> {
        let mut name = String::new();
        for TemplateField { prefix, column, format } in &self.fields {
            let width = format.map_or(0, |format| format.width);
            name += &format!("{prefix}{:0>width$}", value_of(column)?);
        }
        Some(name + &self.tail)
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| field.column.as_str())
    }

    pub(super) fn uses(&self, column: &str) -> bool {
        self.columns().any(|used| used == column)
    }
}

impl NumberFormat {
    fn parse(text: &str) -> Option<Self> {
        static FORMAT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(?:0>?([0-9]+))?(?:d|\.([0-9]+)f)?$").expect("the pattern is valid")
        });
        let parts = FORMAT.captures(text)?;
        let mut counts = [None; 2];
        for (index, count) in counts.iter_mut().enumerate() {
            if let Some(digits) = parts.get(index + 1) {
                *count = Some(digits.as_str().parse().ok().filter(|count| *count <= MAX_DIGITS)?);
            }
        }
        Some(Self { width: counts[0].unwrap_or(0), decimals: counts[1] })
    }

    /// Gives `None` for a fraction where a whole number is wanted.
    pub(super) fn apply(self, number: Number) -> Option<String> {
        let width = self.width;
        Some(match self.decimals {
            Some(decimals) => format!("{:0width$.decimals$}", number.as_float()?),
            None => format!("{:0width$}", number.as_integer()?),
        })
    }
}
