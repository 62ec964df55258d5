//! What a build reads: its rows, and the size and version of each file that they name.
//!
//! `layout` says whether the source is plain files or a dataset. Plain files come as a `FileTable`
//! of whole rows. For a dataset, `stored` makes such a table of its links alone, and the other values
//! stay in its shards until a task reads them. Either way `links` then looks up each file that no
//! listing has given, and a row whose file cannot be opened is left out as a fault. `robot` has
//! what is particular to a LeRobot dataset.

mod links;
mod robot;
mod stored;

use arrow::array::ArrayRef;
use arrow::compute::concat;

use self::links::{FileLookup, FileState, FileStates};
pub(super) use self::stored::{CellAddress, Origin, StoredRows};
use super::changes::{Containers, local_file};
use super::options::BuildOptions;
use super::report::SkippedFile;
use super::task::InputFile;
use crate::base::{Error, Result};
use crate::blob::{Blob, Listing, is_url};
use crate::dataset::Dataset;
use crate::feature::storage;
use crate::layout::detect::{Contents, Layout, Purpose, Request, SourceFiles};
use crate::layout::{
    Address, FileTable, FileTree, Findings, TableColumn, is_outside, log_table_splits,
};
use crate::metadata::{ColumnType, composed};

/// A `file` argument is an index into `table.files`.
pub(super) struct BuildSource {
    pub(super) table: FileTable,
    files: FileStates,
    tree: Option<FileTree>,
    /// Set if the source is a dataset, whose plain values and embedded cells `table` does not hold.
    pub(super) stored: Option<StoredRows>,
    pub(super) findings: Findings,
    /// Media files that no row names.
    pub(super) strays: Vec<SkippedFile>,
    /// Whether reading any of the files may cost a round trip.
    pub(super) is_remote: bool,
    pub(super) containers: Containers,
    /// Whether the rows go through local archives one after another, as those of a WebDataset do.
    pub(super) passes_archives_once: bool,
}

impl BuildSource {
    pub(super) fn read(request: &Request, options: &BuildOptions) -> Result<Self> {
        let layout = request.detect()?;
        let mut source = match layout.contents {
            Contents::Files(_) if options.episodes => return Err(robot::needs_robot()),
            Contents::Files(files) => Self::of_files(*files, layout.findings, options)?,
            Contents::Shards(_) => Self::of_dataset(request, layout, options)?,
        };
        source.find_archives()?;
        Ok(source)
    }

    /// Whether files of sound must be whole. The first release stored any that a table or a dataset
    /// held beside its other columns, so those are checked only if the user has named their type.
    pub(super) fn checks_sound(&self, options: &BuildOptions) -> bool {
        self.table.medium.is_sound()
            || options.metadata.columns.values().any(|kind| *kind == ColumnType::Audio)
    }

    /// Notes the local archives that hold files, and whether the rows go through them in turn.
    fn find_archives(&mut self) -> Result<()> {
        if !self.tree.as_ref().is_some_and(FileTree::has_members) {
            return Ok(());
        }
        let mut last = String::new();
        let mut has_returned = false;
        for file in 0..self.table.files.len() {
            if self.listed(file).is_some()
                && let address @ Address::Member { .. } = self.address(file)?
                && let Some(archive) = local_file(&address)
                && archive != last
            {
                has_returned |= self.containers.contains(&archive);
                self.containers.add(archive.clone());
                last = archive;
            }
        }
        self.passes_archives_once = !has_returned && !self.is_remote;
        Ok(())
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
        let files =
            FileLookup { tree: Some(&tree), context, is_restricted }.states(&table, Vec::new())?;
        files.drop_bad_rows(&mut table, &mut findings);
        if let Some(split) = &options.split {
            table.merge_splits(split);
        }
        log_table_splits(&table);
        let stray = |name: &String| SkippedFile::new(name, "no row names this file");
        Ok(Self {
            is_remote: tree.is_remote() || files.is_remote,
            strays: strays.iter().map(stray).collect(),
            table,
            files,
            tree: Some(tree),
            stored: None,
            containers: Containers::default(),
            passes_archives_once: false,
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
            stored::scan(location, splits, options, &mut findings.notes)?;
        let is_restricted = options.copies_files();
        let files =
            FileLookup { tree: None, context: &context, is_restricted }.states(&table, shared)?;
        files.drop_bad_rows(&mut table, &mut findings);
        Ok(Self {
            is_remote: is_url(location) || files.is_remote,
            strays: Vec::new(),
            table,
            files,
            tree: None,
            stored: Some(stored),
            containers,
            passes_archives_once: false,
            findings,
        })
    }

    /// The tree that lists a file, and the file's index there.
    fn listed(&self, file: usize) -> Option<(&FileTree, usize)> {
        let FileState::Listed(index) = self.files.of_file[file] else { return None };
        Some((self.tree.as_ref()?, index as usize))
    }

    /// Where a file's size and version are kept, unless it is a cell or cannot be opened.
    fn entry(&self, file: usize) -> Option<(&Listing, usize)> {
        match self.files.of_file[file] {
            FileState::Listed(index) => Some((&self.tree.as_ref()?.entries, index as usize)),
            FileState::Opened(index) => Some((&self.files.opened, index as usize)),
            FileState::Shared(_) | FileState::Bad(_) => None,
        }
    }

    pub(super) fn size(&self, file: usize) -> u64 {
        if let (Some(stored), Some(cell)) = (&self.stored, self.cell_of(file)) {
            return stored.cells[cell].size;
        }
        self.entry(file).map_or(0, |(listing, index)| listing.size(index))
    }

    /// A whole column that holds no files.
    pub(super) fn plain_values(&self, name: &str) -> Result<ArrayRef> {
        let Some(stored) = &self.stored else {
            return match &self.table.columns[self.table.features.find(name)?.0] {
                TableColumn::Values(values) => Ok(values.clone()),
                TableColumn::Files(_) => Err(Error::invalid("it names files").in_column(name)),
            };
        };
        let mut parts = Vec::new();
        for split in stored.splits.values().filter(|split| !split.dataset.is_empty()) {
            let rows = Vec::from_iter(0..split.dataset.len());
            parts.push(split.dataset.take(&rows, &[name])?.column(0).clone());
        }
        Ok(concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?)
    }

    /// All that a task needs to know to open a file.
    pub(super) fn input(&self, file: usize) -> Result<InputFile> {
        let mut input = InputFile {
            address: self.address(file)?,
            name: self.name(file),
            size: self.size(file),
            version: self
                .entry(file)
                .map(|(listing, index)| listing.version(index))
                .unwrap_or_default(),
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
        Some(self.shared(file)?.cell)
    }

    fn shared(&self, file: usize) -> Option<&stored::SharedCell> {
        let FileState::Shared(index) = self.files.of_file[file] else { return None };
        Some(&self.files.shared[index as usize])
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
        let link = &self.table.files[file];
        let name = match self.listed(file) {
            Some((tree, index)) => tree.own_name(index),
            None if let Some(cell) = self.shared(file) => &cell.name,
            None if is_outside(link) => storage::file_name(link),
            None => link,
        };
        composed(name).into()
    }

    pub(super) fn address(&self, file: usize) -> Result<Address> {
        if let Some((tree, index)) = self.listed(file) {
            return tree.address(index);
        }
        Ok(Address::Plain(match self.entry(file) {
            Some((opened, index)) if !opened.name(index).is_empty() => opened.name(index).into(),
            _ => self.table.files[file].into(),
        }))
    }
}
