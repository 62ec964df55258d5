//! Checks a LeRobot dataset: that its episodes agree with its tables, and each step has its frames.
//!
//! Frames are looked up in the videos' indexes and not decoded, so a remote dataset is checked
//! without its videos being fetched. Each episode and camera gives at most one finding. The stored
//! columns are checked as those of any dataset are.

use std::collections::HashSet;

use super::{VerifyOptions, VerifyReport, finding_or_raise, verify_rows};
use crate::base::{Error, Result, cancellable, cores, try_map};
use crate::dataset::Dataset;
use crate::dataset::steps::{
    EPISODE_INDEX, Episode, StepView, Steps, TASK, TASK_INDEX, TIMESTAMP, check_tolerance,
    numbers_in, read_stacked,
};
use crate::layout::lerobot::StepCamera;
#[cfg(feature = "video")]
use crate::video::Corrections;

/// The column that counts the steps of the whole dataset.
const INDEX: &str = "index";
/// Two episodes that share less of a video than this only differ in rounding.
const OVERLAP_SECONDS: f64 = 1e-3;
/// Timestamps that were read from a clock may be this part of a step early or late.
const JITTER_STEPS: f64 = 0.25;

pub(super) fn verify_steps(
    dataset: &Dataset,
    view: &StepView,
    options: &VerifyOptions,
) -> Result<VerifyReport> {
    options.tolerance.map(check_tolerance).transpose()?;
    let steps = &view.steps;
    let is_shown = |camera: &&StepCamera| dataset.features().get(&camera.name).is_some();
    let cameras = steps.cameras().iter().filter(|camera| camera.is_video());
    let cameras = Vec::from_iter(cameras.filter(is_shown));
    // Those that count or time the steps have checks of their own.
    let is_measure = |name: &&str| {
        ![INDEX, TIMESTAMP, EPISODE_INDEX, TASK_INDEX].contains(name)
            && !steps.makes(name)
            && steps.layout().info.declares_numbers(name)
    };
    let measures = dataset.features().iter().map(|(name, _)| name);
    let measures = Vec::from_iter(measures.filter(is_measure));
    let mut report = verify_rows(&dataset.without_frames()?, options)?;

    let (mut episodes, faults) = match cancellable(&options.cancel, || steps.stored_episodes()) {
        Ok(found) => found,
        Err(error) => (Vec::new(), vec![finding_or_raise(error)?]),
    };
    if let Some(rows) = &view.rows {
        let ends = Vec::from_iter(episodes.iter().map(|episode| episode.rows().end));
        let used = rows.iter().map(|row| ends.partition_point(|end| end <= row));
        let used = HashSet::<usize>::from_iter(used);
        let mut places = 0..;
        episodes.retain(|_| places.next().is_some_and(|place| used.contains(&place)));
    }
    let findings = try_map(&episodes, options.threads.unwrap_or_else(cores), |episode| {
        options.cancel.check()?;
        cancellable(&options.cancel, || {
            check_episode(steps, episode, &episodes[0], &measures, &cameras, options.tolerance)
        })
    })?;
    report.bad.extend(faults);
    report.bad.extend(check_tasks(steps).err());
    if let Err(error) = cancellable(&options.cancel, || steps.stats()) {
        report.bad.push(finding_or_raise(error)?);
    }
    report.bad.extend(findings.into_iter().flatten());
    let mut files = HashSet::new();
    for camera in &cameras {
        report.bad.extend(overlaps(steps, &episodes, camera));
        let spans = episodes.iter().filter_map(|episode| steps.video_span(episode, camera).ok());
        files.extend(spans.map(|span| span.file));
    }
    report.cells += files.len();
    if !files.is_empty() {
        let gap =
            "the pictures in the videos, since each step's frame was only looked up by its time";
        report.unchecked.push(gap.to_owned());
    }
    Ok(report)
}

/// With no list of tasks the steps still read, but have no `task`.
fn check_tasks(steps: &Steps) -> Result<()> {
    let has = |column: &str| steps.tables().features().get(column).is_some();
    if has(TASK_INDEX) && !has(TASK) && steps.tasks().is_empty() {
        let why = "the list of tasks under meta/ is missing or empty, so no step has a task";
        return Err(Error::corrupt(why).in_file(&steps.layout().root).in_column(TASK_INDEX));
    }
    Ok(())
}

fn check_episode(
    steps: &Steps,
    episode: &Episode,
    first: &Episode,
    measures: &[&str],
    cameras: &[&StepCamera],
    tolerance: Option<f64>,
) -> Result<Vec<Error>> {
    let mut outcomes = vec![check_index(steps, episode), check_pace(steps, episode)];
    outcomes.extend(measures.iter().map(|column| check_numbers(steps, episode, column)));
    for camera in cameras {
        let outcome = check_frames(steps, episode, camera, tolerance);
        outcomes.push(outcome.and_then(|()| check_size(steps, episode, first, camera)));
    }
    outcomes.into_iter().filter_map(Result::err).map(finding_or_raise).collect()
}

/// lerobot finds a window by `index`, so a gap in it shifts the windows that follow.
fn check_index(steps: &Steps, episode: &Episode) -> Result<()> {
    let tables = steps.tables();
    if tables.features().get(INDEX).is_none() {
        return Ok(());
    }
    let indexes = numbers_in(tables, INDEX, episode.rows())?;
    match episode.rows().zip(indexes).find(|(row, index)| *row as f64 != *index) {
        None => Ok(()),
        Some((row, index)) => {
            let why =
                format!("episode {}: this step's index is {index}, not {row}", episode.index());
            Err(tables.locate_error(Error::corrupt(why), row, INDEX))
        }
    }
}

