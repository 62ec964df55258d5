//! The index of one stream of sound, which all of its readers share.

use std::ops::Range;

use super::AudioOptions;
use super::container;
use super::options::{MAX_CHANNELS, MAX_SAMPLE_RATE};
use super::packets::{PacketSource, Starts};
use super::sink::Sink;
use super::timeline::{Stretches, Timeline};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::media::{StreamInfo, StreamKind};
use crate::storage::Context;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Format {
    pub(super) rate: u32,
    pub(super) channels: usize,
}

impl Format {
    /// Refuses what a damaged header states.
    pub(super) fn new(rate: u32, channels: usize) -> Result<Self> {
        if !(1..=MAX_SAMPLE_RATE).contains(&rate) || !(1..=MAX_CHANNELS).contains(&channels) {
            return Err(Error::corrupt(format!(
                "the header states {channels} channels at {rate} Hz, but sound may have from 1 to \
                 {MAX_CHANNELS} channels at 1 to {MAX_SAMPLE_RATE} Hz"
            )));
        }
        Ok(Self { rate, channels })
    }

    pub(super) fn changed_by(self, options: &AudioOptions) -> Self {
        Self {
            rate: options.sample_rate.unwrap_or(self.rate),
            channels: options.channels.unwrap_or(self.channels),
        }
    }

    /// The error for damage at a position.
    pub(super) fn damaged_at(self, position: u64) -> String {
        format!("the sound is damaged near {:.3} s", position as f64 / f64::from(self.rate))
    }

    /// The error for a stream that goes on in another format.
    pub(super) fn changes_at(self, position: u64) -> Error {
        let seconds = position as f64 / f64::from(self.rate);
        Error::unsupported(format!(
            "the sound changes its rate or its channels near {seconds:.3} s; convert the file to one"
        ))
    }
}

/// Where a track comes from, in the words of its metadata.
pub(super) struct Source {
    pub(super) blob: Blob,
    pub(super) container: String,
    pub(super) codec: String,
    pub(super) stream: usize,
    pub(super) streams: Vec<StreamInfo>,
}

impl Source {
    /// For a file that has one stream.
    pub(super) fn single(blob: &Blob, container: &str, codec: &str) -> Self {
        let only = StreamInfo {
            index: 0,
            kind: StreamKind::Audio.name().to_owned(),
            codec: codec.to_owned(),
            default: false,
            width: None,
            height: None,
        };
        let (container, codec) = (container.to_owned(), codec.to_owned());
        Self { blob: blob.clone(), container, codec, stream: 0, streams: vec![only] }
    }
}

/// Decodes a stream's samples by their positions.
pub(super) trait Samples: Send + Sync {
    /// Gives `sink` exactly these positions, of which there is at least one, or fails.
    fn decode(&self, file: &Blob, positions: Range<u64>, sink: &mut Sink) -> Result<()>;

    /// Where each packet's samples begin and where its bytes come from, if there is such an index.
    fn packets(&self) -> Option<(&Starts, &dyn PacketSource)> {
        None
    }
}

/// How a track was timed by a clock that may wrap or start over, as that of MPEG-TS does.
pub(super) struct JumpingClock {
    pub(super) stretches: Stretches,
    /// For each stretch, where it begins in the file and the seconds that are stored there.
    pub(super) stored: Vec<(u64, f64)>,
    pub(super) kept: Range<u64>,
}

pub(crate) struct AudioTrack {
    pub(super) source: Source,
    pub(super) format: Format,
    pub(super) timeline: Timeline,
    pub(super) jumping_clock: Option<JumpingClock>,
    samples: Box<dyn Samples>,
}

impl AudioTrack {
    pub(super) fn new(
        source: Source,
        format: Format,
        timeline: Timeline,
        samples: impl Samples + 'static,
    ) -> Self {
        Self { source, format, timeline, jumping_clock: None, samples: Box::new(samples) }
    }

    /// Indexes the stream that was asked for, or else the default one.
    pub(crate) fn open(blob: &Blob, stream: Option<usize>, context: &Context) -> Result<Self> {
        container::open(blob, stream, context).map_err(|error| blob.locate_error(error))
    }

    pub(crate) fn clock_may_jump(&self) -> bool {
        self.jumping_clock.is_some()
    }

    /// Moves a track whose clock may jump onto a video's clock, which was mended on its own.
    /// `mend` gives that clock's time for an offset in the file and the seconds stored there.
    pub(crate) fn follow(&mut self, mend: impl Fn(u64, f64) -> f64) {
        let Some(mut clock) = self.jumping_clock.take() else { return };
        for (stretch, (offset, seconds)) in clock.stretches.0.iter_mut().zip(clock.stored) {
            stretch.seconds = mend(offset, seconds);
        }
        self.timeline = Timeline::new(&clock.stretches, clock.kept, self.format.rate);
    }

    pub(super) fn packets(&self) -> Option<(&Starts, &dyn PacketSource)> {
        self.samples.packets()
    }

    /// Gives `sink` these samples, with silence wherever the track has none.
    pub(super) fn read(&self, samples: Range<i64>, sink: &mut Sink) -> Result<()> {
        let mut next = samples.start;
        for run in self.timeline.within(samples.clone()) {
            sink.push_silence((run.samples.start - next) as usize)?;
            let end = run.position + (run.samples.end - run.samples.start) as u64;
            self.samples.decode(&self.source.blob, run.position..end, sink)?;
            next = run.samples.end;
        }
        sink.push_silence((samples.end - next) as usize)
    }
}
