//! Writes the README of a dataset.
//!
//! reelset owns the default config's entries under `dataset_info` and `configs`. Everything else in
//! an old README stays: its prose, its other keys, its other configs, and splits that were added by
//! hand. `datasets` refuses a dataset that has a split with no rows, so only the manifest lists one.

use serde_json::{Value as Json, json};

use super::rules::is_remark;
use super::{Card, DEFAULT_CONFIG, as_name, config_name, entry_named, items, split_front_matter};
use crate::base::Result;
use crate::feature::{Features, write_yaml};
use crate::shard::Manifest;

pub(super) const DEFAULT_PROSE: &str = "\nWritten by reelset. It opens with `reelset.open`, \
                             `datasets.load_dataset`, and any Parquet reader.\n";

/// The README of a dataset. The prose and the other keys of `old_readme` are kept.
pub(crate) fn render(
    features: &Features,
    manifest: &Manifest,
    old_readme: Option<&str>,
) -> Result<String> {
    let old_readme = old_readme.unwrap_or(DEFAULT_PROSE);
    let (mut card, prose) = match Card::parse(old_readme) {
        Ok(card) => (card, split_front_matter(old_readme).1),
        // YAML that cannot be read stays in the file, as prose.
        Err(_) => (Card::default(), old_readme),
    };

    let mut info = dataset_info(features, manifest);
    let mut config = default_config(manifest);
    keep_added_splits(&card, &mut info, &mut config, manifest);
    keep_remarks(&card, &mut config);
    if card.entries("configs").iter().any(|entry| config_name(entry) != DEFAULT_CONFIG) {
        info["config_name"] = DEFAULT_CONFIG.into();
    }
    let mut infos = with_default_entry(card.entries("dataset_info"), info);
    // `datasets` writes the info of a lone config without a list around it.
    let infos = if infos.len() == 1 { infos.remove(0) } else { infos.into() };
    card.0.insert("dataset_info".to_owned(), infos);

    let configs = with_default_entry(card.entries("configs"), config);
    card.0.insert("configs".to_owned(), configs.into());

    let yaml = write_yaml(&Json::Object(card.0))?;
    Ok(format!("---\n{yaml}---\n{prose}"))
}

/// Carries over the splits that somebody added to the `old` card by hand. One card has one set of
/// features, so they can stay only if those are the same.
fn keep_added_splits(old: &Card, info: &mut Json, config: &mut Json, manifest: &Manifest) {
    let Some(old_config) = entry_named(old.entries("configs"), DEFAULT_CONFIG) else { return };
    let old_info = entry_named(old.entries("dataset_info"), DEFAULT_CONFIG).unwrap_or(&Json::Null);
    let can_stay = old_config["data_dir"].is_null()
        && (old_info["features"].is_null() || old_info["features"] == info["features"]);
    for entry in items(&old_config["data_files"]) {
        let Some(split) = as_name(&entry["split"]) else { continue };
        let split = split.as_str();
        if manifest.splits().contains(&split) || entry["path"] == own_pattern(split) {
            continue;
        }
        if !can_stay {
            tracing::warn!(
                "the split {split:?}, which reelset did not write, is no longer in the dataset's \
                 card, since the columns have changed; its files, {}, are still there",
                entry["path"]
            );
            continue;
        }
        if let Some(data_files) = config["data_files"].as_array_mut() {
            data_files.push(entry.clone());
        }
        if let Some(sizes) = items(&old_info["splits"]).iter().find(|sizes| sizes["name"] == split)
            && let Some(splits) = info["splits"].as_array_mut()
        {
            splits.push(sizes.clone());
        }
    }
}

/// Carries over the keys of the `old` default config that say nothing about its rows.
fn keep_remarks(old: &Card, config: &mut Json) {
    let Some(Json::Object(keys)) = entry_named(old.entries("configs"), DEFAULT_CONFIG) else {
        return;
    };
    for (key, value) in keys {
        if is_remark(key) {
            config[key] = value.clone();
        }
    }
}

/// The splits that have rows, or all if none has.
fn listed_splits(manifest: &Manifest) -> Vec<&str> {
    let mut splits = manifest.splits();
    if manifest.shards.iter().any(|shard| shard.rows > 0) {
        splits.retain(|split| !is_empty_split(manifest, split));
    }
    splits
}

pub(in crate::layout) fn is_empty_split(manifest: &Manifest, split: &str) -> bool {
    manifest.shards.iter().all(|shard| shard.split != split || shard.rows == 0)
}

/// The pattern of a split that reelset wrote.
pub(in crate::layout) fn own_pattern(split: &str) -> String {
    format!("data/{split}-*")
}

/// `entry` for the default config, followed by the `old` entries of the other configs.
fn with_default_entry(old: &[Json], entry: Json) -> Vec<Json> {
    let mut entries = vec![entry];
    entries.extend(old.iter().filter(|other| config_name(other) != DEFAULT_CONFIG).cloned());
    entries
}

fn dataset_info(features: &Features, manifest: &Manifest) -> Json {
    let mut splits = Vec::new();
    for split in listed_splits(manifest) {
        let shards = || manifest.shards.iter().filter(|shard| shard.split == split);
        let rows: u64 = shards().map(|shard| shard.rows).sum();
        let size: u64 = shards().map(|shard| shard.size).sum();
        splits.push(json!({"name": split, "num_bytes": size, "num_examples": rows}));
    }
    let size: u64 = splits.iter().filter_map(|split| split["num_bytes"].as_u64()).sum();
    let mut info = json!({
        "features": features.to_card(),
        "splits": splits,
        "download_size": size,
        "dataset_size": size,
    });
    if let Some(keys) = info.as_object_mut() {
        keys.retain(|_, value| !value.is_null());
    }
    info
}

fn default_config(manifest: &Manifest) -> Json {
    let mut files = Vec::new();
    for split in listed_splits(manifest) {
        files.push(json!({"split": split, "path": own_pattern(split)}));
    }
    json!({"config_name": DEFAULT_CONFIG, "data_files": files})
}
