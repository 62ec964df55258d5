//! Features as the JSON that `datasets` keeps in the Arrow schema.

use arrow::datatypes::{DataType, Metadata};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value as Json, json};

use super::kind::{EXTENSION_METADATA, EXTENSION_NAME, ListLayout};
use super::{ClassLabel, FeatureType, Features, FileFeature, Foreign, List, Value, dtype, storage};
use crate::base::{Error, Limit, Limits, Result};

/// A feature's options by name, in the order written.
pub(super) type Options = serde_json::Map<String, Json>;

/// Starts the `id` that declares a feature which `datasets` lacks. Nothing else survives it.
const DECLARATION: &str = "reelset:";
const ARRAY_EXTENSION: (&str, &str) = ("datasets.features.features.", "ExtensionType");
const JSON_EXTENSION: &str = "arrow.json";
/// A bound for `num_classes`, whose names are made up rather than read.
const MAX_UNNAMED_CLASSES: u64 = 1 << 20;
/// A bound for the length of a fixed list, which even a null row takes room for.
const LONGEST_FIXED_LIST: i64 = 1 << 26;

impl FeatureType {
    pub(crate) fn to_json(&self) -> Json {
        let typed = |name: &str, first: Json, options: &Options| {
            let mut all = if let Json::Object(first) = first { first } else { Options::new() };
            all.extend(options.clone());
            all.insert("_type".into(), name.into());
            Json::Object(all)
        };
        match self {
            Self::Value(Value { data_type, options }) => {
                let name = dtype::name(data_type).unwrap_or_else(|| data_type.to_string());
                typed("Value", json!({"dtype": name}), options)
            }
            Self::ClassLabel(label) => {
                let names: Vec<_> = label.names().collect();
                typed("ClassLabel", json!({"names": names}), &label.options)
            }
            Self::List(List { item, layout, options }) => {
                let mut first = json!({"feature": item.to_json()});
                if let ListLayout::Fixed(len) = layout {
                    first["length"] = json!(len);
                }
                typed(
                    if *layout == ListLayout::Large { "LargeList" } else { "List" },
                    first,
                    options,
                )
            }
            Self::Struct(fields) => fields.to_json(),
            Self::File(file) if file.is_native => typed(file.name(), Json::Null, &file.options),
            Self::File(file) => {
                let mut declared = Options::from_iter([("type".to_owned(), file.name().into())]);
                declared.extend(Options::clone(&file.options));
                let id = format!("{DECLARATION}{}", Json::Object(declared));
                json!({
                    "bytes": {"dtype": "binary", "id": id, "_type": "Value"},
                    "path": {"dtype": "string", "_type": "Value"},
                })
            }
            Self::Foreign(foreign) => {
                foreign.json.clone().unwrap_or_else(|| foreign.storage.to_json())
            }
        }
    }

    /// Reads the JSON of `datasets`, old spellings too.
    #[doc(hidden)]
    pub fn from_json(json: &Json) -> Result<Self> {
        read(json, 0)
    }

    /// Whether `datasets` has a name for every type in here.
    pub(super) fn is_portable(&self) -> bool {
        match self {
            Self::Value(value) => dtype::name(&value.data_type).is_some(),
            Self::List(list) => list.item.is_portable(),
            Self::Struct(fields) => fields.iter().all(|(_, field)| field.is_portable()),
            Self::Foreign(foreign) => foreign.json.is_some() || foreign.storage.is_portable(),
            Self::ClassLabel(_) | Self::File(_) => true,
        }
    }
}

impl Features {
    pub(crate) fn to_json(&self) -> Json {
        Json::Object(self.iter().map(|(name, type_)| (name.to_owned(), type_.to_json())).collect())
    }

    /// Reads a map from column names to the JSON of `datasets`.
    #[doc(hidden)]
    pub fn from_json(json: &Json) -> Result<Self> {
        let columns = json.as_object().ok_or_else(|| malformed("a map of columns", json))?;
        let column = |(name, json): (&String, &Json)| {
            Ok((name.clone(), read(json, 1).map_err(|error| error.in_column(name))?))
        };
        columns.iter().map(column).collect()
    }
}

