//! libavcodec's decoders of sound.
//!
//! A decoder gives every sample that its packets hold, as floats, with one list for each channel.
//! FFmpeg is told to trim nothing, since its versions differ in what they trim.

use std::ffi::{CStr, c_int};
use std::ptr::{self, NonNull};

use ffmpeg_next::packet::Mut as _;
use ffmpeg_next::{Dictionary, ffi};

use super::demuxer::Stream;
use super::log::quiet;
use super::packet::Packet;
use super::parameters::CodecParameters;
use super::{check, out_of_memory};
use crate::base::{Error, Result};

/// FFmpeg's number for the profile of plain AAC. The constant's name differs between versions.
const AAC_LOW_COMPLEXITY: c_int = 1;

pub(crate) struct SoundDecoder {
    context: NonNull<ffi::AVCodecContext>,
    frame: ffmpeg_next::frame::Audio,
}

impl SoundDecoder {
    /// `name` is that of a decoder, where the codec's default would not do. `parameters` may be left
    /// out if each packet describes itself. With `verifies`, a wrong checksum fails its packet.
    pub(crate) fn open(
        name: Option<&CStr>,
        parameters: Option<&CodecParameters>,
        verifies: bool,
    ) -> Result<Self> {
        // SAFETY: the codec is static, and the new context is owned by `decoder` from its start.
        quiet(|| unsafe {
            let (codec, name) = match (name, parameters) {
                (None, Some(stated)) => {
                    (ffi::avcodec_find_decoder(stated.raw().codec_id), stated.codec_name())
                }
                _ => {
                    let name = name.unwrap_or_default();
                    let codec = ffi::avcodec_find_decoder_by_name(name.as_ptr());
                    (codec, name.to_string_lossy().into_owned())
                }
            };
            if codec.is_null() {
                return Err(Error::unsupported(format!("this FFmpeg cannot decode {name}")));
            }
            let context = NonNull::new(ffi::avcodec_alloc_context3(codec));
            let decoder = Self {
                context: context.ok_or_else(out_of_memory)?,
                frame: ffmpeg_next::frame::Audio::empty(),
            };
            let context = decoder.context.as_ptr();
            if let Some(parameters) = parameters {
                check(ffi::avcodec_parameters_to_context(context, parameters.raw()))?;
            }
            (*context).thread_count = 1;
            (*context).flags2 |= ffi::AV_CODEC_FLAG2_SKIP_MANUAL;
            if verifies {
                (*context).err_recognition |= ffi::AV_EF_CRCCHECK | ffi::AV_EF_EXPLODE;
            }
            // AC-3 then draws its dither from each frame's bytes, and not from all frames before.
            let mut options = Dictionary::new();
            options.set("cons_noisegen", "1");
            let mut options = options.disown();
            let code = ffi::avcodec_open2(context, codec, &mut options);
            ffi::av_dict_free(&mut options);
            check(code).map_err(|error| error.during("the sound's codec header is damaged"))?;
            Ok(decoder)
        })
    }

    pub(crate) fn send(&mut self, data: &[u8]) -> Result<()> {
        if !(1..1 << 30).contains(&data.len()) {
            return Err(Error::corrupt(format!("a packet has {} bytes", data.len())));
        }
        let mut packet = ffmpeg_next::Packet::empty();
        // SAFETY: the copy goes into a buffer that was just made for its length.
        quiet(|| unsafe {
            let raw = &mut *packet.as_mut_ptr();
            check(ffi::av_new_packet(raw, data.len() as c_int)).map_err(|_| out_of_memory())?;
            raw.data.copy_from(data.as_ptr(), data.len());
            check(ffi::avcodec_send_packet(self.context.as_ptr(), raw))
        })
    }

    /// Makes the decoder give up the samples that it holds back. It takes no packet afterwards.
    pub(crate) fn drain(&mut self) -> Result<()> {
        // SAFETY: the context is open.
        check(quiet(|| unsafe { ffi::avcodec_send_packet(self.context.as_ptr(), ptr::null()) }))
    }

