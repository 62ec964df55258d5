//! Which folders of videos are splits. An archive counts as a folder.
//!
//! A keyword may be in a name on purpose, as in `my_test`, or by chance, as in the class
//! `driving test`. One name cannot tell which, so each is judged together with the folders beside it.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::{TRAIN, split_in, split_of_word, words};
use crate::layout::archives::archive_stem;
use crate::layout::paths::folder_and_file;
use crate::shard::check_split_name;

/// Words that say nothing of what the videos show.
pub(super) const FILLERS: [&str; 17] = [
    "set", "sets", "data", "dataset", "split", "video", "videos", "clip", "clips", "file", "files",
    "part", "shard", "shards", "chunk", "of", "raw",
];

/// Beside more folders than this, and no other split, `train` is taken for the vehicle.
const MAX_OWN_SPLITS: usize = 4;

/// A folder with a keyword in its name.
struct Candidate<'a> {
    parent: &'a str,
    split: &'static str,
    /// Its name is the keyword alone, or with numbers and fillers.
    is_whole: bool,
    /// Its other words, in lower case and without fillers.
    rest: String,
    /// It has other words, and spaces between them, as the names of classes do.
    is_phrase: bool,
    /// It is an archive, or holds folders.
    has_depth: bool,
    is_split: bool,
}

/// The folder that names a file's split.
pub(super) struct SplitFolder<'a> {
    pub(super) path: &'a str,
    pub(super) split: String,
    /// It has no keyword, and is a split only because it lies beside `train`.
    pub(super) is_own: bool,
}

#[derive(Default)]
pub(super) struct SplitFolders<'a> {
    /// By their paths.
    candidates: IndexMap<&'a str, Candidate<'a>>,
    /// The folders without a keyword in each folder that has a candidate.
    plain_folders: HashMap<&'a str, HashSet<&'a str>>,
    /// The folders that hold a split `train`, whose other folders are splits of their own.
    beside_train: HashSet<&'a str>,
    /// Whether every file lies under a candidate that is no phrase.
    are_all_named: bool,
    /// The folders called `train` that were taken for classes.
    pub(super) vehicles: Vec<&'a str>,
}

/// The path of each folder from the outermost down to `path` itself.
fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    let above = path.match_indices('/').map(move |(slash, _)| &path[..slash]);
    above.chain(Some(path).filter(|path| !path.is_empty()))
}

impl<'a> Candidate<'a> {
    fn of(path: &'a str) -> Option<Self> {
        let (parent, name) = folder_and_file(path);
        let stem = archive_stem(name).unwrap_or(name);
        let split = split_in(stem)?;
        let mut rest = Vec::new();
        for word in words(stem).map(str::to_lowercase) {
            if split_of_word(&word) != Some(split) && !FILLERS.contains(&word.as_str()) {
                rest.push(word);
            }
        }
        Some(Self {
            parent,
            split,
            // `Training Videos` may well lie beside `Match Videos`.
            is_whole: rest.is_empty() && !(split == TRAIN && stem.contains(' ')),
            is_phrase: !rest.is_empty() && stem.contains(' '),
            rest: rest.join(" "),
            has_depth: stem != name,
            is_split: false,
        })
    }
}

impl<'a> SplitFolders<'a> {
    /// Judges the folders that hold files, and all above them. Without `own_splits`, only a folder
    /// with a keyword can be a split.
    pub(super) fn among(folders: impl Iterator<Item = &'a str> + Clone, own_splits: bool) -> Self {
        let mut found = Self { are_all_named: true, ..Self::default() };
        for folder in folders.clone() {
            found.add_candidates(folder);
        }
        if found.candidates.is_empty() {
            return found;
        }
        for path in folders.flat_map(ancestors) {
            if let Some(plain) = found.plain_folders.get_mut(folder_and_file(path).0)
                && !found.candidates.contains_key(path)
            {
                plain.insert(path);
            }
        }
        found.mark_sure_splits();
        found.unmark_vehicles();
        found.mark_neighbours();
        if own_splits {
            let trains = found.candidates.values().filter(|one| one.is_split && one.split == TRAIN);
            found.beside_train = trains.map(|train| train.parent).collect();
        }
        found
    }

    fn add_candidates(&mut self, folder: &'a str) {
        let mut is_named = false;
        for path in ancestors(folder) {
            if !self.candidates.contains_key(path)
                && let Some(candidate) = Candidate::of(path)
            {
                self.plain_folders.entry(candidate.parent).or_default();
                self.candidates.insert(path, candidate);
            }
            if let Some(candidate) = self.candidates.get_mut(path) {
                candidate.has_depth |= path != folder;
                is_named |= !candidate.is_phrase;
            }
        }
        self.are_all_named &= is_named;
    }