macro_rules! serde_as_json {
    ($($name:ty),*) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.to_json().serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::from_json(&Json::deserialize(deserializer)?).map_err(D::Error::custom)
            }
        }
    )*};
}
serde_as_json!(FeatureType, Features);

pub(super) fn malformed(expected: &str, found: &Json) -> Error {
    let found: String = found.to_string().chars().take(80).collect();
    Error::corrupt(format!("the features are malformed: expected {expected}, found {found}"))
}

pub(super) fn check_depth(depth: u64) -> Result<()> {
    Limits::default().check(Limit::NestingDepth, depth, "the depth of nested features")
}

fn read(json: &Json, depth: u64) -> Result<FeatureType> {
    check_depth(depth)?;
    let object = match json {
        Json::Array(one) if one.len() == 1 => {
            return Ok(FeatureType::list(read(&one[0], depth + 1)?));
        }
        Json::Object(object) => object,
        other => return Err(malformed("a feature", other)),
    };
    // A struct may have a field that is called `_type`.
    let Some(name) = object.get("_type").and_then(Json::as_str) else {
        return read_struct(object, depth);
    };
    let options = |taken: &[&str]| -> Options {
        let is_option = |key: &str, value: &Json| {
            let is_default = key == "id" && value.is_null() || key == "decode" && *value == true;
            key != "_type" && !taken.contains(&key) && !is_default
        };
        object
            .iter()
            .filter(|(k, v)| is_option(k, v))
            .map(|(k, v)| (k.clone(), v.clone()))
            .collect()
    };
    Ok(match name {
        "Value" => {
            let data_type = read_dtype(&json["dtype"])?;
            FeatureType::Value(Value { data_type, options: options(&["dtype"]) })
        }
        "ClassLabel" => {
            let mut label = read_class_label(json)?;
            label.options = options(&["names", "num_classes", "names_file"]);
            label.into()
        }
        "List" | "LargeList" | "Sequence" => {
            let layout = match (name, json["length"].as_i64().filter(|len| *len >= 0)) {
                ("LargeList", _) => ListLayout::Large,
                (_, None) => ListLayout::Plain,
                (_, Some(len @ ..=LONGEST_FIXED_LIST)) => ListLayout::Fixed(len as i32),
                _ => return Err(malformed("a list's length of at most 2^26", &json["length"])),
            };
            let list = |item| {
                let options = options(&["feature", "length"]);
                FeatureType::List(List { item: Box::new(item), layout, options })
            };
            match read(&json["feature"], depth + 1)? {
                FeatureType::Struct(fields) if name == "Sequence" => FeatureType::Struct(
                    fields.iter().map(|(name, field)| (name, list(field.clone()))).collect(),
                ),
                item => list(item),
            }
        }
        _ => match Foreign::from_declaration(name, options(&[]))? {
            Some(foreign) => FeatureType::Foreign(foreign),
            None => FeatureType::File(FileFeature::named(name, options(&[]), true)?),
        },
    })
}

fn read_dtype(json: &Json) -> Result<DataType> {
    let name = json.as_str().ok_or_else(|| malformed("the name of a type", json))?;
    // Arrow's own parser recurses, so it is given only what is short enough to be shallow.
    let arrow_name = || name.parse().ok().filter(|parsed| dtype::name(parsed).is_none());
    dtype::parse(name).or_else(|| (name.len() < 1024).then(arrow_name)?).ok_or_else(|| {
        let known = "bool, int64, float32, string, binary or timestamp[us]";
        Error::invalid(format!("{name:?} is not the name of a type, such as {known}"))
    })
}

fn read_class_label(json: &Json) -> Result<ClassLabel> {
    let text = |name: &Json| match name {
        Json::String(name) => Ok(name.clone()),
        Json::Number(number) => Ok(number.to_string()),
        // As Python prints them.
        Json::Bool(flag) => Ok(if *flag { "True" } else { "False" }.to_owned()),
        Json::Null => Ok("None".to_owned()),
        other => Err(malformed("a class name", other)),
    };
    match (&json["names"], json["num_classes"].as_u64()) {
        (Json::Array(names), _) => {
            ClassLabel::new(names.iter().map(text).collect::<Result<Vec<_>>>()?)
        }
        (Json::Null, Some(count @ ..=MAX_UNNAMED_CLASSES)) => {
            ClassLabel::new((0..count).map(|index| index.to_string()))
        }
        (other, _) => Err(malformed("a list of class names", other)),
    }
}

