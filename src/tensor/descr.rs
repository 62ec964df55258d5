//! Types as text: NumPy's codes, names and lists of fields, which NPY, Zarr and msgpack share.
//!
//! NumPy calls this form a `descr`. A plain type is a code of byte order, kind and size, such as
//! `<f4`. A record is a list of fields that follow each other without gaps, so its padding is
//! spelled as opaque fields with no name.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Value, json};

use super::dtype::{DType, DTypeKind, NAMED, Record, RecordField, TimeUnit};
use super::info::{element_count, sizes_from_json};
use crate::base::{Error, ErrorKind, Limit, Limits, Result};

const BASE_TIME_UNITS: [&str; 13] =
    ["Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as"];
/// NumPy keeps an element's size in a C `int`.
const MAX_ITEM_SIZE: usize = i32::MAX as usize;

/// The error for an array of Python objects.
pub(crate) fn pickle_refusal() -> Error {
    Error::unsupported("it holds Python objects as a pickle, which is never run")
}

impl DType {
    /// Reads a code such as `"<f4"`, or a list of `[name, type]` and `[name, type, shape]`.
    pub(crate) fn from_descr(descr: &Value, limits: &Limits) -> Result<Self> {
        Self::from_descr_at(descr, limits, 0)
    }

    fn from_descr_at(descr: &Value, limits: &Limits, depth: u64) -> Result<Self> {
        match descr {
            Value::String(code) => parse_code(code),
            Value::Array(entries) => Self::record_from_descr(entries, limits, depth + 1),
            other => Err(malformed(other)),
        }
    }

    fn record_from_descr(entries: &[Value], limits: &Limits, depth: u64) -> Result<Self> {
        limits.check(Limit::NestingDepth, depth, "the depth of nested records")?;
        let mut record = Record { fields: Vec::new(), size: 0 };
        let mut names = HashSet::new();
        for entry in entries {
            let (name, dtype, shape) = match entry.as_array().map(Vec::as_slice) {
                Some([name, dtype]) => (name, dtype, Vec::new()),
                Some([name, dtype, Value::Number(count)]) => {
                    (name, dtype, sizes_from_json(&json!([count]))?)
                }
                Some([name, dtype, shape]) => (name, dtype, sizes_from_json(shape)?),
                _ => return Err(malformed(entry)),
            };
            // A field with a title is named by the pair (title, name).
            let name = name.get(1).unwrap_or(name).as_str().ok_or_else(|| malformed(entry))?;
            let dtype = Self::from_descr_at(dtype, limits, depth)?;

            let offset = record.size;
            let field_size = element_count(&shape)?.saturating_mul(dtype.size());
            record.size = offset.saturating_add(field_size);
            if record.size > MAX_ITEM_SIZE {
                return Err(item_overflow());
            }
            let is_padding = name.is_empty() && matches!(dtype.kind(), DTypeKind::Opaque(_));
            if is_padding {
                continue;
            }
            if !names.insert(name) {
                return Err(Error::corrupt(format!("a record has the duplicate field {name:?}")));
            }
            record.fields.push(RecordField { name: name.to_owned(), dtype, shape, offset });
        }
        if record.fields.is_empty() && record.size > 0 {
            return Ok(Self::of(DTypeKind::Opaque(record.size)));
        }
        Ok(Self::of(DTypeKind::Record(record.into())))
    }

    /// The form that [`from_descr`](Self::from_descr) reads, or an error if NumPy lacks the type.
    pub(crate) fn to_descr(&self) -> Result<Value> {
        match self.kind() {
            DTypeKind::BFloat16 => Err(Error::unsupported(
                "NumPy's formats have no type for bfloat16 (bf16); safetensors has",
            )),
            DTypeKind::Float8(_) | DTypeKind::Float4Pair => Err(Error::unsupported(format!(
                "NumPy's formats have no type for {self}; safetensors has"
            ))),
            DTypeKind::Text | DTypeKind::Bytes => Err(Error::unsupported(
                "this format has no type for strings of variable length; Zarr has",
            )),
            _ => Ok(self.descr()),
        }
    }

    fn descr(&self) -> Value {
        let DTypeKind::Record(record) = self.kind() else { return self.code().into() };
        let padding = |size: usize| json!(["", format!("|V{size}")]);
        let mut entries = Vec::new();
        let mut end = 0;
        for field in &record.fields {
            if field.offset > end {
                entries.push(padding(field.offset - end));
            }
            entries.push(match field.shape.as_slice() {
                [] => json!([field.name, field.dtype.descr()]),
                shape => json!([field.name, field.dtype.descr(), shape]),
            });
            end = field.offset + field.dtype.size() * field.count();
        }
        if record.size > end {
            entries.push(padding(record.size - end));
        }
        entries.into()
    }

