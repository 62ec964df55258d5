//! libavcodec's encoders, and libavformat's muxers.

use std::collections::BTreeMap;
use std::ffi::{CString, c_int};
use std::io::{Seek, Write};
use std::ptr;

use ffmpeg_next::format::context::{Output, StreamIo};
use ffmpeg_next::{Dictionary, Rational, codec, ffi, format, frame};

use super::demuxer::Stream;
use super::log::{OUR_LEVEL_OFFSET, quiet};
use super::packet::Packet;
use super::{check, failure, out_of_memory, text};
use crate::base::{Error, ErrorKind, Result};
use crate::media::size::Size;

/// The video encoders of this FFmpeg that run in software, as (encoder, codec).
pub(crate) fn encoder_names() -> Vec<(String, String)> {
    let (mut names, mut state) = (Vec::new(), ptr::null_mut());
    // SAFETY: the iteration gives static codecs, whose names are C strings.
    unsafe {
        while let Some(codec) = ffi::av_codec_iterate(&mut state).as_ref() {
            let unusable = (ffi::AV_CODEC_CAP_HARDWARE
                | ffi::AV_CODEC_CAP_HYBRID
                | ffi::AV_CODEC_CAP_EXPERIMENTAL) as c_int;
            let is_video = codec.type_ == ffi::AVMediaType::AVMEDIA_TYPE_VIDEO;
            if is_video
                && ffi::av_codec_is_encoder(codec) != 0
                && codec.capabilities & unusable == 0
            {
                names.extend(text(codec.name).zip(text(ffi::avcodec_get_name(codec.id))));
            }
        }
    }
    names
}

/// Names are FFmpeg's.
#[derive(Clone)]
pub(crate) struct EncoderSettings {
    pub(crate) encoder: String,
    pub(crate) size: Size,
    pub(crate) pixel_format: &'static str,
    pub(crate) ticks_per_second: u32,
    pub(crate) frame_rate: f64,
    pub(crate) transfer: Option<String>,
    pub(crate) primaries: Option<String>,
    pub(crate) sample_aspect_ratio: f64,
    pub(crate) options: Vec<(&'static str, String)>,
}

pub(crate) struct Encoder {
    inner: codec::encoder::video::Encoder,
    /// By start, for the frames inside the encoder, which does not carry them through.
    durations: BTreeMap<i64, i64>,
}

/// A number for one of FFmpeg's colour names, since its options spell some of them differently.
fn tag_number(
    name: Option<&String>,
    lookup: unsafe extern "C" fn(*const std::ffi::c_char) -> c_int,
) -> Option<String> {
    let name = CString::new(name?.as_str()).ok()?;
    // SAFETY: the lookup only reads the C string.
    Some(unsafe { lookup(name.as_ptr()) })
        .filter(|number| *number >= 0)
        .map(|number| number.to_string())
}

impl Encoder {
    pub(crate) fn open(settings: &EncoderSettings) -> Result<Self> {
        let EncoderSettings { encoder: name, size, pixel_format, .. } = settings;
        let codec = codec::encoder::find_by_name(name)
            .ok_or_else(|| Error::unsupported(format!("no encoder {name}")))?;
        let mut options = Dictionary::new();
        options.set("video_size", &size.to_string());
        options.set("pixel_format", pixel_format);
        options.set("threads", "1");
        let transfer = tag_number(settings.transfer.as_ref(), ffi::av_color_transfer_from_name);
        let primaries = tag_number(settings.primaries.as_ref(), ffi::av_color_primaries_from_name);
        let tags = [("color_trc", transfer), ("color_primaries", primaries)];
        for (key, value) in tags
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
            .chain(settings.options.clone())
        {
            options.set(key, &value);
        }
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
        let refusal = |error| {
            Error::invalid(format!(
                "{name} cannot encode {size} {pixel_format} with these settings: {}",
                failure(error)
            ))
        };
        Ok(Self { inner: opened.map_err(refusal)?, durations: BTreeMap::new() })
    }

    /// Encodes the frame that `fill` draws, given each plane with its stride in bytes.
    pub(crate) fn send(
        &mut self,
        ticks: std::ops::Range<i64>,
        fill: impl FnOnce(&mut [(&mut [u8], usize)]),
    ) -> Result<()> {
        let mut frame =
            frame::Video::new(self.inner.format(), self.inner.width(), self.inner.height());
        if frame.planes() == 0 {
            return Err(out_of_memory());
        }
        // SAFETY: the new frame's planes are allocated and do not overlap, and `fill` gets them alone.
        unsafe {
            let (raw, context) = (&mut *frame.as_mut_ptr(), &*self.inner.as_ptr());
            (raw.pts, raw.quality, raw.color_range) =
                (ticks.start, context.global_quality, context.color_range);
            let plane = |index: usize| {
                let stride = raw.linesize[index] as usize;
                let len = stride * frame.plane_height(index) as usize;
                raw.data[index].write_bytes(0, len);
                (std::slice::from_raw_parts_mut(raw.data[index], len), stride)
            };
            fill(&mut (0..frame.planes()).map(plane).collect::<Vec<_>>());
        }
        self.durations.insert(ticks.start, ticks.end - ticks.start);
        quiet(|| self.inner.send_frame(&frame)).map_err(encoding_failed)
    }

