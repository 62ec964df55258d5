//! One run of a build: plan, write what is missing, publish.
//!
//! [`Build::start`] takes the output folder, makes the plan and finds the pending tasks. They run
//! either on this process's threads, or as serialised tasks wherever a scheduler puts them. Both ways
//! leave the same files in the stage, so [`Build::finish`] need only read the receipts.

use std::collections::HashSet;

use super::changes::changed;
use super::job_id::job_id;
use super::options::BuildOptions;
use super::pending::{PendingWork, RECEIPT_THREADS};
use super::plan::Plan;
use super::progress::ProgressMeter;
use super::publish::{nothing_left, publish};
use super::report::{BuildReport, SkippedFile, preset_note, with_advice};
use super::schema::BuildSchema;
use super::segments::with_times_as_seconds;
use super::source::BuildSource;
use super::task::{RECEIPT_SUFFIX, Receipt, ShardReceipt, Task, id_of};
use super::uncorrected::UncorrectedVideos;
use super::worker::Worker;
use crate::archive::forget_passed_archives;
use crate::base::{Error, Result, cores, try_map};
use crate::blob::redacted;
use crate::dataset::{Dataset, OpenOptions};
use crate::feature::{FeatureType, Features};
use crate::layout::detect::{Detail, Purpose, Request};
use crate::storage::Context;
use crate::write::{Stage, check_readable};

/// Copying needs few threads to fill a disk.
const MAX_COPIES: usize = 8;
/// Each upload holds its parts in memory.
const MAX_UPLOADS: usize = 4;

/// A planned build that holds its output folder, for schedulers that run its tasks elsewhere.
pub struct Build {
    options: BuildOptions,
    stage: Stage,
    /// `None` if entering the stage completed this same build.
    plan: Option<Plan>,
    pending: PendingWork,
    notes: Vec<String>,
}

impl Build {
    /// Takes the output folder, reads the source and finds what is left to do.
    pub fn start(source: &str, output: &str, options: &BuildOptions) -> Result<Self> {
        options.check()?;
        let job = Some(job_id(source, options)?);
        let is_sole_writer = !options.step.is_part();
        let stage =
            Stage::enter(output, options.existing(), job, is_sole_writer, &options.context)?;
        let mut build = Self {
            options: options.clone(),
            stage,
            plan: None,
            pending: PendingWork::default(),
            notes: Vec::new(),
        };
        if !build.stage.is_published() {
            let plan = make_plan(source, &build.stage, options, &mut build.notes)?;
            build.pending = PendingWork::find(&plan, &build.stage, options, &mut build.notes)?;
            build.plan = Some(plan);
        }
        Ok(build)
    }

    /// Runs the pending tasks in this process.
    pub(super) fn write(&self) -> Result<()> {
        let Some(plan) = &self.plan else { return Ok(()) };
        let written = self.run_tasks(plan);
        // A changed archive or shard looks damaged to a task.
        if written.is_err() {
            self.check_containers(plan)?;
        }
        written
    }

