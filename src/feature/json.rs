//! Features as the JSON that `datasets` keeps in the Arrow schema.
//!
//! A type is an object of its options and a `_type`, and a struct is an object of its fields.
//! `datasets` refuses a `_type` that it does not know. A feature that it lacks, such as `Array`, is
//! therefore written as a plain `struct<bytes, path>`, with its name and options in the `id` of the
//! `bytes` field. An unknown `_type` that we read is presumed to be a column of files.

use arrow::datatypes::DataType;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value as Json, json};

use super::lists::ListLayout;
use super::{ClassLabel, FeatureType, Features, FileFeature, Foreign, List, Value, dtype, storage};
use crate::base::{Error, Limit, Limits, Result};

/// A feature's options by name, in the order written.
pub(super) type Options = serde_json::Map<String, Json>;

/// Starts the `id` that declares a feature which `datasets` lacks. The `id` is the only part of a
/// struct's field that `datasets` carries along.
const DECLARATION_PREFIX: &str = "reelset:";
/// A bound for `num_classes`, whose names are made up rather than read.
const MAX_UNNAMED_CLASSES: u64 = 1 << 20;
/// A bound for the length of a fixed list, which even a null row takes room for.
const MAX_FIXED_LIST_LEN: i64 = 1 << 26;
/// Arrow's parser of type names recurses, so it is given only names too short to nest deeply.
const MAX_ARROW_NAME_LEN: usize = 1023;

