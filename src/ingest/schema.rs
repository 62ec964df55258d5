//! The dataset's columns: the source's, those of details, and those of a dataset that is added to.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use indexmap::IndexSet;

use super::cells::{holds_files, is_video};
use super::details::Details;
use super::options::BuildOptions;
use super::source::Source;
use crate::base::{Error, Result};
use crate::feature::{ClassLabel, FeatureType, Features, strict_cast};
use crate::layout::tables::Column;
use crate::metadata::{ColumnType, MetadataOptions};

pub(super) struct Schema {
    pub(super) features: Features,
    /// The columns of videos that have columns of details.
    pub(super) detailed: Vec<String>,
}

/// The user's options, with each column of the `existing` dataset read as the type that it has there.
pub(super) fn metadata_options(
    options: &BuildOptions,
    existing: Option<&Features>,
) -> MetadataOptions {
    let mut metadata = options.metadata.clone();
    for (name, feature) in existing.iter().flat_map(|features| features.iter()) {
        let kind = match (feature, feature.data_type()) {
            (FeatureType::ClassLabel(_), _) => ColumnType::Class,
            (_, DataType::Utf8) => ColumnType::Text,
            (_, DataType::Float64) => ColumnType::Float,
            _ => continue,
        };
        metadata.columns.entry(name.to_owned()).or_insert(kind);
    }
    metadata
}

impl Schema {
    /// Brings the source's values in line with an `existing` dataset.
    pub(super) fn of(
        source: &mut Source,
        existing: Option<&Features>,
        options: &BuildOptions,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let mut features = source.sheet.features.clone();
        let mut detailed = Vec::new();
        for (name, _) in source.sheet.features.iter().filter(|(_, feature)| is_video(feature)) {
            let columns = Details::columns(name);
            let has_all = |features: &Features| {
                columns.iter().all(|(name, kind)| {
                    features.get(name).is_some_and(|has| has.data_type() == *kind)
                })
            };
            // Details that are there already must not go stale, or missing.
            let is_refreshed = has_all(&features) && (options.details || options.preset.is_some());
            if !(options.details || is_refreshed || existing.is_some_and(has_all)) {
                continue;
            }
            if !cfg!(feature = "video") {
                return Err(Error::unsupported(
                    "details need the video feature, which this build lacks",
                ));
            }
            if let Some((clash, _)) =
                columns.iter().find(|(name, _)| !has_all(&features) && features.get(name).is_some())
            {
                return Err(Error::invalid(format!(
                    "the source has its own column {clash:?}; rename it to get details"
                )));
            }
            columns.into_iter().for_each(|(name, data_type)| features.insert(name, data_type));
            detailed.push(name.to_owned());
        }
        if let Some(existing) = existing {
            features = extended(existing, &features, source, notes)?;
        }
        Ok(Self { features, detailed })
    }
}

/// The `existing` features, with any new class after the old ones.
fn extended(
    existing: &Features,
    new: &Features,
    source: &mut Source,
    notes: &mut Vec<String>,
) -> Result<Features> {
    let mut features = existing.clone();
    for (place, (name, feature)) in new.iter().enumerate() {
        let refusal = |why: String| Error::invalid(format!("cannot append: {why}")).in_column(name);
        let old =
            existing.get(name).ok_or_else(|| refusal("the dataset has no such column".into()))?;
        let misfit = || refusal(format!("it is {old} in the dataset, and {feature} in the source"));
        let column = source.sheet.columns.get_mut(place).filter(|_| source.stored.is_none());
        match (old, feature, column) {
            _ if old == feature => {}
            (FeatureType::File(old), FeatureType::File(new), _) if old.name() == new.name() => {}
            (
                FeatureType::ClassLabel(old),
                FeatureType::ClassLabel(new),
                Some(Column::Values(values)),
            ) => {
                let mut names: IndexSet<&str> = old.names().collect();
                let places: Vec<i64> =
                    new.names().map(|name| names.insert_full(name).0 as i64).collect();
                let moved = values
                    .as_primitive::<Int64Type>()
                    .iter()
                    .map(|label| places.get(label? as usize).copied());
                *values = Arc::new(Int64Array::from_iter(moved));
                if names.len() > old.names().len() {
                    notes.push(format!(
                        "column {name:?} has new classes, numbered from {}",
                        old.names().len()
                    ));
                }
                features.insert(name, ClassLabel::new(names)?);
            }
            (
                FeatureType::Value(_) | FeatureType::List(_) | FeatureType::Struct(_),
                _,
                Some(Column::Values(values)),
            ) => {
                // A cast is taken only if it can be undone, so that it loses nothing.
                let cast = strict_cast(values, &old.data_type()).map_err(|_| misfit())?;
                let undone = strict_cast(&cast, values.data_type()).map_err(|_| misfit())?;
                if undone.as_ref() != values.as_ref() {
                    return Err(misfit());
                }
                *values = cast;
            }
            _ => return Err(misfit()),
        }
    }
    for (name, feature) in existing.iter().filter(|(name, _)| new.get(name).is_none()) {
        if holds_files(feature) && new.iter().all(|(_, feature)| !holds_files(feature)) {
            return Err(Error::invalid("cannot append: the source has no files").in_column(name));
        }
        notes.push(format!("the source has no column {name:?}, so it is null in the new rows"));
    }
    Ok(features)
}
