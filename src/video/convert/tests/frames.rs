//! Whole frames, against slow and plain ways to make them.

use super::*;
use crate::media::{ColorMatrix, ColorModel, PicturePlanes, Planes, Sample, Size};
use crate::video::convert::{Converter, Crop, Orientation, OutputSpec, ScaledPicture};
use crate::video::{ClipLayout, PixelFormat};

fn planes<T>(
    data: &[T],
    model: ColorModel,
    sides: [usize; 2],
    shift: (u32, u32),
    depth: u32,
) -> Planes<'_, T> {
    let shift = |index| if index == 0 || model == ColorModel::Rgb { (0, 0) } else { shift };
    let of = |index| plane(&data[index * 100..], sides, shift(index), depth);
    Planes { model, hdr: None, planes: (0..model.planes()).map(of).collect() }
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
            wrap(Planes { model: ColorModel::Gray, hdr: None, planes: vec![plane] })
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

#[test]
fn crops_that_are_resized_together_equal_those_made_alone() {
    let (mut random, mut converter, mut shared) = (Rng::with_seed(7), Converter::default(), 0);
    let data = noise(&mut random, 12000);
    let yuv = ColorModel::Yuv { matrix: ColorMatrix::Bt601, full_range: false };
    for _ in 0..100 {
        let sides = [random.usize(20..100), random.usize(20..100)];
        let source = planes(&data, yuv, sides, (1, 1), 8);
        let picture = PicturePlanes::Narrow(planes(&data, yuv, sides, (1, 1), 8));
        let turn =
            Orientation { transpose: random.bool(), flip_x: random.bool(), flip_y: random.bool() };
        let shown = turn.apply(Size { width: sides[0] as u32, height: sides[1] as u32 });
        let size = Size { width: random.u32(8..40), height: random.u32(8..40) };
        let scaled = ScaledPicture::new(shown, Some(random.u32(8..50)), Some(size));
        let common =
            OutputSpec { size, inner: None, crop_first: false, ..random_spec(&mut random, shown) };
        let specs = [0, 1, 2].map(|view| OutputSpec {
            crop: scaled.cut(size, scaled.spare(size).map(|spare| spare * view / 2)),
            anchor: Some(scaled.center(size)),
            ..common
        });

        let len = common.frame_bytes() as usize;
        let mut memory = vec![0_u32; 3 * len];
        let together = &mut bytemuck::cast_slice_mut::<u32, u8>(&mut memory)[..3 * len];
        let outputs = specs.iter().zip(together.chunks_mut(len));
        let mut slots = Vec::from_iter(outputs.flat_map(|(spec, out)| spec.slots(out)));
        shared += usize::from(converter.resize_once(&source, turn, &mut slots).is_some());
        converter.convert_together(&picture, turn, &mut slots).unwrap();
        for (slot, spec) in slots.iter().zip(specs) {
            let mut memory = vec![0_u32; len];
            let alone = &mut bytemuck::cast_slice_mut(&mut memory)[..len];
            converter.convert(&picture, turn, &mut spec.slots(alone)[0]).unwrap();
            assert!(slot.parts.concat() == alone, "{turn:?} {spec:?}");

            // The anchor moves no pixel. It only changes how a few are rounded, and none of its own.
            let integers = OutputSpec { normalize: None, format: PixelFormat::Gray8, ..spec };
            let anchored = clip(&picture, turn, &integers, &mut converter);
            let free =
                clip(&picture, turn, &OutputSpec { anchor: None, ..integers }, &mut converter);
            let most = if spec.anchor == Some(spec.crop) { 0 } else { 3 };
            assert!(anchored.iter().zip(free).all(|(a, b)| a.abs_diff(b) <= most), "{spec:?}");
        }
    }
    assert!(shared > 30, "only {shared} were resized together");
}
