//! What every reader gives and every writer takes: named arrays, and what the file holds besides.
//!
//! A reader parses only headers, and records each array as a [`LazyArray`]. A writer loads them one
//! at a time, so a conversion holds one array in memory and not the whole file. Errors from here
//! name the file and the array.

use std::collections::HashMap;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::msgpack;
use super::sharded::Shards;
use crate::base::{Error, Result};
use crate::parameters::ParameterConfig;
use crate::storage::Context;
use crate::tensor::{Tensor, TensorInfo};

/// The name of a lone array, which is the only one in its file and has no name there.
pub(super) const LONE_NAME: &str = "arr_0";
/// How many of a file's names the error for an unknown one lists.
const MAX_NAMES_LISTED: usize = 8;

/// A name for each axis of an array, or for some of them.
pub(super) type DimensionNames = Vec<Option<String>>;

/// An array that is read when it is asked for.
pub(super) trait LazyArray: Debug + Send + Sync {
    fn info(&self) -> Result<TensorInfo>;

    /// Reads all of it, or some rows of its first axis.
    fn load(&self, rows: Option<Range<usize>>, context: &Context) -> Result<Tensor>;

    /// Only Zarr v3 has a place for these.
    fn dimension_names(&self) -> Option<&DimensionNames> {
        None
    }

    /// Only Zarr v2 has one that may mean more than the value of missing chunks.
    fn v2_fill_value(&self) -> Option<&Value> {
        None
    }

    /// Only a sharded model's array has one that was not read when the file was opened.
    fn config(&self) -> Result<Option<&ParameterConfig>> {
        Ok(None)
    }
}

impl LazyArray for Tensor {
    fn info(&self) -> Result<TensorInfo> {
        Ok(Self::info(self).clone())
    }

    fn load(&self, rows: Option<Range<usize>>, _: &Context) -> Result<Tensor> {
        match rows {
            Some(rows) => self.slice(rows),
            None => Ok(self.clone()),
        }
    }
}

/// An array that cannot be read, and does not stand in the way of the others.
impl LazyArray for Error {
    fn info(&self) -> Result<TensorInfo> {
        Err(self.clone())
    }

    fn load(&self, _: Option<Range<usize>>, _: &Context) -> Result<Tensor> {
        Err(self.clone())
    }
}

/// A file's arrays in order, with their parameter configs and whatever else the file holds.
#[derive(Clone, Debug, Default)]
pub(super) struct FileContents {
    pub(super) context: Context,
    /// The file, as errors name it.
    pub(super) source: Option<String>,
    pub(super) arrays: IndexMap<String, Arc<dyn LazyArray>>,
    pub(super) configs: HashMap<String, ParameterConfig>,
    pub(super) extras: Extras,
}

/// What a file holds besides arrays. Only its own format can store it again.
#[derive(Clone, Debug, Default)]
pub(super) enum Extras {
    #[default]
    None,
    /// The attributes of each Zarr group or array that has any, by path. They stay as text, since
    /// what Python writes may not be strict JSON.
    Attributes(IndexMap<String, Bytes>),
    /// The `__metadata__` of safetensors.
    Metadata(Map<String, Value>),
    /// That of a sharded model, which is read only when it is asked for.
    InShards(Shards),
    /// A whole msgpack document.
    Document(Arc<msgpack::Value<Arc<dyn LazyArray>>>),
    /// The names of an NPZ's members that are not arrays.
    OtherFiles(Vec<String>),
}

impl Extras {
    /// The `__metadata__` of a safetensors file, or of a model's shards.
    pub(super) fn metadata(&self) -> Result<Option<Map<String, Value>>> {
        match self {
            Self::Metadata(metadata) => Ok(Some(metadata.clone())),
            Self::InShards(shards) => shards.metadata().map(Some),
            _ => Ok(None),
        }
    }

    /// Whether there is anything here that belongs to no array.
    pub(super) fn is_beside_arrays(&self) -> bool {
        match self {
            Self::None | Self::Attributes(_) | Self::InShards(_) => false,
            Self::Metadata(metadata) => !metadata.is_empty(),
            Self::Document(document) => !document.non_array_names().is_empty(),
            Self::OtherFiles(names) => !names.is_empty(),
        }
    }
}

impl FileContents {
    pub(super) fn new(context: &Context) -> Self {
        Self { context: context.clone(), ..Self::default() }
    }

