//! Element types.
//!
//! A [`DType`] is a kind and a byte order, and a record also has the offsets of its fields. Types
//! that differ only in byte order and padding hold the same values, and [`DType::to_standard`]
//! gives the one form in which they are compared and cast.

use std::sync::Arc;

use bytes::Bytes;

use super::float8::Float8Kind;

/// The type of a tensor's elements, with their byte order.
///
/// It parses from and prints as NumPy's names and codes.
///
/// ```
/// use reelset::DType;
///
/// assert_eq!("<f4".parse::<DType>()?, DType::F32);
/// assert_eq!("<M8[15m]".parse::<DType>()?.to_string(), "datetime64[15m]");
/// assert!(">i2".parse::<DType>()?.is_big_endian());
/// # Ok::<(), reelset::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DType {
    kind: DTypeKind,
    big_endian: bool,
}

/// What the elements of a [`DType`] are.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DTypeKind {
    /// One byte; anything but 0 is true.
    Bool,
    /// A signed integer of this many bytes.
    Int(usize),
    /// An unsigned integer of this many bytes.
    UInt(usize),
    /// An IEEE float of this many bytes.
    Float(usize),
    /// The upper half of an `f32`.
    BFloat16,
    /// Two floats that take this many bytes together.
    Complex(usize),
    /// This many bytes, of which trailing NULs are padding.
    FixedBytes(usize),
    /// This many UTF-32 units, of which trailing NULs are padding.
    FixedText(usize),
    /// This many bytes with no meaning given.
    Opaque(usize),
    /// An `i64` count of units since 1970. The minimum means "not a time".
    DateTime(TimeUnit),
    /// An `i64` count of units. The minimum means "not a time".
    Duration(TimeUnit),
    /// Named fields.
    Record(Arc<Record>),
    /// UTF-8 text of any length.
    Text,
    /// Bytes of any length.
    Bytes,
    /// A float of one byte.
    Float8(Float8Kind),
    /// Two floats of 4 bits (E2M1) in one byte, as PyTorch packs them. They cast to no other type.
    Float4Pair,
}

/// The step of a date or duration, such as 15 minutes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimeUnit {
    /// How many of the base unit make one step.
    pub count: u32,
    /// NumPy's code for the base unit, from `Y` to `as`; empty if there is none.
    pub base: &'static str,
}

/// The layout of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// The fields, by rising offset.
    pub fields: Vec<RecordField>,
    /// The bytes in one record, padding included.
    pub size: usize,
}

/// One field of a [`Record`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordField {
    /// Its name.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// Its own shape; empty for a single value.
    pub shape: Vec<usize>,
    /// Where it starts within the record.
    pub offset: usize,
}

impl RecordField {
    /// The number of elements in the field.
    pub(super) fn count(&self) -> usize {
        self.shape.iter().product()
    }
}

/// Declares a constant of [`DType`] for each type that has a name, and the table of those names.
macro_rules! named_types {
    ($($constant:ident $name:literal $kind:expr;)*) => {
        impl DType {
            $(
                #[doc = concat!("`", $name, "`")]
                pub const $constant: Self = Self::of($kind);
            )*
        }

        pub(super) static NAMED: &[(&str, DType)] = &[$(($name, DType::$constant)),*];
    };
}

named_types! {
    F32 "float32" DTypeKind::Float(4);
    F64 "float64" DTypeKind::Float(8);
    F16 "float16" DTypeKind::Float(2);
    BF16 "bfloat16" DTypeKind::BFloat16;
    F8_E4M3FN "float8_e4m3fn" DTypeKind::Float8(Float8Kind::E4M3Fn);
    F8_E5M2 "float8_e5m2" DTypeKind::Float8(Float8Kind::E5M2);
    F8_E4M3FNUZ "float8_e4m3fnuz" DTypeKind::Float8(Float8Kind::E4M3FnUz);
    F8_E5M2FNUZ "float8_e5m2fnuz" DTypeKind::Float8(Float8Kind::E5M2FnUz);
    F8_E8M0FNU "float8_e8m0fnu" DTypeKind::Float8(Float8Kind::E8M0FnU);
    F4_E2M1FN_X2 "float4_e2m1fn_x2" DTypeKind::Float4Pair;
    BOOL "bool" DTypeKind::Bool;
    I8 "int8" DTypeKind::Int(1);
    I16 "int16" DTypeKind::Int(2);
    I32 "int32" DTypeKind::Int(4);
    I64 "int64" DTypeKind::Int(8);
    U8 "uint8" DTypeKind::UInt(1);
    U16 "uint16" DTypeKind::UInt(2);
    U32 "uint32" DTypeKind::UInt(4);
    U64 "uint64" DTypeKind::UInt(8);
    C64 "complex64" DTypeKind::Complex(8);
    C128 "complex128" DTypeKind::Complex(16);
    TEXT "string" DTypeKind::Text;
    BYTES "binary" DTypeKind::Bytes;
}

