//! Copying a dataset into the stored format, with columns of other types.

use crate::base::{Error, Result};
use crate::dataset::Dataset;
use crate::feature::{FeatureType, Features, storage};
use crate::write::{DatasetWriter, WriteOptions};

/// `target` for the column's items if they are each a file, as in a list of paths, else for the
/// whole of it, as for nested lists of pixels.
fn fitted(from: &FeatureType, target: &FeatureType) -> FeatureType {
    let (mut item, mut listed) = (from, target.clone());
    while let FeatureType::List(list) = item {
        (item, listed) = (list.item(), FeatureType::list(listed));
    }
    let is_file = storage::casts_from(&item.data_type());
    if is_file { listed } else { target.clone() }
}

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
        let from = first.features().find(name)?.1;
        // A column that is of this kind already keeps its options.
        if from.as_file().map(|file| file.name()) != target.as_file().map(|file| file.name()) {
            let feature = fitted(from, target);
            first.cast_column(name, feature.clone())?;
            features.insert(name, feature);
        }
    }
    let mut writer = DatasetWriter::create(out, &features, &options.clone().whole())?;
    for (split, dataset) in splits {
        writer.write_dataset_with(split, dataset, &|| {
            on_row();
            Ok(())
        })?;
    }
    writer.finish().map(|()| features)
}
