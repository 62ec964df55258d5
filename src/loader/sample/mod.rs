//! From an index in an epoch to its sample: one row's clip from each camera, and its other columns.
//!
//! A sample is made in two steps, on different threads. [`SampleReader::fetch_groups`] does all that
//! may wait for storage. It takes the row's videos from the cache in [`open_videos`], makes a clip of
//! each ([`cameras`]) from the chosen [`frames`], reads the other columns, and fetches the packets.
//! [`SampleReader::decode_group`] then turns the packets into pixels ([`decode`]), at the size and in
//! the [`crop`] that the settings ask for. Samples of one row go through both steps as a [`group`].
//!
//! Either step may find that the row is bad. If such rows are skipped, the sample starts again from
//! the next candidate for its index ([`bad_rows`]). Every random choice is a hash of the clip's
//! [`seeds`], so a sample is the same whichever thread makes it, and whenever.

mod bad_rows;
mod cameras;
mod crop;
mod decode;
mod frames;
mod group;
mod open_videos;
mod seeds;

use std::sync::Arc;

pub(super) use bad_rows::{BadRow, ConsecutiveBadRows};
pub(super) use decode::ClipPixels;
pub(super) use frames::Segment;
pub(super) use open_videos::OpenVideos;
pub(super) use group::{FetchedSamples, SampleGroup};

use super::columns::ColumnEntry;
use super::order::{EpochOrder, SamplePlace};
use super::plan::LoaderPlan;
use super::seed_hash::{Purpose, SeedHash};
use super::state::EpochPosition;
use crate::base::{Error, Result};
use crate::video::DecodeEngine;
use cameras::{CameraClip, LEAD_CAMERA, RowCameras};
use decode::WantedClip;
use seeds::ClipSeeds;

/// What one index of an epoch adds to its batch.
pub(super) struct ClipSample {
    pub(super) row: usize,
    /// One for each camera.
    pub(super) clips: Vec<CameraClip>,
    /// One for each extra column.
    pub(super) entries: Vec<ColumnEntry>,
    /// The rows that were tried for this index before `row`.
    pub(super) bad_rows: Vec<BadRow>,
    local_index: usize,
    place: SamplePlace,
    seeds: ClipSeeds,
}

/// A sample, and each camera's pixels.
pub(super) struct DecodedSample {
    pub(super) sample: ClipSample,
    pub(super) pixels: Vec<ClipPixels>,
}

/// Makes the samples of one epoch, for any number of threads.
pub(super) struct SampleReader {
    pub(super) plan: Arc<LoaderPlan>,
    pub(super) order: EpochOrder,
    epoch: u64,
    videos: OpenVideos,
}

impl SampleReader {
    pub(super) fn new(plan: &Arc<LoaderPlan>, start: &EpochPosition, threads: usize) -> Self {
        Self {
            plan: plan.clone(),
            order: EpochOrder::new(plan, start.epoch, &start.earlier),
            epoch: start.epoch,
            videos: OpenVideos::new(plan.options.open_videos, threads, plan.cache.clone()),
        }
    }

    /// Samples the first candidate for an index that opens, after those that have already failed.
    ///
    /// If `neighbour` is of the same row and has not been decoded, its readers serve again.
    fn sample_after(
        &self,
        local_index: usize,
        mut bad_rows: Vec<BadRow>,
        neighbour: Option<&ClipSample>,
    ) -> Result<ClipSample> {
        let place = self.order.place(local_index);
        let (seed, epoch) = (self.plan.settings().seed, self.epoch);
        let hash = SeedHash::new(seed, epoch, Purpose::Replacement).and(place.global_index);
        let fits = |source: usize| self.order.bucket(source) == place.bucket;
        let candidates = bad_rows::candidates(place.source, self.plan.source_count(), hash, fits);
        for source in candidates.skip(bad_rows.len()) {
            // A replacement gets a new window and crop, so that it does not repeat its row's own
            // clip.
            let salt = if bad_rows.is_empty() { 0 } else { place.global_index + 1 };
            let seeds = ClipSeeds { seed, epoch, source, clip: place.clip, salt };
            let (row, given_frames) = self.order.row_and_frames(source);
            let earlier = match neighbour {
                Some(neighbour) if neighbour.row == row => neighbour.clips.as_slice(),
                _ => &[],
            };
            let clips = self.cameras(row, place.bucket, earlier).sample_clips(given_frames, seeds);
            match clips.and_then(|clips| Ok((clips, self.read_columns(row)?))) {
                Ok((clips, entries)) => {
                    return Ok(ClipSample {
                        row,
                        clips,
                        entries,
                        bad_rows,
                        local_index,
                        place,
                        seeds,
                    });
                }
                Err(error) => bad_rows.push(self.skip_or_raise(row, error)?),
            }
        }
        Err(bad_rows::no_candidate_left(&bad_rows))
    }

