//! What a table's column names mean, however they were typed.
//!
//! As in `datasets`, `file_name` and `X_file_name` name one file a row, and `file_names` and
//! `X_file_names` a list. Two things are forgiven. A header such as `File Name,Start Time` was
//! restyled by a spreadsheet, so all its names go back to snake case. And a table with no such
//! column may have a usual alias of it, such as `path`.

use std::collections::HashSet;

use super::options::MetadataOptions;
use super::text::composed;
use crate::base::{Error, Result};

/// Taken for `file_name` in a table that has no such column, in order of preference.
const ALIASES: [&str; 9] = [
    "filename",
    "video",
    "video_path",
    "video_url",
    "file_path",
    "filepath",
    "file",
    "path",
    "url",
];

/// A column under the name that the dataset will give it.
pub(crate) struct ColumnHeading {
    pub(crate) name: String,
    pub(crate) role: ColumnRole,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ColumnRole {
    Values,
    /// Each row names a file.
    File,
    /// Each row names a list of files.
    Files,
}

/// How surely a row of names is a header, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum HeaderMatch {
    None,
    /// One name is among the [`ALIASES`].
    Alias,
    /// One name is that of a column of files, by its form or by the user's word.
    FileColumn,
}

/// `File Name`, `FILE-NAME` and `fileName` are all `file_name`.
fn snake_case(name: &str) -> String {
    let mut words = String::new();
    let mut after_lowercase = false;
    for c in name.trim().chars() {
        let is_gap = c.is_whitespace() || c == '-' || c == '_';
        let starts_word = after_lowercase && c.is_uppercase();
        if (is_gap || starts_word) && !words.ends_with('_') {
            words.push('_');
        }
        if !is_gap {
            words.extend(c.to_lowercase());
        }
        after_lowercase = c.is_lowercase();
    }
    words
}

/// The column that `file_name`, `X_file_name` or one of their plurals stands for.
pub(super) fn file_heading(name: &str) -> Option<ColumnHeading> {
    let (name, role) = match name {
        "file_name" => ("video", ColumnRole::File),
        "file_names" => ("videos", ColumnRole::Files),
        _ => match name.strip_suffix("_file_name") {
            Some(prefix) => (prefix, ColumnRole::File),
            None => (name.strip_suffix("_file_names")?, ColumnRole::Files),
        },
    };
    if name.is_empty() { None } else { Some(ColumnHeading { name: name.to_owned(), role }) }
}

/// How surely these names are a header, by the one that looks most like a column of files.
pub(super) fn best_match<'a>(
    names: impl Iterator<Item = &'a str>,
    options: &MetadataOptions,
) -> HeaderMatch {
    let mut best = HeaderMatch::None;
    for name in names {
        let snake = snake_case(name);
        if file_heading(&snake).is_some() || options.file_type(name.trim()).is_some() {
            return HeaderMatch::FileColumn;
        }
        if ALIASES.contains(&snake.as_str()) {
            best = HeaderMatch::Alias;
        }
    }
    best
}

pub(super) fn no_file_column<'a>(names: impl Iterator<Item = &'a str>) -> Error {
    let names: Vec<String> = names.take(12).map(|name| format!("{name:.40?}")).collect();
    Error::invalid(format!(
        "no column is called file_name (found {}); rename the one that names the files, \
         or add --column NAME=video",
        names.join(", ")
    ))
}

/// The heading of each column. Names stay as they are, unless the column of files shows that the
/// whole header was restyled.
pub(super) fn interpret(
    names: &[&str],
    options: &MetadataOptions,
    note: &mut dyn FnMut(String),
) -> Result<Vec<ColumnHeading>> {
    let written: Vec<String> = names.iter().map(|name| composed(name.trim()).into()).collect();
    let snake: Vec<String> = written.iter().map(|name| snake_case(name)).collect();
    let is_declared = |name: &str| options.file_type(name).is_some();
    let has_exact_name =
        written.iter().any(|name| file_heading(name).is_some() || is_declared(name));
    let alias = if has_exact_name { None } else { find_alias(&snake) };
    let is_restyled = match alias {
        Some(index) => written[index] != snake[index],
        None => !has_exact_name,
    };
    let chosen = if is_restyled { &snake } else { &written };

    let mut headings = Vec::new();
    for (index, name) in chosen.iter().enumerate() {
        let heading = if alias == Some(index) {
            note(format!("there is no file_name column, so {:?} names the files", written[index]));
            ColumnHeading { name: "video".into(), role: ColumnRole::File }
        } else if let Some(heading) = file_heading(name).or_else(|| file_heading(&snake[index])) {
            heading
        } else if name.is_empty() {
            ColumnHeading { name: format!("column_{}", index + 1), role: ColumnRole::Values }
        } else if is_declared(name) {
            ColumnHeading { name: name.clone(), role: ColumnRole::File }
        } else {
            ColumnHeading { name: name.clone(), role: ColumnRole::Values }
        };
        headings.push(heading);
    }
    if headings.iter().all(|heading| heading.role == ColumnRole::Values) {
        return Err(no_file_column(names.iter().copied()));
    }
    check_names_differ(&headings, &written)?;
    Ok(headings)
}

/// The index of the column that stands in for `file_name`, if no column of files makes it needless.
fn find_alias(snake_names: &[String]) -> Option<usize> {
    if snake_names.iter().any(|name| file_heading(name).is_some()) {
        return None;
    }
    ALIASES.iter().find_map(|alias| snake_names.iter().position(|name| name == alias))
}

fn check_names_differ(headings: &[ColumnHeading], written: &[String]) -> Result<()> {
    let mut seen = HashSet::new();
    for ColumnHeading { name, .. } in headings {
        if seen.insert(name) {
            continue;
        }
        let clashing = headings.iter().zip(written).filter(|(other, _)| other.name == *name);
        let sources: Vec<String> = clashing.map(|(_, source)| format!("{source:?}")).collect();
        let sources = sources.join(" and ");
        return Err(Error::invalid(format!("{sources} would both be column {name:?}; rename one")));
    }
    Ok(())
}
