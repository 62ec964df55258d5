//! The names of an array's axes.
//!
//! Version 3 has a field for them. Version 2 has none, so xarray keeps them in an attribute, and
//! so do we.

use indexmap::IndexMap;
use serde_json::Value;

use super::json::{parse_json, split_object};
use super::options::Options;
use crate::base::Result;
use crate::format::contents::{DimensionNames, Extras, FileContents};

pub(super) const ATTRIBUTE: &str = "_ARRAY_DIMENSIONS";

/// The names that an array has in its metadata, or else in its attributes.
pub(in crate::format) fn dimension_names(
    contents: &FileContents,
    name: &str,
) -> Result<Option<DimensionNames>> {
    let axis_count = contents.info(name)?.shape().len();
    if let Some(names) = contents.array(name)?.dimension_names() {
        return Ok(Some(names.clone()));
    }
    let Some(names) = attribute(contents, name, ATTRIBUTE) else { return Ok(None) };
    let names = serde_json::from_value::<DimensionNames>(names).ok();
    Ok(names.filter(|names| names.len() == axis_count))
}

/// The names to write, by array: those that the options give to the first axes, or else its own.
pub(super) fn names_to_write<'a>(
    contents: &'a FileContents,
    options: &Options,
) -> Result<IndexMap<&'a str, DimensionNames>> {
    let mut by_array = IndexMap::new();
    let mut scalars = Vec::new();
    for name in contents.names() {
        let axis_count = contents.info(name)?.shape().len();
        if !options.dimension_names.is_empty() {
            let mut names = options.dimension_names.clone();
            names.resize(axis_count, None);
            by_array.insert(name, names);
        } else if let Some(names) = dimension_names(contents, name)? {
            by_array.insert(name, names);
        } else if axis_count == 0 {
            scalars.push((name, Vec::new()));
        }
    }
    // zarr-python leaves out a scalar's empty list, and without it xarray refuses version 2.
    if !by_array.is_empty() {
        by_array.extend(scalars);
    }
    Ok(by_array)
}

/// One attribute of the array `name`.
pub(super) fn attribute(contents: &FileContents, name: &str, key: &str) -> Option<Value> {
    let Extras::Attributes(attributes) = &contents.extras else { return None };
    let of_root = || attributes.get("").filter(|_| contents.is_lone());
    let members = split_object(attributes.get(name).or_else(of_root)?, "the attributes").ok()?;
    parse_json(members.get(key)?.as_bytes(), key).ok()
}
