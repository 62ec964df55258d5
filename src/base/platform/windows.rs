//! Windows, where local files are only read. No test runs this file.

use std::fs::{File, Metadata};
use std::io;
use std::os::windows::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{FileStatus, FileTime};
use crate::base::{Error, Result};

/// Without it, a folder cannot be opened.
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
const FILE_FLAG_OPEN_REPARSE_POINT: u32 = 0x0020_0000;
const ERROR_CANT_RESOLVE_FILENAME: i32 = 1921;
const TICKS_A_SECOND: u64 = 10_000_000;
const SECONDS_FROM_1601_TO_1970: i64 = 11_644_473_600;
const CANNOT_WRITE: &str = "writing local files is not supported on Windows";

impl FileStatus {
    pub(crate) fn of_file(file: &File) -> io::Result<Self> {
        let found = winapi_util::file::information(file)?;
        Ok(Self {
            metadata: file.metadata()?,
            id: (found.volume_serial_number(), found.file_index()),
            hard_links: found.number_of_links(),
            changed: None,
        })
    }

    pub(crate) fn of_path(path: &Path) -> io::Result<Self> {
        Self::opened_with(path, 0)
    }

    pub(crate) fn of_name(path: &Path) -> io::Result<Self> {
        Self::opened_with(path, FILE_FLAG_OPEN_REPARSE_POINT)
    }

    /// Only an open file has a number. Opening it for no access needs no right to read it.
    fn opened_with(path: &Path, flags: u32) -> io::Result<Self> {
        let flags = flags | FILE_FLAG_BACKUP_SEMANTICS;
        Self::of_file(&File::options().access_mode(0).custom_flags(flags).open(path)?)
    }
}

pub(crate) fn modified(file: &Metadata) -> FileTime {
    let ticks = file.last_write_time();
    let seconds = (ticks / TICKS_A_SECOND) as i64 - SECONDS_FROM_1601_TO_1970;
    (seconds, (ticks % TICKS_A_SECOND * 100) as i64)
}

pub(crate) fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < buffer.len() {
        match file.seek_read(&mut buffer[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}

pub(crate) fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < bytes.len() {
        match file.seek_write(&bytes[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            count => done += count,
        }
    }
    Ok(())
}

pub(crate) fn free_bytes(path: &Path) -> io::Result<u64> {
    fs4::available_space(path)
}

pub(crate) fn is_link_loop(error: &io::Error) -> bool {
    error.raw_os_error() == Some(ERROR_CANT_RESOLVE_FILENAME)
}

pub(crate) fn path_from_bytes(bytes: Vec<u8>) -> Option<PathBuf> {
    String::from_utf8(bytes).ok().map(PathBuf::from)
}

pub(crate) fn with_slashes(path: String) -> String {
    path.replace('\\', "/")
}

pub(crate) fn has_path_syntax(name: &str) -> bool {
    name.contains(['\\', ':'])
}

pub(crate) fn check_can_write() -> Result<()> {
    Err(Error::unsupported(CANNOT_WRITE))
}

fn cannot_write<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, CANNOT_WRITE))
}

pub(crate) fn open_to_write_unless_link(_path: &Path) -> io::Result<File> {
    cannot_write()
}

pub(crate) fn exchange(_one: &Path, _other: &Path) -> io::Result<()> {
    cannot_write()
}

pub(crate) fn sync_folder(_folder: &Path) -> io::Result<()> {
    cannot_write()
}

/// So there are no caches on disk.
pub(crate) fn create_private_folder(_path: &Path) -> io::Result<()> {
    cannot_write()
}

/// A temporary file inherits its folder's permissions, as any other does.
pub(crate) fn use_ordinary_permissions(_builder: &mut tempfile::Builder) {}

/// Ctrl-C ends the process as usual, since there are no local files to tidy up.
#[cfg(feature = "cli")]
pub(crate) fn on_interrupt(_respond: impl FnMut() + Send + 'static) {}

#[cfg(feature = "cli")]
pub(crate) fn exit_at_once(status: u8) -> ! {
    std::process::exit(status.into())
}
