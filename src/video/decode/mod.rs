//! From wanted frames to pixels: a plan of GOPs, decoded in turn or side by side.

mod plan;
mod session;

use std::sync::{Arc, Mutex};

pub(crate) use plan::AccessPattern;
use plan::{Ending, GopRead};
use session::{Fault, Input, Session, Start};

use super::convert::{Converter, Orientation, OutputSpec};
use super::index::Track;
use crate::base::{Cancel, Error, Result, lock, try_map};
use crate::media::{Container, Picture, Preloaded};

/// A frame, and each place in the output where it was asked for.
pub(super) struct Target<'a> {
    pub(super) frame: usize,
    pub(super) slots: Vec<&'a mut [u8]>,
}

impl<'a> Target<'a> {
    /// Adds a frame that is no earlier than those in `targets`.
    pub(super) fn add(targets: &mut Vec<Self>, frame: usize, slot: Option<&'a mut [u8]>) {
        match targets.last_mut().filter(|last| last.frame == frame) {
            Some(last) => last.slots.extend(slot),
            None => targets.push(Self { frame, slots: slot.into_iter().collect() }),
        }
    }
}

pub(super) struct Request<'a> {
    pub(super) container: &'a Arc<Container>,
    pub(super) track: &'a Arc<Track>,
    pub(super) view: OutputSpec,
    pub(super) access: AccessPattern,
    pub(super) threads: usize,
    /// The frame that messages call frame 0.
    pub(super) first_frame: usize,
}

/// What decoding found out about the index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Right,
    /// The frames are right, but a picture is not of the size that the container states.
    OtherSize,
    /// The decoder's pictures are not those that the index promised. The output is not usable.
    Refuted,
}

/// Decoders and scratch memory. They carry over from one batch, or one video, to the next.
#[derive(Default)]
pub(crate) struct DecodeEngine {
    main: Worker,
    spare: Mutex<Vec<Worker>>,
    cancel: Cancel,
}

#[derive(Default)]
struct Worker {
    session: Option<Session>,
    converter: Converter,
    unpacked: Vec<u16>,
}

/// Fetches what these frames need in one round trip, if the file is remote. `frames` is sorted.
pub(super) fn preload(container: &Container, track: &Track, frames: &[usize]) -> Result<Preloaded> {
    let runs = plan::runs(track, frames.iter().copied()).unwrap_or_default();
    preload_runs(container, track, &runs)
}

fn preload_runs(container: &Container, track: &Track, runs: &[GopRead]) -> Result<Preloaded> {
    match container.blob.is_remote() {
        true => track.packets.preload(container, runs.iter().map(|run| run.entry..run.last + 1)),
        false => Ok(Preloaded::new()),
    }
}

impl DecodeEngine {
    pub(crate) fn stopped_by(cancel: Cancel) -> Self {
        Self { cancel, ..Self::default() }
    }

    /// `targets` are sorted by frame, without repeats.
    pub(super) fn decode(
        &mut self,
        request: &Request,
        mut targets: &mut [Target],
        mut preloaded: Preloaded,
    ) -> Result<Verdict> {
        let Request { container, track, access, threads, .. } = *request;
        let runs = plan::runs(track, targets.iter().map(|target| target.frame))
            .map_err(|frame| damage(request, frame, "its data is missing"))?;
        let resumes =
            self.main.session.as_ref().is_some_and(|session| session.can_continue(track, &runs[0]));
        if preloaded.is_empty() {
            preloaded = preload_runs(container, track, &runs[usize::from(resumes)..])?;
        }
        let input = Input { container, track, preloaded: &preloaded, cancel: &self.cancel };
        let mut share =
            |run: &GopRead| targets.split_off_mut(..run.packets.len()).unwrap_or_default();
        let jobs = runs.iter().map(|run| (run, share(run))).collect::<Vec<_>>();

        let in_turn = threads == 1
            || runs.len() == 1
            || (access == AccessPattern::Sequential && runs.len() < 2 * threads);
        let verdicts = if in_turn {
            let decode = |(place, (run, targets))| {
                let ending = plan::ending(track, &runs, place, access, threads);
                self.main.decode(request, &input, run, targets, ending, threads)
            };
            jobs.into_iter().enumerate().map(decode).collect::<Result<Vec<_>>>()?
        } else {
            let mut jobs = jobs;
            // The longest first, so that no thread is left alone with one at the end.
            jobs.sort_by_key(|(run, _)| std::cmp::Reverse(run.last - run.entry));
            try_map(jobs, threads, |(run, targets)| {
                let mut worker = lock(&self.spare).pop().unwrap_or_default();
                let verdict = worker.decode(request, &input, run, targets, Ending::Drain, 1);
                lock(&self.spare).push(worker);
                verdict
            })?
        };
        Ok(verdicts.into_iter().max().unwrap_or(Verdict::Right))
    }
}

