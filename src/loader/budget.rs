//! How many samples a loader may hold at once.
//!
//! Clips that share a pass of the decoder are written straight into their batches, so all those
//! batches must exist at the same time. The bounds on that are worked out from the options alone,
//! since the order of [`Shuffle::Videos`] depends on them. A loader with no size has to assume one,
//! and clips that turn out larger share no pass.

use super::options::LoaderOptions;
use super::plan::BatchShape;
use super::settings::{Settings, Shuffle};
use crate::base::cores;
use crate::media::Size;

pub(super) const REMOTE_FETCHERS: usize = 16;
const DEFAULT_SHUFFLE_BYTES: u64 = 1 << 30;
/// The most that one thread decodes in one pass, in bytes and in samples.
const MAX_PASS_BYTES: u64 = 512 << 20;
const MAX_PASS_SAMPLES: usize = 240;
const ASSUMED_SIZE: Size = Size { width: 1280, height: 720 };

#[derive(Debug)]
pub(super) struct MemoryBudget {
    /// The size of one sample's pixels, over all cameras. With buckets, it is that of the largest.
    pub(super) sample_bytes: u64,
    /// The size of the largest batch.
    batch_bytes: u64,
    /// The fewest and the most clips that a full batch has.
    batch_sizes: (usize, usize),
    /// The clips in each block that [`Shuffle::Videos`] mixes.
    pub(super) mixed_clips: usize,
    /// The most samples that come from one pass of the decoder.
    pass_samples: usize,
}

/// How one pass over an epoch uses its budget.
#[derive(Clone, Copy)]
pub(super) struct Lookahead {
    pub(super) decoders: usize,
    /// The most samples that come from one pass of the decoder.
    pub(super) pass_samples: usize,
    /// How many batches ahead a pass of the decoder may begin.
    pub(super) batches: usize,
    /// The same for clips that are larger than was assumed.
    pub(super) batches_of_large_clips: usize,
}

impl MemoryBudget {
    /// `clips_per_row` is the most clips that one row has.
    pub(super) fn new(settings: &Settings, shapes: &[BatchShape], clips_per_row: usize) -> Self {
        // With no cameras a sample has no pixels, but it must divide the bounds.
        let (mut sample_bytes, mut batch_bytes, mut batch_sizes) = (1, 0, (usize::MAX, 1));
        for BatchShape { settings: shape, cameras } in shapes {
            let bytes = cameras.iter().map(assumed_clip_bytes).fold(0, u64::saturating_add);
            sample_bytes = bytes.max(sample_bytes);
            batch_bytes = bytes.saturating_mul(shape.batch_size as u64).max(batch_bytes);
            batch_sizes =
                (shape.batch_size.min(batch_sizes.0), shape.batch_size.max(batch_sizes.1));
        }
        let views = settings.views();
        let clips_in = |bytes: u64| (bytes / sample_bytes) as usize / views;

        // One block is handed out while the next is decoded.
        let block_bytes = settings.shuffle_bytes.unwrap_or(DEFAULT_SHUFFLE_BYTES) / 2;
        let mut mixed_clips = clips_in(block_bytes).clamp(1, settings.shuffle_window);
        if mixed_clips > settings.clips_per_video {
            mixed_clips -= mixed_clips % settings.clips_per_video;
        }
        let pass_clips = match settings.shuffle {
            _ if shapes[0].cameras.is_empty() => 1,
            Shuffle::Off => clips_in(MAX_PASS_BYTES).clamp(1, clips_per_row),
            Shuffle::Videos => mixed_clips.min(clips_per_row),
            Shuffle::Rows | Shuffle::Shards => 1,
        };
        let pass_samples = MAX_PASS_SAMPLES.min(pass_clips * views);
        Self { sample_bytes, batch_bytes, batch_sizes, mixed_clips, pass_samples }
    }

    /// For one of `workers` processes of a rank, which has `samples` to give.
    pub(super) fn lookahead(
        &self,
        options: &LoaderOptions,
        workers: usize,
        samples: usize,
    ) -> Lookahead {
        let settings = &options.settings;
        let views = settings.views();
        // The workers of one rank share its cores.
        let decoders = options.threads.unwrap_or(cores().div_ceil(workers)).min(samples.max(1));
        // A few long videos must still keep every thread busy.
        let fair_share = samples.div_ceil(decoders).next_multiple_of(views).max(views);
        let pass_samples = self.pass_samples.min(fair_share);

        let ahead = match settings.shuffle {
            Shuffle::Videos if pass_samples > views => self.mixed_clips * views / workers,
            _ => decoders * pass_samples,
        };
        // That is work for each decoder, and one batch more.
        let (smallest, largest) = self.batch_sizes;
        let batches_for = |samples: usize| {
            let batches = samples.div_ceil(largest).max((decoders * views).div_ceil(smallest));
            options.prefetch.unwrap_or(batches + 1)
        };
        Lookahead {
            decoders,
            pass_samples,
            batches: batches_for(ahead),
            batches_of_large_clips: batches_for(0),
        }
    }

    /// The most memory that a loader's batches take, with two that its caller holds.
    pub(super) fn bytes_in_use(&self, options: &LoaderOptions, samples: usize) -> usize {
        let settings = &options.settings;
        let lookahead = self.lookahead(options, 1, samples);
        // A pass that begins in the last batch ahead may reach to the end of its block.
        let reach = match settings.shuffle {
            Shuffle::Videos => self.mixed_clips * settings.views(),
            _ => lookahead.pass_samples,
        };
        let batches = (self.batch_bytes as usize).saturating_mul(lookahead.batches + 2);
        batches.saturating_add((self.sample_bytes as usize).saturating_mul(reach))
    }
}

fn assumed_clip_bytes(settings: &Settings) -> u64 {
    let size = match (settings.size, settings.max_short_side.or(settings.short_side)) {
        (Some(size), _) => size,
        (None, Some(side)) => Size { width: side.saturating_mul(5) / 2, height: side },
        (None, None) => ASSUMED_SIZE,
    };
    settings.whole_frames(size).frame_bytes().saturating_mul(settings.frames as u64)
}
