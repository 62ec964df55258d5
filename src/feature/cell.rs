//! [`Cell`]: one file of a column.
//!
//! A cell with bytes is embedded, and its path is only a name, which is never opened. A cell with
//! no bytes is a link, which is opened through a [`Context`] and so under its rules of trust. An
//! embedded file's name is cut down so that it does not tell where the file came from.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, AsArray, StructArray};
use bytes::Bytes;

use super::storage;
use crate::base::{Error, Result};
use crate::blob::{Blob, StoredIndex};
use crate::storage::Context;

/// How much of two files is compared at a time.
const COMPARE_BLOCK_BYTES: u64 = 1 << 20;

/// A file by its bytes, its path or both. With no bytes it is a link.
///
/// The bytes are a [`Blob`], so a cell inside a shard is not read until it is decoded.
#[derive(Clone, Debug)]
pub struct Cell {
    bytes: Option<Blob>,
    path: Option<String>,
    index: Option<Arc<CellIndex>>,
}

/// What is at hand towards the index that a shard stores for a video.
#[derive(Debug)]
pub(crate) enum CellIndex {
    /// That of a link, in the shard which the link was read from.
    Stored(Arc<dyn StoredIndex>),
    /// What this job's scan of the default stream gave. It is `None` if the video needs no index.
    Scanned(Option<Bytes>),
    /// The file that a link leads to, which is scanned if it is stored as a video.
    Unscanned(Blob),
}

impl Cell {
    /// A `{bytes, path}` pair. One with neither is an error.
    pub fn new(bytes: Option<Blob>, path: Option<String>) -> Result<Self> {
        if bytes.is_none() && path.is_none() {
            return Err(empty_cell_error());
        }
        Ok(Self::from_parts(bytes, path))
    }

    /// A pair as it was stored: one with neither part fails only when it is opened.
    #[doc(hidden)]
    pub fn from_parts(bytes: Option<Blob>, path: Option<String>) -> Self {
        Self { bytes, path, index: None }
    }

    /// A link to a path or URL.
    pub fn link(path: impl Into<String>) -> Self {
        Self::from_parts(None, Some(path.into()))
    }

    /// Another link to the file that this one leads to.
    pub(crate) fn relinked(&self, path: impl Into<String>) -> Self {
        Self { index: self.index.clone(), ..Self::link(path) }
    }

    /// A link to `file`, or to a copy of it.
    pub(crate) fn link_to(path: impl Into<String>, file: &Blob) -> Self {
        Self::link(path).with_index(CellIndex::Unscanned(file.clone()))
    }

    pub(crate) fn with_index(self, index: CellIndex) -> Self {
        Self { index: Some(Arc::new(index)), ..self }
    }

    /// The cell with the place where its shard may keep an index of its file.
    pub(crate) fn with_stored_index(self, index: Arc<dyn StoredIndex>) -> Self {
        match self.bytes {
            Some(bytes) => Self { bytes: Some(bytes.with_stored_index(Some(index))), ..self },
            None => self.with_index(CellIndex::Stored(index)),
        }
    }

    pub(crate) fn index(&self) -> Option<&CellIndex> {
        self.index.as_deref()
    }

    /// One row of a column of cells, paths or binary; `None` for a null. The bytes are lent.
    pub fn from_arrow(column: &dyn Array, row: usize) -> Result<Option<Self>> {
        if row >= column.len() {
            let why = format!("row {row} lies outside a column of {}", column.len());
            return Err(Error::out_of_range(why));
        }
        if storage::is_canonical(column.data_type()) {
            return Ok(Self::at(column.as_struct(), row));
        }
        let cast = storage::cast(&column.slice(row, 1), "a cell")?;
        let Some(cells) = cast.first() else { return Ok(None) };
        Ok(Self::at(cells, 0))
    }

    /// One row of a column that has exactly the storage type.
    pub(super) fn at(cells: &StructArray, row: usize) -> Option<Self> {
        let files = cells.column(0).as_binary::<i32>();
        let paths = cells.column(1).as_string::<i32>();
        if cells.is_null(row) {
            return None;
        }
        let mut cell = Self::from_parts(None, None);
        if files.is_valid(row) {
            let offset = files.value_offsets()[row] as usize;
            let file = files.values().slice_with_length(offset, files.value_length(row) as usize);
            cell.bytes = Some(Bytes::from(file).into());
        }
        if paths.is_valid(row) {
            cell.path = Some(paths.value(row).to_owned());
        }
        Some(cell)
    }

    /// The embedded bytes.
    pub fn bytes(&self) -> Option<&Blob> {
        self.bytes.as_ref()
    }

    /// The link, or the name of the embedded file.
    pub fn path(&self) -> Option<&str> {
        self.path.as_deref()
    }

