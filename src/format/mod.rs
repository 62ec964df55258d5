//! File formats for arrays and parameters.

pub(crate) mod image;
pub mod npy;
mod stored;
