//! What the user should hear about a source, and how a message lists many names.

use std::borrow::Borrow;

use indexmap::IndexMap;

use crate::base::Error;

/// How many names of a list a message shows.
pub(super) const NAMES_SHOWN: usize = 3;
/// How many it shows of the files that are in no row, which the user may be missing.
const UNUSED_SHOWN: usize = 20;

/// What reading a source brought to light.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// Which layout the source has, such as `a media folder`.
    pub(crate) layout: &'static str,
    /// What shows that it has this layout.
    pub(crate) reason: &'static str,
    /// What decided each split.
    pub(crate) split_reasons: IndexMap<String, String>,
    /// Every file that is in no row, but for litter.
    pub(crate) unused: Vec<String>,
    /// Guesses that were made, and files that were passed over.
    pub(crate) notes: Vec<String>,
    /// One for each bad row, sidecar or archive.
    pub(crate) faults: Vec<Error>,
}

impl Findings {
    /// Adds the note `what`, followed by some of the names, unless there are none.
    pub(crate) fn note_files(&mut self, what: &str, names: &[impl Borrow<str>]) {
        if !names.is_empty() {
            self.notes.push(format!("{what} {}", some_of(names)));
        }
    }

    /// As [`note_files`](Self::note_files), for files that are in no row.
    pub(super) fn note_unused(&mut self, what: &str, names: &[impl Borrow<str>]) {
        let (first, rest) = names.split_at(names.len().min(UNUSED_SHOWN));
        if !names.is_empty() {
            let hint = if rest.is_empty() { "" } else { "; `reelset info --json` lists them all" };
            self.notes.push(format!("{what} {}{hint}", and_more(first, rest.len())));
        }
        self.unused.extend(names.iter().map(|name| name.borrow().to_owned()));
    }

    /// Records that `reason` decided each of these splits.
    pub(super) fn explain_splits(
        &mut self,
        splits: impl IntoIterator<Item = impl Into<String>>,
        reason: &str,
    ) {
        for split in splits {
            self.split_reasons.insert(split.into(), reason.to_owned());
        }
    }

    /// The notes, and the faults too, for a caller that goes on in spite of those.
    pub(crate) fn notes_with_faults(&self) -> Vec<String> {
        let mut notes = self.notes.clone();
        let (first, rest) = self.faults.split_at(self.faults.len().min(UNUSED_SHOWN));
        notes.extend(first.iter().map(|fault| format!("passed over {fault}")));
        if !rest.is_empty() {
            notes.push(format!("passed over {} more bad rows or files", rest.len()));
        }
        notes
    }
}

/// Lists names as `a, b, c and 4 more`.
pub(crate) fn some_of(names: &[impl Borrow<str>]) -> String {
    let (first, rest) = names.split_at(names.len().min(NAMES_SHOWN));
    and_more(first, rest.len())
}

/// Lists the `first` names, and says how many `more` there are.
pub(super) fn and_more(first: &[impl Borrow<str>], more: usize) -> String {
    let first = first.join(", ");
    if more == 0 { first } else { format!("{first} and {more} more") }
}
