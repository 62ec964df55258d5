//! The vector kernels and the portable ones, against one scalar reference.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions};

use super::*;
use crate::media::{ColorMatrix, ColorModel, Planes, Sample};
use crate::video::PixelFormat;
use crate::video::convert::color::{ColorTransform, FixedPointTransform};
use crate::video::convert::normalize;
use crate::video::convert::resize::ResizePlan;
use crate::video::convert::rows::{self, Coloring};
use crate::video::convert::taps::{ResizeAxis, Rounding, Taps};

/// Axes that shrink by any ratio up to the whole plane, or grow.
fn random_axes(random: &mut Rng, sides: [usize; 2]) -> [ResizeAxis; 2] {
    let interpolation = pick(random, &INTERPOLATIONS);
    sides.map(|source| {
        let start =
            if random.bool() { 0.0 } else { f64::from(random.u8(..)) * source as f64 / 512.0 };
        let most = pick(random, &[2 * source, source, source / 2, source / 5]);
        let (length, target) = (source as f64 - start, random.usize(1..=most.max(1)));
        let (source, outputs) = (0..source, 0..target as isize);
        ResizeAxis { source, start, length, target, outputs, interpolation, is_reversed: false }
    })
}

/// The plane by the fastest kernels, and by the portable ones.
fn resized(plan: &ResizePlan, plane: &Plane<u8>) -> [Vec<u8>; 2] {
    let (width, height) = (plan.across.spans.len(), plan.down.spans.len());
    [true, false].map(|is_fast| {
        let mut summed = vec![99; height * plan.summed_stride()];
        let mut out = vec![99; height * plan.resized_stride()];
        if is_fast {
            plan.resize(plane, 0..height, &mut summed, &mut out);
        } else {
            plan.sum_down(plane, 0..height, &mut summed);
            plan.sum_across(&summed, &mut out);
        }
        out.chunks(plan.resized_stride()).flat_map(|row| row[..width].to_vec()).collect()
    })
}

fn scalar_sum(taps: &Taps, output: usize, sample: impl Fn(usize) -> u8) -> u8 {
    let terms = taps.spans[output].clone().zip(taps.weights(output));
    let sum: f64 = terms.map(|(index, weight)| f64::from(*weight) * f64::from(sample(index))).sum();
    (sum / f64::from(1 << taps.bits) + 0.5) as u8
}

#[test]
fn both_resizers_equal_the_scalar_reference() {
    let mut random = Rng::with_seed(2);
    for _ in 0..200 {
        let sides = [random.usize(1..200), random.usize(1..20)];
        let mut axes = random_axes(&mut random, sides);
        axes[0].is_reversed = random.bool();
        let data = noise(&mut random, 5000);
        let plane = plane(&data, sides, (0, 0), 8);
        let plan = ResizePlan::new(&axes, Rounding::of(&axes[0]));
        let mut expected = Vec::new();
        for y in 0..axes[1].target {
            let down = |x| scalar_sum(&plan.down, y, |row| plane.row(row)[x]);
            expected.extend((0..axes[0].target).map(|x| scalar_sum(&plan.across, x, down)));
        }
        assert_eq!(resized(&plan, &plane), [expected.clone(), expected], "{axes:?}");
    }
}

#[test]
fn weights_rounded_one_by_one_give_the_pixels_of_fast_image_resize() {
    let mut random = Rng::with_seed(3);
    for _ in 0..200 {
        let sides = [random.usize(1..200), random.usize(1..40)];
        let axes @ [across, down] = &random_axes(&mut random, sides);
        let data = noise(&mut random, sides[0] * sides[1]);
        let [width, height] = sides;
        let plane = Plane { data: &data, stride: width, width, height, shift: (0, 0), depth: 8 };
        let filter = [FilterType::Bilinear, FilterType::CatmullRom][across.interpolation as usize];
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter));
        let options = options.crop(across.start, down.start, across.length, down.length);
        let image = TypedImageRef::<U8>::from_buffer(width as u32, height as u32, &data).unwrap();
        let mut expected = vec![0; across.target * down.target];
        let (width, height) = (across.target as u32, down.target as u32);
        let mut out = TypedImage::from_buffer(width, height, &mut expected).unwrap();
        fast_image_resize::Resizer::new().resize_typed(&image, &mut out, &options).unwrap();
        assert_eq!(
            resized(&ResizePlan::new(axes, Rounding::Each), &plane)[0],
            expected,
            "{axes:?}"
        );
    }
}

