//! Columns of `struct<bytes, path>`: the logic that every feature shares.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, AsArray, NullArray, StringArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
use bytes::Bytes;

pub(crate) use super::cell::file_name;
use super::layout::{self, is_binary, is_text};
use super::pack::{FETCHES, pack_rows};
use super::{Cell, Feature, FeatureType, Features, dtype};
use crate::base::{Cancel, Error, Result, cores};
use crate::storage::Context;

pub(super) static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
    let bytes = Field::new("bytes", DataType::Binary, true);
    Fields::from(vec![bytes, Field::new("path", DataType::Utf8, true)])
});

pub(crate) fn data_type() -> DataType {
    DataType::Struct(FIELDS.clone())
}

/// The storage as a plain struct.
pub(crate) fn fields() -> FeatureType {
    let plain = FIELDS.iter().map(|field| (field.name().clone(), FeatureType::infer(field)));
    FeatureType::Struct(plain.collect::<Features>())
}

/// Whether this is the storage type, give or take the fields' metadata and nullability.
pub(super) fn is_canonical(data_type: &DataType) -> bool {
    let same =
        |(a, b): (&Arc<Field>, &Arc<Field>)| a.name() == b.name() && a.data_type() == b.data_type();
    matches!(data_type, DataType::Struct(fields)
        if fields.len() == 2 && fields.iter().zip(FIELDS.iter()).all(same))
}

/// Whether this is a struct of just `bytes` and `path`, in any order and layout.
pub(crate) fn is_cells(data_type: &DataType) -> bool {
    let DataType::Struct(fields) = data_type else { return false };
    let has = |name, fits: fn(&DataType) -> bool| {
        fields.find(name).is_some_and(|(_, f)| fits(f.data_type()) || f.data_type().is_null())
    };
    fields.len() == 2 && has("bytes", is_binary) && has("path", is_text)
}

/// Whether [`cast`] takes this type: paths, binary, nulls, or a struct of either or both fields.
pub(crate) fn casts_from(data_type: &DataType) -> bool {
    let is_part = |part: &DataType| is_text(part) || is_binary(part) || part.is_null();
    let DataType::Struct(fields) = data_type else { return is_part(data_type) };
    let parts: Vec<_> = ["bytes", "path"].iter().filter_map(|name| fields.find(name)).collect();
    !parts.is_empty() && parts.iter().all(|(_, part)| is_part(part.data_type()))
}

pub(crate) fn cannot_cast(from: &DataType, to: &str) -> Error {
    let from = dtype::describe(from);
    let to = format!("{to}, which is stored as {}", dtype::describe(&data_type()));
    Error::invalid(format!("cannot cast {from} to {to}"))
}

pub(crate) fn require_decoding<F: Feature>(feature: &F) -> Result<()> {
    if feature.decodes() { Ok(()) } else { Err(decoding_is_off(F::NAME)) }
}

pub(super) fn decoding_is_off(name: &str) -> Error {
    let how = format!("use {name}(decode=True), or with_decode(true) in Rust");
    Error::invalid(format!("decoding is off for this feature; {how}"))
}

pub(super) fn in_field(error: Error, field: &Field) -> Error {
    if field.name().is_empty() { error } else { error.in_column(field.name()) }
}

/// Casts what [`casts_from`] accepts, sharing its buffers where the layout allows.
pub(crate) fn cast(column: &dyn Array, to: &str) -> Result<Vec<StructArray>> {
    if !casts_from(column.data_type()) {
        return Err(cannot_cast(column.data_type(), to));
    }
    let absent: &dyn Array = &NullArray::new(column.len());
    let (bytes, paths) = match column.as_struct_opt() {
        Some(pairs) => {
            let part = |name| pairs.column_by_name(name).map_or(absent, |part| part.as_ref());
            (part("bytes"), part("path"))
        }
        None if is_text(column.data_type()) => (absent, column),
        None => (column, absent),
    };
    let nulls = column.logical_nulls();
    let chunks = layout::narrow([(bytes, DataType::Binary), (paths, DataType::Utf8)])?;
    let assemble = |(rows, parts): (std::ops::Range<usize>, _)| {
        let nulls = nulls.as_ref().map(|nulls| nulls.slice(rows.start, rows.len()));
        Ok(StructArray::try_new(FIELDS.clone(), parts, nulls)?)
    };
    chunks.into_iter().map(assemble).collect()
}

/// Makes a file of each row that is not null.
pub(super) fn encode_rows(
    column: &dyn Array,
    to_file: impl Fn(usize) -> Result<Bytes> + Sync,
) -> Result<Vec<StructArray>> {
    let nulls = column.logical_nulls();
    pack_rows(column.len(), cores(), &Cancel::new(), |row| {
        let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        is_valid.then(|| to_file(row).map(Cell::from)).transpose()
    })
}

/// Reads each link into its cell, and leaves each cell only its file's name.
pub(crate) fn embed(cells: &StructArray, context: &Context) -> Result<Vec<StructArray>> {
    each_chunk(cells, |cells| {
        let paths = cells.column(1).as_string::<i32>();
        let links = || (0..cells.len()).filter_map(|row| link_at(cells, row));
        if links().next().is_none() {
            let names: StringArray = paths.iter().map(|path| path.map(file_name)).collect();
            return Ok(vec![with_paths(cells, names)?]);
        }
        let threads = if links().any(|link| link.contains("://")) { FETCHES } else { cores() };
        pack_rows(cells.len(), threads, context.cancel(), |row| {
            let Some(cell) = Cell::at(cells, row) else { return Ok(None) };
            let name = cell.path().map(|path| file_name(path).to_owned());
            Ok(Some(Cell::from_parts(cell.embedded(context)?.bytes().cloned(), name)))
        })
    })
}

fn each_chunk(
    cells: &StructArray,
    change: impl Fn(&StructArray) -> Result<Vec<StructArray>>,
) -> Result<Vec<StructArray>> {
    let (mut changed, mut first_row) = (Vec::new(), 0);
    for chunk in cast(cells, "cells")? {
        changed.extend(change(&chunk).map_err(|error| error.renumbered(|row| first_row + row))?);
        first_row += chunk.len() as u64;
    }
    Ok(changed)
}

fn link_at(cells: &StructArray, row: usize) -> Option<&str> {
    let paths = cells.column(1).as_string::<i32>();
    let is_link = cells.is_valid(row) && cells.column(0).is_null(row) && paths.is_valid(row);
    is_link.then(|| paths.value(row))
}

fn with_paths(cells: &StructArray, paths: StringArray) -> Result<StructArray> {
    let parts = vec![cells.column(0).clone(), Arc::new(paths)];
    Ok(StructArray::try_new(FIELDS.clone(), parts, cells.nulls().cloned())?)
}
