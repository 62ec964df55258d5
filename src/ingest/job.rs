//! One run of a build: plan, write what is missing, publish.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::job_id::job_id;
use super::options::{BuildOptions, Step};
use super::plan::{Plan, PlannedShard};
use super::progress::Meter;
use super::publish::{nothing_left, publish};
use super::report::{BuildReport, SkippedFile, losses, with_advice};
use super::schema::{Schema, metadata_options};
use super::source::Discovery;
use super::task::{FileReceipt, FileTask, Receipt, ShardReceipt, Task, id_of};
use super::worker::Worker;
use crate::base::{Error, Result, cores, try_map};
use crate::blob::redacted;
use crate::dataset::{Dataset, OpenOptions};
use crate::feature::FeatureType;
use crate::storage::{AtomicFile, Context};
use crate::write::Stage;

/// Copying needs few threads to fill a disk, and each upload holds its parts in memory.
const MAX_COPIES: usize = 8;
const MAX_UPLOADS: usize = 4;

/// A planned build that holds its output folder, for schedulers that run its tasks elsewhere.
pub struct Build {
    options: BuildOptions,
    stage: Stage,
    /// `None` if entering the stage completed this same build.
    plan: Option<Plan>,
    notes: Vec<String>,
    /// The files beside the shards that are still to be stored. Shards need them, so they go first.
    files: Vec<FileTask>,
    /// Places among the plan's shards: this run's share, and those of it that are still to be written.
    share: std::ops::Range<usize>,
    missing: Vec<usize>,
}

impl Build {
    /// Takes the output folder, reads the source and finds what is left to do.
    pub fn start(source: &str, output: &str, options: &BuildOptions) -> Result<Self> {
        options.check()?;
        let context = &options.context;
        let job = Some(job_id(source, options)?);
        let is_part = matches!(options.step, Step::Part { .. });
        let stage = Stage::enter(output, options.existing(), job, !is_part, context)?;
        let (options, notes, files, missing) =
            (options.clone(), Vec::new(), Vec::new(), Vec::new());
        let mut build = Self { options, stage, plan: None, notes, files, share: 0..0, missing };
        if !build.stage.is_published() {
            let plan = build.plan(source)?;
            build.find_work(&plan)?;
            build.plan = Some(plan);
        }
        Ok(build)
    }

    fn plan(&mut self, location: &str) -> Result<Plan> {
        let Self { options, stage, notes, .. } = self;
        let existing = (options.append && stage.previous().is_some()).then(|| {
            let open = OpenOptions::new().with_context(options.context.clone());
            let splits = Dataset::open_splits(stage.location(), &open)?;
            Ok::<_, Error>(splits.first().map(|(_, split)| split.features().clone()))
        });
        let existing = existing.transpose()?.flatten();
        let label = existing.as_ref().and_then(|features| features.get("label"));
        let discovery = Discovery {
            location,
            options,
            metadata: &metadata_options(options, existing.as_ref()),
            always_label: matches!(label, Some(FeatureType::ClassLabel(_))),
            output: &stage.folder(),
        };
        let mut source = discovery.read()?;
        let faults = &source.findings.faults;
        if let Some(first) = faults.first().filter(|_| !options.skip_bad) {
            return Err(with_advice(first.clone(), faults.len() - 1));
        }
        if source.sheet.splits.values().all(Vec::is_empty) {
            let skipped: Vec<_> = faults.iter().take(1).map(SkippedFile::of).collect();
            return Err(nothing_left(&skipped).in_file(redacted(location)));
        }
        notes.append(&mut source.findings.notes);
        notes.extend(options.preset.as_ref().map(losses));
        let schema = Schema::of(&mut source, existing.as_ref(), options, notes)?;
        Plan::new(source, schema, stage, options, notes)
    }

    fn find_work(&mut self, plan: &Plan) -> Result<()> {
        let (stage, options, total) = (&self.stage, &self.options, plan.shards.len());
        self.share = match options.step {
            Step::Part { index, count } => {
                let edge = |part: usize| (total as u128 * part as u128 / count as u128) as usize;
                edge(index % count)..edge(index % count + 1)
            }
            _ => 0..total,
        };
        let staged = stage.staged_sizes()?;
        let is_begun =
            |id: &str| staged.contains_key(id) || staged.contains_key(&format!("{id}.json"));
        let mut wanted: HashSet<String> =
            plan.shards.iter().map(|shard| shard.id.clone()).collect();
        let done = try_map(self.share.clone(), MAX_COPIES, |place| {
            let id = &plan.shards[place].id;
            Ok(is_begun(id) && self.receipt(id)?.is_some())
        })?;
        self.missing = self
            .share
            .clone()
            .zip(done)
            .filter(|(_, done)| !done)
            .map(|(place, _)| place)
            .collect();
        let shards = &plan.shards[self.share.clone()];
        for file in shards.iter().flat_map(|shard| &shard.beside).collect::<IndexSet<_>>() {
            let Some(task) = plan.file_task(*file, stage, options)? else { continue };
            let id = id_of(&task)?;
            if !is_begun(&id) || FileReceipt::load(stage, &id, options.skip_bad)?.is_none() {
                self.files.push(task);
            }
            wanted.insert(id);
        }
        if let (Step::Whole, Some(root)) = (options.step, stage.folder().local_path()) {
            // Work for another plan may be a day's, and this command a typing mistake. So it stays
            // until this one is published, unless its room is needed.
            let is_stale =
                |name: &str| !wanted.contains(name.strip_suffix(".json").unwrap_or(name));
            let free = rustix::fs::statvfs(root)
                .map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
            let is_short = free < self.work(plan).1.saturating_mul(2);
            stage.discard(|name| AtomicFile::is_partial(name) || is_short && is_stale(name))?;
            if staged.keys().any(|name| name.ends_with(".json") && is_stale(name)) {
                self.notes.push("the source or the options changed since an unfinished run; the shards that this affects are written anew".into());
            }
        }
        Ok(())
    }

