//! Copying the sound of a segment's span.
//!
//! Each stream has a demuxer of its own, which seeks to a little before the first frame. A lossy
//! decoder needs some earlier packets to settle, so those are copied too, and the stream's edit
//! hides them. Times here are in samples, and count from the first frame.

use std::collections::VecDeque;

use super::sound_clock::SoundClock;
use super::{Segment, cannot_keep};
use crate::audio::{AudioOptions, AudioReader};
use crate::base::{Cancel, Error, Result};
use crate::media::{
    Clock, Demuxer, Packet, Remuxer, SampleTimes, SoundTrack, Stream, StreamInfo, StreamKind,
    TrackEdit,
};
use crate::video::open::{open_for_copying, open_sound};

/// The lossy codecs that are known to play in step from an MP4.
const LOSSY: [&str; 8] = ["aac", "mp3", "mp2", "ac3", "eac3", "dts", "opus", "vorbis"];
/// More than Opus takes to converge, and than MP3's bit reservoir lasts at the usual rates.
const PRE_ROLL_SECONDS: f64 = 0.2;
/// How far before the first frame a seek aims. The second is for files that are loosely interleaved.
const SEEK_MARGINS: [f64; 2] = [0.5, 10.0];

/// How much of each stream is copied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SoundSpan {
    Segment,
    /// What outlasts the frames too, and in any codec that the muxer takes.
    ToItsEnd,
}

struct TimedPacket {
    packet: Packet,
    start: i64,
    end: i64,
}

/// A stream of sound on its way into the cut.
pub(super) struct SoundCopy {
    demuxer: Demuxer,
    stream: Stream,
    is_default: bool,
    clock: SoundClock,
    /// A tick for each sample.
    samples: Clock,
    cancel: Cancel,
    /// Nothing before this is heard.
    start: i64,
    /// Where the copy ends.
    end: i64,
    /// Whether the stream itself is known to end there, however its packets' times are rounded.
    ends_with_stream: bool,
    /// Packets that are read and not yet written.
    queue: VecDeque<TimedPacket>,
    /// The start and the end of the last packet that was read.
    previous: Option<(i64, i64)>,
    /// Where the first packet starts, where the sound is first heard, and how far it is written.
    media_start: i64,
    heard_from: i64,
    written_to: i64,
}

impl SoundCopy {
    /// Every stream that has sound during the segment.
    pub(super) fn open_all(segment: &Segment, span: SoundSpan) -> Result<Vec<Self>> {
        let container = segment.container;
        let streams = match container.name.as_str() {
            "mp4" | "matroska" => container.streams.clone(),
            // Other containers may not tell what a stream is until its packets are probed.
            _ => open_for_copying(&container.blob)?.streams(),
        };
        let mut copies = Vec::new();
        for info in streams.iter().filter(|stream| stream.is(StreamKind::Audio)) {
            let codec = info.codec.as_str();
            let is_lossless = matches!(codec, "flac" | "alac") || codec.starts_with("pcm_");
            if span == SoundSpan::Segment && !is_lossless && !LOSSY.contains(&codec) {
                return Err(cannot_keep(format!(
                    "MP4 cannot hold the {codec} of stream {}",
                    info.index
                )));
            }
            let pre_roll = if is_lossless { 0.0 } else { PRE_ROLL_SECONDS };
            let mut copy = Self::open_before(segment, info, pre_roll)?;
            if span == SoundSpan::ToItsEnd {
                copy.extend_to_stream(segment)?;
            }
            if copy.find_start(pre_roll)? {
                copies.push(copy);
            }
        }
        Ok(copies)
    }

    /// A copy that has missed nothing of the last `pre_roll` seconds before the first frame.
    fn open_before(segment: &Segment, info: &StreamInfo, pre_roll: f64) -> Result<Self> {
        let timeline = &segment.track.timeline;
        let elapsed = timeline.clock.seconds(timeline.pts(segment.frames.start) - timeline.pts(0));
        for margin in SEEK_MARGINS.into_iter().filter(|margin| *margin < elapsed) {
            let mut copy = Self::open(segment, info)?;
            // The first packet after a seek may be the end of one, so it must not be needed.
            if copy.seek(segment, -margin)?
                && let Some(first) = copy.read()?
                && first.end <= copy.samples.ticks(-pre_roll)
            {
                return Ok(copy);
            }
        }
        Self::open(segment, info)
    }

    fn open(segment: &Segment, info: &StreamInfo) -> Result<Self> {
        let (demuxer, stream) = open_sound(segment.container, info.index)?;
        let rate = stream.parameters.sample_rate();
        if rate == 0 {
            return Err(cannot_keep(format!("stream {} states no sample rate", info.index)));
        }
        let samples = Clock::new((1, rate));
        Ok(Self {
            clock: SoundClock::new(segment, &stream, demuxer.clock_may_jump()),
            demuxer,
            stream,
            is_default: info.default,
            samples,
            cancel: segment.context.cancel().clone(),
            start: 0,
            end: samples.ticks(segment.reader.duration()?),
            ends_with_stream: false,
            queue: VecDeque::new(),
            previous: None,
            media_start: 0,
            heard_from: 0,
            written_to: 0,
        })
    }

