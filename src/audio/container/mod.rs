//! From a file to the index of its sound.
//!
//! `wav` and `flac` find samples without an index, and `mp4` lists packets from the file's tables, so
//! these three read only what a range needs. `bare` and `ogg` pass over the file once, and look at
//! each frame's header, and `mp3_tag` at an encoder's own frame. Any other file is `demuxed` by FFmpeg.
//! `opus_ts` finds marks that it drops, and `flv` damage that it passes over. `cursor` buffers the
//! reads of them all, and `tags` finds what taggers add at either end of a file.

pub(super) mod bare;
mod cursor;
mod demuxed;
pub(super) mod flac;
pub(super) mod flv;
mod mp3_tag;
mod mp4;
pub(super) mod ogg;
pub(super) mod opus_ts;
pub(super) mod tags;
pub(super) mod wav;

use super::codec::frames::Framing;
use super::track::{AudioTrack, Source};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::media::{
    Container, ContainerFormat, IndexSource, Stream, StreamInfo, StreamKind, WantedMedia,
    cut_short, is_mp4, refuse_lookalike,
};
use crate::storage::Context;

/// How much of a file's start is read to tell what it is.
const HEAD_BYTES: u64 = 4096;
const SOUND: WantedMedia =
    WantedMedia { kind: StreamKind::Audio, noun: "sound file", check_format: refuse_pictures };

pub(super) fn open(file: &Blob, stream: Option<usize>, context: &Context) -> Result<AudioTrack> {
    let head = file.head(HEAD_BYTES)?;
    refuse_lookalike(&head, SOUND.noun)?;
    if is_mp4(&head) {
        return mp4::open(file, &head, stream, context);
    }
    refuse_cut_aiff(&head, file.len())?;
    let track = match open_without_ffmpeg(file, &head, context)? {
        Some(track) => track,
        None => open_with_ffmpeg(file, stream, context)?,
    };
    choose_stream(&track.source.streams, stream)?;
    Ok(track)
}

/// `None` unless the file begins as one that our own parsers read.
fn open_without_ffmpeg(file: &Blob, head: &[u8], context: &Context) -> Result<Option<AudioTrack>> {
    let start = tags::start_of_sound(file, head)?;
    let after_tags;
    let mut head = head;
    if start > 0 {
        after_tags = file.read(start..file.len().min(start + HEAD_BYTES))?;
        head = &after_tags;
    }
    if head.get(8..12) == Some(b"WAVE") {
        return wav::open(file, start);
    }
    if head.starts_with(b"fLaC") {
        return flac::open(file, start);
    }
    for framing in [Framing::Mpeg, Framing::Adts, Framing::Ac3] {
        if bare::begins_stream(framing, head) {
            return bare::open(file, start, framing, context).map(Some);
        }
    }
    Ok(None)
}

fn open_with_ffmpeg(file: &Blob, stream: Option<usize>, context: &Context) -> Result<AudioTrack> {
    let choose = |streams: &[StreamInfo]| choose_stream(streams, stream);
    let (container, index_source) = Container::open(file.clone(), SOUND, choose, context)?;
    let framing = match container.name.as_str() {
        "ogg" => return ogg::open(&container),
        "mp3" => Framing::Mpeg,
        "aac" => Framing::Adts,
        "ac3" | "eac3" => Framing::Ac3,
        _ => {
            let demuxer = match index_source {
                IndexSource::Demuxer(demuxer) => demuxer,
                _ => container.demuxer()?,
            };
            return demuxed::open(container, demuxer);
        }
    };
    // The frames begin after something else, such as the rest of one that a recording began in.
    bare::open(file, tags::start_of_sound(file, &file.head(HEAD_BYTES)?)?, framing, context)
}

/// The stream that was asked for, or else the first that is a default, or else the first.
fn choose_stream(streams: &[StreamInfo], asked: Option<usize>) -> Result<usize> {
    let sounds = streams.iter().filter(|stream| stream.is(StreamKind::Audio));
    let best = sounds.clone().min_by_key(|sound| !sound.default).ok_or_else(no_sound)?;
    let Some(index) = asked else { return Ok(best.index) };
    let choices: Vec<usize> = sounds.map(|sound| sound.index).collect();
    if !choices.contains(&index) {
        return Err(Error::out_of_range(format!(
            "stream {index} is not a stream of sound; choose from {choices:?}"
        )));
    }
    Ok(index)
}

fn describe(file: &Blob, container: &str, stream: &Stream, streams: &[StreamInfo]) -> Source {
    Source {
        blob: file.clone(),
        container: container.to_owned(),
        codec: stream.parameters.codec_name(),
        stream: stream.index,
        streams: streams.to_vec(),
    }
}

fn refuse_pictures(format: ContainerFormat) -> Result<()> {
    if format == ContainerFormat::Bitstream { Err(no_sound()) } else { Ok(()) }
}

fn no_sound() -> Error {
    Error::unsupported("the file has no sound")
}

/// FFmpeg would read an AIFF file that is cut short as a shorter recording.
fn refuse_cut_aiff(head: &[u8], length: u64) -> Result<()> {
    let Some((size, _)) = head.strip_prefix(b"FORM").and_then(<[u8]>::split_first_chunk) else {
        return Ok(());
    };
    match u32::from_be_bytes(*size) {
        size if u64::from(size) > length && !wav::is_placeholder(size) => {
            Err(cut_short(length, u64::from(size) + 8))
        }
        _ => Ok(()),
    }
}
