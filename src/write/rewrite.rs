//! Writing a shard again, with some of its cells changed.

use std::io::Write;
use std::ops::Range;

use super::stage::Stage;
use crate::base::Result;
use crate::dataset::Dataset;
use crate::feature::{Cell, Features};
use crate::shard::{ShardSummary, ShardWriter};
use crate::value::has_cells;

/// How many rows of another dataset are read at a time.
pub(super) const COPIED_ROWS: usize = 16;

/// Stages `rows` of `dataset` as one shard. `change` gets each cell, after the number of its row.
pub(super) fn rewrite_shard(
    stage: &Stage,
    staged_name: &str,
    dataset: &Dataset,
    rows: Range<usize>,
    features: &Features,
    change: &mut dyn FnMut(usize, Cell) -> Result<Cell>,
) -> Result<ShardSummary> {
    let writer = ShardWriter::new(stage.create(staged_name)?, features, stage.context())?;
    let mut writer = writer.with_scratch(&stage.scratch());
    copy_rows(&mut writer, dataset, rows, features, change)?;
    let (out, summary) = writer.finish()?;
    out.commit()?;
    Ok(summary)
}

/// Gives `writer` the `rows` of `dataset`, with their checksums compared and their cells changed.
pub(crate) fn copy_rows(
    writer: &mut ShardWriter<impl Write>,
    dataset: &Dataset,
    rows: Range<usize>,
    features: &Features,
    change: &mut dyn FnMut(usize, Cell) -> Result<Cell>,
) -> Result<()> {
    let columns: Vec<_> =
        features.iter().map(|(name, feature)| (name, feature.data_type())).collect();
    for start in rows.clone().step_by(COPIED_ROWS) {
        let batch = start..rows.end.min(start + COPIED_ROWS);
        for (row, values) in batch.clone().zip(dataset.rows(batch)?) {
            let mut changed = Vec::with_capacity(values.len());
            for (value, (name, data_type)) in values.into_iter().zip(&columns) {
                if has_cells(data_type) {
                    dataset.verify_checksum(row, name)?;
                }
                changed.push(value.conform(data_type)?.try_map_cells(|cell| change(row, cell))?);
            }
            writer.push(&changed)?;
        }
    }
    Ok(())
}
