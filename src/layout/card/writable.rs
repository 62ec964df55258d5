//! The refusal to write into a folder whose card would hide rows from the write, or the write from
//! readers.
//!
//! A write replaces the default config. If that shows only part of the stored data, whoever reads
//! the dataset and writes it back would delete the rest unseen.

use serde_json::Value as Json;

use super::{CONFIG_FILE, Card, ConfigRules, DEFAULT_CONFIG, config_name};
use crate::base::{Error, ErrorKind, Result};
use crate::shard::CARD;
use crate::storage::{Context, Folder};

/// `has_dataset` says whether the folder has shards that the write may delete.
pub(crate) fn check_writable(folder: &Folder, has_dataset: bool, context: &Context) -> Result<()> {
    let refuse = |why: String| Err(Error::new(ErrorKind::AlreadyExists, why));
    let Card(overruling) = Card::read_config_file(folder, context)?;
    if let Some(key) = ["configs", "dataset_info"].iter().find(|key| overruling.contains_key(**key))
    {
        return refuse(format!(
            "its {CONFIG_FILE} has {key:?}, which would overrule the new card; move that key into \
             {CARD}, or choose another folder"
        ));
    }
    if !has_dataset {
        return Ok(());
    }
    let card = match Card::read(folder, context) {
        Ok((card, _)) => card,
        // Nobody has read rows through a card that cannot be read.
        Err(error) if error.is_about_the_data() => return Ok(()),
        Err(error) => return Err(error),
    };
    let configs = card.entries("configs");
    let opened = card.choose_config(configs, None).map(config_name).unwrap_or_default();
    for entry in configs {
        let name = config_name(entry);
        if (name == DEFAULT_CONFIG || name == opened)
            && let Some(key) = card.hiding_key(entry)
        {
            return refuse(format!(
                "the config {name:?} in its {CARD} has {key:?}, so it may hide stored data that a \
                 write would delete; remove that key first, or choose another folder"
            ));
        }
    }
    Ok(())
}

impl Card {
    /// The key by which a config leaves out stored rows or columns, if it may.
    fn hiding_key(&self, config: &Json) -> Option<&'static str> {
        let rules = ConfigRules::parse(config.as_object()?).ok()?;
        if rules.filter.is_some() {
            return Some("filters");
        }
        let kept = rules.kept_columns()?;
        if let Ok(Some(stored)) = self.features(DEFAULT_CONFIG)
            && stored.iter().all(|(name, _)| kept.contains(&name))
        {
            return None;
        }
        Some(if rules.columns.is_some() { "columns" } else { "features" })
    }
}
