//! Decoding one GOP into the output, by whichever way works.
//!
//! A worker first continues the session that its last GOP left behind, if that has not passed the
//! wanted frames. Otherwise, or if that fails, it starts a session for each [`Attempt`] until one
//! succeeds. Every attempt writes all the frames of the GOP again. For a lenient reader, the frames
//! that no attempt gives are set aside and concealed, so all the others are those of a strict one.

use std::sync::Arc;

use super::conceal::{Concealer, conceal};
use super::plan::{Ending, GopRead};
use super::retry::{Attempt, Fault};
use super::session::{NO_PICTURE, PacketSource, Session};
use super::{DecodeRequest, Target, Verdict};
use crate::base::Result;
use crate::media::{Picture, PicturePlanes, PlaneScratch};
use crate::video::convert::{Converter, Orientation, Slot};
use crate::video::index::{Reach, Track};

/// One GOP of a batch, with its share of the output.
pub(super) struct GopJob<'a, 'out> {
    pub(super) request: &'a DecodeRequest<'a>,
    pub(super) source: &'a PacketSource<'a>,
    pub(super) gop: &'a GopRead,
    /// One for each of the GOP's wanted packets, in the same order.
    pub(super) targets: &'a mut [Target<'out>],
}

/// A decoder and the scratch memory to convert its pictures, for one thread at a time.
#[derive(Default)]
pub(super) struct Worker {
    session: Option<Session>,
    concealer: Option<Concealer>,
    converter: Converter,
    unpacked: PlaneScratch,
}

impl Worker {
    /// Whether the GOP can be decoded without going back to its entry.
    pub(super) fn can_continue(&self, track: &Arc<Track>, gop: &GopRead) -> bool {
        matches!(&self.session, Some(session) if session.can_continue(track, gop))
    }

    /// Decodes the job's frames into their slots. `threads` is for the decoder's own frame threads.
    pub(super) fn decode(
        &mut self,
        job: GopJob,
        ending: Ending,
        threads: usize,
    ) -> Result<Verdict> {
        let GopJob { request, source, gop, targets } = job;
        let Self { session, concealer, converter, unpacked } = self;
        let frames = Vec::from_iter(targets.iter().map(|target| target.frame));
        let stream = &request.container.stream;
        let mut verdict = Verdict::Confirmed;
        let mut deliver = |index: usize, picture: &Picture| {
            if Some(picture.size()) != stream.parameters.size() {
                verdict = Verdict::OtherSize;
            }
            let slots = &mut targets[index].slots;
            if slots.is_empty() {
                return Ok(());
            }
            let pixels = picture.pixels_within(stream.aperture, unpacked);
            fill(slots, &pixels, Orientation::of(stream), converter, source)
        };
        let (track, first) = (request.track, Attempt::first(gop.entry, threads));
        // Each round that meets damage leaves at least one more of the wanted frames to be concealed.
        let (damaged, damaged_indices) = loop {
            let is_damaged = |packet: usize| request.conceals && track.is_known_damaged(packet);
            let [(sound, indices), damaged] = gop.partition(is_damaged);
            if indices.is_empty() {
                break damaged;
            }
            let deliver = &mut |index: usize, picture: &Picture| deliver(indices[index], picture);
            let (packet, why) =
                match decode_with_retries(session, source, &sound, first, ending, deliver) {
                    Ok(()) => break damaged,
                    Err(Fault::Fatal(error)) => return Err(error),
                    Err(Fault::Damage { packet, why }) => (packet, why),
                    Err(_) if may_be_refuted(track) => return Ok(Verdict::Refuted),
                    Err(_) => (sound.packets[0], NO_PICTURE.to_owned()),
                };
            // The error names the first wanted frame that is not decoded before the damage.
            let index = indices[sound.packets.iter().position(|p| *p >= packet).unwrap_or(0)];
            let is_first = track.note_damaged(affected(track, &sound, packet));
            if !request.conceals {
                return Err(request.refused_frame(frames[index], &why));
            }
            if is_first {
                let error = request.damaged_frame(frames[index], &why);
                let name = request.container.logged_name();
                tracing::warn!("{name}: {error}; it is concealed, as other damage will be");
            }
        };
        if let Some(&first) = damaged_indices.first() {
            let deliver =
                &mut |index: usize, picture: &Picture| deliver(damaged_indices[index], picture);
            if !conceal(concealer, source, &damaged, deliver)? {
                return Err(request.damaged_frame(frames[first], NO_PICTURE));
            }
        }
        Ok(verdict)
    }
}

