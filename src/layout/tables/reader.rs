//! Joins the metadata tables of a source into one [`FileTable`].
//!
//! The file names of each row are resolved first, because a row that is left out must have no say
//! in the types of the other columns. A row's split then comes from the name of its first file,
//! unless `export` has described its table.

use indexmap::IndexMap;

use super::kinds;
use super::names::{self, LazyListing, NameResolver};
use crate::base::{Error, Result};
use crate::blob::{Blob, redacted};
use crate::feature::FeatureType;
use crate::layout::file_table::{FileRefs, FileTable, TableColumn};
use crate::layout::findings::Findings;
use crate::layout::log::log_metadata_tables;
use crate::layout::paths::{folder_and_file, is_outside, joined, parent_name};
use crate::layout::splits;
use crate::metadata::{
    ColumnRole, DESCRIPTION, EXPORTED_TABLE, LeafBudget, MetadataOptions, MetadataTable,
    TableDescription, check_column_count, described_feature,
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
    /// Opens a file of the folder by name.
    pub(in crate::layout) open: &'a dyn Fn(&str) -> Result<Blob>,
    /// Opens a file that the folder may lack.
    pub(in crate::layout) try_open: &'a dyn Fn(&str) -> Result<Option<Blob>>,
    pub(in crate::layout) listing: LazyListing<'a>,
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
    cells: Vec<FileRefs>,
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
                file_columns.push(FileColumn { name, role: *role, cells: Vec::new() });
            }
        }
        let mut joined = self.link_rows(&mut tables, &mut file_columns, findings)?;
        for column in file_columns {
            let described = described_feature(&tables, column.name, &mut findings.notes);
            self.add_file_column(&mut joined, column, described)?;
        }
        let budget = &mut LeafBudget::new(self.context.limits());
        for (name, role) in &roles {
            if *role == ColumnRole::Values {
                self.context.cancel().check()?;
                joined.add_values(name, &tables, self.options, budget, &mut findings.notes)?;
            }
        }
        if let Some(description) = tables.iter().find_map(|table| table.description.as_ref()) {
            joined.order_columns(&description.features);
        }
        Ok(joined)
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
    /// files and its splits, but no columns yet.
    fn link_rows(
        &self,
        tables: &mut [MetadataTable],
        columns: &mut [FileColumn],
        findings: &mut Findings,
    ) -> Result<FileTable> {
        let resolver = NameResolver::new(self.listing);
        let mut joined = FileTable::default();
        let mut split_hints = Vec::new();
        for table in tables.iter_mut() {
            let mut is_kept = Vec::new();
            for row in 0..table.len() {
                self.context.cancel().check()?;
                let outcome = self.row_links(table, row, columns, &resolver);
                is_kept.push(outcome.is_ok());
                match outcome {
                    Ok(cells) => {
                        split_hints.push(split_hint(&cells, table).to_owned());
                        for (column, links) in columns.iter_mut().zip(cells) {
                            column.push(links, &mut joined);
                        }
                    }
                    Err(fault) => {
                        let fault = table.locate_error(fault, row);
                        if self.bad_rows == BadRows::Keep {
                            return Err(fault);
                        }
                        findings.faults.push(fault);
                    }
                }
            }
            table.retain_rows(is_kept)?;
        }
        let split_hints: Vec<&str> = split_hints.iter().map(String::as_str).collect();
        let mut of_row = splits::of_media(&split_hints);
        let mut start = 0;
        for table in tables.iter() {
            if let Some(split) = described_split(table) {
                of_row[start..start + table.len()].fill(split.to_owned());
            }
            start += table.len();
        }
        joined.set_splits(of_row);
        Ok(joined)
    }

    /// The links of one row, for each of `columns`.
    fn row_links(
        &self,
        table: &MetadataTable,
        row: usize,
        columns: &[FileColumn],
        resolver: &NameResolver,
    ) -> Result<Vec<CellLinks>> {
        let mut cells = Vec::with_capacity(columns.len());
        for column in columns {
            cells.push(self.cell_links(table, row, column.name, resolver)?);
        }
        // An exported row that names no file had none.
        let needs_file = self.bad_rows == BadRows::LeaveOut && table.description.is_none();
        if needs_file && cells.iter().all(Option::is_none) {
            return Err(Error::invalid("the row names no file"));
        }
        Ok(cells)
    }

    fn cell_links(
        &self,
        table: &MetadataTable,
        row: usize,
        column: &str,
        resolver: &NameResolver,
    ) -> Result<CellLinks> {
        let names = table.file_names(column, row).map_err(|error| error.in_column(column))?;
        let Some(names) = names else { return Ok(None) };
        let (base, _) = folder_and_file(&table.name);
        let mut links = Vec::with_capacity(names.len());
        for written in &names {
            links.push(match resolver.resolve(base, written) {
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
        let files = column.cells.iter().flat_map(FileRefs::files);
        let links = files.map(|file| joined.files[*file].as_str());
        let (name, mut feature) = kinds::of_column(column.name, links, self);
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
            Some(mut links) if self.role == ColumnRole::File => {
                FileRefs::One(table.add_file(links.remove(0)))
            }
            Some(links) => {
                FileRefs::Many(links.into_iter().map(|link| table.add_file(link)).collect())
            }
        });
    }
}

/// Records the role of each of a table's columns, which must be the same in every table.
fn add_roles(roles: &mut IndexMap<String, ColumnRole>, table: &MetadataTable) -> Result<()> {
    for heading in table.headings() {
        let role = *roles.entry(heading.name.clone()).or_insert(heading.role);
        if role != heading.role {
            let why = "it names files in one table, and not in another";
            return Err(Error::invalid(why).in_column(&heading.name).in_shard(&table.name));
        }
    }
    Ok(())
}

/// The split that a table was exported from, unless its folder has been renamed.
fn described_split(table: &MetadataTable) -> Option<&str> {
    let description = table.description.as_ref()?;
    let folder = parent_name(&table.name).unwrap_or_default();
    if description.folder == folder { Some(&description.split) } else { None }
}

/// The name that tells a row's split: its first file's, or its table's if that file lies elsewhere
/// or was exported, since its name may then hold any word.
fn split_hint<'a>(cells: &'a [CellLinks], table: &'a MetadataTable) -> &'a str {
    match cells.iter().flatten().flatten().next() {
        Some(first) if !is_outside(first) && table.description.is_none() => first,
        _ => &table.name,
    }
}
