//! Tables that name files, as people save them: `metadata.csv`, `.tsv`, `.jsonl` and `.parquet`.

mod file_table;
mod kinds;
mod names;

use indexmap::{IndexMap, IndexSet};

pub(crate) use self::file_table::{Column, FileRefs, FileTable};
pub(crate) use self::kinds::{file_feature, kind_by_name};
pub(crate) use self::names::is_outside;
use crate::blob::{Blob, Entry, extension, redacted};

use self::names::{Finder, Listing};
use super::{media_folder, splits};
use crate::base::{Error, Result};
use crate::feature::{FeatureType, Features};
use crate::metadata::{MetadataOptions, MetadataTable, Role};
use crate::storage::{Context, Folder};
use crate::value::Value;

/// What a reader wants the user to know.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub(crate) notes: Vec<String>,
    /// One for each row that was left out.
    pub(crate) faults: Vec<Error>,
}

/// Whether a file is in a format that can be read as a table.
pub(crate) fn is_table_name(name: &str) -> bool {
    matches!(extension(name).as_str(), "csv" | "tsv" | "jsonl" | "ndjson" | "json" | "parquet")
}

/// The metadata files of a listing. A folder has at most one.
pub(crate) fn tables_in(entries: &[Entry]) -> Result<Vec<&str>> {
    let mut by_folder = IndexMap::new();
    for name in entries.iter().map(|entry| entry.name.as_str()) {
        let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
        // Many tools leave a `metadata.json` that describes something else.
        let is_metadata = file.rsplit_once('.').is_some_and(|(stem, format)| {
            stem.eq_ignore_ascii_case("metadata") && !format.eq_ignore_ascii_case("json")
        });
        if is_metadata
            && is_table_name(file)
            && !media_folder::is_junk(name)
            && let Some(other) = by_folder.insert(folder, name)
        {
            return Err(Error::invalid(format!(
                "both {other} and {name} describe this folder; remove one, or give one as the source"
            )));
        }
    }
    Ok(by_folder.into_values().collect())
}

/// What one cell of a column of files names.
type Links = (Role, Vec<String>);

/// Reads the tables of one folder into a [`FileTable`].
pub(crate) struct TableReader<'a> {
    /// Opens a file of the folder by name.
    pub(crate) open: &'a dyn Fn(&str) -> Result<Blob>,
    pub(crate) entries: Listing<'a>,
    pub(crate) options: &'a MetadataOptions,
    pub(crate) context: &'a Context,
    /// Whether a row whose file is missing stays, with a link that leads nowhere.
    pub(crate) keep_bad_rows: bool,
}

