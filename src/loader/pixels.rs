//! Which part of each frame a clip shows, at which size, and whether it is mirrored.
//!
//! A crop of a fixed size is defined as if the picture were scaled first and then cut at whole
//! pixels. A random resized crop is cut at the source's whole pixels. Either is handed to the
//! converter in fractions of the picture, which crops and scales in one step.

use super::epoch::ClipSeeds;
use super::seed_hash::{Purpose, SeedHash};
use super::settings::{Placement, RandomResizedCrop, Settings};
use crate::media::{FrameBuffer, Size};
use crate::video::{Crop, OutputSpec, ScaledPicture};

/// How often a random resized crop is drawn before it falls back on a central one.
const CROP_ATTEMPTS: usize = 10;
/// The usual recipe draws random resized crops of 224 pixels from videos of 256.
const RESIZED_CROP_MARGIN: f64 = 256.0 / 224.0;

/// Where one camera's clip of one sample goes.
pub(super) struct ClipPixels {
    /// A part of a batch's block. If clips are not stacked, decoding makes a buffer that fits.
    pub(super) buffer: FrameBuffer,
    /// Decoding sets it.
    pub(super) framing: Framing,
}

impl ClipPixels {
    pub(super) fn new(buffer: FrameBuffer) -> Self {
        Self { buffer, framing: Framing::EMPTY }
    }
}

/// What a batch tells of a decoded clip.
#[derive(Clone, Copy)]
pub(super) struct Framing {
    pub(super) size: Size,
    /// Top, left, height and width in the source's pixels.
    pub(super) region: [f64; 4],
    pub(super) flip: bool,
}

impl Framing {
    const EMPTY: Self = Self { size: Size { width: 0, height: 0 }, region: [0.0; 4], flip: false };

    pub(super) fn new(spec: &OutputSpec, source: Size) -> Self {
        // A grid takes out the noise of the fractions, so that whole pixels stay whole.
        const GRID: f64 = 65536.0;
        let [width, height] = sides(source);
        let crop = spec.crop;
        let region =
            [crop.top * height, crop.left * width, crop.height * height, crop.width * width];
        let region = region.map(|pixels| (pixels * GRID).round() / GRID);
        Self { size: spec.size, region, flip: spec.flip }
    }
}

/// What a clip shows of a video whose frames have the size `source`. `view` is one of three crops.
pub(super) fn output_spec(
    settings: &Settings,
    source: Size,
    seeds: ClipSeeds,
    view: usize,
) -> OutputSpec {
    let short_side = draw_short_side(settings, seeds);
    let picture = ScaledPicture::new(source, short_side, settings.size);
    let size = settings.size.unwrap_or(picture.size());
    let mut spec = settings.whole_frames(size);
    spec.flip = seeds.hash(Purpose::Flip).fraction() < settings.flip;
    if let Some(crop) = settings.resized_crop {
        spec.crop = draw_resized_crop(crop, sides(source), seeds.hash(Purpose::ResizedCrop));
        spec.crop_first = true;
        return spec;
    }
    match settings.crop {
        None if short_side.is_none() || settings.size.is_none() => {}
        Some(Placement::Pad) => spec.inner = Some(to_size(fitted(sides(source), sides(size)))),
        Some(Placement::Random) => {
            let offsets = random_offsets(picture.spare(size), seeds.hash(Purpose::Crop));
            spec.crop = picture.cut(size, offsets);
        }
        Some(Placement::Three) => {
            let spare = picture.spare(size);
            let long_axis = usize::from(spare[1] > spare[0]);
            let mut offsets = spare.map(|spare| spare / 2);
            offsets[long_axis] = spare[long_axis] * view / 2;
            spec.crop = picture.cut(size, offsets);
            spec.anchor = Some(picture.center(size));
        }
        _ => spec.crop = picture.center(size),
    }
    spec
}

impl Settings {
    /// The size that the budgets leave for a clip of so many frames, if the loader has no size.
    pub(super) fn budgeted(&self, size: Size, frames: usize) -> Size {
        match self.sample_options() {
            Some(options) if self.size.is_none() => options.frame_size(size, frames),
            _ => size,
        }
    }

    /// How small a video can be made and still serve these settings. It is never enlarged.
    pub(super) fn needed_size(&self, source: Size) -> Size {
        let needed = match self.size {
            Some(size) if self.crop == Some(Placement::Pad) => {
                to_size(fitted(sides(source), sides(size)))
            }
            Some(size) if self.resized_crop.is_some() => {
                let with_margin = to_size(scaled(sides(size), RESIZED_CROP_MARGIN));
                ScaledPicture::new(source, None, Some(with_margin)).size()
            }
            size => {
                let short_side = self.max_short_side.or(self.short_side);
                self.budgeted(ScaledPicture::new(source, short_side, size).size(), self.frames)
            }
        };
        if needed.pixels() < source.pixels() { needed } else { source }
    }
}

/// A width and a height in pixels.
type Sides = [f64; 2];

fn sides(size: Size) -> Sides {
    [size.width.into(), size.height.into()]
}

fn to_size([width, height]: Sides) -> Size {
    Size { width: width as u32, height: height as u32 }
}

fn scaled(sides: Sides, scale: f64) -> Sides {
    sides.map(|side| (side * scale).round().max(1.0))
}

/// The largest sides of this aspect ratio that lie within the bounds.
fn fitted(sides: Sides, bounds: Sides) -> Sides {
    scaled(sides, (bounds[0] / sides[0]).min(bounds[1] / sides[1]))
}

fn draw_short_side(settings: &Settings, seeds: ClipSeeds) -> Option<u32> {
    let low = settings.short_side?;
    let choices = settings.max_short_side.unwrap_or(low) - low + 1;
    Some(low + seeds.hash(Purpose::ShortSide).below(choices as usize) as u32)
}

fn random_offsets(spare: [usize; 2], hash: SeedHash) -> [usize; 2] {
    [0, 1].map(|axis| hash.and(axis).below(spare[axis] + 1))
}

/// A part of a picture, with its left and top at `offsets`.
fn cut(picture: Sides, part: Sides, offsets: [usize; 2]) -> Crop {
    Crop {
        left: offsets[0] as f64 / picture[0],
        top: offsets[1] as f64 / picture[1],
        width: part[0] / picture[0],
        height: part[1] / picture[1],
    }
}

/// The Inception crop, distributed as torchvision's is: an even area, and an even log of the ratio.
fn draw_resized_crop(crop: RandomResizedCrop, source: Sides, hash: SeedHash) -> Crop {
    let between = |low: f64, high: f64, hash: SeedHash| low + (high - low) * hash.fraction();
    let spare_around = |part: Sides| [0, 1].map(|axis| (source[axis] - part[axis]) as usize);
    for attempt in 0..CROP_ATTEMPTS {
        let hash = hash.and(attempt);
        let area = source[0] * source[1] * between(crop.scale.0, crop.scale.1, hash.and(0));
        let ratio = between(crop.ratio.0.ln(), crop.ratio.1.ln(), hash.and(1)).exp();
        let part = [(area * ratio).sqrt().round(), (area / ratio).sqrt().round()];
        if (1.0..=source[0]).contains(&part[0]) && (1.0..=source[1]).contains(&part[1]) {
            return cut(source, part, random_offsets(spare_around(part), hash.and(2)));
        }
    }
    let nearest_ratio = [(source[0] / source[1]).clamp(crop.ratio.0, crop.ratio.1), 1.0];
    let part = fitted(nearest_ratio, source);
    cut(source, part, spare_around(part).map(|spare| spare / 2))
}
