//! The same steps with a row for each episode, which is what a build stores.
//!
//! A video camera becomes an exact cut, numbers become an array, and any other column a list. A
//! row's values are made when they are read, so planning a build costs only an estimate.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::DataType;
use xxhash_rust::xxh3::xxh3_64;

use super::columns::read_stacked;
use super::{EPISODE_INDEX, Episode, Steps};
use crate::base::{Error, Result};
use crate::dataset::row_source::RowSource;
use crate::dataset::rows::Dataset;
use crate::feature::{Array, Cell, Feature, FeatureType, Features, Video};
use crate::layout::lerobot::{CameraKind, StepCamera};
use crate::shard::ColumnSlice;
use crate::tensor::{DType, Tensor};
use crate::value::Value;
#[cfg(feature = "video")]
use crate::video::Corrections;

const FPS: &str = "fps";

pub(in crate::dataset) struct EpisodeRows {
    pub(in crate::dataset) steps: Arc<Steps>,
    /// A row for each step.
    dataset: Dataset,
    columns: Vec<(String, EpisodeColumn)>,
}

enum EpisodeColumn {
    Number,
    Fps,
    Cut(StepCamera),
    /// The distance of each code of a depth video, which is the same in every row.
    Millimetres(Cell),
    Array,
    List,
}

impl Dataset {
    /// A row for each episode of a LeRobot dataset as it was opened.
    pub(crate) fn by_episode(&self) -> Result<Self> {
        let steps = self.step_view()?.steps;
        let first_rows = steps.episodes.first().map_or(0..0, Episode::rows);
        let mut features = Features::new();
        let mut columns = Vec::new();
        let mut add = |name: &str, feature: FeatureType, column| {
            if features.get(name).is_none() {
                features.insert(name, feature);
                columns.push((name.to_owned(), column));
            }
        };
        add(EPISODE_INDEX, DataType::Int64.into(), EpisodeColumn::Number);
        for (name, feature) in self.features.iter() {
            if let Some(camera) = steps.camera(name).filter(|camera| camera.is_video()) {
                add(name, Video::new().into(), EpisodeColumn::Cut(camera.clone()));
                if let CameraKind::Depth(scale) = &camera.kind {
                    let table = Tensor::from_vec([scale.table().len()], scale.table().to_vec())?;
                    let column = EpisodeColumn::Millimetres(Array::new().to_file(table)?.into());
                    add(
                        &format!("{name}.millimetres"),
                        Array::new().with_dtype(DType::U16).into(),
                        column,
                    );
                }
            } else if !steps.makes(name)
                && let Some(first) = read_stacked(&steps.tables, name, first_rows.clone())?
            {
                add(
                    name,
                    Array::new().with_dtype(first.dtype().clone()).into(),
                    EpisodeColumn::Array,
                );
            } else {
                add(name, FeatureType::list(feature.clone()), EpisodeColumn::List);
            }
        }
        add(FPS, DataType::Float64.into(), EpisodeColumn::Fps);
        let len = steps.episodes.len();
        let source =
            Arc::new(RowSource::Episodes(EpisodeRows { steps, dataset: self.clone(), columns }));
        let fingerprint = self.fingerprint.mixed(&[xxh3_64(b"episodes")]);
        Ok(Self { source, features: Arc::new(features), len, fingerprint, origin: None })
    }
}

impl EpisodeRows {
    pub(in crate::dataset) fn read(&self, name: &str, rows: Range<usize>) -> Result<ColumnSlice> {
        let (_, column) = self
            .columns
            .iter()
            .find(|(known, _)| known == name)
            .ok_or_else(|| Error::not_found("there is no such column").in_column(name))?;
        let values =
            self.steps.episodes[rows].iter().map(|episode| self.value(episode, name, column));
        values.collect::<Result<_>>().map(ColumnSlice::Values)
    }

    fn value(&self, episode: &Episode, name: &str, column: &EpisodeColumn) -> Result<Value> {
        let steps = &self.steps;
        let rows = steps.episode_at(episode.rows().start)?.rows();
        Ok(match column {
            EpisodeColumn::Number => (episode.index() as u64).into(),
            EpisodeColumn::Fps => steps.fps().into(),
            EpisodeColumn::Cut(camera) => self.cut(episode, camera)?.into(),
            EpisodeColumn::Millimetres(table) => table.clone().into(),
            EpisodeColumn::Array => {
                let Some(array) = read_stacked(&steps.tables, name, rows)? else {
                    let why = format!(
                        "episode {}: its steps have gaps or differ in shape",
                        episode.index()
                    );
                    return Err(Error::invalid(why));
                };
                Cell::from(Array::new().to_file(array)?).into()
            }
            EpisodeColumn::List => Value::List(self.dataset.values(name, &Vec::from_iter(rows))?)
                .try_map_cells(|cell| cell.embedded(steps.context()))?,
        })
    }

    #[cfg(feature = "video")]
    fn cut(&self, episode: &Episode, camera: &StepCamera) -> Result<Cell> {
        let rows = Vec::from_iter(episode.rows());
        let found = self.steps.locate_frames(
            camera,
            &rows,
            super::DEFAULT_TOLERANCE,
            Corrections::default(),
        )?;
        let first = found.frames.iter().copied().min().unwrap_or(0);
        let last = found.frames.iter().copied().max().unwrap_or(0);
        let remedy = "build without --episodes to store its frames as images";
        let file = found.reader.subrange(first..last + 1)?.cut(None, &std::env::temp_dir(), remedy);
        let file = file.map_err(|error| episode.locate(error, camera))?;
        Ok(Cell::from_parts(Some(file), Some(format!("episode-{:06}.mp4", episode.index()))))
    }

    #[cfg(not(feature = "video"))]
    fn cut(&self, _: &Episode, _: &StepCamera) -> Result<Cell> {
        Err(super::source::no_video_feature())
    }
}
