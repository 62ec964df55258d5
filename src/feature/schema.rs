//! [`Features`]: a dataset's columns and their types.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::kind::{EXTENSION_NAME, list_parts};
use super::layout::{is_binary, is_text};
use super::{FeatureType, Foreign, List, storage};
use crate::base::{Error, Result};

/// The key in an Arrow schema's metadata under which `datasets` keeps the features.
const METADATA_KEY: &str = "huggingface";

/// Named columns in order, each with its type. Its serde form is the JSON of `datasets`.
///
/// ```
/// use reelset::arrow::datatypes::DataType;
/// use reelset::{ClassLabel, FeatureType, Features, Video};
///
/// let features = Features::new()
///     .with("cameras", FeatureType::list(Video::new()))
///     .with("label", ClassLabel::new(["pour", "stir"])?)
///     .with("caption", DataType::Utf8);
/// assert_eq!(Features::from_arrow_schema(&features.arrow_schema())?, features);
/// assert_eq!(Features::from_yaml(&features.to_yaml()?)?, features);
/// # Ok::<(), reelset::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Features(IndexMap<String, FeatureType>);

impl PartialEq for Features {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_slice() == other.0.as_slice()
    }
}

impl Features {
    /// No columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// These features with a column added at the end, or changed where it stands.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, feature: impl Into<FeatureType>) -> Self {
        self.insert(name, feature);
        self
    }

    /// Adds a column at the end, or changes it where it stands.
    pub fn insert(&mut self, name: impl Into<String>, feature: impl Into<FeatureType>) {
        self.0.insert(name.into(), feature.into());
    }

    /// The type of a column.
    pub fn get(&self, name: &str) -> Option<&FeatureType> {
        self.0.get(name)
    }

    /// A column's place and type, or an error that lists the columns.
    pub(crate) fn find(&self, name: &str) -> Result<(usize, &FeatureType)> {
        self.0.get_full(name).map(|(index, _, feature)| (index, feature)).ok_or_else(|| {
            let names: Vec<_> = self.0.keys().collect();
            Error::not_found(format!("there is no column {name:?}; the columns are {names:?}"))
        })
    }

    /// The columns in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &FeatureType)> + Clone {
        self.0.iter().map(|(name, feature)| (name.as_str(), feature))
    }

    /// The number of columns.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no columns.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Structs, and features that do not decode, as one column a field: `video.bytes`.
    #[must_use]
    pub fn flatten(&self) -> Self {
        let mut flat = Self::new();
        for (name, feature) in self.iter() {
            match feature.flatten() {
                FeatureType::Struct(fields) => flat.0.extend(
                    fields.flatten().0.into_iter().map(|(part, f)| (format!("{name}.{part}"), f)),
                ),
                other => flat.insert(name, other),
            }
        }
        flat
    }

    pub(super) fn fields(&self) -> Fields {
        self.iter().map(|(name, feature)| feature.field(name)).collect()
    }

    /// The Arrow schema, with the features in its metadata where `datasets` looks for them.
    pub fn arrow_schema(&self) -> SchemaRef {
        let portable = self.iter().filter(|(_, feature)| feature.is_portable());
        let portable: Self = portable.map(|(name, feature)| (name, feature.clone())).collect();
        let metadata = json!({"info": {"features": portable}}).to_string();
        Arc::new(Schema::new_with_metadata(self.fields(), [(METADATA_KEY, metadata)]))
    }

    /// The features in a schema's metadata.
    ///
    /// A column that has none, or whose type has since changed, is described by its Arrow type.
    pub fn from_arrow_schema(schema: &Schema) -> Result<Self> {
        let metadata = schema.metadata().get(METADATA_KEY).map(|text| serde_json::from_str(text));
        let metadata: Json =
            metadata.transpose().map(Option::unwrap_or_default).map_err(|why| {
                Error::corrupt(format!("the schema's {METADATA_KEY:?} metadata is not JSON: {why}"))
            })?;
        let declared = match &metadata["info"]["features"] {
            Json::Null => Self::new(),
            declared => Self::from_json(declared)?,
        };
        let features = declared.fit(schema.fields());
        let twice = schema
            .fields()
            .iter()
            .enumerate()
            .find(|(index, field)| features.0.get_index_of(field.name()) != Some(*index));
        match twice {
            Some((_, field)) => {
                Err(Error::invalid("two columns have this name").in_column(field.name()))
            }
            None => Ok(features),
        }
    }

    /// These features, which are a shard's, overruled by a card's. The data is to be cast to them.
    pub(crate) fn with_card(&self, card: &Self) -> Result<Self> {
        let column = |(name, stored): (&str, &FeatureType)| {
            let Some(declared) = card.get(name) else {
                return Ok((name.to_owned(), stored.clone()));
            };
            let field = stored.field(name);
            // A card cannot spell an extension type, or tell how an unknown type is stored.
            let fitted = declared.fit(&field);
            if fitted.to_json() == declared.to_json() {
                return Ok((name.to_owned(), fitted));
            }
            declared.check_cast(&field).map_err(|error| error.during("the card does not fit"))?;
            Ok((name.to_owned(), declared.clone()))
        };
        self.iter().map(column).collect()
    }

    fn fit(&self, fields: &Fields) -> Self {
        let fit = |field: &Arc<Field>| match self.get(field.name()) {
            Some(declared) => (field.name().clone(), declared.fit(field)),
            None => (field.name().clone(), FeatureType::infer(field)),
        };
        fields.iter().map(fit).collect()
    }
}

