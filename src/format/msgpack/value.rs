//! A msgpack document as a tree.
//!
//! The tree is generic over its arrays. Users see tensors there; a file that has only been opened
//! has arrays that are not read yet, and [`Value::try_map`] turns the one into the other.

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

    /// The bytes of a string of either kind.
    pub(super) fn as_raw(&self) -> Option<&[u8]> {
        match self {
            Self::Text(text) => Some(text.as_bytes()),
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Bytes that were stored as a string: text if they can be.
    pub(super) fn from_raw(raw: Bytes) -> Self {
        match String::from_utf8(raw.into()) {
            Ok(text) => Self::Text(text),
            Err(error) => Self::Bytes(error.into_bytes().into()),
        }
    }

    pub(super) fn from_unsigned(value: u64) -> Self {
        match i64::try_from(value) {
            Ok(signed) => Self::Int(signed),
            Err(_) => Self::UInt(value),
        }
    }

    /// The same tree with each array replaced.
    pub(in crate::format) fn try_map<B>(
        &self,
        change: &dyn Fn(&A) -> Result<B>,
    ) -> Result<Value<B>> {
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

    /// Visits all that is not a list or a map, with the keys and indices that lead to it.
    pub(super) fn visit_leaves(
        &self,
        path: &mut Vec<String>,
        visit: &mut dyn FnMut(&[String], &Self) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    path.push(index.to_string());
                    item.visit_leaves(path, visit)?;
                    path.pop();
                }
            }
            Self::Map(entries) => {
                for (index, (key, value)) in entries.iter().enumerate() {
                    path.push(key.as_name().unwrap_or_else(|| index.to_string()));
                    value.visit_leaves(path, visit)?;
                    path.pop();
                }
            }
            leaf => visit(path, leaf)?,
        }
        Ok(())
    }

    /// A map's key as a part of a name, spelled as in Python. `None` for a key such as a list.
    fn as_name(&self) -> Option<String> {
        Some(match self {
            Self::Nil => "None".into(),
            Self::Bool(true) => "True".into(),
            Self::Bool(false) => "False".into(),
            Self::Int(value) => value.to_string(),
            Self::UInt(value) => value.to_string(),
            Self::F32(value) => format!("{value:?}"),
            Self::F64(value) => format!("{value:?}"),
            other => String::from_utf8_lossy(other.as_raw()?).into_owned(),
        })
    }

    /// The names of the values that are not arrays.
    pub(in crate::format) fn non_array_names(&self) -> Vec<String> {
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

/// The value for a key. As in Python, the last of a repeated key counts.
pub(super) fn lookup<'a, A>(
    entries: &'a [(Value<A>, Value<A>)],
    key: &str,
) -> Option<&'a Value<A>> {
    entries.iter().rfind(|(name, _)| name.as_raw() == Some(key.as_bytes())).map(|(_, value)| value)
}

/// The name of the value that these keys and indices lead to.
pub(super) fn name_of(path: &[String]) -> String {
    if path.is_empty() { LONE_NAME.to_owned() } else { path.join("/") }
}

pub(super) fn complex_tensor(re: f64, im: f64) -> Tensor {
    Tensor::scalar(Complex::new(re, im))
}
