//! Where each file of the source goes: into a cell, beside the shards, or nowhere but a link.
//!
//! A file is embedded unless the user asked for links or for sharing, several rows name it, or it is
//! too large for a cell. A file that is neither embedded nor left where it is becomes external: it is
//! stored once in the dataset's `files` folder, and its rows link to that. A file that is only cut
//! from is stored nowhere, and keeps the plan of an embedded one.

use std::collections::HashMap;

use super::cells::{as_mp4, is_video};
use super::copies;
use super::file_names::{FILES, FileNames};
use super::link_base::LinkBase;
use super::options::BuildOptions;
use super::segments::PlannedCuts;
use super::source::BuildSource;
use super::task::{FilePlan, FileTask};
use crate::base::{NameSet, Result};
use crate::feature::{FeatureType, builtin};
use crate::layout::{TableColumn, is_video_name, some_of};
use crate::video::TrainPreset;
use crate::write::{Stage, files_of_other_splits};

#[derive(Clone, Copy)]
enum Placement {
    Embed,
    Link,
    /// The external file of this index has its content.
    External(u32),
}

/// How the rows use one file.
#[derive(Clone, Copy, Default)]
struct FileUsage {
    /// Whether any row that is left names it.
    is_named: bool,
    is_shared: bool,
    is_too_large: bool,
    is_video: bool,
    is_sound: bool,
}

impl FileUsage {
    fn is_encoded(&self, options: &BuildOptions) -> bool {
        self.is_video && options.preset.is_some()
    }
}

struct ExternalFile {
    /// The first of the source's files that have its content.
    original: u32,
    is_video: bool,
    is_sound: bool,
}

pub(super) struct Placements {
    /// One for each of the source's files.
    of_file: Vec<Placement>,
    external: Vec<ExternalFile>,
    /// The name in the dataset of each of `external`.
    external_names: NameSet,
    preset: Option<TrainPreset>,
    lenient: bool,
    base: LinkBase,
}

impl Placements {
    pub(super) fn decide(
        source: &BuildSource,
        cuts: &PlannedCuts,
        stage: &Stage,
        options: &BuildOptions,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let usages = file_usages(source, cuts, options.max_cell_size);
        let originals = find_copies(source, &usages, options, notes)?;
        let mut placements = Self {
            of_file: Vec::with_capacity(usages.len()),
            external: Vec::new(),
            external_names: NameSet::default(),
            preset: options.preset.clone(),
            lenient: options.lenient,
            base: LinkBase::of(stage),
        };
        let mut names = None;
        for (file, usage) in usages.iter().enumerate() {
            let is_embedded =
                !options.link && !options.share && !usage.is_shared && !usage.is_too_large;
            let placement = if is_embedded || !usage.is_named {
                Placement::Embed
            } else if !is_copied(source, file, usage, options) {
                Placement::Link
            } else if let Some(original) = originals.get(&file) {
                placements.of_file[*original]
            } else {
                let names = match &mut names {
                    Some(names) => names,
                    None => names.insert(taken_names(stage, options)?),
                };
                let name = source.name(file);
                let name = if usage.is_encoded(options) { as_mp4(&name) } else { name };
                let index = placements.external_names.insert(&names.take(&name));
                let external = ExternalFile {
                    original: file as u32,
                    is_video: usage.is_video,
                    is_sound: usage.is_sound && source.checks_sound(options),
                };
                placements.external.push(external);
                Placement::External(index as u32)
            };
            placements.of_file.push(placement);
        }
        if !options.link && !options.share {
            note_not_embedded(source, &usages, notes);
        }
        if (0..usages.len()).any(|file| !placements.is_embedded(file)) {
            let note =
                "`datasets` finds relative links only when it runs from the dataset's folder";
            notes.push(note.into());
        }
        Ok(placements)
    }

    pub(super) fn is_embedded(&self, file: usize) -> bool {
        matches!(self.of_file[file], Placement::Embed)
    }

