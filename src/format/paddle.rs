//! PaddlePaddle v2's parameters: a tar with a protobuf config and float32 values for each.
//!
//! [`ArrayFile`](super::ArrayFile) reads and writes the tar. The functions here are for one
//! parameter by itself, which has neither name nor shape.
//!
//! ```
//! use reelset::format::paddle;
//! use reelset::{Limits, Tensor};
//!
//! let mut file = Vec::new();
//! paddle::write_parameter(&mut file, &Tensor::from_vec([2, 3], vec![0.5f32; 6])?)?;
//! assert_eq!(paddle::read_parameter(&file.into(), &Limits::default())?.shape(), [1, 6]);
//! # Ok::<(), reelset::Error>(())
//! ```

use std::collections::HashSet;
use std::io::{Read, Write};
use std::sync::Arc;

use bytes::Buf;
use flate2::write::GzEncoder;

use super::contents::{FileContents, check_path_name, duplicate_name};
use super::stored::{StoredArray, cut_short};
use crate::base::{Error, Limit, Limits, Result};
use crate::blob::Blob;
use crate::parameters::ParameterConfig;
use crate::storage::{Context, Folder};
use crate::tensor::{DType, Order, Tensor, TensorInfo};

pub(super) const CONFIG_SUFFIX: &str = ".protobuf";
/// Starts the `._` member that the tar of macOS adds beside each file.
const APPLE_DOUBLE: &[u8] = &[0, 5, 0x16, 7];
const HEADER_LEN: u64 = 16;
const VALUE_SIZE: u32 = 4;

/// Reads one parameter, with the shape (1, size).
pub fn read_parameter(file: &Blob, limits: &Limits) -> Result<Tensor> {
    open_parameter(file, None)
        .and_then(|stored| stored.read(None, limits))
        .map_err(|e| file.locate_error(e))
}

/// Writes the values of one parameter in C order, cast to float32.
pub fn write_parameter(mut out: impl Write, tensor: &Tensor) -> Result<()> {
    let values = as_float32(tensor)?;
    out.write_all(&header(&values))?;
    Ok(out.write_all(values.data())?)
}

fn as_float32(tensor: &Tensor) -> Result<Tensor> {
    if !tensor.dtype().is_real() {
        let why = format!("Paddle holds only real numbers, not the type {}", tensor.dtype());
        return Err(Error::unsupported(why));
    }
    tensor.cast(&DType::F32)?.to_order(Order::C)
}

fn header(values: &Tensor) -> Vec<u8> {
    [&[0; 4][..], &VALUE_SIZE.to_le_bytes(), &(values.len() as u64).to_le_bytes()].concat()
}

/// The layout has no magic number, so one of its fields may be wrong and still be told of.
pub(super) fn starts_parameter(mut head: &[u8], file_len: u64) -> bool {
    let (Ok(format), Ok(size)) = (head.try_get_u32_le(), head.try_get_u32_le()) else {
        return false;
    };
    let data_len = head.try_get_u64_le().ok().and_then(|count| count.checked_mul(size.into()));
    let fits = data_len.is_some_and(|len| len == file_len - HEADER_LEN);
    matches!((format, size, fits), (0, 2 | 4 | 8, _) | (_, 4, true) | (..16, 4, _))
}

/// Checks the header, against the config too if there is one.
pub(super) fn open_parameter(file: &Blob, config: Option<&ParameterConfig>) -> Result<StoredArray> {
    if file.len() < HEADER_LEN {
        return Err(cut_short("a parameter's header", HEADER_LEN, file.len()));
    }
    let mut header = file.read(0..HEADER_LEN)?;
    let (format, size, count) = (header.get_u32_le(), header.get_u32_le(), header.get_u64_le());
    if format != 0 {
        return Err(Error::unsupported(format!(
            "the parameter's header has format version {format}; only 0 is supported"
        )));
    }
    if size != VALUE_SIZE {
        return Err(Error::unsupported(format!(
            "the parameter's header has a value size of {size} bytes; only float32 is supported"
        )));
    }
    let info = match config.map(ParameterConfig::info) {
        None => TensorInfo::new(DType::F32, [1, count as usize])?,
        Some(info) if info.count() as u64 == count => info.clone(),
        Some(info) => {
            let why =
                format!("the header's size, {count}, disagrees with the config's shape, {info}");
            return Err(Error::corrupt(why));
        }
    };
    StoredArray::new(info, Order::C, file.slice(HEADER_LEN..file.len())?)
}

