//! The proof that what is about to be written can be opened.
//!
//! The card and a shard with no rows are made in memory, and read back by the reader's own code,
//! under its limits.

use std::path::Path;

use bytes::Bytes;
use serde_json::Value as Json;

use crate::base::{Error, Limit, Result};
use crate::feature::{Features, parse_yaml};
use crate::layout::card;
use crate::shard::{Manifest, ShardFile, ShardFormat, ShardSet, ShardWriter};
use crate::storage::{Context, Folder};

/// Refuses features whose card or shards the reader would refuse.
pub(crate) fn check_readable(features: &Features, context: &Context) -> Result<()> {
    features.check_segments()?;
    check_card(&card::render(features, &Manifest::new(Vec::new()), None)?, features, context)
}

/// As [`check_readable`], with the card that was rendered for these features.
pub(super) fn check_card(card: &str, features: &Features, context: &Context) -> Result<()> {
    let (shard, _) = ShardWriter::new(Vec::new(), features, context)?.finish()?;
    let shard = ShardFile {
        folder: Folder::local(Path::new("/"))?,
        name: "schema".to_owned(),
        format: ShardFormat::Parquet,
        listed: None,
        blob: Some(Bytes::from(shard).into()),
    };
    let opened = declared_features(card, context)
        .and_then(|declared| ShardSet::open(vec![shard], declared.as_ref(), context.clone()));
    match opened {
        Ok(_) => Ok(()),
        Err(error) if error.is_about_the_data() => {
            let why = format!("a dataset of these columns could not be opened: {}", error.reason());
            let refusal = Error::new(error.kind(), why);
            Err(match error.column() {
                Some(column) => refusal.in_column(column),
                None => refusal,
            })
        }
        Err(error) => Err(error),
    }
}

fn declared_features(card: &str, context: &Context) -> Result<Option<Features>> {
    context.limits().check(Limit::HeaderBytes, card.len() as u64, "the size of its card")?;
    let (yaml, _) = card.split_once("\n---\n").unwrap_or_default();
    let keys = parse_yaml(yaml).map_err(|why| Error::invalid(format!("in its card, {why}")))?;
    // Of several configs, the one that reelset writes comes first.
    let info = &keys["dataset_info"];
    match &info.get(0).unwrap_or(info)["features"] {
        Json::Null => Ok(None),
        features => Features::from_card(features).map(Some),
    }
}
