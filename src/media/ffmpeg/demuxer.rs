//! libavformat's demuxers, reading from a blob.
//!
//! A demuxer gives the packets of one selected stream. It reads past damage, so each packet says
//! whether data was lost before it, by what FFmpeg logged. An error of the blob itself, such as a
//! failed request, is never taken for damage or for the end of the file.

use std::ffi::c_int;
use std::ptr;
use std::sync::OnceLock;

use ffmpeg_next::ffi;
use ffmpeg_next::format::context::Input;
use ffmpeg_next::format::stream::Disposition;

use super::display_matrix::display_matrix;
use super::header::StreamHeader;
use super::input::{OpenMode, OpenedInput, ReadFailure, open_input};
use super::log::{quiet, watch};
use super::packet::Packet;
use super::parameters::CodecParameters;
use super::{ratio, text};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::media::aperture::Aperture;
use crate::media::container_format::ContainerFormat;
use crate::media::stream_info::StreamInfo;
use crate::media::stream_kind::{StreamKind, WantedMedia};

/// Demuxers may ask to be called again without end on a damaged file.
const MAX_RETRIES: usize = 1 << 16;
/// FFmpeg's name for a codec that it has not yet found out.
const UNKNOWN_CODEC: &str = "none";
const OPUS_RATE: c_int = 48_000;

/// One stream, as its container describes it.
pub(crate) struct Stream {
    pub(crate) index: usize,
    /// The container's own number for it.
    pub(crate) id: u32,
    pub(crate) parameters: CodecParameters,
    /// Seconds in a tick, as a fraction.
    pub(crate) time_base: (u32, u32),
    pub(crate) frame_rate: Option<f64>,
    pub(crate) sample_aspect_ratio: Option<f64>,
    /// The rotating part of the display matrix, row by row. If the container has none, the
    /// bitstream's is set when a reader opens.
    pub(crate) matrix: OnceLock<[i32; 4]>,
    pub(crate) aperture: Option<Aperture>,
}

pub(crate) struct Demuxer {
    input: Input,
    read_failure: ReadFailure,
    format: ContainerFormat,
    format_name: String,
    selected: usize,
    ended_early: bool,
    /// The last seek read through damage or a join, which the next packet will report.
    sought_past_loss: bool,
    /// The entry in an AVI's index of the last packet that was read since a seek.
    last_avi_entry: Option<c_int>,
}

impl Demuxer {
    /// Reads the header, and more only if the wanted streams cannot be told from that.
    pub(crate) fn open(blob: &Blob, mode: OpenMode, wanted: WantedMedia) -> Result<Self> {
        let OpenedInput { input, read_failure, format, format_name } =
            open_input(blob, mode, wanted)?;
        let mut demuxer = Self {
            input,
            read_failure,
            format,
            format_name,
            selected: 0,
            ended_early: false,
            sought_past_loss: false,
            last_avi_entry: None,
        };
        if mode == OpenMode::ForCopying || demuxer.needs_probing(wanted.kind) {
            demuxer.probe()?;
        }
        Ok(demuxer)
    }

    /// Whether the header leaves it open which streams of a kind there are, or which is the largest.
    fn needs_probing(&self, kind: StreamKind) -> bool {
        let mut streams = self.streams();
        streams.retain(|stream| stream.is(kind));
        // SAFETY: the context is open.
        let may_add_streams =
            unsafe { (*self.input.as_ptr()).ctx_flags } & ffi::AVFMTCTX_NOHEADER != 0;
        match &streams[..] {
            [only] if only.codec == UNKNOWN_CODEC => true,
            [_] if self.format == ContainerFormat::MpegTs => false,
            [_, _, ..] if kind == StreamKind::Video => {
                may_add_streams || streams.iter().any(|stream| stream.width.is_none())
            }
            _ => may_add_streams,
        }
    }

    /// Decodes a little of every stream to complete its description. No packet is lost by it.
    fn probe(&mut self) -> Result<()> {
        // SAFETY: the context is open. What a failure leaves unknown is reported where it is needed.
        quiet(|| unsafe {
            ffi::avformat_find_stream_info(self.input.as_mut_ptr(), ptr::null_mut())
        });
        self.read_failure.check()
    }

    pub(crate) fn format(&self) -> ContainerFormat {
        self.format
    }

    /// FFmpeg's name for the format.
    pub(crate) fn format_name(&self) -> &str {
        &self.format_name
    }

