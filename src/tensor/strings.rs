//! Tensors of text and of byte strings, of fixed and of variable width.
//!
//! Fixed strings are padded with NULs, and fixed text is UTF-32, as in NumPy. Every conversion goes
//! through a list of unpadded strings, in which text is UTF-8.

use bytes::Bytes;

use super::array::{Order, Tensor};
use super::dtype::{DType, DTypeKind};
use super::info::TensorInfo;
use crate::base::{Error, Limit, Limits, Result, try_with_capacity};

/// `vec![item; count]`, with an error where that would abort.
pub(crate) fn repeat_item(item: Bytes, count: usize) -> Result<Vec<Bytes>> {
    let mut items = try_with_capacity(count)?;
    items.resize(count, item);
    Ok(items)
}

impl Tensor {
    /// A tensor of variable-length text, given in C order.
    pub fn from_strings(
        shape: impl Into<Vec<usize>>,
        strings: impl IntoIterator<Item: Into<String>>,
    ) -> Result<Self> {
        let items = strings.into_iter().map(|text| text.into().into()).collect();
        Self::from_counted_items(TensorInfo::new(DType::TEXT, shape)?, items)
    }

    /// A tensor of variable-length byte strings, given in C order.
    pub fn from_byte_strings(
        shape: impl Into<Vec<usize>>,
        strings: impl IntoIterator<Item: Into<Bytes>>,
    ) -> Result<Self> {
        let items = strings.into_iter().map(Into::into).collect();
        Self::from_counted_items(TensorInfo::new(DType::BYTES, shape)?, items)
    }

    fn from_counted_items(info: TensorInfo, items: Vec<Bytes>) -> Result<Self> {
        if items.len() != info.count() {
            let (needed, given) = (info.count(), items.len());
            return Err(Error::invalid(format!("{info} needs {needed} strings, not {given}")));
        }
        Ok(Self::from_items(info, Order::C, items))
    }

    /// The elements of a tensor of text, in C order and without padding.
    pub fn to_strings(&self) -> Result<Vec<String>> {
        if !matches!(self.dtype().kind(), DTypeKind::Text | DTypeKind::FixedText(_)) {
            return Err(Error::invalid(format!("the elements are {}, not text", self.dtype())));
        }
        let items = self.to_byte_strings()?;
        Ok(items.iter().map(|item| String::from_utf8_lossy(item).into_owned()).collect())
    }

    /// The elements of a tensor of byte strings, or of text as UTF-8, in C order and unpadded.
    pub fn to_byte_strings(&self) -> Result<Vec<Bytes>> {
        let tensor = self.to_standard()?;
        let data = tensor.bytes();
        let size = tensor.dtype().size();
        let elements = (0..self.len()).map(|index| data.slice(index * size..(index + 1) * size));
        match self.dtype().kind() {
            DTypeKind::Text | DTypeKind::Bytes => Ok(tensor.items().to_vec()),
            DTypeKind::FixedBytes(_) => {
                collect_strings(elements.map(|bytes| Ok(without_padding(bytes))))
            }
            DTypeKind::FixedText(_) => collect_strings(elements.map(|units| utf32_to_utf8(&units))),
            _ => Err(Error::invalid(format!("the elements are {}, not strings", self.dtype()))),
        }
    }

    /// Variable strings as fixed ones, as wide as the longest. Other tensors stay as they are.
    pub(crate) fn to_fixed_width(&self, limits: &Limits) -> Result<Self> {
        let kind = match self.dtype().kind() {
            DTypeKind::Text => DTypeKind::FixedText(max_width(self.items(), char_count)),
            DTypeKind::Bytes => DTypeKind::FixedBytes(max_width(self.items(), Bytes::len)),
            _ => return Ok(self.clone()),
        };
        let info = TensorInfo::new(DType::of(kind), self.shape())?;
        info.check(limits)?;
        self.cast_strings(info)
    }

    /// Changes the width of strings, and refuses to change the strings themselves.
    pub(super) fn cast_strings(&self, info: TensorInfo) -> Result<Self> {
        let items = self.to_byte_strings()?;
        if info.dtype().is_variable() {
            return Ok(Self::from_items(info, Order::C, items));
        }
        let dtype = info.dtype().clone();
        let size = dtype.size();
        Self::build(info, Order::C, |out| {
            for (index, item) in items.into_iter().enumerate() {
                if item.ends_with(&[0]) {
                    let why =
                        format!("string {index} ends in NUL, which the type {dtype} would lose");
                    return Err(Error::invalid(why));
                }
                let encoded = match dtype.kind() {
                    DTypeKind::FixedText(_) => utf8_to_utf32(&item),
                    _ => item,
                };
                if encoded.len() > size {
                    return Err(Error::invalid(format!("string {index} is too long for {dtype}")));
                }
                out[index * size..][..encoded.len()].copy_from_slice(&encoded);
            }
            Ok(())
        })
    }
}

/// Collects strings under the default limit on memory. Strings of no width take no bytes in a file,
/// so a tiny file can hold billions of them.
fn collect_strings(strings: impl ExactSizeIterator<Item = Result<Bytes>>) -> Result<Vec<Bytes>> {
    let size = (strings.len() as u64).saturating_mul(size_of::<Bytes>() as u64);
    Limits::default().check(Limit::InflatedBytes, size, "the size of the list of strings")?;
    let mut items = try_with_capacity(strings.len())?;
    for string in strings {
        items.push(string?);
    }
    Ok(items)
}

/// The width of the widest string, which NumPy makes at least 1.
fn max_width(strings: &[Bytes], width_of: fn(&Bytes) -> usize) -> usize {
    strings.iter().map(width_of).max().unwrap_or(0).max(1)
}

fn char_count(text: &Bytes) -> usize {
    String::from_utf8_lossy(text).chars().count()
}

fn without_padding(bytes: Bytes) -> Bytes {
    let padding = bytes.iter().rev().take_while(|byte| **byte == 0).count();
    bytes.slice(..bytes.len() - padding)
}

fn utf32_to_utf8(units: &[u8]) -> Result<Bytes> {
    let letters = units.as_chunks().0.iter().map(|unit| char::from_u32(u32::from_le_bytes(*unit)));
    let text: Option<String> = letters.collect();
    let text = text.ok_or_else(|| Error::corrupt("a string is not valid Unicode"))?;
    Ok(without_padding(text.into()))
}

fn utf8_to_utf32(text: &[u8]) -> Bytes {
    String::from_utf8_lossy(text).chars().flat_map(|c| u32::from(c).to_le_bytes()).collect()
}
