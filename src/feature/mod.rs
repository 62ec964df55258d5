//! Column types, and the schema that holds them.
//!
//! A [`Feature`] says how a value becomes a file and back; [`Video`] and [`Image`] are two. A
//! [`FeatureType`] describes any column, and [`Features`] is a dataset's schema, which reads and
//! writes the spellings of Hugging Face `datasets`.

mod array;
pub(crate) mod builtin;
mod card;
mod cast;
mod cell;
mod class_label;
mod definition;
mod dtype;
mod file;
mod image;
mod json;
mod kind;
mod layout;
mod pack;
mod parameters;
mod pixels;
mod schema;
pub(crate) mod storage;
mod video;
mod yaml;

pub use self::image::Image;
pub use array::Array;
pub use cell::Cell;
pub use class_label::ClassLabel;
pub use definition::{Example, Feature};
pub use file::FileFeature;
pub(crate) use file::is_on;
pub use kind::{FeatureType, Foreign, List, Value};
pub(crate) use layout::strict_cast;
pub use parameters::Parameters;
pub use schema::Features;

pub use video::Video;
pub(crate) use yaml::parse_yaml;

pub(crate) mod root {
    pub use super::{
        Cell, ClassLabel, Example, Feature, FeatureType, Features, Image, Parameters, Video,
    };
    pub use crate::format::pixels::Pixels;
}
