//! From interleaved RGB or grey samples to the planes that an encoder takes.
//!
//! Each plane is filled from a function of its coordinates. Grey and RGB formats only reorder the
//! samples, so they are lossless. YUV formats apply the colour matrix, and halved chroma is taken
//! from the mean of the four pixels that it covers.

use super::formats::StoredFormat;
use crate::media::{ColorMatrix, Sample, Size};
use crate::video::convert::{ColorTransform, round};

/// How YUV is made from RGB.
#[derive(Clone, Copy)]
pub(in crate::video) struct YuvEncoding {
    pub(in crate::video) matrix: ColorMatrix,
    pub(in crate::video) full_range: bool,
}

impl Default for YuvEncoding {
    /// What a decoder that ignores tags assumes.
    fn default() -> Self {
        Self { matrix: ColorMatrix::Bt601, full_range: false }
    }
}

/// Writes a frame of one or three channels into `planes`, each of which has its stride in bytes.
pub(in crate::video) fn pack<T: Sample>(
    frame: &[T],
    size: Size,
    format: StoredFormat,
    yuv: YuvEncoding,
    planes: &mut [(&mut [u8], usize)],
) {
    let (width, height) = (size.width as usize, size.height as usize);
    let channels = frame.len() / (width * height);
    // A grey frame gives its one sample for all three channels.
    let pixel = |x: usize, y: usize| -> [f32; 3] {
        let offset = (y * width + x) * channels;
        [0, 1, 2].map(|channel| frame[offset + channel.min(channels - 1)].into())
    };
    let transform = ColorTransform::encoding(yuv.matrix, yuv.full_range, format.depth(), T::MAX);
    for (index, (data, stride)) in planes.iter_mut().enumerate() {
        let mut plane = PlaneWriter::new(data, *stride, format.depth());
        match format {
            StoredFormat::Gray | StoredFormat::Gray16 => {
                plane.fill(width, height, |x, y| pixel(x, y)[0]);
            }
            StoredFormat::Bgr0 => plane.fill(4 * width, height, |x, y| {
                if x % 4 == 3 { 0.0 } else { pixel(x / 4, y)[2 - x % 4] }
            }),
            StoredFormat::Gbrp16 => plane.fill(width, height, |x, y| pixel(x, y)[(index + 1) % 3]),
            _ if index == 0 || !format.halves_chroma() => {
                plane.fill(width, height, |x, y| transform.apply(index, pixel(x, y)));
            }
            _ => plane.fill(width.div_ceil(2), height.div_ceil(2), |x, y| {
                // At an odd edge the last pixel stands in for its missing neighbour.
                let (left, right) = (2 * x, (2 * x + 1).min(width - 1));
                let (top, bottom) = (2 * y, (2 * y + 1).min(height - 1));
                let covered = [
                    pixel(left, top),
                    pixel(right, top),
                    pixel(left, bottom),
                    pixel(right, bottom),
                ];
                let mean = [0, 1, 2]
                    .map(|channel| covered.iter().map(|pixel| pixel[channel]).sum::<f32>() / 4.0);
                transform.apply(index, mean)
            }),
        }
    }
}

/// One plane of the encoder's frame.
struct PlaneWriter<'a> {
    data: &'a mut [u8],
    stride: usize,
    /// Whether a sample takes two bytes.
    is_wide: bool,
    max: f32,
}

impl<'a> PlaneWriter<'a> {
    fn new(data: &'a mut [u8], stride: usize, depth: u32) -> Self {
        Self { data, stride, is_wide: depth > 8, max: ((1 << depth) - 1) as f32 }
    }

    /// Sets the sample at each `(x, y)` to its `value`, rounded and clamped.
    fn fill(&mut self, width: usize, height: usize, value: impl Fn(usize, usize) -> f32) {
        for (y, row) in self.data.chunks_mut(self.stride).take(height).enumerate() {
            if self.is_wide {
                for (x, out) in row.as_chunks_mut().0[..width].iter_mut().enumerate() {
                    *out = round::<u16>(value(x, y), self.max).to_le_bytes();
                }
            } else {
                row[..width]
                    .iter_mut()
                    .enumerate()
                    .for_each(|(x, out)| *out = round(value(x, y), self.max));
            }
        }
    }
}
