//! What each column adds to a batch of steps, and whether the datasets agree on it.
//!
//! Numbers that differ only in width are given in the wider type, since other writers than lerobot
//! store float64. Every other difference is an error, which names all the columns that have one.

use std::collections::HashSet;

use super::StepDataset;
use super::sampler::size_of_image;
use crate::base::{Error, Result};
use crate::dataset::steps::{EPISODE_INDEX, StepValues, Steps};
use crate::layout::lerobot::StepCamera;
use crate::loader::settings::{Camera, Settings, StepSettings};
use crate::media::Size;
use crate::tensor::{DType, DTypeKind, TensorInfo, shape_text};
use crate::video::{PixelFormat, ScaledPicture};

/// These say which step a sample is, so they always come along.
const IDENTIFYING: [&str; 2] = ["index", EPISODE_INDEX];
const DATASET_INDEX: &str = "dataset_index";

#[derive(Debug, Default)]
pub(super) struct Outputs {
    pub(super) cameras: Vec<CameraOutput>,
    pub(super) columns: Vec<ColumnOutput>,
}

/// A column, and the steps that it is read at.
#[derive(Debug)]
pub(super) struct Windowed {
    pub(super) name: String,
    /// For each dataset, in its own steps. With none, only the step itself is read.
    offsets: Option<Vec<Vec<i64>>>,
}

#[derive(Debug)]
pub(super) struct CameraOutput {
    pub(super) column: Windowed,
    /// One for each dataset.
    pub(super) cameras: Vec<StepCamera>,
    /// The size of all its pictures, if the loader has none to give them.
    pub(super) own_size: Option<Size>,
}

#[derive(Debug)]
pub(super) struct ColumnOutput {
    pub(super) column: Windowed,
    /// Set if the datasets store it in several types.
    pub(super) widened: Option<DType>,
}

impl Windowed {
    fn new(name: &str, datasets: &[StepDataset], settings: &StepSettings) -> Result<Self> {
        let name = name.to_owned();
        let Some(seconds) = settings.offsets.get(&name) else {
            return Ok(Self { name, offsets: None });
        };
        let mut offsets = Vec::new();
        for (number, dataset) in datasets.iter().enumerate() {
            match dataset.steps.offsets_in_steps(&name, seconds, settings.tolerance) {
                Ok(steps) => offsets.push(steps),
                Err(error) if datasets.len() == 1 => return Err(error),
                Err(error) => return Err(error.during(format_args!("dataset {number}"))),
            }
        }
        Ok(Self { name, offsets: Some(offsets) })
    }

    pub(super) fn has_offsets(&self) -> bool {
        self.offsets.is_some()
    }

    pub(super) fn offsets(&self, dataset: usize) -> &[i64] {
        self.offsets.as_ref().map_or(&[0], |offsets| &offsets[dataset])
    }
}

impl Outputs {
    pub(super) fn new(
        datasets: &[StepDataset],
        steps: &StepSettings,
        settings: &Settings,
    ) -> Result<Self> {
        let mut outputs = Self::default();
        let mut disagreements = Vec::new();
        for name in wanted_columns(datasets, steps, settings) {
            let has_it = |dataset: &StepDataset| dataset.view.features().get(name).is_some();
            if !datasets.iter().any(has_it) {
                datasets[0].view.features().find(name)?;
            }
            if let Some(lacking) = datasets.iter().position(|dataset| !has_it(dataset)) {
                disagreements.push(format!("{name:?} is not in dataset {lacking}"));
                continue;
            }
            let column = Windowed::new(name, datasets, steps)?;
            let mut forms = Vec::new();
            for dataset in datasets {
                forms.push(Form::of(&dataset.steps, name, settings, datasets.len() > 1)?);
            }
            if let Some(odd) = forms.iter().position(|form| form.text() != forms[0].text()) {
                let (first, other) = (forms[0].text(), forms[odd].text());
                disagreements.push(format!(
                    "{name:?} has {first} in dataset 0, but {other} in dataset {odd}"
                ));
                continue;
            }
            outputs.push(column, forms);
        }
        if disagreements.is_empty() {
            return Ok(outputs);
        }
        Err(Error::invalid(format!(
            "the datasets disagree: {}; name the columns to load, or give a size for pictures",
            disagreements.join("; ")
        )))
    }

    fn push(&mut self, column: Windowed, forms: Vec<Form>) {
        let (mut cameras, mut own_size, mut dtypes) = (Vec::new(), None, Vec::new());
        for form in forms {
            match form {
                Form::Pictures(camera, size) => {
                    cameras.push(camera);
                    own_size = size;
                }
                Form::Numbers(info) => dtypes.push(info.dtype().clone()),
                Form::Values => {}
            }
        }
        if !cameras.is_empty() {
            self.cameras.push(CameraOutput { column, cameras, own_size });
            return;
        }
        let widened = match dtypes.iter().find(|dtype| **dtype != dtypes[0]) {
            Some(dtype) if matches!(dtype.kind(), DTypeKind::Float(_)) => Some(DType::F64),
            Some(_) => Some(DType::I64),
            None => None,
        };
        self.columns.push(ColumnOutput { column, widened });
    }

