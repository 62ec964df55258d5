//! The `convert` job.

use std::path::Path;

use crate::blob::Context;
use crate::dataset::location;
use crate::error::Result;
use crate::format::{ArrayFile, SaveOptions};

/// Rewrites a file of arrays, one array at a time, in the format that the name `out` implies.
///
/// The source's format is known by content. [`ArrayFile::save`] says which losses are refused, and
/// which are told of in the notes that come back.
pub fn convert(
    source: impl AsRef<Path>,
    out: impl AsRef<Path>,
    options: &SaveOptions,
    context: &Context,
) -> Result<Vec<String>> {
    ArrayFile::open(location(source.as_ref())?, context)?.save(location(out.as_ref())?, options)
}
