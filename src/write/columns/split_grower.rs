//! Stages the tails of one split's shards, from a value of each written column for each row.

use super::target::ColumnTarget;
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::shard::{ColumnChange, ShardGrower, path_in};
use crate::storage::OutputFile;
use crate::value::Value;
use crate::write::stage::{Append, Move};

pub(super) struct SplitGrower {
    pub(super) split: usize,
    /// How many rows have been pushed.
    pub(super) rows: usize,
    change: ColumnChange,
    /// How many of the split's shards have their tails.
    finished: usize,
    open: Option<OpenTail>,
}

struct OpenTail {
    staged_name: String,
    shard: Blob,
    grower: ShardGrower<OutputFile>,
}

impl SplitGrower {
    pub(super) fn new(split: usize, change: &ColumnChange) -> Self {
        Self { split, rows: 0, change: change.clone(), finished: 0, open: None }
    }

    /// Adds the values of the next row, which the split must have.
    pub(super) fn push(&mut self, row: &[Value], target: &mut ColumnTarget) -> Result<()> {
        let mut tail = self.take_tail(target)?;
        while tail.grower.is_full() {
            self.close(tail, target)?;
            tail = self.take_tail(target)?;
        }
        tail.grower.push(row)?;
        self.open = Some(tail);
        self.rows += 1;
        Ok(())
    }

    /// Ends the last tails. If columns are written, every row must have been pushed.
    pub(super) fn finish(mut self, target: &mut ColumnTarget) -> Result<()> {
        while self.finished < target.splits[self.split].shards.len() {
            let tail = self.take_tail(target)?;
            self.close(tail, target)?;
        }
        Ok(())
    }

    /// The open tail, or else a new one for the next shard.
    fn take_tail(&mut self, target: &mut ColumnTarget) -> Result<OpenTail> {
        if let Some(tail) = self.open.take() {
            return Ok(tail);
        }
        let staged_name = target.staged_names.next();
        let (stage, entry) = (&target.stage, &target.splits[self.split].shards[self.finished]);
        stage.context().cancel().check()?;
        let in_shard = |error: Error| error.in_shard(path_in(&stage.folder(), &entry.path));
        let shard = stage.folder().open(&entry.path)?;
        let out = stage.create(&staged_name)?;
        let grower = ShardGrower::new(
            out,
            shard.clone(),
            entry,
            &self.change,
            &stage.scratch(),
            stage.context(),
        )
        .map_err(in_shard)?;
        let (stored, shown) = (grower.stored_features(), target.features());
        if stored.len() != shown.len() || stored.iter().any(|(name, _)| shown.get(name).is_none()) {
            let why = format!(
                "it has the columns {stored}, and the card has {shown}; mend the card first"
            );
            return Err(in_shard(Error::invalid(why)));
        }
        Ok(OpenTail { staged_name, shard, grower })
    }

    fn close(&mut self, tail: OpenTail, target: &mut ColumnTarget) -> Result<()> {
        let entry = &target.splits[self.split].shards[self.finished];
        let (out, summary) =
            tail.grower.finish().map_err(|error| tail.shard.locate_error(error))?;
        out.commit()?;
        let staged = Move {
            staged: tail.staged_name,
            target: entry.path.clone(),
            size: summary.size - entry.size,
        };
        let grown = entry.grown(summary);
        let append = Append::new(staged, &tail.shard, &target.stage)?;
        target.add_tail(append, grown);
        self.finished += 1;
        Ok(())
    }
}
