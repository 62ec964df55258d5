//! The split of each video, from the folders and archives above it or else from its own name.
//!
//! No video is left out: one that nothing places goes to `train`. The work is done once for each
//! folder, however many files it holds.

use std::borrow::Cow;

use indexmap::{IndexMap, IndexSet};

use super::folders::SplitFolders;
use super::{BY_DEFAULT, TRAIN, note_on_merging, sort, split_in, split_of_word, words};
use crate::layout::findings::{Findings, some_of};
use crate::layout::paths::{folder_and_file, parent_name};

/// Gives the path of a file by its index.
type PathOf<'a> = &'a dyn Fn(usize) -> Cow<'a, str>;

/// The split of each of some files.
#[derive(Default)]
pub(in crate::layout) struct MediaSplits {
    /// Each split, and the folders that name it.
    splits: IndexMap<String, IndexSet<String>>,
    /// Indices into `splits`.
    of_file: Vec<u32>,
    are_by_file_names: bool,
    /// Whether a file lies right in the folder that names its split.
    has_unclassed_file: bool,
    notes: Vec<String>,
}

impl MediaSplits {
    /// Places `count` files. With `own_splits`, a folder beside `train` is a split of its own.
    pub(in crate::layout) fn of(count: usize, path: PathOf, own_splits: bool) -> Self {
        let mut folders = IndexSet::<Cow<str>>::new();
        let mut folder_of_file = Vec::with_capacity(count);
        for file in 0..count {
            let folder = match path(file) {
                Cow::Borrowed(path) => Cow::Borrowed(folder_and_file(path).0),
                Cow::Owned(path) => Cow::Owned(folder_and_file(&path).0.to_owned()),
            };
            folder_of_file.push(folders.insert_full(folder).0 as u32);
        }
        let mut found = Self::default();
        let of_folder = found.place_folders(&folders, own_splits);
        if found.splits.is_empty()
            && let Some(by_names) = Self::by_file_names(count, path)
        {
            return by_names;
        }

        let has_named_split = !found.splits.is_empty();
        let mut remaining = IndexSet::new();
        found.of_file = folder_of_file;
        for file in 0..count {
            let split = of_folder[found.of_file[file] as usize];
            if split.is_none() && has_named_split {
                remaining.insert(path(file));
            }
            found.of_file[file] = split.unwrap_or_else(|| found.index_of(TRAIN));
        }
        if !remaining.is_empty() {
            let names = some_of(&Vec::from_iter(remaining));
            found.notes.push(format!("outside any split's folder, and so put in train: {names}"));
        }
        found
    }

    fn index_of(&mut self, split: &str) -> u32 {
        match self.splits.get_index_of(split) {
            Some(index) => index as u32,
            None => self.splits.insert_full(split.to_owned(), IndexSet::new()).0 as u32,
        }
    }

    /// The split of each folder that has one.
    fn place_folders(
        &mut self,
        folders: &IndexSet<Cow<str>>,
        own_splits: bool,
    ) -> Vec<Option<u32>> {
        let judged = SplitFolders::among(folders.iter().map(AsRef::as_ref), own_splits);
        let mut of_folder = Vec::with_capacity(folders.len());
        let mut doubtful = Vec::new();
        for folder in folders {
            let Some(found) = judged.of(folder) else {
                of_folder.push(None);
                continue;
            };
            let index = self.index_of(&found.split);
            let is_new = self.splits[index as usize].insert(found.path.to_owned());
            if is_new && found.is_own && !judged.is_beside_held_out(found.path) {
                doubtful.push(found.path);
            }
            self.has_unclassed_file |= found.path == folder;
            of_folder.push(Some(index));
        }
        if !doubtful.is_empty() {
            self.notes.push(format!(
                "beside train, and so read as splits of their own: {}; if they are classes, build \
                 with --split train",
                some_of(&doubtful)
            ));
        }
        if self.splits.is_empty() && !judged.vehicles.is_empty() {
            let names = some_of(&judged.vehicles);
            self.notes.push(format!("among many other folders, and so read as a class: {names}"));
        }
        if self.splits.is_empty() {
            let alike = judged.like_held_out(folders.iter().map(AsRef::as_ref));
            if !alike.is_empty() {
                self.notes.push(format!(
                    "put in train, although the name is like another split's: {}; a folder called \
                     validation or test, or a card, makes a split",
                    some_of(&alike)
                ));
            }
        }
        of_folder
    }

    /// The files' own names count if every one has a keyword, so that `crash_test_1.mp4` makes no
    /// split. Capitals count only if they name several splits, as a title may have any word. A few
    /// strays without a keyword do not undo several splits, unless the names are like titles.
    fn by_file_names(count: usize, path: PathOf) -> Option<Self> {
        let mut found = Self { are_by_file_names: true, ..Self::default() };
        let (mut has_capitals, mut has_spaces) = (false, false);
        let mut strays = Vec::new();
        for file in 0..count {
            let path = path(file);
            let Some((word, split)) = keyword_of_file(&path) else {
                strays.push(file);
                if 3 * strays.len() > count {
                    return None;
                }
                found.of_file.push(0);
                continue;
            };
            has_capitals |= word.contains(char::is_uppercase);
            has_spaces |= folder_and_file(&path).1.contains(' ');
            let split = found.index_of(split);
            found.of_file.push(split);
        }
        let has_several = found.splits.len() > 1;
        if strays.is_empty() {
            return Some(found).filter(|_| has_several || !has_capitals);
        }
        if !has_several || has_capitals || has_spaces {
            return None;
        }
        let train = found.index_of(TRAIN);
        for file in &strays {
            found.of_file[*file] = train;
        }
        let names = some_of(&Vec::from_iter(strays.into_iter().map(path)));
        found.notes.push(format!("not named after a split, and so put in train: {names}"));
        Some(found)
    }

