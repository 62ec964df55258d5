//! The threads of one pass.
//!
//! Fetchers take the pass's clips in order, make the sample of each, and queue it. They mostly wait
//! for the disk or the network, so there may be many. Decoders take the earliest sample in the
//! queue, and decode it into its pending batch. The caller takes the batches in order.
//!
//! One mutex guards the [`Queues`], and one condition variable announces every change to them. No
//! thread fetches or decodes while it holds the lock. Memory is bounded because decoders work only
//! on the next `prefetch` batches, and each fetcher goes at most one clip beyond those.
//!
//! An error travels in place of its sample, so the caller meets it at its batch. So does a panic,
//! as [`ErrorKind::Internal`]. It is caught outside the code that replaces bad rows, and so is
//! never taken for one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::pending_batch::{DecodedSample, FinishedBatch, PendingBatch};
use super::plan::LoaderPlan;
use super::sample::{ClipSample, SampleReader};
use super::state::EpochPosition;
use crate::base::{Cancel, Error, ErrorKind, Result, cancellable, catch_bug, cores, lock};
use crate::media::FrameBuffer;
use crate::video::DecodeEngine;

const REMOTE_FETCHERS: usize = 16;
/// How long dropping waits for the threads. One that is indexing a long video ends a little later.
const STOP_WAIT: Duration = Duration::from_millis(250);

/// Where the decoding threads' time went, summed over them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DecoderTimings {
    pub(crate) decoding: Duration,
    /// The time spent waiting for a sample to decode.
    pub(crate) starved: Duration,
}

/// The caller's handle on the threads. Dropping it stops them.
pub(super) struct Pipeline {
    shared: Arc<SharedPass>,
    /// The id of the process that has the threads.
    process: u32,
}

/// What the caller and all threads of a pass share.
struct SharedPass {
    reader: SampleReader,
    start: EpochPosition,
    /// The number of batches in this pass.
    batch_count: usize,
    prefetch: usize,
    fetchers: usize,
    cancel: Cancel,
    queues: Mutex<Queues>,
    changed: Condvar,
}

/// The work in flight. Batches and clips are counted from the start of this pass, not of the epoch.
#[derive(Default)]
struct Queues {
    next_clip_to_fetch: usize,
    /// The samples that wait for a decoder.
    fetched: BTreeMap<ClipSlot, Result<ClipSample>>,
    pending_batches: BTreeMap<usize, PendingBatch>,
    next_batch_to_hand_out: usize,
    running_threads: usize,
    timings: DecoderTimings,
}

/// A batch of this pass, and a clip's index in it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ClipSlot {
    batch: usize,
    clip: usize,
}

/// What a decoder takes from the queues.
struct DecodeJob {
    slot: ClipSlot,
    sample: Result<ClipSample>,
    parts: Result<Vec<FrameBuffer>>,
    began: Instant,
}

impl Pipeline {
    pub(super) fn start(plan: &Arc<LoaderPlan>, start: EpochPosition) -> Result<Self> {
        let options = &plan.options;
        let workers = start.share.count;
        let max_threads = plan.item_count().max(1);
        // The workers of one rank share its cores.
        let decoders = options.threads.unwrap_or(cores().div_ceil(workers)).min(max_threads);
        let fetchers = match options.fetchers {
            Some(fetchers) => fetchers.min(max_threads),
            None if plan.is_remote() => REMOTE_FETCHERS.max(decoders).min(max_threads),
            None => decoders,
        };
        // That is a clip for each decoder, and one batch more.
        let default_prefetch = decoders.div_ceil(plan.settings().batch_size) + 1;

        let reader = SampleReader::new(plan, start.epoch);
        let batches_left = reader.order.batch_count().saturating_sub(start.next_batch);
        let shared = Arc::new(SharedPass {
            reader,
            start,
            batch_count: batches_left.div_ceil(workers),
            prefetch: options.prefetch.unwrap_or(default_prefetch),
            fetchers,
            cancel: Cancel::new(),
            queues: Mutex::default(),
            changed: Condvar::new(),
        });
        let pipeline = Self { shared, process: std::process::id() };
        for _ in 0..fetchers {
            pipeline.spawn("reelset-fetch", SharedPass::run_fetcher)?;
        }
        for _ in 0..decoders {
            pipeline.spawn("reelset-decode", SharedPass::run_decoder)?;
        }
        Ok(pipeline)
    }

    fn spawn(&self, name: &str, work: fn(&SharedPass)) -> Result<()> {
        let shared = self.shared.clone();
        // The lock keeps the thread from counting itself out before it is counted in.
        let mut queues = lock(&self.shared.queues);
        std::thread::Builder::new().name(name.into()).spawn(move || {
            cancellable(&shared.cancel, || work(&shared));
            lock(&shared.queues).running_threads -= 1;
            shared.changed.notify_all();
        })?;
        queues.running_threads += 1;
        Ok(())
    }

    /// Whether this is a forked child's copy, which has no threads.
    pub(super) fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    /// Waits at most this long, and says whether [`next_batch`](Self::next_batch) would return at
    /// once.
    pub(super) fn wait(&self, timeout: Duration) -> bool {
        if self.is_inherited() {
            return true;
        }
        let shared = &self.shared;
        let is_busy = |queues: &mut Queues| !shared.is_next_batch_ready(queues);
        match shared.changed.wait_timeout_while(lock(&shared.queues), timeout, is_busy) {
            Ok((_, wait)) => !wait.timed_out(),
            Err(_) => true,
        }
    }

