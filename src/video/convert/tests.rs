//! The kernels against one scalar reference, and whole frames against a slow, plain converter.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions};
use fastrand::Rng;
use half::{bf16, f16};

use super::color::FixedPointTransform;
use super::normalize::Normalizer;
use super::resize::ResizePlan;
use super::taps::{Rounding, Taps};
use super::*;
use crate::media::{ColorMatrix, Size};
use crate::video::{ClipLayout, FloatType, Interpolation, PixelFormat};

const DTYPES: [FloatType; 3] = [FloatType::Float32, FloatType::Float16, FloatType::Bfloat16];
const INTERPOLATIONS: [Interpolation; 2] = [Interpolation::Bilinear, Interpolation::Bicubic];
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const STD: [f32; 3] = [0.229, 0.224, 0.225];

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// A plane of a picture of this size, in `data`. Its last row lacks the padding of the others.
fn plane<T>(
    data: &[T],
    [width, height]: [usize; 2],
    shift: (u32, u32),
    depth: u32,
) -> Plane<'_, T> {
    let (width, height) = (width.div_ceil(1 << shift.0), height.div_ceil(1 << shift.1));
    let stride = width + 3;
    Plane { data: &data[..stride * height - 3], stride, width, height, shift, depth }
}

fn noise(random: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    random.fill(&mut bytes);
    bytes
}