    /// The cameras, and then the other columns.
    pub(super) fn all(&self) -> impl Iterator<Item = &Windowed> {
        let cameras = self.cameras.iter().map(|output| &output.column);
        cameras.chain(self.columns.iter().map(|output| &output.column))
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.all().map(|column| column.name.clone()).collect()
    }

    /// A batch's columns: those of the tables, the padding of each window, and the dataset.
    pub(super) fn column_names(&self) -> Vec<String> {
        let mut names =
            Vec::from_iter(self.columns.iter().map(|output| output.column.name.clone()));
        let windows = self.all().filter(|column| column.has_offsets());
        names.extend(windows.map(|column| format!("{}_is_pad", column.name)));
        // A merged dataset may store a column of this name, and keeps it.
        let is_taken = names.iter().any(|name| name == DATASET_INDEX);
        names.push(if is_taken { format!("loader_{DATASET_INDEX}") } else { DATASET_INDEX.into() });
        names
    }

    /// The settings of a loader that gives one camera's clips alone, for each camera.
    pub(super) fn camera_shapes(&self, loader: &Settings) -> Vec<Settings> {
        let mut shapes = Vec::new();
        for CameraOutput { column, cameras, own_size } in &self.cameras {
            let mut shape = loader.clone();
            shape.cameras = vec![Camera::new().with_column(&column.name)];
            shape.frames = column.offsets(0).len();
            if let Some(size) = own_size {
                shape.size = Some(ScaledPicture::new(*size, shape.short_side.take(), None).size());
            }
            // Distances stay whole millimetres.
            if cameras[0].is_depth() {
                shape.pixel_format = PixelFormat::Gray16;
                (shape.dtype, shape.mean, shape.std) = (None, None, None);
            }
            shapes.push(shape);
        }
        shapes
    }
}

/// The columns that are named, or else those of any dataset. Each comes once.
fn wanted_columns<'a>(
    datasets: &'a [StepDataset],
    steps: &'a StepSettings,
    settings: &'a Settings,
) -> Vec<&'a str> {
    let mut names: Vec<&str> = match &settings.columns {
        Some(named) => named.iter().map(String::as_str).collect(),
        None => datasets
            .iter()
            .flat_map(|dataset| dataset.view.features().iter())
            .map(|(name, _)| name)
            .collect(),
    };
    names.extend(steps.offsets.keys().map(String::as_str));
    let is_in_all =
        |name: &&str| datasets.iter().all(|dataset| dataset.view.features().get(name).is_some());
    names.extend(IDENTIFYING.into_iter().filter(is_in_all));
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(*name));
    names
}

/// What a column holds in one dataset.
enum Form {
    Pictures(StepCamera, Option<Size>),
    Numbers(TensorInfo),
    Values,
}

impl Form {
    /// The tables are read only if the form will be `compared`.
    fn of(steps: &Steps, name: &str, settings: &Settings, compared: bool) -> Result<Self> {
        if let Some(camera) = steps.camera(name) {
            let size = if settings.size.is_none() {
                Some(picture_size(steps, camera, settings)?)
            } else {
                None
            };
            return Ok(Self::Pictures(camera.clone(), size));
        }
        if compared
            && !steps.episodes().is_empty()
            && let StepValues::Stacked(first) = steps.read(name, &[0])?
        {
            return Ok(Self::Numbers(first.info().clone()));
        }
        Ok(Self::Values)
    }

    /// Forms that fit in one batch have the same text.
    fn text(&self) -> String {
        match self {
            Self::Pictures(camera, size) => {
                let kind = if camera.is_depth() { "depth maps" } else { "pictures" };
                size.map_or(kind.to_owned(), |size| format!("{kind} of {size}"))
            }
            Self::Numbers(info) => {
                let kind = match info.dtype().kind() {
                    DTypeKind::Float(_) => "floats",
                    DTypeKind::Bool => "booleans",
                    _ => "integers",
                };
                format!("{kind} of shape {}", shape_text(&info.shape()[1..]))
            }
            Self::Values => "text or records".to_owned(),
        }
    }
}

/// The size of a camera's first picture. The declared one serves if that is remote or damaged.
fn picture_size(steps: &Steps, camera: &StepCamera, settings: &Settings) -> Result<Size> {
    let measure = || match steps.episodes().first() {
        None => Err(Error::corrupt("the camera has no picture").in_column(&camera.name)),
        Some(episode) if camera.is_video() => {
            steps.open_episode_video(episode, camera, settings.corrections())?.1.source_size()
        }
        Some(_) => Ok(size_of_image(&steps.image(camera, 0)?)),
    };
    match camera.size.filter(|size| size.pixels() > 0) {
        None => measure(),
        Some(declared) if steps.is_remote() && !settings.square_pixels => Ok(declared),
        Some(declared) => match measure() {
            Err(error) if error.is_about_the_data() => Ok(declared),
            measured => measured,
        },
    }
}
