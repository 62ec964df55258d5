//! Gathers the indexes of one column's videos, and writes them as an `index_table`.
//!
//! A video is scanned here unless the job has just done that. An embedded one is scanned even if it
//! comes with a stored index, so a copy never inherits a false one. A link keeps the index that it
//! has if its file is not at hand. Rows that link to one file share its index.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_128;

use super::index_table::Entry;
use super::leaf_writer::ScratchFile;
use crate::base::{ErrorKind, Limit, Result};
use crate::feature::{Cell, CellIndex, FeatureType, Video};
use crate::storage::Context;
use crate::value::Value;
use crate::video::index_to_store;

pub(super) struct IndexWriter {
    /// The index of the column among the shard's.
    pub(super) column: usize,
    feature: FeatureType,
    context: Context,
    /// The encoded entry of each row.
    entries: Vec<u8>,
    body: ScratchFile,
    body_len: u64,
    /// By the hash of a link, and the stream that is read.
    links: HashMap<(u128, Option<usize>), Entry>,
}

/// Whether videos lie in a column at any depth.
pub(crate) fn holds_videos(feature: &FeatureType) -> bool {
    match feature {
        FeatureType::List(list) => holds_videos(list.item()),
        FeatureType::Struct(fields) => fields.iter().any(|(_, field)| holds_videos(field)),
        _ => feature.downcast::<Video>().is_some(),
    }
}

/// Appends each cell of a value in order, with its feature if it is a video.
fn find_cells<'a>(
    value: &'a Value,
    feature: &FeatureType,
    cells: &mut Vec<(&'a Cell, Option<Video>)>,
) -> Result<()> {
    match (value, feature) {
        (Value::List(items), FeatureType::List(list)) => {
            for item in items {
                find_cells(item, list.item(), cells)?;
            }
        }
        (Value::Struct(values), FeatureType::Struct(fields)) => {
            for (name, value) in values {
                find_cells(value, fields.find(name)?.1, cells)?;
            }
        }
        _ => cells.extend(value.cells().into_iter().map(|cell| (cell, feature.downcast()))),
    }
    Ok(())
}

impl IndexWriter {
    pub(super) fn new(column: usize, feature: &FeatureType, context: &Context) -> Self {
        Self {
            column,
            feature: feature.clone(),
            context: context.clone(),
            entries: Vec::new(),
            body: ScratchFile::default(),
            body_len: 0,
            links: HashMap::new(),
        }
    }

    pub(super) fn set_scratch_folder(&mut self, folder: &Path) {
        self.body.folder = Some(folder.to_owned());
    }

    /// Adds a row's value, which is conformed to the column's type.
    pub(super) fn push(&mut self, value: &Value) -> Result<()> {
        let mut cells = Vec::new();
        find_cells(value, &self.feature, &mut cells)?;
        let mut entries = Vec::with_capacity(cells.len());
        for (cell, video) in cells {
            entries.push(match video {
                Some(video) => self.add_video(cell, video.stream_index())?,
                None => Entry::default(),
            });
        }
        let entry = match entries[..] {
            [only] => only,
            _ if entries.iter().all(|entry| entry.len == 0) => Entry::default(),
            _ => {
                let mut list = Vec::new();
                for entry in entries {
                    entry.encode(&mut list);
                }
                self.append(&list)?
            }
        };
        entry.encode(&mut self.entries);
        Ok(())
    }

    fn add_video(&mut self, cell: &Cell, stream: Option<usize>) -> Result<Entry> {
        let link = cell.path().filter(|_| cell.bytes().is_none() && cell.index().is_some());
        let key = link.map(|link| (xxh3_128(link.as_bytes()), stream));
        if let Some(entry) = key.and_then(|key| self.links.get(&key)) {
            return Ok(*entry);
        }
        let entry = match self.index_of(cell, stream) {
            Ok(Some(index)) => self.append(&index)?,
            Ok(None) => Entry::default(),
            // What is no sound video is stored as it is, and whoever reads it learns why.
            Err(error) if error.is_about_the_data() => Entry::default(),
            Err(error) if link.is_some() && error.kind() == ErrorKind::Io => Entry::default(),
            Err(error) => return Err(error),
        };
        self.links.extend(key.map(|key| (key, entry)));
        Ok(entry)
    }

    fn index_of(&self, cell: &Cell, stream: Option<usize>) -> Result<Option<Bytes>> {
        match (cell.index(), cell.bytes()) {
            (Some(CellIndex::Scanned(index)), _) if stream.is_none() => Ok(index.clone()),
            (_, Some(file)) | (Some(CellIndex::Unscanned(file)), None) => {
                index_to_store(file, stream, &self.context)
            }
            (Some(CellIndex::Scanned(index)), None) => Ok(index.clone()),
            (Some(CellIndex::Stored(index)), None) => {
                index.read(self.context.limits().get(Limit::HeaderBytes))
            }
            (None, None) => Ok(None),
        }
    }

    fn append(&mut self, bytes: &[u8]) -> Result<Entry> {
        let Ok(len) = bytes.len().try_into() else { return Ok(Entry::default()) };
        self.body.open()?.write_all(bytes)?;
        let entry = Entry { offset: self.body_len, len };
        self.body_len += u64::from(len);
        Ok(entry)
    }

    /// Writes the table, or nothing if no video has an index.
    pub(super) fn finish(mut self, out: &mut dyn Write) -> Result<()> {
        if self.body_len == 0 {
            return Ok(());
        }
        out.write_all(&self.entries)?;
        self.body.move_to(out)
    }
}
