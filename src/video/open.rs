//! Opening a file for its pictures: which of its streams is read, and the refusal of sound alone.

use std::cmp::Reverse;

use super::VideoOptions;
use super::index::{Track, WindowIndex};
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

/// The same by a reader's options, which may allow a file that is cut short.
pub(super) fn open_video_as(
    blob: Blob,
    mode: OpenMode,
    options: &VideoOptions,
) -> Result<(Container, IndexSource)> {
    let choose = |streams: &[StreamInfo]| choose_stream(streams, options.stream);
    Container::open_as(blob, mode, VIDEO, choose, options.lenient, &options.context)
}

/// Opens a video with the index that a dataset or the cache holds for its stream, if there is one.
///
/// FFmpeg reads megabytes to open some formats. So a file that may have such an index is only glanced
/// at first, which is enough if the index confirms what that shows.
pub(super) fn open_indexed(
    blob: Blob,
    options: &VideoOptions,
) -> Result<(Container, IndexSource, Option<Track>)> {
    let may_have_index = blob.is_remote() || blob.stored_index().is_some();
    let mut is_glance = may_have_index && !Container::is_small_file(&blob);
    loop {
        let mode = if is_glance { OpenMode::Glance } else { OpenMode::Detect };
        match open_video_as(blob.clone(), mode, options) {
            Ok((mut container, source)) => {
                let stored = Track::stored(&mut container)?;
                if stored.is_some() || is_known_well_enough(&container)? {
                    return Ok((container, source, stored));
                }
                if container.fragments.is_some() {
                    // It will be scanned, and opening would ask for its fragments one by one.
                    blob.prefetch_from(0);
                }
            }
            Err(error) if is_glance && error.is_about_the_data() => {}
            Err(error) => return Err(error),
        }
        is_glance = false;
    }
}

/// An index of its own shows that a fragmented MP4 is not cut short, and lets it be read by time.
fn is_known_well_enough(container: &Container) -> Result<bool> {
    let Some(fragments) = &container.fragments else { return Ok(!container.is_glance()) };
    let Stream { id, time_base: (_, timescale), .. } = container.stream;
    Ok(WindowIndex::suits(container) && fragments.index(id, timescale)?.is_some())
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
