//! The threads of one pass.
//!
//! Fetchers take the pass's groups of clips in the order of the [`Schedule`], make their samples,
//! and queue them. They mostly wait for the disk or the network, so there may be many. Decoders take
//! the earliest group in the queue, and decode it into its pending batches. The caller takes the
//! batches in order.
//!
//! One mutex guards the [`Queues`], and each change to them wakes the threads that can now go on. No
//! thread fetches or decodes while it holds the lock. Memory is bounded because decoders take only
//! groups that begin in the next few batches, and each fetcher goes at most one group beyond those.
//!
//! An error travels in place of its sample, so the caller meets it at its batch. So does a panic,
//! as [`ErrorKind::Internal`]. It is caught outside the code that replaces bad rows, and so is
//! never taken for one.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::budget::{Lookahead, REMOTE_FETCHERS};
use super::data::{DecodeGroup, SampleGroup, Sampler};
use super::epoch::Epoch;
use super::pending_batch::{FinishedBatch, PendingBatch};
use super::pixels::ClipPixels;
use super::plan::LoaderPlan;
use super::schedule::{ClipSlot, PassBatches, Schedule};
use super::state::EpochPosition;
use crate::base::{Cancel, Error, ErrorKind, Result, cancellable, catch_bug, lock, riding_out};
use crate::video::DecodeEngine;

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
    epoch: Arc<Epoch>,
    sampler: Arc<dyn Sampler>,
    batches: PassBatches,
    lookahead: Lookahead,
    fetchers: usize,
    cancel: Cancel,
    queues: Mutex<Queues>,
    /// What the fetchers, the decoders and the caller wait on.
    for_fetchers: Condvar,
    for_decoders: Condvar,
    for_caller: Condvar,
}

/// The work in flight. Batches and clips are counted from the start of this pass, not of the epoch.
struct Queues {
    schedule: Schedule,
    busy_fetchers: usize,
    /// The groups that wait for a decoder, by their first slots.
    fetched: BTreeMap<ClipSlot, FetchedGroup>,
    pending_batches: BTreeMap<usize, PendingBatch>,
    next_batch_to_hand_out: usize,
    running_threads: usize,
    timings: DecoderTimings,
}

struct FetchedGroup {
    slots: Vec<ClipSlot>,
    decode: Result<DecodeGroup>,
    /// How many batches ahead of the caller it may be decoded.
    lookahead: usize,
}

/// What a decoder takes from the queues.
struct DecodeJob {
    group: FetchedGroup,
    /// For each slot, where each camera's clip goes.
    pixels: Result<Vec<Vec<ClipPixels>>>,
    began: Instant,
}

