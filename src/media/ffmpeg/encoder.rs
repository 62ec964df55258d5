//! libavcodec's encoders, and libavformat's muxers.
//!
//! An [`Encoder`] takes frames that its caller draws and gives packets, and a [`Muxer`] writes those
//! and any of sound into a container. Both are bit-exact, and the encoder has one thread, so the same
//! input gives the same bytes.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::io::{Seek, Write};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr;

use ffmpeg_next::format::context::{Output, StreamIo};
use ffmpeg_next::{Dictionary, Rational, codec, ffi, format, frame};

use super::log::{OUR_LEVEL_OFFSET, quiet};
use super::packet::Packet;
use super::sound_encoder::SoundEncoder;
use super::{check, failure, out_of_memory, text};
use crate::base::{Error, ErrorKind, Result};
use crate::media::clock::Clock;
use crate::media::size::Size;

/// These start threads of their own, whatever FFmpeg asks of them.
const THREADED_ENCODERS: [&str; 2] = ["libx265", "libsvtav1"];
/// From this major version of libavformat on, the Matroska muxer adds a codec's delay to its times.
const MUXER_ADDS_DELAY: u32 = 60;

/// The video encoders of this FFmpeg that run in software, as (encoder, codec).
pub(crate) fn encoder_names() -> Vec<(String, String)> {
    const UNUSABLE: c_int = (ffi::AV_CODEC_CAP_HARDWARE
        | ffi::AV_CODEC_CAP_HYBRID
        | ffi::AV_CODEC_CAP_EXPERIMENTAL) as c_int;
    let mut names = Vec::new();
    let mut state = ptr::null_mut();
    // SAFETY: the iteration gives static codecs, whose names are C strings.
    unsafe {
        while let Some(codec) = ffi::av_codec_iterate(&mut state).as_ref() {
            if codec.type_ == ffi::AVMediaType::AVMEDIA_TYPE_VIDEO
                && ffi::av_codec_is_encoder(codec) != 0
                && codec.capabilities & UNUSABLE == 0
                && let Some(encoder_name) = text(codec.name)
                && let Some(codec_name) = text(ffi::avcodec_get_name(codec.id))
            {
                names.push((encoder_name, codec_name));
            }
        }
    }
    names
}

/// The version of the libavcodec that is loaded, as one number.
pub(crate) fn codec_library_version() -> u32 {
    codec::version()
}

/// How to open an encoder. All names are FFmpeg's.
#[derive(Clone)]
pub(crate) struct EncoderSettings {
    pub(crate) encoder: &'static str,
    pub(crate) size: Size,
    /// The time base of the frames and the packets is one over this.
    pub(crate) ticks_per_second: u32,
    /// The nominal rate. Each frame has its own PTS.
    pub(crate) frame_rate: f64,
    pub(crate) transfer: Option<String>,
    pub(crate) primaries: Option<String>,
    pub(crate) sample_aspect_ratio: f64,
    /// Options of libavcodec or of the encoder itself.
    pub(crate) options: Vec<(&'static str, String)>,
}

impl EncoderSettings {
    /// The settings that FFmpeg takes as options.
    fn dictionary(&self, pixel_format: &str) -> Dictionary<'static> {
        let mut options = Dictionary::new();
        options.set("video_size", &self.size.to_string());
        options.set("pixel_format", pixel_format);
        options.set("threads", "1");
        if let Some(tag) = tag_number(self.transfer.as_deref(), ffi::av_color_transfer_from_name) {
            options.set("color_trc", &tag.to_string());
        }
        if let Some(tag) = tag_number(self.primaries.as_deref(), ffi::av_color_primaries_from_name)
        {
            options.set("color_primaries", &tag.to_string());
        }
        for (key, value) in &self.options {
            options.set(key, value);
        }
        options
    }
}

/// The number for one of FFmpeg's colour names, since its options spell some of them differently.
fn tag_number(
    name: Option<&str>,
    lookup: unsafe extern "C" fn(*const c_char) -> c_int,
) -> Option<c_int> {
    let name = CString::new(name?).ok()?;
    // SAFETY: the lookup only reads the C string.
    let number = unsafe { lookup(name.as_ptr()) };
    if number >= 0 { Some(number) } else { None }
}

/// An open video encoder.
pub(crate) struct Encoder {
    inner: ManuallyDrop<codec::encoder::video::Encoder>,
    /// The id of the process in which its threads run, if it has any.
    process: Option<u32>,
    /// The duration of each frame inside the encoder, by PTS. FFmpeg does not carry it to the packet.
    durations: BTreeMap<i64, i64>,
}

