//! Finding the cells in a value, however deep they lie in lists and structs.

use crate::feature::{Cell, FeatureType};
use crate::value::Value;

/// A cell in a value.
pub(super) struct NestedCell<'a> {
    /// The way to it from the top of the value, such as `[2].left`. It is empty for the value
    /// itself.
    pub(super) selector: String,
    pub(super) feature: &'a FeatureType,
    pub(super) cell: &'a Cell,
}

/// Each cell of a value of this feature, in order.
pub(super) fn nested_cells<'a>(feature: &'a FeatureType, value: &'a Value) -> Vec<NestedCell<'a>> {
    let mut cells = Vec::new();
    collect(feature, value, String::new(), &mut cells);
    cells
}

fn collect<'a>(
    feature: &'a FeatureType,
    value: &'a Value,
    selector: String,
    cells: &mut Vec<NestedCell<'a>>,
) {
    match (feature, value) {
        (_, Value::Cell(cell)) => cells.push(NestedCell { selector, feature, cell }),
        (FeatureType::List(list), Value::List(items)) => {
            for (index, item) in items.iter().enumerate() {
                // A long list of numbers should not cost a selector for each.
                if !item.cells().is_empty() {
                    collect(list.item(), item, format!("{selector}[{index}]"), cells);
                }
            }
        }
        (FeatureType::Struct(features), Value::Struct(fields)) => {
            for (name, field) in fields.iter() {
                if let Some(feature) = features.get(name) {
                    collect(feature, field, format!("{selector}.{name}"), cells);
                }
            }
        }
        _ => {}
    }
}
