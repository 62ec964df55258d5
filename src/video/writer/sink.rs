//! An encoder joined to a muxer, which writes to scratch space until the file is complete.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tempfile::SpooledTempFile;

use super::pack::{Colors, pack};
use crate::base::{Error, Result, lock, zeroed};
use crate::blob::{Blob, Source};
use crate::media::{
    ColorMatrix, Encoder, EncoderSettings, Muxer, Sample, Stream, move_index_first,
};

/// A larger video moves from memory to a temporary file.
const SPOOL_BYTES: usize = 16 << 20;

pub(in crate::video) struct Sink {
    encoder: Encoder,
    pub(in crate::video) muxer: Muxer,
    settings: EncoderSettings,
    colors: Colors,
    spool: Spool,
    is_mp4: bool,
}

impl Sink {
    /// Takes the first of the pixel formats, and of the containers, that works.
    pub(in crate::video) fn open(
        settings: EncoderSettings,
        formats: &[&'static str],
        colors: Colors,
        containers: &[&str],
        copies: &[&Stream],
    ) -> Result<Self> {
        let (encoder, settings, colors) = first_success(formats, |&pixel_format| {
            let is_yuv = pixel_format.starts_with("yuv");
            let colors = Colors {
                full_range: colors.full_range || !is_yuv || pixel_format.starts_with("yuvj"),
                ..colors
            };
            let mut settings = EncoderSettings { pixel_format, ..settings.clone() };
            let matrix =
                ColorMatrix::NAMES.iter().find(|(matrix, _)| is_yuv && *matrix == colors.matrix);
            settings.options.extend(matrix.map(|(_, name)| ("colorspace", (*name).to_owned())));
            settings
                .options
                .push(("color_range", if colors.full_range { "pc" } else { "tv" }.to_owned()));
            Ok((Encoder::open(&settings)?, settings, colors))
        })?;
        let (muxer, spool, is_mp4) = first_success(containers, |&container| {
            let spool = Spool(Arc::new(Mutex::new(SpooledTempFile::new(SPOOL_BYTES))));
            Ok((
                Muxer::open(spool.clone(), container, &encoder, copies)?,
                spool,
                matches!(container, "mp4" | "mov"),
            ))
        })?;
        Ok(Self { encoder, muxer, settings, colors, spool, is_mp4 })
    }

    /// Encodes interleaved samples as the frame that is on screen during `ticks`.
    pub(in crate::video) fn write<T: Sample>(
        &mut self,
        frame: &[T],
        ticks: Range<i64>,
    ) -> Result<()> {
        let EncoderSettings { size, pixel_format, .. } = self.settings;
        self.encoder.send(ticks, |planes| pack(frame, size, pixel_format, self.colors, planes))?;
        self.pass_on()
    }

    fn pass_on(&mut self) -> Result<()> {
        while let Some(packet) = self.encoder.receive()? {
            self.muxer.write(0, packet, 0)?;
        }
        Ok(())
    }

    pub(in crate::video) fn finish(mut self, out: &mut impl Write) -> Result<()> {
        self.encoder.drain()?;
        self.pass_on()?;
        self.muxer.finish()?;
        let len = self.spool.seek(SeekFrom::End(0))?;
        let file = Blob::from_source(self.spool, len);
        if self.is_mp4 {
            move_index_first(&file, out)?;
        } else {
            io::copy(&mut file.reader(), out)?;
        }
        Ok(out.flush()?)
    }
}

fn first_success<T, U>(choices: &[T], attempt: impl Fn(&T) -> Result<U>) -> Result<U> {
    let none = Err(Error::invalid("there is no format to try"));
    choices.iter().fold(none, |outcome, choice| outcome.or_else(|_| attempt(choice)))
}

#[derive(Clone, Debug)]
struct Spool(Arc<Mutex<SpooledTempFile>>);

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

impl Source for Spool {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let mut file = lock(&self.0);
        let read = |range: &Range<u64>| {
            let mut buffer = zeroed((range.end - range.start) as usize)?;
            file.seek(SeekFrom::Start(range.start))?;
            file.read_exact(&mut buffer)?;
            Ok(buffer.into())
        };
        ranges.iter().map(read).collect()
    }
}
