//! Which files make which splits.

pub(crate) mod card;
pub(crate) mod catalog;
pub(crate) mod media_folder;
mod patterns;
pub(crate) mod splits;
pub(crate) mod tables;

pub(crate) use catalog::{Split, Splits};
pub(crate) use media_folder::is_video_name;
pub(crate) use patterns::{has_wildcards, split_pattern};
