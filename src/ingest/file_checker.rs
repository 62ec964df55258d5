//! Takes one file in: opens it, checks it, and re-encodes it if asked.

use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::details::Details;
use super::source::{Address, Opener};
use super::task::Input;
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Blob, is_url};
use crate::storage::{Context, scratch_file};
use crate::video::{self, TrainPreset};

/// A file that is fit to be stored.
pub(super) struct Checked {
    pub(super) file: Blob,
    pub(super) details: Option<Details>,
    /// Holds a re-encoded video, and removes it when dropped.
    pub(super) scratch: Option<TempPath>,
}

pub(super) struct FileChecker<'a> {
    context: &'a Context,
    opener: Opener,
    scratch: PathBuf,
    /// Set if every fault must show before the file is copied.
    is_thorough: bool,
}

impl<'a> FileChecker<'a> {
    pub(super) fn new(context: &'a Context, scratch: PathBuf, is_thorough: bool) -> Self {
        Self { context, opener: Opener::new(context), scratch, is_thorough }
    }

    /// A local file that is opened `closed` holds no descriptor between reads.
    pub(super) fn open(&self, input: &Input, closed: bool) -> Result<Blob> {
        let file = match &input.address {
            Address::Plain(path) if closed && !is_url(path) => {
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
    ) -> Result<Checked> {
        if !is_video && file.is_empty() {
            return Err(file.locate_error(Error::corrupt("the file is empty")));
        }
        let details = if is_video { Details::check(&file, self.context)? } else { None };
        let Some(preset) = preset.filter(|_| is_video) else {
            return Ok(Checked { file, details, scratch: None });
        };
        // Whatever stops this is no fault of the video.
        let scratch =
            scratch_file(&self.scratch).map_err(|error| Error::new(ErrorKind::Io, error))?;
        let (output, scratch) = scratch.into_parts();
        video::transcode(&file, preset, self.context, output)
            .map_err(|error| file.locate_error(error))?;
        let encoded = Blob::from_closed_file(&scratch)?.with_name(file.name().unwrap_or_default());
        let details = Details::check(&encoded, self.context)?;
        Ok(Checked { file: encoded, details, scratch: Some(scratch) })
    }
}
