//! The values that a written column has already.
//!
//! A shard's chunks are written whole, so the rows that are given nothing have theirs copied, in the
//! column's new type. A row that is given a value must have none, unless the options replace it.

use super::split_grower::SplitGrower;
use super::{ColumnOptions, ColumnTarget};
use crate::base::{Error, ErrorKind, Result};
use crate::dataset::Dataset;
use crate::feature::Features;
use crate::shard::ColumnChange;
use crate::value::Value;

pub(super) const REPLACE_ADVICE: &str = "add --replace or replace=True";

/// Stages the tails of a split, each of whose rows takes the values that are `given` for it.
pub(super) fn grow_split(
    target: &mut ColumnTarget,
    split: usize,
    written: &Features,
    options: &ColumnOptions,
    given: &dyn Fn(usize) -> Option<Vec<Value>>,
) -> Result<()> {
    let dataset = target.splits[split].dataset.clone();
    let mut grower = SplitGrower::new(split, &ColumnChange::Write(written.clone()));
    // It is made when it is first needed, since values that are all replaced need not be castable.
    let mut kept = None;
    for row in 0..dataset.len() {
        let values = match given(row) {
            Some(values) => {
                check_may_write(&dataset, row, written, options)?;
                values
            }
            None => {
                let kept = match &kept {
                    Some(kept) => kept,
                    None => kept.insert(kept_columns(&dataset, written, options)?),
                };
                kept_values(kept, row, written)?
            }
        };
        grower.push(&values, target).map_err(|error| error.at_row(row as u64))?;
    }
    grower.finish(target)
}

/// Those of the written columns that a split has already, in their new types.
fn kept_columns(dataset: &Dataset, written: &Features, options: &ColumnOptions) -> Result<Dataset> {
    let old = written.iter().filter(|(name, _)| dataset.features().get(name).is_some());
    let features: Features = old.map(|(name, feature)| (name, feature.clone())).collect();
    if !features.is_empty() {
        dataset.check_shards(options.context.cancel())?;
    }
    dataset
        .fit_to(&features)
        .map_err(|error| error.during("the rows that are given no value keep theirs"))
}

fn kept_values(kept: &Dataset, row: usize, written: &Features) -> Result<Vec<Value>> {
    let mut values = Vec::with_capacity(written.len());
    for (name, feature) in written.iter() {
        if kept.features().get(name).is_none() {
            values.push(Value::Null);
            continue;
        }
        if feature.has_cells() {
            kept.verify_checksum(row, name)?;
        }
        values.append(&mut kept.values(name, &[row])?);
    }
    Ok(values)
}

/// Refuses to replace a value, unless the options allow that.
pub(super) fn check_may_write(
    dataset: &Dataset,
    row: usize,
    written: &Features,
    options: &ColumnOptions,
) -> Result<()> {
    for (name, _) in written.iter() {
        if !options.replace
            && dataset.features().get(name).is_some()
            && !dataset.values(name, &[row])?.swap_remove(0).expanded()?.is_null()
        {
            let why = format!("it has a value already; {REPLACE_ADVICE} to replace it");
            return Err(dataset.locate_error(Error::new(ErrorKind::AlreadyExists, why), row, name));
        }
    }
    Ok(())
}
