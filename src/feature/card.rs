//! Features as the YAML of a dataset card, by way of their JSON.

use serde_json::{Value as Json, json};

use super::json::{Options, check_depth, malformed};
use super::{Features, dtype};
use crate::base::{Error, Result};

impl Features {
    /// The list that a card keeps under `dataset_info.features`, as YAML.
    ///
    /// A type that `datasets` lacks, such as an Arrow map, is an error.
    pub fn to_yaml(&self) -> Result<String> {
        let unspelled = self.iter().find(|(_, feature)| !feature.is_portable());
        if let Some((name, feature)) = unspelled {
            return Err(
                Error::unsupported(format!("a card cannot spell {feature}")).in_column(name)
            );
        }
        serde_saphyr::to_string(&self.to_card()).map_err(Error::invalid)
    }

    /// Reads the list that a card keeps under `dataset_info.features`, old spellings too.
    pub fn from_yaml(text: &str) -> Result<Self> {
        let list = super::parse_yaml(text)
            .map_err(|why| Error::corrupt(format!("the features are not valid YAML: {why}")))?;
        Self::from_card(&list)
    }

    /// `None` if `datasets` lacks a column's type, since a card lists all columns or none.
    pub(crate) fn to_card(&self) -> Option<Json> {
        let is_portable = self.iter().all(|(_, feature)| feature.is_portable());
        is_portable.then(|| write_fields(&self.to_json()))
    }

    pub(crate) fn from_card(list: &Json) -> Result<Self> {
        Self::from_json(&read_fields(list, 0)?)
    }
}

fn entries(json: &Json) -> impl Iterator<Item = (&String, &Json)> {
    json.as_object().into_iter().flatten()
}

fn without(json: &Json, keys: &[&str]) -> Options {
    let kept = entries(json).filter(|(key, _)| !keys.contains(&key.as_str()));
    kept.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// `datasets` tells an entry's kind by its first key.
fn starting_with(key: &str, value: Json, rest: Options) -> Options {
    [(key.to_owned(), value)].into_iter().chain(rest).collect()
}

fn write_fields(fields: &Json) -> Json {
    let field = |(name, json): (&String, &Json)| starting_with("name", json!(name), write(json));
    entries(fields).map(field).collect()
}

fn write(json: &Json) -> Options {
    let mut options = without(json, &["_type"]);
    match json["_type"].as_str() {
        None => starting_with("struct", write_fields(json), Options::new()),
        Some("Value") => options,
        Some(name @ ("List" | "LargeList")) => {
            let mut item = write(&json["feature"]);
            let short = match item.len() {
                1 => item.shift_remove("dtype").or_else(|| item.shift_remove("struct")),
                _ => None,
            };
            let rest = without(json, &["_type", "feature"]);
            starting_with(&snake_case(name), short.unwrap_or(item.into()), rest)
        }
        Some(name) => {
            if let ("ClassLabel", Some(names)) = (name, json["names"].as_array()) {
                let numbered =
                    names.iter().enumerate().map(|(i, name)| (i.to_string(), name.clone()));
                options["names"] = Json::Object(numbered.collect());
            }
            let name = snake_case(name);
            let dtype = if options.is_empty() { json!(name) } else { json!({name: options}) };
            starting_with("dtype", dtype, Options::new())
        }
    }
}

fn read_fields(list: &Json, depth: u64) -> Result<Json> {
    let mut fields = Options::new();
    for entry in list.as_array().ok_or_else(|| malformed("a list of columns", list))? {
        let name = match &entry["name"] {
            Json::String(name) => name.clone(),
            Json::Number(number) => number.to_string(),
            _ => return Err(malformed("a column with a name", entry)),
        };
        let feature = read(&without(entry, &["name"]).into(), depth + 1);
        let feature = feature.map_err(|e| if depth == 0 { e.in_column(&name) } else { e })?;
        if fields.insert(name.clone(), feature).is_some() {
            return Err(Error::corrupt("the features list it twice").in_column(&name));
        }
    }
    Ok(fields.into())
}

fn read(entry: &Json, depth: u64) -> Result<Json> {
    check_depth(depth)?;
    let typed = |name: &str, options| Json::Object(starting_with("_type", json!(name), options));
    match entry {
        Json::Array(_) => return read_fields(entry, depth),
        Json::String(_) => return read(&json!({"dtype": entry}), depth),
        _ => {}
    }
    let is_kind = |key: &str| ["dtype", "struct", "list", "large_list", "sequence"].contains(&key);
    let kind = entries(entry).find(|(key, _)| is_kind(key)).or_else(|| entries(entry).next());
    let (key, value) = kind.ok_or_else(|| malformed("a type", entry))?;
    Ok(match (key.as_str(), value) {
        ("struct", fields) => read_fields(fields, depth)?,
        ("list" | "large_list" | "sequence", item) => {
            // Only a sequence that lists its fields directly is a struct of lists.
            let name = if key == "sequence" && !item.is_array() { "list" } else { key };
            let options = starting_with("feature", read(item, depth + 1)?, without(entry, &[key]));
            typed(&camel_case(name), options)
        }
        ("dtype", Json::String(name)) if dtype::parse(name).is_some() => {
            typed("Value", without(entry, &[]))
        }
        ("dtype", Json::String(name)) => typed(&camel_case(name), Options::new()),
        ("dtype", nested) => read(nested, depth + 1)?,
        (name, Json::Object(_) | Json::Null) => {
            let mut options = without(value, &["_type"]);
            if let ("class_label", Some(names)) = (name, value["names"].as_object()) {
                let name = |index: usize| names.get(&index.to_string()).cloned();
                let listed: Option<Vec<Json>> = (0..names.len()).map(name).collect();
                let gap = || malformed("class names numbered from 0", &value["names"]);
                options["names"] = listed.ok_or_else(gap)?.into();
            }
            typed(&camel_case(name), options)
        }
        _ => return Err(malformed("a type", entry)),
    })
}

/// `Array2D` becomes `array2_d`, as in `datasets`.
fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut snake = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let starts_word = at > 0
            && letter.is_uppercase()
            && (!letters[at - 1].is_uppercase()
                || letters.get(at + 1).is_some_and(|next| next.is_lowercase()));
        snake.extend(starts_word.then_some('_').into_iter().chain(letter.to_lowercase()));
    }
    snake
}

fn camel_case(name: &str) -> String {
    let capitalized = |word: &str| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>()
    };
    name.split('_').map(capitalized).collect()
}