#[test]
fn the_colour_kernels_equal_the_scalar_reference_which_rounds_the_exact_value() {
    let mut random = Rng::with_seed(1);
    for case in 0..400 {
        let (width, shift) = (random.usize(1..140), random.u32(0..2));
        let matrix = [ColorMatrix::Bt601, ColorMatrix::Bt709, ColorMatrix::Bt2020][case % 3];
        let data = [0; 3].map(|_| noise(&mut random, width));
        let model = ColorModel::Yuv { matrix, full_range: random.bool() };
        let of = |index: usize| plane(&data[index], [width, 1], (shift.min(index as u32), 0), 8);
        let planes = Planes { model, hdr: None, planes: (0..3).map(of).collect() };
        let transform = FixedPointTransform::new(&planes).unwrap();
        let exact = ColorTransform::decoding(&planes, 3, 255.0);
        let rows = [0, 1, 2].map(|index| planes.planes[index].row(0));
        let mut expected = Vec::new();
        for x in 0..width {
            let [y, u, v] = [rows[0][x], rows[1][x >> shift], rows[2][x >> shift]];
            expected.push(transform.pixel(y, u, v));
            for (channel, value) in expected[x].into_iter().enumerate() {
                let exact = exact.apply(channel, [y, u, v].map(f32::from)).clamp(0.0, 255.0);
                assert!((f32::from(value) - exact).abs() < 0.55, "{value} for {exact}");
            }
        }

        let (coloring, format) = (Coloring::Fixed(transform), PixelFormat::Rgb24);
        let [mut fast, mut portable] = [0; 2].map(|_| vec![[0; 3]; width]);
        coloring.interleaved(rows, shift == 1, format, fast.as_flattened_mut());
        rows::fixed_row(&transform, rows, shift == 1, &mut portable);
        assert_eq!([&fast, &portable], [&expected; 2], "case {case}");
        if shift == 0 {
            let expected = [0, 1, 2].map(|c| Vec::from_iter(expected.iter().map(|pixel| pixel[c])));
            let [mut fast, mut portable] = [0; 2].map(|_| [0; 3].map(|_| vec![0; width]));
            coloring.planar(rows, format, fast.each_mut().map(Vec::as_mut_slice));
            rows::fixed_planar_row(
                &transform,
                rows,
                &mut portable.each_mut().map(Vec::as_mut_slice),
            );
            assert_eq!([&fast, &portable], [&expected; 2], "case {case}");
        }
    }
}

#[test]
fn both_normalizers_equal_the_scalar_reference() {
    fn check<T: Sample>(random: &mut Rng, white: f32) {
        let normalize = Normalize { dtype: pick(random, &DTYPES), mean: MEAN, std: STD };
        let len = if random.bool() { random.usize(1..200) } else { 32 * random.usize(1..7) };
        let row = Vec::from_iter((0..len).map(|_| T::from_low_bits(random.u32(..))));
        let float = |x: usize| scalar_float(&normalize, x % 3, row[x].into(), white);
        let expected = Vec::from_iter((0..len).flat_map(float));
        let normalizer = Normalizer::new(&normalize, [0, 1, 2], white);
        // Some of these are aligned for streaming stores.
        for offset in 0..8 {
            let mut memory = vec![0_u32; len + 8];
            let out = &mut bytemuck::cast_slice_mut(&mut memory[offset..])[..expected.len()];
            normalizer.apply(&row, out);
            normalize::finish();
            assert_eq!(out, expected);
            out.fill(0);
            normalizer.apply_portably(&row, out);
            assert_eq!(out, expected);
        }
    }
    let mut random = Rng::with_seed(4);
    for _ in 0..60 {
        check::<u8>(&mut random, 255.0);
        check::<u16>(&mut random, 65535.0);
    }
}
