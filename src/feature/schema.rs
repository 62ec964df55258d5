//! [`Features`]: a dataset's columns and their types.
//!
//! An Arrow schema tells a column's type twice: as the field's Arrow type, and as a declaration in
//! the metadata. Other tools change columns and leave the metadata as it was, so the Arrow type has
//! the last word. `reconcile` keeps as much of each declaration as is still true of its field.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Metadata, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::binary::{is_binary, is_text};
use super::foreign::EXTENSION_NAME;
use super::lists::list_parts;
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
pub struct Features(
    // Each added or cast column makes a copy, which shares the names and types.
    IndexMap<Arc<str>, Arc<FeatureType>>,
);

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
        self.0.insert(Arc::from(name.into()), Arc::new(feature.into()));
    }

    /// The type of a column.
    pub fn get(&self, name: &str) -> Option<&FeatureType> {
        self.0.get(name).map(Arc::as_ref)
    }

    /// A column's index and type, or an error that lists the columns.
    pub(crate) fn find(&self, name: &str) -> Result<(usize, &FeatureType)> {
        if let Some((index, _, feature)) = self.0.get_full(name) {
            return Ok((index, feature.as_ref()));
        }
        let names: Vec<_> = self.0.keys().collect();
        Err(Error::not_found(format!("there is no column {name:?}; the columns are {names:?}")))
    }

    /// These features without some columns, each of which must be there.
    pub(crate) fn without(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let mut kept = self.clone();
        for name in names {
            self.find(name.as_ref())?;
            kept.0.shift_remove(name.as_ref());
        }
        Ok(kept)
    }

    /// These features with a column under a name that none has yet.
    pub(crate) fn renamed(&self, old: &str, new: &str) -> Result<Self> {
        let (index, _) = self.find(old)?;
        let mut renamed = self.clone();
        if old == new || renamed.0.replace_index(index, new.into()).is_err() {
            return Err(Error::invalid(format!("there is a column {new:?} already")));
        }
        Ok(renamed.with_time_column_renamed(old, new))
    }

    /// The columns in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &FeatureType)> + Clone {
        self.0.iter().map(|(name, feature)| (&**name, &**feature))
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
                FeatureType::Struct(fields) => {
                    for (field_name, field) in fields.flatten().iter() {
                        flat.insert(format!("{name}.{field_name}"), field.clone());
                    }
                }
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
        // A type that `datasets` lacks is not declared, and is read back from its Arrow type.
        let portable = self.iter().filter(|(_, feature)| feature.is_portable());
        let portable: Self = portable.map(|(name, feature)| (name, feature.clone())).collect();
        let metadata = json!({"info": {"features": portable}}).to_string();
        Arc::new(Schema::new_with_metadata(self.fields(), [(METADATA_KEY, metadata)]))
    }

    /// The features in a schema's metadata.
    ///
    /// A column that has none, or whose type has since changed, is described by its Arrow type.
    pub fn from_arrow_schema(schema: &Schema) -> Result<Self> {
        let features = Self::declared_in(schema)?.reconcile(schema.fields());
        for (index, field) in schema.fields().iter().enumerate() {
            if features.0.get_index_of(field.name().as_str()) != Some(index) {
                return Err(Error::invalid("two columns have this name").in_column(field.name()));
            }
        }
        Ok(features)
    }

    /// What a schema's metadata declares, whether or not it is true of the fields.
    fn declared_in(schema: &Schema) -> Result<Self> {
        let Some(text) = schema.metadata().get(METADATA_KEY) else { return Ok(Self::new()) };
        let metadata: Json = serde_json::from_str(text).map_err(|why| {
            Error::corrupt(format!("the schema's {METADATA_KEY:?} metadata is not JSON: {why}"))
        })?;
        match &metadata["info"]["features"] {
            Json::Null => Ok(Self::new()),
            declared => Self::from_json(declared),
        }
    }

    /// These features, which are a shard's, overruled by a card's. The data is to be cast to them.
    pub(crate) fn with_card(&self, card: &Self) -> Result<Self> {
        let mut features = Self::new();
        for (name, stored) in self.iter() {
            let Some(declared) = card.get(name) else {
                features.insert(name, stored.clone());
                continue;
            };
            let field = stored.field(name);
            // A card cannot spell an extension type, or tell how an unknown type is stored. So if
            // the declaration is true of the field, the field supplies what it leaves out.
            let reconciled = declared.reconcile(&field);
            if reconciled.to_json() == declared.to_json() {
                features.insert(name, reconciled);
            } else {
                declared
                    .check_cast(&field)
                    .map_err(|error| error.during("the card does not fit"))?;
                features.insert(name, declared.clone());
            }
        }
        Ok(features)
    }

    /// A type for each field, with as much of its declaration as is true of it.
    fn reconcile(&self, fields: &Fields) -> Self {
        let mut features = Self::new();
        for field in fields {
            let feature = match self.get(field.name()) {
                Some(declared) => declared.reconcile(field),
                None => FeatureType::infer(field),
            };
            features.insert(field.name(), feature);
        }
        features
    }
}

