//! An index from reading every packet's headers.

use std::collections::BTreeSet;
use std::sync::Mutex;

use bytes::Bytes;

use super::Track;
use super::order::{Scan, Scanned};
use super::replay::{first_picture, replay};
use super::times::Times;
use crate::base::{Error, Result};
use crate::media::{Clock, Container, DemuxCursor, Demuxer, PacketId, PacketStore, PacketTable};

/// The packets of a file up to this size are kept, which saves demuxing them again.
const KEPT_FILE_BYTES: u64 = 8 << 20;
const DEFAULT_FRAME_RATE: f64 = 25.0;

pub(super) fn index(
    container: &Container,
    mut demuxer: Demuxer,
    by_decoding: bool,
) -> Result<Track> {
    let keeps = container.blob.len() <= KEPT_FILE_BYTES;
    let (mut scan, mut kept, mut marks) = (Scan::new(container, &[]), Vec::new(), Vec::new());
    while let Some(packet) = demuxer.read()? {
        scan.push(&packet, container)?;
        if keeps {
            kept.push(Bytes::copy_from_slice(packet.data()))
        } else {
            marks.push(PacketId::of(&packet))
        }
    }
    let (clock_may_jump, is_raw) = (demuxer.clock_may_jump(), demuxer.is_raw());
    let lost_until = demuxer.stated_duration().filter(|_| demuxer.ended_early());
    let store = match keeps {
        true => PacketStore::Memory(kept),
        false => {
            PacketStore::Demuxed { marks, cursor: Mutex::new(DemuxCursor { demuxer, next: None }) }
        }
    };
    let packets = PacketTable { store, notes: std::mem::take(&mut scan.notes) };

    let clock = Clock::new(container.stream.time_base);
    let mut frame_rate = container.stream.frame_rate;
    if is_raw {
        frame_rate = first_picture(container, &packets, 0)?
            .and_then(|first| first.frame_rate)
            .or(frame_rate);
        scan.scanned
            .iter_mut()
            .for_each(|packet| (packet.pts, packet.dts, packet.duration) = (None, None, None));
    }
    let times = Times::new(clock, frame_rate.unwrap_or(DEFAULT_FRAME_RATE));
    if clock_may_jump {
        times.mend_jumps(&mut scan.scanned);
    }
    let proven = if by_decoding { None } else { scan.order(false) };
    let (mut order, fingerprints) = match proven {
        Some(order) => (order, Vec::new()),
        None => replay(container, &packets, &scan.scanned)?,
    };
    let Some(&first_picture) = order.pictures.iter().min().filter(|_| !order.frames.is_empty())
    else {
        return Err(Error::corrupt("the video stream holds no picture that can be decoded"));
    };
    let timeline = times.assign(&scan.scanned, &mut order.frames, lost_until);
    let mut track = Track::new(packets, &order.pictures, order.frames, order.entries, timeline);
    track.broken = broken_packets(&scan.scanned, clock_may_jump);
    track.replayed_from = (!fingerprints.is_empty()).then_some(first_picture as usize);
    track.fingerprints = fingerprints;
    Ok(track)
}

/// The packets on either side of a loss.
fn broken_packets(scanned: &[Scanned], is_transport_stream: bool) -> BTreeSet<usize> {
    let mut broken = BTreeSet::new();
    for (number, packet) in
        scanned.iter().enumerate().skip(1).filter(|(_, packet)| packet.after_loss)
    {
        if !is_transport_stream {
            // Timed by their slots alone, the pictures before a loss may be shown after it.
            broken.extend(number.saturating_sub(if packet.pts.is_some() { 1 } else { 4 })..number);
            broken.extend((!packet.traits.is_entry()).then_some(number));
        // Joined transport streams look like a loss, which is reported a packet or two early.
        } else if !scanned[number..].iter().take(3).any(|packet| packet.traits.is_entry()) {
            broken.extend(number - 1..=number + 1);
        }
    }
    broken
}
