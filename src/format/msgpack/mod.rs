//! msgpack with the arrays, scalars and complex numbers of Python's msgpack-numpy.
//!
//! A document of any shape is a [`Value`]. With serde, a [`Tensor`](crate::Tensor) can instead be
//! a field of your own type:
//!
//! ```
//! use reelset::serde::{Deserialize, Serialize};
//! use reelset::{Tensor, format::msgpack};
//!
//! #[derive(Debug, PartialEq, Serialize, Deserialize)]
//! #[serde(crate = "reelset::serde")]
//! struct Step {
//!     task: String,
//!     joints: Tensor,
//! }
//!
//! let step = Step { task: "pour".into(), joints: Tensor::from_vec([2], vec![0.5f32, 1.5])? };
//! let bytes = msgpack::to_vec(&step)?;
//! assert_eq!(msgpack::from_slice::<Step>(&bytes)?, step);
//! # Ok::<(), reelset::Error>(())
//! ```

mod arrays;
mod read;
mod serde_forms;
mod value;
mod write;

use std::io::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use arrays::Layout;
pub use value::Value;
pub use write::write;

use super::contents::{Extras, FileContents, LazyArray};
use crate::base::{Error, Limit, Limits, Result};
use crate::blob::Blob;
use crate::storage::Context;

/// Reads a document. Arrays borrow from a blob that is in memory.
pub fn read(file: &Blob, limits: &Limits) -> Result<Value> {
    let document = read::parse(file, limits);
    document
        .and_then(|d| d.try_map(&|stored| stored.read(None, limits)))
        .map_err(|e| file.locate_error(e))
}

/// Writes any serde value. Structs become maps, which Python reads as dicts.
pub fn to_vec<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(Error::invalid)
}

/// Reads any serde value.
pub fn from_slice<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes);
    deserializer.set_max_depth(Limits::default().get(Limit::NestingDepth) as usize + 1);
    T::deserialize(&mut deserializer).map_err(Error::corrupt)
}

pub(super) fn open(file: &Blob, context: &Context) -> Result<FileContents> {
    let document = read::parse(file, context.limits())?;
    contents(document.try_map(&|stored| Ok(Arc::new(stored.clone()) as _))?, context)
}

pub(super) fn contents(
    document: Value<Arc<dyn LazyArray>>,
    context: &Context,
) -> Result<FileContents> {
    let (mut contents, mut name_bytes) = (FileContents::new(context), 0);
    document.visit_leaves(&mut Vec::new(), &mut |path, leaf| {
        // One long key is part of the name of every value below it.
        name_bytes += path.iter().map(|part| part.len() as u64).sum::<u64>();
        context.limits().check(Limit::HeaderBytes, name_bytes, "the length of all names")?;
        let member = match leaf {
            Value::Array(member) | Value::Scalar(member) => member.clone(),
            Value::Complex(re, im) => Arc::new(value::complex_tensor(*re, *im)),
            _ => return Ok(()),
        };
        contents.insert(value::name_of(path), member)
    })?;
    contents.extras = Extras::Document(document.into());
    Ok(contents)
}

/// Writes one array at a time: by itself if it has no name, else in a flat map.
pub(super) fn write_contents(contents: &FileContents, out: &mut dyn Write) -> Result<()> {
    let context = &contents.context;
    if let Extras::Document(document) = &contents.extras {
        let load = |member: &Arc<dyn LazyArray>| {
            member.load(None, context)?.to_fixed_width(context.limits())
        };
        return write(out, &document.try_map(&load)?, Layout::Current);
    }
    if !contents.is_lone() {
        write::map_header(out, contents.arrays.len())?;
    }
    for name in contents.names() {
        if !contents.is_lone() {
            write(&mut *out, &Value::Text(name.to_owned()), Layout::Current)?;
        }
        contents.with_fixed_width(name, |t| write(&mut *out, &Value::Array(t), Layout::Current))?;
    }
    Ok(())
}
