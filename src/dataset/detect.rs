//! Finding the columns of a kind, by their features or else by their files.
//!
//! A Parquet file from another writer may hold videos in a bare `struct<bytes, path>`, with no
//! feature that says so. Such a column is judged by the first of its files that can be recognised.

use super::rows::Dataset;
use crate::base::{Error, Result};
use crate::feature::storage::is_cells;
use crate::feature::{FeatureType, Video};
use crate::shard::FileNames;
use crate::video::VideoOptions;

/// How far a column is searched for a file that can be recognised.
const MAX_ROWS_TRIED: usize = 100;
const MAX_FILES_TRIED: usize = 5;

impl Dataset {
    /// With each bare `struct<bytes, path>`, or list of them, cast to what its files turn out to be.
    #[doc(hidden)]
    pub fn detected(&self) -> Result<Self> {
        let mut dataset = self.clone();
        for (name, feature) in self.features.iter() {
            let item = innermost(feature);
            if !matches!(item, FeatureType::Struct(_)) || !is_cells(&item.data_type()) {
                continue;
            }
            // Any feature of files would do here: it only makes the structs read as cells.
            let as_files = self.cast_column(name, feature.map_leaves(&|_| Video::new().into()));
            if let Ok(as_files) = as_files
                && let Some(found) = as_files.detect_feature(name)?
            {
                dataset = dataset.into_cast(name, &feature.map_leaves(&|_| found.clone()))?;
            }
        }
        Ok(dataset)
    }

    /// The name of the only column of a feature such as `Video`, or of lists of it.
    ///
    /// If none is declared so, bare structs are judged by their content. A lone one that is nothing
    /// else is taken, so that opening its file says what is wrong.
    #[doc(hidden)]
    pub fn only_column(&self, kind: &str) -> Result<String> {
        let is_kind = |item: &FeatureType| item.as_file().map(|file| file.name()) == Some(kind);
        let mut found = self.columns_where(is_kind);
        if found.is_empty() {
            let detected = self.detected()?;
            found = detected.columns_where(is_kind);
            if found.is_empty() {
                found =
                    detected.columns_where(|item| !item.has_cells() && is_cells(&item.data_type()));
            }
        }
        match &found[..] {
            [only] => Ok(only.clone()),
            [] => Err(Error::not_found(format!(
                "there is no {kind} column among {}; name one with --column or column=",
                self.features
            ))),
            _ => Err(Error::invalid(format!(
                "choose a {kind} column with --column or column=: {}",
                found.join(", ")
            ))),
        }
    }

    /// The names of the columns whose feature, inside any lists, `fits`.
    fn columns_where(&self, fits: impl Fn(&FeatureType) -> bool) -> Vec<String> {
        let columns = self.features.iter().filter(|(_, feature)| fits(innermost(feature)));
        columns.map(|(name, _)| name.to_owned()).collect()
    }

    /// The feature of the first file in a column that can be opened and recognised. A bad file is
    /// passed over, but a failure of the network says nothing of the column, and is an error.
    fn detect_feature(&self, column: &str) -> Result<Option<FeatureType>> {
        let mut files_tried = 0;
        for row in 0..self.len.min(MAX_ROWS_TRIED) {
            let value = match self.stored_value(row, column, FileNames::Optional) {
                Ok(value) => value,
                Err(error) if error.is_about_the_data() => continue,
                Err(error) => return Err(error),
            };
            let Some(&cell) = value.cells().first() else { continue };
            let context = self.context_at(row);
            match cell.open(context).and_then(|file| FeatureType::detect(&file, context)) {
                Ok(Some(feature)) => return Ok(Some(feature)),
                Err(error) if !error.is_about_the_data() => {
                    return Err(self.locate_error(error, row, column));
                }
                _ => {}
            }
            files_tried += 1;
            if files_tried == MAX_FILES_TRIED {
                break;
            }
        }
        Ok(None)
    }

    /// The stream and the corrections that a column of videos, or of lists of them, declares.
    pub(crate) fn video_options(&self, column: &str) -> VideoOptions {
        let video = self.features.get(column).and_then(|it| innermost(it).downcast::<Video>());
        video.unwrap_or_default().reader_options(self.context())
    }
}

/// The item of a list, at any depth.
fn innermost(feature: &FeatureType) -> &FeatureType {
    if let FeatureType::List(list) = feature { innermost(list.item()) } else { feature }
}
