//! The sound of a video that is being written.
//!
//! Sound and frames come in any order and in pieces of any length. So the packets of both wait in
//! queues, and are interleaved only when the video is finished. Sample 0 lies at frame 0. An MP4
//! marks the encoder's priming and padding with an edit, and WebM with a delay and a discard.

use ndarray::{Array2, ArrayView2};

use super::formats::ContainerFormat;
use crate::base::{Cancel, Error, Result};
use crate::media::{PacketQueue, SoundCodec, SoundEncoder};

const AAC_RATES: [u32; 13] =
    [7350, 8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 64000, 88200, 96000];
const OPUS_RATE: u32 = 48_000;
/// The most that a frame of FLAC can state.
const MAX_RATE: u32 = 384_000;

/// Sound on its way into a video.
pub(super) struct SoundWriter {
    codec: SoundCodec,
    sample_rate: u32,
    /// Opened by the first samples, which fix the number of channels.
    encoder: Option<SoundEncoder>,
    /// Interleaved samples that do not yet fill a frame.
    pending: Vec<f32>,
    packets: PacketQueue,
}

/// All the sound of a video, as packets.
pub(super) struct EncodedSound {
    pub(super) encoder: SoundEncoder,
    pub(super) sample_rate: u32,
    /// The samples of each channel that are played.
    pub(super) len: i64,
    pub(super) packets: PacketQueue,
}

impl SoundWriter {
    pub(super) fn new(
        container: ContainerFormat,
        lossless: bool,
        sample_rate: u32,
    ) -> Result<Self> {
        let codec = match container {
            ContainerFormat::Mov if lossless => SoundCodec::Pcm16,
            ContainerFormat::Mp4 | ContainerFormat::Mov => SoundCodec::Aac,
            ContainerFormat::Matroska => SoundCodec::Flac,
            ContainerFormat::WebM => SoundCodec::Opus,
        };
        check_rate(codec, sample_rate)?;
        Ok(Self {
            codec,
            sample_rate,
            encoder: None,
            pending: Vec::new(),
            packets: PacketQueue::new(),
        })
    }

    /// Refuses samples that cannot be written, before any of them is.
    pub(super) fn check(&self, samples: ArrayView2<f32>) -> Result<()> {
        let (channels, len) = samples.dim();
        let most = self.codec.max_channels();
        if !(1..=most).contains(&channels) {
            return Err(Error::invalid(format!(
                "sound must be (channels, samples), in this file with 1 to {most} channels, not \
                 ({channels}, {len})"
            )));
        }
        if let Some(encoder) = &self.encoder
            && encoder.channels() != channels
        {
            let first = encoder.channels();
            let why = format!("this sound has {channels} channels, but the first had {first}");
            return Err(Error::invalid(why));
        }
        if !samples.iter().all(|sample| sample.is_finite()) {
            return Err(Error::invalid("the sound has a sample that is NaN or infinite"));
        }
        Ok(())
    }

    /// Adds samples that have passed [`check`](Self::check).
    pub(super) fn write(&mut self, samples: ArrayView2<f32>, cancel: &Cancel) -> Result<()> {
        let encoder = match &mut self.encoder {
            Some(encoder) => encoder,
            None => {
                let opened = SoundEncoder::open(self.codec, self.sample_rate, samples.nrows())?;
                self.pending = vec![0.0; -opened.sent() as usize * opened.channels()];
                self.encoder.insert(opened)
            }
        };
        let frame_len = encoder.frame_len() * encoder.channels();
        for sample in samples.t() {
            self.pending.push(*sample);
            if self.pending.len() == frame_len {
                cancel.check()?;
                encoder.send(&self.pending)?;
                self.pending.clear();
                collect_packets(encoder, &mut self.packets)?;
            }
        }
        Ok(())
    }

    /// `None` if no sample was written.
    pub(super) fn finish(mut self, cancel: &Cancel) -> Result<Option<EncodedSound>> {
        let Some(encoder) = &mut self.encoder else { return Ok(None) };
        let channels = encoder.channels();
        let len = encoder.sent() + (self.pending.len() / channels) as i64;
        let silence = Array2::zeros((channels, encoder.end_at(len)));
        self.write(silence.view(), cancel)?;

        let Self { encoder, sample_rate, pending, mut packets, .. } = self;
        let Some(mut encoder) = encoder.filter(|_| len > 0) else { return Ok(None) };
        if !pending.is_empty() {
            encoder.send(&pending)?;
            collect_packets(&mut encoder, &mut packets)?;
        }
        encoder.drain()?;
        collect_packets(&mut encoder, &mut packets)?;
        Ok(Some(EncodedSound { encoder, sample_rate, len, packets }))
    }
}

fn collect_packets(encoder: &mut SoundEncoder, packets: &mut PacketQueue) -> Result<()> {
    while let Some(packet) = encoder.receive()? {
        packets.push(&packet)?;
    }
    Ok(())
}

fn check_rate(codec: SoundCodec, rate: u32) -> Result<()> {
    let rule = match codec {
        _ if !(1..=MAX_RATE).contains(&rate) => format!("a sample rate is from 1 to {MAX_RATE}"),
        SoundCodec::Aac if !AAC_RATES.contains(&rate) => {
            format!("a .mkv file takes any sample rate, but this one's AAC takes {AAC_RATES:?}")
        }
        SoundCodec::Opus if rate != OPUS_RATE => {
            format!("a .mkv file takes any sample rate, but this one's Opus takes {OPUS_RATE}")
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("{rule}, not {rate}")))
}
