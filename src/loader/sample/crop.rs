//! Which part of each frame a clip shows, and at which size.
//!
//! A crop is defined as if the picture were scaled first and then cut at whole pixels. It is handed
//! to the converter in fractions of the picture, which crops and scales in one step.

use crate::loader::order::SeedHash;
use crate::loader::settings::{Placement, Settings};
use crate::media::Size;
use crate::video::{ClipLayout, Crop, OutputSpec};

/// What a clip shows of a video whose frames have the size `source`.
pub(super) fn output_spec(settings: &Settings, source: Size, crop_hash: SeedHash) -> OutputSpec {
    let source = sides(source);
    let short_side_scale =
        settings.short_side.map(|side| f64::from(side) / source[0].min(source[1]));
    let (size, crop) = if let Some(size) = settings.stretched_size() {
        (size, Crop::WHOLE)
    } else if let Some(size) = settings.size {
        let wanted = sides(size);
        // The scaled picture must cover the crop, whatever the short side says.
        let covering_scale = (wanted[0] / source[0]).max(wanted[1] / source[1]);
        let picture = scaled(source, covering_scale.max(short_side_scale.unwrap_or(0.0)));
        (size, cut(picture, wanted, settings.crop.unwrap_or(Placement::Center), crop_hash))
    } else {
        let [width, height] = scaled(source, short_side_scale.unwrap_or(1.0));
        (Size { width: width as u32, height: height as u32 }, Crop::WHOLE)
    };
    let layout = if settings.channels_first { ClipLayout::Ntchw } else { ClipLayout::Nthwc };
    OutputSpec { crop, layout, ..OutputSpec::whole(size, settings.pixel_format) }
}

/// A width and a height in pixels.
type Sides = [f64; 2];

fn sides(size: Size) -> Sides {
    [size.width.into(), size.height.into()]
}

fn scaled(sides: Sides, scale: f64) -> Sides {
    sides.map(|side| (side * scale).round().max(1.0))
}

/// A crop of the size `wanted` from a picture that is at least as large.
fn cut(picture: Sides, wanted: Sides, placement: Placement, hash: SeedHash) -> Crop {
    let [left, top] = [0, 1].map(|axis| {
        let spare = (picture[axis] - wanted[axis]) as usize;
        let offset = match placement {
            Placement::Random => hash.and(axis).below(spare + 1),
            Placement::Center => spare / 2,
        };
        offset as f64 / picture[axis]
    });
    Crop { left, top, width: wanted[0] / picture[0], height: wanted[1] / picture[1] }
}
