//! Columns of `struct<bytes, path>`: the logic that every feature shares.
//!
//! Three tests of an Arrow type grow looser in turn. [`is_canonical`] is the storage type itself,
//! [`is_cells`] is the same two fields in any layout, and [`casts_from`] is anything that [`cast`]
//! can bring to the storage type. A column in the storage type has `bytes` first and `path` second,
//! and [`embed`] then reads its links into it.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, AsArray, NullArray, StringArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
use bytes::Bytes;

use super::binary::{self, Chunk, is_binary, is_text};
pub(crate) use super::cell::file_name;
use super::chunks::map_chunks;
use super::pack::{MAX_CONCURRENT_FETCHES, pack_rows};
use super::{Cell, Feature, FeatureType, Features, dtype};
use crate::base::{Cancel, Error, Result, cores};
use crate::storage::Context;

pub(super) static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
    let bytes = Field::new("bytes", DataType::Binary, true);
    Fields::from(vec![bytes, Field::new("path", DataType::Utf8, true)])
});

/// The Arrow type of every column of files.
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
    let DataType::Struct(fields) = data_type else { return false };
    let [bytes, path] = &fields[..] else { return false };
    let is_same = |a: &Field, b: &Field| a.name() == b.name() && a.data_type() == b.data_type();
    is_same(bytes, &FIELDS[0]) && is_same(path, &FIELDS[1])
}

/// Whether this is a struct of just `bytes` and `path`, in any order and layout.
pub(crate) fn is_cells(data_type: &DataType) -> bool {
    let DataType::Struct(fields) = data_type else { return false };
    let (Some((_, bytes)), Some((_, path))) = (fields.find("bytes"), fields.find("path")) else {
        return false;
    };
    let (bytes, path) = (bytes.data_type(), path.data_type());
    fields.len() == 2 && (is_binary(bytes) || bytes.is_null()) && (is_text(path) || path.is_null())
}

/// Whether [`cast`] takes this type: paths, binary, nulls, or a struct of either or both fields.
pub(crate) fn casts_from(data_type: &DataType) -> bool {
    let is_part = |part: &DataType| is_text(part) || is_binary(part) || part.is_null();
    let DataType::Struct(fields) = data_type else { return is_part(data_type) };
    let parts: Vec<_> = ["bytes", "path"].iter().filter_map(|name| fields.find(name)).collect();
    !parts.is_empty() && parts.iter().all(|(_, part)| is_part(part.data_type()))
}

pub(super) fn cannot_cast(from: &DataType, to: &str) -> Error {
    let from = dtype::describe(from);
    let to = format!("{to}, which is stored as {}", dtype::describe(&data_type()));
    Error::invalid(format!("cannot cast {from} to {to}"))
}

pub(super) fn require_decoding<F: Feature>(feature: &F) -> Result<()> {
    if feature.decodes() { Ok(()) } else { Err(decoding_is_off(F::NAME)) }
}

pub(super) fn decoding_is_off(name: &str) -> Error {
    let how = format!("use {name}(decode=True), or with_decode(true) in Rust");
    Error::invalid(format!("decoding is off for this feature; {how}"))
}

/// Names the field as the error's column, if it has a name.
pub(super) fn in_field(error: Error, field: &Field) -> Error {
    if field.name().is_empty() { error } else { error.in_column(field.name()) }
}

/// Casts what [`casts_from`] accepts, sharing its buffers where the layout allows. `to` names the
/// feature in an error.
pub(super) fn cast(column: &dyn Array, to: &str) -> Result<Vec<StructArray>> {
    if !casts_from(column.data_type()) {
        return Err(cannot_cast(column.data_type(), to));
    }
    let absent: &dyn Array = &NullArray::new(column.len());
    let (bytes, paths) = match column.as_struct_opt() {
        Some(pairs) => {
            let part = |name| match pairs.column_by_name(name) {
                Some(part) => part.as_ref(),
                None => absent,
            };
            (part("bytes"), part("path"))
        }
        None if is_text(column.data_type()) => (absent, column),
        None => (column, absent),
    };
    let nulls = column.logical_nulls();
    let narrowed = binary::narrow([(bytes, DataType::Binary), (paths, DataType::Utf8)])?;
    let mut chunks = Vec::new();
    for Chunk { rows, columns } in narrowed {
        let nulls = nulls.as_ref().map(|nulls| nulls.slice(rows.start, rows.len()));
        chunks.push(StructArray::try_new(FIELDS.clone(), columns, nulls)?);
    }
    Ok(chunks)
}

/// Makes a file of each row that is not null.
pub(super) fn encode_rows(
    column: &dyn Array,
    to_file: impl Fn(usize) -> Result<Bytes> + Sync,
) -> Result<Vec<StructArray>> {
    let nulls = column.logical_nulls();
    pack_rows(column.len(), cores(), &Cancel::new(), |row| {
        if let Some(nulls) = &nulls
            && nulls.is_null(row)
        {
            return Ok(None);
        }
        Ok(Some(Cell::from(to_file(row)?)))
    })
}

/// Reads each link into its cell, and leaves each cell only its file's name.
pub(super) fn embed(cells: &StructArray, context: &Context) -> Result<Vec<StructArray>> {
    map_chunks(cast(cells, "cells")?, |chunk| embed_chunk(&chunk, context))
}

fn embed_chunk(cells: &StructArray, context: &Context) -> Result<Vec<StructArray>> {
    let links = || (0..cells.len()).filter_map(|row| link_at(cells, row));
    if links().next().is_none() {
        return Ok(vec![with_file_names(cells)?]);
    }
    let is_remote = links().any(|link| link.contains("://"));
    let threads = if is_remote { MAX_CONCURRENT_FETCHES } else { cores() };
    pack_rows(cells.len(), threads, context.cancel(), |row| {
        let Some(cell) = Cell::at(cells, row) else { return Ok(None) };
        let name = cell.path().map(|path| file_name(path).to_owned());
        Ok(Some(Cell::from_parts(cell.embedded(context)?.bytes().cloned(), name)))
    })
}

/// A row's path, if the row has no bytes.
fn link_at(cells: &StructArray, row: usize) -> Option<&str> {
    let paths = cells.column(1).as_string::<i32>();
    let is_link = cells.is_valid(row) && cells.column(0).is_null(row) && paths.is_valid(row);
    if is_link { Some(paths.value(row)) } else { None }
}

/// The same cells, sharing their bytes, with each path cut down to its file's name.
fn with_file_names(cells: &StructArray) -> Result<StructArray> {
    let paths = cells.column(1).as_string::<i32>();
    let names: StringArray = paths.iter().map(|path| path.map(file_name)).collect();
    let parts = vec![cells.column(0).clone(), Arc::new(names)];
    Ok(StructArray::try_new(FIELDS.clone(), parts, cells.nulls().cloned())?)
}
