//! What a table's column names mean, however they were typed.
//!
//! As in `datasets`, `file_name` and `X_file_name` name one file a row, and `file_names` and
//! `X_file_names` a list. Two things are forgiven. A header such as `File Name,Start Time` was
//! restyled by a spreadsheet, so all its names go back to snake case. And a table with no such
//! column may have a usual alias of it, such as `path`. A template makes the column of files from
//! others.

use std::collections::HashSet;

use super::options::MetadataOptions;
use super::template::NameTemplate;
use super::text::composed;
use crate::base::{Error, Result};

/// The column that `file_name` stands for.
pub(super) const MAIN_COLUMN: &str = "video";
/// The column that `file_names` stands for, and the last resort of a table with no other alias.
pub(super) const LIST_COLUMN: &str = "videos";

/// Taken for `file_name` in a table that has no such column, in order of preference.
const ALIASES: [&str; 10] = [
    "filename",
    "video",
    "video_path",
    "video_url",
    "file_path",
    "filepath",
    "file",
    "path",
    "url",
    LIST_COLUMN,
];

/// The same for a table that has none of those either.
const SOUND_ALIASES: [&str; 6] =
    ["audio", "audio_path", "audio_filepath", "audio_file", "audio_url", "wav"];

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
    /// One name is among the [`SOUND_ALIASES`].
    SoundAlias,
    /// One name is among the [`ALIASES`].
    Alias,
    /// One name is that of a column of files, by its form or by the user's word.
    FileColumn,
}

/// `File Name`, `FILE-NAME` and `fileName` are all `file_name`.
pub(super) fn snake_case(name: &str) -> String {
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
        "file_name" => (MAIN_COLUMN, ColumnRole::File),
        "file_names" => (LIST_COLUMN, ColumnRole::Files),
        _ => match name.strip_suffix("_file_name") {
            Some(prefix) => (prefix, ColumnRole::File),
            None => (name.strip_suffix("_file_names")?, ColumnRole::Files),
        },
    };
    if name.is_empty() { None } else { Some(ColumnHeading { name: name.to_owned(), role }) }
}

/// Tells the rows that are headers, and what their names mean.
pub(super) struct HeaderRules<'a> {
    options: &'a MetadataOptions,
    pub(super) template: Option<NameTemplate>,
    has_sound_aliases: bool,
}

impl<'a> HeaderRules<'a> {
    pub(super) fn new(options: &'a MetadataOptions) -> Result<Self> {
        Ok(Self { options, template: options.template()?, has_sound_aliases: true })
    }

    /// Without them, a column called `audio` is no sign that a table names files.
    pub(super) fn with_sound_aliases(self, has_sound_aliases: bool) -> Self {
        Self { has_sound_aliases, ..self }
    }

