//! libavformat over a blob.

use std::ffi::c_int;
use std::ptr;
use std::sync::{Arc, Mutex};

use ffmpeg_next::codec::packet::side_data::Type as SideData;
use ffmpeg_next::ffi;
use ffmpeg_next::format::context::{Input, StreamIo};
use ffmpeg_next::format::stream::Disposition;

use super::decoder::Parameters;
use super::input::{BITSTREAMS, FormatCheck, Tap, open_input};
use super::log::{quiet, watch};
use super::packet::Packet;
use super::{failure, ratio, text};
use crate::base::{Error, Result, lock};
use crate::blob::Blob;
use crate::media::stream_info::StreamInfo;

/// Demuxers may ask to be called again without end on a damaged file.
const MAX_RETRIES: usize = 1 << 16;

/// One video stream, as its container describes it.
pub(crate) struct Stream {
    pub(crate) index: usize,
    /// The container's own number for it.
    pub(crate) id: u32,
    pub(crate) parameters: Parameters,
    /// Seconds in a tick, as a fraction.
    pub(crate) time_base: (u32, u32),
    pub(crate) frame_rate: Option<f64>,
    pub(crate) sample_aspect_ratio: Option<f64>,
    /// The rotating part of the display matrix, row by row.
    pub(crate) matrix: Option<[i32; 4]>,
}

pub(crate) struct Demuxer {
    input: Input,
    failure: Arc<Mutex<Option<Error>>>,
    container: String,
    selected: usize,
    ended_early: bool,
    /// In an AVI's index, the last packet that was read since a seek.
    last_listed: Option<c_int>,
}

impl Demuxer {
    /// Reads the header, and leaves the times of packets as they are stored.
    pub(crate) fn open(blob: &Blob, is_mp4: bool, check: FormatCheck) -> Result<Self> {
        Self::open_with(blob, is_mp4, false, check)
    }

    /// Has FFmpeg complete every stream's description and every packet's times, as a muxer needs.
    pub(crate) fn open_for_copying(blob: &Blob, check: FormatCheck) -> Result<Self> {
        Self::open_with(blob, false, true, check)
    }

    fn open_with(blob: &Blob, is_mp4: bool, complete: bool, check: FormatCheck) -> Result<Self> {
        let failed = Arc::new(Mutex::new(None));
        let tap = Tap { reader: blob.reader(), failure: failed.clone() };
        let capacity = (blob.len() / 4).clamp(1 << 10, 1 << 15) as usize;
        let io = StreamIo::from_read_seek_with_capacity(tap, capacity).map_err(failure)?;
        let opened = quiet(|| open_input(io, is_mp4, complete, check));
        let (input, container) = lock(&failed).take().map_or(opened, Err)?;
        let mut demuxer = Self {
            input,
            failure: failed,
            container,
            selected: 0,
            ended_early: false,
            last_listed: None,
        };
        if complete || demuxer.needs_probing() {
            demuxer.probe()?;
        }
        Ok(demuxer)
    }

    /// Whether the header leaves it open which video streams there are, or which is the largest.
    fn needs_probing(&self) -> bool {
        let videos: Vec<_> =
            self.streams().into_iter().filter(|stream| stream.kind == "video").collect();
        // SAFETY: the context is open.
        let headless = unsafe { (*self.input.as_ptr()).ctx_flags } & ffi::AVFMTCTX_NOHEADER != 0;
        match &videos[..] {
            [only] if only.codec == "none" => true,
            [_] if self.container == "mpegts" => false,
            _ => headless || (videos.len() > 1 && videos.iter().any(|video| video.width.is_none())),
        }
    }

    /// Decodes a little of every stream to complete its description. No packet is lost by it.
    fn probe(&mut self) -> Result<()> {
        // SAFETY: the context is open. What a failure leaves unknown is reported where it is needed.
        quiet(|| unsafe {
            ffi::avformat_find_stream_info(self.input.as_mut_ptr(), ptr::null_mut())
        });
        self.read_failure()
    }

    fn read_failure(&self) -> Result<()> {
        lock(&self.failure).take().map_or(Ok(()), Err)
    }

    pub(crate) fn container(&self) -> &str {
        &self.container
    }

    /// Whether the clock may wrap or jump, as in MPEG-TS.
    pub(crate) fn clock_may_jump(&self) -> bool {
        // SAFETY: an open context has an input format.
        unsafe { (*(*self.input.as_ptr()).iformat).flags & ffi::AVFMT_TS_DISCONT != 0 }
    }

    /// Whether this is a bare bitstream, with no times at all.
    pub(crate) fn is_raw(&self) -> bool {
        BITSTREAMS.contains(&self.container())
    }

    /// The seconds that the header states, over all streams.
    pub(crate) fn stated_duration(&self) -> Option<f64> {
        (self.input.duration() > 0)
            .then(|| self.input.duration() as f64 / f64::from(ffi::AV_TIME_BASE))
    }