impl Pipeline {
    pub(super) fn start(plan: &Arc<LoaderPlan>, start: &EpochPosition) -> Result<Self> {
        let samples = plan.samples_per_rank().div_ceil(start.share.count).max(1);
        let lookahead = plan.budget.lookahead(&plan.options, start.share.count, samples);
        let decoders = lookahead.decoders;
        let fetchers = match plan.options.fetchers {
            Some(fetchers) => fetchers.min(samples),
            None if plan.data.is_remote() => REMOTE_FETCHERS.max(decoders).min(samples),
            None => decoders,
        };

        let epoch = Arc::new(Epoch::new(plan, start));
        let batches = PassBatches::new(&epoch.order, start);
        let queues = Queues {
            schedule: Schedule::new(&epoch.order, &batches, lookahead.pass_samples),
            busy_fetchers: 0,
            fetched: BTreeMap::new(),
            pending_batches: BTreeMap::new(),
            next_batch_to_hand_out: 0,
            running_threads: 0,
            timings: DecoderTimings::default(),
        };
        let shared = Arc::new(SharedPass {
            sampler: plan.data.clone().sampler(epoch.clone(), decoders),
            epoch,
            batches,
            lookahead,
            fetchers,
            cancel: Cancel::new(),
            queues: Mutex::new(queues),
            for_fetchers: Condvar::new(),
            for_decoders: Condvar::new(),
            for_caller: Condvar::new(),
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
            let max_outage = shared.epoch.plan.options.max_outage;
            cancellable(&shared.cancel, || riding_out(max_outage, || work(&shared)));
            lock(&shared.queues).running_threads -= 1;
            shared.for_caller.notify_all();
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
        match shared.for_caller.wait_timeout_while(lock(&shared.queues), timeout, is_busy) {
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
        let mut queues = shared.wait_until(&shared.for_caller, SharedPass::is_next_batch_ready);
        let batch = queues.next_batch_to_hand_out;
        let Some(pending) = queues.pending_batches.remove(&batch) else { return Ok(None) };
        queues.next_batch_to_hand_out += 1;
        shared.announce(queues);
        Ok(Some(pending.finish(&shared.epoch.plan)?))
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
        shared.for_fetchers.notify_all();
        shared.for_decoders.notify_all();
        let has_threads = |queues: &mut Queues| queues.running_threads > 0;
        drop(shared.for_caller.wait_timeout_while(queues, STOP_WAIT, has_threads));
    }
}

impl SharedPass {
    /// Locks the queues once `is_met` holds, or the pass is cancelled.
    fn wait_until(
        &self,
        signal: &Condvar,
        is_met: fn(&Self, &Queues) -> bool,
    ) -> MutexGuard<'_, Queues> {
        let must_wait = |queues: &mut Queues| !is_met(self, queues) && !self.cancel.is_cancelled();
        let waited = signal.wait_while(lock(&self.queues), must_wait);
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    /// Unlocks the queues after a change. A needless wake-up would cost a small sample a few per cent.
    fn announce(&self, queues: MutexGuard<'_, Queues>) {
        let signals = [
            (&self.for_fetchers, self.can_fetch(&queues)),
            (&self.for_decoders, self.can_decode(&queues)),
            (&self.for_caller, self.is_next_batch_ready(&queues)),
        ];
        drop(queues);
        for (signal, can_go_on) in signals {
            if can_go_on {
                signal.notify_all();
            }
        }
    }

    /// Whether the next group is near enough. The end of the schedule counts too.
    fn can_fetch(&self, queues: &Queues) -> bool {
        let far = queues.next_batch_to_hand_out + self.lookahead.batches;
        let far_groups = queues.fetched.range(ClipSlot { batch: far, clip: 0 }..);
        queues.schedule.next_batch().is_none_or(|batch| batch < far)
            || queues.busy_fetchers + far_groups.count() < self.fetchers
    }

    /// Whether a fetched group begins near enough.
    fn can_decode(&self, queues: &Queues) -> bool {
        match queues.fetched.first_key_value() {
            Some((slot, group)) => slot.batch < queues.next_batch_to_hand_out + group.lookahead,
            None => false,
        }
    }

    /// The end of the pass counts as ready too.
    fn is_next_batch_ready(&self, queues: &Queues) -> bool {
        let batch = queues.next_batch_to_hand_out;
        batch >= self.batches.count
            || queues.pending_batches.get(&batch).is_some_and(PendingBatch::is_ready)
    }

    fn run_fetcher(&self) {
        let order = &self.epoch.order;
        while let Some(slots) = self.next_group_to_fetch() {
            let mut indices = Vec::with_capacity(slots.len());
            for slot in &slots {
                indices.push(self.batches.local_indices(order, slot.batch).start + slot.clip);
            }
            let groups = catch_bug(|| Ok(self.sampler.clone().fetch_groups(&indices)));
            let groups =
                groups.unwrap_or_else(|bug| vec![SampleGroup::failed(0..slots.len(), bug)]);

            let mut queues = lock(&self.queues);
            queues.busy_fetchers -= 1;
            for SampleGroup { positions, decode, is_large } in groups {
                let slots = Vec::from_iter(positions.into_iter().map(|position| slots[position]));
                let Lookahead { batches, batches_of_large_clips, .. } = self.lookahead;
                let lookahead = if is_large { batches_of_large_clips } else { batches };
                queues.fetched.insert(slots[0], FetchedGroup { slots, decode, lookahead });
            }
            self.announce(queues);
        }
    }

    /// Waits until the next group is near enough, and claims it. It gives `None` when all is done.
    fn next_group_to_fetch(&self) -> Option<Vec<ClipSlot>> {
        let mut queues = self.wait_until(&self.for_fetchers, Self::can_fetch);
        if self.cancel.is_cancelled() {
            return None;
        }
        let slots = queues.schedule.claim(&self.epoch.order, &self.batches)?;
        queues.busy_fetchers += 1;
        Some(slots)
    }

    fn run_decoder(&self) {
        let mut engines = self.new_engines();
        while let Some(DecodeJob { group, pixels, began }) = self.next_decode_job() {
            let decode = || Ok(group.decode?(pixels?, &mut engines));
            let outcomes = catch_bug(decode).unwrap_or_else(|error| vec![Err(error)]);
            if matches!(outcomes.last(), Some(Err(error)) if error.kind() == ErrorKind::Internal) {
                // A panic may have left an engine in a state that would make good rows look bad.
                engines = self.new_engines();
            }

            let mut queues = lock(&self.queues);
            queues.timings.decoding += began.elapsed();
            // The slots after an error get no outcome, since the pass ends before they are due.
            for (slot, outcome) in group.slots.into_iter().zip(outcomes) {
                // The batch is gone if the caller has taken the error of an earlier clip.
                if let Some(pending) = queues.pending_batches.get_mut(&slot.batch) {
                    pending.put(slot.clip, outcome);
                }
            }
            self.announce(queues);
        }
    }

    /// One for each camera, since the videos of one camera can usually share a decoder.
    fn new_engines(&self) -> Vec<DecodeEngine> {
        let cameras = self.epoch.plan.cameras(0).iter();
        cameras.map(|_| DecodeEngine::stopped_by(self.cancel.clone())).collect()
    }

    /// Waits for a group that begins near enough. It gives `None` once the pass is cancelled.
    fn next_decode_job(&self) -> Option<DecodeJob> {
        let waiting_since = Instant::now();
        let mut queues = self.wait_until(&self.for_decoders, Self::can_decode);
        if self.cancel.is_cancelled() {
            return None;
        }
        let (_, group) = queues.fetched.pop_first()?;
        queues.timings.starved += waiting_since.elapsed();

        let began = Instant::now();
        let pixels = group.slots.iter().map(|slot| self.take_pixels(&mut queues, *slot)).collect();
        Some(DecodeJob { group, pixels, began })
    }

    /// A slot's part of its batch, which is made when its first slot is decoded.
    fn take_pixels(&self, queues: &mut Queues, slot: ClipSlot) -> Result<Vec<ClipPixels>> {
        let Epoch { plan, order, .. } = &*self.epoch;
        let new_batch = || {
            let indices = self.batches.local_indices(order, slot.batch);
            PendingBatch::new(plan, order.place(indices.start).bucket, indices.len())
        };
        queues.pending_batches.entry(slot.batch).or_insert_with(new_batch).take_parts(slot.clip)
    }
}
