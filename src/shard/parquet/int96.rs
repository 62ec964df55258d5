//! Finding the `INT96` timestamps that do not fit their Arrow type.
//!
//! Spark and Impala store a time as a day and the nanoseconds within it, which reaches further than
//! 64 bits of nanoseconds do. Arrow's reader lets such a time wrap around, so the stored values are
//! read a second time here.

use std::ops::Range;

use arrow::datatypes::{DataType, TimeUnit};
use parquet::basic::Type as PhysicalType;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};

use super::chunk::ColumnChunk;
use super::damaged;
use super::decode::checked_pages;
use super::footer::ParquetFooter;
use super::leaves::leaf_types;
use crate::base::Result;

/// The Julian day of 1 January 1970.
const EPOCH_DAY: i128 = 2_440_588;
const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;

/// Those of `rows` that hold a time which overflows, in order. `chunks` are leaves of `column`.
pub(super) fn overflowing_rows(
    footer: &ParquetFooter,
    column: usize,
    chunks: &[ColumnChunk],
    rows: Range<usize>,
) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    let types = leaf_types(footer.schema.field(column).data_type());
    for chunk in chunks.iter().filter(|chunk| chunk.metadata.column_type() == PhysicalType::INT96) {
        let leaf_type = types[chunk.leaf - footer.columns[column].all.start];
        let DataType::Timestamp(unit, _) = leaf_type else { continue };
        let descriptor = chunk.metadata.column_descr_ptr();
        let mut reader = ColumnReaderImpl::<Int96Type>::new(descriptor, checked_pages(chunk)?);
        reader.skip_records(rows.start).map_err(damaged)?;
        let (mut definitions, mut repetitions, mut times) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows.clone() {
            reader
                .read_records(1, Some(&mut definitions), Some(&mut repetitions), &mut times)
                .map_err(damaged)?;
            if times.iter().any(|time| overflows(time, *unit)) {
                found.push(row);
            }
            definitions.clear();
            repetitions.clear();
            times.clear();
        }
    }
    found.sort_unstable();
    Ok(found)
}

fn overflows(time: &Int96, unit: TimeUnit) -> bool {
    let &[low, high, day] = time.data() else { return false };
    let within_day = (i64::from(high as i32) << 32) + i64::from(low);
    let days = i128::from(day as i32) - EPOCH_DAY;
    let tick_nanoseconds = match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    };
    i64::try_from((days * NANOSECONDS_PER_DAY + i128::from(within_day)) / tick_nanoseconds).is_err()
}
