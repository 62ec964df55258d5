//! Reading the packets of one window, and no more than it needs.
//!
//! A frame that is shown before the wanted time may be stored after one that is shown later. So
//! reading goes on past that time, until the codec's rules leave no room for another such frame.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::base::Result;
use crate::media::{Clock, Codec, Container, Demuxer, Packet, PacketStore, PacketTable};
use crate::video::bitstream::RandomAccess;
use crate::video::index::Track;
use crate::video::index::order::{Proof, prove_order};
use crate::video::index::scanner::{Scan, Scanner};
use crate::video::index::times::FrameTimer;

/// No picture is decoded more than 16 packets after one that is shown later.
const MAX_PACKETS_PAST: usize = 17;
/// As many as the usual patterns of B-frames need.
const USUAL_PACKETS_PAST: usize = 4;
/// Enough where pictures come in their order. It is also enough for the first frame of a stream,
/// since the pictures that are shown before a key frame follow it at once.
const MIN_PACKETS_PAST: usize = 2;
/// With GOPs beyond this size a full index serves better.
const MAX_WINDOW_BYTES: usize = 64 << 20;
/// How many key frames are tried, each earlier than the last, for one that is shown in time.
const MAX_SEEKS: usize = 3;

pub(super) struct Window {
    pub(super) track: Track,
    /// Whether the demuxer ended before the frames after the wanted time were certain.
    pub(super) ran_out: bool,
    /// Whether one of its packets carries the codec's headers.
    pub(super) has_headers: bool,
}

#[derive(Clone, Copy)]
pub(super) struct WindowReader<'a> {
    pub(super) container: &'a Container,
    /// Those in force at the stream's beginning.
    headers: &'a [u8],
    /// Whether the key frame must carry the headers itself.
    pub(super) needs_headers: bool,
    /// The demuxer's times are this many ticks later than the head's.
    pub(super) delay: i64,
    /// The demuxer leaves packets out before this offset.
    pub(super) whole_from: u64,
}

/// An AVI has only the times at which packets are decoded, and its frames take those in turn.
fn time_of(packet: &Packet) -> Option<i64> {
    packet.pts().or(packet.dts())
}

impl<'a> WindowReader<'a> {
    pub(super) fn new(container: &'a Container, headers: &'a [u8]) -> Self {
        Self { container, headers, needs_headers: false, delay: 0, whole_from: 0 }
    }

    /// The window of the first frame. The demuxer is at the first packet.
    pub(super) fn head(&self, demuxer: &mut Demuxer) -> Result<Option<Window>> {
        let Some(first) = demuxer.read()? else { return Ok(None) };
        self.read(demuxer, first, None)
    }

    /// The window of some times.
    pub(super) fn around(
        &self,
        demuxer: &mut Demuxer,
        ticks: &Range<i64>,
    ) -> Result<Option<Window>> {
        let mut target = ticks.start + self.delay;
        for _ in 0..MAX_SEEKS {
            if !demuxer.seek_time(target)? {
                break;
            }
            let Some(first) = demuxer.read()? else { break };
            let Some(decoded_at) = first.dts().or(first.pts()) else { break };
            if first.offset().unwrap_or(0) < self.whole_from {
                break;
            }
            match self.read(demuxer, first, Some(ticks.end + self.delay))? {
                // A seek goes by when a key frame is decoded, and it may be shown later.
                Some(late) if late.track.timeline.pts(0) > ticks.start => target = decoded_at - 1,
                window => return Ok(window),
            }
        }
        Ok(None)
    }

