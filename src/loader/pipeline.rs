//! The threads of one pass: fetchers open rows in order, and decoders write them into their batches.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::batch::Batch;
use super::pending_batch::{PendingBatch, Replaced};
use super::plan::LoaderPlan;
use super::sample::{ClipSample, SampleReader};
use super::state::Position;
use crate::base::{Cancel, Error, Result, cancellable, catch_bug, cores, lock};
use crate::video::DecodeEngine;

const REMOTE_FETCHERS: usize = 16;
/// How long dropping waits for the threads. One that is indexing a long video ends a little later.
const STOP_WAIT: Duration = Duration::from_millis(250);

/// Where the decoding threads' time went, summed over them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timings {
    pub(crate) decoding: Duration,
    /// With room for a clip, but none fetched.
    pub(crate) starved: Duration,
}

/// A batch by its turn in this pass, and a clip's place in it.
type Slot = (usize, usize);

#[derive(Default)]
struct State {
    /// Counts clips over the whole pass.
    next_to_fetch: usize,
    fetched: BTreeMap<Slot, Result<ClipSample>>,
    assemblies: BTreeMap<usize, PendingBatch>,
    handed_out: usize,
    living_threads: usize,
    timings: Timings,
}

struct Shared {
    maker: SampleReader,
    from: Position,
    turns: usize,
    prefetch: usize,
    fetchers: usize,
    cancel: Cancel,
    state: Mutex<State>,
    changed: Condvar,
}

pub(super) struct Pipeline {
    shared: Arc<Shared>,
    process: u32,
}

impl Pipeline {
    pub(super) fn start(recipe: &Arc<LoaderPlan>, from: Position) -> Result<Self> {
        let (options, maker) = (&recipe.options, SampleReader::new(recipe, from.epoch));
        let clips = recipe.items().max(1);
        let threads = options
            .threads
            .filter(|threads| *threads > 0)
            .unwrap_or(cores().div_ceil(from.share.count))
            .min(clips);
        let fetchers = options.fetchers.unwrap_or_else(|| {
            if recipe.is_remote() { REMOTE_FETCHERS.max(threads) } else { threads }
        });
        let shared = Arc::new(Shared {
            turns: maker.order.batches().saturating_sub(from.next_batch).div_ceil(from.share.count),
            prefetch: options.prefetch.unwrap_or(threads.div_ceil(options.settings.batch_size) + 1),
            fetchers: fetchers.min(clips),
            maker,
            from,
            cancel: Cancel::new(),
            state: Mutex::default(),
            changed: Condvar::new(),
        });
        let pipeline = Self { shared, process: std::process::id() };
        (0..pipeline.shared.fetchers)
            .try_for_each(|_| pipeline.spawn("reelset-fetch", Shared::fetch_all))?;
        (0..threads).try_for_each(|_| pipeline.spawn("reelset-decode", Shared::decode_all))?;
        Ok(pipeline)
    }

    fn spawn(&self, name: &str, work: fn(&Shared)) -> Result<()> {
        let shared = self.shared.clone();
        let mut state = lock(&self.shared.state);
        std::thread::Builder::new().name(name.into()).spawn(move || {
            cancellable(&shared.cancel, || work(&shared));
            lock(&shared.state).living_threads -= 1;
            shared.changed.notify_all();
        })?;
        state.living_threads += 1;
        Ok(())
    }

    fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    /// Whether the next batch is ready, after waiting at most this long.
    pub(super) fn wait(&self, most: Duration) -> bool {
        let shared = &self.shared;
        let busy = |state: &mut State| !shared.is_ready(state);
        self.is_inherited()
            || !shared
                .changed
                .wait_timeout_while(lock(&shared.state), most, busy)
                .is_ok_and(|(_, wait)| wait.timed_out())
    }