    /// Byte order, kind and size, such as `<f4`.
    pub(crate) fn code(&self) -> String {
        use DTypeKind as K;
        let order = match (self.word_size(), self.is_big_endian()) {
            (1, _) => '|',
            (_, true) => '>',
            (_, false) => '<',
        };
        match self.kind() {
            K::Bool => "|b1".into(),
            K::Int(size) => format!("{order}i{size}"),
            K::UInt(size) => format!("{order}u{size}"),
            K::Float(size) => format!("{order}f{size}"),
            K::Complex(size) => format!("{order}c{size}"),
            K::FixedBytes(size) => format!("|S{size}"),
            K::FixedText(units) => format!("{order}U{units}"),
            K::DateTime(unit) => format!("{order}M8{unit}"),
            K::Duration(unit) => format!("{order}m8{unit}"),
            K::Opaque(_) | K::Record(_) | K::BFloat16 | K::Float8(_) | K::Float4Pair => {
                format!("|V{}", self.size())
            }
            K::Text | K::Bytes => "|O".into(),
        }
    }
}

fn malformed(descr: &Value) -> Error {
    Error::corrupt(format!("{descr} is not a valid type"))
}

fn item_overflow() -> Error {
    Error::new(ErrorKind::Limit, "the size of one element overflows its limit of 2 GiB")
}

fn named_type(name: &str) -> Option<&'static DType> {
    let (_, dtype) = NAMED.iter().find(|(known, _)| *known == name)?;
    Some(dtype)
}

/// A type of fixed size that NumPy knows, by code or by name.
fn parse_code(code: &str) -> Result<DType> {
    use DTypeKind as K;
    let unknown = || Error::unsupported(format!("the type {code:?} is not supported"));
    let bare = code.strip_prefix(['<', '>', '|', '=']).unwrap_or(code);
    let after = |prefixes: [&str; 2]| prefixes.iter().find_map(|prefix| bare.strip_prefix(prefix));
    let kind = if let Some(dtype) = named_type(bare)
        && dtype.to_descr().is_ok()
    {
        dtype.kind().clone()
    } else if let Some(unit) = after(["M8", "datetime64"]) {
        K::DateTime(parse_unit(unit).ok_or_else(unknown)?)
    } else if let Some(unit) = after(["m8", "timedelta64"]) {
        K::Duration(parse_unit(unit).ok_or_else(unknown)?)
    } else {
        let (letter, size) = bare.split_at_checked(1).ok_or_else(unknown)?;
        match (letter, size.parse::<usize>()) {
            ("O", _) => return Err(pickle_refusal()),
            ("?", Err(_)) | ("b", Ok(1)) => K::Bool,
            ("i", Ok(size @ (1 | 2 | 4 | 8))) => K::Int(size),
            ("u", Ok(size @ (1 | 2 | 4 | 8))) => K::UInt(size),
            ("f", Ok(size @ (2 | 4 | 8))) => K::Float(size),
            ("c", Ok(size @ (8 | 16))) => K::Complex(size),
            ("S" | "a" | "V", Ok(size)) if size > MAX_ITEM_SIZE => return Err(item_overflow()),
            ("U", Ok(units)) if units > MAX_ITEM_SIZE / 4 => return Err(item_overflow()),
            ("S" | "a", Ok(size)) => K::FixedBytes(size),
            ("V", Ok(size)) => K::Opaque(size),
            ("U", Ok(units)) => K::FixedText(units),
            _ => return Err(unknown()),
        }
    };
    Ok(DType::of(kind).with_big_endian(code.starts_with('>')))
}

/// Reads the `[15m]` of `datetime64[15m]`. Empty text is NumPy's generic unit.
fn parse_unit(text: &str) -> Option<TimeUnit> {
    if text.is_empty() {
        return Some(TimeUnit { count: 1, base: "" });
    }
    let inner = text.strip_prefix('[')?.strip_suffix(']')?;
    let (count, base) = inner.split_at(inner.find(|c: char| !c.is_ascii_digit())?);
    let count = if count.is_empty() { 1 } else { count.parse().ok()? };
    Some(TimeUnit { count, base: BASE_TIME_UNITS.into_iter().find(|known| *known == base)? })
}

impl fmt::Display for TimeUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { base: "", .. } => Ok(()),
            Self { count: 1, base } => write!(f, "[{base}]"),
            Self { count, base } => write!(f, "[{count}{base}]"),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((name, _)) = NAMED.iter().find(|(_, dtype)| dtype == self) {
            return f.write_str(name);
        }
        if self.is_big_endian() {
            return f.write_str(&self.code());
        }
        match self.kind() {
            DTypeKind::DateTime(unit) => write!(f, "datetime64{unit}"),
            DTypeKind::Duration(unit) => write!(f, "timedelta64{unit}"),
            DTypeKind::Record(_) => self.descr().fmt(f),
            // The code without its byte order.
            _ => f.write_str(&self.code()[1..]),
        }
    }
}

impl FromStr for DType {
    type Err = Error;

    /// Reads a name, a code, or a record's fields as JSON: `[["id", "<u4"], ["xyz", "<f4", [3]]]`.
    fn from_str(text: &str) -> Result<Self> {
        let name = if text == "bf16" { "bfloat16" } else { text };
        if let Some(dtype) = named_type(name) {
            return Ok(dtype.clone());
        }
        match serde_json::from_str(text) {
            Ok(fields @ Value::Array(_)) => Self::from_descr(&fields, &Limits::default()),
            _ => parse_code(text),
        }
    }
}

impl Serialize for DType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for DType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
