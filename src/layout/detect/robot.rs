//! A folder that is a LeRobot dataset, and which revision of a Hub repo to take for one.
//!
//! lerobot reads the tag that is named after its version, and `main` may be older, newer or half
//! uploaded. So unless the caller names a revision, the newest such tag is read.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Contents, Layout, OpenSplits, Request};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::Listing;
use crate::layout::card::DEFAULT_CONFIG;
use crate::layout::contents::SplitContents;
use crate::layout::findings::{Findings, some_of};
use crate::layout::lerobot::{RobotInfo, RobotLayout};
use crate::layout::lister::ListedFile;
use crate::layout::splits::{BY_DEFAULT, TRAIN};
use crate::remote::is_read_from_cache;
use crate::storage::{FileOrFolder, Folder};

/// From the newest.
const VERSION_TAGS: [&str; 3] = ["v3.0", "v2.1", "v2.0"];

impl Request<'_> {
    /// `None` if the folder is no LeRobot dataset, or if the caller has asked for something else.
    pub(super) fn of_robot(&self, root: &Folder, archive: Option<&str>) -> Result<Option<Layout>> {
        if self.config.is_some_and(|name| name != DEFAULT_CONFIG) || self.has_table_options() {
            return Ok(None);
        }
        let Some(info) = RobotInfo::find(root, self.context)? else { return Ok(None) };
        let (root, info) = self.tagged(root, &info)?.unwrap_or_else(|| (root.clone(), info));
        let mut findings = Findings::default();
        self.conclude("a LeRobot dataset", "it has a meta/info.json", &mut findings);
        findings.explain_splits([TRAIN], BY_DEFAULT);

        let robot = Arc::new(RobotLayout::read(root.clone(), info, self.context)?);
        let steps = SplitContents::Steps { tables: robot.step_tables()?, robot };
        let found =
            OpenSplits { splits: [(TRAIN.to_owned(), Ok(steps))].into(), ..OpenSplits::default() };
        let location = archive.map_or_else(|| root.location(), str::to_owned);
        Ok(Some(Layout { root, location, contents: Contents::Shards(Box::new(found)), findings }))
    }

    /// The same folder at the newest tag of a version that is no older than that of `main`.
    fn tagged(&self, main: &Folder, info: &RobotInfo) -> Result<Option<(Folder, RobotInfo)>> {
        let names_revision =
            self.revision.is_some() || self.source.contains('@') || self.source.contains("/tree/");
        if names_revision || !main.location().starts_with("hf://") {
            return Ok(None);
        }
        for tag in VERSION_TAGS.into_iter().filter(|tag| *tag >= info.version.as_str()) {
            match self.context.find_at(self.source, Some(tag)) {
                Ok(FileOrFolder::Folder(root)) => {
                    if let Some(info) = RobotInfo::find(&root, self.context)? {
                        tracing::debug!("the tag {tag} is read, as lerobot would");
                        return Ok(Some((root, info)));
                    }
                }
                Ok(FileOrFolder::File { .. }) => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                // The cache knows a tag only if it was there when the repo was last opened.
                Err(error)
                    if error.kind() == ErrorKind::Network
                        && is_read_from_cache(self.source, self.context.access()) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}

/// Says where the LeRobot datasets are, for a folder that only holds some.
///
/// The tables of v2 open as plain shards, as they always have. Those of v3 make no sense together.
pub(super) fn point_to_inner_robots(
    entries: &Listing,
    shards: &[ListedFile],
    findings: &mut Findings,
) -> Result<()> {
    let has = |folder: &str, name: &str| entries.find(&format!("{folder}/meta/{name}")).is_some();
    let marked = entries.names().filter_map(|name| name.strip_suffix("/meta/info.json"));
    let robots = marked.filter(|folder| has(folder, "tasks.parquet") || has(folder, "tasks.jsonl"));
    let robots = Vec::from_iter(robots);
    let folders = HashSet::<&str>::from_iter(robots.iter().copied());
    let is_inside = |file: &ListedFile| {
        let name = &file.entry.name;
        name.match_indices('/').any(|(end, _)| folders.contains(&name[..end]))
    };
    let what = "each of these folders is a LeRobot dataset, which opens by its own path:";
    if robots.iter().any(|folder| has(folder, "tasks.parquet")) && shards.iter().all(is_inside) {
        return Err(Error::invalid(format!("{what} {}", some_of(&robots))));
    }
    findings.note_files(what, &robots);
    Ok(())
}
