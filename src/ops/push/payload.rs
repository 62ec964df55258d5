//! The files as the repo gets them, each checked and hashed.
//!
//! Most go as they are stored. A shard with links is written again with `hf://` URLs in their place,
//! since `datasets` follows no relative link. So is one with unused bytes, which may be a column that
//! was removed so as not to publish it. The same rows always give the same bytes, so such a copy is
//! only hashed here, and is made a second time, in a temporary file, if it has to be sent.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};

use super::options::{PushOptions, PushPhase};
use super::source::{Source, SourceShard};
use crate::base::{Cancel, Error, Result, cores, try_map};
use crate::blob::{Blob, LocalFile};
use crate::dataset::UsedShard;
use crate::remote::{Branch, ContentHash};
use crate::shard::{
    CheckDepth, MANIFEST, Manifest, ShardEntry, ShardSummary, ShardVerdict, ShardWriter,
};
use crate::storage::{Context, FileCheck};
use crate::write::copy_rows;

/// All that is pushed but the card, which depends on the repo's.
pub(super) struct Payload<'a> {
    pub(super) manifest: Manifest,
    /// The manifest's own file is among them.
    pub(super) files: Vec<PushedFile<'a>>,
}

pub(super) struct PushedFile<'a> {
    pub(super) path: String,
    pub(super) hash: ContentHash,
    content: Content<'a>,
}

enum Content<'a> {
    Stored(Blob),
    Rewritten(Rewriter<'a>, &'a SourceShard),
}

/// Writes shards again, with links that lead into the branch.
#[derive(Clone, Copy)]
struct Rewriter<'a> {
    source: &'a Source,
    branch: &'a Branch,
    context: &'a Context,
}

/// Counts the bytes that pass through it.
struct Counted<'a>(&'a mut ContentHash, &'a (dyn Fn(u64) + Sync));

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1(bytes.len() as u64);
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<'a> Payload<'a> {
    /// Reads every byte of the dataset, and fails at the first that is not as it was written.
    pub(super) fn of(
        source: &'a Source,
        branch: &'a Branch,
        options: &'a PushOptions,
    ) -> Result<Self> {
        let context = &options.context;
        let cancel = context.cancel();
        let count = options.begin(PushPhase::Checking, source.sizes().map(|(_, size)| size).sum());
        let rewriter = Rewriter { source, branch, context };
        let mut manifest = Manifest::new(Vec::new());
        let mut files = Vec::new();

        let mut stored = HashMap::new();
        for split in &source.splits {
            stored.extend(split.footprint(cancel)?.shards.into_iter().map(|one| (one.name(), one)));
        }
        let shards = source.shards.iter().zip(&source.manifest.shards);
        for (entry, file) in try_map(shards, cores(), |(shard, entry)| {
            check_shard(shard, &stored[&shard.name], cancel)?;
            rewriter.hash_shard(shard, entry, &*count)
        })? {
            manifest.shards.push(entry);
            files.push(file);
        }
        for (check, file) in try_map(&source.files, cores(), |(name, file)| {
            let mut hash = ContentHash::default();
            let check = FileCheck::of_copy(file, &mut Counted(&mut hash, &*count), cancel)?;
            if source.manifest.file_checks.get(name).is_some_and(|stored| *stored != check) {
                let why =
                    format!("it is damaged: its size or checksum is not the one in {MANIFEST}");
                return Err(file.locate_error(Error::corrupt(why)));
            }
            Ok((
                check,
                PushedFile { path: name.clone(), hash, content: Content::Stored(file.clone()) },
            ))
        })? {
            manifest.file_checks.insert(file.path.clone(), check);
            files.push(file);
        }

        if source.shards.iter().any(|shard| shard.has_links) {
            manifest.files = source.files.keys().cloned().collect();
            manifest.pushed_to = Some(branch.location("").text());
        } else {
            manifest.files.clone_from(&source.manifest.files);
            manifest.file_checks.clone_from(&source.manifest.file_checks);
        }
        files.push(PushedFile::of_text(MANIFEST, manifest.to_json())?);
        Ok(Self { manifest, files })
    }
}

