//! Joins the metadata tables of a source into one [`FileTable`].
//!
//! The file names of each row are resolved first, because a row that is left out must have no say
//! in the types of the other columns. The caller or `split_column` then gives each row its split.

use indexmap::IndexMap;

use super::kinds;
use super::names::{self, LazyListing, NameResolver};
use super::split_column::{note_appended_tables, split_by_column};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Blob, redacted};
use crate::feature::{Audio, FeatureType};
use crate::layout::file_links::{FileCells, FileRefs};
use crate::layout::file_table::{FileTable, TableColumn};
use crate::layout::findings::Findings;
use crate::layout::log::log_metadata_tables;
use crate::layout::paths::{folder_and_file, joined};
use crate::metadata::{
    ColumnRole, ColumnType, DESCRIPTION, EXPORTED_TABLE, LeafBudget, MetadataOptions,
    MetadataTable, TableDescription, check_column_count, described_feature,
};
use crate::storage::Context;

/// What becomes of a row that names a missing file, or none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::layout) enum BadRows {
    /// It stays, with a link that leads nowhere.
    Keep,
    /// It is left out, and becomes a fault.
    LeaveOut,
}

/// Reads the tables of one folder.
pub(in crate::layout) struct TableReader<'a> {
    /// Opens a table, or the description beside it, by name.
    pub(in crate::layout) open: &'a dyn Fn(&str) -> Result<Blob>,
    /// Opens a file of the listing, which is that of the root if the options name one.
    pub(in crate::layout) open_file: &'a dyn Fn(&str) -> Result<Blob>,
    /// Opens a file that the folder may lack.
    pub(in crate::layout) try_open: &'a dyn Fn(&str) -> Result<Option<Blob>>,
    pub(in crate::layout) listing: LazyListing<'a>,
    /// Gives the folder of the listing that a table's names start from.
    pub(in crate::layout) start_of: &'a dyn Fn(&str) -> String,
    /// Gives the rows of all the tables their splits, once they have their columns of files.
    pub(in crate::layout) assign_splits:
        &'a dyn Fn(&mut FileTable, &[MetadataTable], &mut Findings),
    pub(in crate::layout) options: &'a MetadataOptions,
    pub(in crate::layout) context: &'a Context,
    pub(in crate::layout) bad_rows: BadRows,
    /// Whether the classes of an exported table are read as their names, and not as class labels.
    pub(in crate::layout) names_classes: bool,
}

/// A column that names files, while its rows are read.
struct FileColumn<'a> {
    name: &'a str,
    role: ColumnRole,
    /// What an id with no extension means here.
    kind: Option<ColumnType>,
    cells: FileCells,
}

/// The links of one cell, or `None` for an empty one.
type CellLinks = Option<Vec<String>>;

