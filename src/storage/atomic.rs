//! Files that appear whole or not at all.
//!
//! The content goes to a scratch file in the target's folder. A commit syncs that file, renames it
//! and syncs the folder, so a crash at any point leaves either the old file or the new one.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempDir};

use crate::base::{Error, Result};

const PREFIX: &str = ".reelset-";
const SUFFIX: &str = ".partial";

/// What a commit does if the target exists.
#[derive(Clone, Copy)]
enum IfExists {
    Replace,
    Fail,
}

/// A file that is written beside its target, and removed again unless it is committed.
#[derive(Debug)]
pub(crate) struct AtomicFile {
    file: BufWriter<NamedTempFile>,
    target: PathBuf,
}

impl AtomicFile {
    pub(crate) fn create(target: &Path) -> Result<Self> {
        let file = scratch_file(parent(target)).map_err(|error| error.in_file(target.display()))?;
        Ok(Self { file: BufWriter::new(file), target: target.to_owned() })
    }

    /// Whether a listed name is what a killed writer left behind, or a running one is writing.
    pub(crate) fn is_partial(name: &str) -> bool {
        let name = name.rsplit('/').next().unwrap_or(name);
        name.starts_with(PREFIX) && name.ends_with(SUFFIX)
    }

    /// Makes the content durable and gives it the target's name.
    pub(crate) fn commit(self) -> Result<()> {
        self.finish(IfExists::Replace)
    }

    /// As [`commit`](Self::commit), but fails with `AlreadyExists` rather than replace a file.
    pub(crate) fn commit_new(self) -> Result<()> {
        self.finish(IfExists::Fail)
    }

    fn finish(self, if_exists: IfExists) -> Result<()> {
        let Self { file, target } = self;
        persist(file, &target, if_exists)
            .map_err(|error| Error::from(error).in_file(target.display()))
    }

    /// Replaces `target` with `content` in one step.
    pub(crate) fn write_whole(target: &Path, content: &[u8]) -> Result<()> {
        let mut file = Self::create(target)?;
        file.write_all(content).map_err(|error| Error::from(error).in_file(target.display()))?;
        file.commit()
    }
}

impl Write for AtomicFile {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.file.write(buffer)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for AtomicFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

fn persist(file: BufWriter<NamedTempFile>, target: &Path, if_exists: IfExists) -> io::Result<()> {
    let file = file.into_inner()?;
    file.as_file().sync_all()?;
    match if_exists {
        IfExists::Replace => file.persist(target)?,
        IfExists::Fail => file.persist_noclobber(target)?,
    };
    sync_folder(parent(target))
}

/// A file that is removed on drop, named so that a later run knows it for a leftover.
pub(crate) fn scratch_file(folder: &Path) -> Result<NamedTempFile> {
    // The crate's own mode would let only the owner read it. The umask still applies.
    scratch().permissions(Permissions::from_mode(0o666)).tempfile_in(folder).map_err(cannot_write)
}

/// As [`scratch_file`], for a folder.
pub(crate) fn scratch_folder(folder: &Path) -> Result<TempDir> {
    scratch().tempdir_in(folder).map_err(cannot_write)
}

fn scratch() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(PREFIX).suffix(SUFFIX);
    builder
}

/// The crate's own message would show the temporary name.
fn cannot_write(error: io::Error) -> Error {
    Error::from(io::Error::from(error.kind())).during("cannot write in its folder")
}

/// Makes the renames in a folder durable.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// The folder that holds `path`, which is `.` for a bare name.
pub(super) fn parent(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}