    /// Takes all that is played of the stream. Its priming and its padding are known to a reader of
    /// sound, if there is one for the codec. A stream whose clock may jump is taken whole.
    fn extend_to_stream(&mut self, segment: &Segment) -> Result<()> {
        self.end = i64::MAX;
        if self.demuxer.clock_may_jump() {
            return Ok(());
        }
        let options = AudioOptions::new().with_stream(self.stream.index);
        let options = options.with_context(segment.context.clone());
        let sound = match AudioReader::from_blob(segment.container.blob.clone(), &options) {
            Err(error) if error.is_about_the_data() => return Ok(()),
            reader => reader?.metadata()?,
        };
        let timeline = &segment.track.timeline;
        let first_frame = timeline.clock.seconds(timeline.pts(segment.frames.start));
        let start = -self.samples.ticks(first_frame - sound.start_time);
        (self.start, self.end) = (start.max(0), start + self.samples.ticks(sound.duration));
        self.ends_with_stream = true;
        Ok(())
    }

    /// Goes to a time or before it, if the container can.
    fn seek(&mut self, segment: &Segment, seconds: f64) -> Result<bool> {
        if self.demuxer.clock_may_jump() {
            return match self.clock.offset_before(seconds) {
                Some(offset) => self.demuxer.seek_offset(offset),
                None => Ok(false),
            };
        }
        if segment.container.name == "mp4" {
            return self.demuxer.seek_time(self.clock.ticks(seconds));
        }
        // Other containers index only the video.
        let timeline = &segment.track.timeline;
        let ticks = timeline.pts(segment.frames.start) + timeline.clock.ticks(seconds);
        self.demuxer.seek_time_of(segment.container.stream.index, ticks)
    }

    /// Queues the pre-roll and the first packet that is heard. False if there is no such packet.
    fn find_start(&mut self, pre_roll: f64) -> Result<bool> {
        // FFmpeg cannot begin in the middle of a Vorbis packet, and would play the next too early.
        let begins_whole = self.stream.parameters.codec_name() == "vorbis";
        while let Some(timed) = self.read()? {
            let TimedPacket { start, end, .. } = timed;
            if start >= self.end {
                break;
            }
            let is_heard =
                !timed.packet.is_discarded() && end > self.start && !(begins_whole && start < 0);
            if start <= self.samples.ticks(-pre_roll) {
                self.queue.clear();
            }
            self.queue.push_back(timed);
            if is_heard {
                self.media_start = self.queue[0].start;
                self.heard_from = start.max(self.start);
                return Ok(true);
            }
        }
        self.refuse_early_end()?;
        Ok(false)
    }

    /// The next packet that has a time, and that does not go back over the one before.
    fn read(&mut self) -> Result<Option<TimedPacket>> {
        let tick = Clock::new(self.stream.time_base);
        while let Some(packet) = self.demuxer.read()? {
            self.cancel.check()?;
            let stated = self.clock.seconds(&packet).map(|seconds| self.samples.ticks(seconds));
            let start = match (stated, self.previous) {
                // The reader times the stream by this packet, so it stays where it is.
                (Some(start), _) if self.ends_with_stream && start == self.start => start,
                // Matroska rounds times to milliseconds, which must not become gaps.
                (Some(start), Some((_, end)))
                    if (start - end).abs() <= self.samples.ticks(tick.seconds(1)) =>
                {
                    end
                }
                (Some(start), Some((before, end))) if start <= before.midpoint(end) => continue,
                (Some(start), _) => start,
                (None, Some((_, end))) => end,
                (None, None) => continue,
            };
            let stated = packet.duration().map(|ticks| self.samples.ticks(tick.seconds(ticks)));
            let counted = self.stream.parameters.samples_in(packet.data().len());
            let end = start + counted.or(stated).unwrap_or(1).max(1);
            self.previous = Some((start, end));
            return Ok(Some(TimedPacket { packet, start, end }));
        }
        Ok(None)
    }

    fn refuse_early_end(&self) -> Result<()> {
        if self.demuxer.ended_early() {
            return Err(Error::corrupt("the sound is damaged, and would be cut short"));
        }
        Ok(())
    }

    pub(super) fn sample_rate(&self) -> u32 {
        self.samples.denominator
    }

    pub(super) fn track(&self) -> SoundTrack<'_> {
        SoundTrack { stream: &self.stream, is_default: self.is_default }
    }

    /// Writes the packets that start up to `seconds` after the first frame.
    pub(super) fn write_until(
        &mut self,
        seconds: f64,
        muxer: &mut Remuxer,
        track: usize,
    ) -> Result<()> {
        let limit = self.samples.ticks(seconds);
        while let Some(timed) = self.queue.pop_front_if(|timed| timed.start <= limit) {
            while self.queue.is_empty() && (timed.end < self.end || self.ends_with_stream) {
                match self.read()? {
                    Some(next) if next.start >= self.end => break,
                    // The source's own edit list hides it.
                    Some(next) if next.packet.is_discarded() => {}
                    Some(next) => self.queue.push_back(next),
                    None => {
                        self.refuse_early_end()?;
                        break;
                    }
                }
            }
            let is_last = self.ends_with_stream && self.queue.is_empty();
            self.written_to = if is_last { self.end } else { timed.end.min(self.end) };
            let dts = timed.start - self.media_start;
            let times = SampleTimes { dts, pts: dts, duration: self.written_to - timed.start };
            muxer.write(track, timed.packet.data(), times, true)?;
        }
        Ok(())
    }

    /// What is heard of the packets that were written, in a movie of this timescale.
    pub(super) fn edit(&self, timescale: u32) -> TrackEdit {
        let in_movie = |samples| Clock::new((1, timescale)).ticks(self.samples.seconds(samples));
        let pause = in_movie(self.heard_from);
        TrackEdit {
            pause,
            media_time: self.heard_from - self.media_start,
            duration: (in_movie(self.written_to) - pause).max(1),
            ..TrackEdit::default()
        }
    }
}
