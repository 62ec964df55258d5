//! Which stored files a dataset's rows come from, and whether those are as they were written.
//!
//! A view may draw on several opened datasets, and on only some rows and columns of each. Following
//! each row to its shard gives a [`Footprint`]: the shards to compare, and what the view leaves out.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use indexmap::map::Entry;

use super::row_source::RowSource;
use super::rows::Dataset;
use crate::base::{Cancel, Error, ErrorKind, Result, cancellable, cores, try_map, zeroed};
use crate::shard::{CheckDepth, FileNames, ShardSet, ShardVerdict, StoredFiles, part_of};
use crate::storage::Context;

/// The shards that a dataset reads.
#[derive(Default)]
pub(crate) struct Footprint<'a> {
    /// In the order of their first rows.
    pub(crate) shards: Vec<UsedShard<'a>>,
    /// The files of each opened dataset that the rows come from.
    pub(crate) sources: Vec<&'a StoredFiles>,
    /// How many rows of those datasets the view leaves out.
    pub(crate) rows_left_out: usize,
    /// The columns of those datasets that the view leaves out.
    pub(crate) columns_left_out: Vec<&'a str>,
}

pub(crate) struct UsedShard<'a> {
    set: &'a ShardSet,
    index: usize,
    /// The first row of the view that lies in it.
    pub(crate) first_row: usize,
    /// Whether the view has all its rows and columns.
    pub(crate) is_whole: bool,
}

/// What a view takes of one opened dataset.
struct UsedRows<'a> {
    set: &'a ShardSet,
    /// For each stored row. It is empty if all are used.
    is_used: Vec<bool>,
    /// For each shard, the first row of the view that lies in it.
    first_rows: Vec<Option<usize>>,
}

impl<'a> UsedRows<'a> {
    fn none_of(set: &'a ShardSet) -> Result<Self> {
        let shard_count = set.starts.len() - 1;
        let is_used = zeroed(set.starts[shard_count])?;
        Ok(Self { set, is_used, first_rows: vec![None; shard_count] })
    }
}

impl Footprint<'_> {
    fn check_shards(&self, cancel: &Cancel) -> Result<()> {
        try_map(&self.shards, cores(), |shard| match shard.check(CheckDepth::Plain, cancel) {
            // An earlier write may have set the shard aside. If it is open, its rows can be read.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            verdict => verdict.map(drop),
        })?;
        Ok(())
    }
}

impl UsedShard<'_> {
    pub(crate) fn name(&self) -> String {
        self.set.stored.shards[self.index].name()
    }

    pub(crate) fn check(&self, depth: CheckDepth, cancel: &Cancel) -> Result<ShardVerdict> {
        let shard = &self.set.stored.shards[self.index];
        cancellable(cancel, || shard.check(depth, self.set.context.limits(), cancel))
    }
}

impl Dataset {
    /// Fails if the plain columns or the footer of a shard, or a linked file, differ from their
    /// checksum. What has none passes.
    ///
    /// It reads no embedded file. [`verify_checksum`](Self::verify_checksum) checks those by row.
    pub(crate) fn check_stored(&self, cancel: &Cancel) -> Result<()> {
        self.check_frames_may_be_copied(cancel)?;
        let footprint = self.footprint(cancel)?;
        footprint.check_shards(cancel)?;
        if footprint.sources.iter().any(|files| files.has_file_checks()) {
            cancellable(cancel, || self.check_linked_files(cancel))?;
        }
        Ok(())
    }

    /// As [`check_stored`](Self::check_stored), for a caller that checks files as it copies them.
    pub(crate) fn check_shards(&self, cancel: &Cancel) -> Result<()> {
        self.check_frames_may_be_copied(cancel)?;
        self.footprint(cancel)?.check_shards(cancel)
    }

    fn check_linked_files(&self, cancel: &Cancel) -> Result<()> {
        self.visit_links(cancel, |row, link| match self.check_link(row, link, cancel) {
            // The copy meets a missing file again, and may be allowed to skip the row.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            checked => checked.map(drop),
        })
    }

    /// The checksum of each file beside the shards, by name, as it was when the dataset was opened.
    /// A pickle holds them, since the fingerprint covers only the shards.
    #[doc(hidden)]
    pub fn file_checksums(&self) -> BTreeMap<String, String> {
        let mut checksums = BTreeMap::new();
        if let Some(set) = self.opened_shards()
            && let Some(Ok(manifest)) = &set.stored.manifest
        {
            for (name, check) in &manifest.file_checks {
                checksums.insert(name.clone(), check.checksum.clone());
            }
        }
        checksums
    }

