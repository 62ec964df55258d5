//! Opening a file for its pictures: which of its streams is read, and the refusal of sound alone.

use std::cmp::Reverse;

use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::media::{
    Container, ContainerFormat, Demuxer, IndexSource, OpenMode, Stream, StreamInfo, StreamKind,
    WantedMedia,
};
use crate::storage::Context;

pub(super) const VIDEO: WantedMedia =
    WantedMedia { kind: StreamKind::Video, noun: "video", check_format: refuse_sound };

/// Opens the video stream that was asked for, or else the default one, or else the largest.
pub(super) fn open_video(
    blob: Blob,
    stream: Option<usize>,
    context: &Context,
) -> Result<(Container, IndexSource)> {
    Container::open(blob, VIDEO, |streams| choose_stream(streams, stream), context)
}

/// The same, also for a file that is cut short.
pub(super) fn open_video_leniently(
    blob: Blob,
    stream: Option<usize>,
    context: &Context,
) -> Result<(Container, IndexSource)> {
    Container::open_as(blob, VIDEO, |streams| choose_stream(streams, stream), true, context)
}

/// A demuxer of all the streams of a video, to copy packets from.
pub(super) fn open_for_copying(blob: &Blob) -> Result<Demuxer> {
    Demuxer::open(blob, OpenMode::ForCopying, VIDEO)
}

/// A demuxer of one stream of sound, to copy packets from.
pub(super) fn open_sound(container: &Container, index: usize) -> Result<(Demuxer, Stream)> {
    if container.name == "mp4" {
        // Probing would read and decode the file's first packets. It is needed only where the
        // sample rate is in doubt, as that of HE-AAC can be.
        let mut demuxer = Demuxer::open(&container.blob, OpenMode::Mp4, VIDEO)?;
        let stream = demuxer.select(index)?;
        if stream.time_base == (1, stream.parameters.sample_rate()) {
            return Ok((demuxer, stream));
        }
    }
    let mut demuxer = open_for_copying(&container.blob)?;
    let stream = demuxer.select(index)?;
    Ok((demuxer, stream))
}

fn refuse_sound(format: ContainerFormat) -> Result<()> {
    if format == ContainerFormat::Sound { Err(only_sound()) } else { Ok(()) }
}

fn choose_stream(streams: &[StreamInfo], asked: Option<usize>) -> Result<usize> {
    let videos = streams.iter().filter(|stream| stream.is(StreamKind::Video));
    let best =
        videos.clone().max_by_key(|video| (video.default, area(video), Reverse(video.index)));
    let Some(best) = best else {
        if streams.iter().any(|stream| stream.is(StreamKind::Audio)) {
            return Err(only_sound());
        }
        return Err(Error::corrupt("the file has no video stream"));
    };
    let Some(index) = asked else { return Ok(best.index) };
    let choices: Vec<usize> = videos.map(|video| video.index).collect();
    if !choices.contains(&index) {
        return Err(Error::out_of_range(format!(
            "stream {index} is not a video stream; choose from {choices:?}"
        )));
    }
    Ok(index)
}

fn area(video: &StreamInfo) -> u64 {
    u64::from(video.width.unwrap_or(0)) * u64::from(video.height.unwrap_or(0))
}

fn only_sound() -> Error {
    Error::unsupported("the file has no video stream, only audio")
}
