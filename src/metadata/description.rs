//! The file that `export` writes beside a table, with what JSON Lines cannot say.
//!
//! It gives the table's split, the column that each key stands for, and each column's feature.
//! People edit exported folders, so each part counts only while it fits: the split while the folder
//! has its name, the keys while those of the files are there, and a feature while it can hold the
//! column's values. The file is JSON, under an extension that `datasets` does not take for data.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::header::{ColumnHeading, ColumnRole, file_heading};
use super::options::MetadataOptions;
use crate::base::{Error, Limit, Result};
use crate::blob::Blob;
use crate::feature::storage::is_cells;
use crate::feature::{FeatureType, Features};
use crate::storage::Context;

/// The name of an exported table.
pub(crate) const EXPORTED_TABLE: &str = "metadata.jsonl";
/// The name of its description.
pub(crate) const DESCRIPTION: &str = "metadata.reelset";

#[derive(Serialize, Deserialize)]
pub(crate) struct TableDescription {
    pub(crate) split: String,
    /// The name of the table's folder, which is empty for the top of the export.
    pub(crate) folder: String,
    pub(crate) features: Features,
    /// The column of each key that is not its column's name.
    pub(crate) renamed: BTreeMap<String, String>,
    /// Whether classes are read as their names, and not as class labels.
    #[serde(skip)]
    pub(crate) names_classes: bool,
}

impl TableDescription {
    pub(crate) fn read(file: &Blob, context: &Context) -> Result<Self> {
        context.limits().check(Limit::HeaderBytes, file.len(), "the file's size")?;
        let description: Self = serde_json::from_slice(&file.read_all()?).map_err(|why| {
            Error::corrupt(format!("{why}; remove this file to read the table without it"))
        })?;
        if description.split.is_empty() || description.split.contains(['/', '\\']) {
            return Err(Error::corrupt(format!("{:?} is no name of a split", description.split)));
        }
        Ok(description)
    }

    /// The heading of each key, unless a key of files is missing or two would share a name.
    pub(super) fn headings(
        &self,
        keys: &[&str],
        options: &MetadataOptions,
    ) -> Option<Vec<ColumnHeading>> {
        let mut headings = Vec::new();
        let mut roles = HashMap::new();
        for key in keys {
            let name = self.renamed.get(*key).map_or(*key, String::as_str);
            let mut heading = ColumnHeading { name: name.to_owned(), role: ColumnRole::Values };
            if let Some(feature) = self.features.get(name) {
                heading.role = ColumnRole::of(feature);
            } else if let Some(files) = file_heading(key) {
                heading = files;
            }
            if heading.role == ColumnRole::Values && options.file_type(name).is_some() {
                heading.role = ColumnRole::File;
            }
            if roles.insert(heading.name.clone(), heading.role).is_some() {
                return None;
            }
            headings.push(heading);
        }
        for (name, feature) in self.features.iter() {
            let names_files = ColumnRole::of(feature) != ColumnRole::Values;
            if names_files && !keys.is_empty() && !roles.contains_key(name) {
                return None;
            }
        }
        Some(headings)
    }
}

impl ColumnRole {
    /// How a table holds a column of this feature.
    pub(crate) fn of(feature: &FeatureType) -> Self {
        match feature {
            FeatureType::List(list) if is_cells(&list.item().data_type()) => Self::Files,
            _ if is_cells(&feature.data_type()) => Self::File,
            _ => Self::Values,
        }
    }
}
