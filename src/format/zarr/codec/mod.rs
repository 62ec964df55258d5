//! The [`Codec`] trait, and what the built-in codecs share.
//!
//! A built-in codec is a struct whose serde form is its numcodecs config, and `registry` finds it
//! by its id. The compressors are in `blosc`, `lz4`, `lzma` and `stream`. The other files hold
//! filters, of which those with a `dtype` option share `typed`. Every decoder checks a declared
//! size against its bound before it allocates.

/// The members of [`Codec`] that follow from a built-in codec's id and serde form. A type that
/// serves several ids keeps its own in a field `id`, and passes `id_field`.
macro_rules! described_as {
    ($id:literal) => {
        described_as!(self => $id);
    };
    (id_field) => {
        described_as!(self => &self.id);
    };
    ($this:ident => $id:expr) => {
        fn id(&$this) -> &str {
            $id
        }

        fn config(&self) -> String {
            super::config_of(self.id(), self)
        }

        fn from_config(config: &str) -> crate::base::Result<Self> {
            serde_json::from_str(config).map_err(crate::base::Error::invalid)
        }
    };
}

mod bits;
mod blosc;
mod checksum;
mod delta;
mod endian;
mod lossy;
mod lz4;
mod lzma;
mod registry;
mod stream;
mod strings;
mod typed;

use std::fmt::{Debug, Display};
use std::ops::RangeInclusive;

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Value, json};

pub(super) use endian::ByteSwap;
pub(super) use registry::{check_options, find_codec, is_known, is_registered, parse_config};
pub use registry::{codec_from_config, register_codec, register_with};

use crate::base::{Error, Result};
use crate::tensor::{DType, Order, Tensor, TensorInfo};

/// A compressor or filter of Zarr, in the manner of numcodecs.
///
/// It takes and gives a typed buffer: a [`Tensor`] of one axis, whose type is `uint8` for plain
/// bytes. What a decoder is given has the type that the codec before it gave, so it should go by
/// the bytes.
///
/// ```
/// use reelset::format::zarr::{self, Codec};
/// use reelset::{Error, ErrorKind, Result, Tensor, bytes::Bytes};
///
/// #[derive(Debug)]
/// struct Xor(u8);
///
/// impl Codec for Xor {
///     fn id(&self) -> &str {
///         "xor"
///     }
///
///     fn config(&self) -> String {
///         format!(r#"{{"id": "xor", "key": {}}}"#, self.0)
///     }
///
///     fn from_config(config: &str) -> Result<Self> {
///         let config: serde_json::Value = serde_json::from_str(config).unwrap_or_default();
///         let key = config["key"].as_u64().and_then(|key| key.try_into().ok());
///         key.map(Self).ok_or_else(|| Error::new(ErrorKind::Invalid, "key must be a byte"))
///     }
///
///     fn encode(&self, buffer: Tensor) -> Result<Tensor> {
///         Ok(buffer.data().iter().map(|byte| byte ^ self.0).collect::<Bytes>().into())
///     }
///
///     fn decode(&self, buffer: Tensor, _max_size: usize) -> Result<Tensor> {
///         self.encode(buffer)
///     }
/// }
///
/// zarr::register_codec::<Xor>("xor")?;
/// let codec = zarr::codec_from_config(r#"{"id": "xor", "key": 1}"#)?;
/// let mut out = [0; 2];
/// codec.decode_into(Bytes::from_static(&[2, 3]).into(), &mut out)?;
/// assert_eq!(out, [3, 2]);
/// assert!(zarr::codec_from_config(r#"{"id": "xor", "key": 256}"#).is_err());
/// # Ok::<(), Error>(())
/// ```
pub trait Codec: Debug + Send + Sync {
    /// The `id` in its config.
    fn id(&self) -> &str;

    /// Its config as `.zarray` has it: a JSON object with `id` and its options.
    fn config(&self) -> String;

    /// The codec that a JSON config describes.
    fn from_config(config: &str) -> Result<Self>
    where
        Self: Sized;

    /// Encodes one chunk.
    fn encode(&self, buffer: Tensor) -> Result<Tensor>;

    /// Decodes one chunk. More than `max_size` bytes cannot be right, so a codec that inflates
    /// should fail before it allocates them.
    fn decode(&self, buffer: Tensor, max_size: usize) -> Result<Tensor>;

    /// Decodes one chunk into `out`, which it must fill exactly.
    fn decode_into(&self, buffer: Tensor, out: &mut [u8]) -> Result<()> {
        let decoded = self.decode(buffer, out.len())?;
        check_size(decoded.data().len(), out.len())?;
        out.copy_from_slice(decoded.data());
        Ok(())
    }

    /// The most bytes that `size` can encode to, which bounds the decoder after this one.
    fn max_encoded_size(&self, _size: usize) -> usize {
        usize::MAX
    }

    /// For an object codec, the variable strings that it takes: [`DType::TEXT`] or
    /// [`DType::BYTES`].
    fn object_type(&self) -> Option<DType> {
        None
    }
}

/// A codec's config: its id, followed by its options.
fn config_of(id: &str, options: &impl Serialize) -> String {
    let mut config = json!({"id": id});
    if let (Some(config), Value::Object(options)) = (config.as_object_mut(), json!(options)) {
        config.extend(options);
    }
    config.to_string()
}

/// The error for data that decodes to another size than it must.
pub(super) fn wrong_size(size: usize, expected: usize) -> Error {
    if size >= expected {
        return too_large(expected);
    }
    Error::corrupt(format!(
        "the data is cut short: its size is {size} bytes, where the shape needs {expected}"
    ))
}

fn too_large(max_size: usize) -> Error {
    Error::corrupt(format!("the decoded size exceeds the {max_size} bytes that the chunk may have"))
}

fn check_size(size: usize, expected: usize) -> Result<()> {
    if size == expected { Ok(()) } else { Err(wrong_size(size, expected)) }
}

fn check_bound(size: usize, max_size: usize) -> Result<()> {
    if size <= max_size { Ok(()) } else { Err(too_large(max_size)) }
}

/// The error for a compressed stream that its library rejects.
fn damaged(why: impl Display) -> Error {
    Error::corrupt(format!("the data is damaged, is cut short or fails its checksum ({why})"))
}

/// More than any compressor here adds to data that it cannot shrink.
fn compressed_bound(size: usize) -> usize {
    size.saturating_add(size / 8).saturating_add(4096)
}

/// A buffer of `len` plain bytes, which `fill` writes.
fn build_bytes(len: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Tensor> {
    Tensor::build(TensorInfo::new(DType::U8, [len])?, Order::C, fill)
}

fn from_byte_vec(bytes: Vec<u8>) -> Tensor {
    Bytes::from(bytes).into()
}

/// Returns the value of the option `name`, if it lies in `range`.
fn check_range<T: PartialOrd + Debug>(name: &str, value: T, range: RangeInclusive<T>) -> Result<T> {
    if !range.contains(&value) {
        return Err(Error::invalid(format!("{name} is {value:?}, but must lie in {range:?}")));
    }
    Ok(value)
}