    pub(crate) fn streams(&self) -> Vec<StreamInfo> {
        use ffi::AVMediaType::*;
        let describe = |stream: ffmpeg_next::Stream| {
            // SAFETY: every stream has parameters, and every codec id has a name.
            let (stated, codec) = unsafe {
                let stated = &*(*stream.as_ptr()).codecpar;
                (stated, text(ffi::avcodec_get_name(stated.codec_id)))
            };
            let kind = match stated.codec_type {
                AVMEDIA_TYPE_VIDEO if stream.disposition().contains(Disposition::ATTACHED_PIC) => {
                    "cover"
                }
                AVMEDIA_TYPE_VIDEO => "video",
                AVMEDIA_TYPE_AUDIO => "audio",
                AVMEDIA_TYPE_SUBTITLE => "subtitle",
                AVMEDIA_TYPE_ATTACHMENT => "attachment",
                _ => "data",
            };
            let side = |pixels: c_int| u32::try_from(pixels).ok().filter(|pixels| *pixels > 0);
            StreamInfo {
                index: stream.index(),
                kind: kind.to_owned(),
                codec: codec.unwrap_or_default(),
                default: stream.disposition().contains(Disposition::DEFAULT),
                width: side(stated.width),
                height: side(stated.height),
            }
        };
        self.input.streams().map(describe).collect()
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
        let matrix = stream.side_data().find_map(|item| {
            // SAFETY: the item points into the live stream.
            let is_matrix = unsafe { (*item.as_ptr()).type_ } == SideData::DisplayMatrix.into();
            let words = item.data().as_chunks().0;
            (is_matrix && words.len() >= 9)
                .then(|| [0, 1, 3, 4].map(|at| i32::from_ne_bytes(words[at])))
        });
        // SAFETY: the stream is alive and has parameters.
        let (raw, parameters) =
            unsafe { (&*stream.as_ptr(), Parameters::copy((*stream.as_ptr()).codecpar)?) };
        Ok(Stream {
            index,
            id: raw.id as u32,
            parameters,
            time_base: (raw.time_base.num.max(1) as u32, raw.time_base.den.max(1) as u32),
            frame_rate: ratio(raw.avg_frame_rate),
            sample_aspect_ratio: ratio(raw.sample_aspect_ratio),
            matrix,
        })
    }

    /// The next packet that holds data, or `None` at the end.
    pub(crate) fn read(&mut self) -> Result<Option<Packet>> {
        let (mut after_loss, mut near_skip, mut retries) = (false, false, 0);
        loop {
            let mut inner = ffmpeg_next::Packet::empty();
            let (result, complaints) = watch(|| inner.read(&mut self.input));
            self.read_failure()?;
            after_loss |= complaints.error;
            near_skip |= complaints.skipped_count;
            match result {
                Ok(()) if inner.stream() == self.selected && inner.size() > 0 => {
                    after_loss |=
                        self.container == "avi" && self.skipped_listed_packets(&mut inner);
                    return Ok(Some(Packet {
                        after_loss: after_loss || inner.is_corrupt(),
                        near_skip,
                        inner,
                    }));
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

    /// The AVI demuxer steps over damage without a word, and times packets by counting them.
    /// The file's index knows better, so the packet gets its time from there.
    fn skipped_listed_packets(&mut self, packet: &mut ffmpeg_next::Packet) -> bool {
        const CHUNK_HEADER: i64 = 8;
        // Sound is listed by bytes, not by time.
        let is_video = |stream: &ffmpeg_next::StreamMut| {
            stream.parameters().medium() == ffmpeg_next::media::Type::Video
        };
        let Some(mut stream) = self.input.stream_mut(self.selected).filter(is_video) else {
            return false;
        };
        let position = packet.position() as i64 - CHUNK_HEADER;
        // SAFETY: the stream is alive, and each entry is null or copied before the next call.
        let entry = |place| unsafe {
            ffi::avformat_index_get_entry(stream.as_mut_ptr(), place)
                .as_ref()
                .map(|entry| (place, entry.pos, entry.timestamp))
        };
        let mut later = (self.last_listed.map_or(0, |last| last + 1)..).map_while(entry);
        let Some((place, _, time)) =
            later.find(|(_, at, _)| *at >= position).filter(|(_, at, _)| *at == position)
        else {
            return false;
        };
        packet.set_dts(Some(time));
        self.last_listed.replace(place).is_some_and(|last| place > last + 1)
    }

    /// Whether the last read gave up on damage, and did not reach a proper end.
    pub(crate) fn ended_early(&self) -> bool {
        self.ended_early
    }

    /// Goes to a key frame at or before this time, if the container can.
    pub(crate) fn seek_time(&mut self, ticks: i64) -> Result<bool> {
        self.seek(ticks, ffi::AVSEEK_FLAG_BACKWARD)
    }

    pub(crate) fn seek_byte(&mut self, position: u64) -> Result<bool> {
        self.seek(position as i64, ffi::AVSEEK_FLAG_BYTE)
    }

    fn seek(&mut self, target: i64, flags: c_int) -> Result<bool> {
        let stream = self.selected as c_int;
        self.last_listed = None;
        // SAFETY: the context is open, and `select` has checked the stream.
        let code =
            quiet(|| unsafe { ffi::av_seek_frame(self.input.as_mut_ptr(), stream, target, flags) });
        self.read_failure().map(|()| code >= 0)
    }
}
