//! Finding the files, and the videos and the sound among them, in columns of any shape.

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

/// What a file must turn out to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    Video,
    Sound,
    Any,
}

impl Content {
    /// That of a column's files. Sound is taken on trust unless `checks_sound` is set.
    pub(super) fn of(feature: &FeatureType, checks_sound: bool) -> Self {
        if is_video(feature) {
            Self::Video
        } else if checks_sound && builtin::AUDIO.describes(feature) {
            Self::Sound
        } else {
            Self::Any
        }
    }
}

/// Replaces each cell, telling `change` its feature.
pub(super) fn map_cells(
    value: Value,
    feature: &FeatureType,
    change: &mut dyn FnMut(Cell, &FeatureType) -> Result<Cell>,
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
        (value, _) => value.try_map_cells(|cell| change(cell, feature)),
    }
}

/// The name of a video once it is re-encoded.
pub(super) fn as_mp4(name: &str) -> String {
    Path::new(name).with_extension("mp4").to_string_lossy().into_owned()
}
