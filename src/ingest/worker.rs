//! Runs tasks: streams a shard or a file into the stage, and leaves a receipt for it.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::file_checker::{Checked, FileChecker};
use super::progress::Meter;
use super::report::{SkippedFile, with_advice};
use super::rows::{Fault, ShardRows};
use super::task::{FileReceipt, FileTask, Receipt, ShardReceipt, ShardTask, id_of};
use crate::base::{Error, Result, try_map};
use crate::shard::ShardWriter;
use crate::storage::Context;
use crate::write::Stage;

/// Rows that each thread gets ready before any is written. Each holds its files open.
const ROWS_A_THREAD: usize = 8;
/// Past this many threads, each gets fewer rows.
const MAX_OPEN_ROWS: usize = 256;

pub(super) struct Worker<'a> {
    stage: &'a Stage,
    context: &'a Context,
    skip_bad: bool,
    meter: Meter,
    /// The shards that are being written share these.
    threads: usize,
    writing: AtomicUsize,
}

impl<'a> Worker<'a> {
    pub(super) fn new(
        stage: &'a Stage,
        context: &'a Context,
        skip_bad: bool,
        threads: usize,
        meter: Meter,
    ) -> Self {
        Self {
            stage,
            context,
            skip_bad,
            meter,
            threads: threads.max(1),
            writing: AtomicUsize::new(0),
        }
    }

    fn intake(&self) -> FileChecker<'a> {
        FileChecker::new(self.context, self.stage.scratch(), self.skip_bad)
    }

    pub(super) fn store_file(&self, task: &FileTask) -> Result<()> {
        let (id, intake) = (id_of(task)?, self.intake());
        let file = intake.open(&task.input, false);
        let mut counted = 0;
        let receipt =
            match file.and_then(|file| intake.check(file, task.is_video, task.preset.as_ref())) {
                Ok(Checked { file, details, scratch: _kept }) => {
                    let mut to = self.stage.create(&id)?;
                    file.stream(&mut Vec::new(), |piece| {
                        self.context.cancel().check()?;
                        let step = (piece.len() as u64).min(task.input.size - counted);
                        self.meter.add(0, step);
                        counted += step;
                        Ok(to.write_all(piece)?)
                    })?;
                    to.commit()?;
                    FileReceipt::Stored { size: file.len(), details }
                }
                Err(fault) => {
                    FileReceipt::Bad { reason: self.excuse(fault.in_file(&task.input.name))? }
                }
            };
        self.meter.add(1, task.input.size - counted);
        receipt.save(self.stage, &id)
    }

    pub(super) fn write_shard(&self, task: &ShardTask) -> Result<()> {
        self.writing.fetch_add(1, Ordering::Relaxed);
        let written = self.write_rows(task);
        self.writing.fetch_sub(1, Ordering::Relaxed);
        written
    }

    fn write_rows(&self, task: &ShardTask) -> Result<()> {
        let id = id_of(task)?;
        let rows = ShardRows::open(task, self.stage, self.intake(), self.context)?;
        let writer = ShardWriter::new(self.stage.create(&id)?, &rows.features, self.context)?;
        let mut writer = writer.with_scratch(&self.stage.scratch());
        let (mut beside, mut skipped, mut next) = (BTreeMap::new(), Vec::new(), 0);
        while next < rows.len() {
            // A shard that is left alone takes the threads of those that have finished.
            let threads = self.threads.div_ceil(self.writing.load(Ordering::Relaxed));
            let each = (MAX_OPEN_ROWS / self.threads).clamp(1, ROWS_A_THREAD);
            let window = next..rows.len().min(next + threads * each);
            next = window.end;
            let prepared = try_map(window, threads, |row| {
                self.context.cancel().check()?;
                let values = rows.values(row)?;
                let mut work = rows.work(&values);
                let ready = match rows.prepare(row, values) {
                    Ok(ready) => Ok(ready),
                    Err(Fault { error, name }) => Err(SkippedFile::new(&name, self.excuse(error)?)),
                };
                // Progress follows the slow step, which is re-encoding if there is any.
                if task.preset.is_some() {
                    let (files, bytes) = std::mem::take(&mut work);
                    self.meter.add(files, bytes);
                }
                Ok((ready, work))
            })?;
            for (ready, (files, bytes)) in prepared {
                match ready {
                    Ok(row) => {
                        writer.push(&row.values)?;
                        beside.extend(row.beside);
                    }
                    Err(left_out) => skipped.push(left_out),
                }
                self.meter.add(files, bytes);
            }
        }
        let (output, summary) = writer.finish()?;
        let shard = (summary.rows > 0).then(|| output.commit().map(|()| summary)).transpose()?;
        ShardReceipt { shard, beside, skipped }.save(self.stage, &id)
    }

    /// The reason for a fault that the build may pass over. Any other is an error.
    fn excuse(&self, fault: Error) -> Result<String> {
        match (fault.is_about_the_data(), self.skip_bad) {
            (true, true) => Ok(fault.reason()),
            (true, false) => Err(with_advice(fault, 0)),
            (false, _) => Err(fault),
        }
    }
}
