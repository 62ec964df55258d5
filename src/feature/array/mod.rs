//! The [`Array`] feature.

mod column;
mod from_arrow;

use std::io::Cursor;
use std::ops::Range;

use arrow::array::Array as ArrowArray;
use arrow::datatypes::Field;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::json::Options;
use super::{Cell, Example, Feature, is_on, storage};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::Blob;
use crate::format::{ArrayFile, Format, SaveOptions, npy, zarr};
use crate::storage::Context;
use crate::tensor::{DType, DTypeKind, Order, Tensor, TensorInfo, shape_text};

/// A cell up to this size is fetched in one read, rather than its header first.
const SMALL_CELL: u64 = 64 << 10;

/// A column of n-dimensional arrays: actions, embeddings, depth maps.
///
/// A cell is an `.npy` by default; bf16 goes to safetensors and variable strings to a zipped Zarr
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
        match cell.bytes().filter(|_| self.dtype.is_some() || self.shape.is_some()) {
            Some(file) => self.open_checked(file.clone(), &Context::new()).map(drop),
            None => Ok(()),
        }
    }

    /// Gives the declared type to values that came without a choice of one, such as lists.
    /// Floats may round; any other change of value is an error.
    #[doc(hidden)]
    pub fn adopt(&self, values: Tensor) -> Result<Tensor> {
        let Some(dtype) = self.dtype.as_ref().filter(|dtype| *dtype != values.dtype()) else {
            return Ok(values);
        };
        if values.is_empty() {
            return Tensor::zeros(TensorInfo::new(dtype.clone(), values.shape())?);
        }
        let may_round = dtype.is_float() || !dtype.is_real() || !values.dtype().is_float();
        let is_whole = || -> Result<bool> {
            Ok(values.cast(&DType::F64)?.values::<f64>()?.iter().all(|value| value.fract() == 0.0))
        };
        match values.cast_in_range(dtype)? {
            Some(cast) if may_round || is_whole()? => Ok(cast),
            _ => Err(Error::invalid(format!("a value does not fit the declared type, {dtype}"))),
        }
    }

    fn check(&self, info: &TensorInfo) -> Result<()> {
        let is_alike = |declared: &DType| match (declared.kind(), info.dtype().kind()) {
            (DTypeKind::Text, DTypeKind::FixedText(_)) => true,
            (DTypeKind::Bytes, DTypeKind::FixedBytes(_)) => true,
            _ => declared.to_standard() == info.dtype().to_standard(),
        };
        if let Some(declared) = self.dtype.as_ref().filter(|declared| !is_alike(declared)) {
            let why = format!("the array's dtype is {}, but {declared} is declared", info.dtype());
            return Err(Error::invalid(why));
        }
        let Some(declared) = &self.shape else { return Ok(()) };
        let fits = |(declared, len): (&Option<usize>, &usize)| declared.is_none_or(|d| d == *len);
        if declared.len() == info.shape().len() && declared.iter().zip(info.shape()).all(fits) {
            return Ok(());
        }
        let axis = |len: &Option<usize>| len.map_or("None".to_owned(), |len| len.to_string());
        let declared = shape_text(&declared.iter().map(axis).collect::<Vec<_>>());
        let why = format!(
            "the array's shape is {}, but {declared} is declared",
            shape_text(info.shape())
        );
        Err(Error::invalid(why))
    }

    fn format_for(&self, dtype: &DType) -> Result<Format> {
        match self.format {
            Some(format @ (Format::Paddle | Format::PaddleParameter)) => Err(Error::invalid(
                format!("the format {format} is for Parameters, since it keeps no type"),
            )),
            Some(format) => Ok(format),
            None if self.zarr.is_some() || dtype.is_variable() => Ok(Format::Zarr),
            None if *dtype.kind() == DTypeKind::BFloat16 => Ok(Format::Safetensors),
            None => Ok(Format::Npy),
        }
    }
}

/// What a file in one of the array formats holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ArrayContent {
    /// One array with no name of its own.
    One,
    Named,
}

/// `None` if the file is in no array format.
pub(super) fn content_of(file: &Blob, context: &Context) -> Result<Option<ArrayContent>> {
    let opened = || ArrayFile::from_blob(file.clone(), context);
    let is_lone = |file: ArrayFile| file.names().eq(["arr_0"]);
    // A damaged file keeps its kind, so that decoding it says what is wrong.
    let is_array = match Format::detect(file, context) {
        Ok(Some(Format::Npy)) => true,
        Ok(Some(Format::Npz | Format::Zarr)) => opened().map_or(true, is_lone),
        Ok(Some(Format::Safetensors | Format::Paddle)) => opened().is_ok_and(is_lone),
        // These have no magic number, so only a file that opens counts.
        Ok(Some(_)) => match opened() {
            Ok(file) if !file.is_empty() => is_lone(file),
            _ => return Ok(None),
        },
        Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
        _ => return Ok(None),
    };
    Ok(Some(if is_array { ArrayContent::One } else { ArrayContent::Named }))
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
        if file.len() <= SMALL_CELL {
            let bytes = file.read_all()?;
            if bytes.starts_with(npy::MAGIC) {
                let tensor = npy::read(&bytes.into(), context.limits())?;
                return self.check(tensor.info()).map(|()| tensor);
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
            Example::Cell(cell) => self.check_cell(&cell).and_then(|()| cell.without_duplicate()),
            Example::Value(tensor) => self.to_file(tensor).map(Cell::from),
        }
    }
}
