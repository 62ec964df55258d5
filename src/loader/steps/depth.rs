//! Cropping and resizing depth maps.
//!
//! A mean of two distances is a point in the air between two things, so each output pixel takes the
//! nearest distance, with no filter. Padding is 0, which means no reading.

use crate::media::Size;
use crate::video::OutputSpec;

/// Fills `out` with what `spec` shows of each of the maps in `depths`, which have the size `source`.
pub(super) fn resample(depths: &[u16], source: Size, spec: &OutputSpec, out: &mut [u16]) {
    let inner = spec.inner.unwrap_or(spec.size);
    let rows = nearest(spec.crop.top, spec.crop.height, source.height, inner.height);
    let columns = nearest(spec.crop.left, spec.crop.width, source.width, inner.width);
    let top = (spec.size.height - inner.height) as usize / 2;
    let left = (spec.size.width - inner.width) as usize / 2;
    out.fill(0);
    let maps = depths.chunks(source.pixels() as usize);
    for (map, frame) in maps.zip(out.chunks_mut(spec.size.pixels() as usize)) {
        for (row, line) in rows.iter().zip(frame.chunks_mut(spec.size.width as usize).skip(top)) {
            for (column, depth) in columns.iter().zip(&mut line[left..]) {
                *depth = map[row * source.width as usize + column];
            }
        }
    }
}

/// The source pixel under the middle of each output pixel. The crop is in fractions of the source.
fn nearest(start: f64, len: f64, source: u32, output: u32) -> Vec<usize> {
    let middle = |pixel: u32| start + len * (f64::from(pixel) + 0.5) / f64::from(output);
    let pixel = |fraction: f64| ((fraction * f64::from(source)) as usize).min(source as usize - 1);
    (0..output).map(middle).map(pixel).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::video::{Crop, PixelFormat};

    #[test]
    fn no_distance_is_made_up() {
        let (source, size) = (Size { width: 4, height: 2 }, Size { width: 2, height: 3 });
        let depths = [10, 20, 30, 40, 50, 60, 70, 80];
        let mut spec = OutputSpec::whole(size, PixelFormat::Gray16);
        let mut out = [1; 6];
        spec.inner = Some(Size { width: 2, height: 1 });
        resample(&depths, source, &spec, &mut out);
        assert_eq!(out, [0, 0, 60, 80, 0, 0]);

        (spec.inner, spec.crop) = (None, Crop { left: 0.25, width: 0.5, ..Crop::WHOLE });
        resample(&depths, source, &spec, &mut out);
        assert_eq!(out, [20, 30, 60, 70, 60, 70]);
    }
}