fn read_struct(object: &Options, depth: u64) -> Result<FeatureType> {
    let fields = object.iter().map(|(name, json)| Ok((name.clone(), read(json, depth + 1)?)));
    let plain = FeatureType::Struct(fields.collect::<Result<_>>()?);
    let id = object.get("bytes").and_then(|bytes| bytes["id"].as_str()?.strip_prefix(DECLARATION));
    let Some(id) = id.filter(|_| storage::is_cells(&plain.data_type())) else { return Ok(plain) };
    let mut options: Options = serde_json::from_str(id).unwrap_or_default();
    match options.shift_remove("type") {
        Some(Json::String(name)) => {
            FileFeature::named(&name, options, false).map(FeatureType::File)
        }
        _ => Err(malformed("a declaration with a type", &id.into())),
    }
}

impl Foreign {
    /// The types of `datasets` that are known not to be files.
    fn from_declaration(name: &str, mut options: Options) -> Result<Option<Self>> {
        let text = || FeatureType::value(DataType::Utf8);
        let option = |key: &str| options.get(key).unwrap_or(&Json::Null);
        let list = |key| option(key).as_array().ok_or_else(|| malformed("a list", option(key)));
        let (storage, extension) = match name {
            "Json" => (text(), extension(JSON_EXTENSION, "")),
            "Translation" => {
                let mut names: Vec<_> =
                    list("languages")?.iter().filter_map(Json::as_str).collect();
                names.sort_unstable();
                let fields = names.into_iter().map(|language| (language, text()));
                (FeatureType::Struct(fields.collect()), Metadata::default())
            }
            "TranslationVariableLanguages" => {
                let fields =
                    ["language", "translation"].map(|name| (name, FeatureType::list(text())));
                (FeatureType::Struct(fields.into_iter().collect()), Metadata::default())
            }
            "Array2D" | "Array3D" | "Array4D" | "Array5D" => {
                let (shape, dtype) = (list("shape")?, option("dtype"));
                check_depth(shape.len() as u64)?;
                let item = FeatureType::value(read_dtype(dtype)?);
                // Spaced as Python writes it.
                let parameters = json!([shape, dtype]).to_string().replace(',', ", ");
                let name = format!("{}{name}{}", ARRAY_EXTENSION.0, ARRAY_EXTENSION.1);
                let nested = shape.iter().fold(item, |item, _| FeatureType::list(item));
                (nested, extension(&name, &parameters))
            }
            _ => return Ok(None),
        };
        options.insert("_type".into(), name.into());
        Ok(Some(Self { json: Some(options.into()), storage: Box::new(storage), extension }))
    }

    pub(super) fn from_extension(metadata: &Metadata, storage: FeatureType) -> Self {
        let get = |key| metadata.get(key).map_or("", String::as_str);
        let (name, parameters) = (get(EXTENSION_NAME), get(EXTENSION_METADATA));
        let declared = || {
            if name == JSON_EXTENSION {
                return Self::from_declaration("Json", Options::new()).ok()?;
            }
            let name = name.strip_prefix(ARRAY_EXTENSION.0)?.strip_suffix(ARRAY_EXTENSION.1)?;
            let (shape, dtype): (Json, Json) = serde_json::from_str(parameters).ok()?;
            let options = [("shape".to_owned(), shape), ("dtype".to_owned(), dtype)];
            Self::from_declaration(name, Options::from_iter(options)).ok()?
        };
        declared().unwrap_or_else(|| Self {
            json: None,
            storage: Box::new(storage),
            extension: extension(name, parameters),
        })
    }
}

fn extension(name: &str, parameters: &str) -> Metadata {
    Metadata::from([(EXTENSION_NAME, name), (EXTENSION_METADATA, parameters)])
}
