//! A msgpack document as a tree.

use bytes::Bytes;
use num_complex::Complex;

use crate::base::Result;
use crate::format::contents::LONE_NAME;
use crate::tensor::Tensor;

/// Any msgpack value, with arrays recognised wherever they are nested. All else passes through.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<A = Tensor> {
    /// Nothing.
    Nil,
    /// True or false.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// An integer past `i64::MAX`.
    UInt(u64),
    /// A float of 32 bits.
    F32(f32),
    /// A float of 64 bits, which is also how Python writes `numpy.float64`.
    F64(f64),
    /// Text.
    Text(String),
    /// Bytes, or an old document's string that is not UTF-8.
    Bytes(Bytes),
    /// A list.
    List(Vec<Self>),
    /// A map, in the document's order. Keys may be of any type.
    Map(Vec<(Self, Self)>),
    /// An extension type's code and data.
    Extension(i8, Bytes),
    /// A NumPy array.
    Array(A),
    /// A NumPy scalar, as a tensor with no axes.
    Scalar(A),
    /// A Python complex number: its real and imaginary parts.
    Complex(f64, f64),
}

impl<A> Value<A> {
    /// The value that a map has for a key, which may be stored as text or as bytes.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Map(entries) = self else { return None };
        lookup(entries, key)
    }

    pub(super) fn as_raw(&self) -> Option<&[u8]> {
        match self {
            Self::Text(text) => Some(text.as_bytes()),
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Bytes that were stored as a string: text if they can be.
    pub(super) fn from_raw(raw: Bytes) -> Self {
        String::from_utf8(raw.into())
            .map_or_else(|e| Self::Bytes(e.into_bytes().into()), Self::Text)
    }

    pub(super) fn from_unsigned(value: u64) -> Self {
        i64::try_from(value).map_or(Self::UInt(value), Self::Int)
    }

    /// The same tree with each array replaced.
    pub(crate) fn try_map<B>(&self, change: &dyn Fn(&A) -> Result<B>) -> Result<Value<B>> {
        let entry =
            |(key, value): &(Self, Self)| Ok((key.try_map(change)?, value.try_map(change)?));
        Ok(match self {
            Self::Nil => Value::Nil,
            Self::Bool(value) => Value::Bool(*value),
            Self::Int(value) => Value::Int(*value),
            Self::UInt(value) => Value::UInt(*value),
            Self::F32(value) => Value::F32(*value),
            Self::F64(value) => Value::F64(*value),
            Self::Text(text) => Value::Text(text.clone()),
            Self::Bytes(bytes) => Value::Bytes(bytes.clone()),
            Self::List(items) => {
                Value::List(items.iter().map(|item| item.try_map(change)).collect::<Result<_>>()?)
            }
            Self::Map(entries) => Value::Map(entries.iter().map(entry).collect::<Result<_>>()?),
            Self::Extension(code, data) => Value::Extension(*code, data.clone()),
            Self::Array(array) => Value::Array(change(array)?),
            Self::Scalar(array) => Value::Scalar(change(array)?),
            Self::Complex(re, im) => Value::Complex(*re, *im),
        })
    }

    /// Visits all that is not a list or a map, with the keys and positions that lead to it.
    pub(super) fn visit_leaves(
        &self,
        path: &mut Vec<String>,
        visit: &mut dyn FnMut(&[String], &Self) -> Result<()>,
    ) -> Result<()> {
        let mut descend = |part: String, child: &Self| {
            path.push(part);
            child.visit_leaves(path, visit)?;
            path.pop();
            Ok(())
        };
        match self {
            Self::List(items) => {
                items.iter().enumerate().try_for_each(|(at, item)| descend(at.to_string(), item))
            }
            Self::Map(entries) => {
                (entries.iter().enumerate()).try_for_each(|(at, (key, value))| {
                    descend(key.as_name().unwrap_or_else(|| at.to_string()), value)
                })
            }
            leaf => visit(path, leaf),
        }
    }

    fn as_name(&self) -> Option<String> {
        Some(match self {
            Self::Nil => "None".into(),
            Self::Bool(value) => if *value { "True" } else { "False" }.into(),
            Self::Int(value) => value.to_string(),
            Self::UInt(value) => value.to_string(),
            Self::F32(value) => format!("{value:?}"),
            Self::F64(value) => format!("{value:?}"),
            other => String::from_utf8_lossy(other.as_raw()?).into_owned(),
        })
    }

    /// The names of the values that are not arrays.
    pub(crate) fn other_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        let _ = self.visit_leaves(&mut Vec::new(), &mut |path, leaf| {
            if !matches!(leaf, Self::Array(_) | Self::Scalar(_) | Self::Complex(..)) {
                names.push(name_of(path));
            }
            Ok(())
        });
        names
    }
}

pub(super) fn lookup<'a, A>(
    entries: &'a [(Value<A>, Value<A>)],
    key: &str,
) -> Option<&'a Value<A>> {
    entries.iter().rfind(|(name, _)| name.as_raw() == Some(key.as_bytes())).map(|(_, value)| value)
}

pub(super) fn name_of(path: &[String]) -> String {
    if path.is_empty() { LONE_NAME.to_owned() } else { path.join("/") }
}

pub(super) fn complex_tensor(re: f64, im: f64) -> Tensor {
    Tensor::scalar(Complex::new(re, im))
}
