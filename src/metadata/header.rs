//! What a table's column names mean, however they were typed.

use std::collections::HashSet;

use super::options::{ColumnType, MetadataOptions};
use super::text::composed;
use crate::base::{Error, Result};

/// Taken for `file_name` in a table that has no such column, in order of preference.
const STAND_INS: [&str; 9] = [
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
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Heading {
    pub(crate) name: String,
    pub(crate) role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Values,
    /// Each row names a file.
    File,
    /// Each row names a list of files.
    Files,
}

/// `File Name`, `FILE-NAME` and `fileName` are all `file_name`.
fn snake_case(name: &str) -> String {
    let mut words = String::new();
    let mut after_lowercase = false;
    for c in name.trim().chars() {
        let is_gap = c.is_whitespace() || c == '-' || c == '_';
        if (is_gap || after_lowercase && c.is_uppercase()) && !words.ends_with('_') {
            words.push('_');
        }
        if !is_gap {
            words.extend(c.to_lowercase());
        }
        after_lowercase = c.is_lowercase();
    }
    words
}

/// The column that `X_file_name` and its kin stand for.
fn file_heading(name: &str) -> Option<Heading> {
    let endings = [("file_name", Role::File, "video"), ("file_names", Role::Files, "videos")];
    endings.into_iter().find_map(|(ending, role, alone)| {
        let name = match name.strip_suffix(ending)? {
            "" => alone,
            prefix => prefix.strip_suffix('_').filter(|prefix| !prefix.is_empty())?,
        };
        Some(Heading { name: name.to_owned(), role })
    })
}

fn declared_files(name: &str, options: &MetadataOptions) -> bool {
    options.columns.get(name).is_some_and(|kind: &ColumnType| kind.holds_files())
}

/// How surely a row of names is a header: 2 with a column of files, 1 with a stand-in, else 0.
pub(super) fn likelihood<'a>(
    names: impl Iterator<Item = &'a str>,
    options: &MetadataOptions,
) -> u8 {
    let rate = |name: &str| {
        let plain = snake_case(name);
        if file_heading(&plain).is_some() || declared_files(name.trim(), options) {
            2
        } else {
            u8::from(STAND_INS.contains(&plain.as_str()))
        }
    };
    names.map(rate).max().unwrap_or(0)
}

pub(super) fn no_file_column<'a>(names: impl Iterator<Item = &'a str>) -> Error {
    let names: Vec<String> = names.take(12).map(|name| format!("{name:.40?}")).collect();
    Error::invalid(format!(
        "no column is called file_name (found {}); rename the one that names the files, \
         or add --column NAME=video",
        names.join(", ")
    ))
}

/// Names stay as they are, unless the column of files shows that the whole header was restyled.
pub(super) fn interpret(
    names: &[&str],
    options: &MetadataOptions,
    note: &mut dyn FnMut(String),
) -> Result<Vec<Heading>> {
    let written: Vec<String> = names.iter().map(|name| composed(name.trim()).into()).collect();
    let plain: Vec<String> = written.iter().map(|name| snake_case(name)).collect();
    let is_clean =
        written.iter().any(|name| file_heading(name).is_some() || declared_files(name, options));
    let stand_in = STAND_INS
        .iter()
        .find_map(|known| plain.iter().position(|name| name == known))
        .filter(|_| !is_clean && plain.iter().all(|name| file_heading(name).is_none()));
    let is_restyled = !is_clean && stand_in.is_none_or(|place| written[place] != plain[place]);

    let mut headings = Vec::new();
    for (place, name) in if is_restyled { &plain } else { &written }.iter().enumerate() {
        let known = file_heading(name).or_else(|| file_heading(&plain[place]));
        headings.push(if stand_in == Some(place) {
            note(format!("there is no file_name column, so {:?} names the files", written[place]));
            Heading { name: "video".into(), role: Role::File }
        } else if let Some(heading) = known {
            heading
        } else if name.is_empty() {
            Heading { name: format!("column_{}", place + 1), role: Role::Values }
        } else {
            let role = if declared_files(name, options) { Role::File } else { Role::Values };
            Heading { name: name.clone(), role }
        });
    }
    if headings.iter().all(|heading| heading.role == Role::Values) {
        return Err(no_file_column(names.iter().copied()));
    }
    let mut seen = HashSet::new();
    if let Some(again) = headings.iter().find(|heading| !seen.insert(&heading.name)) {
        let sources = headings.iter().zip(&written).filter(|(other, _)| other.name == again.name);
        let sources: Vec<String> = sources.map(|(_, name)| format!("{name:?}")).collect();
        let (sources, name) = (sources.join(" and "), &again.name);
        return Err(Error::invalid(format!("{sources} would both be column {name:?}; rename one")));
    }
    Ok(headings)
}
