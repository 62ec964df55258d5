//! The columns that come along with the clips.
//!
//! A fetcher reads each row's entry as an array where it can, and as a plain value. Only the whole
//! batch shows which form serves: the arrays are stacked if all rows have one of the same type and
//! shape, and otherwise the column stays a list.

use std::ops::Range;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};

use super::batch::BatchColumn;
use crate::base::{ErrorKind, Result};
use crate::dataset::{Column, Dataset};
use crate::feature::{Array, Feature, FeatureType, Image};
use crate::format::pixels::Pixels;
use crate::tensor::{DType, DTypeKind, Element, Tensor};
use crate::value::Value;

/// A column that comes along with the clips.
#[derive(Debug)]
pub(super) struct ExtraColumn {
    pub(super) name: String,
    kind: ColumnKind,
}

/// How a column's rows are read.
#[derive(Debug)]
enum ColumnKind {
    Number(DType),
    /// Lists of numbers, which stack unless a row has gaps.
    Lists(Column<Array>),
    Arrays(Column<Array>),
    Images(Column<Image>),
    Other,
}

/// One row's part of a [`BatchColumn`]: an array, a plain value, or both.
pub(super) struct ColumnEntry {
    pub(super) array: Option<Tensor>,
    /// It is `None` if the column has only arrays.
    pub(super) value: Option<Value>,
}

impl From<Tensor> for ColumnEntry {
    fn from(array: Tensor) -> Self {
        Self { array: Some(array), value: None }
    }
}

impl ExtraColumn {
    pub(super) fn new(dataset: &Dataset, name: &str) -> Result<Self> {
        Ok(Self { name: name.to_owned(), kind: ColumnKind::of(dataset, name)? })
    }

    pub(super) fn read(&self, dataset: &Dataset, row: usize) -> Result<ColumnEntry> {
        let value =
            if self.holds_files() { Value::Null } else { dataset.value(row, &self.name)? };
        let array = match &self.kind {
            ColumnKind::Number(dtype) => number_to_tensor(&value, dtype)?,
            ColumnKind::Lists(column) => match column.get(row) {
                Ok(Some(array)) if !array.dtype().is_variable() => Some(array),
                Ok(_) => None,
                // A list with gaps, or with rows of different lengths, is no array.
                Err(error) if error.kind() == ErrorKind::Invalid => None,
                Err(error) => return Err(error),
            },
            ColumnKind::Arrays(column) => column.get(row)?,
            ColumnKind::Images(column) => match column.get(row)? {
                Some(Pixels::U8(pixels)) => Some(pixels.try_into()?),
                Some(Pixels::U16(pixels)) => Some(pixels.try_into()?),
                None => None,
            },
            ColumnKind::Other => None,
        };
        Ok(ColumnEntry { array, value: (!self.holds_files()).then_some(value) })
    }

    /// Whether its cells are files that decode to arrays, and so have no plain value.
    fn holds_files(&self) -> bool {
        matches!(self.kind, ColumnKind::Arrays(_) | ColumnKind::Images(_))
    }
}

impl ColumnKind {
    fn of(dataset: &Dataset, name: &str) -> Result<Self> {
        let (_, feature) = dataset.features().find(name)?;
        if let Some(array) = feature.downcast::<Array>()
            && array.decodes()
        {
            return Ok(Self::Arrays(dataset.column(name)?));
        }
        if let Some(image) = feature.downcast::<Image>()
            && image.decodes()
        {
            return Ok(Self::Images(dataset.column(name)?));
        }
        if let FeatureType::ClassLabel(_) = feature {
            return Ok(Self::Number(DType::I64));
        }
        let field = feature.field(name);
        let data_type = field.data_type();
        if data_type.is_integer() || data_type.is_floating() || *data_type == DataType::Boolean {
            // A number's feature displays as the name of its dtype.
            return match feature.to_string().parse() {
                Ok(dtype) => Ok(Self::Number(dtype)),
                Err(_) => Ok(Self::Other),
            };
        }
        if !feature.has_cells() && Array::new().casts_from(&field) {
            return Ok(Self::Lists(dataset.column(name)?));
        }
        Ok(Self::Other)
    }
}

fn number_to_tensor(value: &Value, dtype: &DType) -> Result<Option<Tensor>> {
    let scalar = match *value {
        Value::Bool(flag) => Tensor::scalar(flag),
        Value::Int(number) => Tensor::scalar(number),
        Value::UInt(number) => Tensor::scalar(number),
        Value::Float(number) => Tensor::scalar(number),
        _ => return Ok(None),
    };
    Ok(Some(scalar.cast(dtype)?))
}

/// Makes a batch's column from the entries of its rows.
pub(super) fn collate(entries: Vec<ColumnEntry>) -> Result<BatchColumn> {
    if can_stack(&entries) {
        let arrays: Vec<_> = entries.into_iter().filter_map(|entry| entry.array).collect();
        Ok(BatchColumn::Stacked(Tensor::stack(&arrays)?))
    } else if entries.iter().all(|entry| entry.value.is_none()) {
        Ok(BatchColumn::Arrays(entries.into_iter().map(|entry| entry.array).collect()))
    } else {
        let value = |entry: ColumnEntry| match (entry.value, entry.array) {
            (None, Some(array)) => nested_lists(&array),
            (value, _) => Ok(value.unwrap_or(Value::Null)),
        };
        entries.into_iter().map(value).collect::<Result<_>>().map(BatchColumn::Values)
    }
}

/// An array of numbers as a plain value, for a batch in which other rows have gaps.
fn nested_lists(array: &Tensor) -> Result<Value> {
    fn items<T: Element + Into<Value>>(array: &Tensor) -> Result<Vec<Value>> {
        Ok(array.cast(&T::DTYPE)?.to_vec::<T>()?.into_iter().map(T::into).collect())
    }
    let mut values = match array.dtype().kind() {
        DTypeKind::Bool => items::<bool>(array)?,
        DTypeKind::Int(_) => items::<i64>(array)?,
        DTypeKind::UInt(_) => items::<u64>(array)?,
        _ => items::<f64>(array)?,
    };
    for (axis, len) in array.shape().iter().enumerate().rev() {
        let mut items = values.into_iter();
        let lists = 0..array.shape()[..axis].iter().product();
        values = lists.map(|_| Value::List(items.by_ref().take(*len).collect())).collect();
    }
    Ok(values.swap_remove(0))
}

/// Whether every entry has an array, and all have the same type and shape.
fn can_stack(entries: &[ColumnEntry]) -> bool {
    entries.iter().all(|entry| match (&entry.array, &entries[0].array) {
        (Some(array), Some(first)) => array.info() == first.info(),
        _ => false,
    })
}

/// Goes through some rows of a column of numbers, in order. A null comes as NaN.
pub(super) fn visit_numbers(
    dataset: &Dataset,
    column: &str,
    rows: Range<usize>,
    mut visit: impl FnMut(usize, f64),
) -> Result<()> {
    const ROWS_AT_ONCE: usize = 1 << 16;
    for first in rows.clone().step_by(ROWS_AT_ONCE) {
        let rows = Vec::from_iter(first..rows.end.min(first + ROWS_AT_ONCE));
        let numbers = cast(dataset.take(&rows, &[column])?.column(0), &DataType::Float64)?;
        for (row, number) in rows.into_iter().zip(numbers.as_primitive::<Float64Type>()) {
            visit(row, number.unwrap_or(f64::NAN));
        }
    }
    Ok(())
}