    /// Reads on from the packet `first` until every frame up to the demuxer's tick `until` has come,
    /// and the one after. Without that tick, it is the first key frame that is wanted.
    fn read(
        &self,
        demuxer: &mut Demuxer,
        first: Packet,
        mut until: Option<i64>,
    ) -> Result<Option<Window>> {
        let is_head = until.is_none();
        let mut scanner = Scanner::new(self.container, self.headers);
        let mut kept = Vec::new();
        let mut kept_bytes = 0;
        let mut packets_past = 0;
        let mut next = Some(first);
        while let Some(packet) = &next {
            let Some(time) = time_of(packet) else { return Ok(None) };
            kept_bytes += packet.data().len();
            if packet.after_loss || kept_bytes > MAX_WINDOW_BYTES {
                return Ok(None);
            }
            scanner.push(packet)?;
            kept.push(Bytes::copy_from_slice(packet.data()));
            if packet.is_key() {
                until.get_or_insert(time);
            }
            let scan = scanner.scan();
            let is_picture = scan.packets.last().is_some_and(|packet| !packet.info.hidden);
            if is_picture && until.is_some_and(|until| time > until) {
                packets_past += 1;
                if self.has_enough(scan, packets_past, is_head) {
                    break;
                }
            }
            next = demuxer.read()?;
        }
        if demuxer.ended_early() {
            return Ok(None);
        }
        let (packets, scan) = scanner.finish(PacketStore::Memory(kept));
        if scan.packets.iter().any(|packet| packet.after_join) {
            return Ok(None);
        }
        let has_headers = scan.packets.iter().any(|packet| packet.info.has_headers);
        let track = self.index(packets, scan, is_head);
        Ok(track.map(|track| Window { track, ran_out: next.is_none(), has_headers }))
    }

    /// Whether no later packet can hold a wanted frame or the one after those. `packets_past` of the
    /// pictures so far have a later time than the wanted ones.
    fn has_enough(&self, scan: &Scan, packets_past: usize, is_head: bool) -> bool {
        if is_head || !scan.may_reorder {
            return packets_past >= MIN_PACKETS_PAST;
        }
        if packets_past < USUAL_PACKETS_PAST {
            return false;
        }
        let order_step = match self.container.stream.parameters.codec() {
            // Only the picture that was decoded last can be overtaken.
            Codec::Mpeg2 | Codec::Mpeg4 => return true,
            // The count is of fields.
            Codec::H264 => 2,
            _ => 1,
        };
        packets_past >= MAX_PACKETS_PAST || has_no_gap(scan, packets_past - 1, order_step)
    }

    fn index(&self, packets: PacketTable, mut scan: Scan, is_head: bool) -> Option<Track> {
        for packet in &mut scan.packets {
            packet.pts = packet.pts.map(|pts| pts - self.delay);
        }
        let is_untimed = scan.packets.iter().all(|packet| packet.pts.is_none());
        let proof = if is_untimed { Proof::EitherWitness } else { Proof::BothWitnesses };
        let mut order = prove_order(&scan, proof).ok().filter(|order| !order.frames.is_empty())?;
        if self.needs_headers && !scan.packets[order.entries[0] as usize].info.has_headers {
            return None;
        }
        if is_untimed && !is_head {
            // In the whole stream the leading pictures are shown too, and take the earliest times.
            let time = |packet: &u32| scan.packets[*packet as usize].dts;
            let mut times: Vec<_> = order.pictures.iter().map(time).collect();
            times.sort_unstable();
            for (packet, time) in order.pictures.iter().zip(times) {
                scan.packets[*packet as usize].pts = time;
            }
        }
        let stream = &self.container.stream;
        let timer = FrameTimer::new(Clock::new(stream.time_base), stream.frame_rate.unwrap_or(1.0));
        let timeline = timer.assign(&scan.packets, Arc::make_mut(&mut order.frames), None);
        Some(Track::new(packets, order, timeline))
    }
}

/// Whether the order counts leave no room for another picture, but among the `spare` last ones.
fn has_no_gap(scan: &Scan, spare: usize, order_step: u64) -> bool {
    let mut pictures = Vec::with_capacity(scan.packets.len());
    for info in scan.packets.iter().map(|packet| &packet.info).filter(|info| !info.hidden) {
        let Some(order) = info.order else { return false };
        pictures.push((order, info.entry == RandomAccess::Clean));
    }
    pictures.sort_unstable();
    pictures.truncate(pictures.len() - spare);
    // A closed GOP starts the count over, after all the pictures before it.
    pictures
        .array_windows()
        .all(|[(before, _), (order, is_clean)]| *is_clean || order.abs_diff(*before) <= order_step)
}