    /// Puts the next samples in place of those in `planes`, and returns their rate. `None` if the
    /// decoder needs a packet or has been drained.
    pub(crate) fn receive(&mut self, planes: &mut Vec<Vec<f32>>) -> Result<Option<u32>> {
        // SAFETY: the frame is owned, and null only if it could not be allocated.
        let frame = unsafe { self.frame.as_mut_ptr().as_mut() }.ok_or_else(out_of_memory)?;
        // SAFETY: the context is open.
        let code = quiet(|| unsafe { ffi::avcodec_receive_frame(self.context.as_ptr(), frame) });
        if code == ffi::AVERROR_EOF || code == ffi::AVERROR(ffmpeg_next::error::EAGAIN) {
            return Ok(None);
        }
        check(code)?;
        planes.resize(frame.ch_layout.nb_channels.max(0) as usize, Vec::new());
        // SAFETY: the frame has just been decoded, and has as many channels as there are planes.
        unsafe { copy_frame(frame, planes)? };
        Ok(Some(frame.sample_rate.max(0) as u32))
    }

    /// The rate and the channels, as far as the codec's header and the packets so far tell them.
    pub(crate) fn format(&self) -> (u32, usize) {
        // SAFETY: the context is open.
        let context = unsafe { self.context.as_ref() };
        (context.sample_rate.max(0) as u32, context.ch_layout.nb_channels.max(0) as usize)
    }

    /// For AAC: whether the packets so far use no tool that remembers more than one packet.
    pub(crate) fn is_low_complexity(&self) -> bool {
        // SAFETY: the context is open.
        unsafe { self.context.as_ref() }.profile == AAC_LOW_COMPLEXITY
    }
}

impl Drop for SoundDecoder {
    fn drop(&mut self) {
        // SAFETY: owned, and not used again.
        quiet(|| unsafe { ffi::avcodec_free_context(&mut self.context.as_ptr()) });
    }
}

/// Scales integers to the range from -1 to 1.
///
/// # Safety
/// `frame` holds decoded sound with one channel for each of `planes`.
unsafe fn copy_frame(frame: &ffi::AVFrame, planes: &mut [Vec<f32>]) -> Result<()> {
    use ffi::AVSampleFormat::*;
    let forms = [
        (AV_SAMPLE_FMT_U8, AV_SAMPLE_FMT_U8P),
        (AV_SAMPLE_FMT_S16, AV_SAMPLE_FMT_S16P),
        (AV_SAMPLE_FMT_S32, AV_SAMPLE_FMT_S32P),
        (AV_SAMPLE_FMT_S64, AV_SAMPLE_FMT_S64P),
        (AV_SAMPLE_FMT_FLT, AV_SAMPLE_FMT_FLTP),
        (AV_SAMPLE_FMT_DBL, AV_SAMPLE_FMT_DBLP),
    ];
    let is_format = |format: ffi::AVSampleFormat| format as c_int == frame.format;
    let form = forms.into_iter().find(|&(packed, planar)| is_format(packed) || is_format(planar));
    let Some((packed, planar)) = form else {
        return Err(Error::unsupported("the decoder gives samples of an unknown type"));
    };
    let is_planar = is_format(planar);
    // SAFETY: each type is that of the frame's samples.
    unsafe {
        match packed {
            AV_SAMPLE_FMT_U8 => copy(frame, is_planar, planes, |x: u8| f32::from(x) / 128.0 - 1.0),
            AV_SAMPLE_FMT_S16 => copy(frame, is_planar, planes, |x: i16| f32::from(x) / 32768.0),
            AV_SAMPLE_FMT_S32 => {
                copy(frame, is_planar, planes, |x: i32| x as f32 / i32::MAX as f32)
            }
            AV_SAMPLE_FMT_S64 => {
                copy(frame, is_planar, planes, |x: i64| x as f32 / i64::MAX as f32)
            }
            AV_SAMPLE_FMT_FLT => copy(frame, is_planar, planes, |x: f32| x),
            _ => copy(frame, is_planar, planes, |x: f64| x as f32),
        }
    }
    Ok(())
}

/// # Safety
/// As for [`copy_frame`], and the frame's samples are of type `T`.
unsafe fn copy<T: Copy>(
    frame: &ffi::AVFrame,
    is_planar: bool,
    planes: &mut [Vec<f32>],
    scale: impl Fn(T) -> f32,
) {
    let (count, channels) = (frame.nb_samples.max(0) as usize, planes.len());
    for (channel, plane) in planes.iter_mut().enumerate() {
        plane.clear();
        if count == 0 {
            continue;
        }
        let (index, len) = if is_planar { (channel, count) } else { (0, count * channels) };
        // SAFETY: a planar frame has a buffer for each channel, and a packed one has one for all.
        let samples = unsafe {
            std::slice::from_raw_parts(frame.extended_data.add(index).read().cast::<T>(), len)
        };
        if is_planar {
            plane.extend(samples.iter().map(|sample| scale(*sample)));
        } else {
            plane.extend(samples.chunks_exact(channels).map(|all| scale(all[channel])));
        }
    }
}

