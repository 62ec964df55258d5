//! The [`Array`] feature.
//!
//! A cell is a file with one array, which `format` reads and writes. This file holds the column's
//! options and checks each array against the declared type and shape. `column` decodes many cells
//! at once, `from_arrow` reads arrays out of nested lists, `to_arrow` puts them back, and `detect`
//! tells an array's file from a checkpoint.

mod column;
mod detect;
pub(super) mod from_arrow;
mod to_arrow;

use std::io::Cursor;
use std::ops::Range;

use arrow::array::Array as ArrowArray;
use arrow::datatypes::Field;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub(super) use self::detect::{ArrayContent, content_of, refuse_unreadable};
use super::file::is_on;
use super::json::Options;
use super::{Cell, Example, Feature, storage};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::format::{ArrayFile, Format, SaveOptions, npy, zarr};
use crate::storage::Context;
use crate::tensor::{DType, DTypeKind, Order, Tensor, TensorInfo, shape_text};

/// A cell up to this size is fetched in one read, rather than its header first.
const MAX_SINGLE_READ_BYTES: u64 = 64 << 10;

/// A column of n-dimensional arrays: actions, embeddings, depth maps.
///
/// A cell is an `.npy` by default; bf16 and fp8 go to safetensors and variable strings to a zipped Zarr
/// store, since NPY cannot hold them. Decoding knows any [`Format`] by content. A declared type
/// and shape are checked on encoding, and again on decoding.
///
/// ```
/// use reelset::{Context, DType, Example, Feature, Tensor, feature::Array};
///
/// let actions = Array::new().with_dtype(DType::F32).with_shape([None, Some(2)]);
/// let value = Tensor::from_vec([3, 2], vec![0f32, 1.0, 2.0, 3.0, 4.0, 5.0])?;
/// let cell = actions.encode_example(Example::Value(value))?;
/// assert_eq!(actions.decode_rows(&cell, 2..3, &Context::new())?.to_vec::<f32>()?, [4.0, 5.0]);
/// assert!(actions.encode_example(Example::Value(Tensor::scalar(1f32))).is_err());
/// # Ok::<(), reelset::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Array {
    #[serde(skip_serializing_if = "Option::is_none")]
    dtype: Option<DType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shape: Option<Vec<Option<usize>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<Format>,
    #[serde(skip_serializing_if = "Option::is_none")]
    zarr: Option<zarr::Options>,
    #[serde(skip_serializing_if = "is_on")]
    decode: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    /// Options that a later release wrote, which are kept as they are.
    #[serde(flatten)]
    unknown: Options,
}

impl Default for Array {
    fn default() -> Self {
        let unknown = Options::new();
        Self { dtype: None, shape: None, format: None, zarr: None, decode: true, id: None, unknown }
    }
}

impl Array {
    /// Arrays of any type and shape.
    pub fn new() -> Self {
        Self::default()
    }

    /// Requires this type, in either byte order.
    #[must_use]
    pub fn with_dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// Requires this shape. `None` leaves an axis free.
    #[must_use]
    pub fn with_shape(self, shape: impl Into<Vec<Option<usize>>>) -> Self {
        Self { shape: Some(shape.into()), ..self }
    }

    /// Encodes to this format: NPY, NPZ (deflated), msgpack, Zarr (zipped) or safetensors.
    #[must_use]
    pub fn with_format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Encodes to a zipped Zarr store with these codecs and chunks.
    #[must_use]
    pub fn with_zarr(self, options: zarr::Options) -> Self {
        Self { zarr: Some(options), ..self }
    }

    /// Whether rows hold arrays, or `{bytes, path}` pairs.
    #[must_use]
    pub fn with_decode(self, decode: bool) -> Self {
        Self { decode, ..self }
    }

    /// A tag of the user's own, kept in the schema.
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// The type that is required, if one is.
    pub fn dtype(&self) -> Option<&DType> {
        self.dtype.as_ref()
    }

    /// The shape that is required, if one is.
    pub fn shape(&self) -> Option<&[Option<usize>]> {
        self.shape.as_deref()
    }

    /// Decodes a part of a cell's first axis, reading only its bytes or chunks.
    pub fn decode_rows(
        &self,
        cell: &Cell,
        rows: Range<usize>,
        context: &Context,
    ) -> Result<Tensor> {
        storage::require_decoding(self)?;
        let file = self.open_checked(cell.open(context)?, context)?;
        file.get_rows(file.only_name()?, rows)
    }

    /// Opens a cell's file, and checks its header against the declaration.
    #[doc(hidden)]
    pub fn open_checked(&self, blob: Blob, context: &Context) -> Result<ArrayFile> {
        let file = ArrayFile::from_blob(blob.clone(), context)?;
        self.check(&file.info(file.only_name()?)?).map_err(|error| blob.locate_error(error))?;
        Ok(file)
    }

    /// Checks a file that is about to become a cell. A link is checked when it is decoded.
    #[doc(hidden)]
    pub fn check_cell(&self, cell: &Cell) -> Result<()> {
        refuse_unreadable(cell)?;
        if let Some(file) = cell.bytes()
            && (self.dtype.is_some() || self.shape.is_some())
        {
            self.open_checked(file.clone(), &Context::new())?;
        }
        Ok(())
    }

