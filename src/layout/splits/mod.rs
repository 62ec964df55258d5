//! Splits that are known only from the names of files.
//!
//! A keyword such as `train` or `val` counts where it stands as a word of a name, in any letter
//! case. `shards` follows the rules of `datasets`, which may leave files out. `media` leaves none
//! out, and `folders` tells it the folders that are splits from those that are classes.

mod folders;
mod media;
mod shards;

use indexmap::IndexMap;

pub(super) use self::media::MediaSplits;
pub(super) use self::shards::{is_numbered_shard, one_split, shards_by_name};
use super::archives::archive_stem;
use super::findings::some_of;
use super::paths::folder_and_file;

pub(crate) const TRAIN: &str = "train";

/// Why files are in `train` when nothing says so.
pub(super) const BY_DEFAULT: &str = "no name gives another split";

/// Each split, in the order in which splits are listed, and the words that stand for it.
const KEYWORDS: [(&str, &[&str]); 3] = [
    (TRAIN, &["train", "training"]),
    ("validation", &["validation", "valid", "dev", "val", "validate"]),
    ("test", &["test", "testing", "eval", "evaluation"]),
];

/// The split that a keyword stands for, such as `validation` for `Val`.
pub(crate) fn split_of_word(word: &str) -> Option<&'static str> {
    let has_word = |words: &[&str]| words.iter().any(|keyword| keyword.eq_ignore_ascii_case(word));
    KEYWORDS.iter().find(|(_, words)| has_word(words)).map(|(split, _)| *split)
}

/// The one split that is another word for `wanted`, as `validation` is for `val`.
pub(crate) fn only_synonym<'a>(wanted: &str, splits: &'a [String]) -> Option<&'a str> {
    let meaning = split_of_word(wanted)?;
    match Vec::from_iter(splits.iter().filter(|split| split_of_word(split) == Some(meaning)))[..] {
        [only] => Some(only),
        _ => None,
    }
}

/// The words of a name, which end at digits and punctuation.
fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| c.is_ascii_digit() || "-._ ".contains(c)).filter(|word| !word.is_empty())
}

/// The split of each keyword in a name.
pub(super) fn splits_in(name: &str) -> impl Iterator<Item = &'static str> {
    words(name).filter_map(split_of_word)
}

/// The split of the first keyword in a name.
pub(super) fn split_in(name: &str) -> Option<&'static str> {
    splits_in(name).next()
}

/// Whether a file lies under a folder or an archive whose whole name is a keyword.
pub(super) fn is_in_split_folder(path: &str) -> bool {
    let mut folders = folder_and_file(path).0.split('/');
    folders.any(|name| split_of_word(archive_stem(name).unwrap_or(name)).is_some())
}

/// A note, if the folders or tables that give a split are named as different things: `eval` and
/// `test`, `test_seen` and `test_unseen`, or `train` and `train_val`.
pub(super) fn note_on_merging(split: &str, sources: &[&str]) -> Option<String> {
    let mut by_meaning = IndexMap::new();
    for source in sources {
        let name = folder_and_file(source).1;
        // Archives are named by their makers' counts and hashes, and parts of `train` do no harm.
        let has_telling_words = split != TRAIN && archive_stem(name).is_none();
        let mut meaning = Vec::new();
        for word in words(name).map(str::to_lowercase) {
            if split_of_word(&word).is_some() {
                // `val` and `validation` are one word.
                meaning.push(word[..3].to_owned());
            } else if has_telling_words && !folders::FILLERS.contains(&word.as_str()) {
                meaning.push(word);
            }
        }
        if splits_in(name).any(|named| named == split) {
            by_meaning.entry(meaning).or_insert(*source);
        }
    }
    let names = match &Vec::from_iter(by_meaning.into_values())[..] {
        [] | [_] => return None,
        [first, second] => format!("{first} and {second} both"),
        names => format!("{} all", some_of(names)),
    };
    Some(format!("{names} give the split {split}; a card can keep them apart"))
}

/// Whether videos of these names would all be in `train`.
pub(crate) fn are_all_train(names: &[&str]) -> bool {
    let splits = MediaSplits::of(names.len(), &|file| names[file].into(), true);
    splits.names().all(|split| split == TRAIN)
}

/// A key that sorts `train`, `validation` and `test` first, and the rest by name.
pub(crate) fn rank(split: &str) -> (usize, &str) {
    (KEYWORDS.iter().position(|(name, _)| *name == split).unwrap_or(KEYWORDS.len()), split)
}

/// Sorts splits by their [`rank`].
pub(super) fn sort<T>(splits: &mut IndexMap<String, T>) {
    splits.sort_by(|a, _, b, _| rank(a).cmp(&rank(b)));
}
