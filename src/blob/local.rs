//! Sources on this machine: memory and files.

use std::fmt;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::Bytes;

use super::window::Source;
use crate::error::{Error, Result};
use crate::limits::zeroed;

pub(super) struct Memory(pub(super) Bytes);

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Memory({} bytes)", self.0.len())
    }
}

impl Source for Memory {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        Ok(ranges.iter().map(|r| self.0.slice(r.start as usize..r.end as usize)).collect())
    }
}

/// Read by position, so threads and forked children can share the descriptor.
#[derive(Debug)]
pub(super) struct LocalFile(File);

impl LocalFile {
    pub(super) fn open(path: &Path) -> Result<(Self, u64)> {
        // Opening a pipe would wait for its writer.
        let kind = path.metadata()?.file_type();
        if !kind.is_file() {
            let what = if kind.is_dir() { "a folder" } else { "a pipe or device" };
            return Err(Error::invalid(format!("this is {what}, not a file")));
        }
        let file = File::open(path)?;
        let len = file.metadata()?.len();
        Ok((Self(file), len))
    }
}

impl Source for LocalFile {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let read = |range: &Range<u64>| {
            let mut buffer = zeroed((range.end - range.start) as usize)?;
            self.read_into(range.start, &mut buffer)?;
            Ok(buffer.into())
        };
        ranges.iter().map(read).collect()
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.0.read_exact_at(buffer, offset).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                Error::corrupt("the file shrank while it was being read")
            }
            _ => error.into(),
        })
    }
}
