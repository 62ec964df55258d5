//! All that differs between Unix and Windows. No other module names either.
//!
//! `unix.rs` and `windows.rs` have the same functions, and `unix.rs` says what each promises.
//! Safe writes rest on folders that can be synced, advisory locks, and renames over open files.
//! Windows promises none of those, so every writer of local files asks [`check_can_write`] first,
//! and is refused there.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::fs::Metadata;

pub(crate) use system::*;

/// A device, and a file's number on it.
pub(crate) type FileId = (u64, u64);
/// Seconds and nanoseconds since 1970.
pub(crate) type FileTime = (i64, i64);

/// A file's metadata, with what the standard library tells only on Unix.
pub(crate) struct FileStatus {
    pub(crate) metadata: Metadata,
    pub(crate) id: FileId,
    /// How many names the file has.
    pub(crate) hard_links: u64,
    /// The last change of any kind, which no program can set back. Windows keeps no such time.
    pub(crate) changed: Option<FileTime>,
}

/// When a file was last written. Builds and exports store this text, so it must not change.
pub(crate) fn modified_text(file: &Metadata) -> String {
    let (seconds, nanoseconds) = modified(file);
    format!("{seconds}.{nanoseconds:09}")
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn a_time_is_spelled_as_in_the_first_release() {
        let file = tempfile::tempfile().unwrap();
        let offset = Duration::new(3, 400);
        for (time, text) in
            [(UNIX_EPOCH + offset, "3.000000400"), (UNIX_EPOCH - offset, "-4.999999600")]
        {
            file.set_modified(time).unwrap();
            assert_eq!(modified_text(&file.metadata().unwrap()), text);
        }
    }
}
