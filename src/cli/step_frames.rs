//! The frames that `frames` takes from a LeRobot dataset.
//!
//! A camera's video is the steps from one row to the end of its episode. So frame 0 is that row's
//! own picture.

use ndarray::{Array4, Axis};

use crate::base::{Error, Result};
use crate::dataset::Steps;
use crate::dataset::steps::DEFAULT_TOLERANCE;
use crate::format::image;
use crate::format::pixels::Pixels;
use crate::layout::lerobot::StepCamera;
use crate::media::Size;
use crate::video::{Corrections, VideoOptions, spread};

/// Which steps of a camera `frames` writes. One of the last three is given.
pub(super) struct StepChoice<'a> {
    pub(super) row: usize,
    /// Stands for its first row.
    pub(super) episode: Option<usize>,
    pub(super) indices: &'a [i64],
    pub(super) seconds: &'a [f64],
    pub(super) uniform: Option<u32>,
}

impl StepChoice<'_> {
    /// A time means the nearest step.
    fn rows(&self, steps: &Steps) -> Result<Vec<usize>> {
        let first = match self.episode {
            Some(number) => steps.choose_episodes(&[number])?[0].rows().start,
            None => self.row,
        };
        let episode = steps.episode_at(first)?;
        let len = episode.rows().end - first;
        if let Some(count) = self.uniform {
            return Ok(spread(len, len.min(count as usize)).map(|step| first + step).collect());
        }
        let numbered = self.indices.iter().map(|&index| {
            let origin = if index < 0 { len as f64 } else { 0.0 };
            (origin + index as f64, format!("step {index}"))
        });
        let timed =
            self.seconds.iter().map(|time| ((time * steps.fps()).round(), format!("{time} s")));
        let mut rows = Vec::new();
        for (step, asked) in numbered.chain(timed) {
            if !(0.0..len as f64).contains(&step) {
                return Err(Error::out_of_range(format!(
                    "{asked} is out of range: episode {} has {len} steps from row {first} on",
                    episode.index()
                )));
            }
            rows.push(first + step as usize);
        }
        Ok(rows)
    }
}

/// The camera that `column` names, or else the only one. `None` if there is no such camera.
pub(super) fn chosen_camera<'a>(
    steps: &'a Steps,
    column: Option<&str>,
) -> Result<Option<&'a StepCamera>> {
    match (column, steps.cameras()) {
        (Some(name), _) => Ok(steps.camera(name)),
        (None, [] | [_]) => Ok(steps.cameras().first()),
        (None, _) => {
            let names = Vec::from_iter(steps.camera_names()).join(", ");
            Err(Error::invalid(format!("choose a camera with --column: {names}")))
        }
    }
}

/// RGB frames. Depth comes as grey, from black for the nearest code to white for the furthest.
pub(super) fn read_frames(
    steps: &Steps,
    camera: &StepCamera,
    choice: &StepChoice,
    size: Option<Size>,
    corrections: Corrections,
) -> Result<Array4<u8>> {
    let rows = choice.rows(steps)?;
    if camera.is_video() {
        let found = steps.locate_frames(camera, &rows, DEFAULT_TOLERANCE, corrections)?;
        let mut options = VideoOptions::new().with_threads(0).with_corrections(corrections);
        if let Some(size) = size {
            options = options.with_size(size);
        }
        return found.reader.with_options(&options)?.get_batch(&found.frames);
    }
    let mut pictures = Vec::new();
    for row in rows {
        let picture = match steps.image(camera, row)? {
            Pixels::U8(picture) if picture.dim().2 == 3 => picture,
            _ => {
                return Err(
                    Error::unsupported("it holds distances, not colours").in_column(&camera.name)
                );
            }
        };
        pictures.push(match size {
            Some(size) => {
                size.check(steps.context().limits())?;
                image::stretched(&picture, size.width, size.height)?
            }
            None => picture,
        });
    }
    let views = Vec::from_iter(pictures.iter().map(|picture| picture.view()));
    ndarray::stack(Axis(0), &views).map_err(|_| {
        Error::invalid("its pictures differ in size; give --size").in_column(&camera.name)
    })
}
