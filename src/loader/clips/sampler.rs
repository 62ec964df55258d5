//! From an index in an epoch to its sample: one row's clip from each camera, and its other columns.
//!
//! Sampling does all that may wait for storage: it opens the row's videos, chooses the frames and
//! reads the sound and the other columns. Decoding then turns the packets into pixels. Either may find that the
//! row is bad, and the sample then starts again from another.

use std::sync::Arc;

use super::ClipData;
use super::cameras::{CameraClip, RowCameras};
use super::decode::{WantedClip, decode_clips};
use super::open_files::OpenFiles;
use super::open_videos::OpenVideos;
use crate::audio::AudioReader;
use crate::base::Result;
use crate::loader::columns::ColumnEntry;
use crate::loader::data::DecodedSample;
use crate::loader::epoch::{BadRow, Choice, Epoch};
use crate::loader::pixels::ClipPixels;
use crate::loader::settings::Settings;
use crate::loader::sound::ClipSound;
use crate::media::FrameBuffer;
use crate::video::DecodeEngine;

/// A sample that has yet to be decoded.
pub(super) struct ClipSample {
    pub(super) choice: Choice,
    /// One for each of the row's videos.
    pub(super) clips: Vec<CameraClip>,
    sound: Option<ClipSound>,
    /// One for each extra column.
    entries: Vec<ColumnEntry>,
    /// The rows that were tried for this index before.
    bad_rows: Vec<BadRow>,
}

impl ClipSample {
    /// Gives each clip a place for its pixels. Only ragged rows differ from one for each camera.
    pub(super) fn fit_pixels(&self, pixels: &mut Vec<ClipPixels>) {
        pixels.resize_with(self.clips.len(), || ClipPixels::new(FrameBuffer::default()));
    }

    pub(super) fn finish(self, pixels: Vec<ClipPixels>) -> DecodedSample {
        let Self { choice, clips, sound, entries, bad_rows } = self;
        let clips = clips.into_iter().zip(pixels).map(|(clip, pixels)| clip.finish(pixels));
        DecodedSample { row: choice.row, clips: clips.collect(), sound, entries, bad_rows }
    }
}

pub(super) struct ClipSampler {
    pub(super) data: Arc<ClipData>,
    pub(super) epoch: Arc<Epoch>,
    pub(super) videos: OpenVideos,
    /// For sound that has a column of its own.
    pub(super) sounds: OpenFiles<Option<AudioReader>>,
}

impl ClipSampler {
    pub(super) fn settings(&self, choice: Choice) -> &Settings {
        self.epoch.plan.shape(choice.place.bucket)
    }

    /// Samples the first candidate for an index that opens, after those that have already failed.
    ///
    /// If `neighbour` is of the same row and has not been decoded, its readers serve again.
    pub(super) fn sample_after(
        &self,
        local_index: usize,
        mut bad_rows: Vec<BadRow>,
        neighbour: Option<&ClipSample>,
    ) -> Result<ClipSample> {
        let (choice, sound, clips, entries) =
            self.epoch.first_good(local_index, &mut bad_rows, |choice| {
                let earlier = match neighbour {
                    Some(neighbour) if neighbour.choice.row == choice.row => {
                        neighbour.clips.as_slice()
                    }
                    _ => &[],
                };
                let clips = self.sample_clips(choice, earlier)?;
                Ok((
                    choice,
                    self.read_sound(choice, &clips)?,
                    clips,
                    self.read_columns(choice.row)?,
                ))
            })?;
        Ok(ClipSample { choice, clips, sound, entries, bad_rows })
    }

    fn sample_clips(&self, choice: Choice, earlier: &[CameraClip]) -> Result<Vec<CameraClip>> {
        let (row, given_frames) = self.epoch.order.row_and_frames(choice.seeds.source);
        let (data, settings) = (&*self.data, self.settings(choice));
        let cameras = RowCameras { data, settings, videos: &self.videos, row, earlier };
        cameras.sample_clips(given_frames, choice.seeds)
    }

    fn read_columns(&self, row: usize) -> Result<Vec<ColumnEntry>> {
        let ClipData { dataset, extra_columns, .. } = &*self.data;
        let mut entries = Vec::with_capacity(extra_columns.len());
        for column in extra_columns {
            let locate = |error| dataset.locate_error(error, row, &column.name);
            entries.push(column.read(dataset, row).map_err(locate)?);
        }
        Ok(entries)
    }

    /// Decodes a sample by its own readers. If its row is bad, this thread makes the replacement.
    pub(super) fn decode_alone(
        &self,
        mut sample: ClipSample,
        mut pixels: Vec<ClipPixels>,
        engines: &mut [DecodeEngine],
    ) -> Result<DecodedSample> {
        while let Err(error) = self.decode_row(&mut sample, engines, &mut pixels) {
            sample.bad_rows.push(self.epoch.skip_or_raise(sample.choice.row, error)?);
            sample = self.sample_after(sample.choice.local_index, sample.bad_rows, None)?;
            sample.fit_pixels(&mut pixels);
        }
        Ok(sample.finish(pixels))
    }

    /// Samples the row again whenever decoding rebuilds an index, so at most once for each video.
    fn decode_row(
        &self,
        sample: &mut ClipSample,
        engines: &mut [DecodeEngine],
        pixels: &mut [ClipPixels],
    ) -> Result<()> {
        loop {
            match self.decode_cameras(sample, engines, pixels) {
                Err(error) if !error.is_about_the_data() => return Err(error),
                outcome if !sample.clips.iter().any(CameraClip::is_outdated) => return outcome,
                _ => {}
            }
            sample.clips = self.sample_clips(sample.choice, &sample.clips)?;
            sample.sound = self.read_sound(sample.choice, &sample.clips)?;
        }
    }

    fn decode_cameras(
        &self,
        sample: &mut ClipSample,
        engines: &mut [DecodeEngine],
        pixels: &mut [ClipPixels],
    ) -> Result<()> {
        let choice = sample.choice;
        for (video, (clip, pixels)) in sample.clips.iter_mut().zip(pixels).enumerate() {
            let locate = |error| self.data.locate_error(error, choice.row, video);
            clip.preload().map_err(locate)?;
            let wanted = &mut [WantedClip { frames: &clip.frames, choice, pixels }];
            let engine = &mut engines[self.data.camera_of(video)];
            decode_clips(self.settings(choice), &mut clip.video, wanted, engine).map_err(locate)?;
        }
        Ok(())
    }
}