impl FeatureType {
    /// As much of this declaration as is true of the field.
    fn fit(&self, field: &Field) -> Self {
        let (stored, inferred) = (field.data_type(), Self::infer(field));
        match (self, &inferred) {
            (Self::Foreign(foreign), _) if self.check_cast(field).is_ok() => {
                let is_other_extension = field
                    .metadata()
                    .get(EXTENSION_NAME)
                    .is_some_and(|name| foreign.extension.get(EXTENSION_NAME) != Some(name));
                if is_other_extension { inferred } else { self.clone() }
            }
            (Self::File(_), Self::Struct(_)) if storage::is_cells(stored) => self.clone(),
            (Self::File(file), _) if file.is_unknown() && !could_be_cells(stored) => {
                let json = Some(self.to_json());
                Self::Foreign(match inferred {
                    Self::Foreign(foreign) => Foreign { json, ..foreign },
                    plain => Foreign { json, storage: Box::new(plain), extension: <_>::default() },
                })
            }
            (Self::ClassLabel(_), Self::Value(_)) if stored.is_integer() => self.clone(),
            (Self::Value(declared), Self::Value(value))
                if declared.data_type == value.data_type =>
            {
                self.clone()
            }
            (Self::Struct(declared), Self::Struct(_)) => match stored {
                DataType::Struct(fields) => Self::Struct(declared.fit(fields)),
                _ => inferred,
            },
            (Self::List(declared), Self::List(list)) => match list_parts(stored) {
                Some((item, _)) => Self::List(List {
                    item: Box::new(declared.item.fit(item)),
                    layout: list.layout,
                    options: declared.options.clone(),
                }),
                None => inferred,
            },
            _ => inferred,
        }
    }
}

fn could_be_cells(stored: &DataType) -> bool {
    storage::casts_from(stored) && !is_text(stored) && !is_binary(stored)
}

impl<N: Into<String>> FromIterator<(N, FeatureType)> for Features {
    fn from_iter<I: IntoIterator<Item = (N, FeatureType)>>(columns: I) -> Self {
        Self(columns.into_iter().map(|(name, feature)| (name.into(), feature)).collect())
    }
}

impl fmt::Display for Features {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns: Vec<_> = self.iter().map(|(name, type_)| format!("{name}: {type_}")).collect();
        write!(f, "{{{}}}", columns.join(", "))
    }
}
