//! An encoder joined to a muxer.
//!
//! The muxer writes to a spool, because it seeks back to patch what it wrote. Only the finished file
//! is copied to the output, and an MP4 gets its index moved to the front on the way. The packets of
//! a video that may get sound wait in a queue, and are muxed with that at the end.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tempfile::SpooledTempFile;

use super::formats::{ContainerFormat, StoredFormat};
use super::pack::{YuvEncoding, pack};
use super::sound::EncodedSound;
use crate::base::{Cancel, Error, Limits, Result, lock, zeroed};
use crate::blob::{Blob, Source};
use crate::media::{
    Clock, ColorMatrix, Encoder, EncoderSettings, Muxer, Packet, PacketQueue, Sample, Size,
    TrackEdit, common_timescale, move_index_first, with_edits,
};

/// A larger video moves from memory to a temporary file.
const SPOOL_BYTES: usize = 16 << 20;

/// Takes frames, and gives a complete file at the end.
pub(in crate::video) struct VideoSink {
    encoder: Encoder,
    muxer: Muxer,
    /// Takes the packets in place of the muxer, while sound may come.
    held: Option<PacketQueue>,
    clock: Clock,
    /// Where the last frame ends.
    end: i64,
    size: Size,
    format: StoredFormat,
    yuv: YuvEncoding,
    container: ContainerFormat,
    spool: Spool,
}

impl VideoSink {
    /// Takes the first of the pixel formats that works.
    pub(in crate::video) fn open(
        settings: &EncoderSettings,
        formats: &[StoredFormat],
        yuv: YuvEncoding,
        container: ContainerFormat,
    ) -> Result<Self> {
        let (format, (encoder, yuv)) =
            first_success(formats, |format| open_encoder(settings, format, yuv))?;
        let spool = Spool::new();
        let muxer = Muxer::open(spool.clone(), container.muxer_name(), &encoder, None)?;
        let (size, clock) = (settings.size, Clock::new((1, settings.ticks_per_second)));
        Ok(Self { encoder, muxer, held: None, clock, end: 0, size, format, yuv, container, spool })
    }

    /// Lets [`finish_with`](Self::finish_with) add sound. It must be called before the first frame.
    pub(super) fn expect_sound(&mut self) {
        self.held = Some(PacketQueue::new());
    }

    /// Encodes interleaved samples as the frame that is on screen during `ticks`.
    pub(in crate::video) fn write<T: Sample>(
        &mut self,
        frame: &[T],
        ticks: Range<i64>,
    ) -> Result<()> {
        self.end = ticks.end;
        self.encoder.send(ticks, |planes| pack(frame, self.size, self.format, self.yuv, planes))?;
        while let Some(packet) = self.encoder.receive()? {
            self.pass_on(packet)?;
        }
        Ok(())
    }

    fn pass_on(&mut self, packet: Packet) -> Result<()> {
        match &mut self.held {
            Some(held) => held.push(&packet),
            None => self.muxer.write(0, packet),
        }
    }

    /// Completes the file and writes all of it to `out`.
    pub(in crate::video) fn finish(self, out: &mut impl Write, cancel: &Cancel) -> Result<()> {
        self.finish_with(None, out, cancel)
    }

    pub(super) fn finish_with(
        mut self,
        mut sound: Option<EncodedSound>,
        out: &mut impl Write,
        cancel: &Cancel,
    ) -> Result<()> {
        self.encoder.drain()?;
        // The frames that the encoder has held back are encoded only now.
        while let Some(packet) = self.encoder.receive()? {
            cancel.check()?;
            self.pass_on(packet)?;
        }
        let mut edits = None;
        if let Some(held) = self.held.take() {
            if let Some(sound) = &sound {
                self.spool = Spool::new();
                let (spool, name) = (self.spool.clone(), self.container.muxer_name());
                self.muxer = Muxer::open(spool, name, &self.encoder, Some(&sound.encoder))?;
                edits = Some(self.edits(held.next_dts().unwrap_or(0), sound));
            }
            self.interleave(held, sound.as_mut(), cancel)?;
        }
        self.muxer.finish()?;
        let len = self.spool.seek(SeekFrom::End(0))?;
        let file =
            Blob::from_source(FinishedSpool { spool: self.spool, cancel: cancel.clone() }, len);
        if !self.container.has_moov_box() {
            io::copy(&mut file.reader(), out)?;
        } else if let Some((timescale, edits)) = edits {
            with_edits(&file, timescale, &edits, &Limits::default())?.copy_to(out, cancel)?;
        } else {
            move_index_first(&file, out)?;
        }
        Ok(out.flush()?)
    }

