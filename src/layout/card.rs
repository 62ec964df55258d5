//! The dataset card: the YAML at the top of `README.md`.

use serde_json::{Map, Value as Json, json};

use crate::base::{Error, Result};
use crate::feature::{Features, parse_yaml};
use crate::shard::Manifest;

const DEFAULT_CONFIG: &str = "default";

type SplitPatterns = Vec<(String, Vec<String>)>;

/// What a card says about a dataset's files and features.
#[derive(Clone, Debug, Default)]
pub(crate) struct Card(Map<String, Json>);

/// One of the card's `configs`.
#[derive(Clone, Debug)]
pub(super) struct Config {
    pub(super) name: String,
    /// The folder that patterns start from; empty for the dataset's own.
    pub(super) data_dir: String,
    /// Each split's patterns. Without them, splits come from the names of the files.
    pub(super) data_files: Option<SplitPatterns>,
}

/// The YAML and the prose of a README.
fn front_matter(readme: &str) -> (Option<&str>, &str) {
    let readme = readme.trim_start_matches('\u{feff}');
    let mut lines = readme.trim_start().split_inclusive('\n');
    let Some(first) = lines.next().filter(|line| line.trim_end() == "---") else {
        return (None, readme);
    };
    let rest = &readme.trim_start()[first.len()..];
    let mut end = 0;
    for line in lines {
        if line.trim_end() == "---" {
            return (Some(&rest[..end]), &rest[end + line.len()..]);
        }
        end += line.len();
    }
    // As for `huggingface_hub`, a rule that nothing closes is prose.
    (None, readme)
}

fn malformed(why: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the dataset card is malformed: {why}"))
}

/// The items of a list, or a lone value as the only item.
fn items(value: Option<&Json>) -> &[Json] {
    match value {
        None | Some(Json::Null) => &[],
        Some(Json::Array(items)) => items,
        Some(one) => std::slice::from_ref(one),
    }
}

/// A name, which YAML may have read as a number.
fn name(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn config_name(entry: &Json) -> String {
    name(&entry["config_name"]).unwrap_or_else(|| DEFAULT_CONFIG.to_owned())
}

impl Card {
    pub(crate) fn parse(readme: &str) -> Result<Self> {
        let Some(yaml) = front_matter(readme).0.filter(|yaml| !yaml.trim().is_empty()) else {
            return Ok(Self::default());
        };
        match parse_yaml(yaml) {
            Ok(Json::Object(keys)) => Ok(Self(keys)),
            Ok(Json::Null) => Ok(Self::default()),
            Ok(_) => Err(malformed("its YAML is not a mapping")),
            Err(error) => Err(malformed(error.lines().next().unwrap_or_default())),
        }
    }

    pub(super) fn config_names(&self) -> Vec<String> {
        items(self.0.get("configs")).iter().map(config_name).collect()
    }

    /// The config of this name, or else the default one.
    pub(super) fn config(&self, wanted: Option<&str>) -> Result<Config> {
        let implied = [json!({})];
        let configs =
            Some(items(self.0.get("configs"))).filter(|all| !all.is_empty()).unwrap_or(&implied);
        let named = |name: &str| configs.iter().find(|entry| config_name(entry) == name);
        let found = match (wanted, configs) {
            (Some(name), _) => named(name),
            (None, [only]) => Some(only),
            (None, _) => configs
                .iter()
                .find(|entry| entry["default"] == true)
                .or_else(|| named(DEFAULT_CONFIG)),
        };
        let Some(entry) = found else {
            let names = configs.iter().map(config_name).collect::<Vec<_>>().join(", ");
            return Err(match wanted {
                Some(name) => {
                    Error::not_found(format!("there is no config {name:?}; it has {names}"))
                }
                None => {
                    Error::invalid(format!("choose a config with --name or name=; it has {names}"))
                }
            });
        };
        if !entry.is_object() {
            return Err(malformed("each of its configs must be a mapping"));
        }
        let data_dir = name(&entry["data_dir"]).unwrap_or_default();
        Ok(Config {
            name: config_name(entry),
            data_dir,
            data_files: data_files(&entry["data_files"])?,
        })
    }

    /// The features that the card declares for a config.
    pub(super) fn features(&self, config: &str) -> Result<Option<Features>> {
        let info =
            items(self.0.get("dataset_info")).iter().find(|info| config_name(info) == config);
        let declared = info.map(|info| &info["features"]).filter(|features| !features.is_null());
        declared.map(|features| Features::from_card(features).map_err(malformed)).transpose()
    }

    /// Puts `entry` in place of the default config's, keeping those of other configs.
    fn set_default(&mut self, key: &str, entry: Json, always_a_list: bool) {
        let others =
            items(self.0.get(key)).iter().filter(|other| config_name(other) != DEFAULT_CONFIG);
        let mut entries: Vec<Json> = [entry].into_iter().chain(others.cloned()).collect();
        let value =
            if entries.len() == 1 && !always_a_list { entries.remove(0) } else { entries.into() };
        self.0.insert(key.to_owned(), value);
    }
}

fn data_files(declared: &Json) -> Result<Option<SplitPatterns>> {
    let wrong =
        || malformed("data_files must be a pattern, a list of them, or a list of {split, path}");
    let patterns = |value: &Json| {
        let patterns = items(Some(value)).iter().map(|pattern| pattern.as_str().map(str::to_owned));
        patterns.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()).ok_or_else(wrong)
    };
    let splits = match declared {
        Json::Null => return Ok(None),
        Json::Array(entries) if entries.iter().any(Json::is_object) => entries
            .iter()
            .map(|entry| Ok((name(&entry["split"]).ok_or_else(wrong)?, patterns(&entry["path"])?)))
            .collect(),
        Json::Object(splits) => {
            splits.iter().map(|(split, paths)| Ok((split.clone(), patterns(paths)?))).collect()
        }
        _ => patterns(declared).map(|patterns| vec![("train".to_owned(), patterns)]),
    };
    splits.map(Some)
}

