//! One decoder's way through a stream: which packets it is sent, and whether to believe its pictures.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use bytes::Bytes;

use super::plan::{Ending, GopRead};
use crate::base::{Cancel, Error, ErrorKind, Result};
use crate::media::{Codec, Container, Decoder, Picture, Preloaded};
use crate::video::bitstream::{Inspector, PacketInfo, RandomAccess, inspector};
use crate::video::index::Track;

pub(super) struct Input<'a> {
    pub(super) container: &'a Arc<Container>,
    pub(super) track: &'a Arc<Track>,
    pub(super) preloaded: &'a Preloaded,
    pub(super) cancel: &'a Cancel,
}

#[derive(Clone, Copy)]
pub(super) struct Start {
    pub(super) entry: usize,
    pub(super) threads: usize,
    /// Drops no packet, and strips what a strict decoder might reject for no good reason.
    pub(super) cautious: bool,
}

pub(super) enum Fault {
    /// No other way of decoding can help.
    Fatal(Error),
    /// Decoding cannot begin where the index says it can.
    FalseEntry,
    Damage {
        packet: usize,
        why: String,
    },
    /// A picture is missing or out of turn.
    Mismatch,
}

type Step<T = ()> = Result<T, Fault>;

pub(super) struct Session {
    decoder: Decoder,
    track: Weak<Track>,
    inspector: Box<dyn Inspector>,
    start: Start,
    began_clean: bool,
    /// Tags pictures, since a decoder can hand out an old one after a reset.
    epoch: u32,
    /// The packet at the front of the queue.
    next: usize,
    queue: VecDeque<(Bytes, PacketInfo)>,
    /// Packets that were sent, and whose pictures are still to come.
    in_flight: Vec<usize>,
    last_rank: Option<u32>,
    /// Whether the decoder holds all that later packets need.
    resumable: bool,
    damaged: bool,
}

impl Session {
    /// Takes over the decoder of an `old` session where that is safe, even from another video.
    pub(super) fn start(old: Option<Self>, input: &Input, start: Start) -> Result<Self> {
        let Input { container, track, .. } = input;
        let parameters = &container.stream.parameters;
        let epoch = old.as_ref().map_or(0, |old| (old.epoch + 1) % (1 << 30));
        let reusable = old.filter(|old| {
            let forgets = match parameters.codec() {
                Codec::Other | Codec::Gif => false,
                Codec::H264 | Codec::Hevc | Codec::Av1 | Codec::Vp9 => true,
                // These keep tables and workarounds from the headers that they have seen.
                _ => old.follows(track),
            };
            forgets && !old.damaged && old.decoder.serves(parameters, start.threads)
        });
        let mut decoder = match reusable {
            Some(mut old) => {
                old.decoder.reset();
                old.decoder
            }
            None => Decoder::open(parameters, start.threads, &container.limits)?,
        };
        decoder.expect_reordering(track.replayed_from.is_none().then_some(track.reordering));
        Ok(Self {
            decoder,
            track: Arc::downgrade(track),
            inspector: inspector(parameters.codec(), parameters.extradata()),
            start,
            began_clean: false,
            epoch,
            next: start.entry,
            queue: VecDeque::new(),
            in_flight: Vec::new(),
            last_rank: None,
            resumable: true,
            damaged: false,
        })
    }

    fn follows(&self, track: &Arc<Track>) -> bool {
        std::ptr::eq(self.track.as_ptr(), Arc::as_ptr(track))
    }

    pub(super) fn began_clean(&self) -> bool {
        self.began_clean
    }

    pub(super) fn can_continue(&self, track: &Arc<Track>, run: &GopRead) -> bool {
        self.resumable
            && !self.damaged
            && self.follows(track)
            && (self.start.entry..=self.next).contains(&run.entry)
            && self.last_rank < Some(track.rank(run.packets[0]))
            && run
                .packets
                .iter()
                .all(|packet| *packet >= self.next || self.in_flight.contains(packet))
            && !self.decoder.is_orphan()
    }

    /// Calls `deliver` with each of the run's pictures and its place in the run.
    pub(super) fn decode(
        &mut self,
        input: &Input,
        run: &GopRead,
        ending: Ending,
        deliver: &mut dyn FnMut(usize, &Picture) -> Result<()>,
    ) -> Step {
        // Where packets and pictures do not pair up, a picture may need the packet after its own.
        let ending = match input.track.replayed_from {
            Some(_) if ending == Ending::Drain => Ending::KeepPlace { ahead: 4 },
            _ => ending,
        };
        let mut wanted = run.packets.clone();
        wanted.sort_unstable();
        let mut work = Work { session: self, input, run, wanted, ending };
        let outcome = work.finish(deliver);
        self.resumable &= outcome.is_ok();
        outcome
    }
}

