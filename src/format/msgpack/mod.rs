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

// `value` is the tree of a document. `read` parses a file into one and leaves the arrays' data
// unread, `write` does the reverse, and `serde_forms` does both through serde. All three leave it
// to `arrays` to recognise and to make the maps that msgpack-numpy stores an array as. `flax`
// decodes the arrays of Flax in a document that has been parsed.
mod arrays;
pub(super) mod flax;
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

use super::contents::{Extras, FileContents, LONE_NAME, LazyArray};
use crate::base::{Error, ErrorKind, Limit, Limits, Result};
use crate::blob::Blob;
use crate::storage::Context;

/// A value whose arrays are not read yet.
type Document = Value<Arc<dyn LazyArray>>;

/// An array of an unknown type fails only when it is read, so the others stay readable.
fn or_unreadable(array: Result<impl LazyArray + 'static>) -> Result<Arc<dyn LazyArray>> {
    match array {
        Ok(array) => Ok(Arc::new(array)),
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Arc::new(error)),
        Err(error) => Err(error),
    }
}

/// Reads a document. Arrays borrow from a blob that is in memory.
pub fn read(file: &Blob, limits: &Limits) -> Result<Value> {
    let document = read::parse(file, limits).map_err(|error| file.locate_error(error))?;
    let context = Context::new().with_limits(*limits);
    document.try_map(&|array| array.load(None, &context)).map_err(|error| file.locate_error(error))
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
    contents(read::parse(file, context.limits())?, context)
}

/// A document's arrays, each named by the keys and indices that lead to it.
pub(super) fn contents(
    document: Value<Arc<dyn LazyArray>>,
    context: &Context,
) -> Result<FileContents> {
    let mut contents = FileContents::new(context);
    let mut name_bytes = 0;
    document.visit_leaves(&mut Vec::new(), &mut |path, leaf| {
        // One long key is part of the name of every value below it.
        name_bytes += path.iter().map(|part| part.len() as u64).sum::<u64>();
        context.limits().check(Limit::HeaderBytes, name_bytes, "the length of all names")?;
        let array = match leaf {
            Value::Array(array) | Value::Scalar(array) => array.clone(),
            Value::Complex(re, im) => Arc::new(value::complex_tensor(*re, *im)),
            _ => return Ok(()),
        };
        contents.insert(value::name_of(path), array)
    })?;
    contents.extras = Extras::Document(document.into());
    Ok(contents)
}

/// Writes a document again as it was, a lone array by itself, and other arrays as a flat map.
pub(super) fn write_contents(contents: &FileContents, out: &mut dyn Write) -> Result<()> {
    let context = &contents.context;
    if let Extras::Document(document) = &contents.extras {
        let load = |array: &Arc<dyn LazyArray>| {
            array.load(None, context)?.to_fixed_width(context.limits())
        };
        return write(out, &document.try_map(&load)?, Layout::Current);
    }
    if contents.is_lone() {
        return write_array(contents, LONE_NAME, out);
    }
    write::map_header(out, contents.arrays.len())?;
    for name in contents.names() {
        write(&mut *out, &Value::Text(name.to_owned()), Layout::Current)?;
        write_array(contents, name, out)?;
    }
    Ok(())
}

fn write_array(contents: &FileContents, name: &str, out: &mut dyn Write) -> Result<()> {
    contents.with_fixed_width(name, |tensor| write(out, &Value::Array(tensor), Layout::Current))
}