impl TableReader<'_> {
    pub(in crate::layout) fn read(
        &self,
        names: &[&str],
        findings: &mut Findings,
    ) -> Result<FileTable> {
        log_metadata_tables(names);
        let mut tables = Vec::new();
        let mut roles = IndexMap::new();
        for name in names {
            let file = (self.open)(name)?;
            let description = self.description_of(name)?;
            let table = MetadataTable::read(
                name,
                &file,
                description,
                self.options,
                self.context,
                &mut findings.notes,
            )?;
            add_roles(&mut roles, &table)?;
            check_column_count(roles.len(), self.context.limits())
                .map_err(|error| error.in_file(name))?;
            tables.push(table);
        }

        // The files come first, wherever their columns stand.
        let mut file_columns = Vec::new();
        for (name, role) in &roles {
            if *role != ColumnRole::Values {
                let kind = kinds::expected_in(name, self.options);
                let role = if self.is_appended_to_lists(name) { ColumnRole::Files } else { *role };
                file_columns.push(FileColumn { name, role, kind, cells: FileCells::default() });
            }
        }
        let mut joined = self.link_rows(&mut tables, &mut file_columns, findings)?;
        for column in file_columns {
            let described = described_feature(&tables, column.name, &mut findings.notes);
            let is_free = |name: &str| !roles.contains_key(name);
            self.add_file_column(&mut joined, column, described, is_free)?;
        }
        (self.assign_splits)(&mut joined, &tables, findings);
        let budget = &mut LeafBudget::new(self.context.limits());
        for (name, role) in &roles {
            if *role == ColumnRole::Values {
                self.context.cancel().check()?;
                joined.add_values(name, &tables, self.options, budget, &mut findings.notes)?;
                for table in &mut tables {
                    table.clear_column(name);
                }
            }
        }
        if let Some(description) = tables.iter().find_map(|table| table.description.as_ref()) {
            joined.order_columns(&description.features);
        }
        // An export has its splits as folders, whatever its columns are called.
        if self.options.split_column.is_some() || tables.iter().any(|t| t.description.is_none()) {
            split_by_column(&mut joined, self.options, findings)?;
        }
        note_appended_tables(&joined, &tables, self.options, findings);
        Ok(joined)
    }

    /// Whether the dataset that is appended to has lists of files in this column.
    fn is_appended_to_lists(&self, column: &str) -> bool {
        let existing = self.options.appended_to.as_ref().and_then(|features| features.get(column));
        existing.is_some_and(|feature| ColumnRole::of(feature) == ColumnRole::Files)
    }

    /// What `export` wrote beside a table, if anything.
    fn description_of(&self, table: &str) -> Result<Option<TableDescription>> {
        let (folder, file) = folder_and_file(table);
        if file != EXPORTED_TABLE {
            return Ok(None);
        }
        let name = joined(folder, DESCRIPTION);
        let Some(file) = (self.try_open)(&name)? else { return Ok(None) };
        let found = TableDescription::read(&file, self.context)
            .map_err(|error| error.only_in_file(&name))?;
        Ok(Some(TableDescription { names_classes: self.names_classes, ..found }))
    }

    /// Fills `columns`, and removes the bad rows from `tables`. The table that it gives has its
    /// files, but no columns yet.
    fn link_rows(
        &self,
        tables: &mut [MetadataTable],
        columns: &mut [FileColumn],
        findings: &mut Findings,
    ) -> Result<FileTable> {
        let resolver = NameResolver::new(self.listing);
        let mut joined = FileTable::default();
        for table in tables.iter_mut() {
            let base = (self.start_of)(&table.name);
            let mut is_kept = Vec::new();
            let first_fault = findings.faults.len();
            let (mut first_without_file, mut rows_without_file) = (None, 0);
            for row in 0..table.len() {
                self.context.cancel().check()?;
                let outcome = self.row_links(table, &base, row, columns, &resolver);
                is_kept.push(outcome.is_ok());
                match outcome {
                    Ok(cells) => {
                        if let Some(listing) = resolver.used_listing() {
                            joined.files.set_listing(listing.clone());
                        }
                        if cells.iter().all(Option::is_none) {
                            first_without_file.get_or_insert(row);
                            rows_without_file += 1;
                        }
                        for (column, links) in columns.iter_mut().zip(cells) {
                            column.push(links, &mut joined);
                        }
                    }
                    Err(fault) => findings.faults.push(table.locate_error(fault, row)),
                }
            }
            if let Some(row) = first_without_file
                && table.description.is_none()
            {
                findings.notes.push(fileless_note(table, row, rows_without_file));
            }
            let is_all_missing = table.len() > 1 && !is_kept.contains(&true);
            if let Some(fault) = findings.faults.get_mut(first_fault)
                && is_all_missing
                && fault.kind() == ErrorKind::NotFound
            {
                let hint = "; no row's file was found, and --root says where they are";
                *fault = fault.clone().followed_by(hint);
            }
            for column in columns.iter() {
                table.clear_column(column.name);
            }
            table.retain_rows(is_kept)?;
        }
        Ok(joined)
    }

    /// The links of one row, for each of `columns`.
    fn row_links(
        &self,
        table: &MetadataTable,
        base: &str,
        row: usize,
        columns: &[FileColumn],
        resolver: &NameResolver,
    ) -> Result<Vec<CellLinks>> {
        let mut cells = Vec::with_capacity(columns.len());
        for column in columns {
            cells.push(self.cell_links(table, base, row, column, resolver)?);
        }
        let needs_file = self.bad_rows == BadRows::LeaveOut && !table.may_lack_files();
        if needs_file && cells.iter().all(Option::is_none) {
            return Err(Error::invalid("the row names no file"));
        }
        Ok(cells)
    }

    fn cell_links(
        &self,
        table: &MetadataTable,
        base: &str,
        row: usize,
        column: &FileColumn,
        resolver: &NameResolver,
    ) -> Result<CellLinks> {
        let names = table.file_names(column.name, row);
        let Some(names) = names.map_err(|error| error.in_column(column.name))? else {
            return Ok(None);
        };
        let mut links = Vec::with_capacity(names.len());
        for written in &names {
            links.push(match resolver.resolve(base, written, column.kind) {
                Ok(link) => link,
                Err(_) if self.bad_rows == BadRows::Keep => names::unchecked_link(base, written),
                Err(error) => return Err(error.in_file(redacted(written))),
            });
        }
        Ok(Some(links))
    }

    fn add_file_column(
        &self,
        joined: &mut FileTable,
        column: FileColumn,
        described: Option<&FeatureType>,
        is_free: impl Fn(&str) -> bool,
    ) -> Result<()> {
        if let Some(feature) = described
            && ColumnRole::of(feature) == column.role
            && self.options.file_type(column.name).is_none()
        {
            return joined.add_column(
                column.name,
                feature.clone(),
                TableColumn::Files(column.cells),
            );
        }
        let links = || column.cells.all_files().map(|file| &joined.files[file]);
        let sound_name = if column.name == "videos" { "audios" } else { "audio" };
        let is_asked = self.options.asks_for_sound() && is_free("audio");
        let medium = kinds::medium_of(column.name, links(), is_asked, self);
        let (name, mut feature) = if medium.is_sound() {
            joined.medium = medium;
            (if is_free(sound_name) { sound_name } else { column.name }, Audio::new().into())
        } else {
            kinds::of_column(column.name, links(), self)
        };
        if column.role == ColumnRole::Files {
            feature = FeatureType::list(feature);
        }
        joined.add_column(name, feature, TableColumn::Files(column.cells))
    }
}