pub(super) fn open(tar: &Folder, context: &Context) -> Result<FileContents> {
    if let Some(name) = tar.repeated_names().first() {
        return Err(duplicate_name(name));
    }
    let mut names = Vec::new();
    for entry in tar.list_in_stored_order()? {
        let is_hidden = entry.name.rsplit('/').next().is_some_and(|last| last.starts_with("._"));
        if !is_hidden || tar.open(&entry.name)?.head(4)? != APPLE_DOUBLE {
            names.push(entry.name);
        }
    }
    let half_a_pair = |missing: String| {
        Error::corrupt(format!("the tar is incomplete or cut short: {missing:?} is missing"))
    };
    let (mut contents, mut paired) = (FileContents::new(context), HashSet::new());
    for member in &names {
        let Some(stem) = member.strip_suffix(CONFIG_SUFFIX) else { continue };
        // A parameter's own name may end like a config's.
        if tar.try_open(&format!("{member}{CONFIG_SUFFIX}"))?.is_some() {
            continue;
        }
        let message = tar.open(member)?;
        context.limits().check(Limit::HeaderBytes, message.len(), "a config's size")?;
        let config = ParameterConfig::from_protobuf(&message.read_all()?);
        let config = config.map_err(|error| error.during(member))?;
        if contents.arrays.contains_key(config.name()) {
            return Err(duplicate_name(config.name()));
        }
        let values = tar.try_open(stem)?.ok_or_else(|| half_a_pair(stem.to_owned()))?;
        let values = open_parameter(&values, Some(&config)).map_err(|error| error.during(stem))?;
        contents.insert(config.name().to_owned(), Arc::new(values))?;
        contents.configs.insert(config.name().to_owned(), config);
        paired.extend([stem, member]);
    }
    match names.iter().find(|name| !paired.contains(name.as_str())) {
        Some(name) => Err(half_a_pair(format!("{name}{CONFIG_SUFFIX}"))),
        None => Ok(contents),
    }
}

pub(super) fn write(contents: &FileContents, out: &mut dyn Write, gzip: bool) -> Result<()> {
    if gzip {
        let mut encoder = GzEncoder::new(out, flate2::Compression::default());
        write(contents, &mut encoder, false)?;
        return Ok(encoder.try_finish()?);
    }
    let mut tar = tar::Builder::new(out);
    for name in contents.names() {
        let message = contents.config(name)?.to_protobuf();
        contents.with_tensor(name, |tensor| {
            let values = as_float32(&tensor)?;
            check_writable(name, &tensor)?;
            append(&mut tar, name, &header(&values), values.data())?;
            append(&mut tar, &format!("{name}{CONFIG_SUFFIX}"), &message, &[])
        })?;
    }
    Ok(tar.finish()?)
}

fn check_writable(name: &str, tensor: &Tensor) -> Result<()> {
    check_path_name(name)?;
    if name.ends_with(CONFIG_SUFFIX) || name.split('/').any(|part| part.starts_with("._")) {
        return Err(Error::invalid("this name has another meaning in Paddle's tar"));
    }
    if tensor.shape().is_empty() {
        return Err(Error::invalid("Paddle has no scalars: the shape () would become (1, 1)"));
    }
    Ok(())
}

fn append(
    tar: &mut tar::Builder<&mut dyn Write>,
    name: &str,
    head: &[u8],
    rest: &[u8],
) -> Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_mode(0o644);
    header.set_size((head.len() + rest.len()) as u64);
    Ok(tar.append_data(&mut header, name, Read::chain(head, rest))?)
}
