//! Samples of one row that share a pass of the decoder.
//!
//! The shared pass has readers of its own, which fetch and decode the frames of all the samples at
//! once. If it meets anything odd in the video, such as damage or a wrong index, each sample is
//! decoded alone instead, by its own untouched readers. So sharing never changes a sample, nor which
//! samples fail.

use std::ops::Range;

use super::crop::output_spec;
use super::decode::{ClipPixels, WantedClip, decode_clips};
use super::open_videos::OpenVideo;
use super::{ClipSample, DecodedSample, SampleReader};
use crate::base::{Error, Result};
use crate::video::DecodeEngine;

/// Fetched samples that one thread decodes.
pub(in crate::loader) struct SampleGroup {
    /// Each sample's position among the indices that were asked for, in order.
    pub(in crate::loader) positions: Vec<usize>,
    /// The error is that of the first sample, and ends the pass before the others are due.
    pub(in crate::loader) samples: Result<FetchedSamples>,
    /// Whether a sample takes more memory than the loader had to assume.
    pub(in crate::loader) is_large: bool,
}

impl SampleGroup {
    pub(in crate::loader) fn failed(positions: Range<usize>, error: Error) -> Self {
        Self { positions: positions.collect(), samples: Err(error), is_large: false }
    }
}

pub(in crate::loader) struct FetchedSamples {
    samples: Vec<ClipSample>,
    /// The shared pass's reader of each camera, or none if the samples are decoded alone.
    shared: Vec<OpenVideo>,
}

impl SampleReader {
    /// Opens and fetches all that some samples of one row need, but decodes none of their frames.
    ///
    /// They come as one group, unless rows were replaced or the clips are too large.
    pub(in crate::loader) fn fetch_groups(&self, local_indices: &[usize]) -> Vec<SampleGroup> {
        let mut groups = Vec::new();
        let mut members: Vec<ClipSample> = Vec::new();
        let mut positions = Vec::new();
        for (position, &local_index) in local_indices.iter().enumerate() {
            let sample = self.sample_after(local_index, Vec::new(), members.last());
            if let Some(last) = members.last()
                && !matches!(&sample, Ok(sample) if self.can_share(last, sample))
            {
                groups.push(self.fetch_group(positions.split_off(0), members.split_off(0)));
            }
            match sample {
                Ok(sample) => members.push(sample),
                Err(error) => {
                    groups.push(SampleGroup::failed(position..local_indices.len(), error));
                    return groups;
                }
            }
            positions.push(position);
        }
        groups.push(self.fetch_group(positions, members));
        groups
    }

    fn can_share(&self, a: &ClipSample, b: &ClipSample) -> bool {
        let are_crops_of_one_clip = a.place.global_index == b.place.global_index;
        // A row that replaces a bad one may serve two buckets.
        a.row == b.row && a.place.bucket == b.place.bucket && (are_crops_of_one_clip || !self.is_large(a))
    }

    fn is_large(&self, sample: &ClipSample) -> bool {
        let settings = self.plan.shape(sample.place.bucket);
        if settings.size.is_some() {
            return false;
        }
        let mut bytes = 0_u64;
        for clip in &sample.clips {
            // Decoding reports a video whose size cannot be told.
            let Ok(source) = clip.video.source_size() else { return true };
            let spec = output_spec(settings, source, sample.seeds, 0);
            bytes = bytes.saturating_add(spec.frame_bytes().saturating_mul(settings.frames as u64));
        }
        bytes > self.plan.budget.sample_bytes
    }

    fn fetch_group(&self, positions: Vec<usize>, mut samples: Vec<ClipSample>) -> SampleGroup {
        let is_large = self.is_large(&samples[0]);
        let shared = self.preload(&mut samples);
        let samples = shared.map(|shared| FetchedSamples { samples, shared });
        SampleGroup { positions, samples, is_large }
    }

    /// Fetches the samples' packets, into the readers of a shared pass if there are several.
    fn preload(&self, samples: &mut [ClipSample]) -> Result<Vec<OpenVideo>> {
        let mut shared = Vec::new();
        for (camera, column) in self.plan.video_columns.iter().enumerate() {
            let clips = samples.iter().map(|sample| &sample.clips[camera]);
            let frames: Vec<usize> = clips.flat_map(|clip| &clip.frames).copied().collect();
            let outcome = match samples {
                [only] => only.clips[camera].preload(),
                // A gap in a cached copy must fail this, and not send all the clips to the source.
                _ => shared
                    .push_mut(samples[0].clips[camera].video.duplicate())
                    .reader
                    .preload(&frames),
            };
            match outcome {
                Ok(()) => {}
                // Decoding alone meets the fault again, in just those samples that it touches.
                Err(error) if error.is_about_the_data() => return Ok(Vec::new()),
                Err(error) => {
                    return Err(self.plan.dataset.locate_error(error, samples[0].row, column));
                }
            }
        }
        Ok(shared)
    }

    /// Decodes each sample into its pixels. After an error, the later samples are left out.
    pub(in crate::loader) fn decode_group(
        &self,
        fetched: FetchedSamples,
        pixels: Vec<Vec<ClipPixels>>,
        engine: &mut DecodeEngine,
    ) -> Vec<Result<DecodedSample>> {
        let FetchedSamples { samples, shared } = fetched;
        let mut members = Vec::with_capacity(samples.len());
        for (sample, pixels) in samples.into_iter().zip(pixels) {
            members.push(DecodedSample { sample, pixels });
        }
        match self.decode_together(shared, &mut members, engine) {
            Ok(true) => {
                let (row, count) = (members[0].sample.row, members.len());
                tracing::debug!("row {row}: {count} clips came from one pass of the decoder");
                return members.into_iter().map(Ok).collect();
            }
            Ok(false) => {}
            Err(error) => return vec![Err(error)],
        }
        let mut outcomes = Vec::with_capacity(members.len());
        for member in members {
            if outcomes.push_mut(self.decode_alone(member, engine)).is_err() {
                break;
            }
        }
        outcomes
    }

    /// Returns false if the samples have to be decoded alone.
    fn decode_together(
        &self,
        shared: Vec<OpenVideo>,
        members: &mut [DecodedSample],
        engine: &mut DecodeEngine,
    ) -> Result<bool> {
        if shared.is_empty() {
            return Ok(false);
        }
        let settings = self.plan.shape(members[0].sample.place.bucket);
        for (camera, mut video) in shared.into_iter().enumerate() {
            let first = &members[0].sample;
            let (row, had_final_index) = (first.row, first.clips[camera].has_final_index);
            let mut wanted = Vec::with_capacity(members.len());
            for DecodedSample { sample, pixels } in members.iter_mut() {
                wanted.push(WantedClip {
                    frames: &sample.clips[camera].frames,
                    seeds: sample.seeds,
                    view: sample.place.view,
                    pixels: &mut pixels[camera],
                });
            }
            match decode_clips(settings, &mut video, &mut wanted, engine) {
                Ok(()) if video.reader.is_indexed_by_decoding() == had_final_index => {}
                Err(error) if !error.is_about_the_data() => {
                    let column = &self.plan.video_columns[camera];
                    return Err(self.plan.dataset.locate_error(error, row, column));
                }
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}
