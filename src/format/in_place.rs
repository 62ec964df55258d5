//! Refusing a save that would replace its own source and lose something of it.
//!
//! An [`ArrayFile`] remembers its [`Origin`]. A save onto that very file goes ahead if the new file
//! holds all that the old one did. A save onto the archive around the source, or onto a file of the
//! Zarr folder that is the source, always loses something.

use super::contents::FileContents;
use super::file::ArrayFile;
use super::kind::Format;
use super::report::SaveReport;
use super::zarr;
use crate::base::Result;
use crate::blob::Location;
use crate::storage::{Folder, absolute_location, is_same_file, replaces_input};

/// Where arrays were read from.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    location: Location,
    /// Whether something that the file holds has been left out since.
    pub(super) is_part: bool,
    /// The files that hold the arrays, if the location is only their index.
    pub(super) shards: Vec<String>,
}

impl Origin {
    /// `None` for a name that is neither a path nor a URL, as a file object's may be.
    pub(super) fn at(name: &str) -> Option<Self> {
        Some(Self { location: absolute_location(name).ok()?, is_part: false, shards: Vec::new() })
    }

    pub(super) fn with_shards(self, shards: Vec<String>) -> Self {
        Self { shards, ..self }
    }

    /// Whether `out` is a chunk or a metadata file of this Zarr folder.
    fn has_store_file(&self, out: &Location) -> bool {
        if let (Location::Local(folder), Location::Local(out)) = (&self.location, out) {
            let (Ok(folder), Ok(out)) = (folder.canonicalize(), out.canonicalize()) else {
                return false;
            };
            let Ok(key) = out.strip_prefix(folder) else { return false };
            return zarr::is_store_key(&key.to_string_lossy());
        }
        let folder = format!("{}/", self.location.text().trim_end_matches('/'));
        out.text().strip_prefix(&folder).is_some_and(zarr::is_store_key)
    }
}

impl ArrayFile {
    /// Fails if saving these arrays as the single file `out` would lose something of their source.
    pub(super) fn check_keeps_source(
        &self,
        out: &str,
        format: Format,
        zarr: &zarr::Options,
    ) -> Result<()> {
        let Some(origin) = &self.origin else { return Ok(()) };
        let target = absolute_location(out)?;
        if origin.has_store_file(&target) {
            return Err(replaces_input("a file of the source"));
        }
        for shard in &origin.shards {
            if is_same_file(absolute_location(shard)?.outer(), &target) {
                return Err(replaces_input("a shard of the source"));
            }
        }
        if !is_same_file(origin.location.outer(), &target) {
            return Ok(());
        }
        if matches!(origin.location, Location::Member { .. }) {
            return Err(replaces_input("the archive that holds the source"));
        }
        let loss = if origin.is_part {
            "keep only a part of it".to_owned()
        } else if let Some(note) = SaveReport::of(&self.contents, format)?.notes.first() {
            format!("change it ({note})")
        } else if zarr.has_lossy_codec() {
            "change its values with a lossy filter".to_owned()
        } else if self.format() == Some(Format::Zarr)
            && let Some(name) = other_member(&self.contents, out)?
        {
            format!("drop its member {name:?}")
        } else {
            return Ok(());
        };
        Err(replaces_input(&format!("the source and {loss}")))
    }
}

/// A member of a zipped Zarr store that is no part of the store.
fn other_member(contents: &FileContents, zip: &str) -> Result<Option<String>> {
    let context = &contents.context;
    for entry in Folder::archive(context.open(zip)?, context)?.list()? {
        if !zarr::is_store_key(&entry.name) && !entry.name.starts_with("__MACOSX/") {
            return Ok(Some(entry.name));
        }
    }
    Ok(None)
}
