//! Proxies: small, lossy copies of videos that are cheap to decode, and that stand in for them.
//!
//! A proxy is no file. It is a [`ProxyLayout`], which has the source's times and orientation, and
//! MPEG-2 packets in closed GOPs of one fixed shape. So its index is known before anything is
//! encoded, and a reader of it asks a supplier for packets as it needs them. `encode` makes each GOP
//! with an encoder of its own, from planes that `shrink` has resized. A GOP is therefore the same
//! whether it is made alone or along with all the others.

mod encode;
mod shrink;

use std::iter;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub(crate) use encode::{ProxyEncoder, ProxyGop};

use super::convert::Orientation;
use super::index::Track;
use super::open::VIDEO;
use super::{VideoOptions, VideoReader};
use crate::base::{Limit, Limits, Result};
use crate::blob::Blob;
use crate::media::{Clock, CodecParameters, Container, PacketSupplier, PacketTable, Size, Stream};

/// The B pictures between two that are referred to. A sparse read skips those that it does not want.
const B_RUN: usize = 7;
/// The frames of each GOP but the last, and so its packets: an I picture and four whole runs.
pub(crate) const PROXY_GOP_FRAMES: usize = 1 + 4 * (B_RUN + 1);

/// All that a proxy has besides its packets. Caches store it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProxyLayout {
    /// The size of the source's first frame, as it is shown.
    pub(crate) source_size: Size,
    /// The shown size that was asked for.
    pub(crate) size: Size,
    /// The size of the encoded pictures, which may be a pixel or two off that.
    stored_size: Size,
    /// The source's display matrix. Pictures are cropped, but not turned.
    matrix: Option<[i32; 4]>,
    time_base: (u32, u32),
    first_pts: i64,
    /// Runs of frames that last equally long: how many, and the ticks of each.
    durations: Vec<(usize, i64)>,
}

impl ProxyLayout {
    /// The layout for a reader of a whole video. `size_for` is given the source's shown size.
    pub(crate) fn of(source: &VideoReader, size_for: impl Fn(Size) -> Size) -> Result<Self> {
        let boundaries = source.frame_boundaries()?;
        let mut durations: Vec<(usize, i64)> = Vec::new();
        for pair in boundaries.windows(2) {
            match durations.last_mut() {
                Some((count, ticks)) if *ticks == pair[1] - pair[0] => *count += 1,
                _ => durations.push((1, pair[1] - pair[0])),
            }
        }
        // The container may misstate the size, and this is that of the first picture.
        let metadata = source.metadata()?;
        let source_size = Size { width: metadata.width, height: metadata.height };
        let (container, _) = source.parts()?;
        let size = size_for(source_size);
        let Size { width, height } = Orientation::of(&container.stream).apply(size);
        Ok(Self {
            source_size,
            size,
            stored_size: Size { width: encodable_side(width), height: encodable_side(height) },
            matrix: container.stream.matrix.get().copied(),
            time_base: container.stream.time_base,
            first_pts: boundaries[0],
            durations,
        })
    }

    fn frame_count(&self) -> usize {
        self.durations.iter().map(|(count, _)| count).sum()
    }

    pub(crate) fn gop_count(&self) -> usize {
        self.frame_count().div_ceil(PROXY_GOP_FRAMES)
    }

    /// The pixels of all its frames, which its bytes roughly follow.
    pub(crate) fn pixels(&self) -> u64 {
        self.size.pixels().saturating_mul(self.frame_count() as u64)
    }

    /// Refuses the proxy of a source that is itself past the limits.
    pub(crate) fn check(&self, limits: &Limits) -> Result<()> {
        self.source_size.check(limits)?;
        limits.check(Limit::VideoFrames, self.frame_count() as u64, "the number of frames")
    }

    /// A reader with the source's frame numbers and times. Errors give it the `name`.
    pub(crate) fn reader(
        &self,
        supplier: Arc<dyn PacketSupplier>,
        name: Option<&str>,
        options: &VideoOptions,
    ) -> Result<VideoReader> {
        let mut boundaries = vec![self.first_pts];
        let mut pts = self.first_pts;
        for &(count, ticks) in &self.durations {
            for _ in 0..count {
                pts += ticks;
                boundaries.push(pts);
            }
        }
        let frame_count = boundaries.len() - 1;
        let mut packet_of_frame = vec![0; frame_count];
        let mut key_packets = Vec::new();
        for gop in 0..self.gop_count() {
            let frames = frames_of_gop(gop, frame_count);
            key_packets.push(frames.start as u32);
            for (packet, frame) in frames.clone().zip(decoding_order(frames.len())) {
                packet_of_frame[frames.start + frame] = packet as u32;
            }
        }
        let packets = PacketTable::supplied(frame_count, key_packets, supplier);
        let track = Track::known(packets, packet_of_frame, boundaries, Clock::new(self.time_base));

        let stream = Stream {
            index: 0,
            id: 0,
            parameters: CodecParameters::mpeg2(self.stored_size)?,
            time_base: self.time_base,
            frame_rate: None,
            sample_aspect_ratio: Some(1.0),
            matrix: self.matrix.map(OnceLock::from).unwrap_or_default(),
            aperture: None,
        };
        let mut no_file = Blob::from(Bytes::new());
        if let Some(name) = name {
            no_file = no_file.with_name(name);
        }
        let container = Container::of_stream(no_file, stream, VIDEO, &options.context);
        Ok(VideoReader::from_parts(container, track, options))
    }
}

/// 4:2:0 wants even sides. MPEG-2 has 14 bits for one, of which the low 12 must not all be zero.
fn encodable_side(pixels: u32) -> u32 {
    let even = pixels.clamp(2, (1 << 14) - 2).next_multiple_of(2);
    if even.is_multiple_of(1 << 12) { even + 2 } else { even }
}

fn frames_of_gop(gop: usize, frame_count: usize) -> Range<usize> {
    gop * PROXY_GOP_FRAMES..frame_count.min((gop + 1) * PROXY_GOP_FRAMES)
}

/// The frame that each packet of a GOP of `len` frames shows. A run's P picture comes first.
fn decoding_order(len: usize) -> impl Iterator<Item = usize> {
    let runs = (1..len).step_by(B_RUN + 1).flat_map(move |first| {
        let last = (first + B_RUN).min(len - 1);
        iter::once(last).chain(first..last)
    });
    iter::once(0).chain(runs)
}
