//! Finds the files of a source that have the same content.
//!
//! The candidates narrow in three steps, so that a file with no twin is hardly read: by their size,
//! by a sample of their bytes, and by a hash of all of them. With `share`, equal files are stored
//! once. Without it, the user hears how much that would save.

use std::collections::HashMap;
use std::io;

use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_64;

use super::options::BuildOptions;
use super::source::BuildSource;
use crate::base::{Cancel, Result, cores, format_size, try_map};
use crate::blob::Blob;
use crate::layout::{AddressOpener, MAX_LOOKUPS};
use crate::storage::FileCheck;

const SAMPLE_BYTES: u64 = 4096;
/// A link to a smaller file would save next to nothing, so its copies get no note.
const MIN_NOTED_BYTES: u64 = 1024;

/// Files are hashed this many at a time, since what waits for the others takes room.
const HASH_BATCH: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Content {
    /// An index into the table's files.
    File(usize),
    /// An index into a dataset's embedded cells.
    Cell(usize),
}

struct CopyFinder<'a> {
    source: &'a BuildSource,
    opener: AddressOpener,
    cancel: &'a Cancel,
}

/// For each of `files` that has the content of an earlier one, the first of those.
pub(super) fn originals(
    source: &BuildSource,
    files: &[usize],
    options: &BuildOptions,
) -> Result<HashMap<usize, usize>> {
    let contents = files.iter().map(|file| Content::File(*file)).collect();
    let mut originals = HashMap::new();
    for group in CopyFinder::new(source, options).equal_groups(contents, strong_hash)? {
        let mut first = None;
        for content in group {
            if let Content::File(file) = content {
                originals.insert(file, *first.get_or_insert(file));
            }
        }
    }
    originals.retain(|file, original| file != original);
    Ok(originals)
}

/// The note for a dataset whose embedded cells and linked `files` hold some content more than once.
pub(super) fn waste_note(
    source: &BuildSource,
    files: &[usize],
    options: &BuildOptions,
) -> Result<Option<String>> {
    let Some(stored) = &source.stored else { return Ok(None) };
    let finder = CopyFinder::new(source, options);
    let mut contents: Vec<_> = files.iter().map(|file| Content::File(*file)).collect();
    contents.extend((0..stored.cells.len()).map(Content::Cell));
    contents.retain(|content| finder.size(*content) >= MIN_NOTED_BYTES);

    let mut copies = 0;
    let mut wasted = 0;
    for group in finder.equal_groups(contents, quick_hash)? {
        let further = group.len() as u64 - 1;
        copies += further;
        wasted += further * finder.size(group[0]);
    }
    if copies == 0 {
        return Ok(None);
    }
    let what = if copies == 1 { "1 file repeats".into() } else { format!("{copies} files repeat") };
    Ok(Some(format!(
        "{what} the content of another, which wastes {}{}; --share or share=True stores each \
         file once",
        format_size(wasted),
        if options.preset.is_some() { " before re-encoding" } else { "" }
    )))
}

impl<'a> CopyFinder<'a> {
    fn new(source: &'a BuildSource, options: &'a BuildOptions) -> Self {
        let context = &options.context;
        Self { source, opener: AddressOpener::new(context), cancel: context.cancel() }
    }

    fn size(&self, content: Content) -> u64 {
        match content {
            Content::File(file) => self.source.size(file),
            Content::Cell(cell) => {
                self.source.stored.as_ref().map_or(0, |stored| stored.cells[cell].size)
            }
        }
    }

    fn open(&self, content: Content) -> Result<Blob> {
        match content {
            Content::Cell(cell) => self.source.open_cell(cell),
            Content::File(file) => match self.source.cell_of(file) {
                Some(cell) => self.source.open_cell(cell),
                None => self.opener.open(&self.source.address(file)?),
            },
        }
    }

    /// The sets of two or more with equal bytes. Each is in order.
    fn equal_groups<K: Ord + Send>(
        &self,
        contents: Vec<Content>,
        hash: fn(&Blob, &Cancel) -> Result<K>,
    ) -> Result<Vec<Vec<Content>>> {
        let by_size =
            groups(contents.into_iter().map(|content| (self.size(content), content)).collect());
        let by_sample = self.split(by_size, sample_hash)?;
        self.split(by_sample, hash)
    }

    fn split<K: Ord + Send>(
        &self,
        candidates: Vec<Vec<Content>>,
        hash: fn(&Blob, &Cancel) -> Result<K>,
    ) -> Result<Vec<Vec<Content>>> {
        let mut members = Vec::new();
        for (group, contents) in candidates.into_iter().enumerate() {
            members.extend(contents.into_iter().map(|content| (group, content)));
        }
        let threads = if self.source.is_remote { MAX_LOOKUPS } else { cores() };
        let mut keyed = Vec::new();
        for batch in members.chunks(HASH_BATCH) {
            let hashed = try_map(batch, threads, |&(group, content)| {
                self.cancel.check()?;
                match self.open(content).and_then(|file| hash(&file, self.cancel)) {
                    Ok(key) => Ok(Some(((group, key), content))),
                    // A bad file equals no other. Its own task says what is wrong with it.
                    Err(error) if error.is_about_the_data() => Ok(None),
                    Err(error) => Err(error),
                }
            })?;
            keyed.extend(hashed.into_iter().flatten());
        }
        Ok(groups(keyed))
    }
}

/// The contents that share their key with another, in order.
fn groups<K: Ord>(mut keyed: Vec<(K, Content)>) -> Vec<Vec<Content>> {
    keyed.sort_unstable();
    let mut groups = Vec::new();
    for group in keyed.chunk_by(|(a, _), (b, _)| a == b).filter(|group| group.len() > 1) {
        groups.push(Vec::from_iter(group.iter().map(|(_, content)| *content)));
    }
    // The files of one archive or shard lie together, and are best read in their order.
    groups.sort_unstable_by_key(|group| group[0]);
    groups
}

/// Files of one format start alike, so the sample is from the middle.
fn sample_hash(file: &Blob, _: &Cancel) -> Result<u64> {
    let start = file.len().saturating_sub(SAMPLE_BYTES) / 2;
    Ok(xxh3_64(&file.read(start..file.len().min(start + SAMPLE_BYTES))?))
}

/// Enough to count copies, but not to merge them.
fn quick_hash(file: &Blob, cancel: &Cancel) -> Result<String> {
    Ok(FileCheck::of_copy(file, &mut io::sink(), cancel)?.checksum)
}

fn strong_hash(file: &Blob, cancel: &Cancel) -> Result<[u8; 32]> {
    let mut hasher = Sha256::new();
    file.stream(&mut Vec::new(), |chunk| {
        hasher.update(chunk);
        cancel.check()
    })?;
    Ok(hasher.finalize().into())
}