    fn cameras<'a>(&'a self, row: usize, bucket: usize, earlier: &'a [CameraClip]) -> RowCameras<'a> {
        let (dataset, settings) = (&self.plan.dataset, self.plan.shape(bucket));
        RowCameras { dataset, settings, videos: &self.videos, row, earlier }
    }

    fn read_columns(&self, row: usize) -> Result<Vec<ColumnEntry>> {
        let plan = &*self.plan;
        let mut entries = Vec::with_capacity(plan.extra_columns.len());
        for column in &plan.extra_columns {
            let locate = |error| plan.dataset.locate_error(error, row, &column.name);
            entries.push(column.read(&plan.dataset, row).map_err(locate)?);
        }
        Ok(entries)
    }

    /// How many of a row's frames a window that starts at a key frame can show, and how many it has.
    pub(super) fn reach_from_key_frames(&self, row: usize) -> Result<(usize, usize)> {
        let segment = self.cameras(row, 0, &[]).open_segment(LEAD_CAMERA)?;
        Ok((segment.reach_from_key_frames(self.plan.settings())?, segment.span.len()))
    }

    /// Decodes a sample by its own readers. If its row is bad, this thread makes the replacement.
    fn decode_alone(
        &self,
        DecodedSample { mut sample, mut pixels }: DecodedSample,
        engine: &mut DecodeEngine,
    ) -> Result<DecodedSample> {
        while let Err(error) = self.decode_row(&mut sample, engine, &mut pixels) {
            sample.bad_rows.push(self.skip_or_raise(sample.row, error)?);
            sample = self.sample_after(sample.local_index, sample.bad_rows, None)?;
        }
        Ok(DecodedSample { sample, pixels })
    }

    /// Samples the row again whenever decoding rebuilds an index, so at most once for each camera.
    fn decode_row(
        &self,
        sample: &mut ClipSample,
        engine: &mut DecodeEngine,
        pixels: &mut [ClipPixels],
    ) -> Result<()> {
        loop {
            match self.decode_cameras(sample, engine, pixels) {
                Err(error) if !error.is_about_the_data() => return Err(error),
                outcome if !sample.clips.iter().any(CameraClip::is_outdated) => return outcome,
                _ => {}
            }
            let (row, given_frames) = self.order.row_and_frames(sample.seeds.source);
            let cameras = self.cameras(row, sample.place.bucket, &sample.clips);
            sample.clips = cameras.sample_clips(given_frames, sample.seeds)?;
        }
    }

    fn decode_cameras(
        &self,
        sample: &mut ClipSample,
        engine: &mut DecodeEngine,
        pixels: &mut [ClipPixels],
    ) -> Result<()> {
        let plan = &*self.plan;
        let (seeds, view) = (sample.seeds, sample.place.view);
        let settings = plan.shape(sample.place.bucket);
        for (camera, (clip, pixels)) in sample.clips.iter_mut().zip(pixels).enumerate() {
            let locate =
                |error| plan.dataset.locate_error(error, sample.row, &plan.video_columns[camera]);
            clip.preload().map_err(locate)?;
            let wanted = &mut [WantedClip { frames: &clip.frames, seeds, view, pixels }];
            decode::decode_clips(settings, &mut clip.video, wanted, engine)
                .map_err(locate)?;
        }
        Ok(())
    }

    /// Counts an error as a bad row only if the data is at fault. A failure of the disk or the
    /// network, or a bug in reelset, ends the pass even when bad rows are skipped.
    fn skip_or_raise(&self, row: usize, error: Error) -> Result<BadRow> {
        if self.plan.options.skips_bad_rows && error.is_about_the_data() {
            Ok(BadRow { row, error })
        } else {
            Err(error)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::{ErrorKind, OnError, catch_bug};
    use crate::dataset::Dataset;
    use crate::loader::LoaderOptions;

    #[test]
    fn a_bug_is_never_skipped_as_a_bad_row() {
        let dataset = Dataset::open("data/clips").unwrap();
        let options = LoaderOptions::new().with_on_error(OnError::Skip);
        let plan = Arc::new(LoaderPlan::new(&dataset, &options).unwrap());
        let reader = SampleReader::new(&plan, &EpochPosition::default(), 1);
        assert!(reader.skip_or_raise(3, Error::corrupt("cut short")).is_ok());

        let bug = catch_bug::<()>(|| panic!("off by one")).unwrap_err();
        let raised = reader.skip_or_raise(3, dataset.locate_error(bug, 3, "video"));
        assert_eq!(raised.err().map(|error| error.kind()), Some(ErrorKind::Internal));
    }
}
