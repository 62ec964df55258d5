//! The card that a repo gets when a dataset is pushed to it.
//!
//! People edit a card on the Hub, so the repo's own is the base. The dataset's card fills in what
//! that lacks: its prose, and keys such as the licence. `write` then puts in the default config.

use serde_json::{Value as Json, json};

use super::write::DEFAULT_PROSE;
use super::{Card, DEFAULT_CONFIG, as_name, config_name, own_pattern, render, split_front_matter};
use crate::base::Result;
use crate::feature::{Features, write_yaml};
use crate::shard::{CARD, Manifest};

/// A README, and what the user should hear about it.
pub(crate) struct MergedCard {
    pub(crate) readme: String,
    pub(crate) notes: Vec<String>,
}

/// `is_foreign` tells the splits whose shards stay in the repo although reelset did not push them.
pub(crate) fn merge_into_repo(
    features: &Features,
    manifest: &Manifest,
    local_readme: &str,
    repo_readme: &str,
    is_foreign: &dyn Fn(&str) -> bool,
) -> Result<MergedCard> {
    let mut notes = Vec::new();
    let mut card = Card::parse(repo_readme)?;
    let Card(local_keys) = Card::parse(local_readme)?;
    for (key, value) in local_keys {
        match (key.as_str(), card.0.get(&key)) {
            ("configs", _) => notes.extend(other_configs_note(&value)),
            ("dataset_info", _) => {}
            (_, None) => drop(card.0.insert(key, value)),
            (_, Some(own)) if *own == value => {}
            _ => notes.push(format!("the repo's card keeps its own {key:?}; change it on the Hub")),
        }
    }
    keep_foreign_splits(&mut card, is_foreign);

    let is_own = |prose: &str| !prose.trim().is_empty() && prose.trim() != DEFAULT_PROSE.trim();
    let local_prose = split_front_matter(local_readme).1;
    let repo_prose = split_front_matter(repo_readme).1;
    if is_own(repo_prose) && is_own(local_prose) && repo_prose.trim() != local_prose.trim() {
        notes.push(format!(
            "the repo's card keeps its own text, which is not that of the dataset's {CARD}; change \
             it on the Hub"
        ));
    }
    let takes_local = !is_own(repo_prose) && (is_own(local_prose) || repo_readme.is_empty());
    let prose = if takes_local { local_prose } else { repo_prose };

    let yaml = if card.0.is_empty() { String::new() } else { write_yaml(&Json::Object(card.0))? };
    let readme = render(features, manifest, Some(&format!("---\n{yaml}---\n{prose}")))?;
    // A card that says all this already keeps its comments and its layout.
    let Card(merged) = Card::parse(&readme)?;
    for text in [repo_readme, local_readme] {
        if split_front_matter(text).1 == prose && Card::parse(text)?.0 == merged {
            return Ok(MergedCard { readme: text.to_owned(), notes });
        }
    }
    Ok(MergedCard { readme, notes })
}

fn other_configs_note(configs: &Json) -> Option<String> {
    let mut names: Vec<_> = super::items(configs).iter().map(config_name).collect();
    names.retain(|name| name != DEFAULT_CONFIG);
    if names.is_empty() {
        return None;
    }
    Some(format!("only the default config is pushed, and not {}", names.join(", ")))
}

/// `datasets` gives its splits the pattern that `render` knows reelset's own by. As a list of one,
/// the pattern means the same, and counts as somebody else's.
fn keep_foreign_splits(card: &mut Card, is_foreign: &dyn Fn(&str) -> bool) {
    let Some(Json::Array(configs)) = card.0.get_mut("configs") else { return };
    for config in configs.iter_mut().filter(|config| config_name(config) == DEFAULT_CONFIG) {
        let Some(Json::Array(entries)) = config.get_mut("data_files") else { continue };
        for entry in entries {
            if let Some(split) = as_name(&entry["split"])
                && entry["path"] == own_pattern(&split)
                && is_foreign(&split)
            {
                entry["path"] = json!([own_pattern(&split)]);
            }
        }
    }
}
