//! Finding the columns of a kind, by their features or else by their files.

use super::rows::Dataset;
use crate::base::{Error, Result};
use crate::feature::storage::is_cells;
use crate::feature::{FeatureType, Video};
use crate::shard::Names;

impl Dataset {
    /// With each bare `struct<bytes, path>`, or list of them, cast to what its files turn out to be.
    #[doc(hidden)]
    pub fn detected(&self) -> Result<Self> {
        self.features.iter().try_fold(self.clone(), |dataset, (name, feature)| {
            let item = innermost(feature);
            let is_bare = matches!(item, FeatureType::Struct(_)) && is_cells(&item.data_type());
            let as_files =
                || self.cast_column(name, feature.map_leaves(&|_| Video::new().into())).ok();
            match is_bare.then(|| as_files()?.detect(name)).flatten() {
                Some(found) => dataset.cast_column(name, feature.map_leaves(&|_| found.clone())),
                None => Ok(dataset),
            }
        })
    }

    /// The name of the only column of a feature such as `Video`, or of lists of it.
    ///
    /// If none is declared so, bare structs are judged by their content. A lone one that is nothing
    /// else is taken, so that opening its file says what is wrong.
    #[doc(hidden)]
    pub fn only_column(&self, kind: &str) -> Result<String> {
        let named = |dataset: &Self, fits: &dyn Fn(&FeatureType) -> bool| {
            let columns = dataset.features.iter().filter(|(_, feature)| fits(innermost(feature)));
            columns.map(|(name, _)| name.to_owned()).collect::<Vec<_>>()
        };
        let is_kind =
            |feature: &FeatureType| feature.as_file().is_some_and(|file| file.name() == kind);
        let is_bare =
            |feature: &FeatureType| !feature.has_cells() && is_cells(&feature.data_type());
        let mut found = named(self, &is_kind);
        if found.is_empty() {
            let detected = self.detected()?;
            found = named(&detected, &is_kind);
            if found.is_empty() {
                found = named(&detected, &is_bare);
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

    /// The first file in a column that can be opened, among its first rows.
    fn detect(&self, column: &str) -> Option<FeatureType> {
        const ROWS_TRIED: usize = 100;
        const FILES_TRIED: usize = 5;
        let cells = (0..self.len.min(ROWS_TRIED)).filter_map(|row| {
            let value = self.stored(row, column, Names::Optional).ok()?;
            Some((row, value.cells().first().copied()?.clone()))
        });
        cells.take(FILES_TRIED).find_map(|(row, cell)| {
            let context = self.context_at(row);
            FeatureType::detect(&cell.open(context).ok()?, context).ok()?
        })
    }

    /// The stream that a column of videos declares.
    pub(crate) fn stream_of(&self, column: &str) -> Option<usize> {
        self.features.get(column)?.downcast::<Video>()?.reader_options(self.context()).stream
    }
}

fn innermost(feature: &FeatureType) -> &FeatureType {
    if let FeatureType::List(list) = feature { innermost(list.item()) } else { feature }
}
