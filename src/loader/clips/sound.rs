//! Where a sample's sound comes from, and which stretch of it the sample gets.
//!
//! Beside a clip, the sound begins with the clip's first frame. It is that video's own, or else comes
//! from a column whose times count as the video's do. With no camera, it is a window of the row's
//! segment, placed as a window of frames would be. Every read has a new decoder, so a sample's sound
//! depends on no other sample.

use std::ops::Range;

use ndarray::Array2;

use super::cameras::{CameraClip, LEAD_CAMERA};
use super::frames::read_seconds;
use super::open_files::FileKey;
use super::sampler::ClipSampler;
use super::{check_time_columns, complete_camera};
use crate::audio::{AudioOptions, AudioReader};
use crate::base::{Error, Result};
use crate::dataset::Dataset;
use crate::feature::{Audio, Feature, Video};
use crate::loader::epoch::{Choice, ClipSeeds};
use crate::loader::options::LoaderOptions;
use crate::loader::seed_hash::Purpose;
use crate::loader::settings::{Camera, Placement, Settings};
use crate::loader::sound::ClipSound;
use crate::video::{VideoReader, spread};

/// Takes a camera whose column holds sound for the source of the sound, and so too a camera with no
/// column, if sound is asked for and the dataset has no video.
pub(super) fn take_camera_of_sound(dataset: &Dataset, settings: &mut Settings) {
    let [camera] = &settings.cameras[..] else { return };
    let holds_sound = match &camera.column {
        Some(column) => holds::<Audio>(dataset, column),
        None => {
            let has_video =
                dataset.features().iter().any(|(name, _)| holds::<Video>(dataset, name));
            settings.audio.is_on && !has_video && dataset.only_column(Audio::NAME).is_ok()
        }
    };
    let named = settings.audio.source.as_ref().and_then(|source| source.column.clone());
    if holds_sound && (named.is_none() || camera.column.is_none() || named == camera.column) {
        let camera = settings.cameras.remove(0);
        settings.audio.source = Some(Camera { column: camera.column.clone().or(named), ..camera });
        settings.audio.is_on = true;
    }
}

/// Names the column of the sound, unless that is the first camera's own.
pub(super) fn complete_source(dataset: &Dataset, options: &mut LoaderOptions) -> Result<()> {
    if !options.settings.audio.is_on {
        return Ok(());
    }
    if options.settings.has_lists {
        return Err(Error::invalid(
            "a batch has one sound for each row, so lists of videos take no audio",
        ));
    }
    let Settings { audio, cameras, window, .. } = &mut options.settings;
    let mut source = match (audio.source.take(), cameras.first()) {
        (None, Some(_)) => return Ok(()),
        (Some(source), Some(lead)) if source.column == lead.column => return Ok(()),
        (source, _) => source.unwrap_or_default(),
    };
    if cameras.is_empty() {
        if *window == Placement::Keyframe {
            return Err(Error::invalid("a window of sound alone is random or center"));
        }
        // With no camera to carry them, the columns of times come with this one.
        if let Some(times) = &options.bucket_camera {
            (source.start, source.end) = (times.start.clone(), times.end.clone());
        }
    }
    let column = match source.column.take() {
        Some(column) => column,
        None => dataset
            .only_column(Audio::NAME)
            .or_else(|error| dataset.only_column(Video::NAME).or(Err(error)))?,
    };
    source = source.with_column(&column);
    if holds::<Video>(dataset, &column) {
        source = complete_camera(dataset, &source)?;
    } else {
        if dataset.features().find(&column)?.1.list_item().is_some() {
            return Err(Error::invalid("a batch has one sound for each row, and not a list")
                .in_column(&column));
        }
        dataset.column::<Audio>(&column)?;
        check_time_columns(dataset, &source)?;
    }
    audio.source = Some(source);
    Ok(())
}

fn holds<F: Feature>(dataset: &Dataset, column: &str) -> bool {
    dataset.features().get(column).is_some_and(|feature| feature.downcast::<F>().is_some())
}

/// The samples that a sample asks for, and where its row's part of the sound ends.
struct Stretch {
    start: usize,
    len: usize,
    row_end: usize,
}

impl ClipSampler {
    /// The sound of a sample that has these clips, if the loader gives sound.
    pub(super) fn read_sound(
        &self,
        choice: Choice,
        clips: &[CameraClip],
    ) -> Result<Option<ClipSound>> {
        let settings = self.settings(choice);
        if !settings.audio.is_on {
            return Ok(None);
        }
        let source =
            settings.audio.source.as_ref().unwrap_or_else(|| &settings.cameras[LEAD_CAMERA]);
        let sound = self.read_stretch(choice, clips.first());
        let locate =
            |error| self.data.dataset.locate_error(error, choice.row, source.column_name());
        sound.map(Some).map_err(locate)
    }

