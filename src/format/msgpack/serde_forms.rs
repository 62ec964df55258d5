//! [`Tensor`] and [`Value`] as serde types.
//!
//! An array is serialised as the map that msgpack-numpy gives it. Deserialising reads any value,
//! and then tests each map for whether it is an array.

use std::fmt;

use bytes::Bytes;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_bytes::ByteBuf;

use super::arrays::{Layout, array_to_map, complex_to_map, recognise, scalar_to_map};
use super::value::{Value, complex_tensor, lookup};
use crate::base::{Limits, Result};
use crate::storage::Context;
use crate::tensor::Tensor;

impl Serialize for Tensor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Value::Array(self.clone()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Tensor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Array(tensor) | Value::Scalar(tensor) => Ok(tensor),
            Value::Complex(re, im) => Ok(complex_tensor(re, im)),
            Value::F64(value) => Ok(Self::scalar(value)),
            _ => Err(de::Error::custom("expected an array as msgpack-numpy writes it")),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Nil => serializer.serialize_unit(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Int(value) => value.serialize(serializer),
            Self::UInt(value) => value.serialize(serializer),
            Self::F32(value) => value.serialize(serializer),
            Self::F64(value) => value.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::Bytes(bytes) => serializer.serialize_bytes(bytes),
            Self::List(items) => items.serialize(serializer),
            Self::Map(entries) => serializer.collect_map(entries.iter().map(|(k, v)| (k, v))),
            Self::Extension(code, data) => serializer.serialize_newtype_struct(
                rmp_serde::MSGPACK_EXT_STRUCT_NAME,
                &(code, serde_bytes::Bytes::new(data)),
            ),
            Self::Array(tensor) => {
                let map = array_to_map(tensor, Layout::Current).map_err(ser::Error::custom)?;
                map.serialize(serializer)
            }
            Self::Scalar(tensor) => {
                let map = scalar_to_map(tensor, Layout::Current).map_err(ser::Error::custom)?;
                map.serialize(serializer)
            }
            Self::Complex(re, im) => complex_to_map(*re, *im).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

/// The visitor's methods that cannot fail.
macro_rules! visit {
    ($($method:ident($($value:ident: $type:ty)?) => $result:expr;)*) => {$(
        fn $method<E>(self $(, $value: $type)?) -> Result<Value, E> {
            Ok($result)
        }
    )*};
}

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a msgpack value")
    }

    visit! {
        visit_unit() => Value::Nil;
        visit_none() => Value::Nil;
        visit_bool(value: bool) => Value::Bool(value);
        visit_i64(value: i64) => Value::Int(value);
        visit_u64(value: u64) => Value::from_unsigned(value);
        visit_f32(value: f32) => Value::F32(value);
        visit_f64(value: f64) => Value::F64(value);
        visit_str(text: &str) => Value::Text(text.to_owned());
        visit_bytes(bytes: &[u8]) => Value::Bytes(Bytes::copy_from_slice(bytes));
        visit_byte_buf(bytes: Vec<u8>) => Value::Bytes(bytes.into());
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, extension: D) -> Result<Value, D::Error> {
        let (code, data) = <(i8, ByteBuf)>::deserialize(extension)?;
        Ok(Value::Extension(code, data.into_vec().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = seq.next_element()? {
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = map.next_entry()? {
            entries.push(entry);
        }
        map_or_array(entries).map_err(de::Error::custom)
    }
}

/// The array, scalar or complex number that a map stands for, or else the map itself.
fn map_or_array(entries: Vec<(Value, Value)>) -> Result<Value> {
    let data = match lookup(&entries, "data") {
        Some(Value::Bytes(bytes)) => bytes.clone(),
        Some(Value::Text(text)) => text.clone().into(),
        _ => return Ok(Value::Map(entries)),
    };
    match recognise(&entries, &data.into(), &Limits::default())? {
        Some(array) => array.try_map(&|stored| stored.load(None, &Context::new())),
        None => Ok(Value::Map(entries)),
    }
}
