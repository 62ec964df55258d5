//! A column's values as bytes that are equal if the values are, to group rows by.
//!
//! A plain value takes Arrow's row format. A linked file is known by its link, and an embedded one by
//! its size and checksum, so that no video is read.

use arrow::array::{Array, ArrayRef};
use arrow::row::{RowConverter, SortField};

use super::rows::Dataset;
use crate::base::{Error, Result};
use crate::shard::join;
use crate::value::{has_cells, is_cell};

/// How many rows are read at a time.
const READ_ROWS: usize = 1 << 14;

/// `None` stands for a null.
pub(crate) type Key = Option<Box<[u8]>>;

/// The key of each row. Those of two arrays compare only if the arrays have the same type.
pub(crate) fn keys_of(values: &ArrayRef) -> Result<Vec<Key>> {
    let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
    let rows = converter.convert_columns(std::slice::from_ref(values))?;
    let nulls = values.logical_nulls();
    let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    Ok((0..values.len()).map(|row| is_valid(row).then(|| rows.row(row).data().into())).collect())
}

impl Dataset {
    /// Calls `visit` with the key of each row in turn.
    pub(crate) fn visit_keys(&self, column: &str, mut visit: impl FnMut(Key)) -> Result<()> {
        let data_type = self.features.find(column)?.1.data_type();
        if is_cell(&data_type) {
            for row in 0..self.len {
                visit(self.file_key(row, column)?.map(|text| text.into_bytes().into()));
            }
            return Ok(());
        }
        if has_cells(&data_type) {
            let why = "rows cannot be told apart by a list or a struct of files";
            return Err(Error::invalid(why).in_column(column));
        }
        for start in (0..self.len).step_by(READ_ROWS) {
            let rows: Vec<_> = (start..self.len.min(start + READ_ROWS)).collect();
            let values = join(self.read_slices(column, &rows)?, &data_type)?;
            for key in keys_of(&values).map_err(|error| error.in_column(column))? {
                visit(key);
            }
        }
        Ok(())
    }

    fn file_key(&self, row: usize, column: &str) -> Result<Option<String>> {
        self.context().cancel().check()?;
        let value = self.value(row, column)?;
        let Some(cell) = value.as_cell() else { return Ok(None) };
        Ok(Some(match cell.bytes() {
            Some(file) => format!("{} {}", file.len(), self.embedded_crc32(row, column, file)?),
            None => format!("link {}", cell.path().unwrap_or_default()),
        }))
    }
}
