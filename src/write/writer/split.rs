//! The shards of one split while they are written.
//!
//! A shard's name holds the number of shards in its split, so each is staged under a temporary name
//! until the writer finishes.

use crate::base::{Error, Result};
use crate::shard::{ShardSummary, ShardWriter};
use crate::storage::OutputFile;

/// Each row adds a checksum to the footer, which a reader fetches whole.
const MAX_SHARD_ROWS: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct SplitWriter {
    pub(super) open: Option<OpenShard>,
    pub(super) finished: Vec<StagedShard>,
    pub(super) rows: u64,
    /// Set if a shard was lost, so that the split can never be whole.
    failure: Option<Error>,
}

pub(super) struct OpenShard {
    pub(super) staged_name: String,
    pub(super) writer: ShardWriter<OutputFile>,
}

pub(super) struct StagedShard {
    pub(super) staged_name: String,
    pub(super) summary: ShardSummary,
}

impl SplitWriter {
    /// Whether a row that embeds `row_size` bytes must start a new shard.
    pub(super) fn is_shard_full(&self, row_size: u64, max_size: u64) -> bool {
        let Some(OpenShard { writer, .. }) = &self.open else { return false };
        let is_too_large = writer.size() + row_size > max_size;
        let has_too_many_checksums = row_size > 0 && writer.rows() >= MAX_SHARD_ROWS;
        writer.rows() > 0 && (is_too_large || has_too_many_checksums)
    }

    /// Finishes the open shard, if there is one. Once that has failed, every later call fails too.
    pub(super) fn close_shard(&mut self) -> Result<()> {
        if let Some(shard) = self.open.take() {
            match shard.finish() {
                Ok(staged) => self.finished.push(staged),
                Err(error) => self.failure = Some(error),
            }
        }
        match &self.failure {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }
}

impl OpenShard {
    fn finish(self) -> Result<StagedShard> {
        let (out, summary) = self.writer.finish()?;
        out.commit()?;
        Ok(StagedShard { staged_name: self.staged_name, summary })
    }
}
