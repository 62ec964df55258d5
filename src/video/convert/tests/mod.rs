//! What the tests of the kernels and of whole frames share.

mod frames;
mod kernels;

use fastrand::Rng;
use half::{bf16, f16};

use super::Normalize;
use super::normalize::Normalizer;
use crate::media::Plane;
use crate::video::{FloatType, Interpolation};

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
