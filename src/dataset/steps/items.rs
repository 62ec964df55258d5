//! The items of lerobot's `LeRobotDataset`, for the Python class that stands in for it.
//!
//! An item has every column of one step. A column with offsets has a window of steps instead, and
//! `COLUMN_is_pad` beside it. Every value here has an axis of steps first, even for one step.

use std::collections::HashMap;
use std::sync::Arc;

use super::pictures::Pictures;
use super::{Episode, StepValues, Steps, TASK, check_tolerance};
use crate::base::{Error, Result, try_map};
use crate::dataset::rows::Dataset;
use crate::format::pixels::Pixels;
use crate::layout::lerobot::{CameraKind, StepCamera};
use crate::media::FrameBuffer;
use crate::shard::{part_of, row_starts};
use crate::tensor::Tensor;
use crate::value::Value;
use crate::video::ClipLayout;

/// A remote item mostly waits for its server, so this many are read at once.
const REMOTE_READERS: usize = 8;

/// What the items hold.
#[derive(Debug)]
pub struct ItemOptions {
    /// Seconds from the item's step, for some columns.
    pub offsets: HashMap<String, Vec<f64>>,
    /// The numbers of the episodes whose steps count, or `None` for all.
    pub episodes: Option<Vec<usize>>,
    /// In seconds.
    pub tolerance: f64,
    /// Whether a depth video gives metres, and not millimetres.
    pub depth_in_metres: bool,
}

/// One column of an item.
#[derive(Debug)]
pub enum ItemValue {
    /// A column of the tables, or padding. Images and depths are (steps, channels, height, width).
    Column(StepValues),
    /// RGB frames of a video, and their shape as (steps, 3, height, width).
    Frames(FrameBuffer, [usize; 4]),
}

/// The steps of some episodes, by their place among those.
#[derive(Debug)]
pub struct StepItems {
    steps: Arc<Steps>,
    /// Each column, with its offsets in steps.
    columns: Vec<(String, Option<Vec<i64>>)>,
    /// The first row of each chosen episode.
    first_rows: Vec<usize>,
    /// The first item of each chosen episode, then the number of items.
    starts: Vec<usize>,
    tolerance: f64,
    depth_in_metres: bool,
}

impl StepItems {
    /// Checks the options, and reads nothing.
    pub fn new(dataset: &Dataset, options: &ItemOptions) -> Result<Self> {
        let ItemOptions { offsets, episodes, tolerance, depth_in_metres } = options;
        let steps = dataset.step_view()?.steps;
        check_tolerance(*tolerance)?;
        for name in offsets.keys() {
            dataset.features.find(name)?;
        }
        let mut columns = Vec::new();
        for (name, _) in dataset.features.iter() {
            let seconds = offsets.get(name);
            let window = seconds.map(|seconds| steps.offsets_in_steps(name, seconds, *tolerance));
            columns.push((name.to_owned(), window.transpose()?));
        }
        let chosen: Vec<&Episode> = match episodes {
            Some(numbers) => steps.choose_episodes(numbers)?,
            None => steps.episodes().iter().collect(),
        };
        Ok(Self {
            columns,
            first_rows: chosen.iter().map(|episode| episode.rows().start).collect(),
            starts: row_starts(chosen.iter().map(|episode| episode.rows().len()))?,
            tolerance: *tolerance,
            depth_in_metres: *depth_in_metres,
            steps,
        })
    }

    /// The number of items.
    pub fn count(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// The row of an item in the whole dataset.
    pub fn row(&self, item: usize) -> Result<usize> {
        if item >= self.count() {
            let why = format!("item {item} is out of range: the dataset has {}", self.count());
            return Err(Error::out_of_range(why));
        }
        let episode = part_of(&self.starts, item);
        Ok(self.first_rows[episode] + item - self.starts[episode])
    }

    /// The item at each [`row`](Self::row), as its columns by name.
    pub fn read(&self, rows: &[usize]) -> Result<Vec<Vec<(String, ItemValue)>>> {
        let threads = if self.steps.is_remote() { REMOTE_READERS } else { 1 };
        try_map(rows, threads, |row| self.item(*row))
    }

    fn item(&self, row: usize) -> Result<Vec<(String, ItemValue)>> {
        let steps = &self.steps;
        steps.prefetch(&Vec::from_iter(self.columns.iter().map(|(name, _)| name.as_str())), row)?;
        let episode = steps.episode_at(row)?;
        let mut item = Vec::new();
        for (name, offsets) in &self.columns {
            let window = episode.window(row, offsets.as_deref().unwrap_or(&[0]));
            let value = match steps.camera(name) {
                Some(camera) if camera.is_video() => self.frames(camera, &window.rows)?,
                Some(camera) => stacked(self.images(camera, &window.rows)?),
                // lerobot goes by `task_index` even if a table has a column of this name.
                None if name == TASK && !steps.tasks().is_empty() => {
                    let texts = window.rows.iter().map(|row| steps.task(*row).map(Value::from));
                    ItemValue::Column(StepValues::Values(texts.collect::<Result<_>>()?))
                }
                None => ItemValue::Column(steps.read(name, &window.rows)?),
            };
            item.push((name.clone(), value));
            if offsets.is_some() {
                let is_pad = Tensor::from_vec([window.rows.len()], window.is_pad)?;
                item.push((format!("{name}_is_pad"), stacked(is_pad)));
            }
        }
        Ok(item)
    }

    fn frames(&self, camera: &StepCamera, rows: &[usize]) -> Result<ItemValue> {
        let Pictures { mut buffer, size } =
            self.steps.decode(camera, rows, self.tolerance, ClipLayout::Ntchw)?;
        let (height, width) = (size.height as usize, size.width as usize);
        let CameraKind::Depth(scale) = &camera.kind else {
            return Ok(ItemValue::Frames(buffer, [rows.len(), 3, height, width]));
        };
        let samples = buffer.samples_mut::<u16>();
        let depths: Vec<f32> = if self.depth_in_metres {
            samples.iter().map(|sample| scale.metres(*sample)).collect()
        } else {
            scale.to_millimetres(samples);
            samples.iter().copied().map(f32::from).collect()
        };
        Tensor::from_vec([rows.len(), 1, height, width], depths).map(stacked)
    }

    fn images(&self, camera: &StepCamera, rows: &[usize]) -> Result<Tensor> {
        let mut images = Vec::with_capacity(rows.len());
        for row in rows {
            images.push(match self.steps.image_in(None, camera, *row)? {
                Pixels::U8(pixels) => Tensor::try_from(pixels.permuted_axes([2, 0, 1]))?,
                Pixels::U16(pixels) => Tensor::try_from(pixels.permuted_axes([2, 0, 1]))?,
            });
        }
        Tensor::stack(&images).map_err(|error| error.in_column(&camera.name))
    }
}

fn stacked(tensor: Tensor) -> ItemValue {
    ItemValue::Column(StepValues::Stacked(tensor))
}
