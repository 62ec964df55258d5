//! The dataset card: the YAML at the top of `README.md`.
//!
//! Its `configs` say which files make each split, and its `dataset_info` declares the features. A
//! [`Card`] keeps the YAML as a JSON map and checks only the keys that are asked for, so that `write`
//! can put reelset's keys into a card and keep everybody else's. `older_files` adds what
//! `.huggingface.yaml` and `dataset_infos.json` say. A config's other keys are its `rules`, which
//! may `filter` the rows and choose the columns; `apply` does that to a table of files.

mod apply;
mod filter;
#[cfg(feature = "remote")]
mod merge;
mod older_files;
mod row_counts;
mod rules;
mod writable;
mod write;

use serde_json::{Map, Value as Json, json};

pub(crate) use self::filter::Filter;
#[cfg(feature = "remote")]
pub(crate) use self::merge::{MergedCard, merge_into_repo};
pub(super) use self::older_files::{CONFIG_FILE, read_old_info};
pub(crate) use self::rules::ConfigRules;
pub(crate) use self::writable::check_writable;
pub(crate) use self::write::render;
pub(super) use self::write::{is_empty_split, own_pattern};
use super::splits::TRAIN;
use crate::base::{Error, Result};
use crate::feature::{Features, Plain, parse_yaml};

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
    #[allow(dead_code)]
    pub(super) rules: ConfigRules,
}

/// The globs that pick one split's files.
#[derive(Clone)]
pub(super) struct SplitPatterns {
    pub(super) split: String,
    pub(super) patterns: Vec<String>,
}

impl Card {
    pub(super) fn parse(readme: &str) -> Result<Self> {
        Self::parse_yaml(split_front_matter(readme).0)
    }

    fn parse_yaml(yaml: &str) -> Result<Self> {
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

    pub(super) fn has_several_configs(&self) -> bool {
        self.entries("configs").len() > 1
    }

    /// The config of this name, or else the default one.
    pub(super) fn config(&self, wanted: Option<&str>) -> Result<CardConfig> {
        // A card that lists no configs has a default one that says nothing.
        let implied = [json!({})];
        let listed = self.entries("configs");
        let entry =
            self.choose_config(if listed.is_empty() { &implied } else { listed }, wanted)?;
        let Some(keys) = entry.as_object() else {
            return Err(malformed("each of its configs must be a mapping"));
        };
        let name = config_name(entry);
        let rules = ConfigRules::parse(keys)
            .map_err(|error| error.during(format_args!("the config {name:?}")))?;
        Ok(CardConfig {
            name,
            rules,
            data_dir: as_name(&entry["data_dir"]).unwrap_or_default(),
            data_files: match &entry["data_files"] {
                Json::Null => None,
                declared => Some(parse_data_files(declared)?),
            },
        })
    }

    /// The `wanted` config, or else the only one, the one marked as default, the one called so, or
    /// the only one that `dataset_info` describes.
    fn choose_config<'a>(&self, configs: &'a [Json], wanted: Option<&str>) -> Result<&'a Json> {
        let names = || configs.iter().map(config_name).collect::<Vec<_>>().join(", ");
        if let Some(name) = wanted {
            return entry_named(configs, name).ok_or_else(|| {
                Error::not_found(format!("there is no config {name:?}; it has {}", names()))
            });
        }
        if let [only] = configs {
            return Ok(only);
        }
        let marked = configs.iter().find(|entry| as_flag(&entry["default"]) == Some(true));
        let described = || match self.entries("dataset_info") {
            [only] => entry_named(configs, &config_name(only)),
            _ => None,
        };
        marked.or(entry_named(configs, DEFAULT_CONFIG)).or_else(described).ok_or_else(|| {
            Error::invalid(format!("choose a config with --name or name=; it has {}", names()))
        })
    }

    /// Whether `dataset_info` has an entry for a config.
    pub(super) fn describes(&self, config: &str) -> bool {
        entry_named(self.entries("dataset_info"), config).is_some()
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
        _ => Some(Plain::of(value)?.text().to_owned()),
    }
}

/// A flag, in any of the ways in which YAML 1.1 spells one, or as 0 or 1.
fn as_flag(value: &Json) -> Option<bool> {
    match value {
        Json::Bool(flag) => Some(*flag),
        Json::Number(number) => number.as_u64().filter(|bit| *bit < 2).map(|bit| bit == 1),
        Json::String(text) => text.to_ascii_lowercase().parse().ok(),
        _ => Plain::of(value)?.flag(),
    }
}

/// Whether a value is a mapping of the YAML, which the mark of a plain scalar is not.
fn is_mapping(value: &Json) -> bool {
    value.is_object() && Plain::of(value).is_none()
}

fn config_name(entry: &Json) -> String {
    as_name(&entry["config_name"]).unwrap_or_else(|| DEFAULT_CONFIG.to_owned())
}

/// Of entries with one name the last counts, as in `datasets`.
fn entry_named<'a>(entries: &'a [Json], config: &str) -> Option<&'a Json> {
    entries.iter().rfind(|entry| config_name(entry) == config)
}

/// Reads a list of `{split, path}`, a mapping from split to patterns, or the patterns of `train`.
fn parse_data_files(declared: &Json) -> Result<Vec<SplitPatterns>> {
    let mut splits = Vec::new();
    match declared {
        Json::Array(entries) if entries.iter().any(is_mapping) => {
            for entry in entries {
                let split = as_name(&entry["split"]).ok_or_else(malformed_data_files)?;
                splits.push(SplitPatterns::parse(split, &entry["path"])?);
            }
        }
        Json::Object(by_split) if is_mapping(declared) => {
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
            patterns.push(as_name(path).ok_or_else(malformed_data_files)?);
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
