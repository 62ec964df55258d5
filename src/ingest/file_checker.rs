//! Opens one file of the source, checks it, and re-encodes it if asked.
//!
//! A file must still have the size that the plan saw. A video must be whole, and any other file must
//! not be empty. An error that is not the file's own fault is given the kind `Io`, so that it ends
//! the build and never becomes a skipped row.

use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::details::VideoDetails;
use super::task::InputFile;
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Blob, is_url};
use crate::layout::{Address, AddressOpener};
use crate::storage::{Context, scratch_file};
use crate::video::{self, TrainPreset};

/// A file that is fit to be stored.
pub(super) struct CheckedFile {
    pub(super) file: Blob,
    pub(super) details: Option<VideoDetails>,
    /// Holds a re-encoded video, and removes it when dropped.
    pub(super) scratch: Option<TempPath>,
}

/// How long a local file keeps its file descriptor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Descriptor {
    /// For as long as the file is in use.
    Held,
    /// It is opened anew for each read.
    PerRead,
}

pub(super) struct FileChecker<'a> {
    context: &'a Context,
    opener: AddressOpener,
    /// The folder for re-encoded videos.
    scratch: PathBuf,
    /// Set if every fault must show before the file is copied.
    is_thorough: bool,
}

impl<'a> FileChecker<'a> {
    pub(super) fn new(context: &'a Context, scratch: PathBuf, is_thorough: bool) -> Self {
        Self { context, opener: AddressOpener::new(context), scratch, is_thorough }
    }

    pub(super) fn open(&self, input: &InputFile, descriptor: Descriptor) -> Result<Blob> {
        let file = match &input.address {
            Address::Plain(path) if descriptor == Descriptor::PerRead && !is_url(path) => {
                Blob::from_closed_file(Path::new(path))?
            }
            address => self.opener.open(address)?,
        };
        if file.len() != input.size {
            let why = "the file changed during the build";
            return Err(file.locate_error(Error::new(ErrorKind::Io, why)));
        }
        // A zip member's checksum fails at its last byte, which is too late to leave the row out.
        let (Address::Plain(location) | Address::Member { archive: location, .. }) = &input.address;
        if self.is_thorough && location.starts_with("zip:") {
            file.copy_to(&mut io::sink(), self.context.cancel())?;
        }
        Ok(file)
    }

    pub(super) fn check(
        &self,
        file: Blob,
        is_video: bool,
        preset: Option<&TrainPreset>,
    ) -> Result<CheckedFile> {
        if !is_video {
            if file.is_empty() {
                return Err(file.locate_error(Error::corrupt("the file is empty")));
            }
            return Ok(CheckedFile { file, details: None, scratch: None });
        }
        let details = VideoDetails::check(&file, self.context)?;
        match preset {
            Some(preset) => self.re_encode(&file, preset),
            None => Ok(CheckedFile { file, details, scratch: None }),
        }
    }

    fn re_encode(&self, file: &Blob, preset: &TrainPreset) -> Result<CheckedFile> {
        // Whatever stops this is no fault of the video.
        let scratch =
            scratch_file(&self.scratch).map_err(|error| Error::new(ErrorKind::Io, error))?;
        let (output, scratch) = scratch.into_parts();
        video::transcode(file, preset, self.context, output)
            .map_err(|error| file.locate_error(error))?;
        let encoded = Blob::from_closed_file(&scratch)?.with_name(file.name().unwrap_or_default());
        let details = VideoDetails::check(&encoded, self.context)?;
        Ok(CheckedFile { file: encoded, details, scratch: Some(scratch) })
    }
}
