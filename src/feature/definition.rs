//! The [`Feature`] trait.
//!
//! An implementer writes `to_file` and `open_file`. The provided methods build cells and whole
//! columns on those two, and leave the Arrow work to `storage`. A method that is added later needs
//! a default, since users implement this trait.

use std::fmt::Debug;

use arrow::array::{Array, StructArray};
use arrow::datatypes::{DataType, Field};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Cell, FeatureType, storage};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::storage::Context;

/// What can be encoded into a cell.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Example<T> {
    /// A file that exists already, by its bytes, its path or both.
    Cell(Cell),
    /// A value to make a file of.
    Value(T),
}

impl<T> From<Cell> for Example<T> {
    fn from(cell: Cell) -> Self {
        Self::Cell(cell)
    }
}

/// A column type whose cells are files, stored as `struct<bytes: binary, path: string>`.
///
/// An implementer says how a value becomes a file and back, and gets the rest. The serde form is
/// the feature's options in the schema; leave defaults out of it, since `datasets` concatenates
/// only columns that are spelled alike.
///
/// ```
/// use reelset::serde::{Deserialize, Serialize};
/// use reelset::{Blob, Cell, Context, Error, ErrorKind, Example, Feature, Result, bytes::Bytes};
///
/// #[derive(Clone, Debug, Serialize, Deserialize)]
/// #[serde(crate = "reelset::serde")]
/// struct Text;
///
/// impl Feature for Text {
///     const NAME: &'static str = "Text";
///     type Input = String;
///     type Output = String;
///
///     fn to_file(&self, text: String) -> Result<Bytes> {
///         Ok(text.into())
///     }
///
///     fn open_file(&self, file: Blob, _: &Context) -> Result<String> {
///         let bytes = file.read_all()?.into();
///         String::from_utf8(bytes).map_err(|why| Error::new(ErrorKind::Corrupt, why))
///     }
/// }
///
/// let cell = Text.encode_example(Example::Value("a cat jumps".into()))?;
/// assert_eq!(Text.decode_example(&cell, &Context::new())?, "a cat jumps");
///
/// let damaged = Cell::from(Bytes::from_static(b"\xff"));
/// let error = Text.decode_example(&damaged, &Context::new()).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Corrupt);
/// # Ok::<(), Error>(())
/// ```
pub trait Feature: Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The type's name in the schema. Give your own a prefix, as in `acme.Text`, since `datasets`
    /// and later releases may take any plain one.
    const NAME: &'static str;
    /// What a file is made from.
    type Input;
    /// What a file decodes to.
    type Output;

    /// Makes a file of a value.
    fn to_file(&self, value: Self::Input) -> Result<Bytes>;

    /// Opens a file. It need read only the parts of the blob that it uses.
    fn open_file(&self, file: Blob, context: &Context) -> Result<Self::Output>;

    /// Whether rows hold decoded values rather than `{bytes, path}` pairs.
    fn decodes(&self) -> bool {
        true
    }

    /// Whether a column of this type holds values, such as nested lists of pixels, that
    /// [`input_from_arrow`](Self::input_from_arrow) reads.
    fn casts_from(&self, _field: &Field) -> bool {
        false
    }

    /// One row, not null, of a column that [`casts_from`](Self::casts_from) accepted.
    fn input_from_arrow(
        &self,
        field: &Field,
        _column: &dyn Array,
        _row: usize,
    ) -> Result<Self::Input> {
        Err(storage::cannot_cast(field.data_type(), Self::NAME))
    }

    /// The Arrow type of the column. It is the same for every feature, so do not override it.
    fn storage_type(&self) -> DataType {
        storage::data_type()
    }

    /// Makes a cell.
    ///
    /// A cell with bytes keeps them, unless its path is absolute and that file holds the same
    /// bytes; then the path alone is kept.
    fn encode_example(&self, example: Example<Self::Input>) -> Result<Cell> {
        match example {
            Example::Cell(cell) => cell.without_duplicate(),
            Example::Value(value) => self.to_file(value).map(Cell::from),
        }
    }

    /// Opens a cell. Its bytes win over its path.
    fn decode_example(&self, cell: &Cell, context: &Context) -> Result<Self::Output> {
        storage::require_decoding(self)?;
        let file = cell.open(context)?;
        self.open_file(file.clone(), context).map_err(|error| file.locate_error(error))
    }

    /// Casts paths, binary, structs of either or both, and columns of values. Nulls stay null.
    ///
    /// The result comes in chunks, because one `binary` array holds under 2 GiB.
    fn cast_storage(&self, column: &dyn Array) -> Result<Vec<StructArray>> {
        self.cast_field(&Field::new("", column.data_type().clone(), true), column)
    }

    /// [`cast_storage`](Self::cast_storage) for a column with a name or an extension type.
    fn cast_field(&self, field: &Field, column: &dyn Array) -> Result<Vec<StructArray>> {
        let cast = if !storage::casts_from(column.data_type()) && self.casts_from(field) {
            storage::encode_rows(column, |row| {
                self.to_file(self.input_from_arrow(field, column, row)?)
            })
        } else {
            storage::cast(column, Self::NAME)
        };
        cast.map_err(|error: Error| storage::in_field(error, field))
    }

    /// Reads each linked file into its cell, several at a time, and keeps the file's name.
    fn embed_storage(&self, cells: &StructArray, context: &Context) -> Result<Vec<StructArray>> {
        storage::embed(cells, context)
    }

    /// The feature itself when it decodes, else its `bytes` and `path` fields. It follows from
    /// [`decodes`](Self::decodes), so do not override it.
    fn flatten(&self) -> FeatureType {
        if self.decodes() { FeatureType::of(self.clone()) } else { storage::fields() }
    }
}
