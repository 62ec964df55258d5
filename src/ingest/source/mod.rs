//! What a build reads: its rows, and the size and version of each file that they name.
//!
//! `layout` says whether the source is plain files or a dataset. Plain files come as a `FileTable`
//! of whole rows. For a dataset, `stored` makes such a table of its links alone, and the other values
//! stay in its shards until a task reads them. Either way `links` then looks up each file that no
//! listing has given, and a row whose file cannot be opened is left out as a fault.

mod links;
mod stored;

use std::collections::HashMap;

use self::links::{FileLookup, FileState};
pub(super) use self::stored::{CellAddress, Origin, StoredRows};
use super::changes::{Containers, local_file};
use super::options::BuildOptions;
use super::report::SkippedFile;
use super::task::InputFile;
use crate::base::{Error, Result};
use crate::blob::{Blob, Entry, is_url};
use crate::dataset::Dataset;
use crate::feature::storage;
use crate::layout::detect::{Contents, Layout, Purpose, Request, SourceFiles};
use crate::layout::{Address, FileTable, FileTree, Findings, is_outside, log_table_splits};
use crate::metadata::composed;

/// A `file` argument is an index into `table.files`.
pub(super) struct BuildSource {
    pub(super) table: FileTable,
    /// One for each of `table.files`.
    files: Vec<FileState>,
    tree: Option<FileTree>,
    /// Set if the source is a dataset, whose plain values and embedded cells `table` does not hold.
    pub(super) stored: Option<StoredRows>,
    pub(super) findings: Findings,
    /// Media files that no row names.
    pub(super) strays: Vec<SkippedFile>,
    /// Whether reading any of the files may cost a round trip.
    pub(super) is_remote: bool,
    pub(super) containers: Containers,
}

impl BuildSource {
    pub(super) fn read(request: &Request, options: &BuildOptions) -> Result<Self> {
        let layout = request.detect()?;
        let mut source = match layout.contents {
            Contents::Files(files) => Self::of_files(*files, layout.findings, options)?,
            Contents::Shards(_) => Self::of_dataset(request, layout, options)?,
        };
        for file in 0..source.files.len() {
            if source.listed(file).is_some()
                && let address @ Address::Member { .. } = source.address(file)?
                && let Some(archive) = local_file(&address)
            {
                source.containers.add(archive);
            }
        }
        Ok(source)
    }

    fn of_files(
        found: SourceFiles,
        mut findings: Findings,
        options: &BuildOptions,
    ) -> Result<Self> {
        let SourceFiles { mut table, tree, strays, refused, is_trusted, .. } = found;
        if let Some(error) = refused.into_values().next() {
            return Err(error);
        }
        let context = &options.context.rooted(tree.root.clone());
        let is_restricted = !is_trusted && options.copies_files();
        let files = FileLookup { tree: Some(&tree), context, is_restricted }
            .states(&table, &HashMap::new())?;
        links::drop_bad_rows(&mut table, &files, &mut findings);
        if let Some(split) = &options.split {
            table.merge_splits(split);
        }
        log_table_splits(&table);
        let stray = |name: &String| SkippedFile::new(name, "no row names this file");
        Ok(Self {
            is_remote: tree.is_remote() || files.iter().any(FileState::is_remote),
            strays: strays.iter().map(stray).collect(),
            table,
            files,
            tree: Some(tree),
            stored: None,
            containers: Containers::default(),
            findings,
        })
    }

    fn of_dataset(request: &Request, layout: Layout, options: &BuildOptions) -> Result<Self> {
        let location = &layout.location.clone();
        let containers = Containers::of_dataset(location)?;
        let (splits, mut findings) =
            Dataset::of_layout(request.source, layout, &stored::open_options_of(options))?;
        if let Purpose::Build { output, .. } = request.purpose {
            for (_, dataset) in &splits {
                dataset.check_can_rewrite(output)?;
            }
        }
        let stored::ScannedDataset { mut table, stored, context, shared } =
            stored::scan(location, splits, options)?;
        let mut embedded = HashMap::new();
        for (file, stored::SharedCell { cell, name }) in shared {
            let entry = Entry { name, size: stored.cells[cell].size, version: String::new() };
            embedded.insert(file, FileState::Embedded { entry: Box::new(entry), cell });
        }
        let is_restricted = options.copies_files();
        let files = FileLookup { tree: None, context: &context, is_restricted }
            .states(&table, &embedded)?;
        links::drop_bad_rows(&mut table, &files, &mut findings);
        Ok(Self {
            is_remote: is_url(location) || files.iter().any(FileState::is_remote),
            strays: Vec::new(),
            table,
            files,
            tree: None,
            stored: Some(stored),
            containers,
            findings,
        })
    }

    /// The tree that lists a file, and the file's index there.
    fn listed(&self, file: usize) -> Option<(&FileTree, usize)> {
        let FileState::Listed(index) = self.files[file] else { return None };
        Some((self.tree.as_ref()?, index))
    }

    /// A file that cannot be opened has an empty entry. No row that is left names it.
    fn entry(&self, file: usize) -> &Entry {
        static EMPTY: Entry = Entry { name: String::new(), size: 0, version: String::new() };
        if let Some((tree, index)) = self.listed(file) {
            return &tree.entries[index];
        }
        match &self.files[file] {
            FileState::Linked { entry, .. } | FileState::Embedded { entry, .. } => entry,
            _ => &EMPTY,
        }
    }

    pub(super) fn size(&self, file: usize) -> u64 {
        self.entry(file).size
    }

    /// All that a task needs to know to open a file.
    pub(super) fn input(&self, file: usize) -> Result<InputFile> {
        let mut input = InputFile {
            address: self.address(file)?,
            name: self.name(file),
            size: self.size(file),
            version: self.entry(file).version.clone(),
            cell: None,
        };
        if let (Some(stored), Some(cell)) = (&self.stored, self.cell_of(file)) {
            let cell = &stored.cells[cell];
            let origin = stored.splits[cell.split].origin.clone();
            input.address = Address::Plain(origin.location.clone());
            input.cell = Some(Box::new((origin, cell.address)));
        }
        Ok(input)
    }

    /// A file's index among the dataset's embedded cells, if it is one of them.
    pub(super) fn cell_of(&self, file: usize) -> Option<usize> {
        if let FileState::Embedded { cell, .. } = self.files[file] { Some(cell) } else { None }
    }

    pub(super) fn open_cell(&self, cell: usize) -> Result<Blob> {
        let Some(stored) = &self.stored else {
            return Err(Error::invalid("the source is not a dataset"));
        };
        let cell = &stored.cells[cell];
        cell.address.open(&stored.splits[cell.split].dataset)
    }

    /// The name that the dataset keeps for a file. It tells nothing of this machine.
    pub(super) fn name(&self, file: usize) -> String {
        let link = self.table.files[file].as_str();
        let name = match self.listed(file) {
            Some((tree, index)) => tree.own_name(index),
            None if self.cell_of(file).is_some() => self.entry(file).name.as_str(),
            None if is_outside(link) => storage::file_name(link),
            None => link,
        };
        composed(name).into()
    }

    pub(super) fn address(&self, file: usize) -> Result<Address> {
        match self.listed(file) {
            Some((tree, index)) => tree.address(index),
            None => Ok(Address::Plain(self.entry(file).name.clone())),
        }
    }
}
