//! The files of one split, with what was recorded of them when they were written.
//!
//! A shard is compared with its entry in the manifest and with its own seal, and may lack either.
//! A file beside the shards is compared with the manifest alone. Nothing here is on the path of an
//! ordinary read.

use std::collections::HashMap;
use std::sync::Arc;

use super::manifest::{MANIFEST, Manifest, ShardEntry, path_in};
use super::parquet::{Base, MAGIC, ParquetFooter, SealedFile};
use super::shard_set::{ShardFile, ShardFormat};
use super::steady_file;
use crate::base::{Cancel, Error, Limits, Result, catch_bug};
use crate::blob::Blob;
use crate::storage::{Context, FileCheck, Folder};

/// A folder's manifest, or the damage that keeps it from being read. `None` if there is none.
pub(crate) type FoundManifest = Option<Result<Arc<Manifest>>>;

#[derive(Default)]
pub(crate) struct StoredFiles {
    pub(crate) shards: Vec<StoredShard>,
    pub(crate) manifest: FoundManifest,
}

pub(crate) struct StoredShard {
    file: ShardFile,
    /// The manifest's entry of this name, even if the file no longer fits it.
    entry: Option<ShardEntry>,
}

/// How much of a shard is compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CheckDepth {
    /// All but the pages of cells.
    Plain,
    Whole,
}

/// What the comparison of a shard came to, unless its plain columns or its footer are damaged.
pub(crate) enum ShardVerdict {
    /// All that was asked for is as it was written.
    Sound,
    /// The plain columns and the footer are sound. The pages of cells have no checksum as a whole.
    Unsealed,
    /// Nothing is on record to compare the shard with.
    Unrecorded,
    /// The plain columns and the footer are sound, and some other byte is not.
    DamagedCells(Error),
    /// It is not the file that the manifest lists. Another tool may have rewritten it.
    OtherSize(Error),
}

impl StoredFiles {
    pub(crate) fn new(files: &[ShardFile], root: &Folder, manifest: FoundManifest) -> Self {
        let mut by_location = HashMap::new();
        if let Some(Ok(manifest)) = &manifest
            && files.iter().any(|file| file.listed.is_none())
        {
            for entry in &manifest.shards {
                // A name that leads out of the folder is that of no shard.
                if let Ok(location) = root.location_of(&entry.path) {
                    by_location.insert(location, entry);
                }
            }
        }
        let mut shards = Vec::with_capacity(files.len());
        for file in files {
            let mut entry = file.listed.as_ref();
            if !by_location.is_empty()
                && let Ok(location) = file.folder.location_of(&file.name)
            {
                entry = by_location.get(&location).copied();
            }
            shards.push(StoredShard { file: file.clone(), entry: entry.cloned() });
        }
        Self { shards, manifest }
    }

    /// Whether any file beside the shards has a size and a checksum on record.
    pub(crate) fn has_file_checks(&self) -> bool {
        matches!(&self.manifest, Some(Ok(manifest)) if !manifest.file_checks.is_empty())
    }

    /// The name and the record of the file that a cell links to, if it has one.
    pub(crate) fn record_of(&self, link: &str) -> Option<(&String, &FileCheck)> {
        let Some(Ok(manifest)) = &self.manifest else { return None };
        manifest.file_checks.get_key_value(&Context::name_in_root(link)?)
    }

    /// Compares the file that a cell links to with its record, and says whether there is one.
    pub(crate) fn check_link(&self, link: &str, context: &Context) -> Result<bool> {
        let link = &context.link_before_push(link);
        let Some((name, stored)) = self.record_of(link) else { return Ok(false) };
        let file = context.open_link(name)?;
        if file.len() != stored.size {
            return Err(file.locate_error(other_size(file.len(), stored.size)));
        }
        let found = FileCheck::of_copy(&file, &mut std::io::sink(), context.cancel())?;
        if found.checksum != stored.checksum {
            return Err(file.locate_error(mismatch("the file", &found.checksum, &stored.checksum)));
        }
        Ok(true)
    }
}

impl StoredShard {
    /// The shard as messages name it.
    pub(crate) fn name(&self) -> String {
        match self.file.blob.as_ref().and_then(Blob::name) {
            Some(name) => name.to_owned(),
            None => path_in(&self.file.folder, &self.file.name),
        }
    }

    pub(crate) fn is_in_manifest(&self) -> bool {
        self.entry.is_some()
    }

    pub(crate) fn check(
        &self,
        depth: CheckDepth,
        limits: &Limits,
        cancel: &Cancel,
    ) -> Result<ShardVerdict> {
        cancel.check()?;
        catch_bug(|| self.compare(depth, limits, cancel))
            .map_err(|error| error.in_shard(self.name()))
    }

