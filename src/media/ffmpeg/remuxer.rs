//! libavformat's MP4 muxer, for packets that are copied from another file.
//!
//! The caller gives every sample its times and its turn, and the muxer only frames it and describes
//! the codec. It writes to a file with no name, which is gone once its blob is dropped.

use std::ffi::{CString, c_int};
use std::fs::File;
use std::path::Path;
use std::ptr;

use ffmpeg_next::format::context::{Output, StreamIo};
use ffmpeg_next::packet::Flags;
use ffmpeg_next::{Dictionary, ffi, format};

use super::demuxer::Stream;
use super::log::quiet;
use super::parameters::CodecParameters;
use super::picture::PictureDescription;
use super::{check, failure, out_of_memory};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Blob, LocalFile};
use crate::media::codec::Codec;
use crate::media::size::Size;

const HEVC_HEADERS_APART: u32 = u32::from_le_bytes(*b"hvc1");
const HEVC_HEADERS_IN_PACKETS: u32 = u32::from_le_bytes(*b"hev1");

/// The two kinds of file that have edit lists. They differ in the codecs that they hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flavour {
    Mp4,
    QuickTime,
}

/// A video stream, with what its container may have left unsaid.
pub(crate) struct VideoTrack<'a> {
    pub(crate) stream: &'a Stream,
    pub(crate) size: Size,
    pub(crate) extradata: Vec<u8>,
    /// The first picture, if it was decoded. MP4 describes VP9 by its pixel format.
    pub(crate) picture: Option<PictureDescription>,
    /// Whether packets bring other headers than `extradata` has.
    pub(crate) changes_headers: bool,
    pub(crate) timescale: u32,
}

/// A stream of sound. Its timescale is its sample rate.
pub(crate) struct SoundTrack<'a> {
    pub(crate) stream: &'a Stream,
    pub(crate) is_default: bool,
}

/// In the track's timescale. The first sample of each track is decoded at 0.
#[derive(Clone, Copy)]
pub(crate) struct SampleTimes {
    pub(crate) dts: i64,
    pub(crate) pts: i64,
    pub(crate) duration: i64,
}

pub(crate) struct Remuxer {
    output: Output,
    file: File,
}

impl Remuxer {
    /// Track 0 is the video. `None` if this flavour cannot hold these streams.
    pub(crate) fn open(
        folder: &Path,
        flavour: Flavour,
        video: &VideoTrack,
        sounds: &[SoundTrack],
    ) -> Result<Option<Self>> {
        let file = tempfile::tempfile_in(folder)?;
        let io = StreamIo::from_write_seek(file.try_clone()?).map_err(failure)?;
        let name = if flavour == Flavour::Mp4 { "mp4" } else { "mov" };
        let mut output =
            quiet(|| format::output_to_stream(io, None, Some(name))).map_err(writing_failed)?;
        // SAFETY: the output is open and ours, and owns the streams that are added to it.
        unsafe {
            let context = &mut *output.as_mut_ptr();
            context.flags |= ffi::AVFMT_FLAG_BITEXACT;
            // FFmpeg 5 counts FLAC in MP4 as an experiment.
            context.strict_std_compliance = ffi::FF_COMPLIANCE_EXPERIMENTAL;
            describe_video(add_stream(context, video.stream, video.timescale)?, video)?;
            for SoundTrack { stream, is_default } in sounds {
                let added = add_stream(context, stream, stream.parameters.sample_rate())?;
                added.disposition = if *is_default { ffi::AV_DISPOSITION_DEFAULT } else { 0 };
            }
        }
        let mut options = Dictionary::new();
        // Without this, the muxer keeps the container's colour tags only if it has them all.
        if video.stream.parameters.has_color_tags() {
            options.set("movflags", "+write_colr");
        }
        let is_held = quiet(|| output.write_header_with(options).is_ok());
        Ok(if is_held { Some(Self { output, file }) } else { None })
    }

    pub(crate) fn write(
        &mut self,
        track: usize,
        data: &[u8],
        times: SampleTimes,
        is_sync: bool,
    ) -> Result<()> {
        let mut packet = ffmpeg_next::Packet::copy(data);
        packet.set_stream(track);
        packet.set_dts(Some(times.dts));
        packet.set_pts(Some(times.pts));
        packet.set_duration(times.duration);
        packet.set_flags(if is_sync { Flags::KEY } else { Flags::empty() });
        quiet(|| packet.write(&mut self.output)).map(drop).map_err(writing_failed)
    }

    /// The file, with its index at the end.
    pub(crate) fn finish(self) -> Result<Blob> {
        let Self { mut output, file } = self;
        quiet(|| output.write_trailer()).map_err(writing_failed)?;
        drop(output);
        let len = file.metadata()?.len();
        Ok(Blob::from_source(LocalFile(file), len))
    }
}

