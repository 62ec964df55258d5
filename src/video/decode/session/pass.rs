//! One pass of a session over a GOP: packets in, checked pictures out.
//!
//! The pass waits for each wanted picture in display order. It takes pictures from the decoder while
//! there are any, and otherwise sends the next packet, or drains the decoder once the last wanted
//! packet is in. Pictures that nobody wants are dropped.
//!
//! Nothing is taken on trust. A picture that is missing or out of order fails the pass, and so does
//! damage that a wanted picture can depend on. Other damage only keeps the session from continuing.

use bytes::Bytes;

use super::action::{Action, Demand, Role, action, role};
use super::{NO_PICTURE, PacketSource, Session};
use crate::base::{ErrorKind, Result};
use crate::media::{PacketExtras, Picture};
use crate::video::bitstream::{PacketInfo, RandomAccess};
use crate::video::decode::plan::{Ending, GopRead};
use crate::video::decode::retry::{Fault, Retry};

/// A session in the middle of one GOP.
pub(super) struct GopPass<'a> {
    session: &'a mut Session,
    source: &'a PacketSource<'a>,
    gop: &'a GopRead,
    /// The wanted packets in decoding order.
    wanted: Vec<usize>,
    ending: Ending,
    /// Whether the decoder was told that no more packets come.
    drained: bool,
}

impl<'a> GopPass<'a> {
    pub(super) fn new(
        session: &'a mut Session,
        source: &'a PacketSource<'a>,
        gop: &'a GopRead,
        ending: Ending,
    ) -> Self {
        let mut wanted = gop.packets.clone();
        wanted.sort_unstable();
        Self { session, source, gop, wanted, ending, drained: false }
    }

    pub(super) fn run(
        mut self,
        deliver: &mut dyn FnMut(usize, &Picture) -> Result<()>,
    ) -> Result<(), Fault> {
        let PacketSource { container, track, .. } = self.source;
        for (index, &packet) in self.gop.packets.iter().enumerate() {
            let picture = self.wait_for(packet)?;
            picture.size().check(&container.limits).map_err(Fault::Fatal)?;
            // Where no header vouches for an entry, the picture must equal that of a plain decode.
            if let Some(known) = track.fingerprints.get(packet)
                && *known != picture.fingerprint()
            {
                return Err(Fault::FalseEntry);
            }
            deliver(index, &picture).map_err(Fault::Fatal)?;
        }
        // The headers of a few later packets can still show that these were not the wanted pictures.
        while self.next_to_fetch() < self.gop.end(track) {
            self.fetch()?;
        }
        Ok(())
    }

    /// Drives the decoder until it gives the picture of the `awaited` packet.
    fn wait_for(&mut self, awaited: usize) -> Result<Picture, Fault> {
        let track = self.source.track;
        loop {
            if let Some((packet, picture)) = self.receive()? {
                if packet == awaited {
                    return Ok(picture);
                }
                if track.rank(packet) > track.rank(awaited) {
                    return Err(self.missing_picture(awaited));
                }
            } else if self.drained {
                return Err(self.missing_picture(awaited));
            } else if self.should_drain() {
                self.drain()?;
            } else {
                self.send_next()?;
            }
        }
    }

    /// The fault for a picture that did not come in its turn. Damage explains that, if there is any.
    fn missing_picture(&self, packet: usize) -> Fault {
        if self.session.damaged {
            Fault::Damage { packet, why: NO_PICTURE.into() }
        } else {
            Fault::Mismatch
        }
    }

    fn is_wanted(&self, packet: usize) -> bool {
        self.wanted.binary_search(&packet).is_ok()
    }

    /// Whether all the wanted packets are in, and sending more is not planned or not possible.
    fn should_drain(&self) -> bool {
        let Session { next_packet, damaged, .. } = *self.session;
        let is_at_end = next_packet == self.source.track.packets.len();
        next_packet > self.gop.last_packet && (self.ending == Ending::Drain || damaged || is_at_end)
    }

    fn drain(&mut self) -> Result<(), Fault> {
        self.drained = true;
        self.session.resumable = false;
        let outcome = self.session.decoder.drain();
        self.check_decoder(self.gop.last_packet, Role::Needed, outcome)
    }

    /// The next picture of this session with its packet, or `None` if the decoder has none ready.
    fn receive(&mut self) -> Result<Option<(usize, Picture)>, Fault> {
        if self.session.next_packet == self.session.attempt.entry {
            return Ok(None);
        }
        let latest = self.session.next_packet - 1;
        loop {
            let picture = match self.session.decoder.receive() {
                Ok(picture) => picture,
                Err(error) => {
                    // More pictures may come after an error, but a drain has no more packets to
                    // send, so there the error counts against the wanted ones.
                    let packet = if self.drained { self.gop.last_packet } else { latest };
                    self.check_decoder(packet, Role::Needed, Err(error))?;
                    return Ok(None);
                }
            };
            self.check_decoder(latest, Role::Needed, Ok(()))?;
            let Some(picture) = picture else { return Ok(None) };
            if let Some(packet) = self.session.packet_of(&picture) {
                self.record_picture(packet, &picture)?;
                return Ok(Some((packet, picture)));
            }
        }
    }

