//! Splits that are known only from the names of files, by the rules of `datasets`.
//!
//! A keyword such as `train` or `val` counts where it stands as a word of a folder's or a file's
//! name. Shards follow `datasets` exactly, which may leave some out. Media files follow a stricter
//! form of the same rules, which leaves none out.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::paths::{depth, folder_and_file};

pub(crate) const TRAIN: &str = "train";

/// Each split, in the order in which splits are listed, and the words that stand for it.
const KEYWORDS: [(&str, &[&str]); 3] = [
    (TRAIN, &["train", "training"]),
    ("validation", &["validation", "valid", "dev", "val"]),
    ("test", &["test", "testing", "eval", "evaluation"]),
];

pub(super) fn split_of_word(word: &str) -> Option<&'static str> {
    KEYWORDS.iter().find(|(_, words)| words.contains(&word)).map(|(split, _)| *split)
}

/// The split of the first keyword in `text`, whose words end at digits and punctuation.
fn split_in(text: &str) -> Option<&'static str> {
    text.split(|c: char| c.is_ascii_digit() || "-._ ".contains(c)).find_map(split_of_word)
}

/// The folders above a file, from the outermost.
fn folders(name: &str) -> impl Iterator<Item = &str> {
    let mut parts = name.split('/');
    parts.next_back();
    parts
}

/// `data/NAME-00000-of-00002.parquet` is in the split `NAME`, whether that is a keyword or not.
fn by_shard_name(name: &str) -> Option<&str> {
    static SHARD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^data/(\w+(?:\.\w+)*)-[0-9]{5}-of-[0-9]{5}[^/]*\.[^/]*$")
            .expect("a valid pattern")
    });
    Some(SHARD.captures(name)?.get(1)?.as_str())
}

/// The outermost folder with a keyword decides.
fn by_folder(name: &str) -> Option<&str> {
    folders(name).find_map(split_in)
}

fn by_file(name: &str) -> Option<&str> {
    let (_, file) = folder_and_file(name);
    let (stem, _) = file.rsplit_once('.')?;
    split_in(stem)
}

/// The split of each shard. The first rule that matches any shard leaves out those it does not.
pub(super) fn of_shards<'a>(names: &[&'a str]) -> Vec<Option<&'a str>> {
    let rules: [fn(&str) -> Option<&str>; 3] = [by_shard_name, by_folder, by_file];
    for rule in rules {
        let splits: Vec<_> = names.iter().map(|name| rule(name)).collect();
        if splits.iter().any(Option::is_some) {
            return splits;
        }
    }
    vec![Some(TRAIN); names.len()]
}

/// The split of each media file. None is left out, and a keyword that turns up by chance, as in
/// `crash_test_1.mp4` or a class `driving test`, makes no split.
pub(crate) fn of_media(names: &[&str]) -> Vec<String> {
    let by_folders: Vec<_> = names.iter().map(|name| by_folder(name)).collect();
    if folders_are_splits(names, &by_folders) {
        return by_folders.into_iter().map(|split| split.unwrap_or(TRAIN).to_owned()).collect();
    }
    // The files' own names count only if every one has a keyword.
    let mut by_files = Vec::new();
    for name in names {
        let Some(split) = by_file(name) else { return vec![TRAIN.to_owned(); names.len()] };
        by_files.push(split.to_owned());
    }
    by_files
}

/// Whether the keywords in the folders' names, which gave `by_folders`, are there on purpose.
fn folders_are_splits(names: &[&str], by_folders: &[Option<&str>]) -> bool {
    if by_folders.iter().all(Option::is_some) {
        return true;
    }
    let mut found = by_folders.iter().flatten();
    if let Some(first) = found.next()
        && found.any(|other| other != first)
    {
        return true;
    }
    // One split among other folders must be a folder's whole name. A lone `train` is as likely a
    // class, and changes nothing as a split.
    let mut whole_names = names.iter().flat_map(|name| folders(name)).filter_map(split_of_word);
    whole_names.any(|split| split != TRAIN)
}

/// The media files that join `train` because no folder names their split, while others have one.
pub(super) fn outside_split_folders<'a>(names: &[&'a str], assigned: &[String]) -> Vec<&'a str> {
    let mut files = names.iter().zip(assigned);
    if !files.any(|(name, split)| split != TRAIN && by_folder(name).is_some()) {
        return Vec::new();
    }
    names.iter().copied().filter(|name| by_folder(name).is_none()).collect()
}

/// Whether the folder that holds this file is the one that names its split.
pub(super) fn parent_names_split(name: &str, split: &str) -> bool {
    match folders(name).position(|folder| split_in(folder) == Some(split)) {
        Some(index) => index + 1 == depth(name),
        None => false,
    }
}

/// A key that sorts `train`, `validation` and `test` first, and the rest by name.
pub(crate) fn rank(split: &str) -> (usize, &str) {
    (KEYWORDS.iter().position(|(name, _)| *name == split).unwrap_or(KEYWORDS.len()), split)
}

/// Sorts splits by their [`rank`].
pub(super) fn sort<T>(splits: &mut IndexMap<String, T>) {
    splits.sort_by(|a, _, b, _| rank(a).cmp(&rank(b)));
}
