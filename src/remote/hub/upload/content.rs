//! The names that the Hub has for a file's content.
//!
//! LFS knows a file by its SHA-256. Git knows it by the hash of a header and the content, which is
//! a SHA-1, or in some repos a SHA-256. A listing gives one of these, so a file that is there
//! already can be told without a download.

use std::io::{self, Write};

use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::base::{Cancel, Result};
use crate::blob::{Blob, Entry};

/// How much of a file's start the Hub looks at, to tell text from binary data.
const SAMPLE_BYTES: usize = 512;
/// The Hub keeps no larger file in Git itself.
const MAX_REGULAR_BYTES: u64 = 10 << 20;

/// What the Hub has to be told of a file before it takes it. It is made by writing the file to it.
#[derive(Clone, Default)]
pub(crate) struct ContentHash {
    pub(crate) size: u64,
    pub(super) sample: Vec<u8>,
    hasher: Sha256,
}

impl ContentHash {
    /// The SHA-256, in hexadecimal.
    pub(crate) fn oid(&self) -> String {
        hexadecimal(&self.hasher.clone().finalize())
    }

    /// Whether a listed file has this content. `open` gives it, should Git's hash be needed.
    pub(crate) fn is_that_of(
        &self,
        listed: &Entry,
        open: impl FnOnce() -> Result<Blob>,
        cancel: &Cancel,
    ) -> Result<bool> {
        if listed.size != self.size {
            return Ok(false);
        }
        if listed.version == self.oid() {
            return Ok(true);
        }
        Ok(match listed.version.len() {
            _ if self.size > MAX_REGULAR_BYTES => false,
            40 => listed.version == git_id::<Sha1>(&open()?, cancel)?,
            _ => listed.version == git_id::<Sha256>(&open()?, cancel)?,
        })
    }
}

impl Write for ContentHash {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let wanted = SAMPLE_BYTES - self.sample.len();
        self.sample.extend_from_slice(&bytes[..wanted.min(bytes.len())]);
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn git_id<D: Digest>(file: &Blob, cancel: &Cancel) -> Result<String> {
    let mut hasher = D::new_with_prefix(format!("blob {}\0", file.len()));
    file.stream(&mut Vec::new(), |chunk| {
        hasher.update(chunk);
        cancel.check()
    })?;
    Ok(hexadecimal(&hasher.finalize()))
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
