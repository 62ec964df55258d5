//! Features as the YAML of a dataset card, by way of their JSON.
//!
//! A card spells the same types as the JSON in a schema, but differently. Columns are a list of
//! entries, each with a `name`. Where the JSON has a `_type`, an entry has one key that says what
//! it is: `dtype`, `struct`, `list`, `large_list` or the old `sequence`. This file only translates
//! between the two spellings, and `json` does the rest.

use serde_json::{Value as Json, json};

use super::json::{Options, check_depth, malformed};
use super::yaml::replace_marks;
use super::{Features, dtype};
use crate::base::{Error, Result};

/// The keys that say what an entry is.
const KIND_KEYS: [&str; 5] = ["dtype", "struct", "list", "large_list", "sequence"];
/// More class names than this are written as a list and not numbered, which halves the work of
/// every reader.
const MAX_NUMBERED_NAMES: usize = 1 << 15;

impl Features {
    /// The list that a card keeps under `dataset_info.features`, as YAML.
    ///
    /// A type that `datasets` lacks, such as an Arrow map, is an error.
    pub fn to_yaml(&self) -> Result<String> {
        for (name, feature) in self.iter() {
            if !feature.is_portable() {
                let why = format!("a card cannot spell {feature}");
                return Err(Error::unsupported(why).in_column(name));
            }
        }
        super::write_yaml(&self.to_card().into())
    }

    /// Reads the list that a card keeps under `dataset_info.features`, old spellings too.
    pub fn from_yaml(text: &str) -> Result<Self> {
        let list = super::parse_yaml(text)
            .map_err(|why| Error::corrupt(format!("the features are not valid YAML: {why}")))?;
        Self::from_card(&list)
    }

    /// A card's list of columns. It is `None` if `datasets` lacks a column's type, since a card
    /// lists all columns or none.
    pub(crate) fn to_card(&self) -> Option<Json> {
        let is_portable = self.iter().all(|(_, feature)| feature.is_portable());
        if is_portable { Some(write_fields(&self.to_json())) } else { None }
    }

    pub(crate) fn from_card(list: &Json) -> Result<Self> {
        // A class called `no` is a name, and only `decode` is a flag.
        let list = replace_marks(list, "", &mut |key, plain| match plain.flag() {
            Some(flag) if key == "decode" => flag.into(),
            _ => plain.text().into(),
        });
        Self::from_json(&read_fields(&list, 0)?)
    }
}

