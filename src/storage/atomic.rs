//! Files and folders that appear whole or not at all.
//!
//! The content goes to a scratch file in the target's folder. A commit syncs that file, renames it
//! and syncs the folder, so a crash at any point leaves either the old file or the new one.
//!
//! A scratch file's name comes from its target's name and a slot number, and its writer holds a lock
//! on it. The system frees that lock when the writer dies. So the next writer of the target finds
//! what a killed one left without listing the folder, and tells it from a running one's work.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_64;

use crate::base::platform::{self, FileStatus, sync_folder};
use crate::base::{Error, Result};

const PREFIX: &str = ".reelset-";
const SUFFIX: &str = ".partial";
/// The slots that are searched for leftovers, which is how many writers of one target may die at
/// once and leave nothing for good.
const SWEPT_SLOTS: usize = 8;
/// In a scratch folder: the content that is being written, and the one that it replaces.
const NEW: &str = "new";
const OLD: &str = "old";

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
        let file = claim_slot(target).map_err(|error| error.in_file(target.display()))?;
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
    let mut file = file.into_inner()?;
    file.as_file().sync_all()?;
    check_still_ours(&mut file)?;
    match if_exists {
        IfExists::Replace => file.persist(target)?,
        IfExists::Fail => file.persist_noclobber(target)?,
    };
    sync_folder(parent(target))
}

/// A folder that is written beside its target, and removed again unless it is committed.
#[derive(Debug)]
pub(crate) struct AtomicFolder {
    /// An empty file that holds the lock, since not every file system can lock a folder.
    slot: NamedTempFile,
    scratch: PathBuf,
    target: PathBuf,
}

impl AtomicFolder {
    pub(crate) fn create(target: &Path) -> Result<Self> {
        let slot = claim_slot(target)?;
        let scratch = folder_of_slot(slot.path());
        // Somebody may have deleted a killed writer's file, and left its folder.
        remove_scratch_folder(&scratch, target).map_err(cannot_write)?;
        fs::create_dir(&scratch).map_err(cannot_write)?;
        Ok(Self { slot, scratch, target: target.to_owned() })
    }

    /// Where the caller makes the folder, and syncs it.
    pub(crate) fn path(&self) -> PathBuf {
        self.scratch.join(NEW)
    }

    /// Gives the folder the target's name. Unless it `replaces`, the target must be empty or absent.
    pub(crate) fn commit(mut self, replaces: bool) -> Result<()> {
        check_still_ours(&mut self.slot)?;
        let new = self.path();
        if !replaces {
            fs::rename(&new, &self.target)?;
        } else if platform::exchange(&new, &self.target).is_err() {
            // Not every file system can swap two names.
            let old = self.scratch.join(OLD);
            fs::rename(&self.target, &old)?;
            if let Err(error) = fs::rename(&new, &self.target) {
                if fs::rename(&old, &self.target).is_ok() {
                    return Err(error.into());
                }
                return Err(Error::from(error).during(format_args!("the old folder is in {old:?}")));
            }
        }
        Ok(sync_folder(parent(&self.target))?)
    }
}

impl Drop for AtomicFolder {
    fn drop(&mut self) {
        if check_still_ours(&mut self.slot).is_ok()
            && remove_scratch_folder(&self.scratch, &self.target).is_err()
        {
            // The slot's file leads the next writer to what is left.
            self.slot.disable_cleanup(true);
        }
    }
}

/// Clears what killed writers of `target` have left, and then makes and locks a file in a free slot.
fn claim_slot(target: &Path) -> Result<NamedTempFile> {
    platform::check_can_write()?;
    let folder = parent(target);
    let hash = xxh3_64(target.file_name().unwrap_or_default().as_encoded_bytes());
    let name_of = |slot: usize| format!("{PREFIX}{hash:016x}-{slot}{SUFFIX}");
    for slot in 0..SWEPT_SLOTS {
        // Most slots are empty, and a leftover that cannot be removed harms no write.
        let _ = remove_if_abandoned(&folder.join(name_of(slot)), target);
    }
    for slot in 0.. {
        let made = tempfile::Builder::new()
            .prefix(&name_of(slot))
            .rand_bytes(0)
            .make_in(folder, |path| File::create_new(path));
        let mut file = match made {
            Ok(file) => file,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
            Err(error) => return Err(cannot_write(error)),
        };
        // Until it is locked, another writer may take it for a leftover. On a file system that has
        // no locks, nobody takes any file for one.
        let is_taken = matches!(file.as_file().try_lock(), Err(fs::TryLockError::WouldBlock));
        if !is_taken && has_name(file.as_file(), file.path())? {
            return Ok(file);
        }
        file.disable_cleanup(true);
    }
    unreachable!("a folder holds fewer files than there are slots")
}

/// Removes a slot's file and its folder. It fails if a running writer holds the lock.
fn remove_if_abandoned(slot: &Path, target: &Path) -> io::Result<()> {
    // NFS locks only a file that is open for writing.
    let file = platform::open_to_write_unless_link(slot)?;
    file.try_lock()?;
    // Its writer may have committed it since it was opened.
    if has_name(&file, slot)? {
        remove_scratch_folder(&folder_of_slot(slot), target)?;
        fs::remove_file(slot)?;
    }
    Ok(())
}

fn folder_of_slot(slot: &Path) -> PathBuf {
    slot.with_extension(format!("folder{SUFFIX}"))
}

/// A commit that ended between its two renames is undone first.
fn remove_scratch_folder(scratch: &Path, target: &Path) -> io::Result<()> {
    if scratch.join(OLD).exists() && scratch.join(NEW).exists() && !target.exists() {
        fs::rename(scratch.join(OLD), target)?;
    }
    match fs::remove_dir_all(scratch) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Where machines do not share their locks, a writer on another one may have taken the slot.
fn check_still_ours(file: &mut NamedTempFile) -> io::Result<()> {
    if has_name(file.as_file(), file.path())? {
        return Ok(());
    }
    file.disable_cleanup(true);
    Err(io::Error::other("another process removed the unfinished file"))
}

/// Whether `path` leads to this open file.
fn has_name(file: &File, path: &Path) -> io::Result<bool> {
    let open = FileStatus::of_file(file)?;
    match FileStatus::of_name(path) {
        Ok(named) => Ok(named.id == open.id),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

/// A file that is removed on drop, named so that a later run knows it for a leftover.
pub(crate) fn scratch_file(folder: &Path) -> Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    platform::use_ordinary_permissions(&mut builder);
    builder.prefix(PREFIX).suffix(SUFFIX).tempfile_in(folder).map_err(cannot_write)
}

/// Keeps the system's message, without the temporary name that the crate adds to it.
fn cannot_write(error: io::Error) -> Error {
    let message = error.to_string();
    let from_system = message.split(" at path ").next().unwrap_or_default();
    Error::new(Error::from(error).kind(), from_system).during("cannot write in its folder")
}

/// The folder that holds `path`, which is `.` for a bare name.
pub(super) fn parent(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}
