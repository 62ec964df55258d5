//! Decoding the frames of steps for a caller that has no decoder of its own.
//!
//! A few decoders are kept, whatever the number of files. Each stays with one camera, whose files
//! are encoded alike, so it seldom has to be set up again.

use std::sync::Mutex;

use bytes::Bytes;
use ndarray::Array3;

use super::frames::LocatedFrames;
use super::{DEFAULT_TOLERANCE, Steps};
use crate::base::{Error, PerProcess, Result, lock};
use crate::feature::{Array, Feature, Image};
use crate::layout::lerobot::{CameraKind, StepCamera, VideoId};
use crate::media::{FrameBuffer, Size};
use crate::tensor::Tensor;
use crate::video::{
    AccessPattern, ClipLayout, Corrections, DecodeEngine, OutputSpec, PixelFormat, VideoReader,
};

const MAX_IDLE_DECODERS: usize = 16;

/// The decoders that no thread is using, with the latest last.
pub(super) struct DecoderPool(PerProcess<Mutex<Vec<Decoder>>>);

struct Decoder {
    camera: usize,
    engine: DecodeEngine,
    /// The last frame that it gave.
    position: Option<(VideoId, usize)>,
}

impl DecoderPool {
    pub(super) fn new() -> Self {
        Self(PerProcess::new())
    }

    fn take(&self, camera: usize) -> Decoder {
        let mut idle = lock(self.0.get(Mutex::default));
        match idle.iter().rposition(|decoder| decoder.camera == camera) {
            Some(found) => idle.remove(found),
            None => Decoder { camera, engine: DecodeEngine::default(), position: None },
        }
    }

    fn put_back(&self, decoder: Decoder) {
        let mut idle = lock(self.0.get(Mutex::default));
        idle.push(decoder);
        if idle.len() > MAX_IDLE_DECODERS {
            idle.remove(0);
        }
    }
}

/// Frames in `rgb24`, or in `gray16` for a depth camera.
pub(crate) struct Pictures {
    pub(crate) buffer: FrameBuffer,
    pub(crate) size: Size,
}

impl Steps {
    /// The frames of some rows, which lie in one episode. There is at least one.
    pub(crate) fn decode(
        &self,
        camera: &StepCamera,
        rows: &[usize],
        tolerance: f64,
        layout: ClipLayout,
    ) -> Result<Pictures> {
        let LocatedFrames { file, mut reader, mut frames } =
            self.locate_frames(camera, rows, tolerance, Corrections::default())?;
        let format = if camera.is_depth() { PixelFormat::Gray16 } else { PixelFormat::Rgb24 };
        let mut decoder = self.decoders.take(camera.number);
        let decode = |reader: &mut VideoReader, frames: &[usize], size| {
            let spec = OutputSpec { layout, ..OutputSpec::whole(size, format) };
            let mut buffer = FrameBuffer::new(reader.batch_bytes(&spec, frames.len())?)?;
            let latest = frames.iter().copied().max().unwrap_or(0);
            let reads_on = latest > 0 && decoder.position == Some((file, latest - 1));
            let access = if reads_on { AccessPattern::Sequential } else { AccessPattern::Random };
            reader.decode_into(&mut decoder.engine, frames, &spec, access, buffer.samples_mut())?;
            decoder.position = Some((file, latest));
            Ok(Pictures { buffer, size })
        };
        let pictures =
            self.decode_settled(&mut reader, camera, rows, tolerance, &mut frames, decode)?;
        self.decoders.put_back(decoder);
        Ok(pictures)
    }

    /// Has `decode` decode the `frames` of some rows, from pictures of the size that it is told.
    ///
    /// Decoding can show that the size or the index was wrong. It then starts over, and `frames`
    /// become those of the new index.
    pub(crate) fn decode_settled<T>(
        &self,
        reader: &mut VideoReader,
        camera: &StepCamera,
        rows: &[usize],
        tolerance: f64,
        frames: &mut Vec<usize>,
        mut decode: impl FnMut(&mut VideoReader, &[usize], Size) -> Result<T>,
    ) -> Result<T> {
        let episode = self.episode_at(rows[0])?;
        let locate = |error| episode.locate(error, camera);
        loop {
            let size = reader.source_size().map_err(locate)?;
            let had_final_index = reader.is_indexed_by_decoding();
            let outcome = decode(reader, frames, size);
            if reader.is_indexed_by_decoding() != had_final_index {
                *frames = self.frames_in(reader, camera, rows, tolerance)?;
                continue;
            }
            let decoded = outcome.map_err(locate)?;
            if reader.source_size().map_err(locate)? == size {
                return Ok(decoded);
            }
        }
    }

    /// A step's frame as the file of its cell: a PNG, or an `.npy` of millimetres.
    pub(super) fn frame_file(&self, camera: &StepCamera, row: usize) -> Result<Bytes> {
        let Pictures { mut buffer, size } =
            self.decode(camera, &[row], DEFAULT_TOLERANCE, ClipLayout::Nthwc)?;
        let (height, width) = (size.height as usize, size.width as usize);
        if let CameraKind::Depth(scale) = &camera.kind {
            scale.to_millimetres(buffer.samples_mut());
            let depths = Tensor::from_vec([height, width, 1], buffer.samples::<u16>().to_vec())?;
            return Array::new().to_file(depths);
        }
        let pixels = Array3::from_shape_vec((height, width, 3), buffer.samples::<u8>().to_vec());
        Image::new().to_file(pixels.map_err(Error::invalid)?.into())
    }
}