    pub(crate) fn drain(&mut self) -> Result<()> {
        quiet(|| self.inner.send_eof()).map_err(encoding_failed)
    }

    pub(crate) fn receive(&mut self) -> Result<Option<Packet>> {
        let mut inner = ffmpeg_next::Packet::empty();
        match quiet(|| self.inner.receive_packet(&mut inner)) {
            Err(
                ffmpeg_next::Error::Eof
                | ffmpeg_next::Error::Other { errno: ffmpeg_next::error::EAGAIN },
            ) => Ok(None),
            Err(error) => Err(encoding_failed(error)),
            Ok(()) => {
                inner.set_duration(
                    inner.pts().and_then(|start| self.durations.remove(&start)).unwrap_or(0),
                );
                Ok(Some(Packet { inner, after_loss: false, near_skip: false }))
            }
        }
    }
}

fn encoding_failed(error: ffmpeg_next::Error) -> Error {
    Error::new(ErrorKind::Io, format!("writing the video failed: {}", failure(error)))
}

pub(crate) struct Muxer {
    output: Output,
    /// For each stream, the time base of the packets that it is given.
    time_bases: Vec<Rational>,
}

impl Muxer {
    /// Stream 0 is the encoder's, and the copied ones follow.
    pub(crate) fn open(
        sink: impl Write + Seek + Send + 'static,
        container: &str,
        encoder: &Encoder,
        copies: &[&Stream],
    ) -> Result<Self> {
        let io = StreamIo::from_write_seek(sink).map_err(failure)?;
        let mut output = quiet(|| format::output_to_stream(io, None, Some(container)))
            .map_err(encoding_failed)?;
        let copied = copies
            .iter()
            .map(|stream| Rational(stream.time_base.0 as i32, stream.time_base.1 as i32));
        let time_bases: Vec<Rational> =
            [encoder.inner.time_base()].into_iter().chain(copied).collect();
        // SAFETY: the output owns each new stream, and the sources of their parameters are alive.
        unsafe {
            let (context, video) = (&mut *output.as_mut_ptr(), &*encoder.inner.as_ptr());
            context.flags |= ffi::AVFMT_FLAG_BITEXACT;
            // FFmpeg 5 counts FLAC in MP4 as an experiment.
            context.strict_std_compliance = ffi::FF_COMPLIANCE_EXPERIMENTAL;
            for (index, time_base) in time_bases.iter().enumerate() {
                let stream = ffi::avformat_new_stream(context, ptr::null())
                    .as_mut()
                    .ok_or_else(out_of_memory)?;
                stream.time_base = (*time_base).into();
                if let Some(copy) = index.checked_sub(1) {
                    check(ffi::avcodec_parameters_copy(
                        stream.codecpar,
                        copies[copy].parameters.raw(),
                    ))?;
                    (*stream.codecpar).codec_tag = 0;
                } else {
                    check(ffi::avcodec_parameters_from_context(stream.codecpar, video))?;
                    (stream.avg_frame_rate, stream.sample_aspect_ratio) =
                        (video.framerate, video.sample_aspect_ratio);
                }
            }
        }
        quiet(|| output.write_header()).map_err(|error| {
            Error::unsupported(format!("{container} cannot hold these streams: {}", failure(error)))
        })?;
        Ok(Self { output, time_bases })
    }

    /// Writes a packet `earlier` ticks before its own time.
    pub(crate) fn write(&mut self, stream: usize, packet: Packet, earlier: i64) -> Result<()> {
        let (pts, dts) = (packet.pts(), packet.dts());
        let mut packet = packet.inner;
        packet.set_pts(pts.map(|ticks| ticks - earlier));
        packet.set_dts(dts.map(|ticks| ticks - earlier));
        packet.set_stream(stream);
        packet.set_position(-1);
        if let Some(target) = self.output.stream(stream) {
            packet.rescale_ts(self.time_bases[stream], target.time_base());
        }
        quiet(|| packet.write_interleaved(&mut self.output)).map_err(encoding_failed)
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        quiet(|| self.output.write_trailer()).map_err(encoding_failed)
    }
}
