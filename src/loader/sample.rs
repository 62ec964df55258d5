//! From a place in an epoch to its decoded clips, with another row in the place of a bad one.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use lru::LruCache;

use super::columns::Entry;
use super::options::Camera;
use super::order::{Epoch, Purpose, SeedHash};
use super::plan::LoaderPlan;
use super::sampling::{self, ClipSeeds};
use crate::base::{Error, Result, lock};
use crate::media::FrameBuffer;
use crate::value::Value;
use crate::video::{AccessPattern, DecodeEngine, OutputSpec, VideoOptions, VideoReader};

/// So many in a row are a fault of the whole dataset, or of the options.
pub(super) const MAX_BAD_ROWS: usize = 100;
const DEFAULT_OPEN_VIDEOS: NonZeroUsize = NonZeroUsize::new(32).unwrap();

/// One camera's clip of one example.
pub(super) struct Clip {
    video: VideoReader,
    pub(super) frames: Vec<usize>,
    pub(super) timestamps: Vec<f64>,
    /// The frames before the padding.
    pub(super) real: usize,
    /// Its frames and their layout, if it has a size of its own.
    pub(super) own: Option<(FrameBuffer, OutputSpec)>,
}

pub(super) struct ClipSample {
    pub(super) row: usize,
    pub(super) clips: Vec<Clip>,
    pub(super) entries: Vec<Entry>,
    /// The rows that were tried for this place before, and why they failed.
    pub(super) failures: Vec<(usize, Error)>,
    place: usize,
    draw: ClipSeeds,
}

/// Rows that are parts of one long video share it by its link.
#[derive(PartialEq, Eq, Hash)]
enum VideoKey {
    Row(usize),
    Link(String),
}

type OpenVideo = Arc<Mutex<Option<VideoReader>>>;

/// Makes the examples of one epoch, for any number of threads.
pub(super) struct SampleReader {
    pub(super) recipe: Arc<LoaderPlan>,
    pub(super) order: Epoch,
    epoch: u64,
    open: Mutex<LruCache<(usize, VideoKey), OpenVideo>>,
}

pub(super) fn too_many_bad_rows(last: &Error) -> Error {
    last.clone().during(format!("{MAX_BAD_ROWS} rows running were bad, the last of them so"))
}

impl SampleReader {
    pub(super) fn new(recipe: &Arc<LoaderPlan>, epoch: u64) -> Self {
        let capacity =
            recipe.options.open_videos.and_then(NonZeroUsize::new).unwrap_or(DEFAULT_OPEN_VIDEOS);
        Self {
            recipe: recipe.clone(),
            order: Epoch::new(recipe, epoch),
            epoch,
            open: Mutex::new(LruCache::sparse(capacity)),
        }
    }

    fn key(&self, purpose: Purpose) -> SeedHash {
        SeedHash::new(self.recipe.options.settings.seed, self.epoch, purpose)
    }

    /// Opens and fetches all that a place needs, given the rows that have already failed for it.
    pub(super) fn fetch(
        &self,
        place: usize,
        mut failures: Vec<(usize, Error)>,
    ) -> Result<ClipSample> {
        let (recipe, item) = (&self.recipe, self.order.item(place));
        let clips = recipe.options.settings.clips_per_video;
        let position = self.order.position(place);
        let others = (0..recipe.sources()).map(|turn| {
            self.key(Purpose::Replacement).and(position).shuffled(turn, recipe.sources())
        });
        let candidates =
            std::iter::once(item / clips).chain(others.filter(|source| *source != item / clips));
        for source in candidates.take(MAX_BAD_ROWS).skip(failures.len()) {
            // A stand-in gets a window of its own, not the one that its row has at its own place.
            let salt = if failures.is_empty() { 0 } else { position + 1 };
            let [window, crop] = [Purpose::Window, Purpose::Crop]
                .map(|purpose| self.key(purpose).and(source).and(item % clips).and(salt));
            let draw = ClipSeeds { clip: item % clips, window, crop };
            let pair = recipe.options.pairs.as_ref().map(|pairs| &pairs[source]);
            let row = pair.map_or(source, |(row, _)| *row);
            match self.open_row(row, pair.map(|(_, frames)| &frames[..]), draw) {
                Ok((clips, entries)) => {
                    return Ok(ClipSample { row, clips, entries, failures, place, draw });
                }
                Err(error) => failures.push((row, self.tolerate(error)?)),
            }
        }
        let last = &failures[failures.len() - 1].1;
        Err(if failures.len() == MAX_BAD_ROWS {
            too_many_bad_rows(last)
        } else {
            last.clone().during("every row is bad, the last of them so")
        })
    }

    fn tolerate(&self, error: Error) -> Result<Error> {
        if self.recipe.options.skips && error.is_about_the_data() { Ok(error) } else { Err(error) }
    }

