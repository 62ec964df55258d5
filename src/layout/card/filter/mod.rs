//! A config's `filters`: conditions on the stored values, which a row must meet to be read.
//!
//! They have the forms of pyarrow, to which `datasets` hands them: a list of conditions that must
//! all hold, or a list of such lists of which one must. A comparison with a null never holds, while
//! to `in` and `not in` a null is a value like any other. `scalar` makes both sides comparable.

mod scalar;

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef};
use indexmap::IndexSet;
use serde_json::Value as Json;

use self::scalar::{Comparable, Scalar};
use super::{as_name, is_mapping};
use crate::base::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Filter {
    /// The columns that the conditions look at.
    columns: IndexSet<String>,
    /// A row stays if it meets all the conditions of any one of these.
    alternatives: Vec<Vec<Condition>>,
}

#[derive(Clone, Debug)]
struct Condition {
    /// An index into the filter's columns.
    column: usize,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    /// It holds if a row's value stands to this one in an order that the function accepts.
    Compare(fn(Option<Ordering>) -> bool, Json),
    In(Vec<Json>),
    NotIn(Vec<Json>),
}

impl Filter {
    /// `None` for an empty list.
    pub(super) fn parse(filters: &Json) -> Result<Option<Self>> {
        let Json::Array(outer) = filters else { return Err(malformed()) };
        let Some(first) = outer.first() else { return Ok(None) };
        let alternatives = if first[0].is_array() { outer } else { std::slice::from_ref(filters) };
        let mut filter = Self { columns: IndexSet::new(), alternatives: Vec::new() };
        for conditions in alternatives {
            let conditions = conditions.as_array().filter(|conditions| !conditions.is_empty());
            let mut parsed = Vec::new();
            for condition in conditions.ok_or_else(malformed)? {
                let Some([column, operator, value]) = condition.as_array().map(Vec::as_slice)
                else {
                    return Err(malformed());
                };
                let (column, _) =
                    filter.columns.insert_full(as_name(column).ok_or_else(malformed)?);
                let test = Test::parse(operator.as_str().ok_or_else(malformed)?, value)?;
                parsed.push(Condition { column, test });
            }
            filter.alternatives.push(parsed);
        }
        Ok(Some(filter))
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(String::as_str)
    }

    /// The error for one of its columns that the data lacks.
    pub(crate) fn no_such_column(name: &str) -> Error {
        Error::not_found(format!("the card's filters test {name:?}, and there is no such column"))
    }

    /// Whether each row stays. `values` has the rows of each of its [`columns`](Self::columns).
    pub(crate) fn evaluate(&self, values: &[ArrayRef]) -> Result<Vec<bool>> {
        let locate_error = |error: Error, column: usize| {
            error.during("the card's filters").in_column(&self.columns[column])
        };
        let mut columns = Vec::new();
        for (index, array) in values.iter().enumerate() {
            columns.push(Comparable::new(array).map_err(|error| locate_error(error, index))?);
        }
        let len = values[0].len();
        let mut stays = vec![false; len];
        for conditions in &self.alternatives {
            let mut meets_all = vec![true; len];
            for Condition { column, test } in conditions {
                let tested = test.narrow(&columns[*column], &mut meets_all);
                tested.map_err(|error| locate_error(error, *column))?;
            }
            for (stays, meets_all) in stays.iter_mut().zip(meets_all) {
                *stays |= meets_all;
            }
        }
        Ok(stays)
    }
}

impl Test {
    fn parse(operator: &str, value: &Json) -> Result<Self> {
        let accepts: fn(Option<Ordering>) -> bool = match operator {
            "in" => return Ok(Self::In(members(value)?)),
            "not in" => return Ok(Self::NotIn(members(value)?)),
            "=" | "==" => |order| order == Some(Ordering::Equal),
            "!=" => |order| order != Some(Ordering::Equal),
            "<" => |order| order.is_some_and(Ordering::is_lt),
            "<=" => |order| order.is_some_and(Ordering::is_le),
            ">" => |order| order.is_some_and(Ordering::is_gt),
            ">=" => |order| order.is_some_and(Ordering::is_ge),
            _ => {
                return Err(Error::invalid(format!(
                    "{operator:?} is not an operator; choose from ==, !=, <, <=, >, >=, in, not in"
                )));
            }
        };
        Ok(Self::Compare(accepts, value.clone()))
    }

    /// Clears the flag of each row that fails this test.
    fn narrow(&self, column: &Comparable, passes: &mut [bool]) -> Result<()> {
        match self {
            Self::Compare(accepts, value) => {
                let value = column.scalar_of(value)?;
                for (row, passes) in passes.iter_mut().enumerate() {
                    *passes &= match (column.get(row), value) {
                        (Some(found), Some(value)) => accepts(found.compare(value)),
                        _ => false,
                    };
                }
            }
            Self::In(members) | Self::NotIn(members) => {
                let scalars = members.iter().map(|member| column.member_of(member));
                let mut set = scalars.collect::<Result<Vec<_>>>()?;
                set.sort_by(|a, b| Scalar::sort_order(*a, *b));
                for (row, passes) in passes.iter_mut().enumerate() {
                    let found = column.get(row);
                    let place = set.binary_search_by(|member| Scalar::sort_order(*member, found));
                    *passes &= place.is_ok() == matches!(self, Self::In(_));
                }
            }
        }
        Ok(())
    }
}

/// The items of a list, or of a YAML set, which is a mapping without values.
fn members(value: &Json) -> Result<Vec<Json>> {
    match value {
        Json::Array(items) => Ok(items.clone()),
        Json::Object(set) if is_mapping(value) => {
            Ok(set.keys().map(|key| key.as_str().into()).collect())
        }
        _ => Err(Error::invalid("`in` and `not in` take a list of values")),
    }
}

fn malformed() -> Error {
    Error::invalid("it must be a list of [column, operator, value], or a list of such lists")
}
