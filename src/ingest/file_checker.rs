//! Opens one file of the source, checks it, and re-encodes it if asked.
//!
//! A file must still be the one that the plan saw. Sound must be whole, and so must a video unless the
//! build is lenient. Any other file must not be empty. An error that is not the file's own fault is
//! given the kind `Io`, so that it ends the build and never becomes a skipped row.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tempfile::TempPath;

use super::cells::Content;
use super::changes::WatchedFile;
use super::details::VideoDetails;
use super::source::{CellAddress, Origin};
use super::task::InputFile;
use crate::audio::{AudioOptions, AudioReader};
use crate::base::{Error, ErrorKind, Result, lock};
use crate::blob::{Blob, is_url};
use crate::dataset::Dataset;
use crate::layout::{Address, AddressOpener};
use crate::storage::{Context, scratch_file};
use crate::video::{self, TrainPreset};

/// A file that is fit to be stored.
pub(super) struct CheckedFile {
    pub(super) file: Blob,
    pub(super) details: Option<VideoDetails>,
    /// Holds a re-encoded video, and removes it when dropped.
    pub(super) scratch: Option<TempPath>,
    /// Set if `file` is the source's own, which must be unchanged once it has been copied.
    pub(super) source: Option<WatchedFile>,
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
    /// The split that gave the last shared cell.
    last_split: Mutex<Option<(Origin, Dataset)>>,
    /// The folder for re-encoded videos.
    scratch: PathBuf,
    /// Set if every fault must show before the file is copied.
    is_thorough: bool,
}

impl<'a> FileChecker<'a> {
    pub(super) fn new(context: &'a Context, scratch: PathBuf, is_thorough: bool) -> Self {
        let opener = AddressOpener::new(context);
        Self { context, opener, last_split: Mutex::default(), scratch, is_thorough }
    }

    pub(super) fn open(&self, input: &InputFile, descriptor: Descriptor) -> Result<WatchedFile> {
        if let Some((origin, cell)) = input.cell.as_deref() {
            return self.open_cell(origin, cell, &input.name);
        }
        let opened = match &input.address {
            Address::Plain(path) if descriptor == Descriptor::PerRead && !is_url(path) => {
                Blob::from_closed_file(Path::new(path))
            }
            address => self.opener.open(address),
        };
        let file = WatchedFile::as_planned(input, opened)?;
        // A zip member's checksum fails at its last byte, which is too late to leave the row out.
        let (Address::Plain(location) | Address::Member { archive: location, .. }) = &input.address;
        if self.is_thorough && location.starts_with("zip:") {
            let read = file.blob.copy_to(&mut io::sink(), self.context.cancel());
            read.map_err(|fault| file.explain(fault))?;
        }
        Ok(file)
    }

    /// A damaged cell of a dataset must not get a fresh checksum, so its stored one is compared.
    fn open_cell(&self, origin: &Origin, cell: &CellAddress, name: &str) -> Result<WatchedFile> {
        // Whatever stops this is no fault of the cell.
        let dataset = self.open_split(origin).map_err(|error| {
            if error.is_about_the_data() { Error::new(ErrorKind::Io, error) } else { error }
        })?;
        let file = WatchedFile::new(cell.open(&dataset)?.with_name(name));
        let verified = dataset.verify_checksum(cell.row, cell.column_name(&dataset));
        verified.map_err(|fault| file.explain(fault))?;
        Ok(file)
    }

    fn open_split(&self, origin: &Origin) -> Result<Dataset> {
        let mut last = lock(&self.last_split);
        if let Some((last_origin, dataset)) = &*last
            && last_origin == origin
        {
            return Ok(dataset.clone());
        }
        let dataset = origin.open(self.context)?;
        *last = Some((origin.clone(), dataset.clone()));
        Ok(dataset)
    }

    pub(super) fn check(
        &self,
        source: WatchedFile,
        content: Content,
        preset: Option<&TrainPreset>,
        lenient: bool,
    ) -> Result<CheckedFile> {
        let checked = self.check_content(source.blob.clone(), content, preset, lenient);
        let checked = checked.map_err(|fault| source.explain(fault))?;
        if checked.scratch.is_some() {
            source.check_unchanged()?;
            return Ok(checked);
        }
        Ok(CheckedFile { source: Some(source), ..checked })
    }

    fn check_content(
        &self,
        file: Blob,
        content: Content,
        preset: Option<&TrainPreset>,
        lenient: bool,
    ) -> Result<CheckedFile> {
        if content != Content::Video {
            if file.is_empty() {
                return Err(file.locate_error(Error::corrupt("the file is empty")));
            }
            if content == Content::Sound && cfg!(feature = "video") {
                self.check_sound(&file).map_err(|error| file.locate_error(error))?;
            }
            return Ok(CheckedFile { file, details: None, scratch: None, source: None });
        }
        let details = VideoDetails::check(&file, lenient, self.context)?;
        match preset {
            Some(preset) => self.re_encode(&file, preset, lenient),
            None => Ok(CheckedFile { file, details, scratch: None, source: None }),
        }
    }

    /// Counts the samples and decodes the last, which shows a wrong or cut file.
    fn check_sound(&self, file: &Blob) -> Result<()> {
        let options = AudioOptions::new().with_context(self.context.clone());
        let mut reader = AudioReader::from_blob(file.clone(), &options)?;
        let len = reader.len()?;
        reader.get(len.saturating_sub(1)..len).map(drop)
    }

    fn re_encode(&self, file: &Blob, preset: &TrainPreset, lenient: bool) -> Result<CheckedFile> {
        // Whatever stops this is no fault of the video.
        let scratch =
            scratch_file(&self.scratch).map_err(|error| Error::new(ErrorKind::Io, error))?;
        let (output, scratch) = scratch.into_parts();
        let was_flawed =
            video::transcode(file, preset, lenient, self.context, &self.scratch, output)
                .map_err(|error| file.locate_error(error))?;
        let encoded = Blob::from_closed_file(&scratch)?.with_name(file.name().unwrap_or_default());
        let mut details = VideoDetails::check(&encoded, false, self.context)?;
        if let Some(details) = &mut details {
            details.needs.lenient = was_flawed;
        }
        Ok(CheckedFile { file: encoded, details, scratch: Some(scratch), source: None })
    }
}
