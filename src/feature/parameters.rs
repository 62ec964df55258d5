//! The [`Parameters`] feature.
//!
//! It holds the column's options, and leaves the reading and the writing to [`ArrayFile`]. It
//! writes only the two formats that keep each parameter's config.

use std::io::Cursor;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::array::refuse_unreadable;
use super::file::is_on;
use super::json::Options;
use super::{Cell, Example, Feature};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::format::{ArrayFile, Format, SaveOptions};
use crate::parameters::ParameterSet;
use crate::storage::Context;

/// A column of checkpoints: each cell holds a [`ParameterSet`].
///
/// A cell is a safetensors file by default, with the order and the configs in its metadata.
/// Decoding knows any [`Format`] by content, and reads only the header: each tensor is read by its
/// byte range when it is asked for.
///
/// ```
/// use reelset::{Context, Example, Feature, ParameterSet, Parameters, Tensor};
///
/// let set = ParameterSet::from_tensors([("w", Tensor::scalar(2f32)), ("b", Tensor::scalar(1i64))])?;
/// let cell = Parameters::new().encode_example(Example::Value(set))?;
/// let set = Parameters::new().decode_example(&cell, &Context::new())?;
/// assert_eq!(set.names().collect::<Vec<_>>(), ["w", "b"]);
/// assert_eq!(set.get("b")?, Tensor::scalar(1i64));
/// # Ok::<(), reelset::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Parameters {
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<Format>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    compress: bool,
    #[serde(skip_serializing_if = "is_on")]
    decode: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    /// Options that a later release wrote, which are kept as they are.
    #[serde(flatten)]
    unknown: Options,
}

impl Default for Parameters {
    fn default() -> Self {
        Self { format: None, compress: false, decode: true, id: None, unknown: Options::new() }
    }
}

impl Parameters {
    /// Checkpoints that are stored as safetensors.
    pub fn new() -> Self {
        Self::default()
    }

    /// Encodes to safetensors or to Paddle's tar, which casts every value to float32.
    #[must_use]
    pub fn with_format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Gzips Paddle's tar.
    #[must_use]
    pub fn with_compress(self, compress: bool) -> Self {
        Self { compress, ..self }
    }

    /// Whether rows hold parameter sets, or `{bytes, path}` pairs.
    #[must_use]
    pub fn with_decode(self, decode: bool) -> Self {
        Self { decode, ..self }
    }

    /// A tag of the user's own, kept in the schema.
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Refuses a file that is about to become a cell, if no decoding could ever read it.
    #[doc(hidden)]
    pub fn check_cell(&self, cell: &Cell) -> Result<()> {
        refuse_unreadable(cell)
    }
}

impl Feature for Parameters {
    const NAME: &'static str = "Parameters";
    type Input = ParameterSet;
    type Output = ParameterSet;

    fn to_file(&self, set: ParameterSet) -> Result<Bytes> {
        let format = self.format.unwrap_or(Format::Safetensors);
        if !matches!(format, Format::Safetensors | Format::Paddle) {
            let why = format!(
                "parameters are stored as safetensors or paddle; {format} keeps no configs"
            );
            return Err(Error::invalid(why));
        }
        if format == Format::Paddle && set.nested_layout().is_some() {
            return Err(Error::invalid("nested state is stored as safetensors, not as paddle"));
        }
        let options = SaveOptions::new().with_compress(self.compress);
        let mut file = Cursor::new(Vec::new());
        ArrayFile::from_parameters(&set)?.write(&mut file, format, &options)?;
        Ok(file.into_inner().into())
    }

    fn open_file(&self, file: Blob, context: &Context) -> Result<ParameterSet> {
        let file = ArrayFile::from_blob(file, context)?;
        // A cell cannot ask for Flax's arrays, and would be an empty set without them.
        if file.is_empty()
            && let Ok(decoded) = file.clone().decode_flax()
        {
            return decoded.to_parameters();
        }
        file.to_parameters()
    }

    fn decodes(&self) -> bool {
        self.decode
    }

    fn encode_example(&self, example: Example<ParameterSet>) -> Result<Cell> {
        match example {
            Example::Cell(cell) => {
                self.check_cell(&cell)?;
                cell.without_duplicate()
            }
            Example::Value(set) => self.to_file(set).map(Cell::from),
        }
    }
}
