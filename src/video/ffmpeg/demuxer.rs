//! libavformat over a blob.

use std::ffi::c_int;
use std::io::{self, Read, Seek, SeekFrom};
use std::ptr;
use std::sync::{Arc, Mutex};

use ffmpeg_next::codec::packet::side_data::Type as SideData;
use ffmpeg_next::format::context::{Input, StreamIo};
use ffmpeg_next::format::stream::Disposition;
use ffmpeg_next::{Dictionary, ffi};

use super::decoder::Parameters;
use super::log::{quiet, watch};
use super::{check, failure, out_of_memory, ratio, text};
use crate::blob::{Blob, BlobReader};
use crate::error::{Error, Result};
use crate::parallel::lock;
use crate::video::metadata::StreamInfo;

/// Containers that hold their own media. FFmpeg has hundreds more, and some open other files.
const CONTAINERS: [&str; 17] = [
    "mov",
    "matroska",
    "avi",
    "mpegts",
    "mpeg",
    "flv",
    "asf",
    "ogg",
    "mxf",
    "nut",
    "rm",
    "dv",
    "wtv",
    "ivf",
    "gif",
    "apng",
    "yuv4mpegpipe",
];
const BITSTREAMS: [&str; 11] =
    ["h264", "hevc", "vvc", "obu", "av1", "mpegvideo", "m4v", "h263", "vc1", "mjpeg", "jpeg_pipe"];
const PLAYLISTS: [&str; 5] = ["hls", "concat", "dash", "imf", "sdp"];
const SOUND: [&str; 9] = ["wav", "mp3", "flac", "aac", "aiff", "ac3", "eac3", "amr", "caf"];
const PROBE_BYTES: u32 = 1 << 20;
/// Demuxers may ask to be called again without end on a damaged file.
const MOST_RETRIES: usize = 1 << 16;

/// Keeps a read's own error, which FFmpeg would boil down to a code or take for the end.
struct Tap {
    reader: BlobReader,
    failure: Arc<Mutex<Option<Error>>>,
}

impl Read for Tap {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer).map_err(|error| {
            *lock(&self.failure) = Some(error.into());
            io::ErrorKind::Other.into()
        })
    }
}

impl Seek for Tap {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.reader.seek(to)
    }
}

/// One video stream, as its container describes it.
pub(in crate::video) struct Stream {
    pub(in crate::video) index: usize,
    /// The container's own number for it.
    pub(in crate::video) id: u32,
    pub(in crate::video) parameters: Parameters,
    /// Seconds in a tick, as a fraction.
    pub(in crate::video) time_base: (u32, u32),
    pub(in crate::video) frame_rate: Option<f64>,
    pub(in crate::video) sample_aspect_ratio: Option<f64>,
    /// The rotating part of the display matrix, row by row.
    pub(in crate::video) matrix: Option<[i32; 4]>,
}

pub(in crate::video) struct Packet {
    pub(super) inner: ffmpeg_next::Packet,
    /// The demuxer skipped or doubted some data just before it.
    pub(in crate::video) after_loss: bool,
    /// A transport stream's counter skipped within a few packets of it.
    pub(in crate::video) near_skip: bool,
}

impl Packet {
    pub(in crate::video) fn data(&self) -> &[u8] {
        self.inner.data().unwrap_or_default()
    }

    pub(in crate::video) fn pts(&self) -> Option<i64> {
        self.inner.pts().filter(plausible)
    }

    pub(in crate::video) fn dts(&self) -> Option<i64> {
        self.inner.dts().filter(plausible)
    }

    pub(in crate::video) fn duration(&self) -> Option<i64> {
        Some(self.inner.duration()).filter(|ticks| (1..1 << 34).contains(ticks))
    }

    pub(in crate::video) fn position(&self) -> Option<u64> {
        self.inner.position().try_into().ok()
    }

    pub(in crate::video) fn is_key(&self) -> bool {
        self.inner.is_key()
    }

    /// Whether an edit list hides its picture.
    pub(in crate::video) fn is_discarded(&self) -> bool {
        // SAFETY: the packet is alive.
        unsafe {
            (*ffmpeg_next::packet::Ref::as_ptr(&self.inner)).flags & ffi::AV_PKT_FLAG_DISCARD != 0
        }
    }

    pub(in crate::video) fn palette(&self) -> Option<Vec<u8>> {
        self.side_data(ffi::AVPacketSideDataType::AV_PKT_DATA_PALETTE)
    }

    pub(in crate::video) fn new_extradata(&self) -> Option<Vec<u8>> {
        self.side_data(ffi::AVPacketSideDataType::AV_PKT_DATA_NEW_EXTRADATA)
    }

    fn side_data(&self, kind: ffi::AVPacketSideDataType) -> Option<Vec<u8>> {
        // SAFETY: each item points into the live packet.
        let found = self.inner.side_data().find(|item| unsafe { (*item.as_ptr()).type_ } == kind);
        found.map(|item| item.data().to_vec())
    }
}

