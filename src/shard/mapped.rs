//! Maps a local file into memory.

use std::fs::File;
use std::path::Path;

use bytes::Bytes;

use crate::base::Result;

/// The map holds no file descriptor.
#[allow(unsafe_code)]
pub(super) fn map(path: &Path) -> Result<Bytes> {
    let file = File::open(path)?;
    // SAFETY: the map is only read. As with every reader of mapped Arrow files, the file must not
    // be written in place meanwhile; replacing or removing it is harmless.
    let map = unsafe { memmap2::Mmap::map(&file)? };
    Ok(Bytes::from_owner(map))
}
