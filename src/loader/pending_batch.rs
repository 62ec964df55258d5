//! A batch while its samples are decoded.
//!
//! If the loader has a size, each camera gets one block of memory for all its clips. The block is
//! split into a part for each clip, so that a decoder thread can take its part away and write it
//! with no lock held. The parts come back with the decoded samples, and are joined without a copy.
//! If clips are not stacked, there are no blocks, and each clip's part is made when it is decoded.

use std::mem;

use ndarray::Array2;

use super::batch::{Batch, BatchColumn, Clips};
use super::columns;
use super::data::{DecodedClip, DecodedSample};
use super::epoch::BadRow;
use super::pixels::ClipPixels;
use super::plan::LoaderPlan;
use super::settings::Settings;
use super::sound::BatchAudio;
use crate::base::Result;
use crate::media::FrameBuffer;
use crate::video::{ClipLayout, OutputSpec};

/// A batch that is being decoded.
pub(super) struct PendingBatch {
    bucket: usize,
    /// For each clip, its part of each camera's block, until a decoder takes them.
    parts: Result<Vec<Vec<ClipPixels>>>,
    /// For each clip, what came of decoding it.
    outcomes: Vec<Option<Result<DecodedSample>>>,
}

pub(super) struct FinishedBatch {
    pub(super) batch: Batch,
    /// For each clip, the rows that failed before the one that it came from.
    pub(super) bad_rows: Vec<Vec<BadRow>>,
}

impl PendingBatch {
    pub(super) fn new(plan: &LoaderPlan, bucket: usize, clip_count: usize) -> Self {
        let outcomes = (0..clip_count).map(|_| None).collect();
        Self { bucket, parts: allocate_parts(plan, bucket, clip_count), outcomes }
    }

    /// A clip's part of each block. If the batch got no memory, every clip fails with that error.
    pub(super) fn take_parts(&mut self, clip: usize) -> Result<Vec<ClipPixels>> {
        match &mut self.parts {
            Ok(parts) => Ok(mem::take(&mut parts[clip])),
            Err(error) => Err(error.clone()),
        }
    }

    pub(super) fn put(&mut self, clip: usize, outcome: Result<DecodedSample>) {
        self.outcomes[clip] = Some(outcome);
    }

    /// Whether every clip is decoded, or every clip before a failed one.
    ///
    /// Waiting for the earlier clips makes the batch's error the same whichever thread is faster.
    pub(super) fn is_ready(&self) -> bool {
        for outcome in &self.outcomes {
            match outcome {
                Some(Ok(_)) => {}
                Some(Err(_)) => return true,
                None => return false,
            }
        }
        true
    }

    /// The batch, or the error of its first failed clip. It must be [ready](Self::is_ready).
    pub(super) fn finish(self, plan: &LoaderPlan) -> Result<FinishedBatch> {
        let mut decoded = self.outcomes.into_iter().flatten().collect::<Result<Vec<_>>>()?;
        let mut cameras = Vec::new();
        for (camera, settings) in plan.cameras(self.bucket).iter().enumerate() {
            cameras.push(collate_camera(settings, camera, &mut decoded));
        }
        let sounds = Vec::from_iter(decoded.iter_mut().filter_map(|sample| sample.sound.take()));
        let mut audio = None;
        if !sounds.is_empty() {
            audio = Some(BatchAudio::collate(&sounds, plan.data.limits())?);
        }
        let columns = collate_columns(plan, &mut decoded)?;
        let rows = decoded.iter().map(|decoded| decoded.row).collect();
        let bad_rows = decoded.into_iter().map(|decoded| decoded.bad_rows).collect();
        Ok(FinishedBatch { batch: Batch { rows, cameras, audio, columns }, bad_rows })
    }
}