    /// Notes that a packet's picture has come out, and checks that it is in order and sound.
    fn record_picture(&mut self, packet: usize, picture: &Picture) -> Result<(), Fault> {
        let track = self.source.track;
        let rank = track.rank(packet);
        if let Some(last_rank) = self.session.last_rank.replace(rank)
            && last_rank > rank
        {
            return Err(self.missing_picture(packet));
        }
        // Pictures come in display order, so those of a lower rank will not come any more.
        self.session.in_flight.retain(|other| *other != packet && track.rank(*other) >= rank);
        // Damage to a picture that nobody wants was judged when its packet was sent.
        if picture.is_damaged() && (self.is_wanted(packet) || !self.session.damaged) {
            self.note_damage(packet, Role::Needed, "the decoder marked a picture as corrupt")?;
        }
        Ok(())
    }

    fn next_to_fetch(&self) -> usize {
        self.session.next_packet + self.session.queue.len()
    }

    /// Queues more packets, at least one, and reads their headers.
    fn fetch(&mut self) -> Result<(), Fault> {
        let PacketSource { container, track, preloaded, .. } = self.source;
        let start = self.next_to_fetch();
        let session = &mut *self.session;
        let read_ahead = match self.ending {
            Ending::Drain => 0,
            Ending::Continue { read_ahead } => read_ahead,
        };
        let end = self.gop.end(track).max(self.gop.last_packet.max(start) + 1 + read_ahead);
        let range = start..end.min(track.packets.len());
        let mut packets: Vec<Bytes> =
            range.clone().map_while(|packet| preloaded.get(&packet).cloned()).collect();
        if packets.is_empty() {
            packets = track.packets.fetch(container, range.clone()).map_err(Fault::Fatal)?;
        }
        for (packet, data) in range.zip(packets) {
            // The inspector has to see the same headers as the decoder will.
            let headers = track.packets.extras(packet, false).headers;
            if !headers.is_empty() {
                session.has_changed_headers |= session.inspector.inspect(headers).new_headers;
            }
            let info = session.inspector.inspect(&data);
            session.has_changed_headers |= info.new_headers && info.has_headers;
            session.witness.hear(track, packet, &info)?;
            session.queue.push_back((data, info));
        }
        Ok(())
    }

    /// Moves on by one packet, which is sent whole, in part or not at all.
    fn send_next(&mut self) -> Result<(), Fault> {
        self.source.check_cancel().map_err(Fault::Fatal)?;
        if self.session.queue.is_empty() {
            self.fetch()?;
        }
        let track = self.source.track;
        let packet = self.session.next_packet;
        let is_entry = packet == self.session.attempt.entry;
        let extras = track.packets.extras(packet, is_entry);
        if !is_entry {
            self.session.unsent_headers.extend(extras.headers);
        }
        let has_headers = !self.session.unsent_headers.is_empty();
        let is_careful = self.session.attempt.retry != Retry::Fast;
        let demand = Demand {
            is_entry,
            is_wanted: self.is_wanted(packet),
            may_be_wanted_next: self.may_be_wanted_next(packet),
            // An index made by decoding holds only for a decoder that sees every packet, and
            // headers reach the decoder only along with a picture.
            must_send: is_careful || track.replayed_from.is_some() || has_headers,
            needed_layer: self.needed_layer(),
        };

        let (data, info) = self.session.queue.pop_front().ok_or(Fault::Mismatch)?;
        self.session.next_packet += 1;
        if is_entry {
            self.check_entry(packet, &info)?;
        }
        if !self.is_fit_to_send(packet, &info)? {
            return Ok(());
        }

        let session = &mut *self.session;
        if info.pictureless {
            if info.needed_bytes > 0 || info.new_headers {
                session.unsent_headers.extend(&data[..]);
            }
            return Ok(());
        }
        let action = action(&info, demand);
        if action == Action::Send {
            session.in_flight.push(packet);
        } else if demand.needed_layer < session.inspector.top_layer() {
            // A later read of a higher layer could depend on what is left out here.
            session.resumable = false;
        }
        let data = match action {
            Action::Send => &data[..],
            Action::HeadersOnly => &data[..info.needed_bytes],
            Action::Skip => return Ok(()),
        };
        let stripped = if is_careful { session.inspector.essentials(data) } else { None };
        let tag = session.tag(packet);
        let headers = std::mem::take(&mut session.unsent_headers);
        let extras = PacketExtras { headers: &headers, ..extras };
        let outcome = session.decoder.send(stripped.as_deref().unwrap_or(data), extras, tag);
        self.check_decoder(packet, role(&info, demand), outcome)
    }