    /// Marks each whole keyword, and each folder that has a counterpart for another split.
    fn mark_sure_splits(&mut self) {
        let mut by_rest = HashMap::<String, HashSet<&str>>::new();
        let mut by_parent = HashMap::<&str, HashSet<&str>>::new();
        let is_among_classes = |one: &Candidate| !self.plain_folders[one.parent].is_empty();
        let is_unlike_a_class =
            |one: &Candidate| !one.is_phrase && (one.has_depth || !is_among_classes(one));
        for one in self.candidates.values() {
            by_rest.entry(one.rest.clone()).or_default().insert(one.split);
            if is_unlike_a_class(one) {
                by_parent.entry(one.parent).or_default().insert(one.split);
            }
        }
        for one in self.candidates.values_mut() {
            // Such as `my_train` and `my_test`, or else `ucf_train` and `hmdb_test`.
            let has_twin =
                by_rest[&one.rest].len() > 1 && !(one.is_phrase && is_among_classes(one));
            let has_counterpart = is_unlike_a_class(one) && by_parent[one.parent].len() > 1;
            one.is_split = one.is_whole || has_twin || has_counterpart;
        }
    }

    fn unmark_vehicles(&mut self) {
        let others = self.candidates.values().filter(|one| one.is_split && one.split != TRAIN);
        let with_other_splits: HashSet<&str> = others.map(|one| one.parent).collect();
        for (path, one) in &mut self.candidates {
            if one.is_split
                && !one.has_depth
                && !with_other_splits.contains(one.parent)
                && self.plain_folders[one.parent].len() > MAX_OWN_SPLITS
            {
                one.is_split = false;
                self.vehicles.push(path);
            }
        }
    }

    /// Beside a split, a folder such as `test_unseen` is no class.
    fn mark_neighbours(&mut self) {
        let splits = self.candidates.values().filter(|one| one.is_split);
        let with_splits: HashSet<&str> = splits.map(|one| one.parent).collect();
        for one in self.candidates.values_mut() {
            one.is_split |= !one.is_phrase && with_splits.contains(one.parent);
        }
    }

    /// Whether a folder for validation or test lies beside this one.
    pub(super) fn is_beside_held_out(&self, path: &str) -> bool {
        let (parent, _) = folder_and_file(path);
        self.candidates
            .values()
            .any(|one| one.is_split && one.split != TRAIN && one.parent == parent)
    }

    /// The folders above these that are no splits, but may be meant for validation or test, such as
    /// `testset`. One among several classes is not.
    pub(super) fn like_held_out(&self, folders: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        let mut alike = IndexSet::new();
        for path in folders.flat_map(ancestors) {
            let is_alike = match self.candidates.get(path) {
                Some(one) => {
                    let is_class = !one.has_depth && self.plain_folders[one.parent].len() > 1;
                    one.split != TRAIN && !one.is_phrase && !is_class
                }
                None => has_glued_keyword(folder_and_file(path).1),
            };
            if is_alike {
                alike.insert(path);
            }
        }
        alike.into_iter().collect()
    }

    /// What names the split of the files in `folder`. The outermost split decides.
    pub(super) fn of(&self, folder: &'a str) -> Option<SplitFolder<'a>> {
        let named =
            |path, one: &Candidate| SplitFolder { path, split: one.split.into(), is_own: false };
        let mut own = None;
        let mut unsure = None;
        for path in ancestors(folder) {
            let (parent, name) = folder_and_file(path);
            match self.candidates.get(path) {
                // In a split of its own, `train` is a class.
                Some(one) if one.is_split && (own.is_none() || one.split != TRAIN) => {
                    return Some(named(path, one));
                }
                _ if own.is_none() && self.beside_train.contains(parent) => {
                    own = Some(SplitFolder { path, split: own_split_name(name), is_own: true });
                }
                Some(one) if self.are_all_named && !one.is_phrase && unsure.is_none() => {
                    unsure = Some(named(path, one));
                }
                _ => {}
            }
        }
        own.or(unsure)
    }
}

/// Whether a word of the name is a keyword of validation or test and a filler, as `TestVideos` is.
fn has_glued_keyword(name: &str) -> bool {
    let is_glued = |word: &str, filler: &str| {
        let end = word.len().checked_sub(filler.len());
        let Some((start, end)) = end.and_then(|end| word.split_at_checked(end)) else {
            return false;
        };
        end.eq_ignore_ascii_case(filler) && split_of_word(start).is_some_and(|split| split != TRAIN)
    };
    words(name).any(|word| FILLERS.iter().any(|filler| is_glued(word, filler)))
}

/// A folder's name as a split may have it. The numbered archives of one set give one name.
fn own_split_name(folder: &str) -> String {
    let mut stem = folder;
    if let Some(archive) = archive_stem(folder) {
        let unnumbered = |name| str::trim_end_matches(name, |c| matches!(c, '0'..='9' | '-' | '_'));
        stem = unnumbered(archive);
        if let Some(before_count) = stem.strip_suffix("-of") {
            stem = unnumbered(before_count);
        }
        if stem.is_empty() {
            stem = archive;
        }
    }
    if check_split_name(stem).is_ok() {
        return stem.to_owned();
    }
    let name = stem.replace(|c: char| !c.is_alphanumeric(), "_");
    if check_split_name(&name).is_ok() { name } else { name + "_" }
}