    fn compare(&self, depth: CheckDepth, limits: &Limits, cancel: &Cancel) -> Result<ShardVerdict> {
        if self.file.format != ShardFormat::Parquet {
            return Ok(ShardVerdict::Unrecorded);
        }
        let mut file = match &self.file.blob {
            Some(blob) => blob.clone(),
            None => steady_file::open(&self.file)?,
        };
        let mut recorded = None;
        let mut tail = 0;
        if let Some(entry) = &self.entry {
            // It had the listed size when the dataset was opened, and may have grown since.
            if self.file.listed.is_some()
                && entry.size < file.len()
                && let Some(start) = entry.find_in(&file, limits, cancel)?
            {
                file = start;
            }
            if entry.size != file.len() {
                let error = other_size(file.len(), entry.size);
                return Ok(ShardVerdict::OtherSize(error.in_shard(self.name())));
            }
            recorded = Some(entry.checksum.clone()).filter(|checksum| !checksum.is_empty());
            tail = entry.tail;
        }
        let check = SealCheck { depth, limits, cancel };
        let (mut verdict, mut base) = check.compare(&file, recorded, tail)?;
        while let Some(Base { size, plain }) = base {
            let of_base;
            (of_base, base) = check.compare(&file.slice(0..size)?, Some(hexadecimal(plain)), 0)?;
            if let ShardVerdict::Sound = verdict {
                verdict = of_base;
            }
        }
        Ok(match verdict {
            ShardVerdict::DamagedCells(error) => {
                ShardVerdict::DamagedCells(error.in_shard(self.name()))
            }
            other => other,
        })
    }
}

struct SealCheck<'a> {
    depth: CheckDepth,
    limits: &'a Limits,
    cancel: &'a Cancel,
}

impl SealCheck<'_> {
    /// Compares what a file's last seal covers, and gives the base that is left to compare.
    fn compare(
        &self,
        file: &Blob,
        recorded: Option<String>,
        tail: u64,
    ) -> Result<(ShardVerdict, Option<Base>)> {
        let sealed = SealedFile::read(file)?;
        let mut plain_checksums = Vec::from_iter(recorded);
        if let Some(seal) = &sealed.seal {
            plain_checksums.push(hexadecimal(seal.plain));
        }
        if plain_checksums.is_empty() {
            return Ok((ShardVerdict::Unrecorded, None));
        }

        let footer = ParquetFooter::read(file, tail, self.limits)?;
        let found = hexadecimal(sealed.plain_checksum(&footer, self.cancel)?);
        if let Some(stored) = plain_checksums.iter().find(|stored| **stored != found) {
            return Err(mismatch("a plain column or the footer", &found, stored));
        }
        if self.depth == CheckDepth::Plain {
            return Ok((ShardVerdict::Sound, sealed.base));
        }
        let Some(seal) = &sealed.seal else {
            if file.head(MAGIC.len() as u64)? != MAGIC[..] {
                return Err(Error::corrupt(
                    "the file is damaged: it does not start as Parquet does",
                ));
            }
            let has_cells = footer.has_cells();
            return Ok((
                if has_cells { ShardVerdict::Unsealed } else { ShardVerdict::Sound },
                None,
            ));
        };
        let found = sealed.whole_checksum(self.cancel)?;
        if found != seal.whole {
            let error = mismatch("the shard", &hexadecimal(found), &hexadecimal(seal.whole));
            return Ok((ShardVerdict::DamagedCells(error), sealed.base));
        }
        Ok((ShardVerdict::Sound, sealed.base))
    }
}

impl ShardEntry {
    /// The start of `file`, if that is the shard which this entry describes.
    pub(super) fn find_in(
        &self,
        file: &Blob,
        limits: &Limits,
        cancel: &Cancel,
    ) -> Result<Option<Blob>> {
        let find = || {
            let start = file.slice(0..self.size)?;
            let sealed = SealedFile::read(&start)?;
            let plain = match &sealed.seal {
                Some(seal) => seal.plain,
                None => sealed
                    .plain_checksum(&ParquetFooter::read(&start, self.tail, limits)?, cancel)?,
            };
            Ok::<_, Error>((hexadecimal(plain) == self.checksum).then_some(start))
        };
        match find() {
            Err(error) if error.is_about_the_data() => Ok(None),
            found => found,
        }
    }
}

fn hexadecimal(checksum: u64) -> String {
    format!("{checksum:016x}")
}

fn mismatch(what: &str, found: &str, stored: &str) -> Error {
    Error::corrupt(format!(
        "{what} is damaged or was replaced: the checksum is {found}, and {stored} was stored"
    ))
}

fn other_size(found: u64, stored: u64) -> Error {
    Error::corrupt(format!(
        "its size is {found} bytes, and {MANIFEST} says {stored}; if it was changed on purpose, \
         remove {MANIFEST}"
    ))
}