/// # Safety
/// `context` is an open output whose header is not yet written.
unsafe fn add_stream<'a>(
    context: &'a mut ffi::AVFormatContext,
    source: &Stream,
    timescale: u32,
) -> Result<&'a mut ffi::AVStream> {
    // SAFETY: by the caller's promise, and a new stream has parameters.
    unsafe {
        let stream =
            ffi::avformat_new_stream(context, ptr::null()).as_mut().ok_or_else(out_of_memory)?;
        check(ffi::avcodec_parameters_copy(stream.codecpar, source.parameters.raw()))?;
        // The source's tag may mean nothing in this container, so the muxer picks one.
        (*stream.codecpar).codec_tag = 0;
        stream.time_base = ffi::AVRational { num: 1, den: timescale as c_int };
        Ok(stream)
    }
}

/// # Safety
/// `stream` came from [`add_stream`].
unsafe fn describe_video(stream: &mut ffi::AVStream, video: &VideoTrack) -> Result<()> {
    let source = &video.stream.parameters;
    // SAFETY: by the caller's promise.
    let parameters = unsafe { &mut *stream.codecpar };
    parameters.width = video.size.width as c_int;
    parameters.height = video.size.height as c_int;
    let source_tag = source.raw().codec_tag;
    if source.codec() == Codec::Hevc {
        // Apple's players take only the first of these.
        let is_apart = !video.changes_headers && source_tag != HEVC_HEADERS_IN_PACKETS;
        parameters.codec_tag = if is_apart { HEVC_HEADERS_APART } else { HEVC_HEADERS_IN_PACKETS };
    } else if parameters.codec_id == ffi::AVCodecID::AV_CODEC_ID_PRORES {
        // Its decoder goes by the tag.
        parameters.codec_tag = source_tag;
    }
    if let Some(ratio) = video.stream.sample_aspect_ratio {
        // SAFETY: this is arithmetic.
        parameters.sample_aspect_ratio = unsafe { ffi::av_d2q(ratio, 65535) };
    }
    stream.sample_aspect_ratio = parameters.sample_aspect_ratio;
    if let Some(picture) = &video.picture {
        let name = CString::new(picture.pixel_format.as_str()).unwrap_or_default();
        // SAFETY: the lookup only reads the C string.
        parameters.format = unsafe { ffi::av_get_pix_fmt(name.as_ptr()) } as c_int;
        if source.codec() == Codec::Vp9 && picture.full_range {
            parameters.color_range = ffi::AVColorRange::AVCOL_RANGE_JPEG;
        }
    }
    if video.extradata != source.extradata() {
        let len = video.extradata.len();
        // SAFETY: the parameters own their extradata, which FFmpeg allocates with its padding.
        unsafe {
            let copy = ffi::av_mallocz(len + ffi::AV_INPUT_BUFFER_PADDING_SIZE as usize);
            if copy.is_null() {
                return Err(out_of_memory());
            }
            copy.cast::<u8>().copy_from(video.extradata.as_ptr(), len);
            ffi::av_free(parameters.extradata.cast());
            parameters.extradata = copy.cast();
        }
        parameters.extradata_size = len as c_int;
    }
    Ok(())
}

fn writing_failed(error: ffmpeg_next::Error) -> Error {
    let kind = match error {
        ffmpeg_next::Error::Other { errno } if errno != ffmpeg_next::error::EINVAL => ErrorKind::Io,
        _ => ErrorKind::Unsupported,
    };
    Error::new(kind, format!("copying a packet failed: {}", failure(error)))
}

impl CodecParameters {
    /// Samples of sound in a second, or 0 if that is not known.
    pub(crate) fn sample_rate(&self) -> u32 {
        self.raw().sample_rate.max(0) as u32
    }

    /// The samples of sound in a packet of this size, if the codec fixes that.
    pub(crate) fn samples_in(&self, bytes: usize) -> Option<i64> {
        let raw = ptr::from_ref(self.raw()).cast_mut();
        // SAFETY: it only reads the parameters.
        let samples = unsafe { ffi::av_get_audio_frame_duration2(raw, bytes as c_int) };
        if samples > 0 { Some(samples.into()) } else { None }
    }

    fn has_color_tags(&self) -> bool {
        let raw = self.raw();
        raw.color_range == ffi::AVColorRange::AVCOL_RANGE_JPEG
            || raw.color_space != ffi::AVColorSpace::AVCOL_SPC_UNSPECIFIED
            || raw.color_trc != ffi::AVColorTransferCharacteristic::AVCOL_TRC_UNSPECIFIED
            || raw.color_primaries != ffi::AVColorPrimaries::AVCOL_PRI_UNSPECIFIED
    }
}
