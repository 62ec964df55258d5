//! Copying a plan's packets.
//!
//! A packet is copied as it is, except that an entry gets the codec's headers if a decoder that
//! begins there would not have them. The headers of each packet are read on the way. They decide
//! which samples a player may seek to, and whether the index can be believed without decoding.
//!
//! torchcodec knows only the key frames that are shown. For a frame before the first of those it has
//! FFmpeg seek, which goes by decoding times, and so takes a leading picture's own entry and loses the
//! picture. In HEVC such an entry can be marked as open. In other codecs it is left out of the sync table.

use std::collections::VecDeque;

use bytes::Bytes;

use super::plan::{MAX_LEADING, Plan, Schedule, ends_too_soon, has_picture, inspector_at};
use super::{Segment, cannot_copy};
use crate::base::{Error, Result};
use crate::media::{Codec, Remuxer, Size, VideoTrack};
use crate::video::bitstream::{Inspector, PacketInfo, RandomAccess, inspector};
use crate::video::index::first_picture;

/// What the muxer is told of the stream. It is refused if the cut would begin at another size than
/// the video does, since the segment's frames come at the video's first size.
pub(super) fn describe<'a>(
    segment: &Segment<'a>,
    plan: &Plan,
    timescale: u32,
) -> Result<VideoTrack<'a>> {
    let Segment { container, track, .. } = *segment;
    let stream = &container.stream;
    let codec = stream.parameters.codec();
    let first_size = || -> Result<Size> { Ok(segment.reader.first_picture()?.size) };
    let mut size = match stream.parameters.size() {
        Some(stated) => stated,
        None => first_size()?,
    };

    let (entry, info) = &plan.entry;
    let headers = headers_at(segment, plan.packets.start);
    let has_first_headers = !info.new_headers && headers == headers_at(segment, track.start());
    let mut picture = None;
    // In these two codecs the same headers mean the same size.
    if !(matches!(codec, Codec::H264 | Codec::Hevc) && has_first_headers) {
        let found = first_picture(container, &track.packets, plan.packets.start)?
            .ok_or_else(|| Error::corrupt("no picture of the segment can be decoded"))?;
        if found.size != size && found.size != first_size()? {
            let why =
                format!("the size changes from {} to {} before it", first_size()?, found.size);
            return Err(cannot_copy(format!(
                "a copy would not have the segment's frames, as {why}"
            )));
        }
        size = found.size;
        picture = Some(found.description);
    }

    let stated = stream.parameters.extradata();
    let is_bare = stated.starts_with(&[0, 0, 1]) || stated.starts_with(&[0, 0, 0, 1]);
    let extradata = match codec {
        Codec::Av1 if stated.is_empty() => entry,
        _ if (stated.is_empty() || is_bare) && !headers.is_empty() => headers,
        _ => stated,
    };
    Ok(VideoTrack {
        stream,
        size,
        extradata: extradata.to_vec(),
        picture,
        changes_headers: !has_first_headers || changes_headers(segment, plan),
        timescale,
    })
}

fn headers_at<'a>(segment: &Segment<'a>, packet: usize) -> &'a [u8] {
    segment.track.packets.extras(packet, true).headers
}

/// Whether the index knows of new headers after the plan's first packet.
fn changes_headers(segment: &Segment, plan: &Plan) -> bool {
    let later = plan.packets.start + 1..plan.packets.end;
    segment.track.packets.state.headers_in_force().range(later).next().is_some()
}

/// The pictures on their way into track 0.
pub(super) struct PictureCopy<'a> {
    segment: &'a Segment<'a>,
    plan: &'a Plan,
    schedule: &'a Schedule,
    codec: Codec,
    inspector: Box<dyn Inspector>,
    /// The front of `fetched`.
    next_packet: usize,
    fetched: VecDeque<Bytes>,
    /// For each sample that is written, where its headers put it in display order.
    orders: Vec<Option<i64>>,
    /// Whether a packet was not the one whole picture that the index takes it for.
    has_oddity: bool,
    /// Whether a sync sample that is shown has been written.
    shows_sync_sample: bool,
    /// The sync samples that must be marked as open.
    pub(super) open_entries: Vec<u32>,
}

impl<'a> PictureCopy<'a> {
    pub(super) fn new(segment: &'a Segment<'a>, plan: &'a Plan, schedule: &'a Schedule) -> Self {
        Self {
            segment,
            plan,
            schedule,
            codec: segment.container.stream.parameters.codec(),
            inspector: inspector_at(segment, plan.packets.start),
            next_packet: plan.packets.start,
            fetched: VecDeque::from([plan.entry.0.clone()]),
            orders: Vec::with_capacity(plan.samples.len()),
            has_oddity: false,
            shows_sync_sample: false,
            open_entries: Vec::new(),
        }
    }

