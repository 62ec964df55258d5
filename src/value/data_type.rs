//! Where cells lie in an Arrow type.

use arrow::datatypes::{DataType, FieldRef};

pub(crate) fn is_binary(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
}

/// Whether this is `struct<bytes, path>`, in either order and of any width.
pub(crate) fn is_cell(data_type: &DataType) -> bool {
    if let DataType::Struct(fields) = data_type
        && fields.len() == 2
        && let Some((_, bytes)) = fields.find("bytes")
        && let Some((_, path)) = fields.find("path")
    {
        let path = path.data_type();
        return is_binary(bytes.data_type()) && (path.is_string() || path.is_null());
    }
    false
}

/// Whether this is a cell, or lists and structs lead from it to one.
pub(crate) fn has_cells(data_type: &DataType) -> bool {
    if let Some(item) = list_item(data_type) {
        return has_cells(item.data_type());
    }
    let DataType::Struct(fields) = data_type else { return false };
    is_cell(data_type) || fields.iter().any(|field| has_cells(field.data_type()))
}

/// The item of any of Arrow's kinds of list.
pub(crate) fn list_item(data_type: &DataType) -> Option<&FieldRef> {
    match data_type {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::ListView(item)
        | DataType::LargeListView(item) => Some(item),
        _ => None,
    }
}
