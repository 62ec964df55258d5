//! What a folder holds: its splits, and the files or rows of each.

mod media;
mod saved;

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

pub(crate) use self::media::of_videos;
use self::media::{declared_media, media};
use self::saved::{SAVED_SPLITS, SAVED_STATE, saved_to_disk};
use super::card::Card;
use super::patterns::{Listed, Lister, has_wildcards, joined};
use super::splits;
use crate::base::{Error, ErrorKind, Result};
use crate::blob::has_extension;
use crate::feature::Features;
use crate::shard::{
    CARD, MANIFEST, Manifest, ShardFile, ShardFormat, UNFINISHED, path_in, read_small,
};
use crate::storage::{Context, Folder};
use crate::value::Value;

pub(crate) enum Split {
    Shards { files: Vec<ShardFile>, declared: Option<Features> },
    Rows { features: Features, rows: Vec<Vec<Value>> },
}

/// Each split, or why it cannot be opened, which is no reason to refuse the others.
pub(crate) type Splits = IndexMap<String, Result<Split>>;

pub(crate) fn format_of(name: &str) -> Option<ShardFormat> {
    if has_extension(name, &["parquet", "parq", "pq"]) {
        Some(ShardFormat::Parquet)
    } else {
        has_extension(name, &["arrow", "arrows", "feather", "ipc"]).then_some(ShardFormat::Ipc)
    }
}

pub(crate) fn check_finished(root: &Folder) -> Result<()> {
    // This is a dataset's first read, so a refusal is about all of it.
    if root.try_open(UNFINISHED).map_err(|error| error.only_in_file(root))?.is_none() {
        return Ok(());
    }
    Err(Error::invalid(
        "this dataset is unfinished: its build is running or was interrupted; run it again",
    )
    .in_file(root))
}

fn read_card(root: &Folder, context: &Context) -> Result<Card> {
    let readme = read_small(root, CARD, context)?.unwrap_or_default();
    Card::parse(&String::from_utf8_lossy(&readme))
        .map_err(|error| error.in_file(path_in(root, CARD)))
}

/// The splits of one config of the dataset in `root`.
pub(crate) fn of_folder(root: &Folder, config: Option<&str>, context: &Context) -> Result<Splits> {
    root.look_ahead(&[UNFINISHED, MANIFEST, CARD]);
    check_finished(root)?;
    let manifest = match Manifest::read(root, context) {
        Err(error) if error.kind() == ErrorKind::Corrupt => None,
        manifest => manifest?,
    };
    let card = read_card(root, context)?;
    let in_card = |error: Error| error.in_file(path_in(root, CARD));
    let config = card.config(config).map_err(in_card)?;
    let declared = card.features(&config.name).map_err(in_card)?;
    let own_patterns = manifest.as_ref().filter(|_| config.data_dir.is_empty()).map(|manifest| {
        manifest
            .splits()
            .iter()
            .map(|split| (split.to_string(), vec![format!("data/{split}-*")]))
            .collect()
    });
    let mut lister = Lister::new(root, manifest.as_ref());
    let mut by_split: IndexMap<String, Vec<Listed>> = IndexMap::new();
    let mut absent = Vec::new();
    if let Some(patterns) = config.data_files.or(own_patterns) {
        for (split, patterns) in patterns {
            let files = by_split.entry(split.clone()).or_default();
            for pattern in patterns {
                let path = joined(&config.data_dir, &pattern);
                let found = lister.matches(&path).map_err(in_card)?;
                if found.is_empty() && !has_wildcards(&pattern) {
                    absent.push((split.clone(), path_in(root, &path)));
                }
                files.extend(found);
            }
            let mut seen = HashSet::new();
            files.retain(|file| seen.insert(file.entry.name.clone()));
        }
        if let Some(splits) = declared_media(root, &by_split, context)? {
            return Ok(refusing_partial(splits, absent));
        }
    } else {
        let files = lister.matches(&joined(&config.data_dir, "**"));
        let is_saved =
            |file: &Listed| [SAVED_SPLITS, SAVED_STATE].contains(&file.entry.name.as_str());
        let may_be_saved =
            files.as_ref().map_or(!root.can_list(), |files| files.iter().any(is_saved));
        if may_be_saved && let Some(splits) = saved_to_disk(root, context)? {
            return Ok(splits);
        }
        let files = files?;
        let tables = tables_among(&files);
        if tables.is_empty() {
            return media(root, &files, context);
        }
        let names: Vec<_> = tables.iter().map(|file| file.name.as_str()).collect();
        for (file, split) in tables.iter().zip(splits::of_tables(&names)) {
            split
                .into_iter()
                .for_each(|split| by_split.entry(split.to_owned()).or_default().push(file.clone()));
        }
        by_split.sort_by(|one, _, other, _| splits::rank(one).cmp(&splits::rank(other)));
    }
    let open = |split: &str, files: &[Listed]| {
        let files = tables_among(files);
        lister.check_numbering(&files)?;
        let files = shards(root, &files, manifest.as_ref(), split)?;
        if files.is_empty() {
            let why = format!(
                "no Parquet or Arrow file matches the card's patterns for the split {split:?}"
            );
            return Err(Error::not_found(why).in_file(root));
        }
        Ok(Split::Shards { files, declared: declared.clone() })
    };
    let splits = by_split.iter().map(|(split, files)| (split.clone(), open(split, files)));
    Ok(refusing_partial(splits.collect(), absent))
}

