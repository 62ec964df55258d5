//! What the filters that have a `dtype` option share.
//!
//! Such a filter has two types: `dtype` for its values, and `astype` for how they are stored. A
//! [`StorageCast`] goes between the two, and refuses where NumPy would wrap around in silence.

use serde::{Deserialize, Serialize};

use super::check_bound;
use crate::base::{Error, Limits, Result};
use crate::tensor::{DType, Tensor};

/// A type in a config, which is written back as it was spelled.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct ConfigDType {
    text: String,
    pub(super) dtype: DType,
}

impl TryFrom<String> for ConfigDType {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let dtype = match text.as_str() {
            "|O" | "O" | "object" => DType::TEXT,
            code => DType::from_descr(&code.into(), &Limits::default())?,
        };
        Ok(Self { text, dtype })
    }
}

impl From<ConfigDType> for String {
    fn from(dtype: ConfigDType) -> Self {
        dtype.text
    }
}

/// The options `dtype` and `astype`, which defaults to `dtype`.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FilterTypes {
    dtype: ConfigDType,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    astype: Option<ConfigDType>,
}

impl FilterTypes {
    pub(super) fn cast(&self) -> StorageCast<'_> {
        StorageCast {
            values: &self.dtype.dtype,
            stored: &self.astype.as_ref().unwrap_or(&self.dtype).dtype,
        }
    }
}

/// The cast between the type of a filter's values and their stored type.
#[derive(Clone, Copy)]
pub(super) struct StorageCast<'a> {
    pub(super) values: &'a DType,
    pub(super) stored: &'a DType,
}

impl StorageCast<'_> {
    /// The input of a lossy filter. Taking another type's bytes for these would destroy them.
    pub(super) fn input(self, buffer: Tensor) -> Result<Tensor> {
        let given = buffer.dtype();
        let expected = self.values;
        if given == expected {
            Ok(buffer)
        } else if given.is_time() && expected.is_integer() && expected.size() == given.size() {
            buffer.reinterpret(expected)
        } else {
            Err(Error::invalid(format!("its dtype is {expected}, but the data's type is {given}")))
        }
    }

    /// Casts to the stored type, refusing what would wrap around.
    pub(super) fn store(self, values: &Tensor) -> Result<Tensor> {
        values.cast_in_range(self.stored)?.ok_or_else(|| self.does_not_fit())
    }

    pub(super) fn does_not_fit(self) -> Error {
        Error::invalid(format!(
            "a value does not fit the type {} that it is stored as",
            self.stored
        ))
    }

    /// A decoder's input as the stored type, if its values will not take more than `max_size`.
    pub(super) fn stored_values(self, buffer: &Tensor, max_size: usize) -> Result<Tensor> {
        let stored = buffer.reinterpret(self.stored)?;
        check_bound(stored.len().saturating_mul(self.values.size()), max_size)?;
        Ok(stored)
    }

    pub(super) fn max_encoded_size(self, size: usize) -> usize {
        size.div_ceil(self.values.size().max(1)).saturating_mul(self.stored.size())
    }
}

/// Applies `change` to each value as an `f64`.
pub(super) fn map_as_f64(tensor: &Tensor, change: impl Fn(f64) -> f64) -> Result<Tensor> {
    let wide = tensor.cast(&DType::F64)?;
    Tensor::from_vec([wide.len()], wide.values::<f64>()?.iter().map(|x| change(*x)).collect())
}
