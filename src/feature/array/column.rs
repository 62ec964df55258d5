//! Decoding a whole column of arrays.
//!
//! The NPY cells of a column mostly have one and the same header. So the last header that was
//! parsed is kept, and a cell that starts with the same bytes and has the same length becomes a
//! tensor over the column's memory, without being parsed or checked again.

use arrow::array::{Array as ArrowArray, AsArray};
use bytes::{Buf, Bytes};

use super::Array;
use crate::base::Result;
use crate::feature::{Cell, Feature, storage};
use crate::format::npy;
use crate::storage::Context;
use crate::tensor::Tensor;

/// An NPY cell's header, and what it decoded to.
struct ParsedHeader {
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
        let mut last_header = None;
        for cells in storage::cast(column, Self::NAME)? {
            let files = cells.column(0).as_binary::<i32>();
            let values = Bytes::from(files.values().clone());
            let offsets = files.value_offsets();
            for row in 0..cells.len() {
                let decoded = if cells.is_valid(row) && files.is_valid(row) {
                    let file = values.slice(offsets[row] as usize..offsets[row + 1] as usize);
                    self.decode_embedded(file, &mut last_header, context).map(Some)
                } else if let Some(link) = Cell::at(&cells, row) {
                    self.decode_example(&link, context).map(Some)
                } else {
                    Ok(None)
                };
                tensors.push(decoded.map_err(|error| error.at_row(tensors.len() as u64))?);
            }
        }
        Ok(tensors)
    }

    fn decode_embedded(
        &self,
        mut file: Bytes,
        last_header: &mut Option<ParsedHeader>,
        context: &Context,
    ) -> Result<Tensor> {
        if let Some(ParsedHeader { header, tensor }) = last_header
            && file.len() == header.len() + tensor.data().len()
            && file.starts_with(header)
        {
            file.advance(header.len());
            return Tensor::from_bytes(tensor.info().clone(), tensor.order(), file);
        }
        context.cancel().check()?;
        let tensor = self.open_file(file.clone().into(), context)?;
        if file.starts_with(npy::MAGIC) {
            file.truncate(file.len() - tensor.data().len());
            *last_header = Some(ParsedHeader { header: file, tensor: tensor.clone() });
        }
        Ok(tensor)
    }
}
