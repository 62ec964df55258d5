//! Finding the files, and the videos among them, in columns of any shape.

use std::path::Path;

use crate::base::Result;
use crate::feature::{Cell, FeatureType, builtin, storage};
use crate::value::Value;

/// Whether cells lie in a column at any depth, with a feature or as a bare `struct<bytes, path>`.
pub(super) fn holds_files(feature: &FeatureType) -> bool {
    if storage::is_cells(&feature.data_type()) {
        return true;
    }
    match feature {
        FeatureType::List(list) => holds_files(list.item()),
        FeatureType::Struct(fields) => fields.iter().any(|(_, field)| holds_files(field)),
        _ => false,
    }
}

pub(super) fn is_video(feature: &FeatureType) -> bool {
    builtin::VIDEO.describes(feature)
}

/// Replaces each cell, telling `change` whether it is a video.
pub(super) fn map_cells(
    value: Value,
    feature: &FeatureType,
    change: &mut dyn FnMut(Cell, bool) -> Result<Cell>,
) -> Result<Value> {
    match (value, feature) {
        (Value::List(items), FeatureType::List(list)) => {
            let mut changed = Vec::with_capacity(items.len());
            for item in items {
                changed.push(map_cells(item, list.item(), change)?);
            }
            Ok(Value::List(changed))
        }
        (Value::Struct(values), FeatureType::Struct(fields)) => {
            let mut changed = Vec::with_capacity(values.len());
            for (name, value) in values {
                let (_, field) = fields.find(&name)?;
                changed.push((name, map_cells(value, field, change)?));
            }
            Ok(Value::Struct(changed))
        }
        (value, _) => value.try_map_cells(|cell| change(cell, is_video(feature))),
    }
}

/// The name of a video once it is re-encoded.
pub(super) fn as_mp4(name: &str) -> String {
    Path::new(name).with_extension("mp4").to_string_lossy().into_owned()
}
