//! A column's values at scattered rows, as one tensor.
//!
//! A column is read an episode at a time, and kept as a plain block of numbers, so that a window is
//! a few copies from memory. The blocks share a budget. A column that is no block of numbers, such
//! as text, structs or lists of different lengths, is read as values.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array as _, FixedSizeListArray};
use arrow::datatypes::Field;

use super::{EPISODE_INDEX, Steps, TASK, TASK_INDEX, TIMESTAMP};
use crate::base::{Error, ErrorKind, Result, WeightedCache};
use crate::dataset::rows::Dataset;
use crate::feature::{Array, Feature, Features};
use crate::shard::join;
use crate::tensor::{DType, Order, Tensor, TensorInfo};
use crate::value::Value;

const BUDGET_BYTES: u64 = 256 << 20;
/// A longer episode has several blocks.
const MAX_BLOCK_ROWS: usize = 4096;
/// What a block weighs besides its numbers.
const BLOCK_WEIGHT: usize = 256;

/// A column at some rows.
#[derive(Debug)]
pub enum StepValues {
    /// In the stored type. The first axis counts the rows.
    Stacked(Tensor),
    /// One for each row.
    Values(Vec<Value>),
}

/// The dataset's id, the column's place and the first row.
type BlockKey = (u64, usize, usize);

/// `None` for rows that do not stack. All datasets share it, so that mixing many takes no more.
static BLOCKS: WeightedCache<BlockKey, Option<Arc<Tensor>>> = WeightedCache::new(BUDGET_BYTES);

impl Steps {
    /// Any stored column, or the text of the tasks.
    pub(crate) fn read(&self, column: &str, rows: &[usize]) -> Result<StepValues> {
        if column == TASK && self.tables.features.get(TASK).is_none() {
            return self.task_texts(rows).map(StepValues::Values);
        }
        if let Some(stacked) = self.stacked(column, rows)? {
            return Ok(StepValues::Stacked(stacked));
        }
        let values = rows.iter().map(|row| self.tables.value(*row, column));
        values.collect::<Result<_>>().map(StepValues::Values)
    }

    pub(super) fn task_texts(&self, rows: &[usize]) -> Result<Vec<Value>> {
        let indexes = self.numbers(TASK_INDEX, rows)?.into_iter().zip(rows);
        indexes.map(|(index, row)| self.task_of(index, *row).map(Value::from)).collect()
    }

    /// A column that must have one number in each row.
    pub(crate) fn numbers(&self, column: &str, rows: &[usize]) -> Result<Vec<f64>> {
        let Some(&first) = rows.first() else { return Ok(Vec::new()) };
        one_number_each(self.stacked(column, rows)?)
            .map_err(|error| self.tables.locate_error(error, first, column))
    }

    /// Asks a server at once for what reading these columns at a row would ask one by one.
    pub(crate) fn prefetch(&self, columns: &[&str], row: usize) -> Result<()> {
        let Some(shards) = self.tables.opened_shards().filter(|_| self.is_remote()) else {
            return Ok(());
        };
        let first_row = self.block_rows(row)?.start;
        let mut missing = Features::new();
        for (place, (name, feature)) in self.tables.features.iter().enumerate() {
            let is_wanted =
                columns.contains(&name) || [EPISODE_INDEX, TIMESTAMP, TASK_INDEX].contains(&name);
            if is_wanted && BLOCKS.get(&(self.id, place, first_row)).is_none() {
                missing.insert(name, feature.clone());
            }
        }
        shards.prefetch(&missing, row)
    }