    /// Writes a sample, and gives the seconds after the first frame at which it is decoded.
    pub(super) fn write_next(&mut self, muxer: &mut Remuxer) -> Result<Option<f64>> {
        let sample = self.orders.len();
        let Some(&packet) = self.plan.samples.get(sample) else { return Ok(None) };
        let times = self.schedule.times[sample];
        // What the packets with no picture before this one hold for it.
        let mut carried = Vec::new();
        while self.next_packet < packet {
            let is_left_out = has_picture(self.segment.track, self.next_packet);
            let data = self.take_packet()?;
            if is_left_out {
                continue;
            }
            self.has_oddity = true;
            let is_undecodable = self.inspector.inspect(&data).order.is_some();
            match self.codec {
                // The muxer joins a hidden frame to the next, as a superframe.
                Codec::Vp9 => muxer.write(0, &data, times, false)?,
                Codec::H264 | Codec::Hevc | Codec::Av1 if !is_undecodable => carried.extend(data),
                _ => {}
            }
        }

        let mut data = self.take_packet()?;
        let outside = self.segment.track.packets.extras(packet, false).headers;
        if !outside.is_empty() {
            self.inspector.inspect(outside);
        }
        let info = self.inspector.inspect(&data);
        self.has_oddity |= info.damaged || info.after_loss || info.irregular || info.hidden;
        self.orders.push(info.order);
        let mut is_sync = sample == 0 || self.is_seekable(packet, &info);
        if is_sync && sample > 0 && !self.shows_sync_sample && self.has_leading(packet, &info) {
            is_sync = self.codec == Codec::Hevc;
            self.open_entries.extend(is_sync.then_some(sample as u32));
        }
        self.shows_sync_sample |= is_sync && self.schedule.shown.contains(&times.pts);
        let headers = if is_sync { self.headers_for_entry(packet, &data) } else { outside };
        if !headers.is_empty() || !carried.is_empty() {
            data = [headers, &carried, &data].concat().into();
        }
        muxer.write(0, &data, times, is_sync)?;
        let ticks = times.dts - self.schedule.shown.start;
        Ok(Some(ticks as f64 / f64::from(self.schedule.timescale)))
    }

    fn take_packet(&mut self) -> Result<Bytes> {
        let Segment { container, track, context, .. } = self.segment;
        context.cancel().check()?;
        if self.fetched.is_empty() {
            let rest = self.next_packet..self.plan.packets.end;
            self.fetched = track.packets.fetch(container, rest)?.into();
        }
        self.next_packet += 1;
        Ok(self.fetched.pop_front().unwrap_or_default())
    }

    /// Whether a packet after the first goes into the sync table.
    fn is_seekable(&self, packet: usize, info: &PacketInfo) -> bool {
        let track = self.segment.track;
        if track.entry_after(packet - 1) != packet || info.entry == RandomAccess::No {
            return false;
        }
        // FFmpeg would seek to such an entry for the first frame, which cannot be decoded from it.
        let first_frame = self.plan.first_frame();
        let starts_on_leading =
            packet < first_frame && track.rank(first_frame) < track.rank(packet);
        !starts_on_leading && !ends_too_soon(track, self.codec, info, packet..self.plan.packets.end)
    }

    /// Whether the cut has pictures that follow this entry and cannot be decoded from it.
    fn has_leading(&self, packet: usize, info: &PacketInfo) -> bool {
        let track = self.segment.track;
        let mut later = (packet + 1..self.plan.packets.end).take(MAX_LEADING);
        info.entry != RandomAccess::Clean
            && later.any(|later| track.rank(later) < track.rank(packet))
    }

    /// The headers that a decoder would lack, if it began at this packet.
    fn headers_for_entry(&self, packet: usize, data: &[u8]) -> &'a [u8] {
        let headers = headers_at(self.segment, packet);
        // After a seek back, a decoder would still have the later ones.
        let mut is_lacking = changes_headers(self.segment, self.plan);
        // Otherwise the first packet's serve for all.
        if packet == self.plan.packets.start {
            let stated = self.segment.container.stream.parameters.extradata();
            let mut unaided = inspector(self.codec, stated);
            unaided.inspect(data);
            is_lacking |= unaided.headers() != headers;
        }
        if is_lacking && !data.starts_with(headers) { headers } else { &[] }
    }

    /// How many of the first frames have to be decoded, to see that the copy has them right.
    pub(super) fn frames_in_doubt(&self) -> usize {
        let Segment { track, frames, .. } = self.segment;
        let orders = self.plan.display_order.iter().filter_map(|sample| self.orders[*sample]);
        let is_vouched_for = !self.has_oddity
            && orders.is_sorted()
            && track.replayed_from.is_none()
            && track.packets.state.palettes.is_empty()
            && track.broken.range(self.plan.packets.clone()).next().is_none();
        match self.codec {
            _ if !is_vouched_for => frames.len(),
            Codec::H264 | Codec::Hevc | Codec::Av1 | Codec::Vp9 | Codec::Mpeg2 | Codec::Mpeg4 => 0,
            // What such a decoder takes from the container shows in any one picture.
            Codec::Intra | Codec::Ffv1 => 1,
            _ => frames.len(),
        }
    }
}
