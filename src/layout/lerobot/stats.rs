//! The statistics by which a policy normalises its inputs.
//!
//! v2.0 and v3.0 store those of the whole dataset. v2.1 stores each episode's, and they are pooled
//! here, each weighted by its `count`.

use std::collections::BTreeMap;

use ndarray::{ArrayD, Zip};
use serde_json::Value as Json;

use super::RobotLayout;
use super::records::{parse_json, visit_lines};
use crate::base::{Error, Result};
use crate::shard::{path_in, read_small};
use crate::storage::Context;

const WHOLE: &str = "meta/stats.json";
const BY_EPISODE: &str = "meta/episodes_stats.jsonl";

/// The measures of each column.
pub(crate) type Statistics = BTreeMap<String, Measures>;
/// Such as `mean` and `std`.
type Measures = BTreeMap<String, ArrayD<f64>>;

impl RobotLayout {
    /// They are empty if the dataset has none.
    pub(crate) fn statistics(&self, context: &Context) -> Result<Statistics> {
        if !self.info.shares_files && self.info.version != "v2.0" {
            let pooled = self.pooled_statistics(context)?;
            if !pooled.is_empty() {
                return Ok(pooled);
            }
        }
        let Some(bytes) = read_small(&self.root, WHOLE, context)? else {
            return Ok(Statistics::new());
        };
        let json = parse_json(&bytes).map_err(|error| error.in_file(path_in(&self.root, WHOLE)))?;
        Ok(statistics_in(&json))
    }

    fn pooled_statistics(&self, context: &Context) -> Result<Statistics> {
        let mut pooled = Statistics::new();
        visit_lines(&self.root, BY_EPISODE, context, |line| {
            for (column, measures) in statistics_in(&line["stats"]) {
                let joined = match pooled.get(&column) {
                    Some(earlier) => pool(earlier, &measures).ok_or_else(|| {
                        let why =
                            "its statistics lack a measure, or differ in shape from the others";
                        Error::corrupt(why).in_column(&column)
                    })?,
                    None => measures,
                };
                pooled.insert(column, joined);
            }
            Ok(())
        })?;
        Ok(pooled)
    }
}

/// Leaves out whatever is no array of numbers.
fn statistics_in(json: &Json) -> Statistics {
    let mut statistics = Statistics::new();
    for (column, measures) in json.as_object().into_iter().flatten() {
        let Some(measures) = measures.as_object() else { continue };
        let arrays =
            measures.iter().filter_map(|(name, lists)| Some((name.clone(), array(lists)?)));
        statistics.insert(column.clone(), arrays.collect());
    }
    statistics
}

fn array(lists: &Json) -> Option<ArrayD<f64>> {
    let mut shape = Vec::new();
    let mut level = vec![lists];
    while let Some(Json::Array(first)) = level.first() {
        shape.push(first.len());
        let mut inner = Vec::new();
        for list in level {
            inner.extend(list.as_array().filter(|list| list.len() == first.len())?);
        }
        level = inner;
    }
    let numbers = level.into_iter().map(|value| match value {
        Json::Bool(flag) => Some(f64::from(*flag)),
        Json::String(word) => word.parse().ok(),
        number => number.as_f64(),
    });
    ArrayD::from_shape_vec(shape, numbers.collect::<Option<_>>()?).ok()
}

/// The measures of two sets of steps together. Quantiles cannot be pooled, and are left out.
fn pool(one: &Measures, other: &Measures) -> Option<Measures> {
    let shape = one.get("mean")?.shape();
    let both = |name: &str| {
        let pair = (one.get(name)?, other.get(name)?);
        (pair.0.shape() == shape && pair.1.shape() == shape).then_some(pair)
    };
    let (min, max, mean, std) = (both("min")?, both("max")?, both("mean")?, both("std")?);
    let counts = (*one.get("count")?.first()?, *other.get("count")?.first()?);
    let total = counts.0 + counts.1;
    let shares = if total > 0.0 { (counts.0 / total, counts.1 / total) } else { (0.5, 0.5) };
    let gap = mean.0 - mean.1;
    let variance =
        std.0.pow2() * shares.0 + std.1.pow2() * shares.1 + gap.pow2() * (shares.0 * shares.1);
    let pooled = [
        ("min", Zip::from(min.0).and(min.1).map_collect(|one, other| one.min(*other))),
        ("max", Zip::from(max.0).and(max.1).map_collect(|one, other| one.max(*other))),
        ("mean", mean.0 * shares.0 + mean.1 * shares.1),
        ("std", variance.sqrt()),
        ("count", one["count"].mapv(|_| total)),
    ];
    Some(pooled.into_iter().map(|(name, values)| (name.to_owned(), values)).collect())
}
