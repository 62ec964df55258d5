//! From an index in an epoch to its sample: a window of each column around one step.
//!
//! A fetcher reads the tables, finds each camera's frames in the datasets' pools of indexes, and
//! fetches their packets. A decoder thread has one decoder for each camera, whatever the number of
//! files.

use std::sync::Arc;

use ndarray::Ix3;

use super::outputs::ColumnOutput;
use super::{StepData, depth};
use crate::base::{Error, Result};
use crate::dataset::steps::{Episode, LocatedFrames, StepValues, Steps, TIMESTAMP, Window};
use crate::format::pixels::Pixels;
use crate::layout::lerobot::{CameraKind, StepCamera};
use crate::loader::columns::ColumnEntry;
use crate::loader::data::{
    DecodeGroup, DecodedClip, DecodedSample, LoaderData, SampleGroup, Sampler,
};
use crate::loader::epoch::{BadRow, Choice, Epoch};
use crate::loader::pixels::{ClipPixels, Framing, output_spec};
use crate::loader::settings::Shuffle;
use crate::media::{FrameBuffer, Size};
use crate::tensor::Tensor;
use crate::value::Value;
use crate::video::{AccessPattern, DecodeEngine, OutputSpec, Still, VideoReader, convert_stills};

pub(super) struct StepSampler {
    pub(super) data: Arc<StepData>,
    pub(super) epoch: Arc<Epoch>,
}

/// A sample that has yet to be decoded.
struct StepSample {
    choice: Choice,
    clips: Vec<StepClip>,
    entries: Vec<ColumnEntry>,
}

/// One camera's window.
struct StepClip {
    window: Window,
    /// In the video. For a camera of images they are the rows.
    frames: Vec<usize>,
    /// In the video, once it is decoded. For a camera of images they count from the episode's start.
    timestamps: Vec<f64>,
    pictures: Pictures,
}

enum Pictures {
    /// It holds the fetched packets.
    Video(Box<VideoReader>),
    Images(Vec<Pixels<Ix3>>),
}

/// A camera in one episode of one dataset.
struct Shot<'a> {
    steps: &'a Steps,
    episode: &'a Episode,
    camera: &'a StepCamera,
    /// The camera's place among the loader's.
    number: usize,
}

impl Sampler for StepSampler {
    fn fetch_groups(self: Arc<Self>, local_indices: &[usize]) -> Vec<SampleGroup> {
        let mut groups = Vec::new();
        for (position, &local_index) in local_indices.iter().enumerate() {
            let mut bad_rows = Vec::new();
            let sample =
                self.epoch.first_good(local_index, &mut bad_rows, |choice| self.sample(choice));
            let sampler = self.clone();
            let decode = sample.map(|sample| -> DecodeGroup {
                Box::new(move |mut pixels, engines| {
                    vec![sampler.decode(sample, bad_rows, pixels.swap_remove(0), engines)]
                })
            });
            groups.push(SampleGroup { positions: vec![position], decode, is_large: false });
        }
        groups
    }
}

impl StepSampler {
    fn sample(&self, choice: Choice) -> Result<StepSample> {
        let StepData { datasets, runs, outputs, .. } = &*self.data;
        let (dataset, row) = runs.find(choice.row);
        let steps = &*datasets[dataset].steps;
        if steps.is_remote() {
            steps
                .prefetch(&Vec::from_iter(outputs.all().map(|column| column.name.as_str())), row)?;
        }
        let episode = steps.episode_at(row)?;

        let mut clips = Vec::with_capacity(outputs.cameras.len());
        for (number, output) in outputs.cameras.iter().enumerate() {
            let shot = Shot { steps, episode, camera: &output.cameras[dataset], number };
            clips
                .push(self.fetch_clip(&shot, episode.window(row, output.column.offsets(dataset)))?);
        }
        let mut entries = Vec::new();
        for output in &outputs.columns {
            let window = episode.window(row, output.column.offsets(dataset));
            entries.push(column_entry(output, steps.read(&output.column.name, &window.rows)?)?);
        }
        for column in outputs.all().filter(|column| column.has_offsets()) {
            let Window { is_pad, .. } = episode.window(row, column.offsets(dataset));
            entries.push(Tensor::from_vec([is_pad.len()], is_pad)?.into());
        }
        entries.push(Tensor::scalar(dataset as i64).into());
        Ok(StepSample { choice, clips, entries })
    }

    fn fetch_clip(&self, shot: &Shot, window: Window) -> Result<StepClip> {
        let Shot { steps, episode, camera, .. } = *shot;
        if !camera.is_video() {
            let images = window.rows.iter().map(|row| match steps.image(camera, *row)? {
                // Distances keep their values, where a picture's would be stretched to 16 bits.
                Pixels::U8(depths) if camera.is_depth() => Ok(Pixels::U16(depths.mapv(u16::from))),
                image => Ok(image),
            });
            return Ok(StepClip {
                pictures: Pictures::Images(images.collect::<Result<_>>()?),
                frames: window.rows.clone(),
                timestamps: steps.numbers(TIMESTAMP, &window.rows)?,
                window,
            });
        }
        let corrections = self.epoch.plan.settings().corrections();
        let LocatedFrames { mut reader, frames, .. } =
            steps.locate_frames(camera, &window.rows, self.data.tolerance, corrections)?;
        reader.preload(&frames).map_err(|error| episode.locate(error, camera))?;
        let pictures = Pictures::Video(Box::new(reader));
        Ok(StepClip { window, frames, timestamps: Vec::new(), pictures })
    }

