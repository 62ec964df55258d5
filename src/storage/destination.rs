//! Where named files are written: a local folder or a prefix in an object store.
//!
//! Each method turns its name into a location under the top, and then goes to the file system or to
//! `remote`. On disk, every change is synced, together with the folders that it made or removed.

use std::fmt;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use bytes::Bytes;

use super::atomic::{AtomicFile, parent};
use super::context::Context;
use super::folder::Folder;
use crate::base::platform::{check_can_write, sync_folder};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Access, Entry, Location};
use crate::remote::{self, Upload};

/// A folder in which each file appears whole and durable, or not at all. No name can lead out of
/// it. Cloning is cheap.
#[derive(Clone, Debug)]
pub(crate) struct Destination {
    top: Folder,
    access: Access,
}

/// A file that is being written. Dropped without [`commit`](Self::commit), it leaves nothing.
pub(crate) struct OutputFile {
    sink: OutputSink,
    /// The file as errors name it.
    name: String,
}

enum OutputSink {
    Local(AtomicFile),
    Store(Upload),
}

impl Destination {
    /// Creates nothing: folders are made when a file needs them.
    pub(crate) fn new(text: &str, context: &Context) -> Result<Self> {
        let top = match Location::parse(text)? {
            Location::Local(path) if path.exists() && !path.is_dir() => {
                let why = "this is a file, not a folder";
                return Err(Error::new(ErrorKind::AlreadyExists, why).in_file(path.display()));
            }
            Location::Local(path) => {
                check_can_write().map_err(|error| error.in_file(path.display()))?;
                Folder::local(&path)?
            }
            location @ Location::Store { .. } => Folder::remote(location, None, context.access()),
            location => {
                let why = "only a folder or an s3://, gs:// or az:// URL can be written to";
                return Err(Error::unsupported(why).in_file(location));
            }
        };
        Ok(Self { top, access: context.access().clone() })
    }

    /// An absolute location that opens this same folder again.
    pub(crate) fn location(&self) -> String {
        self.top.location()
    }

    pub(crate) fn local_path(&self) -> Option<&Path> {
        self.top.local_path()
    }

    /// What is there now, to read. A remote folder keeps its listing, so each call makes a new one.
    pub(crate) fn folder(&self) -> Folder {
        match self.local_path() {
            Some(_) => self.top.clone(),
            None => Folder::remote((*self.top.location).clone(), None, &self.access),
        }
    }

    /// Every file that is there now, sorted by name; none if the folder is not.
    pub(crate) fn list(&self) -> Result<Vec<Entry>> {
        if let Some(path) = self.local_path()
            && !path.exists()
        {
            return Ok(Vec::new());
        }
        self.folder().list()
    }

    /// `None` if there is no such file.
    pub(crate) fn read(&self, name: &str) -> Result<Option<Bytes>> {
        self.folder().try_read(name)
    }

    /// Starts a file of any size. An upload holds about 32 MiB at most.
    pub(crate) fn create(&self, name: &str) -> Result<OutputFile> {
        let location = self.top.locate(name)?;
        let sink = match &location {
            Location::Local(path) => OutputSink::Local(local_file(path)?),
            _ => OutputSink::Store(Upload::new(&location, &self.access)?),
        };
        Ok(OutputFile { sink, name: location.to_string() })
    }

    /// Replaces a file in one step.
    pub(crate) fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        let mut output = self.create(name)?;
        output.write_all(content)?;
        output.commit()
    }

    /// Writes a file unless it exists, which is `AlreadyExists`. Of several writers, one wins.
    pub(crate) fn write_new(&self, name: &str, content: &[u8]) -> Result<()> {
        match self.top.locate(name)? {
            Location::Local(path) => {
                let mut file = local_file(&path)?;
                file.write_all(content).map_err(locate_error(&path))?;
                file.commit_new()
            }
            location => remote::write_new(&location, content, &self.access),
        }
    }

    /// Gives a file another name, replacing what had it. A store copies it, up to 5 GB, and
    /// deletes the original only once the copy is proved whole.
    pub(crate) fn rename(&self, from: &str, to: &str) -> Result<()> {
        match (self.top.locate(from)?, self.top.locate(to)?) {
            (Location::Local(from), Location::Local(to)) => {
                make_folder(parent(&to)).map_err(locate_error(&to))?;
                fs::rename(&from, &to).map_err(locate_error(&from))?;
                sync_folder(parent(&to)).map_err(locate_error(&to))
            }
            (from, to) => remote::rename(&from, &to, &self.access),
        }
    }

    /// Removes a file if it is there, and the folders under this one that it leaves empty.
    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        let location = self.top.locate(name)?;
        let (Location::Local(path), Some(top)) = (&location, self.local_path()) else {
            return remote::remove(&location, &self.access);
        };
        match fs::remove_file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            removed => removed.map_err(locate_error(path))?,
        }
        sync_folder(remove_empty_folders(path, top)).map_err(locate_error(path))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.top.fmt(f)
    }
}

fn locate_error(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::from(error).in_file(path.display())
}

fn local_file(path: &Path) -> Result<AtomicFile> {
    make_folder(parent(path)).map_err(locate_error(parent(path)))?;
    AtomicFile::create(path)
}

/// Makes a folder and those around it, durably.
fn make_folder(folder: &Path) -> io::Result<()> {
    let missing: Vec<_> = folder.ancestors().take_while(|folder| !folder.is_dir()).collect();
    fs::create_dir_all(folder)?;
    for made in missing {
        sync_folder(parent(made))?;
    }
    Ok(())
}

/// Removes the empty folders around `file`, up to `top`, and returns the innermost that stays.
fn remove_empty_folders<'a>(file: &'a Path, top: &'a Path) -> &'a Path {
    for folder in file.ancestors().skip(1) {
        if folder == top || fs::remove_dir(folder).is_err() {
            return folder;
        }
    }
    top
}

impl OutputFile {
    /// Makes the content durable and gives it its name.
    pub(crate) fn commit(self) -> Result<()> {
        let committed = match self.sink {
            OutputSink::Local(file) => file.commit(),
            OutputSink::Store(upload) => upload.commit(),
        };
        committed.map_err(|error| error.in_file(&self.name))
    }
}

impl Write for OutputFile {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let written = match &mut self.sink {
            OutputSink::Local(file) => file.write_all(buffer).map_err(Error::from),
            OutputSink::Store(upload) => upload.write(buffer),
        };
        written.map_err(|error| error.in_file(&self.name))?;
        Ok(buffer.len())
    }

    /// Nothing can be seen before the commit, so there is nothing to flush for.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for OutputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Output({})", self.name)
    }
}
