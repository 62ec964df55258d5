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

use bytes::{Buf, BufMut};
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
const APPLE_DOUBLE_MAGIC: &[u8] = &[0, 5, 0x16, 7];
/// A parameter starts with Paddle's `Parameter::Header`, all little-endian: `format` (32 bits),
/// `valueSize` (32 bits, the bytes of one value) and `size` (64 bits, the number of values).
const HEADER_LEN: u64 = 16;
/// The `format` of plain values, `PARAM_FORMAT_ORIGINAL`.
const FORMAT_ORIGINAL: u32 = 0;
/// The `valueSize` of float32.
const VALUE_SIZE: u32 = 4;

/// Reads one parameter, with the shape (1, size).
pub fn read_parameter(file: &Blob, limits: &Limits) -> Result<Tensor> {
    let array = open_parameter(file, None).map_err(|error| file.locate_error(error))?;
    array.read(None, limits).map_err(|error| file.locate_error(error))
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
    let mut header = Vec::with_capacity(HEADER_LEN as usize);
    header.put_u32_le(FORMAT_ORIGINAL);
    header.put_u32_le(VALUE_SIZE);
    header.put_u64_le(values.len() as u64);
    header
}

/// Whether a file seems to be one parameter.
///
/// The header has no magic number. One of its fields may be wrong here, so that
/// [`open_parameter`] gets to say which.
pub(super) fn starts_parameter(mut head: &[u8], file_len: u64) -> bool {
    let Ok(format) = head.try_get_u32_le() else { return false };
    let Ok(value_size) = head.try_get_u32_le() else { return false };
    if format == FORMAT_ORIGINAL {
        return matches!(value_size, 2 | 4 | 8);
    }
    let fills_file = match head.try_get_u64_le() {
        Ok(size) => size.checked_mul(value_size.into()) == Some(file_len - HEADER_LEN),
        Err(_) => false,
    };
    value_size == VALUE_SIZE && (format < 16 || fills_file)
}

/// Checks the header, against the config too if there is one.
pub(super) fn open_parameter(file: &Blob, config: Option<&ParameterConfig>) -> Result<StoredArray> {
    if file.len() < HEADER_LEN {
        return Err(cut_short("a parameter's header", HEADER_LEN, file.len()));
    }
    let mut header = file.read(0..HEADER_LEN)?;
    let format = header.get_u32_le();
    let value_size = header.get_u32_le();
    let size = header.get_u64_le();
    if format != FORMAT_ORIGINAL {
        return Err(Error::unsupported(format!(
            "the parameter's header has format version {format}; only 0 is supported"
        )));
    }
    if value_size != VALUE_SIZE {
        return Err(Error::unsupported(format!(
            "the parameter's header has a value size of {value_size} bytes; only float32 is \
             supported"
        )));
    }
    let info = match config.map(ParameterConfig::info) {
        None => TensorInfo::new(DType::F32, [1, size as usize])?,
        Some(info) if info.count() as u64 == size => info.clone(),
        Some(info) => {
            let why =
                format!("the header's size, {size}, disagrees with the config's shape, {info}");
            return Err(Error::corrupt(why));
        }
    };
    StoredArray::new(info, Order::C, file.slice(HEADER_LEN..file.len())?)
}

/// Pairs each config, `NAME.protobuf`, with its values, `NAME`. A member with no partner is an
/// error.
pub(super) fn open(tar: &Folder, context: &Context) -> Result<FileContents> {
    if let Some(name) = tar.repeated_names().first() {
        return Err(duplicate_name(name));
    }
    let members = member_names(tar)?;
    let mut contents = FileContents::new(context);
    let mut paired = HashSet::new();
    for member in &members {
        let Some(stem) = member.strip_suffix(CONFIG_SUFFIX) else { continue };
        // A parameter's own name may end like a config's.
        if tar.try_open(&format!("{member}{CONFIG_SUFFIX}"))?.is_some() {
            continue;
        }
        let config = read_config(tar, member, context.limits())?;
        if contents.arrays.contains_key(config.name()) {
            return Err(duplicate_name(config.name()));
        }
        let values = tar.try_open(stem)?.ok_or_else(|| missing_member(stem))?;
        let values = open_parameter(&values, Some(&config)).map_err(|error| error.during(stem))?;
        contents.insert(config.name().to_owned(), Arc::new(values))?;
        contents.configs.insert(config.name().to_owned(), config);
        paired.extend([stem, member]);
    }
    if let Some(unpaired) = members.iter().find(|name| !paired.contains(name.as_str())) {
        return Err(missing_member(&format!("{unpaired}{CONFIG_SUFFIX}")));
    }
    Ok(contents)
}

/// The tar's members in order, without those that macOS added.
fn member_names(tar: &Folder) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in tar.list_in_stored_order()? {
        let file_name = entry.name.rsplit('/').next().unwrap_or_default();
        if file_name.starts_with("._") && tar.open(&entry.name)?.head(4)? == APPLE_DOUBLE_MAGIC {
            continue;
        }
        names.push(entry.name);
    }
    Ok(names)
}

fn read_config(tar: &Folder, member: &str, limits: &Limits) -> Result<ParameterConfig> {
    let message = tar.open(member)?;
    limits.check(Limit::HeaderBytes, message.len(), "a config's size")?;
    ParameterConfig::from_protobuf(&message.read_all()?).map_err(|error| error.during(member))
}

fn missing_member(name: &str) -> Error {
    Error::corrupt(format!("the tar is incomplete or cut short: {name:?} is missing"))
}

pub(super) fn write_gzipped(contents: &FileContents, out: &mut dyn Write) -> Result<()> {
    let mut encoder = GzEncoder::new(out, flate2::Compression::default());
    write(contents, &mut encoder)?;
    Ok(encoder.try_finish()?)
}

pub(super) fn write(contents: &FileContents, out: &mut dyn Write) -> Result<()> {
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

/// Refuses a parameter that would not be read back with the same name and shape.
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

/// Adds a member that is `head` followed by `rest`, without copying them into one buffer.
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
