//! The cell that holds a row's video: opening it, and telling one version of it from another.
//!
//! A version depends on where the video is stored, and not on the view or the row that leads to it.

use xxhash_rust::xxh3::Xxh3;

use crate::base::{Error, Result, check_thread};
use crate::blob::{Blob, digest};
use crate::dataset::Dataset;
use crate::feature::Video;
use crate::video::{Corrections, VideoOptions, VideoReader};

#[derive(Clone)]
pub(in crate::loader) struct VideoCell {
    pub(in crate::loader) dataset: Dataset,
    pub(in crate::loader) row: usize,
    pub(in crate::loader) column: String,
    /// Its place in a list of videos.
    pub(in crate::loader) item: Option<usize>,
    /// The loader's own. The column may declare more.
    pub(in crate::loader) corrections: Corrections,
}

impl VideoCell {
    pub(in crate::loader) fn open(&self) -> Result<VideoReader> {
        VideoReader::from_blob(self.file()?, &self.options())
    }

    pub(super) fn file(&self) -> Result<Blob> {
        let file = self.dataset.blob(self.row, &self.column, self.item)?;
        file.ok_or_else(|| Error::not_found("the cell is null"))
    }

    pub(super) fn options(&self) -> VideoOptions {
        self.dataset.video_options(&self.column).with_corrections(self.corrections)
    }

    /// The version that the video has if its shard embeds it. Nothing of the cell is read, since
    /// finding it in a compressed page would fetch the video.
    pub(super) fn version_if_embedded(&self) -> Result<Option<u128>> {
        let Some((shard, row, column)) =
            self.dataset.shard_of_cell::<Video>(self.row, &self.column)?
        else {
            return Ok(None);
        };
        Ok(shard.version().map(|shard| digest(&format!("({shard}, {row}, {column:?})"))))
    }

    /// The version of the cell's `file`. It is `None` if a server gives no means to tell.
    pub(super) fn version(&self, file: &Blob) -> Result<Option<u128>> {
        if let Some(version) = self.version_if_embedded()?
            && let Some(cell) = self.dataset.cell(self.row, &self.column, None)?
            && cell.bytes().is_some()
        {
            return Ok(Some(version));
        }
        match file.version() {
            None if !file.is_remote() => hash_content(file).map(Some),
            version => Ok(version),
        }
    }
}

fn hash_content(file: &Blob) -> Result<u128> {
    let mut hasher = Xxh3::new();
    file.stream(&mut Vec::new(), |chunk| {
        hasher.update(chunk);
        check_thread()
    })?;
    Ok(hasher.digest128())
}
