//! Joining datasets whose columns differ.
//!
//! Each column first gets a type that holds its values in every part. Each part then gains the
//! columns that it lacks as nulls, has its classes renumbered by name, and is cast.

use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray};
use indexmap::IndexSet;

use super::row_source::ColumnCast;
use super::rows::Dataset;
use crate::base::{Error, Result};
use crate::feature::{ClassLabel, FeatureType, Features};
use crate::shard::{ColumnSlice, agrees, join};
use crate::value::{Value, common_type};

impl Dataset {
    /// As [`concat`](Self::concat), for datasets whose columns differ.
    ///
    /// A column that a part lacks is null there, numbers take a type that holds them all, and
    /// classes are matched by name. The first part's classes keep their numbers.
    pub fn concat_unified<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let parts: Vec<_> = parts.into_iter().collect();
        let mut features = Features::new();
        for (index, part) in parts.iter().enumerate() {
            features = unify_columns(&features, &part.features)
                .map_err(|error| error.during(format!("dataset {index}")))?;
        }
        let fitted: Vec<_> =
            parts.iter().map(|part| part.fit_to(&features)).collect::<Result<_>>()?;
        Self::concat(&fitted)
    }

    /// With the columns of `features`, which must include its own, in their order and types.
    pub(crate) fn fit_to(&self, features: &Features) -> Result<Self> {
        self.features.check_segments_match(features)?;
        let mut dataset = self.clone();
        for (name, to) in features.iter() {
            match self.features.get(name) {
                None => {
                    let nulls: ArrayRef = Arc::new(NullArray::new(self.len));
                    dataset = dataset.with_column(name, nulls)?;
                }
                Some(from) if !keeps_class_numbers(from, to) => {
                    let cast = ColumnCast::Classes { from: from.clone(), to: to.clone() };
                    dataset.source = Arc::new(dataset.source.with_cast(name, cast));
                }
                Some(_) => {}
            }
            dataset = dataset.into_cast(name, to)?;
        }
        dataset.select_columns(features.iter().map(|(name, _)| name))
    }
}

/// The columns of `known`, widened by those of `other`, followed by those that only `other` has.
fn unify_columns(known: &Features, other: &Features) -> Result<Features> {
    let mut features = known.clone();
    for (name, feature) in other.iter() {
        let unified = match known.get(name) {
            Some(earlier) => unify(earlier, feature).ok_or_else(|| {
                let why = format!("it is {feature} here and {earlier} before; cast one of them");
                Error::invalid(why).in_column(name)
            })?,
            None => feature.clone(),
        };
        features.insert(name, unified);
    }
    Ok(features.with_segments_of(other))
}

fn unify(known: &FeatureType, other: &FeatureType) -> Option<FeatureType> {
    use FeatureType::{List, Struct};
    match (known, other) {
        _ if known == other || other.data_type().is_null() => Some(known.clone()),
        _ if known.data_type().is_null() => Some(other.clone()),
        (FeatureType::ClassLabel(known), FeatureType::ClassLabel(other)) => {
            let names: IndexSet<_> = known.names().chain(other.names()).collect();
            ClassLabel::new(names).ok().map(Into::into)
        }
        (List(known), List(other)) => unify(known.item(), other.item()).map(FeatureType::list),
        (Struct(known), Struct(other)) => unify_columns(known, other).ok().map(Into::into),
        // Bare numbers would pass for the classes of the other part.
        (FeatureType::ClassLabel(_), _) | (_, FeatureType::ClassLabel(_)) => None,
        _ if agrees(other, known) => Some(known.clone()),
        (FeatureType::Value(_), FeatureType::Value(_)) => {
            common_type(&known.data_type(), &other.data_type()).map(Into::into)
        }
        _ => None,
    }
}

/// Whether each class of `from` has the same number in `to`.
pub(crate) fn keeps_class_numbers(from: &FeatureType, to: &FeatureType) -> bool {
    use FeatureType::{List, Struct};
    match (from, to) {
        (FeatureType::ClassLabel(from), FeatureType::ClassLabel(to)) => {
            from.names().eq(to.names().take(from.names().len()))
        }
        (List(from), List(to)) => keeps_class_numbers(from.item(), to.item()),
        (Struct(from), Struct(to)) => from
            .iter()
            .all(|(name, from)| to.get(name).is_none_or(|to| keeps_class_numbers(from, to))),
        _ => true,
    }
}

/// Rows of `from`, with each class under the number that its name has in `to`.
pub(super) fn renumber_classes(
    slice: ColumnSlice,
    from: &FeatureType,
    to: &FeatureType,
) -> Result<ColumnSlice> {
    let to_name = |value, classes: &ClassLabel| match value {
        Value::Int(index) if index != -1 => classes.require_name(index).map(Value::from),
        other => Ok(other),
    };
    let mut values = Vec::with_capacity(slice.len());
    for value in slice.into_values()? {
        let named = value.expanded()?.map_classes(from, &to_name)?;
        values.push(named.map_classes(to, &|value, classes| match value {
            Value::Text(name) => classes.index(&name).map(Value::Int),
            other => Ok(other),
        })?);
    }
    let slice = ColumnSlice::Values(values);
    if from.has_cells() {
        return Ok(slice);
    }
    join(vec![slice], &from.data_type()).map(ColumnSlice::Arrow)
}
