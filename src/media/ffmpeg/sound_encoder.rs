//! libavcodec's encoders of sound.
//!
//! A [`SoundEncoder`] takes frames of one length and gives packets whose times count samples. A lossy
//! codec puts its priming before sample 0, so its first packets have negative times.

use std::ffi::c_int;

use ffmpeg_next::format::sample::{Sample as SampleFormat, Type as Layout};
use ffmpeg_next::packet::Mut;
use ffmpeg_next::{Dictionary, codec, ffi, frame};

use super::encoder::{encoding_failed, received};
use super::log::{OUR_LEVEL_OFFSET, quiet};
use super::packet::Packet;
use super::{check, failure, out_of_memory};
use crate::base::{Error, Result};

/// The speakers of one to six channels, in the order of a WAV file. Only the six have one for bass
/// alone, of which a lossy codec keeps little.
const SPEAKERS: [u64; 6] = [0x4, 0x3, 0x7, 0x107, 0x37, 0x3F];
const BITS_PER_SECOND_AND_CHANNEL: usize = 96_000;
/// More than the priming and the longest packet of Opus together.
const OPUS_TAIL: usize = 6000;
/// The samples in a frame of a codec that has no length of its own.
const FREE_FRAME_LEN: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SoundCodec {
    Aac,
    Opus,
    /// Of 24 bits.
    Flac,
    Pcm16,
}

impl SoundCodec {
    fn encoder_name(self) -> &'static str {
        match self {
            Self::Aac => "aac",
            Self::Opus => "opus",
            Self::Flac => "flac",
            Self::Pcm16 => "pcm_s16le",
        }
    }

    fn sample_format(self) -> SampleFormat {
        match self {
            Self::Aac | Self::Opus => SampleFormat::F32(Layout::Planar),
            Self::Flac => SampleFormat::I32(Layout::Packed),
            Self::Pcm16 => SampleFormat::I16(Layout::Packed),
        }
    }

    pub(crate) fn max_channels(self) -> usize {
        if self == Self::Opus { 2 } else { SPEAKERS.len() }
    }
}

/// An open encoder of sound.
pub(crate) struct SoundEncoder {
    pub(super) inner: codec::encoder::audio::Encoder,
    codec: SoundCodec,
    channels: usize,
    /// The time of the next sample.
    sent: i64,
    /// Where the sound ends, once silence is sent after it.
    end: Option<i64>,
}

impl SoundEncoder {
    /// `channels` is from 1 to the codec's most.
    pub(crate) fn open(codec: SoundCodec, sample_rate: u32, channels: usize) -> Result<Self> {
        let name = codec.encoder_name();
        let found = codec::encoder::find_by_name(name)
            .ok_or_else(|| Error::unsupported(format!("this FFmpeg has no encoder {name}")))?;
        let mut options = Dictionary::new();
        options.set("threads", "1");
        if codec == SoundCodec::Aac {
            // Noise that a decoder makes up would differ from one read to the next.
            options.set("aac_pns", "0");
            // At this bit rate, the other coder and joined channels stray much further from the input.
            options.set("aac_coder", "fast");
            options.set("aac_is", "0");
        }
        let opened = quiet(|| {
            let mut sound = codec::Context::new_with_codec(found).encoder().audio()?;
            sound.set_rate(sample_rate as c_int);
            sound.set_time_base((1, sample_rate as c_int));
            sound.set_format(codec.sample_format());
            sound.set_bit_rate(channels * BITS_PER_SECOND_AND_CHANNEL);
            // SAFETY: the context is ours and not yet open, and a layout from a mask owns no memory.
            unsafe {
                let raw = &mut *sound.as_mut_ptr();
                raw.log_level_offset = OUR_LEVEL_OFFSET;
                raw.flags |=
                    (ffi::AV_CODEC_FLAG_GLOBAL_HEADER | ffi::AV_CODEC_FLAG_BITEXACT) as c_int;
                // FFmpeg counts its own Opus encoder as an experiment.
                raw.strict_std_compliance = ffi::FF_COMPLIANCE_EXPERIMENTAL;
                if codec == SoundCodec::Flac {
                    raw.bits_per_raw_sample = 24;
                }
                ffi::av_channel_layout_from_mask(&raw mut raw.ch_layout, SPEAKERS[channels - 1]);
            }
            sound.open_as_with(found, options)
        });
        let inner = opened.map_err(|error| {
            Error::invalid(format!("{name} cannot encode {sample_rate} Hz: {}", failure(error)))
        })?;
        let mut encoder = Self { inner, codec, channels, sent: 0, end: None };
        if codec == SoundCodec::Opus {
            encoder.round_priming();
        }
        Ok(encoder)
    }

