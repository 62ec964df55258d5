//! [`FeatureType`]: what a column holds.
//!
//! A type is a tree. Lists and structs are its branches, and values, class labels, files and
//! foreign types are its leaves. Each type has one Arrow type, and a field with no declared type is
//! given one by [`FeatureType::infer`]. Options that mean nothing to us, such as `id`, are carried
//! along so that they are written back.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};

use super::foreign::{EXTENSION_NAME, Extension, FIXED_SHAPE_TENSOR, JSON};
use super::json::Options;
use super::lists::{ListLayout, list_parts};
use super::{Audio, ClassLabel, Feature, Features, FileFeature, Foreign, dtype, storage};

/// The type of a column, or of a part of one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum FeatureType {
    /// Numbers, text and the like.
    Value(Value),
    /// A class out of a list of names.
    ClassLabel(ClassLabel),
    /// Several items of one type.
    List(List),
    /// Named fields.
    Struct(Features),
    /// Files, stored as `struct<bytes, path>`: a [`Feature`], or a type such as `Pdf`.
    File(FileFeature),
    /// Any other type of `datasets` or Arrow, such as `Array2D`, which passes through untouched.
    /// [`json`](Self::json) is one of them.
    Foreign(Foreign),
}

/// A plain Arrow type.
#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    pub(super) data_type: DataType,
    pub(super) options: Options,
}

/// A list of any feature.
#[derive(Clone, Debug, PartialEq)]
pub struct List {
    pub(super) item: Box<FeatureType>,
    pub(super) layout: ListLayout,
    pub(super) options: Options,
}

impl List {
    /// The type of the items.
    pub fn item(&self) -> &FeatureType {
        &self.item
    }

    pub(crate) fn is_fixed_size(&self) -> bool {
        matches!(self.layout, ListLayout::Fixed(_))
    }
}

impl FeatureType {
    /// A column of files.
    pub fn of(feature: impl Feature) -> Self {
        Self::File(FileFeature::of(feature))
    }

    /// A column with no feature, of this Arrow type.
    pub(crate) fn value(data_type: DataType) -> Self {
        Self::infer(&Field::new("", data_type, true))
    }

    /// A list of any length.
    pub fn list(item: impl Into<Self>) -> Self {
        Self::list_of(item.into(), ListLayout::Plain)
    }

    fn list_of(item: Self, layout: ListLayout) -> Self {
        Self::List(List { item: Box::new(item), layout, options: Options::new() })
    }

    /// The type that a field has when no feature is declared for it.
    #[doc(hidden)]
    pub fn infer(field: &Field) -> Self {
        let plain = match field.data_type() {
            DataType::Struct(fields) => {
                let parts = fields.iter().map(|part| (part.name().clone(), Self::infer(part)));
                Self::Struct(parts.collect())
            }
            DataType::Dictionary(_, values) => Self::value(DataType::clone(values)),
            other => match list_parts(other) {
                Some((item, layout)) => Self::list_of(Self::infer(item), layout),
                None => Self::Value(Value { data_type: other.clone(), options: Options::new() }),
            },
        };
        if field.metadata().contains_key(EXTENSION_NAME) {
            Self::Foreign(Foreign::from_extension(field.metadata(), plain))
        } else {
            plain
        }
    }

    /// The feature as its own type, if this is a column of it.
    pub fn downcast<F: Feature>(&self) -> Option<F> {
        self.as_file()?.downcast()
    }

    /// The feature, if this is a column of files.
    pub fn as_file(&self) -> Option<&FileFeature> {
        if let Self::File(file) = self { Some(file) } else { None }
    }

    /// The `Json` of `datasets`: any JSON value, stored as its text.
    pub fn json() -> Self {
        Self::Foreign(Foreign::json(Options::new()))
    }

    /// Whether this is [`json`](Self::json), with whatever options.
    pub fn is_json(&self) -> bool {
        matches!(self, Self::Foreign(foreign) if foreign.name() == JSON)
    }

    /// Whether this is `Json` whose rows Python gives as values, and not as text.
    #[doc(hidden)]
    pub fn decodes_json(&self) -> bool {
        self.is_json()
            && matches!(self, Self::Foreign(Foreign { json: Some(json), .. }) if json["decode"] != false)
    }

    /// The JSON with the shape, if this is Arrow's fixed-shape tensor.
    #[doc(hidden)]
    pub fn tensor_parameters(&self) -> Option<&str> {
        let Self::Foreign(foreign) = self else { return None };
        let extension = Extension::of(&foreign.extension);
        (extension.name == FIXED_SHAPE_TENSOR).then_some(extension.parameters)
    }

