//! The dataset card: the YAML at the top of `README.md`.
//!
//! Its `configs` say which files make each split, and its `dataset_info` declares the features. A
//! [`Card`] keeps the YAML as a JSON map and checks only the keys that are asked for, so that `write`
//! can put reelset's keys into a card and keep everybody else's.

mod row_counts;
mod write;

use serde_json::{Map, Value as Json, json};

pub(crate) use self::write::render;
use super::splits::TRAIN;
use crate::base::{Error, Result};
use crate::feature::{Features, parse_yaml};

pub(super) const DEFAULT_CONFIG: &str = "default";

/// What a card says about a dataset's files and features.
#[derive(Default)]
pub(super) struct Card(Map<String, Json>);

/// One of the card's `configs`.
pub(super) struct CardConfig {
    pub(super) name: String,
    /// The folder that patterns start from, which is empty for the dataset's own.
    pub(super) data_dir: String,
    /// Without these, splits come from the names of the files.
    pub(super) data_files: Option<Vec<SplitPatterns>>,
}

/// The globs that pick one split's files.
#[derive(Clone)]
pub(super) struct SplitPatterns {
    pub(super) split: String,
    pub(super) patterns: Vec<String>,
}

impl Card {
    pub(super) fn parse(readme: &str) -> Result<Self> {
        let (yaml, _) = split_front_matter(readme);
        if yaml.trim().is_empty() {
            return Ok(Self::default());
        }
        match parse_yaml(yaml) {
            Ok(Json::Object(keys)) => Ok(Self(keys)),
            Ok(Json::Null) => Ok(Self::default()),
            Ok(_) => Err(malformed("its YAML is not a mapping")),
            Err(error) => Err(malformed(error.lines().next().unwrap_or_default())),
        }
    }

    /// The entries under `key`, of which there is one for each config.
    fn entries(&self, key: &str) -> &[Json] {
        match self.0.get(key) {
            Some(value) => items(value),
            None => &[],
        }
    }

    /// The config of this name, or else the default one.
    pub(super) fn config(&self, wanted: Option<&str>) -> Result<CardConfig> {
        // A card that lists no configs has a default one that says nothing.
        let implied = [json!({})];
        let listed = self.entries("configs");
        let entry = choose_config(if listed.is_empty() { &implied } else { listed }, wanted)?;
        if !entry.is_object() {
            return Err(malformed("each of its configs must be a mapping"));
        }
        Ok(CardConfig {
            name: config_name(entry),
            data_dir: as_name(&entry["data_dir"]).unwrap_or_default(),
            data_files: match &entry["data_files"] {
                Json::Null => None,
                declared => Some(parse_data_files(declared)?),
            },
        })
    }

    /// The features that the card declares for a config.
    pub(super) fn features(&self, config: &str) -> Result<Option<Features>> {
        match entry_named(self.entries("dataset_info"), config) {
            Some(info) if !info["features"].is_null() => {
                Ok(Some(Features::from_card(&info["features"]).map_err(malformed)?))
            }
            _ => Ok(None),
        }
    }
}

/// Splits a README into its YAML, which is empty if it has none, and its prose.
fn split_front_matter(readme: &str) -> (&str, &str) {
    let readme = readme.trim_start_matches('\u{feff}');
    let is_rule = |line: &str| line.trim_end() == "---";
    let mut lines = readme.trim_start().split_inclusive('\n');
    let rest = match lines.next() {
        Some(first) if is_rule(first) => &readme.trim_start()[first.len()..],
        _ => return ("", readme),
    };
    let mut end = 0;
    for line in lines {
        if is_rule(line) {
            return (&rest[..end], &rest[end + line.len()..]);
        }
        end += line.len();
    }
    // As for `huggingface_hub`, a rule that nothing closes is prose.
    ("", readme)
}

fn malformed(why: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the dataset card is malformed: {why}"))
}

/// The items of a list, or a lone value as the only item.
fn items(value: &Json) -> &[Json] {
    match value {
        Json::Null => &[],
        Json::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

/// A name, which YAML may have read as a number.
fn as_name(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn config_name(entry: &Json) -> String {
    as_name(&entry["config_name"]).unwrap_or_else(|| DEFAULT_CONFIG.to_owned())
}

fn entry_named<'a>(entries: &'a [Json], config: &str) -> Option<&'a Json> {
    entries.iter().find(|entry| config_name(entry) == config)
}

/// The `wanted` config, or else the only one, the one marked as default, or the one called so.
fn choose_config<'a>(configs: &'a [Json], wanted: Option<&str>) -> Result<&'a Json> {
    let names = || configs.iter().map(config_name).collect::<Vec<_>>().join(", ");
    if let Some(name) = wanted {
        return entry_named(configs, name).ok_or_else(|| {
            Error::not_found(format!("there is no config {name:?}; it has {}", names()))
        });
    }
    if let [only] = configs {
        return Ok(only);
    }
    if let Some(marked) = configs.iter().find(|entry| entry["default"] == true) {
        return Ok(marked);
    }
    entry_named(configs, DEFAULT_CONFIG).ok_or_else(|| {
        Error::invalid(format!("choose a config with --name or name=; it has {}", names()))
    })
}

/// Reads a list of `{split, path}`, a mapping from split to patterns, or the patterns of `train`.
fn parse_data_files(declared: &Json) -> Result<Vec<SplitPatterns>> {
    let mut splits = Vec::new();
    match declared {
        Json::Array(entries) if entries.iter().any(Json::is_object) => {
            for entry in entries {
                let split = as_name(&entry["split"]).ok_or_else(malformed_data_files)?;
                splits.push(SplitPatterns::parse(split, &entry["path"])?);
            }
        }
        Json::Object(by_split) => {
            for (split, paths) in by_split {
                splits.push(SplitPatterns::parse(split.clone(), paths)?);
            }
        }
        paths => splits.push(SplitPatterns::parse(TRAIN.to_owned(), paths)?),
    }
    Ok(splits)
}

impl SplitPatterns {
    /// `paths` is one pattern or a list of them.
    fn parse(split: String, paths: &Json) -> Result<Self> {
        let mut patterns = Vec::new();
        for path in items(paths) {
            patterns.push(path.as_str().ok_or_else(malformed_data_files)?.to_owned());
        }
        if patterns.is_empty() {
            return Err(malformed_data_files());
        }
        Ok(Self { split, patterns })
    }
}

fn malformed_data_files() -> Error {
    malformed("data_files must be a pattern, a list of them, or a list of {split, path}")
}