/// Leaves room for sums and differences.
fn plausible(ticks: &i64) -> bool {
    ticks.unsigned_abs() < 1 << 60
}

pub(in crate::video) struct Demuxer {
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
    pub(in crate::video) fn open(blob: &Blob, is_mp4: bool) -> Result<Self> {
        Self::open_with(blob, is_mp4, false)
    }

    /// Has FFmpeg complete every stream's description and every packet's times, as a muxer needs.
    pub(in crate::video) fn open_for_copying(blob: &Blob) -> Result<Self> {
        Self::open_with(blob, false, true)
    }

    fn open_with(blob: &Blob, is_mp4: bool, complete: bool) -> Result<Self> {
        let failed = Arc::new(Mutex::new(None));
        let tap = Tap { reader: blob.reader(), failure: failed.clone() };
        let capacity = (blob.len() / 4).clamp(1 << 10, 1 << 15) as usize;
        let io = StreamIo::from_read_seek_with_capacity(tap, capacity).map_err(failure)?;
        let opened = quiet(|| open_input(io, is_mp4, complete));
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

    pub(in crate::video) fn container(&self) -> &str {
        &self.container
    }

    /// Whether the clock may wrap or jump, as in MPEG-TS.
    pub(in crate::video) fn clock_may_jump(&self) -> bool {
        // SAFETY: an open context has an input format.
        unsafe { (*(*self.input.as_ptr()).iformat).flags & ffi::AVFMT_TS_DISCONT != 0 }
    }

    /// Whether this is a bare bitstream, with no times at all.
    pub(in crate::video) fn is_raw(&self) -> bool {
        BITSTREAMS.contains(&self.container())
    }

    /// The seconds that the header states, over all streams.
    pub(in crate::video) fn stated_duration(&self) -> Option<f64> {
        (self.input.duration() > 0)
            .then(|| self.input.duration() as f64 / f64::from(ffi::AV_TIME_BASE))
    }

    pub(in crate::video) fn streams(&self) -> Vec<StreamInfo> {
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
    pub(in crate::video) fn select(&mut self, index: usize) -> Result<Stream> {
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
    pub(in crate::video) fn read(&mut self) -> Result<Option<Packet>> {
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
                    if retries < MOST_RETRIES =>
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
    pub(in crate::video) fn ended_early(&self) -> bool {
        self.ended_early
    }

    /// Goes to a key frame at or before this time, if the container can.
    pub(in crate::video) fn seek_time(&mut self, ticks: i64) -> Result<bool> {
        self.seek(ticks, ffi::AVSEEK_FLAG_BACKWARD)
    }

    pub(in crate::video) fn seek_byte(&mut self, position: u64) -> Result<bool> {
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

fn open_input(mut io: StreamIo, is_mp4: bool, complete: bool) -> Result<(Input, String)> {
    let mut format = ptr::null();
    // SAFETY: `io` is alive, and the names are C strings. No file name means no guess from one.
    let name = unsafe {
        if is_mp4 {
            format = ffi::av_find_input_format(c"mov".as_ptr());
        } else {
            ffi::av_probe_input_buffer2(
                io.as_mut_ptr(),
                &mut format,
                c"".as_ptr(),
                ptr::null_mut(),
                0,
                PROBE_BYTES,
            );
        }
        format.as_ref().and_then(|format| text(format.name))
    };
    let name =
        name.ok_or_else(|| Error::corrupt("the file is not a video in any known container"))?;
    let name = name.split(',').next().unwrap_or_default();
    refuse_container(name)?;

    let mut options = Dictionary::new();
    if !complete {
        let whole_packets = matches!(name, "mov" | "matroska");
        options.set("fflags", if whole_packets { "+nofillin+noparse" } else { "+nofillin" });
        options.set("correct_ts_overflow", "0");
    }
    options.set("protocol_whitelist", "none");
    // SAFETY: on failure FFmpeg frees the context, but never custom I/O. On success `Input` owns both.
    unsafe {
        let mut context = ffi::avformat_alloc_context();
        context.as_mut().ok_or_else(out_of_memory)?.pb = io.as_mut_ptr();
        let mut options = options.disown();
        let code = ffi::avformat_open_input(&mut context, c"".as_ptr(), format, &mut options);
        ffi::av_dict_free(&mut options);
        check(code)
            .map_err(|error| error.during(format!("the {name} header is damaged or truncated")))?;
        Ok((Input::wrap_with_custom_io(context, io), name.to_owned()))
    }
}

fn refuse_container(name: &str) -> Result<()> {
    Err(match name {
        _ if CONTAINERS.contains(&name) || BITSTREAMS.contains(&name) => return Ok(()),
        _ if PLAYLISTS.contains(&name) => crate::video::container::playlist(),
        _ if SOUND.contains(&name) => crate::video::container::only_sound(),
        _ if name.ends_with("_pipe") => {
            Error::unsupported("the file is a still image, not a video")
        }
        _ => Error::unsupported(format!(
            "the file is not a video in a supported container; it looks like {name}"
        )),
    })
}
