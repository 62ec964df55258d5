//! Reading a folder's card, with the two older files that `datasets` still reads.
//!
//! `.huggingface.yaml` holds the same YAML as a card, and each of its top-level keys replaces the
//! card's. `dataset_infos.json` gives the features of the configs that the card does not describe.

use bytes::Bytes;
use serde_json::Value as Json;

use super::{Card, DEFAULT_CONFIG};
use crate::base::{Error, ErrorKind, Result};
use crate::feature::Features;
use crate::remote;
use crate::shard::{CARD, path_in, read_small};
use crate::storage::{Context, Folder};

pub(in crate::layout) const CONFIG_FILE: &str = ".huggingface.yaml";
const INFO_FILE: &str = "dataset_infos.json";

impl Card {
    /// The card of a folder, and those of its keys that came from [`CONFIG_FILE`].
    pub(in crate::layout) fn read(root: &Folder, context: &Context) -> Result<(Self, Vec<String>)> {
        let readme = read_small(root, CARD, context)?.unwrap_or_default();
        let card = Self::parse(&String::from_utf8_lossy(&readme));
        let mut card = card.map_err(|error| error.in_file(path_in(root, CARD)))?;
        let Self(keys) = Self::read_config_file(root, context)?;
        let replaced = keys.keys().cloned().collect();
        card.0.extend(keys);
        Ok((card, replaced))
    }

    pub(super) fn read_config_file(root: &Folder, context: &Context) -> Result<Self> {
        let yaml = read_if_there(root, CONFIG_FILE, context)?.unwrap_or_default();
        Self::parse_yaml(&String::from_utf8_lossy(&yaml))
            .map_err(|error| error.in_file(path_in(root, CONFIG_FILE)))
    }
}

/// The features that [`INFO_FILE`] gives a config.
pub(in crate::layout) fn read_old_info(
    root: &Folder,
    config: &str,
    context: &Context,
) -> Result<Option<Features>> {
    let Some(json) = read_if_there(root, INFO_FILE, context)? else { return Ok(None) };
    features_in(&json, config).map_err(|error| error.in_file(path_in(root, INFO_FILE)))
}

fn features_in(json: &[u8], config: &str) -> Result<Option<Features>> {
    let infos: Json = serde_json::from_slice(json).map_err(Error::corrupt)?;
    let Json::Object(infos) = infos else {
        return Err(Error::corrupt("it is not a mapping from configs to their features"));
    };
    // A lone entry is the default config's, under a name such as `user--dataset`.
    let is_lone = infos.len() == 1 && config == DEFAULT_CONFIG;
    match if is_lone { infos.values().next() } else { infos.get(config) } {
        Some(info) if info["features"].is_object() => {
            Features::from_json(&info["features"]).map(Some)
        }
        _ => Ok(None),
    }
}

/// Most datasets lack these files, and not every place can say so.
fn read_if_there(root: &Folder, name: &str, context: &Context) -> Result<Option<Bytes>> {
    match read_small(root, name, context) {
        // A web server may forbid hidden names, or answer every name with a page.
        Err(error) if !root.can_list() && error.is_about_the_data() => Ok(None),
        Ok(Some(page)) if !root.can_list() && page.trim_ascii_start().starts_with(b"<") => Ok(None),
        // A cache that the first release filled has no word of them.
        Err(error)
            if error.kind() == ErrorKind::Network
                && root.location().starts_with("hf://")
                && remote::is_offline() =>
        {
            Ok(None)
        }
        read => read,
    }
}
