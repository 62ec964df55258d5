//! [`FileFeature`]: any [`Feature`], with its Rust type erased.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, StructArray};
use arrow::datatypes::Field;
use serde_json::Value as Json;

use super::builtin::Builtin;
use super::json::Options;
use super::{Feature, storage};
use crate::base::{Error, Result};
use crate::storage::Context;

/// The key for a serde form that cannot stand beside the type's name as it is.
const WRAPPED: &str = "options";

/// The object-safe twin of [`Feature`].
trait Behaviour: Any + Debug + Send + Sync {
    fn decodes(&self) -> bool;
    fn cast(&self, field: &Field, column: &dyn Array) -> Result<Vec<StructArray>>;
    fn embed(&self, cells: &StructArray, context: &Context) -> Result<Vec<StructArray>>;
}

impl<F: Feature> Behaviour for F {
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

/// A column whose cells are files: one of our features, a user's, or one such as `Audio` that
/// only `datasets` decodes. All of them store, cast and embed.
#[derive(Clone, Debug)]
pub struct FileFeature {
    name: Arc<str>,
    pub(super) options: Arc<Options>,
    /// Whether `datasets` knows the name. Other features are declared as a struct with an `id`.
    pub(super) is_native: bool,
    behaviour: Option<Arc<dyn Behaviour>>,
}

impl PartialEq for FileFeature {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.options, self.is_native)
            == (&other.name, &other.options, other.is_native)
    }
}

impl FileFeature {
    pub(super) fn of<F: Feature>(feature: F) -> Self {
        let is_reserved = |key: &String| ["type", WRAPPED].contains(&key.as_str());
        // Options that JSON cannot hold are left out, and reading them back then says so.
        let options = match serde_json::to_value(&feature).unwrap_or_default() {
            Json::Null => Options::new(),
            Json::Object(options) if !options.keys().any(is_reserved) => options,
            other => Options::from_iter([(WRAPPED.to_owned(), other)]),
        };
        Self {
            name: F::NAME.into(),
            options: Arc::new(options),
            is_native: Builtin::named(F::NAME).is_some_and(|builtin| builtin.is_native),
            behaviour: Some(Arc::new(feature)),
        }
    }

    pub(super) fn named(name: &str, options: Options, is_native: bool) -> Result<Self> {
        match Builtin::named(name) {
            Some(builtin) => (builtin.parse)(&options),
            None => Ok(Self {
                name: name.into(),
                options: Arc::new(options),
                is_native,
                behaviour: None,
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
        self.behaviour.as_ref().is_some_and(|behaviour| behaviour.decodes())
    }

    /// Whether this is a type of `datasets` that is only presumed to be stored as files.
    pub(super) fn is_unknown(&self) -> bool {
        self.is_native && self.behaviour.is_none()
    }

    /// The feature as its own type, if it has that type's name and options.
    pub fn downcast<F: Feature>(&self) -> Option<F> {
        let held = self.behaviour.as_deref().and_then(|held| (held as &dyn Any).downcast_ref());
        held.cloned().or_else(|| (self.name() == F::NAME).then(|| read(&self.options).ok())?)
    }

    /// The same feature with decoding on or off, if it is one that this library decodes.
    pub(crate) fn with_decode(&self, decode: bool) -> Self {
        let mut options = Options::clone(&self.options);
        options.insert("decode".into(), decode.into());
        match Builtin::named(self.name()) {
            Some(builtin) => (builtin.parse)(&options).unwrap_or_else(|_| self.clone()),
            None => self.clone(),
        }
    }

    /// The error for decoding a feature that does not.
    #[doc(hidden)]
    pub fn require_decoding(&self) -> Result<()> {
        match &self.behaviour {
            Some(behaviour) if behaviour.decodes() => Ok(()),
            Some(_) => Err(storage::decoding_is_off(&self.name)),
            None => Err(Error::unsupported(format!("reelset has no decoder for {}", self.name))),
        }
    }

    pub(super) fn cast(&self, field: &Field, column: &dyn Array) -> Result<Vec<StructArray>> {
        match &self.behaviour {
            Some(behaviour) => behaviour.cast(field, column),
            None => storage::cast(column, &self.name),
        }
    }

    pub(super) fn embed(&self, cells: &StructArray, context: &Context) -> Result<Vec<StructArray>> {
        match &self.behaviour {
            Some(behaviour) => behaviour.embed(cells, context),
            None => storage::embed(cells, context),
        }
    }
}

pub(super) fn parse<F: Feature>(options: &Options) -> Result<FileFeature> {
    read::<F>(options).map(FileFeature::of)
}

fn read<F: Feature>(options: &Options) -> Result<F> {
    let form = options.get(WRAPPED).cloned().unwrap_or_else(|| options.clone().into());
    // A unit struct's form is null.
    let as_unit = |why| F::deserialize(Json::Null).ok().filter(|_| options.is_empty()).ok_or(why);
    F::deserialize(form)
        .or_else(as_unit)
        .map_err(|why| Error::invalid(format!("bad options for {}: {why}", F::NAME)))
}

/// For serde: `decode` is on by default, and defaults are not written.
pub(crate) fn is_on(flag: &bool) -> bool {
    *flag
}