/// A copy of an object without these keys. It is empty for JSON that is no object.
fn without(json: &Json, keys: &[&str]) -> Options {
    let Some(object) = json.as_object() else { return Options::new() };
    let kept = object.iter().filter(|(key, _)| !keys.contains(&key.as_str()));
    kept.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// An object with this key first. The order matters, since `datasets` tells an entry's kind by its
/// first key.
fn starting_with(key: &str, value: Json, rest: Options) -> Options {
    let mut object = Options::new();
    object.insert(key.to_owned(), value);
    object.extend(rest);
    object
}

/// The list of named entries for a schema or a struct.
fn write_fields(fields: &Json) -> Json {
    let mut entries = Vec::new();
    if let Json::Object(fields) = fields {
        for (name, json) in fields {
            entries.push(starting_with("name", json!(name), write_entry(json)));
        }
    }
    entries.into()
}

/// The entry for one type, without a name.
fn write_entry(json: &Json) -> Options {
    let Some(type_name) = json["_type"].as_str() else {
        return starting_with("struct", write_fields(json), Options::new());
    };
    match type_name {
        "Value" => without(json, &["_type"]),
        "List" | "LargeList" => {
            let item = write_item(&json["feature"]);
            starting_with(&snake_case(type_name), item, without(json, &["_type", "feature"]))
        }
        _ => starting_with("dtype", write_dtype(type_name, json), Options::new()),
    }
}

/// A list's item. One with no options is shortened, as in `list: int64`.
fn write_item(json: &Json) -> Json {
    let mut entry = write_entry(json);
    if entry.len() == 1 {
        for key in ["dtype", "struct"] {
            if let Some(short) = entry.shift_remove(key) {
                return short;
            }
        }
    }
    entry.into()
}

/// A feature as its name, such as `video`, or as a map from its name to its options.
fn write_dtype(type_name: &str, json: &Json) -> Json {
    let mut options = without(json, &["_type"]);
    if type_name == "ClassLabel"
        && let Some(names) = json["names"].as_array()
        && names.len() <= MAX_NUMBERED_NAMES
    {
        let numbered =
            names.iter().enumerate().map(|(index, name)| (index.to_string(), name.clone()));
        options["names"] = Json::Object(numbered.collect());
    }
    let name = snake_case(type_name);
    if options.is_empty() { json!(name) } else { json!({name: options}) }
}

/// The JSON of a schema or a struct, from its list of named entries.
fn read_fields(list: &Json, depth: u64) -> Result<Json> {
    let mut fields = Options::new();
    for entry in list.as_array().ok_or_else(|| malformed("a list of columns", list))? {
        let name = match &entry["name"] {
            Json::String(name) => name.clone(),
            Json::Number(number) => number.to_string(),
            _ => return Err(malformed("a column with a name", entry)),
        };
        let feature = match read_entry(&without(entry, &["name"]).into(), depth + 1) {
            Ok(feature) => feature,
            Err(error) if depth == 0 => return Err(error.in_column(&name)),
            Err(error) => return Err(error),
        };
        if fields.insert(name.clone(), feature).is_some() {
            return Err(Error::corrupt("the features list it twice").in_column(&name));
        }
    }
    Ok(fields.into())
}

/// The JSON of one type, from its entry or from the short form of a list's item.
fn read_entry(entry: &Json, depth: u64) -> Result<Json> {
    check_depth(depth)?;
    match entry {
        Json::Array(_) => return read_fields(entry, depth),
        Json::String(_) => return read_entry(&json!({"dtype": entry}), depth),
        _ => {}
    }
    let (key, value) = kind_of(entry).ok_or_else(|| malformed("a type", entry))?;
    Ok(match (key.as_str(), value) {
        ("struct", fields) => read_fields(fields, depth)?,
        ("list" | "large_list" | "sequence", item) => {
            // Only a sequence that lists its fields directly is a struct of lists.
            let name = if key == "sequence" && !item.is_array() { "list" } else { key };
            let item = read_entry(item, depth + 1)?;
            with_type(name, starting_with("feature", item, without(entry, &[key])))
        }
        ("dtype", Json::String(name)) if dtype::parse(name).is_some() => {
            with_type("value", without(entry, &[]))
        }
        ("dtype", Json::String(name)) => with_type(name, Options::new()),
        ("dtype", nested) => read_entry(nested, depth + 1)?,
        (name, Json::Object(_) | Json::Null) => {
            let mut options = without(value, &["_type"]);
            if name == "class_label"
                && let Some(names) = value["names"].as_object()
            {
                options["names"] = read_class_names(names)?;
            }
            with_type(name, options)
        }
        _ => return Err(malformed("a type", entry)),
    })
}

/// The key that says what an entry is, with its value. A feature with options has its own name as
/// its first key.
fn kind_of(entry: &Json) -> Option<(&String, &Json)> {
    let entry = entry.as_object()?;
    let known = entry.iter().find(|(key, _)| KIND_KEYS.contains(&key.as_str()));
    known.or(entry.iter().next())
}

/// The JSON of the type that a card calls `name`.
fn with_type(name: &str, options: Options) -> Json {
    Json::Object(starting_with("_type", json!(camel_case(name)), options))
}

/// The list of class names, from a card's map of index to name.
fn read_class_names(numbered: &Options) -> Result<Json> {
    let mut names = Vec::new();
    for index in 0..numbered.len() {
        let Some(name) = numbered.get(&index.to_string()) else {
            return Err(malformed("class names numbered from 0", &numbered.clone().into()));
        };
        names.push(name.clone());
    }
    Ok(names.into())
}

/// `Array2D` becomes `array2_d`, as in `datasets`.
fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut snake = String::new();
    for (index, letter) in letters.iter().enumerate() {
        if index > 0 && letter.is_uppercase() {
            // A run of capitals is one word, but its last may start the next, as in `HTTPServer`.
            let follows_capital = letters[index - 1].is_uppercase();
            let precedes_lower =
                matches!(letters.get(index + 1), Some(next) if next.is_lowercase());
            if !follows_capital || precedes_lower {
                snake.push('_');
            }
        }
        snake.extend(letter.to_lowercase());
    }
    snake
}

fn camel_case(name: &str) -> String {
    let mut camel = String::new();
    for word in name.split('_') {
        let mut letters = word.chars();
        if let Some(first) = letters.next() {
            camel.extend(first.to_uppercase());
            camel.extend(letters);
        }
    }
    camel
}
