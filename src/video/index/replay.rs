//! Asking a decoder what no header can tell.
//!
//! [`play`] decodes as a player would, with every packet and past any damage. Each picture comes back
//! with the number of its packet. [`first_picture`] stops at the first, for its size and colours, and
//! [`replay`] watches them all, for the display order.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::order::DisplayOrder;
use super::scanner::ScannedPacket;
use crate::base::{Error, ErrorKind, Result};
use crate::media::{Container, Decoder, PacketTable, Picture, PictureDescription, Size};
use crate::video::bitstream::RandomAccess;

const MAX_FETCH_PACKETS: usize = 64;

enum Event<'a> {
    Picture(&'a Picture, &'a Decoder),
    /// The decoder called this packet corrupt.
    Rejected(usize),
}

/// Decodes from a packet on, until the stream ends or `observe` breaks off.
fn play(
    container: &Container,
    packets: &PacketTable,
    start: usize,
    has_b_pictures: bool,
    mut observe: impl FnMut(Event) -> ControlFlow<()>,
) -> Result<()> {
    let mut decoder = Decoder::open(&container.stream.parameters, 1, &container.limits)?;
    decoder.expect_reordering(None);
    decoder.expect_b_pictures(has_b_pictures);
    let mut next = start;
    while next < packets.len() {
        // Short fetches at first, since one picture is often all that is wanted.
        let end = packets.len().min(next + (next - start).clamp(1, MAX_FETCH_PACKETS));
        for data in packets.fetch(container, next..end)? {
            container.cancel.check()?;
            let sent = decoder.send(&data, packets.extras(next, next == start), next as i64);
            let flow = match sent.and_then(|()| receive_all(&mut decoder, &mut observe)) {
                Ok(flow) => flow,
                Err(error) if error.kind() == ErrorKind::Corrupt => observe(Event::Rejected(next)),
                Err(error) => return Err(error),
            };
            if flow.is_break() {
                return Ok(());
            }
            next += 1;
        }
    }
    container.cancel.check()?;
    match decoder.drain().and_then(|()| receive_all(&mut decoder, &mut observe)) {
        Err(error) if error.kind() != ErrorKind::Corrupt => Err(error),
        _ => Ok(()),
    }
}

/// Shows `observe` each picture that the decoder has ready.
fn receive_all(
    decoder: &mut Decoder,
    observe: &mut impl FnMut(Event) -> ControlFlow<()>,
) -> Result<ControlFlow<()>> {
    while let Some(picture) = decoder.receive()? {
        if observe(Event::Picture(&picture, decoder)).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// The facts about a stream that only decoding a picture can tell.
pub(in crate::video) struct FirstPicture {
    pub(in crate::video) size: Size,
    pub(in crate::video) description: PictureDescription,
    pub(in crate::video) frame_rate: Option<f64>,
}

/// `None` if no packet from `start` on gives a picture.
pub(in crate::video) fn first_picture(
    container: &Container,
    packets: &PacketTable,
    start: usize,
) -> Result<Option<FirstPicture>> {
    let mut first = None;
    play(container, packets, start, false, |event| {
        let Event::Picture(picture, decoder) = event else { return ControlFlow::Continue(()) };
        first = Some(FirstPicture {
            size: picture.size(),
            description: picture.describe(),
            frame_rate: decoder.frame_rate(),
        });
        ControlFlow::Break(())
    })?;
    Ok(first)
}

/// What a plain decode from start to end has shown.
pub(super) struct Replay {
    pub(super) order: DisplayOrder,
    /// For each packet, a hash of its picture.
    pub(super) fingerprints: Vec<u64>,
}

pub(super) fn replay(
    container: &Container,
    packets: &PacketTable,
    scanned: &[ScannedPacket],
) -> Result<Replay> {
    let is_start = |packet: &ScannedPacket| {
        (packet.is_key && !packet.info.pictureless) || packet.info.is_entry()
    };
    let start = scanned.iter().position(is_start).unwrap_or(0);
    let has_b_pictures = scanned.iter().any(|packet| packet.info.has_b_picture);
    let mut log = DecodeLog::new(scanned.len());
    play(container, packets, start, has_b_pictures, |event| log.record(event))?;
    log.rejected.retain(|packet| !scanned[*packet as usize].info.pictureless);
    if log.has_unpaired_picture {
        return Err(Error::unsupported(
            "the video packs several pictures into one packet; encode it again",
        ));
    }

    let pictures = log.pictures_with_rejected();
    let mut frames = pictures.clone();
    frames.retain(|packet| !scanned[*packet as usize].is_discarded);
    let mut entries = Vec::new();
    for (number, packet) in scanned.iter().enumerate().skip(start) {
        if number == start || is_confirmed_entry(packet, log.outcomes[number]) {
            entries.push(number as u32);
        }
    }
    let order = DisplayOrder { pictures, frames: Arc::new(frames), entries: Arc::new(entries) };
    Ok(Replay { order, fingerprints: log.fingerprints })
}

/// What decoding a packet gave.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Nothing,
    Picture,
    KeyPicture,
}

fn is_confirmed_entry(packet: &ScannedPacket, outcome: Outcome) -> bool {
    match packet.info.entry {
        RandomAccess::No => false,
        RandomAccess::Open | RandomAccess::Clean => outcome != Outcome::Nothing,
        // With no header to go by, the container and the decoder must agree.
        RandomAccess::Unknown => packet.is_key && outcome == Outcome::KeyPicture,
    }
}

/// The events of one decode.
struct DecodeLog {
    /// The packets that gave a picture, in the order of those pictures.
    pictures: Vec<u32>,
    rejected: Vec<u32>,
    /// For each packet.
    outcomes: Vec<Outcome>,
    fingerprints: Vec<u64>,
    /// A picture came from no packet, or from one that had given a picture already.
    has_unpaired_picture: bool,
}

impl DecodeLog {
    fn new(packet_count: usize) -> Self {
        Self {
            pictures: Vec::new(),
            rejected: Vec::new(),
            outcomes: vec![Outcome::Nothing; packet_count],
            fingerprints: vec![0; packet_count],
            has_unpaired_picture: false,
        }
    }

    fn record(&mut self, event: Event) -> ControlFlow<()> {
        match event {
            Event::Rejected(packet) => self.rejected.push(packet as u32),
            Event::Picture(picture, _) => {
                let packet = usize::try_from(picture.tag()).unwrap_or(usize::MAX);
                if self.outcomes.get(packet) != Some(&Outcome::Nothing) {
                    self.has_unpaired_picture = true;
                    return ControlFlow::Break(());
                }
                self.outcomes[packet] =
                    if picture.is_key() { Outcome::KeyPicture } else { Outcome::Picture };
                self.fingerprints[packet] = picture.fingerprint();
                self.pictures.push(packet as u32);
            }
        }
        ControlFlow::Continue(())
    }

    /// A packet that was rejected after the first picture stands for a frame that cannot be read, so
    /// that later ones keep their numbers. It goes before the first picture of a later packet.
    fn pictures_with_rejected(&self) -> Vec<u32> {
        let first = self.pictures.iter().copied().min().unwrap_or(u32::MAX);
        let is_lost =
            |packet: &u32| *packet > first && self.outcomes[*packet as usize] == Outcome::Nothing;
        let mut lost = self.rejected.iter().copied().filter(is_lost).peekable();
        let mut merged = Vec::with_capacity(self.pictures.len());
        for &picture in &self.pictures {
            while let Some(packet) = lost.next_if(|packet| *packet < picture) {
                merged.push(packet);
            }
            merged.push(picture);
        }
        merged.extend(lost);
        merged
    }
}