impl Encoder {
    pub(crate) fn open(settings: &EncoderSettings, pixel_format: &str) -> Result<Self> {
        let EncoderSettings { encoder: name, size, .. } = settings;
        let codec = codec::encoder::find_by_name(name)
            .ok_or_else(|| Error::unsupported(format!("no encoder {name}")))?;
        let options = settings.dictionary(pixel_format);
        let opened = quiet(|| {
            let mut video = codec::Context::new_with_codec(codec).encoder().video()?;
            video.set_time_base((1, settings.ticks_per_second as i32));
            // SAFETY: the context is ours and not yet open; `av_d2q` is arithmetic.
            unsafe {
                let raw = &mut *video.as_mut_ptr();
                raw.log_level_offset = OUR_LEVEL_OFFSET;
                raw.flags |=
                    (ffi::AV_CODEC_FLAG_GLOBAL_HEADER | ffi::AV_CODEC_FLAG_BITEXACT) as c_int;
                raw.framerate = ffi::av_d2q(settings.frame_rate, 65535);
                raw.sample_aspect_ratio = ffi::av_d2q(settings.sample_aspect_ratio, 255);
            }
            video.open_as_with(codec, options)
        });
        let inner = opened.map_err(|error| {
            Error::invalid(format!(
                "{name} cannot encode {size} {pixel_format} with these settings: {}",
                failure(error)
            ))
        })?;
        let process =
            if THREADED_ENCODERS.contains(name) { Some(std::process::id()) } else { None };
        Ok(Self { inner: ManuallyDrop::new(inner), process, durations: BTreeMap::new() })
    }

    /// Whether its threads stayed behind in the process that this one was forked from.
    fn is_orphan(&self) -> bool {
        matches!(self.process, Some(process) if process != std::process::id())
    }

    fn refuse_orphan(&self) -> Result<()> {
        if self.is_orphan() {
            return Err(Error::invalid("this video was begun before a fork; make a new writer"));
        }
        Ok(())
    }

    /// Encodes a frame that is on screen during `ticks`.
    ///
    /// `fill` draws it, and is given each zeroed plane with its stride in bytes.
    pub(crate) fn send(
        &mut self,
        ticks: Range<i64>,
        fill: impl FnOnce(&mut [(&mut [u8], usize)]),
    ) -> Result<()> {
        self.refuse_orphan()?;
        let mut frame =
            frame::Video::new(self.inner.format(), self.inner.width(), self.inner.height());
        if frame.planes() == 0 {
            return Err(out_of_memory());
        }
        // SAFETY: the new frame's planes are allocated and do not overlap, and `fill` gets them alone.
        unsafe {
            let raw = &mut *frame.as_mut_ptr();
            let context = &*self.inner.as_ptr();
            raw.pts = ticks.start;
            raw.quality = context.global_quality;
            raw.color_range = context.color_range;
            let mut planes = Vec::with_capacity(frame.planes());
            for index in 0..frame.planes() {
                let stride = raw.linesize[index] as usize;
                let len = stride * frame.plane_height(index) as usize;
                raw.data[index].write_bytes(0, len);
                planes.push((std::slice::from_raw_parts_mut(raw.data[index], len), stride));
            }
            fill(&mut planes);
        }
        self.durations.insert(ticks.start, ticks.end - ticks.start);
        quiet(|| self.inner.send_frame(&frame)).map_err(encoding_failed)
    }

    /// Tells the encoder that no more frames come, so that it gives up the packets that it holds.
    pub(crate) fn drain(&mut self) -> Result<()> {
        self.refuse_orphan()?;
        quiet(|| self.inner.send_eof()).map_err(encoding_failed)
    }

    /// The next packet, or `None` if the encoder needs a frame or has been drained.
    pub(crate) fn receive(&mut self) -> Result<Option<Packet>> {
        let Some(mut packet) = received(&mut self.inner)? else { return Ok(None) };
        let duration = packet.inner.pts().and_then(|pts| self.durations.remove(&pts));
        packet.inner.set_duration(duration.unwrap_or(0));
        Ok(Some(packet))
    }
}

