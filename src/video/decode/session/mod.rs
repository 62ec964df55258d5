//! One decoder's way through a stream, from an entry onwards.
//!
//! A [`Session`] is what lasts between GOPs and batches: the decoder, its position, and the pictures
//! that it still owes. A later read continues it if it has not passed the wanted frames. `pass` takes
//! a session through one GOP, asks `action` what to do with each packet, and lets `witness` check the
//! index against it.
//!
//! Each packet is sent with a tag that comes back on its picture. So pictures are matched to packets
//! exactly, whatever the timestamps in the file say.

mod action;
mod pass;
mod witness;

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use bytes::Bytes;

use super::plan::{Ending, GopRead};
use super::retry::{Attempt, Fault};
use crate::base::{Cancel, Result};
use crate::media::{Codec, Container, Decoder, Picture, Preloaded};
use crate::video::bitstream::{Inspector, PacketInfo, inspector_with};
use crate::video::index::Track;
use pass::GopPass;
use witness::Witness;

/// The cause that an error gives for a frame that never came out of the decoder.
pub(super) const NO_PICTURE: &str = "the decoder gave no picture for it";
/// Epochs wrap here, so that a tag stays positive.
const GENERATIONS: u32 = 1 << 30;
/// Packets fetched past the last wanted one where a picture may need the packet after its own.
const UNPAIRED_READ_AHEAD: usize = 4;

/// Where a session gets its packets.
pub(super) struct PacketSource<'a> {
    pub(super) container: &'a Arc<Container>,
    pub(super) track: &'a Arc<Track>,
    /// Packets that were fetched for the whole batch. Others are read as they are needed.
    pub(super) preloaded: &'a Preloaded,
    /// The flag of the reader's context.
    pub(super) cancel: &'a Cancel,
    /// The flag of whoever has set this thread to work.
    pub(super) stop: &'a Cancel,
}

impl<'a> PacketSource<'a> {
    pub(super) fn stopped_by(&self, stop: &'a Cancel) -> Self {
        Self { stop, ..*self }
    }

    pub(super) fn check_cancel(&self) -> Result<()> {
        if self.stop.is_cancelled() { self.stop.check() } else { self.cancel.check() }
    }
}

/// A decoder, and how far it has come in a stream.
pub(super) struct Session {
    decoder: Decoder,
    /// Tells whether a later read is of the same stream, without keeping its index alive.
    track: Weak<Track>,
    inspector: Box<dyn Inspector>,
    witness: Witness,
    attempt: Attempt,
    /// Headers that the decoder has yet to see. They go before the next packet that is sent.
    unsent_headers: Vec<u8>,
    /// Whether a packet has changed the headers that the session began with.
    has_changed_headers: bool,
    /// Whether starting earlier cannot help, since the first packet is a clean entry or is damaged.
    began_clean: bool,
    /// Counts the sessions of this decoder, since it can hand out an old picture after a reset.
    generation: u32,
    /// The next packet to send or skip, which is the front of the queue.
    next_packet: usize,
    /// Packets that were fetched, with what their headers say.
    queue: VecDeque<(Bytes, PacketInfo)>,
    /// Packets that were sent, and whose pictures are still to come.
    in_flight: Vec<usize>,
    /// The rank of the last picture that came out.
    last_rank: Option<u32>,
    /// Whether the decoder holds all that later packets need.
    resumable: bool,
    /// Whether damage was seen, even where no wanted picture depended on it.
    damaged: bool,
}

impl Session {
    /// Takes over the decoder of an `old` session where that is safe, even from another video.
    pub(super) fn start(
        old: Option<Self>,
        source: &PacketSource,
        attempt: Attempt,
    ) -> Result<Self> {
        let PacketSource { container, track, .. } = source;
        let parameters = &container.stream.parameters;
        let generation = match &old {
            Some(old) => (old.generation + 1) % GENERATIONS,
            None => 0,
        };
        let headers = track.packets.extras(attempt.entry, true).headers;
        let inspector = inspector_with(container, headers);
        // A decoder that cannot be reused is freed here, before the new one takes its memory.
        let reusable = old.filter(|old| old.can_lend_decoder(source, &*inspector, attempt.threads));
        let mut decoder = match reusable {
            Some(mut old) => {
                old.decoder.reset();
                old.decoder
            }
            None => Decoder::open(parameters, attempt.threads, &container.limits)?,
        };
        // An index that was made by decoding holds only for a decoder that is set up as that one was.
        let reordering = if track.replayed_from.is_some() { None } else { Some(track.reordering) };
        decoder.expect_reordering(reordering);
        decoder.expect_b_pictures(track.reordering > 0);
        Ok(Self {
            decoder,
            track: Arc::downgrade(track),
            inspector,
            witness: Witness::default(),
            attempt,
            unsent_headers: headers.to_vec(),
            has_changed_headers: false,
            began_clean: false,
            generation,
            next_packet: attempt.entry,
            queue: VecDeque::new(),
            in_flight: Vec::new(),
            last_rank: None,
            resumable: true,
            damaged: false,
        })
    }