impl DType {
    /// The little-endian type of this kind.
    pub(crate) const fn of(kind: DTypeKind) -> Self {
        Self { kind, big_endian: false }
    }

    /// Types of one byte have no order, and stay as they are.
    pub(crate) fn with_big_endian(mut self, big_endian: bool) -> Self {
        self.big_endian = big_endian && self.word_size() > 1;
        self
    }

    /// What the elements are.
    pub fn kind(&self) -> &DTypeKind {
        &self.kind
    }

    /// Whether the highest byte comes first. Each field of a record has its own order.
    pub fn is_big_endian(&self) -> bool {
        self.big_endian
    }

    /// The bytes in one element; `None` for variable strings.
    pub fn item_size(&self) -> Option<usize> {
        if self.is_variable() { None } else { Some(self.size()) }
    }

    /// The same type in little-endian order and without padding.
    #[must_use]
    pub fn to_standard(&self) -> Self {
        let DTypeKind::Record(record) = &self.kind else { return Self::of(self.kind.clone()) };
        let mut packed = Record { fields: Vec::new(), size: 0 };
        for field in &record.fields {
            let dtype = field.dtype.to_standard();
            let offset = packed.size;
            packed.size += dtype.size() * field.count();
            packed.fields.push(RecordField { dtype, offset, ..field.clone() });
        }
        Self::of(DTypeKind::Record(packed.into()))
    }

    /// The memory that one element takes; for a variable string, that of its handle.
    pub(crate) fn size(&self) -> usize {
        use DTypeKind as K;
        match &self.kind {
            K::Bool | K::Float8(_) | K::Float4Pair => 1,
            K::BFloat16 => 2,
            K::Int(size) | K::UInt(size) | K::Float(size) | K::Complex(size) => *size,
            K::FixedBytes(size) | K::Opaque(size) => *size,
            K::FixedText(units) => units * 4,
            K::DateTime(_) | K::Duration(_) => 8,
            K::Record(record) => record.size,
            K::Text | K::Bytes => size_of::<Bytes>(),
        }
    }

    /// The length of the runs of bytes that a change of byte order reverses.
    pub(super) fn word_size(&self) -> usize {
        use DTypeKind as K;
        match &self.kind {
            K::Complex(size) => size / 2,
            K::FixedText(_) => 4,
            K::FixedBytes(_) | K::Opaque(_) | K::Record(_) | K::Text | K::Bytes => 1,
            _ => self.size(),
        }
    }

    /// Whether the elements are strings of variable length.
    pub(crate) fn is_variable(&self) -> bool {
        matches!(self.kind, DTypeKind::Text | DTypeKind::Bytes)
    }

    pub(crate) fn is_integer(&self) -> bool {
        matches!(self.kind, DTypeKind::Int(_) | DTypeKind::UInt(_))
    }

    pub(crate) fn is_float(&self) -> bool {
        matches!(self.kind, DTypeKind::Float(_) | DTypeKind::BFloat16 | DTypeKind::Float8(_))
    }

    /// Whether this is one of the small floats that NumPy and its formats lack.
    #[doc(hidden)]
    pub fn is_small_float(&self) -> bool {
        matches!(self.kind, DTypeKind::BFloat16 | DTypeKind::Float8(_) | DTypeKind::Float4Pair)
    }

    pub(crate) fn is_time(&self) -> bool {
        matches!(self.kind, DTypeKind::DateTime(_) | DTypeKind::Duration(_))
    }

    /// A bool, an integer or a float.
    pub(crate) fn is_real(&self) -> bool {
        self.is_integer() || self.is_float() || self.kind == DTypeKind::Bool
    }
}