/// A step that lacks its numbers cannot be in a batch.
fn check_numbers(steps: &Steps, episode: &Episode, column: &str) -> Result<()> {
    let (tables, rows) = (steps.tables(), episode.rows());
    let locate = |error| tables.locate_error(error, rows.start, column);
    if read_stacked(tables, column, rows.clone()).map_err(locate)?.is_none() {
        let why = format!("episode {}: its steps have gaps or differ in shape", episode.index());
        return Err(locate(Error::corrupt(why)));
    }
    Ok(())
}

/// Steps whose time stands still all find a frame, but the same one. And a window counts rows by
/// `fps`, so it is wrong if the steps come at another rate. Steps may have been cut out, though.
fn check_pace(steps: &Steps, episode: &Episode) -> Result<()> {
    let tables = steps.tables();
    if tables.features().get(TIMESTAMP).is_none() {
        return Ok(());
    }
    let times = numbers_in(tables, TIMESTAMP, episode.rows())?;
    let gaps = Vec::from_iter(times.windows(2).map(|pair| pair[1] - pair[0]));
    let is_a_step = |gap: &f64| (gap * steps.fps() - 1.0).abs() <= JITTER_STEPS;
    let (step, why) = if let Some(at) = gaps.iter().position(|gap| *gap <= 0.0) {
        let (before, time) = (times[at], times[at + 1]);
        (at + 1, format!("its time does not advance: a step at {time:.4} s follows {before:.4} s"))
    } else if gaps.len() > 1 && !gaps.iter().any(is_a_step) {
        let (gap, fps) = (gaps[0], steps.fps());
        (1, format!("its steps are {gap:.4} s apart, and meta/info.json gives {fps} a second"))
    } else {
        return Ok(());
    };
    let error = Error::corrupt(format!("episode {}: {why}", episode.index()));
    Err(tables.locate_error(error, episode.rows().start + step, TIMESTAMP))
}

/// Frames of two sizes cannot be in one batch. The declared shape may be wrong, so it is not used.
#[cfg(feature = "video")]
fn check_size(
    steps: &Steps,
    episode: &Episode,
    first: &Episode,
    camera: &StepCamera,
) -> Result<()> {
    let (_, reader) = steps.open_episode_video(episode, camera, Corrections::default())?;
    let size = reader.source_size().map_err(|error| episode.locate(error, camera))?;
    // A fault of the first episode's video is that episode's finding.
    if let Ok((_, other)) = steps.open_episode_video(first, camera, Corrections::default())
        && let Ok(usual) = other.source_size()
        && size != usual
    {
        let why = format!("its frames are {size}, and those of episode {} {usual}", first.index());
        return Err(episode.locate(reader.blob().locate_error(Error::corrupt(why)), camera));
    }
    Ok(())
}

#[cfg(not(feature = "video"))]
fn check_size(_: &Steps, _: &Episode, _: &Episode, _: &StepCamera) -> Result<()> {
    Ok(())
}

#[cfg(feature = "video")]
fn check_frames(
    steps: &Steps,
    episode: &Episode,
    camera: &StepCamera,
    tolerance: Option<f64>,
) -> Result<()> {
    let tolerance = tolerance.unwrap_or(crate::dataset::steps::DEFAULT_TOLERANCE);
    let (_, reader) = steps.open_episode_video(episode, camera, Corrections::default())?;
    let timestamps = numbers_in(steps.tables(), TIMESTAMP, episode.rows())?;
    let mut faults = episode.rows().zip(timestamps).filter_map(|(row, timestamp)| {
        Some((row, steps.frame_at(&reader, episode, camera, timestamp, tolerance).err()?))
    });
    let Some((row, first)) = faults.next() else { return Ok(()) };
    let (count, len) = (1 + faults.count(), episode.rows().len());
    Err(first
        .followed_by(format_args!("; {count} of its {len} steps lack a frame, from row {row}")))
}

#[cfg(not(feature = "video"))]
fn check_frames(_: &Steps, _: &Episode, camera: &StepCamera, _: Option<f64>) -> Result<()> {
    let why = "reelset was built without its `video` feature, so it cannot look for frames";
    Err(Error::unsupported(why).in_column(&camera.name))
}

/// A merge that went wrong leaves two episodes at the same place of a video.
fn overlaps(steps: &Steps, episodes: &[Episode], camera: &StepCamera) -> Vec<Error> {
    let placed =
        |episode: &Episode| Some((steps.video_span(episode, camera).ok()?, episode.index()));
    let mut spans = Vec::from_iter(episodes.iter().filter_map(placed));
    spans.sort_by(|(a, _), (b, _)| a.file.cmp(&b.file).then(a.from.total_cmp(&b.from)));
    let mut findings = Vec::new();
    for ((earlier, other), (span, episode)) in spans.iter().zip(spans.iter().skip(1)) {
        let overlaps = earlier.to.is_finite() && earlier.to - span.from > OVERLAP_SECONDS;
        if span.file == earlier.file && episode != other && overlaps {
            let error = Error::corrupt(format!(
                "episode {episode}: it starts at {:.4} s of {}, where episode {other} lasts until \
                 {:.4} s",
                span.from,
                steps.layout().info.video_file(span.file),
                earlier.to
            ));
            findings
                .push(error.in_file(steps.layout().episodes_location()).in_column(&camera.name));
        }
    }
    findings
}
