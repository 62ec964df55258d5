//! Copying the sound of a segment's span.
//!
//! A stream's packets come from the index of a reader of sound, so that the copy plays as that reader
//! does. Making that index may take a pass over the file, which a segment is spared where the container's
//! own times are exact. There, and where no reader takes the stream, a demuxer seeks to a little
//! before the first frame. A lossy decoder needs some earlier packets to settle, so those are copied
//! too, and the stream's edit hides them. Times here are in samples, and count from the first frame.

use std::collections::VecDeque;

use bytes::Bytes;

use super::sound_clock::SoundClock;
use super::{Segment, cannot_keep};
use crate::audio::{AudioOptions, PlacedPackets};
use crate::base::{Cancel, Error, Result};
use crate::media::{
    Clock, Demuxer, Remuxer, SampleTimes, SoundTrack, Stream, StreamKind, TrackEdit,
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
    data: Bytes,
    /// The source's own edit list hides it.
    is_discarded: bool,
    start: i64,
    end: i64,
}

/// A stream of sound on its way into the cut.
pub(super) struct SoundCopy {
    demuxer: Demuxer,
    /// Where the packets come from, if not from the demuxer.
    placed: Option<PlacedPackets>,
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
            let mut copy = Self::open(segment, info.index, info.default)?;
            if span == SoundSpan::ToItsEnd {
                copy.end = i64::MAX;
            }
            if span == SoundSpan::ToItsEnd || !copy.has_exact_times(segment) {
                copy.follow_reader(segment, pre_roll)?;
            }
            if copy.placed.is_none() {
                copy.seek_before(segment, pre_roll)?;
            }
            if copy.find_start(pre_roll)? {
                copies.push(copy);
            }
        }
        Ok(copies)
    }

    /// Skips ahead, but misses nothing of the last `pre_roll` seconds before the first frame.
    fn seek_before(&mut self, segment: &Segment, pre_roll: f64) -> Result<()> {
        let timeline = &segment.track.timeline;
        let elapsed = timeline.clock.seconds(timeline.pts(segment.frames.start) - timeline.pts(0));
        for margin in SEEK_MARGINS.into_iter().filter(|margin| *margin < elapsed) {
            // The first packet after a seek may be the end of one, so it must not be needed.
            if self.seek(segment, -margin)?
                && let Some(first) = self.read()?
                && first.end <= self.samples.ticks(-pre_roll)
            {
                break;
            }
            *self =
                Self { end: self.end, ..Self::open(segment, self.stream.index, self.is_default)? };
        }
        Ok(())
    }

    fn open(segment: &Segment, index: usize, is_default: bool) -> Result<Self> {
        let (demuxer, stream) = open_sound(segment.container, index)?;
        let rate = stream.parameters.sample_rate();
        if rate == 0 {
            return Err(cannot_keep(format!("stream {index} states no sample rate")));
        }
        let samples = Clock::new((1, rate));
        Ok(Self {
            clock: SoundClock::new(segment, &stream, demuxer.clock_may_jump()),
            demuxer,
            placed: None,
            stream,
            is_default,
            samples,
            cancel: segment.context.cancel().clone(),
            start: 0,
            end: samples.ticks(segment.reader.duration()?),
            queue: VecDeque::new(),
            previous: None,
            media_start: 0,
            heard_from: 0,
            written_to: 0,
        })
    }

    /// Whether the demuxer tells to the sample what is heard, and when. Matroska and FLV round times
    /// to milliseconds, and only an MP4's demuxer applies the trims of Opus.
    fn has_exact_times(&self, segment: &Segment) -> bool {
        let is_fine = Clock::new(self.stream.time_base).seconds(1) <= self.samples.seconds(1);
        segment.container.name == "mp4" || is_fine && self.stream.parameters.codec_name() != "opus"
    }

    /// Takes the packets from a reader of sound, if there is one for the stream.
    fn follow_reader(&mut self, segment: &Segment, pre_roll: f64) -> Result<()> {
        let options = AudioOptions::new().with_stream(self.stream.index);
        let reader = match segment.reader.audio(&options.with_context(segment.context.clone())) {
            Err(error) if error.is_about_the_data() => None,
            reader => reader?,
        };
        let seconds = self.samples.seconds(self.end);
        self.placed = reader.and_then(|reader| reader.packets(seconds, pre_roll));
        if let Some(heard) = self.placed.as_ref().map(PlacedPackets::heard) {
            (self.start, self.end) =
                (self.samples.ticks(heard.start), self.samples.ticks(heard.end));
        }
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
            let is_heard = !timed.is_discarded && end > self.start && !(begins_whole && start < 0);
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

    fn read(&mut self) -> Result<Option<TimedPacket>> {
        let Some(placed) = &mut self.placed else { return self.demux() };
        self.cancel.check()?;
        Ok(placed.read()?.map(|(data, seconds)| {
            let (start, end) = (self.samples.ticks(seconds.start), self.samples.ticks(seconds.end));
            TimedPacket { data, is_discarded: false, start, end }
        }))
    }

    /// The next packet that has a time, and that does not go back over the one before.
    fn demux(&mut self) -> Result<Option<TimedPacket>> {
        let tick = Clock::new(self.stream.time_base);
        while let Some(packet) = self.demuxer.read()? {
            self.cancel.check()?;
            let stated = self.clock.seconds(&packet).map(|seconds| self.samples.ticks(seconds));
            let start = match (stated, self.previous) {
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
            let (data, is_discarded) =
                (Bytes::copy_from_slice(packet.data()), packet.is_discarded());
            return Ok(Some(TimedPacket { data, is_discarded, start, end }));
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
            while self.queue.is_empty() && timed.end < self.end {
                match self.read()? {
                    Some(next) if next.start >= self.end => break,
                    Some(next) if next.is_discarded => {}
                    Some(next) => self.queue.push_back(next),
                    None => {
                        self.refuse_early_end()?;
                        break;
                    }
                }
            }
            self.written_to = timed.end.min(self.end);
            let dts = timed.start - self.media_start;
            let times = SampleTimes { dts, pts: dts, duration: self.written_to - timed.start };
            muxer.write(track, &timed.data, times, true)?;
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