    fn receipt(&self, id: &str) -> Result<Option<ShardReceipt>> {
        ShardReceipt::load(&self.stage, id, self.options.skip_bad)
    }

    /// The files that are still to be taken in, and their bytes.
    fn work(&self, plan: &Plan) -> (u64, u64) {
        let shards = self.missing.iter().map(|place| plan.shards[*place].work);
        let all = shards.chain(self.files.iter().map(|task| (1, task.input.size)));
        all.fold((0, 0), |sum, work| (sum.0 + work.0, sum.1 + work.1))
    }

    /// Runs the remaining tasks in this process.
    pub(super) fn write(&self) -> Result<()> {
        let Self { options, stage, plan: Some(plan), .. } = self else { return Ok(()) };
        let threads = options.threads.unwrap_or(match () {
            () if options.preset.is_some() => cores(),
            () if plan.source.is_remote => MAX_COPIES,
            () => cores().clamp(2, MAX_COPIES),
        });
        let writers = if stage.folder().is_remote() { MAX_UPLOADS } else { MAX_COPIES };
        let writers = options.threads.unwrap_or(writers.min(threads));
        let (files, bytes) = self.work(plan);
        let meter = Meter::new(files, bytes, options.watcher.clone());
        let worker = Worker::new(stage, &options.context, options.skip_bad, threads, meter);
        let file_threads = if options.preset.is_some() { threads } else { writers };
        try_map(&self.files, file_threads, |task| worker.store_file(task))?;
        let write =
            |shard: &PlannedShard| worker.write_shard(&plan.shard_task(shard, stage, options)?);
        try_map(&self.missing, writers, |place| write(&plan.shards[*place])).map(drop)
    }

    /// How many tasks there are in each round. A round starts when the one before it has ended.
    pub fn rounds(&self) -> [usize; 2] {
        [self.files.len(), self.missing.len()]
    }

    /// A task for [`run_task`](Self::run_task), counted through all rounds.
    pub fn task(&self, index: usize) -> Result<Vec<u8>> {
        let shard = index.checked_sub(self.files.len()).and_then(|place| self.missing.get(place));
        let task = match (self.files.get(index), shard.zip(self.plan.as_ref())) {
            (Some(file), _) => Task::File(file.clone()),
            (_, Some((place, plan))) => {
                Task::Shard(plan.shard_task(&plan.shards[*place], &self.stage, &self.options)?)
            }
            _ => return Err(Error::out_of_range(format!("the build has no task {index}"))),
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
            let why = "this machine does not see the build's output; write to a shared disk or an object store";
            return Err(Error::not_found(why).in_file(output));
        }
        let worker = Worker::new(stage, context, skip_bad, threads, Meter::default());
        match task {
            Task::File(task) => worker.store_file(&task),
            Task::Shard(task) => worker.write_shard(&task),
        }
    }

    /// Publishes the dataset, unless this run is only a part, and lets go of the folder.
    pub fn finish(mut self) -> Result<BuildReport> {
        let Some(plan) = &self.plan else {
            let notes = vec![
                "an earlier run was interrupted in its last step, which is now complete".into(),
            ];
            let report = self.stage.previous().map(BuildReport::of).unwrap_or_default();
            return Ok(BuildReport { notes, reused_shards: report.shards, ..report });
        };
        let receipts =
            try_map(&plan.shards[self.share.clone()], MAX_COPIES, |shard| self.receipt(&shard.id))?;
        let absent = receipts.iter().filter(|receipt| receipt.is_none()).count();
        if absent > 0 {
            return Err(Error::not_found(format!(
                "{absent} of {} shards are not written; run every part with the same source and options, \
                 or run the build with neither --part nor --finish to write the rest",
                receipts.len()
            )));
        }
        let receipts: Vec<ShardReceipt> = receipts.into_iter().flatten().collect();
        let reused_shards = self.share.len() - self.missing.len();
        let mut report = if let Step::Part { .. } = self.options.step {
            let shards = || receipts.iter().filter_map(|receipt| receipt.shard.as_ref());
            let (shards, bytes) = (shards().count(), shards().map(|shard| shard.size).sum());
            let skipped = receipts.into_iter().flat_map(|receipt| receipt.skipped).collect();
            BuildReport { shards, bytes, skipped, ..BuildReport::default() }
        } else {
            publish(plan, receipts, &self.stage, &self.options)?
        };
        self.notes.append(&mut report.notes);
        Ok(BuildReport { notes: self.notes, reused_shards, ..report })
    }
}
