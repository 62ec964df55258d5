//! Reading shards as they were before their columns were changed.
//!
//! Such a change only appends to a shard, so the file still starts with each shard that it has been.
//! A dataset that is open goes on reading the start that it knows, and a pickled one finds that
//! again through the manifest's record of the earlier sizes.

use std::sync::Arc;

use super::{Shard, ShardDigest, ShardFile, ShardSet};
use crate::base::Result;
use crate::blob::Blob;
use crate::feature::Features;
use crate::shard::{ParquetFooter, ShardEntry, StoredFiles};
use crate::storage::Context;

impl Shard {
    /// The shard that was opened, if `file` has grown from it.
    pub(super) fn find_in(&self, file: &Blob, context: &Context) -> Result<Option<Blob>> {
        let size_at_opening = self.version.map_or(0, |version| version.size);
        if let Some(listed) = &self.file.listed {
            // It may have been opened while it grew, and been cut back since.
            if file.len().max(size_at_opening) <= listed.size {
                return Ok(None);
            }
            return listed.find_in(file, context.limits(), context.cancel());
        }
        let Some(hash) = self.footer_hash.get().filter(|_| file.len() > size_at_opening) else {
            return Ok(None);
        };
        let start = file.slice(0..size_at_opening)?;
        match ParquetFooter::read(&start, 0, context.limits()) {
            Ok(footer) => Ok((footer.hash == *hash).then_some(start)),
            Err(error) if error.is_about_the_data() => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl ShardSet {
    /// These shards as they were when their fingerprint had this `content`, if it ever did.
    pub(crate) fn earlier(&self, content: u64) -> Result<Option<Self>> {
        let (Some(entries), Some(root)) = (self.entries_at(content), self.context.root()) else {
            return Ok(None);
        };
        let mut files = Vec::new();
        for (shard, entry) in self.shards.iter().zip(entries) {
            files.push(ShardFile { listed: Some(entry), ..shard.file.clone() });
        }
        let stored = Arc::new(StoredFiles::new(&files, root, self.stored.manifest.clone()));
        let mut set = Self { stored, ..Self::open(files, None, self.context.clone())? };
        // The card may know more than a footer, and still speaks for a column that has not changed.
        let latest =
            self.with_index(0, |index| Features::from_arrow_schema(index.layout.schema()))?;
        for (name, declared) in self.features.iter() {
            if set.features.get(name).is_some_and(|feature| latest.get(name) == Some(feature)) {
                set.features.insert(name, declared.clone());
            }
        }
        Ok(Some(set))
    }

    /// All shards of a split grow together, so they go back step by step.
    fn entries_at(&self, content: u64) -> Option<Vec<ShardEntry>> {
        let mut entries: Vec<_> = self.entries()?.into_iter().cloned().collect();
        while !entries.is_empty() {
            entries = entries.iter().map(ShardEntry::previous).collect::<Option<_>>()?;
            let digests: Vec<_> = entries.iter().map(ShardDigest::of_entry).collect();
            if ShardDigest::fingerprint_of(&digests).content == content {
                return Some(entries);
            }
        }
        None
    }
}
