//! From interleaved RGB or grey samples to the planes that an encoder takes.

use crate::media::{ColorMatrix, Sample, Size};
use crate::video::convert::{Transform, round};

/// How YUV is made from RGB.
#[derive(Clone, Copy)]
pub(in crate::video) struct Colors {
    pub(in crate::video) matrix: ColorMatrix,
    pub(in crate::video) full_range: bool,
}

impl Default for Colors {
    /// What a decoder that ignores tags assumes.
    fn default() -> Self {
        Self { matrix: ColorMatrix::Bt601, full_range: false }
    }
}

/// `format` is FFmpeg's name for the planes, each of which comes with its stride in bytes.
pub(super) fn pack<T: Sample>(
    frame: &[T],
    size: Size,
    format: &str,
    colors: Colors,
    planes: &mut [(&mut [u8], usize)],
) {
    let (width, height) = (size.width as usize, size.height as usize);
    let channels = frame.len() / (width * height);
    let pixel = |x: usize, y: usize| -> [f32; 3] {
        let at = (y * width + x) * channels;
        [0, 1, 2].map(|channel| frame[at + channel.min(channels - 1)].into())
    };
    let is_wide = format.ends_with("le");
    let depth = if format.contains("p10") {
        10
    } else if is_wide {
        16
    } else {
        8
    };
    let transform = Transform::encoding(colors.matrix, colors.full_range, depth, T::MAX);
    for (index, (data, stride)) in planes.iter_mut().enumerate() {
        let mut plane = Output { data, stride: *stride, is_wide, most: ((1 << depth) - 1) as f32 };
        match format {
            "bgr0" => plane.fill(4 * width, height, |x, y| {
                if x % 4 == 3 { 0.0 } else { pixel(x / 4, y)[2 - x % 4] }
            }),
            "gbrp16le" => plane.fill(width, height, |x, y| pixel(x, y)[(index + 1) % 3]),
            "gray" | "gray16le" => plane.fill(width, height, |x, y| pixel(x, y)[0]),
            _ if index == 0 || format.contains("444") => {
                plane.fill(width, height, |x, y| transform.apply(index, pixel(x, y)))
            }
            _ => plane.fill(width.div_ceil(2), height.div_ceil(2), |x, y| {
                let (right, below) = ((2 * x + 1).min(width - 1), (2 * y + 1).min(height - 1));
                let corners = [
                    pixel(2 * x, 2 * y),
                    pixel(right, 2 * y),
                    pixel(2 * x, below),
                    pixel(right, below),
                ];
                transform.apply(
                    index,
                    [0, 1, 2].map(|channel| {
                        corners.iter().map(|pixel| pixel[channel]).sum::<f32>() / 4.0
                    }),
                )
            }),
        }
    }
}

struct Output<'a> {
    data: &'a mut [u8],
    stride: usize,
    is_wide: bool,
    most: f32,
}

impl Output<'_> {
    fn fill(&mut self, width: usize, height: usize, value: impl Fn(usize, usize) -> f32) {
        for (y, row) in self.data.chunks_mut(self.stride).take(height).enumerate() {
            if self.is_wide {
                for (x, out) in row.as_chunks_mut().0[..width].iter_mut().enumerate() {
                    *out = round::<u16>(value(x, y), self.most).to_le_bytes();
                }
            } else {
                row[..width]
                    .iter_mut()
                    .enumerate()
                    .for_each(|(x, out)| *out = round(value(x, y), self.most));
            }
        }
    }
}
