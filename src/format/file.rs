//! [`ArrayFile`]: the arrays of a file in any format.
//!
//! Opening tells the format by the file's signature, and lets that format's module parse the
//! headers. Every method after that works on the [`FileContents`], whatever the format was.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value};

use super::contents::{Extras, FileContents, LONE_NAME, LazyArray};
use super::in_place::Origin;
use super::kind::Format;
use super::signature::{Signature, may_be_safetensors, unknown_format};
use super::{msgpack, npy, npz, paddle, safetensors, sharded, torch, zarr};
use crate::base::{Cancel, Error, ErrorKind, Result};
use crate::blob::{Blob, location};
use crate::parameters::ParameterSet;
use crate::storage::{Context, FileOrFolder, Folder};
use crate::tensor::{Tensor, TensorInfo};

/// Named arrays in order, from a file of any [`Format`] or on their way to one.
///
/// Opening reads headers only; each array is read, without the others, when it is asked for. An
/// array with no name is `arr_0`, and nested names are joined with `/`.
///
/// ```
/// use reelset::format::{ArrayFile, Format, SaveOptions};
/// use reelset::{Context, Tensor};
///
/// let depth = Tensor::from_vec([3, 2], vec![1u16, 2, 3, 4, 5, 6])?;
/// let arrays = ArrayFile::from_tensors([("obs/depth", depth)])?;
/// let mut zip = std::io::Cursor::new(Vec::new());
/// arrays.write(&mut zip, Format::Zarr, &SaveOptions::new())?;
///
/// let file = ArrayFile::from_blob(zip.into_inner().into(), &Context::new())?;
/// assert_eq!(file.format(), Some(Format::Zarr));
/// assert_eq!(file.get_rows("obs/depth", 2..3)?.to_vec::<u16>()?, [5, 6]);
/// # Ok::<(), reelset::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ArrayFile {
    pub(super) contents: FileContents,
    format: Option<Format>,
    pub(super) origin: Option<Origin>,
}

/// The names, types and shapes of a file's arrays. It prints as a table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Description {
    /// The file's format.
    pub format: Option<Format>,
    /// Its arrays, in order.
    pub arrays: Vec<NamedInfo>,
}

/// One line of a [`Description`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct NamedInfo {
    /// The array's name.
    pub name: String,
    /// Its type and shape.
    #[serde(flatten)]
    pub info: ArrayInfo,
}

/// What can be said of an array without reading it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum ArrayInfo {
    /// Its type and shape.
    Known(TensorInfo),
    /// It is of a kind that cannot be read.
    Unsupported {
        /// Which kind.
        error: String,
    },
}

impl ArrayFile {
    /// Opens a file or a Zarr folder, by path or URL. The format is known by content.
    ///
    /// A sharded model opens by its `model.safetensors.index.json`, or by the folder around that.
    pub fn open(source: impl AsRef<Path>, context: &Context) -> Result<Self> {
        let location = location(source.as_ref())?;
        let error = match context.find(location).and_then(|found| Self::from_found(found, context))
        {
            Ok(file) if file.origin.as_ref().is_some_and(|own| !own.shards.is_empty()) => {
                return Ok(file);
            }
            Ok(file) => return Ok(Self { origin: Origin::at(location), ..file }),
            Err(error) => error,
        };
        // Over plain HTTP a folder looks like a missing file, or like a page that lists it.
        match zarr::find_over_http(location, &error, context) {
            Some(folder) => Self::from_folder(&folder, context),
            None => Err(error),
        }
    }

    pub(crate) fn from_found(found: FileOrFolder, context: &Context) -> Result<Self> {
        match found {
            FileOrFolder::File { blob, folder, name } if sharded::is_index_name(&name) => {
                Self::from_index(&blob, &folder, context)
            }
            FileOrFolder::File { blob, .. } => Self::from_blob(blob, context),
            FileOrFolder::Folder(folder) => match Self::from_folder(&folder, context) {
                Err(error) if error.is_about_the_data() => {
                    Self::from_model_folder(&folder, context)?.ok_or(error)
                }
                opened => opened,
            },
        }
    }

    fn from_index(index: &Blob, folder: &Folder, context: &Context) -> Result<Self> {
        let (contents, shards) =
            sharded::open(index, folder, context).map_err(|error| index.locate_error(error))?;
        let contents = FileContents { source: index.name().map(str::to_owned), ..contents };
        let origin = index.name().and_then(Origin::at).map(|origin| origin.with_shards(shards));
        Ok(Self { contents, format: Some(Format::Safetensors), origin })
    }

