//! `vlen-utf8`, `vlen-bytes` and `categorize`: the codecs that turn strings into bytes.
//!
//! Strings of variable length have no bytes of their own, so an array of them must have one of
//! these object codecs as its first filter.

use std::collections::HashMap;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use super::typed::{ConfigDType, StorageCast};
use super::{Codec, check_bound, check_range, from_byte_vec};
use crate::base::{Error, Result};
use crate::format::stored::cut_short;
use crate::tensor::{DType, DTypeKind, Order, Tensor, TensorInfo, repeat_item};

/// A `u32` count, then a `u32` length and the bytes of each string.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct VariableLength {
    id: String,
}

impl VariableLength {
    fn dtype(&self) -> DType {
        if self.id == "vlen-utf8" { DType::TEXT } else { DType::BYTES }
    }
}

impl Codec for VariableLength {
    described_as!(id_field);

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        let items = buffer.cast(&self.dtype())?;
        let mut out = encode_length(items.len())?.to_vec();
        for item in items.items() {
            out.extend(encode_length(item.len())?);
            out.extend_from_slice(item);
        }
        Ok(from_byte_vec(out))
    }

    fn decode(&self, buffer: Tensor, max_size: usize) -> Result<Tensor> {
        let mut rest = buffer.bytes();
        // Each string takes at least the four bytes of its length.
        let count = take_length(&mut rest, 4)?;
        let info = TensorInfo::new(self.dtype(), [count])?;
        check_bound(info.byte_len(), max_size)?;
        let mut items = repeat_item(Bytes::new(), info.count())?;
        for item in &mut items {
            let len = take_length(&mut rest, 1)?;
            *item = rest.split_to(len);
            if *info.dtype() == DType::TEXT && str::from_utf8(item).is_err() {
                return Err(Error::corrupt("a string is not valid UTF-8"));
            }
        }
        Ok(Tensor::from_items(info, Order::C, items))
    }

    fn object_type(&self) -> Option<DType> {
        Some(self.dtype())
    }
}

fn encode_length(len: usize) -> Result<[u8; 4]> {
    let len = check_range("a length", len, 0..=i32::MAX as usize)?;
    Ok((len as u32).to_le_bytes())
}

/// Takes a length from `rest`, and checks that as many units of `unit_size` bytes can follow it.
fn take_length(rest: &mut Bytes, unit_size: usize) -> Result<usize> {
    let Ok(len) = rest.try_get_u32_le() else {
        return Err(cut_short("a length", 4, rest.len() as u64));
    };
    let needed = len as usize * unit_size;
    if needed > rest.len() {
        return Err(cut_short("the strings", needed as u64, rest.len() as u64));
    }
    Ok(len as usize)
}

/// Stores each string as its label's index plus one; 0 is the empty string.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Categorize {
    labels: Vec<String>,
    dtype: ConfigDType,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    astype: Option<ConfigDType>,
}

impl Categorize {
    /// The string that each code stands for, from 0 on.
    fn labels_by_code(&self) -> impl Iterator<Item = &str> {
        std::iter::once("").chain(self.labels.iter().map(String::as_str))
    }

    fn cast(&self) -> Result<StorageCast<'_>> {
        static BYTE: DType = DType::U8;
        let values = &self.dtype.dtype;
        let stored = match &self.astype {
            Some(astype) => &astype.dtype,
            None => &BYTE,
        };
        match values.kind() {
            DTypeKind::Text | DTypeKind::FixedText(1..) if stored.is_real() => {
                Ok(StorageCast { values, stored })
            }
            _ => Err(Error::invalid("its dtype must be text, and its astype a number")),
        }
    }
}

impl Codec for Categorize {
    described_as!("categorize");

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        let cast = self.cast()?;
        let codes: HashMap<&str, u64> = self.labels_by_code().zip(0..).collect();
        let strings = cast.input(buffer)?.to_strings()?;
        let mut coded = Vec::with_capacity(strings.len());
        for text in &strings {
            let Some(code) = codes.get(text.as_str()) else {
                return Err(Error::invalid(format!("{text:?} is not among its labels")));
            };
            coded.push(*code);
        }
        cast.store(&Tensor::from_vec([coded.len()], coded)?)
    }

    fn decode(&self, buffer: Tensor, max_size: usize) -> Result<Tensor> {
        let cast = self.cast()?;
        let codes: Vec<u64> = cast.stored_values(&buffer, max_size)?.cast(&DType::U64)?.to_vec()?;
        // NumPy cuts a label that is wider than the type.
        let width = if cast.values.is_variable() { usize::MAX } else { cast.values.size() / 4 };
        let mut labels = Vec::new();
        for label in self.labels_by_code() {
            labels.push(Bytes::from(label.chars().take(width).collect::<String>()));
        }
        // A code past the labels stands for the empty string too.
        let label = |code: &u64| labels.get(*code as usize).unwrap_or(&labels[0]).clone();
        let info = TensorInfo::new(DType::TEXT, [codes.len()])?;
        Tensor::from_items(info, Order::C, codes.iter().map(label).collect()).cast(cast.values)
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        match self.cast() {
            Ok(cast) => cast.max_encoded_size(size),
            Err(_) => size,
        }
    }

    fn object_type(&self) -> Option<DType> {
        if self.dtype.dtype.is_variable() { Some(DType::TEXT) } else { None }
    }
}
