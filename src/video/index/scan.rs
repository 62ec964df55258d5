//! An index from reading every packet.
//!
//! The packets are demuxed once, and their clock is mended if it jumps. Their headers then give the
//! display order, or else a decoder does, and last each frame gets its time.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;

use super::Track;
use super::damage::drop_frames_past_gap;
use super::order::{Proof, Unproven, prove_order};
use super::replay::{Replay, first_picture, replay};
use super::scanner::{Scan, ScannedPacket, Scanner};
use super::times::FrameTimer;
use crate::base::{Error, Result};
use crate::media::{Clock, Container, Demuxer, PacketStore, PacketTable, ScannedPackets};

/// The packets of a file up to this size are kept, which saves demuxing them again.
const MAX_KEPT_FILE_BYTES: u64 = 8 << 20;
/// FLV gives the offset of a packet's tag, which lies up to this far before its data.
const FLV_LEAD: u64 = 16;
const DEFAULT_FRAME_RATE: f64 = 25.0;

/// Where the display order comes from.
#[derive(Clone, Copy)]
pub(super) enum OrderSource {
    /// The headers, unless they prove none.
    Headers,
    Decoder,
}

pub(super) fn build_track(
    container: &Container,
    demuxer: Demuxer,
    source: OrderSource,
) -> Result<Track> {
    let is_raw = demuxer.is_raw();
    let clock_may_jump = demuxer.clock_may_jump();
    let WholeStream { packets, mut scan, lost_until, lacks_packets, ends_badly } =
        WholeStream::read(container, demuxer)?;

    let mut frame_rate = container.stream.frame_rate;
    if is_raw {
        // The demuxer made up its times, and only the bitstream can know the rate.
        if let Some(first) = first_picture(container, &packets, 0)? {
            frame_rate = first.frame_rate.or(frame_rate);
        }
        for packet in &mut scan.packets {
            *packet = ScannedPacket { pts: None, dts: None, duration: None, ..*packet };
        }
    }
    let clock = Clock::new(container.stream.time_base);
    let timer = FrameTimer::new(clock, frame_rate.unwrap_or(DEFAULT_FRAME_RATE));
    if clock_may_jump {
        timer.mend_jumps(&mut scan.packets);
    } else {
        timer.mend_restarts(&mut scan.packets);
    }

    let Replay { mut order, fingerprints } = find_order(container, &packets, &scan, source)?;
    if order.frames.is_empty() {
        return Err(Error::corrupt("the video stream holds no picture that can be decoded"));
    }
    if lacks_packets && scan.may_reorder {
        drop_frames_past_gap(&scan.packets, &mut order, container.stream.parameters.codec());
    }
    let mut replayed_from = None;
    if !fingerprints.is_empty() {
        replayed_from = order.pictures.iter().min().map(|packet| *packet as usize);
    }
    let timeline = timer.assign(&scan.packets, Arc::make_mut(&mut order.frames), lost_until);
    Ok(Track {
        broken: broken_packets(&scan.packets, clock_may_jump),
        replayed_from,
        fingerprints,
        is_cut: lacks_packets || container.cut_at.is_some(),
        ends_badly,
        ..Track::new(packets, order, timeline)
    })
}

struct WholeStream {
    packets: PacketTable,
    scan: Scan,
    /// If damage ended the stream early, the seconds that the container says it lasts.
    lost_until: Option<f64>,
    /// Whether the container is lenient, and the end of the stream may be cut off.
    lacks_packets: bool,
    ends_badly: bool,
}

impl WholeStream {
    fn read(container: &Container, mut demuxer: Demuxer) -> Result<Self> {
        let keeps_packets = container.blob.len() <= MAX_KEPT_FILE_BYTES;
        let mut scanner = Scanner::new(container, &[]);
        let mut kept = Vec::new();
        let mut ends_within_packet = false;
        while let Some(packet) = demuxer.read()? {
            // These demuxers give what there is of the packet in which the file ends.
            let end = packet.offset().map(|offset| offset + packet.data().len() as u64 + FLV_LEAD);
            ends_within_packet |= packet.after_loss && end >= Some(container.blob.len());
            if container.lenient && ends_within_packet {
                break;
            }
            scanner.push(&packet)?;
            if keeps_packets {
                kept.push(Bytes::copy_from_slice(packet.data()));
            }
        }
        let ends_badly = container.cut_at.is_some() || ends_within_packet || demuxer.ended_early();
        let is_cut = container.lenient && ends_badly;
        let lost_until = demuxer.stated_duration().filter(|_| demuxer.ended_early() && !is_cut);
        // An AVI counts its packets, and may have lost only the index behind them.
        let counted = demuxer.stated_packets().filter(|_| container.name == "avi");
        let store = if keeps_packets {
            PacketStore::Memory(kept)
        } else {
            PacketStore::Scanned(ScannedPackets::of(demuxer))
        };
        let (packets, scan) = scanner.finish(store);
        let last_dts = scan.packets.last().and_then(|packet| packet.dts);
        let has_all = counted.is_some_and(|count| last_dts >= Some(count - 1));
        Ok(Self { packets, scan, lost_until, lacks_packets: is_cut && !has_all, ends_badly })
    }
}

/// The result has fingerprints only if the stream was decoded.
fn find_order(
    container: &Container,
    packets: &PacketTable,
    scan: &Scan,
    source: OrderSource,
) -> Result<Replay> {
    let why = match source {
        OrderSource::Headers => match prove_order(scan, Proof::EitherWitness) {
            Ok(order) => return Ok(Replay { order, fingerprints: Vec::new() }),
            Err(unproven) => unproven,
        },
        OrderSource::Decoder => Unproven::Refuted,
    };
    tracing::debug!(
        "decoding all of {} to number its frames, since {why}",
        container.logged_name()
    );
    replay(container, packets, &scan.packets)
}

/// The packets on either side of a loss.
fn broken_packets(packets: &[ScannedPacket], is_transport_stream: bool) -> BTreeSet<usize> {
    let mut broken = BTreeSet::new();
    for (number, packet) in packets.iter().enumerate().skip(1) {
        if !packet.after_loss {
            continue;
        }
        if is_transport_stream {
            // Joined transport streams look like a loss, which is reported a packet or two early.
            let is_join = packets[number..].iter().take(3).any(|packet| packet.info.is_entry());
            if !is_join {
                broken.extend(number - 1..=number + 1);
            }
        } else {
            // With no PTS of their own, the last few pictures before a loss may be shown after it.
            let before = if packet.pts.is_some() { 1 } else { 4 };
            broken.extend(number.saturating_sub(before)..number);
            if !packet.info.is_entry() {
                broken.insert(number);
            }
        }
    }
    broken
}
