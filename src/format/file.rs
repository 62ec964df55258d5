//! [`ArrayFile`]: the arrays of a file in any format.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::contents::{Extras, FileContents, LONE_NAME, LazyArray};
use super::kind::{Format, Signature, may_be_safetensors, unknown_format};
use super::{msgpack, npy, npz, paddle, safetensors, zarr};
use crate::base::{Cancel, Error, ErrorKind, Result};
use crate::blob::{Blob, location};
use crate::parameters::ParameterSet;
use crate::storage::{Context, Folder, Found};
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
    pub info: TensorInfo,
}

impl ArrayFile {
    /// Opens a file or a Zarr folder, by path or URL. The format is known by content.
    pub fn open(source: impl AsRef<Path>, context: &Context) -> Result<Self> {
        let location = location(source.as_ref())?;
        let opened = context.find(location).and_then(|found| match found {
            Found::File { blob, .. } => Self::from_blob(blob, context),
            Found::Folder(folder) => Self::from_folder(&folder, context),
        });
        // Over plain HTTP a folder looks like a missing file, or like a page that lists it.
        opened.or_else(|error| match zarr::find_over_http(location, &error, context) {
            Some(folder) => Self::from_folder(&folder, context),
            None => Err(error),
        })
    }

    pub(crate) fn from_folder(folder: &Folder, context: &Context) -> Result<Self> {
        let contents = zarr::open(folder, context).map_err(|error| error.in_file(folder))?;
        let contents = FileContents { source: Some(folder.to_string()), ..contents };
        Ok(Self { contents, format: Some(Format::Zarr) })
    }

    /// Opens a file, such as a dataset's cell. The format is known by content.
    pub fn from_blob(file: Blob, context: &Context) -> Result<Self> {
        let (format, contents) = read(&file, context).map_err(|error| file.locate_error(error))?;
        let contents = FileContents { source: file.name().map(str::to_owned), ..contents };
        Ok(Self { contents, format: Some(format) })
    }

    /// Arrays in memory. A duplicate name is an error.
    pub fn from_tensors(
        tensors: impl IntoIterator<Item = (impl Into<String>, Tensor)>,
    ) -> Result<Self> {
        let mut contents = FileContents::default();
        for (name, tensor) in tensors {
            contents.insert(name.into(), Arc::new(tensor))?;
        }
        Ok(Self::of(contents))
    }

    /// The present values of a set of parameters, with their configs.
    pub fn from_parameters(set: &ParameterSet) -> Result<Self> {
        let mut file = Self::from_tensors(set.iter().collect::<Result<Vec<_>>>()?)?;
        file.contents.configs = set.configs().map(|c| (c.name().to_owned(), c.clone())).collect();
        Ok(file)
    }

    /// The arrays of a document. Only msgpack has a place for its other values.
    pub fn from_document(document: &msgpack::Value) -> Result<Self> {
        let members = document.try_map(&|tensor| Ok(Arc::new(tensor.clone()) as _))?;
        msgpack::contents(members, &Context::new()).map(Self::of)
    }

    fn of(contents: FileContents) -> Self {
        Self { contents, format: None }
    }

