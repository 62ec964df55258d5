//! [`Foreign`]: the types of `datasets` and of Arrow that only pass through.
//!
//! Such a type has up to two spellings: a declaration in the JSON of `datasets`, and an Arrow
//! extension type in the field's metadata. Where `datasets` has both, as for `Array2D` and `Json`,
//! each is derived from the other, so that the column is written as `datasets` would write it.

use arrow::datatypes::{DataType, Metadata};
use serde_json::{Value as Json, json};

use super::FeatureType;
use super::json::{Options, check_depth, malformed, read_dtype};
use crate::base::Result;

/// The key in a field's metadata that names an extension type.
pub(super) const EXTENSION_NAME: &str = "ARROW:extension:name";
/// The key that holds the extension type's parameters.
const EXTENSION_METADATA: &str = "ARROW:extension:metadata";

pub(super) const FIXED_SHAPE_TENSOR: &str = "arrow.fixed_shape_tensor";
pub(super) const VARIABLE_SHAPE_TENSOR: &str = "arrow.variable_shape_tensor";
pub(super) const JSON_EXTENSION: &str = "arrow.json";
/// The name that `datasets` gives that extension type.
pub(super) const JSON: &str = "Json";

// `datasets` names the extension types of `Array2D` to `Array5D` between these two.
const ARRAY_EXTENSION_PREFIX: &str = "datasets.features.features.";
const ARRAY_EXTENSION_SUFFIX: &str = "ExtensionType";

/// A field's Arrow extension type. A part that the field lacks is empty.
#[derive(Clone, Copy)]
pub(super) struct Extension<'a> {
    pub(super) name: &'a str,
    pub(super) parameters: &'a str,
}

impl<'a> Extension<'a> {
    pub(super) fn of(metadata: &'a Metadata) -> Self {
        let get = |key| metadata.get(key).map(String::as_str).unwrap_or_default();
        Self { name: get(EXTENSION_NAME), parameters: get(EXTENSION_METADATA) }
    }

    pub(super) fn to_metadata(self) -> Metadata {
        Metadata::from([(EXTENSION_NAME, self.name), (EXTENSION_METADATA, self.parameters)])
    }
}

/// A type that this library carries without understanding it.
#[derive(Clone, Debug, PartialEq)]
pub struct Foreign {
    /// How `datasets` spells it; `None` for an Arrow extension type that it lacks.
    pub(super) json: Option<Json>,
    pub(super) storage: Box<FeatureType>,
    /// The field's metadata, which is empty if this is no extension type.
    pub(super) extension: Metadata,
}

impl Foreign {
    /// The plain type that holds the data.
    pub fn storage(&self) -> &FeatureType {
        &self.storage
    }

    /// The name that `datasets` gives the type, or else the one that Arrow gives it.
    pub(super) fn name(&self) -> &str {
        if let Some(json) = &self.json
            && let Some(name) = json["_type"].as_str()
        {
            return name;
        }
        match self.extension.get(EXTENSION_NAME) {
            Some(name) => name,
            None => "Foreign",
        }
    }

    pub(super) fn json(mut options: Options) -> Self {
        options.insert("_type".into(), JSON.into());
        Self {
            json: Some(options.into()),
            storage: Box::new(FeatureType::value(DataType::Utf8)),
            extension: Extension { name: JSON_EXTENSION, parameters: "" }.to_metadata(),
        }
    }

    /// Reads a type of `datasets` that is known not to be files. Gives `None` for any other name.
    pub(super) fn from_declaration(name: &str, mut options: Options) -> Result<Option<Self>> {
        let text = || FeatureType::value(DataType::Utf8);
        let (storage, extension) = match name {
            JSON => return Ok(Some(Self::json(options))),
            "Translation" => {
                let languages = list_option(&options, "languages")?;
                let mut languages: Vec<_> = languages.iter().filter_map(Json::as_str).collect();
                languages.sort_unstable();
                let fields = languages.into_iter().map(|language| (language, text()));
                (FeatureType::Struct(fields.collect()), Metadata::default())
            }
            "TranslationVariableLanguages" => {
                let fields =
                    ["language", "translation"].map(|name| (name, FeatureType::list(text())));
                (FeatureType::Struct(fields.into_iter().collect()), Metadata::default())
            }
            "Array2D" | "Array3D" | "Array4D" | "Array5D" => array_storage(name, &options)?,
            _ => return Ok(None),
        };
        options.insert("_type".into(), name.into());
        Ok(Some(Self { json: Some(options.into()), storage: Box::new(storage), extension }))
    }

    /// The type of a field with this metadata, whose plain type is `storage`.
    pub(super) fn from_extension(metadata: &Metadata, storage: FeatureType) -> Self {
        let extension = Extension::of(metadata);
        match Self::from_datasets_extension(extension) {
            Some(declared) => declared,
            None => {
                Self { json: None, storage: Box::new(storage), extension: extension.to_metadata() }
            }
        }
    }

    /// Gives `None` unless `datasets` has a declaration for this extension type.
    fn from_datasets_extension(extension: Extension) -> Option<Self> {
        if extension.name == JSON_EXTENSION {
            return Some(Self::json(Options::new()));
        }
        let name = extension.name.strip_prefix(ARRAY_EXTENSION_PREFIX)?;
        let name = name.strip_suffix(ARRAY_EXTENSION_SUFFIX)?;
        let (shape, dtype): (Json, Json) = serde_json::from_str(extension.parameters).ok()?;
        let options = [("shape".to_owned(), shape), ("dtype".to_owned(), dtype)];
        Self::from_declaration(name, Options::from_iter(options)).ok()?
    }
}

/// The nested lists that store one of `Array2D` to `Array5D`, and the metadata of their field.
fn array_storage(name: &str, options: &Options) -> Result<(FeatureType, Metadata)> {
    let shape = list_option(options, "shape")?;
    let dtype = options.get("dtype").unwrap_or(&Json::Null);
    check_depth(shape.len() as u64)?;
    let mut storage = FeatureType::value(read_dtype(dtype)?);
    for _axis in shape {
        storage = FeatureType::list(storage);
    }
    let name = format!("{ARRAY_EXTENSION_PREFIX}{name}{ARRAY_EXTENSION_SUFFIX}");
    // Python's JSON has a space after each comma.
    let parameters = json!([shape, dtype]).to_string().replace(',', ", ");
    Ok((storage, Extension { name: &name, parameters: &parameters }.to_metadata()))
}

fn list_option<'a>(options: &'a Options, key: &str) -> Result<&'a [Json]> {
    match options.get(key).unwrap_or(&Json::Null) {
        Json::Array(items) => Ok(items),
        other => Err(malformed("a list", other)),
    }
}
