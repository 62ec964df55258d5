//! The names of an array's axes.
//!
//! Version 3 has a field for them. Version 2 has none, so xarray keeps them in an attribute, and
//! so do we.

use bytes::Bytes;
use serde_json::json;

use super::json::{escape_to_ascii, join_object, split_object};
use super::options::Options;
use crate::base::Result;
use crate::format::contents::{DimensionNames, Extras, FileContents};

const ATTRIBUTE: &str = "_ARRAY_DIMENSIONS";

/// The names that an array has in its metadata, or else in its attributes.
pub(in crate::format) fn dimension_names(
    contents: &FileContents,
    name: &str,
) -> Result<Option<DimensionNames>> {
    let axis_count = contents.info(name)?.shape().len();
    if let Some(names) = contents.array(name)?.dimension_names() {
        return Ok(Some(names.clone()));
    }
    let Extras::Attributes(attributes) = &contents.extras else { return Ok(None) };
    let of_root = || attributes.get("").filter(|_| contents.is_lone());
    let names = attributes.get(name).or_else(of_root).and_then(in_attributes);
    Ok(names.filter(|names| names.len() == axis_count))
}

/// The names to write: those that the options give to the first axes, or else the array's own.
pub(super) fn names_to_write(
    contents: &FileContents,
    name: &str,
    options: &Options,
) -> Result<Option<DimensionNames>> {
    if options.dimension_names.is_empty() {
        return dimension_names(contents, name);
    }
    let mut names = options.dimension_names.clone();
    names.resize(contents.info(name)?.shape().len(), None);
    Ok(Some(names))
}

fn in_attributes(attributes: &Bytes) -> Option<DimensionNames> {
    serde_json::from_str(split_object(attributes, "the attributes").ok()?.get(ATTRIBUTE)?).ok()
}

/// The text of attributes that hold these names.
pub(super) fn with_names(attributes: Option<&Bytes>, names: &DimensionNames) -> Result<Bytes> {
    let mut members = match attributes {
        Some(text) if in_attributes(text).as_ref() == Some(names) => return Ok(text.clone()),
        Some(text) => split_object(text, "the attributes")?,
        None => Default::default(),
    };
    let list = json!(names).to_string();
    members.insert(ATTRIBUTE.to_owned(), &list);
    Ok(escape_to_ascii(&join_object(members)).into())
}