    /// Whether any file stays where it is.
    pub(super) fn has_links(&self) -> bool {
        self.of_file.iter().any(|placement| matches!(placement, Placement::Link))
    }

    /// The index of the external file that has this one's content, if any has.
    pub(super) fn external(&self, file: usize) -> Option<usize> {
        match self.of_file[file] {
            Placement::External(index) => Some(index as usize),
            Placement::Embed | Placement::Link => None,
        }
    }

    pub(super) fn external_count(&self) -> usize {
        self.external.len()
    }

    /// The task that stores an external file.
    pub(super) fn file_task(&self, source: &BuildSource, external: usize) -> Result<FileTask> {
        let ExternalFile { original, is_video, is_sound } = self.external[external];
        let preset = if is_video { self.preset.clone() } else { None };
        Ok(FileTask {
            input: source.input(original as usize)?,
            is_video,
            preset,
            lenient: self.lenient,
            is_sound,
        })
    }

    /// All that a task needs to know of a file.
    pub(super) fn file_plan(&self, source: &BuildSource, file: usize) -> Result<FilePlan> {
        Ok(match self.of_file[file] {
            Placement::Embed => FilePlan::Embed(source.input(file)?),
            Placement::Link => {
                let input = source.input(file)?;
                let link = self.base.link(&input.address);
                let link = link.map_err(|error| error.in_file(&input.name))?;
                FilePlan::Link(input, link)
            }
            Placement::External(index) => {
                let name = self.external_names[index as usize].to_owned();
                FilePlan::External(self.file_task(source, index as usize)?, name)
            }
        })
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
        if usage.is_named && is_copied(source, file, usage, options) {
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

fn file_usages(source: &BuildSource, cuts: &PlannedCuts, max_cell_size: u64) -> Vec<FileUsage> {
    let table = &source.table;
    let mut usages = vec![FileUsage::default(); table.files.len()];
    // A card may put one row into two splits.
    let mut rows = Vec::from_iter(table.splits.values().flatten().copied());
    rows.sort_unstable();
    rows.dedup();
    for row in rows {
        for (column, (_, feature)) in table.features.iter().enumerate() {
            let cells = match &table.columns[column] {
                TableColumn::Files(cells) if !cuts.is_cut(column) => cells,
                _ => continue,
            };
            let files = cells.files(row);
            // A list shares one page, so its files are too large together.
            let size: u64 = files.clone().map(|file| source.size(file)).sum();
            for file in files {
                let usage = &mut usages[file];
                usage.is_shared |= usage.is_named;
                usage.is_too_large |= size > max_cell_size;
                usage.is_video |= is_video_in(feature, &table.files[file]);
                usage.is_sound |= builtin::AUDIO.describes(feature.list_item().unwrap_or(feature));
            }
        }
        // Only now, since a file that one row names twice is not shared.
        for file in cuts.whole_files(source, row) {
            usages[file].is_named = true;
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
            large.push(file);
        } else if usage.is_shared {
            shared.push(file);
        }
    }
    for (why, files) in [("too big for a Parquet cell", large), ("named by several rows", shared)] {
        if !files.is_empty() {
            let names = some_of(&Vec::from_iter(files.iter().map(|file| source.name(*file))));
            notes.push(format!("{why}, so stored once in {FILES}/ and linked: {names}"));
        }
    }
}

/// The files in the output that may still be there after the build.
fn taken_names(stage: &Stage, options: &BuildOptions) -> Result<FileNames> {
    let old_files = stage.previous_files();
    let mut names = FileNames::default();
    names.reserve(stage.present().filter(|name| !old_files.contains(name)));
    // Old rows link to their files even if those are hidden or missing, and new links may too.
    if options.append || (options.link && options.share) {
        names.reserve(old_files);
    }
    if !options.append
        && let Some(split) = &options.split
    {
        names.reserve(files_of_other_splits(stage, &[split.as_str()])?.iter().map(String::as_str));
    }
    Ok(names)
}