    /// If the step turns out bad, this thread makes the replacement.
    fn decode(
        &self,
        mut sample: StepSample,
        mut bad_rows: Vec<BadRow>,
        mut pixels: Vec<ClipPixels>,
        engines: &mut [DecodeEngine],
    ) -> Result<DecodedSample> {
        while let Err(error) = self.decode_cameras(&mut sample, &mut pixels, engines) {
            let Choice { row, local_index, .. } = sample.choice;
            bad_rows.push(self.epoch.skip_or_raise(row, error)?);
            sample =
                self.epoch.first_good(local_index, &mut bad_rows, |choice| self.sample(choice))?;
        }
        let StepSample { choice, clips, entries } = sample;
        let mut decoded = Vec::with_capacity(clips.len());
        for (StepClip { window, frames, timestamps, .. }, pixels) in clips.into_iter().zip(pixels) {
            let mask = window.is_pad.iter().map(|is_pad| !is_pad).collect();
            decoded.push(DecodedClip { pixels, frames, timestamps, mask });
        }
        Ok(DecodedSample {
            row: self.data.reported_row(choice.row),
            clips: decoded,
            sound: None,
            entries,
            bad_rows,
        })
    }

    fn decode_cameras(
        &self,
        sample: &mut StepSample,
        pixels: &mut [ClipPixels],
        engines: &mut [DecodeEngine],
    ) -> Result<()> {
        let (dataset, row) = self.data.runs.find(sample.choice.row);
        let steps = &*self.data.datasets[dataset].steps;
        let episode = steps.episode_at(row)?;
        for (number, (clip, pixels)) in sample.clips.iter_mut().zip(pixels).enumerate() {
            let camera = &self.data.outputs.cameras[number].cameras[dataset];
            let shot = Shot { steps, episode, camera, number };
            self.decode_clip(&shot, sample.choice, clip, pixels, &mut engines[number])?;
        }
        Ok(())
    }

    fn decode_clip(
        &self,
        shot: &Shot,
        choice: Choice,
        clip: &mut StepClip,
        pixels: &mut ClipPixels,
        engine: &mut DecodeEngine,
    ) -> Result<()> {
        let locate = |error| shot.episode.locate(error, shot.camera);
        let reader = match &mut clip.pictures {
            Pictures::Video(reader) => reader,
            Pictures::Images(images) => {
                let source = size_of_image(&images[0]);
                let convert = |spec: &OutputSpec, out: &mut [u8]| {
                    convert_stills(images.iter().map(still), spec, out)
                };
                return self.fill(shot, choice, source, pixels, convert).map_err(locate);
            }
        };
        // In order, the next sample is likely to go on where the decoder stands.
        let is_in_order = self.epoch.plan.settings().shuffle == Shuffle::Off;
        let access = if is_in_order { AccessPattern::Sequential } else { AccessPattern::Once };
        let decode = |reader: &mut VideoReader, frames: &[usize], source| {
            self.fill(shot, choice, source, pixels, |spec, out| {
                reader.decode_into(engine, frames, spec, access, out)
            })
        };
        let (rows, tolerance) = (&clip.window.rows, self.data.tolerance);
        shot.steps.decode_settled(
            reader,
            shot.camera,
            rows,
            tolerance,
            &mut clip.frames,
            decode,
        )?;
        clip.timestamps = times_of(reader, &clip.frames)?;
        Ok(())
    }

    /// Has `decode` make a camera's clip from pictures of the size `source`.
    fn fill(
        &self,
        shot: &Shot,
        choice: Choice,
        source: Size,
        pixels: &mut ClipPixels,
        decode: impl FnOnce(&OutputSpec, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        // A loader with no size never stretches a picture to fit the others.
        if let Some(size) = self.data.outputs.cameras[shot.number].own_size
            && size != source
        {
            return Err(Error::invalid(format!(
                "its pictures are {source}, but the camera's are {size}; give the loader a size"
            )));
        }
        let plan = &self.epoch.plan;
        let settings = &plan.cameras(0)[shot.number];
        let spec = output_spec(settings, source, choice.seeds, 0);
        pixels.framing = Framing::new(&spec, source);
        if !shot.camera.is_depth() {
            return decode(&spec, pixels.buffer.samples_mut());
        }
        let whole = OutputSpec::whole(source, spec.format);
        let mut depths = FrameBuffer::new(plan.block_bytes(&whole, settings.frames)?)?;
        decode(&whole, depths.samples_mut())?;
        if let CameraKind::Depth(scale) = &shot.camera.kind {
            scale.to_millimetres(depths.samples_mut());
        }
        depth::resample(depths.samples(), source, &spec, pixels.buffer.samples_mut());
        Ok(())
    }
}

/// A column with no offsets has no axis of steps.
fn column_entry(output: &ColumnOutput, values: StepValues) -> Result<ColumnEntry> {
    let has_offsets = output.column.has_offsets();
    match values {
        StepValues::Stacked(mut array) => {
            if let Some(dtype) = &output.widened {
                array = array.cast(dtype).map_err(|error| error.in_column(&output.column.name))?;
            }
            Ok(if has_offsets { array } else { array.reshape(&array.shape()[1..])? }.into())
        }
        StepValues::Values(mut values) => {
            let value = if has_offsets { Value::List(values) } else { values.swap_remove(0) };
            Ok(ColumnEntry { array: None, value: Some(value) })
        }
    }
}

fn still(image: &Pixels<Ix3>) -> Still<'_> {
    match image {
        Pixels::U8(pixels) => Still::Narrow(pixels.view()),
        Pixels::U16(pixels) => Still::Wide(pixels.view()),
    }
}

fn times_of(reader: &VideoReader, frames: &[usize]) -> Result<Vec<f64>> {
    frames.iter().map(|frame| reader.time_of(*frame)).collect()
}

pub(super) fn size_of_image(image: &Pixels<Ix3>) -> Size {
    Size { width: image.shape()[1] as u32, height: image.shape()[0] as u32 }
}