impl PushedFile<'_> {
    pub(super) fn of_text(path: &str, text: String) -> Result<Self> {
        let mut hash = ContentHash::default();
        hash.write_all(text.as_bytes())?;
        Ok(Self { path: path.to_owned(), hash, content: Content::Stored(text.into_bytes().into()) })
    }

    /// The content, in memory or on a disk.
    pub(super) fn open(&self, cancel: &Cancel) -> Result<Blob> {
        let copy = match &self.content {
            Content::Stored(file) if !file.is_remote() => return Ok(file.clone()),
            Content::Stored(file) => in_temporary_file(|out| file.copy_to(out, cancel))?,
            Content::Rewritten(rewriter, shard) => in_temporary_file(|out| {
                rewriter.write(shard, out)?;
                // The rows were read through another handle. This one knows whether it has changed.
                shard.file.head(1).map(drop)
            })?,
        };
        if copy.len() != self.hash.size {
            return Err(Error::corrupt("the file changed during the push").in_file(&self.path));
        }
        Ok(copy)
    }
}

impl<'a> Rewriter<'a> {
    fn hash_shard(
        self,
        shard: &'a SourceShard,
        entry: &ShardEntry,
        count: &(dyn Fn(u64) + Sync),
    ) -> Result<(ShardEntry, PushedFile<'a>)> {
        let path = entry.path.clone();
        let mut hash = ContentHash::default();
        if !shard.has_links && !shard.has_unused_bytes {
            shard.file.copy_to(&mut Counted(&mut hash, count), self.context.cancel())?;
            let content = Content::Stored(shard.file.clone());
            return Ok((entry.clone(), PushedFile { path, hash, content }));
        }
        let summary = self.write(shard, &mut hash)?;
        count(entry.size);
        let entry = ShardEntry::new(path.clone(), &entry.split, summary);
        Ok((entry, PushedFile { path, hash, content: Content::Rewritten(self, shard) }))
    }

    fn write(&self, shard: &SourceShard, out: impl Write) -> Result<ShardSummary> {
        let features = shard.split.features();
        let mut writer = ShardWriter::new(out, features, self.context)?;
        copy_rows(&mut writer, &shard.split, shard.rows.clone(), features, &mut |_, cell| {
            let (None, Some(link)) = (cell.bytes(), cell.path()) else { return Ok(cell) };
            let (mut location, name) = self.source.locate_link(link, &shard.split)?;
            *location.outer_mut() = self.branch.location(&name);
            Ok(cell.relinked(location.text()))
        })?;
        Ok(writer.finish()?.1)
    }
}

/// Compares all of a shard with its checksums.
fn check_shard(shard: &SourceShard, stored: &UsedShard, cancel: &Cancel) -> Result<()> {
    match stored.check(CheckDepth::Whole, cancel)? {
        ShardVerdict::Sound => Ok(()),
        ShardVerdict::DamagedCells(error) | ShardVerdict::OtherSize(error) => Err(error),
        ShardVerdict::Unsealed | ShardVerdict::Unrecorded => check_cells(shard, cancel),
    }
}

/// Shards of the first release have a checksum for each row's cells, and none for the whole.
fn check_cells(shard: &SourceShard, cancel: &Cancel) -> Result<()> {
    for (column, _) in shard.split.features().iter().filter(|(_, feature)| feature.has_cells()) {
        for row in shard.rows.clone() {
            cancel.check()?;
            shard.split.verify_checksum(row, column)?;
        }
    }
    Ok(())
}

/// What `write` writes, in a file that has no name, and so outlives no kill.
fn in_temporary_file(write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<Blob> {
    let in_temporary_folder = |error: io::Error| Error::from(error).during("in TMPDIR");
    let file = tempfile::tempfile().map_err(in_temporary_folder)?;
    let mut out = BufWriter::new(&file);
    write(&mut out)?;
    out.flush().map_err(in_temporary_folder)?;
    drop(out);
    let len = file.metadata()?.len();
    Ok(Blob::from_source(LocalFile(file), len))
}