    /// Lengthens the priming to whole milliseconds, since demuxers round Matroska's delay to those.
    fn round_priming(&mut self) {
        const SAMPLES_PER_MILLISECOND: u16 = 48;
        const PRE_SKIP_OFFSET: usize = 10;
        let own = self.priming();
        let rounded = (own as u16).next_multiple_of(SAMPLES_PER_MILLISECOND);
        // SAFETY: the context is open and ours, and the two bytes lie within its extradata.
        unsafe {
            let raw = &mut *self.inner.as_mut_ptr();
            if raw.extradata_size as usize >= PRE_SKIP_OFFSET + 2 {
                raw.extradata.add(PRE_SKIP_OFFSET).copy_from(rounded.to_le_bytes().as_ptr(), 2);
                raw.initial_padding = rounded.into();
                self.sent = own - i64::from(rounded);
            }
        }
    }

    pub(crate) fn channels(&self) -> usize {
        self.channels
    }

    /// The samples of each channel in a frame. Only the last frame may be shorter.
    pub(crate) fn frame_len(&self) -> usize {
        match self.inner.frame_size() {
            0 => FREE_FRAME_LEN,
            len => len as usize,
        }
    }

    /// The samples that a decoder gives before sample 0.
    pub(crate) fn priming(&self) -> i64 {
        // SAFETY: the context is open.
        unsafe { (*self.inner.as_ptr()).initial_padding.into() }
    }

    /// The time of the next sample. Below zero, that much silence must be sent before the sound.
    pub(crate) fn sent(&self) -> i64 {
        self.sent
    }

    /// Says where the sound ends, and gives the samples of silence to send after that.
    ///
    /// FFmpeg's Opus encoder neither gives up the last samples that it holds, nor marks its padding.
    pub(crate) fn end_at(&mut self, end: i64) -> usize {
        if self.codec != SoundCodec::Opus {
            return 0;
        }
        self.end = Some(end);
        OPUS_TAIL
    }

    /// Encodes one frame of interleaved samples. A codec of integers clips them to -1 and 1.
    pub(crate) fn send(&mut self, samples: &[f32]) -> Result<()> {
        let len = samples.len() / self.channels;
        let mut frame = frame::Audio::empty();
        frame.set_format(self.codec.sample_format());
        frame.set_samples(len);
        frame.set_pts(Some(self.sent));
        // SAFETY: the frame is ours. Its buffers are allocated for `len` samples of each channel in
        // this format, and are aligned for it. It has no more planes than `data` has pointers.
        unsafe {
            let raw = frame.as_mut_ptr();
            let context = self.inner.as_ptr();
            (*raw).sample_rate = (*context).sample_rate;
            let layout = &raw const (*context).ch_layout;
            check(ffi::av_channel_layout_copy(&raw mut (*raw).ch_layout, layout))?;
            check(ffi::av_frame_get_buffer(raw, 0))?;
            let planes = (*raw).data;
            for (index, &sample) in samples[..len * self.channels].iter().enumerate() {
                match self.codec {
                    SoundCodec::Aac | SoundCodec::Opus => {
                        let plane = planes[index % self.channels].cast::<f32>();
                        plane.add(index / self.channels).write(sample);
                    }
                    SoundCodec::Flac => {
                        planes[0].cast::<i32>().add(index).write(quantized(sample, 24) << 8);
                    }
                    SoundCodec::Pcm16 => {
                        planes[0].cast::<i16>().add(index).write(quantized(sample, 16) as i16);
                    }
                }
            }
        }
        self.sent += len as i64;
        quiet(|| self.inner.send_frame(&frame)).map_err(encoding_failed)
    }

    /// Tells the encoder that no more frames come, so that it gives up the packets that it holds.
    pub(crate) fn drain(&mut self) -> Result<()> {
        quiet(|| self.inner.send_eof()).map_err(encoding_failed)
    }

    /// The next packet, or `None` if the encoder needs a frame or has been drained.
    pub(crate) fn receive(&mut self) -> Result<Option<Packet>> {
        while let Some(mut packet) = received(&mut self.inner)? {
            let start = packet.pts().unwrap_or(0);
            let (duration, end) = (packet.inner.duration(), self.end.unwrap_or(i64::MAX));
            // FLAC ends with an empty packet. The header that it brings is in the context too.
            if packet.data().is_empty() || start >= end {
                continue;
            }
            if start + duration > end {
                mark_padding(&mut packet, (start + duration - end) as u32)?;
            }
            return Ok(Some(packet));
        }
        Ok(None)
    }
}

/// Says that a packet's last samples are not played.
fn mark_padding(packet: &mut Packet, samples: u32) -> Result<()> {
    let mut skips = [0; 10];
    skips[4..8].copy_from_slice(&samples.to_le_bytes());
    let kind = ffi::AVPacketSideDataType::AV_PKT_DATA_SKIP_SAMPLES;
    // SAFETY: the packet is alive, and the new side data is null or has the length that was asked for.
    unsafe {
        let data = ffi::av_packet_new_side_data(packet.inner.as_mut_ptr(), kind, skips.len());
        if data.is_null() {
            return Err(out_of_memory());
        }
        data.copy_from(skips.as_ptr(), skips.len());
    }
    Ok(())
}

/// The nearest integer of this many bits, where 1.0 is 2^(bits-1).
fn quantized(sample: f32, bits: u32) -> i32 {
    let full_scale = (1 << (bits - 1)) as f32;
    (sample * full_scale).round().clamp(-full_scale, full_scale - 1.0) as i32
}
