//! Sources on this machine: memory and files.
//!
//! A [`LocalFile`] holds its descriptor, so it keeps reading a file that has been replaced. A
//! [`ClosedFile`] holds none, and checks after each read that the path still led to the same file.

use std::fmt;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;

use super::blob::{Source, digest};
use super::walk::on_disk;
use crate::base::platform::{self, FileId, FileStatus, FileTime};
use crate::base::{Error, Result, zeroed};

pub(super) struct MemorySource(pub(super) Bytes);

impl fmt::Debug for MemorySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Memory({} bytes)", self.0.len())
    }
}

impl Source for MemorySource {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        Ok(ranges.iter().map(|r| self.0.slice(r.start as usize..r.end as usize)).collect())
    }

    fn in_memory(&self) -> Option<&Bytes> {
        Some(&self.0)
    }
}

/// Changes when a file is replaced or written to.
#[derive(Debug, PartialEq, Eq)]
struct FileStamp {
    inode: FileId,
    modified: FileTime,
    len: u64,
}

impl FileStamp {
    fn of(file: &FileStatus) -> Self {
        Self {
            inode: file.id,
            modified: platform::modified(&file.metadata),
            len: file.metadata.len(),
        }
    }

    /// A build's tasks store this for the members of a local archive, so the text must not change.
    fn identity(&self) -> u128 {
        let Self { inode, modified, len } = self;
        digest(&format!("Stamp {{ inode: {inode:?}, modified: {modified:?}, len: {len} }}"))
    }

    /// Each mount has a device number of its own, so that is left out. The time of the last change
    /// stands in for it, which also shows a write that put the modification time back.
    fn version(&self, changed: FileTime) -> u128 {
        let times = [self.modified.0, self.modified.1, changed.0, changed.1];
        digest(&format!("({}, {times:?}, {})", self.inode.1, self.len))
    }
}

/// Refuses all but a regular file before it is opened, since opening a pipe waits for its writer.
fn regular_file(path: &Path) -> Result<FileStatus> {
    match FileStatus::of_path(path) {
        Ok(file) if file.metadata.is_file() => Ok(file),
        Ok(other) if other.metadata.is_dir() => Err(Error::invalid("this is a folder, not a file")),
        Ok(_) => Err(Error::invalid("this is a pipe or device, not a file")),
        // Not `NotFound`, which callers take to mean that nothing was ever there.
        Err(error) if path.is_symlink() && error.kind() == io::ErrorKind::NotFound => {
            Err(Error::corrupt("this is a link to a file that does not exist"))
        }
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => Err(Error::not_found(error)),
        Err(error) => Err(error.into()),
    }
}

/// [`Source::read_ranges`] for a source that implements `read_into`: one new buffer for each range.
pub(crate) fn read_each(source: &impl Source, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let mut parts = Vec::with_capacity(ranges.len());
    for range in ranges {
        let mut buffer = zeroed((range.end - range.start) as usize)?;
        source.read_into(range.start, &mut buffer)?;
        parts.push(buffer.into());
    }
    Ok(parts)
}

/// An open file. It is read by offset, so threads and forked children can share the descriptor.
#[derive(Debug)]
pub(crate) struct LocalFile(pub(crate) File);

impl LocalFile {
    pub(crate) fn open(path: &Path) -> Result<(Self, u64)> {
        let path = on_disk(path);
        regular_file(&path)?;
        let file = File::open(path)?;
        let len = file.metadata()?.len();
        Ok((Self(file), len))
    }
}

impl Source for LocalFile {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        read_each(self, ranges)
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        platform::read_exact_at(&self.0, buffer, offset).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                Error::corrupt("the file shrank while it was being read")
            }
            _ => error.into(),
        })
    }

    fn identity(&self) -> Option<u128> {
        Some(FileStamp::of(&FileStatus::of_file(&self.0).ok()?).identity())
    }

    fn version(&self) -> Option<u128> {
        let file = FileStatus::of_file(&self.0).ok()?;
        Some(FileStamp::of(&file).version(file.changed?))
    }
}

/// A file that is opened for each read, so that a million of them can be held.
#[derive(Debug)]
pub(super) struct ClosedFile {
    path: PathBuf,
    stamp: FileStamp,
    changed: Option<FileTime>,
}

impl ClosedFile {
    pub(super) fn new(path: &Path) -> Result<(Self, u64)> {
        let path = std::path::absolute(on_disk(path))?;
        let file = regular_file(&path)?;
        Ok((Self { path, stamp: FileStamp::of(&file), changed: file.changed }, file.metadata.len()))
    }

    /// The stamp is compared after the read, so that a write during the last read shows too.
    fn read<T>(&self, read: impl FnOnce(&LocalFile) -> Result<T>) -> Result<T> {
        let (file, _) = LocalFile::open(&self.path)?;
        let outcome = read(&file);
        if FileStamp::of(&FileStatus::of_file(&file.0)?) != self.stamp {
            return Err(Error::corrupt("the file changed while it was being read"));
        }
        outcome
    }
}

impl Source for ClosedFile {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.read(|file| file.read_ranges(ranges))
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.read(|file| file.read_into(offset, buffer))
    }

    fn identity(&self) -> Option<u128> {
        Some(self.stamp.identity())
    }

    fn version(&self) -> Option<u128> {
        Some(self.stamp.version(self.changed?))
    }
}

/// The relative path from `root` to a local file, with the links in both folders resolved.
pub(crate) fn relative(file: &str, root: &Path) -> Option<String> {
    let file = Path::new(file);
    let folder = file.parent()?.canonicalize().ok()?;
    let root = root.canonicalize().ok()?;
    let shared = folder.components().zip(root.components()).take_while(|(a, b)| a == b).count();
    let up = root.components().skip(shared).map(|_| Component::ParentDir);
    let path: PathBuf = up.chain(folder.components().skip(shared)).collect();
    path.join(file.file_name()?).into_os_string().into_string().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_identity_is_that_of_the_first_release() {
        let stamp = FileStamp { inode: (1, 2), modified: (3, 4), len: 5 };
        assert_eq!(stamp.identity(), digest("Stamp { inode: (1, 2), modified: (3, 4), len: 5 }"));
    }
}
