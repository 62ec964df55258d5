//! Asking a decoder what no header can tell.

use super::order::{Order, Scanned};
use crate::base::{Error, ErrorKind, Result};
use crate::media::{Container, Decoder, PacketTable, Picture, PictureDescription, Size};
use crate::video::bitstream::RandomAccess;

enum Event<'a> {
    Picture(&'a Picture, &'a Decoder),
    Rejected(usize),
}

/// Decodes from a packet on, past any damage, for as long as `observe` returns true.
fn play(
    container: &Container,
    packets: &PacketTable,
    start: usize,
    mut observe: impl FnMut(Event) -> bool,
) -> Result<()> {
    let mut decoder = Decoder::open(&container.stream.parameters, 1, &container.limits)?;
    decoder.expect_reordering(None);
    let mut next = start;
    while next <= packets.len() {
        container.cancel.check()?;
        // Short fetches at first, since one picture is often all that is wanted.
        let ahead = packets.len().min(next + (next - start).clamp(1, 64));
        let fetched =
            if next < ahead { packets.fetch(container, next..ahead)? } else { Vec::new() };
        for data in fetched.iter().map(Some).chain(fetched.is_empty().then_some(None)) {
            let mut outcome = match data {
                Some(data) => decoder.send(data, packets.extras(next, next == start), next as i64),
                None => decoder.drain(),
            };
            while outcome.is_ok() {
                match decoder.receive() {
                    Ok(Some(picture)) if !observe(Event::Picture(&picture, &decoder)) => {
                        return Ok(());
                    }
                    Ok(Some(_)) => {}
                    Ok(None) => break,
                    Err(error) => outcome = Err(error),
                }
            }
            match outcome {
                Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
                Err(_) if data.is_some() && !observe(Event::Rejected(next)) => return Ok(()),
                _ => next += 1,
            }
        }
    }
    Ok(())
}

pub(in crate::video) struct FirstPicture {
    pub(in crate::video) size: Size,
    pub(in crate::video) description: PictureDescription,
    pub(in crate::video) frame_rate: Option<f64>,
}

pub(in crate::video) fn first_picture(
    container: &Container,
    packets: &PacketTable,
    start: usize,
) -> Result<Option<FirstPicture>> {
    let mut first = None;
    play(container, packets, start, |event| {
        if let Event::Picture(picture, decoder) = event {
            let (size, description) = (picture.size(), picture.describe());
            first = Some(FirstPicture { size, description, frame_rate: decoder.frame_rate() });
        }
        first.is_none()
    })?;
    Ok(first)
}

/// The pictures of a plain decode from start to end, and the fingerprint of each by its packet.
pub(super) fn replay(
    container: &Container,
    packets: &PacketTable,
    scanned: &[Scanned],
) -> Result<(Order, Vec<u64>)> {
    let is_entry = |packet: &Scanned| packet.traits.is_entry();
    let start = scanned.iter().position(|packet| packet.key || is_entry(packet)).unwrap_or(0);
    let (mut pictures, mut rejected) = (Vec::<u32>::new(), Vec::new());
    // For each packet that has given a picture, whether that was a key frame.
    let mut outcomes: Vec<Option<bool>> = vec![None; scanned.len()];
    let (mut paired, mut fingerprints) = (true, vec![0; scanned.len()]);
    play(container, packets, start, |event| {
        match event {
            Event::Rejected(packet) => rejected.push(packet as u32),
            Event::Picture(picture, _) => {
                match usize::try_from(picture.tag()).ok().and_then(|at| outcomes.get_mut(at)) {
                    Some(outcome @ None) => {
                        *outcome = Some(picture.is_key());
                        pictures.push(picture.tag() as u32);
                        fingerprints[picture.tag() as usize] = picture.fingerprint();
                    }
                    _ => paired = false,
                }
            }
        }
        paired
    })?;
    if !paired {
        return Err(Error::unsupported(
            "the video packs several pictures into one packet; encode it again",
        ));
    }
    // A rejected packet stands for a frame that cannot be read, so that later ones keep their numbers.
    let first = pictures.iter().copied().min().unwrap_or(u32::MAX);
    let rejected = rejected
        .into_iter()
        .filter(|packet| *packet > first && outcomes[*packet as usize].is_none());
    let mut rejected = rejected.peekable();
    let mut merged = Vec::with_capacity(pictures.len());
    for packet in pictures {
        merged.extend(std::iter::from_fn(|| rejected.next_if(|rejected| *rejected < packet)));
        merged.push(packet);
    }
    merged.extend(rejected);

    let begins = |number: &usize| {
        let (packet, outcome) = (&scanned[*number], outcomes[*number]);
        let vouched =
            packet.traits.entry == RandomAccess::Unknown && packet.key && outcome == Some(true);
        *number == start || vouched || (is_entry(packet) && outcome.is_some())
    };
    let order = Order {
        frames: merged
            .iter()
            .copied()
            .filter(|packet| !scanned[*packet as usize].discarded)
            .collect(),
        entries: (start..scanned.len()).filter(begins).map(|packet| packet as u32).collect(),
        pictures: merged,
    };
    Ok((order, fingerprints))
}
