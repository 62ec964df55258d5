//! Still images: PNG, JPEG, WebP, GIF, TIFF and BMP, through the `image` crate.
//!
//! `decode` reads a file within the limits and turns it upright. `mode` then converts it to one of
//! Pillow's modes, with Pillow's arithmetic, so that the pixels equal those that `datasets` gives.
//! `encode` writes PNG for storage and JPEG for previews.

mod decode;
mod encode;
mod mode;

pub(crate) use decode::{decode, is_still_image, stretched, thumbnail};
pub(crate) use encode::{encode_jpeg, encode_png};
