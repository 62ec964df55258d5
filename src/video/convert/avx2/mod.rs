//! AVX2 kernels, chosen at run time.
//!
//! `resize` scales 8-bit planes, `color` converts their rows, and `normalize` makes floats. Each
//! returns false where the processor or the input does not suit it, and its caller then takes the
//! portable path. Tests hold both to one scalar reference, bit for bit.

#![allow(unsafe_code)]

mod color;
mod normalize;
mod resize;

pub(super) use color::{convert_planar_row, convert_row};
pub(super) use normalize::{fence, normalize};
pub(super) use resize::{Shuffles, resize};

/// Runs `work`, compiled for AVX2 if the processor has it.
#[inline(always)]
pub(super) fn enabled(work: impl FnOnce()) {
    #[target_feature(enable = "avx2")]
    fn with_avx2(work: impl FnOnce()) {
        work();
    }
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        unsafe { with_avx2(work) }
    } else {
        work();
    }
}
