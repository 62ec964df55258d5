//! [`FileFeature`]: any [`Feature`], with its Rust type erased.
//!
//! A schema knows a feature by its name and its options as JSON. If the feature was made in Rust,
//! or is a built-in one, the value itself is kept too, behind an object-safe trait. Any other name
//! has no implementation, and its cells are cast and embedded as plain files.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, StructArray};
use arrow::datatypes::Field;
use serde_json::Value as Json;

use super::builtin::Builtin;
use super::json::Options;
use super::{Audio, Feature, storage};
use crate::base::{Error, Result};
use crate::storage::Context;

/// The key that holds a feature's serde form if that is not a map, or has a key that we use.
const WRAPPER_KEY: &str = "options";

/// The object-safe twin of [`Feature`].
trait DynFeature: Any + Debug + Send + Sync {
    fn decodes(&self) -> bool;
    fn cast(&self, field: &Field, column: &dyn Array) -> Result<Vec<StructArray>>;
    fn embed(&self, cells: &StructArray, context: &Context) -> Result<Vec<StructArray>>;
}

impl<F: Feature> DynFeature for F {
    fn decodes(&self) -> bool {
        Feature::decodes(self)
    }

    fn cast(&self, field: &Field, column: &dyn Array) -> Result<Vec<StructArray>> {
        self.cast_field(field, column)
    }

    fn embed(&self, cells: &StructArray, context: &Context) -> Result<Vec<StructArray>> {
        self.embed_storage(cells, context)
    }
}

/// A column whose cells are files: one of our features, a user's, or one such as `Pdf` that
/// only `datasets` decodes. All of them store, cast and embed.
#[derive(Clone, Debug)]
pub struct FileFeature {
    name: Arc<str>,
    pub(super) options: Arc<Options>,
    /// Whether `datasets` knows the name. Other features are declared as a struct with an `id`.
    pub(super) is_native: bool,
    implementation: Option<Arc<dyn DynFeature>>,
}

impl PartialEq for FileFeature {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
            && self.options == other.options
            && self.is_native == other.is_native
    }
}

impl FileFeature {
    pub(super) fn of<F: Feature>(feature: F) -> Self {
        let is_reserved = |key: &String| ["type", WRAPPER_KEY].contains(&key.as_str());
        // Options that JSON cannot hold are left out, and reading them back then says so.
        let options = match serde_json::to_value(&feature).unwrap_or_default() {
            Json::Null => Options::new(),
            Json::Object(options) if !options.keys().any(is_reserved) => options,
            other => Options::from_iter([(WRAPPER_KEY.to_owned(), other)]),
        };
        Self {
            name: F::NAME.into(),
            options: Arc::new(options),
            is_native: matches!(Builtin::named(F::NAME), Some(builtin) if builtin.is_native),
            implementation: Some(Arc::new(feature)),
        }
    }

    /// The feature that a schema declares. A built-in one decides `is_native` itself.
    pub(super) fn named(name: &str, options: Options, is_native: bool) -> Result<Self> {
        match Builtin::named(name) {
            Some(builtin) => (builtin.parse)(&options),
            None => Ok(Self {
                name: name.into(),
                options: Arc::new(options),
                is_native,
                implementation: None,
            }),
        }
    }

    /// The type's name, such as `Video`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The serde form of the feature.
    #[doc(hidden)]
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Whether rows hold decoded values. A type that this library does not know gives pairs.
    pub fn decodes(&self) -> bool {
        match &self.implementation {
            Some(implementation) => implementation.decodes(),
            None => false,
        }
    }

    /// Whether this is a type of `datasets` that is only presumed to be stored as files. Other
    /// writers declare `Audio` for columns of samples too.
    pub(crate) fn is_presumed(&self) -> bool {
        self.is_native && (self.implementation.is_none() || self.name() == Audio::NAME)
    }

    /// The feature as its own type, if it has that type's name and options.
    pub fn downcast<F: Feature>(&self) -> Option<F> {
        if let Some(implementation) = self.implementation.as_deref()
            && let Some(feature) = (implementation as &dyn Any).downcast_ref::<F>()
        {
            return Some(feature.clone());
        }
        // A user's feature that was read from a schema has only its options.
        if self.name() == F::NAME { deserialize(&self.options).ok() } else { None }
    }

    /// The same feature with decoding on or off, if it is one that this library decodes.
    pub(crate) fn with_decode(&self, decode: bool) -> Self {
        let Some(builtin) = Builtin::named(self.name()) else { return self.clone() };
        let mut options = Options::clone(&self.options);
        options.insert("decode".into(), decode.into());
        (builtin.parse)(&options).unwrap_or_else(|_| self.clone())
    }

    /// Fails if decoding is off, or if this library has no decoder for the feature.
    #[doc(hidden)]
    pub fn require_decoding(&self) -> Result<()> {
        match &self.implementation {
            Some(implementation) if implementation.decodes() => Ok(()),
            Some(_) => Err(storage::decoding_is_off(&self.name)),
            None => Err(Error::unsupported(format!("reelset has no decoder for {}", self.name))),
        }
    }

    pub(super) fn cast(&self, field: &Field, column: &dyn Array) -> Result<Vec<StructArray>> {
        match &self.implementation {
            Some(implementation) => implementation.cast(field, column),
            None => storage::cast(column, &self.name),
        }
    }

    pub(super) fn embed(&self, cells: &StructArray, context: &Context) -> Result<Vec<StructArray>> {
        match &self.implementation {
            Some(implementation) => implementation.embed(cells, context),
            None => storage::embed(cells, context),
        }
    }
}

/// The feature `F` with these options.
pub(super) fn parse<F: Feature>(options: &Options) -> Result<FileFeature> {
    deserialize::<F>(options).map(FileFeature::of)
}

fn deserialize<F: Feature>(options: &Options) -> Result<F> {
    let form = match options.get(WRAPPER_KEY) {
        Some(wrapped) => wrapped.clone(),
        None => Json::Object(options.clone()),
    };
    let why = match F::deserialize(form) {
        Ok(feature) => return Ok(feature),
        Err(why) => why,
    };
    // A unit struct has no options, and its serde form is null.
    if options.is_empty()
        && let Ok(feature) = F::deserialize(Json::Null)
    {
        return Ok(feature);
    }
    Err(Error::invalid(format!("bad options for {}: {why}", F::NAME)))
}

/// For serde: `decode` is on by default, and defaults are not written.
pub(super) fn is_on(flag: &bool) -> bool {
    *flag
}