fn allocate_parts(
    plan: &LoaderPlan,
    bucket: usize,
    clip_count: usize,
) -> Result<Vec<Vec<ClipPixels>>> {
    let mut parts: Vec<_> = (0..clip_count).map(|_| Vec::new()).collect();
    for settings in plan.cameras(bucket) {
        let frames = settings.frames * clip_count;
        let buffers = match settings.stacked_spec() {
            Some(spec) => FrameBuffer::new(plan.block_bytes(&spec, frames)?)?.split(clip_count),
            None => (0..clip_count).map(|_| FrameBuffer::default()).collect(),
        };
        for (clip, buffer) in buffers.into_iter().enumerate() {
            parts[clip].push(ClipPixels::new(buffer));
        }
    }
    Ok(parts)
}

/// Takes one camera's pixels out of the samples.
fn collate_camera(settings: &Settings, camera: usize, decoded: &mut [DecodedSample]) -> Clips {
    let mut clips: Vec<&mut DecodedClip> = Vec::new();
    let mut row_ends = Vec::with_capacity(decoded.len());
    for sample in decoded {
        if settings.has_lists {
            clips.extend(&mut sample.clips);
        } else {
            clips.extend(sample.clips.get_mut(camera));
        }
        row_ends.push(clips.len());
    }

    let stacked_spec = settings.stacked_spec();
    let mut blocks = Vec::new();
    if let Some(spec) = &stacked_spec {
        let shape = block_shape(clips.len(), settings.frames, spec);
        let parts = clips.iter_mut().map(|clip| mem::take(&mut clip.pixels.buffer));
        blocks.push((FrameBuffer::join(parts), shape));
    } else {
        for DecodedClip { pixels, frames, .. } in clips.iter_mut() {
            let spec = settings.whole_frames(pixels.framing.size);
            blocks.push((mem::take(&mut pixels.buffer), block_shape(1, frames.len(), &spec)));
        }
    }

    let longest = clips.iter().map(|clip| clip.frames.len()).max().unwrap_or(0);
    let shape = (clips.len(), longest);
    let framing = |clip: usize| &clips[clip].pixels.framing;
    Clips {
        column: settings.cameras[0].column_name().to_owned(),
        format: settings.pixel_format,
        float_type: settings.float_type(),
        blocks,
        is_stacked: stacked_spec.is_some(),
        has_lists: settings.has_lists,
        row_ends,
        frame_indices: Array2::from_shape_fn(shape, |(clip, frame)| {
            or_last(&clips[clip].frames, frame)
        }),
        timestamps: Array2::from_shape_fn(shape, |(clip, frame)| {
            or_last(&clips[clip].timestamps, frame)
        }),
        mask: Array2::from_shape_fn(shape, |(clip, frame)| {
            clips[clip].mask.get(frame) == Some(&true)
        }),
        crops: Array2::from_shape_fn((shape.0, 4), |(clip, side)| framing(clip).region[side]),
        flips: (0..shape.0).map(|clip| framing(clip).flip).collect(),
    }
}

fn or_last<T: Copy>(values: &[T], index: usize) -> T {
    values[index.min(values.len() - 1)]
}

fn block_shape(clips: usize, frames: usize, spec: &OutputSpec) -> [usize; 5] {
    let (height, width) = (spec.size.height as usize, spec.size.width as usize);
    let channels = spec.format.channels();
    match spec.layout {
        ClipLayout::Nthwc => [clips, frames, height, width, channels],
        ClipLayout::Ntchw => [clips, frames, channels, height, width],
        ClipLayout::Ncthw => [clips, channels, frames, height, width],
    }
}

/// Takes the entries of the other columns out of the samples.
fn collate_columns(
    plan: &LoaderPlan,
    decoded: &mut [DecodedSample],
) -> Result<Vec<(String, BatchColumn)>> {
    let names = plan.data.column_names();
    let mut entries_by_column: Vec<_> =
        names.iter().map(|_| Vec::with_capacity(decoded.len())).collect();
    for sample in decoded {
        for (column, entry) in sample.entries.drain(..).enumerate() {
            entries_by_column[column].push(entry);
        }
    }
    let mut columns = Vec::new();
    for (name, entries) in names.into_iter().zip(entries_by_column) {
        columns.push((name, columns::collate(entries)?));
    }
    Ok(columns)
}
