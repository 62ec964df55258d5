//! What the user may say about a table where its content leaves doubt.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::Serialize;

use super::template::NameTemplate;
use super::text;
use crate::base::{Error, Result};
use crate::feature::Features;
use crate::feature::builtin::{BUILTINS, Builtin};

/// The type of a metadata column, where it should not be inferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum ColumnType {
    /// Text, exactly as written.
    Text,
    /// 64-bit integers.
    Int,
    /// 64-bit floats.
    Float,
    /// `true` and `false`, in any case.
    Bool,
    /// A class label whose names are the column's distinct values, sorted.
    Class,
    /// Names of video files.
    Video,
    /// Names of image files.
    Image,
    /// Names of array files.
    Array,
    /// Names of files of model parameters.
    Parameters,
    /// Times such as `00:01:02.5`, as 64-bit floats that count seconds.
    Seconds,
    /// Any JSON values, each kept whole as the `Json` feature.
    Json,
    /// Names of files of sound.
    Audio,
}

impl ColumnType {
    /// In the order of the variants, which index it.
    const NAMES: [(Self, &str); 12] = [
        (Self::Text, "text"),
        (Self::Int, "int"),
        (Self::Float, "float"),
        (Self::Bool, "bool"),
        (Self::Class, "class"),
        (Self::Video, "video"),
        (Self::Image, "image"),
        (Self::Array, "array"),
        (Self::Parameters, "parameters"),
        (Self::Seconds, "seconds"),
        (Self::Json, "json"),
        (Self::Audio, "audio"),
    ];

    /// The feature of the files that the column names. It has the same name as the type.
    pub(crate) fn builtin(self) -> Option<&'static Builtin> {
        let name = Self::NAMES[self as usize].1;
        BUILTINS.into_iter().find(|builtin| builtin.name.eq_ignore_ascii_case(name))
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for ColumnType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        for (kind, name) in Self::NAMES {
            if name.eq_ignore_ascii_case(text) {
                return Ok(kind);
            }
        }
        let names = Self::NAMES.map(|(_, name)| name).join(", ");
        Err(Error::invalid(format!("{text:?} is not a column type; choose from {names}")))
    }
}

/// How tables and sidecar files are read, by `open` and by `build`.
#[derive(Clone, Debug, Default)]
pub struct MetadataOptions {
    /// The types that the user gave, by column.
    pub columns: BTreeMap<String, ColumnType>,
    /// The encoding of text files that have no byte order mark.
    pub encoding: Option<String>,
    /// The folder that file names start from, in place of the table's own.
    pub root: Option<String>,
    /// The columns of a table that has no header.
    pub header: Option<Vec<String>>,
    /// The template that makes a file's name from a row's columns.
    pub file_name: Option<String>,
    /// The column that names each row's split.
    pub split_column: Option<String>,
    /// The columns whose type comes from the dataset that is appended to, and not from the user.
    pub(crate) inherited: BTreeSet<String>,
    /// The columns of the dataset that is appended to.
    pub(crate) appended_to: Option<Features>,
    /// Whether the user has named one split for all rows.
    pub(crate) has_named_split: bool,
    /// Whether the table holds only values: its first line is the header, and no name is special.
    pub(crate) is_plain: bool,
}

impl MetadataOptions {
    pub(crate) fn set_root(&mut self, root: impl AsRef<Path>) {
        self.root = Some(root.as_ref().to_string_lossy().into_owned());
    }

    pub(crate) fn set_header(&mut self, names: impl IntoIterator<Item = impl Into<String>>) {
        self.header = Some(names.into_iter().map(Into::into).collect());
    }

    /// Refuses what is wrong whatever the source.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(label) = &self.encoding {
            text::by_label(label)?;
        }
        if let Some(names) = &self.header
            && names.iter().all(|name| name.trim().is_empty())
        {
            return Err(Error::invalid("--header names no column"));
        }
        self.template()?;
        Ok(())
    }

    /// The flag of the first option that is set and that only a table has a use for.
    pub(crate) fn table_option(&self) -> Option<&'static str> {
        if self.header.is_some() {
            Some("--header")
        } else if self.file_name.is_some() {
            Some("--file-name")
        } else {
            self.root.as_ref().map(|_| "--root")
        }
    }

    /// Whether these options show that a file of any name is meant as a table.
    pub(crate) fn describes_a_table(&self) -> bool {
        self.header.is_some() || self.file_name.is_some()
    }

    pub(super) fn template(&self) -> Result<Option<NameTemplate>> {
        self.file_name.as_deref().map(NameTemplate::parse).transpose()
    }

    /// Whether a column is declared as text, and so is kept exactly as written.
    pub(crate) fn is_text(&self, column: &str) -> bool {
        self.columns.get(column) == Some(&ColumnType::Text) && !self.inherited.contains(column)
    }

    /// Whether the user, or a card, has said that the source's rows are sound and not videos.
    pub(crate) fn asks_for_sound(&self) -> bool {
        self.file_type("audio") == Some(ColumnType::Audio) && self.file_type("video").is_none()
    }

    /// The type that the user gave to a column, if it says that the column names files.
    pub(crate) fn file_type(&self, column: &str) -> Option<ColumnType> {
        self.columns.get(column).copied().filter(|kind| kind.builtin().is_some())
    }
}
