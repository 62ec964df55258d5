//! Decoding the wanted frames of a video, and as little else as possible.
//!
//! Frames are numbered in display order and packets in decoding order, and the index ([`Track`])
//! maps one to the other. A *rank* is a packet's position in display order. An *entry* is a packet
//! at which decoding can begin, which is usually a key frame.
//!
//! A batch goes through these steps:
//!
//! 1. `target` sorts the wanted frames of all clips and merges repeats, so that each is decoded once.
//! 2. `plan` groups them by entry into one [`GopRead`] for each GOP. It also chooses how each read
//!    ends: by draining the decoder, or by leaving it ready for later frames.
//! 3. The [`DecodeEngine`] fetches the packets of a remote file in one round trip. Then it gives the
//!    GOPs to one `worker` in turn, or to several workers `side_by_side`.
//! 4. A worker's `session` sends packets to a decoder, and leaves out those that no wanted picture
//!    depends on. It checks each picture against the index, and the worker converts the wanted ones
//!    into the output.
//! 5. If that fails, `retry` names a slower and more careful way to decode the same GOP.
//!
//! When no way is left, either a frame is reported as damaged, or the index is
//! [refuted](Verdict::Refuted). The reader then rebuilds the index and asks again. For a lenient
//! reader, `conceal` decodes the damaged frames as a player would.

mod conceal;
mod pictures;
mod plan;
mod retry;
mod session;
mod side_by_side;
mod target;
mod worker;

use std::sync::Arc;

pub(super) use pictures::PictureReader;
pub(crate) use plan::AccessPattern;
pub(super) use target::Target;

use super::index::Track;
use crate::base::{Cancel, Error, Result};
use crate::media::{Container, Preloaded};
use plan::{GopRead, LostFrame};
use session::PacketSource;
use side_by_side::decode_side_by_side;
use worker::{GopJob, Worker};

/// What all the frames of a batch have in common.
pub(super) struct DecodeRequest<'a> {
    pub(super) container: &'a Arc<Container>,
    pub(super) track: &'a Arc<Track>,
    pub(super) access: AccessPattern,
    pub(super) threads: usize,
    /// The frame that messages call frame 0, since a segment counts from its own start.
    pub(super) first_frame: usize,
    /// Whether damaged frames are given as FFmpeg conceals them.
    pub(super) conceals: bool,
    /// The flag of the reader's context.
    pub(super) cancel: &'a Cancel,
}

impl DecodeRequest<'_> {
    /// The error of a strict reader.
    fn refused_frame(&self, frame: usize, why: &str) -> Error {
        self.damaged_frame(frame, why).followed_by("; strict=False (--no-strict) conceals damage")
    }

    fn damaged_frame(&self, frame: usize, why: &str) -> Error {
        let number = frame - self.first_frame;
        Error::corrupt(format!("frame {number} cannot be decoded, as the video is damaged: {why}"))
    }
}

/// What decoding found out about the index, from best to worst. A batch gets the worst of its GOPs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    /// Every picture came as the index said that it would.
    Confirmed,
    /// The frames are right, but a picture is not of the size that the container states.
    OtherSize,
    /// The decoder's pictures are not those that the index promised. The output is not usable.
    Refuted,
}

/// Decoders and scratch memory. They carry over from one batch, or one video, to the next.
#[derive(Default)]
pub(crate) struct DecodeEngine {
    /// Decodes GOPs in turn. The next batch may continue where its decoder stopped.
    main: Worker,
    /// The workers for GOPs that are decoded side by side.
    pool: Vec<Worker>,
    cancel: Cancel,
}

impl DecodeEngine {
    /// An engine that looks at `cancel` before each packet.
    pub(crate) fn stopped_by(cancel: Cancel) -> Self {
        Self { cancel, ..Self::default() }
    }

    /// Fills the slots of `targets`, which are sorted by frame, have no repeats and are not empty.
    ///
    /// `preloaded` is what [`preload`] fetched for these frames, or else empty.
    pub(super) fn decode(
        &mut self,
        request: &DecodeRequest,
        mut targets: &mut [Target],
        mut preloaded: Preloaded,
    ) -> Result<Verdict> {
        let DecodeRequest { container, track, access, threads, cancel, .. } = *request;
        let gops = plan::group_by_gop(track, targets.iter().map(|target| target.frame))
            .map_err(|LostFrame(frame)| request.refused_frame(frame, "its data is missing"))?;
        if preloaded.is_empty() && container.blob.is_remote() && !track.packets.is_demuxed() {
            // A decoder that continues has had the start of the first GOP, and fetches the rest.
            let continues = self.main.can_continue(track, &gops[0]);
            let fresh_gops = if continues { &gops[1..] } else { &gops[..] };
            preloaded = preload_gops(container, track, fresh_gops)?;
        }
        let source =
            PacketSource { container, track, preloaded: &preloaded, cancel, stop: &self.cancel };

        let mut jobs = Vec::with_capacity(gops.len());
        for gop in &gops {
            let targets = targets.split_off_mut(..gop.packets.len()).unwrap_or_default();
            jobs.push(GopJob { request, source: &source, gop, targets });
        }
        if plan::decodes_side_by_side(gops.len(), access, threads) {
            return decode_side_by_side(&mut self.pool, jobs, threads, cancel);
        }
        let mut verdict = Verdict::Confirmed;
        for (index, job) in jobs.into_iter().enumerate() {
            let ending = plan::ending(track, job.gop, gops.get(index + 1), access, threads);
            verdict = verdict.max(self.main.decode(job, ending, threads)?);
        }
        Ok(verdict)
    }
}

/// Fetches what these frames need, if the file is remote or has to be demuxed. `frames` is sorted.
pub(super) fn preload(container: &Container, track: &Track, frames: &[usize]) -> Result<Preloaded> {
    if !container.blob.is_remote() && !track.packets.is_demuxed() {
        return Ok(Preloaded::new());
    }
    // A lost frame is reported when the batch is decoded.
    let gops = plan::group_by_gop(track, frames.iter().copied()).unwrap_or_default();
    preload_gops(container, track, &gops)
}

fn preload_gops(container: &Container, track: &Track, gops: &[GopRead]) -> Result<Preloaded> {
    track.packets.preload(container, gops.iter().map(|gop| gop.entry..gop.end(track)))
}
