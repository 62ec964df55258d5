//! Protobuf messages as lists of fields.
//!
//! A message is read without a schema, into field numbers and the values of protobuf's wire types.
//! Fields that we do not know can therefore be kept, and written back as they came.

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

use crate::base::{Error, Result};

/// A field's value as it is encoded, which does not say what type the schema gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum WireValue {
    Varint(u64),
    Fixed64([u8; 8]),
    Fixed32([u8; 4]),
    Bytes(Vec<u8>),
}

/// One field of a message. A repeated field is several of these with the same number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct WireField {
    pub(super) number: u32,
    pub(super) value: WireValue,
}

fn damaged() -> Error {
    Error::corrupt("the protobuf config is damaged or cut short")
}

pub(super) fn decode(mut message: &[u8]) -> Result<Vec<WireField>> {
    let rest = &mut message;
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let (number, wire_type) = decode_key(rest).map_err(|_| damaged())?;
        let value = match wire_type {
            WireType::Varint => WireValue::Varint(take_varint(rest)?),
            WireType::SixtyFourBit => WireValue::Fixed64(take_fixed(rest)?),
            WireType::ThirtyTwoBit => WireValue::Fixed32(take_fixed(rest)?),
            WireType::LengthDelimited => {
                let len = usize::try_from(take_varint(rest)?).map_err(|_| damaged())?;
                WireValue::Bytes(rest.split_off(..len).ok_or_else(damaged)?.to_vec())
            }
            WireType::StartGroup | WireType::EndGroup => return Err(damaged()),
        };
        fields.push(WireField { number, value });
    }
    Ok(fields)
}

fn take_fixed<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N]> {
    let (bytes, after) = rest.split_first_chunk().ok_or_else(damaged)?;
    *rest = after;
    Ok(*bytes)
}

pub(super) fn take_varint(rest: &mut &[u8]) -> Result<u64> {
    decode_varint(rest).map_err(|_| damaged())
}

/// Writes the fields by rising number, as protobuf's own encoders do.
pub(super) fn encode(mut fields: Vec<WireField>) -> Vec<u8> {
    fields.sort_by_key(|field| field.number);
    let mut out = Vec::new();
    for WireField { number, value } in fields {
        match value {
            WireValue::Varint(value) => {
                encode_key(number, WireType::Varint, &mut out);
                encode_varint(value, &mut out);
            }
            WireValue::Fixed64(bytes) => {
                encode_key(number, WireType::SixtyFourBit, &mut out);
                out.extend_from_slice(&bytes);
            }
            WireValue::Fixed32(bytes) => {
                encode_key(number, WireType::ThirtyTwoBit, &mut out);
                out.extend_from_slice(&bytes);
            }
            WireValue::Bytes(bytes) => {
                encode_key(number, WireType::LengthDelimited, &mut out);
                encode_varint(bytes.len() as u64, &mut out);
                out.extend_from_slice(&bytes);
            }
        }
    }
    out
}