    /// Fails if a row links to a file whose checksum is no longer the `earlier` one.
    #[doc(hidden)]
    pub fn check_same_files(&self, earlier: &BTreeMap<String, String>) -> Result<()> {
        let mut changed = self.file_checksums();
        changed.retain(|name, checksum| earlier.get(name).is_some_and(|old| old != checksum));
        if changed.is_empty() {
            return Ok(());
        }
        self.visit_links(self.context().cancel(), |_, link| match Context::name_in_root(link) {
            Some(name) if changed.contains_key(&name) => {
                Err(Error::invalid("the file has changed since the dataset was pickled")
                    .in_file(name))
            }
            _ => Ok(()),
        })
    }

    /// Calls `visit` with each distinct link of the stored rows, and the first row that has it.
    fn visit_links(
        &self,
        cancel: &Cancel,
        visit: impl Fn(usize, &str) -> Result<()>,
    ) -> Result<()> {
        let mut seen = HashSet::new();
        for (column, _) in self.features.iter().filter(|(_, feature)| feature.has_cells()) {
            for row in 0..self.len {
                cancel.check()?;
                let Some(set) = self.shard_set_at(row) else { continue };
                let value = match self.stored_value(row, column, FileNames::Optional) {
                    Ok(value) => value,
                    // Whoever reads the row meets this again, and may be allowed to skip it.
                    Err(error) if error.is_about_the_data() => continue,
                    Err(error) => return Err(error),
                };
                for cell in value.cells() {
                    if let (None, Some(link)) = (cell.bytes(), cell.path())
                        && seen.insert((std::ptr::from_ref(set), link.to_owned()))
                    {
                        visit(row, link).map_err(|error| self.locate_error(error, row, column))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Compares a file that a row links to with its record, and says whether there is one.
    pub(crate) fn check_link(&self, row: usize, link: &str, cancel: &Cancel) -> Result<bool> {
        let Some(set) = self.shard_set_at(row) else { return Ok(false) };
        set.stored.check_link(link, &set.context.clone().with_cancel(cancel.clone()))
    }

    /// The shard that holds a row, as messages name it.
    pub(crate) fn shard_name_at(&self, row: usize) -> Option<String> {
        let (set, stored_row) = self.stored_position(row)?;
        Some(set.shard_name(stored_row))
    }

    pub(super) fn shard_set_at(&self, row: usize) -> Option<&ShardSet> {
        self.stored_position(row).map(|(set, _)| set)
    }

    fn stored_position(&self, row: usize) -> Option<(&ShardSet, usize)> {
        match self.source.origin(row) {
            (RowSource::Stored(set), stored_row) => Some((set, stored_row)),
            _ => None,
        }
    }

    pub(crate) fn footprint(&self, cancel: &Cancel) -> Result<Footprint<'_>> {
        let mut footprint = Footprint::default();
        for UsedRows { set, is_used, first_rows } in self.used_rows(cancel)? {
            footprint.sources.push(&set.stored);
            footprint.rows_left_out += is_used.iter().filter(|is_used| !**is_used).count();
            let mut shown: HashSet<&str> = self.features.iter().map(|(name, _)| name).collect();
            if let Some(&row) = first_rows.iter().flatten().find(|row| **row < self.len) {
                shown =
                    shown.iter().map(|name| self.source.value_origin(row, name).column).collect();
            }
            let mut has_all_columns = true;
            for (column, _) in set.features.iter() {
                if !shown.contains(column) {
                    footprint.columns_left_out.push(column);
                    has_all_columns = false;
                }
            }
            for (index, first_row) in first_rows.into_iter().enumerate() {
                let Some(first_row) = first_row else { continue };
                let rows = is_used.get(set.starts[index]..set.starts[index + 1]);
                let is_whole = has_all_columns && !rows.unwrap_or_default().contains(&false);
                footprint.shards.push(UsedShard { set, index, first_row, is_whole });
            }
        }
        footprint.shards.sort_by_key(|shard| shard.first_row);
        footprint.columns_left_out.sort_unstable();
        footprint.columns_left_out.dedup();
        Ok(footprint)
    }

    fn used_rows(&self, cancel: &Cancel) -> Result<Vec<UsedRows<'_>>> {
        // A dataset as it was opened has every row, and also the shards that hold none.
        if let RowSource::Stored(set) = &*self.source {
            let starts = &set.starts[..set.starts.len() - 1];
            let first_rows = starts.iter().copied().map(Some).collect();
            return Ok(vec![UsedRows { set, is_used: Vec::new(), first_rows }]);
        }
        let mut sources = IndexMap::<_, UsedRows>::new();
        for row in 0..self.len {
            cancel.check()?;
            let Some((set, stored_row)) = self.stored_position(row) else { continue };
            let used = match sources.entry(std::ptr::from_ref(set)) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(UsedRows::none_of(set)?),
            };
            used.is_used[stored_row] = true;
            used.first_rows[part_of(&set.starts, stored_row)].get_or_insert(row);
        }
        Ok(sources.into_values().collect())
    }
}
