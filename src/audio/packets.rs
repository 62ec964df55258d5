//! A stream as numbered packets, which FFmpeg decodes.
//!
//! The index knows the position at which each packet's samples begin. Every packet is held to the
//! count that the index has for it, so a stream that was miscounted fails and is never shifted.

use std::ops::Range;

use bytes::Bytes;

use super::codec::{Codec, CodecSetup};
use super::sink::Sink;
use super::track::{Format, Samples};
use crate::base::{Error, Limit, Limits, Result};
use crate::blob::Blob;
use crate::media::{PacketTable, SoundDecoder};

/// How much is fetched at a time. Local bytes stay in the processor's cache, and remote ones are
/// worth their round trip.
pub(super) fn fetch_bytes(file: &Blob) -> u64 {
    if file.is_remote() { 4 << 20 } else { 64 << 10 }
}

/// Where the bytes of packets come from.
pub(super) trait PacketSource: Send + Sync {
    /// The first of these packets: at least one.
    fn fetch(&self, file: &Blob, packets: Range<usize>) -> Result<Vec<Bytes>>;

    /// The size of a packet. Only the pre-roll of MP3 asks for it.
    fn size(&self, packet: usize) -> u32;
}

/// Packets that each lie in one piece in the file.
pub(super) struct InFile(PacketTable);

impl InFile {
    pub(super) fn new(offsets: Vec<u64>, sizes: Vec<u32>) -> Self {
        let no_times = vec![0; sizes.len()];
        Self(PacketTable::in_file(offsets, sizes, no_times, None))
    }
}

impl PacketSource for InFile {
    fn fetch(&self, file: &Blob, packets: Range<usize>) -> Result<Vec<Bytes>> {
        let count = self.0.count_within(packets.clone(), fetch_bytes(file)).max(1);
        self.0.read_from_file(file, packets.take(count))
    }

    fn size(&self, packet: usize) -> u32 {
        self.0.size(packet)
    }
}

/// The position at which each packet begins, and then that at which the last one ends.
pub(super) struct Starts(Vec<u64>);

impl Starts {
    pub(super) fn new() -> Self {
        Self(vec![0])
    }

    /// For packets that all hold as many samples.
    pub(super) fn even(packets: usize, samples: u32) -> Self {
        Self((0..=packets as u64).map(|packet| packet * u64::from(samples)).collect())
    }

    pub(super) fn push(&mut self, samples: u32) {
        self.0.push(self.end() + u64::from(samples));
    }

    /// The same packets, if each count was one of blocks of this many samples.
    pub(super) fn scaled(mut self, samples: u32) -> Self {
        for start in &mut self.0 {
            *start *= u64::from(samples);
        }
        self
    }

    pub(super) fn check(&self, limits: &Limits) -> Result<()> {
        limits.check(Limit::VideoFrames, self.packets() as u64, "the number of packets of sound")
    }

    pub(super) fn packets(&self) -> usize {
        self.0.len() - 1
    }

    pub(super) fn of(&self, packet: usize) -> u64 {
        self.0[packet]
    }

    pub(super) fn end(&self) -> u64 {
        self.0[self.packets()]
    }

    /// The packet that holds a position.
    pub(super) fn packet_at(&self, position: u64) -> usize {
        self.0.partition_point(|start| *start <= position) - 1
    }
}

pub(super) struct Packets<S> {
    pub(super) setup: CodecSetup,
    pub(super) starts: Starts,
    pub(super) source: S,
}

impl<S: PacketSource> Samples for Packets<S> {
    fn decode(&self, file: &Blob, positions: Range<u64>, sink: &mut Sink) -> Result<()> {
        let (setup, starts) = (&self.setup, &self.starts);
        let first = starts.packet_at(positions.start);
        let mut next = setup.pre_roll(first, starts, |packet| self.source.size(packet));
        // Opus resamples its speech mode, which looks ahead and gives samples a packet late.
        let lags = setup.codec == Codec::Opus;
        let end = starts.packet_at(positions.end - 1) + 1 + usize::from(lags);
        let end = end.min(starts.packets());
        let mut pass = Pass {
            decoder: setup.open_decoder()?,
            format: setup.format,
            planes: Vec::new(),
            position: starts.of(next),
            wanted: positions,
        };
        while next < end {
            for packet in self.source.fetch(file, next..end)? {
                let is_pre_roll = next < first && !lags;
                next += 1;
                if !packet.is_empty() {
                    pass.decoder.send(&packet).map_err(|error| pass.damaged(error))?;
                }
                if is_pre_roll {
                    pass.discard(starts.of(next))?;
                    continue;
                }
                pass.deliver(sink)?;
                if !lags && next < starts.packets() && pass.position != starts.of(next) {
                    return Err(pass.miscounted());
                }
            }
        }
        if lags {
            pass.decoder.drain()?;
            pass.deliver(sink)?;
        }
        if pass.position < pass.wanted.end { Err(pass.miscounted()) } else { Ok(()) }
    }

    fn packets(&self) -> Option<(&Starts, &dyn PacketSource)> {
        Some((&self.starts, &self.source))
    }
}

/// One decoder's way through some packets.
struct Pass {
    decoder: SoundDecoder,
    format: Format,
    planes: Vec<Vec<f32>>,
    /// That of the next sample that the decoder gives.
    position: u64,
    wanted: Range<u64>,
}

impl Pass {
    fn receive(&mut self) -> Result<Option<u32>> {
        self.decoder.receive(&mut self.planes).map_err(|error| self.damaged(error))
    }

    fn deliver(&mut self, sink: &mut Sink) -> Result<()> {
        while let Some(rate) = self.receive()? {
            if (Format { rate, channels: self.planes.len() }) != self.format {
                return Err(self.format.changes_at(self.position));
            }
            sink.push(&self.planes, self.position, &self.wanted)?;
            self.position += self.planes[0].len() as u64;
        }
        Ok(())
    }

    /// Drops whatever a packet of the pre-roll gives, which may be nothing.
    fn discard(&mut self, next_position: u64) -> Result<()> {
        while self.receive()?.is_some() {}
        self.position = next_position;
        Ok(())
    }

    fn damaged(&self, error: Error) -> Error {
        Error::corrupt(error.reason()).during(self.format.damaged_at(self.position))
    }

    fn miscounted(&self) -> Error {
        self.damaged(Error::corrupt("a packet holds another number of samples than it states"))
    }
}
