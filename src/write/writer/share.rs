//! Storing a file once, however many cells hold it.
//!
//! Files are told apart by their SHA-256. Rows come as a stream, so a file is embedded when it is
//! first seen. If it comes again, it is stored under `files/` and linked to. At the end, only the
//! shards that hold the first copy of such a file are written again, with a link in its place. A file
//! that is under `files/` already is linked to from the start.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, UNIX_EPOCH};

use sha2::{Digest, Sha256};

use super::DatasetWriter;
use super::split::StagedShard;
use crate::base::platform::{self, FileStatus};
use crate::base::{Cancel, Result};
use crate::blob::Blob;
use crate::dataset::{Dataset, OpenOptions};
use crate::feature::Cell;
use crate::shard::MAX_CELL_BYTES;
use crate::storage::FileCheck;
use crate::write::rewrite::rewrite_shard;
use crate::write::stage::Stage;

/// Smaller files are hashed each time, which costs less than remembering where they lie.
const MIN_REMEMBERED_BYTES: u64 = 1 << 20;
/// The coarsest step of a file system's clock.
const CLOCK_STEP: Duration = Duration::from_secs(2);

type Sha = [u8; 32];

/// A row of the output. `split` counts the writer's splits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RowId {
    pub(super) split: usize,
    pub(super) row: u64,
}

enum StoredCopy {
    Embedded(RowId),
    External(String),
    /// A file of the old dataset.
    Old(String),
}

pub(super) struct SharedFiles {
    copies_by_hash: HashMap<Sha, StoredCopy>,
    /// The rows that embed a file which has since become external.
    first_copies: BTreeSet<RowId>,
    /// The old dataset's files that have not been hashed, by size.
    old_files: HashMap<u64, Vec<String>>,
    by_memory_key: HashMap<u128, Sha>,
}

impl SharedFiles {
    pub(super) fn new(stage: &Stage) -> Self {
        let mut old_files = HashMap::<_, Vec<_>>::new();
        for name in stage.previous().into_iter().flat_map(|old| &old.files) {
            if name.starts_with("files/")
                && let Some(size) = stage.movable_size(name)
            {
                old_files.entry(size).or_default().push(name.clone());
            }
        }
        Self {
            copies_by_hash: HashMap::new(),
            first_copies: BTreeSet::new(),
            old_files,
            by_memory_key: HashMap::new(),
        }
    }

    /// A long video that many rows name is read only once.
    fn sha_of(&mut self, file: &Blob, cancel: &Cancel) -> Result<Sha> {
        let key = if file.len() < MIN_REMEMBERED_BYTES { None } else { file.memory_key() };
        let Some(key) = key else { return sha_of(file, cancel) };
        if let Some(sha) = self.by_memory_key.get(&key) {
            return Ok(*sha);
        }
        let is_settled = !may_change_unseen(file);
        let sha = sha_of(file, cancel)?;
        if is_settled {
            self.by_memory_key.insert(key, sha);
        }
        Ok(sha)
    }

    /// Hashes the old files of this size. One that fails its check is passed over.
    fn learn_old_files(&mut self, size: u64, stage: &Stage) -> Result<()> {
        let cancel = stage.context().cancel();
        for name in self.old_files.remove(&size).unwrap_or_default() {
            let file = stage.folder().open(&name)?;
            let Some(record) = stage.previous().and_then(|old| old.file_checks.get(&name)) else {
                continue;
            };
            if *record == FileCheck::of_copy(&file, &mut std::io::sink(), cancel)? {
                self.copies_by_hash.entry(sha_of(&file, cancel)?).or_insert(StoredCopy::Old(name));
            }
        }
        Ok(())
    }
}

fn sha_of(file: &Blob, cancel: &Cancel) -> Result<Sha> {
    let mut hasher = Sha256::new();
    file.stream(&mut Vec::new(), |chunk| {
        hasher.update(chunk);
        cancel.check()
    })?;
    Ok(hasher.finalize().into())
}

/// Whether a local file is so new that it could be written again and keep its time of change.
fn may_change_unseen(file: &Blob) -> bool {
    let Some(Ok(status)) = file.name().map(|name| FileStatus::of_path(name.as_ref())) else {
        return false;
    };
    let (seconds, nanoseconds) = status.changed.unwrap_or(platform::modified(&status.metadata));
    let changed = UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds as u32);
    changed.elapsed().ok().is_none_or(|age| age < CLOCK_STEP)
}

impl DatasetWriter {
    /// The link to the one copy of `file`, or `None` if `row` is the first to hold it.
    pub(super) fn share(&mut self, file: &Blob, name: &str, row: RowId) -> Result<Option<String>> {
        self.shared_files.learn_old_files(file.len(), &self.stage)?;
        let sha = self.shared_files.sha_of(file, self.options.context.cancel())?;
        let first_copy = match self.shared_files.copies_by_hash.get(&sha) {
            Some(StoredCopy::External(link)) => return Ok(Some(link.clone())),
            Some(StoredCopy::Old(link)) => {
                self.links.inward.insert(link.clone());
                return Ok(Some(link.clone()));
            }
            Some(StoredCopy::Embedded(first)) => Some(*first),
            None if file.len() > MAX_CELL_BYTES => None,
            None => {
                self.shared_files.copies_by_hash.insert(sha, StoredCopy::Embedded(row));
                return Ok(None);
            }
        };
        let link = self.store_external(file, name)?;
        self.shared_files.first_copies.extend(first_copy);
        self.shared_files.copies_by_hash.insert(sha, StoredCopy::External(link.clone()));
        Ok(Some(link))
    }

    /// Replaces those of a split's shards that embed a file which has since become external.
    pub(super) fn link_first_copies(
        &mut self,
        split: usize,
        shards: &mut [StagedShard],
    ) -> Result<()> {
        let mut end = RowId { split, row: 0 };
        for shard in shards {
            let start = end;
            end.row += shard.summary.rows;
            if self.shared_files.first_copies.range(start..end).next().is_some() {
                *shard = self.relinked_shard(shard, start)?;
            }
        }
        Ok(())
    }

    fn relinked_shard(&mut self, shard: &StagedShard, start: RowId) -> Result<StagedShard> {
        let staged_name = self.staged_names.next();
        let Self { stage, shared_files, features, .. } = &*self;
        let options = OpenOptions::new().with_context(stage.context().clone());
        let rows = Dataset::reopen(&stage.staged_location(&shard.staged_name)?, &options)?;
        let mut change = |row: usize, cell: Cell| {
            let id = RowId { row: start.row + row as u64, ..start };
            if shared_files.first_copies.contains(&id)
                && let Some(file) = cell.bytes()
                && let Some(StoredCopy::External(link)) =
                    shared_files.copies_by_hash.get(&sha_of(file, stage.context().cancel())?)
            {
                return Ok(Cell::link_to(link, file));
            }
            Ok(cell)
        };
        let summary =
            rewrite_shard(stage, &staged_name, &rows, 0..rows.len(), features, &mut change)?;
        stage.remove_staged(&shard.staged_name)?;
        Ok(StagedShard { staged_name, summary })
    }
}