    /// `None` if the folder holds no model under the Hub's usual names.
    pub(crate) fn from_model_folder(folder: &Folder, context: &Context) -> Result<Option<Self>> {
        for name in sharded::MODEL_FILES {
            let Some(file) = folder.try_open(name)? else { continue };
            if sharded::is_index_name(name) {
                return Self::from_index(&file, folder, context).map(Some);
            }
            let mut opened = Self::from_blob(file, context)?;
            let shards = vec![folder.location_of(name)?];
            opened.origin = Origin::at(&folder.location()).map(|origin| origin.with_shards(shards));
            return Ok(Some(opened));
        }
        Ok(None)
    }

    /// Opens a Zarr store, the only format that is a folder.
    pub(crate) fn from_folder(folder: &Folder, context: &Context) -> Result<Self> {
        let contents = zarr::open(folder, context).map_err(|error| error.in_file(folder))?;
        let contents = FileContents { source: Some(folder.to_string()), ..contents };
        Ok(Self { contents, format: Some(Format::Zarr), origin: Origin::at(&folder.location()) })
    }

    /// Opens a file, such as a dataset's cell. The format is known by content.
    pub fn from_blob(file: Blob, context: &Context) -> Result<Self> {
        let headers = read_headers(&file, context);
        if headers.as_ref().is_err_and(Error::is_about_the_data) {
            torch::refuse(&file)?;
        }
        let (format, contents) = headers.map_err(|error| file.locate_error(error))?;
        let contents = FileContents { source: file.name().map(str::to_owned), ..contents };
        Ok(Self { contents, format: Some(format), origin: file.name().and_then(Origin::at) })
    }

    /// Arrays in memory. A duplicate name is an error.
    pub fn from_tensors(
        tensors: impl IntoIterator<Item = (impl Into<String>, Tensor)>,
    ) -> Result<Self> {
        let mut contents = FileContents::default();
        for (name, tensor) in tensors {
            contents.insert(name.into(), Arc::new(tensor))?;
        }
        Ok(Self::in_memory(contents))
    }

    /// The present values of a set of parameters, with their configs.
    pub fn from_parameters(set: &ParameterSet) -> Result<Self> {
        let mut file = Self::from_tensors(set.iter().collect::<Result<Vec<_>>>()?)?;
        file.contents.configs = set.configs().map(|c| (c.name().to_owned(), c.clone())).collect();
        if let Some(layout) = set.state_layout() {
            let entry = (safetensors::STATE_KEY.to_owned(), Value::from(layout));
            file.contents.extras = Extras::Metadata(Map::from_iter([entry]));
        }
        Ok(file)
    }

    /// The arrays of a document. Only msgpack has a place for its other values.
    pub fn from_document(document: &msgpack::Value) -> Result<Self> {
        let document = document.try_map(&|tensor| Ok(Arc::new(tensor.clone()) as _))?;
        msgpack::contents(document, &Context::new()).map(Self::in_memory)
    }

    fn in_memory(contents: FileContents) -> Self {
        Self { contents, format: None, origin: None }
    }

    /// Sets the flag that stops reading and saving.
    #[doc(hidden)]
    #[must_use]
    pub fn with_cancel(mut self, cancel: Cancel) -> Self {
        self.contents.context = self.contents.context.with_cancel(cancel);
        self
    }

    /// Decodes the arrays of a msgpack document that Flax wrote. Any other file stays as it is.
    pub fn decode_flax(mut self) -> Result<Self> {
        let Extras::Document(document) = &self.contents.extras else { return Ok(self) };
        let context = &self.contents.context;
        let decoded = msgpack::flax::decode(document, context)
            .and_then(|document| msgpack::contents(document, context));
        let decoded = self.contents.name_file(decoded)?;
        self.contents = FileContents { source: self.contents.source.take(), ..decoded };
        // Saved again, the arrays would no longer be in Flax's form.
        if let Some(origin) = &mut self.origin {
            origin.is_part = true;
        }
        Ok(self)
    }

    /// The format that it was read from; `None` for arrays in memory.
    pub fn format(&self) -> Option<Format> {
        self.format
    }

    /// The number of arrays.
    pub fn len(&self) -> usize {
        self.contents.arrays.len()
    }

