//! Reading an `Array` column as lists or tensors.
//!
//! Unlike any other cast, this one opens each cell. The values that it gives can be written and
//! published with no trace of their file. So a cell is compared with its checksum, and a link falls
//! under the rules for copying.

use super::row_source::RowSource;
use crate::base::Result;
use crate::feature::{Array, Cell, Feature, FeatureType};
use crate::shard::ColumnSlice;
use crate::tensor::Tensor;

pub(super) struct ArrayCast {
    pub(super) from: Array,
    pub(super) to: FeatureType,
}

/// A value's place in the step that casts it.
#[derive(Clone, Copy)]
pub(super) struct ValuePlace<'a> {
    pub(super) source: &'a RowSource,
    pub(super) column: &'a str,
    pub(super) row: usize,
}

impl ArrayCast {
    /// Casts the rows that begin at `first`. An error's row counts from the start of the slice.
    pub(super) fn apply(
        &self,
        slice: ColumnSlice,
        first: ValuePlace<'_>,
        out: &mut Vec<ColumnSlice>,
    ) -> Result<()> {
        for (index, value) in slice.into_values()?.into_iter().enumerate() {
            let Some(cell) = value.cells().pop() else {
                let null = arrow::array::new_null_array(&self.to.data_type(), 1);
                out.push(ColumnSlice::Arrow(null));
                continue;
            };
            let place = ValuePlace { row: first.row + index, ..first };
            let row = self.read(cell, place).and_then(|array| Array::to_lists(&array, &self.to));
            let row = row.map_err(|error| error.without_row().at_row(index as u64))?;
            out.extend(row.into_iter().map(ColumnSlice::Arrow));
        }
        Ok(())
    }

    fn read(&self, cell: &Cell, place: ValuePlace<'_>) -> Result<Tensor> {
        let origin = place.source.value_origin(place.row, place.column);
        if let RowSource::Stored(shards) = origin.source {
            shards.verify(origin.column, origin.row)?;
        }
        let context = place.source.origin(place.row).0.context();
        let file = cell.embedded(context)?.open(context)?;
        self.from.open_file(file.clone(), context).map_err(|error| file.locate_error(error))
    }
}
