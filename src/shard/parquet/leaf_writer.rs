//! Gets the pages of one blob leaf into the file, in the order of the schema.
//!
//! Some readers take the first column's offset for the start of the row group, so chunks must lie in
//! the order of their leaves. A blob leaf that comes first is streamed straight into the file. Any
//! other waits in a scratch file until the row group ends.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use parquet::schema::types::ColumnDescPtr;

use super::leaves::BlobLeaf;
use super::page_writer::{BlobCopier, PageWriter, WrittenChunk};
use super::shred::LeafEntries;
use crate::base::{Error, Result};

const COPY_BUFFER_BYTES: usize = 256 << 10;

pub(super) struct LeafWriter {
    /// The index of the top-level column that the leaf is part of.
    pub(super) column: usize,
    pub(super) leaf: BlobLeaf,
    pages: PageWriter,
    /// The first leaf of the file needs none.
    scratch: Option<ScratchFile>,
}

/// An unnamed file that is made when it is first needed.
#[derive(Default)]
pub(super) struct ScratchFile {
    /// `None` for the system's folder.
    pub(super) folder: Option<PathBuf>,
    file: Option<File>,
}

impl LeafWriter {
    pub(super) fn new(column: usize, leaf: BlobLeaf, descriptor: ColumnDescPtr) -> Self {
        let scratch = if leaf.index == 0 { None } else { Some(ScratchFile::default()) };
        Self { column, leaf, pages: PageWriter::new(descriptor), scratch }
    }

    pub(super) fn set_scratch_folder(&mut self, folder: &Path) {
        if let Some(scratch) = &mut self.scratch {
            scratch.folder = Some(folder.to_owned());
        }
    }

    /// Adds one row of the column called `name`. `out` is the shard.
    pub(super) fn push(
        &mut self,
        row: LeafEntries,
        name: &str,
        copier: &mut BlobCopier,
        out: &mut dyn Write,
    ) -> Result<()> {
        let sink: &mut dyn Write = match &mut self.scratch {
            Some(scratch) => scratch.open()?,
            None => out,
        };
        self.pages.push(row, copier, sink).map_err(|error| error.in_column(name))
    }

    /// Writes to `out` what it does not have yet of the row group's chunk.
    pub(super) fn finish_chunk(&mut self, out: &mut dyn Write) -> Result<WrittenChunk> {
        let Some(scratch) = &mut self.scratch else {
            self.pages.flush(out)?;
            return self.pages.take_chunk();
        };
        self.pages.flush(scratch.open()?)?;
        scratch.move_to(out)?;
        self.pages.take_chunk()
    }
}

impl ScratchFile {
    /// Writes what the file holds to `out`, and starts it over.
    pub(super) fn move_to(&mut self, out: &mut dyn Write) -> Result<()> {
        let file = self.open()?;
        let len = file.stream_position()?;
        file.rewind()?;
        io::copy(&mut io::BufReader::with_capacity(COPY_BUFFER_BYTES, (&*file).take(len)), out)?;
        // The next row group writes over this one, which is cheaper than growing a file again.
        Ok(file.rewind()?)
    }

    pub(super) fn open(&mut self) -> Result<&mut File> {
        let file = match (self.file.take(), &self.folder) {
            (Some(file), _) => Ok(file),
            (None, Some(folder)) => tempfile::tempfile_in(folder),
            (None, None) => tempfile::tempfile(),
        };
        let file = file.map_err(|error| Error::from(error).during("cannot make a scratch file"))?;
        Ok(self.file.insert(file))
    }
}