    /// Whether there are no arrays.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The names in the file's order. An NPZ whose names are all `arr_N` goes by N.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.contents.names()
    }

    /// The name at an index in that order.
    #[doc(hidden)]
    pub fn name_at(&self, index: usize) -> Result<&str> {
        let Some((name, _)) = self.contents.arrays.get_index(index) else {
            let why = format!("index {index} is out of range for {} arrays", self.len());
            return self.contents.name_file(Err(Error::out_of_range(why)));
        };
        Ok(name)
    }

    /// The name of the file's only array, or an error that says how many there are.
    #[doc(hidden)]
    pub fn only_name(&self) -> Result<&str> {
        if self.len() != 1 {
            let why = format!("it holds {} arrays, not one", self.len());
            return self.contents.name_file(Err(Error::invalid(why)));
        }
        self.name_at(0)
    }

    /// An array's type and shape, without its values.
    pub fn info(&self, name: &str) -> Result<TensorInfo> {
        self.contents.info(name)
    }

    /// The name of each of an array's axes, where it has one. Only Zarr stores them.
    pub fn dimension_names(&self, name: &str) -> Result<Vec<Option<String>>> {
        let unnamed = vec![None; self.info(name)?.shape().len()];
        Ok(zarr::dimension_names(&self.contents, name)?.unwrap_or(unnamed))
    }

    /// Reads one array.
    pub fn get(&self, name: &str) -> Result<Tensor> {
        self.contents.load(name, None)
    }

    /// Reads the array at an index in the file's order, as from a sequence of images.
    pub fn get_index(&self, index: usize) -> Result<Tensor> {
        self.get(self.name_at(index)?)
    }

    /// Reads a part of an array's first axis, from only its bytes or chunks.
    pub fn get_rows(&self, name: &str, rows: Range<usize>) -> Result<Tensor> {
        self.contents.load(name, Some(rows))
    }

    /// One array without its name, as `.npy` holds it, but with its config or attributes.
    pub fn pick(&self, name: &str) -> Result<Self> {
        let array = self.contents.array(name)?.clone();
        let source = self.contents.source.clone();
        let mut contents = FileContents { source, ..FileContents::new(&self.contents.context) };
        contents.insert(LONE_NAME.to_owned(), array)?;
        if let Some(config) = self.contents.configs.get(name) {
            contents.configs.insert(LONE_NAME.to_owned(), config.clone().with_name(LONE_NAME));
        }
        if let Extras::Attributes(all) = &self.contents.extras {
            let path = if self.contents.is_lone() { "" } else { name };
            let mut own = IndexMap::new();
            if let Some(text) = all.get(path) {
                own.insert(String::new(), text.clone());
            }
            contents.extras = Extras::Attributes(own);
        }
        let mut origin = self.origin.clone();
        if let Some(origin) = &mut origin {
            origin.is_part |= !self.contents.is_lone() || self.contents.extras.is_beside_arrays();
        }
        Ok(Self { contents, format: self.format, origin })
    }

    /// The name, type and shape of every array.
    #[doc(hidden)]
    pub fn describe(&self) -> Result<Description> {
        let mut arrays = Vec::new();
        for name in self.names() {
            self.contents.context.cancel().check()?;
            let info = match self.contents.array(name)?.info() {
                Ok(info) => ArrayInfo::Known(info),
                Err(error) if self.is_one_unsupported(&error) => {
                    ArrayInfo::Unsupported { error: error.reason() }
                }
                Err(error) => {
                    return self.contents.name_file(Err(self.contents.locate_error(name, error)));
                }
            };
            arrays.push(NamedInfo { name: name.to_owned(), info });
        }
        Ok(Description { format: self.format, arrays })
    }

    /// Whether an array's error is only that of its kind, and leaves the rest of the file usable.
    fn is_one_unsupported(&self, error: &Error) -> bool {
        error.kind() == ErrorKind::Unsupported && !self.contents.is_lone()
    }

    /// As JSON, Zarr's attributes by path (`""` is the top), or safetensors' `__metadata__`.
    /// The other formats hold no metadata, which is an error.
    pub fn metadata(&self) -> Result<String> {
        if let Some(metadata) = self.contents.name_file(self.contents.extras.metadata())? {
            return Ok(Value::from(metadata).to_string());
        }
        let metadata: Result<Value> = match &self.contents.extras {
            Extras::Attributes(attributes) => parse_attributes(attributes),
            _ => Err(Error::unsupported(match self.format {
                Some(format) => format!("the {format} format holds no metadata"),
                None => "arrays in memory hold no metadata".to_owned(),
            })),
        };
        self.contents.name_file(metadata).map(|json| json.to_string())
    }

    /// The arrays as parameters, with the configs that the file has. None is read yet.
    ///
    /// An array of an unknown type has its name in the set, and fails when it is asked for.
    pub fn to_parameters(&self) -> Result<ParameterSet> {
        let mut set = ParameterSet::new();
        let file = Arc::new(self.clone());
        for name in self.names() {
            let config = match self.contents.config(name) {
                Err(error) if self.is_one_unsupported(&error) => {
                    set.insert_unsupported(name, error)?;
                    continue;
                }
                config => config?,
            };
            let file = file.clone();
            let name = name.to_owned();
            set.insert_unread(config, Arc::new(move || file.get(&name)))?;
        }
        if let Extras::Metadata(metadata) = &self.contents.extras
            && let Some(Value::String(layout)) = metadata.get(safetensors::STATE_KEY)
        {
            set.set_state_layout(layout);
        }
        Ok(set)
    }

    /// Whether this is nested state from Python, of which the arrays are only a part.
    #[doc(hidden)]
    pub fn holds_nested_state(&self) -> bool {
        let Extras::Metadata(metadata) = &self.contents.extras else { return false };
        safetensors::holds_nested_state(metadata)
    }

    /// Reads everything: a msgpack document as it is, a lone array by itself, else a map by name.
    pub fn to_document(&self) -> Result<msgpack::Value> {
        if let Extras::Document(document) = &self.contents.extras {
            let load = |array: &Arc<dyn LazyArray>| array.load(None, &self.contents.context);
            return self.contents.name_file(document.try_map(&load));
        }
        // In an NPZ, `arr_0` is a name that the file really has.
        if self.contents.is_lone() && self.format != Some(Format::Npz) {
            return Ok(msgpack::Value::Array(self.get_index(0)?));
        }
        let mut entries = Vec::new();
        for name in self.names() {
            let key = msgpack::Value::Text(name.into());
            entries.push((key, msgpack::Value::Array(self.get(name)?)));
        }
        Ok(msgpack::Value::Map(entries))
    }
}

