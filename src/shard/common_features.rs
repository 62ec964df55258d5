//! The features of a split, from the schemas of its shards and from its card.
//!
//! One shard is the model, and the rows of the others are cast to it as they are read. As in
//! `datasets`, a shard may lack a column, or hold its numbers or times in another width. That earns
//! a warning. Any other difference is refused, since a cast would change what the values mean.

use std::cmp::Reverse;

use arrow::datatypes::{DataType, Schema, SchemaRef};

use super::agreement::{agrees, check_agreement};
use crate::base::{Error, Result, printable};
use crate::feature::{FeatureType, Features};

/// `schemas` come with the names of their shards. Only the `kept` columns count, if that is set.
pub(super) fn common_features(
    schemas: &[(SchemaRef, String)],
    declared: Option<&Features>,
    kept: Option<&[&str]>,
) -> Result<Features> {
    let is_kept = |name: &str| kept.is_none_or(|kept| kept.contains(&name));
    let features_of = |schema: &Schema| {
        let stored = only(&Features::from_arrow_schema(schema)?, is_kept);
        match declared {
            Some(declared) => stored.with_card(declared),
            None => Ok(stored),
        }
    };
    // A column that is all null in one shard has no type there, so the model is the first of the
    // shards with the most columns that have one.
    let typed_columns = |schema: &Schema| {
        let fields = schema.fields().iter();
        fields.filter(|field| is_kept(field.name()) && !field.data_type().is_null()).count()
    };
    let model = schemas.iter().min_by_key(|(schema, _)| Reverse(typed_columns(schema)));
    let Some((model, model_name)) = model else { return Ok(declared.cloned().unwrap_or_default()) };
    let stored = features_of(model).map_err(|error| error.in_shard(model_name))?;

    // The card's columns come first, in its order, even those that the model lacks.
    let mut features = declared.map(|declared| only(declared, is_kept)).unwrap_or_default();
    for (name, feature) in stored.iter() {
        features.insert(name, feature.clone());
    }
    let mut differences = Vec::new();
    for (schema, shard) in schemas {
        let in_shard = |error: Error| error.in_shard(shard);
        let found =
            if schema == model { &stored } else { &features_of(schema).map_err(in_shard)? };
        if let Err(difference) = check_agreement(found, &features, model_name) {
            check_castable(found, &features, model_name).map_err(in_shard)?;
            differences.push(match features.iter().find(|(name, _)| found.get(name).is_none()) {
                Some((name, _)) => {
                    format!("{shard} lacks the column {name:?}, which reads as null")
                }
                None => format!("{}, so it is cast", in_shard(difference)),
            });
        }
    }
    if let [first, others @ ..] = &differences[..] {
        let more = match others.len() {
            0 => String::new(),
            count => format!("; {count} more of the shards differ too"),
        };
        tracing::warn!("{}{more}", printable(first));
    }
    Ok(features)
}

fn only(features: &Features, is_kept: impl Fn(&str) -> bool) -> Features {
    let kept = features.iter().filter(|(name, _)| is_kept(name));
    kept.map(|(name, feature)| (name, feature.clone())).collect()
}

/// Refuses the first column of `found` that cannot be read as `expected` has it.
fn check_castable(found: &Features, expected: &Features, model: &str) -> Result<()> {
    for (name, feature) in found.iter() {
        if !expected.get(name).is_some_and(|to| is_castable(feature, to)) {
            let is_it = |other: &str| other == name;
            return check_agreement(&only(found, is_it), &only(expected, is_it), model);
        }
    }
    Ok(())
}

fn is_castable(from: &FeatureType, to: &FeatureType) -> bool {
    use FeatureType::{List, Struct, Value};
    match (from, to) {
        _ if agrees(from, to) => true,
        (List(from), List(to)) => is_castable(from.item(), to.item()),
        (Struct(from), Struct(to)) => check_castable(from, to, "").is_ok(),
        (Value(_), Value(_)) => match (from.data_type(), to.data_type()) {
            // Times with and without a zone are counted from different origins.
            (DataType::Timestamp(_, from), DataType::Timestamp(_, to)) => {
                from.is_some() == to.is_some()
            }
            (DataType::Duration(_), DataType::Duration(_)) => true,
            (from, to) => from.is_numeric() && to.is_numeric(),
        },
        _ => false,
    }
}
