//! What the user may say about a table where its content leaves doubt.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::base::{Error, Result};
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
}

impl ColumnType {
    /// In the order of the variants, which index it.
    const NAMES: [(Self, &str); 9] = [
        (Self::Text, "text"),
        (Self::Int, "int"),
        (Self::Float, "float"),
        (Self::Bool, "bool"),
        (Self::Class, "class"),
        (Self::Video, "video"),
        (Self::Image, "image"),
        (Self::Array, "array"),
        (Self::Parameters, "parameters"),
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

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct MetadataOptions {
    /// The types that the user gave, by column.
    pub(crate) columns: BTreeMap<String, ColumnType>,
    /// The columns whose type comes from the dataset that is appended to, and not from the user.
    pub(crate) inherited: BTreeSet<String>,
    /// The encoding of text files that have no byte order mark.
    pub(crate) encoding: Option<String>,
}

impl MetadataOptions {
    /// Whether a column is declared as text, and so is kept exactly as written.
    pub(crate) fn is_text(&self, column: &str) -> bool {
        self.columns.get(column) == Some(&ColumnType::Text) && !self.inherited.contains(column)
    }

    /// The type that the user gave to a column, if it says that the column names files.
    pub(crate) fn file_type(&self, column: &str) -> Option<ColumnType> {
        self.columns.get(column).copied().filter(|kind| kind.builtin().is_some())
    }
}