    /// Whether `Json` lies in this column, at any depth.
    pub(crate) fn has_json(&self) -> bool {
        match self {
            Self::List(list) => list.item.has_json(),
            Self::Struct(fields) => fields.iter().any(|(_, field)| field.has_json()),
            leaf => leaf.is_json(),
        }
    }

    /// The type of the items, if this is a list.
    #[doc(hidden)]
    pub fn list_item(&self) -> Option<&Self> {
        if let Self::List(list) = self { Some(&list.item) } else { None }
    }

    /// The type of a field, if this is a struct that has it.
    #[doc(hidden)]
    pub fn struct_field(&self, name: &str) -> Option<&Self> {
        if let Self::Struct(fields) = self { fields.get(name) } else { None }
    }

    /// Whether files lie in this column, at any depth.
    #[doc(hidden)]
    pub fn has_cells(&self) -> bool {
        match self {
            Self::File(_) => true,
            Self::List(list) => list.item.has_cells(),
            Self::Struct(fields) => fields.iter().any(|(_, field)| field.has_cells()),
            _ => false,
        }
    }

    /// The same type with each leaf replaced. A bare `struct<bytes, path>` counts as a leaf.
    pub(crate) fn map_leaves(&self, change: &impl Fn(&Self) -> Self) -> Self {
        match self {
            Self::List(list) => {
                Self::List(List { item: Box::new(list.item.map_leaves(change)), ..list.clone() })
            }
            Self::Struct(fields) if !storage::is_cells(&self.data_type()) => Self::Struct(
                fields.iter().map(|(name, field)| (name, field.map_leaves(change))).collect(),
            ),
            leaf => change(leaf),
        }
    }

    /// The Arrow type of the column.
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Value(value) => value.data_type.clone(),
            Self::ClassLabel(_) => DataType::Int64,
            Self::List(list) => {
                let item = Arc::new(list.item.field("item"));
                match list.layout {
                    ListLayout::Plain => DataType::List(item),
                    ListLayout::Large => DataType::LargeList(item),
                    ListLayout::Fixed(len) => DataType::FixedSizeList(item, len),
                }
            }
            Self::Struct(fields) => DataType::Struct(fields.fields()),
            Self::File(_) => storage::data_type(),
            Self::Foreign(foreign) => foreign.storage.data_type(),
        }
    }

    /// The Arrow field of a column of this type.
    pub fn field(&self, name: &str) -> Field {
        let field = Field::new(name, self.data_type(), true);
        match self {
            Self::Foreign(foreign) => field.with_metadata(foreign.extension.clone()),
            _ => field,
        }
    }

    /// `Audio`, or a feature that does not decode, as its `bytes` and `path` fields; anything else as it is.
    pub fn flatten(&self) -> Self {
        match self {
            Self::File(file) if !file.decodes() || file.name() == Audio::NAME => storage::fields(),
            other => other.clone(),
        }
    }
}

impl<F: Feature> From<F> for FeatureType {
    fn from(feature: F) -> Self {
        Self::of(feature)
    }
}

impl From<DataType> for FeatureType {
    fn from(data_type: DataType) -> Self {
        Self::value(data_type)
    }
}

impl From<ClassLabel> for FeatureType {
    fn from(label: ClassLabel) -> Self {
        Self::ClassLabel(label)
    }
}

impl From<Features> for FeatureType {
    fn from(fields: Features) -> Self {
        Self::Struct(fields)
    }
}

/// A short description for people: `int64`, `List(Video(decode=false))`.
impl fmt::Display for FeatureType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value) => f.write_str(&dtype::describe(&value.data_type)),
            Self::ClassLabel(label) => match label.names().len() {
                1 => f.write_str("ClassLabel(1 class)"),
                count => write!(f, "ClassLabel({count} classes)"),
            },
            Self::List(List { item, layout, .. }) => match layout {
                ListLayout::Plain => write!(f, "List({item})"),
                ListLayout::Large => write!(f, "LargeList({item})"),
                ListLayout::Fixed(len) => write!(f, "List({item}, length={len})"),
            },
            Self::Struct(fields) => fields.fmt(f),
            Self::File(file) if file.options.is_empty() => f.write_str(file.name()),
            Self::File(file) => {
                let options = file.options.iter().map(|(key, value)| format!("{key}={value}"));
                write!(f, "{}({})", file.name(), options.collect::<Vec<_>>().join(", "))
            }
            Self::Foreign(foreign) => f.write_str(foreign.name()),
        }
    }
}
