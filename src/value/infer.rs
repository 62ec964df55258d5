//! The Arrow type of values that nobody has declared one for.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};

use super::to_arrow::to_array;
use super::{Value, list_item};
use crate::base::{Error, Result};
use crate::feature::storage;

impl Value {
    /// The narrowest type that holds this value and those of the type `known`, which may be `Null`.
    #[doc(hidden)]
    pub fn widen(&self, known: &DataType) -> Result<DataType> {
        let own = match self {
            Self::Null => DataType::Null,
            Self::Bool(_) => DataType::Boolean,
            Self::Int(_) => DataType::Int64,
            Self::UInt(_) => DataType::UInt64,
            Self::Float(_) => DataType::Float64,
            Self::Text(_) => DataType::Utf8,
            Self::Bytes(_) => DataType::Binary,
            Self::Cell(_) => storage::data_type(),
            Self::List(items) => DataType::new_list(
                items.iter().try_fold(DataType::Null, |known, item| item.widen(&known))?,
                true,
            ),
            Self::Struct(values) => {
                let fields = values
                    .iter()
                    .map(|(name, value)| Ok(Field::new(name, value.widen(&DataType::Null)?, true)));
                DataType::Struct(fields.collect::<Result<Vec<_>>>()?.into())
            }
            Self::Arrow(array) => array.data_type().clone(),
        };
        common(known, &own).ok_or_else(|| {
            Error::invalid(format!("{} follows values of the type {known}", self.kind()))
        })
    }

    /// An array of these values, of the narrowest type that holds them.
    #[doc(hidden)]
    pub fn to_arrow(values: &[Self]) -> Result<arrow::array::ArrayRef> {
        let data_type =
            values.iter().try_fold(DataType::Null, |known, value| value.widen(&known))?;
        to_array(&values.iter().collect::<Vec<_>>(), &data_type)
    }
}

fn common(one: &DataType, other: &DataType) -> Option<DataType> {
    Some(match (one, other) {
        _ if one == other => one.clone(),
        (DataType::Null, known) | (known, DataType::Null) => known.clone(),
        (DataType::UInt64, whole) | (whole, DataType::UInt64) if whole.is_integer() => {
            DataType::UInt64
        }
        _ if one.is_integer() && other.is_integer() => DataType::Int64,
        _ if [one, other].iter().all(|number| number.is_integer() || number.is_floating()) => {
            DataType::Float64
        }
        (DataType::Struct(one), DataType::Struct(other)) => {
            let mut fields: Vec<FieldRef> = one.to_vec();
            for field in other {
                match fields.iter_mut().find(|known| known.name() == field.name()) {
                    Some(known) => {
                        *known = Arc::new(Field::new(
                            field.name(),
                            common(known.data_type(), field.data_type())?,
                            true,
                        ))
                    }
                    None => fields.push(field.clone()),
                }
            }
            DataType::Struct(fields.into())
        }
        _ => DataType::new_list(
            common(list_item(one)?.data_type(), list_item(other)?.data_type())?,
            true,
        ),
    })
}
