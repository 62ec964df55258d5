//! Parquet and Arrow files as the shards of a dataset.
//!
//! `declaration` reads what a folder's card and manifest say, and finds the files of each split
//! that they list. Where neither lists any, the shards' own names give the splits. Either way a
//! split that lacks a shard is refused, since it would look whole: `numbering` counts names such as
//! `train-00001-of-00003.parquet`, and the manifest is compared with the folder here. So is a
//! split with the `leftovers` of an earlier build, since its rows would come twice.

mod declaration;
mod leftovers;
mod numbering;

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

pub(super) use self::declaration::{Declaration, DeclaredFiles, check_finished, find_manifest};
use super::contents::{SplitContents, Splits};
use super::lister::{ListedFile, Lister};
use super::media_folder::is_video_name;
use super::paths::folder_and_file;
use crate::base::{Error, Result};
use crate::blob::{Blob, has_extension};
use crate::shard::{
    MANIFEST, Manifest, ShardEntry, ShardFile, ShardFormat, looks_like_ipc, parquet, path_in,
};

pub(super) type FilesBySplit = IndexMap<String, Vec<ListedFile>>;

/// What writers put after a shard's own extension to name its codec, as in `a.parquet.gzip`.
const CODEC_EXTENSIONS: [&str; 9] =
    ["snappy", "gzip", "gz", "brotli", "br", "zstd", "zst", "lz4", "uncompressed"];

fn format_by_name(name: &str) -> Option<ShardFormat> {
    let name = match name.rsplit_once('.') {
        Some((stem, _)) if has_extension(name, &CODEC_EXTENSIONS) => stem,
        _ => name,
    };
    if has_extension(name, &["parquet", "parq", "pq", "geoparquet", "gpq"]) {
        Some(ShardFormat::Parquet)
    } else if has_extension(name, &["arrow", "arrows", "feather", "ipc"]) {
        Some(ShardFormat::Ipc)
    } else {
        None
    }
}

pub(crate) fn is_shard_name(name: &str) -> bool {
    format_by_name(name).is_some()
}

/// The kind of shard that a file is, by its name or else by its first bytes.
pub(super) fn format_of(name: &str, blob: &Blob) -> Result<Option<ShardFormat>> {
    let by_name = format_by_name(name);
    if by_name.is_some() || is_video_name(name) {
        return Ok(by_name);
    }
    let head = blob.head(8)?;
    if head.starts_with(parquet::MAGIC) {
        Ok(Some(ShardFormat::Parquet))
    } else if looks_like_ipc(&head) {
        Ok(Some(ShardFormat::Ipc))
    } else {
        Ok(None)
    }
}

/// Whether a file holds rows, as opposed to being one video or array.
pub(crate) fn is_table_file(name: &str, blob: &Blob) -> Result<bool> {
    Ok(format_of(name, blob)?.is_some())
}

/// The Parquet files if there are any, or else the Arrow files.
pub(super) fn among(files: &[ListedFile]) -> Vec<ListedFile> {
    let parquet = of_format(files, ShardFormat::Parquet);
    if parquet.is_empty() { of_format(files, ShardFormat::Ipc) } else { parquet }
}

fn of_format(files: &[ListedFile], format: ShardFormat) -> Vec<ListedFile> {
    let mut shards = Vec::new();
    for file in files {
        // A `metadata.parquet` describes other files.
        let (_, name) = folder_and_file(&file.name);
        if format_by_name(name) == Some(format) && !name.eq_ignore_ascii_case("metadata.parquet") {
            shards.push(file.clone());
        }
    }
    shards
}

/// The shards of each split, if none is missing. `lister` is the one that found the files.
pub(super) fn checked_splits(
    by_split: &FilesBySplit,
    declaration: &Declaration,
    lister: &Lister,
) -> Splits {
    let mut splits = Splits::new();
    for (split, files) in by_split {
        splits.insert(split.clone(), checked_split(split, files, declaration, lister));
    }
    splits
}

fn checked_split(
    split: &str,
    files: &[ListedFile],
    declaration: &Declaration,
    lister: &Lister,
) -> Result<SplitContents> {
    let root = declaration.root;
    let shards = among(files);
    if let Some(manifest) = declaration.manifest() {
        leftovers::refuse(split, &shards, manifest, declaration)?;
    }
    numbering::check_complete(root, &shards, lister)?;
    let mut files: Vec<ShardFile> = shards.iter().map(shard_file).collect();
    if let Some(manifest) = declaration.manifest()
        && let Some(entries) = manifest_entries(declaration, manifest, split, &shards)?
    {
        for (file, entry) in files.iter_mut().zip(entries) {
            file.listed = Some(entry.clone());
        }
    }
    if files.is_empty() {
        let why =
            format!("no Parquet or Arrow file matches the card's patterns for the split {split:?}");
        return Err(Error::not_found(why).in_file(root));
    }
    Ok(SplitContents::Shards { files, declared: declaration.features.clone() })
}

pub(super) fn shard_file(file: &ListedFile) -> ShardFile {
    ShardFile {
        folder: file.folder.clone(),
        name: file.name.clone(),
        format: format_by_name(&file.name).unwrap_or(ShardFormat::Parquet),
        listed: None,
        blob: None,
    }
}

/// The manifest's entry for each of a split's shards.
///
/// A manifest that does not list them all, at their sizes, is out of date, and gives `None`. One
/// that does is believed, so a further shard that it lists must be there too. A shard that is
/// growing is read up to its listed size.
fn manifest_entries<'a>(
    declaration: &Declaration,
    manifest: &'a Manifest,
    split: &str,
    shards: &[ListedFile],
) -> Result<Option<Vec<&'a ShardEntry>>> {
    let of_split = manifest.shards.iter().filter(|shard| shard.split == split);
    let by_path: HashMap<_, _> = of_split.map(|shard| (shard.path.as_str(), shard)).collect();
    let mut entries = Vec::new();
    let mut is_growing = false;
    for file in shards {
        match by_path.get(file.entry.name.as_str()) {
            Some(entry) if entry.size == file.entry.size => entries.push(*entry),
            Some(entry)
                if entry.size < file.entry.size && (is_growing || declaration.is_growing()?) =>
            {
                is_growing = true;
                entries.push(*entry);
            }
            _ => return Ok(None),
        }
    }
    let root = declaration.root;
    let found: HashSet<_> = shards.iter().map(|file| file.entry.name.as_str()).collect();
    for path in by_path.keys() {
        if !found.contains(path) && root.try_open(path)?.is_none() {
            let why =
                format!("this shard is missing; remove {MANIFEST} to read the others without it");
            return Err(Error::not_found(why).in_shard(path_in(root, path)));
        }
    }
    Ok(Some(entries))
}