impl Worker {
    /// Tries ever more cautious ways to decode a run, before it calls a frame damaged.
    fn decode(
        &mut self,
        request: &Request,
        input: &Input,
        run: &GopRead,
        targets: &mut [Target],
        mut ending: Ending,
        threads: usize,
    ) -> Result<Verdict> {
        let Self { session, converter, unpacked } = self;
        let (container, track) = (request.container, request.track);
        let mut verdict = Verdict::Right;
        let mut deliver = |place: usize, picture: &Picture| {
            if Some(picture.size()) != container.stream.parameters.size() {
                verdict = Verdict::OtherSize;
            }
            if let Some((first, repeats)) = targets[place].slots.split_first_mut() {
                converter.convert(
                    picture.pixels(unpacked),
                    Orientation::of(&container.stream),
                    &request.view,
                    first,
                )?;
                repeats.iter_mut().for_each(|slot| slot.copy_from_slice(first));
            }
            Ok(())
        };
        if let Some(session) = session.as_mut().filter(|session| session.can_continue(track, run)) {
            match session.decode(input, run, ending, &mut deliver) {
                Ok(()) => return Ok(verdict),
                Err(Fault::Fatal(error)) => return Err(error),
                Err(_) => {}
            }
        }
        let mut start = Start { entry: run.entry, threads, cautious: false };
        let mut stepped_back = false;
        let fault = loop {
            let restarted = Session::start(session.take(), input, start)?;
            let session = session.insert(restarted);
            let Err(fault) = session.decode(input, run, ending, &mut deliver) else {
                return Ok(verdict);
            };
            // A decoder may drop the pictures that it holds when the stream's size changes.
            if matches!(fault, Fault::Mismatch) {
                ending = Ending::Drain;
            }
            match (&fault, track.entry_before(start.entry)) {
                (Fault::Fatal(_), _) => break fault,
                (Fault::FalseEntry, Some(earlier)) => start.entry = earlier,
                _ if !start.cautious => (start.cautious, start.threads) = (true, 1),
                (_, Some(earlier)) if !stepped_back && !session.began_clean() => {
                    (start.entry, stepped_back) = (earlier, true)
                }
                _ => break fault,
            }
        };
        let locate_error = |packet: usize, why: &str| {
            let place = run.packets.iter().position(|wanted| *wanted >= packet).unwrap_or(0);
            Err(damage(request, targets[place].frame, why))
        };
        match fault {
            Fault::Fatal(error) => Err(error),
            Fault::Damage { packet, why } => locate_error(packet, &why),
            _ if track.replayed_from.is_none() && track.broken.is_empty() => Ok(Verdict::Refuted),
            _ => locate_error(0, "the decoder gave no picture for it"),
        }
    }
}

fn damage(request: &Request, frame: usize, why: &str) -> Error {
    let number = frame - request.first_frame;
    Error::corrupt(format!("frame {number} cannot be decoded, as the video is damaged: {why}"))
}
