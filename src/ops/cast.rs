//! Copying a dataset into the stored format, with columns of other types.
//!
//! This job only works out the new features, from those of the first split. The writer then casts
//! each row to them as it copies it.

use crate::base::{Error, Result};
use crate::dataset::Dataset;
use crate::feature::{FeatureType, Features, storage};
use crate::write::{DatasetWriter, WriteOptions};

/// Writes every split to `out`, with each of `columns` cast to its feature.
pub(crate) fn cast(
    splits: &[(String, Dataset)],
    columns: &[(String, FeatureType)],
    out: &str,
    options: &WriteOptions,
    on_row: &dyn Fn(),
) -> Result<Features> {
    let (_, first) = splits.first().ok_or_else(|| Error::not_found("the dataset has no splits"))?;
    let mut features = first.features().clone();
    for (name, target) in columns {
        let (_, from) = first.features().find(name)?;
        // A column that is of this kind already keeps its options.
        let is_alike = match (from.as_file(), target.as_file()) {
            (Some(from), Some(target)) => from.name() == target.name(),
            _ => from.is_json() && target.is_json(),
        };
        if !is_alike {
            let feature = feature_after_cast(from, target);
            // This refuses a cast that cannot work before anything is written.
            first.cast_column(name, feature.clone())?;
            features.insert(name, feature);
        }
    }
    let mut writer = DatasetWriter::create(out, &features, options)?;
    for (split, dataset) in splits {
        writer.write_dataset_with(split, dataset, &|| {
            on_row();
            Ok(())
        })?;
    }
    writer.finish()?;
    Ok(features)
}

/// The feature of a column that is cast to `target`.
///
/// If each innermost item can be a file, as in a list of paths, the lists stay and their items are
/// cast. Otherwise the whole value becomes one file, as nested lists of pixels do.
fn feature_after_cast(from: &FeatureType, target: &FeatureType) -> FeatureType {
    let mut item = from;
    let mut target_in_lists = target.clone();
    while let FeatureType::List(list) = item {
        item = list.item();
        target_in_lists = FeatureType::list(target_in_lists);
    }
    if !target.is_json() && storage::casts_from(&item.data_type()) {
        target_in_lists
    } else {
        target.clone()
    }
}
