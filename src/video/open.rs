//! Opening a file for its pictures: which of its streams is read, and the refusal of sound alone.

use std::cmp::Reverse;

use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::media::{Container, Demuxer, IndexSource, SOUND_FORMATS, StreamChoice, StreamInfo};
use crate::storage::Context;

/// Opens the video stream that was asked for, or else the default one, or else the largest.
pub(super) fn open_video(
    blob: Blob,
    stream: Option<usize>,
    context: &Context,
) -> Result<(Container, IndexSource)> {
    let choose = &|streams: &[StreamInfo]| choose_stream(streams, stream);
    Container::open(blob, StreamChoice { check_format: refuse_sound, choose }, context)
}

/// A demuxer of all the streams of a video, to copy packets from.
pub(super) fn open_for_copying(blob: &Blob) -> Result<Demuxer> {
    Demuxer::open_for_copying(blob, refuse_sound)
}

fn refuse_sound(format: &str) -> Result<()> {
    if SOUND_FORMATS.contains(&format) { Err(only_sound()) } else { Ok(()) }
}

fn choose_stream(streams: &[StreamInfo], asked: Option<usize>) -> Result<usize> {
    let videos = streams.iter().filter(|stream| stream.kind == "video");
    let area = |video: &StreamInfo| {
        u64::from(video.width.unwrap_or(0)) * u64::from(video.height.unwrap_or(0))
    };
    let Some(best) =
        videos.clone().max_by_key(|video| (video.default, area(video), Reverse(video.index)))
    else {
        let has_sound = streams.iter().any(|stream| stream.kind == "audio");
        return Err(if has_sound {
            only_sound()
        } else {
            Error::corrupt("the file has no video stream")
        });
    };
    match asked {
        None => Ok(best.index),
        Some(index) if videos.clone().any(|video| video.index == index) => Ok(index),
        Some(index) => {
            let choices: Vec<_> = videos.map(|video| video.index).collect();
            Err(Error::out_of_range(format!(
                "stream {index} is not a video stream; choose from {choices:?}"
            )))
        }
    }
}

fn only_sound() -> Error {
    Error::unsupported("the file has no video stream, only audio")
}