/// Axes that shrink by any ratio up to the whole plane, or grow.
fn random_axes(random: &mut Rng, sides: [usize; 2]) -> [ResizeAxis; 2] {
    let interpolation = pick(random, &INTERPOLATIONS);
    sides.map(|source| {
        let start =
            if random.bool() { 0.0 } else { f64::from(random.u8(..)) * source as f64 / 512.0 };
        let most = pick(random, &[2 * source, source, source / 2, source / 5]);
        let (length, target) = (source as f64 - start, random.usize(1..=most.max(1)));
        ResizeAxis { source: 0..source, start, length, target, interpolation, is_reversed: false }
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
        let planes = Planes { model, planes: (0..3).map(of).collect() };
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

/// The bytes of a normalised value, which must be close to its definition.
fn scalar_float(normalize: &Normalize, channel: usize, value: f32, white: f32) -> Vec<u8> {
    let Normalizer { gains, biases, .. } = Normalizer::new(normalize, [channel; 3], white);
    let float = value * gains[0] + biases[0];
    assert!((float - (value / white - MEAN[channel]) / STD[channel]).abs() < 1e-6);
    match normalize.dtype {
        FloatType::Float32 => float.to_ne_bytes().into(),
        FloatType::Float16 => f16::from_f32(float).to_ne_bytes().into(),
        FloatType::Bfloat16 => bf16::from_f32(float).to_ne_bytes().into(),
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

/// A clip of two frames that both show the picture.
fn clip(
    picture: &PicturePlanes,
    orientation: Orientation,
    spec: &OutputSpec,
    converter: &mut Converter,
) -> Vec<u8> {
    let len = 2 * spec.frame_bytes() as usize;
    let mut memory = vec![0x5555_5555_u32; len];
    let out = &mut bytemuck::cast_slice_mut(&mut memory)[..len];
    for mut slot in spec.slots(out) {
        converter.convert(picture, orientation, &mut slot).unwrap();
    }
    out.to_vec()
}

/// What [`clip`] must give: the plain, stored frame, with each value moved and normalised on its own.
fn rearranged(picture: &PicturePlanes, orientation: Orientation, spec: &OutputSpec) -> Vec<u8> {
    let inner = spec.inner.unwrap_or(spec.size);
    let stored = OutputSpec {
        crop: orientation.undo(spec.crop),
        crop_first: spec.crop_first,
        interpolation: spec.interpolation,
        ..OutputSpec::whole(orientation.apply(inner), spec.format)
    };
    let plain = clip(picture, Orientation::default(), &stored, &mut Converter::default());
    let (channels, bytes) = (spec.format.channels(), spec.format.sample_bytes());
    let integer = |x: u32, y: u32, channel: usize| {
        let x = if spec.flip { spec.size.width - 1 - x } else { x };
        let x = x.checked_sub((spec.size.width - inner.width) / 2).filter(|x| *x < inner.width)?;
        let y =
            y.checked_sub((spec.size.height - inner.height) / 2).filter(|y| *y < inner.height)?;
        let x = if orientation.flip_x { inner.width - 1 - x } else { x };
        let y = if orientation.flip_y { inner.height - 1 - y } else { y };
        let (x, y) = if orientation.transpose { (y, x) } else { (x, y) };
        Some(&plain[((y * stored.size.width + x) as usize * channels + channel) * bytes..][..bytes])
    };
    let pixels = spec.size.pixels() as usize;
    let mut out = Vec::new();
    for index in 0..2 * pixels * channels {
        let (pixel, channel) = match spec.layout {
            ClipLayout::Nthwc => (index / channels % pixels, index % channels),
            ClipLayout::Ntchw => (index % pixels, index / pixels % channels),
            ClipLayout::Ncthw => (index % pixels, index / pixels / 2),
        };
        let (x, y) = (pixel as u32 % spec.size.width, pixel as u32 / spec.size.width);
        match (&spec.normalize, integer(x, y, channel).unwrap_or(&[0; 2][..bytes])) {
            (None, value) => out.extend(value),
            (Some(normalize), [value]) => {
                out.extend(scalar_float(normalize, channel, f32::from(*value), 255.0))
            }
            (Some(normalize), value) => {
                let value = u16::from_ne_bytes([value[0], value[1]]);
                out.extend(scalar_float(normalize, channel, value.into(), 65535.0));
            }
        }
    }
    out
}

fn random_spec(random: &mut Rng, shown: Size) -> OutputSpec {
    use PixelFormat::{Gray8, Gray16, Rgb24, Rgb48};
    let mut spec =
        OutputSpec::whole(shown, pick(random, &[Rgb24, Rgb24, Rgb24, Rgb48, Gray8, Gray16]));
    if random.bool() {
        spec.size = Size { width: random.u32(1..50), height: random.u32(1..40) };
        // Rows of whole blocks are finished many at a time.
        spec.size.width = pick(random, &[spec.size.width, 32]);
        let (left, top) = (random.f64() / 2.0, random.f64() / 2.0);
        spec.crop = pick(random, &[Crop::WHOLE, Crop { left, top, width: 0.5, height: 0.3 }]);
    }
    if random.bool() {
        spec.inner = Some(spec.size);
        spec.size.width += random.u32(0..4);
        spec.size.height += random.u32(0..4);
    }
    let normalize = Normalize { dtype: pick(random, &DTYPES), mean: MEAN, std: STD };
    OutputSpec {
        crop_first: random.bool(),
        layout: pick(random, &[ClipLayout::Nthwc, ClipLayout::Ntchw, ClipLayout::Ncthw]),
        flip: random.bool(),
        interpolation: pick(random, &INTERPOLATIONS),
        normalize: pick(random, &[None, Some(normalize)]),
        ..spec
    }
}

#[test]
fn turns_flips_padding_layouts_and_floats_only_rearrange_the_plain_frame() {
    fn planes<T>(
        data: &[T],
        model: ColorModel,
        sides: [usize; 2],
        shift: (u32, u32),
        depth: u32,
    ) -> Planes<'_, T> {
        let shift = |index| if index == 0 || model == ColorModel::Rgb { (0, 0) } else { shift };
        let of = |index| plane(&data[index * 100..], sides, shift(index), depth);
        Planes { model, planes: (0..model.planes()).map(of).collect() }
    }
    let (mut random, mut converter) = (Rng::with_seed(5), Converter::default());
    let narrow = noise(&mut random, 4000);
    let wide = Vec::from_iter((0..4000).map(|_| random.u16(..1024)));
    let yuv = ColorModel::Yuv { matrix: ColorMatrix::Bt709, full_range: false };
    for _ in 0..300 {
        let model = pick(&mut random, &[yuv, yuv, yuv, ColorModel::Rgb, ColorModel::Gray]);
        let shift = pick(&mut random, &[(1, 1), (1, 1), (0, 0), (1, 0), (0, 1), (2, 0), (0, 2)]);
        let sides = [random.usize(1..70), random.usize(1..40)];
        let picture = match random.u8(..4) {
            0 => PicturePlanes::Wide(planes(&wide, model, sides, shift, 10)),
            _ => PicturePlanes::Narrow(planes(&narrow, model, sides, shift, 8)),
        };
        let orientation =
            Orientation { transpose: random.bool(), flip_x: random.bool(), flip_y: random.bool() };
        let shown = orientation.apply(Size { width: sides[0] as u32, height: sides[1] as u32 });
        let spec = random_spec(&mut random, shown);
        let fused = clip(&picture, orientation, &spec, &mut converter);
        assert!(fused == rearranged(&picture, orientation, &spec), "{orientation:?} {spec:?}");
    }
}

#[test]
fn a_crop_that_comes_first_equals_the_picture_cut_beforehand() {
    fn check<'a, T: Sample>(data: &'a [T], wrap: fn(Planes<'a, T>) -> PicturePlanes<'a>) {
        let depth = 8 * size_of::<T>() as u32;
        let gray = |data, width, height| {
            let plane = Plane { data, stride: 100, width, height, shift: (0, 0), depth };
            wrap(Planes { model: ColorModel::Gray, planes: vec![plane] })
        };
        let crop = Crop { left: 0.2, top: 0.25, width: 0.4, height: 0.5 };
        for (width, interpolation) in
            [7, 25, 90].into_iter().flat_map(|width| INTERPOLATIONS.map(|filter| (width, filter)))
        {
            let whole = OutputSpec::whole(Size { width, height: width / 3 }, PixelFormat::Gray16);
            let whole = OutputSpec { interpolation, ..whole };
            let frame = |picture, spec| {
                clip(&picture, Orientation::default(), &spec, &mut Converter::default())
            };
            let expected = frame(gray(&data[10 * 100 + 20..], 40, 20), whole);
            for crop_first in [true, false] {
                let cropped = frame(gray(data, 100, 40), OutputSpec { crop, crop_first, ..whole });
                assert_eq!(cropped == expected, crop_first, "{whole:?}");
            }
        }
    }
    let narrow = noise(&mut Rng::with_seed(6), 4000);
    let wide = Vec::from_iter(narrow.iter().map(|value| u16::from(*value) * 257));
    check(&narrow, PicturePlanes::Narrow);
    check(&wide, PicturePlanes::Wide);
}
