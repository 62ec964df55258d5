//! Cutting: a segment as a file of its own, with exactly its frames, and with no decoding.
//!
//! `plan` chooses the packets that the frames need, and times them. `pictures` copies those, and
//! `sound` the sound of the same span, into FFmpeg's muxer. Edit lists then hide all that was copied
//! only so that the rest can be decoded. Where the packets' headers do not vouch for the result, it
//! is decoded and compared with the segment. `reencode` makes new pictures, which go the same way.

mod pictures;
mod plan;
mod reencode;
mod sound;
mod sound_clock;

use std::fmt;
use std::ops::Range;
use std::path::Path;

use super::convert::Orientation;
use super::index::Track;
use super::{PixelFormat, Selection, TrainPreset, VideoOptions, VideoReader};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::media::{
    Container, Flavour, Remuxer, SoundTrack, TrackEdit, VideoTrack, common_timescale, with_edits,
};
use crate::storage::Context;
use pictures::PictureCopy;
use plan::{Plan, Schedule};
use sound::{SoundCopy, SoundSpan};

/// How the refusals of pictures and of sound end.
const REENCODE: &str = "; save it with reencode=True";
const DROP_SOUND: &str = "; to leave the sound out, save it with keep_audio=False";

/// How [`VideoReader::save_with`] makes its file. By default it copies pictures and sound.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SaveOptions {
    reencode: bool,
    keep_audio: bool,
}

impl Default for SaveOptions {
    fn default() -> Self {
        Self { reencode: false, keep_audio: true }
    }
}

impl SaveOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Encodes the frames again as H.264, so that the file holds no others. That is lossy.
    #[must_use]
    pub fn with_reencode(mut self, reencode: bool) -> Self {
        self.reencode = reencode;
        self
    }

    /// Whether the sound is copied or left out.
    #[must_use]
    pub fn with_keep_audio(mut self, keep_audio: bool) -> Self {
        self.keep_audio = keep_audio;
        self
    }
}

/// A reader, and the parts of it that a cut is made from.
pub(super) struct Segment<'a> {
    pub(super) reader: &'a VideoReader,
    pub(super) container: &'a Container,
    pub(super) track: &'a Track,
    /// The track's frames that the reader shows.
    pub(super) frames: Range<usize>,
    pub(super) context: &'a Context,
}

impl Segment<'_> {
    /// A reader of the frames at their stored size, whatever options the segment has.
    fn plain_reader(&self, format: PixelFormat) -> Result<VideoReader> {
        let [strict, ..] = self.reader.switches();
        let options = self.plain_options().with_strict(strict);
        self.reader.with_options(&options.with_pixel_format(format))
    }

    fn plain_options(&self) -> VideoOptions {
        VideoOptions::new().with_context(self.context.clone())
    }
}

/// What is asked of a cut.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub(super) options: &'a SaveOptions,
    pub(super) flavour: Flavour,
    /// Where the media data is kept, in a file with no name.
    pub(super) scratch: &'a Path,
}

/// The file of a segment. Only its index is in memory.
pub(super) fn cut(segment: &Segment, request: Request) -> Result<Blob> {
    if request.options.reencode {
        let encoded = reencode::encode(segment, request.scratch)?;
        copy(&encoded.as_segment()?, segment, SoundSpan::Segment, request)
    } else {
        copy(segment, segment, SoundSpan::Segment, request)
    }
}

/// An MP4 for a job that cuts many. A refusal ends with the job's own `remedy`.
pub(super) fn cut_for_job(
    segment: &Segment,
    preset: Option<&TrainPreset>,
    scratch: &Path,
    remedy: &str,
) -> Result<Blob> {
    let options = SaveOptions::new().with_keep_audio(preset.is_none_or(|preset| preset.keep_audio));
    let request = Request { options: &options, flavour: Flavour::Mp4, scratch };
    let file = match preset {
        Some(preset) => {
            let encoded = reencode::encode_for_training(segment, preset, scratch)?;
            copy(&encoded.as_segment()?, segment, SoundSpan::Segment, request)
        }
        None => copy(segment, segment, SoundSpan::Segment, request),
    };
    file.map_err(|error| with_remedy(error, remedy))
}

/// A whole video in a preset's way, with all its sound.
pub(super) fn with_all_sound(
    video: &Segment,
    preset: &TrainPreset,
    scratch: &Path,
) -> Result<Blob> {
    let request = Request { options: &SaveOptions::new(), flavour: Flavour::Mp4, scratch };
    let encoded = reencode::encode_for_training(video, preset, scratch)?;
    copy(&encoded.as_segment()?, video, SoundSpan::ToItsEnd, request)
        .map_err(|error| with_remedy(error, "without --keep-audio, the sound is left out"))
}

