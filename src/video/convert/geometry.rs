//! Cropping, turning and flipping.
//!
//! A stream's display matrix says how a stored picture is shown. It is reduced to one of eight
//! orientations. Resizing works on the picture as it is stored, so the crop and the size are mapped back
//! to that, and only the resized samples are moved.

use super::samples;
use crate::media::{Plane, Sample, Size, Stream};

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

/// A picture that is scaled with its aspect ratio kept, to be cut at whole pixels.
///
/// It is never made: its crops are fractions, by which the converter crops and scales in one step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ScaledPicture {
    /// The width and the height, in whole pixels.
    sides: [f64; 2],
}

impl ScaledPicture {
    /// Scales `source` to `short_side`, or to just cover the size `cover`, whichever is larger.
    pub(crate) fn new(source: Size, short_side: Option<u32>, cover: Option<Size>) -> Self {
        let [width, height] = sides(source);
        let asked = short_side.map(|side| f64::from(side) / width.min(height));
        let scale = match cover.map(sides) {
            Some([across, down]) => (across / width).max(down / height).max(asked.unwrap_or(0.0)),
            None => asked.unwrap_or(1.0),
        };
        Self { sides: [width, height].map(|side| (side * scale).round().max(1.0)) }
    }

    pub(crate) fn size(self) -> Size {
        Size { width: self.sides[0] as u32, height: self.sides[1] as u32 }
    }

    /// The pixels that a crop of this size leaves over, across and down.
    pub(crate) fn spare(self, size: Size) -> [usize; 2] {
        [0, 1].map(|axis| (self.sides[axis] - sides(size)[axis]) as usize)
    }

    /// The crop of this size that begins at a pixel of the scaled picture.
    pub(crate) fn cut(self, size: Size, [left, top]: [usize; 2]) -> Crop {
        let ([across, down], [width, height]) = (self.sides, sides(size));
        Crop {
            left: left as f64 / across,
            top: top as f64 / down,
            width: width / across,
            height: height / down,
        }
    }

    pub(crate) fn center(self, size: Size) -> Crop {
        self.cut(size, self.spare(size).map(|spare| spare / 2))
    }
}

fn sides(size: Size) -> [f64; 2] {
    [size.width.into(), size.height.into()]
}

/// How a stored picture is shown: first transposed, then flipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::video) struct Orientation {
    pub(super) transpose: bool,
    pub(super) flip_x: bool,
    pub(super) flip_y: bool,
}

impl Orientation {
    pub(in crate::video) fn of(stream: &Stream) -> Self {
        match stream.matrix.get() {
            Some(matrix) => Self::from_matrix(*matrix),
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

    /// The orientation that also mirrors the shown picture left to right, if `flip` says so.
    pub(super) fn mirrored_if(self, flip: bool) -> Self {
        Self { flip_x: self.flip_x ^ flip, ..self }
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

    /// The shown left and top of a part that has these in the stored picture.
    ///
    /// `spare` is what the part leaves of the shown width and height.
    pub(super) fn place(self, [left, top]: [usize; 2], spare: [usize; 2]) -> [usize; 2] {
        let [left, top] = if self.transpose { [top, left] } else { [left, top] };
        let left = if self.flip_x { spare[0] - left } else { left };
        let top = if self.flip_y { spare[1] - top } else { top };
        [left, top]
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
}

/// The planes with their rows as columns, in `scratch`.
pub(super) fn transposed<'a, T: Sample>(
    planes: &[Plane<T>],
    scratch: &'a mut Vec<u8>,
) -> Vec<Plane<'a, T>> {
    // A strip keeps the rows that are read in the cache.
    const STRIP: usize = 32;
    let mut rest = samples(scratch, planes.iter().map(|plane| plane.width * plane.height).sum());
    let mut turned = Vec::with_capacity(planes.len());
    for plane in planes {
        let (width, height) = (plane.height, plane.width);
        let data;
        (data, rest) = rest.split_at_mut(width * height);
        for strip in (0..width).step_by(STRIP) {
            let source = &plane.data[strip * plane.stride..];
            for (column, row) in data.chunks_exact_mut(width).enumerate() {
                for (index, out) in row[strip..width.min(strip + STRIP)].iter_mut().enumerate() {
                    *out = source[index * plane.stride + column];
                }
            }
        }
        let shift = (plane.shift.1, plane.shift.0);
        turned.push(Plane { data, stride: width, width, height, shift, depth: plane.depth });
    }
    turned
}