/// The README of a dataset. The prose and the other keys of `old_readme` are kept.
pub(crate) fn render(
    features: &Features,
    manifest: &Manifest,
    old_readme: Option<&str>,
) -> Result<String> {
    const PROSE: &str = "\nWritten by reelset. It opens with `reelset.open`, `datasets.load_dataset`, \
                         and any Parquet reader.\n";
    let (mut card, prose) = match old_readme {
        // YAML that cannot be read stays in the file, as prose.
        Some(old) => {
            Card::parse(old).map_or((Card::default(), old), |card| (card, front_matter(old).1))
        }
        None => (Card::default(), PROSE),
    };
    let (mut files, mut splits) = (Vec::new(), Vec::new());
    for split in manifest.splits() {
        let shards = manifest.shards.iter().filter(|shard| shard.split == split);
        let (rows, size) =
            shards.fold((0, 0), |(rows, size), shard| (rows + shard.rows, size + shard.size));
        files.push(json!({"split": split, "path": format!("data/{split}-*")}));
        splits.push(json!({"name": split, "num_bytes": size, "num_examples": rows}));
    }
    let size: u64 = manifest.shards.iter().map(|shard| shard.size).sum();
    let mut info = json!({"features": features.to_card(), "splits": splits, "download_size": size, "dataset_size": size});
    info.as_object_mut().into_iter().for_each(|info| info.retain(|_, value| !value.is_null()));
    if card.config_names().iter().any(|name| name != DEFAULT_CONFIG) {
        info["config_name"] = DEFAULT_CONFIG.into();
    }
    card.set_default("dataset_info", info, false);
    card.set_default("configs", json!({"config_name": DEFAULT_CONFIG, "data_files": files}), true);
    let yaml = serde_saphyr::to_string(&card.0)
        .map_err(|error| Error::invalid(format!("cannot write the card: {error}")))?;
    Ok(format!("---\n{yaml}---\n{prose}"))
}
