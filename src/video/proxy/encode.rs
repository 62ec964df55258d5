//! Encoding the GOPs of a proxy.
//!
//! MPEG-2 at a fixed quantiser decodes nearly twice as fast as H.264 of the same quality, is as
//! quick to encode, and needs no library beside FFmpeg.

use std::sync::Arc;

use bytes::Bytes;

use super::shrink::{Shrinker, matrix_for};
use super::{B_RUN, PROXY_GOP_FRAMES, ProxyLayout, decoding_order, frames_of_gop};
use crate::base::{Error, ErrorKind, Result};
use crate::media::{
    ColorMatrix, Container, Encoder, EncoderSettings, Picture, PlaneScratch, Size,
    codec_library_version, encoder_names,
};
use crate::video::VideoReader;
use crate::video::decode::PictureReader;
use crate::video::index::Track;
use crate::video::writer::{StoredFormat, YuvEncoding, open_encoder};

const ENCODER: &str = "mpeg2video";
/// It gives a PSNR of about 42 dB.
const QUANTISER: u32 = 4;
/// FFmpeg's `FF_QP2LAMBDA`: the units of `global_quality` in one step of the quantiser.
const LAMBDA_PER_STEP: u32 = 118;
/// MPEG-2 knows only a few rates. This one is never read, since the layout has the times.
const NOMINAL_RATE: u32 = 25;
/// Raise it with any change to the pictures or to the layout, so that stored proxies are made anew.
const REVISION: u32 = 2;

/// The packets of a GOP in decoding order. It is `None` where the source is damaged, or where its
/// pictures are not those that its index promised.
pub(crate) type ProxyGop = Option<Vec<Bytes>>;

/// Makes any GOPs of one proxy. In rising order they take one pass over the source.
pub(crate) struct ProxyEncoder {
    container: Arc<Container>,
    track: Arc<Track>,
    size: Size,
    pictures: PictureReader,
    shrinker: Shrinker,
    unpacked: PlaneScratch,
}

impl ProxyEncoder {
    /// A text that differs whenever the same source would give another proxy.
    pub(crate) fn version() -> Result<String> {
        if !encoder_names().iter().any(|(name, _)| name == ENCODER) {
            return Err(Error::unsupported(format!("this FFmpeg has no encoder {ENCODER}")));
        }
        Ok(format!("{REVISION} {ENCODER} {}", codec_library_version()))
    }

    /// `layout` is that of `source`.
    pub(crate) fn new(source: &VideoReader, layout: &ProxyLayout) -> Result<Self> {
        let (container, track) = source.parts()?;
        Ok(Self {
            container: container.clone(),
            track: track.clone(),
            size: layout.stored_size,
            pictures: PictureReader::default(),
            shrinker: Shrinker::new(source.options().tone_map),
            unpacked: PlaneScratch::default(),
        })
    }

    /// Fetches the source's packets for these rising GOPs, so that encoding waits for no network.
    pub(crate) fn preload(&mut self, gops: &[usize]) -> Result<()> {
        let frames = gops.iter().flat_map(|gop| frames_of_gop(*gop, self.track.len()));
        self.pictures.preload(&self.container, &self.track, &Vec::from_iter(frames))
    }

    pub(crate) fn encode(&mut self, gop: usize) -> Result<ProxyGop> {
        let Self { container, track, size, pictures, shrinker, unpacked } = self;
        let frames = frames_of_gop(gop, track.len());
        let mut opened = None;
        let is_whole = pictures.read(container, track, frames, &mut |picture: &Picture| {
            let source = picture.pixels_within(container.stream.aperture, unpacked);
            let gop = match &mut opened {
                Some(gop) => gop,
                None => opened.insert(GopEncoder::open(*size, matrix_for(&source))?),
            };
            let pts = gop.frames as i64;
            let mut drawn = Ok(());
            gop.encoder.send(pts..pts + 1, |planes| {
                drawn = shrinker.shrink(&source, *size, gop.matrix, planes);
            })?;
            drawn?;
            gop.frames += 1;
            gop.take_packets()
        })?;
        match opened {
            Some(gop) if is_whole => gop.finish().map(Some),
            _ => Ok(None),
        }
    }
}

/// The encoder of one GOP, and what it has given so far.
struct GopEncoder {
    encoder: Encoder,
    matrix: ColorMatrix,
    frames: usize,
    packets: Vec<Bytes>,
    /// The frame that each packet shows.
    order: Vec<usize>,
}

impl GopEncoder {
    fn open(size: Size, matrix: ColorMatrix) -> Result<Self> {
        let settings = EncoderSettings {
            encoder: ENCODER,
            size,
            ticks_per_second: NOMINAL_RATE,
            frame_rate: NOMINAL_RATE.into(),
            transfer: None,
            primaries: None,
            sample_aspect_ratio: 1.0,
            options: vec![
                ("flags", "+qscale+cgop".into()),
                ("global_quality", (QUANTISER * LAMBDA_PER_STEP).to_string()),
                ("g", PROXY_GOP_FRAMES.to_string()),
                ("bf", B_RUN.to_string()),
                // No change of scene starts a GOP.
                ("sc_threshold", "1000000000".into()),
                // Refining takes a quarter of the time, and saves a fiftieth of the bytes.
                ("bidir_refine", "0".into()),
            ],
        };
        let yuv = YuvEncoding { matrix, full_range: false };
        let (encoder, _) = open_encoder(&settings, StoredFormat::Yuv420, yuv)?;
        Ok(Self { encoder, matrix, frames: 0, packets: Vec::new(), order: Vec::new() })
    }

    fn take_packets(&mut self) -> Result<()> {
        while let Some(packet) = self.encoder.receive()? {
            self.order.extend(packet.pts().map(|pts| pts as usize));
            self.packets.push(Bytes::copy_from_slice(packet.data()));
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Bytes>> {
        self.encoder.drain()?;
        self.take_packets()?;
        // The reader's index counts on this order, and another would show the wrong frames.
        if !decoding_order(self.frames).eq(self.order.iter().copied()) {
            let why = format!("{ENCODER} gave its pictures in the order {:?}", self.order);
            return Err(Error::new(ErrorKind::Internal, why));
        }
        Ok(self.packets)
    }
}
