//! Videos, arrays and model parameters as columns of Arrow and Parquet datasets.

#![deny(unsafe_code)]

mod blob;
mod build;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod dataset;
mod error;
pub mod feature;
pub mod format;
mod limits;
#[cfg(feature = "video")]
mod loader;
mod ops;
mod parallel;
mod parameters;
mod tensor;
mod video;

pub use {arrow, bytes, ndarray, serde};

pub use blob::*;
pub use build::*;
pub use dataset::*;
pub use error::{Error, ErrorKind, Result};
pub use feature::root::*;
pub use limits::{Limit, Limits};
#[cfg(feature = "video")]
pub use loader::*;
pub use ops::*;
pub use parallel::Cancel;
pub use parameters::*;
pub use tensor::*;
pub use video::*;
