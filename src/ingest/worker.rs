//! Runs tasks: streams a shard or a file into the stage, and leaves a receipt for it.
//!
//! A shard is written in batches of rows. Several threads get a batch ready, which means opening,
//! checking and perhaps re-encoding its files, and one then writes its rows in order. So the bytes do
//! not depend on the number of threads.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::file_checker::{CheckedFile, Descriptor, FileChecker};
use super::progress::{ProgressMeter, Workload};
use super::report::{SkippedFile, with_advice};
use super::rows::{ReadyRow, RowFault, ShardRows};
use super::task::{FileReceipt, FileTask, Receipt, ShardReceipt, ShardTask, id_of};
use crate::base::{Error, Result, try_map};
use crate::shard::ShardWriter;
use crate::storage::{Context, FileCheck};
use crate::write::Stage;

/// How many rows each thread gets ready before any is written. Each holds its files open.
const ROWS_PER_THREAD: usize = 8;
/// With so many threads that there would be more open rows than this, each gets fewer.
const MAX_OPEN_ROWS: usize = 256;

pub(super) struct Worker<'a> {
    stage: &'a Stage,
    context: &'a Context,
    skip_bad: bool,
    meter: ProgressMeter,
    /// For all external files, which mostly come from one archive or dataset after another.
    external_checker: FileChecker<'a>,
    /// The shards that are being written share these.
    threads: usize,
    /// How many shards are being written.
    active_shards: AtomicUsize,
}

/// A row that waits for the writer.
struct PreparedRow {
    outcome: Result<ReadyRow, SkippedFile>,
    /// The progress to report once the writer has passed it.
    unreported: Workload,
}

/// Reports the bytes that pass through it. Progress counts the source's bytes, and a re-encoded file
/// may be larger, so no more than the `unreported` ones are.
struct MeteredOutput<'a> {
    output: &'a mut dyn Write,
    meter: &'a ProgressMeter,
    unreported: &'a mut u64,
}

impl Write for MeteredOutput<'_> {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        let written = self.output.write(chunk)?;
        let bytes = (written as u64).min(*self.unreported);
        self.meter.add(Workload { files: 0, bytes });
        *self.unreported -= bytes;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

impl<'a> Worker<'a> {
    pub(super) fn new(
        stage: &'a Stage,
        context: &'a Context,
        skip_bad: bool,
        threads: usize,
        meter: ProgressMeter,
    ) -> Self {
        Self {
            stage,
            context,
            skip_bad,
            meter,
            external_checker: FileChecker::new(context, stage.scratch(), skip_bad),
            threads: threads.max(1),
            active_shards: AtomicUsize::new(0),
        }
    }

    fn checker(&self) -> FileChecker<'a> {
        FileChecker::new(self.context, self.stage.scratch(), self.skip_bad)
    }

    pub(super) fn store_file(&self, task: &FileTask) -> Result<()> {
        let id = id_of(task)?;
        let mut unreported = task.input.size;
        let receipt = match self.check_file(task) {
            Ok(checked) => {
                let FileCheck { size, checksum } =
                    self.copy_to_stage(&checked, &id, &mut unreported)?;
                FileReceipt::Stored { size, details: checked.details, checksum: Some(checksum) }
            }
            Err(fault) => {
                FileReceipt::Bad { reason: self.reason_to_skip(fault.in_file(&task.input.name))? }
            }
        };
        self.meter.add(Workload::of_file(unreported));
        receipt.save(self.stage, &id)
    }

    fn check_file(&self, task: &FileTask) -> Result<CheckedFile> {
        let checker = &self.external_checker;
        let file = checker.open(&task.input, Descriptor::Held)?;
        checker.check(file, task.content(), task.preset.as_ref(), task.lenient)
    }

    fn copy_to_stage(
        &self,
        checked: &CheckedFile,
        id: &str,
        unreported: &mut u64,
    ) -> Result<FileCheck> {
        let mut output = self.stage.create(id)?;
        let mut metered = MeteredOutput { output: &mut output, meter: &self.meter, unreported };
        let copied = FileCheck::of_copy(&checked.file, &mut metered, self.context.cancel());
        if let Some(source) = &checked.source {
            source.check_unchanged()?;
        }
        let check = copied?;
        output.commit()?;
        Ok(check)
    }

    pub(super) fn write_shard(&self, id: &str, task: &ShardTask) -> Result<()> {
        self.active_shards.fetch_add(1, Ordering::Relaxed);
        let written = self.write_rows(id, task);
        self.active_shards.fetch_sub(1, Ordering::Relaxed);
        written
    }

    fn write_rows(&self, id: &str, task: &ShardTask) -> Result<()> {
        let rows = ShardRows::open(task, self.stage, self.checker(), self.context)?;
        let writer = ShardWriter::new(self.stage.create(id)?, &rows.features, self.context)?;
        let mut writer = writer.with_scratch(&self.stage.scratch());
        let mut receipt = ShardReceipt::default();
        let rows_per_thread = (MAX_OPEN_ROWS / self.threads).clamp(1, ROWS_PER_THREAD);
        let mut next = 0;
        while next < rows.len() {
            // A shard that is left alone takes the threads of those that have finished.
            let threads = self.threads.div_ceil(self.active_shards.load(Ordering::Relaxed));
            let batch = next..rows.len().min(next + threads * rows_per_thread);
            next = batch.end;
            for prepared in try_map(batch, threads, |row| self.prepare_row(task, &rows, row))? {
                match prepared.outcome {
                    Ok(row) => {
                        let pushed = writer.push(&row.values);
                        for source in &row.sources {
                            source.check_unchanged()?;
                        }
                        pushed?;
                        receipt.external.extend(row.external);
                        receipt.uncorrected.extend(&row.uncorrected);
                    }
                    Err(skipped) => receipt.skipped.push(skipped),
                }
                self.meter.add(prepared.unreported);
            }
        }
        let (output, summary) = writer.finish()?;
        if summary.rows > 0 {
            output.commit()?;
            receipt.shard = Some(summary);
        } else {
            // A shard with no rows is discarded before the receipt says that there is none.
            drop(output);
        }
        receipt.save(self.stage, id)
    }

    fn prepare_row(&self, task: &ShardTask, rows: &ShardRows, row: usize) -> Result<PreparedRow> {
        self.context.cancel().check()?;
        let source_row = rows.read(row)?;
        let mut unreported = match &task.cuts {
            Some(cuts) => Workload::of_file(cuts.row_bytes),
            None => source_row.workload(),
        };
        let outcome = match rows.prepare(row, source_row) {
            Ok(ready) => Ok(ready),
            Err(RowFault { error, name }) => {
                Err(SkippedFile::new(&name, self.reason_to_skip(error)?))
            }
        };
        // Progress follows the slow step, which is re-encoding if there is any, and else writing.
        if task.preset.is_some() {
            self.meter.add(std::mem::take(&mut unreported));
        }
        Ok(PreparedRow { outcome, unreported })
    }

    /// The reason for a fault that the build may pass over. Any other fault is an error.
    fn reason_to_skip(&self, fault: Error) -> Result<String> {
        if !fault.is_about_the_data() {
            Err(fault)
        } else if self.skip_bad {
            Ok(fault.reason())
        } else {
            Err(with_advice(fault, 0))
        }
    }
}