    /// Whether this session's decoder, once it is reset, is as good as a new one for `source`.
    /// `next` knows the headers with which it would begin.
    fn can_lend_decoder(
        &self,
        source: &PacketSource,
        next: &dyn Inspector,
        threads: usize,
    ) -> bool {
        // What one set of headers states and the next leaves out, such as the colours, outlasts a reset.
        if self.has_changed_headers || self.inspector.parameter_sets() != next.parameter_sets() {
            return false;
        }
        let parameters = &source.container.stream.parameters;
        let reset_is_enough = match parameters.codec() {
            Codec::Other | Codec::Gif => false,
            Codec::H264 | Codec::Hevc | Codec::Av1 | Codec::Vp9 => true,
            // These keep tables and workarounds from the headers that they have seen.
            _ => self.reads(source.track),
        };
        reset_is_enough && !self.damaged && self.decoder.serves(parameters, threads)
    }

    fn reads(&self, track: &Arc<Track>) -> bool {
        std::ptr::eq(self.track.as_ptr(), Arc::as_ptr(track))
    }

    pub(super) fn began_clean(&self) -> bool {
        self.began_clean
    }

    /// Whether going on from here gives all the wanted pictures of the GOP, with no detour.
    pub(super) fn can_continue(&self, track: &Arc<Track>, gop: &GopRead) -> bool {
        if !self.resumable || self.damaged || !self.reads(track) {
            return false;
        }
        // An earlier entry was never decoded, and a later one is reached sooner by a restart.
        if !(self.attempt.entry..=self.next_packet).contains(&gop.entry) {
            return false;
        }
        // A decoder that has had other headers may not give what a fresh one gives.
        let changes = track.packets.state.headers_in_force().range(..=gop.entry).next_back();
        if changes.is_some_and(|(packet, _)| *packet > self.attempt.entry) {
            return false;
        }
        if let Some(last_rank) = self.last_rank
            && last_rank >= track.rank(gop.packets[0])
        {
            return false;
        }
        gop.packets.iter().all(|packet| self.is_to_come(*packet)) && !self.decoder.is_orphan()
    }

    /// Whether a packet's picture can still come out: it was neither skipped nor given out.
    fn is_to_come(&self, packet: usize) -> bool {
        packet >= self.next_packet || self.in_flight.contains(&packet)
    }

    /// Calls `deliver` with each wanted picture of the GOP, and its index in `gop.packets`.
    pub(super) fn decode(
        &mut self,
        source: &PacketSource,
        gop: &GopRead,
        mut ending: Ending,
        deliver: &mut dyn FnMut(usize, &Picture) -> Result<()>,
    ) -> Result<(), Fault> {
        // Where packets and pictures do not pair up, a drain could cut a picture in half.
        if source.track.replayed_from.is_some() && ending == Ending::Drain {
            ending = Ending::Continue { read_ahead: UNPAIRED_READ_AHEAD };
        }
        let outcome = GopPass::new(self, source, gop, ending).run(deliver);
        if outcome.is_err() {
            self.resumable = false;
        }
        outcome
    }

    /// The tag for a packet: the generation in the high half, and the packet's number in the low half.
    fn tag(&self, packet: usize) -> i64 {
        i64::from(self.generation) << 32 | packet as i64
    }

    /// The packet that a picture came from, if this session is waiting for that picture.
    fn packet_of(&self, picture: &Picture) -> Option<usize> {
        let packet = (picture.tag() & 0xFFFF_FFFF) as usize;
        let is_ours = picture.tag() >> 32 == i64::from(self.generation);
        if is_ours && self.in_flight.contains(&packet) { Some(packet) } else { None }
    }
}
