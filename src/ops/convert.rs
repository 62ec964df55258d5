//! Converting a file of arrays to another format.

use std::path::Path;

use crate::base::Result;
use crate::format::{ArrayFile, SaveOptions, SaveReport};
use crate::storage::Context;

/// Rewrites a file of arrays, one array at a time, in the format that the name `out` implies.
///
/// The source's format is known by content. [`ArrayFile::save`] says which losses are refused, and
/// which are told of in the report. `out` may be the source itself if nothing is lost.
pub fn convert(
    source: impl AsRef<Path>,
    out: impl AsRef<Path>,
    options: &SaveOptions,
    context: &Context,
) -> Result<SaveReport> {
    ArrayFile::open(source, context)?.save(out, options)
}
