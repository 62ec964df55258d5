//! Casting and embedding whole columns and batches, with features nested at any depth.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, LargeListArray, ListArray, RecordBatch,
    RecordBatchOptions, StructArray, new_empty_array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{can_cast_types, take};
use arrow::datatypes::{DataType, Field, Float64Type};
use arrow::util::display::array_value_to_string;

use super::kind::{ListLayout, list_parts};
use super::layout::{self, is_binary, is_text, strict_cast};
use super::storage::in_field;
use super::{FeatureType, Features, FileFeature, List, dtype};
use crate::base::{Error, ErrorKind, Result};
use crate::storage::Context;

/// What to do with each column of files, after it has been cast.
type Finish<'a> = &'a dyn Fn(&FileFeature, StructArray) -> Result<Vec<StructArray>>;

impl FeatureType {
    /// Casts a column to this type, in chunks of under 2 GiB. There is at least one chunk.
    ///
    /// A value that would change, such as 1.5 to an integer, is an error. `field` gives the
    /// column's name and extension type.
    pub fn cast(&self, field: &Field, column: &dyn Array) -> Result<Vec<ArrayRef>> {
        self.convert(field, column, &|_, cells| Ok(vec![cells])).map_err(|e| in_field(e, field))
    }

    /// Casts a column, and reads each linked file in it into its cell.
    pub fn embed(
        &self,
        field: &Field,
        column: &dyn Array,
        context: &Context,
    ) -> Result<Vec<ArrayRef>> {
        self.convert(field, column, &|file, cells| file.embed(&cells, context))
            .map_err(|error| in_field(error, field))
    }

    /// The error that casting any column of this field's type would give.
    pub(crate) fn check_cast(&self, field: &Field) -> Result<()> {
        self.cast(field, &new_empty_array(field.data_type())).map(drop)
    }

    fn convert(&self, field: &Field, column: &dyn Array, finish: Finish) -> Result<Vec<ArrayRef>> {
        let refusal = || {
            let from = dtype::describe(column.data_type());
            Error::invalid(format!("cannot cast {from} to {self}"))
        };
        match (self, column.data_type()) {
            (_, DataType::Null) => Ok(vec![new_null_array(&self.data_type(), column.len())]),
            (Self::File(file), _) => {
                let (mut chunks, mut first_row) = (Vec::new(), 0);
                // The caller names the column, since this field may be a part of one.
                for cells in file.cast(&field.clone().with_name(""), column)? {
                    let rows = cells.len() as u64;
                    let done =
                        finish(file, cells).map_err(|e| e.renumbered(|row| first_row + row))?;
                    chunks.extend(done.into_iter().map(|cells| Arc::new(cells) as ArrayRef));
                    first_row += rows;
                }
                Ok(chunks)
            }
            (Self::Foreign(foreign), _) => foreign.storage.convert(field, column, finish),
            (Self::Struct(fields), DataType::Struct(_)) => {
                let chunks = fields.convert(column.as_struct(), finish, false)?;
                Ok(chunks.into_iter().map(|chunk| Arc::new(chunk) as ArrayRef).collect())
            }
            (Self::List(list), from) => {
                let (item, _) = list_parts(from).ok_or_else(refusal)?;
                list.convert(item, column, finish)
            }
            (Self::ClassLabel(label), from) if !from.is_nested() => Ok(vec![label.cast(column)?]),
            (Self::Value(value), from) if *from == value.data_type => {
                Ok(vec![column.slice(0, column.len())])
            }
            (Self::Value(value), from)
                if matches!(value.data_type, DataType::Binary | DataType::Utf8)
                    && (is_text(from) || is_binary(from)) =>
            {
                let chunks = layout::narrow([(column, value.data_type.clone())])?;
                Ok(chunks.into_iter().flat_map(|(_, chunk)| chunk).collect())
            }
            (Self::Value(value), from)
                if can_cast_types(from, &value.data_type)
                    && from.is_nested() == value.data_type.is_nested() =>
            {
                Ok(vec![cast_values(column, &value.data_type)?])
            }
            _ => Err(refusal()),
        }
    }
}

