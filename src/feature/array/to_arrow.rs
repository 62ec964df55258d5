//! Tensors as rows of nested lists and of Arrow's fixed-shape tensors.
//!
//! A tensor first becomes one row of large lists, in its own type. The general cast then brings
//! that row to the wanted type, and refuses a wrong length or a number that does not fit. It would
//! let floats round, make any number a bool and parse text, so those are checked here.

use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BooleanArray, LargeListArray, LargeStringArray, make_array,
};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Metadata};
use serde_json::{Value as Json, json};

use super::Array;
use super::from_arrow::dtype_of;
use crate::base::{Error, Result};
use crate::feature::FeatureType;
use crate::feature::dtype;
use crate::feature::foreign::{Extension, FIXED_SHAPE_TENSOR};
use crate::feature::lists::innermost;
use crate::tensor::{DType, DTypeKind, Tensor, TensorInfo, shape_text};

/// An array with no elements takes no memory, but each of its empty lists would.
const MAX_EMPTY_LISTS: usize = 1 << 24;

impl Array {
    /// Whether [`to_lists`](Self::to_lists) makes rows of this type.
    pub(crate) fn casts_to(to: &FeatureType) -> bool {
        let data_type = to.data_type();
        let (depth, values) = innermost(&data_type);
        depth > 0 && dtype_of(values).is_some()
    }

    /// A column of one row, which holds exactly the tensor's values.
    pub(crate) fn to_lists(tensor: &Tensor, to: &FeatureType) -> Result<Vec<ArrayRef>> {
        let field = to.field("");
        let shape = list_shape(tensor, &field)?;
        if let Some(wanted) = dtype_of(innermost(field.data_type()).1) {
            refuse_changes(tensor, &wanted)?;
        }
        let mut row = flat_values(tensor)?;
        for (axis, len) in shape.iter().enumerate().rev() {
            let count: usize = shape[..axis].iter().product();
            if tensor.is_empty() && count > MAX_EMPTY_LISTS {
                return Err(Error::invalid(format!("{} is too many empty lists", tensor.info())));
            }
            let item = Arc::new(Field::new_list_field(row.data_type().clone(), true));
            let offsets = OffsetBuffer::<i64>::from_repeated_length(*len, count);
            row = Arc::new(LargeListArray::try_new(item, offsets, row, None)?);
        }
        to.cast(&Field::new("", row.data_type().clone(), true), &row).map_err(Error::without_row)
    }

    /// Fixed-size lists for arrays like `example`. An axis that is declared free may vary.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub(crate) fn list_type(&self, example: &TensorInfo) -> Result<FeatureType> {
        if example.shape().is_empty() {
            return Err(Error::invalid("an array with no axes cannot be cast to a list"));
        }
        let mut data_type = arrow_type(example.dtype())?;
        for (axis, len) in example.shape().iter().enumerate().rev() {
            data_type = match self.shape().and_then(|declared| declared.get(axis)) {
                Some(None) => DataType::new_list(data_type, true),
                _ => fixed_size_list(data_type, *len)?,
            };
        }
        Ok(FeatureType::value(data_type))
    }

    /// Arrow's fixed-shape tensor for arrays like `example`.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub(crate) fn tensor_type(example: &TensorInfo) -> Result<FeatureType> {
        let storage = fixed_size_list(arrow_type(example.dtype())?, example.count())?;
        let parameters = json!({"shape": example.shape()}).to_string();
        let extension = Extension { name: FIXED_SHAPE_TENSOR, parameters: &parameters };
        let metadata: Metadata = extension.to_metadata();
        Ok(FeatureType::infer(&Field::new("", storage, true).with_metadata(metadata)))
    }
}

fn fixed_size_list(item: DataType, len: usize) -> Result<DataType> {
    let too_long = |_| Error::invalid(format!("a fixed-size list cannot hold {len} items"));
    Ok(DataType::new_fixed_size_list(item, i32::try_from(len).map_err(too_long)?, true))
}

/// The lengths of the nested lists that hold the tensor in a column with this field.
fn list_shape(tensor: &Tensor, field: &Field) -> Result<Vec<usize>> {
    let shape = tensor.shape();
    let misfit = |wanted: String| {
        Error::invalid(format!("the array's shape is {}, but {wanted}", shape_text(shape)))
    };
    let extension = Extension::of(field.metadata());
    let parameters: Json = serde_json::from_str(extension.parameters).unwrap_or_default();
    let is_flat = extension.name == FIXED_SHAPE_TENSOR;
    // `Array2D` to `Array5D` keep their shape as the first of their parameters.
    let declared = if is_flat { &parameters["shape"] } else { &parameters[0] };
    if let Some(axes) = declared.as_array() {
        let fits = |(axis, len): (&Json, &usize)| axis.is_null() || *axis == json!(len);
        if axes.len() != shape.len() || !axes.iter().zip(shape).all(fits) {
            return Err(misfit(format!("the column's is {}", shape_text(axes))));
        }
    }
    if is_flat {
        let in_order = json!(Vec::from_iter(0..shape.len()));
        if !parameters["permutation"].is_null() && parameters["permutation"] != in_order {
            return Err(Error::unsupported("arrays are not cast to tensors with a permutation"));
        }
        return Ok(vec![tensor.len()]);
    }
    let (depth, _) = innermost(field.data_type());
    if depth != shape.len() {
        return Err(misfit(format!("the lists are nested {depth} deep")));
    }
    Ok(shape.to_vec())
}

fn refuse_changes(tensor: &Tensor, wanted: &DType) -> Result<()> {
    let from = tensor.dtype();
    let is_text = arrow_type(from)? == DataType::Utf8;
    if is_text != (*wanted == DType::TEXT) {
        return Err(Error::invalid(format!("an array of {from} is not cast to lists of {wanted}")));
    }
    let may_change = *wanted == DType::BOOL || (from.is_float() && wanted.is_float());
    if !may_change || from.kind() == wanted.kind() {
        return Ok(());
    }
    let before = tensor.cast(&DType::F64)?.to_vec::<f64>()?;
    let after = tensor.cast(wanted)?.cast(&DType::F64)?.to_vec::<f64>()?;
    for (before, after) in before.into_iter().zip(after) {
        if before != after && !(before.is_nan() && after.is_nan()) {
            return Err(Error::invalid(format!("{before} would change as {wanted}")));
        }
    }
    Ok(())
}

/// The Arrow type that holds every value of a tensor's type.
fn arrow_type(dtype: &DType) -> Result<DataType> {
    use DTypeKind as K;
    let found = match dtype.kind() {
        K::BFloat16 | K::Float8(_) => Some(DataType::Float32),
        K::Text | K::FixedText(_) => Some(DataType::Utf8),
        _ if dtype.is_real() => dtype::parse(&dtype.to_standard().to_string()),
        _ => None,
    };
    found.ok_or_else(|| Error::invalid(format!("an array of {dtype} cannot be cast to lists")))
}

/// The elements in C order.
fn flat_values(tensor: &Tensor) -> Result<ArrayRef> {
    let data_type = arrow_type(tensor.dtype())?;
    let plain = match data_type {
        DataType::Utf8 => return Ok(Arc::new(LargeStringArray::from(tensor.to_strings()?))),
        DataType::Boolean => return Ok(Arc::new(BooleanArray::from(tensor.to_vec::<bool>()?))),
        DataType::Float32 => tensor.cast(&DType::F32)?.to_standard()?,
        _ => tensor.to_standard()?,
    };
    let values = ArrayData::builder(data_type).len(plain.len());
    Ok(make_array(values.add_buffer(Buffer::from(plain.data())).build()?))
}
