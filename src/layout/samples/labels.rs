//! The classes of samples, from the folders that hold their first videos.
//!
//! The folders are classes if there are several, all at one depth, and they are not the splits. The
//! archive around a video is no part of its name here. Rows that are appended to a labelled dataset
//! need a label even if they all lie in one folder. A video at another depth that lies outside the
//! splits, such as a teaser, has no label, and does not take theirs from the others.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};

use super::SampleFolder;
use super::group::Samples;
use crate::layout::findings::Findings;
use crate::layout::paths::{depth, parent_name};
use crate::layout::splits::{MediaSplits, is_in_split_folder};
use crate::metadata::composed;

/// Whether the folders that hold the videos give a `label`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::layout) enum Labelling {
    Never,
    IfClasses,
    Always,
}

/// The classes that the folders of files stand for.
pub(super) struct Labels {
    pub(super) classes: Vec<String>,
    /// Each file's index into `classes`.
    pub(super) of_file: Vec<Option<u32>>,
}

impl SampleFolder<'_> {
    pub(super) fn labels(&self, samples: &Samples, findings: &mut Findings) -> Option<Labels> {
        if self.labelling == Labelling::Never {
            return None;
        }
        let names = samples.iter().map(|sample| self.tree.own_name(sample.first_video()));
        let names: Vec<&str> =
            names.map(|name| name.strip_prefix(&self.tree.data_dir).unwrap_or(name)).collect();
        let mut labels = by_class_folders(&names, self.own_splits);
        if labels.is_none() && self.labelling == Labelling::Always {
            labels = by_any_folder(&names);
        }
        if labels.is_none() && names.iter().any(|name| depth(name) != depth(names[0])) {
            labels = self.by_depth_of_splits(samples, &names, findings);
            if labels.is_none() {
                self.note_uneven_depth(&names, findings);
            }
        }
        labels
    }

    /// The classes of the videos that are as deep as all those in the folders of splits.
    fn by_depth_of_splits(
        &self,
        samples: &Samples,
        names: &[&str],
        findings: &mut Findings,
    ) -> Option<Labels> {
        let mut depths = BTreeSet::new();
        for (sample, name) in samples.iter().zip(names) {
            if is_in_split_folder(&self.tree.below_data_dir(self.tree.path(sample.first_video()))) {
                depths.insert(depth(name));
            }
        }
        let [usual_depth] = Vec::from_iter(depths)[..] else { return None };
        let is_usual = |name: &&str| depth(name) == usual_depth;
        let (usual, odd): (Vec<&str>, Vec<&str>) = names.iter().copied().partition(is_usual);
        let Labels { classes, of_file } = by_class_folders(&usual, self.own_splits)?;
        let mut of_usual = of_file.into_iter();
        let of_file = names.iter().map(|name| if is_usual(name) { of_usual.next()? } else { None });
        findings.note_files("the `label` is null for the videos at another depth:", &odd);
        Some(Labels { classes, of_file: of_file.collect() })
    }

    /// Adds a note if the folders would be classes but for videos at another depth than most.
    fn note_uneven_depth(&self, names: &[&str], findings: &mut Findings) {
        let mut by_depth = IndexMap::<usize, Vec<&str>>::new();
        for name in names {
            by_depth.entry(depth(name)).or_default().push(name);
        }
        let commonest = by_depth.iter().max_by_key(|(depth, names)| (names.len(), **depth));
        if let Some((usual_depth, usual)) = commonest
            && let Some((_, odd)) = by_depth.iter().find(|(depth, _)| *depth != usual_depth)
            && by_class_folders(usual, self.own_splits).is_some()
        {
            let what = "the folders give no `label`, because of videos at another depth:";
            findings.note_files(what, odd);
        }
    }
}

/// Classes are sorted by name.
fn by_class_folders(names: &[&str], own_splits: bool) -> Option<Labels> {
    if names.iter().any(|name| depth(name) != depth(names[0])) {
        return None;
    }
    let parents = names.iter().map(|name| composed(parent_name(name).unwrap_or_default()));
    let mut classes = BTreeSet::new();
    for parent in parents.clone() {
        classes.insert(parent);
    }
    if classes.len() < 2
        || MediaSplits::of(names.len(), &|file| names[file].into(), own_splits).are_the_parents()
    {
        return None;
    }
    let classes = Vec::from_iter(classes);
    let of_file =
        parents.map(|parent| Some(classes.partition_point(|class| *class < parent) as u32));
    Some(Labels {
        of_file: of_file.collect(),
        classes: classes.into_iter().map(Into::into).collect(),
    })
}

/// Takes each file's folder for its class, unless a file lies in none.
fn by_any_folder(names: &[&str]) -> Option<Labels> {
    let mut classes = IndexSet::new();
    let mut of_file = Vec::new();
    for name in names {
        let (label, _) = classes.insert_full(composed(parent_name(name)?));
        of_file.push(Some(label as u32));
    }
    Some(Labels { classes: classes.into_iter().map(Into::into).collect(), of_file })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_are_classes_unless_they_are_splits() {
        let cases = [
            ("train/a.mp4,test/b.mp4", ""),
            ("train/a.mp4,holdout/b.mp4", ""),
            ("train/dog/a.mp4,val/cat/b.mp4", "dog,cat"),
            ("train/train/a.mp4,train/bus/b.mp4", "train,bus"),
            ("driving test/a.mp4,cooking/b.mp4", "driving test,cooking"),
            ("dog/a.mp4,cat/old/b.mp4", ""),
        ];
        for (names, expected) in cases {
            let mut found = Vec::new();
            if let Some(labels) = by_class_folders(&Vec::from_iter(names.split(',')), true) {
                let of_file = labels.of_file.iter().flatten();
                found.extend(of_file.map(|label| labels.classes[*label as usize].clone()));
            }
            assert_eq!(found.join(","), expected, "{names}");
        }
    }
}
