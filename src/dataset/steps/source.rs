//! Steps as the rows of a [`Dataset`], and the way back from a dataset to its [`Steps`].
//!
//! The stored columns come first, as they are. Then comes a column for each video camera, whose
//! cells are made as they are read, and last the task's text. So the rows are those of any other
//! dataset, and can be selected, joined and written.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::{Steps, TASK, TASK_INDEX};
use crate::base::{Cancel, Error, ErrorKind, Result};
use crate::dataset::row_source::{RowSource, ValueOrigin};
use crate::dataset::rows::Dataset;
use crate::feature::{Array, FeatureType, Image};
use crate::layout::ConfigRules;
use crate::layout::lerobot::{RobotLayout, StepCamera, StepTables, with_recording_hint};
use crate::shard::{ColumnSlice, ShardSet, StoredFiles};
use crate::storage::Context;
use crate::tensor::DType;
use crate::value::Value;

/// The steps that a view shows.
pub(crate) struct StepView {
    pub(crate) steps: Arc<Steps>,
    /// `None` for all rows, in order.
    pub(crate) rows: Option<Vec<usize>>,
}

impl Dataset {
    pub(in crate::dataset) fn of_steps(
        layout: Arc<RobotLayout>,
        tables: StepTables,
        context: Context,
    ) -> Result<Self> {
        let tables = Self::of_step_tables(&layout, tables, context).map_err(with_recording_hint)?;
        let steps = Arc::new(Steps::new(layout, tables.clone())?);
        let tables = tables.with_images_of(&steps);
        let mut features = (*tables.features).clone();
        for camera in steps.cameras() {
            if camera.is_video() && steps.makes(&camera.name) {
                features.insert(&camera.name, feature_of(camera));
            }
        }
        if features.get(TASK).is_none()
            && features.get(TASK_INDEX).is_some()
            && !steps.tasks().is_empty()
        {
            features.insert(TASK, FeatureType::from(DataType::Utf8));
        }
        let source = Arc::new(RowSource::Steps { inner: tables.source.clone(), steps });
        Ok(Self { source, features: Arc::new(features), ..tables })
    }

    /// A table that pandas or pyarrow has written does not say that its structs are images.
    fn with_images_of(mut self, steps: &Steps) -> Self {
        for camera in steps.cameras().iter().filter(|camera| !camera.is_video()) {
            if let Some(stored) = self.features.get(&camera.name)
                && !stored.has_cells()
                && matches!(stored.data_type(), DataType::Struct(_))
                && let Ok(cast) = self.cast_column(&camera.name, Image::new())
            {
                self = cast;
            }
        }
        self
    }

    fn of_step_tables(layout: &RobotLayout, tables: StepTables, context: Context) -> Result<Self> {
        let StepTables { files, row_counts } = tables;
        let root = &layout.root;
        let Some(row_counts) = row_counts else {
            return Self::of_shards(files, None, &ConfigRules::default(), root, None, context);
        };
        let stored = StoredFiles::new(&files, root, None);
        let mut set =
            ShardSet::open_counted(files, row_counts, layout.episodes_location(), context)?;
        set.stored = Arc::new(stored);
        Ok(Self::of_shard_set(set))
    }

    pub(in crate::dataset) fn warn_of_episode_faults(&self) {
        if let Some(steps) = self.steps()
            && let Some(first) = steps.faults.first()
        {
            tracing::warn!(
                "the episodes are taken from the column episode_index, since their list disagrees \
                 with it for {} of them: {first}",
                steps.faults.len()
            );
        }
    }

    /// The episodes, rate and statistics of the LeRobot dataset that these rows are from.
    ///
    /// It is `None` for any other dataset, and after [`concat`](Self::concat).
    pub fn steps(&self) -> Option<&Steps> {
        let mut source = &*self.source;
        loop {
            match (source, source.inner()) {
                (RowSource::Steps { steps, .. }, _) => return Some(steps),
                (RowSource::Episodes(rows), _) => return Some(&rows.steps),
                (_, [only]) => source = only,
                _ => return None,
            }
        }
    }

    /// Whether the rows are those of a LeRobot dataset, all of them and in order.
    #[doc(hidden)]
    pub fn has_all_steps(&self) -> bool {
        let mut source = &*self.source;
        while let RowSource::Edited { inner, .. } = source {
            source = inner;
        }
        matches!(source, RowSource::Steps { .. })
    }

    /// Whether a column's cells are made by decoding a video. They hold no links.
    pub(crate) fn decodes_frames(&self, column: &str) -> bool {
        if self.is_empty() {
            return false;
        }
        let ValueOrigin { source, column, .. } = self.source.value_origin(0, column);
        matches!(source, RowSource::Steps { steps, .. } if steps.camera(column).is_some())
    }

