//! Casting a column of lists.
//!
//! The items of all rows are converted as one column, and wrapped in lists of the new layout. A
//! list array cannot span chunks of items, so if the items come back in several chunks, the rows
//! are halved and each half is converted by itself.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, FixedSizeListArray, Int64Builder, LargeListArray, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::Field;

use super::Links;
use crate::base::{Error, ErrorKind, Result};
use crate::feature::List;
use crate::feature::lists::{ListLayout, as_large_list};

impl List {
    /// Converts a column of any of Arrow's lists, whose items have the field `item`.
    pub(super) fn convert(
        &self,
        item: &Field,
        column: &dyn Array,
        links: Links,
    ) -> Result<Vec<ArrayRef>> {
        let (offsets, items) = self.offsets_and_items(&as_large_list(item, column)?)?;
        let row_of =
            |index: u64| offsets.partition_point(|start| *start as u64 <= index) as u64 - 1;
        let mut chunks =
            self.item.convert(item, &items, links).map_err(|error| error.renumbered(row_of))?;
        let offsets_fit =
            self.layout != ListLayout::Plain || i32::try_from(offsets[column.len()]).is_ok();
        if chunks.len() == 1 && offsets_fit {
            return Ok(vec![self.wrap_items(offsets, chunks.remove(0), column)?]);
        }
        drop(chunks);
        self.convert_halves(item, column, links)
    }

    /// Makes lists of this layout, with the length and the nulls of `original`.
    fn wrap_items(
        &self,
        offsets: OffsetBuffer<i64>,
        items: ArrayRef,
        original: &dyn Array,
    ) -> Result<ArrayRef> {
        let field = Arc::new(self.item.field("item"));
        let nulls = original.nulls().cloned();
        Ok(match self.layout {
            ListLayout::Large => Arc::new(LargeListArray::try_new(field, offsets, items, nulls)?),
            ListLayout::Plain => {
                let offsets = offsets.iter().map(|offset| *offset as i32).collect();
                Arc::new(ListArray::try_new(field, OffsetBuffer::new(offsets), items, nulls)?)
            }
            ListLayout::Fixed(len) => {
                let rows = original.len();
                Arc::new(FixedSizeListArray::try_new_with_length(field, len, items, nulls, rows)?)
            }
        })
    }

    fn convert_halves(
        &self,
        item: &Field,
        column: &dyn Array,
        links: Links,
    ) -> Result<Vec<ArrayRef>> {
        let half = column.len() / 2;
        if half == 0 {
            let why = "a row's list holds under 2 GiB; link its files by their paths";
            return Err(Error::new(ErrorKind::Limit, why).at_row(0));
        }
        let mut chunks = self.convert(item, &column.slice(0, half), links)?;
        let rest = self.convert(item, &column.slice(half, column.len() - half), links);
        chunks.extend(rest.map_err(|error| error.renumbered(|row| half as u64 + row))?);
        Ok(chunks)
    }

    /// The items of these rows and no others, with offsets from 0 that suit this layout.
    ///
    /// What lies under a null row is arbitrary, and is left out. In a fixed layout, where such a
    /// row must have items, they are nulls.
    fn offsets_and_items(&self, lists: &LargeListArray) -> Result<(OffsetBuffer<i64>, ArrayRef)> {
        let mut null_row_len = 0;
        if let ListLayout::Fixed(len) = self.layout {
            check_lengths(lists, len)?;
            null_row_len = len as usize;
        }
        let stored = lists.offsets();
        let rows = || stored.lengths().enumerate();
        let lengths = rows().map(|(row, len)| if lists.is_valid(row) { len } else { null_row_len });
        let offsets = OffsetBuffer::<i64>::from_lengths(lengths);
        let item_count = offsets[lists.len()] as usize;

        let can_slice =
            rows().all(|(row, len)| lists.is_valid(row) || (len == 0 && null_row_len == 0));
        if can_slice {
            return Ok((offsets, lists.values().slice(stored[0] as usize, item_count)));
        }
        let mut indices = Int64Builder::with_capacity(item_count);
        for row in 0..lists.len() {
            if lists.is_valid(row) {
                indices.extend((stored[row]..stored[row + 1]).map(Some));
            } else {
                indices.extend(std::iter::repeat_n(None, null_row_len));
            }
        }
        Ok((offsets, take(lists.values(), &indices.finish(), None)?))
    }
}

/// Refuses a row that is not null and has another number of items.
fn check_lengths(lists: &LargeListArray, wanted: i32) -> Result<()> {
    for (row, len) in lists.offsets().lengths().enumerate() {
        if lists.is_valid(row) && len != wanted as usize {
            let why = format!("the list has {len} items instead of {wanted}");
            return Err(Error::invalid(why).at_row(row as u64));
        }
    }
    Ok(())
}
