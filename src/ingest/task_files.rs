//! What becomes of each file that a shard's rows name.
//!
//! A task that is sent or hashed has a map from each link to its [`FilePlan`]. That takes most of a
//! kilobyte a file, so a task that runs where it was planned makes each plan when it is asked for.

use std::collections::BTreeMap;

use serde::ser::{self, SerializeMap};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::placement::Placements;
use super::source::BuildSource;
use super::task::FilePlan;
use crate::base::Result;

/// A file is known by the link that the rows hold, or by the key of an embedded cell that is shared.
pub(super) enum TaskFiles<'a> {
    Planned(PlannedFiles<'a>),
    Received(BTreeMap<String, FilePlan>),
}

impl TaskFiles<'_> {
    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Planned(planned) => planned.files.is_empty(),
            Self::Received(plans) => plans.is_empty(),
        }
    }

    pub(super) fn contains(&self, link: &str) -> bool {
        match self {
            Self::Planned(planned) => planned.find(link).is_some(),
            Self::Received(plans) => plans.contains_key(link),
        }
    }

    /// Whether more than one cell of the shard may hold this link.
    pub(super) fn may_repeat(&self, link: &str) -> bool {
        match self {
            Self::Planned(planned) => planned.find(link).is_some_and(|found| found.is_repeated),
            Self::Received(_) => true,
        }
    }

    pub(super) fn plan(&self, link: &str) -> Result<Option<FilePlan>> {
        match self {
            Self::Planned(planned) => planned.find(link).map(|file| planned.plan(file)).transpose(),
            Self::Received(plans) => Ok(plans.get(link).cloned()),
        }
    }
}

pub(super) struct PlannedFiles<'a> {
    source: &'a BuildSource,
    placements: &'a Placements,
    /// Each once, sorted by link.
    files: Vec<NamedFile>,
}

#[derive(Clone, Copy)]
struct NamedFile {
    /// Among the files of the source's table.
    index: u32,
    is_repeated: bool,
}

impl<'a> PlannedFiles<'a> {
    /// The files that these rows of the source's table name.
    pub(super) fn new(source: &'a BuildSource, placements: &'a Placements, rows: &[usize]) -> Self {
        let table = &source.table;
        let mut files = Vec::new();
        for file in rows.iter().flat_map(|row| table.files_of(*row)) {
            files.push(NamedFile { index: file as u32, is_repeated: false });
        }
        files.sort_unstable_by_key(|file| &table.files[file.index as usize]);
        files.dedup_by(|next, kept| {
            kept.is_repeated |= next.index == kept.index;
            next.index == kept.index
        });
        Self { source, placements, files }
    }

    /// In the order of their links.
    pub(super) fn plans(&self) -> impl Iterator<Item = Result<FilePlan>> {
        self.files.iter().map(|file| self.plan(*file))
    }

    fn link(&self, file: NamedFile) -> &str {
        &self.source.table.files[file.index as usize]
    }

    fn find(&self, link: &str) -> Option<NamedFile> {
        let found = self.files.binary_search_by(|file| self.link(*file).cmp(link));
        Some(self.files[found.ok()?])
    }

    fn plan(&self, file: NamedFile) -> Result<FilePlan> {
        self.placements.file_plan(self.source, file.index as usize)
    }
}

impl Serialize for TaskFiles<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let planned = match self {
            Self::Planned(planned) => planned,
            Self::Received(plans) => return plans.serialize(serializer),
        };
        let mut map = serializer.serialize_map(Some(planned.files.len()))?;
        for &file in &planned.files {
            let plan = planned.plan(file).map_err(ser::Error::custom)?;
            map.serialize_entry(planned.link(file), &plan)?;
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for TaskFiles<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer).map(Self::Received)
    }
}
