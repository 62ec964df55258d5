//! Cropping, turning and flipping.
//!
//! A container's display matrix says how a stored picture is shown. It is reduced to one of eight
//! orientations. Resizing and colour conversion work on the picture as it is stored, so the crop and the
//! size are mapped back to that, and only the finished pixels are moved.

use super::OutputSpec;
use crate::media::{Size, Stream};

/// A part of a picture, in fractions of its width and height.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Crop {
    pub(crate) left: f64,
    pub(crate) top: f64,
    pub(crate) width: f64,
    pub(crate) height: f64,
}

impl Crop {
    pub(crate) const WHOLE: Self = Self { left: 0.0, top: 0.0, width: 1.0, height: 1.0 };
}

/// How a stored picture is shown: first transposed, then flipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::video) struct Orientation {
    transpose: bool,
    flip_x: bool,
    flip_y: bool,
}

impl Orientation {
    pub(in crate::video) fn of(stream: &Stream) -> Self {
        match stream.matrix {
            Some(matrix) => Self::from_matrix(matrix),
            None => Self::default(),
        }
    }

    /// The nearest quarter turn to a display matrix.
    fn from_matrix([a, b, c, d]: [i32; 4]) -> Self {
        let transpose = b.unsigned_abs() > a.unsigned_abs();
        let (across, down) = if transpose { (c, b) } else { (a, d) };
        Self { transpose, flip_x: across < 0, flip_y: down < 0 }
    }

    pub(in crate::video) fn is_mirrored(self) -> bool {
        self.transpose ^ self.flip_x ^ self.flip_y
    }

    /// Degrees clockwise, after any mirroring left to right.
    pub(in crate::video) fn rotation(self) -> u32 {
        match (self.transpose, self.flip_x, self.flip_y) {
            (false, _, false) => 0,
            (true, true, _) => 90,
            (false, _, true) => 180,
            (true, false, _) => 270,
        }
    }

    /// The shown size for a stored one, and the other way round.
    pub(in crate::video) fn apply(self, size: Size) -> Size {
        if self.transpose { Size { width: size.height, height: size.width } } else { size }
    }

    /// The part of the stored picture that is shown in `crop`.
    pub(super) fn undo(self, crop: Crop) -> Crop {
        let Crop { width, height, .. } = crop;
        let left = if self.flip_x { 1.0 - crop.left - width } else { crop.left };
        let top = if self.flip_y { 1.0 - crop.top - height } else { crop.top };
        if self.transpose {
            Crop { left: top, top: left, width: height, height: width }
        } else {
            Crop { left, top, width, height }
        }
    }

    /// Writes interleaved pixels in stored orientation as the frame that `spec` describes.
    pub(super) fn rearrange<T: Copy>(self, stored: &[T], spec: &OutputSpec, out: &mut [T]) {
        match spec.format.channels() {
            1 => self.visit_shown::<T, 1>(stored.as_chunks().0, spec.size, |index, pixel| {
                out[index] = pixel[0]
            }),
            _ if !spec.channels_first => {
                let out = out.as_chunks_mut().0;
                self.visit_shown::<T, 3>(stored.as_chunks().0, spec.size, |index, pixel| {
                    out[index] = pixel
                });
            }
            _ => {
                let (red, rest) = out.split_at_mut(out.len() / 3);
                let (green, blue) = rest.split_at_mut(red.len());
                let pixels = stored.as_chunks::<3>().0;
                // Without a turn, the plain loop below vectorises.
                if self != Self::default() {
                    return self.visit_shown(pixels, spec.size, |index, pixel| {
                        [red[index], green[index], blue[index]] = pixel
                    });
                }
                for (((red, green), blue), pixel) in red.iter_mut().zip(green).zip(blue).zip(pixels)
                {
                    [*red, *green, *blue] = *pixel;
                }
            }
        }
    }

    /// Calls `put` with each stored pixel and its index in the shown frame.
    fn visit_shown<T: Copy, const N: usize>(
        self,
        stored: &[[T; N]],
        shown: Size,
        mut put: impl FnMut(usize, [T; N]),
    ) {
        // Strips keep the columns that a transposition reads in the cache.
        const STRIP: usize = 64;
        let (width, height) = (shown.width as usize, shown.height as usize);
        // The distances between stored pixels that are neighbours when shown.
        let (across, down) = if self.transpose { (height, 1) } else { (1, width) };
        for strip in (0..width).step_by(STRIP) {
            for y in 0..height {
                let row = down * if self.flip_y { height - 1 - y } else { y };
                for x in strip..width.min(strip + STRIP) {
                    let column = across * if self.flip_x { width - 1 - x } else { x };
                    put(y * width + x, stored[row + column]);
                }
            }
        }
    }
}