/// A refusal with a job's own advice in place of that for `save`.
fn with_remedy(error: Error, remedy: &str) -> Error {
    let reason = error.reason();
    match reason.strip_suffix(REENCODE).or(reason.strip_suffix(DROP_SOUND)) {
        Some(why) => Error::unsupported(format!("{why}; {remedy}")),
        None => error,
    }
}

/// Copies the packets of `pictures`, with the times and the sound of `original`.
fn copy(pictures: &Segment, original: &Segment, span: SoundSpan, request: Request) -> Result<Blob> {
    let plan = Plan::of(pictures)?;
    let schedule = Schedule::new(&plan, original)?;
    let video = pictures::describe(pictures, &plan, schedule.timescale)?;
    let mut sounds = Vec::new();
    if request.options.keep_audio {
        sounds = SoundCopy::open_all(original, span)?;
    }
    let mut muxer = open_muxer(&video, &sounds, request)?;

    let mut copy = PictureCopy::new(pictures, &plan, &schedule);
    while let Some(seconds) = copy.write_next(&mut muxer)? {
        for (sound, track) in sounds.iter_mut().zip(1..) {
            sound.write_until(seconds, &mut muxer, track)?;
        }
    }
    let timescale = common_timescale(schedule.timescale, sounds.iter().map(SoundCopy::sample_rate));
    let shown_ticks = schedule.shown.end - schedule.shown.start;
    let mut edits = vec![TrackEdit {
        pause: 0,
        media_time: schedule.shown.start,
        duration: shown_ticks * i64::from(timescale / schedule.timescale),
        matrix: video.stream.matrix.get().copied(),
        aperture: video.stream.aperture.filter(|aperture| aperture.stored == video.size),
        open_entries: copy.open_entries.clone(),
    }];
    for (sound, track) in sounds.iter_mut().zip(1..) {
        sound.write_until(f64::INFINITY, &mut muxer, track)?;
        edits.push(sound.edit(timescale));
    }
    let file = with_edits(&muxer.finish()?, timescale, &edits, pictures.context.limits())?;
    check(&file, pictures, copy.frames_in_doubt())?;
    Ok(file)
}

fn open_muxer(video: &VideoTrack, sounds: &[SoundCopy], request: Request) -> Result<Remuxer> {
    let Request { flavour, scratch, .. } = request;
    let tracks: Vec<SoundTrack> = sounds.iter().map(SoundCopy::track).collect();
    if let Some(muxer) = Remuxer::open(scratch, flavour, video, &tracks)? {
        return Ok(muxer);
    }
    let codec = video.stream.parameters.codec_name();
    if Remuxer::open(scratch, flavour, video, &[])?.is_none() {
        let name = if flavour == Flavour::Mp4 { "MP4" } else { "MOV" };
        return Err(cannot_copy(format!("{name} cannot hold {codec} video")));
    }
    // Only QuickTime's flavour of the format holds uncompressed sound, and only the other holds Opus.
    let other = if flavour == Flavour::Mp4 { Flavour::QuickTime } else { Flavour::Mp4 };
    Remuxer::open(scratch, other, video, &tracks)?.ok_or_else(|| {
        let names: Vec<_> =
            tracks.iter().map(|track| track.stream.parameters.codec_name()).collect();
        cannot_keep(format!("MP4 cannot hold {} beside {codec}", names.join(" and ")))
    })
}

/// Sees that `file` opens with the segment's number of frames, and that its first `compared` frames
/// have the segment's pixels.
fn check(file: &Blob, segment: &Segment, compared: usize) -> Result<()> {
    let differs = || cannot_copy("a copy of the packets would not show the same frames");
    let blame = |error: Error| if error.is_about_the_data() { differs() } else { error };
    let format = PixelFormat::Rgb48;
    let options = segment.plain_options().with_pixel_format(format);
    let mut cut = VideoReader::from_blob(file.clone(), &options).map_err(blame)?;
    // The bitstream may state an orientation at the cut's start, and none at the video's.
    if Orientation::of(&cut.parts()?.0.stream) != Orientation::of(&segment.container.stream) {
        return Err(differs());
    }
    let mut original = segment.plain_reader(format)?;
    for frame in 0..compared {
        let (wanted, _) = original.read_pooled(Selection::Next(frame))?;
        let (found, _) = cut.read_pooled(Selection::Next(frame)).map_err(blame)?;
        if wanted.samples::<u8>() != found.samples::<u8>() {
            return Err(differs());
        }
    }
    if cut.len()? == segment.frames.len() { Ok(()) } else { Err(differs()) }
}

/// The refusal of pictures that can be saved only by encoding them again.
fn cannot_copy(why: impl fmt::Display) -> Error {
    Error::unsupported(format!("{why}{REENCODE}"))
}

/// The refusal of sound that would otherwise be lost.
fn cannot_keep(why: impl fmt::Display) -> Error {
    Error::unsupported(format!("{why}{DROP_SOUND}"))
}
