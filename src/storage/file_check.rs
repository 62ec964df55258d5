//! The size and checksum of a file that lies beside the shards.
//!
//! The checksum is the 64-bit XXH3 of all the file's bytes, as 16 hexadecimal digits.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::base::{Cancel, Result};
use crate::blob::Blob;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileCheck {
    pub(crate) size: u64,
    pub(crate) checksum: String,
}

impl FileCheck {
    /// Reads a file once, in bounded memory, and writes its bytes to `out` on the way.
    pub(crate) fn of_copy(
        file: &Blob,
        out: &mut dyn std::io::Write,
        cancel: &Cancel,
    ) -> Result<Self> {
        let mut hasher = Xxh3::new();
        file.stream(&mut Vec::new(), |chunk| {
            cancel.check()?;
            hasher.update(chunk);
            Ok(out.write_all(chunk)?)
        })?;
        Ok(Self { size: file.len(), checksum: format!("{:016x}", hasher.digest()) })
    }
}
