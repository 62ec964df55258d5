//! Where each file of the source goes: into a cell, beside the shards, or nowhere but a link.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::cells::{as_mp4, is_video};
use super::options::BuildOptions;
use super::report::some_of;
use super::source::{Address, Source};
use super::task::{FilePlan, FileTask, Input};
use crate::base::{Error, Result};
use crate::blob::{is_url, relative};
use crate::feature::FeatureType;
use crate::layout::media_folder;
use crate::layout::tables::Column;
use crate::write::Stage;

/// The dataset's folder for the files that it links to.
const FILES: &str = "files";

#[derive(Clone)]
enum Placement {
    Embed,
    Link,
    External { name: String, is_video: bool },
}

pub(super) struct Placements {
    of_file: Vec<Placement>,
    /// The output, if it is on a disk.
    output: Option<PathBuf>,
}

impl Placements {
    pub(super) fn decide(
        source: &Source,
        stage: &Stage,
        options: &BuildOptions,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let sheet = &source.sheet;
        #[derive(Clone, Default)]
        struct Use {
            last_row: Option<usize>,
            is_shared: bool,
            is_too_large: bool,
            is_video: bool,
        }
        let mut uses = vec![Use::default(); sheet.files.len()];
        for row in sheet.splits.values().flatten() {
            for (column, (_, feature)) in sheet.columns.iter().zip(sheet.features.iter()) {
                let Column::Files(slots) = column else { continue };
                // A list shares one page, so its files are too large together.
                let size: u64 = slots[*row].files().iter().map(|file| source.size(*file)).sum();
                for file in slots[*row].files() {
                    let one = &mut uses[*file];
                    one.is_shared |= one.last_row.replace(*row).is_some_and(|last| last != *row);
                    one.is_too_large |= size > options.max_cell_size;
                    one.is_video |= holds_videos(feature, &sheet.files[*file]);
                }
            }
        }
        let ours = stage.previous_files();
        let stays = |name: &&String| options.append || !ours.contains(name.as_str());
        let mut taken: HashSet<String> =
            stage.present().iter().filter(stays).map(|name| name.to_lowercase()).collect();
        let (mut of_file, mut shared, mut large) = (Vec::new(), Vec::new(), Vec::new());
        for (file, one) in uses.into_iter().enumerate() {
            let is_encoded = one.is_video && options.preset.is_some();
            of_file.push(
                if one.last_row.is_none() || !options.link && !one.is_shared && !one.is_too_large {
                    Placement::Embed
                } else if options.link && !is_encoded {
                    Placement::Link
                } else {
                    let name =
                        if is_encoded { as_mp4(&source.name(file)) } else { source.name(file) };
                    if !options.link {
                        if one.is_too_large { &mut large } else { &mut shared }
                            .push(source.name(file));
                    }
                    Placement::External {
                        name: free_name(&name, &mut taken),
                        is_video: one.is_video,
                    }
                },
            );
        }
        let lists = [("too big for a Parquet cell", large), ("named by several rows", shared)];
        for (why, names) in lists.iter().filter(|(_, names)| !names.is_empty()) {
            let names = some_of(names.iter().map(String::as_str));
            notes.push(format!("{why}, so stored once in {FILES}/ and linked: {names}"));
        }
        if of_file.iter().any(|placement| !matches!(placement, Placement::Embed)) {
            notes.push(
                "`datasets` finds relative links only when it runs from the dataset's folder"
                    .into(),
            );
        }
        let output = stage.folder().local_path().map(Path::to_owned);
        Ok(Self { of_file, output })
    }

    pub(super) fn is_embedded(&self, file: usize) -> bool {
        matches!(self.of_file[file], Placement::Embed)
    }

    pub(super) fn is_beside(&self, file: usize) -> bool {
        matches!(self.of_file[file], Placement::External { .. })
    }

    pub(super) fn fate(
        &self,
        source: &Source,
        file: usize,
        stage: &Stage,
        options: &BuildOptions,
    ) -> Result<FilePlan> {
        let (address, version) = (source.address(file)?, source.version(file).to_owned());
        let input = Input { address, name: source.name(file), size: source.size(file), version };
        Ok(match self.of_file[file].clone() {
            Placement::Embed => FilePlan::Embed(input),
            Placement::Link => {
                let link =
                    self.link(&input.address, stage).map_err(|error| error.in_file(&input.name))?;
                FilePlan::Link(input, link)
            }
            Placement::External { name, is_video } => {
                let preset = options.preset.clone().filter(|_| is_video);
                FilePlan::External(FileTask { input, is_video, preset }, name)
            }
        })
    }

    /// The way from the dataset to a file: relative on a disk, and within the dataset's own prefix.
    fn link(&self, address: &Address, stage: &Stage) -> Result<String> {
        let location = match address {
            Address::Plain(location) => location.clone(),
            Address::Member { archive, name } => {
                let (top, outer) = archive.split_once("::").unwrap_or_default();
                let slash = if top.ends_with('/') { "" } else { "/" };
                format!("{top}{slash}{name}::{outer}")
            }
        };
        let chain = location
            .rfind("::")
            .filter(|_| location.starts_with("zip://") || location.starts_with("tar://"));
        let (members, outer) = location.split_at(chain.map_or(0, |place| place + 2));
        let link = match &self.output {
            _ if is_url(outer) => {
                let own = format!("{}/", stage.location().trim_end_matches('/'));
                outer.strip_prefix(&own).unwrap_or(outer).to_owned()
            }
            Some(output) => relative(outer, output)
                .ok_or_else(|| Error::invalid("a link cannot spell its path"))?,
            None => {
                return Err(Error::invalid(
                    "a dataset in an object store cannot link to a local file",
                ));
            }
        };
        Ok(format!("{members}{link}"))
    }
}

fn holds_videos(feature: &FeatureType, name: &str) -> bool {
    match feature {
        FeatureType::List(list) => holds_videos(list.item(), name),
        FeatureType::Struct(fields) => {
            media_folder::is_video_name(name)
                && fields.iter().any(|(_, field)| holds_videos(field, name))
        }
        other => is_video(other),
    }
}

/// A name under [`FILES`] that no other has, even on a disk that ignores case.
fn free_name(name: &str, taken: &mut HashSet<String>) -> String {
    let name = name.strip_prefix(FILES).and_then(|rest| rest.strip_prefix('/')).unwrap_or(name);
    let parts: Vec<&str> =
        name.split('/').filter(|part| !matches!(*part, "" | "." | "..")).collect();
    let name = if parts.is_empty() { "file".to_owned() } else { parts.join("/") };
    let plain = format!("{FILES}/{name}");
    if taken.insert(plain.to_lowercase()) {
        return plain;
    }
    // Counting from the set's size finds a free number at once, however many files are `video.mp4`.
    let mut numbered = (taken.len()..).map(|number| format!("{FILES}/{number}/{name}"));
    numbered.find(|name| taken.insert(name.to_lowercase())).unwrap_or(plain)
}
