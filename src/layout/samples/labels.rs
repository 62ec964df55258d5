//! The classes of samples, from the folders that hold their first videos.
//!
//! The rule is that of `media_folder`, on names without the archives around them. Rows that are
//! appended to a labelled dataset need a label even if they all lie in one folder.

use indexmap::{IndexMap, IndexSet};

use super::SampleFolder;
use super::group::Sample;
use crate::layout::findings::Findings;
use crate::layout::media_folder::{Labels, arrange};
use crate::layout::paths::{depth, parent_name};
use crate::metadata::composed;

impl SampleFolder<'_> {
    pub(super) fn labels(&self, samples: &[Sample], findings: &mut Findings) -> Option<Labels> {
        let own_name = |sample: &Sample| composed(self.tree.own_name(sample.first_video()));
        let names: Vec<_> = samples.iter().map(own_name).collect();
        let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        let mut labels = arrange(&names).labels;
        if labels.is_none() && self.always_label {
            labels = by_any_folder(&names);
        }
        if labels.is_none() {
            note_uneven_depth(&names, findings);
        }
        labels
    }
}

/// Takes each file's folder for its class, unless a file lies in none.
fn by_any_folder(names: &[&str]) -> Option<Labels> {
    let mut classes = IndexSet::new();
    let mut of_file = Vec::new();
    for name in names {
        let (label, _) = classes.insert_full(parent_name(name)?);
        of_file.push(label as i64);
    }
    Some(Labels { classes: classes.into_iter().map(str::to_owned).collect(), of_file })
}

/// Adds a note if the folders would be classes but for videos at another depth than most.
fn note_uneven_depth(names: &[&str], findings: &mut Findings) {
    let mut by_depth = IndexMap::<usize, Vec<&str>>::new();
    for name in names {
        by_depth.entry(depth(name)).or_default().push(name);
    }
    let commonest = by_depth.iter().max_by_key(|(depth, names)| (names.len(), **depth));
    if let Some((usual_depth, usual)) = commonest
        && let Some((_, odd)) = by_depth.iter().find(|(depth, _)| *depth != usual_depth)
        && arrange(usual).labels.is_some()
    {
        let what = "the folders give no `label`, because of videos at another depth:";
        findings.note_files(what, odd);
    }
}