    /// Waits for the next batch. It gives `None` at the end of the pass.
    pub(super) fn next_batch(&self) -> Result<Option<FinishedBatch>> {
        if self.is_inherited() {
            return Err(Error::invalid(
                "this pass began before a fork; iterate over the loader anew",
            ));
        }
        let shared = &self.shared;
        let mut queues = shared.wait_until(|queues| shared.is_next_batch_ready(queues));
        let batch = queues.next_batch_to_hand_out;
        let Some(pending) = queues.pending_batches.remove(&batch) else { return Ok(None) };
        queues.next_batch_to_hand_out += 1;
        drop(queues);
        shared.changed.notify_all();
        Ok(Some(pending.finish(&shared.reader.plan)?))
    }

    pub(super) fn timings(&self) -> DecoderTimings {
        lock(&self.shared.queues).timings
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let shared = &self.shared;
        if self.is_inherited() {
            // The parent's threads may have left anything locked, so nothing is touched or freed.
            std::mem::forget(shared.clone());
            return;
        }
        // Under the lock, no thread is between its look at the flag and its wait.
        let queues = lock(&shared.queues);
        shared.cancel.cancel();
        shared.changed.notify_all();
        let has_threads = |queues: &mut Queues| queues.running_threads > 0;
        drop(shared.changed.wait_timeout_while(queues, STOP_WAIT, has_threads));
    }
}

impl SharedPass {
    /// Locks the queues once `is_met` holds, or the pass is cancelled.
    fn wait_until(&self, is_met: impl Fn(&Queues) -> bool) -> MutexGuard<'_, Queues> {
        let must_wait = |queues: &mut Queues| !is_met(queues) && !self.cancel.is_cancelled();
        let waited = self.changed.wait_while(lock(&self.queues), must_wait);
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    /// The end of the pass counts as ready too.
    fn is_next_batch_ready(&self, queues: &Queues) -> bool {
        let batch = queues.next_batch_to_hand_out;
        batch >= self.batch_count
            || queues.pending_batches.get(&batch).is_some_and(PendingBatch::is_ready)
    }

    /// The first batch that is too far ahead to be decoded.
    fn prefetch_end(&self, queues: &Queues) -> usize {
        queues.next_batch_to_hand_out + self.prefetch
    }

    /// The indices in the epoch's order that make up a batch of this pass.
    fn local_indices(&self, batch: usize) -> Range<usize> {
        self.reader.order.local_indices(self.start.next_batch + batch * self.start.share.count)
    }

    fn run_fetcher(&self) {
        while let Some(slot) = self.next_slot_to_fetch() {
            let local_index = self.local_indices(slot.batch).start + slot.clip;
            let sample = catch_bug(|| self.reader.fetch(local_index));
            lock(&self.queues).fetched.insert(slot, sample);
            self.changed.notify_all();
        }
    }

    /// Waits until the next clip is near enough, and claims it. It gives `None` when all is done.
    fn next_slot_to_fetch(&self) -> Option<ClipSlot> {
        let batch_size = self.reader.plan.settings().batch_size;
        let mut queues = self.wait_until(|queues| {
            queues.next_clip_to_fetch < self.prefetch_end(queues) * batch_size + self.fetchers
        });
        let batch = queues.next_clip_to_fetch / batch_size;
        let clip = queues.next_clip_to_fetch % batch_size;
        // Only the last batch can be short, so a clip past the end of its batch ends the pass.
        let is_past_end = batch >= self.batch_count || clip >= self.local_indices(batch).len();
        if is_past_end || self.cancel.is_cancelled() {
            return None;
        }
        queues.next_clip_to_fetch += 1;
        Some(ClipSlot { batch, clip })
    }

    fn run_decoder(&self) {
        let mut engine = DecodeEngine::stopped_by(self.cancel.clone());
        while let Some(job) = self.next_decode_job() {
            let outcome = catch_bug(|| {
                let mut parts = job.parts?;
                let sample = self.reader.decode(job.sample?, &mut engine, &mut parts)?;
                Ok(DecodedSample { sample, parts })
            });
            if let Err(error) = &outcome
                && error.kind() == ErrorKind::Internal
            {
                // A panic may have left the engine in a state that would make good rows look bad.
                engine = DecodeEngine::stopped_by(self.cancel.clone());
            }

            let mut queues = lock(&self.queues);
            queues.timings.decoding += job.began.elapsed();
            // The batch is gone if the caller has taken the error of an earlier clip.
            if let Some(pending) = queues.pending_batches.get_mut(&job.slot.batch) {
                pending.put(job.slot.clip, outcome);
            }
            self.changed.notify_all();
        }
    }

    /// Waits for a sample whose batch is near enough. It gives `None` once the pass is cancelled.
    fn next_decode_job(&self) -> Option<DecodeJob> {
        let waiting_since = Instant::now();
        let mut queues = self.wait_until(|queues| match queues.fetched.first_key_value() {
            Some((slot, _)) => slot.batch < self.prefetch_end(queues),
            None => false,
        });
        if self.cancel.is_cancelled() {
            return None;
        }
        let (slot, sample) = queues.fetched.pop_first()?;
        queues.timings.starved += waiting_since.elapsed();

        let began = Instant::now();
        let new_batch =
            || PendingBatch::new(&self.reader.plan, self.local_indices(slot.batch).len());
        let pending = queues.pending_batches.entry(slot.batch).or_insert_with(new_batch);
        Some(DecodeJob { slot, sample, parts: pending.take_parts(slot.clip), began })
    }
}
