//! `vlen-utf8`, `vlen-bytes` and `categorize`.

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
    described_as!(its id field);

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        let length =
            |len| Ok::<_, Error>(check_range("a length", len, 0..=i32::MAX as usize)? as u32);
        let items = buffer.cast(&self.dtype())?;
        let mut out = length(items.len())?.to_le_bytes().to_vec();
        for item in items.items() {
            out.extend(length(item.len())?.to_le_bytes());
            out.extend_from_slice(item);
        }
        Ok(from_byte_vec(out))
    }

    fn decode(&self, buffer: Tensor, max_size: usize) -> Result<Tensor> {
        let mut rest = buffer.bytes();
        // Checks a length against what is left, where each unit of it takes at least `unit` bytes.
        let length = |rest: &mut Bytes, unit: usize| {
            let len =
                rest.try_get_u32_le().map_err(|_| cut_short("a length", 4, rest.len() as u64))?;
            match len as usize * unit {
                needed if needed > rest.len() => {
                    Err(cut_short("the strings", needed as u64, rest.len() as u64))
                }
                _ => Ok(len as usize),
            }
        };
        let info = TensorInfo::new(self.dtype(), [length(&mut rest, 4)?])?;
        check_bound(info.byte_len(), max_size)?;
        let mut items = repeat_item(Bytes::new(), info.count())?;
        for item in &mut items {
            let len = length(&mut rest, 1)?;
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

/// Each label's index plus one; 0 is the empty string.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Categorize {
    labels: Vec<String>,
    dtype: ConfigDType,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    astype: Option<ConfigDType>,
}

impl Categorize {
    fn cast(&self) -> Result<StorageCast<'_>> {
        static BYTE: DType = DType::U8;
        let (values, stored) =
            (&self.dtype.dtype, self.astype.as_ref().map_or(&BYTE, |s| &s.dtype));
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
        let labels = [""].into_iter().chain(self.labels.iter().map(String::as_str));
        let codes: HashMap<&str, u64> = labels.zip(0..).collect();
        let code = |text: &String| {
            let unknown = || Error::invalid(format!("{text:?} is not among its labels"));
            codes.get(text.as_str()).copied().ok_or_else(unknown)
        };
        let coded: Vec<u64> =
            cast.input(buffer)?.to_strings()?.iter().map(code).collect::<Result<_>>()?;
        cast.store(&Tensor::from_vec([coded.len()], coded)?)
    }

    fn decode(&self, buffer: Tensor, max_size: usize) -> Result<Tensor> {
        let cast = self.cast()?;
        let codes: Vec<u64> = cast.stored_values(&buffer, max_size)?.cast(&DType::U64)?.to_vec()?;
        // NumPy cuts a label that is wider than the type.
        let width = if cast.values.is_variable() { usize::MAX } else { cast.values.size() / 4 };
        let labels = [""].into_iter().chain(self.labels.iter().map(String::as_str));
        let labels: Vec<Bytes> =
            labels.map(|label| label.chars().take(width).collect::<String>().into()).collect();
        let label = |code: &u64| labels.get(*code as usize).unwrap_or(&labels[0]).clone();
        let info = TensorInfo::new(DType::TEXT, [codes.len()])?;
        Tensor::from_items(info, Order::C, codes.iter().map(label).collect()).cast(cast.values)
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        self.cast().map_or(size, |cast| cast.max_encoded_size(size))
    }

    fn object_type(&self) -> Option<DType> {
        self.dtype.dtype.is_variable().then_some(DType::TEXT)
    }
}