/// The next packet of an encoder of any kind.
pub(super) fn received(encoder: &mut codec::encoder::Encoder) -> Result<Option<Packet>> {
    let mut inner = ffmpeg_next::Packet::empty();
    match quiet(|| encoder.receive_packet(&mut inner)) {
        Err(
            ffmpeg_next::Error::Eof
            | ffmpeg_next::Error::Other { errno: ffmpeg_next::error::EAGAIN },
        ) => Ok(None),
        Err(error) => Err(encoding_failed(error)),
        Ok(()) => Ok(Some(Packet { inner, after_loss: false, near_skip: false })),
    }
}

impl Drop for Encoder {
    fn drop(&mut self) {
        // Freeing an orphan would wait for threads that do not exist here.
        if !self.is_orphan() {
            // SAFETY: it is not used again.
            quiet(|| unsafe { ManuallyDrop::drop(&mut self.inner) });
        }
    }
}

pub(super) fn encoding_failed(error: ffmpeg_next::Error) -> Error {
    Error::new(ErrorKind::Io, format!("writing the video failed: {}", failure(error)))
}

/// A container that is being written.
pub(crate) struct Muxer {
    output: Output,
    /// For each stream, the time base of the packets that it is given.
    time_bases: Vec<Rational>,
    /// What is added to the times of the sound.
    sound_delay: i64,
}

impl Muxer {
    /// Stream 0 is the video, and stream 1 the sound.
    pub(crate) fn open(
        sink: impl Write + Seek + Send + 'static,
        container: &str,
        encoder: &Encoder,
        sound: Option<&SoundEncoder>,
    ) -> Result<Self> {
        let io = StreamIo::from_write_seek(sink).map_err(failure)?;
        let mut output = quiet(|| format::output_to_stream(io, None, Some(container)))
            .map_err(encoding_failed)?;
        let mut time_bases = vec![encoder.inner.time_base()];
        time_bases.extend(sound.map(|sound| sound.inner.time_base()));
        // SAFETY: the output owns each new stream, and the sources of their parameters are alive.
        unsafe {
            let context = &mut *output.as_mut_ptr();
            let video = &*encoder.inner.as_ptr();
            context.flags |= ffi::AVFMT_FLAG_BITEXACT;
            for (index, time_base) in time_bases.iter().enumerate() {
                let stream = ffi::avformat_new_stream(context, ptr::null())
                    .as_mut()
                    .ok_or_else(out_of_memory)?;
                stream.time_base = (*time_base).into();
                if let (1, Some(sound)) = (index, sound) {
                    let sound = sound.inner.as_ptr();
                    check(ffi::avcodec_parameters_from_context(stream.codecpar, sound))?;
                    stream.disposition = ffi::AV_DISPOSITION_DEFAULT;
                } else {
                    check(ffi::avcodec_parameters_from_context(stream.codecpar, video))?;
                    stream.avg_frame_rate = video.framerate;
                    stream.sample_aspect_ratio = video.sample_aspect_ratio;
                }
            }
        }
        quiet(|| output.write_header()).map_err(|error| {
            Error::unsupported(format!("{container} cannot hold these streams: {}", failure(error)))
        })?;
        // Matroska's times count from the priming. Given one below zero, the muxer delays the video.
        let lacks_delay =
            matches!(container, "matroska" | "webm") && format::version() >> 16 < MUXER_ADDS_DELAY;
        let sound_delay = sound.filter(|_| lacks_delay).map_or(0, SoundEncoder::priming);
        Ok(Self { output, time_bases, sound_delay })
    }

    /// The ticks in which the file counts the video's times.
    pub(crate) fn video_clock(&self) -> Clock {
        let stored = self.output.stream(0).map_or(self.time_bases[0], |stream| stream.time_base());
        Clock::new((stored.numerator() as u32, stored.denominator() as u32))
    }

    pub(crate) fn write(&mut self, stream: usize, packet: Packet) -> Result<()> {
        let delay = if stream == 0 { 0 } else { self.sound_delay };
        let (pts, dts) = (packet.pts(), packet.dts());
        let mut packet = packet.inner;
        packet.set_pts(pts.map(|ticks| ticks + delay));
        packet.set_dts(dts.map(|ticks| ticks + delay));
        packet.set_stream(stream);
        packet.set_position(-1);
        // The muxer may have chosen another time base when it wrote its header.
        if let Some(target) = self.output.stream(stream) {
            packet.rescale_ts(self.time_bases[stream], target.time_base());
        }
        quiet(|| packet.write_interleaved(&mut self.output)).map_err(encoding_failed)
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        quiet(|| self.output.write_trailer()).map_err(encoding_failed)
    }
}