impl FileColumn<'_> {
    fn push(&mut self, links: CellLinks, table: &mut FileTable) {
        self.cells.push(match links {
            None => FileRefs::Empty,
            Some(links) if self.role == ColumnRole::File => {
                FileRefs::One(table.files.add(&links[0]))
            }
            Some(links) => FileRefs::Many(links.iter().map(|link| table.files.add(link)).collect()),
        });
    }
}

/// Tells of the `count` rows that name no file, from the row `first` on.
fn fileless_note(table: &MetadataTable, first: usize, count: usize) -> String {
    let mut note = format!(
        "rows that name no file have null in its place: {count} of {}, first {}",
        table.len(),
        table.row_location(first)
    );
    // The mixtures of vision-language recipes have rows of images too.
    let mut headings = table.headings().filter(|heading| heading.role == ColumnRole::Values);
    if let Some(images) = headings.find(|heading| matches!(&*heading.name, "image" | "images")) {
        note += &format!(
            "; to store their images too, add --column {}=image, and --column NAME=video for the videos",
            images.name
        );
    }
    note
}

/// Records the role of each of a table's columns, which must name files in all or none. Lists
/// of files in one table make lists of the single files in the others.
fn add_roles(roles: &mut IndexMap<String, ColumnRole>, table: &MetadataTable) -> Result<()> {
    for heading in table.headings() {
        let role = roles.entry(heading.name.clone()).or_insert(heading.role);
        if (*role, heading.role) == (ColumnRole::File, ColumnRole::Files) {
            *role = ColumnRole::Files;
        }
        if (*role == ColumnRole::Values) != (heading.role == ColumnRole::Values) {
            let why = "it names files in one table, and not in another";
            return Err(Error::invalid(why).in_column(&heading.name).in_shard(&table.name));
        }
    }
    Ok(())
}
