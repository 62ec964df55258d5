//! Where each file of the source goes: into a cell, beside the shards, or nowhere but a link.
//!
//! A file is embedded unless the user asked for links, several rows name it, or it is too large for
//! a cell. A file that is neither embedded nor left where it is becomes external: it is stored once
//! in the dataset's `files` folder, under a name that is chosen here, and its rows link to that.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::cells::{as_mp4, is_video};
use super::options::BuildOptions;
use super::source::BuildSource;
use super::task::{FilePlan, FileTask, InputFile};
use crate::base::{Error, Result};
use crate::blob::{is_url, relative};
use crate::feature::FeatureType;
use crate::layout::{Address, TableColumn, is_video_name, some_of};
use crate::write::Stage;

/// The dataset's folder for its external files.
const FILES: &str = "files";

enum Placement {
    Embed,
    Link,
    External { name: String, is_video: bool },
}

/// How the rows use one file.
#[derive(Clone, Default)]
struct FileUsage {
    /// `None` if no row that is left names it.
    last_row: Option<usize>,
    is_shared: bool,
    is_too_large: bool,
    is_video: bool,
}

pub(super) struct Placements {
    /// One for each of the source's files.
    of_file: Vec<Placement>,
    /// The output, if it is on a disk.
    output: Option<PathBuf>,
}

impl Placements {
    pub(super) fn decide(
        source: &BuildSource,
        stage: &Stage,
        options: &BuildOptions,
        notes: &mut Vec<String>,
    ) -> Self {
        let usages = file_usages(source, options.max_cell_size);
        let mut taken = taken_names(stage, options);
        let mut of_file = Vec::with_capacity(usages.len());
        for (file, usage) in usages.iter().enumerate() {
            let is_encoded = usage.is_video && options.preset.is_some();
            let is_embedded = !options.link && !usage.is_shared && !usage.is_too_large;
            let placement = if is_embedded || usage.last_row.is_none() {
                Placement::Embed
            } else if options.link && !is_encoded {
                Placement::Link
            } else {
                let name = if is_encoded { as_mp4(&source.name(file)) } else { source.name(file) };
                Placement::External { name: free_name(&name, &mut taken), is_video: usage.is_video }
            };
            of_file.push(placement);
        }
        if !options.link {
            note_not_embedded(source, &usages, notes);
        }
        if of_file.iter().any(|placement| !matches!(placement, Placement::Embed)) {
            let note =
                "`datasets` finds relative links only when it runs from the dataset's folder";
            notes.push(note.into());
        }
        let output = stage.folder().local_path().map(Path::to_owned);
        Self { of_file, output }
    }

    pub(super) fn is_embedded(&self, file: usize) -> bool {
        matches!(self.of_file[file], Placement::Embed)
    }

    pub(super) fn is_external(&self, file: usize) -> bool {
        matches!(self.of_file[file], Placement::External { .. })
    }

    /// All that a task needs to know of a file.
    pub(super) fn file_plan(
        &self,
        source: &BuildSource,
        file: usize,
        stage: &Stage,
        options: &BuildOptions,
    ) -> Result<FilePlan> {
        let input = InputFile {
            address: source.address(file)?,
            name: source.name(file),
            size: source.size(file),
            version: source.version(file).to_owned(),
        };
        Ok(match &self.of_file[file] {
            Placement::Embed => FilePlan::Embed(input),
            Placement::Link => {
                let link =
                    self.link(&input.address, stage).map_err(|error| error.in_file(&input.name))?;
                FilePlan::Link(input, link)
            }
            Placement::External { name, is_video } => {
                let preset = if *is_video { options.preset.clone() } else { None };
                FilePlan::External(FileTask { input, is_video: *is_video, preset }, name.clone())
            }
        })
    }

    /// The link from the dataset to a file. It is relative on a disk, and within the dataset's own
    /// prefix in an object store.
    fn link(&self, address: &Address, stage: &Stage) -> Result<String> {
        let location = location_of(address);
        let (members, outer) = split_members(&location);
        if is_url(outer) {
            let own_prefix = format!("{}/", stage.location().trim_end_matches('/'));
            return Ok(format!("{members}{}", outer.strip_prefix(&own_prefix).unwrap_or(outer)));
        }
        let Some(output) = &self.output else {
            return Err(Error::invalid("a dataset in an object store cannot link to a local file"));
        };
        match relative(outer, output) {
            Some(path) => Ok(format!("{members}{path}")),
            None => Err(Error::invalid("a link cannot spell its path")),
        }
    }
}

