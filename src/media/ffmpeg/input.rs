//! Handing a blob to libavformat, if it is in a container that opens nothing else.
//!
//! The format is found first, from the bytes alone, and is refused before its demuxer runs if it is
//! not one that holds its own media. FFmpeg gets no file name and may use no protocol.

use std::io::{self, Read, Seek, SeekFrom};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use ffmpeg_next::format::context::{Input, StreamIo};
use ffmpeg_next::{Dictionary, ffi};

use super::log::quiet;
use super::{check, failure, out_of_memory, text};
use crate::base::{Error, Result, lock};
use crate::blob::{Blob, BlobReader};
use crate::media::container_format::ContainerFormat;
use crate::media::join::with_open_ends;
use crate::media::refusal::refuse_format;
use crate::media::stream_kind::WantedMedia;

const MAX_PROBE_BYTES: u32 = 1 << 20;
/// How many bytes of packets a glance looks through for streams.
const GLANCE_BYTES: &str = "100000";

/// How a file is opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OpenMode {
    /// FFmpeg detects the format, and leaves the times of packets as they are stored.
    Detect,
    /// The same from the file's first bytes alone, so that a stream may be missed.
    Glance,
    /// As `Detect`, for a file that is known to be an MP4.
    Mp4,
    /// FFmpeg completes every stream's description and every packet's times, as a muxer needs.
    ForCopying,
}

/// Keeps a read's own error, which FFmpeg would boil down to a code or take for the end.
#[derive(Clone, Default)]
pub(super) struct ReadFailure(Arc<Mutex<Option<Error>>>);

impl ReadFailure {
    /// Fails if a read has failed since the last check.
    pub(super) fn check(&self) -> Result<()> {
        match lock(&self.0).take() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}

/// The reader that FFmpeg calls.
struct WatchedReader {
    reader: BlobReader,
    failure: ReadFailure,
}

impl Read for WatchedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.reader.read(buffer) {
            Ok(count) => Ok(count),
            Err(error) => {
                *lock(&self.failure.0) = Some(error.into());
                Err(io::ErrorKind::Other.into())
            }
        }
    }
}

impl Seek for WatchedReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.reader.seek(to)
    }
}

/// A file whose header has been read.
pub(super) struct OpenedInput {
    pub(super) input: Input,
    pub(super) read_failure: ReadFailure,
    pub(super) format: ContainerFormat,
    pub(super) format_name: String,
}

pub(super) fn open_input(blob: &Blob, mode: OpenMode, wanted: WantedMedia) -> Result<OpenedInput> {
    let blob = &if mode == OpenMode::Mp4 { blob.clone() } else { with_open_ends(blob)? };
    let read_failure = ReadFailure::default();
    let reader = WatchedReader { reader: blob.reader(), failure: read_failure.clone() };
    let capacity = (blob.len() / 4).clamp(1 << 10, 1 << 15) as usize;
    let io = StreamIo::from_read_seek_with_capacity(reader, capacity).map_err(failure)?;
    let opened = quiet(|| read_header(io, read_failure.clone(), mode, wanted));
    // A failed read is the cause of whatever else went wrong.
    read_failure.check()?;
    opened
}

fn read_header(
    mut io: StreamIo,
    read_failure: ReadFailure,
    mode: OpenMode,
    wanted: WantedMedia,
) -> Result<OpenedInput> {
    let noun = wanted.noun;
    let Some(demuxer) = find_demuxer(&mut io, mode) else {
        return Err(Error::corrupt(format!("the file is not a {noun} in any known container")));
    };
    // SAFETY: a demuxer's names are one C string, with commas between them.
    let names = unsafe { text(demuxer.name) }.unwrap_or_default();
    let name = names.split(',').next().unwrap_or_default();
    let format = ContainerFormat::from_name(name);
    (wanted.check_format)(format)?;
    refuse_format(format, name, noun)?;

    // SAFETY: on failure FFmpeg frees the context, but never custom I/O. On success `Input` owns both.
    let input = unsafe {
        let mut context = ffi::avformat_alloc_context();
        context.as_mut().ok_or_else(out_of_memory)?.pb = io.as_mut_ptr();
        let mut options = demuxer_options(format, mode).disown();
        // The AVI demuxer leaves the index of a file alone if it cannot seek there.
        let seekable = (*io.as_mut_ptr()).seekable;
        if mode == OpenMode::Glance && format == ContainerFormat::Avi {
            (*io.as_mut_ptr()).seekable = 0;
        }
        let code = ffi::avformat_open_input(&mut context, c"".as_ptr(), demuxer, &mut options);
        (*io.as_mut_ptr()).seekable = seekable;
        ffi::av_dict_free(&mut options);
        check(code)
            .map_err(|error| error.during(format!("the {name} header is damaged or truncated")))?;
        Input::wrap_with_custom_io(context, io)
    };
    Ok(OpenedInput { input, read_failure, format, format_name: name.to_owned() })
}

/// Whether FFmpeg is sure of a format from these first bytes of a file.
pub(crate) fn knows_format(head: &[u8]) -> bool {
    let mut padded = head.to_vec();
    padded.resize(head.len() + ffi::AVPROBE_PADDING_SIZE as usize, 0);
    let data = ffi::AVProbeData {
        filename: c"".as_ptr(),
        buf: padded.as_mut_ptr(),
        buf_size: head.len() as i32,
        mime_type: ptr::null(),
    };
    // A format must score above this, or FFmpeg would want more bytes.
    let mut score = ffi::AVPROBE_SCORE_MAX / 4;
    // SAFETY: the buffer is padded with zeros as a probe needs, and outlives the call.
    quiet(|| unsafe { !ffi::av_probe_input_format2(&data, 1, &mut score).is_null() })
}

fn find_demuxer(io: &mut StreamIo, mode: OpenMode) -> Option<&'static ffi::AVInputFormat> {
    // SAFETY: `io` is alive, the names are C strings, and a demuxer is null or static. No file name
    // means no guess from one.
    unsafe {
        if mode == OpenMode::Mp4 {
            // The search goes through hundreds of names.
            static MP4: AtomicPtr<ffi::AVInputFormat> = AtomicPtr::new(ptr::null_mut());
            if MP4.load(Relaxed).is_null() {
                MP4.store(ffi::av_find_input_format(c"mov".as_ptr()).cast_mut(), Relaxed);
            }
            return MP4.load(Relaxed).as_ref();
        }
        let mut demuxer = ptr::null();
        ffi::av_probe_input_buffer2(
            io.as_mut_ptr(),
            &mut demuxer,
            c"".as_ptr(),
            ptr::null_mut(),
            0,
            MAX_PROBE_BYTES,
        );
        demuxer.as_ref()
    }
}

fn demuxer_options(format: ContainerFormat, mode: OpenMode) -> Dictionary<'static> {
    let mut options = Dictionary::new();
    if mode != OpenMode::ForCopying {
        // Other formats need a parser to cut their bytes into packets.
        let has_whole_packets = matches!(format, ContainerFormat::Mp4 | ContainerFormat::Matroska);
        options.set("fflags", if has_whole_packets { "+nofillin+noparse" } else { "+nofillin" });
        options.set("correct_ts_overflow", "0");
    }
    if mode == OpenMode::Glance && format.is_costly_to_open() {
        options.set("probesize", GLANCE_BYTES);
        options.set("skip_estimate_duration_from_pts", "1");
    }
    options.set("protocol_whitelist", "none");
    options
}
