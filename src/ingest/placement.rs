//! Where each file of the source goes: into a cell, beside the shards, or nowhere but a link.
//!
//! A file is embedded unless the user asked for links or for sharing, several rows name it, or it is
//! too large for a cell. A file that is neither embedded nor left where it is becomes external: it is
//! stored once in the dataset's `files` folder, and its rows link to that.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::cells::{as_mp4, is_video};
use super::copies;
use super::file_names::{FILES, FileNames};
use super::options::BuildOptions;
use super::source::BuildSource;
use super::task::{FilePlan, FileTask};
use crate::base::{Error, Result};
use crate::blob::{is_url, relative};
use crate::feature::FeatureType;
use crate::layout::{Address, TableColumn, is_video_name, some_of};
use crate::write::{Stage, files_of_other_splits};

enum Placement {
    Embed,
    Link,
    External {
        name: String,
        is_video: bool,
    },
    /// It has the content of this external file, which stands for it.
    SameAs(usize),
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

impl FileUsage {
    fn is_encoded(&self, options: &BuildOptions) -> bool {
        self.is_video && options.preset.is_some()
    }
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
    ) -> Result<Self> {
        let usages = file_usages(source, options.max_cell_size);
        let originals = find_copies(source, &usages, options, notes)?;
        let mut names = FileNames::new(taken_names(stage, options)?.iter().map(String::as_str));
        let mut of_file = Vec::with_capacity(usages.len());
        for (file, usage) in usages.iter().enumerate() {
            let is_embedded =
                !options.link && !options.share && !usage.is_shared && !usage.is_too_large;
            let placement = if is_embedded || usage.last_row.is_none() {
                Placement::Embed
            } else if !is_copied(source, file, usage, options) {
                Placement::Link
            } else if let Some(original) = originals.get(&file) {
                Placement::SameAs(*original)
            } else {
                let name = source.name(file);
                let name = if usage.is_encoded(options) { as_mp4(&name) } else { name };
                Placement::External { name: names.take(&name), is_video: usage.is_video }
            };
            of_file.push(placement);
        }
        if !options.link && !options.share {
            note_not_embedded(source, &usages, notes);
        }
        if of_file.iter().any(|placement| !matches!(placement, Placement::Embed)) {
            let note =
                "`datasets` finds relative links only when it runs from the dataset's folder";
            notes.push(note.into());
        }
        let output = stage.folder().local_path().map(Path::to_owned);
        Ok(Self { of_file, output })
    }

    pub(super) fn is_embedded(&self, file: usize) -> bool {
        matches!(self.of_file[file], Placement::Embed)
    }

    /// The file whose task stores this one's content beside the shards, if any does.
    pub(super) fn external(&self, file: usize) -> Option<usize> {
        match self.of_file[file] {
            Placement::External { .. } => Some(file),
            Placement::SameAs(original) => Some(original),
            Placement::Embed | Placement::Link => None,
        }
    }

    /// All that a task needs to know of a file.
    pub(super) fn file_plan(
        &self,
        source: &BuildSource,
        file: usize,
        stage: &Stage,
        options: &BuildOptions,
    ) -> Result<FilePlan> {
        let input = source.input(file)?;
        Ok(match &self.of_file[file] {
            Placement::SameAs(original) => self.file_plan(source, *original, stage, options)?,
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
pub(super) fn location_of(address: &Address) -> String {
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
pub(super) fn split_members(location: &str) -> (&str, &str) {
    let is_member = location.starts_with("zip://") || location.starts_with("tar://");
    match location.rfind("::") {
        Some(offset) if is_member => location.split_at(offset + 2),
        _ => ("", location),
    }
}

/// Whether a file's content ends up in the dataset.
fn is_copied(source: &BuildSource, file: usize, usage: &FileUsage, options: &BuildOptions) -> bool {
    !options.link || usage.is_encoded(options) || source.cell_of(file).is_some()
}

/// With `share`, the file that stands for each one of equal content. Without, a note on the waste.
fn find_copies(
    source: &BuildSource,
    usages: &[FileUsage],
    options: &BuildOptions,
    notes: &mut Vec<String>,
) -> Result<HashMap<usize, usize>> {
    let mut copied = Vec::new();
    for (file, usage) in usages.iter().enumerate() {
        if usage.last_row.is_some() && is_copied(source, file, usage, options) {
            copied.push(file);
        }
    }
    if !options.share {
        // The run that finishes gives the note, so that not every part reads the copies.
        if !options.step.is_part() {
            notes.extend(copies::waste_note(source, &copied, options)?);
        }
        return Ok(HashMap::new());
    }
    // A video is checked and perhaps re-encoded, so it cannot stand for a file of another kind.
    let (videos, others): (Vec<_>, Vec<_>) =
        copied.into_iter().partition(|file| usages[*file].is_video);
    let mut originals = copies::originals(source, &videos, options)?;
    originals.extend(copies::originals(source, &others, options)?);
    Ok(originals)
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

/// The files in the output that may still be there after the build.
fn taken_names(stage: &Stage, options: &BuildOptions) -> Result<Vec<String>> {
    let old_files = stage.previous_files();
    let mut names: Vec<String> = stage.present().iter().cloned().collect();
    names.retain(|name| !old_files.contains(name.as_str()));
    // Old rows link to their files even if those are hidden or missing, and new links may too.
    if options.append || (options.link && options.share) {
        names.extend(old_files.into_iter().map(str::to_owned));
    }
    if !options.append
        && let Some(split) = &options.split
    {
        names.extend(files_of_other_splits(stage, &[split.as_str()])?);
    }
    Ok(names)
}
