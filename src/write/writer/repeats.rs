//! Counting the bytes that a writer stores more than once, for a warning.
//!
//! Nothing is merged on this evidence, so a fast hash is enough.

use std::collections::HashSet;

use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::base::{Cancel, ErrorKind, Result};
use crate::blob::Blob;

/// How many different files are remembered, which bounds the memory at about 18 MB.
const MAX_FILES: usize = 900_000;

#[derive(Default)]
pub(super) struct Repeats {
    seen: HashSet<u128>,
    cells: u64,
    bytes: u64,
    buffer: Vec<u8>,
}

impl Repeats {
    pub(super) fn count(&mut self, file: &Blob, cancel: &Cancel) -> Result<()> {
        let Some(key) = self.key(file, cancel)? else { return Ok(()) };
        if self.seen.contains(&key) {
            self.cells += 1;
            self.bytes += file.len();
        } else if self.seen.len() < MAX_FILES {
            self.seen.insert(key);
        }
        Ok(())
    }

    fn key(&mut self, file: &Blob, cancel: &Cancel) -> Result<Option<u128>> {
        if let Some(content) = file.in_memory() {
            return Ok(Some(xxh3_128(&content)));
        }
        // A warning is not worth a second download.
        if file.is_remote() {
            return Ok(file.identity());
        }
        let mut hasher = Xxh3::new();
        let hashed = file.stream(&mut self.buffer, |chunk| {
            hasher.update(chunk);
            cancel.check()
        });
        match hashed {
            Ok(()) => Ok(Some(hasher.digest128())),
            Err(error) if error.kind() == ErrorKind::Cancelled => Err(error),
            // The copy reads the same bytes next, and its failure is the one that counts.
            Err(_) => Ok(None),
        }
    }

    pub(super) fn warn(&self) {
        let Self { cells, bytes, .. } = self;
        if *bytes > 0 {
            tracing::warn!(
                "{cells} of the cells repeat a file that is stored already, which wastes {bytes} \
                 bytes; add share=True or --share to store each file once"
            );
        }
    }
}