impl FeatureType {
    /// This type as an Arrow IPC stream with one column and no rows, which Python's pickles hold.
    /// JSON would not do, since it cannot spell an extension type.
    #[doc(hidden)]
    pub fn to_ipc(&self) -> Result<Vec<u8>> {
        let schema = Features::new().with("", self.clone()).arrow_schema();
        Ok(StreamWriter::try_new(Vec::new(), &schema)?.into_inner()?)
    }

    /// Reads what [`to_ipc`](Self::to_ipc) wrote.
    #[doc(hidden)]
    pub fn from_ipc(stream: &[u8]) -> Result<Self> {
        let schema = StreamReader::try_new(stream, None)?.schema();
        match Features::from_arrow_schema(&schema)?.get("") {
            Some(feature) => Ok(feature.clone()),
            None => Err(Error::invalid("this is no pickled feature")),
        }
    }

    /// As much of this declaration as is true of the field.
    fn reconcile(&self, field: &Field) -> Self {
        let stored = field.data_type();
        let inferred = Self::infer(field);
        match (self, &inferred) {
            (Self::Foreign(foreign), _) if foreign.storage.check_cast(field).is_ok() => {
                match field.metadata().get(EXTENSION_NAME) {
                    Some(name) if foreign.extension.get(EXTENSION_NAME) != Some(name) => inferred,
                    _ => self.clone(),
                }
            }
            (Self::File(_), Self::Struct(_)) if storage::is_cells(stored) => self.clone(),
            // The type was presumed to be files and is not, so it passes through as it is stored.
            (Self::File(file), _) if file.is_presumed() && !could_be_cells(stored) => {
                let json = Some(self.to_json());
                Self::Foreign(match inferred {
                    Self::Foreign(foreign) => Foreign { json, ..foreign },
                    plain => {
                        Foreign { json, storage: Box::new(plain), extension: Metadata::default() }
                    }
                })
            }
            (Self::ClassLabel(_), Self::Value(_)) if stored.is_integer() => self.clone(),
            (Self::Value(declared), Self::Value(value))
                if declared.data_type == value.data_type =>
            {
                self.clone()
            }
            (Self::Struct(declared), Self::Struct(_)) => match stored {
                DataType::Struct(fields) => Self::Struct(declared.reconcile(fields)),
                _ => inferred,
            },
            (Self::List(declared), Self::List(list)) => match list_parts(stored) {
                Some((item, _)) => Self::List(List {
                    item: Box::new(declared.item.reconcile(item)),
                    layout: list.layout,
                    options: declared.options.clone(),
                }),
                None => inferred,
            },
            _ => inferred,
        }
    }
}

/// Whether this is a struct with `bytes` or `path`, or is all null.
fn could_be_cells(stored: &DataType) -> bool {
    storage::casts_from(stored) && !is_text(stored) && !is_binary(stored)
}

impl<N: Into<String>> FromIterator<(N, FeatureType)> for Features {
    fn from_iter<I: IntoIterator<Item = (N, FeatureType)>>(columns: I) -> Self {
        let mut features = Self::new();
        for (name, feature) in columns {
            features.insert(name, feature);
        }
        features
    }
}

impl fmt::Display for Features {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns: Vec<_> =
            self.iter().map(|(name, feature)| format!("{name}: {feature}")).collect();
        write!(f, "{{{}}}", columns.join(", "))
    }
}