/// Arrow's cast, but for the changes of value that it would make in silence. Floats may round.
pub(super) fn cast_values(column: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let (from, cast) = (column.data_type(), strict_cast(column, to)?);
    let may_change = match (from, to) {
        // Another zone is no loss, and has no one way back.
        (DataType::Timestamp(_, zone), DataType::Timestamp(unit, other)) if zone != other => {
            return cast_values(column, &DataType::Timestamp(*unit, zone.clone())).map(|_| cast);
        }
        (DataType::Timestamp(..), DataType::Timestamp(..))
        | (DataType::Duration(_), DataType::Duration(_))
        | (DataType::Time32(_) | DataType::Time64(_), DataType::Time32(_) | DataType::Time64(_)) => {
            true
        }
        _ if from.is_floating() => to.is_integer(),
        _ => from.is_integer() && to.is_floating(),
    };
    if !may_change {
        return Ok(cast);
    }
    // Adding 0 makes -0.0 equal to the 0 that it comes back as.
    let column = match from.is_floating() {
        true => Arc::new(
            strict_cast(column, &DataType::Float64)?
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(|value| value + 0.0),
        ),
        false => column.slice(0, column.len()),
    };
    let undone = arrow::compute::cast(&cast, column.data_type())?;
    let Some(row) = distinct(&column, &undone)?.values().set_indices().next() else {
        return Ok(cast);
    };
    let value = array_value_to_string(&column, row).unwrap_or_else(|_| "the value".into());
    let why = match from.is_floating() {
        true => format!("{value} is not a whole number"),
        false => format!("{value} would change as {}", dtype::describe(to)),
    };
    Err(Error::invalid(why).at_row(row as u64))
}

impl Features {
    /// Casts a batch's columns to these features, by name. A missing column is all null.
    ///
    /// The result is several batches if a column holds over 2 GiB.
    pub fn cast_batch(&self, batch: &RecordBatch) -> Result<Vec<RecordBatch>> {
        self.convert_batch(batch, &|_, cells| Ok(vec![cells]))
    }

    /// Casts a batch, and reads each linked file in it into its cell.
    pub fn embed_batch(&self, batch: &RecordBatch, context: &Context) -> Result<Vec<RecordBatch>> {
        self.convert_batch(batch, &|file, cells| file.embed(&cells, context))
    }

    fn convert_batch(&self, batch: &RecordBatch, finish: Finish) -> Result<Vec<RecordBatch>> {
        let schema = self.arrow_schema();
        let to_batch = |chunk: StructArray| {
            let options = RecordBatchOptions::new().with_row_count(Some(chunk.len()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), chunk.into_parts().1, &options)?)
        };
        self.convert(&batch.clone().into(), finish, true)?.into_iter().map(to_batch).collect()
    }

    fn convert(
        &self,
        rows: &StructArray,
        finish: Finish,
        are_columns: bool,
    ) -> Result<Vec<StructArray>> {
        let locate_error = |error: Error, name: &str| match are_columns {
            true => error.in_column(name),
            false => error.during(format_args!("field {name:?}")),
        };
        if let Some(extra) = rows.fields().iter().find(|field| self.get(field.name()).is_none()) {
            return Err(locate_error(Error::invalid("the features do not list it"), extra.name()));
        }
        // What lies under a null is arbitrary, and is neither opened nor encoded.
        let (fields, children) = rows.flatten();
        let mut columns = Vec::new();
        for (name, feature) in self.iter() {
            columns.push(match fields.find(name) {
                Some((index, field)) => feature
                    .convert(field, &children[index], finish)
                    .map_err(|e| locate_error(e, name))?,
                None => vec![new_null_array(&feature.data_type(), rows.len())],
            });
        }
        let cuts = columns.iter().flat_map(|chunks| starts(chunks)).collect();
        let assemble = |range: std::ops::Range<usize>| {
            let part = |chunks: &Vec<ArrayRef>| {
                let holder = starts(chunks).zip(chunks).filter(|(start, _)| *start <= range.start);
                holder.last().map(|(start, chunk)| chunk.slice(range.start - start, range.len()))
            };
            let parts = columns.iter().filter_map(part).collect();
            let nulls = rows.nulls().map(|nulls| nulls.slice(range.start, range.len()));
            Ok(StructArray::try_new_with_length(self.fields(), parts, nulls, range.len())?)
        };
        layout::between(cuts, rows.len()).into_iter().map(assemble).collect()
    }
}

/// The row at which each chunk starts.
fn starts(chunks: &[ArrayRef]) -> impl Iterator<Item = usize> {
    chunks.iter().scan(0, |next, chunk| Some(std::mem::replace(next, *next + chunk.len())))
}

