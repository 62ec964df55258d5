//! Neighbouring rows of one column, as they travel from a shard to the caller.
//!
//! A plain column travels as an Arrow array. An Arrow array cannot hold a byte range, so a column
//! with cells travels as [`Value`]s, and its bytes are read only if [`join`] makes an array of it.

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field};

use super::agreement::keeps_values;
use crate::base::Result;
use crate::feature::FeatureType;
use crate::value::{Value, has_cells, to_array, used_bytes};

#[derive(Clone, Debug)]
pub(crate) enum ColumnSlice {
    Arrow(ArrayRef),
    /// Rows whose cells are still byte ranges.
    Values(Vec<Value>),
}

/// Whether a read needs the names of embedded files, which lie in another page than their bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileNames {
    Needed,
    Optional,
}

impl ColumnSlice {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Arrow(array) => array.len(),
            Self::Values(values) => values.len(),
        }
    }

    /// About how much memory the rows take as Arrow.
    pub(crate) fn size(&self) -> u64 {
        match self {
            Self::Arrow(array) => used_bytes(array) as u64,
            Self::Values(values) => values.iter().map(Value::size).sum(),
        }
    }

    /// A value for each row. Types without cells stay [`Value::Arrow`].
    pub(crate) fn into_values(self) -> Result<Vec<Value>> {
        match self {
            Self::Values(values) => Ok(values),
            Self::Arrow(array) if has_cells(array.data_type()) => {
                (0..array.len()).map(|row| Value::from_arrow(&array, row)).collect()
            }
            Self::Arrow(array) => {
                Ok((0..array.len()).map(|row| Value::Arrow(array.slice(row, 1))).collect())
            }
        }
    }

    fn into_array(self, data_type: &DataType) -> Result<ArrayRef> {
        match self {
            Self::Arrow(array) => Ok(array),
            Self::Values(values) => to_array(&values.iter().collect::<Vec<_>>(), data_type),
        }
    }

    /// Casts rows of the field `from`, reading no cell that stays a cell. An error's row counts
    /// from the start of the slice.
    pub(crate) fn cast(self, from: &Field, to: &FeatureType, out: &mut Vec<Self>) -> Result<()> {
        if matches!(self, Self::Values(_)) && keeps_values(from.data_type(), &to.data_type()) {
            out.push(self);
            return Ok(());
        }
        let array = self.into_array(from.data_type())?;
        for chunk in to.cast(from, &array)? {
            out.push(Self::Arrow(chunk));
        }
        Ok(())
    }
}

/// Makes one array of slices that have this type.
pub(crate) fn join(slices: Vec<ColumnSlice>, data_type: &DataType) -> Result<ArrayRef> {
    // Neighbouring values are converted together, so that their cells are read into one buffer.
    let mut merged: Vec<ColumnSlice> = Vec::new();
    for slice in slices {
        match (merged.last_mut(), slice) {
            (Some(ColumnSlice::Values(last)), ColumnSlice::Values(values)) => last.extend(values),
            (_, slice) => merged.push(slice),
        }
    }
    if merged.is_empty() {
        return Ok(new_empty_array(data_type));
    }
    let mut arrays = Vec::with_capacity(merged.len());
    for slice in merged {
        arrays.push(slice.into_array(data_type)?);
    }
    Ok(concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}