/// Counts the samples of Vorbis packets, which takes the modes of the set-up header.
pub(crate) struct VorbisCounter(NonNull<ffi::AVVorbisParseContext>);

impl VorbisCounter {
    pub(crate) fn new(parameters: &CodecParameters) -> Result<Self> {
        let headers = parameters.extradata();
        let damaged = || Error::corrupt("the sound's codec header is damaged");
        if headers.is_empty() {
            return Err(damaged());
        }
        // SAFETY: the pointer and the length are those of the extradata, which FFmpeg has padded.
        let parser = quiet(|| unsafe {
            ffi::av_vorbis_parse_init(headers.as_ptr(), headers.len() as c_int)
        });
        NonNull::new(parser).map(Self).ok_or_else(damaged)
    }

    /// Packets must come in order. `None` if this one holds no sound.
    pub(crate) fn count(&mut self, packet: &[u8]) -> Option<u32> {
        let len = c_int::try_from(packet.len()).ok()?;
        // SAFETY: the parser is owned, and the length is that of `packet`.
        let samples =
            quiet(|| unsafe { ffi::av_vorbis_parse_frame(self.0.as_ptr(), packet.as_ptr(), len) });
        samples.try_into().ok()
    }
}

impl Drop for VorbisCounter {
    fn drop(&mut self) {
        // SAFETY: owned, and not used again.
        unsafe { ffi::av_vorbis_parse_free(&mut self.0.as_ptr()) }
    }
}

impl CodecParameters {
    pub(crate) fn duplicate(&self) -> Result<Self> {
        // SAFETY: these parameters are alive.
        unsafe { Self::copy(self.raw()) }
    }

    /// The channels of sound that the container states, or 0.
    pub(crate) fn channel_count(&self) -> usize {
        self.raw().ch_layout.nb_channels.max(0) as usize
    }

    /// The samples at the start that the container marks as the encoder's priming.
    pub(crate) fn priming(&self) -> u64 {
        self.raw().initial_padding.max(0) as u64
    }

    /// The bytes in each block, if the codec has blocks of one size, or else 0.
    pub(crate) fn block_bytes(&self) -> u32 {
        self.raw().block_align.max(0) as u32
    }

    /// The bytes that one sample of all channels takes, if the codec is plain PCM.
    pub(crate) fn pcm_sample_bytes(&self) -> Option<u32> {
        // SAFETY: it takes any codec id.
        let bits = unsafe { ffi::av_get_exact_bits_per_sample(self.raw().codec_id) };
        let bytes = u32::try_from(bits / 8).ok()?.checked_mul(self.channel_count() as u32)?;
        if bytes > 0 { Some(bytes) } else { None }
    }
}

impl Stream {
    /// The seconds by which the demuxer times this stream's packets too early, in that container.
    ///
    /// It takes Matroska's `CodecDelay` off every time, but first rounds it to whole ticks.
    pub(crate) fn earliness(&self, container: &str) -> f64 {
        let rate = self.parameters.sample_rate();
        if container != "matroska" || rate == 0 {
            return 0.0;
        }
        let (priming, rate) = (self.parameters.priming() as f64, f64::from(rate));
        let (numerator, denominator) = (f64::from(self.time_base.0), f64::from(self.time_base.1));
        // One division, since the usual delay lies exactly between two ticks.
        let ticks = (priming * denominator / (rate * numerator)).round();
        ticks * numerator / denominator - priming / rate
    }
}

impl Packet {
    /// The samples at its start and at its end that the container marks as not to be played.
    pub(crate) fn trimmed_samples(&self) -> (u64, u64) {
        let marks = self.side_data(ffi::AVPacketSideDataType::AV_PKT_DATA_SKIP_SAMPLES);
        match marks.unwrap_or_default().as_chunks() {
            ([start, end, ..], _) => {
                let count = |field: &[u8; 4]| i32::from_le_bytes(*field).max(0) as u64;
                (count(start), count(end))
            }
            _ => (0, 0),
        }
    }
}
