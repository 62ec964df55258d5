//! Each column's key in the table, and the feature that it has when the table is read again.

use std::collections::HashSet;

use arrow::datatypes::DataType;

use crate::base::Result;
use crate::dataset::Dataset;
use crate::feature::storage::{self, is_cells};
use crate::feature::{FeatureType, Features, Video};
use crate::metadata::{ColumnRole, has_non_finite};
use crate::value::list_item;

/// How many rows of a column are searched at a time.
const SEARCH_ROWS: usize = 256;

/// Each column's key, by the convention of the `videofolder` loader. No two are the same.
pub(super) fn metadata_keys(features: &Features) -> Vec<String> {
    let mut keys = Vec::new();
    let mut renamed = HashSet::new();
    for (name, feature) in features.iter() {
        keys.push(match ColumnRole::of(feature) {
            ColumnRole::File if name == "video" => "file_name".to_owned(),
            ColumnRole::File => format!("{name}_file_name"),
            ColumnRole::Files => format!("{name}_file_names"),
            // Under its own name, this column would be taken to name files of the folder.
            ColumnRole::Values if name.ends_with("file_name") || name.ends_with("file_names") => {
                let mut key = format!("{name}_original");
                while features.get(&key).is_some() || !renamed.insert(key.clone()) {
                    key.push('_');
                }
                key
            }
            ColumnRole::Values => name.to_owned(),
        });
    }
    keys
}

/// The columns that have a NaN or an infinity in any split.
pub(super) fn non_finite_columns(splits: &[(String, Dataset)]) -> Result<HashSet<&str>> {
    let mut found = HashSet::new();
    for (_, dataset) in splits {
        for (name, feature) in dataset.features().iter() {
            if has_floats(&feature.data_type())
                && !found.contains(name)
                && is_non_finite(dataset, name)?
            {
                found.insert(name);
            }
        }
    }
    Ok(found)
}

fn is_non_finite(dataset: &Dataset, column: &str) -> Result<bool> {
    for start in (0..dataset.len()).step_by(SEARCH_ROWS) {
        dataset.context_at(start).cancel().check()?;
        let rows = Vec::from_iter(start..dataset.len().min(start + SEARCH_ROWS));
        for value in dataset.values(column, &rows)? {
            if has_non_finite(value)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn has_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.iter().any(|field| has_floats(field.data_type())),
        DataType::Map(entry, _) => has_floats(entry.data_type()),
        DataType::Dictionary(_, values) => has_floats(values),
        other if let Some(item) = list_item(other) => has_floats(item.data_type()),
        other => other.is_floating(),
    }
}

/// The features that come back from the table. `warn` hears of each that is not what it was.
pub(super) fn described_features(features: &Features, warn: &mut dyn FnMut(String)) -> Features {
    let mut described = Features::new();
    for (name, feature) in features.iter() {
        let is_values = ColumnRole::of(feature) == ColumnRole::Values;
        let mut kept = feature.map_leaves(&|leaf| match leaf {
            _ if !is_cells(&leaf.data_type()) => leaf.clone(),
            _ if is_values => DataType::Utf8.into(),
            FeatureType::File(_) => leaf.clone(),
            _ => storage::fields(),
        });
        if is_values && kept != *feature {
            warn(format!(
                "column {name:?} has files within other values, and a build of the export gives \
                 their names in place of them; use cast for an exact copy"
            ));
        }
        let read_back = FeatureType::from_json(&kept.to_json());
        if !matches!(&read_back, Ok(same) if *same == kept) {
            warn(format!(
                "column {name:?} will not be {feature} in a build of the export; use cast for an \
                 exact copy"
            ));
            let Ok(nearest) = read_back else { continue };
            kept = nearest;
        }
        described.insert(name, kept);
    }
    described
}

/// Whether these are a video and then integers, which any reader takes for what they are.
pub(super) fn speak_for_themselves(features: &Features) -> bool {
    let mut columns = features.iter();
    let Some(("video", video)) = columns.next() else { return false };
    let is_plain = |name: &str| !name.is_empty() && name.bytes().all(|c| c.is_ascii_lowercase());
    (*video == FeatureType::from(Video::new()) || *video == storage::fields())
        && columns
            .all(|(name, feature)| is_plain(name) && *feature == FeatureType::from(DataType::Int64))
}