    /// Gives the muxer all packets in the order of their times.
    fn interleave(
        &mut self,
        mut frames: PacketQueue,
        mut sound: Option<&mut EncodedSound>,
        cancel: &Cancel,
    ) -> Result<()> {
        loop {
            let seconds = frames.next_dts().map_or(f64::INFINITY, |dts| self.clock.seconds(dts));
            if let Some(EncodedSound { packets, sample_rate, .. }) = sound.as_deref_mut() {
                let last = Clock::new((1, *sample_rate)).ticks(seconds);
                while packets.next_dts().is_some_and(|dts| dts <= last)
                    && let Some(packet) = packets.pop()?
                {
                    cancel.check()?;
                    self.muxer.write(1, packet)?;
                }
            }
            let Some(packet) = frames.pop()? else { return Ok(()) };
            cancel.check()?;
            self.muxer.write(0, packet)?;
        }
    }

    /// A timescale, and in it the edits that show exactly the frames and the samples that were given.
    fn edits(&self, first_dts: i64, sound: &EncodedSound) -> (u32, [TrackEdit; 2]) {
        let (video, samples) = (self.muxer.video_clock(), Clock::new((1, sound.sample_rate)));
        let timescale = common_timescale(video.denominator, [sound.sample_rate]);
        let edit = |media_time, seconds| TrackEdit {
            media_time,
            duration: Clock::new((1, timescale)).ticks(seconds),
            ..TrackEdit::default()
        };
        let edits = [
            edit(video.ticks(self.clock.seconds(-first_dts)), self.clock.seconds(self.end)),
            edit(sound.encoder.priming(), samples.seconds(sound.len)),
        ];
        (timescale, edits)
    }
}

/// An encoder that tags its stream with the matrix and the range, and the encoding that they name.
pub(in crate::video) fn open_encoder(
    settings: &EncoderSettings,
    format: StoredFormat,
    mut yuv: YuvEncoding,
) -> Result<(Encoder, YuvEncoding)> {
    yuv.full_range |= format.is_always_full_range();
    let mut settings = settings.clone();
    if format.is_yuv()
        && let Some((_, name)) = ColorMatrix::NAMES.iter().find(|(matrix, _)| *matrix == yuv.matrix)
    {
        settings.options.push(("colorspace", (*name).to_owned()));
    }
    let range = if yuv.full_range { "pc" } else { "tv" };
    settings.options.push(("color_range", range.to_owned()));
    Ok((Encoder::open(&settings, format.name())?, yuv))
}

/// The first choice that works, with what it gave. If none does, the error is that of the last.
fn first_success<T: Copy, U>(choices: &[T], attempt: impl Fn(T) -> Result<U>) -> Result<(T, U)> {
    let mut last_error = Error::invalid("there is no format to try");
    for &choice in choices {
        match attempt(choice) {
            Ok(value) => return Ok((choice, value)),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

/// Scratch space that the muxer writes to through one handle, and that is read back through another.
#[derive(Clone, Debug)]
struct Spool(Arc<Mutex<SpooledTempFile>>);

impl Spool {
    fn new() -> Self {
        Self(Arc::new(Mutex::new(SpooledTempFile::new(SPOOL_BYTES))))
    }
}

impl Write for Spool {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        lock(&self.0).write(buffer)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Spool {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        lock(&self.0).seek(to)
    }
}

/// A spool that is being copied to the output, which takes long for a large video.
#[derive(Debug)]
struct FinishedSpool {
    spool: Spool,
    cancel: Cancel,
}

impl Source for FinishedSpool {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.cancel.check()?;
        let mut file = lock(&self.spool.0);
        let mut parts = Vec::with_capacity(ranges.len());
        for range in ranges {
            let mut buffer = zeroed((range.end - range.start) as usize)?;
            file.seek(SeekFrom::Start(range.start))?;
            file.read_exact(&mut buffer)?;
            parts.push(buffer.into());
        }
        Ok(parts)
    }
}