    fn run_tasks(&self, plan: &Plan) -> Result<()> {
        let Self { options, stage, pending, .. } = self;
        let threads = self.threads(plan);
        let writers = match options.threads {
            Some(threads) => threads,
            None if stage.folder().is_remote() => threads.min(MAX_UPLOADS),
            None => threads.min(MAX_COPIES),
        };
        let meter = ProgressMeter::new(pending.workload, options.watcher.clone());
        let worker = Worker::new(stage, &options.context, options.skip_bad, threads, meter);
        let file_threads = if options.preset.is_some() { threads } else { writers };
        try_map(&pending.files, file_threads, |file| worker.store_file(&plan.file_task(*file)?))?;
        try_map(&pending.shards, writers, |index| {
            let shard = &plan.shards[*index];
            worker.write_shard(&shard.id, &plan.shard_task(shard, options)?)?;
            if plan.source.passes_archives_once {
                forget_passed_archives();
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Fails if an archive or a shard of the source has changed. The ids of tasks may not show that,
    /// so what this run made of such a file is discarded.
    fn check_containers(&self, plan: &Plan) -> Result<()> {
        let paths = plan.source.containers.changed_paths();
        let Some(first) = paths.first() else { return Ok(()) };
        let mut ids = HashSet::new();
        for index in &self.pending.shards {
            let shard = &plan.shards[*index];
            ids.extend(plan.tasks_that_read(shard, &paths)?);
        }
        self.stage.discard(|name| ids.contains(name.trim_end_matches(RECEIPT_SUFFIX)))?;
        Err(changed().in_file(first))
    }

    /// How many threads check and re-encode files. Re-encoding is bound by the cores, and copying by
    /// the disk or the network.
    fn threads(&self, plan: &Plan) -> usize {
        if let Some(threads) = self.options.threads {
            threads
        } else if self.options.preset.is_some() {
            cores()
        } else if plan.source.is_remote {
            MAX_COPIES
        } else {
            cores().clamp(2, MAX_COPIES)
        }
    }

    /// How many tasks there are in each round. A round starts when the one before it has ended.
    pub fn rounds(&self) -> [usize; 2] {
        [self.pending.files.len(), self.pending.shards.len()]
    }

    /// A task for [`run_task`](Self::run_task), counted through all rounds.
    pub fn task(&self, index: usize) -> Result<Vec<u8>> {
        let PendingWork { files, shards, .. } = &self.pending;
        let task = if let Some(plan) = &self.plan
            && let Some(file) = files.get(index)
        {
            Task::File(plan.file_task(*file)?)
        } else if let Some(plan) = &self.plan
            && let Some(shard) = shards.get(index - files.len())
        {
            Task::Shard(plan.shard_task(&plan.shards[*shard], &self.options)?)
        } else {
            return Err(Error::out_of_range(format!("the build has no task {index}")));
        };
        rmp_serde::to_vec_named(&(self.stage.location(), self.options.skip_bad, task))
            .map_err(Error::invalid)
    }

    /// Runs a task on any machine that sees the source and the output. It may run twice.
    pub fn run_task(task: &[u8], threads: usize, context: &Context) -> Result<()> {
        let (output, skip_bad, task): (String, bool, Task) = rmp_serde::from_slice(task)
            .map_err(|_| Error::invalid("the task comes from another version of reelset"))?;
        let stage = &Stage::attach(&output, context)?;
        if !stage.scratch().is_dir() {
            let why = "this machine does not see the build's output; \
                       write to a shared disk or an object store";
            return Err(Error::not_found(why).in_file(output));
        }
        let worker = Worker::new(stage, context, skip_bad, threads, ProgressMeter::default());
        match task {
            Task::File(task) => worker.store_file(&task),
            Task::Shard(task) => worker.write_shard(&id_of(&task)?, &task),
        }
    }

    /// Publishes the dataset, unless this run is only a part, and lets go of the folder.
    pub fn finish(mut self) -> Result<BuildReport> {
        let Some(plan) = &self.plan else {
            let note = "an earlier run was interrupted in its last step, which is now complete";
            let report = self.stage.previous().map(BuildReport::of).unwrap_or_default();
            let notes = vec![note.into()];
            return Ok(BuildReport { notes, reused_shards: report.shards, ..report });
        };
        self.check_containers(plan)?;
        let receipts = self.receipts(plan)?;
        self.notes.extend(UncorrectedVideos::notes(receipts.iter().map(|it| &it.uncorrected)));
        let mut report = if self.options.step.is_part() {
            part_report(receipts)
        } else {
            publish(plan, receipts, &self.stage, &self.options)?
        };
        self.notes.append(&mut report.notes);
        let reused_shards = self.pending.share.len() - self.pending.shards.len();
        Ok(BuildReport { notes: self.notes, reused_shards, ..report })
    }

    /// The receipt of each shard of this run's share, all of which must be written by now.
    fn receipts(&self, plan: &Plan) -> Result<Vec<ShardReceipt>> {
        let shards = &plan.shards[self.pending.share.clone()];
        let receipts = try_map(shards, RECEIPT_THREADS, |shard| {
            ShardReceipt::load(&self.stage, &shard.id, self.options.skip_bad)
        })?;
        let receipts: Vec<ShardReceipt> = receipts.into_iter().flatten().collect();
        if receipts.len() < shards.len() {
            return Err(Error::not_found(format!(
                "{} of {} shards are not written; run every part with the same source and options, \
                 or run the build with neither --part nor --finish to write the rest",
                shards.len() - receipts.len(),
                shards.len()
            )));
        }
        Ok(receipts)
    }
}

fn make_plan(
    location: &str,
    stage: &Stage,
    options: &BuildOptions,
    notes: &mut Vec<String>,
) -> Result<Plan> {
    let existing = features_to_extend(stage, options)?;
    let label = existing.as_ref().and_then(|features| features.get("label"));
    let always_label = matches!(label, Some(FeatureType::ClassLabel(_)));
    let request = Request {
        source: location,
        config: options.name.as_deref(),
        revision: None,
        metadata: &options.metadata_for(existing.as_ref()),
        purpose: Purpose::Build { output: &stage.folder(), always_label },
        detail: Detail::Everything,
        context: &options.context,
    };
    let mut source = BuildSource::read(&request, options)?;
    if let Some(metadata) = with_times_as_seconds(request.metadata, &source, options) {
        drop(source);
        source = BuildSource::read(&Request { metadata: &metadata, ..request }, options)?;
    }
    let faults = &source.findings.faults;
    if !options.skip_bad
        && let [first, others @ ..] = faults.as_slice()
    {
        return Err(with_advice(first.clone(), others.len()));
    }
    if source.table.splits.values().all(Vec::is_empty) {
        let first = faults.first().map(SkippedFile::of);
        return Err(nothing_left(first.as_ref()).in_file(redacted(location)));
    }
    notes.append(&mut source.findings.notes);
    if let Some(preset) = &options.preset {
        notes.push(preset_note(preset));
    }
    let schema = BuildSchema::of(&mut source, existing.as_ref(), options, notes)?;
    check_readable(&schema.features, &options.context)?;
    Plan::new(source, schema, stage, options, notes)
}

/// The columns of the dataset that this build appends to, if it does.
fn features_to_extend(stage: &Stage, options: &BuildOptions) -> Result<Option<Features>> {
    if !options.append || stage.previous().is_none() {
        return Ok(None);
    }
    let open = OpenOptions::new().with_context(options.context.clone()).quiet();
    let splits = Dataset::open_splits(stage.location(), &open)?;
    Ok(splits.first().map(|(_, dataset)| dataset.features().clone()))
}

/// The counts of a part, and what it left out.
fn part_report(receipts: Vec<ShardReceipt>) -> BuildReport {
    let mut report = BuildReport::default();
    for receipt in receipts {
        if let Some(shard) = receipt.shard {
            report.shards += 1;
            report.bytes += shard.size;
        }
        report.skipped.extend(receipt.skipped);
    }
    report
}
