//! AVX2 kernels for 8-bit pictures, chosen at run time.
//!
//! `color` converts rows and `resize` scales planes. Each returns false where the processor or the
//! input does not suit it, and its caller then takes the portable path. Tests hold each to a scalar
//! reference, bit for bit.

#![allow(unsafe_code)]

mod color;
mod resize;

pub(super) use color::convert_row;
pub(super) use resize::PlaneResizer;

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
