//! Decoding the GOPs of a batch on several threads, the caller's among them.
//!
//! Each thread takes the next GOP from a queue, and each GOP has a flag that stops it. Damage stops
//! the GOPs that come later in the queue, so the frame that the error names does not depend on which
//! thread is faster. Any other failure stops them all. Only the caller's thread can see Ctrl-C, so
//! it keeps looking while it waits for the others.

use std::cmp::Reverse;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use super::plan::{self, Ending, LostFrame};
use super::session::PacketSource;
use super::worker::{GopJob, Worker};
use super::{DecodeEngine, DecodeRequest, Target, Verdict};
use crate::base::{Cancel, ErrorKind, Result, lock, max_outage, riding_out};
use crate::media::Preloaded;

const CANCEL_POLL: Duration = Duration::from_millis(50);

/// A GOP's place in the queue, and what came of it.
type Outcome = (usize, Result<Verdict>);

impl DecodeEngine {
    /// As [`decode`](Self::decode), for the frames of several indexes of one stream, each of which
    /// holds its packets in memory.
    pub(in crate::video) fn decode_each(
        &mut self,
        batches: &mut [(DecodeRequest, Vec<Target>)],
    ) -> Result<Verdict> {
        if let [(request, targets)] = batches {
            return self.decode(request, targets, Preloaded::new());
        }
        let preloaded = &Preloaded::new();
        let mut plans = Vec::with_capacity(batches.len());
        for (request, targets) in batches.iter() {
            let DecodeRequest { container, track, cancel, .. } = *request;
            let gops = plan::group_by_gop(track, targets.iter().map(|target| target.frame))
                .map_err(|LostFrame(frame)| request.damaged_frame(frame, "its data is missing"))?;
            plans.push((
                PacketSource { container, track, preloaded, cancel, stop: &self.cancel },
                gops,
            ));
        }
        let mut jobs = Vec::new();
        for ((request, targets), (source, gops)) in batches.iter_mut().zip(&plans) {
            let mut targets = &mut targets[..];
            for gop in gops {
                let targets = targets.split_off_mut(..gop.packets.len()).unwrap_or_default();
                jobs.push(GopJob { request, source, gop, targets });
            }
        }
        let Some(&DecodeRequest { threads, cancel, .. }) = jobs.first().map(|job| job.request)
        else {
            return Ok(Verdict::Confirmed);
        };
        decode_side_by_side(&mut self.pool, jobs, threads, cancel)
    }
}

/// `workers` are kept for the next batch, and grow to one for each thread.
pub(super) fn decode_side_by_side(
    workers: &mut Vec<Worker>,
    mut jobs: Vec<GopJob>,
    threads: usize,
    cancel: &Cancel,
) -> Result<Verdict> {
    // The longest go first, so that no thread is left alone with one at the end.
    jobs.sort_by_key(|job| Reverse(job.gop.last_packet - job.gop.entry));
    let threads = threads.min(jobs.len());
    workers.resize_with(threads.max(workers.len()), Worker::default);
    let (own_worker, other_workers) = workers[..threads].split_at_mut(1);

    let stops: Vec<Cancel> = jobs.iter().map(|_| Cancel::new()).collect();
    let queue = Mutex::new(jobs.into_iter().enumerate());
    let work = &|worker: &mut Worker, outcomes: Sender<Outcome>| {
        loop {
            let Some((index, job)) = lock(&queue).next() else { break };
            if stops[index].is_cancelled() {
                break;
            }
            let GopJob { request, source, gop, targets } = job;
            let source = &source.stopped_by(&stops[index]);
            let outcome = worker.decode(GopJob { request, source, gop, targets }, Ending::Drain, 1);
            if let Err(error) = &outcome {
                stop(if error.is_about_the_data() { &stops[index..] } else { &stops[..] });
            }
            if outcomes.send((index, outcome)).is_err() {
                break;
            }
        }
    };

    std::thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        for worker in other_workers {
            let sender = sender.clone();
            let max_outage = Some(max_outage());
            let work = move || riding_out(max_outage, || work(worker, sender));
            // If the system refuses a thread, the others do its share.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work(&mut own_worker[0], sender);
        let mut outcomes = Vec::new();
        loop {
            match receiver.recv_timeout(CANCEL_POLL) {
                Ok(outcome) => outcomes.push(outcome),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return verdict_of(outcomes),
            }
            cancel.check().inspect_err(|_| stop(&stops))?;
        }
    })
}

fn stop(flags: &[Cancel]) {
    for flag in flags {
        flag.cancel();
    }
}

/// The worst verdict, or else the earliest error. A GOP that was only stopped comes last.
fn verdict_of(mut outcomes: Vec<Outcome>) -> Result<Verdict> {
    outcomes.sort_by_key(|(index, outcome)| {
        (matches!(outcome, Err(error) if error.kind() == ErrorKind::Cancelled), *index)
    });
    let mut verdict = Verdict::Confirmed;
    for (_, outcome) in outcomes {
        verdict = verdict.max(outcome?);
    }
    Ok(verdict)
}