/// A session in the middle of one run.
struct Work<'a> {
    session: &'a mut Session,
    input: &'a Input<'a>,
    run: &'a GopRead,
    /// The run's packets in decoding order.
    wanted: Vec<usize>,
    ending: Ending,
}

impl Work<'_> {
    fn finish(&mut self, deliver: &mut dyn FnMut(usize, &Picture) -> Result<()>) -> Step {
        let track = self.input.track;
        let (mut done, mut drained) = (0, false);
        while let Some(&awaited) = self.run.packets.get(done) {
            if let Some((packet, picture)) = self.receive(drained)? {
                if packet == awaited {
                    picture.size().check(&self.input.container.limits).map_err(Fault::Fatal)?;
                    if track
                        .fingerprints
                        .get(packet)
                        .is_some_and(|known| *known != picture.fingerprint())
                    {
                        return Err(Fault::FalseEntry);
                    }
                    deliver(done, &picture).map_err(Fault::Fatal)?;
                    done += 1;
                } else if track.rank(packet) > track.rank(awaited) {
                    return Err(self.mismatch(awaited));
                }
                continue;
            }
            let session = &mut *self.session;
            let stops = self.ending == Ending::Drain
                || session.damaged
                || session.next == track.packets.len();
            if drained {
                return Err(self.mismatch(awaited));
            } else if session.next > self.run.last && stops {
                (drained, session.resumable) = (true, false);
                let outcome = session.decoder.drain();
                self.judge(self.run.last, outcome, false)?;
            } else {
                self.send_next()?;
            }
        }
        Ok(())
    }

    fn mismatch(&self, packet: usize) -> Fault {
        match self.session.damaged {
            true => Fault::Damage { packet, why: "the decoder gave no picture for it".into() },
            false => Fault::Mismatch,
        }
    }

    /// The next picture of this session, with its packet.
    fn receive(&mut self, drained: bool) -> Step<Option<(usize, Picture)>> {
        let track = self.input.track;
        loop {
            let session = &mut *self.session;
            if session.next == session.start.entry {
                return Ok(None);
            }
            let latest = session.next - 1;
            let picture = match session.decoder.receive() {
                Ok(picture) => picture,
                // Whatever is still in the decoder may come after an error, but draining must end.
                Err(error) => {
                    return self
                        .judge(if drained { self.run.last } else { latest }, Err(error), false)
                        .map(|()| None);
                }
            };
            self.judge(latest, Ok(()), false)?;
            let Some(picture) = picture else { return Ok(None) };
            let session = &mut *self.session;
            let packet = (picture.tag() & 0xFFFF_FFFF) as usize;
            if picture.tag() >> 32 != i64::from(session.epoch)
                || !session.in_flight.contains(&packet)
            {
                continue;
            }
            let rank = track.rank(packet);
            if session.last_rank.replace(rank) > Some(rank) {
                return Err(self.mismatch(packet));
            }
            session.in_flight.retain(|other| *other != packet && track.rank(*other) >= rank);
            // Damage to a picture that nobody wants was judged when its packet was sent.
            if picture.is_damaged() && (self.is_wanted(packet) || !self.session.damaged) {
                self.note_damage(packet, "the decoder marked a picture as corrupt", false)?;
            }
            return Ok(Some((packet, picture)));
        }
    }

    fn is_wanted(&self, packet: usize) -> bool {
        self.wanted.binary_search(&packet).is_ok()
    }

    fn fetch(&mut self) -> Result<()> {
        let Input { container, track, preloaded, .. } = self.input;
        let session = &mut *self.session;
        let ahead = if let Ending::KeepPlace { ahead } = self.ending { ahead } else { 0 };
        let range =
            session.next..track.packets.len().min(self.run.last.max(session.next) + 1 + ahead);
        let mut packets: Vec<Bytes> =
            range.clone().map_while(|packet| preloaded.get(&packet).cloned()).collect();
        if packets.is_empty() {
            packets = track.packets.fetch(container, range.clone())?;
        }
        for (packet, data) in range.zip(packets) {
            let headers = track.packets.extras(packet, packet == session.start.entry).headers;
            if !headers.is_empty() {
                session.inspector.inspect(headers);
            }
            let traits = session.inspector.inspect(&data);
            session.queue.push_back((data, traits));
        }
        Ok(())
    }

    fn send_next(&mut self) -> Step {
        self.input.cancel.check().map_err(Fault::Fatal)?;
        if self.session.queue.is_empty() {
            self.fetch().map_err(Fault::Fatal)?;
        }
        let track = self.input.track;
        let (packet, first) = (self.session.next, self.session.next == self.session.start.entry);
        let needed_layer = self.needed_layer();
        let (data, traits) = self.session.queue.pop_front().ok_or(Fault::Mismatch)?;
        self.session.next += 1;
        if first {
            self.session.began_clean = traits.entry == RandomAccess::Clean || traits.damaged;
            if traits.entry == RandomAccess::No && !traits.damaged && packet != track.start() {
                return Err(Fault::FalseEntry);
            }
        }
        let unneeded =
            traits.layer > needed_layer || (traits.disposable && traits.layer == needed_layer);
        let unneeded = unneeded && !traits.damaged && !first && !self.is_wanted(packet);
        // What was lost beside a packet may have been a reference, whatever that packet is.
        if track.broken.contains(&packet) {
            self.session.damaged = true;
            let fault = Fault::Damage { packet, why: "a packet is missing".into() };
            return if packet > self.run.last { Ok(()) } else { Err(fault) };
        }
        if traits.damaged || traits.after_loss {
            self.note_damage(packet, "a packet is garbled or missing", false)?;
            if packet > self.run.last {
                return Ok(());
            }
        }

        let extras = track.packets.extras(packet, first);
        let awaited_later = self.ending != Ending::Drain
            && self.run.packets.last().is_some_and(|last| track.rank(packet) > track.rank(*last));
        let session = &mut *self.session;
        let keeps_all =
            session.start.cautious || track.replayed_from.is_some() || !extras.headers.is_empty();
        let mut data = &data[..];
        if unneeded && !awaited_later && !keeps_all {
            session.resumable &= needed_layer >= session.inspector.top_layer();
            data = &data[..traits.needed_bytes];
            if data.is_empty() {
                return Ok(());
            }
        } else {
            session.in_flight.push(packet);
        }
        let stripped = session.start.cautious.then(|| session.inspector.essentials(data)).flatten();
        let tag = i64::from(session.epoch) << 32 | packet as i64;
        let outcome = session.decoder.send(stripped.as_deref().unwrap_or(data), extras, tag);
        self.judge(packet, outcome, unneeded)
    }

    /// The highest temporal layer among the pictures that may yet be asked for.
    fn needed_layer(&self) -> u8 {
        let Session { next, queue, inspector, .. } = &*self.session;
        let top = inspector.top_layer();
        if top == 0 || self.ending != Ending::Drain {
            return top;
        }
        let later = &self.wanted[self.wanted.partition_point(|packet| packet < next)..];
        later
            .iter()
            .map(|packet| queue.get(packet - next).map_or(top, |(_, traits)| traits.layer))
            .max()
            .unwrap_or(top)
    }

    /// Weighs the outcome of a call into the decoder, and what its log said meanwhile.
    fn judge(&mut self, packet: usize, outcome: Result<()>, unneeded: bool) -> Step {
        match (outcome, self.session.decoder.take_concealed()) {
            (Err(error), _) if error.kind() == ErrorKind::Limit => Err(Fault::Fatal(error)),
            (Err(error), _) => self.note_damage(packet, &error.reason(), unneeded),
            (Ok(()), true) => {
                self.note_damage(packet, "the decoder had to make up part of a picture", unneeded)
            }
            (Ok(()), false) => Ok(()),
        }
    }

    /// Fails the run if one of its pictures can depend on the packet.
    fn note_damage(&mut self, packet: usize, why: &str, unneeded: bool) -> Step {
        let (track, start) = (self.input.track, self.session.start);
        // Frame threads report late, so the packet is not known.
        let is_located = start.threads == 1;
        let lacks_earlier_gop =
            track.rank(packet) < track.rank(start.entry) || Some(packet) < track.replayed_from;
        if is_located && lacks_earlier_gop && !self.is_wanted(packet) {
            return Ok(());
        }
        self.session.damaged = true;
        if is_located && (packet > self.run.last || unneeded) {
            return Ok(());
        }
        Err(Fault::Damage { packet, why: why.to_owned() })
    }
}
