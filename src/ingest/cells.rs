//! Finding the files, and the videos among them, in columns of any shape.

use crate::base::Result;
use crate::feature::{Cell, FeatureType, builtin, storage};
use crate::value::Value;

/// Whether cells lie in a column at any depth, with a feature or as a bare `struct<bytes, path>`.
pub(super) fn holds_files(feature: &FeatureType) -> bool {
    storage::is_cells(&feature.data_type())
        || match feature {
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
        (Value::List(items), FeatureType::List(list)) => items
            .into_iter()
            .map(|item| map_cells(item, list.item(), change))
            .collect::<Result<_>>()
            .map(Value::List),
        (Value::Struct(values), FeatureType::Struct(fields)) => {
            let field = |(name, value): (String, _)| {
                let value = map_cells(value, fields.find(&name)?.1, change)?;
                Ok((name, value))
            };
            values.into_iter().map(field).collect::<Result<_>>().map(Value::Struct)
        }
        (value, _) => value.try_map_cells(|cell| change(cell, is_video(feature))),
    }
}

/// The name of a video once it is re-encoded.
pub(super) fn as_mp4(name: &str) -> String {
    std::path::Path::new(name).with_extension("mp4").to_string_lossy().into_owned()
}
