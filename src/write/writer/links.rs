//! The links that a writer keeps as links.
//!
//! One that leads into the dataset's folder keeps its file from being removed, and those that lead
//! out are counted for a warning. A split that was set aside took its files along, so a link to one
//! of those is followed there, and the file is copied back before that folder goes.

use std::collections::{HashMap, HashSet};

use super::DatasetWriter;
use crate::base::{Error, Result};
use crate::blob::{Location, is_url, relative};
use crate::feature::{Cell, Features};
use crate::shard::holds_videos;
use crate::storage::Context;
use crate::write::set_aside::folder_and_name;
use crate::write::stage::Stage;

pub(super) struct Links {
    /// The links to files that were in the folder already.
    pub(super) inward: HashSet<String>,
    outward_count: u64,
    /// Whether a column holds videos, whose indexes the shards store.
    may_be_videos: bool,
    /// The files that the old manifest lists, even if they are missing.
    listed: HashSet<String>,
    /// For each file that was set aside, its name in the dataset and the folder that has it now.
    set_aside: HashMap<String, String>,
    /// The new names of the files that were copied back, by their folders and old names.
    copied_back: HashMap<(String, String), String>,
}

impl Links {
    pub(super) fn new(stage: &Stage, features: &Features) -> Self {
        let mut set_aside = HashMap::new();
        for path in stage.replaced_files() {
            if let Some((folder, name)) = folder_and_name(path) {
                set_aside.insert(name.to_owned(), folder.to_owned());
            }
        }
        Self {
            inward: HashSet::new(),
            outward_count: 0,
            may_be_videos: features.iter().any(|(_, feature)| holds_videos(feature)),
            listed: stage.previous_files().into_iter().map(Into::into).collect(),
            set_aside,
            copied_back: HashMap::new(),
        }
    }

    /// Whether any old row may link to this name.
    pub(super) fn is_taken(&self, name: &str, stage: &Stage) -> bool {
        stage.is_present(name) || self.listed.contains(name) || self.set_aside.contains_key(name)
    }

    /// The folder of a split that was set aside and the link from there, if the file lies in one.
    pub(super) fn find_set_aside(
        &self,
        link: &str,
        context: &Context,
        stage: &Stage,
    ) -> Result<Option<(String, String)>> {
        if self.set_aside.is_empty() {
            return Ok(None);
        }
        // A dataset that was opened before the move refuses its own link, since the file is gone.
        let link = match context.root() {
            Some(root) => context.rooted(root.clone()).resolve_link(link)?,
            None => context.resolve_link(link)?,
        };
        let Some(name) = stage.name_of_link(&link) else { return Ok(None) };
        let found = if stage.replaced_files().contains(&name) {
            folder_and_name(&name).map(|(folder, name)| (folder.to_owned(), name.to_owned()))
        } else if stage.is_present(&name) {
            None
        } else {
            self.set_aside.get(&name).map(|folder| (folder.clone(), name))
        };
        let Some((folder, name)) = found else { return Ok(None) };
        let mut location = Location::parse(&link)?;
        *location.outer_mut() = Location::Local(name.into());
        Ok(Some((folder, location.text())))
    }

    pub(super) fn warn(&self) {
        if self.outward_count > 0 {
            tracing::warn!(
                "{} of the links lead out of the new dataset, so it is not whole if it is moved or \
                 published alone; to store their files in it, each once, use share=True in place \
                 of link=True (--share in place of --link)",
                self.outward_count
            );
        }
    }
}

impl DatasetWriter {
    /// `cell`, which is the link `link`, as the shard holds it.
    pub(super) fn stored_link(
        &mut self,
        cell: &Cell,
        link: &str,
        context: &Context,
    ) -> Result<Cell> {
        if let Some(old_place) = self.links.find_set_aside(link, context, &self.stage)? {
            if let Some(name) = self.links.copied_back.get(&old_place) {
                return Ok(cell.relinked(name));
            }
            let file = self.linked_file(link, context)?.open(context)?;
            let name = self.store_external(&file, link)?;
            self.links.copied_back.insert(old_place, name.clone());
            return Ok(Cell::link_to(name, &file));
        }
        let resolved = context.resolve_link(link)?;
        // A link promises that nothing is downloaded or unpacked, and its file need not be there yet.
        let is_cheap = self.links.may_be_videos && !is_url(&resolved);
        let file = if is_cheap { context.open_link_to_copy(link).ok() } else { None };
        let link = self.relative_link(resolved)?;
        match self.stage.name_of_link(&link) {
            // Any other file in the folder is the user's, and is never removed.
            Some(name) if self.links.listed.contains(&name) => {
                self.links.inward.insert(name);
            }
            Some(_) => {}
            None => self.links.outward_count += 1,
        }
        Ok(match file {
            Some(file) => Cell::link_to(link, &file),
            None => cell.relinked(link),
        })
    }

    /// A link to a local file becomes relative to the dataset, so that the two can move together.
    fn relative_link(&self, link: String) -> Result<String> {
        if is_url(&link) {
            return Ok(link);
        }
        let folder = self.stage.folder();
        let Some(root) = folder.local_path() else {
            let why = "a remote dataset cannot link to a local file; embed it instead";
            return Err(Error::invalid(why).in_file(link));
        };
        Ok(relative(&link, root).unwrap_or(link))
    }
}
