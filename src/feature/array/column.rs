//! Decoding a whole column, whose cells mostly have one and the same header.

use arrow::array::{Array as ArrowArray, AsArray};
use bytes::Bytes;

use super::Array;
use crate::base::Result;
use crate::feature::{Cell, Feature, storage};
use crate::format::npy;
use crate::storage::Context;
use crate::tensor::Tensor;

/// An NPY cell's header, and what it decoded to.
struct Known {
    header: Bytes,
    tensor: Tensor,
}

impl Array {
    /// Decodes every cell of a column; `None` for a null. Embedded NPY cells share the column's
    /// memory, and a header that repeats is parsed once. [`Tensor::stack`] makes a batch of them.
    pub fn decode_column(
        &self,
        column: &dyn ArrowArray,
        context: &Context,
    ) -> Result<Vec<Option<Tensor>>> {
        storage::require_decoding(self)?;
        let mut tensors = Vec::with_capacity(column.len());
        let mut known = None;
        for cells in storage::cast(column, Self::NAME)? {
            let files = cells.column(0).as_binary::<i32>();
            let (all, offsets) = (Bytes::from(files.values().clone()), files.value_offsets());
            for row in 0..cells.len() {
                let decoded = if cells.is_valid(row) && files.is_valid(row) {
                    let file = all.slice(offsets[row] as usize..offsets[row + 1] as usize);
                    self.decode_embedded(file, &mut known, context).map(Some)
                } else {
                    Cell::at(&cells, row)
                        .map(|cell| self.decode_example(&cell, context))
                        .transpose()
                };
                tensors.push(decoded.map_err(|error| error.at_row(tensors.len() as u64))?);
            }
        }
        Ok(tensors)
    }

    fn decode_embedded(
        &self,
        mut file: Bytes,
        known: &mut Option<Known>,
        context: &Context,
    ) -> Result<Tensor> {
        if let Some(Known { header, tensor }) = known
            && file.len() == header.len() + tensor.data().len()
            && file.starts_with(header)
        {
            bytes::Buf::advance(&mut file, header.len());
            return Tensor::from_bytes(tensor.info().clone(), tensor.order(), file);
        }
        context.cancel().check()?;
        let tensor = self.open_file(file.clone().into(), context)?;
        if file.starts_with(npy::MAGIC) {
            file.truncate(file.len() - tensor.data().len());
            *known = Some(Known { header: file, tensor: tensor.clone() });
        }
        Ok(tensor)
    }
}
