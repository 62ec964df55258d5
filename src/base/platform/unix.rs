//! Linux, macOS and the other Unix systems.

use std::ffi::OsString;
use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::{FileStatus, FileTime};
use crate::base::Result;

impl FileStatus {
    pub(crate) fn of_file(file: &File) -> io::Result<Self> {
        file.metadata().map(Self::new)
    }

    /// Of the file that `path` leads to, through any links.
    pub(crate) fn of_path(path: &Path) -> io::Result<Self> {
        path.metadata().map(Self::new)
    }

    /// Of the link itself, if `path` is one.
    pub(crate) fn of_name(path: &Path) -> io::Result<Self> {
        path.symlink_metadata().map(Self::new)
    }

    fn new(metadata: Metadata) -> Self {
        Self {
            id: (metadata.dev(), metadata.ino()),
            hard_links: metadata.nlink(),
            changed: Some((metadata.ctime(), metadata.ctime_nsec())),
            metadata,
        }
    }
}

pub(crate) fn modified(file: &Metadata) -> FileTime {
    (file.mtime(), file.mtime_nsec())
}

/// Threads may share the file. Windows moves its cursor, so nothing may rely on that afterwards.
pub(crate) fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// The counterpart of [`read_exact_at`].
pub(crate) fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// The room that this user has on the disk that holds `path`.
pub(crate) fn free_bytes(path: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

pub(crate) fn is_link_loop(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::LOOP)
}

/// `None` if no path is spelled so.
pub(crate) fn path_from_bytes(bytes: Vec<u8>) -> Option<PathBuf> {
    Some(OsString::from_vec(bytes).into())
}

/// A relative path as a name, whose parts slashes separate.
pub(crate) fn with_slashes(path: String) -> String {
    path
}

/// Whether the system would see more in a name than parts and slashes, such as a drive.
pub(crate) fn has_path_syntax(_name: &str) -> bool {
    false
}

/// Fails unless local files can be written so that a crash or another writer loses nothing.
pub(crate) fn check_can_write() -> Result<()> {
    Ok(())
}

/// Opens an existing file, but follows no link and waits for no pipe.
pub(crate) fn open_to_write_unless_link(path: &Path) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// Swaps two names in one step, which not every file system can.
pub(crate) fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    Ok(rustix::fs::renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?)
}

/// Makes the renames in a folder durable.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Makes a folder that only its owner can enter, unless it exists.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// The crate's own mode would let only the owner read a file. The umask still applies.
pub(crate) fn use_ordinary_permissions(builder: &mut tempfile::Builder) {
    builder.permissions(Permissions::from_mode(0o666));
}

/// Calls `respond` on a thread of its own for each SIGINT and SIGTERM that the parent process has
/// not set to be ignored. If that cannot be arranged, the signals end the process as usual.
#[cfg(feature = "cli")]
pub(crate) fn on_interrupt(mut respond: impl FnMut() + Send + 'static) {
    use signal_hook::consts::{SIGINT, SIGTERM};

    let Ok(mut signals) = signal_hook::iterator::Signals::new::<[i32; 0], i32>([]) else { return };
    let handle = signals.handle();
    let wait = move || signals.forever().for_each(|_| respond());
    if std::thread::Builder::new().spawn(wait).is_err() {
        return;
    }
    for signal in [SIGINT, SIGTERM] {
        if !is_ignored(signal) {
            let _ = handle.add_signal(signal);
        }
    }
}

/// Only Linux tells.
#[cfg(feature = "cli")]
fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let Some(mask) = status.lines().find_map(|line| line.strip_prefix("SigIgn:")) else {
        return false;
    };
    u128::from_str_radix(mask.trim(), 16).is_ok_and(|mask| mask & (1 << (signal - 1)) != 0)
}

/// Ends the process, and runs no exit handlers, since other threads are still at work.
#[cfg(feature = "cli")]
pub(crate) fn exit_at_once(status: u8) -> ! {
    signal_hook::low_level::exit(status.into())
}