impl List {
    fn convert(&self, item: &Field, column: &dyn Array, finish: Finish) -> Result<Vec<ArrayRef>> {
        let (offsets, items) = self.items(item, column)?;
        let holder = |item: u64| offsets.partition_point(|start| *start as u64 <= item) as u64 - 1;
        let mut items =
            self.item.convert(item, &items, finish).map_err(|e| e.renumbered(holder))?;
        let fits = self.layout != ListLayout::Plain || i32::try_from(offsets[column.len()]).is_ok();
        let Some(values) = items.pop().filter(|_| items.is_empty() && fits) else {
            return self.convert_halves(item, column, finish);
        };
        let (item, nulls) = (Arc::new(self.item.field("item")), column.nulls().cloned());
        Ok(vec![match self.layout {
            ListLayout::Large => Arc::new(LargeListArray::try_new(item, offsets, values, nulls)?),
            ListLayout::Plain => {
                let offsets = OffsetBuffer::new(offsets.iter().map(|at| *at as i32).collect());
                Arc::new(ListArray::try_new(item, offsets, values, nulls)?)
            }
            ListLayout::Fixed(len) => Arc::new(FixedSizeListArray::try_new_with_length(
                item,
                len,
                values,
                nulls,
                column.len(),
            )?),
        }])
    }

    /// A list cannot span chunks, so rows are cut until each part's items make one chunk.
    fn convert_halves(
        &self,
        item: &Field,
        column: &dyn Array,
        finish: Finish,
    ) -> Result<Vec<ArrayRef>> {
        let half = column.len() / 2;
        if half == 0 {
            let why = "a row's list holds under 2 GiB; link its files by their paths";
            return Err(Error::new(ErrorKind::Limit, why).at_row(0));
        }
        let mut chunks = self.convert(item, &column.slice(0, half), finish)?;
        let rest = self.convert(item, &column.slice(half, column.len() - half), finish);
        chunks.extend(rest.map_err(|error| error.renumbered(|row| half as u64 + row))?);
        Ok(chunks)
    }

    /// The items of a column's rows and no others, with offsets from 0 that suit this layout.
    fn items(&self, item: &Field, column: &dyn Array) -> Result<(OffsetBuffer<i64>, ArrayRef)> {
        let lists = as_large_list(item, column)?;
        let stored = lists.offsets();
        let null_len = if let ListLayout::Fixed(len) = self.layout { len as usize } else { 0 };
        let rows = || stored.lengths().enumerate().map(|(row, len)| (lists.is_valid(row), len));
        if let ListLayout::Fixed(wanted) = self.layout
            && let Some(row) = rows().position(|(is_valid, len)| is_valid && len != null_len)
        {
            let why = format!("the list has {} items instead of {wanted}", lists.value_length(row));
            return Err(Error::invalid(why).at_row(row as u64));
        }
        let lengths = rows().map(|(is_valid, len)| if is_valid { len } else { null_len });
        let offsets = OffsetBuffer::<i64>::from_lengths(lengths);
        if rows().all(|(is_valid, len)| is_valid || len == 0 && null_len == 0) {
            let items = lists.values().slice(stored[0] as usize, offsets[lists.len()] as usize);
            return Ok((offsets, items));
        }
        let indices = offsets.lengths().enumerate().flat_map(|(row, len)| {
            let (start, is_valid) = (stored[row], lists.is_valid(row));
            (start..start + len as i64).map(move |index| is_valid.then_some(index))
        });
        let items = take(lists.values(), &indices.collect::<arrow::array::Int64Array>(), None)?;
        Ok((offsets, items))
    }
}

/// Any of Arrow's lists in one layout. Only a list view's items are copied.
pub(super) fn as_large_list(item: &Field, column: &dyn Array) -> Result<LargeListArray> {
    let (item, nulls) = (Arc::new(item.clone().with_nullable(true)), column.nulls().cloned());
    let (offsets, values) = match column.data_type() {
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            let offsets = lists.offsets().iter().map(|at| i64::from(*at));
            (OffsetBuffer::new(offsets.collect()), lists.values())
        }
        DataType::FixedSizeList(_, len) => (
            OffsetBuffer::from_repeated_length(*len as usize, column.len()),
            column.as_fixed_size_list().values(),
        ),
        DataType::LargeList(_) => return Ok(column.as_list().clone()),
        _ => return Ok(strict_cast(column, &DataType::LargeList(item))?.as_list().clone()),
    };
    Ok(LargeListArray::try_new(item, offsets, values.clone(), nulls)?)
}