    pub(super) fn next(&self) -> Result<Option<(Batch, Replaced)>> {
        if self.is_inherited() {
            return Err(Error::invalid(
                "this pass began before a fork; iterate over the loader anew",
            ));
        }
        let mut state = self.shared.wait_until(|state| self.shared.is_ready(state));
        let turn = state.handed_out;
        let Some(assembly) = state.assemblies.remove(&turn) else { return Ok(None) };
        state.handed_out += 1;
        drop(state);
        self.shared.changed.notify_all();
        assembly.finish(&self.shared.maker.recipe).map(Some)
    }

    pub(super) fn timings(&self) -> Timings {
        lock(&self.shared.state).timings
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        if self.is_inherited() {
            // Its threads are gone, and may have left anything locked.
            return std::mem::forget(self.shared.clone());
        }
        let state = lock(&self.shared.state);
        self.shared.cancel.cancel();
        self.shared.changed.notify_all();
        drop(
            self.shared
                .changed
                .wait_timeout_while(state, STOP_WAIT, |state| state.living_threads > 0),
        );
    }
}

impl Shared {
    fn wait_until(&self, done: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waits = |state: &mut State| !done(state) && !self.cancel.is_cancelled();
        self.changed.wait_while(lock(&self.state), waits).unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the next batch is whole, or sure of its first error.
    fn is_ready(&self, state: &State) -> bool {
        let settled = |assembly: &PendingBatch| {
            !matches!(
                assembly.examples.iter().find(|example| !matches!(example, Some(Ok(_)))),
                Some(None)
            )
        };
        state.handed_out >= self.turns
            || state.assemblies.get(&state.handed_out).is_some_and(settled)
    }

    fn places(&self, turn: usize) -> std::ops::Range<usize> {
        self.maker.order.places(self.from.next_batch + turn * self.from.share.count)
    }

    fn fetch_all(&self) {
        let batch_size = self.maker.recipe.options.settings.batch_size;
        loop {
            let mut state = self.wait_until(|state| {
                state.next_to_fetch
                    < (state.handed_out + self.prefetch) * batch_size + self.fetchers
            });
            let (turn, clip) = (state.next_to_fetch / batch_size, state.next_to_fetch % batch_size);
            if self.cancel.is_cancelled() || turn >= self.turns || clip >= self.places(turn).len() {
                return;
            }
            state.next_to_fetch += 1;
            drop(state);
            let example =
                catch_bug(|| self.maker.fetch(self.places(turn).start + clip, Vec::new()));
            lock(&self.state).fetched.insert((turn, clip), example);
            self.changed.notify_all();
        }
    }

    fn decode_all(&self) {
        let mut engine = DecodeEngine::stopped_by(self.cancel.clone());
        loop {
            let has_room = |state: &State, turn: usize| turn < state.handed_out + self.prefetch;
            let began = Instant::now();
            let mut state = self.wait_until(|state| {
                state.fetched.first_key_value().is_some_and(|((turn, _), _)| has_room(state, *turn))
            });
            let Some(((turn, clip), example)) =
                state.fetched.pop_first().filter(|_| !self.cancel.is_cancelled())
            else {
                return;
            };
            state.timings.starved += began.elapsed();
            let began = Instant::now();
            let len = self.places(turn).len();
            let assembly = state
                .assemblies
                .entry(turn)
                .or_insert_with(|| PendingBatch::new(&self.maker.recipe, len));
            let mut parts = std::mem::take(&mut assembly.parts[clip]);
            let refused = assembly.examples[clip].take();
            drop(state);

            let example = refused.unwrap_or_else(|| {
                catch_bug(|| self.maker.decode(example?, &mut engine, &mut parts))
            });
            let mut state = lock(&self.state);
            state.timings.decoding += began.elapsed();
            if let Some(assembly) = state.assemblies.get_mut(&turn) {
                (assembly.parts[clip], assembly.examples[clip]) = (parts, Some(example));
            }
            self.changed.notify_all();
        }
    }
}
