//! Whether two sets of features describe the same columns.
//!
//! Writers spell one type in several ways: offsets are 32 or 64 bits wide, strings may be in a
//! dictionary, and a column that is all null has no type. Such differences are no disagreement,
//! because the rows are cast as they are read.

use arrow::datatypes::DataType;

use crate::base::{Error, Result};
use crate::feature::{FeatureType, Features};
use crate::value::{is_binary, is_cell, list_item};

/// Refuses `found` unless it agrees with `expected`. Messages call the owner of the latter `other`.
pub(crate) fn check_agreement(found: &Features, expected: &Features, other: &str) -> Result<()> {
    for (name, _) in found.iter() {
        if expected.get(name).is_none() {
            return Err(disagreement(name, format!("{other} lacks this column")));
        }
    }
    for (name, expected) in expected.iter() {
        let Some(found) = found.get(name) else {
            return Err(disagreement(name, format!("this column of {other} is missing")));
        };
        if !agrees(found, expected) {
            let look_alike = found.to_string() == expected.to_string();
            let detail = if look_alike { " with other names or options" } else { "" };
            let why = format!("it is {found} here, and {expected}{detail} in {other}");
            return Err(disagreement(name, why));
        }
    }
    Ok(())
}

fn disagreement(column: &str, why: String) -> Error {
    Error::invalid(format!("the schemas disagree: {why}")).in_column(column)
}

pub(crate) fn agrees(found: &FeatureType, expected: &FeatureType) -> bool {
    use FeatureType::{ClassLabel, File, List, Struct};
    match (found, expected) {
        (ClassLabel(found), ClassLabel(expected)) => found.names().eq(expected.names()),
        (File(found), File(expected)) => found.name() == expected.name(),
        (List(found), List(expected)) => agrees(found.item(), expected.item()),
        (Struct(found), Struct(expected)) => check_agreement(found, expected, "").is_ok(),
        _ => {
            let found = found.data_type();
            found.is_null() || keeps_values(&found, &expected.data_type())
        }
    }
}

/// Whether values of one type are values of the other as they stand.
pub(super) fn keeps_values(from: &DataType, to: &DataType) -> bool {
    if from == to || (is_cell(from) && is_cell(to)) {
        return true;
    }
    if let (Some(from), Some(to)) = (list_item(from), list_item(to)) {
        return keeps_values(from.data_type(), to.data_type());
    }
    match (from, to) {
        (DataType::Struct(from), DataType::Struct(to)) => {
            from.len() == to.len()
                && from.iter().zip(to).all(|(from, to)| {
                    from.name() == to.name() && keeps_values(from.data_type(), to.data_type())
                })
        }
        (DataType::Dictionary(_, inner), other) | (other, DataType::Dictionary(_, inner)) => {
            keeps_values(inner, other)
        }
        _ => (from.is_string() && to.is_string()) || (is_binary(from) && is_binary(to)),
    }
}
