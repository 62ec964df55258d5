//! Samples of one row that share a pass of the decoder.
//!
//! The shared pass has readers of its own, which fetch and decode the frames of all the samples at
//! once. If it meets anything odd in the video, such as damage or a wrong index, each sample is
//! decoded alone instead, by its own untouched readers. So sharing never changes a sample, nor which
//! samples fail.

use std::sync::Arc;

use super::decode::{WantedClip, clip_spec, decode_clips};
use super::open_videos::OpenVideo;
use super::sampler::{ClipSample, ClipSampler};
use crate::base::Result;
use crate::loader::data::{DecodeGroup, DecodedSample, SampleGroup, Sampler};
use crate::loader::pixels::ClipPixels;
use crate::video::DecodeEngine;

impl Sampler for ClipSampler {
    /// The samples come as one group, unless rows were replaced or the clips are too large.
    fn fetch_groups(self: Arc<Self>, local_indices: &[usize]) -> Vec<SampleGroup> {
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
}

impl ClipSampler {
    fn can_share(&self, first: &ClipSample, second: &ClipSample) -> bool {
        let (a, b) = (first.choice, second.choice);
        let are_crops_of_one_clip = a.place.global_index == b.place.global_index;
        // A row that replaces a bad one may serve two buckets.
        a.row == b.row
            && a.place.bucket == b.place.bucket
            && (are_crops_of_one_clip || !self.is_large(first))
    }

    fn is_large(&self, sample: &ClipSample) -> bool {
        let settings = self.settings(sample.choice);
        if settings.stacked_spec().is_some() {
            return false;
        }
        let mut bytes = 0_u64;
        for clip in &sample.clips {
            // Decoding reports a video whose size cannot be told.
            let Ok(source) = clip.video.source_size() else { return true };
            let frames = clip.frames.len();
            let spec = clip_spec(settings, source, sample.choice, frames);
            bytes = bytes.saturating_add(spec.frame_bytes().saturating_mul(frames as u64));
        }
        bytes > self.epoch.plan.budget.sample_bytes
    }

    fn fetch_group(
        self: &Arc<Self>,
        positions: Vec<usize>,
        mut samples: Vec<ClipSample>,
    ) -> SampleGroup {
        let is_large = self.is_large(&samples[0]);
        let sampler = self.clone();
        let decode = self.preload(&mut samples).map(|shared| -> DecodeGroup {
            Box::new(move |pixels, engines| sampler.decode_group(samples, shared, pixels, engines))
        });
        SampleGroup { positions, decode, is_large }
    }

    /// Fetches the samples' packets. If there are several, it gives a shared reader of each video.
    fn preload(&self, samples: &mut [ClipSample]) -> Result<Vec<OpenVideo>> {
        let mut shared = Vec::new();
        for video in 0..samples[0].clips.len() {
            let clips = samples.iter().map(|sample| &sample.clips[video]);
            let frames: Vec<usize> = clips.flat_map(|clip| &clip.frames).copied().collect();
            let outcome = match samples {
                [only] => only.clips[video].preload(),
                // A gap in a cached copy must fail this, and not send all the clips to the source.
                _ => shared.push_mut(samples[0].clips[video].video.clone()).reader.preload(&frames),
            };
            match outcome {
                Ok(()) => {}
                // Decoding alone meets the fault again, in just those samples that it touches.
                Err(error) if error.is_about_the_data() => return Ok(Vec::new()),
                Err(error) => {
                    return Err(self.data.locate_error(error, samples[0].choice.row, video));
                }
            }
        }
        Ok(shared)
    }

    fn decode_group(
        &self,
        samples: Vec<ClipSample>,
        shared: Vec<OpenVideo>,
        mut pixels: Vec<Vec<ClipPixels>>,
        engines: &mut [DecodeEngine],
    ) -> Vec<Result<DecodedSample>> {
        for (sample, pixels) in samples.iter().zip(&mut pixels) {
            sample.fit_pixels(pixels);
        }
        let is_decoded = match self.decode_together(&samples, shared, &mut pixels, engines) {
            Ok(is_decoded) => is_decoded,
            Err(error) => return vec![Err(error)],
        };
        if is_decoded {
            let (row, count) = (samples[0].choice.row, samples.len());
            tracing::debug!("row {row}: {count} clips came from one pass of the decoder");
        }
        let mut outcomes = Vec::with_capacity(samples.len());
        for (sample, pixels) in samples.into_iter().zip(pixels) {
            if is_decoded {
                outcomes.push(Ok(sample.finish(pixels)));
            } else if outcomes.push_mut(self.decode_alone(sample, pixels, engines)).is_err() {
                break;
            }
        }
        outcomes
    }

    /// Returns false if the samples have to be decoded alone.
    fn decode_together(
        &self,
        samples: &[ClipSample],
        shared: Vec<OpenVideo>,
        pixels: &mut [Vec<ClipPixels>],
        engines: &mut [DecodeEngine],
    ) -> Result<bool> {
        if shared.is_empty() {
            return Ok(false);
        }
        let first = &samples[0];
        for (number, mut video) in shared.into_iter().enumerate() {
            let mut wanted = Vec::with_capacity(samples.len());
            for (sample, pixels) in samples.iter().zip(pixels.iter_mut()) {
                let (frames, pixels) = (&sample.clips[number].frames, &mut pixels[number]);
                wanted.push(WantedClip { frames, choice: sample.choice, pixels });
            }
            let had_final_index = first.clips[number].has_final_index;
            let engine = &mut engines[self.data.camera_of(number)];
            match decode_clips(self.settings(first.choice), &mut video, &mut wanted, engine) {
                Ok(()) if video.reader.is_indexed_by_decoding() == had_final_index => {}
                Err(error) if !error.is_about_the_data() => {
                    return Err(self.data.locate_error(error, first.choice.row, number));
                }
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}
