//! Joins the metadata tables of a source into one [`FileTable`].
//!
//! The file names of each row are resolved first, because a row that is left out must have no say
//! in the types of the other columns. A row's split then comes from the name of its first file.

use indexmap::IndexMap;

use super::kinds;
use super::names::{self, LazyListing, NameResolver};
use crate::base::{Error, Result};
use crate::blob::{Blob, redacted};
use crate::feature::FeatureType;
use crate::layout::file_table::{FileRefs, FileTable, TableColumn};
use crate::layout::findings::Findings;
use crate::layout::log::log_metadata_tables;
use crate::layout::paths::{folder_and_file, is_outside};
use crate::layout::splits;
use crate::metadata::{ColumnRole, MetadataOptions, MetadataTable};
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
    pub(in crate::layout) listing: LazyListing<'a>,
    pub(in crate::layout) options: &'a MetadataOptions,
    pub(in crate::layout) context: &'a Context,
    pub(in crate::layout) bad_rows: BadRows,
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
            let table =
                MetadataTable::read(name, &file, self.options, self.context, &mut findings.notes)?;
            add_roles(&mut roles, &table)?;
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
            self.add_file_column(&mut joined, column)?;
        }
        for (name, role) in &roles {
            if *role == ColumnRole::Values {
                joined.add_values(name, &tables, self.options, &mut findings.notes)?;
            }
        }
        Ok(joined)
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
        for table in tables {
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
        joined.set_splits(splits::of_media(&split_hints));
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
        if self.bad_rows == BadRows::LeaveOut && cells.iter().all(Option::is_none) {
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

    fn add_file_column(&self, joined: &mut FileTable, column: FileColumn) -> Result<()> {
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

/// The name that tells a row's split: its first file's, or its table's if that file lies elsewhere.
fn split_hint<'a>(cells: &'a [CellLinks], table: &'a MetadataTable) -> &'a str {
    match cells.iter().flatten().flatten().next() {
        Some(first) if !is_outside(first) => first,
        _ => &table.name,
    }
}
