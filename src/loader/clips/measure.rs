//! The length and size of each row's video, with nothing decoded.
//!
//! The columns of `build --details` give them if the dataset has those. Otherwise each video is
//! opened, many at a time. Both ways give the same numbers, and so the same buckets.

use super::frames::Segment;
use super::open_videos::OpenVideos;
use super::{ClipData, complete_camera};
use crate::base::{Error, Result, check_thread, cores, try_map};
use crate::dataset::Dataset;
use crate::loader::buckets::RowShape;
use crate::loader::budget::REMOTE_FETCHERS;
use crate::loader::columns::visit_numbers;
use crate::loader::data::LoaderData;
use crate::loader::options::LoaderOptions;
use crate::loader::settings::Camera;
use crate::media::Size;

const DETAILS: [&str; 4] = ["frames", "duration", "width", "height"];
/// The video column that details are taken to describe, if the dataset no longer has one.
const USUAL_COLUMN: &str = "video";
const ROWS_AT_ONCE: usize = 1 << 14;

/// The bucket that is nearest to each row. It is `None` for a bad row, if those are skipped.
pub(super) fn nearest_buckets(
    data: &ClipData,
    options: &LoaderOptions,
) -> Result<Vec<Option<u16>>> {
    let dataset = &data.dataset;
    let convert = |shape: RowShape| shape.nearest_bucket(&options.settings) as u16;
    let camera = match (&options.bucket_camera, options.settings.cameras.first()) {
        (Some(camera), _) => Ok(complete_camera(dataset, camera)?),
        (None, Some(camera)) => Ok(camera.clone()),
        (None, None) => complete_camera(dataset, &Camera::new()),
    };
    let details = details_columns(dataset, camera.as_ref().ok(), options);
    let videos = OpenVideos::new(options, 1, None);
    let measure = |row: usize| {
        check_thread()?;
        let Ok(camera) = &camera else {
            return Err(Error::invalid(
                "buckets need each row's video, or the columns of build --details; with no column \
                 to decode, the dataset must have exactly one of videos",
            ));
        };
        match open_row(dataset, &videos, row, camera) {
            Ok(shape) => Ok(Some(convert(shape))),
            Err(error) if options.skips_bad_rows && error.is_about_the_data() => Ok(None),
            Err(error) => Err(dataset.locate_error(error, row, camera.column_name())),
        }
    };
    let default_threads = if data.is_remote() { REMOTE_FETCHERS } else { cores() };
    let threads = options.fetchers.unwrap_or(default_threads);

    let mut shapes = Vec::with_capacity(dataset.len());
    for first in (0..dataset.len()).step_by(ROWS_AT_ONCE) {
        let rows = first..dataset.len().min(first + ROWS_AT_ONCE);
        let mut stated = vec![[f64::NAN; 4]; rows.len()];
        for (fact, column) in details.iter().enumerate() {
            visit_numbers(dataset, column, rows.clone(), |row, number| {
                stated[row - first][fact] = number;
            })?;
        }
        shapes.extend(stated.into_iter().map(|facts| from_details(facts).map(convert)));

        let unstated = Vec::from_iter(rows.filter(|row| shapes[*row].is_none()));
        for (row, shape) in unstated.iter().zip(try_map(unstated.clone(), threads, measure)?) {
            shapes[*row] = shape;
        }
    }
    Ok(shapes)
}

/// The columns that state a camera's [`DETAILS`], or none.
fn details_columns(
    dataset: &Dataset,
    camera: Option<&Camera>,
    options: &LoaderOptions,
) -> Vec<String> {
    // They may describe the whole video.
    if camera.is_some_and(Camera::has_segments) {
        return Vec::new();
    }
    let video = camera.map_or(USUAL_COLUMN, Camera::column_name);
    // They count stored pixels, whatever their shape.
    if camera.is_some()
        && (options.settings.square_pixels || dataset.video_options(video).square_pixels)
    {
        return Vec::new();
    }
    let columns = DETAILS.map(|fact| format!("{video}_{fact}"));
    let holds_numbers = |name: &String| {
        dataset.features().get(name).is_some_and(|feature| feature.data_type().is_numeric())
    };
    if columns.iter().all(holds_numbers) { columns.into() } else { Vec::new() }
}

fn from_details([frames, duration, width, height]: [f64; 4]) -> Option<RowShape> {
    let is_whole = frames >= 1.0 && duration >= 0.0 && width >= 1.0 && height >= 1.0;
    let size = Size { width: width as u32, height: height as u32 };
    is_whole.then_some(RowShape { frames: frames as usize, duration, size })
}

fn open_row(
    dataset: &Dataset,
    videos: &OpenVideos,
    row: usize,
    camera: &Camera,
) -> Result<RowShape> {
    let Segment { video, span, .. } =
        Segment::of_row(videos.open(dataset, row, camera, None)?, dataset, row, camera)?;
    let size = video.source_size()?;
    if size.pixels() == 0 {
        return Err(Error::corrupt("the video states no size"));
    }
    Ok(RowShape { frames: span.len(), duration: video.reader.subrange(span)?.duration()?, size })
}
