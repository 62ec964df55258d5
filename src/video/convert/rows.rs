//! Colour conversion row by row, in loops that the compiler turns into vector code.
//!
//! There is a fixed-point path from 8-bit YUV to RGB, and a floating-point path for all else. Where
//! the planes are not resized, each chroma sample serves all the pixels that it covers. The loops
//! zip iterators because indexing would bring bounds checks, which keep them from vectorising.

use super::color::{ColorTransform, FixedPointTransform};
use crate::media::{Plane, Planes, Sample};
use crate::video::PixelFormat;

/// Runs `work` with the widest vectors that this processor has.
#[inline(always)]
fn vectorised(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    super::avx2::enabled(work);
    #[cfg(not(target_arch = "x86_64"))]
    work();
}

/// 8-bit YUV planes to interleaved 8-bit RGB.
pub(super) fn convert_fixed(planes: &Planes<u8>, transform: &FixedPointTransform, out: &mut [u8]) {
    let [luma, blue, red] = &planes.planes[..] else { return };
    let halved = blue.shift.0 == 1;
    for (y, out) in out.as_chunks_mut().0.chunks_exact_mut(luma.width).enumerate() {
        let row = [luma.row(y), blue.row(y), red.row(y)];
        #[cfg(target_arch = "x86_64")]
        if super::avx2::convert_row(transform, row, halved, out) {
            continue;
        }
        fixed_row(transform, row, halved, out);
    }
}

/// One row without SIMD intrinsics. `halved` says that a chroma sample covers two pixels across.
pub(super) fn fixed_row(
    transform: &FixedPointTransform,
    [y, u, v]: [&[u8]; 3],
    halved: bool,
    out: &mut [[u8; 3]],
) {
    let chroma = u.iter().zip(v);
    if !halved {
        out.iter_mut()
            .zip(y)
            .zip(chroma)
            .for_each(|((out, y), (u, v))| *out = transform.pixel(*y, *u, *v));
        return;
    }
    let (pairs, odd) = out.as_chunks_mut::<2>();
    for ((out, y), (u, v)) in pairs.iter_mut().zip(y.as_chunks::<2>().0).zip(chroma) {
        *out = y.map(|y| transform.pixel(y, *u, *v));
    }
    if let ([out], [.., y], [.., u], [.., v]) = (odd, y, u, v) {
        *out = transform.pixel(*y, *u, *v);
    }
}

/// Any planes to any format. `f32` holds every 16-bit sample exactly.
pub(super) fn convert_float<T: Sample>(planes: &Planes<T>, format: PixelFormat, out: &mut [u8]) {
    match (format.sample_bytes(), format.channels()) {
        (1, 1) => float_rows::<T, u8, 1>(planes, out),
        (1, _) => float_rows::<T, u8, 3>(planes, out),
        (_, 1) => float_rows::<T, u16, 1>(planes, bytemuck::cast_slice_mut(out)),
        (_, _) => float_rows::<T, u16, 3>(planes, bytemuck::cast_slice_mut(out)),
    }
}

fn float_rows<T: Sample, O: Sample, const CHANNELS: usize>(planes: &Planes<T>, out: &mut [O]) {
    let transform = ColorTransform::decoding(planes, CHANNELS, O::MAX);
    let width = planes.planes[0].width;
    let mut scratch_rows = [Vec::new(), Vec::new()];
    for (y, out) in out.as_chunks_mut::<CHANNELS>().0.chunks_exact_mut(width).enumerate() {
        let first = planes.planes[0].row(y);
        // A picture with one plane repeats it, and the transform gives the repeats no weight.
        let [a, b] = &mut scratch_rows;
        let [second, third] =
            [(1, a), (2, b)].map(|(index, scratch)| match planes.planes.get(index) {
                Some(plane) => upsampled_row(plane, y, scratch),
                None => first,
            });
        vectorised(
            #[inline(always)]
            || {
                for (((out, a), b), c) in out.iter_mut().zip(first).zip(second).zip(third) {
                    let samples = [(*a).into(), (*b).into(), (*c).into()];
                    *out = std::array::from_fn(|channel| {
                        round(transform.apply(channel, samples), O::MAX)
                    });
                }
            },
        );
    }
}

/// A plane's samples for row `y`, one for each pixel.
fn upsampled_row<'a, T: Sample>(
    plane: &Plane<'a, T>,
    y: usize,
    scratch: &'a mut Vec<T>,
) -> &'a [T] {
    if plane.shift.0 == 0 {
        return plane.row(y);
    }
    scratch.resize(plane.width << plane.shift.0, T::default());
    if plane.shift.0 == 1 {
        scratch
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(plane.row(y))
            .for_each(|(pair, sample)| *pair = [*sample; 2]);
    } else {
        scratch
            .chunks_mut(1 << plane.shift.0)
            .zip(plane.row(y))
            .for_each(|(covered, sample)| covered.fill(*sample));
    }
    scratch
}

/// The nearest sample from 0 to `max`.
///
/// Adding 2^23 leaves the rounded value in the low bits, and unlike a cast it vectorises.
#[inline(always)]
pub(in crate::video) fn round<O: Sample>(value: f32, max: f32) -> O {
    let low = if value > 0.0 { value } else { 0.0 };
    O::from_low_bits((if low < max { low } else { max } + 8_388_608.0).to_bits() & 0xFFFF)
}
