//! The integer types that a picture's samples come in.

pub(super) mod sealed {
    /// What conversion needs of a sample, kept out of the public trait.
    pub trait Number: bytemuck::Pod + Default + Send + Sync + Into<f32> {
        const MAX: f32;
        fn from_low_bits(bits: u32) -> Self;
    }
}

/// The type of one channel of a pixel: `u8` or `u16`.
pub trait Sample: sealed::Number {}

macro_rules! samples {
    ($($type:ty),*) => {$(
        impl Sample for $type {}

        impl sealed::Number for $type {
            const MAX: f32 = <$type>::MAX as f32;

            #[inline(always)]
            fn from_low_bits(bits: u32) -> Self {
                bits as Self
            }
        }
    )*};
}
samples!(u8, u16);
