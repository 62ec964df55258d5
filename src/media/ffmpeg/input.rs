//! Handing a blob to libavformat, if it is in a container that opens nothing else.

use std::io::{self, Read, Seek, SeekFrom};
use std::ptr;
use std::sync::{Arc, Mutex};

use ffmpeg_next::format::context::{Input, StreamIo};
use ffmpeg_next::{Dictionary, ffi};

use super::{check, out_of_memory, text};
use crate::base::{Error, Result, lock};
use crate::blob::BlobReader;
use crate::media::refusal::playlist;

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
pub(super) const BITSTREAMS: [&str; 11] =
    ["h264", "hevc", "vvc", "obu", "av1", "mpegvideo", "m4v", "h263", "vc1", "mjpeg", "jpeg_pipe"];
const PLAYLISTS: [&str; 5] = ["hls", "concat", "dash", "imf", "sdp"];
pub(crate) const SOUND_FORMATS: [&str; 9] =
    ["wav", "mp3", "flac", "aac", "aiff", "ac3", "eac3", "amr", "caf"];
const PROBE_BYTES: u32 = 1 << 20;

/// Refuses a format that cannot hold the media that is wanted, by FFmpeg's name for it. It runs
/// before the header is read.
pub(crate) type FormatCheck = fn(&str) -> Result<()>;

/// Keeps a read's own error, which FFmpeg would boil down to a code or take for the end.
pub(super) struct Tap {
    pub(super) reader: BlobReader,
    pub(super) failure: Arc<Mutex<Option<Error>>>,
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

pub(super) fn open_input(
    mut io: StreamIo,
    is_mp4: bool,
    complete: bool,
    check_format: FormatCheck,
) -> Result<(Input, String)> {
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
    check_format(name)?;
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
        _ if PLAYLISTS.contains(&name) => playlist(),
        _ if SOUND_FORMATS.contains(&name) => return Ok(()),
        _ if name.ends_with("_pipe") => {
            Error::unsupported("the file is a still image, not a video")
        }
        _ => Error::unsupported(format!(
            "the file is not a video in a supported container; it looks like {name}"
        )),
    })
}
