//! Comparing what is copied from a dataset with the records that the dataset has of it.
//!
//! A copy gets checksums of its own, so copying damage would make it pass for whole. Shards are
//! checked first. A linked file is checked as it is copied, so a write that keeps links reads none.

use std::collections::{BTreeMap, HashMap};
use std::io;

use crate::base::{Cancel, Error, Result};
use crate::blob::{Blob, join_names};
use crate::shard::{MANIFEST, Manifest};
use crate::storage::{Context, FileCheck, Folder};

/// For the location of each source dataset, the records of the files that have not yet passed.
#[derive(Default)]
pub(super) struct SourceChecks(HashMap<String, BTreeMap<String, FileCheck>>);

impl SourceChecks {
    /// Checks `file`, which `link` opened in `context`, the first time that it comes.
    pub(super) fn check(
        &mut self,
        link: &str,
        file: &Blob,
        context: &Context,
        cancel: &Cancel,
    ) -> Result<()> {
        let Some(root) = context.root() else { return Ok(()) };
        let link = &context.link_before_push(link);
        let location = root.location();
        let prefix = format!("{}/", location.trim_end_matches('/'));
        let name = join_names("", link.strip_prefix(&prefix).unwrap_or(link));
        let Some(name) = name.filter(|name| name.starts_with("files/")) else { return Ok(()) };
        if !self.0.contains_key(&location) {
            self.0.insert(location.clone(), read_records(root, context)?);
        }
        let records = self.0.entry(location).or_default();
        let Some(record) = records.get(&name) else { return Ok(()) };
        if record.size != file.len()
            || *record != FileCheck::of_copy(file, &mut io::sink(), cancel)?
        {
            let why = format!("it is damaged: its size or checksum is not the one in {MANIFEST}");
            return Err(file.locate_error(Error::corrupt(why)));
        }
        records.remove(&name);
        Ok(())
    }
}

fn read_records(root: &Folder, context: &Context) -> Result<BTreeMap<String, FileCheck>> {
    Ok(Manifest::read(root, context)?.map(|manifest| manifest.file_checks).unwrap_or_default())
}