impl FeatureType {
    /// The JSON with which `datasets` declares this type.
    pub(crate) fn to_json(&self) -> Json {
        match self {
            Self::Value(Value { data_type, options }) => {
                let name = dtype::name(data_type).unwrap_or_else(|| data_type.to_string());
                declaration("Value", [("dtype", name.into())], options)
            }
            Self::ClassLabel(label) => {
                declaration("ClassLabel", [("names", label.names().collect())], &label.options)
            }
            Self::List(List { item, layout, options }) => {
                let item = ("feature", item.to_json());
                match *layout {
                    ListLayout::Plain => declaration("List", [item], options),
                    ListLayout::Large => declaration("LargeList", [item], options),
                    ListLayout::Fixed(len) => {
                        declaration("List", [item, ("length", len.into())], options)
                    }
                }
            }
            Self::Struct(fields) => fields.to_json(),
            Self::File(file) if file.is_native => declaration(file.name(), [], &file.options),
            Self::File(file) => declaration_in_id(file),
            Self::Foreign(foreign) => match &foreign.json {
                Some(json) => json.clone(),
                None => foreign.storage.to_json(),
            },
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
        Json::Object(
            self.iter().map(|(name, feature)| (name.to_owned(), feature.to_json())).collect(),
        )
    }

    /// Reads a map from column names to the JSON of `datasets`.
    #[doc(hidden)]
    pub fn from_json(json: &Json) -> Result<Self> {
        let columns = json.as_object().ok_or_else(|| malformed("a map of columns", json))?;
        let mut features = Self::new();
        for (name, json) in columns {
            features.insert(name, read(json, 1).map_err(|error| error.in_column(name))?);
        }
        Ok(features)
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

/// A type's own keys, then its other options, and then its name, in the order of `datasets`.
fn declaration<const N: usize>(name: &str, keys: [(&str, Json); N], options: &Options) -> Json {
    let mut object = Options::new();
    for (key, value) in keys {
        object.insert(key.into(), value);
    }
    object.extend(options.clone());
    object.insert("_type".into(), name.into());
    Json::Object(object)
}

/// The plain struct that stands for a feature which `datasets` lacks.
fn declaration_in_id(file: &FileFeature) -> Json {
    let mut declared = Options::from_iter([("type".to_owned(), file.name().into())]);
    declared.extend(Options::clone(&file.options));
    let id = format!("{DECLARATION_PREFIX}{}", Json::Object(declared));
    json!({
        "bytes": {"dtype": "binary", "id": id, "_type": "Value"},
        "path": {"dtype": "string", "_type": "Value"},
    })
}

pub(super) fn malformed(expected: &str, found: &Json) -> Error {
    let found: String = found.to_string().chars().take(80).collect();
    Error::corrupt(format!("the features are malformed: expected {expected}, found {found}"))
}

pub(super) fn check_depth(depth: u64) -> Result<()> {
    Limits::default().check(Limit::NestingDepth, depth, "the depth of nested features")
}

/// Reads a type that lies `depth` lists and structs deep.
fn read(json: &Json, depth: u64) -> Result<FeatureType> {
    check_depth(depth)?;
    let object = match json {
        // `[type]` is an old spelling of a list.
        Json::Array(items) if items.len() == 1 => {
            return Ok(FeatureType::list(read(&items[0], depth + 1)?));
        }
        Json::Object(object) => object,
        other => return Err(malformed("a feature", other)),
    };
    // A struct may have a field that is called `_type`, but its value is then not text.
    let Some(name) = json["_type"].as_str() else { return read_struct(object, depth) };
    match name {
        "Value" => {
            let data_type = read_dtype(&json["dtype"])?;
            Ok(FeatureType::Value(Value { data_type, options: other_options(object, &["dtype"]) }))
        }
        "ClassLabel" => {
            let mut label = read_class_label(json)?;
            label.options = other_options(object, &["names", "num_classes", "names_file"]);
            Ok(label.into())
        }
        "List" | "LargeList" | "Sequence" => {
            read_list(name, json, other_options(object, &["feature", "length"]), depth)
        }
        _ => {
            let options = other_options(object, &[]);
            match Foreign::from_declaration(name, options.clone())? {
                Some(foreign) => Ok(FeatureType::Foreign(foreign)),
                None => FileFeature::named(name, options, true).map(FeatureType::File),
            }
        }
    }
}

/// A type's options but for the keys in `taken`. Defaults are left out too, so that two spellings
/// of one type are equal.
fn other_options(object: &Options, taken: &[&str]) -> Options {
    let mut options = Options::new();
    for (key, value) in object {
        let is_default = (key == "id" && value.is_null()) || (key == "decode" && *value == true);
        if key != "_type" && !taken.contains(&key.as_str()) && !is_default {
            options.insert(key.clone(), value.clone());
        }
    }
    options
}

fn read_list(name: &str, json: &Json, options: Options, depth: u64) -> Result<FeatureType> {
    let layout = match (name, json["length"].as_i64()) {
        ("LargeList", _) => ListLayout::Large,
        (_, None | Some(..0)) => ListLayout::Plain,
        (_, Some(len @ 0..=MAX_FIXED_LIST_LEN)) => ListLayout::Fixed(len as i32),
        _ => return Err(malformed("a list's length of at most 2^26", &json["length"])),
    };
    let list_of =
        |item| FeatureType::List(List { item: Box::new(item), layout, options: options.clone() });
    match read(&json["feature"], depth + 1)? {
        // In `datasets`, a `Sequence` of a struct is a struct of lists.
        FeatureType::Struct(fields) if name == "Sequence" => {
            let lists = fields.iter().map(|(name, field)| (name, list_of(field.clone())));
            Ok(FeatureType::Struct(lists.collect()))
        }
        item => Ok(list_of(item)),
    }
}

/// Reads the name that `datasets` gives a type, or Arrow's name for a type that it lacks.
pub(super) fn read_dtype(json: &Json) -> Result<DataType> {
    let name = json.as_str().ok_or_else(|| malformed("the name of a type", json))?;
    if let Some(data_type) = dtype::parse(name) {
        return Ok(data_type);
    }
    if name.len() <= MAX_ARROW_NAME_LEN
        && let Ok(data_type) = name.parse()
        && dtype::name(&data_type).is_none()
    {
        return Ok(data_type);
    }
    let known = "bool, int64, float32, string, binary or timestamp[us]";
    Err(Error::invalid(format!("{name:?} is not the name of a type, such as {known}")))
}

fn read_class_label(json: &Json) -> Result<ClassLabel> {
    match (&json["names"], json["num_classes"].as_u64()) {
        (Json::Array(names), _) => {
            ClassLabel::new(names.iter().map(read_class_name).collect::<Result<Vec<_>>>()?)
        }
        (Json::Null, Some(count @ ..=MAX_UNNAMED_CLASSES)) => {
            ClassLabel::new((0..count).map(|index| index.to_string()))
        }
        (other, _) => Err(malformed("a list of class names", other)),
    }
}

/// A name that is not text is spelled as Python prints it.
fn read_class_name(name: &Json) -> Result<String> {
    match name {
        Json::String(name) => Ok(name.clone()),
        Json::Number(number) => Ok(number.to_string()),
        Json::Bool(true) => Ok("True".to_owned()),
        Json::Bool(false) => Ok("False".to_owned()),
        Json::Null => Ok("None".to_owned()),
        other => Err(malformed("a class name", other)),
    }
}

/// Reads a struct, or the feature that [`declaration_in_id`] wrote as one.
fn read_struct(object: &Options, depth: u64) -> Result<FeatureType> {
    let mut fields = Features::new();
    for (name, json) in object {
        fields.insert(name, read(json, depth + 1)?);
    }
    let plain = FeatureType::Struct(fields);
    if let Some(bytes) = object.get("bytes")
        && let Some(id) = bytes["id"].as_str()
        && let Some(declared) = id.strip_prefix(DECLARATION_PREFIX)
        && storage::is_cells(&plain.data_type())
    {
        return read_declaration_in_id(declared).map(FeatureType::File);
    }
    Ok(plain)
}

fn read_declaration_in_id(declared: &str) -> Result<FileFeature> {
    let mut options: Options = serde_json::from_str(declared).unwrap_or_default();
    match options.shift_remove("type") {
        Some(Json::String(name)) => FileFeature::named(&name, options, false),
        _ => Err(malformed("a declaration with a type", &declared.into())),
    }
}
