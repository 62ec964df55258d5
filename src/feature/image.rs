//! The [`Image`] feature.
//!
//! It holds the column's options, and leaves the decoding and the encoding to `format::image`.

use arrow::array::Array;
use arrow::datatypes::Field;
use bytes::Bytes;
use ndarray::Ix3;
use serde::{Deserialize, Serialize};

use super::file::is_on;
use super::json::Options;
use super::{Feature, pixels};
use crate::base::Result;
use crate::blob::Blob;
use crate::format::image;
use crate::format::pixels::Pixels;
use crate::storage::Context;

/// A column of PNG, JPEG, WebP, GIF, TIFF or BMP files, of 8 or 16 bits.
///
/// A cell decodes to upright pixels of shape (height, width, channels). Pixels encode to PNG.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Image {
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<String>,
    #[serde(skip_serializing_if = "is_on")]
    decode: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    /// Options that `datasets` or a later release wrote, which are kept as they are.
    #[serde(flatten)]
    unknown: Options,
}

impl Default for Image {
    fn default() -> Self {
        Self { mode: None, decode: true, id: None, unknown: Options::new() }
    }
}

impl Image {
    /// Images that decode to the channels that their files have.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether rows hold pixels, or `{bytes, path}` pairs.
    #[must_use]
    pub fn with_decode(self, decode: bool) -> Self {
        Self { decode, ..self }
    }

    /// A tag of the user's own, kept in the schema.
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Decodes to one of Pillow's modes: `L`, `LA`, `RGB`, `RGBA`, `I;16`, or `P` for the
    /// indices of a PNG with a palette, which is how masks are often stored.
    #[must_use]
    pub fn with_mode(self, mode: impl Into<String>) -> Self {
        Self { mode: Some(mode.into()), ..self }
    }
}

impl Feature for Image {
    const NAME: &'static str = "Image";
    type Input = Pixels<Ix3>;
    type Output = Pixels<Ix3>;

    fn to_file(&self, pixels: Pixels<Ix3>) -> Result<Bytes> {
        image::encode_png(&pixels)
    }

    fn open_file(&self, file: Blob, context: &Context) -> Result<Pixels<Ix3>> {
        image::decode(&file, self.mode.as_deref(), context.limits())
    }

    fn decodes(&self) -> bool {
        self.decode
    }

    fn casts_from(&self, field: &Field) -> bool {
        pixels::holds_pixels(field, [2, 3])
    }

    fn input_from_arrow(
        &self,
        field: &Field,
        column: &dyn Array,
        row: usize,
    ) -> Result<Pixels<Ix3>> {
        pixels::read(field, column, row)?.into_image()
    }
}
