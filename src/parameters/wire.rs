//! Protobuf messages as lists of fields, so that those we do not know are kept.

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

use crate::base::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Wire {
    Varint(u64),
    Fixed64([u8; 8]),
    Fixed32([u8; 4]),
    Bytes(Vec<u8>),
}

/// A field's number and value.
pub(super) type Field = (u32, Wire);

fn damaged() -> Error {
    Error::corrupt("the protobuf config is damaged or cut short")
}

pub(super) fn decode(mut message: &[u8]) -> Result<Vec<Field>> {
    fn fixed<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N]> {
        rest.split_off(..N).and_then(|bytes| bytes.try_into().ok()).ok_or_else(damaged)
    }
    let rest = &mut message;
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let (number, wire_type) = decode_key(rest).map_err(|_| damaged())?;
        let value = match wire_type {
            WireType::Varint => Wire::Varint(varint(rest)?),
            WireType::SixtyFourBit => Wire::Fixed64(fixed(rest)?),
            WireType::ThirtyTwoBit => Wire::Fixed32(fixed(rest)?),
            WireType::LengthDelimited => {
                let len = usize::try_from(varint(rest)?).map_err(|_| damaged())?;
                Wire::Bytes(rest.split_off(..len).ok_or_else(damaged)?.to_vec())
            }
            WireType::StartGroup | WireType::EndGroup => return Err(damaged()),
        };
        fields.push((number, value));
    }
    Ok(fields)
}

pub(super) fn varint(rest: &mut &[u8]) -> Result<u64> {
    decode_varint(rest).map_err(|_| damaged())
}

/// Writes the fields by rising number, as protobuf's own encoders do.
pub(super) fn encode(mut fields: Vec<Field>) -> Vec<u8> {
    fields.sort_by_key(|(number, _)| *number);
    let mut out = Vec::new();
    for (number, value) in fields {
        let (wire_type, varint, bytes): (_, _, &[u8]) = match &value {
            Wire::Varint(value) => (WireType::Varint, Some(*value), &[]),
            Wire::Fixed64(bytes) => (WireType::SixtyFourBit, None, bytes),
            Wire::Fixed32(bytes) => (WireType::ThirtyTwoBit, None, bytes),
            Wire::Bytes(bytes) => (WireType::LengthDelimited, Some(bytes.len() as u64), bytes),
        };
        encode_key(number, wire_type, &mut out);
        varint.into_iter().for_each(|value| encode_varint(value, &mut out));
        out.extend_from_slice(bytes);
    }
    out
}
