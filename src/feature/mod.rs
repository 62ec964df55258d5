//! Column types, and the schema that holds them.
//!
//! A [`Feature`] says how a value becomes a file and back; [`Video`] and [`Image`] are two. A
//! [`FeatureType`] describes any column, and [`Features`] is a dataset's schema, which reads and
//! writes the spellings of Hugging Face `datasets`.

// How the parts meet. `definition` has the trait. `video`, `audio`, `image`, `array` and
// `parameters` implement it, and `builtin` lists them. Each stores its files as a `cell` in the same Arrow
// struct, which `storage` casts and `pack` fills. `file` erases a feature's Rust type, so that
// `feature_type` can hold it in a tree with `class_label` and `foreign` types, and `schema` names
// one such tree for each column. `json` spells a schema for Arrow's metadata, and `card` turns that
// JSON into a dataset card's YAML. `cast` walks a type and an Arrow column together; `binary`,
// `chunks`, `exact_cast`, `json_cast` and `lists` are its tools for plain Arrow data. `segments` says
// which columns hold the times of a column of videos.

mod array;
mod audio;
mod binary;
pub(crate) mod builtin;
mod card;
mod cast;
mod cell;
mod chunks;
mod class_label;
mod definition;
mod dtype;
mod exact_cast;
mod feature_type;
mod file;
mod foreign;
mod image;
mod json;
mod json_cast;
mod lists;
mod pack;
mod parameters;
mod pixels;
mod schema;
mod segments;
pub(crate) mod storage;
mod video;
mod yaml;

pub use self::image::Image;
pub use array::Array;
pub use audio::Audio;
pub use cell::Cell;
pub(crate) use cell::CellIndex;
pub use class_label::ClassLabel;
pub use definition::{Example, Feature};
pub(crate) use exact_cast::{exact_cast, strict_cast, value_to_string};
pub use feature_type::{FeatureType, List, Value};
pub use file::FileFeature;
pub use foreign::Foreign;
pub use parameters::Parameters;
pub use schema::Features;
pub(crate) use segments::TimeColumns;
pub use video::Video;
pub(crate) use yaml::{Plain, parse_yaml, write_yaml};

/// The names that the crate's root has too.
pub(crate) mod root {
    pub use super::{
        Audio, Cell, ClassLabel, Example, Feature, FeatureType, Features, Image, Parameters, Video,
    };
    pub use crate::format::pixels::Pixels;
}
