//! The mistakes in a loader's options that show without a dataset.
//!
//! Options that contradict each other are refused. One that merely has no effect, such as the size
//! of a shuffle's window in a loader that does not shuffle, is not: recipes share their arguments.

use std::collections::HashSet;

use super::LoaderOptions;
use crate::base::{Error, Result};
use crate::loader::settings::{Placement, Remainder, Settings, Spread};
use crate::video::ClipLayout;

const MAX_BUCKETS: usize = 4096;

impl LoaderOptions {
    /// Refuses values that are out of range, and options that contradict each other.
    pub(in crate::loader) fn check(&self) -> Result<()> {
        self.check_buckets()?;
        for shape in self.settings.shapes() {
            self.check_counts(&shape)?;
        }
        self.check_audio()?;
        self.check_budgets()?;
        self.check_order()?;
        self.check_sampling()?;
        check_crop(&self.settings)?;
        check_pixels(&self.settings)?;
        if self.cache.is_none() && (self.cache_size.is_some() || self.cache_short_side.is_some()) {
            return Err(Error::invalid("cache_size and cache_short_side need a cache"));
        }
        if self.cache.is_some() && self.settings.window == Placement::Keyframe {
            return Err(Error::invalid(
                "a cache's copies have key frames of their own, so it takes no window at key frames",
            ));
        }
        let needs_video = self.cache.is_some() || self.pairs.is_some() || self.settings.views() > 1;
        if self.settings.cameras.is_empty() && needs_video {
            return Err(Error::invalid("cache, pairs and three crops need a video column"));
        }
        Ok(())
    }

    fn check_buckets(&self) -> Result<()> {
        let settings = &self.settings;
        let buckets = &settings.buckets;
        if buckets.is_empty() {
            return Ok(());
        }
        if buckets.len() > MAX_BUCKETS {
            return Err(Error::invalid(format!("there may be at most {MAX_BUCKETS} buckets")));
        }
        let default = Settings::default();
        let conflicts = [
            ("frames", settings.frames != default.frames),
            ("size", settings.size != default.size),
            ("short_side", settings.short_side.is_some()),
            ("three crops", settings.crop == Some(Placement::Three)),
            ("pairs", self.pairs.is_some()),
        ];
        if let Some((name, _)) = conflicts.iter().find(|(_, is_given)| *is_given) {
            return Err(Error::invalid(format!(
                "buckets give each clip's frames and size, so they take no {name}"
            )));
        }
        let mut shapes = HashSet::new();
        for bucket in buckets {
            if !shapes.insert((bucket.frames, bucket.size.width, bucket.size.height)) {
                return Err(Error::invalid(format!("the bucket {bucket} is given twice")));
            }
        }
        Ok(())
    }

    fn check_counts(&self, settings: &Settings) -> Result<()> {
        let counts = [
            ("frames", Some(settings.frames)),
            ("stride", settings.stride),
            ("clips_per_video", Some(settings.clips_per_video)),
            ("size", settings.size.map(|size| size.width.min(size.height) as usize)),
            ("short_side", settings.short_side.map(|side| side as usize)),
            ("short_side", settings.max_short_side.map(|side| side as usize)),
            ("cache_short_side", self.cache_short_side.map(|side| side as usize)),
            ("batch_size", Some(settings.batch_size)),
            ("shuffle_window", Some(settings.shuffle_window)),
            ("world_size", Some(settings.world_size)),
            ("threads", self.threads),
            ("fetchers", self.fetchers),
            ("prefetch", self.prefetch),
            ("open_videos", self.open_videos),
        ];
        for (name, count) in counts {
            // The upper bound keeps the product of two counts from overflowing.
            if let Some(count) = count
                && !(1..1 << 31).contains(&count)
            {
                return Err(Error::invalid(format!("{name} must be at least 1, and under 2^31")));
            }
        }
        Ok(())
    }

    fn check_order(&self) -> Result<()> {
        let settings = &self.settings;
        if settings.rank >= settings.world_size {
            return Err(Error::invalid("rank must be less than world_size"));
        }
        if settings.drop_last && settings.remainder == Remainder::Keep {
            return Err(Error::invalid("drop_last would lose rows that the remainder keeps"));
        }
        if self.weights.is_some() && self.pairs.is_some() {
            return Err(Error::invalid("give weights or pairs, not both"));
        }
        Ok(())
    }

