//! The dataset's columns: the source's, those of details, and those of a dataset that is added to.
//!
//! When a build appends, the old columns stand. Each new column must be one of them, and its values
//! are brought to the old type only where that loses nothing. New classes are numbered after the old
//! ones, so the labels in the old shards keep their meaning.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use indexmap::IndexSet;

use super::cells::{holds_files, is_video};
use super::details::VideoDetails;
use super::options::BuildOptions;
use super::segments::{SegmentColumn, check_appended, choose_cuts, record_times, videos_of};
use super::source::BuildSource;
use crate::base::{Error, Result};
use crate::feature::{ClassLabel, FeatureType, Features, builtin, storage, strict_cast};
use crate::layout::TableColumn;

pub(super) struct BuildSchema {
    pub(super) features: Features,
    /// The columns of videos that have columns of details.
    pub(super) detailed: Vec<String>,
    /// The columns of videos whose segments are cut.
    pub(super) cut: Vec<SegmentColumn>,
}

impl BuildSchema {
    /// Also brings the source's values in line with an `existing` dataset.
    pub(super) fn of(
        source: &mut BuildSource,
        existing: Option<&Features>,
        options: &BuildOptions,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let mut features = source.table.features.clone();
        record_times(&mut features, options)?;
        // What a preset has encoded is sound.
        if options.lenient && options.preset.is_none() {
            for (name, video) in videos_of(&features) {
                features.insert(name, video.with_strict(false));
            }
        }
        let cut = choose_cuts(&mut features, existing, options, notes)?;
        let mut detailed = Vec::new();
        for (name, feature) in source.table.features.iter() {
            if is_video(feature) && needs_details(name, &features, existing, options) {
                add_details(name, &mut features)?;
                detailed.push(name.to_owned());
            }
        }
        if let Some(existing) = existing {
            check_appended(&features, existing)?;
            features = extended(existing, &features, source, notes)?;
        }
        Ok(Self { features, detailed, cut })
    }
}

/// Details are written if they are asked for, and wherever they would else go stale or missing.
fn needs_details(
    column: &str,
    features: &Features,
    existing: Option<&Features>,
    options: &BuildOptions,
) -> bool {
    let changes_videos =
        options.preset.is_some() || options.cut || options.time_columns().is_some();
    let would_go_stale = changes_videos && has_details(column, features);
    let would_go_missing = matches!(existing, Some(existing) if has_details(column, existing));
    options.details || would_go_stale || would_go_missing
}

/// Whether `features` has every column of details for `column`, each with its type.
fn has_details(column: &str, features: &Features) -> bool {
    VideoDetails::columns(column).iter().all(|(name, data_type)| {
        matches!(features.get(name), Some(feature) if feature.data_type() == *data_type)
    })
}

fn add_details(column: &str, features: &mut Features) -> Result<()> {
    if !cfg!(feature = "video") {
        return Err(Error::unsupported("details need the video feature, which this build lacks"));
    }
    let is_refresh = has_details(column, features);
    for (name, data_type) in VideoDetails::columns(column) {
        if !is_refresh && features.get(&name).is_some() {
            return Err(Error::invalid(format!(
                "the source has its own column {name:?}; rename it to get details"
            )));
        }
        features.insert(name, data_type);
    }
    Ok(())
}

/// The `existing` features, with any new class after the old ones.
fn extended(
    existing: &Features,
    new: &Features,
    source: &mut BuildSource,
    notes: &mut Vec<String>,
) -> Result<Features> {
    let mut features = existing.clone();
    for (index, (name, feature)) in new.iter().enumerate() {
        let refusal = |why: &str| Error::invalid(format!("cannot append: {why}")).in_column(name);
        let Some(old) = existing.get(name) else {
            return Err(refusal("the dataset has no such column"));
        };
        if is_stored_alike(old, feature) {
            continue;
        }
        let misfit =
            || refusal(&format!("it is {old} in the dataset, and {feature} in the source"));
        // A dataset's values are not in the table, so they cannot be changed.
        let values = match source.table.columns.get_mut(index) {
            Some(TableColumn::Values(values)) if source.stored.is_none() => values,
            _ => return Err(misfit()),
        };
        match (old, feature) {
            (FeatureType::ClassLabel(old), FeatureType::ClassLabel(new)) => {
                let classes = merge_classes(old, new, values);
                let old_count = old.names().len();
                if classes.len() > old_count {
                    notes.push(format!(
                        "column {name:?} has new classes, numbered from {old_count}"
                    ));
                }
                features.insert(name, ClassLabel::new(classes)?);
            }
            (FeatureType::Value(_) | FeatureType::List(_) | FeatureType::Struct(_), _) => {
                *values = reversible_cast(values, &old.data_type()).ok_or_else(misfit)?;
            }
            _ => return Err(misfit()),
        }
    }
    check_absent_columns(existing, new, notes)?;
    Ok(features)
}

/// Files of one kind are stored alike, whatever options their features have. The first release
/// stored sound as a plain struct.
fn is_stored_alike(old: &FeatureType, new: &FeatureType) -> bool {
    match (old, new) {
        (FeatureType::File(old), FeatureType::File(new)) => old.name() == new.name(),
        _ => {
            let as_plain = |leaf: &FeatureType| {
                if builtin::AUDIO.describes(leaf) { storage::fields() } else { leaf.clone() }
            };
            old.map_leaves(&as_plain) == new.map_leaves(&as_plain)
        }
    }
}

/// The old classes followed by the new ones. It renumbers the new `labels` to match.
fn merge_classes<'a>(
    old: &'a ClassLabel,
    new: &'a ClassLabel,
    labels: &mut ArrayRef,
) -> IndexSet<&'a str> {
    let mut classes: IndexSet<&str> = old.names().collect();
    let mut merged_labels = Vec::new();
    for name in new.names() {
        let (label, _) = classes.insert_full(name);
        merged_labels.push(label as i64);
    }
    let renumber = |label: Option<i64>| match usize::try_from(label?) {
        Ok(index) => merged_labels.get(index).copied(),
        // -1 stands for no label, in any list of classes.
        Err(_) => label,
    };
    *labels =
        Arc::new(Int64Array::from_iter(labels.as_primitive::<Int64Type>().iter().map(renumber)));
    classes
}

/// The values as another type, if casting them back gives the same values.
///
/// This is stricter than casting a column to a feature, which lets floats round and makes 7 of the
/// text `007`. Nobody asked for this cast, so it may lose nothing.
fn reversible_cast(values: &ArrayRef, to: &DataType) -> Option<ArrayRef> {
    let cast = strict_cast(values, to).ok()?;
    let undone = strict_cast(&cast, values.data_type()).ok()?;
    if undone.as_ref() == values.as_ref() { Some(cast) } else { None }
}

/// A column that the source lacks is null in the new rows, but they must have some file.
fn check_absent_columns(
    existing: &Features,
    new: &Features,
    notes: &mut Vec<String>,
) -> Result<()> {
    let has_files = new.iter().any(|(_, feature)| holds_files(feature));
    for (name, feature) in existing.iter() {
        if new.get(name).is_some() {
            continue;
        }
        if holds_files(feature) && !has_files {
            return Err(Error::invalid("cannot append: the source has no files").in_column(name));
        }
        notes.push(format!("the source has no column {name:?}, so it is null in the new rows"));
    }
    Ok(())
}
