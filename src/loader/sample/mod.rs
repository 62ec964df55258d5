//! From an index in an epoch to its sample: one row's clip from each camera, and its other columns.
//!
//! A sample is made in two steps, on different threads. [`SampleReader::fetch`] does all that may
//! wait for storage. It takes the row's videos from the cache in [`open_videos`], makes a clip of
//! each ([`cameras`]) from the chosen [`frames`], fetches their packets, and reads the other
//! columns. [`SampleReader::decode`] then turns the packets into pixels ([`decode`]), at the size
//! and in the [`crop`] that the settings ask for.
//!
//! Either step may find that the row is bad. If such rows are skipped, the sample starts again from
//! the next candidate for its index ([`bad_rows`]). Every random choice is a hash of the seed, the
//! epoch and the item, so a sample is the same whichever thread makes it, and whenever.

mod bad_rows;
mod cameras;
mod crop;
mod decode;
mod frames;
mod open_videos;

use std::sync::Arc;

pub(super) use bad_rows::{BadRow, ConsecutiveBadRows};

use super::columns::ColumnEntry;
use super::order::{EpochOrder, Purpose, SeedHash};
use super::plan::LoaderPlan;
use crate::base::{Error, Result};
use crate::media::FrameBuffer;
use crate::video::DecodeEngine;
use cameras::{CameraClip, RowCameras};
use frames::ClipSeeds;
use open_videos::OpenVideos;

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
    /// The row, or the given pair, that it was made from.
    source: usize,
    seeds: ClipSeeds,
}

/// Makes the samples of one epoch, for any number of threads.
pub(super) struct SampleReader {
    pub(super) plan: Arc<LoaderPlan>,
    pub(super) order: EpochOrder,
    epoch: u64,
    videos: OpenVideos,
}

impl SampleReader {
    pub(super) fn new(plan: &Arc<LoaderPlan>, epoch: u64) -> Self {
        Self {
            plan: plan.clone(),
            order: EpochOrder::new(plan, epoch),
            epoch,
            videos: OpenVideos::new(plan.options.open_videos),
        }
    }

    /// Opens and fetches all that the sample at an index needs, but decodes none of its frames.
    pub(super) fn fetch(&self, local_index: usize) -> Result<ClipSample> {
        self.fetch_after(local_index, Vec::new())
    }

    /// Fetches the first candidate for an index that opens, after those that have already failed.
    fn fetch_after(&self, local_index: usize, mut bad_rows: Vec<BadRow>) -> Result<ClipSample> {
        let item = self.order.item(local_index);
        let global_index = self.order.global_index(local_index);
        let clips_per_video = self.plan.settings().clips_per_video;
        let own_source = item / clips_per_video;
        let clip = item % clips_per_video;

        let hash = self.hash(Purpose::Replacement).and(global_index);
        let candidates = bad_rows::candidates(own_source, self.plan.source_count(), hash);
        for source in candidates.skip(bad_rows.len()) {
            // A replacement gets a new window and crop, so that it does not repeat its row's own
            // clip.
            let salt = if bad_rows.is_empty() { 0 } else { global_index + 1 };
            let seeds = ClipSeeds {
                clip,
                window: self.hash(Purpose::Window).and(source).and(clip).and(salt),
                crop: self.hash(Purpose::Crop).and(source).and(clip).and(salt),
            };
            let (row, given_frames) = self.row_and_frames(source);
            match self.fetch_row(row, given_frames, seeds) {
                Ok((clips, entries)) => {
                    return Ok(ClipSample {
                        row,
                        clips,
                        entries,
                        bad_rows,
                        local_index,
                        source,
                        seeds,
                    });
                }
                Err(error) => bad_rows.push(self.skip_or_raise(row, error)?),
            }
        }
        Err(bad_rows::no_candidate_left(&bad_rows))
    }

    /// A source's row, and its frames if it is a given pair.
    fn row_and_frames(&self, source: usize) -> (usize, Option<&[usize]>) {
        match &self.plan.options.pairs {
            Some(pairs) => (pairs[source].0, Some(pairs[source].1.as_slice())),
            None => (source, None),
        }
    }

    fn fetch_row(
        &self,
        row: usize,
        given_frames: Option<&[usize]>,
        seeds: ClipSeeds,
    ) -> Result<(Vec<CameraClip>, Vec<ColumnEntry>)> {
        let plan = &*self.plan;
        let cameras = RowCameras { plan, videos: &self.videos, row, earlier: &[] };
        let clips = cameras.fetch_clips(given_frames, seeds)?;

        let mut entries = Vec::with_capacity(plan.extra_columns.len());
        for column in &plan.extra_columns {
            let locate = |error| plan.dataset.locate_error(error, row, &column.name);
            entries.push(column.read(&plan.dataset, row).map_err(locate)?);
        }
        Ok((clips, entries))
    }

    /// Decodes each camera's clip into its part, or into a buffer of its own if `parts` is empty.
    ///
    /// If the row turns out to be bad, this thread fetches its replacement too.
    pub(super) fn decode(
        &self,
        mut sample: ClipSample,
        engine: &mut DecodeEngine,
        parts: &mut [FrameBuffer],
    ) -> Result<ClipSample> {
        while let Err(error) = self.decode_row(&mut sample, engine, parts) {
            sample.bad_rows.push(self.skip_or_raise(sample.row, error)?);
            sample = self.fetch_after(sample.local_index, sample.bad_rows)?;
        }
        Ok(sample)
    }

    /// Samples the row again whenever decoding rebuilds an index, so at most once for each camera.
    fn decode_row(
        &self,
        sample: &mut ClipSample,
        engine: &mut DecodeEngine,
        parts: &mut [FrameBuffer],
    ) -> Result<()> {
        loop {
            match self.decode_clips(sample, engine, parts) {
                Err(error) if !error.is_about_the_data() => return Err(error),
                outcome if !sample.clips.iter().any(CameraClip::is_outdated) => return outcome,
                _ => {}
            }
            let (row, given_frames) = self.row_and_frames(sample.source);
            let cameras =
                RowCameras { plan: &self.plan, videos: &self.videos, row, earlier: &sample.clips };
            sample.clips = cameras.fetch_clips(given_frames, sample.seeds)?;
        }
    }

    fn decode_clips(
        &self,
        sample: &mut ClipSample,
        engine: &mut DecodeEngine,
        parts: &mut [FrameBuffer],
    ) -> Result<()> {
        let plan = &*self.plan;
        for (camera, clip) in sample.clips.iter_mut().enumerate() {
            let column = &plan.video_columns[camera];
            let part = parts.get_mut(camera);
            decode::decode_clip(plan.settings(), clip, sample.seeds.crop, engine, part)
                .map_err(|error| plan.dataset.locate_error(error, sample.row, column))?;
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

    fn hash(&self, purpose: Purpose) -> SeedHash {
        SeedHash::new(self.plan.settings().seed, self.epoch, purpose)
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
        let reader = SampleReader::new(&Arc::new(LoaderPlan::new(&dataset, &options).unwrap()), 0);
        assert!(reader.skip_or_raise(3, Error::corrupt("cut short")).is_ok());

        let bug = catch_bug::<()>(|| panic!("off by one")).unwrap_err();
        let raised = reader.skip_or_raise(3, dataset.locate_error(bug, 3, "video"));
        assert_eq!(raised.err().map(|error| error.kind()), Some(ErrorKind::Internal));
    }
}