    fn check_sampling(&self) -> Result<()> {
        let settings = &self.settings;
        if settings.stride.is_some() && settings.frame_rate.is_some() {
            return Err(Error::invalid("give stride or frame_rate, not both"));
        }
        if settings.frame_rate.is_some_and(|rate| !is_positive(rate)) {
            return Err(Error::invalid("frame_rate must be above 0"));
        }
        match settings.window {
            Placement::Three | Placement::Pad => {
                return Err(Error::invalid("window is random, center or keyframe"));
            }
            Placement::Keyframe if !settings.has_window() => {
                return Err(Error::invalid("a window at key frames needs stride or frame_rate"));
            }
            _ => {}
        }
        if settings.spread != Spread::Ends && (settings.has_window() || self.pairs.is_some()) {
            return Err(Error::invalid(
                "spread cannot be combined with stride, frame_rate or pairs",
            ));
        }
        if let Some(pairs) = &self.pairs {
            if settings.has_window() || settings.clips_per_video > 1 {
                return Err(Error::invalid(
                    "pairs cannot be combined with stride, frame_rate or clips_per_video",
                ));
            }
            if pairs.iter().any(|(_, frames)| frames.is_empty()) {
                return Err(Error::invalid("a pair has no frames"));
            }
        }
        Ok(())
    }
}

fn check_crop(settings: &Settings) -> Result<()> {
    if settings.crop == Some(Placement::Keyframe) {
        return Err(Error::invalid("crop is center, random, three, pad or a RandomResizedCrop"));
    }
    if (settings.crop.is_some() || settings.resized_crop.is_some()) && settings.size.is_none() {
        return Err(Error::invalid("a crop needs a size"));
    }
    if let Some(short_side) = settings.short_side {
        if settings.size.is_some_and(|size| short_side < size.width.min(size.height)) {
            return Err(Error::invalid("short_side is less than the size to crop"));
        }
        if settings.max_short_side.is_some_and(|high| high < short_side) {
            return Err(Error::invalid("a range of short_side gives its lower bound first"));
        }
        if settings.crop == Some(Placement::Pad) || settings.resized_crop.is_some() {
            return Err(Error::invalid(
                "padding and a RandomResizedCrop choose the scale, so they take no short_side",
            ));
        }
    }
    if let Some(crop) = settings.resized_crop {
        for (name, (low, high)) in [("scale", crop.scale), ("ratio", crop.ratio)] {
            if !(is_positive(low) && is_positive(high) && low <= high) {
                return Err(Error::invalid(format!(
                    "a crop's {name} is two numbers above 0, the lower first, not ({low}, {high})"
                )));
            }
        }
        if crop.scale.0 > 1.0 {
            return Err(Error::invalid("a crop's scale is a share of the picture, so at most 1"));
        }
    }
    Ok(())
}

fn check_pixels(settings: &Settings) -> Result<()> {
    if !(0.0..=1.0).contains(&settings.flip) {
        return Err(Error::invalid("flip is a probability, from 0 to 1"));
    }
    if settings.channels_first && settings.clip_layout() != ClipLayout::Ntchw {
        return Err(Error::invalid("channels_first means the layout NTCHW; give one of the two"));
    }
    let format = settings.pixel_format;
    for (name, values) in [("mean", &settings.mean), ("std", &settings.std)] {
        if let Some(values) = values
            && ![1, format.channels()].contains(&values.len())
        {
            return Err(Error::invalid(format!(
                "{name} has {} values; give one, or one for each channel of {format}",
                values.len()
            )));
        }
    }
    // Means on the scale 0 to 255 are a common mistake, and would train on nonsense in silence.
    if let Some(mean) = settings.mean.iter().flatten().find(|mean| !(-1.0..=1.0).contains(*mean)) {
        return Err(Error::invalid(format!("mean is on the scale 0 to 1, so it cannot be {mean}")));
    }
    if settings.std.iter().flatten().any(|std| !(*std > 0.0 && (*std as f32).is_normal())) {
        return Err(Error::invalid("std must be above 0"));
    }
    if let Some(std) = settings.std.iter().flatten().find(|std| **std > 10.0) {
        return Err(Error::invalid(format!("std is on the scale 0 to 1, so it cannot be {std}")));
    }
    Ok(())
}

fn is_positive(number: f64) -> bool {
    number > 0.0 && number.is_finite()
}