    /// `None` unless the rows are all arrays of one shape.
    fn stacked(&self, column: &str, mut rows: &[usize]) -> Result<Option<Tensor>> {
        let mut parts: Vec<(Arc<Tensor>, usize, &[usize])> = Vec::new();
        let count = rows.len();
        while let Some(&row) = rows.first() {
            let span = self.block_rows(row)?;
            let Some(block) = self.block(column, span.clone())? else { return Ok(None) };
            if parts.first().is_some_and(|(first, ..)| first.shape()[1..] != block.shape()[1..]) {
                return Ok(None);
            }
            let inside;
            (inside, rows) =
                rows.split_at(rows.iter().take_while(|row| span.contains(row)).count());
            parts.push((block, span.start, inside));
        }
        let Some((first, ..)) = parts.first() else { return Ok(None) };
        let info =
            TensorInfo::new(first.dtype().clone(), [&[count], &first.shape()[1..]].concat())?;
        info.check(self.context().limits())?;
        let row_bytes = first.data().len() / first.shape()[0];
        let stacked = Tensor::build(info, Order::C, |out| {
            let mut filled = 0;
            for (block, first_row, rows) in &parts {
                for row in *rows {
                    let values = &block.data()[(row - first_row) * row_bytes..][..row_bytes];
                    out[filled..][..row_bytes].copy_from_slice(values);
                    filled += row_bytes;
                }
            }
            Ok(())
        });
        stacked.map(Some)
    }

    /// The rows that are kept together with `row`.
    fn block_rows(&self, row: usize) -> Result<Range<usize>> {
        let episode = self.listed_episode_at(row)?.rows();
        let start = row - (row - episode.start) % MAX_BLOCK_ROWS;
        Ok(start..episode.end.min(start + MAX_BLOCK_ROWS))
    }

    fn block(&self, column: &str, rows: Range<usize>) -> Result<Option<Arc<Tensor>>> {
        let key = (self.id, self.tables.features.find(column)?.0, rows.start);
        if let Some(block) = BLOCKS.get(&key) {
            return Ok(block);
        }
        // The copy lets go of the page that the rows were decoded with.
        let block = match read_stacked(&self.tables, column, rows)? {
            Some(lent) => {
                Some(Arc::new(Tensor::copy_of(lent.info().clone(), Order::C, lent.data())?))
            }
            None => None,
        };
        let weight = BLOCK_WEIGHT + block.as_ref().map_or(0, |block| block.data().len());
        BLOCKS.insert(key, block.clone(), weight as u64);
        Ok(block)
    }
}

/// Neighbouring rows as one tensor, past the cache. `None` unless they are numbers of one shape.
pub(crate) fn read_stacked(
    tables: &Dataset,
    column: &str,
    rows: Range<usize>,
) -> Result<Option<Tensor>> {
    let data_type = tables.features.find(column)?.1.data_type();
    let item = Arc::new(Field::new_list_field(data_type.clone(), true));
    let len = i32::try_from(rows.len()).map_err(Error::invalid)?;
    let field = Field::new_fixed_size_list(column, item.clone(), len, false);
    if !Array::new().casts_from(&field) {
        return Ok(None);
    }
    // All the rows are taken for the items of one list, which then reads as any array does.
    let values = join(tables.read_slices(column, &Vec::from_iter(rows))?, &data_type)?;
    let list = FixedSizeListArray::try_new(item, len, values, None)?;
    if list.is_empty() {
        return Ok(None);
    }
    match Array::new().input_from_arrow(&field, &list, 0) {
        Ok(tensor) => Ok(Some(tensor).filter(|tensor| tensor.dtype().is_real())),
        Err(error) if error.kind() == ErrorKind::Invalid => Ok(None),
        Err(error) => Err(error),
    }
}

/// As [`Steps::numbers`], for neighbouring rows and past the cache.
pub(crate) fn numbers_in(tables: &Dataset, column: &str, rows: Range<usize>) -> Result<Vec<f64>> {
    let first = rows.start;
    one_number_each(read_stacked(tables, column, rows)?)
        .map_err(|error| tables.locate_error(error, first, column))
}

fn one_number_each(stacked: Option<Tensor>) -> Result<Vec<f64>> {
    match stacked {
        Some(stacked) if stacked.len() == stacked.shape()[0] => stacked.cast(&DType::F64)?.to_vec(),
        _ => Err(Error::corrupt("this step or one near it does not have one number here")),
    }
}
