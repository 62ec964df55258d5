//! Sound in any other container, such as Matroska or MPEG-TS, through FFmpeg's demuxer.
//!
//! One pass reads every packet, counts its samples and notes its time. A short stream's packets are
//! kept, and those of a long one are demuxed again when they are needed.

use std::ops::Range;

use bytes::Bytes;

use super::{describe, flv, opus_ts, wav};
use crate::audio::codec::{Codec, Counter};
use crate::audio::packets::{PacketSource, Packets, Starts};
use crate::audio::timeline::{Stretch, Stretches, Timeline};
use crate::audio::track::{AudioTrack, JumpingClock};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::media::{
    Clock, Container, ContainerFormat, Demuxer, Packet, PacketStore, PacketTable,
    PacketTableBuilder, ScannedPackets, StreamState, unwrapped_seconds,
};

const MAX_KEPT_BYTES: usize = 4 << 20;
/// A longer step of an MPEG clock is a cut in it, as it is for pictures.
const MAX_STEP_SECONDS: f64 = 10.0;

pub(super) fn open(container: Container, mut demuxer: Demuxer) -> Result<AudioTrack> {
    let Container { blob, name, stream, streams, limits, cancel, .. } = &container;
    // Such a stream may begin and end anywhere, and its times tell what was lost in between.
    let is_broadcast = matches!(name.as_str(), "mpegts" | "mpeg");
    let has_times = demuxer.format() != ContainerFormat::Sound;
    let mut counter = Counter::new(&stream.parameters)?;
    let mut timer = Timer::new(Clock::new(stream.time_base), stream.earliness(name), is_broadcast);
    let (mut starts, mut gathered) = (Starts::new(), Gathered::default());
    let (mut priming, mut padding) = (stream.parameters.priming(), 0);
    let (mut follows_fragment, mut first_offset) = (false, 0);
    while let Some(packet) = demuxer.read()? {
        cancel.check()?;
        let position = starts.end();
        if packet.new_extradata().is_some_and(|new| new != stream.parameters.extradata()) {
            return Err(Error::unsupported("the codec's set-up changes within the track of sound"));
        }
        if packet.after_loss && !is_broadcast {
            return Err(counter.damaged());
        }
        let Some(samples) = counter.count(packet.data())? else {
            follows_fragment = starts.packets() > 0;
            continue;
        };
        if follows_fragment {
            return Err(counter.damaged());
        }
        if let Some(rate) = counter.rate().filter(|_| has_times && samples > 0) {
            timer.note(&packet, position, rate);
        }
        let (at_start, at_end) = packet.trimmed_samples();
        if starts.packets() == 0 {
            priming = priming.max(at_start);
            first_offset = timer.offset;
        }
        padding = at_end.min(samples.into());
        starts.push(samples);
        starts.check(limits)?;
        gathered.push(&packet);
    }
    if demuxer.ended_early() && !is_broadcast {
        return Err(counter.damaged());
    }
    if name == "flv" && flv::has_lost_sound(blob, gathered.bytes as u64, cancel)? {
        return Err(Error::corrupt("the file is damaged, and some of its sound is lost"));
    }

    let setup = counter.finish()?;
    let format = setup.format;
    match (name.as_str(), setup.codec) {
        ("wav", Codec::Blocks) => {
            padding = wav::block_padding(blob, &stream.parameters, starts.end())?;
        }
        ("mpegts", Codec::Opus) => {
            priming = opus_ts::trimmed_samples(blob, first_offset)?.0;
            padding = opus_ts::trimmed_samples(blob, timer.offset)?.1.min(starts.end());
        }
        _ => {}
    }
    // What is marked for Vorbis is its first packet, which gives no samples anyway.
    let priming = if setup.codec == Codec::Vorbis { 0 } else { priming.max(setup.pre_skip()) };
    let kept = priming..starts.end() - padding;
    let timeline = Timeline::new(&timer.stretches, kept.clone(), format.rate);
    let description = describe(blob, name, stream, streams);
    let source = Demuxed { table: gathered.finish(demuxer), container };
    let mut track =
        AudioTrack::new(description, format, timeline, Packets { setup, starts, source });
    if is_broadcast {
        let Timer { stretches, stored, .. } = timer;
        track.jumping_clock = Some(JumpingClock { stretches, stored, kept });
    }
    Ok(track)
}

/// Finds the stretches in the times of packets, and mends a clock that wraps or starts over.
struct Timer {
    clock: Clock,
    /// The seconds by which the demuxer's times are early.
    earliness: f64,
    may_jump: bool,
    stretches: Stretches,
    /// For each stretch, its offset in the file and the seconds that are stored there.
    stored: Vec<(u64, f64)>,
    /// The stored and the mended seconds of the last packet that had a time.
    last: Option<(f64, f64)>,
    /// Whether that packet began a stretch.
    last_began: bool,
    /// The last offset that a packet stated. Those that share a container's packet state none.
    offset: u64,
}

impl Timer {
    fn new(clock: Clock, earliness: f64, may_jump: bool) -> Self {
        let (stretches, stored) = Default::default();
        Self {
            clock,
            earliness,
            may_jump,
            stretches,
            stored,
            last: None,
            last_began: false,
            offset: 0,
        }
    }

    fn note(&mut self, packet: &Packet, position: u64, rate: u32) {
        self.offset = packet.offset().unwrap_or(self.offset);
        let Some(ticks) = packet.pts().or(packet.dts()) else { return };
        let stored = self.clock.seconds(ticks) + self.earliness;
        let (mut seconds, mut is_cut) = (stored, false);
        if let Some((last_stored, last_mended)) = self.last.filter(|_| self.may_jump) {
            let step = unwrapped_seconds(stored - last_stored);
            is_cut = !(0.0..=MAX_STEP_SECONDS).contains(&step);
            seconds = last_mended + step;
        }
        if is_cut {
            seconds = self.stretches.counted(position, rate).unwrap_or(seconds);
            self.stretches.0.push(Stretch { position, seconds });
        }
        // The time of a single packet is wrong if the next one takes it back.
        if self.last_began && !self.may_jump && self.stretches.is_behind(position, seconds, rate) {
            self.stretches.0.pop();
            self.stored.pop();
        }
        self.last_began = is_cut || self.stretches.note(position, seconds, rate);
        if self.last_began {
            self.stored.push((self.offset, stored));
        }
        self.last = Some((stored, seconds));
    }
}

/// What it takes to get the packets back.
#[derive(Default)]
struct Gathered {
    table: PacketTableBuilder,
    kept: Vec<Bytes>,
    bytes: usize,
}

impl Gathered {
    fn push(&mut self, packet: &Packet) {
        self.table.push(packet);
        self.bytes += packet.data().len();
        if self.bytes <= MAX_KEPT_BYTES {
            self.kept.push(Bytes::copy_from_slice(packet.data()));
        }
    }

    fn finish(self, demuxer: Demuxer) -> PacketTable {
        let store = if self.bytes <= MAX_KEPT_BYTES {
            PacketStore::Memory(self.kept)
        } else {
            PacketStore::Scanned(ScannedPackets::of(demuxer))
        };
        self.table.finish(store, StreamState::default())
    }
}

struct Demuxed {
    container: Container,
    table: PacketTable,
}

impl PacketSource for Demuxed {
    fn fetch(&self, _file: &Blob, packets: Range<usize>) -> Result<Vec<Bytes>> {
        self.table.fetch(&self.container, packets)
    }

    fn size(&self, packet: usize) -> u32 {
        self.table.size(packet)
    }
}