    pub(crate) fn without_frames(&self) -> Result<Self> {
        let names = self.features.iter().map(|(name, _)| name);
        if !names.clone().any(|name| self.decodes_frames(name)) {
            return Ok(self.clone());
        }
        self.select_columns(names.filter(|name| !self.decodes_frames(name)))
    }

    /// Each LeRobot dataset that the rows may come from.
    fn all_steps(&self) -> Vec<&Steps> {
        let (sources, _) = self.source.bottom_up();
        let steps = sources.into_iter().filter_map(|source| match source {
            RowSource::Steps { steps, .. } => Some(&**steps),
            _ => None,
        });
        steps.collect()
    }

    /// The video files of the local LeRobot datasets that the rows may come from.
    pub(crate) fn step_video_paths(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for steps in self.all_steps() {
            if let Some(root) = steps.layout.root.local_path() {
                paths.extend(steps.video_names().into_iter().map(|name| root.join(name)));
            }
        }
        paths
    }

    /// To store frames is to copy their video, which a symbolic link may have put outside its
    /// dataset. Any other fault of a video is left to whoever reads it.
    pub(in crate::dataset) fn check_frames_may_be_copied(&self, cancel: &Cancel) -> Result<()> {
        if !self.features.iter().any(|(_, feature)| feature.has_cells()) {
            return Ok(());
        }
        for steps in self.all_steps() {
            if steps.layout.root.local_path().is_none() {
                continue;
            }
            for name in steps.video_names() {
                cancel.check()?;
                match steps.context().open_link_to_copy(&name) {
                    Err(error) if error.kind() == ErrorKind::Denied => return Err(error),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// The steps of a LeRobot dataset as it was opened, or of a choice of its rows and columns.
    pub(crate) fn step_view(&self) -> Result<StepView> {
        let (source, rows) = match &*self.source {
            RowSource::Selected { inner, rows } => (&**inner, Some(rows)),
            source => (source, None),
        };
        if let RowSource::Steps { steps, .. } = source {
            let rows = rows.map(|rows| (0..rows.len()).map(|row| rows.get(row)).collect());
            return Ok(StepView { steps: steps.clone(), rows });
        }
        if !self.all_steps().is_empty() {
            return Err(Error::invalid(
                "steps are read from a LeRobot dataset or a choice of its rows and columns, and \
                 this one is joined or has changed columns; give each dataset as it was opened",
            ));
        }
        Err(Error::invalid(
            "this is not a LeRobot dataset: it has no meta/info.json of v2.0 or later",
        ))
    }
}

fn feature_of(camera: &StepCamera) -> FeatureType {
    if camera.is_depth() {
        return Array::new().with_dtype(DType::U16).with_shape([None, None, Some(1)]).into();
    }
    Image::new().into()
}

impl Steps {
    /// Whether a column's values are made here, and not read from the tables.
    ///
    /// Some writers give a video camera a column of paths and times. The frames take its place.
    pub(crate) fn makes(&self, column: &str) -> bool {
        let Some(stored) = self.tables.features.get(column) else { return true };
        self.camera(column).is_some_and(StepCamera::is_video) && !stored.has_cells()
    }

    /// Rows of a column that this [`makes`](Self::makes).
    pub(in crate::dataset) fn make(&self, column: &str, rows: Range<usize>) -> Result<ColumnSlice> {
        let values = match self.camera(column) {
            Some(camera) => rows.map(|row| self.frame_cell(camera, row)).collect(),
            None => self.task_texts(&Vec::from_iter(rows)),
        };
        values.map(ColumnSlice::Values)
    }

    #[cfg(feature = "video")]
    fn frame_cell(&self, camera: &StepCamera, row: usize) -> Result<Value> {
        self.context().cancel().check()?;
        let file = self.frame_file(camera, row)?;
        let episode = self.episode_at(row)?;
        let name = format!(
            "{}-episode-{:06}-step-{:06}.{}",
            camera.name.rsplit(['.', '/']).next().unwrap_or_default(),
            episode.index(),
            row - episode.rows().start,
            if camera.is_depth() { "npy" } else { "png" }
        );
        Ok(Value::Cell(crate::feature::Cell::from_parts(Some(file.into()), Some(name))))
    }

    #[cfg(not(feature = "video"))]
    fn frame_cell(&self, _: &StepCamera, _: usize) -> Result<Value> {
        Err(no_video_feature())
    }
}

#[cfg(not(feature = "video"))]
pub(super) fn no_video_feature() -> Error {
    Error::unsupported("reelset was built without its `video` feature, so it has no frames")
}
