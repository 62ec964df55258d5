//! Colour conversion of one row, in loops that the compiler turns into vector code.
//!
//! There is a fixed-point path from 8-bit YUV to RGB, and a floating-point path for all else. Where
//! the planes are not resized, each chroma sample serves all the pixels that it covers. The loops
//! zip iterators because indexing would bring bounds checks, which keep them from vectorising.

use bytemuck::{cast_slice, cast_slice_mut};

use super::color::{ColorTransform, FixedPointTransform};
use super::tone::ToneMap;
use super::vectorised;
use crate::media::{Planes, Sample};
use crate::video::PixelFormat;

/// The way from a picture's samples to the integers of a pixel format.
#[derive(Clone, Copy)]
pub(super) enum Coloring {
    Fixed(FixedPointTransform),
    /// `f32` holds every 16-bit sample exactly.
    Float(ColorTransform),
    ToneMapped(ToneMap),
}

impl Coloring {
    /// `is_resized` says that the rows will have one chroma sample for each pixel.
    pub(super) fn new<T>(source: &Planes<T>, format: PixelFormat, is_resized: bool) -> Self {
        if format == PixelFormat::Rgb24
            && let Some(transform) = FixedPointTransform::new(source)
            && (is_resized || source.planes[1].shift.0 <= 1)
        {
            return Self::Fixed(transform);
        }
        let white = if format.sample_bytes() == 1 { 255.0 } else { 65535.0 };
        Self::Float(ColorTransform::decoding(source, format.channels(), white))
    }

    /// Whether [`interleaved`](Self::interleaved) can take one chroma sample for two pixels.
    pub(super) fn takes_halved_chroma(&self) -> bool {
        matches!(self, Self::Fixed(_))
    }

    /// Writes whole pixels, one after another.
    #[inline]
    pub(super) fn interleaved<T: Sample>(
        &self,
        rows: [&[T]; 3],
        halved: bool,
        format: PixelFormat,
        out: &mut [u8],
    ) {
        match (self, format) {
            (Self::Fixed(transform), _) => {
                let (rows, out) = (rows.map(cast_slice), out.as_chunks_mut().0);
                #[cfg(target_arch = "x86_64")]
                if super::avx2::convert_row(transform, rows, halved, out) {
                    return;
                }
                fixed_row(transform, rows, halved, out);
            }
            (Self::ToneMapped(map), _) => map.interleaved(rows, format, out),
            (Self::Float(transform), PixelFormat::Gray8) => {
                float_row::<T, u8, 1>(transform, rows, [0], out)
            }
            (Self::Float(transform), PixelFormat::Gray16) => {
                float_row::<T, u16, 1>(transform, rows, [0], out)
            }
            (Self::Float(transform), PixelFormat::Rgb24) => {
                float_row::<T, u8, 3>(transform, rows, [0, 1, 2], out)
            }
            (Self::Float(transform), PixelFormat::Rgb48) => {
                float_row::<T, u16, 3>(transform, rows, [0, 1, 2], out)
            }
        }
    }

    /// Writes a row each of red, green and blue.
    #[inline]
    pub(super) fn planar<T: Sample>(
        &self,
        rows: [&[T]; 3],
        format: PixelFormat,
        mut out: [&mut [u8]; 3],
    ) {
        match self {
            Self::Fixed(transform) => {
                let rows = rows.map(cast_slice);
                #[cfg(target_arch = "x86_64")]
                if super::avx2::convert_planar_row(transform, rows, &mut out) {
                    return;
                }
                fixed_planar_row(transform, rows, &mut out);
            }
            Self::ToneMapped(map) => map.planar(rows, format, out),
            Self::Float(transform) => {
                for (channel, out) in out.into_iter().enumerate() {
                    match format.sample_bytes() {
                        1 => float_row::<T, u8, 1>(transform, rows, [channel], out),
                        _ => float_row::<T, u16, 1>(transform, rows, [channel], out),
                    }
                }
            }
        }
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

/// One row for each channel, without SIMD intrinsics.
pub(super) fn fixed_planar_row(
    transform: &FixedPointTransform,
    [y, u, v]: [&[u8]; 3],
    [red, green, blue]: &mut [&mut [u8]; 3],
) {
    let out = red.iter_mut().zip(green.iter_mut()).zip(blue.iter_mut());
    for (((red, green), blue), ((y, u), v)) in out.zip(y.iter().zip(u).zip(v)) {
        [*red, *green, *blue] = transform.pixel(*y, *u, *v);
    }
}

/// These outputs of the transform, for each pixel in turn.
#[inline(always)]
fn float_row<T: Sample, O: Sample, const N: usize>(
    transform: &ColorTransform,
    [first, second, third]: [&[T]; 3],
    channels: [usize; N],
    out: &mut [u8],
) {
    let out = cast_slice_mut::<u8, O>(out).as_chunks_mut::<N>().0;
    let terms = channels.map(|channel| transform.only(channel));
    vectorised(
        #[inline(always)]
        move || {
            for (((out, a), b), c) in out.iter_mut().zip(first).zip(second).zip(third) {
                let samples = [(*a).into(), (*b).into(), (*c).into()];
                *out = std::array::from_fn(|index| round(terms[index].apply(0, samples), O::MAX));
            }
        },
    );
}

/// Gives each pixel its own sample, of which one covers `1 << shift`. `flip` reverses them.
#[inline]
pub(super) fn spread_row<T: Sample>(row: &[T], shift: u32, flip: bool, out: &mut [T]) {
    vectorised(
        #[inline(always)]
        || {
            match shift {
                0 if flip => {
                    return out
                        .iter_mut()
                        .zip(row.iter().rev())
                        .for_each(|(out, sample)| *out = *sample);
                }
                1 => {
                    let (pairs, odd) = out.as_chunks_mut();
                    pairs.iter_mut().zip(row).for_each(|(pair, sample)| *pair = [*sample; 2]);
                    odd.fill(row[row.len() - 1]);
                }
                _ => {
                    out.chunks_mut(1 << shift).zip(row).for_each(|(out, sample)| out.fill(*sample))
                }
            }
            if flip {
                out.reverse();
            }
        },
    );
}

/// The nearest sample from 0 to `max`.
///
/// Adding 2^23 leaves the rounded value in the low bits, and unlike a cast it vectorises.
#[inline(always)]
pub(in crate::video) fn round<O: Sample>(value: f32, max: f32) -> O {
    let low = if value > 0.0 { value } else { 0.0 };
    O::from_low_bits((if low < max { low } else { max } + 8_388_608.0).to_bits() & 0xFFFF)
}
