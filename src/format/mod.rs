//! File formats for arrays and parameters.

pub mod npy;
mod stored;
