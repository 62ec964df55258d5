//! A batch's memory while its clips are decoded, and the batch that they then make.

use ndarray::Array2;

use super::batch::{Batch, Clips};
use super::plan::LoaderPlan;
use super::sample::ClipSample;
use crate::base::{Error, Limit, Result};
use crate::media::FrameBuffer;
use crate::video::OutputSpec;

/// For each clip of a batch, the rows that failed in its place.
pub(super) type Replaced = Vec<Vec<(usize, Error)>>;

/// A batch that is being decoded.
pub(super) struct PendingBatch {
    /// For each clip, its part of each camera's block.
    pub(super) parts: Vec<Vec<FrameBuffer>>,
    pub(super) examples: Vec<Option<Result<ClipSample>>>,
}

impl PendingBatch {
    /// The layout of stacked frames, if the loader has a size.
    fn stacked_view(recipe: &LoaderPlan) -> Option<OutputSpec> {
        let settings = &recipe.options.settings;
        Some(OutputSpec {
            channels_first: settings.channels_first,
            ..OutputSpec::whole(settings.size?, settings.pixel_format)
        })
    }

    /// Without the memory for it, every clip of the batch has failed.
    pub(super) fn new(recipe: &LoaderPlan, len: usize) -> Self {
        let mut parts: Vec<Vec<FrameBuffer>> = (0..len).map(|_| Vec::new()).collect();
        let mut add_block = |view: OutputSpec| {
            let bytes =
                view.frame_bytes().saturating_mul((recipe.options.settings.frames * len) as u64);
            recipe.dataset.context().limits().check(
                Limit::BatchBytes,
                bytes,
                "the size of a batch",
            )?;
            parts
                .iter_mut()
                .zip(FrameBuffer::new(bytes as usize)?.split(len))
                .for_each(|(parts, part)| parts.push(part));
            Ok(())
        };
        let outcome: Result<()> = recipe
            .videos
            .iter()
            .filter_map(|_| Self::stacked_view(recipe))
            .try_for_each(&mut add_block);
        Self { parts, examples: (0..len).map(|_| outcome.clone().err().map(Err)).collect() }
    }

    pub(super) fn finish(self, recipe: &LoaderPlan) -> Result<(Batch, Replaced)> {
        let Self { parts, examples } = self;
        let LoaderPlan { options, videos, companions, .. } = recipe;
        let mut examples = examples.into_iter().flatten().collect::<Result<Vec<_>>>()?;
        let (len, frames) = (examples.len(), options.settings.frames);
        let shape = |clips: usize, view: OutputSpec| {
            let (height, width, channels) =
                (view.size.height as usize, view.size.width as usize, view.format.channels());
            if view.channels_first {
                [clips, frames, channels, height, width]
            } else {
                [clips, frames, height, width, channels]
            }
        };
        let mut parts: Vec<_> = parts.into_iter().map(Vec::into_iter).collect();
        let camera = |(camera, column): (usize, &String)| {
            let own = examples.iter_mut().filter_map(|example| example.clips[camera].own.take());
            let blocks = match Self::stacked_view(recipe) {
                Some(view) => vec![(
                    FrameBuffer::join(parts.iter_mut().filter_map(Iterator::next)),
                    shape(len, view),
                )],
                None => own.map(|(buffer, view)| (buffer, shape(1, view))).collect(),
            };
            let clip = |clip: usize| &examples[clip].clips[camera];
            Clips {
                column: column.clone(),
                format: options.settings.pixel_format,
                blocks,
                is_stacked: options.settings.size.is_some(),
                frame_indices: Array2::from_shape_fn((len, frames), |(at, frame)| {
                    clip(at).frames[frame]
                }),
                timestamps: Array2::from_shape_fn((len, frames), |(at, frame)| {
                    clip(at).timestamps[frame]
                }),
                mask: Array2::from_shape_fn((len, frames), |(at, frame)| frame < clip(at).real),
            }
        };
        let cameras = videos.iter().enumerate().map(camera).collect();
        let rows = examples.iter().map(|example| example.row).collect();
        let (mut entries, replaced): (Vec<_>, _) = examples
            .into_iter()
            .map(|example| (example.entries.into_iter(), example.failures))
            .unzip();
        let columns = companions.iter().map(|(name, companion)| {
            Ok((
                name.clone(),
                companion.collect(entries.iter_mut().filter_map(Iterator::next).collect())?,
            ))
        });
        Ok((Batch { rows, cameras, columns: columns.collect::<Result<_>>()? }, replaced))
    }
}