    /// Gives the declared type to values that came without a choice of one, such as lists.
    /// Floats may round; any other change of value is an error.
    #[doc(hidden)]
    pub fn adopt(&self, values: Tensor) -> Result<Tensor> {
        let dtype = match &self.dtype {
            Some(dtype) if dtype != values.dtype() => dtype,
            _ => return Ok(values),
        };
        if values.is_empty() {
            return Tensor::zeros(TensorInfo::new(dtype.clone(), values.shape())?);
        }
        let drops_fractions = values.dtype().is_float() && dtype.is_real() && !dtype.is_float();
        match values.cast_in_range(dtype)? {
            Some(cast) if !drops_fractions || are_whole_numbers(&values)? => Ok(cast),
            _ => Err(Error::invalid(format!("a value does not fit the declared type, {dtype}"))),
        }
    }

    /// Refuses an array whose type or shape is not the declared one.
    fn check(&self, info: &TensorInfo) -> Result<()> {
        if let Some(declared) = &self.dtype
            && !dtype_fits(info.dtype(), declared)
        {
            let why = format!("the array's dtype is {}, but {declared} is declared", info.dtype());
            return Err(Error::invalid(why));
        }
        if let Some(declared) = &self.shape
            && !shape_fits(info.shape(), declared)
        {
            let shape = shape_text(info.shape());
            let declared = declared_shape_text(declared);
            let why = format!("the array's shape is {shape}, but {declared} is declared");
            return Err(Error::invalid(why));
        }
        Ok(())
    }

    /// The format that is asked for, or else the simplest one that holds this type.
    fn format_for(&self, dtype: &DType) -> Result<Format> {
        match self.format {
            Some(format @ (Format::Paddle | Format::PaddleParameter)) => Err(Error::invalid(
                format!("the format {format} is for Parameters, since it keeps no type"),
            )),
            Some(format) => Ok(format),
            None if self.zarr.is_some() || dtype.is_variable() => Ok(Format::Zarr),
            None if dtype.is_small_float() => Ok(Format::Safetensors),
            None => Ok(Format::Npy),
        }
    }
}

fn are_whole_numbers(values: &Tensor) -> Result<bool> {
    let doubles = values.cast(&DType::F64)?;
    Ok(doubles.values::<f64>()?.iter().all(|value| value.fract() == 0.0))
}

/// Byte order and padding do not matter, and strings of a fixed width fit a variable type.
fn dtype_fits(dtype: &DType, declared: &DType) -> bool {
    match (dtype.kind(), declared.kind()) {
        (DTypeKind::FixedText(_), DTypeKind::Text) => true,
        (DTypeKind::FixedBytes(_), DTypeKind::Bytes) => true,
        _ => dtype.to_standard() == declared.to_standard(),
    }
}

fn shape_fits(shape: &[usize], declared: &[Option<usize>]) -> bool {
    shape.len() == declared.len()
        && shape.iter().zip(declared).all(|(len, axis)| axis.is_none() || *axis == Some(*len))
}

/// A declared shape as Python writes it: `(None, 3)`.
fn declared_shape_text(declared: &[Option<usize>]) -> String {
    let mut axes = Vec::new();
    for axis in declared {
        axes.push(match axis {
            Some(len) => len.to_string(),
            None => "None".to_owned(),
        });
    }
    shape_text(&axes)
}

impl Feature for Array {
    const NAME: &'static str = "Array";
    type Input = Tensor;
    type Output = Tensor;

    fn to_file(&self, tensor: Tensor) -> Result<Bytes> {
        self.check(tensor.info())?;
        // In C order, a slice of the first axis is one range of bytes.
        let tensor = tensor.to_order(Order::C)?;
        let format = self.format_for(tensor.dtype())?;
        if format == Format::Npy && self.zarr.is_none() && !tensor.dtype().is_variable() {
            return npy::to_bytes(&tensor);
        }
        let options = SaveOptions::new()
            .with_compress(format == Format::Npz)
            .with_zarr(self.zarr.clone().unwrap_or_default());
        let mut file = Cursor::new(Vec::new());
        ArrayFile::from(tensor).write(&mut file, format, &options)?;
        Ok(file.into_inner().into())
    }

    fn open_file(&self, file: Blob, context: &Context) -> Result<Tensor> {
        if file.len() <= MAX_SINGLE_READ_BYTES {
            let bytes = file.read_all()?;
            if bytes.starts_with(npy::MAGIC) {
                let tensor = npy::read(&bytes.into(), context.limits())?;
                self.check(tensor.info())?;
                return Ok(tensor);
            }
            return self.open_checked(bytes.into(), context)?.get_index(0);
        }
        self.open_checked(file, context)?.get_index(0)
    }

    fn decodes(&self) -> bool {
        self.decode
    }

    fn casts_from(&self, field: &Field) -> bool {
        from_arrow::holds_arrays(field)
    }

    fn input_from_arrow(
        &self,
        field: &Field,
        column: &dyn ArrowArray,
        row: usize,
    ) -> Result<Tensor> {
        self.adopt(from_arrow::read(field, column, row, self.shape().unwrap_or_default())?)
    }

    fn encode_example(&self, example: Example<Tensor>) -> Result<Cell> {
        match example {
            Example::Cell(cell) => {
                self.check_cell(&cell)?;
                cell.without_duplicate()
            }
            Example::Value(tensor) => self.to_file(tensor).map(Cell::from),
        }
    }
}