    fn open_row(
        &self,
        row: usize,
        given: Option<&[usize]>,
        draw: ClipSeeds,
    ) -> Result<(Vec<Clip>, Vec<Entry>)> {
        let LoaderPlan { dataset, options, videos, companions, .. } = &*self.recipe;
        let (mut clips, mut moments) = (Vec::new(), None::<Vec<f64>>);
        for (number, (camera, column)) in options.settings.cameras.iter().zip(videos).enumerate() {
            let mut open_clip = || {
                let mut video = self.open_video(row, number, camera)?;
                let start = self.seconds(row, &camera.start)?;
                let span = match (start, self.seconds(row, &camera.end)?) {
                    (None, None) => 0..video.len()?,
                    (start, end) => {
                        video.frames_between(start.unwrap_or(0.0), end.unwrap_or(f64::INFINITY))?
                    }
                };
                let (origin, earliest) = (start.unwrap_or(0.0), video.time_of(span.start)?);
                let mut frames = match (&moments, given) {
                    (Some(moments), _) => sampling::at_times(
                        &video,
                        &span,
                        moments.iter().map(|moment| (origin + moment).max(earliest)),
                    ),
                    (None, Some(given)) => match given.iter().find(|frame| **frame >= span.len()) {
                        Some(frame) => return Err(video.out_of_range(frame, span.len())),
                        None => given.iter().map(|frame| span.start + frame).collect(),
                    },
                    (None, None) => {
                        sampling::frames(&options.settings, &video, span.clone(), draw)?
                    }
                };
                let real = frames.len();
                frames.resize(
                    options.settings.frames,
                    frames.last().copied().unwrap_or(span.end - 1),
                );
                let timestamps =
                    frames.iter().map(|frame| video.time_of(*frame)).collect::<Result<Vec<_>>>()?;
                moments.get_or_insert_with(|| {
                    timestamps[..real].iter().map(|time| time - origin).collect()
                });
                video.preload(&frames)?;
                Ok(Clip { video, frames, timestamps, real, own: None })
            };
            clips.push(open_clip().map_err(|error| dataset.locate_error(error, row, column))?);
        }
        let entries = companions.iter().map(|(name, companion)| {
            companion
                .read(dataset, row, name)
                .map_err(|error| dataset.locate_error(error, row, name))
        });
        Ok((clips, entries.collect::<Result<_>>()?))
    }

    fn seconds(&self, row: usize, column: &Option<String>) -> Result<Option<f64>> {
        let Some(column) = column else { return Ok(None) };
        match self.recipe.dataset.value(row, column)? {
            Value::Null => Ok(None),
            Value::Float(seconds) => Ok(Some(seconds)),
            Value::Int(seconds) => Ok(Some(seconds as f64)),
            Value::UInt(seconds) => Ok(Some(seconds as f64)),
            _ => Err(Error::invalid("it must hold seconds as numbers").in_column(column)),
        }
    }

    /// A reader of this thread's own, which shares its index with the one in the cache.
    fn open_video(&self, row: usize, number: usize, camera: &Camera) -> Result<VideoReader> {
        let (dataset, column) = (&self.recipe.dataset, &self.recipe.videos[number]);
        let is_part = camera.start.is_some() || camera.end.is_some();
        let cell = if is_part { dataset.cell(row, column, None)? } else { None };
        let key = match cell
            .as_ref()
            .filter(|cell| cell.bytes().is_none())
            .and_then(|cell| cell.path())
        {
            Some(link) => VideoKey::Link(dataset.context_at(row).resolve_link(link)?),
            None => VideoKey::Row(row),
        };
        let slot = lock(&self.open).get_or_insert((number, key), OpenVideo::default).clone();
        let mut slot = lock(&slot);
        let video = match &mut *slot {
            Some(video) => video,
            closed => {
                let file = dataset
                    .blob(row, column, None)?
                    .ok_or_else(|| Error::not_found("the cell is null"))?;
                let options = VideoOptions {
                    stream: dataset.stream_of(column),
                    context: dataset.context().clone(),
                    ..VideoOptions::new()
                };
                closed.insert(VideoReader::from_blob(file, &options)?)
            }
        };
        video.subrange(0..video.len()?)
    }

    /// Decodes each camera's clip into its slot, or into a buffer of its own if there are no slots.
    pub(super) fn decode(
        &self,
        mut example: ClipSample,
        engine: &mut DecodeEngine,
        slots: &mut [FrameBuffer],
    ) -> Result<ClipSample> {
        loop {
            let mut slots = slots.iter_mut();
            let decoded =
                example.clips.iter_mut().zip(&self.recipe.videos).try_for_each(|(clip, column)| {
                    let outcome = self.decode_clip(clip, example.draw, engine, slots.next());
                    outcome.map_err(|error| {
                        self.recipe.dataset.locate_error(error, example.row, column)
                    })
                });
            let Err(error) = decoded else { return Ok(example) };
            example.failures.push((example.row, self.tolerate(error)?));
            example = self.fetch(example.place, example.failures)?;
        }
    }

    fn decode_clip(
        &self,
        clip: &mut Clip,
        draw: ClipSeeds,
        engine: &mut DecodeEngine,
        mut slot: Option<&mut FrameBuffer>,
    ) -> Result<()> {
        let settings = &self.recipe.options.settings;
        let is_stretched =
            settings.size.filter(|_| settings.crop.is_none() && settings.short_side.is_none());
        loop {
            let source = is_stretched.map_or_else(|| clip.video.source_size(), Ok)?;
            let view = sampling::view(settings, source, draw.crop);
            let out = match slot.as_deref_mut() {
                Some(slot) => slot,
                None => {
                    &mut clip
                        .own
                        .insert((
                            FrameBuffer::new(clip.video.batch_bytes(&view, clip.frames.len())?)?,
                            view,
                        ))
                        .0
                }
            };
            clip.video.decode_into(
                engine,
                &clip.frames,
                &view,
                AccessPattern::Once,
                out.samples_mut(),
            )?;
            if is_stretched.is_some() || clip.video.source_size()? == source {
                return Ok(());
            }
        }
    }
}