/// An address as one location, such as `zip://a.mp4::/data/clips.zip`.
fn location_of(address: &Address) -> String {
    match address {
        Address::Plain(location) => location.clone(),
        Address::Member { archive, name } => {
            let (top, outer) = archive.split_once("::").unwrap_or_default();
            let slash = if top.ends_with('/') { "" } else { "/" };
            format!("{top}{slash}{name}::{outer}")
        }
    }
}

/// Splits a location into its chain of archive members, which may be empty, and the outermost file.
fn split_members(location: &str) -> (&str, &str) {
    let is_member = location.starts_with("zip://") || location.starts_with("tar://");
    match location.rfind("::") {
        Some(offset) if is_member => location.split_at(offset + 2),
        _ => ("", location),
    }
}

fn file_usages(source: &BuildSource, max_cell_size: u64) -> Vec<FileUsage> {
    let table = &source.table;
    let mut usages = vec![FileUsage::default(); table.files.len()];
    for &row in table.splits.values().flatten() {
        for (column, (_, feature)) in table.columns.iter().zip(table.features.iter()) {
            let TableColumn::Files(cells) = column else { continue };
            let files = cells[row].files();
            // A list shares one page, so its files are too large together.
            let size: u64 = files.iter().map(|file| source.size(*file)).sum();
            for &file in files {
                let usage = &mut usages[file];
                usage.is_shared |= matches!(usage.last_row, Some(last) if last != row);
                usage.is_too_large |= size > max_cell_size;
                usage.is_video |= is_video_in(feature, &table.files[file]);
                usage.last_row = Some(row);
            }
        }
    }
    usages
}

/// Whether a file in a column of this feature is a video. A struct may hold files of several kinds,
/// so there its name decides.
fn is_video_in(feature: &FeatureType, name: &str) -> bool {
    match feature {
        FeatureType::List(list) => is_video_in(list.item(), name),
        FeatureType::Struct(fields) => {
            is_video_name(name) && fields.iter().any(|(_, field)| is_video_in(field, name))
        }
        other => is_video(other),
    }
}

/// Says which files become external although the user asked for no links.
fn note_not_embedded(source: &BuildSource, usages: &[FileUsage], notes: &mut Vec<String>) {
    let mut large = Vec::new();
    let mut shared = Vec::new();
    for (file, usage) in usages.iter().enumerate() {
        if usage.is_too_large {
            large.push(source.name(file));
        } else if usage.is_shared {
            shared.push(source.name(file));
        }
    }
    for (why, names) in [("too big for a Parquet cell", large), ("named by several rows", shared)] {
        if !names.is_empty() {
            notes
                .push(format!("{why}, so stored once in {FILES}/ and linked: {}", some_of(&names)));
        }
    }
}

/// The names, in lower case, of the files in the output that will still be there after the build.
fn taken_names(stage: &Stage, options: &BuildOptions) -> HashSet<String> {
    let old_files = stage.previous_files();
    let stays = |name: &&String| options.append || !old_files.contains(name.as_str());
    stage.present().iter().filter(stays).map(|name| name.to_lowercase()).collect()
}

/// Takes a name under [`FILES`] that no other file has, even on a disk that ignores case.
fn free_name(name: &str, taken: &mut HashSet<String>) -> String {
    // An external file of another dataset does not go one folder deeper.
    let name = match name.split_once('/') {
        Some((FILES, rest)) => rest,
        _ => name,
    };
    let parts: Vec<&str> =
        name.split('/').filter(|part| !matches!(*part, "" | "." | "..")).collect();
    let name = if parts.is_empty() { "file".to_owned() } else { parts.join("/") };
    let mut candidate = format!("{FILES}/{name}");
    // Counting from the set's size finds a free number at once, however many files are `video.mp4`.
    let mut number = taken.len();
    while !taken.insert(candidate.to_lowercase()) {
        candidate = format!("{FILES}/{number}/{name}");
        number += 1;
    }
    candidate
}