impl TableReader<'_> {
    pub(crate) fn read(&self, names: &[&str], findings: &mut Findings) -> Result<FileTable> {
        let mut tables = Vec::new();
        let mut roles = IndexMap::new();
        for name in names {
            let file = (self.open)(name)?;
            let table =
                MetadataTable::read(name, &file, self.options, self.context, &mut findings.notes)?;
            for (heading, _) in &table.columns {
                if *roles.entry(heading.name.clone()).or_insert(heading.role) != heading.role {
                    let why = "it names files in one table, and not in another";
                    return Err(Error::invalid(why).in_column(&heading.name).in_shard(name));
                }
            }
            tables.push(table);
        }
        let file_columns = roles.iter().filter(|(_, role)| **role != Role::Values);
        let mut slots: IndexMap<&str, Vec<FileRefs>> =
            file_columns.map(|(name, _)| (name.as_str(), Vec::new())).collect();
        let mut sheet = FileTable::default();
        let homes = self.link_files(&mut tables, &mut slots, &mut sheet.files, findings)?;
        sheet.set_splits(splits::assign(&homes.iter().map(String::as_str).collect::<Vec<_>>()));

        // The files come first, wherever their columns stand.
        for (name, slots) in slots {
            let files =
                slots.iter().flat_map(FileRefs::files).map(|file| sheet.files[*file].as_str());
            let (column, mut feature) = kinds::of_column(name, files, self)?;
            if roles[name] == Role::Files {
                feature = FeatureType::list(feature);
            }
            sheet.add(column, feature, Column::Files(slots))?;
        }
        for (name, _) in roles.iter().filter(|(_, role)| **role == Role::Values) {
            sheet.add_values(name, &tables, self.options, &mut findings.notes)?;
        }
        Ok(sheet)
    }

    /// Fills `slots` and drops the bad rows. Gives, for each row, the name that tells its split.
    fn link_files(
        &self,
        tables: &mut [MetadataTable],
        slots: &mut IndexMap<&str, Vec<FileRefs>>,
        files: &mut IndexSet<String>,
        findings: &mut Findings,
    ) -> Result<Vec<String>> {
        let finder = Finder::new(self.entries);
        let mut homes = Vec::new();
        for table in tables {
            let mut wanted = Vec::new();
            for row in 0..table.lines.len() {
                self.context.cancel().check()?;
                let cells = self.links(table, row, slots.keys().copied(), &finder);
                wanted.push(cells.is_ok());
                let cells = match cells {
                    Ok(cells) => cells,
                    Err(fault) if self.keep_bad_rows => return Err(table.locate_error(fault, row)),
                    Err(fault) => {
                        findings.faults.push(table.locate_error(fault, row));
                        continue;
                    }
                };
                let first = cells.iter().flatten().flat_map(|(_, links)| links).next();
                homes.push(first.filter(|link| !is_outside(link)).unwrap_or(&table.name).clone());
                for (column, cell) in slots.values_mut().zip(cells) {
                    let mut place = |link| files.insert_full(link).0;
                    column.push(match cell {
                        None => FileRefs::Empty,
                        Some((Role::File, mut links)) => FileRefs::One(place(links.remove(0))),
                        Some((_, links)) => FileRefs::Many(links.into_iter().map(place).collect()),
                    });
                }
            }
            table.keep(wanted)?;
        }
        Ok(homes)
    }

    /// The links of one row, column by column.
    fn links<'a>(
        &self,
        table: &MetadataTable,
        row: usize,
        columns: impl Iterator<Item = &'a str>,
        finder: &Finder,
    ) -> Result<Vec<Option<Links>>> {
        let base = table.name.rsplit_once('/').map_or("", |(folder, _)| folder);
        let link = |written: &String| match finder.link(base, written) {
            Err(_) if self.keep_bad_rows => Finder::new(&|| None).link(base, written),
            found => found.map_err(|error| error.in_file(redacted(written))),
        };
        let cell = |name: &str| {
            let Some(place) = table.columns.iter().position(|(heading, _)| heading.name == name)
            else {
                return Ok(None);
            };
            let names = table.names(place, row).map_err(|error| error.in_column(name))?;
            let links =
                names.map(|names| names.iter().map(link).collect::<Result<_>>()).transpose()?;
            Ok(links.map(|links| (table.columns[place].0.role, links)))
        };
        let cells = columns.map(cell).collect::<Result<Vec<_>>>()?;
        if cells.iter().all(Option::is_none) && !self.keep_bad_rows {
            return Err(Error::invalid("the row names no file"));
        }
        Ok(cells)
    }
}

/// The rows of each split, by its name.
pub(crate) type SplitRows = Vec<(String, Vec<Vec<Value>>)>;

/// The rows that a folder's metadata files give, with cells that link to its files.
pub(crate) fn rows(
    folder: &Folder,
    entries: &[Entry],
    context: &Context,
) -> Result<Option<(Features, SplitRows)>> {
    let tables = tables_in(entries)?;
    if tables.is_empty() {
        return Ok(None);
    }
    let options = &MetadataOptions::default();
    let open = &|name: &str| folder.open(name);
    let reader =
        TableReader { open, entries: &|| Some(entries), options, context, keep_bad_rows: true };
    let sheet = reader.read(&tables, &mut Findings::default())?;
    let mut splits = Vec::new();
    for (name, rows) in &sheet.splits {
        let rows = rows.iter().map(|row| sheet.linked_row(*row));
        splits.push((name.clone(), rows.collect()));
    }
    Ok(Some((sheet.features, splits)))
}
