//! An encoder joined to a muxer.
//!
//! The muxer writes to a spool, because it seeks back to patch what it wrote. Only the finished file
//! is copied to the output, and an MP4 gets its index moved to the front on the way.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tempfile::SpooledTempFile;

use super::formats::{ContainerFormat, StoredFormat};
use super::pack::{YuvEncoding, pack};
use crate::base::{Cancel, Error, Result, lock, zeroed};
use crate::blob::{Blob, Source};
use crate::media::{
    ColorMatrix, Encoder, EncoderSettings, Muxer, Sample, Size, Stream, move_index_first,
};

/// A larger video moves from memory to a temporary file.
const SPOOL_BYTES: usize = 16 << 20;

/// Takes frames, and gives a complete file at the end.
pub(in crate::video) struct VideoSink {
    encoder: Encoder,
    /// Stream 0 is the video. Packets of the copied streams are written to it directly.
    pub(in crate::video) muxer: Muxer,
    size: Size,
    format: StoredFormat,
    yuv: YuvEncoding,
    container: ContainerFormat,
    spool: Spool,
}

impl VideoSink {
    /// Takes the first of the pixel formats, and of the containers, that works.
    ///
    /// `copies` are streams of another file that go into this one as they are.
    pub(in crate::video) fn open(
        settings: &EncoderSettings,
        formats: &[StoredFormat],
        yuv: YuvEncoding,
        containers: &[ContainerFormat],
        copies: &[&Stream],
    ) -> Result<Self> {
        let (format, (encoder, yuv)) =
            first_success(formats, |format| open_encoder(settings, format, yuv))?;
        let (container, (muxer, spool)) = first_success(containers, |container| {
            let spool = Spool::new();
            Ok((Muxer::open(spool.clone(), container.muxer_name(), &encoder, copies)?, spool))
        })?;
        Ok(Self { encoder, muxer, size: settings.size, format, yuv, container, spool })
    }

    /// Encodes interleaved samples as the frame that is on screen during `ticks`.
    pub(in crate::video) fn write<T: Sample>(
        &mut self,
        frame: &[T],
        ticks: Range<i64>,
    ) -> Result<()> {
        self.encoder.send(ticks, |planes| pack(frame, self.size, self.format, self.yuv, planes))?;
        while let Some(packet) = self.encoder.receive()? {
            self.muxer.write(0, packet, 0)?;
        }
        Ok(())
    }

    /// Completes the file and writes all of it to `out`.
    pub(in crate::video) fn finish(mut self, out: &mut impl Write, cancel: &Cancel) -> Result<()> {
        self.encoder.drain()?;
        // The frames that the encoder has held back are encoded only now.
        while let Some(packet) = self.encoder.receive()? {
            cancel.check()?;
            self.muxer.write(0, packet, 0)?;
        }
        self.muxer.finish()?;
        let len = self.spool.seek(SeekFrom::End(0))?;
        let file =
            Blob::from_source(FinishedSpool { spool: self.spool, cancel: cancel.clone() }, len);
        if self.container.has_moov_box() {
            move_index_first(&file, out)?;
        } else {
            io::copy(&mut file.reader(), out)?;
        }
        Ok(out.flush()?)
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
