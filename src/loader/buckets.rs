//! Which of a loader's buckets each row belongs to.
//!
//! Every rank must know every row's bucket before an epoch begins, so the rows are measured when
//! the loader is made. A row goes to the nearest of the buckets whose frames it can fill. The aspect
//! ratio comes first, since a poor fit loses a part of the picture. Then the most frames win, and
//! then the nearest area.

use super::plan::LoaderPlan;
use super::settings::{ClipBucket, Settings};
use crate::base::mix;
use crate::media::Size;

/// Aspect ratios within this factor of the nearest count as equally near. Sizes are rounded to
/// multiples of 16 or 32, so the buckets for one aspect ratio differ by a few per cent.
const SAME_ASPECT: f64 = 1.05;

#[derive(Debug)]
pub(super) struct RowBuckets {
    of_row: Vec<u16>,
    /// The number of rows in each bucket.
    pub(super) row_counts: Vec<usize>,
}

impl RowBuckets {
    /// `nearest` has each row's bucket, or `None` for a bad row.
    pub(super) fn new(plan: &LoaderPlan, nearest: Vec<Option<u16>>) -> Self {
        let settings = plan.settings();
        let mut row_counts = vec![0; settings.buckets.len()];
        for bucket in nearest.iter().flatten() {
            row_counts[usize::from(*bucket)] += 1;
        }

        // A bad row will be replaced by another of its bucket, so it goes where there are most.
        let fullest = (0..row_counts.len()).max_by_key(|bucket| row_counts[*bucket]).unwrap_or(0);
        row_counts[fullest] += nearest.iter().filter(|bucket| bucket.is_none()).count();
        let of_row = nearest.into_iter().map(|bucket| bucket.unwrap_or(fullest as u16)).collect();
        let buckets = Self { of_row, row_counts };
        if settings.drop_last && plan.weights.is_none() {
            buckets.warn_of_unfilled(plan);
        }
        buckets
    }

    pub(super) fn of_row(&self, row: usize) -> usize {
        self.of_row[row].into()
    }

    /// Saved states hold this hash, so it must not change.
    pub(super) fn hash(&self) -> u64 {
        self.of_row.iter().fold(0, |hash, bucket| mix(hash ^ (u64::from(*bucket) + 1)))
    }

    fn warn_of_unfilled(&self, plan: &LoaderPlan) {
        let settings = plan.settings();
        for (index, (bucket, rows)) in settings.buckets.iter().zip(&self.row_counts).enumerate() {
            let clips = rows * settings.clips_per_video;
            let batch_size = plan.shape(index).batch_size;
            if (1..batch_size).contains(&clips) {
                tracing::warn!(
                    "the bucket {bucket} has only {clips} of the {batch_size} clips of a batch, so \
                     drop_last leaves its rows out of every epoch"
                );
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct RowShape {
    pub(super) frames: usize,
    /// In seconds.
    pub(super) duration: f64,
    pub(super) size: Size,
}

impl RowShape {
    pub(super) fn nearest_bucket(&self, settings: &Settings) -> usize {
        let buckets = &settings.buckets;
        // A row that fills no bucket is padded to the shortest.
        let fewest = buckets.iter().map(|bucket| bucket.frames).min().unwrap_or(1);
        let longest = self.longest_clip(settings).max(fewest);
        let mut nearest = Vec::from_iter(0..buckets.len());
        nearest.retain(|index| buckets[*index].frames <= longest);

        let mut keep_nearest = |slack: f64, distance: &dyn Fn(&ClipBucket) -> f64| {
            let least =
                nearest.iter().map(|index| distance(&buckets[*index])).fold(f64::MAX, f64::min);
            nearest.retain(|index| distance(&buckets[*index]) <= least * slack);
        };
        let aspect =
            |bucket: &ClipBucket| factor(aspect_ratio(bucket.size), aspect_ratio(self.size));
        keep_nearest(SAME_ASPECT, &aspect);
        keep_nearest(1.0, &|bucket| factor(bucket.frames as f64, longest as f64));
        keep_nearest(1.0, &|bucket| factor(bucket.size.pixels() as f64, self.size.pixels() as f64));
        keep_nearest(1.0, &aspect);
        nearest[0]
    }

    /// The most frames that a clip of this row has with no padding.
    fn longest_clip(&self, settings: &Settings) -> usize {
        match (settings.stride, settings.frame_rate) {
            (Some(stride), _) => self.frames.div_ceil(stride),
            // The margin keeps a whole number of frames from being rounded up.
            (_, Some(rate)) => (self.duration * rate - 1e-3).ceil() as usize,
            (None, None) => self.frames / settings.clips_per_video,
        }
    }
}

fn aspect_ratio(size: Size) -> f64 {
    f64::from(size.width) / f64::from(size.height)
}

/// How many times the larger is the smaller. Unlike a logarithm, it is the same on every machine.
fn factor(a: f64, b: f64) -> f64 {
    a.max(b) / a.min(b)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nearest(buckets: &[(usize, u32, u32)], (frames, height, width): (usize, u32, u32)) -> usize {
        let mut settings = Settings { stride: Some(1), ..Settings::default() };
        for &(frames, height, width) in buckets {
            settings.buckets.push(ClipBucket::new(frames, Size { width, height }));
        }
        RowShape { frames, duration: 1.0, size: Size { width, height } }.nearest_bucket(&settings)
    }

    #[test]
    fn a_row_goes_to_the_nearest_bucket_that_it_fills() {
        let buckets =
            [(49, 480, 832), (17, 720, 1280), (17, 256, 448), (17, 448, 256), (1, 512, 512)];
        for (index, bucket) in buckets.iter().enumerate() {
            assert_eq!(nearest(&buckets, *bucket), index);
        }
        assert_eq!(nearest(&buckets, (300, 720, 1280)), 0);
        assert_eq!(nearest(&buckets, (48, 1080, 1920)), 1);
        assert_eq!(nearest(&buckets, (48, 180, 320)), 2);
        assert_eq!(nearest(&buckets, (300, 1920, 1080)), 3);
        assert_eq!(nearest(&buckets, (16, 720, 1280)), 4);
        assert_eq!(nearest(&buckets[..4], (3, 640, 360)), 3);
    }
}