    /// Whether the clock may wrap or jump, as in MPEG-TS.
    pub(crate) fn clock_may_jump(&self) -> bool {
        // SAFETY: an open context has an input format.
        unsafe { (*(*self.input.as_ptr()).iformat).flags & ffi::AVFMT_TS_DISCONT != 0 }
    }

    /// Whether this is a bare bitstream, with no times at all.
    pub(crate) fn is_raw(&self) -> bool {
        self.format == ContainerFormat::Bitstream
    }

    /// The seconds that the header states, over all streams.
    pub(crate) fn stated_duration(&self) -> Option<f64> {
        let duration = self.input.duration();
        if duration > 0 { Some(duration as f64 / f64::from(ffi::AV_TIME_BASE)) } else { None }
    }

    /// How many packets the header says that the selected stream has, with the empty ones of an AVI.
    pub(crate) fn stated_packets(&self) -> Option<i64> {
        self.input.stream(self.selected).map(|stream| stream.frames()).filter(|count| *count > 0)
    }

    pub(crate) fn streams(&self) -> Vec<StreamInfo> {
        self.input.streams().map(|stream| describe(&stream)).collect()
    }

    pub(crate) fn header(&self, index: usize) -> Result<StreamHeader> {
        let stream = self.input.stream(index).map(|stream| StreamHeader::of(&stream));
        stream.ok_or_else(|| Error::corrupt("the stream has vanished"))
    }

    /// Makes [`read`](Self::read) give this stream's packets, and the demuxer skip all others.
    pub(crate) fn select(&mut self, index: usize) -> Result<Stream> {
        self.selected = index;
        for mut other in self.input.streams_mut().filter(|stream| stream.index() != index) {
            // SAFETY: the stream is alive, and this field is the caller's to set.
            unsafe { (*other.as_mut_ptr()).discard = ffi::AVDiscard::AVDISCARD_ALL };
        }
        let stream =
            self.input.stream(index).ok_or_else(|| Error::corrupt("the stream has vanished"))?;
        // Matroska may state the rate that Opus was encoded from, and the demuxer would count the
        // padding at that one.
        // SAFETY: the stream is alive and has parameters, which nothing else borrows.
        unsafe {
            let stated = &mut *(*stream.as_ptr()).codecpar;
            if stated.codec_id == ffi::AVCodecID::AV_CODEC_ID_OPUS {
                stated.sample_rate = OPUS_RATE;
            }
        }
        // SAFETY: the stream is alive and has parameters.
        let (raw, parameters) =
            unsafe { (&*stream.as_ptr(), CodecParameters::copy((*stream.as_ptr()).codecpar)?) };
        Ok(Stream {
            index,
            id: raw.id as u32,
            parameters,
            time_base: (raw.time_base.num.max(1) as u32, raw.time_base.den.max(1) as u32),
            frame_rate: ratio(raw.avg_frame_rate),
            sample_aspect_ratio: ratio(raw.sample_aspect_ratio),
            matrix: display_matrix(&stream).map(OnceLock::from).unwrap_or_default(),
            aperture: None,
        })
    }

    /// The next packet that holds data, or `None` at the end.
    pub(crate) fn read(&mut self) -> Result<Option<Packet>> {
        let mut after_loss = std::mem::take(&mut self.sought_past_loss);
        let mut near_skip = false;
        let mut retries = 0;
        loop {
            let mut inner = ffmpeg_next::Packet::empty();
            let (result, complaints) = watch(|| inner.read(&mut self.input));
            self.read_failure.check()?;
            after_loss |= complaints.error;
            near_skip |= complaints.skipped_count;
            match result {
                Ok(()) if inner.stream() == self.selected && inner.size() > 0 => {
                    if self.format == ContainerFormat::Avi {
                        after_loss |= self.follow_avi_index(&mut inner);
                    }
                    after_loss |= inner.is_corrupt();
                    return Ok(Some(Packet { inner, after_loss, near_skip }));
                }
                Ok(()) => {}
                Err(ffmpeg_next::Error::Other { errno: ffmpeg_next::error::EAGAIN })
                    if retries < MAX_RETRIES =>
                {
                    retries += 1;
                }
                Err(error) => {
                    self.ended_early = after_loss || error != ffmpeg_next::Error::Eof;
                    return Ok(None);
                }
            }
        }
    }