    fn read_stretch(&self, choice: Choice, lead: Option<&CameraClip>) -> Result<ClipSound> {
        let settings = self.settings(choice);
        let audio = &settings.audio;
        // Damaged sound need not cost a clip whose pictures are read leniently. Its mask tells.
        let is_lenient = lead.is_some_and(|clip| clip.video.reader.options().lenient);
        let is_excused = |error: &Error| is_lenient && error.is_about_the_data();

        let opened = match (&audio.source, lead) {
            (Some(source), _) => self.open_sound(choice.row, source, audio.reader_options()),
            (None, Some(clip)) => clip.video.source()?.audio(&audio.reader_options()),
            (None, None) => Ok(None),
        };
        let reader =
            opened.or_else(|error| if is_excused(&error) { Ok(None) } else { Err(error) })?;
        let sound_len = reader.as_ref().map_or(Ok(0), AudioReader::len)?;
        let Stretch { start, len, row_end } = match (lead, &audio.source) {
            (Some(clip), _) => beside_clip(clip, settings)?,
            (None, Some(source)) if reader.is_some() => {
                let span = self.segment_of_sound(choice.row, source, sound_len)?;
                window_of_sound(span, settings, choice.seeds)
            }
            (None, _) => window_of_sound(0..0, settings, choice.seeds),
        };

        let end = start.saturating_add(len).min(row_end).min(sound_len);
        let mut samples = Array2::zeros((audio.channels, 0));
        if let Some(mut reader) = reader
            && start < end
        {
            match reader.get(start..end) {
                Ok(read) => samples = read,
                Err(error) if is_excused(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(ClipSound { samples, len, start_seconds: start as f64 / f64::from(audio.sample_rate) })
    }

    /// It is `None` for a null, and for a video with no sound.
    fn open_sound(
        &self,
        row: usize,
        source: &Camera,
        options: AudioOptions,
    ) -> Result<Option<AudioReader>> {
        let (dataset, column) = (&self.data.dataset, source.column_name());
        self.sounds.get_or_open(FileKey::new(dataset, row, source, None)?, || {
            let Some(file) = dataset.blob(row, column, None)? else { return Ok(None) };
            if holds::<Video>(dataset, column) {
                return VideoReader::from_blob(file, &dataset.video_options(column))?
                    .audio(&options);
            }
            let feature = dataset.features().get(column).and_then(|it| it.downcast::<Audio>());
            let stream = feature.unwrap_or_default().stream_index()?;
            let options =
                AudioOptions { stream, ..options.with_context(dataset.context().clone()) };
            AudioReader::from_blob(file, &options).map(Some)
        })
    }

    /// The samples between a row's times, in a sound of `len` samples.
    fn segment_of_sound(&self, row: usize, source: &Camera, len: usize) -> Result<Range<usize>> {
        let (dataset, audio) = (&self.data.dataset, &self.epoch.plan.settings().audio);
        let start = read_seconds(dataset, row, source.start.as_deref())?.unwrap_or(0.0);
        let end = read_seconds(dataset, row, source.end.as_deref())?.unwrap_or(f64::INFINITY);
        let span = audio.samples_in(start)..audio.samples_in(end).min(len);
        if source.has_segments() && !(start >= 0.0 && span.start < span.end) {
            let duration = len as f64 / f64::from(audio.sample_rate);
            return Err(Error::out_of_range(format!(
                "there is no sound from {start} to {end} s; it lasts {duration:.3} s"
            )));
        }
        Ok(span)
    }
}

/// The length of every clip's sound, if the options fix one.
fn fixed_len(settings: &Settings) -> Option<usize> {
    let rate = settings.frame_rate.filter(|_| settings.has_window());
    let seconds = settings.audio.seconds.or(rate.map(|rate| settings.frames as f64 / rate))?;
    Some(settings.audio.samples_in(seconds))
}

fn beside_clip(clip: &CameraClip, settings: &Settings) -> Result<Stretch> {
    let (reader, audio) = (&clip.video.reader, &settings.audio);
    let first = reader.time_of(clip.frames[0])?;
    let len = match fixed_len(settings) {
        Some(len) => len,
        None => audio.samples_in(clip_seconds(clip, settings.frames, settings.stride)?),
    };
    let row_end = audio.samples_in(reader.time_of(clip.segment_end)?);
    Ok(Stretch { start: audio.samples_in(first), len, row_end })
}

/// How long a clip lasts, of a loader that takes so many frames.
fn clip_seconds(clip: &CameraClip, frames: usize, stride: Option<usize>) -> Result<f64> {
    let reader = &clip.video.reader;
    let first = reader.time_of(clip.frames[0])?;
    let latest = clip.frames.iter().copied().fold(0, usize::max);
    if let Some(stride) = stride {
        // By the rate, so that rounded times do not make clips of one video differ in length.
        let rate = clip.video.source()?.frame_rate()?;
        if rate > 0.0 {
            let by_rate = (frames * stride) as f64 / rate;
            return Ok(by_rate.max(reader.time_of(latest)? - first));
        }
    }
    Ok(reader.time_of(latest + 1)? - first)
}

/// With no fixed length, each of a row's clips is its own share of the span.
fn window_of_sound(span: Range<usize>, settings: &Settings, seeds: ClipSeeds) -> Stretch {
    let clips = settings.clips_per_video;
    let Some(len) = fixed_len(settings) else {
        let [start, end] = [seeds.clip, seeds.clip + 1].map(|clip| span.len() * clip / clips);
        return Stretch { start: span.start + start, len: end - start, row_end: span.end };
    };
    let choices = span.len().saturating_sub(len) + 1;
    let offset = match settings.window {
        Placement::Random => seeds.hash(Purpose::Window).below(choices),
        _ => spread(choices, clips).nth(seeds.clip).unwrap_or(0),
    };
    Stretch { start: span.start + offset, len, row_end: span.end }
}