/// The packets whose pictures a read has shown to be damaged, by failing at `packet`. At least one of
/// them is wanted.
fn affected(track: &Track, read: &GopRead, packet: usize) -> Vec<usize> {
    // If others depend on it, reading them will show that.
    if read.packets.contains(&packet) {
        return vec![packet];
    }
    let mut packets = Vec::from_iter(track.dependents(packet.max(read.entry)));
    if !read.packets.iter().any(|wanted| packets.contains(wanted)) {
        packets.extend(&read.packets);
    }
    packets
}

/// Converts a picture once for each distinct spec, and copies that to the slots that repeat it.
fn fill(
    slots: &mut [Slot],
    picture: &PicturePlanes,
    orientation: Orientation,
    converter: &mut Converter,
    source: &PacketSource,
) -> Result<()> {
    let mut converted: Vec<&Slot> = Vec::new();
    for group in slots.chunk_by_mut(|a, b| a.spec.is_beside(b.spec)) {
        if !converted.is_empty() {
            source.check_cancel()?;
        }
        if let [slot] = group
            && let Some(same) = converted.iter().find(|other| other.spec == slot.spec)
        {
            slot.copy_from(same);
        } else {
            converter.convert_together(picture, orientation, group)?;
            converted.push(&group[0]);
        }
    }
    Ok(())
}

/// Gives the fault of the last attempt if none succeeds. `kept` holds the session between GOPs.
pub(super) fn decode_with_retries(
    kept: &mut Option<Session>,
    source: &PacketSource,
    gop: &GopRead,
    mut attempt: Attempt,
    mut ending: Ending,
    deliver: &mut dyn FnMut(usize, &Picture) -> Result<()>,
) -> Result<(), Fault> {
    if let Some(session) = kept
        && session.can_continue(source.track, gop)
    {
        match session.decode(source, gop, ending, deliver) {
            outcome @ (Ok(()) | Err(Fault::Fatal(_))) => return outcome,
            Err(fault) => log_retry(source, gop, attempt, &fault),
        }
    }
    loop {
        let session = Session::start(kept.take(), source, attempt).map_err(Fault::Fatal)?;
        let session = kept.insert(session);
        let Err(fault) = session.decode(source, gop, ending, deliver) else { return Ok(()) };
        let earlier_entry = source.track.entry_before(attempt.entry);
        let next = match attempt.after(&fault, earlier_entry, session.began_clean()) {
            Some(next) => next,
            // Headers that have changed unseen look like damage.
            None if matches!(fault, Fault::Damage { .. })
                && source.track.doubt_headers(Reach::Keys) =>
            {
                attempt
            }
            None => return Err(fault),
        };
        log_retry(source, gop, next, &fault);
        attempt = next;
        // A decoder may drop the pictures that it holds when a later packet changes the size.
        if matches!(fault, Fault::Mismatch) {
            ending = Ending::Drain;
        }
    }
}

fn log_retry(source: &PacketSource, gop: &GopRead, attempt: Attempt, fault: &Fault) {
    tracing::debug!(
        "{}: the GOP at packet {} is decoded again {attempt}, because {fault}",
        source.container.logged_name(),
        gop.entry
    );
}

/// Whether a missing picture may be the index's mistake. It is not if the index was itself made by
/// decoding, or if the container shows damage that explains it.
fn may_be_refuted(track: &Track) -> bool {
    !track.is_final() && track.broken.is_empty()
}