    /// The names that the user gave to the columns.
    pub(super) fn given_names(&self) -> Option<&'a [String]> {
        self.options.header.as_deref()
    }

    pub(super) fn is_plain(&self) -> bool {
        self.options.is_plain
    }

    /// How surely these names are a header, by the one that looks most like a column of files.
    pub(super) fn best_match<'n>(&self, names: impl Iterator<Item = &'n str>) -> HeaderMatch {
        if self.is_plain() {
            return HeaderMatch::FileColumn;
        }
        let names: Vec<&str> = names.collect();
        if self.template.is_none() {
            return names.iter().map(|name| self.match_of(name)).max().unwrap_or(HeaderMatch::None);
        }
        if self.lacking_column(&names).is_none() {
            HeaderMatch::FileColumn
        } else {
            HeaderMatch::None
        }
    }

    fn match_of(&self, name: &str) -> HeaderMatch {
        let snake = snake_case(name);
        if self.names_files(&snake) || self.names_files(name.trim()) {
            HeaderMatch::FileColumn
        } else if ALIASES.contains(&snake.as_str()) {
            HeaderMatch::Alias
        } else if self.has_sound_aliases && SOUND_ALIASES.contains(&snake.as_str()) {
            HeaderMatch::SoundAlias
        } else {
            HeaderMatch::None
        }
    }

    /// Whether a column names files, by its form or by the user's word.
    fn names_files(&self, name: &str) -> bool {
        file_heading(name).is_some() || self.options.file_type(name).is_some()
    }

    /// The index of the first column that names a file, or from which its name is made.
    pub(super) fn first_file_column(&self, names: &[String]) -> Option<usize> {
        if let Some(template) = &self.template {
            return names.iter().position(|name| template.uses(name.trim()));
        }
        let best = self.best_match(names.iter().map(String::as_str));
        names.iter().position(|name| self.match_of(name) == best)
    }

    /// The first of the template's columns that is not among `names`.
    fn lacking_column(&self, names: &[&str]) -> Option<&str> {
        let is_named = |column: &str, name: &str| {
            composed(name.trim()) == composed(column) || snake_case(name) == column
        };
        let mut columns = self.template.as_ref()?.columns();
        columns.find(|column| !names.iter().any(|name| is_named(column, name)))
    }

    pub(super) fn no_file_column(&self, names: &[&str]) -> Error {
        let found: Vec<String> = names.iter().take(12).map(|name| format!("{name:.40?}")).collect();
        let found = found.join(", ");
        Error::invalid(match self.lacking_column(names) {
            Some(column) => {
                format!("--file-name needs a column {column:?}, and there is none (found {found})")
            }
            None => format!(
                "no column is called file_name (found {found}); rename the one that names the \
                 files, or add --column NAME=video, --file-name '{{NAME}}.mp4', or for a table \
                 with no header --header file_name,label"
            ),
        })
    }

    /// The heading of each column. Names stay as they are, unless the column of files shows that
    /// the whole header was restyled.
    pub(super) fn interpret(
        &self,
        names: &[&str],
        note: &mut dyn FnMut(String),
    ) -> Result<Vec<ColumnHeading>> {
        if self.best_match(names.iter().copied()) == HeaderMatch::None {
            return Err(self.no_file_column(names));
        }
        let written: Vec<String> = names.iter().map(|name| composed(name.trim()).into()).collect();
        if self.is_plain() {
            return plain_headings(&written);
        }
        let snake: Vec<String> = written.iter().map(|name| snake_case(name)).collect();
        let alias = self.find_alias(&written, &snake);
        let is_restyled = match (&self.template, alias) {
            (Some(template), _) => {
                template.columns().any(|used| !written.iter().any(|w| w == used))
            }
            (None, Some(index)) => written[index] != snake[index],
            (None, None) => !written.iter().any(|name| self.names_files(name)),
        };
        let chosen = if is_restyled { &snake } else { &written };

        let mut headings = Vec::new();
        for (index, name) in chosen.iter().enumerate() {
            let mut heading = self.heading(name, &snake[index], index);
            if alias == Some(index) {
                let name = &written[index];
                note(format!("there is no file_name column, so {name:?} names the files"));
                let stands_for =
                    if snake[index] == LIST_COLUMN { "file_names" } else { "file_name" };
                heading = file_heading(stands_for).unwrap_or(heading);
            } else if let Some(template) = &self.template
                && heading.name == MAIN_COLUMN
            {
                heading = displaced(name, template, note);
            }
            headings.push(heading);
        }
        check_names_differ(&headings, &written)?;
        Ok(headings)
    }

    fn heading(&self, name: &str, snake: &str, index: usize) -> ColumnHeading {
        if let Some(heading) = file_heading(name).or_else(|| file_heading(snake)) {
            heading
        } else if name.is_empty() {
            ColumnHeading { name: format!("column_{}", index + 1), role: ColumnRole::Values }
        } else if self.options.file_type(name).is_some() {
            ColumnHeading { name: name.to_owned(), role: ColumnRole::File }
        } else {
            ColumnHeading { name: name.to_owned(), role: ColumnRole::Values }
        }
    }

    /// The index of the column that stands in for `file_name`, if nothing makes it needless.
    fn find_alias(&self, written: &[String], snake: &[String]) -> Option<usize> {
        if self.template.is_some() || written.iter().chain(snake).any(|name| self.names_files(name))
        {
            return None;
        }
        ALIASES
            .iter()
            .chain(&SOUND_ALIASES)
            .find_map(|alias| snake.iter().position(|name| name == alias))
    }
}

/// The heading of a column whose name the files of a template take. If the template uses it, it
/// is the column of those files.
fn displaced(name: &str, template: &NameTemplate, note: &mut dyn FnMut(String)) -> ColumnHeading {
    if template.uses(name) {
        return ColumnHeading { name: MAIN_COLUMN.into(), role: ColumnRole::File };
    }
    let kept = format!("{name}_original");
    note(format!("--file-name names the files, so the column {name:?} is kept as {kept:?}"));
    ColumnHeading { name: kept, role: ColumnRole::Values }
}

fn plain_headings(written: &[String]) -> Result<Vec<ColumnHeading>> {
    let mut headings = Vec::new();
    for (number, name) in (1..).zip(written) {
        let name = if name.is_empty() { format!("column_{number}") } else { name.clone() };
        headings.push(ColumnHeading { name, role: ColumnRole::Values });
    }
    check_names_differ(&headings, written)?;
    Ok(headings)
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
