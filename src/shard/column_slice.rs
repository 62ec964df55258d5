//! Neighbouring rows of one column, as they travel from a shard to the caller.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field};

use crate::base::{Error, Result};
use crate::feature::FeatureType;
use crate::value::{Value, has_cells, is_binary, is_cell, list_item, to_array, used_bytes};

#[derive(Clone, Debug)]
pub(crate) enum ColumnSlice {
    Arrow(ArrayRef),
    /// Rows whose cells are still byte ranges.
    Values(Vec<Value>),
}

/// Whether a read needs the names of embedded files, which lie in another page than their bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Names {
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

    pub(super) fn into_array(self, data_type: &DataType) -> Result<ArrayRef> {
        match self {
            Self::Arrow(array) => Ok(array),
            Self::Values(values) => to_array(&values.iter().collect::<Vec<_>>(), data_type),
        }
    }

    /// Casts rows of the field `from`, reading no cell that stays a cell. An error's row counts
    /// from the start of the piece.
    pub(crate) fn cast(self, from: &Field, to: &FeatureType, out: &mut Vec<Self>) -> Result<()> {
        let array = match self {
            Self::Values(values) if keeps_values(from.data_type(), &to.data_type()) => {
                out.push(Self::Values(values));
                return Ok(());
            }
            other => other.into_array(from.data_type())?,
        };
        let chunks = to.cast(from, &array)?;
        out.extend(chunks.into_iter().map(Self::Arrow));
        Ok(())
    }
}

/// Whether values of one type are values of the other as they stand.
pub(super) fn keeps_values(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        _ if from == to || (is_cell(from) && is_cell(to)) => true,
        (DataType::Struct(from), DataType::Struct(to)) => {
            from.len() == to.len()
                && from.iter().zip(to).all(|(a, b)| {
                    a.name() == b.name() && keeps_values(a.data_type(), b.data_type())
                })
        }
        (DataType::Dictionary(_, inner), other) | (other, DataType::Dictionary(_, inner)) => {
            keeps_values(inner, other)
        }
        _ => match (list_item(from), list_item(to)) {
            (Some(from), Some(to)) => keeps_values(from.data_type(), to.data_type()),
            _ => (from.is_string() && to.is_string()) || (is_binary(from) && is_binary(to)),
        },
    }
}

/// One array of pieces that have this type.
pub(crate) fn join(pieces: Vec<ColumnSlice>, data_type: &DataType) -> Result<ArrayRef> {
    let mut merged: Vec<ColumnSlice> = Vec::new();
    for piece in pieces {
        match (merged.last_mut(), piece) {
            (Some(ColumnSlice::Values(last)), ColumnSlice::Values(values)) => last.extend(values),
            (_, piece) => merged.push(piece),
        }
    }
    let arrays =
        merged.into_iter().map(|piece| piece.into_array(data_type)).collect::<Result<Vec<_>>>()?;
    if arrays.is_empty() {
        return Ok(new_empty_array(data_type));
    }
    concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).map_err(Error::from)
}

/// Cuts `rows` at the `starts` of consecutive parts, which end with the total: each part's number,
/// and the rows within it.
pub(crate) fn spans(
    starts: &[usize],
    rows: Range<usize>,
) -> impl Iterator<Item = (usize, Range<usize>)> {
    let first = part_of(starts, rows.start);
    let parts =
        starts.windows(2).enumerate().skip(first).take_while(move |(_, part)| part[0] < rows.end);
    let within = parts.map(move |(index, part)| {
        (index, rows.start.max(part[0]) - part[0]..rows.end.min(part[1]) - part[0])
    });
    within.filter(|(_, rows)| !rows.is_empty())
}

/// The part that holds `row`.
pub(crate) fn part_of(starts: &[usize], row: usize) -> usize {
    starts.partition_point(|start| *start <= row).saturating_sub(1)
}

/// Where each part starts, then the total.
pub(crate) fn starts(lengths: impl IntoIterator<Item = usize>) -> Result<Vec<usize>> {
    let mut starts = vec![0usize];
    for len in lengths {
        let end =
            starts[starts.len() - 1].checked_add(len).filter(|end| *end <= isize::MAX as usize);
        starts
            .push(end.ok_or_else(|| Error::corrupt("it declares more rows than can be counted"))?);
    }
    Ok(starts)
}

pub(crate) fn hash(seed: u64, numbers: impl IntoIterator<Item = u64>) -> u64 {
    let mut hash = xxhash_rust::xxh3::Xxh3::with_seed(seed);
    numbers.into_iter().for_each(|number| hash.update(&number.to_le_bytes()));
    hash.digest()
}
