//! NumPy's `.npz`: a zip of `.npy` files, and a sequence of images or volumes.
//!
//! [`ArrayFile`](super::ArrayFile) reads one, by name or by index. [`Writer`] appends to a new one.
//!
//! ```
//! use reelset::format::{ArrayFile, npz};
//! use reelset::{Context, ErrorKind, Tensor};
//!
//! let mut writer = npz::Writer::new(std::io::Cursor::new(Vec::new()));
//! for shade in 0..12u8 {
//!     writer.append(&Tensor::from_vec([2, 2], vec![shade; 4])?)?;
//! }
//! let file = ArrayFile::from_blob(writer.finish()?.into_inner().into(), &Context::new())?;
//! assert_eq!(file.get_index(10)?.to_vec::<u8>()?, [10; 4]);
//! assert_eq!(file.get_index(12).unwrap_err().kind(), ErrorKind::OutOfRange);
//! assert_eq!(file.metadata().unwrap_err().kind(), ErrorKind::Unsupported);
//! # Ok::<(), reelset::Error>(())
//! ```

use std::collections::HashSet;
use std::fmt;
use std::io::{self, Seek, Write};
use std::ops::Range;
use std::sync::Arc;

use zip::CompressionMethod;

use super::contents::{Extras, FileContents, LazyArray, duplicate_name};
use super::npy;
use super::stored::StoredArray;
use super::zip::{WriteSeek, ZipBuilder};
use crate::base::{Error, ErrorKind, Limits, Result};
use crate::storage::{Context, Folder};
use crate::tensor::{Tensor, TensorInfo, pickle_refusal};

/// What the zip tool of macOS adds, which reading passes over.
const MACOS_FOLDER: &str = "__MACOSX/";
/// The largest member that is read to its end only to tell whether its checksum holds.
const MAX_CHECKSUMMED_LEN: u64 = 256 << 20;

/// Writes an NPZ one array at a time, holding none of them. Only `finish` makes it readable.
pub struct Writer<W: Write + Seek> {
    zip: ZipBuilder<W>,
    names: HashSet<String>,
    compress: bool,
}

impl<W: Write + Seek> Writer<W> {
    /// A writer that deflates its members.
    pub fn new(out: W) -> Self {
        Self { zip: ZipBuilder::new(out), names: HashSet::new(), compress: true }
    }

    /// Whether the members that follow are deflated, or stored.
    #[must_use]
    pub fn with_compress(self, compress: bool) -> Self {
        Self { compress, ..self }
    }

    /// The number of arrays so far.
    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Whether nothing has been added.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// Adds an array as `arr_N`, where N is its index.
    pub fn append(&mut self, tensor: &Tensor) -> Result<()> {
        self.insert(&format!("arr_{}", self.len()), tensor)
    }

    /// Adds an array under a name of its own. A duplicate is an error.
    pub fn insert(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        if self.names.contains(name) {
            return Err(Error::invalid(duplicate_name(name)));
        }
        if name.starts_with(MACOS_FOLDER) {
            return Err(Error::invalid(format!(
                "the name {name:?} would be taken for a file of macOS"
            )));
        }
        let header = npy::encode_header(tensor.info(), tensor.order())?;
        let method =
            if self.compress { CompressionMethod::DEFLATE } else { CompressionMethod::STORE };
        self.zip.add(&format!("{name}.npy"), &[&header, tensor.data()], method)?;
        self.names.insert(name.to_owned());
        Ok(())
    }

    /// Completes the zip and gives the stream back.
    pub fn finish(self) -> Result<W> {
        self.zip.finish()
    }
}

impl<W: Write + Seek> fmt::Debug for Writer<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "npz::Writer({} arrays)", self.len())
    }
}

pub(super) fn write(
    contents: &FileContents,
    out: &mut dyn WriteSeek,
    compress: bool,
) -> Result<()> {
    let mut writer = Writer::new(out).with_compress(compress);
    for name in contents.names() {
        contents.with_fixed_width(name, |tensor| writer.insert(name, &tensor))?;
    }
    writer.finish()?;
    Ok(())
}

/// One `.npy` file of the zip. Even its header is read only on demand, since it may be deflated.
#[derive(Debug)]
struct NpzMember {
    zip: Folder,
    name: String,
    limits: Limits,
}

impl NpzMember {
    fn open(&self) -> Result<StoredArray> {
        let file = self.zip.open(&self.name)?;
        let error = match npy::open(&file, &self.limits) {
            Ok(array) => return Ok(array),
            Err(error) => error,
        };
        // A header that makes no sense may be damage, which only the checksum can tell.
        if error.kind() == ErrorKind::Corrupt && file.len() <= MAX_CHECKSUMMED_LEN {
            io::copy(&mut self.zip.open(&self.name)?.reader(), &mut io::sink())?;
        }
        Err(error)
    }
}

impl LazyArray for NpzMember {
    fn info(&self) -> Result<TensorInfo> {
        Ok(self.open()?.info)
    }

    fn load(&self, rows: Option<Range<usize>>, context: &Context) -> Result<Tensor> {
        self.open()?.load(rows, context)
    }
}

/// Lists the arrays of a zip. As in NumPy, an NPY member need not end in `.npy`.
pub(super) fn open(zip: &Folder, context: &Context) -> Result<FileContents> {
    let entries = zip.list_in_stored_order()?;
    if let Some(name) = zip.repeated_names().first() {
        return Err(duplicate_name(name));
    }
    let mut contents = FileContents::new(context);
    let mut others = Vec::new();
    for entry in entries {
        if entry.name.starts_with(MACOS_FOLDER) {
            continue;
        }
        let stored_name = zip.stored_name(&entry.name);
        let name = if let Some(stem) = stored_name.strip_suffix(".npy") {
            stem.to_owned()
        } else if zip.open(&entry.name)?.head(npy::MAGIC.len() as u64)? == npy::MAGIC[..] {
            stored_name.to_owned()
        } else {
            others.push(entry.name);
            continue;
        };
        let member = NpzMember { zip: zip.clone(), name: entry.name, limits: *context.limits() };
        contents.insert(name, Arc::new(member))?;
    }
    if contents.arrays.is_empty() && !others.is_empty() {
        // PyTorch's checkpoints are zips around a pickle.
        if others.iter().any(|name| name.ends_with(".pkl")) {
            return Err(pickle_refusal());
        }
        return Err(Error::corrupt("the zip holds neither .npy files nor a Zarr store"));
    }
    if contents.names().all(|name| sequence_number(name).is_some()) {
        contents.arrays.sort_by_cached_key(|name, _| sequence_number(name));
    }
    contents.extras = Extras::OtherFiles(others);
    Ok(contents)
}

/// The N of `arr_N`.
fn sequence_number(name: &str) -> Option<u128> {
    let digits = name.strip_prefix("arr_")?;
    // Rust's parser would accept a sign.
    if digits.starts_with('+') {
        return None;
    }
    digits.parse().ok()
}