    pub(super) fn lone(array: impl LazyArray + 'static, context: &Context) -> Self {
        let arrays = IndexMap::from([(LONE_NAME.to_owned(), Arc::new(array) as _)]);
        Self { arrays, ..Self::new(context) }
    }

    /// Adds an array at the end. A duplicate name is an error.
    pub(super) fn insert(&mut self, name: String, array: Arc<dyn LazyArray>) -> Result<()> {
        match self.arrays.insert_full(name, array) {
            (_, None) => Ok(()),
            (index, Some(_)) => Err(duplicate_name(&self.arrays.keys()[index])),
        }
    }

    pub(super) fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.arrays.keys().map(String::as_str)
    }

    /// Whether this is one array with no name of its own.
    pub(super) fn is_lone(&self) -> bool {
        self.arrays.len() == 1 && self.arrays.contains_key(LONE_NAME)
    }

    pub(super) fn array(&self, name: &str) -> Result<&Arc<dyn LazyArray>> {
        if let Some(array) = self.arrays.get(name) {
            return Ok(array);
        }
        let mut known: Vec<_> =
            self.names().take(MAX_NAMES_LISTED).map(|name| format!("{name:?}")).collect();
        if self.arrays.len() > known.len() {
            known.push("...".to_owned());
        }
        let why = format!("there is no array {name:?} among [{}]", known.join(", "));
        self.name_file(Err(Error::not_found(why)))
    }

    pub(super) fn info(&self, name: &str) -> Result<TensorInfo> {
        self.name_file(self.array(name)?.info().map_err(|error| self.locate_error(name, error)))
    }

    pub(super) fn load(&self, name: &str, rows: Option<Range<usize>>) -> Result<Tensor> {
        self.context.cancel().check()?;
        let loaded = self.array(name)?.load(rows, &self.context);
        self.name_file(loaded.map_err(|error| self.locate_error(name, error)))
    }

    /// Reads one array and hands it to `write`, whose errors then name it.
    pub(super) fn with_tensor<T>(
        &self,
        name: &str,
        write: impl FnOnce(Tensor) -> Result<T>,
    ) -> Result<T> {
        write(self.load(name, None)?).map_err(|error| self.locate_error(name, error))
    }

    /// [`with_tensor`](Self::with_tensor) for formats that have only strings of fixed width.
    pub(super) fn with_fixed_width(
        &self,
        name: &str,
        write: impl FnOnce(Tensor) -> Result<()>,
    ) -> Result<()> {
        self.with_tensor(name, |tensor| write(tensor.to_fixed_width(self.context.limits())?))
    }

    /// The array's stored config, given the array's present type and shape, or else a default one.
    pub(super) fn config(&self, name: &str) -> Result<ParameterConfig> {
        let info = self.info(name)?;
        let info = TensorInfo::new(info.dtype().to_standard(), info.shape())?;
        Ok(match self.stored_config(name)? {
            Some(config) => config.clone().with_name(name).with_info(info),
            None => ParameterConfig::of(name.to_owned(), info),
        })
    }

    /// The names of the arrays that have a stored config.
    pub(super) fn configured_names(&self) -> Result<Vec<&str>> {
        let mut names = Vec::new();
        for name in self.names() {
            if self.stored_config(name)?.is_some() {
                names.push(name);
            }
        }
        Ok(names)
    }

    fn stored_config(&self, name: &str) -> Result<Option<&ParameterConfig>> {
        match self.configs.get(name) {
            Some(config) => Ok(Some(config)),
            None => self.array(name)?.config(),
        }
    }

    /// Adds the file's name to an error.
    pub(super) fn name_file<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match &self.source {
            Some(source) => error.in_file(source),
            None => error,
        })
    }

    /// Adds an array's name to an error, unless the array is a lone one.
    pub(super) fn locate_error(&self, name: &str, error: Error) -> Error {
        if self.is_lone() { error } else { error.during(format_args!("array {name:?}")) }
    }
}

pub(super) fn duplicate_name(name: &str) -> Error {
    Error::corrupt(format!("duplicate name: {name:?} occurs more than once"))
}

/// Refuses a name that would not come back the same from a path in a folder or an archive.
pub(super) fn check_path_name(name: &str) -> Result<()> {
    let is_plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['\\', '\0']);
    if !name.split('/').all(is_plain) {
        return Err(Error::invalid(format!("the name {name:?} cannot be a path in this format")));
    }
    Ok(())
}