    /// Sets the flag that stops reading and saving.
    #[doc(hidden)]
    #[must_use]
    pub fn with_cancel(mut self, cancel: Cancel) -> Self {
        self.contents.context = self.contents.context.with_cancel(cancel);
        self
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

    /// The name at a place in that order.
    #[doc(hidden)]
    pub fn name_at(&self, index: usize) -> Result<&str> {
        let found = self.contents.arrays.get_index(index).map(|(name, _)| name.as_str());
        self.contents.name_file(found.ok_or_else(|| {
            Error::out_of_range(format!("index {index} is out of range for {} arrays", self.len()))
        }))
    }

    /// The name of the file's only array, or an error that says how many there are.
    #[doc(hidden)]
    pub fn only_name(&self) -> Result<&str> {
        match self.len() {
            1 => self.name_at(0),
            count => self
                .contents
                .name_file(Err(Error::invalid(format!("it holds {count} arrays, not one")))),
        }
    }

    /// An array's type and shape, without its values.
    pub fn info(&self, name: &str) -> Result<TensorInfo> {
        self.contents.info(name)
    }

    /// Reads one array.
    pub fn get(&self, name: &str) -> Result<Tensor> {
        self.contents.load(name, None)
    }

    /// Reads the array at a place in the file's order, as from a sequence of images.
    pub fn get_index(&self, index: usize) -> Result<Tensor> {
        self.get(self.name_at(index)?)
    }

    /// Reads a part of an array's first axis, from only its bytes or chunks.
    pub fn get_rows(&self, name: &str, rows: Range<usize>) -> Result<Tensor> {
        self.contents.load(name, Some(rows))
    }

    /// One array without its name, as `.npy` holds it, but with its config or attributes.
    pub fn pick(&self, name: &str) -> Result<Self> {
        let member = self.contents.array(name)?.clone();
        let source = self.contents.source.clone();
        let mut contents = FileContents { source, ..FileContents::new(&self.contents.context) };
        contents.insert(LONE_NAME.to_owned(), member)?;
        if let Some(config) = self.contents.configs.get(name) {
            contents.configs.insert(LONE_NAME.to_owned(), config.clone().with_name(LONE_NAME));
        }
        if let Extras::Attributes(all) = &self.contents.extras {
            let path = if self.contents.is_lone() { "" } else { name };
            let own = all.get(path).map(|text| (String::new(), text.clone()));
            contents.extras = Extras::Attributes(own.into_iter().collect());
        }
        Ok(Self { contents, format: self.format })
    }

    /// The name, type and shape of every array.
    #[doc(hidden)]
    pub fn describe(&self) -> Result<Description> {
        let line = |name: &str| Ok(NamedInfo { name: name.to_owned(), info: self.info(name)? });
        Ok(Description {
            format: self.format,
            arrays: self.names().map(line).collect::<Result<_>>()?,
        })
    }

    /// As JSON, Zarr's attributes by path (`""` is the top), or safetensors' `__metadata__`.
    /// The other formats hold no metadata, which is an error.
    pub fn metadata(&self) -> Result<String> {
        let metadata: Result<Value> = match &self.contents.extras {
            Extras::Metadata(metadata) => Ok(metadata.clone().into()),
            Extras::Attributes(attributes) => (attributes.iter())
                .map(|(path, json)| Ok((path, zarr::parse_json(json, "the attributes")?)))
                .collect(),
            _ => Err(Error::unsupported(match self.format {
                Some(format) => format!("the {format} format holds no metadata"),
                None => "arrays in memory hold no metadata".to_owned(),
            })),
        };
        self.contents.name_file(metadata).map(|json| json.to_string())
    }

    /// The arrays as parameters, with the configs that the file has. None is read yet.
    pub fn to_parameters(&self) -> Result<ParameterSet> {
        let (mut set, file) = (ParameterSet::new(), Arc::new(self.clone()));
        for name in self.names() {
            let config = self.contents.config(name)?;
            let (file, name) = (file.clone(), name.to_owned());
            set.insert_unread(config, Arc::new(move || file.get(&name)))?;
        }
        Ok(set)
    }

    /// Reads everything: a msgpack document as it is, a lone array by itself, else a map by name.
    pub fn to_document(&self) -> Result<msgpack::Value> {
        use msgpack::Value as V;
        let load = |member: &Arc<dyn LazyArray>| member.load(None, &self.contents.context);
        match &self.contents.extras {
            Extras::Document(document) => self.contents.name_file(document.try_map(&load)),
            _ if self.contents.is_lone() && self.format != Some(Format::Npz) => {
                self.get_index(0).map(V::Array)
            }
            _ => {
                let entry = |name: &str| Ok((V::Text(name.into()), V::Array(self.get(name)?)));
                self.names().map(entry).collect::<Result<_>>().map(V::Map)
            }
        }
    }
}

impl From<Tensor> for ArrayFile {
    /// One array with no name.
    fn from(tensor: Tensor) -> Self {
        Self::of(FileContents::lone(tensor, &Context::new()))
    }
}

fn read(file: &Blob, context: &Context) -> Result<(Format, FileContents)> {
    let archive = || Folder::archive(file.clone(), context);
    let limits = context.limits();
    let format = match Signature::of(file)?.ok_or_else(|| unknown_format(file))? {
        Signature::Of(format) => format,
        Signature::Zip => {
            let zip = archive()?;
            return match zarr::find_root(&zip)? {
                Some(root) => Ok((Format::Zarr, zarr::open(&root, context)?)),
                None => Ok((Format::Npz, npz::open(&zip, context)?)),
            };
        }
    };
    let contents = match format {
        Format::Npy => FileContents::lone(npy::open(file, limits)?, context),
        Format::PaddleParameter => FileContents::lone(paddle::open_parameter(file, None)?, context),
        Format::Paddle => paddle::open(&archive()?, context)?,
        Format::Safetensors => safetensors::open(file, context)?,
        _ => match msgpack::open(file, context) {
            Err(error) if error.kind() == ErrorKind::Corrupt && may_be_safetensors(file)? => {
                safetensors::open(file, context)?
            }
            opened => opened?,
        },
    };
    Ok((format, contents))
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.arrays.len();
        let format = self.format.map(|format| format!("{format}, ")).unwrap_or_default();
        write!(f, "{format}{count} array{}", if count == 1 { "" } else { "s" })?;
        let names: Vec<_> = self.arrays.iter().map(|a| a.name.escape_debug().to_string()).collect();
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).min(60);
        let mut lines = names.iter().zip(&self.arrays);
        lines.try_for_each(|(name, array)| write!(f, "\n  {name:width$}  {}", array.info))
    }
}
