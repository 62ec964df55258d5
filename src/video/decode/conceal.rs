//! Decoding through damage, as a player does.
//!
//! What FFmpeg makes up depends on all that its decoder has seen. So a [`Concealer`] is always a new
//! decoder on one thread, begins at the key frame before the damaged GOP, and gets every packet. A
//! frame is then the same whichever others are asked for. Where the decoder gives no picture, the one
//! before stays on screen.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use bytes::Bytes;

use super::plan::GopRead;
use super::session::PacketSource;
use crate::base::{ErrorKind, Result};
use crate::media::{Decoder, Picture};
use crate::video::index::Track;

const FETCH_PACKETS: usize = 32;

pub(super) struct Concealer {
    decoder: Decoder,
    track: Weak<Track>,
    /// The entry of the GOP that it serves.
    entry: usize,
    /// The packet at which it began.
    start: usize,
    next_packet: usize,
    fetched: VecDeque<Bytes>,
    is_drained: bool,
    /// The rank that was last asked for.
    last_rank: u32,
    /// The latest picture up to that rank.
    on_screen: Option<Picture>,
    /// A picture that came out before its turn was asked for, with its rank.
    ahead: Option<(u32, Picture)>,
}

/// Gives `deliver` a picture for each wanted packet. Returns false if the stream has none at all.
///
/// `kept` holds the decoder for a later read of the same GOP.
pub(super) fn conceal(
    kept: &mut Option<Concealer>,
    source: &PacketSource,
    gop: &GopRead,
    deliver: &mut dyn FnMut(usize, &Picture) -> Result<()>,
) -> Result<bool> {
    let track = source.track;
    let mut concealer = match kept.take().filter(|kept| kept.can_continue(track, gop)) {
        Some(concealer) => concealer,
        None => Concealer::new(source, gop.entry, track.entry_before(gop.entry))?,
    };
    for (index, &packet) in gop.packets.iter().enumerate() {
        let rank = track.rank(packet);
        concealer.advance(source, rank)?;
        // The GOP before is destroyed too. Doubling the distance keeps the work in proportion.
        while concealer.on_screen.is_none() && concealer.start > track.start() {
            let further = concealer.start.saturating_sub(gop.entry - concealer.start);
            concealer = Concealer::new(source, gop.entry, track.entry_before(further))?;
            concealer.advance(source, rank)?;
        }
        let ahead = concealer.ahead.as_ref().map(|(_, picture)| picture);
        let Some(picture) = concealer.on_screen.as_ref().or(ahead) else { return Ok(false) };
        picture.size().check(&source.container.limits)?;
        deliver(index, picture)?;
    }
    *kept = Some(concealer);
    Ok(true)
}

impl Concealer {
    /// With no `start` it begins where the stream does.
    fn new(source: &PacketSource, entry: usize, start: Option<usize>) -> Result<Self> {
        let PacketSource { container, track, .. } = source;
        let mut decoder = Decoder::open(&container.stream.parameters, 1, &container.limits)?;
        decoder.tolerate_damage();
        decoder.expect_reordering(track.replayed_from.is_none().then_some(track.reordering));
        decoder.expect_b_pictures(track.reordering > 0);
        let start = start.unwrap_or(track.start());
        Ok(Self {
            decoder,
            track: Arc::downgrade(track),
            entry,
            start,
            next_packet: start,
            fetched: VecDeque::new(),
            is_drained: false,
            last_rank: 0,
            on_screen: None,
            ahead: None,
        })
    }

    fn can_continue(&self, track: &Arc<Track>, gop: &GopRead) -> bool {
        std::ptr::eq(self.track.as_ptr(), Arc::as_ptr(track))
            && self.entry == gop.entry
            && self.last_rank <= track.rank(gop.packets[0])
    }

    /// Puts on screen the pictures that come out before the first of a higher rank.
    fn advance(&mut self, source: &PacketSource, rank: u32) -> Result<()> {
        self.last_rank = rank;
        loop {
            if self.ahead.is_none() {
                self.ahead = self.next_picture(source)?;
            }
            match self.ahead.take_if(|(ahead, _)| *ahead <= rank) {
                Some((_, picture)) => self.on_screen = Some(picture),
                None => return Ok(()),
            }
        }
    }

    /// With its rank. `None` at the end of the stream.
    fn next_picture(&mut self, source: &PacketSource) -> Result<Option<(u32, Picture)>> {
        let track = source.track;
        loop {
            if let Some(picture) = past_damage(self.decoder.receive())? {
                match usize::try_from(picture.tag()) {
                    Ok(packet) if packet < self.next_packet => {
                        return Ok(Some((track.rank(packet), picture)));
                    }
                    _ => continue,
                }
            }
            if self.is_drained {
                return Ok(None);
            }
            self.send_next(source)?;
        }
    }

    fn send_next(&mut self, source: &PacketSource) -> Result<()> {
        source.check_cancel()?;
        let PacketSource { container, track, .. } = source;
        let packet = self.next_packet;
        if self.fetched.is_empty() && packet < track.packets.len() {
            let end = track.packets.len().min(packet + FETCH_PACKETS);
            self.fetched = track.packets.fetch(container, packet..end)?.into();
        }
        let Some(data) = self.fetched.pop_front() else {
            self.is_drained = true;
            return past_damage(self.decoder.drain());
        };
        self.next_packet += 1;
        let extras = track.packets.extras(packet, packet == self.start);
        past_damage(self.decoder.send(&data, extras, packet as i64))
    }
}

/// Takes a decoder's complaint about the data for no result. A limit that is passed still counts.
fn past_damage<T: Default>(outcome: Result<T>) -> Result<T> {
    match outcome {
        Err(error) if error.is_about_the_data() && error.kind() != ErrorKind::Limit => {
            Ok(T::default())
        }
        outcome => outcome,
    }
}
