//! A store as a zip. Its members are not deflated, since the chunks are compressed already.

use zip::CompressionMethod;

use super::options::Options;
use super::store::write_store;
use crate::base::Result;
use crate::format::contents::FileContents;
use crate::format::zip::{WriteSeek, ZipBuilder};

pub(in crate::format) fn write_zip(
    contents: &FileContents,
    out: &mut dyn WriteSeek,
    options: &Options,
) -> Result<()> {
    let mut zip = ZipBuilder::new(out);
    write_store(contents, options, &mut |entries| {
        for entry in entries {
            zip.add(&entry.key, &[&entry.value], CompressionMethod::STORE)?;
        }
        Ok(())
    })?;
    zip.finish()?;
    Ok(())
}
