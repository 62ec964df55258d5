//! The files that a job reads, and the refusal to write over one of them.
//!
//! Nothing is looked at unless the output exists already. Then it is compared with the source, with
//! the files in the source's folder, and with each link of each split.

use std::path::Path;

use walkdir::WalkDir;

use crate::base::platform::{FileId, FileStatus};
use crate::base::{Result, check_thread};
use crate::blob::Location;
use crate::dataset::Dataset;
use crate::storage::{absolute_location, file_id, replaces_input};

/// How many rows' links are read at once.
const ROWS_AT_ONCE: usize = 1024;

/// What a job reads: one file, a dataset, or only memory.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inputs {
    source: Option<Location>,
    dataset: Option<Dataset>,
}

impl Inputs {
    pub(crate) fn of_file(location: &str) -> Self {
        Self { source: absolute_location(location).ok(), dataset: None }
    }

    pub(crate) fn of_dataset(dataset: &Dataset) -> Self {
        let source = dataset.origin().and_then(|(location, _)| absolute_location(location).ok());
        Self { source, dataset: Some(dataset.clone()) }
    }

    /// Fails if `output` is one of these files, under any name.
    pub(crate) fn check_not_replaced_by(&self, output: &Path) -> Result<()> {
        let Some(id) = file_id(output) else { return Ok(()) };
        let existing = ExistingOutput { path: output, id };
        let what = if self.source.as_ref().is_some_and(|source| existing.holds(source)) {
            "the source"
        } else if let Some(dataset) = &self.dataset
            && existing.is_part_of(dataset)?
        {
            "a file of the dataset"
        } else {
            return Ok(());
        };
        Err(replaces_input(what).in_file(output.display()))
    }
}

struct ExistingOutput<'a> {
    path: &'a Path,
    id: FileId,
}

impl ExistingOutput<'_> {
    /// Whether this is the file at `location`, or the archive around it.
    fn holds(&self, location: &Location) -> bool {
        matches!(location.outer(), Location::Local(path) if file_id(path) == Some(self.id))
    }

    fn is_part_of(&self, dataset: &Dataset) -> Result<bool> {
        if self.is_linked_from(dataset)? {
            return Ok(true);
        }
        let Some(root) = dataset.context().root().and_then(|root| root.local_path()) else {
            return Ok(false);
        };
        let origin = dataset.origin();
        // The folder around a single table or video may be huge, and is mostly not the dataset's.
        let is_folder = origin.is_some_and(|(location, _)| Path::new(location).is_dir());
        if (is_folder || self.has_other_names()) && self.is_other_kind_of_file_in(root)? {
            return Ok(true);
        }
        let Some((_, own_split)) = origin else { return Ok(false) };
        let splits = unless_bad_data(dataset.sibling_splits())?;
        for (name, split) in splits.unwrap_or_default() {
            if name != own_split && self.is_linked_from(&split)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn has_other_names(&self) -> bool {
        self.path.is_symlink()
            || FileStatus::of_path(self.path).is_ok_and(|file| file.hard_links > 1)
    }

    /// Whether this is a shard, table, card or archive in `folder`. None of those ends as an output
    /// does, which tells them from an earlier output that was put in the same folder.
    fn is_other_kind_of_file_in(&self, folder: &Path) -> Result<bool> {
        // What cannot be listed is not read by the job either.
        for entry in WalkDir::new(folder).follow_links(true).into_iter().flatten() {
            check_thread()?;
            let path = entry.path();
            if path.extension() != self.path.extension() && file_id(path) == Some(self.id) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_linked_from(&self, dataset: &Dataset) -> Result<bool> {
        if dataset.step_video_paths().iter().any(|path| file_id(path) == Some(self.id)) {
            return Ok(true);
        }
        let dataset = dataset.detected()?.without_frames()?;
        // A remote dataset cannot link to a local file.
        let is_local = |row| !dataset.context_at(row).root().is_some_and(|root| root.is_remote());
        for first in (0..dataset.len()).step_by(ROWS_AT_ONCE) {
            let end = dataset.len().min(first + ROWS_AT_ONCE);
            let rows: Vec<_> = (first..end).filter(|row| is_local(*row)).collect();
            for (column, feature) in dataset.features().iter() {
                check_thread()?;
                if feature.has_cells() && self.is_linked_in(&dataset, column, &rows)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn is_linked_in(&self, dataset: &Dataset, column: &str, rows: &[usize]) -> Result<bool> {
        let Some(values) = unless_bad_data(dataset.values(column, rows))? else {
            // A damaged row must not hide the links of the rows around it.
            if rows.len() < 2 {
                return Ok(false);
            }
            let (front, back) = rows.split_at(rows.len() / 2);
            return Ok(self.is_linked_in(dataset, column, front)?
                || self.is_linked_in(dataset, column, back)?);
        };
        for (value, row) in values.iter().zip(rows) {
            for cell in value.cells() {
                let (None, Some(link)) = (cell.bytes(), cell.path()) else { continue };
                if let Some(link) = unless_bad_data(dataset.context_at(*row).resolve_link(link))?
                    && self.holds(&Location::parse(&link)?)
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// Bad data in a part that the job does not need is no reason to fail the job.
fn unless_bad_data<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_about_the_data() => Ok(None),
        other => other.map(Some),
    }
}