impl From<Tensor> for ArrayFile {
    /// One array with no name.
    fn from(tensor: Tensor) -> Self {
        Self::in_memory(FileContents::lone(tensor, &Context::new()))
    }
}

fn parse_attributes(attributes: &IndexMap<String, Bytes>) -> Result<Value> {
    let mut by_path = Map::new();
    for (path, text) in attributes {
        by_path.insert(path.clone(), zarr::parse_json(text, "the attributes")?);
    }
    Ok(by_path.into())
}

/// Tells a file's format, and parses its headers as that format.
fn read_headers(file: &Blob, context: &Context) -> Result<(Format, FileContents)> {
    let format = match Signature::of(file)? {
        Some(Signature::Format(format)) => format,
        Some(Signature::Zip) => return read_zip_headers(file, context),
        None => return Err(unknown_format(file)),
    };
    let contents = match format {
        Format::Npy => FileContents::lone(npy::open(file, context.limits())?, context),
        Format::PaddleParameter => FileContents::lone(paddle::open_parameter(file, None)?, context),
        Format::Paddle => paddle::open(&Folder::archive(file.clone(), context)?, context)?,
        Format::Safetensors => safetensors::open(file, context)?,
        // Only msgpack is left, since NPZ and Zarr are zips.
        _ => match msgpack::open(file, context) {
            Err(error) if error.kind() == ErrorKind::Corrupt && may_be_safetensors(file)? => {
                safetensors::open(file, context)?
            }
            opened => opened?,
        },
    };
    Ok((format, contents))
}

fn read_zip_headers(file: &Blob, context: &Context) -> Result<(Format, FileContents)> {
    let zip = Folder::archive(file.clone(), context)?;
    match zarr::find_root(&zip)? {
        Some(root) => Ok((Format::Zarr, zarr::open(&root, context)?)),
        None => Ok((Format::Npz, npz::open(&zip, context)?)),
    }
}

impl fmt::Display for ArrayInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(info) => write!(f, "{info}"),
            Self::Unsupported { error } => write!(f, "cannot be read: {error}"),
        }
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// One very long name should not push every other line's type to the right.
        const MAX_NAME_WIDTH: usize = 60;

        if let Some(format) = self.format {
            write!(f, "{format}, ")?;
        }
        let count = self.arrays.len();
        write!(f, "{count} array{}", if count == 1 { "" } else { "s" })?;

        let names: Vec<_> = self.arrays.iter().map(|a| a.name.escape_debug().to_string()).collect();
        let longest = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let width = longest.min(MAX_NAME_WIDTH);
        for (name, array) in names.iter().zip(&self.arrays) {
            write!(f, "\n  {name:width$}  {}", array.info)?;
        }
        Ok(())
    }
}
