//! The columns that come along with clips.

use super::batch::BatchColumn;
use crate::base::{Error, Result};
use crate::dataset::{Column, Dataset};
use crate::feature::{Array, Feature, FeatureType, Image};
use crate::format::pixels::Pixels;
use crate::tensor::{DType, Tensor};
use crate::value::Value;

/// How one column's rows are read.
#[derive(Debug)]
pub(super) enum ExtraColumn {
    Number(DType),
    /// Lists of numbers, which stack unless a row has gaps.
    Lists(Column<Array>),
    Arrays(Column<Array>),
    Images(Column<Image>),
    Other,
}

/// One row's part of a [`BatchColumn`]: an array, a plain value, or both.
pub(super) struct Entry {
    array: Option<Tensor>,
    value: Value,
}

impl ExtraColumn {
    pub(super) fn new(dataset: &Dataset, name: &str) -> Result<Self> {
        let feature = dataset.features().find(name)?.1;
        let field = feature.field(name);
        let is_number = |data_type: &arrow::datatypes::DataType| {
            data_type.is_integer()
                || data_type.is_floating()
                || *data_type == arrow::datatypes::DataType::Boolean
        };
        Ok(match (feature.downcast::<Array>(), feature.downcast::<Image>()) {
            (Some(array), _) if array.decodes() => Self::Arrays(dataset.column(name)?),
            (_, Some(image)) if image.decodes() => Self::Images(dataset.column(name)?),
            _ if matches!(feature, FeatureType::ClassLabel(_)) => Self::Number(DType::I64),
            _ if is_number(field.data_type()) => {
                feature.to_string().parse().map_or(Self::Other, Self::Number)
            }
            _ if !feature.has_cells() && Array::new().casts_from(&field) => {
                Self::Lists(dataset.column(name)?)
            }
            _ => Self::Other,
        })
    }

    pub(super) fn read(&self, dataset: &Dataset, row: usize, name: &str) -> Result<Entry> {
        let value = match self {
            Self::Arrays(_) | Self::Images(_) => Value::Null,
            _ => dataset.value(row, name)?,
        };
        let array = match (self, &value) {
            (Self::Number(dtype), Value::Bool(flag)) => Some(Tensor::scalar(*flag).cast(dtype)?),
            (Self::Number(dtype), Value::Int(number)) => Some(Tensor::scalar(*number).cast(dtype)?),
            (Self::Number(dtype), Value::UInt(number)) => {
                Some(Tensor::scalar(*number).cast(dtype)?)
            }
            (Self::Number(dtype), Value::Float(number)) => {
                Some(Tensor::scalar(*number).cast(dtype)?)
            }
            (Self::Lists(column), _) => {
                column.get(row).ok().flatten().filter(|array| !array.dtype().is_variable())
            }
            (Self::Arrays(column), _) => column.get(row)?,
            (Self::Images(column), _) => column.get(row)?.map(image).transpose()?,
            _ => None,
        };
        Ok(Entry { array, value })
    }

    pub(super) fn collect(&self, entries: Vec<Entry>) -> Result<BatchColumn> {
        let (arrays, values): (Vec<_>, Vec<_>) =
            entries.into_iter().map(|entry| (entry.array, entry.value)).unzip();
        let alike = |array: &Option<Tensor>| {
            array.is_some()
                && array.as_ref().map(Tensor::info) == arrays[0].as_ref().map(Tensor::info)
        };
        Ok(match self {
            _ if arrays.iter().all(alike) => BatchColumn::Stacked(Tensor::stack(
                &arrays.into_iter().flatten().collect::<Vec<_>>(),
            )?),
            Self::Arrays(_) | Self::Images(_) => BatchColumn::Arrays(arrays),
            _ => BatchColumn::Values(values),
        })
    }
}

fn image(pixels: Pixels<ndarray::Ix3>) -> Result<Tensor, Error> {
    match pixels {
        Pixels::U8(pixels) => pixels.try_into(),
        Pixels::U16(pixels) => pixels.try_into(),
    }
}