    /// The file: the embedded bytes if there are any, else what the link leads to.
    pub fn open(&self, context: &Context) -> Result<Blob> {
        match (&self.bytes, &self.path) {
            (Some(bytes), Some(path)) => Ok(bytes.clone().with_name(stored_name(path))),
            (Some(bytes), None) => Ok(bytes.clone()),
            (None, Some(link)) => {
                let file = context.open_link(link)?;
                Ok(match self.index() {
                    Some(CellIndex::Stored(index)) => file.with_stored_index(Some(index.clone())),
                    _ => file,
                })
            }
            (None, None) => Err(empty_cell_error()),
        }
    }

    /// The cell as it leaves its dataset: a link is checked and made absolute.
    #[doc(hidden)]
    pub fn resolved(&self, context: &Context) -> Result<Self> {
        match (&self.bytes, &self.path) {
            (None, Some(link)) => Ok(self.relinked(context.resolve_link(link)?)),
            _ => Ok(self.clone()),
        }
    }

    /// The [`resolved`](Self::resolved) cell with its bytes in memory, as a row holds it when
    /// decoding is off.
    #[doc(hidden)]
    pub fn loaded(&self, context: &Context) -> Result<Self> {
        let mut cell = self.resolved(context)?;
        if let Some(file) = &mut cell.bytes {
            *file = file.read_all()?.into();
        }
        Ok(cell)
    }

    /// The cell with its file as its bytes, still unread, under a name that tells no location.
    pub(crate) fn embedded(&self, context: &Context) -> Result<Self> {
        Ok(match (&self.bytes, &self.path) {
            (None, Some(link)) => Self::from_parts(
                Some(context.open_link_to_copy(link)?),
                Some(file_name(link).to_owned()),
            ),
            (bytes, path) => Self::from_parts(
                bytes.clone(),
                path.as_deref().map(|path| stored_name(path).to_owned()),
            ),
        })
    }

    /// Drops the bytes if the path is absolute and that file holds the same ones.
    #[doc(hidden)]
    pub fn without_duplicate(self) -> Result<Self> {
        let Self { bytes, path, .. } = self;
        if let (Some(bytes), Some(path)) = (&bytes, &path)
            && Path::new(path).is_absolute()
            && let Ok(file) = Blob::from_file(path)
            && let Ok(true) = same_bytes(&file, bytes)
        {
            return Ok(Self::link(path));
        }
        Self::new(bytes, path)
    }
}

impl From<Blob> for Cell {
    fn from(bytes: Blob) -> Self {
        Self::from_parts(Some(bytes), None)
    }
}

impl From<Bytes> for Cell {
    fn from(bytes: Bytes) -> Self {
        Blob::from(bytes).into()
    }
}

fn empty_cell_error() -> Error {
    Error::invalid("a cell needs bytes or a path, and this one has neither")
}

fn same_bytes(one: &Blob, other: &Blob) -> Result<bool> {
    if one.len() != other.len() {
        return Ok(false);
    }
    for start in (0..one.len()).step_by(COMPARE_BLOCK_BYTES as usize) {
        let range = start..one.len().min(start + COMPARE_BLOCK_BYTES);
        if one.read(range.clone())? != other.read(range)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The last part of a path, URL or archive member. A URL's query is dropped, since it may hold a
/// signature.
pub(crate) fn file_name(location: &str) -> &str {
    let path = match location.split_once("://") {
        Some(("http" | "https", rest)) => rest.split(['?', '#']).next().unwrap_or(rest),
        // In `zip://member::archive`, the member comes first.
        Some((_, rest)) => rest.split("::").next().unwrap_or(rest),
        None => location,
    };
    let separators: &[char] = if has_drive_letter(path) { &['/', '\\'] } else { &['/'] };
    path.rsplit(separators).next().unwrap_or(path)
}

/// Whether this is an absolute path of Windows, such as `C:\Users`.
fn has_drive_letter(path: &str) -> bool {
    path.get(1..3) == Some(":\\")
}

/// The name for an embedded file. A plain relative path stays whole. A path that tells a location
/// is cut down to its last part.
fn stored_name(path: &str) -> &str {
    let is_plain = !path.starts_with('/')
        && !path.contains("://")
        && !has_drive_letter(path)
        && path.split('/').all(|part| part != "..");
    if is_plain { path } else { file_name(path) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_name_tells_no_location() {
        let cases = [
            ("cats/a.mp4", "cats/a.mp4"),
            ("/home/me/what?.mp4", "what?.mp4"),
            ("../a.mp4", "a.mp4"),
            ("C:\\Users\\me\\a.mp4", "a.mp4"),
            ("https://host/x/a.mp4?signature=b/c", "a.mp4"),
            ("zip://a.mp4::hf://datasets/acme/kitchen/all.zip", "a.mp4"),
        ];
        for (path, name) in cases {
            assert_eq!(stored_name(path), name);
        }
    }
}