/// A split that lacks a file which the card names would look whole. `absent` has splits and paths.
fn refusing_partial(mut splits: Splits, absent: Vec<(String, String)>) -> Splits {
    for (split, path) in absent {
        if !matches!(splits.get(&split), Some(Err(_))) {
            let why = format!("this file is missing; the card lists it for the split {split:?}");
            splits.insert(split, Err(Error::not_found(why).in_shard(path)));
        }
    }
    splits
}

/// The files that a pattern of the caller's matches, as one split.
pub(crate) fn of_glob(root: &Folder, pattern: &str, context: &Context) -> Result<Splits> {
    let files = Lister::new(root, None).matches(pattern)?;
    if files.is_empty() {
        return Err(
            Error::not_found("no file matches this pattern").in_file(path_in(root, pattern))
        );
    }
    let tables = tables_among(&files);
    if tables.is_empty() {
        return media(root, &files, context);
    }
    Ok(of_files(shards(root, &tables, None, "")?))
}

/// One split, which has a name other than `train` only if all its files agree on it.
pub(crate) fn of_files(files: Vec<ShardFile>) -> Splits {
    let names: Vec<_> = files.iter().map(|file| file.name.as_str()).collect();
    let named = splits::of_tables(&names);
    let split =
        named[0].filter(|_| named.iter().all(|split| *split == named[0])).unwrap_or(splits::TRAIN);
    [(split.to_owned(), Ok(Split::Shards { files, declared: None }))].into()
}

/// Parquet files if there are any, else Arrow files. A `metadata.parquet` describes other files.
fn tables_among(files: &[Listed]) -> Vec<Listed> {
    let is_metadata = |name: &str| {
        name.rsplit('/').next().is_some_and(|file| file.eq_ignore_ascii_case("metadata.parquet"))
    };
    let of = |format| {
        let found = files
            .iter()
            .filter(|file| format_of(&file.name) == Some(format) && !is_metadata(&file.name));
        found.cloned().collect::<Vec<_>>()
    };
    Some(of(ShardFormat::Parquet))
        .filter(|found| !found.is_empty())
        .unwrap_or_else(|| of(ShardFormat::Ipc))
}

/// The manifest's word is taken only if it lists exactly these files, at these sizes.
fn shards(
    root: &Folder,
    files: &[Listed],
    manifest: Option<&Manifest>,
    split: &str,
) -> Result<Vec<ShardFile>> {
    let entries = manifest
        .into_iter()
        .flat_map(|manifest| &manifest.shards)
        .filter(|shard| shard.split == split);
    let entries: HashMap<_, _> = entries.map(|shard| (shard.path.as_str(), shard)).collect();
    let entry_of = |file: &Listed| {
        entries.get(file.entry.name.as_str()).copied().filter(|shard| shard.size == file.entry.size)
    };
    let all_listed = files.iter().all(|file| entry_of(file).is_some());
    let present: HashSet<_> = files.iter().map(|file| file.entry.name.as_str()).collect();
    for name in entries.keys().filter(|name| all_listed && !present.contains(*name)) {
        if root.try_open(name)?.is_none() {
            let why =
                format!("this shard is missing; remove {MANIFEST} to read the others without it");
            return Err(Error::not_found(why).in_shard(path_in(root, name)));
        }
    }
    let shards = files.iter().map(|file| ShardFile {
        folder: file.folder.clone(),
        name: file.name.clone(),
        format: format_of(&file.name).unwrap_or(ShardFormat::Parquet),
        listed: entry_of(file).filter(|_| all_listed).cloned(),
        blob: None,
    });
    Ok(shards.collect())
}
