//! Sound as a picture.
//!
//! Each column of pixels stands for an equal span of time. It is lit from that span's lowest sample
//! to its highest, over all channels, on a scale from -1 to 1. Of long sound, only an excerpt of each
//! span is decoded, so that an hour costs no more than a minute.

use ndarray::{Array3, aview1, s};

use super::item::{PreviewItem, Thumbnail};
use crate::audio::AudioReader;
use crate::base::{Result, format_size};

/// The picture is this many times as wide as it is high.
const ASPECT_RATIO: usize = 2;
/// The most samples of each channel that are decoded for one picture.
const MAX_SAMPLES: usize = 1 << 22;
const BACKGROUND: [u8; 3] = [24, 28, 36];
const WAVE: [u8; 3] = [110, 190, 255];

/// The waveform of all of a reader's sound, with the facts about it.
pub(super) fn item_of_sound(reader: &mut AudioReader, height: u32) -> Result<PreviewItem> {
    let sound = reader.metadata()?;
    let pixels = draw(reader, height as usize)?;
    let channels = match sound.channels {
        1 => "mono".to_owned(),
        count => format!("{count} channels"),
    };
    let size = format_size(reader.blob().len());
    let note = format!(
        "{} Hz, {channels}, {:.1} s, {}, {size}",
        sound.sample_rate, sound.duration, sound.codec
    );
    let thumbnails = vec![Thumbnail { pixels, caption: String::new() }];
    Ok(PreviewItem { thumbnails, note, ..PreviewItem::default() })
}

fn draw(reader: &mut AudioReader, height: usize) -> Result<Array3<u8>> {
    let width = ASPECT_RATIO * height;
    let mut pixels = Array3::from_shape_fn((height, width, 3), |(.., color)| BACKGROUND[color]);
    let row_of = |sample: f32| {
        let share = (1.0 - sample.clamp(-1.0, 1.0)) / 2.0;
        (share * (height - 1) as f32).round() as usize
    };
    let len = reader.len()?;
    for x in 0..width {
        let start = x * len / width;
        let end = ((x + 1) * len).div_ceil(width).min(start + MAX_SAMPLES / width);
        let (mut lowest, mut highest) = (0f32, 0f32);
        for sample in reader.get(start..end)? {
            lowest = lowest.min(sample);
            highest = highest.max(sample);
        }
        pixels.slice_mut(s![row_of(highest)..=row_of(lowest), x, ..]).assign(&aview1(&WAVE));
    }
    Ok(pixels)
}