    /// Gives a packet its time from an AVI's index, and returns whether listed packets are missing
    /// before it. The AVI demuxer steps over damage without a word, and times packets by counting.
    fn follow_avi_index(&mut self, packet: &mut ffmpeg_next::Packet) -> bool {
        const CHUNK_HEADER_BYTES: i64 = 8;
        let Some(mut stream) = self.input.stream_mut(self.selected) else { return false };
        // Sound is listed by bytes, not by time.
        if stream.parameters().medium() != ffmpeg_next::media::Type::Video {
            return false;
        }
        let chunk_offset = packet.position() as i64 - CHUNK_HEADER_BYTES;
        let expected = self.last_avi_entry.unwrap_or(-1) + 1;
        for index in expected.. {
            // SAFETY: the stream is alive, and an entry is null or valid until the next call.
            let entry =
                unsafe { ffi::avformat_index_get_entry(stream.as_mut_ptr(), index).as_ref() };
            let Some(entry) = entry else { break };
            if entry.pos > chunk_offset {
                break;
            }
            if entry.pos == chunk_offset {
                // H.264's timing messages give a PTS, which is reckoned from the counted DTS.
                if let (Some(pts), Some(dts)) = (packet.pts(), packet.dts()) {
                    packet.set_pts(Some(entry.timestamp.saturating_add(pts.saturating_sub(dts))));
                }
                packet.set_dts(Some(entry.timestamp));
                let previous = self.last_avi_entry.replace(index);
                return previous.is_some() && index > expected;
            }
        }
        false
    }

    /// Whether the last read gave up on damage, and did not reach a proper end.
    pub(crate) fn ended_early(&self) -> bool {
        self.ended_early
    }

    /// Goes to a key packet at or before this time, if the container can.
    pub(crate) fn seek_time(&mut self, ticks: i64) -> Result<bool> {
        self.seek_time_of(self.selected, ticks)
    }

    /// The same by the key packets and the ticks of any stream.
    pub(crate) fn seek_time_of(&mut self, stream: usize, ticks: i64) -> Result<bool> {
        self.seek(stream, ticks, ffi::AVSEEK_FLAG_BACKWARD)
    }

    /// Goes to an offset in the file, if the container can.
    pub(crate) fn seek_offset(&mut self, offset: u64) -> Result<bool> {
        self.seek(self.selected, offset as i64, ffi::AVSEEK_FLAG_BYTE)
    }

    fn seek(&mut self, stream: usize, target: i64, flags: c_int) -> Result<bool> {
        if stream >= self.input.nb_streams() as usize {
            return Ok(false);
        }
        let stream = stream as c_int;
        self.last_avi_entry = None;
        // SAFETY: the context is open, and has this stream.
        let (code, complaints) =
            watch(|| unsafe { ffi::av_seek_frame(self.input.as_mut_ptr(), stream, target, flags) });
        self.sought_past_loss = complaints.error && self.format == ContainerFormat::Matroska;
        self.read_failure.check()?;
        Ok(code >= 0)
    }
}

fn describe(stream: &ffmpeg_next::Stream) -> StreamInfo {
    use ffi::AVMediaType::*;
    // SAFETY: every stream has parameters, and every codec id has a name.
    let (stated, codec) = unsafe {
        let stated = &*(*stream.as_ptr()).codecpar;
        (stated, text(ffi::avcodec_get_name(stated.codec_id)))
    };
    let disposition = stream.disposition();
    let kind = match stated.codec_type {
        AVMEDIA_TYPE_VIDEO if disposition.contains(Disposition::ATTACHED_PIC) => StreamKind::Cover,
        AVMEDIA_TYPE_VIDEO => StreamKind::Video,
        AVMEDIA_TYPE_AUDIO => StreamKind::Audio,
        AVMEDIA_TYPE_SUBTITLE => StreamKind::Subtitle,
        AVMEDIA_TYPE_ATTACHMENT => StreamKind::Attachment,
        _ => StreamKind::Data,
    };
    let side = |pixels: c_int| if pixels > 0 { Some(pixels as u32) } else { None };
    StreamInfo {
        index: stream.index(),
        kind: kind.name().to_owned(),
        codec: codec.unwrap_or_default(),
        default: disposition.contains(Disposition::DEFAULT),
        width: side(stated.width),
        height: side(stated.height),
    }
}