    pub(in crate::layout) fn names(&self) -> impl Iterator<Item = &str> {
        self.splits.keys().map(String::as_str)
    }

    /// Whether the folders that hold the files are splits, and so cannot be classes.
    pub(in crate::layout) fn are_the_parents(&self) -> bool {
        self.splits.len() > 1 && self.has_unclassed_file
    }

    /// The files of each split.
    pub(in crate::layout) fn grouped(&self) -> IndexMap<String, Vec<usize>> {
        let mut files = vec![Vec::new(); self.splits.len()];
        for (file, split) in self.of_file.iter().enumerate() {
            files[*split as usize].push(file);
        }
        let mut by_split = self.splits.keys().cloned().zip(files).collect();
        sort(&mut by_split);
        by_split
    }

    /// Records what decided each split, and what was a guess.
    pub(in crate::layout) fn explain(self, findings: &mut Findings) {
        for (split, folders) in self.splits {
            let folders = Vec::from_iter(folders.iter().map(String::as_str));
            findings.notes.extend(note_on_merging(&split, &folders));
            let reason = if self.are_by_file_names {
                "the names of its files".to_owned()
            } else if folders.is_empty() {
                BY_DEFAULT.to_owned()
            } else {
                format!("the name of {}", some_of(&folders))
            };
            findings.explain_splits([split], &reason);
        }
        findings.notes.extend(self.notes);
    }
}

/// The first keyword in a file's own name, and its split. In `driving_test/driving_test_1.mp4` it is
/// only part of the class.
fn keyword_of_file(path: &str) -> Option<(&str, &'static str)> {
    let (mut stem, _) = folder_and_file(path).1.rsplit_once('.')?;
    if let Some(class) = parent_name(path).filter(|class| split_in(class).is_some()) {
        stem = stem.strip_prefix(class).unwrap_or(stem);
    }
    words(stem).find_map(|word| Some((word, split_of_word(word)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keyword_counts_only_where_it_is_meant() {
        let cases = [
            ("a.mp4,crash_test_1.mp4", "train,train"),
            ("train_1.mp4,Val-1.mp4", "train,validation"),
            ("Test drive.mp4", "train"),
            ("teaser.mp4,test_1.mp4,x_train.mp4", "train,test,train"),
            ("a.mp4,b.mp4,test_1.mp4,x_train.mp4", "train,train,train,train"),
            ("crash test.mp4,dog training.mp4,rowing.mp4", "train,train,train"),
            ("eye test/eye test 1.mp4,training dog/training dog 1.mp4", "train,train"),
            ("test_videos/a.mp4,videos/b.mp4", "test,train"),
            ("train_data/a.mp4,holdout/b.mp4", "train,holdout"),
            ("Training Videos/a.mp4,Match Videos/b.mp4", "train,train"),
            ("Train/a.mp4,TEST/b.mp4", "train,test"),
            ("Training Set/a.mp4,Test Set/b.mp4", "train,test"),
            ("my_train/a.mp4,my_test/b.mp4,more/c.mp4", "train,test,more"),
            ("ucf_train/a.mp4,hmdb_test/b.mp4,teaser.mp4", "train,test,train"),
            ("k400_val/cat/a.mp4,k400_val/dog/b.mp4", "validation,validation"),
            ("k_val/train/a.mp4,k_train/train/b.mp4", "validation,train"),
            ("train_test/train/a.mp4,train_test/test/b.mp4", "train,test"),
            ("train/a.mp4,test_seen/b.mp4,hold out/c.mp4", "train,test,hold_out"),
            ("train/a.mp4,more/val/b.mp4,all/train/c.mp4", "train,validation,all_"),
            ("train/test/a.mp4,train/driving test/b.mp4", "train,train"),
            ("cat/train/a.mp4,cat/test/b.mp4,dog/test/c.mp4", "train,test,test"),
            ("driving test/a.mp4,training dog/b.mp4", "train,train"),
            ("driving test/a.mp4,driving training/b.mp4,rowing/c.mp4", "train,train,train"),
            ("driving_test/a.mp4,training_dog/b.mp4,rowing/c.mp4", "train,train,train"),
            ("sport/driving_test/a.mp4,food/baking/b.mp4", "train,train"),
            ("test/a.mp4,cat/b.mp4,c.mp4", "test,train,train"),
            ("train-0.tar/a.mp4,Val.zip/b.mp4,ood-01-of-02.tar/c.mp4", "train,validation,ood"),
            ("train/1.mp4,a/1.mp4,b/1.mp4,c/1.mp4,d/1.mp4,e/1.mp4", &["train"; 6].join(",")),
        ];
        for (names, expected) in cases {
            let names: Vec<&str> = names.split(',').collect();
            let found = MediaSplits::of(names.len(), &|file| names[file].into(), true);
            let split = |index: &u32| found.names().nth(*index as usize).unwrap();
            let splits: Vec<&str> = found.of_file.iter().map(split).collect();
            assert_eq!(splits.join(","), expected, "{names:?}");
        }
    }
}