    /// Whether the session is to be kept, and this packet is shown after the last wanted picture.
    fn may_be_wanted_next(&self, packet: usize) -> bool {
        let track = self.source.track;
        match (self.ending, self.gop.packets.last()) {
            (Ending::Continue { .. }, Some(last)) => track.rank(packet) > track.rank(*last),
            _ => false,
        }
    }

    /// The highest temporal layer among the pictures that may yet be asked for.
    fn needed_layer(&self) -> u8 {
        let Session { next_packet, queue, inspector, .. } = &*self.session;
        let top_layer = inspector.top_layer();
        if top_layer == 0 || self.ending != Ending::Drain {
            return top_layer;
        }
        let unsent = &self.wanted[self.wanted.partition_point(|packet| packet < next_packet)..];
        let layers = unsent.iter().map(|packet| match queue.get(packet - next_packet) {
            Some((_, info)) => info.layer,
            // It is not fetched yet, so it may be of any layer.
            None => top_layer,
        });
        layers.max().unwrap_or(top_layer)
    }

    /// Checks the index's word that decoding can begin at a packet against the packet's headers,
    /// and its word on the stream's headers there.
    fn check_entry(&mut self, packet: usize, info: &PacketInfo) -> Result<(), Fault> {
        let PacketSource { container, track, .. } = self.source;
        self.session.began_clean = info.entry == RandomAccess::Clean || info.damaged;
        // The stream's first entry has none before it to fall back on.
        if info.entry == RandomAccess::No && !info.damaged && packet != track.start() {
            return Err(Fault::FalseEntry);
        }
        track.settle_headers(container, packet, info).map_err(Fault::Fatal)?;
        if track.packets.extras(packet, true).headers != self.session.unsent_headers {
            return Err(Fault::OtherHeaders);
        }
        Ok(())
    }

    /// Weighs the damage that the container or the headers show, before the decoder sees a packet.
    ///
    /// A damaged packet after the last wanted one does not fail the pass. It is held back, and the
    /// decoder is drained instead.
    fn is_fit_to_send(&mut self, packet: usize, info: &PacketInfo) -> Result<bool, Fault> {
        let is_past_wanted = packet > self.gop.last_packet;
        // What was lost beside a packet may have been a reference, whatever that packet is.
        if self.source.track.broken.contains(&packet) {
            self.session.damaged = true;
            if is_past_wanted {
                return Ok(false);
            }
            return Err(Fault::Damage { packet, why: "a packet is missing".into() });
        }
        if info.damaged || info.after_loss {
            self.note_damage(packet, Role::Needed, "a packet is garbled or missing")?;
            return Ok(!is_past_wanted);
        }
        Ok(true)
    }

    /// Weighs the outcome of a call into the decoder, and what its log said meanwhile.
    fn check_decoder(
        &mut self,
        packet: usize,
        role: Role,
        outcome: Result<()>,
    ) -> Result<(), Fault> {
        let has_concealed = self.session.decoder.take_concealed();
        match outcome {
            Err(error) if error.kind() == ErrorKind::Limit => Err(Fault::Fatal(error)),
            Err(error) => self.note_damage(packet, role, &error.reason()),
            Ok(()) if has_concealed => {
                self.note_damage(packet, role, "the decoder had to make up part of a picture")
            }
            Ok(()) => Ok(()),
        }
    }

    /// Marks the session as damaged, and fails the pass if a wanted picture can depend on the packet.
    fn note_damage(&mut self, packet: usize, role: Role, why: &str) -> Result<(), Fault> {
        // Frame threads report late, so with them the damage may be in any packet.
        let is_located = self.session.attempt.threads == 1;
        if is_located && self.lacks_references(packet) && !self.is_wanted(packet) {
            return Ok(());
        }
        self.session.damaged = true;
        if is_located && (packet > self.gop.last_packet || role == Role::Unneeded) {
            return Ok(());
        }
        Err(Fault::Damage { packet, why: why.to_owned() })
    }

    /// Whether a packet may refer to pictures from before this session began, so that it can fail in
    /// a sound file: a leading picture of an open GOP, or one before the stream's first picture.
    fn lacks_references(&self, packet: usize) -> bool {
        let track = self.source.track;
        let is_leading = track.rank(packet) < track.rank(self.session.attempt.entry);
        is_leading || matches!(track.replayed_from, Some(first) if packet < first)
    }
}
